"""`graph.profile()` in the real runtimes. What is planted is so slow that no load on the machine can hide it."""

import os
import pickle
import signal
import tempfile
import threading
from importlib import import_module
from importlib.util import find_spec

import networks
import numpy as np
import onnx.parser
import pytest
from hosting import require
from layertools import in_onnx
from pictures import drawn, nodes, words

import vizopt
from vizopt import VizoptError, build, constant, ops, placeholder
from vizopt.formats.onnx import ONNX
from vizopt.formats.timed import Span
from vizopt.timing import profiling
from vizopt.timing.wording import duration

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(profiling, "SECONDS", 0.2)


def weights(*shape):
    return constant(rng.standard_normal(shape, np.float32) / 30)


def planted():
    """A large product, which the runtimes fuse with its bias. The other ops are too small to wait for a thread."""
    x = placeholder("x", ["batch", 2048])
    slow = ((x @ weights(2048, 2048)).named("slow") + weights(2048)).named("bias")
    return build(y=ops.Sigmoid((ops.Tanh(x[:2, :8]) + slow[:2, :8]) @ weights(8, 8)))


def assert_first(profile, name):
    assert next(iter(profile.nodes)) == name
    assert sum(profile.nodes.values()) + profile.unplaced == pytest.approx(profile.seconds)
    assert profile.nodes[name] > sum(profile.nodes.values()) / 2


@pytest.mark.parametrize(("suffix", "runtime"), [("", "onnxruntime"), (".onnx", "onnxruntime"), (".pb", "TensorFlow")])
def test_a_planted_slow_node_ranks_first(suffix, runtime, tmp_path):
    graph = planted()
    if suffix:
        graph.save(tmp_path / f"model{suffix}")
        graph = vizopt.load(tmp_path / f"model{suffix}")
    profile = graph.profile({"x": np.ones((64, 2048))})
    assert_first(profile, "slow")
    assert profile.runtime == runtime
    assert [*profile.sizes.values()] == [64]


def test_a_planted_slow_node_ranks_first_in_pytorch():
    require(find_spec("torch"), "PyTorch")
    torch = import_module("torch")

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.slow = torch.nn.Parameter(torch.randn(2048, 2048))

        def forward(self, x):
            y = x[:2, :8] * 2 + torch.mm(x, self.slow)[:2, :8]
            return torch.cond(y.sum() > 0, lambda y: y + 1, lambda y: y - 1, (y,))

    graph = vizopt.load(Net().eval(), example_inputs=torch.ones(64, 2048))
    profile = graph.profile()
    assert_first(profile, next(node.name for node in graph if node.op == "mm"))
    assert any(graph[name].op.endswith("cond") for name in profile.nodes)


@pytest.fixture(scope="module")
def residual():
    """onnxruntime runs this in a layout of its own, where no tensor keeps its name."""

    def conv(x, name):
        return ops.Conv(x, weights(32, 32, 3, 3), pads=[(1, 1), (1, 1)]).named(name)

    x = placeholder("x", [1, 32, 8, 8])
    for i in range(2):
        inner = ops.Relu(conv(x, f"first{i}")).named(f"relu{i}")
        x = ops.Relu((conv(inner, f"second{i}") + conv(x, f"skip{i}")).named(f"sum{i}")).named(f"out{i}")
    graph = build(y=ops.Softmax(x))
    return graph, graph.profile()


def test_fused_ops_share_one_figure_also_where_tensors_are_renamed(residual):
    _, profile = residual
    for i in range(2):
        assert {f"first{i}", f"second{i}", f"skip{i}"} <= profile.nodes.keys()
        assert profile.fused[f"first{i}"] == (f"relu{i}",)
        assert f"relu{i}" not in profile.nodes
        # Where the processor lacks that layout, the sum has a kernel of its own.
        shared = profile.fused.get(f"second{i}") or profile.fused.get(f"skip{i}")
        assert shared == (f"sum{i}", f"out{i}") or f"sum{i}" in profile.nodes
    assert "Conv, fused with Relu" in str(profile)


def test_the_picture_has_the_times_and_says_what_was_fused(residual):
    graph, profile = residual
    svg = graph.draw(heat=profile).svg
    assert nodes(svg)["relu0"].texts[-1] == "fused into Conv"
    assert nodes(svg)["first0"].texts[-1].startswith(duration(profile.nodes["first0"]))
    assert nodes(svg)["first0"].texts[-1].endswith("with fused Relu")
    legend = " ".join(drawn(svg, "legend")[0].texts)
    assert "Time in onnxruntime" in legend
    assert duration(max(profile.nodes.values())) in legend
    assert "overhead" in legend


def test_a_profile_colours_only_the_graph_that_it_is_of(residual):
    graph, profile = residual
    with pytest.raises(VizoptError, match="of another graph"):
        planted().draw(heat=profile)
    with pytest.raises(VizoptError, match=r"graph\.profile\(\)"):
        graph.draw(heat="time")
    x = placeholder("x", [64, 64])
    run = vizopt.optimize(build(y=ops.Exp(x.T.T)))
    before, after = run.before.profile(), run.after.profile()
    assert [words(run.draw(heat=heat).svg).count("%)") for heat in (after, [before, after])] == [1, 2]


def test_blocks_are_summed_over_their_copies():
    graph = networks.llama_run().before
    profile = pickle.loads(pickle.dumps(graph.profile()))
    rows = {row.title: row.seconds for row in profile.tables[0].rows}
    attention = [name for name in profile.nodes if graph.blocks.idiom_of(name) == "attention"]
    seconds = rows["transformer layer › attention ×4"]
    assert seconds == pytest.approx(sum(profile.nodes[name] for name in attention))
    assert duration(seconds) in words(graph.draw(heat=profile).svg)
    assert "attention ×4" in profile._repr_html_()


