"""The reference behaviours, on TensorFlow graphs, with exactly the expected nodes and edges."""

import pytest
import runtimes
from runtimes import GRAPHS, read

import vizopt

CHAIN = GRAPHS / "reference/transposes_through_chain.pbtxt"
SOURCE = {"inputs_shape": [], "inputs": ["inputs_shape"]}
HOISTED = "ArithmeticOptimizer/HoistCommonFactor_{}_add"


def wiring(path):
    return {node.name: list(node.input) for node in read(path).node}


@pytest.fixture
def saved(tmp_path):
    def optimize_and_save(path, outputs, **options):
        vizopt.optimize(vizopt.load(path, outputs=outputs), **options).after.save(tmp_path / "out.pb")
        return tmp_path / "out.pb"

    return optimize_and_save


def test_adjacent_transposes_cancel(saved):
    out = saved(GRAPHS / "reference/transposes_adjacent.pbtxt", ["id1", "id2"], only=["cancel_transposes", "prune"])
    assert wiring(out) == SOURCE | {"id1": ["inputs"], "id2": ["inputs"]}


def test_the_head_of_a_chain_inherits_the_control_inputs(saved):
    out = saved(CHAIN, ["id1"], only=["cancel_transpose_chain", "prune"])
    assert wiring(out) == SOURCE | {"perm2": [], "id": ["inputs", "^perm2"], "id1": ["id"]}


def test_a_chain_blocks_the_plain_rule(saved):
    assert wiring(saved(CHAIN, ["id1"], only=["cancel_transposes"])) == wiring(CHAIN)


@pytest.mark.parametrize(("aggressive", "left"), [(False, 2), (True, 0)])
def test_the_chain_rule_is_opt_in(aggressive, left):
    run = vizopt.optimize(vizopt.load(CHAIN, outputs=["id1"]), aggressive=aggressive, disable=["remove_forward"])
    assert run.after.ops["Transpose"] == left
    assert ("cancel_transpose_chain" in {step.rule.name for step in run.steps}) == aggressive


def test_identity_becomes_forward_in_place_and_is_then_bypassed(saved):
    graph = vizopt.load(CHAIN, outputs=["id1"])
    forward = vizopt.optimize(graph, only=["canonicalize_identity"]).after["id"]
    assert (forward.op, forward.inputs) == ("Forward", graph["id"].inputs)
    assert not vizopt.optimize(graph, only=["remove_forward"]).steps
    out = saved(CHAIN, ["id1"], only=["canonicalize_identity", "remove_forward", "prune"])
    assert wiring(out)["transpose2"][0] == "transpose1"
    assert {node.name: node.op for node in read(out).node}["id1"] == "Identity"


@pytest.mark.parametrize("path", sorted(GRAPHS.glob("reference/hoist_*")), ids=lambda path: path.stem)
def test_hoisting(path, saved):
    _, op, shapes, total, dtype = path.stem.split("_")
    out = saved(path, ["id"], only=["hoist_common_factor"])
    if dtype == "int" or (shapes, total) == ("mismatch", "addn"):
        assert wiring(out) == wiring(path)
        return
    inner, outer = HOISTED.format("Add"), HOISTED.format(op.title())
    operands = [inner, "x"] if op == "div" else ["x", inner]
    assert wiring(out) == wiring(path) | {inner: ["y1", "y2"], outer: operands, "id": [outer]}
    ops = {node.name: node.op for node in read(out).node}
    assert ops[inner] == ops["add"]
    runtimes.assert_same(runtimes.run(path, ["id"], {}), runtimes.run(out, ["id"], {}))
    assert not vizopt.optimize(vizopt.load(out, outputs=["id"]), only=["hoist_common_factor"]).steps
