"""A graph built in Python computes the same once it is saved: at the ends of each dtype, and at every size."""

from itertools import product

import numpy as np
import pytest
import runtimes

import vizopt
from vizopt import VizoptError, ops

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "float32", "float64")
TOLERANCES = {"float16": 4e-3, "float32": 3e-5, "float64": 1e-6}


def extremes(dtype):
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([n for n in (low, low + 1, -7, -3, 0, 1, 3, 7, high - 1, high) if n >= low], dtype)
    sizes = [0, 1e-3, 0.3, 1, 1.4, 1.6, 2.5, 3.5, 4.5, 8, 300, np.finfo(dtype).max, np.inf]
    return np.array([*sizes, *(-size for size in sizes), np.nan], dtype)


def ramp(*shape, dtype="float32", scale=1):
    return (np.arange(1, np.prod(shape) + 1).reshape(shape) * scale).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


def with_each(function, *choices):
    """One graph with an output for each combination."""
    return lambda *xs: [function(*xs, *chosen) for chosen in product(*choices)]


CASES = {}
"""A function of placeholders, and the arrays for it. Each is tried with fixed and with symbolic sizes."""

for dtype in FLOATS:
    x = extremes(dtype)
    for name in [
        "Erfc",
        "Expm1",
        "Log1p",
        "Rsqrt",
        "Square",
        "IsFinite",
        "HardSwish",
        "HardSigmoid",
        "Mish",
        "Selu",
        "LeakyRelu",
    ]:
        CASES[f"{name} {dtype}"] = getattr(ops, name), x
    # Further down, a runtime's own Gelu has few digits left.
    CASES[f"Gelu {dtype}"] = with_each(lambda x, tanh: ops.Gelu(x, approximate=tanh), (False, True)), x[x > -3]
    CASES[f"Elu {dtype}"] = lambda x: ops.Elu(x, alpha=0.3), x
    for name in ["Mod", "SquaredDifference", "NotEqual", "PRelu"]:
        CASES[f"{name} {dtype}"] = getattr(ops, name), x[:, None], x
    for name in ("FloorDiv", "TruncateDiv"):  # runtimes differ where a quotient rounds to a whole number
        CASES[f"{name} {dtype}"] = getattr(ops, name), x[:, None], np.array([-2, 0, 0.5, np.nan], dtype)
    CASES[f"small power {dtype}"] = ops.Pow, x[:6], np.array(3, np.uint8)
    large, one = ramp(2, 3, 4, dtype=dtype, scale=500), np.ones(4, dtype)
    CASES[f"RMSNorm {dtype}"] = ops.RMSNorm, large, one
    CASES[f"LayerNorm {dtype}"] = ops.LayerNorm, large, one
    CASES[f"InstanceNorm {dtype}"] = ops.InstanceNorm, large, one[:3], one[:3]
    CASES[f"BatchNorm {dtype}"] = ops.BatchNorm, large, *[ramp(3, scale=scale) for scale in (1, 1, 1e5, 1e9)]
    CASES[f"ReduceLogSumExp {dtype}"] = ops.ReduceLogSumExp, np.zeros(70_000, dtype)
    CASES[f"GlobalAveragePool {dtype}"] = ops.GlobalAveragePool, large
    CASES[f"Gemm {dtype}"] = lambda a: ops.Gemm(a, a, alpha=2**-14, transpose_b=True), large[0]
    CASES[f"Gemm without its bias {dtype}"] = lambda a, c: ops.Gemm(a, a, c, beta=0), ramp(1, 1, dtype=dtype), x[-1:]
    CASES[f"Quantize {dtype}"] = lambda x: ops.Quantize(x, np.array(0.01, x.dtype), np.int8(3)), x[~np.isinf(x)]
    CASES[f"Dequantize {dtype}"] = lambda q, s: ops.Dequantize(q, s), ramp(3, dtype="int32", scale=1e5), x[1]
    CASES[f"odd power {dtype}"] = ops.Pow, np.array([-1], dtype), ints(2**24 + 1, 2049)
    CASES[f"finer power {dtype}"] = ops.Pow, np.array([2], dtype), np.array([14.003, 0.1])
    CASES[f"Resize {dtype}"] = lambda x: ops.Resize(x, scales=[1, 2], mode="linear"), x[None, [11, 24, 1, 2]]
    CASES[f"Clip {dtype}"] = lambda x: ops.Clip(x, low=-1e4, high=2), x

for dtype in INTEGERS:
    x = extremes(dtype)
    for name in ["FloorDiv", "TruncateDiv", "Mod", "FMod"]:
        CASES[f"{name} {dtype}"] = getattr(ops, name), x[:, None], x[x != 0]
    CASES[f"Relu {dtype}"] = ops.Relu, x
    CASES[f"Clip {dtype}"] = with_each(lambda x, low: ops.Clip(x, low=low, high=1000), [None, -1000, 2]), x
    CASES[f"Clip by a fraction {dtype}"] = lambda x: ops.Clip(x, high=2.5), x
    CASES[f"OneHot {dtype}"] = lambda i: ops.OneHot(i, np.float32(1), np.float32(0), depth=200), x
    CASES[f"smallest {dtype}"] = lambda x: ops.TopK(x, k=3, largest=False).outputs, x
    CASES[f"wide power {dtype}"] = ops.Pow, np.array([0, 1], dtype), ints(2**32)

