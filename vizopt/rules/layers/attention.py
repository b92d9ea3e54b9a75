"""Attention as one op, which then takes in the copies of grouped heads, the cache, and the cutting into heads."""

from typing import Any

import numpy as np

from vizopt import ops
from vizopt.engine.define import rule
from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Edit, Proposal, require, shown_as
from vizopt.engine.rule import EXACT
from vizopt.engine.value import Value
from vizopt.ir import dtypes
from vizopt.ir.types import boolean, f16, f32
from vizopt.ops import Attention, BroadcastTo, Concat, IsNaN, Reshape, RotaryEmbedding, Softmax, Transpose, Where
from vizopt.ops.attention import SWAP_HEADS, repeated_for, reshaped
from vizopt.ops.core.term import Term, constant
from vizopt.ops.inference.broadcast import broadcast_dims
from vizopt.rules.helpers.facts import Operands, require_unshared
from vizopt.rules.helpers.masks import Extremes
from vizopt.rules.helpers.scores import (
    SWAP_LAST,
    Scores,
    are_projections_of_one_input,
    read_scores,
    ungrouped,
    unscaled,
)
from vizopt.rules.helpers.sizes import size_of

q, k, v, y, scores, mask, past_k, past_v = symbols("q k v y scores mask past_k past_v")
others, nans, target = symbols("others nans target")
_weights = Softmax(scores, ...).named("weights")


@rule(_weights @ v, Where(IsNaN(_weights), 0, _weights).named("guard") @ v, summary="attention fused")
def fuse_attention(weights: Value, scores: Value, v: Value, guard: Value | None = None) -> Proposal:
    """If the scores are q @ kᵀ * scale + mask, this is what Attention computes. As one op, it passes no table of all
    the scores from op to op."""
    require(weights.rank == v.rank == 4 and weights.axis == 3, "it is no softmax over the keys of several heads")
    weights.require_op(Attention)
    found = read_scores(scores)
    q, k, scale = found.q, found.k, found.scale
    require(q.dtype in q.target.layer_dtypes, f"runtimes do not compute the single op in {q.dtype}")
    require(_are_alike(q, k, v), "the shapes of its queries, keys and values are not known to match")
    require(0 not in (*(q.shape or ()), *(v.shape or ())), "it is empty, and runtimes refuse an empty Attention")
    is_self_attention = are_projections_of_one_input(q, found.keys, v)
    for masking in found.maskings:
        hides_nan = masking.fill is not None and not is_self_attention
        require(not hides_nan, "this mask replaces scores and so hides a NaN, which an added mask does not", masking.op)

    y: Term
    if found.is_causal:
        y, notes = Attention(q, k, v, scale=scale, causal=True), ["The mask only hides later keys, so a flag does."]
    else:
        mask, notes = _mask(found, k, v, is_guarded=guard is not None)
        y = Attention(q, k, v, *mask, scale=scale)
    if guard is not None and (not is_self_attention or Extremes.NAN in found.extremes):
        y = _guarded(y, v)
        notes.append("The ops after it keep turning NaN weights into zeros.")
    return _fused(y, notes, q=q, k=found.keys)


@shown_as("Attention(q, k, v, mask)")
def _fused(y: Term, notes: list[str], **parts: Value) -> Edit:
    """A caption has room for one note, and the last explains the most."""
    return Edit(result=y, note="".join(notes[-1:]), parts={letter: value.name for letter, value in parts.items()})


def _are_alike(q: Term, k: Term, v: Term) -> bool:
    shapes: Any = [each.shape for each in (q, k, v)]
    if any(shape is None or len(shape) != 4 for shape in shapes):
        return False
    (batch, heads, *_), of_k, of_v = shapes
    return of_k[:3] == of_v[:3] and of_k[0] == batch and (of_k[1] == heads or (of_k[1] == 1 and isinstance(heads, int)))


def _mask(found: Scores, k: Term, v: Value, *, is_guarded: bool) -> tuple[list[Term], list[str]]:
    """One with which a fully masked row gives what it gave, and a sentence for each thing that this takes."""
    q, mask, notes = found.q, found.bias, list[str]()
    if mask is None:
        return [], notes
    require(mask.rank, "its mask has no axes")
    if Extremes.LOWEST in found.extremes:
        require(q.dtype not in dtypes.HALVES, "in 16 bits, what a fully masked row gives depends on the runtime")
        if q.target.masks_lowest:
            mask *= np.nextafter(*constant([1, 0], q.dtype).value)  # type: ignore[misc]
            notes.append("The new Mul keeps the mask finite to the runtime, so a fully masked row stays as it was.")
    if Extremes.MINUS_INFINITY in found.extremes and not is_guarded:
        top = ops.ReduceMax(mask, axes=[-1], keepdims=True)
        mask += top - top
        notes.append("A fully masked row still gives NaN, and not zeros.")
    if not q.target.broadcasts_masks:
        mask = _stretched(mask, q, v)
    return [mask], notes


