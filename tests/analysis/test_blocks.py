"""`graph.blocks`: what a model is made of, and what repeats in it."""

import random
from graphlib import TopologicalSorter

import numpy as np
import pytest
from networks import HIDDEN, NAMINGS, RUNS, WIDTH, llama, llama_run, resnet_run
from onnx_models import parse
from random_graphs import random_graph

import vizopt
from vizopt import examples, ops

LAYER = ["RMS norm", "attention", "Add", "RMS norm", "feed-forward", "Add"]


def names(blocks):
    return [block.name for block in blocks]


def repeated(graph):
    (block,) = (block for block in graph.blocks if len(block.copies) > 1)
    return block


def assert_is_divided(graph, blocks, whole):
    """Each op is in one copy of one block, and no copies depend on each other. So at every level."""
    copies = [copy for block in blocks for copy in block.repeats]
    assert [copy for block in blocks for copy in block.copies] == [frozenset(copy.ops) for copy in copies]
    assert all(copy.ops for copy in copies)
    assert sorted(name for copy in copies for name in copy.ops) == sorted(whole)
    for level in (blocks, copies):
        owner = {name: block for block in level for name in block.ops}
        reads = {
            block: {owner.get(source) for name in block.ops for source, _ in graph[name].edges} - {None, block}
            for block in level
        }
        TopologicalSorter(reads).prepare()
    for copy in copies:
        if copy.blocks:
            assert_is_divided(graph, copy.blocks, copy.ops)


def assert_is_sound(graph):
    assert_is_divided(graph, graph.blocks, [node.name for node in graph if not node.kind.is_source])


def reloaded(graph, folder, suffix=".onnx"):
    graph.save(path := folder / f"model{suffix}")
    return vizopt.load(path)


@pytest.mark.parametrize("model", RUNS)
def test_a_network_is_divided_without_cycles(model):
    run = RUNS[model]()
    assert_is_sound(run.before)
    assert_is_sound(run.after)


@pytest.mark.parametrize("seed", range(4))
def test_a_random_graph_is_divided_without_cycles(seed):
    rng = random.Random(seed)
    graphs = [graph for _ in range(40) if (graph := random_graph(rng, control_edges=True))]
    assert len(graphs) > 10
    for graph in graphs:
        assert_is_sound(graph)


@pytest.mark.parametrize("seed", range(20))
def test_scopes_that_depend_on_each_other_make_no_cycle(seed):
    rng = random.Random(seed)
    values = [vizopt.placeholder("x", [2, 2])]
    for number in range(rng.choice((30, 150))):
        a, b = rng.choice(values[-3:]), rng.choice(values[-20:])
        term = rng.choice([ops.Sin(a), a + b, a @ b, ops.Reshape(a, ops.Shape(b))])
        scopes = [f"layer{rng.randrange(3)}" for _ in range(rng.randrange(3))]
        values.append(term.named("/".join([*scopes, f"op{number}"])))
    assert_is_sound(vizopt.build(y=ops.Concat(*values[-8:], axis=0)))


def test_a_constant_may_wait_for_an_op():
    x = vizopt.placeholder("x", [2])
    assert_is_sound(vizopt.build(y=x * vizopt.constant([1.0, 2.0], "float32").after(ops.Shape(x))))


def test_a_graph_without_ops_has_no_blocks():
    assert not vizopt.build(x=vizopt.placeholder("x", [2])).blocks


@pytest.mark.parametrize("naming", NAMINGS)
def test_the_layer_is_found_before_and_after_and_in_the_saved_file(naming, tmp_path):
    run = llama_run(naming)
    for graph in (run.before, run.after, reloaded(run.after, tmp_path)):
        assert names(graph.blocks) == [
            "embeddings",
            "mask and rotary angles",
            "transformer layer",
            "RMS norm",
            "linear",
        ]
        layer = repeated(graph)
        assert names(layer.blocks) == LAYER
        modules = [""] * 4 if naming == "nameless" else [f"model/layers.{number}" for number in range(4)]
        assert [copy.module for copy in layer.repeats] == modules
        for number, copy in enumerate(layer.copies):
            assert graph.outputs[f"present.{number}.key"].node in copy


def test_keras_names_make_blocks(tmp_path):
    run = resnet_run()
    for graph in (run.before, run.after, reloaded(run.after, tmp_path, ".pb")):
        block = repeated(graph)
        assert block.name == "residual block"
        assert names(block.blocks) == ["convolution block", "convolution block", "AddV2"]
        assert [block.called(copy) for copy in block.repeats] == ["block_1", "block_2", "block_3", "block_4"]


