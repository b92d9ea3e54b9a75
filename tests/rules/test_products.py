"""Matrix products absorb the arithmetic, the transposes and the reshapes around them."""

import numpy as np
import pytest
from layertools import in_onnx, in_tensorflow, ops_left, weights

import vizopt
from vizopt import ops
from vizopt.builder.building import input_of
from vizopt.ir.types import f32, i32


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
def test_gemm_keeps_the_meaning_of_its_flags_and_factors(transpose_a, transpose_b, tmp_path):
    x = input_of("x", f32(3, 3)) * (weights(3, 1) if transpose_a else weights(3))
    flags = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    y = ops.Gemm(x, weights(3, 3), weights(1, 3), alpha=2.0, beta=0.5, **flags)
    assert ops_left(in_onnx(y * weights(3, seed=1) - weights(3, seed=2)), tmp_path) == {"Gemm": 1}


def test_a_dense_layer_and_its_batch_norm_become_one_gemm(tmp_path):
    y = input_of("x", f32("batch", 3)) @ weights(3, 4) + weights(4)
    y = ops.BatchNorm(y, *(weights(4, seed=seed) ** 2 for seed in range(1, 5)))
    assert ops_left(in_onnx(y), tmp_path) == {"Gemm": 1}


def test_transposes_become_flags_where_the_format_has_them(tmp_path):
    a, b = input_of("a", f32(3, 2)), input_of("b", f32(4, 3))
    assert ops_left(in_onnx(a.T @ b.T), tmp_path) == {"Gemm": 1}
    assert ops_left(in_tensorflow(a.T @ b.T), tmp_path) == {"MatMul": 1}
    stack = input_of("stack", f32(2, 3, 4))
    scores = stack @ stack.transpose(0, 2, 1)
    assert ops_left(in_onnx(scores), tmp_path) == {"MatMul": 1, "Transpose": 1}
    assert ops_left(in_tensorflow(scores), tmp_path) == {"BatchMatMulV2": 1}


def test_integers_stay_out_of_gemm():
    x = input_of("x", i32(2, 2))
    assert not vizopt.optimize(in_onnx(x @ x + np.array([1, 2], np.int32))).steps


@pytest.mark.parametrize("transpose_b", [False, True])
def test_a_flattened_gemm_is_unwrapped_for_any_batch_and_length(transpose_b, tmp_path):
    x = input_of("x", f32("batch", "length", 4))
    flat = ops.Gemm(x.reshape(-1, 4), weights(4, 4), weights(4), beta=2.0, transpose_b=transpose_b)
    assert ops_left(in_onnx(ops.Reshape(flat, ops.Shape(x))), tmp_path) == {"MatMul": 1, "Add": 1}


def test_tensorflow_keeps_its_faster_flat_product_and_gets_the_bias_next_to_it(tmp_path):
    x = input_of("x", f32("batch", 3, 4))
    graph = in_tensorflow((x.reshape(-1, 4) @ weights(4, 5)).reshape(-1, 3, 5) + weights(5))
    assert ops_left(graph, tmp_path) == {"Reshape": 2, "MatMul": 1, "BiasAdd": 1}
    after = vizopt.optimize(graph).after
    assert [after[node.args[0].node].op for node in after if node.op == "BiasAdd"] == ["MatMul"]
