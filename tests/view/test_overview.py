"""Large graphs are folded, and every node can be reached by opening groups."""

from pathlib import Path

import pytest
from pictures import drawn, edges, nodes

import vizopt
from vizopt import VizoptError, examples, ops
from vizopt.view.content.frames import overview_frame


def groups(svg):
    return {group.texts[0]: group for group in drawn(svg, "group")}


def leaves(shown, side, path=()):
    svg = getattr(overview_frame(shown, path), side)
    assert len(drawn(svg)) < 100
    yield from nodes(svg)
    for group in drawn(svg, "group"):
        yield from leaves(shown, side, (*path, group.data["open"]))


def test_scopes_are_folded_in_order():
    svg = overview_frame(examples.attention(layers=4)).before
    assert list(groups(svg)) == ["layer1", "layer2", "layer3", "layer4"]
    assert groups(svg)["layer2"].texts[1] == "34 ops"
    assert nodes(svg).keys() == {"tokens", "y"}
    keys = [group.data["open"] for group in groups(svg).values()]
    assert edges(svg).keys() == set(zip(["tokens", *keys], [*keys, "y"]))


def test_a_group_counts_the_steps_that_it_hides():
    run = vizopt.optimize(examples.attention(layers=4))
    frame = overview_frame(run)
    group = groups(frame.after)["layer3"]
    inside = [step.index for step in run.steps if "layer3/" in step.root]
    assert inside and set(inside) <= set(frame.steps[group.data["open"]])
    assert f"{len(frame.steps[group.data['open']])} changes" in group.texts
    assert sum(map(len, frame.steps.values())) == sum(bool(step.root) for step in run.steps)
    assert overview_frame(run, [group.data["open"]]).crumbs == ("attention", "layer3")


@pytest.mark.parametrize("side", ["before", "after"])
def test_each_op_is_in_one_place(side):
    run = vizopt.optimize(examples.attention(layers=3))
    assert sorted(leaves(run, side)) == sorted(n.name for n in getattr(run, side) if n.kind is not ops.Const)


def test_blocks_without_names_are_cut_where_they_are_narrow():
    term = vizopt.placeholder("x", [2])
    for _ in range(20):
        term = term + ops.Cos(ops.Sin(ops.Tanh(ops.Relu(term))))
    graph = vizopt.build(y=ops.Exp(term))
    svg = overview_frame(graph).before
    assert {group.texts[1] for group in groups(svg).values()} == {"10 ops"}
    assert sorted(leaves(graph, "before")) == sorted(graph.nodes)


def test_numbered_layers_make_blocks():
    term = vizopt.placeholder("x", [2])
    for name in (f"net/block_{i}_{part}/{op}" for i in range(5) for part in "abcd" for op in "uvw"):
        term = ops.Sin(term).named(name)
    assert list(groups(overview_frame(vizopt.build(y=ops.Exp(term))).before)) == [f"block_{i}" for i in range(5)]


def test_ten_thousand_nodes():
    term = vizopt.placeholder("x", [2])
    for _ in range(10_000):
        term = ops.Sin(term)
    sizes = [group.texts[1] for group in drawn(vizopt.build(y=term).draw().svg, "group")]
    assert len(sizes) <= 12 and sum(int(size.split()[0].replace(",", "")) for size in sizes) == 9_999


def test_a_subgraph_opens():
    graph = vizopt.load(Path(__file__).parents[1] / "graphs/traps/subgraph_captures.onnxtxt")
    owner = [node for node in graph if node.bodies][-1]
    door = groups(overview_frame(graph).before)["then_branch"]
    frame = overview_frame(graph, [door.data["open"]])
    assert frame.scope == (owner.name, "then_branch")
    assert nodes(frame.before).keys() == owner.bodies["then_branch"].nodes.keys()


def test_an_unknown_group():
    with pytest.raises(VizoptError, match="has no group 'group 7'"):
        overview_frame(examples.identities(), ["group 7"])
