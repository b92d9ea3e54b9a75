"""Moves by hand and "why not?" inside subgraphs and functions."""

import pytest
from onnx_models import parse

import vizopt
from vizopt import VizoptError
from vizopt.runs.moves import Position
from vizopt.runs.provenance import Catalogue

THEN, ELSE = ("picked", "then_branch"), ("picked", "else_branch")


def branching(result="local.Flipped(picked)"):
    """Both branches have a node `r`. There are transposes to cancel in one branch, and in a function."""
    return parse(f"""
        g (float[2,3] x, bool c) => (float[2,3] y) {{
            picked = If(c) <
                then_branch = a () => (float[2,3] r) {{ t = Transpose(x)  u = Transpose(t)  r = Sin(u) }},
                else_branch = b () => (float[2,3] r) {{ unused = Exp(x)  r = Cos(x) }}>
            y = {result}
        }}
        <domain: "local", opset_import: ["" : 18]>
        Flipped (p) => (q) {{ t = Transpose<perm=[1,0]>(p)  u = Transpose<perm=[1,0]>(t)  q = Exp(u) }}
    """)


def start(graph):
    return Position.against(vizopt.optimize(graph, only=["cancel_transposes"], disable=["prune"]))


def test_a_move_is_made_in_a_subgraph_and_in_a_function():
    position = first = start(branching())
    scopes = [move.scope for move in first.moves]
    assert scopes == [THEN, tuple(first.graph.functions)]
    for _ in scopes:
        position = position.after(position.find("cancel_transposes"))
    assert [step.scope for step in position.run.steps] == scopes and not position.moves
    assert position.undone().undone() is first
    with pytest.raises(VizoptError, match="no move to undo"):
        first.undone()


def test_a_dead_node_s_subgraph_offers_no_move():
    assert THEN not in [move.scope for move in start(branching("Relu(x)")).moves]


def test_moves_against_a_diff_end_where_the_moves_do():
    graph = branching()
    position = Position.against(vizopt.diff(graph, vizopt.optimize(graph).after))
    moved = position.after(position.find("cancel_transposes"))
    assert str(moved.run.after) == str(moved.graph) != str(position.rival.after)


def test_two_nodes_of_one_name_get_their_own_answers():
    catalogue = Catalogue(vizopt.optimize(branching(), only=[]))
    assert "this Sin" in catalogue.provenance(THEN, "r").why_not.remark
    assert "this Cos" in catalogue.provenance(ELSE, "r").why_not.remark
    assert "It is dead" in catalogue.provenance(ELSE, "unused").why_not.remark
