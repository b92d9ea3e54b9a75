"""Sizes or real inputs, for costs, checks and times alike, in Python and on the command line."""

import json

import numpy as np
import pytest
from pictures import words

import vizopt
from vizopt import VizoptError, build, constant, ops, placeholder, reporting
from vizopt.check.inputs import feeds_for, sizes_in
from vizopt.check.sizes import read_sizes
from vizopt.cli import main
from vizopt.timing import race

x = placeholder("x", ["batch", "sequence_length", 4])
GRAPH = build(y=ops.Exp(ops.Transpose(ops.Relu(ops.Transpose(x * 1, perm=[1, 0, 2])), perm=[1, 0, 2])))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(race, "ROUND_SECONDS", 0.01)
    monkeypatch.setattr(reporting, "TRYING_SECONDS", 300)
    GRAPH.save("m.onnx")
    np.savez("in.npz", x=np.ones((2, 7, 4)))


@pytest.mark.parametrize("given", [{"batch": 2, "sequence": np.int64(7)}, {"x": np.ones((2, 7, 4))}, "in.npz"])
def test_sizes_and_inputs_come_to_the_same(given):
    assert sizes_in(GRAPH, given) == {"batch": 2, "sequence_length": 7}
    assert "At batch=2, sequence_length=7." in str(vizopt.optimize(GRAPH).check(given))


def test_a_check_keeps_the_given_size_and_varies_the_other():
    shapes = {feed.arrays["x"].shape for feed in feeds_for(GRAPH, {"sequence_length": 9}, 0)}
    assert len(shapes) == 2
    assert {shape[1] for shape in shapes} == {9}


def test_a_number_for_an_input_is_its_value():
    graph = build(y=placeholder("n", [], "int64") + placeholder("v", ["n"], "int64"))
    with pytest.raises(VizoptError, match="No value was given for the input 'v'"):
        sizes_in(graph, {"n": 3})


@pytest.mark.parametrize("given", [{"new": 1, "past": 9}, {"new": 1, "total": 10}, {"past": 9, "total": 10}])
def test_a_decoders_mask_covers_the_past_and_the_new_tokens(given):
    inputs = {"ids": ["batch", "new"], "mask": ["batch", "total"], "cache": ["batch", 2, "past", 4]}
    graph = build(*(ops.Neg(placeholder(name, shape)) for name, shape in inputs.items()))
    assert sizes_in(graph, given) == {"new": 1, "past": 9, "total": 10}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"bacth": 1}, "no size 'bacth'. Did you mean 'batch'"),
        ({"seq": 1}, "Did you mean 'sequence_length'"),
        ({"batch": -1}, "whole number"),
        ({"batch": 1.5}, "whole number"),
        ({"batch": True}, "whole number"),
        ({"batch": 1, "x": np.ones((1, 1, 4))}, "either sizes or real inputs"),
        ({"z": np.ones(3)}, "no input 'z'"),
        ([1, 2], "dict of arrays or of sizes"),
    ],
)
def test_a_mistake_is_named(given, message):
    for call in (GRAPH.profile, vizopt.optimize(GRAPH).check, vizopt.optimize(GRAPH).benchmark):
        with pytest.raises(VizoptError, match=message):
            call(given)


def test_sizes_at_which_the_graph_is_invalid_or_too_large():
    graph = build(y=placeholder("x", ["n"]) + constant(np.ones(3, np.float32)))
    with pytest.raises(VizoptError, match="cannot run at n=2"):
        vizopt.optimize(graph).check({"n": 2})
    for call in (GRAPH.profile, vizopt.optimize(GRAPH).check):
        with pytest.raises(VizoptError, match="too large to make up"):
            call({"batch": 10**9})


@pytest.mark.parametrize("text", ["a=1,b[0]=20", " a = 1,  b[0]=20, ", "a=1 b[0]=20"])
def test_ways_to_write_sizes(text):
    assert read_sizes(text) == {"a": 1, "b[0]": 20}


@pytest.mark.parametrize("flags", ["--sizes batch=2 --sizes sequence_length=7", "--inputs in.npz"])
def test_the_command_line_measures_at_them_and_keeps_the_model_open(flags, capsys):
    assert main(["optimize", "m.onnx", "-o", "o.onnx", "--check", "--benchmark", "--json", *flags.split()]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["before"]["flops"], printed["after"]["flops"]) == (3 * 56, 2 * 56)
    assert printed["after"]["peak_bytes"] == 2 * 56 * 4
    assert "At batch=2, sequence_length=7." in printed["check"]["summary"]
    assert printed["benchmark"]["sizes"] == {"batch": 2, "sequence_length": 7}
    assert printed["untapped"] == [{"with": "aggressive=True", "fewer_ops": 2}]
    assert vizopt.load("o.onnx").cost.symbols == ("batch", "sequence_length")


def test_the_summary_ends_with_what_is_left_unless_that_takes_long(capsys, monkeypatch):
    assert main(["optimize", "m.onnx"]) == 0
    assert capsys.readouterr().out.endswith("with aggressive=True: 2 fewer ops (--aggressive)\n")
    monkeypatch.setattr(reporting, "TRYING_SECONDS", -1)
    assert main(["optimize", "m.onnx"]) == 0
    assert capsys.readouterr().out.endswith("were not tried, since the model is large.\n")


def test_profile_and_diff_on_the_command_line(capsys, tmp_path):
    assert main(["profile", "m.onnx", "--sizes", "batch=2", "-o", "time.svg", "--theme", "dark"]) == 0
    assert "in onnxruntime, at batch=2, sequence_length=128." in capsys.readouterr().out
    assert "Time in onnxruntime" in words((tmp_path / "time.svg").read_text())
    assert main(["profile", "m.onnx", "--inputs", "in.npz", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["nodes"]["y"] >= 0
    assert main(["diff", "m.onnx", "m.onnx", "--benchmark"]) == 0
    assert "of the time before" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("optimize m.onnx -o o.onnx --sizes bach=1", "Did you mean 'batch'"),
        ("profile m.onnx --depth 2", "give -o FILE"),
        ("profile m.onnx -o p.svg --theme drak", "Did you mean 'dark'"),
        ("draw m.onnx -o p.svg --heat time", "vizopt profile"),
    ],
)
def test_a_mistake_on_the_command_line_is_told_before_the_work(command, message, capsys, tmp_path):
    assert main(command.split()) == 1
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.npz", "m.onnx"]


@pytest.mark.parametrize("flags", ["--sizes batch", "--sizes batch=x", "--sizes batch=1 --inputs in.npz"])
def test_malformed_sizes_are_a_wrong_flag(flags):
    with pytest.raises(SystemExit, match="2"):
        main(["profile", "m.onnx", *flags.split()])


def test_a_cost_takes_the_short_name_of_a_size():
    assert GRAPH.cost.at(sequence=5).sizes == {"sequence_length": 5}


def test_a_cost_tells_when_sizes_of_1_are_too_small():
    cost = build(y=ops.Conv(placeholder("x", [1, 1, "height", "width"]), np.ones((1, 1, 3, 3), np.float32))).cost
    assert cost.at(height=9).notes[-1] == "taking width as 1, which leaves some tensors empty"
    assert "empty" not in str(GRAPH.cost.at(batch=0)) + str(cost.at(height=9, width=9))


@pytest.mark.parametrize("use", [float, lambda n: n / 1e6, lambda n: n > 5])
def test_a_formula_that_is_taken_for_a_number_points_to_at(use):
    with pytest.raises(TypeError, match=r"cost\.at"):
        use(GRAPH.cost.flops)
