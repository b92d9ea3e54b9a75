"""Sizes past which vizopt refuses a model or declines a rewrite. `docs/formats.md` states them for users."""

MAX_NODES = 2_000_000
"""Nodes in one model, those of its subgraphs and functions included."""

MAX_NESTING = 24
"""Subgraphs within subgraphs."""

FOLD_GROWTH_BYTES = 64 * 1024
"""How much one fold may add to a model. History keeps every result, and so does the saved file."""

MAX_CONTENTS = 64
"""Inference tracks the elements of tensors up to this size."""
