"""A matrix product is linear too, so its weights, its bias and its flags can do the work of the ops around it."""

from typing import Any

import numpy as np

from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Proposal, decline, require
from vizopt.engine.rule import EXACT, rule
from vizopt.engine.value import Value
from vizopt.ir.types import f32, shape_text
from vizopt.ops import Add, BatchNorm, Div, Erf, Gemm, MatMul, Mul, Reshape, Squeeze, Sub, Transpose
from vizopt.ops.core.term import constant
from vizopt.ops.inference.broadcast import stretches
from vizopt.rules.helpers import linear
from vizopt.rules.helpers.linear import PRODUCTS, array_of, before_reshape, layer_at, with_constant
from vizopt.rules.helpers.simplest_reshape import reshaped

x, y, z = symbols("x y z")
_rows, _tokens = f32(3, 2), f32(2, 3, 2)


def _floats(*numbers: Any) -> Any:
    return np.array(numbers, np.float32)


_w = _floats([1, 2], [3, 4])
_product = x @ _w


@rule(BatchNorm, summary="batch normalization folded into matrix product")
def fold_batch_norm_into_matmul(norm: Value) -> Proposal:
    """BatchNorm(x @ w + b) -> x @ (w*k) + ((b - mean)*k + bias): at inference it only multiplies each column by the
    constant k = scale / sqrt(variance + epsilon), and shifts it."""
    return linear.absorb_batch_norm(norm, PRODUCTS)


fold_batch_norm_into_matmul.example(
    BatchNorm(_product, _floats(4, 6), _floats(5, 5), _floats(1, 0), _floats(3, 3), epsilon=1.0),
    becomes=x @ _floats([2, 6], [6, 12]) + _floats(3, 5),
    inputs=_rows,
)


@rule(Mul, Div, summary="scale folded into matrix product")
def fold_scale_into_matmul(scale: Value) -> Proposal:
    """(x @ w + b) * k -> x @ (w*k) + b*k: each column of the result comes from one column of the weights, which can
    be scaled once, now."""
    return linear.absorb_scale(scale, PRODUCTS)


def _with_shared_weights() -> object:
    weights = constant(np.arange(2 * 10_000, dtype=np.float32).reshape(2, -1), name="weights")
    return (x @ weights) * 2.0, y @ weights


fold_scale_into_matmul.example(
    (_product + _floats(1, 1)) * _floats(2, 3), becomes=x @ _floats([2, 6], [6, 12]) + _floats(2, 3), inputs=_rows
)
fold_scale_into_matmul.example(_product * _floats([1], [2], [3]), declines="per output channel", inputs=_rows)
fold_scale_into_matmul.example((_product * 2.0, _product), declines="needed as it is", inputs=_rows)
fold_scale_into_matmul.example(_with_shared_weights, declines="would add 80,000 bytes", inputs=_rows)


@rule(Add, Sub, summary="bias folded into matrix product")
def fold_bias_into_matmul(shift: Value) -> Proposal:
    """(x @ w + b) + c -> x @ w + (b + c): one bias does the work of two."""
    return linear.absorb_bias(shift, PRODUCTS)


fold_bias_into_matmul.example(
    Gemm(x, _w, _floats(1, 2)) + _floats(10, 20), becomes=Gemm(x, _w, _floats(11, 22)), inputs=_rows
)


@rule(*PRODUCTS, summary="input scale folded into matrix product")
def fold_input_scale_into_matmul(product: Value) -> Proposal:
    """(x * k) @ w -> x @ (k*w): each row of the weights meets only one column of x, so it can carry that column's
    factor."""
    return linear.absorb_input_scale(product)


_gelu = x * (Erf(x / 2**0.5) + 1.0) * 0.5
fold_input_scale_into_matmul.example((x * _floats(2, 3)) @ _w, becomes=x @ _floats([2, 4], [9, 12]), inputs=_rows)
fold_input_scale_into_matmul.example(_gelu @ _w, declines="runtimes run as one op", inputs=_rows)


def _swaps_last_axes(value: Value) -> bool:
    if value.kind is not Transpose or (rank := len(value.perm or ())) < 2:
        return False
    return bool(value.perm == (*range(rank - 2), rank - 1, rank - 2))


@rule(*PRODUCTS, summary="transpose folded into {op}")
def fold_transpose_into_matmul(product: Value) -> Proposal:
    """MatMul(a, Transpose(b)) -> MatMul(a, b, transpose_b): it can read a matrix by columns, with no copy."""
    a, b, *bias = product.args
    turns_a, turns_b = _swaps_last_axes(a), _swaps_last_axes(b)
    if not (turns_a or turns_b):
        return None
    operands = (a.args[0] if turns_a else a, b.args[0] if turns_b else b, *bias)
    flags = {"transpose_a": product.transpose_a != turns_a, "transpose_b": product.transpose_b != turns_b}
    flagged = product.op(*operands, **flags)
    if not product.can_write(flagged) and a.rank == b.rank == 2 and product.is_float:
        return Gemm(*operands, **flags)
    return flagged


fold_transpose_into_matmul.example(x @ y.T, becomes=MatMul(x, y, transpose_b=True))


@rule(Transpose, summary="transpose folded into Gemm")
def fold_transpose_after_gemm(transpose: Value) -> Proposal:
    """Transpose(Gemm(a, b)) -> Gemm(b, a, transpose_a, transpose_b): (a @ b)ᵀ is bᵀ @ aᵀ, and it can read both
    matrices by columns."""
    (product,) = transpose.args
    if product.kind is not Gemm or not _swaps_last_axes(transpose):
        return None
    a, b, *bias = product.args
    require(all(each.type.size == 1 for each in bias), "its bias would have to be transposed instead", product)
    require(not b.is_constant, "runtimes are fastest with constant weights on the right", b)
    require(not product.is_shared, f"{product} is needed as it is elsewhere", product)
    return product.op(b, a, *bias, transpose_a=not product.transpose_b, transpose_b=not product.transpose_a)


