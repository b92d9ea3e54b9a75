"""Small graphs to start from. Each function builds one: `vizopt.examples.transpose_chain()`."""

from dataclasses import replace

import numpy as np

from vizopt import ops
from vizopt.builder.building import build, placeholder
from vizopt.errors import expect_count
from vizopt.ir.graph import Graph
from vizopt.ops.core.term import Expr, Term, constant

__all__ = ["adjacent_transposes", "attention", "common_factor", "convnet", "identities", "transpose_chain"]

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)


def transpose_chain() -> Graph:
    """Two transposes that undo each other, around a chain that only the aggressive rule looks through."""
    x = placeholder("x", [8, 3, 28, 28])
    checked = ops.CheckNumerics(x.transpose(TO_NHWC).named("to_nhwc")).named("check")
    return _called("transpose_chain", y=ops.Relu(checked.transpose(TO_NCHW).named("to_nchw")))


def adjacent_transposes() -> Graph:
    """Two transposes that undo each other, with nothing in between."""
    x = placeholder("x", [8, 3, 28, 28])
    back = x.transpose(TO_NHWC).named("to_nhwc").transpose(TO_NCHW).named("to_nchw")
    return _called("adjacent_transposes", y=ops.Relu(back))


def common_factor() -> Graph:
    """x*a + b*x, which needs only one multiplication."""
    x, a, b = (placeholder(name, [2, 3]) for name in "xab")
    return _called("common_factor", y=ops.Relu(x * a + b * x))


def identities() -> Graph:
    """An Identity keeps two transposes apart, so one pass has to clear the way for another."""
    x = placeholder("x", [2, 3])
    return _called("identities", y=ops.Relu(ops.Identity(x.T).T))


def convnet(blocks: int = 2) -> Graph:
    """A network as converters leave it: channels last, with transposes around every convolution."""
    expect_count("blocks", blocks)
    rng = np.random.default_rng(0)
    h, channels = placeholder("image", ["batch", 16, 16, 3]), 3
    for block in (f"block{i}" for i in range(1, blocks + 1)):
        filters = _weights(rng, f"{block}/filters", 8, channels, 3, 3)
        h = h.transpose(TO_NCHW).named(f"{block}/to_nchw")
        h = ops.Conv(h, filters, pads=[[1, 1], [1, 1]]).named(f"{block}/conv")
        h = h.transpose(TO_NHWC).named(f"{block}/to_nhwc")
        h = (h * _weights(rng, f"{block}/scale", 8)).named(f"{block}/scaled")
        h = (h + _weights(rng, f"{block}/shift", 8)).named(f"{block}/shifted")
        h, channels = ops.Relu(h).named(f"{block}/relu"), 8
    pooled = ops.ReduceMean(h, axes=[1, 2]).named("head/pool")
    return _called("convnet", logits=pooled @ _weights(rng, "head/weights", channels, 10))


def attention(layers: int = 1) -> Graph:
    """Self-attention as exporters leave it, with the shape of every Reshape computed at run time."""
    expect_count("layers", layers)
    rng = np.random.default_rng(0)
    h = placeholder("tokens", ["batch", "length", 16])
    for layer in (f"layer{i}" for i in range(1, layers + 1)):
        q, k, v = (_heads(_dense(rng, h, f"{layer}/{name}"), f"{layer}/{name}") for name in ("query", "key", "value"))
        scores = (q @ k.transpose(0, 1, 3, 2).named(f"{layer}/key/flip")).named(f"{layer}/scores")
        weights = ops.Softmax((scores / 2.0).named(f"{layer}/scaled")).named(f"{layer}/softmax")
        mixed = (weights @ v).named(f"{layer}/mix").transpose(0, 2, 1, 3).named(f"{layer}/merge/transpose")
        update = _dense(rng, _reshaped(mixed, [16], f"{layer}/merge"), f"{layer}/out")
        h = (h + update).named(f"{layer}/residual")
    return _called("attention", y=ops.Tanh(h))


def _called(name: str, **outputs: Term) -> Graph:
    return replace(build(**outputs), name=name)


def _weights(rng: np.random.Generator, name: str, *shape: int) -> Expr:
    return constant(rng.normal(0, 0.3, shape), "float32", name=name)


def _dense(rng: np.random.Generator, x: Term, scope: str) -> Term:
    product = (x @ _weights(rng, f"{scope}/weights", 16, 16)).named(f"{scope}/matmul")
    return (product + _weights(rng, f"{scope}/bias", 16)).named(f"{scope}/add")


def _reshaped(x: Term, tail: list[int], scope: str) -> Term:
    leading = ops.Gather(ops.Shape(x).named(f"{scope}/shape"), [0, 1]).named(f"{scope}/leading")
    return ops.Reshape(x, ops.Concat(leading, tail, axis=0).named(f"{scope}/target")).named(f"{scope}/reshape")


def _heads(x: Term, scope: str) -> Term:
    return _reshaped(x, [4, 4], scope).transpose(0, 2, 1, 3).named(f"{scope}/transpose")
