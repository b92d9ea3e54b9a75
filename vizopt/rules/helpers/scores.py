"""Reads the scores of an attention: a product, scaled and masked in whichever way the exporter chose."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vizopt import ops
from vizopt.engine.proposal import require
from vizopt.engine.value import Value
from vizopt.ir import dims, dtypes
from vizopt.ops.core.term import Term, constant
from vizopt.rules.helpers.facts import require_unshared
from vizopt.rules.helpers.linear import PRODUCTS, with_constant
from vizopt.rules.helpers.masks import Extremes, extremes, of_sum, triangle

SWAP_LAST = (0, 1, 3, 2)
MAX_MASKS = 3
_VANISHING = dtypes.lowest("float32")
"""Beside this, any score under 10³⁰ is lost in rounding, and its softmax is 0."""


class Masking(NamedTuple):
    """One op that masks scores: `scores + mask`, or a Where that puts `fill` in their place."""

    op: Value
    scores: Value
    mask: Value
    fill: Value | None = None

    @property
    def is_causal(self) -> bool:
        rows, columns = (self.op.shape or ())[-2:]
        found = triangle(self.mask)
        if found is None or rows != columns or any(size == 1 != rows for size in (self.mask.shape or ())[-2:]):
            return False
        if self.fill is None:
            return bool(found.below == 0 and found.above <= _VANISHING)
        return bool(found.below != found.above and found.below == (self.op.args[1] == self.scores))

    def applied_to(self, bias: Term | None) -> Term:
        """The same masking of a bias that will be added to the scores. None stands for zeros."""
        if self.fill is None:
            return self.mask if bias is None else bias + self.mask
        kept = constant(0, self.op.dtype) if bias is None else bias
        return self.op.op(*(kept if arg == self.scores else arg for arg in self.op.args))


@dataclass(frozen=True)
class Scores:
    """`q @ kᵀ * scale`, and then the maskings in their order."""

    q: Value
    keys: Value
    """k, or kᵀ if `is_turned`."""
    is_turned: bool
    scale: float
    maskings: tuple[Masking, ...]

    @property
    def k(self) -> Term:
        return self.keys.transpose(SWAP_LAST) if self.is_turned else self.keys

    @property
    def is_causal(self) -> bool:
        """Where there are several masks, which keys a fully masked row sees depends on them all."""
        return len(self.maskings) == 1 and self.maskings[0].is_causal

    @property
    def extremes(self) -> Extremes:
        return of_sum([extremes(masking.fill or masking.mask) for masking in self.maskings])

    @property
    def bias(self) -> Term | None:
        bias = None
        for masking in self.maskings:
            bias = masking.applied_to(bias)
        return bias


def read_scores(end: Value) -> Scores:
    """Declines if they are no such scores, or if a part of them is needed elsewhere."""
    maskings: list[Masking] = []
    value = end
    while len(maskings) < MAX_MASKS and (masking := _masking(value)):
        maskings.insert(0, masking)
        value = masking.scores
    product, scale = unscaled(value)
    is_product = product.kind is ops.MatMul and not product.transpose_a and product.rank == 4
    require(is_product, f"{value} is no product of queries and keys in heads", value)
    for each in (product, value, *(masking.op for masking in maskings)):
        require_unshared(each)
    require((end.shape or ())[:3] == (product.shape or ())[:3], "a mask may stretch the scores", end)
    for masking in maskings:
        is_low = masking.fill is None or np.all(masking.fill.value <= _VANISHING)  # type: ignore[operator]
        require(is_low, "a mask is added to the scores, and they would show through this one's fill", masking.op)

    (q, of_q), (keys, of_keys) = map(unscaled, product.args)
    is_turned = not product.transpose_b
    if is_turned and (upright := _before_turning(keys)):
        (keys, factor), is_turned = unscaled(upright), False
        of_keys *= factor
    return Scores(q, keys, is_turned, scale * of_q * of_keys, tuple(maskings))


def _before_turning(value: Value) -> Value | None:
    """k, for kᵀ. PyTorch's exporter joins the batch and the heads into one axis while it transposes."""
    if value.kind is ops.Transpose:
        return value.args[0] if value.perm == SWAP_LAST else None
    turn = value.args[0] if value.kind is ops.Reshape else value
    if turn.kind is not ops.Transpose or turn.perm != (0, 2, 1) or turn.args[0].kind is not ops.Reshape:
        return None
    (flat,), (*leading, size, length) = turn.args, value.shape or (None, None)
    is_same = flat.args[0].shape == (*leading, length, size) and (flat.shape or ())[1:] == (length, size)
    return flat.args[0] if is_same else None