def parsed(text):
    return vizopt.load(onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18, "own" : 1]>' + text))


def test_a_loop_and_a_call_have_the_time_of_what_is_inside_them():
    graph = parsed("""
        model (float[256, 256] x) => (float[256, 256] y) <int64 turns = {16}> {
            a = Tanh(x)
            looped = Loop(turns, , a) <body = b (int64 i, bool on, float[256, 256] v) => (bool go, float[256, 256] w) {
                go = Identity(on)
                p = MatMul(v, a)
                w = Tanh(p)
            }>
            called = own.square(looped)
            y = Softmax(called)
        }
        <domain: "own", opset_import: ["" : 18]>
        square (v) => (w) { p = MatMul(v, v)  w = Sin(p) }
    """)
    profile = graph.profile()
    assert_first(profile, "looped")
    assert profile.nodes.keys() == {"a", "looped", "called", "y"}
    assert not profile.fused


def test_a_while_loop_in_tensorflow_has_the_time_of_its_body():
    import tensorflow as tf

    @tf.function(autograph=False)
    def model(x):
        _, y = tf.while_loop(lambda i, _: i < 16, lambda i, v: (i + 1, tf.tanh(v @ x)), (0, x), name="loop")
        return tf.nn.softmax(y), x

    assert_first(vizopt.load(model.get_concrete_function(tf.TensorSpec([256, 256]))).profile(), "loop")


def test_a_node_of_python_that_becomes_several_keeps_its_time():
    x = placeholder("x", [4, 256, 256])
    graph = build(y=ops.Exp(ops.Unstack(ops.Square(x).named("square"), count=4).named("parts").outputs[1]))
    assert graph.profile().nodes.keys() == {"square", "parts", "y"}


def test_a_node_that_the_runtime_drops_is_not_said_to_be_fused():
    x = placeholder("x", [8, 8])
    graph = build(a=ops.Sin(ops.Exp(t := ops.Tanh(x)).named("one")), b=ops.Cos(ops.Exp(t).named("twin")))
    profile = graph.profile()
    assert len({"one", "twin"} & profile.nodes.keys()) == 1
    assert not profile.fused
    assert "not run" in words(graph.draw(heat=profile).svg)


def test_kernels_that_run_side_by_side_share_the_clock():
    spans = [Span("a", 0, 4), Span("b", 2, 6), Span("a", 8, 9), Span("empty", 9, 9)]
    assert profiling._by_kernel(spans) == {"a": 4, "b": 3, "empty": 0}


def test_an_op_that_onnxruntime_spells_out_has_the_time_of_all_its_kernels():
    q = placeholder("q", [1, 8, 256, 64])
    attention = ops.Attention(q, q, q).named("attention")
    profile = in_onnx(-attention, opset=25).profile()
    assert profile.nodes["attention"] > 0.6 * profile.seconds


def test_it_tells_where_made_up_values_decide_sizes():
    graph = build(y=ops.NonZero(placeholder("x", [50]) > 0))
    assert "The inputs were made up" in str(graph.profile())
    assert "made up" not in str(graph.profile({"x": np.ones(50, np.float32)}))


def test_sizes_that_are_not_given_are_typical_or_else_ones_that_run():
    ids = placeholder("ids", ["batch", "length"], "int64")
    assert build(y=ops.Gather(weights(9, 4), ids)).profile({"batch": 3}).sizes == {"batch": 3, "length": 128}
    short = parsed("""
        model (float[n, length] x) => (float[m] y) <int64 zero = {0}, int64 one = {1}, float[6] table = {1,2,3,4,5,6}> {
            shape = Shape(x)  end = Gather(shape, one)  places = Range(zero, end, one)
            kept = Abs(places)  y = Gather(table, kept)
        }
    """)
    assert short.profile().sizes["length"] <= 6
    with pytest.raises(
        VizoptError, match=r"cannot time model at n=1, length=7: .*out of data bounds.*smaller.*real inputs"
    ):
        short.profile({"length": 7})


def test_an_op_that_is_not_allowed_is_not_run():
    with pytest.raises(VizoptError, match="Mystery is not known to leave files"):
        parsed("model (float[2] x) => (float[2] y) { y = own.Mystery(x) }").profile()


def test_names_stay_text():
    profile = build(y=ops.Exp(placeholder("x", ["<i>"])).named("<b>\x1b[2J")).profile()
    assert "<b>\\x1b[2J" in str(profile)
    assert "&lt;b&gt;" in profile._repr_html_()
    assert "<i>" not in profile._repr_html_()


@pytest.mark.parametrize("measure", [vizopt.Graph.profile, lambda graph: vizopt.optimize(graph).benchmark()])
def test_an_interrupt_stops_the_runtime_and_leaves_no_files(measure, tmp_path, monkeypatch):
    endless = parsed("""
        model (float[2] x) => (float[2] y) <int64 turns = {1000000000000}> {
            y = Loop(turns, , x) <body = body (int64 i, bool on, float[2] v) => (bool go, float[2] w) {
                go = Identity(on)  w = Sin(v)
            }>
        }
    """)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    process = ONNX.runtime().workers[True].start()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(1.5, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            measure(endless)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert process.poll() is not None
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0"), (3.2e-7, "0.3 µs"), (9.9999e-4, "1.00 ms"), (0.01234, "12.3 ms"), (125.4, "125 s")]
)
def test_a_duration_has_three_digits(seconds, text):
    assert duration(seconds) == text