_pair, _gemm = {"x": f32(2, 3), "y": f32(3, 4)}, Gemm(x, y)
fold_transpose_after_gemm.example(_gemm.T, becomes=Gemm(y, x, transpose_a=True, transpose_b=True), inputs=_pair)
fold_transpose_after_gemm.example(Gemm(x, y, _floats(1, 2, 3, 4)).T, declines="its bias", inputs=_pair)
fold_transpose_after_gemm.example(Gemm(x, _w).T, declines="on the right", inputs=_rows)
fold_transpose_after_gemm.example((_gemm.T, _gemm), declines="needed as it is", inputs=_pair)


@rule(Reshape, Squeeze, summary="reshapes around a matrix product removed")
def unwrap_matmul(outer: Value) -> Proposal:
    """Reshape(Reshape(x, [-1, k]) @ w + b) -> x @ w + b: a product treats each row alike, however the rows are
    arranged."""
    layer = layer_at(outer.args[0], PRODUCTS)
    if not layer or not layer.x.kind.reshapes or not outer.shape or not layer.x.shape or not layer.op.shape:
        return None
    product, source = layer.op, layer.x.args[0]
    if product.transpose_a or product.params.get("alpha", 1) != 1 or source.shape is None:
        return None
    require(outer.shape[-1] == layer.op.shape[-1], "the last reshape changes the length of the rows")
    rows = reshaped(source, outer, (*outer.shape[:-1], layer.x.shape[-1]))
    if rows is None or (rows is not source and layer.x.is_shared):
        decline(f"{source} would need another reshape, to {shape_text(outer.shape[:-1])} rows", layer.x)
    layer.require_unshared()
    weights: Any = layer.weights
    if product.transpose_b:
        linear.require_replaceable(weights)
        weights = np.ascontiguousarray(array_of(weights).T)
    batched = rows @ weights
    is_as_fast = product.kind is Gemm or product.is_spelled_as(batched)
    require(is_as_fast, "this format has another op for a batch of matrices, which is slower here", product)
    return batched if layer.bias is None else batched + linear.rounded(layer.bias, product)


_flat = Gemm(x.reshape(-1, 2), _w, _floats(5, 6))
unwrap_matmul.example(_flat.reshape(2, 3, 2), becomes=x @ _w + _floats(5, 6), inputs=_tokens)
unwrap_matmul.example((x.reshape(-1, 2) @ _w).reshape(2, 3, 2), becomes=x @ _w, inputs=_tokens)
unwrap_matmul.example(_flat.reshape(3, 4), declines="length of the rows", inputs=_tokens)
unwrap_matmul.example((_flat.reshape(3, 2, 2), _flat.args[0]), declines="another reshape", inputs=_tokens)


@rule(Add, Sub, Mul, Div, numerics=EXACT, summary="{op} moved before a reshape")
def move_constant_before_reshape(op: Value) -> Proposal:
    """Reshape(x @ w) + c -> Reshape(x @ w + c): next to the layer, a bias or a scale can be fused with it. The same
    goes for a convolution."""
    if not (parts := with_constant(op)) or not (reshape := parts[0]).kind.reshapes:
        return None
    source, *target = reshape.args
    layer = layer_at(source)
    if not layer or layer.axis + 1 != source.rank:
        return None
    vector = before_reshape(parts[1], reshape)
    require(vector is not None, "the constant is not one number per channel of the layer")
    for inner in (reshape, source):
        require(not inner.is_shared, f"{inner} is needed as it is elsewhere", inner)
    return reshape.op(op.kind(source, vector), *target)


_columns = _product.reshape(3, 2, 1)
move_constant_before_reshape.example(
    _columns + _floats([5], [6]), becomes=(_product + _floats(5, 6)).reshape(3, 2, 1), inputs=_rows
)
move_constant_before_reshape.example(_product.reshape(2, 3) + _floats(5, 6, 7), declines="per channel", inputs=_rows)
move_constant_before_reshape.example((_columns + 1.0, _columns), declines="needed as it is", inputs=_rows)


@rule(Add, summary="MatMul and Add fused into Gemm")
def fuse_gemm(total: Value) -> Proposal:
    """a @ b + c -> Gemm(a, b, c): the sums can start at c instead of at zero."""
    products = [arg for arg in total.args if arg.kind in PRODUCTS and len(arg.node.operands) == 2]
    if not products or len(total.args) != 2 or not total.is_float:
        return None
    product = min(products, key=lambda each: each.is_shared)
    addend = total.args[total.args[0] == product]
    require(all(arg.rank == 2 for arg in product.args), "Gemm only multiplies two matrices", product)
    require(not stretches(product.shape, addend.shape), f"{addend} may be larger than the product", addend)
    is_reused = product.is_shared or addend == product
    require(not is_reused, f"{product} is needed elsewhere, so it would be computed twice", product)
    return Gemm(*product.args, addend, **{**product.params, "beta": 1.0})


_matrices = {"x": f32(2, 3), "y": f32(3, 2), "z": f32(2)}
_general = x @ y
fuse_gemm.example(_general + z, becomes=Gemm(x, y, z), inputs=_matrices)
fuse_gemm.example(_general + z, declines="two matrices", inputs={**_matrices, "x": f32(4, 2, 3)})
fuse_gemm.example(_general + z, declines="may be larger", inputs={**_matrices, "z": f32(4, 2, 2)})
fuse_gemm.example((_general + z, _general), declines="computed twice", inputs=_matrices)