@pytest.mark.parametrize("layers", [3, 4, 8])
def test_the_example_s_layers_are_copies(layers, tmp_path):
    run, unfused = (vizopt.optimize(examples.attention(layers), disable=off) for off in ([], ["fusions"]))
    for graph in (run.before, run.after, unfused.after, reloaded(unfused.after, tmp_path)):
        layer = repeated(graph)
        assert names(layer.blocks) == ["attention", "Add"]
        assert len(layer.copies) == layers
        for number, copy in enumerate(layer.copies, 1):
            assert all(f"layer{number}/" in name for name in copy)


def test_repeats_without_names_or_idioms_are_cut_where_no_skip_passes():
    term = vizopt.placeholder("x", [2])
    for _ in range(20):
        term = term + ops.Cos(ops.Sin(ops.Tanh(ops.Relu(term))))
    graph = vizopt.build(y=ops.Exp(term))
    assert [len(copy) for copy in repeated(graph).copies] == [5] * 20
    assert names(repeated(graph).blocks) == ["Relu", "Tanh", "Sin", "Cos", "Add"]


@pytest.mark.parametrize("naming", ["namespace", "scopes"])
def test_a_layer_that_differs_a_little_is_still_a_copy(naming):
    layer = repeated(vizopt.load(llama(naming, capped=0)))
    assert [names(copy.blocks) for copy in layer.repeats] == [[*LAYER, "Tanh"], LAYER, LAYER, LAYER]
    assert layer.typical is layer.repeats[1] and names(layer.blocks) == LAYER


def test_what_follows_the_last_copy_is_no_part_of_it():
    term = vizopt.placeholder("x", [2, 4, 8])
    for _ in range(2):
        term = term + IDIOMS["attention"](layer_norm(term)) @ weight(4, 8)
        term = term + IDIOMS["feed-forward"](layer_norm(term))
    graph = vizopt.build(y=layer_norm(term) @ weight(8, 3))
    assert names(graph.blocks) == ["transformer layer", "layer norm", "linear"]


def staged(stages):
    """Each stage is a module, with a Neg before it."""
    term = vizopt.placeholder("x", [2])
    for stage, kinds in stages.items():
        term = (-term).named(f"net/before_{stage}")
        for number, kind in enumerate(kinds):
            term = kind(term).named(f"net/{stage}/op{number}")
    return vizopt.build(y=ops.Relu(term))


STAGE = [ops.Sin, ops.Cos, ops.Tanh, ops.Exp]
STAGES = {f"stage{number}": STAGE for number in range(6)}


def test_a_copy_that_is_mostly_one_module_has_its_name():
    assert repeated(staged(STAGES)).name == "stage"


def test_modules_that_are_each_called_once_are_not_given_up_for_more_copies():
    graph = staged(STAGES | {"head": [*STAGE, ops.Neg, *STAGE]})
    assert len(repeated(graph).copies) == 6 and not any("head" in name for name in repeated(graph).ops)


def test_a_place_is_told_outside_the_layers_too():
    graph = resnet_run().before
    first, _, mean, _ = graph.blocks
    assert graph.blocks.place_of(first.ops[0]) == "In the first convolution block"
    assert graph.blocks.place_of(mean.ops[0]) == "After block_4"
    scaled = vizopt.build(y=IDIOMS["linear"]((vizopt.placeholder("x", [2, 8]) * 2.0).named("scaled")))
    assert scaled.blocks.place_of("scaled") == "At the start"


def weight(*shape):
    return vizopt.constant(np.random.default_rng(0).normal(size=shape), "float32")


def layer_norm(x):
    centred = x - ops.ReduceMean(x, axes=[2], keepdims=True)
    return centred / ops.Sqrt(ops.ReduceMean(centred * centred, axes=[2], keepdims=True) + 1e-5) * weight(8) + weight(8)


def softmax(x):
    return (exp := ops.Exp(x)) / ops.ReduceSum(exp, axes=[2], keepdims=True)


