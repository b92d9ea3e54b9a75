"""Where some layers work on the tokens as rows, the ops between them do too."""

from random import Random

import numpy as np
import onnxruntime
import pytest
from layertools import in_onnx, ops_left, weights
from pictures import words
from runtimes import assert_same

import vizopt
from vizopt import ops
from vizopt.builder.building import input_of
from vizopt.ir.types import f32
from vizopt.limits import WIDE
from vizopt.view.content.frames import step_frame

WIDTH = 4


def dense(x, seed, width=WIDTH):
    return x @ (weights(x.shape[-1], width, seed=seed) / 2) + weights(width, seed=seed)


def norm(x, seed):
    return ops.LayerNorm(x, weights(x.shape[-1], seed=seed), weights(x.shape[-1], seed=seed + 1))


def on_rows(x, like, seed):
    """A feed-forward layer between two reshapes, as GPT-2 has it."""
    hidden = ops.Tanh(dense(x.reshape(-1, WIDTH), seed, 6))
    return ops.Reshape(dense(hidden, seed + 1), ops.Shape(like))


def attention(x, seed):
    return dense(ops.Attention(*ops.Split(dense(x, seed, 3 * WIDTH), axis=2, count=3).outputs, heads=2), seed + 1)


def decoder(layers):
    h = x = input_of("x", f32("batch", "length", WIDTH))
    for seed in range(0, 10 * layers, 10):
        h = h + attention(norm(h, seed), seed + 2)
        h = h + on_rows(norm(h, seed + 4), x, seed + 6)
    return in_onnx(norm(h, 999) @ weights(WIDTH, 50), opset=23)


def flattening(run):
    return [step for step in run.steps if step.rule.name == "flatten_tokens"]


def test_only_attention_keeps_its_reshapes(tmp_path):
    left = ops_left(decoder(6), tmp_path)
    assert [left[op] for op in ("Gemm", "MatMul", "Add", "Reshape")] == [4 * 6, 1, 2 * 6, 2 * 6 + 2]


def test_the_wide_last_product_needs_no_reshape_after_it():
    after = vizopt.optimize(decoder(6), aggressive=True).after
    assert [after[ref.node].op for ref in after.outputs.values()] == ["MatMul"]


def test_layers_that_are_all_on_batches_stay_so():
    h = input_of("x", f32(2, 3, WIDTH))
    for seed in range(6):
        h = h + dense(ops.Tanh(dense(norm(h, seed), seed)), seed + 9)
    assert not ops_left(in_onnx(h)).keys() & {"Reshape", "Gemm"}


def test_the_step_shows_reshapes_that_cancel_and_no_node_that_was_dead_already():
    run = vizopt.optimize(decoder(6), aggressive=True)
    (step,) = flattening(run)
    assert step.explanation.startswith("48 ops now work on [batch*length, 4]") and "12 reshapes" in step.explanation
    frame = step_frame(step)
    removed = [box for box in frame.old.boxes.values() if box.state == "removed"]
    assert "Reshape" in [box.title for box in removed] and all(step.old.is_live(b.ident) for b in removed)
    assert "f32[batch*length, 4]" in words(frame.after)
    assert run.check().status == "passed"


def test_the_ops_keep_their_names_and_only_reshapes_and_their_targets_are_new():
    (step,) = flattening(vizopt.optimize(decoder(6), aggressive=True))
    assert {step.new.get(name).op for name in step.added} == {"Reshape", "Constant", "Shape", "Concat"}


def test_a_replaced_reshape_that_no_longer_fits_goes_without_pruning(tmp_path):
    h = input_of("x", f32(1, 3, WIDTH))
    for seed in range(3):
        h = h + ops.Unsqueeze(ops.Tanh(dense(ops.Squeeze(norm(h, seed), axes=[0]), seed)), axes=[0])
    assert "Squeeze" not in ops_left(in_onnx(h), tmp_path, disable=["prune"])


def test_reshapes_that_only_undo_each_other_are_left_to_other_rules():
    h = input_of("x", f32(2, 3, WIDTH))
    for seed in range(3):
        h = h + ops.Flatten(norm(h, seed), axis=2).reshape(2, 3, WIDTH)
    run = vizopt.optimize(h, only=["flatten_tokens"])
    assert not run.steps and "nothing but reshapes" in str(run.why_not("layernorm"))


