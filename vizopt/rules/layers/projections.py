"""Attention projects one input three times, and cuts each result into heads. One wider projection can do it all."""

from collections import Counter
from typing import Any

import numpy as np

from vizopt.engine.define import rule
from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Edit, Proposal, because, decline, require, shown_as
from vizopt.engine.rule import EXACT
from vizopt.engine.value import Value
from vizopt.ir.tensor import Array, Tensor
from vizopt.ir.types import f32
from vizopt.ops import (
    Add,
    Attention,
    Div,
    Einsum,
    MatMul,
    Mul,
    Reshape,
    RotaryEmbedding,
    Softmax,
    Split,
    Transpose,
)
from vizopt.ops.core.term import Term
from vizopt.ops.transpose import compose, inverse
from vizopt.rules.helpers import linear
from vizopt.rules.helpers.facts import Operands, floats
from vizopt.rules.helpers.linear import PRODUCTS, Layer, array_of, before_reshape, filling, layer_at, with_constant
from vizopt.rules.helpers.simplest_reshape import simplest_reshape

x, q, k, v, others = symbols("x q k v others")

REACH = 64
"""How many ops after a projection are searched for its attention."""


def _head_size(reshape: Value | None) -> int | None:
    """d, for a reshape from [..., heads * d] to [..., heads, d]."""
    if reshape is None or reshape.kind is not Reshape:
        return None
    old, new = reshape.args[0].shape, reshape.shape
    if not old or not new or new[:-2] != old[:-1] or len(new) != len(old) + 1:
        return None
    heads, size = new[-2:]
    return size if isinstance(heads, int) and isinstance(size, int) and heads * size else None


def _size_in_op(op: Value | None) -> int | None:
    """The size of a head, for an op that cuts its operands into heads itself."""
    return op.args[0].shape[2] // op.heads if op and op.kind in (Attention, RotaryEmbedding) and op.heads else None  # type: ignore[index]


def _projection(product: Value) -> tuple[Layer, Any] | None:
    """A layer whose result is cut into heads, and what another must have in common to be merged with it."""
    layer, user = layer_at(product, PRODUCTS) if product.kind in PRODUCTS else None, product.user
    while layer and user and with_constant(user):
        user = user.user
    size = (_head_size(user) or _size_in_op(user)) if layer else None
    return (layer, (layer.x, product.kind, dict(product.params), size)) if layer and size else None


def _attention_behind(layer: Layer) -> set[Value]:
    """The products of two computed tensors that its result reaches before any other weights."""
    reached, found = [layer.end], set()
    for value in reached:
        for user in (user for output in value.outputs for user in output.users if user not in reached):
            is_product = user.kind in (*PRODUCTS, Einsum, Attention)
            has_weights = is_product and any(arg.is_constant for arg in user.args[:2])
            if user.is_float and not has_weights and len(reached) < REACH:
                reached.append(user)
                found.update([user] * is_product)
    return found


@rule(*PRODUCTS, aggressive=True, summary="projections merged")
def merge_projections(product: Value) -> Proposal:
    """x @ q, x @ k, x @ v -> Split(x @ [q k v]): with the weights side by side, one product computes the queries,
    the keys and the values."""
    if not product.args[0].is_shared or not (own := _projection(product)):
        return None
    alike = [other[0] for other in map(_projection, own[0].x.users) if other and other[1] == own[1]]
    if len(alike) < 2:
        return None
    served = _attention_behind(own[0])
    siblings = [layer for layer in alike if (other := _attention_behind(layer)) == served or other & served]
    require(len(siblings) > 1, "the other products serve other attentions, and would be held in memory until then")
    for layer in siblings:
        linear.require_replaceable(layer.weights)
    axis = 0 if product.transpose_b else 1
    matrices = [array_of(layer.weights) for layer in siblings]
    sizes, bias = [matrix.shape[axis] for matrix in matrices], None
    if any(layer.bias is not None for layer in siblings):
        bias = _joined([layer.bias for layer in siblings], sizes)
    parts = Split(own[0](own[0].x, Tensor.of(np.concatenate(matrices, axis)), bias), axis=-1, sizes=sizes).outputs
    return Edit(
        replace={layer.op: part for layer, part in zip(siblings, parts)},
        note=f"{len(siblings)} products read {own[0].x}, and each is then cut into heads.",
        parts={"x": own[0].x.name} | {letter: layer.weights.name for letter, layer in zip("qkv", siblings)},
    )


def _joined(biases: list[Array | None], sizes: list[Any]) -> Array:
    return np.concatenate([np.zeros(size) if bias is None else bias for bias, size in zip(biases, sizes)])


def _halves(term: Term, axis: int) -> tuple[Term, Term]:
    split = Split(term, axis=axis, count=2)
    return split.output(0), split.output(1)


def _heads(*terms: Term) -> tuple[Term, ...]:
    return tuple(term.reshape(3, 2, 1) for term in terms)


