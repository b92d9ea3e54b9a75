"""The cost model, on graphs that can be counted by hand."""

import pickle
import random

import numpy as np
import pytest

import vizopt
from vizopt import ops
from vizopt.analysis.cost import NodeCost, amount, change, changes, formula_changes, notes_on, noticeable_changes
from vizopt.analysis.infer import assemble, capture
from vizopt.errors import VizoptError
from vizopt.ir.dims import substitute, symbol
from vizopt.ir.node import Node, Ref
from vizopt.ir.tensor import Tensor
from vizopt.ir.types import UNKNOWN, f32
from vizopt.ops.core.dialect import FRAMEWORK_NEUTRAL


def graph_of(*nodes, **fields):
    return assemble(nodes, {"y": Ref(nodes[-1].name)}, FRAMEWORK_NEUTRAL, **fields)


def fed(name, type):
    return Node(name, "Input", attrs={"declared": type})


def applied(name, op, *inputs, **attrs):
    return Node(name, op, tuple(map(Ref, inputs)), attrs=attrs)


def stored(name, value):
    return applied(name, "Const", tensor=value if isinstance(value, Tensor) else Tensor.of(value))


def layer(batch):
    weight = stored("w", np.ones((3, 4), "float32"))
    product, relu = applied("product", "MatMul", "x", "w"), applied("y", "Relu", "product")
    return graph_of(fed("x", f32(batch, 3)), weight, product, relu)


def test_a_dense_layer():
    graph = layer(2)
    cost = graph.cost
    assert (cost.ops, cost.flops, cost.weight_bytes) == (2, 2 * 2 * 3 * 4 + 8, 48)
    assert cost.bytes_moved == 4 * (6 + 12 + 8) + 4 * (8 + 8)
    assert cost.nodes["w"] == NodeCost(weight_bytes=48, parameters=12)
    assert cost.nodes["product"] == NodeCost(1, 48, 0, 104)
    assert cost.uncounted == {}
    assert repr(cost) == "<Cost: 2 ops, 56 FLOPs, 48 B weights, 168 B moved, 64 B peak>"


def test_symbolic_sizes():
    cost = layer("batch").cost
    assert cost.flops == 28 * symbol("batch")
    assert cost.at(batch=2).nodes == layer(2).cost.nodes
    assert (cost.at().flops, cost.at({"batch": 8}).flops) == (28, 224)
    assert repr(cost) == "<Cost: 2 ops, 48 B weights; FLOPs = 28·batch; moved = 48 B + 60 B·batch; peak = 32 B·batch>"
    assert "taking batch as 1" in repr(cost.at())
    assert repr(cost.at(batch=8)).endswith("peak; at batch=8>")
    with pytest.raises(VizoptError, match="Did you mean 'batch'"):
        cost.at(bacth=8)
    with pytest.raises(VizoptError, match="whole number"):
        cost.at(batch=0.5)


def test_a_size_too_small_for_the_window_costs_nothing():
    cost = graph_of(fed("x", f32(1, 1, "length")), applied("y", "MaxPool", "x", window=(5,))).cost
    assert (cost.at().flops, cost.at(length=6).flops) == (0, 10)


@pytest.mark.parametrize(
    ("kind", "shapes", "params", "flops"),
    [
        (ops.Conv, [(1, 4, 5, 5), (6, 2, 3, 3), (6,)], {"groups": 2}, 54 * (2 * 18 + 1)),
        (ops.Conv, [(1, 5, 5, 4), (3, 3, 4, 2)], {"filters": "HWIM", "channels_last": True}, 72 * 2 * 9),
        (ops.ConvTranspose, [(1, 4, 5), (4, 3, 2)], {"strides": 2}, 20 * 2 * 3 * 2),
        (ops.Gemm, [(3, 2), (3, 4), (4,)], {"transpose_a": True}, 48 + 8),
        (ops.Einsum, [(5, 2, 3), (3, 4)], {"equation": "...j,jk->...k"}, 5 * 48),
        (ops.Einsum, [(2, 3)], {"equation": "ij->ji"}, 0),
        (ops.ReduceSum, [(2, 3)], {}, 6),
        (ops.Add, [(2, 3), (3,), ()], {}, 12),
        (ops.Transpose, [(2, 3)], {}, 0),
    ],
)
def test_flops(kind, shapes, params, flops):
    operands = [fed(f"x{i}", f32(*shape)) for i, shape in enumerate(shapes)]
    node = applied("y", kind.name, *(operand.name for operand in operands), **params)
    assert graph_of(*operands, node).cost.flops == flops


