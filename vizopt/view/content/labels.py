"""The words on a node."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from vizopt import ops
from vizopt.engine.history import Snapshot
from vizopt.ir.names import original_name, short_name
from vizopt.ir.node import Node, Ref
from vizopt.ir.types import UNKNOWN, Type
from vizopt.ops.slicing import index_text
from vizopt.view.drawing.text import clip

Grid = tuple[tuple[str, ...], ...]
GRID_ROWS, GRID_COLUMNS = 4, 6
OPEN_END = 2**31 - 1
"""Exporters write "to the end" as the largest int32 or int64."""
_FILLER = re.compile(r"(ReadVariableOp|resource|Cast|Reshape|Identity|[Cc]onst(ant)?|read|)(_\d+)?")
"""Converters put these after a weight's own name."""


def tail(name: str, limit: int) -> str:
    return clip(short_name(name, limit), limit)


def distinct_names(names: Iterable[str], limit: int) -> dict[str, str]:
    """The end of each name. Where several end alike, the scope in which they differ goes first, or a number last."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(tail(name, limit), []).append(name)
    found: dict[str, str] = {}
    for end, group in alike.items():
        levels = zip(*(name.split("/")[:-1] for name in group))
        telling = (scopes for scopes in levels if len({scope[-10:] for scope in scopes}) == len(group) > 1)
        ends = [clip(f"{scope[-10:]}/…{end[12 - limit :].lstrip('…')}", limit + 2) for scope in next(telling, ())]
        found.update(zip(group, ends or [end, *(f"{end} ({number})" for number in range(2, len(group) + 1))]))
    return found


def weight_name(node: Node) -> str:
    """The end of the name of a constant that holds many numbers."""
    words = [word for word in re.split("[/.]", original_name(node.name)) if not _FILLER.fullmatch(word)]
    return "" if lists_elements(node) else tail(".".join(words[-2:]), 22)


def type_at(side: Snapshot, ref: Ref) -> Type:
    node = side.get(ref.node)
    return node.types[ref.port] if node and ref.port < len(node.types) else UNKNOWN


def types_text(node: Node, is_brief: bool = False) -> str:
    """Briefly, the dimensions "batch_size" and "sequence_length" are "batch" and "sequence", and one
    that only a converter has named is "?"."""
    texts = [repr(type) for type in node.types]
    if is_brief:
        texts = [re.sub(r"(?<=[a-z]{3})_(size|length)\b", "", text) for text in texts]
        texts = [re.sub(r"\bunk__\d+|(?<=\[)\w+\[0\](?=[,\]])", "?", text) for text in texts]
    if set(texts) <= {repr(UNKNOWN)}:
        return ""
    return f"{len(texts)} × {texts[0]}" if len(texts) > 1 and len(set(texts)) == 1 else ", ".join(texts)


def constant_text(node: Node) -> str:
    """Its elements if they are few, or else its type."""
    tensor = node.params["tensor"]
    text = repr(tensor)
    if not lists_elements(node) or len(text) > 28:
        return repr(node.types[0])
    return f"{node.types[0]}, {text}" if tensor.size > 8 else text


def lists_elements(node: Node) -> bool:
    """Is it a constant whose caption has its value?"""
    return node.kind is ops.Const and not repr(node.params["tensor"]).startswith("<")


def ordinal(number: int) -> str:
    suffixes = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"


def slice_text(node: Node, side: Snapshot) -> str | None:
    """A slice as Python writes it, if the node is one and its bounds are known."""
    if node.kind not in (ops.StridedSlice, ops.Slice, ops.Crop):
        return None
    first, second = (type_at(side, ref).elements for ref in node.args[1:3])
    if first is None or second is None:
        return None
    if node.kind is ops.StridedSlice:
        return f"[{index_text(first, second, node.params['strides'], node.params)}]"
    if node.kind is ops.Crop:
        ends = [OPEN_END if n == -1 else None if None in (a, n) else a + n for a, n in zip(first, second)]
        return f"[{', '.join(_span(a, b, 1) for a, b in zip(first, ends))}]"
    axes, steps = node.params["axes"], node.params["steps"]
    if not axes or not steps or min(axes) < 0:
        return None
    spans = dict(zip(axes, map(_span, first, second, steps)))
    return f"[{', '.join(spans.get(axis, ':') for axis in range(max(axes) + 1))}]"


def _span(start: Any, end: Any, step: int) -> str:
    def bound(value: Any) -> str:
        return "?" if value is None else "" if isinstance(value, int) and abs(value) >= OPEN_END else str(value)

    return f"{'' if start == 0 and step > 0 else bound(start)}:{bound(end)}{'' if step == 1 else f':{step}'}"


def caption(node: Node, side: Snapshot) -> str:
    """The parameter that matters."""
    if node.kind is ops.Const and not lists_elements(node):
        return ""
    return slice_text(node, side) or node.kind.caption(node.params)


def tooltip(node: Node, side: Snapshot) -> str:
    inputs = [clip(repr(ref), 80) for ref in node.edges[:8]] + ["…"] * (len(node.edges) > 8)
    lines = [node.name, f"{node.op} {caption(node, side)}".strip(), types_text(node), node.device]
    return "\n".join([*(clip(line, 400) for line in lines if line), *(f"  from {name}" for name in inputs)])


def op_counts(nodes: Iterable[Node], most: int = 3) -> str:
    """ "Mul ×6, Conv ×3, …"."""
    counts = Counter(node.op for node in nodes)
    listed = [clip(op, 24) + (f"\xa0×{count:,}" if count > 1 else "") for op, count in counts.most_common(most)]
    return ", ".join(listed + ["…"] * (len(counts) > most))


def grid(value: Any) -> Grid:
    """The top left corner of a tensor, with its last axis across. A lone number has all its digits."""
    if isinstance(value, tuple) or not np.size(value):
        return ()
    array = np.atleast_1d(value)
    if array.size == 1 and array.dtype.kind == "f":
        return ((str(array.flat[0]).removesuffix(".0"),),)
    table = array.reshape(-1, array.shape[-1])
    more = ("…",) * (table.shape[1] > GRID_COLUMNS)
    rows = [(*map(_number, row), *more) for row in table[:GRID_ROWS, :GRID_COLUMNS].tolist()]
    return tuple(rows + [("…",)] * (len(table) > GRID_ROWS))


def _number(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else clip(str(value), 12)
