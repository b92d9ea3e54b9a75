"""Wide graphs: the work, counted in edges and boxes, grows with the width and no faster."""

import numpy as np
import onnx_models
import pytest
from benchmarks import wide

import vizopt
from vizopt.limits import WIDE

SHAPES = [wide.wide_concat, wide.concat_of_constants, wide.wide_split, wide.split_and_concat, wide.wide_sum]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_wide_node_is_rebuilt_only_a_few_times(shape):
    model = onnx_models.parse(f"g {shape(2 * WIDE)}")
    run = vizopt.optimize(model, aggressive=True)
    assert sum(node.is_wide for step in run.steps for node in step.entry.changes.values() if node) <= 6
    assert run.after.ops.total() < run.before.ops.total()
    assert "Forward" not in run.after.ops
    feeds = {name: np.full(run.before[name].types[0].shape, 0.5, np.float32) for name in run.before.inputs}
    onnx_models.assert_same(onnx_models.run(onnx_models.saved(run.after), feeds), onnx_models.run(model, feeds), 1e-3)


def test_each_step_at_a_wide_node_is_checked():
    report = vizopt.optimize(onnx_models.parse(f"g {wide.wide_concat(WIDE + 1)}")).check()
    assert report.ok
    assert "not checked" not in str(report)


def test_many_edges_between_two_boxes_are_drawn_as_one():
    parts = wide.listed("p#", 50)
    text = f"g (float[50] x) => (float[50] y) {{ {parts} = Split<num_outputs = 50>(x) y = Concat<axis = 0>({parts}) }}"
    picture = vizopt.load(onnx_models.parse(text)).draw()
    assert picture.digraph.source.count("->") == 2
    assert "50 edges" in picture.svg
    assert "operand order" not in picture.svg


def test_a_picture_says_which_results_are_outputs():
    text = "g (float[4] x) => (float[2] z, float[2] y) { y, z = Split<num_outputs = 2>(x) }"
    assert "z is its 2nd result" in vizopt.load(onnx_models.parse(text)).draw().svg


def test_each_step_of_a_diff_has_the_outputs_of_its_moment():
    graph = vizopt.load(onnx_models.parse(f"g {wide.many_outputs(3)}"))
    changes = vizopt.diff(graph, vizopt.optimize(graph).after)
    for step in changes.steps:
        assert list(step.after.outputs) == ["y0", "y1", "y2"]
        assert all(ref.node in step.after for ref in step.after.outputs.values())
