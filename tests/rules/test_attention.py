"""However attention is spelled, the one op gives what the spelling gave: on fully masked rows and on NaN too."""

from random import Random

import networks
import numpy as np
import onnxruntime
import pytest
import runtimes
from graphtools import feed
from layertools import in_onnx, in_tensorflow, ops_left, weights
from pictures import drawn, words
from runtimes import assert_same

import vizopt
from vizopt import ops
from vizopt.builder.building import input_of
from vizopt.ir.types import boolean, f32, i64
from vizopt.ops import Attention, Concat, RotaryEmbedding, Softmax, Unsqueeze, Where
from vizopt.view.content.frames import step_frame

HEADS, SIZE, SWAP = 4, 6, (0, 2, 1, 3)
LOWEST, INF = np.finfo(np.float32).min, np.float32(np.inf)
ZERO = np.float32(0)
SIZES = {"batch": 2, "length": 5, "old": 3, "total": 8, "other": 4}

x = input_of("x", f32("batch", "length", 8))
places = ops.Range(np.int64(0), ops.Gather(ops.Shape(x), np.int64(1)), np.int64(1))
square = ops.Gather(ops.Shape(x), [1, 1])


def in_heads(source, count, seed):
    product = source @ weights(8, count * SIZE, seed=seed) + weights(count * SIZE, seed=seed)
    return product.reshape(*source.shape[:2], count, SIZE).transpose(SWAP)


