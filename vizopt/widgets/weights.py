"""What the Node panel says of a constant: a corner of its values, a few figures, and a histogram."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

from vizopt.analysis.distribution import Distribution, distribution
from vizopt.errors import VizoptError, counted, printable
from vizopt.ir.tensor import Array, Tensor

ROWS, COLUMNS = 3, 3
FEW = 12
"""So few values are shown in full, and need no figures."""
LONGEST_STRING = 16


class Histogram(NamedTuple):
    heights: list[float]
    """From 0 to 1."""
    low: str
    high: str
    is_sampled: bool


class Portrait(NamedTuple):
    summary: str
    corner: tuple[tuple[str, ...], ...] = ()
    """The first rows and columns, with "…" and "⋮" where there are more."""
    histogram: Histogram | None = None


class Portraits:
    """Reads each tensor once, although the panel is drawn again at every step."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Tensor, Portrait]] = {}
        """By identity, since comparing two tensors reads them."""

    def __call__(self, tensor: Tensor) -> Portrait:
        if id(tensor) not in self._known:
            self._known[id(tensor)] = tensor, portrait(tensor)
        return self._known[id(tensor)][1]


def portrait(tensor: Tensor) -> Portrait:
    if not tensor.size:
        return Portrait("no values")
    count = counted(tensor.size, "value")
    try:
        array = tensor.array
    except VizoptError as error:  # as for weights in a file that is missing
        return Portrait(f"{count}, which cannot be read: {error}")
    if tensor.is_splat and tensor.size > 1:
        return Portrait(f"{count}, all {_text(array.flat[:1].item())}")
    if tensor.size <= FEW:
        return Portrait("", _corner(array, FEW, FEW))
    corner = _corner(array, ROWS, COLUMNS)
    if array.dtype.kind in "OSUTc" or array.dtype.name.startswith("void"):
        return Portrait(count, corner)
    spread, is_bool = distribution(array), array.dtype == bool
    ends = ("False", "True") if is_bool else (_text(spread.low), _text(spread.high))
    most = max(spread.bins, default=0)
    histogram = Histogram([each / most for each in spread.bins], *ends, spread.is_sampled) if most else None
    return Portrait(", ".join([count, *_figures(spread, tensor.size, is_bool)]), corner, histogram)


def _figures(spread: Distribution, size: int, is_bool: bool) -> Iterator[str]:
    def share(count: int, what: object) -> str:
        return f"all {what}" if count == size else f"{count:,} are {what}" if count > 1 else f"1 is {what}"

    counts = {"NaN": spread.nans, "-inf": spread.minus_infinities, "inf": spread.plus_infinities}
    if is_bool:
        counts = {"True": size - spread.zeros, "False": spread.zeros}
    elif spread.low != spread.high:
        yield f"from {_text(spread.low)} to {_text(spread.high)}, mean {_text(spread.mean)}"
        counts = {"zero": spread.zeros, **counts}
    elif spread.low is not None:
        counts = {_text(spread.low): size - sum(counts.values()), **counts}
    yield from (share(count, what) for what, count in counts.items() if count)


def _corner(array: Array, rows: int, columns: int) -> tuple[tuple[str, ...], ...]:
    """In the order of storage, with the last axis of more than one element across."""
    shape = [size for size in array.shape if size > 1] or [1]
    height, width = prod(shape[:-1]), shape[-1]
    starts = range(0, min(height, rows) * width, width)
    cells = [
        (*map(_text, array.flat[start : start + min(width, columns)].tolist()), *["…"] * (width > columns))
        for start in starts
    ]
    return (*cells, *[("⋮",)] * (height > rows))


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        value = value[: 4 * LONGEST_STRING + 1].decode(errors="replace")
    if isinstance(value, str):
        return printable(f'"{value[:LONGEST_STRING]}{"…" * (len(value) > LONGEST_STRING)}"')
    return f"{value:.4g}".replace("nan", "NaN") if isinstance(value, float | complex) else str(value)