def test_only_what_is_read_is_moved():
    def moved(*nodes):
        return graph_of(fed("x", f32(1000, 8)), *nodes).cost.bytes_moved

    assert moved(applied("same", "Identity", "x"), applied("y", "Flatten", "same")) == 0
    assert moved(applied("y", "Shape", "x")) == 16
    assert moved(stored("rows", [1, 2]), applied("y", "Gather", "x", "rows")) == 2 * 64 + 16
    assert moved(applied("parts", "SplitToSequence", "x"), applied("y", "SequenceAt", "parts", index=0)) == 64_000


def test_weights_are_not_decoded():
    weight = Tensor("float32", (30_000, 30_000), lambda: pytest.fail("decoded"))
    graph = graph_of(fed("x", f32(1, 30_000)), stored("w", weight), applied("y", "MatMul", "x", "w"))
    assert graph.cost.weight_bytes == 3_600_000_000


def test_what_cannot_be_counted_is_named():
    body = graph_of(stored("w", np.float32([1, 2])), applied("n", "Neg", "w"))
    cost = graph_of(
        fed("x", f32(4)),
        fed("shapeless", UNKNOWN),
        applied("places", "NonZero", "shapeless"),
        applied("<mystery>", "Opaque", "x"),
        applied("after", "Relu", "<mystery>"),
        applied("loop", "Opaque", "x")._replace(bodies={"body": body}),
    ).cost
    assert {name: reason.split()[0] for name, reason in cost.uncounted.items()} == {
        "places": "unknown",
        "<mystery>": "opaque",
        "after": "unknown",
        "loop": "loop",
    }
    assert (cost.ops, cost.weight_bytes, cost.nodes["loop"].ops) == (5, 8, 2)
    assert "not counted: unknown shape or element size ×2, opaque op" in repr(cost)
    assert "&lt;mystery&gt;" in cost._repr_html_()


def test_an_if_costs_its_dearer_branch():
    cheap = graph_of(capture("x", f32(4)), applied("a", "Relu", "x"))
    dear = graph_of(capture("x", f32(4)), applied("a", "Relu", "x"), applied("b", "Exp", "a"))
    choice = applied("if", "If", "flag", "x", branches=("then", "else"))
    choice = choice._replace(bodies={"then": cheap, "else": dear}, captures=("x",))
    cost = graph_of(fed("flag", UNKNOWN), fed("x", f32(4)), choice).cost
    assert (cost.ops, cost.flops, cost.bytes_moved, cost.uncounted) == (4, 8, 64, {})


def test_a_function_works_at_each_call():
    functions = {
        "relu": graph_of(fed("arg", UNKNOWN), applied("a", "Relu", "arg")),
        "endless": graph_of(fed("arg", UNKNOWN), applied("again", "Call", "arg", function="endless")),
    }
    cost = graph_of(
        fed("x", f32(4)),
        fed("z", f32(6)),
        applied("first", "Call", "x", function="relu"),
        applied("second", "Call", "z", function="relu"),
        applied("third", "Call", "z", function="endless"),
        functions=functions,
    ).cost
    assert (cost.ops, cost.flops, list(cost.uncounted)) == (5, 10, ["third"])


def test_amounts_for_people():
    assert [amount(1204), amount(1_820_000_000, "count"), amount(999_999, "bytes")] == [
        "1,204",
        "1.82 G",
        "1 MB",
    ]
    assert change(120, 80) == "120 -> 80 (-33%)"
    assert change(2000, 2010, "bytes") == "2 kB -> 2.01 kB (+0.5%)"
    assert change(10**6, 10**6 - 1, "count") == "1 M -> 1 M (down <0.1%)"
    assert (change(0, 0), change(0, 3)) == ("0 -> 0 (same)", "0 -> 3")
    assert changes(layer(2).cost, layer("batch").cost)["FLOPs"] == "56 -> 28 (-50%)"


