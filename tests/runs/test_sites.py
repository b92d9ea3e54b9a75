"""A site that is turned off, and a node that shares its name with one in another subgraph."""

import pytest
from onnx_models import parse

import vizopt
from vizopt import examples, ops


def test_a_site_stays_off_when_another_rule_moves_its_node():
    x = vizopt.symbols("x")
    wrong = vizopt.rewrite("wrong", ops.Relu(x), x)
    run = vizopt.optimize(examples.convnet(3), aggressive=True, enable=[wrong], disable=["wrong@block1/relu"])
    assert [step.root for step in run.steps if step.rule is wrong] == ["block2/relu", "block3/relu"]
    assert run.after.ops["Relu"] == 1
    assert "block1/relu" not in run.after


def test_what_is_found_is_selected_in_its_own_subgraph():
    model = parse("""
        g (bool c, float[2,2] x) => (float[2,2] y) {
            y = If(c) <then_branch = a () => (float[2,2] o) { o = Relu(x) },
                       else_branch = b () => (float[2,2] o) { o = Transpose(x) }>
        }""")
    explorer = vizopt.explore(model)
    for op in ("Relu", "Transpose"):
        (found,) = explorer.find(op)
        assert found == "o"
        assert explorer.select(found).node.op == op


def test_why_not_tells_a_rule_from_a_node():
    with pytest.raises(vizopt.VizoptError, match="'fuse_attention' is a rule"):
        vizopt.optimize(vizopt.examples.transpose_chain()).why_not("fuse_attention")
