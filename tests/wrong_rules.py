"""Rules that fall into the traps of `graphs/traps`, each with a graph on which it does. The engine accepts them all."""

import numpy as np

from vizopt import constant, ops, placeholder, rewrite, rule, symbols
from vizopt.engine.proposal import Edit
from vizopt.ops import (
    Add,
    BatchNorm,
    Cast,
    CheckNumerics,
    Conv,
    Exp,
    LeakyRelu,
    Log,
    MaxPool,
    Pad,
    RandomLike,
    Relu,
    Rsqrt,
    Softmax,
    Sqrt,
    Transpose,
    TruncateDiv,
)  # fmt: skip

x, a, b, p = symbols("x a b p")
X, A, B = (placeholder(name, [3, 3]) for name in "xab")
N, M, D = (placeholder(name, [8], "int32") for name in "nmd")
CUBE, IMAGE = placeholder("cube", [3, 3, 3]), placeholder("image", [1, 1, 3, 3])
BATCH = placeholder("batch", ["N", 3])
WEIGHTS = constant(np.arange(1, 5, dtype=np.float32).reshape(1, 1, 2, 2), name="weights")
BORDER = ((0, 0), (0, 0), (1, 1), (1, 1))

WRONG = {}
"""Name -> the rule, and the terms of its graph."""


def wrong(*terms):
    def note(made):
        WRONG[made.name] = made, terms
        return made

    return note