def test_formulas_for_people():
    b, n, h = symbol("b"), symbol("n"), symbol("h")
    assert amount(21_340_829 * b * n + 9720 * b * n * n + 7 * n + 3, "count") == "b·n·(21.3 M + 9.72 k·n)"
    assert amount(4000 * b + 1_000_000, "bytes") == "1 MB + 4 kB·b"
    assert amount(6400 * ((h + 1) // 2) * ((h + 3) // 4), "count") == "800·h²"
    assert amount(10 * n * n - 20 * n, "count") == "n·(10·n - 20)"
    assert amount(2 * symbol("past + 1") * symbol("\x1b"), "count") == "2·'\\x1b'·'past + 1'"
    assert amount(sum(map(symbol, "abcdefgh")), "count") == "a + b + c + d + e + f + …"


# Memory


def live(graph):
    return list(graph.cost._live_bytes.values())


def test_a_tensor_lives_from_its_op_to_its_last_reader():
    nodes = [fed("x", f32(10)), applied("a", "Relu", "x"), applied("b", "Exp", "a"), applied("c", "Neg", "b")]
    assert live(graph_of(*nodes)) == [80, 80, 80]
    residual = graph_of(*nodes, applied("y", "Add", "c", "x"))
    assert live(residual) == [80, 120, 120, 120] and residual.cost.peak_bytes == 120


def test_outputs_stay_and_weights_and_unread_inputs_do_not_count():
    nodes = fed("x", f32(10)), fed("unread", f32(99)), stored("w", np.ones(10, "float32"))
    nodes += applied("early", "Add", "x", "w"), applied("a", "Exp", "x"), applied("y", "Neg", "a")
    assert live(assemble(nodes, {"early": Ref("early"), "y": Ref("y")}, FRAMEWORK_NEUTRAL)) == [80, 120, 120]


def test_a_reshape_takes_no_memory_but_keeps_its_operand():
    nodes = fed("x", f32(2, 5)), applied("flat", "Flatten", "x"), applied("same", "Identity", "flat")
    assert live(graph_of(*nodes, applied("a", "Exp", "x"), applied("y", "Add", "a", "same"))) == [40, 40, 80, 120]


def test_a_branch_adds_its_own_peak_while_it_runs():
    cheap = graph_of(capture("x", f32("n")), applied("a", "Relu", "x"))
    dear = graph_of(capture("x", f32("n")), applied("a", "Relu", "x"), applied("b", "Exp", "a"))
    choice = applied("if", "If", "flag", "x", branches=("then", "else"))
    choice = choice._replace(bodies={"then": cheap, "else": dear}, captures=("x",))
    assert graph_of(fed("flag", UNKNOWN), fed("x", f32("n")), choice).cost.peak_bytes == 12 * symbol("n")


def attention(length):
    x = vizopt.placeholder("x", [length, 8])
    wide = ops.Relu(ops.Softmax(x @ x.T) @ x @ vizopt.constant(np.ones((8, 64), "float32")))
    return vizopt.build(y=ops.ReduceSum(wide))


def test_the_peak_moves_with_the_sizes():
    cost = attention("n").cost
    assert "peak = max(n·(32 B + 8 B·n), 512 B·n)" in repr(cost)
    for n in (1, 10, 100):
        assert substitute(cost.peak_bytes, {"n": n}) == cost.at(n=n).peak_bytes == attention(n).cost.peak_bytes
    assert [cost.at(n=n).peak_bytes for n in (10, 100)] == [2 * 10 * 64 * 4, 2 * 100 * 100 * 4 + 100 * 8 * 4]


@pytest.mark.parametrize("seed", range(20))
def test_the_peak_is_that_of_a_run_which_frees_what_it_is_done_with(seed):
    rng, terms = random.Random(seed), [vizopt.placeholder("x", ["b", "n"])]
    for _ in range(15):
        a, b = rng.choice(terms), rng.choice(terms)
        terms.append(rng.choice([a.T, a @ a.T, ops.Concat(a, a, axis=0), a + b if a.shape == b.shape else a[1:]]))
    graph = vizopt.build(y=terms[-1], z=rng.choice(terms[1:-1]))
    sizes, order = {"b": rng.randint(1, 9), "n": rng.randint(1, 9)}, [n for n in graph if not n.kind.is_source]
    held, peak = {"x"}, 0
    for place, node in enumerate(order):
        held.add(node.name)
        peak = max(peak, sum(4 * substitute(graph[name].types[0].size, sizes) for name in held))
        held &= {ref.node for later in order[place + 1 :] for ref in later.inputs} | graph.roots - {"x"}
    assert not any(node.kind.aliases for node in graph)
    assert graph.cost.at(sizes).peak_bytes == peak == substitute(graph.cost.peak_bytes, sizes)


# Sizes that depend on the data


def test_a_size_that_depends_on_the_data_has_a_name():
    x = vizopt.placeholder("x", [4, 5])
    cost = vizopt.build(y=ops.Exp(ops.NonZero(x).named("places").astype("float32")).named("y")).cost
    assert cost.symbols == ("places[1]",) and cost.uncounted == {}
    assert cost.at({"places[1]": 7}).nodes["y"].flops == 2 * 7
    assert cost.notes == ["the data decides places[1]"] and "taking places[1] as 1" in cost.at().notes


def test_a_size_that_inference_lost_has_none():
    mask = vizopt.constant(np.arange(100, dtype="float32"))
    cost = vizopt.build(y=vizopt.placeholder("x", [1], "int64") + ops.NonZero(mask)).cost
    assert cost.symbols == () and len(cost.uncounted) == 2


# Showing and comparing


def test_parameters_by_block():
    graph = vizopt.examples.convnet(blocks=12)
    (block, *_), cost = graph.blocks, graph.cost
    assert cost is graph.cost and block.cost is block.cost
    assert cost.parameters == sum(node.value.size for node in graph if node.value is not None and node.value.size > 4)
    assert block.cost.parameters == sum(copy.cost.parameters for copy in block.repeats) > 0
    assert max(each.cost.at().peak_bytes for each in graph.blocks) == cost.at().peak_bytes
    row = next(line for line in str(cost).splitlines() if line.startswith("convolution block ×12"))
    assert f" {amount(block.cost.parameters, 'count')} " in row and "convolution block ×12" in cost._repr_html_()


def test_a_pickled_cost_leaves_the_model_behind():
    x = vizopt.placeholder("x", ["n", 300])
    cost = vizopt.build(y=ops.Relu(x @ vizopt.constant(np.eye(300, dtype="float32")))).cost.at(n=2)
    copy = pickle.loads(pickle.dumps(cost))
    assert copy == cost and str(copy).startswith("ops") and len(pickle.dumps(cost)) < 10_000


def decoder(*, copies):
    """One token against a cache, beside a large layer."""
    x, cache = vizopt.placeholder("x", [1, 256]), vizopt.placeholder("cache", ["past", 256])
    query = x @ vizopt.constant(np.ones((256, 256), "float32"))
    return vizopt.build(y=(ops.Neg(cache) if copies else cache) @ query.T)


def test_a_comparison_says_where_a_large_size_changes_it():
    before, after = decoder(copies=True).cost, decoder(copies=False).cost
    assert changes(before, after)["moved"] == "270 kB -> 268 kB (-0.8%; -57% at past=512)"
    assert changes(before.at(), after.at()) == changes(before, after)
    assert noticeable_changes(before, after)["bytes moved"] == "−0.8% (−57% at past=512)"
    assert notes_on(before, after) == ["taking past as 1"]
    assert formula_changes(before, after)["moved"] == ["267 kB + 3.08 kB·past", "267 kB + 1.03 kB·past"]
    assert changes(before.at(past=512), after.at(past=512))["moved"] == "1.84 MB -> 794 kB (-57%)"


@pytest.mark.parametrize(
    ("make", "read"),
    [
        (lambda x: ops.BroadcastTo(x, [100, 10]), 4 * 10 + 8 * 2),
        (lambda x: ops.Tile(x, [100]), 4 * 10 + 8),
        (lambda x: ops.Pad(x, pads=[(0, 990)]), 4 * 10),
        (lambda x: ops.Gather(x, vizopt.placeholder("i", [1000], "int64")), 4 * 1000 + 8 * 1000),
    ],
    ids=["BroadcastTo", "Tile", "Pad", "Gather"],
)
def test_an_op_that_enlarges_reads_its_operands_or_what_it_picks(make, read):
    assert vizopt.build(y=make(vizopt.placeholder("x", [10]))).cost.bytes_moved == read + 4 * 1000


def test_an_einsum_of_three_costs_what_its_two_products_do():
    a, b, c = (vizopt.placeholder(name, shape) for name, shape in zip("abc", ([2, 3], [3, 5], [5, "n"])))
    whole = vizopt.build(y=ops.Einsum(a, b, c, equation="ij,jk,kl->il"))
    assert whole.cost.flops == vizopt.build(y=a @ b @ c).cost.flops


def test_notes_that_differ_say_which_side_they_are_about():
    costs = [layer(symbol(name)).cost for name in ("batch", "rows")]
    assert notes_on(*costs) == ["before: taking batch as 1", "after: taking rows as 1"]