def _stretched(mask: Term, q: Value, v: Value) -> Term:
    """With a row for each query, and a column for each key."""
    own = (1, *(mask.shape or ()))[-2:]
    is_whole = [size == broadcast_dims(size, (each.shape or ())[2]) for size, each in zip(own, (q, v))]
    if all(is_whole) and mask.rank != 1:
        return mask
    sizes = [constant([1], "int64") if whole else size_of(each, 2) for whole, each in zip(is_whole, (q, v))]
    return BroadcastTo(mask, Concat(*sizes, axis=0), both_ways=True)


def _guard(term: Term, instead: Term) -> Term:
    return Where(IsNaN(term), instead, term)


def _guarded(y: Term, v: Value) -> Term:
    """Where y is NaN, the weights were set to 0, and 0 @ v is 0 unless a value is not finite."""
    total = ops.ReduceSum(ungrouped(v) or v, axes=[2], keepdims=True)
    return _guard(y, repeated_for(y, total - total))


_HEADS = f32(1, 2, 3, 4)
_scores = q @ k.transpose(SWAP_LAST)
_inputs = {"q": _HEADS, "k": _HEADS, "v": _HEADS, "mask": boolean(3, 3)}
_future = np.triu(np.full((3, 3), -np.inf, np.float32), 1)
_bias = np.arange(9, dtype=np.float32).reshape(3, 3)
_softmax = Softmax(_scores)
fuse_attention.example(Softmax(_scores / 2.0 + _bias) @ v, becomes=Attention(q, k, v, _bias, scale=0.5), inputs=_HEADS)
fuse_attention.example(
    Softmax(_scores + _future) @ v, becomes=Attention(q, k, v, scale=1.0, causal=True), inputs=_HEADS
)
fuse_attention.example((_softmax @ v, _softmax), declines="needed elsewhere", inputs=_HEADS)
fuse_attention.example(Softmax(Where(mask, _scores, -np.inf)) @ v, declines="hides a NaN", inputs=_inputs)
fuse_attention.example(Softmax(Where(mask, _scores, -9.0)) @ v, declines="show through", inputs=_inputs)
fuse_attention.example(Softmax(_scores + mask) @ v, declines="in 16 bits", inputs=f16(1, 2, 2, 2))
fuse_attention.example(Softmax(ops.Tanh(_scores)) @ v, declines="no product", inputs=_HEADS)
fuse_attention.example(Softmax(q @ k.T) @ v, declines="several heads")


@rule(Attention(q, k, v, *others, ...), numerics=EXACT, summary="copies of grouped heads removed")
def group_queries(root: Value, q: Value, k: Value, v: Value, others: Operands) -> Proposal:
    """If k and v repeat each of their heads for a group of queries, the copies can go: Attention lets a group read
    one head."""
    keys, values = ungrouped(k), ungrouped(v)
    require(keys and values and not others[1:], "its keys and values are not copies of fewer heads")
    require(keys.shape[1] == values.shape[1], "its keys and values form different groups")  # type: ignore[index, union-attr]
    return root(q, keys, values, *others)


def _twice(term: Term) -> Term:
    return BroadcastTo(term.reshape(1, 2, 1, 3, 4), [1, 2, 2, 3, 4]).reshape(1, 4, 3, 4)


_grouped = {"q": f32(1, 4, 3, 4), "k": _HEADS, "v": _HEADS}
group_queries.example(Attention(q, _twice(k), _twice(v)), becomes=Attention(q, k, v), inputs=_grouped)
group_queries.example(Attention(q, k, v), declines="not copies", inputs=_HEADS)

_keys, _values = Concat(past_k, k, axis=2).named("keys"), Concat(past_v, v, axis=2).named("values")


@rule(Attention(q, _keys, _values, mask, ...), numerics=EXACT, summary="cache joined by Attention", allow_shared=True)
def absorb_cache(
    root: Value, q: Value, k: Value, v: Value, mask: Value, past_k: Value, past_v: Value, keys: Value, values: Value
) -> Proposal:
    """A decoder keeps the keys and values of earlier tokens in a cache. Attention can append the new ones itself."""
    require(keys.rank == 4 and keys != values, "they are no cache of keys and of values")
    require(not root.causal, "with a cache, causal would count the queries from its end")
    require(k.shape and k.shape[2] == (v.shape or ())[2], "the new keys and values may differ in length")
    return _with_cache(root(q, k, v, mask, past_k, past_v), root, keys, values)


@shown_as("attention")
def _with_cache(attention: Any, *results: Value) -> Edit:
    return Edit(replace=dict(zip(results, attention.outputs)))


_cache = Concat(past_k, k, axis=2), Concat(past_v, v, axis=2)
_seen = np.tri(3, 6, 3, bool)
absorb_cache.example(-Attention(q, *_cache, _seen), becomes=-Attention(q, k, v, _seen, past_k, past_v), inputs=_HEADS)
absorb_cache.example(Attention(q, *_cache, _seen, causal=True), declines="from its end", inputs=_HEADS)