def _masking(op: Value) -> Masking | None:
    if op.kind is ops.Add and len(op.args) == 2:
        for scores, mask in (op.args, op.args[::-1]):
            if _leads_to_product(scores):
                return Masking(op, scores, mask)
    if op.kind is ops.Where:
        for scores, fill in (op.args[1:], op.args[:0:-1]):
            if fill.value is not None and fill.value.size == 1:
                return Masking(op, scores, op.args[0], fill)
    return None


def _leads_to_product(value: Value, depth: int = MAX_MASKS) -> bool:
    value, _ = unscaled(value)
    if value.kind in (ops.Add, ops.Where) and depth:
        return any(_leads_to_product(arg, depth - 1) for arg in value.args[-2:])
    return value.kind is ops.MatMul


def unscaled(value: Value) -> tuple[Value, float]:
    """x and c, for x * c with a positive number c."""
    scale = 1.0
    while value.kind in (ops.Mul, ops.Div) and (parts := with_constant(value)):
        x, number = parts
        if number.size != 1 or x.rank != value.rank or not 0 < number.item() < np.inf:
            break
        value, scale = x, scale * number.item() if value.kind is ops.Mul else scale / number.item()
    return value, scale


def ungrouped(value: Value) -> Value | None:
    """x, if the value repeats each head of x for a group of queries."""
    if value.kind is not ops.Reshape or value.args[0].kind is not ops.BroadcastTo:
        return None
    copies = value.args[0]
    spread = copies.args[0]
    if not (spread.kind.reshapes and copies.rank == 5 and spread.args[0].rank == 4):
        return None
    x = spread.args[0]
    batch, heads, length, size = x.shape or ()
    count = (copies.shape or ())[2]
    wanted = (batch, heads, 1, length, size), (batch, heads, count, length, size), (batch, heads * count, length, size)
    return x if (spread.shape, copies.shape, value.shape) == wanted and isinstance(heads * count, int) else None


def are_projections_of_one_input(q: Value, k: Value, v: Value) -> bool:
    """As in self-attention. Then a NaN or an infinity among the queries or keys is among the values too, in every
    column, and makes the result NaN however the scores are masked."""
    sources = {_projected(each) for each in (q, k, v)}
    if len(sources) > 1 or (x := sources.pop()) is None or not x.shape:
        return False
    batch, _, length, _ = v.shape or ()
    return dims.product(x.shape[:-1]) == batch * length and (q.shape or ())[0] == batch


_AFTER_PROJECTION = (
    ops.Add, ops.Mul, ops.Transpose, ops.Split, ops.Unstack, ops.Gather, ops.BroadcastTo, ops.RotaryEmbedding,
    ops.RMSNorm, ops.LayerNorm,
)  # fmt: skip
"""These make no NaN of finite numbers, and hide none."""


def _projected(value: Value) -> Value | None:
    """The tensor that finite weights turn into this value."""
    for op, others in _upwards(value):
        if any(extremes(other) & Extremes.NOT_FINITE for other in others):
            return None
        if op.kind in PRODUCTS:
            is_dense = others[0].is_constant and others[0].rank == 2 and not op.transpose_a
            return op.args[0] if is_dense else None
    return None


def _upwards(value: Value) -> Iterator[tuple[Value, Any]]:
    """The ops that lead to a value in single file, each with its other operands."""
    while value.kind in (*PRODUCTS, *_AFTER_PROJECTION) or value.kind.reshapes:
        is_swapped = value.kind.commutative and value.args[0].is_constant
        first, *others = value.args[::-1] if is_swapped else value.args
        yield value, others
        value = first