wrong(X / A + X / B)(rewrite("common_numerator", x / a + x / b, x / (a + b)))
wrong(N / D + M / D)(rewrite("integer_division", a / x + b / x, (a + b) / x))
wrong(A // X + B // X)(rewrite("floor_division", a // x + b // x, (a + b) // x))
wrong(X * 0 + A)(rewrite("zero_product", x * 0, 0))
wrong(X - X + A)(rewrite("self_difference", x - x, 0, numerics="unsafe"))
wrong(~(A < B))(rewrite("not_less", ~(a < b), a >= b, numerics="exact"))
wrong(Log((1 - X) + 1e-8))(rewrite("regrouped_epsilon", (1 - x) + 1e-8, (1 + 1e-8) - x))
wrong(Log(abs(X) + 1e-9))(rewrite("tiny_epsilon", x + 1e-9, x))
wrong(TruncateDiv(A, Sqrt(B)))(rewrite("truncating_root", TruncateDiv(a, Sqrt(b)), a * Rsqrt(b)))
wrong(Relu(X / 3))(rewrite("not_exact", x / 3, x * (1 / 3), numerics="exact"))
wrong(Relu(CUBE.transpose(1, 2, 0).transpose(1, 2, 0)))(
    rewrite("equal_permutations", Transpose(Transpose(x, perm=p), perm=p), x)
)
wrong(Relu(Softmax(X.T, axis=1).T))(
    rewrite("softmax_between", Transpose(Softmax(Transpose(x, perm=p), axis=1), perm=p), Softmax(x, axis=1))
)
wrong(Relu(Add(BATCH * placeholder("c", ["K", 3]), BATCH * placeholder("e", [1, 3]), broadcasts=False)))(
    rewrite("unequal_addn", x * a + x * b, x * Add(a, b, broadcasts=False))
)


@wrong(Relu(X.astype("int32").astype("float32")))
@rule(Cast)
def cast_through_integers(cast):
    return cast.args[0].args[0] if cast.args[0].kind is Cast else None


@wrong(Relu(X.astype("float16").astype("float32")))
@rule(Cast)
def cast_through_half(cast):
    return cast.args[0].args[0] if cast.args[0].kind is Cast else None


@wrong(Relu(X[:, ::-1]))
@rule(ops.Slice, ops.StridedSlice)
def slice_of_the_same_shape(part):
    return part.args[0] if part.shape == part.args[0].shape else None


@wrong(LeakyRelu(X, alpha=0.1) + LeakyRelu(X, alpha=0.2))
@rule(LeakyRelu)
def twins_but_for_an_attribute(op):
    first = next(user for user in op.args[0].users if user.kind is LeakyRelu)
    return first if first != op else None


@wrong((A - B) * (B - A))
@rule(ops.Mul)
def twins_but_for_their_order(product):
    left, right = product.args
    return left * left if left != right and set(left.args) == set(right.args) else None


@wrong(RandomLike(X) - RandomLike(X))
@rule(ops.Sub)
def twin_draws(difference):
    left, right = difference.args
    return left - left if left != right and left.kind is right.kind is RandomLike else None


@wrong(N + constant([-7], "int32") / constant([2], "int32"))
@rule(ops.Div)
def folded_as_python_does(quotient):
    return constant(quotient.args[0].value // quotient.args[1].value)


@wrong(Relu(Conv(Pad(IMAGE, pads=BORDER, mode="reflect"), WEIGHTS)))
@rule(Conv)
def mirror_into_convolution(conv):
    pad, weights = conv.args
    return conv.op(pad.args[0], weights, pads=pad.pads[2:]) if pad.kind is Pad else None


@wrong(Exp(MaxPool(Pad(IMAGE, pads=BORDER), window=(2, 2))))
@rule(MaxPool)
def zeros_into_pooling(pool):
    (pad,) = pool.args
    return pool.op(pad.args[0], pads=pad.pads[2:]) if pad.kind is Pad else None


_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)


@wrong(Relu(BatchNorm(Conv(IMAGE, WEIGHTS), 2 * _ONE, _ZERO, _ZERO, _ONE, epsilon=0.0)), Conv(-IMAGE, WEIGHTS))
@rule(BatchNorm)
def shared_weights_scaled(norm):
    conv, scale = norm.args[:2]
    weights = conv.args[1]
    return Edit(change={weights: constant(weights.value * scale.value)}, replace={norm: conv})


_checked = CheckNumerics(X.T)


def _chain_cancelled(second):
    (link,) = second.args
    if link.kind is not CheckNumerics:
        return None
    return Edit(change={link: link.reading({link.args[0]: link.args[0].args[0]})}, replace={second: link})


@wrong(Relu(_checked.T), Exp(_checked))
@rule(Transpose)
def chain_that_branches(second):
    return _chain_cancelled(second)


@wrong(Relu(_checked.T), _checked)
@rule(Transpose)
def chain_that_is_fetched(second):
    return _chain_cancelled(second)


@wrong(Exp(-(-ops.Split(placeholder("row", [4]), count=2).outputs[1])))
@rule(ops.Neg)
def first_port_for_the_second(outer):
    return outer.args[0].args[0].outputs[0] if outer.args[0].kind is ops.Neg else None


@wrong(BATCH / ops.Shape(BATCH)[0].astype("float32"))
@rule(ops.Shape)
def batch_of_one(shape):
    return constant([size if isinstance(size, int) else 1 for size in shape.args[0].shape], shape.dtype)


@wrong(Exp(ops.ReduceSum(placeholder("any", None) + np.zeros((2, 1, 1), np.float32))))
@rule(Add)
def zeros_that_stretch(total):
    return total.args[0] if total.args[1].is_all(0) else None


@wrong(Exp(X).after(CheckNumerics(A)))
@rule(Exp)
def control_edge_dropped(op):
    return Edit(controls={op: []}) if op.controls else None


@wrong(Relu(X.T.T @ A))
@rule(ops.MatMul)
def any_transpose_is_a_flag(product):
    left, right = product.args
    return None if product.transpose_a else product.op(left, right, transpose_a=True)


@wrong(X * ops.Input(declared=X.type, default=constant(np.ones((3, 3), np.float32)).type.value).named("w"))
@rule(ops.Mul)
def default_taken_for_a_constant(product):
    left, right = product.args
    return left * constant(right.default) if right.kind is ops.Input else None
