"""Small files that ask for any amount of memory or time. Unguarded, each of these tests would not end."""

import numpy as np
import pytest
from onnx_models import floats, parse
from tensorboard.compat.proto.graph_pb2 import GraphDef

import vizopt
from vizopt import VizoptError
from vizopt.ir import dims

ONE = "<float[1,1,1] k = {1}>"
COSTLY = {
    "huge pads": f"{ONE} {{ y = Conv <strides = [1000000000], pads = [20000000000, 20000000000]> (k, k) }}",
    "a huge window": f"{ONE} {{ y = MaxPool <kernel_shape = [90000000000], pads = [89999999999, 0]> (k) }}",
    "a long empty tensor": "<int64[3] s = {0, 90000000000, 1}> { e = ConstantOfShape (s)  y = Softmax <axis = 1> (e) }",
}


@pytest.mark.parametrize("case", COSTLY)
def test_a_costly_constant_is_not_computed(case):
    graph = vizopt.optimize(parse(f"g () => (float[A,B,C] y) {COSTLY[case]}")).after
    assert graph.ops
    with pytest.raises(VizoptError, match="too large to compute"):
        graph.evaluate()


def test_a_size_that_squares_again_and_again_stays_small():
    squares = " ".join(f"p{i + 1} = Mul (p{i}, p{i})" for i in range(40))
    graph = vizopt.load(parse(f"g (float[n] x) => (int64[1] p40) {{ p0 = Shape (x) {squares} }}"))
    assert graph["p1"].types[0].contents == (dims.symbol("n") * dims.symbol("n"),)
    assert len(str(graph["p40"].types[0].contents)) < 1000


def test_a_product_of_many_sums_is_not_multiplied_out():
    sizes, pads = ",".join(f"d{i}" for i in range(30)), ",".join("1" * 60)
    text = f"g (float[{sizes}] x) => (float[1,N] y) <int64[60] p = {{{pads}}}> "
    text += "{ z = Pad (x, p)  y = Flatten <axis = 0> (z) }"
    assert repr(vizopt.load(parse(text))["y"].types[0]) == "f32[1, ?]"


def test_a_rank_that_doubles_is_forgotten():
    doubled = " ".join(f"i{k + 1} = Gather (i{k}, i{k})" for k in range(40))
    graph = vizopt.load(parse(f"g (int64[1,1] i0) => (int64[] i40) {{ {doubled} }}"))
    assert (graph["i2"].types[0].rank, graph["i40"].types[0].rank) == (5, None)


@pytest.mark.parametrize("op", ["Scan", "Loop", "If"])
def test_subgraphs_nested_to_the_limit_are_not_inferred_again_and_again(op):
    text = "r0 = Identity (x)"
    for depth in range(1, 24):
        result = f"(float[2] r{depth - 1}) {{ {text} }}"
        scan = f"Scan <num_scan_inputs = 1, body = b (float[2] s{depth}, float e{depth}) => {result}> (x, x)"
        turn = f"(int64 i{depth}, bool c{depth}, float[2] s{depth}) => (bool c{depth}, {result[1:]}"
        branch = f"If (c) <then_branch = t () => {result}, else_branch = e () => (float[2] n) {{ n = Neg (x) }}>"
        text = f"r{depth} = " + {"Scan": scan, "Loop": f'Loop ("", c, x) <body = b {turn}>', "If": branch}[op]
    graph = vizopt.load(parse(f"g (float[2] x, bool c) => (float[2] r23) {{ {text} }}"))
    assert vizopt.optimize(graph).after.ops[op] == 23


ENDLESS = """l = Loop ("", yes, x) <body = b (int64 i, bool c, float[2] a) => (bool d, float[2] s) {
    d = Identity (c)  s = Sin (a) }>"""


def test_a_check_gives_up_on_an_endless_loop_inside_a_branch(monkeypatch):
    monkeypatch.setattr("vizopt.formats.runtime.PATIENCE", 1)
    text = f"""g (float[2] x, bool on) => (float[2] y) <bool yes = {{1}}> {{ z = If (on) <
        then_branch = t () => (float[2] l) {{ {ENDLESS} }}, else_branch = e () => (float[2] n) {{ n = Neg (x) }}>
        same = Identity (z)  y = Add (same, x) }}"""
    report = vizopt.optimize(parse(text)).check({"x": floats(2), "on": np.array(True)})
    assert "took more than 1 s" in str(report)


def test_a_picture_of_values_gives_up_on_an_endless_loop(tmp_path):
    graph = vizopt.load(parse(f"g (float[2] x) => (float[2] l) <bool yes = {{1}}> {{ {ENDLESS} }}"))
    with pytest.raises(VizoptError, match="has not ended"):
        graph.draw(values=True).save(tmp_path / "loop.svg")


def calling(count, callees):
    """Function i calls those that `callees(i)` lists, one after the other. The graph calls the last."""
    graph = GraphDef()
    graph.node.add(name="x", op="Placeholder").attr["dtype"].type = 1
    graph.node[0].attr["shape"].shape.dim.add(size=1)
    graph.node.add(name="y", op=f"F{count - 1}", input=["x"])
    for i in range(count):
        function, result = graph.library.function.add(), "a"
        function.signature.name = f"F{i}"
        function.signature.input_arg.add(name="a", type=1)
        function.signature.output_arg.add(name="r", type=1)
        for place, callee in enumerate(callees(i)):
            function.node_def.add(name=f"call{place}", op=f"F{callee}", input=[result])
            result = f"call{place}:r:0"
        function.ret["r"] = result
    return graph


@pytest.mark.parametrize(("count", "calls", "message"), [(40, 1, "nest 25 deep"), (20, 4, "calls expanded")])
def test_tensorflow_calls_have_limits(count, calls, message):
    with pytest.raises(VizoptError, match=message):
        vizopt.load(calling(count, lambda i: [i - 1] * calls if i else []))


def test_a_recursive_tensorflow_function_opens_but_is_not_run():
    run = vizopt.optimize(calling(2, lambda i: [1 - i]))
    assert "calls itself" in str(run.check())