IDIOMS = {
    "layer norm": layer_norm,
    "RMS norm": lambda x: x / ops.Sqrt(ops.ReduceMean(x * x, axes=[2], keepdims=True) + 1e-5) * weight(8),
    "GELU": lambda x: x * (ops.Erf(x / 2**0.5) + 1.0) * 0.5,
    "SiLU": lambda x: x * ops.Sigmoid(x),
    "softmax": softmax,
    "linear": lambda x: x @ weight(8, 3) + weight(3),
    "feed-forward": lambda x: ops.Relu(x @ weight(8, 32) + weight(32)) @ weight(32, 8),
    "attention": lambda x: (
        ops.Softmax((x @ weight(8, 4)) @ (x @ weight(8, 4)).transpose(0, 2, 1) * 0.5) @ (x @ weight(8, 4))
    ),
    "convolution block": lambda x: ops.Relu(ops.Conv(x, weight(5, 4, 3)) + weight(5, 1)),
    "depthwise convolution block": lambda x: ops.Relu(ops.Conv(x, weight(4, 1, 3), groups=4)),
}


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_is_named_while_it_is_spelled_out(name):
    assert names(vizopt.build(y=IDIOMS[name](vizopt.placeholder("x", [2, 4, 8]))).blocks) == [name]


def test_attention_is_named_around_a_runtime_s_own_product():
    model = parse("""
        g (float[4,8] q, float[4,8] k, float[4,8] v) => (float[4,8] y) {
            scores = local.FusedMatMul(q, k)  weights = Softmax(scores)  y = MatMul(weights, v)
        }
    """)
    assert names(vizopt.load(model).blocks) == ["attention"]


def test_two_linear_layers_without_an_activation_are_no_feed_forward():
    x = vizopt.placeholder("x", [2, 4, 8])
    assert names(vizopt.build(y=x @ weight(8, 32) @ weight(32, 8)).blocks) == ["linear", "linear"]


@pytest.mark.parametrize("naming", NAMINGS)
def test_idioms_hold_smaller_ones(naming):
    _, attention, _, _, feed_forward, _ = repeated(llama_run(naming).before).blocks
    assert [names(attention.blocks).count(name) for name in ("linear", "rotary embedding", "Softmax")] == [4, 2, 1]
    assert sorted(names(feed_forward.blocks)) == ["Mul", "SiLU", "linear", "linear", "linear"]


def test_a_block_costs_what_its_copies_and_their_weights_do():
    graph = llama_run().before
    layer, sizes = repeated(graph), {"batch": 1, "new": 3, "old": 5, "total": 8}
    feed_forward = layer.blocks[4]
    assert (feed_forward.cost.ops, feed_forward.cost.weight_bytes) == (6, 3 * WIDTH * HIDDEN * 4)
    assert feed_forward.cost.at(sizes).flops == pytest.approx(3 * 3 * 2 * WIDTH * HIDDEN, rel=0.05)
    assert layer.cost.at(sizes).flops == 4 * layer.typical.cost.at(sizes).flops
    assert sum(block.cost.ops for block in graph.blocks) == graph.cost.ops
    assert sum(block.cost.at(sizes).flops for block in graph.blocks) == graph.cost.at(sizes).flops


@pytest.mark.parametrize(
    "halves", [lambda x: ops.Split(x, axis=2, count=2).outputs, lambda x: (x[..., :4], x[..., 4:])]
)
@pytest.mark.parametrize("activation", [ops.Tanh, ops.Identity])
def test_a_gate_is_no_silu(halves, activation):
    a, b = halves(vizopt.placeholder("x", [2, 4, 8]))
    assert "SiLU" not in names(vizopt.build(y=activation(a) * ops.Sigmoid(b)).blocks)


def test_a_cross_attention_is_no_copy_of_a_self_attention():
    def layer(x, memory):
        weights = ops.Softmax((x @ weight(8, 8)) @ (memory @ weight(8, 8)).transpose(0, 2, 1))
        x = x + weights @ (memory @ weight(8, 8)) @ weight(8, 8)
        return x + ops.Relu(x @ weight(8, 32)) @ weight(32, 8)

    source, target = (ops.Sin(vizopt.placeholder(name, [2, 4, 8])) for name in ("source", "target"))
    for _ in range(4):
        source = layer(source, source)
    graph = vizopt.build(first=target, y=layer(target, source))
    assert max(len(block.copies) for block in graph.blocks) == 4


def test_a_block_has_no_share_in_the_weights_that_it_only_waits_for():
    read = ops.Identity(weight(8, 8))
    graph = vizopt.build(y=(vizopt.placeholder("x", [2, 8]) @ weight(8, 3)).after(read))
    assert [block.cost.parameters for block in graph.blocks] == [24]
