"""The plot of live memory, and what onnxruntime really holds."""

import runpy
import sys
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

import pytest
from explorers import marked_up
from pictures import SVG, words
from PIL import Image

import vizopt
from vizopt import VizoptError, ops

q, k, v = (vizopt.placeholder(name, [1, 2, "length", 8]) for name in "qkv")
ATTENTION = vizopt.build(y=ops.Softmax((q @ k.transpose(0, 1, 3, 2)).named("scores")).named("weights") @ v)


def bars(plot):
    """The heights of those that are filled with the tint."""
    rects = ElementTree.fromstring(plot.svg).iter(f"{SVG}rect")
    return [float(rect.get("height")) for rect in rects if rect.get("stroke") == "#0072b2"]


def test_both_sides_have_a_bar_for_each_op_on_one_scale():
    plot = vizopt.plot_memory(vizopt.optimize(ATTENTION), length=100)
    small, scores = 2 * 100 * 8 * 4, 2 * 100 * 100 * 4
    live = [4 * small, 3 * small + scores, small + 2 * scores, 2 * small + scores, 4 * small]
    heights = bars(plot)
    assert [height / max(heights) for height in heights] == pytest.approx([n / max(live) for n in live], abs=0.002)


def test_it_names_the_peak_and_what_is_live_there():
    plot = vizopt.plot_memory(vizopt.optimize(ATTENTION), {"length": 100})
    for text in (words(plot.svg), str(plot)):
        assert "166 kB -> 25.6 kB (-85%)" in text and "Before: peak 166 kB at Softmax 'weights'" in text
        assert "2 × f32[1, 2, 100, 100] = 160 kB from MatMul, Softmax" in text and "from input v" in text
        assert "At length=100" in text
        assert "106 kB if the runtime stores the largest tensor inside the fused Attention" in text


def test_a_body_of_one_op_hides_no_tensor():
    Flat = vizopt.op("Flat", lambda x: ops.Relu(x).reshape(-1))
    assert "if the runtime" not in str(vizopt.plot_memory(Flat(q), length=9))
    assert "if the runtime" in str(vizopt.plot_memory(vizopt.op("Twice", lambda x: -Flat(x))(q), length=9))


def test_a_deep_model_has_its_layers_on_the_axis_and_the_peak_of_its_cost():
    graph = vizopt.examples.attention(layers=6)
    plot = vizopt.plot_memory(graph, length=64)
    assert all(f"layer{index}" in words(plot.svg) for index in range(1, 6))
    assert f"{graph.cost.at(length=64).peak_bytes / 1000:.3g} kB" in repr(plot)
    assert "Taking length as 1" in str(vizopt.plot_memory(ATTENTION))


def test_it_says_that_an_output_is_live_only_since_it_is_one():
    a = vizopt.placeholder("a", [1000])
    graph = vizopt.build(early=ops.Exp(a), late=ops.Tanh(ops.Concat(a, a, axis=0)))
    assert "f32[1000] = 4 kB from Exp (kept for the output)" in str(vizopt.plot_memory(graph))


def test_each_layer_stands_under_itself_although_only_one_shrank():
    graph = vizopt.examples.attention(layers=4)
    sites = [step.site for step in vizopt.optimize(graph).steps if step.rule.name == "fuse_attention"]
    run = vizopt.optimize(graph, disable=sites[1:])
    assert run.after.ops["Attention"] == 1
    texts = ElementTree.fromstring(vizopt.plot_memory(run, length=64).svg).iter(f"{SVG}text")
    before, after = (text.get("x") for text in texts if text.text == "layer2")
    assert before == after


@pytest.mark.parametrize(
    "subject",
    [
        marked_up(),
        vizopt.diff(ATTENTION, vizopt.optimize(ATTENTION).after),
        vizopt.optimize(-(-q)),
        vizopt.optimize(vizopt.constant(1.0) + 1),
        ops.Relu(vizopt.placeholder("x", None)),
        ops.Relu(vizopt.placeholder("x", [0])),
        ops.NonZero(q),
    ],
    ids=["markup", "diff", "identity", "no ops", "unknown rank", "empty", "size from data"],
)
def test_odd_graphs(subject):
    bundle, _ = vizopt.plot_memory(subject)._repr_mimebundle_()
    tags = {each.tag.removeprefix(SVG) for each in ElementTree.fromstring(bundle["image/svg+xml"]).iter()}
    assert "text" in tags and tags <= {"svg", "g", "text", "rect", "path", "polygon"}


def test_it_is_saved_in_each_format_and_theme(tmp_path):
    for suffix, start in ((".svg", b"<svg"), (".png", b"\x89PNG"), (".pdf", b"%PDF")):
        vizopt.plot_memory(ATTENTION, length=64).save(path := tmp_path / f"memory{suffix}")
        assert path.read_bytes().startswith(start)
    corners = [Image.open(BytesIO(vizopt.plot_memory(q + k, theme=t).png)).getpixel((0, 0)) for t in ("print", "dark")]
    assert [corner[:3] for corner in corners] == [(255, 255, 255), (17, 17, 17)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vizopt.plot_memory(ATTENTION, lenght=8), "Did you mean 'length'"),
        (lambda: vizopt.plot_memory(ATTENTION, length=-1), "whole number"),
        (lambda: vizopt.plot_memory(ATTENTION, 8), "given by name"),
        (lambda: vizopt.plot_memory(ATTENTION, theme="pink"), "theme"),
        (lambda: vizopt.plot_memory(ATTENTION).save("memory.gif"), "saved as .svg, .png, .pdf"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(VizoptError, match=message):
        call()


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the process's memory from /proc.")
def test_onnxruntime_stores_the_scores_of_its_attention_but_not_of_its_multi_head_attention():
    """The manual and the lesson say so."""
    script = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/attention_memory.py"))
    forms, scores = script["forms"](2048), script["HEADS"] * 2048**2 * 4
    assert forms["Attention"].ops == {"Attention": 1}
    held = {name: script["measured"](graph) / scores for name, graph in forms.items()}
    assert 1 < held["Attention"] < held["written out"] < 1.5 and held["MultiHeadAttention"] < 0.5


def test_the_plot_counts_every_op_at_the_peak_and_gives_the_other_bars_their_figures():
    a = vizopt.placeholder("a", [1000, 1000])
    shown = words(vizopt.plot_memory(ops.Relu(a + ops.Tanh(ops.Exp(-a)))).svg)
    assert "12 MB at Exp and 2 later ops" in shown and shown.count("8 MB") == 2


def test_a_few_bytes_of_weights_make_no_headline():
    a = vizopt.placeholder("a", [8])
    run = vizopt.optimize(
        a * 2, only=[vizopt.rewrite("spelled", (x := vizopt.symbols("x")) * 2, x * ([2.0] * 7 + [3.0]))]
    )
    assert run.after.cost.weight_bytes > run.before.cost.weight_bytes and "weights" not in words(run.draw().svg)
