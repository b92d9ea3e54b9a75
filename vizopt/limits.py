"""Sizes past which vizopt refuses a model or declines a rewrite. `docs/formats.md` states them for users."""

from vizopt.errors import VizoptError

MAX_NODES = 2_000_000
"""Nodes in one model, those of its subgraphs and functions included."""

MAX_NESTING = 24
"""Subgraphs and calls within each other."""

MAX_PORTS = 100_000
"""Outputs of one node."""

MAX_RANK = 64
"""numpy's limit. Inference forgets a longer shape."""

MAX_TERMS = 64
"""A symbolic size is a polynomial. With more terms than this, or more factors in a term, it is not multiplied out."""

FOLD_GROWTH_BYTES = 64 * 1024
"""How much one fold may add to a model. History keeps every result, and so does the saved file."""

RUN_GROWTH_BYTES = 512 * 1024
"""How much all the steps of a run may add together, besides a hundredth of the model's weights."""

WIDE = 128
"""A node with more inputs or outputs is not rebuilt or looked at again for every change next to it."""

MAX_CONTENTS = 64
"""Inference tracks the elements of tensors up to this size."""


def check_extent(count: int, depth: int) -> None:
    """For a model with so many nodes once its calls are expanded, whose subgraphs and calls nest so deep."""
    if count > MAX_NODES:
        raise VizoptError(f"It has {count:,} nodes, calls expanded, and the limit is {MAX_NODES:,}.")
    if depth > MAX_NESTING:
        raise VizoptError(f"Its subgraphs and calls nest {depth} deep, and the limit is {MAX_NESTING}.")