_q, _k, _qk = floats([1, 2]), floats([3, 4]), floats([1, 2, 3, 4])
merge_projections.example(_heads(x @ _q, x @ _k), becomes=_heads(*_halves(x @ _qk, 1)), inputs=f32(3, 1))
_apart = tuple(head @ head.transpose(0, 2, 1) for head in _heads(x @ _q, x @ _k))
merge_projections.example(_apart, declines="other attentions", inputs=f32(3, 1))


def _sole_users(split: Value) -> list[Value]:
    """The one user of each part. Empty unless every part has one of its own, and the sizes are plain numbers."""
    users = [user for part in split.outputs if (user := part.user)]
    is_plain = split.shape and all(isinstance(size, int) and size > 0 for size in split.sizes or (None,))
    return users if is_plain and len(set(users)) == len(split.outputs) > 1 else []


@rule(Split, numerics=EXACT, summary="biases hoisted above a Split")
def hoist_bias_above_split(split: Value) -> Proposal:
    """Split(x)[0] + a, Split(x)[1] + b -> Split(x + [a b]): one addition, right after the layer that made x."""
    (source,), users = split.args, _sole_users(split)
    if not users or not layer_at(source.args[0] if source.kind is Reshape else source, PRODUCTS):
        return None
    tails = [(part.shape or ())[split.axis :] for part in split.outputs]
    biases = [
        filling(parts[1], tail) if user.kind is Add and (parts := with_constant(user)) else None
        for user, tail in zip(users, tails)
    ]
    biases = [bias if user.rank == source.rank else None for user, bias in zip(users, biases)]
    require(split.axis >= max(1, (source.rank or 0) - 2), "it does not split the columns or the heads")
    require(sum(bias is not None for bias in biases) > 1, "fewer than two parts get a bias, so no op would be saved")
    merged = split.op(source + _joined(biases, tails).astype(source.dtype))
    news = {
        old if bias is None else user: new for user, bias, old, new in zip(users, biases, split.outputs, merged.outputs)
    }
    return Edit(replace={user: news[user] if user in news else user.reading(news) for user in users})


_first, _second = _halves(x @ _qk, 1)
hoist_bias_above_split.example(
    (_first + floats(5, 6)) * (_second + floats(7, 8)),
    becomes=Mul(*_halves(x @ _qk + floats(5, 6, 7, 8), 1)),
    inputs=f32(3, 1),
)
hoist_bias_above_split.example((_first + floats(5, 6)) * -_second, declines="fewer than two", inputs=f32(3, 1))


def _source_of_scores(value: Value, factors: Array) -> tuple[Layer, Array] | None:
    """Follows a factor of `value` up through the ops that only move or rotate data, to a layer and its columns."""
    while not value.is_shared and value.shape:
        if layer := layer_at(value, PRODUCTS):
            vector = layer.per_channel(factors)
            return None if vector is None else (layer, vector)
        if value.kind not in (Transpose, Reshape, Split, RotaryEmbedding):
            return None
        moved = _factors_before(value, factors.reshape((1,) * (len(value.shape) - factors.ndim) + factors.shape))
        if moved is None:
            return None
        value, factors = value.args[0], moved
    return None


def _factors_before(move: Value, factors: Array) -> Array | None:
    if move.kind is Transpose:
        return factors.transpose(inverse(move.perm))
    if move.kind is Reshape:
        return factors.reshape(()) if factors.size == 1 else before_reshape(factors, move)
    if move.kind is RotaryEmbedding:
        return factors if factors.size == 1 else None
    if factors.size != 1 or not all(isinstance(size, int) for size in move.sizes or (None,)):
        return None
    each = [factors.item() if port == move.port else 1.0 for port in range(len(move.sizes))]
    return np.repeat(each, move.sizes).reshape(-1, *[1] * (factors.ndim - 1 - move.axis))


@rule(Mul, Div, summary="score scale folded into weights")
@np.errstate(all="ignore")
def fold_score_scale(scale: Value) -> Proposal:
    """((x @ q) @ keys) * c -> (x @ (q*c)) @ keys: a number commutes with products, reshapes and transposes, so it
    can travel up to the weights that made the queries."""
    if not (parts := with_constant(scale)) or parts[1].size != 1 or parts[1].ndim > (parts[0].rank or 0):
        return None
    scores, factor = parts[0], linear.factors_of(scale, parts[1]).reshape(())
    if layer_at(scores):
        return None
    is_product = scores.kind in (MatMul, Einsum) and len(set(scores.args)) == len(scores.args)
    starts = scores.args if is_product else (scores,)
    found = next(filter(None, (_source_of_scores(start, factor) for start in starts)), None)
    if not found:
        return None
    require(not scores.is_shared, f"{scores} is needed unscaled elsewhere", scores)
    layer, factors = found
    x, w, b = layer.parts()
    edit = Edit(change={layer.end: layer(x, w * factors, b * factors)}, replace={scale: scores})
    (c,) = (arg for arg in scale.args if arg != scores)
    edit.parts = {"x": x.name, "q": layer.weights.name, "scores": scores.name, "c": c.name}
    return because(
        edit, f"The factor {factor.item():.4g} moves up into the columns of {layer.weights} that it affects."
    )