CASES["Softmax of six axes"] = with_each(lambda x, axis: ops.Softmax(x, axis=axis), (1, 5)), ramp(*[2] * 6, scale=0.1)
CASES["Pad of eight axes in six groups"] = (
    lambda x: ops.Pad(x, pads=[(n, 0) for n in (1, 0, 0, 0, 1, 1, 0, 1)]),
    ramp(*[2] * 8),
)
CASES["Erfc everywhere"] = ops.Erfc, np.linspace(-4, 9, 1000, dtype="float32")

BOUNDS = (None, -5, -2, -1, 0, 1, 5, 2**31 - 1)
for size in range(4):
    x = ramp(size, 2)
    CASES[f"subscripts of {size}"] = with_each(lambda x, *s: x[slice(*s)], BOUNDS, BOUNDS, (-2, -1, 2)), x
    CASES[f"Slice of {size}"] = (
        with_each(lambda x, a, b: ops.Slice(x, ints(a), ints(b), steps=[-1]), (-5, -1, 5), (-5, 0)), x,
    )  # fmt: skip
    CASES[f"Reverse of {size}"] = lambda x: ops.Reverse(x, axes=[0]), x
    CASES[f"Flatten of {size}"] = with_each(lambda x, axis: ops.Flatten(x, axis=axis), (0, 1, 2)), x
    reductions = with_each(lambda x, kind, axes: kind(x, axes=axes), (ops.ReduceAny, ops.ReduceAll), (None, [0], []))
    CASES[f"any and all of {size}"] = reductions, x > 1
    CASES[f"Split of {size + 2}"] = lambda x: ops.Split(x, count=2).outputs, ramp(size + 2, 2)
    CASES[f"the rest of {size}"] = lambda x: ops.Split(x, sizes=[0, -1, 0]).outputs, x
    CASES[f"Trilu of {size}"] = ops.Trilu, x
    for mode in ("constant", "reflect", "symmetric", "edge", "wrap") if size else ("constant",):
        for pads in [(1, 0), (0, 2), (7, 8), (-1, 4), (4, -1), (-5, 6)]:
            if mode == "constant" or size + min(pads) > 0:
                CASES[f"{mode} {pads} of {size}"] = (
                    lambda x, mode=mode, pads=pads: ops.Pad(x, pads=[pads, (0, 0)], mode=mode), x,
                )  # fmt: skip


def differences(name, suffix, sizes, folder):
    """None if saving is refused."""
    function, *arrays = CASES[name]
    feed = {f"x{i}": np.asarray(array) for i, array in enumerate(arrays)}
    shapes = {key: a.shape if sizes == "fixed" else [f"{key}_{i}" for i in range(a.ndim)] for key, a in feed.items()}
    terms = function(*(vizopt.placeholder(key, shapes[key], array.dtype.name) for key, array in feed.items()))
    graph = vizopt.build(*(terms if isinstance(terms, list | tuple) else [terms]))
    try:
        graph.save(folder / f"model.{suffix}")
    except VizoptError as error:
        assert "cannot be saved" in str(error)
        return None
    feed = {key: feed[key] for key in graph.inputs}
    wrong = []
    for want, got in zip(graph.evaluate(feed).values(), runtimes.run(folder / f"model.{suffix}", graph.outputs, feed)):
        if (want.dtype, want.shape) != (got.dtype, got.shape):
            wrong.append(f"{want.dtype}{want.shape} became {got.dtype}{got.shape}")
            continue
        same = want == got
        if want.dtype.kind == "f":
            same = np.isclose(got, want, TOLERANCES[want.dtype.name], np.finfo(want.dtype).tiny, equal_nan=True)
        if not same.all():
            wrong.append(f"at {np.argwhere(~same)[:4].tolist()}, {want[~same][:4]} became {got[~same][:4]}")
    return wrong


def may_be_refused(name, suffix):
    """The runtime has no kernel for the dtype, or TensorFlow's Resize needs fixed sizes."""
    if suffix == "pb":
        return name.startswith(("Resize", "FMod"))
    is_rare = name.endswith(("float64", "int8", "int16", "uint32", "uint64"))
    return is_rare and not name.startswith(("FloorDiv", "Mod", "BatchNorm", "OneHot"))


@pytest.mark.parametrize("suffix", ["onnx", "pb"])
@pytest.mark.parametrize("name", CASES)
def test_the_runtime_computes_what_the_kernels_do(name, suffix, tmp_path):
    for sizes in ("fixed", "symbolic"):
        found = differences(name, suffix, sizes, tmp_path)
        assert found == [] or (found is None and may_be_refused(name, suffix)), sizes


MATRIX = vizopt.placeholder("x", [2, 2], "int32")


@pytest.mark.parametrize(
    ("term", "suffix"),
    [
        (ops.Gemm(MATRIX, MATRIX, alpha=0.5), "pb"),
        (ops.ReduceLogSumExp(MATRIX), "pb"),
        (ops.RMSNorm(vizopt.placeholder("x", None), np.ones(2, "f"), axis=1), "onnx"),
    ],
    ids=str,
)
def test_what_has_no_right_spelling_is_refused(term, suffix, tmp_path):
    with pytest.raises(VizoptError, match="'y' cannot be saved"):
        vizopt.build(y=term).save(tmp_path / f"model.{suffix}")


@pytest.mark.parametrize(("suffix", "op"), [("onnx", "Pad"), ("pb", "MirrorPad")])
def test_a_pad_that_fits_stays_one_op(suffix, op, tmp_path):
    x = vizopt.placeholder("x", ["batch", 3])
    vizopt.build(y=ops.Pad(x, pads=[(0, 0), (2, 2)], mode="reflect")).save(tmp_path / f"model.{suffix}")
    assert vizopt.load(tmp_path / f"model.{suffix}")["y"].op == op