def test_only_the_first_norm_walks_a_stream_whose_norms_each_follow_a_mixer():
    h = input_of("x", f32(2, 3, WIDTH))
    for seed in range(4):
        h = h + norm(ops.Softmax(h, axis=1), seed)
    run = vizopt.optimize(h, aggressive=True)
    asked = [
        node for node in run.after if node.kind is ops.LayerNorm and "flatten_tokens" in str(run.why_not(node.name))
    ]
    assert len(asked) == 1


def test_a_reader_with_very_many_operands_gets_the_old_shape_too(tmp_path):
    h = x = input_of("x", f32(2, 3, WIDTH))
    for seed in range(4):
        h = h + on_rows(norm(h, seed), x, seed)
    graph = in_onnx(ops.Concat(h, *[x] * WIDE, axis=1))
    assert ops_left(graph, tmp_path, disable=["unwrap_matmul"])["Reshape"] == 2


def tangle(rng):
    """Ops on single tokens, among others that mix them, and with values that are handed out on the way."""
    tokens = rng.choice([("batch", "length"), (2, "length"), (2, 3), ("batch", 3, "length")])
    x, other = (input_of(name, f32(*tokens, WIDTH)) for name in ("x", "other"))
    values, outputs = [x, other, norm(x, 0)], []
    for seed in range(1, rng.randrange(8, 24)):
        a, b = values[-1], rng.choice(values)
        values.append(
            rng.choices(
                [
                    a + on_rows(norm(a, seed), x, seed), norm(a + b, seed), dense(a, seed), ops.Tanh(a) * b,
                    a * ops.Sigmoid(dense(b, seed, 1)), ops.Where(a > b, a, 0.5), ops.Softmax(a, axis=1),
                    a - ops.ReduceSum(b, axes=[1], keepdims=True), ops.Reshape(a.reshape(-1, 2), ops.Shape(b)),
                    ops.LayerNorm(a, weights(WIDTH), axis=1),
                ],
                [12, 2, 2, 1, 1, 1, 1, 1, 1, 0.3],
            )[0]
        )  # fmt: skip
        heads = ops.Reshape(b, [0] * len(tokens) + [2, 2], zero_copies=True)
        outputs += [rng.choice([b, -b.reshape(-1, WIDTH), b.reshape(-1, WIDTH), -heads])] * (rng.random() < 0.12)
    return in_onnx(values[-1], *dict.fromkeys(outputs), opset=rng.choice([17, 23]))


def run_in_onnxruntime(graph, arrays):
    """At its higher levels it fuses an Add with a LayerNorm of any axis, and gets the original wrong."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    return onnxruntime.InferenceSession(graph.to_model().SerializeToString(), options).run(None, arrays)


def test_any_tangle_of_ops_gives_the_same_with_fewer_of_them():
    flattened = 0
    for seed in (*range(24), 128, 890):
        graph, rng = tangle(Random(seed)), np.random.default_rng(seed)
        run = vizopt.optimize(graph, aggressive=True)
        assert run.error is None
        if not flattening(run):
            continue
        flattened += 1
        without = vizopt.optimize(graph, aggressive=True, disable=["flatten_tokens"])
        assert run.after.ops.total() < without.after.ops.total(), seed
        assert not vizopt.optimize(run.after, aggressive=True).steps, seed
        assert seed % 10 or run.check().status == "passed"
        for sizes in ({"batch": 2, "length": 5}, {"batch": 1, "length": 1}, {"batch": 0, "length": 2}):
            shape = [vizopt.ir.dims.substitute(size, sizes) for size in graph["x"].types[0].shape]
            arrays = {name: rng.normal(size=shape).astype(np.float32) for name in graph.inputs}
            assert_same(*(run_in_onnxruntime(each, arrays) for each in (graph, run.after)), atol=1e-3)
    assert flattened > 20


@pytest.mark.parametrize("options", [{}, {"aggressive": True, "exact": True}], ids=str)
def test_it_is_aggressive_and_not_exact(options):
    assert not flattening(vizopt.optimize(decoder(6), **options))