@rule(Attention(q, k, v, *others, ...), numerics=EXACT, summary="heads cut by Attention")
def absorb_heads(root: Value, q: Value, k: Value, v: Value, others: Operands) -> Proposal:
    """If transposes only bring the heads to the front, Attention can do without them: it reads each head where it
    lies. The transpose after it then meets the model's own, and the two cancel."""
    require(not root.heads, "it cuts its operands into heads already")
    operands = [_side_by_side(each) for each in (q, k, v)]
    require(q.kind is RotaryEmbedding or q.kind is Transpose, f"{q} is not a transpose, so none would be saved", q)
    require_unshared(q)
    heads, kv_heads, size = (q.shape or ())[1], (k.shape or ())[1], (v.shape or ())[3]
    y, *cache = root.op(*operands, *others, heads=heads, kv_heads=kv_heads).outputs
    return _cut([y, *cache], heads, size)


@shown_as("Transpose(Reshape(Attention(q, k, v, *others, heads=heads)))")
def _cut(results: list[Term], heads: int, size: int) -> list[Term]:
    """The first result as [batch, heads, length, size]."""
    return [reshaped(results[0], 2, heads, size).transpose(SWAP_HEADS), *results[1:]]


def _side_by_side(x: Value) -> Term:
    """[batch, heads, length, size] as [batch, length, heads * size], from before the transpose that made it."""
    batch, heads, length, size = x.shape or ()
    if x.kind is RotaryEmbedding and not x.is_shared:
        return x.op(_side_by_side(x.args[0]), *x.args[1:], heads=heads)
    if heads == 1:
        return ops.Squeeze(x, axes=[1])
    require(x.kind is Transpose and x.perm == SWAP_HEADS, f"{x} is not a transpose, so one would be added", x)
    require(isinstance(heads * size, int) and heads * size, "the number or the size of its heads is unknown")
    (cut,) = x.args
    is_undone = cut.kind is Reshape and cut.args[0].shape == (batch, length, heads * size)
    return cut.args[0] if is_undone else reshaped(cut, 2, heads * size)


_flat = Attention(*(reshaped(each, 2, 8) for each in (q, k, v)), heads=2, kv_heads=2)
absorb_heads.example(
    Attention(*(each.transpose(SWAP_HEADS) for each in (q, k, v))),
    becomes=_cut([_flat], 2, 4)[0],
    inputs=f32(1, 3, 2, 4),
)
absorb_heads.example(Attention(q, k, v), declines="not a transpose", inputs=_HEADS)


@rule(Attention(q, k, v, *others, ...), summary="scale taken in by Attention")
def absorb_scale(root: Value, q: Value, k: Value, v: Value, others: Operands) -> Proposal:
    """If a positive number scales the queries, it can join the scale of the scores."""
    queries, factor = unscaled(q)
    require(queries != q and root.scale, "no positive number scales its queries, or it has no scale of its own")
    require(q.dtype not in dtypes.HALVES, "in 16 bits, the unscaled queries could make the scores overflow")
    scale = root.scale * factor
    return root(queries, k, v, *others, scale=scale)


absorb_scale.example(Attention(q / 4.0, k, v, scale=0.5), becomes=Attention(q, k, v, scale=0.125), inputs=_HEADS)
absorb_scale.example(Attention(q * -2.0, k, v, scale=0.5), declines="no positive number", inputs=_HEADS)
absorb_scale.example(Attention(q / 4.0, k, v, scale=0.5), declines="in 16 bits", inputs=f16(1, 2, 3, 4))

_heads = Transpose(Reshape(y, target, ...).named("cut"), perm=SWAP_HEADS).named("heads")


@rule(Where(IsNaN(_heads), nans, _heads), numerics=EXACT, summary="NaN guard hoisted above the heads")
def hoist_nan_guard(heads: Value, cut: Value, y: Value, target: Value, nans: Value) -> Proposal:
    """If each head has one row to put in place of its NaNs, that can be done before y is cut into heads. The
    transpose then comes last, where it may cancel."""
    batch, count, length, size = heads.shape or ()
    is_cut = y.shape == (batch, length, count * size) and isinstance(count * size, int) and count * size
    require(is_cut and nans.shape == (batch, count, 1, size), f"{nans} is not one row for each head of {y}", nans)
    row = reshaped(nans, 1, 1, count * size)
    return heads(cut(Where(IsNaN(y), row, y), target))


_rows = {"y": f32(1, 3, 8), "nans": f32(1, 2, 1, 4)}
hoist_nan_guard.example(
    _guard(_cut([y], 2, 4)[0], nans),
    becomes=_cut([_guard(y, reshaped(nans, 1, 1, 8))], 2, 4)[0],
    inputs=_rows,
)
hoist_nan_guard.example(_guard(_cut([y], 2, 4)[0], nans), declines="not one row", inputs=_rows | {"nans": _HEADS})

RULES = (fuse_attention, group_queries, absorb_cache, absorb_heads, absorb_scale, hoist_nan_guard)
