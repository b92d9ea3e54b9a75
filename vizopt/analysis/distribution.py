"""How the elements of a tensor are spread."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from vizopt.ir.tensor import Array

BINS = 48
SAMPLE = 1 << 17
"""A histogram counts no more elements than this. All the other figures are exact."""
CHUNK = 1 << 17
"""So many elements stay in the processor's cache while they are read several times."""


class Distribution(NamedTuple):
    """The range, the mean and the bins are those of the finite elements. Without any, `low` and `high` are None."""

    low: Any
    high: Any
    mean: float
    zeros: int
    nans: int
    minus_infinities: int
    plus_infinities: int
    bins: tuple[int, ...] = ()
    """Counts in equal intervals from `low` to `high`. Empty if those are the same."""
    is_sampled: bool = False


def distribution(array: Array) -> Distribution:
    """Of real numbers or booleans, which count as 0 and 1. It never copies the whole array."""
    lows, highs, share = [], [], 0.0
    zeros = nans = below = above = 0
    with np.errstate(all="ignore"):
        for chunk in _chunks(array):
            zeros += int(np.count_nonzero(chunk == 0))
            low, high = chunk.min(), chunk.max()
            if not (np.isfinite(low) and np.isfinite(high)):
                nans += int(np.count_nonzero(np.isnan(chunk)))
                below += int(np.count_nonzero(chunk == -np.inf))
                above += int(np.count_nonzero(chunk == np.inf))
                if not (chunk := chunk[np.isfinite(chunk)]).size:
                    continue
                low, high = chunk.min(), chunk.max()
            lows.append(low.item())
            highs.append(high.item())
            total = chunk.sum(dtype="float64")
            share += total / array.size if np.isfinite(total) else (chunk / array.size).sum()
        counts = zeros, nans, below, above
        if not lows:
            return Distribution(None, None, np.nan, *counts)
        low, high = min(lows), max(highs)
        mean = float(min(max(share * (array.size / (array.size - sum(counts[1:]))), low), high))
        if low == high:
            return Distribution(low, high, mean, *counts)
        return Distribution(low, high, mean, *counts, _bins(_sample(array), low, high), array.size > SAMPLE)


def _chunks(array: Array) -> Iterator[Array]:
    chunks: Any = np.nditer(array, ["external_loop", "buffered", "zerosize_ok"], buffersize=CHUNK)
    return map(_computable, chunks)


def _computable(values: Array) -> Array:
    """numpy is slow on narrow floats, and cannot compute with the narrowest types at all."""
    if values.dtype.kind in "iu" or values.dtype in ("float32", "float64"):
        return values
    return values.astype("int8" if values.dtype == bool or "int" in values.dtype.name else "float32")


def _sample(array: Array) -> Array:
    """At random, since a fixed stride may meet only one column."""
    if array.size <= SAMPLE:
        return _computable(array.ravel())
    return _computable(array.flat[np.sort(np.random.default_rng(0).integers(array.size, size=SAMPLE))])


def _bins(values: Array, low: Any, high: Any) -> tuple[int, ...]:
    if isinstance(low, int):  # each bin has as many whole numbers, or the bars would look like a comb
        width = (high - low) // BINS + 1
        count = (high - low) // width + 1
        places = (values.astype("uint64") - np.uint64(low % 2**64)) // np.uint64(width)
    else:
        count, scale = BINS, max(-low, high)  # the range itself may overflow
        finite = values[np.isfinite(values)].astype("float64") / scale
        places = np.minimum((finite - low / scale) / (high / scale - low / scale) * BINS, BINS - 1)
    bins = np.bincount(places.astype("intp"), minlength=count)
    bins[[0, -1]] = np.maximum(bins[[0, -1]], 1)  # a sample may miss the extremes
    return tuple(bins.tolist())
