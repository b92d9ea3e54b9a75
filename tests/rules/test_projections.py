"""The projections of an attention layer become one."""

import pytest
from layertools import in_onnx, in_tensorflow, ops_left, weights

import vizopt
from vizopt import ops
from vizopt.builder.building import input_of
from vizopt.ir.types import f32

MERGED = {"MatMul": 3, "Add": 1, "Reshape": 1, "Transpose": 2, "Split": 1, "Softmax": 1}


def attention(*, key_bias=True, scales_queries=False):
    x = input_of("x", f32("batch", "length", 4))

    def heads(seed, count, has_bias=True, scale=None):
        y = x @ weights(4, 3 * count, seed=seed)
        y = y + weights(3 * count, seed=seed) if has_bias else y
        return ops.Reshape(y * scale if scale else y, [0, 0, count, 3], zero_copies=True)

    queries = heads(1, 2, scale=0.3 if scales_queries else None).transpose(0, 2, 1, 3)
    scores = queries @ heads(2, 2, key_bias).transpose(0, 2, 3, 1)
    chances = ops.Softmax(scores if scales_queries else scores / 3.0)
    return chances @ heads(3, 2).transpose(0, 2, 1, 3)


@pytest.mark.parametrize("variant", [{}, {"key_bias": False}, {"scales_queries": True}], ids=str)
def test_three_projections_become_one(variant, tmp_path):
    assert ops_left(in_onnx(attention(**variant)), tmp_path) == MERGED


def test_the_keys_may_have_fewer_heads_than_the_queries(tmp_path):
    x = input_of("x", f32("batch", 5, 4))
    parts = [(x @ weights(4, 3 * count)).reshape(-1, 5, count, 3).transpose(0, 2, 1, 3) for count in (4, 2)]
    left = {"MatMul": 1, "Reshape": 1, "Transpose": 1, "Split": 1, "Softmax": 2}
    assert ops_left(in_onnx(*map(ops.Softmax, parts)), tmp_path) == left


def test_biases_that_come_after_the_heads_are_merged_too(tmp_path):
    x = input_of("x", f32("batch", 5, 4))
    q, k, v = ((x @ weights(4, 6, seed=n)).reshape(-1, 5, 2, 3) + weights(2, 3, seed=n) for n in range(3))
    chances = ops.Softmax(ops.Einsum(q, k, equation="btnh,bsnh->bnts") * 0.25)
    graph = in_tensorflow(ops.Einsum(chances, v, equation="bnts,bsnh->btnh"))
    left = {"BatchMatMulV2": 1, "BiasAdd": 1, "Reshape": 1, "Split": 1, "Einsum": 2, "Softmax": 1}
    assert ops_left(graph, tmp_path) == left


def test_products_that_are_not_cut_into_heads_stay_apart():
    x = input_of("x", f32(3, 4))
    gated = ops.Sigmoid(x @ weights(4, 6)) * (x @ weights(4, 6, seed=1))
    assert ops_left(vizopt.build(gated)) == {"MatMul": 2, "Sigmoid": 1, "Mul": 1}


def test_the_scale_stays_when_queries_are_also_keys():
    queries = input_of("x", f32(4, 4)) @ weights(4, 4)
    assert ops_left(vizopt.build(queries @ queries * 0.5)) == {"MatMul": 2, "Mul": 1}


def test_the_scale_goes_to_the_keys_when_the_queries_are_needed_elsewhere():
    x = input_of("x", f32(4, 4))
    queries = x @ weights(4, 4)
    assert ops_left(vizopt.build(queries @ (x @ weights(4, 4, seed=1)) * 0.5, queries)) == {"MatMul": 3}


def test_each_layer_merges_its_own_keys_and_values_of_a_shared_input():
    memory, h = input_of("memory", f32(1, 5, 4)), input_of("h", f32(1, 2, 3, 2))
    for layer in range(3):
        k, v = ((memory @ weights(4, 4, seed=2 * layer + n)).reshape(1, 5, 2, 2) for n in range(2))
        h = ops.Softmax(h @ k.transpose(0, 2, 3, 1)) @ v.transpose(0, 2, 1, 3)
        h = h @ weights(2, 2, seed=layer)
    run = vizopt.optimize(in_onnx(h), aggressive=True)
    assert [node.types[0].shape for node in run.after if "memory" in {name for name, _ in node.inputs}] == [
        (1, 5, 8)
    ] * 3


def test_a_part_without_a_bias_may_meet_the_others_in_one_op():
    a, b, c = ops.Split(input_of("x", f32(3, 4)) @ weights(4, 6), axis=1, count=3).outputs
    graph = vizopt.build(y=-ops.Concat(a + weights(2, seed=1), b, c + weights(2, seed=2), axis=0))
    run = vizopt.optimize(graph, only=["hoist_bias_above_split", "prune"])
    assert run.after.ops == {"MatMul": 1, "Add": 1, "Split": 1, "Concat": 1, "Neg": 1}
    assert run.check().status == "passed"


def test_measuring_the_length_for_a_mask_keeps_no_projection_apart():
    x, extra = input_of("x", f32(1, "length", 4)), input_of("extra", f32(1, 1, 4))
    h = ops.Concat(extra, x, axis=1)  # so that no input has its length
    mask = ops.Unsqueeze(ops.ReduceMax(ops.Tanh(h), axes=[2], keepdims=True), axes=[1])
    for layer in range(3):
        q, k, v = (
            ops.Reshape(h @ weights(4, 4, seed=3 * layer + n), [0, 0, 2, 2], zero_copies=True).transpose(0, 2, 1, 3)
            for n in range(3)
        )
        mixed = (ops.Softmax(q @ k.transpose(0, 1, 3, 2) + mask) @ v).transpose(0, 2, 1, 3)
        h = ops.Reshape(mixed, [0, 0, 4], zero_copies=True) @ weights(4, 4, seed=layer)
    after = vizopt.optimize(in_onnx(h), aggressive=True, opset=23).after
    assert (after.ops["Attention"], after.ops["MatMul"]) == (3, 6)