def repeated(term, copies):
    own = ops.Shape(term)
    batch, length = ops.Gather(own, [0]), ops.Gather(own, [2])
    spread = ops.BroadcastTo(
        Unsqueeze(term, axes=[2]), Concat(batch, [HEADS // copies, copies], length, [SIZE], axis=0)
    )
    return spread.reshape(Concat(batch, [HEADS], length, [SIZE], axis=0))


def rotated(term):
    angles = Unsqueeze(places.astype("float32"), axes=[1]) * weights(SIZE // 2)
    angles = Concat(angles, angles, axis=1)
    return term * ops.Cos(angles) + Concat(-term[..., SIZE // 2 :], term[..., : SIZE // 2], axis=3) * ops.Sin(angles)


CAUSAL = {
    "ranges": lambda s: s + Where(Unsqueeze(places, axes=[0]) <= Unsqueeze(places, axes=[1]), ZERO, LOWEST),
    "triangle": lambda s: s + ops.Trilu(ops.Fill(square, -INF), k=1),
    "buffer": lambda s: Where(
        ops.Equal(ops.Slice(np.tri(9, dtype="f")[None, None], [0, 0], square, axes=[2, 3]), 0.0), -INF, s
    ),
}


def masks(keys):
    padding = Unsqueeze(input_of("padding", i64("batch", keys)), axes=[1, 2])
    allowed = input_of("allowed", boolean("batch", 1, "length", keys))
    return {
        "none": lambda s: s,
        "lowest": lambda s: s + (1.0 - padding.astype("float32")) * LOWEST,
        "twice": lambda s: s + (1.0 - padding.astype("float32")) * LOWEST + Where(allowed, ZERO, LOWEST),
        "moderate": lambda s: (1.0 - padding.astype("float32")) * -100.0 + s,
        "infinite": lambda s: s + Where(allowed, ZERO, -INF),
        "given": lambda s: s + input_of("bias", f32("length", keys)),
        "filled": lambda s: Where(allowed, s, LOWEST),
        "filled infinite": lambda s: Where(~allowed, -INF, s),
    }


def spelled(rng):
    """The outputs of one layer, and whether all of it can be fused."""
    sort, groups = rng.choice(("self", "self", "cross", "cache")), rng.choice((HEADS, 2, 1))
    source = input_of("memory", f32("batch", "other", 8)) if sort == "cross" else x
    q, k, v, cache = in_heads(x, HEADS, 1), in_heads(source, groups, 2), in_heads(source, groups, 3), ()
    if sort != "cross" and rng.random() < 0.5:
        q, k = rotated(q), rotated(k)
    if sort == "cache":
        past = [input_of(name, f32("batch", groups, "old", SIZE)) for name in ("past_k", "past_v")]
        cache = k, v = [Concat(old, new, axis=2) for old, new in zip(past, (k, v))]
    if groups == 2:
        k, v = repeated(k, 2), repeated(v, 2)
    turned = k.transpose(0, 1, 3, 2)
    scores = rng.choice([q @ turned / 2.5, (q * 0.6) @ (turned * 0.6), q @ (k * 0.4).transpose(0, 1, 3, 2), q @ turned])
    choices = masks(k.shape[2]) | (CAUSAL if sort == "self" else {})
    name = rng.choice(sorted(choices))
    p = Softmax(choices[name](scores))
    y = (Where(ops.IsNaN(p), 0.0, p) if rng.random() < 0.5 else p) @ v
    return (y.transpose(SWAP), *cache), name, sort


def inputs_for(graph, rng):
    """One row is fully masked, and one partly."""
    arrays = {}
    for name in graph.inputs:
        type = graph[name].types[0]
        shape = [vizopt.ir.dims.substitute(size, SIZES) for size in type.shape]
        arrays[name] = array = (rng.normal(size=shape) if type.dtype == "float32" else np.ones(shape)).astype(
            type.dtype
        )
        if name in ("padding", "allowed"):
            array[0, ..., :2] = array[(1, 0, 2) if name == "allowed" else 1] = 0
        if name == "bias":
            array[0], array[1], array[2, :2] = -INF, LOWEST, -INF
    return arrays


def spoiled(arrays, rng):
    """The same inputs with one NaN, in each of the floats in turn."""
    for name in (name for name, array in arrays.items() if array.dtype == np.float32):
        array = arrays[name].copy()
        array.flat[rng.integers(array.size)] = np.nan
        yield {**arrays, name: array}


def session(graph, level):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads, options.log_severity_level = level, 1, 4
    return onnxruntime.InferenceSession(graph.to_model().SerializeToString(), options)


@pytest.mark.parametrize("seed", range(60))
def test_any_spelling_is_fused_and_gives_the_same(seed):
    outputs, mask, sort = spelled(Random(seed))
    run = vizopt.optimize(in_onnx(*outputs, opset=23 + seed // 2 % 2), aggressive=seed % 2 == 0)
    left = run.after.ops
    assert run.error is None
    assert left["Attention"] == (sort == "self" or "filled" not in mask), (mask, sort)
    if left["Attention"]:
        assert not left["Softmax"] and not left["Neg"]
        assert not left["Transpose"] or (sort, mask) == ("cache", "none") or (left["IsNaN"] and sort != "cache")
        (attention,) = (node for node in run.after if node.kind is Attention)
        assert attention.params["causal"] == (mask in CAUSAL)
        assert attention.ports == (3 if sort == "cache" and mask != "none" else 1)
        assert sort != "self" or mask == "given" or not left["IsNaN"]

    rng, levels = np.random.default_rng(seed), onnxruntime.GraphOptimizationLevel
    arrays = inputs_for(run.before, rng)
    original = session(run.before, levels.ORT_DISABLE_ALL)
    fused = [session(run.after, level) for level in (levels.ORT_DISABLE_ALL, levels.ORT_ENABLE_ALL)]
    for given in (arrays, *spoiled(arrays, rng)):
        wanted = original.run(None, given)
        for got in (*(each.run(None, given) for each in fused), run.after.evaluate(given).values()):
            assert_same(wanted, got, rtol=1e-3, atol=1e-3)


NOT_CAUSAL = {
    "without the diagonal": lambda s: (
        s + Where(Unsqueeze(places, axes=[0]) < Unsqueeze(places, axes=[1]), ZERO, LOWEST)
    ),
    "hiding the past": lambda s: s + Where(Unsqueeze(places, axes=[0]) >= Unsqueeze(places, axes=[1]), ZERO, LOWEST),
    "one key ahead": lambda s: s + ops.Trilu(ops.Fill(square, -INF), k=2),
    "only a penalty": lambda s: s + ops.Trilu(ops.Fill(square, np.float32(-2)), k=1),
    "keeping the future": lambda s: Where(ops.Trilu(ops.Fill(square, np.float32(1)), upper=False) > 0.0, LOWEST, s),
}


@pytest.mark.parametrize("name", NOT_CAUSAL)
def test_another_triangle_stays_a_mask(name, tmp_path):
    q, k, v = (in_heads(x, HEADS, seed) for seed in range(3))
    graph = in_onnx(Softmax(NOT_CAUSAL[name](q @ k.transpose(0, 1, 3, 2))) @ v, opset=23)
    assert ops_left(graph, tmp_path)["Attention"] == 1
    assert not any(node.params.get("causal") for node in vizopt.optimize(graph).after)


def test_a_decoder_gets_one_attention_and_two_rotations_a_layer():
    run = vizopt.optimize(networks.llama(layers=2), opset=23)
    assert [run.after.ops[op] for op in ("Attention", "RotaryEmbedding", "Softmax", "Transpose")] == [2, 4, 0, 0]
    assert run.check().status == "passed"


@pytest.mark.parametrize("aggressive", [False, True])
def test_a_decoders_weights_carry_the_scale_through_the_rotation(aggressive):
    run = vizopt.optimize(networks.llama(layers=2), opset=23, aggressive=aggressive)
    assert [node.params["scale"] for node in run.after if node.kind is Attention] == [1, 1]
    step = next(step for step in run.steps if step.rule.name == "fold_attention_scale")
    assert (
        "the weights that make the queries are multiplied by" in step.explanation and "become" not in step.explanation
    )
    assert run.check().status == "passed"


def test_queries_that_are_also_the_keys_keep_their_scale():
    q = input_of("x", f32(2, 1, 8)) @ weights(8, 8)
    assert not vizopt.optimize(vizopt.build(Attention(q, q, q, heads=2)), only=["fold_attention_scale"]).steps


def test_attention_is_not_fused_where_onnxruntime_would_spell_it_out_again():
    run = vizopt.optimize(networks.llama(layers=1), opset=25)
    assert (run.after.ops["Attention"], run.after.ops["RotaryEmbedding"]) == (0, 2)
    assert any("use opset 23 or 24" in str(run.why_not(node.name)) for node in run.after if node.op == "MatMul")


def test_below_opset_23_the_reason_is_given():
    run = vizopt.optimize(networks.llama(layers=1))
    softmax = next(node.name for node in run.after if node.kind is Softmax)
    assert "ONNX has Attention from opset 23, and this model has opset 18" in str(run.why_not(softmax))


def operands(**types):
    return [input_of(name, type) for name, type in types.items()]


Q, KV, FLAT_Q, FLAT_KV = f32("b", 4, "n", 6), f32("b", 2, "m", 6), f32("b", "n", 24), f32("b", "m", 12)
PAST, ANGLES = f32("b", 2, 3, 6), f32("b", "n", 3)
KINDS = {
    "plain": Attention(*operands(q=Q, k=Q, v=Q)),
    "grouped": Attention(*operands(q=Q, k=KV, v=KV), scale=0.3, causal=True),
    "boolean mask": Attention(*operands(q=Q, k=KV, v=KV, mask=boolean("n", "m"))),
    "in heads": Attention(*operands(q=FLAT_Q, k=FLAT_KV, v=FLAT_KV, mask=f32("b", 1, "n", "m")), heads=4, kv_heads=2),
    "cache": Attention(*operands(q=f32("b", 4, 2, 6), k=f32("b", 2, 2, 6), v=f32("b", 2, 2, 6), mask=f32(2, 5),
                                 past_k=PAST, past_v=PAST), causal=True),
    "halves": RotaryEmbedding(*operands(q=Q, cos=ANGLES, sin=ANGLES)),
    "interleaved": RotaryEmbedding(*operands(q=FLAT_Q, cos=ANGLES, sin=ANGLES), interleaved=True, heads=4),
    "tables": RotaryEmbedding(*operands(q=Q, cos=f32(9, 3), sin=f32(9, 3), positions=i64("b", "n"))),
}  # fmt: skip


@pytest.mark.parametrize("name", KINDS)
def test_a_body_means_what_the_op_does_and_is_saved_where_there_is_no_op(name, tmp_path):
    term = KINDS[name]
    built = vizopt.build(*term.outputs)
    arrays = feed(built)
    graphs = {"23.onnx": in_onnx(*term.outputs, opset=23), "18.onnx": in_onnx(*term.outputs)}
    for file, graph in (graphs | {"tf.pb": in_tensorflow(*term.outputs)}).items():
        graph.save(tmp_path / file)
        assert any(node.kind is term.kind for node in vizopt.load(tmp_path / file)) == (file == "23.onnx")
        assert_same(built.evaluate(arrays).values(), runtimes.run(tmp_path / file, built.outputs, arrays))


def test_its_flops_are_those_of_its_body_and_its_scores_move_no_bytes():
    q, k, v = operands(q=Q, k=Q, v=Q)
    apart = vizopt.build(Softmax(q @ k.transpose(0, 1, 3, 2) * 0.5) @ v).cost.at(b=1, n=512)
    fused = vizopt.build(Attention(q, k, v, scale=0.5)).cost.at(b=1, n=512)
    assert fused.flops == apart.flops
    assert fused.bytes_moved == 4 * (4 * 512 * 6) * 4 < apart.bytes_moved / 100


def test_a_mistake_in_the_operands_is_named():
    with pytest.raises(vizopt.VizoptError, match="4 heads of queries do not make 3 groups"):
        Attention(*operands(q=Q, k=f32("b", 3, "m", 6), v=f32("b", 3, "m", 6)))


def test_a_fused_attention_is_one_block_and_its_picture_shows_it():
    run = vizopt.optimize(networks.llama(layers=2), opset=23)
    assert f"{networks.HEADS} heads, rotary" in words(run.after.draw(depth=2).svg)
    step = next(step for step in run.steps if step.rule.name == "fuse_attention")
    assert "become Attention and" in step.explanation
    assert any("Attention" in box.texts for box in drawn(step_frame(step).after, "added"))


def test_an_attention_that_is_known_to_be_empty_is_not_fused():
    q, k, v = (vizopt.placeholder(name, [1, 2, 0, 4]) for name in "qkv")
    run = vizopt.optimize(vizopt.build(y=ops.Softmax(q @ k.transpose(0, 1, 3, 2)) @ v), only=["fuse_attention"])
    assert not run.steps and "it is empty" in str(run.why_not("y"))


@pytest.mark.parametrize(("fill", "is_fused"), [(-1e4, False), (-np.inf, True)])
def test_in_16_bits_a_finite_fill_rounds_the_scores_away_and_so_stays(fill, is_fused):
    q, k, v = (vizopt.placeholder(name, [1, 2, 3, 4], "float16") for name in "qkv")
    bias = Where(input_of("keep", boolean(1, 1, 3, 3)), np.float16(0), np.float16(fill))
    run = vizopt.optimize(in_onnx(Softmax(q @ k.transpose(0, 1, 3, 2) + bias) @ v), opset=23)
    assert (run.after.ops["Attention"], run.check().status) == (is_fused, "passed")
