"""Each exporter's spelling of a layer becomes the one op, and look-alikes do not."""

import math

import numpy as np
import pytest
from layertools import in_onnx, in_tensorflow, ops_left, weights

import vizopt
from vizopt import ops
from vizopt.builder.building import input_of
from vizopt.ir.types import f32
from vizopt.ops import Erf, Rsqrt, Sqrt, Square, Tanh

x = input_of("x", f32("batch", 3, 4))
scale, bias = weights(4), weights(1, 1, 4)
SLOPE = math.sqrt(2 / math.pi)


def mean(term, axes=(-1,)):
    return ops.ReduceMean(term, axes=axes, keepdims=True)


m = mean(x)
d = x - m
spread = Rsqrt(mean(ops.SquaredDifference(x, m)) + 0.1) * scale
whole = x - mean(x, (1, 2))

SPELLINGS = {
    "LayerNorm": [
        d / Sqrt(mean(d**2) + 0.1) * scale + bias,
        bias + scale * (ops.Reciprocal(Sqrt(0.1 + mean(d * d))) * d),
        d * (mean(Square(d)) + 0.1) ** -0.5,
        x * spread + (bias - m * spread),
        x * spread + (-m * spread + bias),
        d * (Rsqrt(mean(Square(d)) + 0.1) * scale) + bias,
        whole / Sqrt(mean(whole**2, (1, 2)) + 0.1) * weights(3, 4) + bias,
    ],
    "RMSNorm": [scale * (x * (1.0 / Sqrt(mean(x**2) + 0.1))), x * Rsqrt(mean(x * x) + 0.1)],
    "Gelu": [
        x * (Erf(x / math.sqrt(2)) + 1.0) * 0.5,
        x * (0.5 * (1.0 + Erf(math.sqrt(0.5) * x))),
        0.5 * x * ops.Erfc(-x * math.sqrt(0.5)),
        x * 0.5 * (1.0 + Tanh(SLOPE * (x + 0.044715 * (x * x * x)))),
        0.5 * x * (1.0 + Tanh(x * SLOPE * (1.0 + 0.044715 * x * x))),
    ],
    "HardSwish": [x * (ops.Clip(3.0 + x, low=0, high=6) * (1 / 6)), x / 6.0 * ops.Clip(x + 3.0, low=0, high=6)],
}
other = input_of("other", x.type)
LOOK_ALIKES = [
    d * Rsqrt(ops.Maximum(mean(Square(d)) - Square(mean(d)), 0.0) + 0.1),  # corrects its own rounding
    d / (Sqrt(mean(d**2)) + 0.1),
    d / Sqrt(mean(d**2) * 2.0 + 0.1),
    d / Sqrt(mean(d**2, (1,)) + 0.1),
    d / Sqrt(mean(x**2) + 0.1),
    (other - m) / Sqrt(mean(d**2) + 0.1),
    d / Sqrt(mean(d**2) + weights(4) ** 2),
    x * spread + (bias + m * spread),
    x * spread - 2.0 * m * spread,
    x * (Erf(x / 1.41) + 1.0) * 0.5,
    other * (Erf(x / math.sqrt(2)) + 1.0) * 0.5,
    x * (Erf(x / math.sqrt(2)) - 1.0) * 0.5,
    x * 0.5 * (1.0 + Tanh(SLOPE * (x + 0.044715 * x**2))),
    x * ops.HardSigmoid(x),
]


@pytest.mark.parametrize(("op", "term"), [(op, term) for op, terms in SPELLINGS.items() for term in terms])
def test_a_spelling_becomes_one_op(op, term):
    assert ops_left(vizopt.build(term)) == {op: 1}


@pytest.mark.parametrize("term", LOOK_ALIKES)
def test_a_look_alike_does_not(term):
    assert not ops_left(vizopt.build(term)).keys() & SPELLINGS.keys()


@pytest.mark.parametrize(
    ("kind", "op", "opset"),
    [
        ("HardSwish", "HardSwish", 14),
        ("LayerNorm", "LayerNormalization", 17),
        ("Gelu", "Gelu", 20),
        ("RMSNorm", "RMSNormalization", 23),
    ],
)
def test_it_waits_for_the_opset_that_has_the_op(kind, op, opset, tmp_path):
    graph = in_onnx(SPELLINGS[kind][0], opset=opset - 1)
    assert op not in ops_left(graph, tmp_path)
    assert ops_left(graph, tmp_path, opset=opset) == {op: 1}


def test_epsilon_is_carried_exactly():
    after = vizopt.optimize(in_onnx(d / Sqrt(mean(d**2) + 1e-12))).after
    assert [node.params["epsilon"] for node in after if node.kind is ops.LayerNorm] == [float(np.float32(1e-12))]


def test_a_scale_along_another_axis_stays_outside():
    term = d / Sqrt(mean(d**2) + 0.1) * weights(3, 1)
    assert ops_left(vizopt.build(term)) == {"LayerNorm": 1, "Mul": 1}


def test_tensorflow_has_no_op_for_it(tmp_path):
    left = ops_left(in_tensorflow(SPELLINGS["LayerNorm"][5]), tmp_path)
    assert left == {"Mean": 2, "Sub": 1, "Square": 1, "AddV2": 2, "Rsqrt": 1, "Mul": 2}