def _scores(weights: Any) -> Term:
    queries, keys = _halves(x @ weights, 1)
    return queries @ keys.T


_shared = _scores(_qk)
fold_score_scale.example(
    Softmax(_scores(_qk) / 2.0), becomes=Softmax(_scores(floats([0.5, 1, 3, 4]))), inputs=f32(3, 1)
)
fold_score_scale.example((_shared / 2.0, _shared), declines="needed unscaled", inputs=f32(3, 1))


@rule(Attention(q, *others, ...), summary="attention's scale folded into weights")
def fold_attention_scale(root: Value, q: Value, others: Operands) -> Proposal:
    """If constant weights make the queries, they can carry the scale, which passes through splits and rotations. A
    decoder has one query at a time, and the runtime's fast product for one row takes no scale."""
    require(root.target.has_row_product, "the scale costs nothing in this runtime")
    *_, length, width = q.shape or ()
    require(others[3:] or length == 1, "it has no cache and may have many queries, and then the scale costs nothing")
    scale = (width // (root.heads or 1)) ** -0.5 if root.scale is None else root.scale
    require(scale != 1, "its scale is 1 already")
    found = q not in others and _source_of_scores(q, np.array(scale))
    if not found:
        decline("its queries do not come from constant weights, or are needed elsewhere", q)
    layer, factors = found
    note = f"The weights that make the queries are multiplied by {scale:.4g}, and Attention's scale is now 1."
    return because(_with_scale_in(layer, factors, root), note)


@shown_as("Attention(q * scale, *others, scale=1)")
def _with_scale_in(layer: Layer, factors: Array, attention: Value) -> Edit:
    x, w, b = layer.parts()
    return Edit(
        change={layer.end: layer(x, w * factors, b * factors), attention: attention(*attention.args, scale=1.0)}
    )


def _decoded(weights: Any, **scale: float) -> Term:
    return Attention(x @ weights, k, v, heads=1, **scale)


_step = {"x": f32(1, 1, 1), "k": f32(1, 3, 2), "v": f32(1, 3, 2)}
fold_attention_scale.example(_decoded(_q, scale=0.5), becomes=_decoded(_q / 2, scale=1.0), inputs=_step)
fold_attention_scale.example(_decoded(_q), declines="many queries", inputs=_step | {"x": f32(1, 3, 1)})
fold_attention_scale.example(Attention(q, k, v), declines="constant weights", inputs=f32(1, 2, 1, 4))


@rule(Split, numerics=EXACT, summary="reshapes hoisted above a Split")
def hoist_reshape_above_split(split: Value) -> Proposal:
    """Reshape(Split(x)[i]) for each i -> Split(Reshape(x)): cut all of x into heads at once, and then deal out the
    heads."""
    (source,), users = split.args, _sole_users(split)
    sizes = {_head_size(user) for user in users}
    if not users or None in sizes or not source.shape or split.axis + 1 != source.rank:
        return None
    require(len(sizes) == 1, "the parts are cut into heads of different sizes")
    (size,) = sizes
    counts = [width // size for width in split.sizes]
    heads = simplest_reshape(source, users[0], (*source.shape[:-1], sum(counts), size))
    require(heads, "no single op cuts the whole into heads for every size")
    return Edit(replace=dict(zip(users, split.op(heads, sizes=counts).outputs)))


_left, _right = _halves(x, 1)
hoist_reshape_above_split.example(
    Mul(*_heads(_left, _right)), becomes=Mul(*_halves(x.reshape(3, 4, 1), 1)), inputs=f32(3, 4)
)
hoist_reshape_above_split.example(
    _left.reshape(3, 2, 1) * _right.reshape(3, 1, 2), declines="different sizes", inputs=f32(3, 4)
)


@rule(Split, numerics=EXACT, aggressive=True, summary="transposes hoisted above a Split")
def hoist_transpose_above_split(split: Value) -> Proposal:
    """Transpose(Split(x)[i], p) for each i -> Split(Transpose(x, p)): one transpose serves all the parts. A part
    that wants another order gets what is left to do."""
    users = _sole_users(split)
    if not users or any(user.kind is not Transpose or user.perm is None for user in users):
        return None
    ((perm, count),) = Counter(user.perm for user in users).most_common(1)
    require(count > 1, "no two parts are transposed alike, so no transpose would be saved")
    undo = inverse(perm)
    parts = split.op(Transpose(*split.args, perm=perm), axis=undo[split.axis]).outputs
    return Edit(
        replace={
            user: part if user.perm == perm else user.op(part, perm=compose(undo, user.perm))
            for user, part in zip(users, parts)
        }
    )


hoist_transpose_above_split.example(_left.T * _right.T, becomes=Mul(*_halves(x.T, 0)), inputs=f32(3, 4))
hoist_transpose_above_split.example(
    _left.transpose(0, 2, 1) * _right.transpose(1, 0, 2), declines="no two parts", inputs=f32(2, 4, 2)
)

RULES = (
    merge_projections, hoist_bias_above_split, fold_score_scale, fold_attention_scale, hoist_reshape_above_split,
    hoist_transpose_above_split,
)  # fmt: skip
