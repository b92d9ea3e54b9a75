"""Large graphs are drawn as blocks, and every op can be reached by opening them."""

import random
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pytest
from explorers import MARKUP, oddly_scoped
from networks import RUNS, attention_run, llama, llama_run, resnet_run
from pictures import drawn, nodes, words
from random_graphs import random_graph

import vizopt
from vizopt import VizoptError, examples, ops
from vizopt.view.content.frames import overview_frame
from vizopt.view.content.outline import aligned
from vizopt.view.options import Style


def titles(svg, sort="group"):
    return [box.texts[0] for box in drawn(svg, sort)]


def groups(svg):
    return {group.texts[0]: group for group in drawn(svg, "group")}


def assert_has_no_cycle(scene):
    order = TopologicalSorter()
    for source, target, _ in scene.links:
        order.add(target, source)
    order.prepare()


def scenes(shown, side, path=(), seen=None):
    """What can be seen by opening each block, and by choosing each copy."""
    frame, seen = overview_frame(shown, path), set() if seen is None else seen
    yield (scene := getattr(frame, side))
    inside = path[-1].partition("copy ")[0] if path else ""
    blocks = [box.ident for box in scene.boxes.values() if box.sort == "group"]
    keys = [key for key in (*blocks, *(each.ident for each in scene.clusters.values())) if key.startswith(inside)]
    is_repeat = bool(frame.copies) and frame.copies[0].key == f"{path[-1]}copy 0"
    for key in [copy.key for copy in frame.copies] if is_repeat else keys:
        if key != inside and (place := (*(each for each in path if "copy " in each), key)) not in seen:
            seen.add(place)
            yield from scenes(shown, side, (*path, key), seen)


def test_a_repeated_layer_is_drawn_once_and_open():
    svg = llama_run().before.draw().svg
    assert titles(svg, "heading") == ["transformer layer ×4"]
    layer = ["RMS norm", "attention", "RMS norm", "feed-forward"]
    assert titles(svg) == ["embeddings", "mask and rotary angles", *layer, "RMS norm", "linear"]
    assert groups(svg)["attention"].texts[1:] == [
        "62 ops",
        "6 heads, rotary · 6.14 k parameters",
        "f32[batch, new, 48]",
    ]
    assert "wide, gated SiLU" in groups(svg)["feed-forward"].texts[2]
    assert words(svg).split().count("skip") == 2
    assert "All have the same ops." in words(svg)


def test_the_caches_share_a_box():
    ends = {
        box.texts[0]: box.texts[1] for sort in ("input", "output") for box in drawn(llama_run().before.draw().svg, sort)
    }
    assert (ends["past.*"], ends["present.*"]) == ("8 inputs", "8 outputs")
    assert ends.keys() == {"input_ids", "attention_mask", "position_ids", "past.*", "logits", "present.*"}


def test_the_caches_lie_beside_the_main_path():
    scene = overview_frame(llama_run().before).old
    assert {link.role for ends, link in scene.links.items() if scene.boxes[ends.source].title == "past.*"} == {"side"}


def test_the_summary_shows_that_a_batch_norm_went():
    frame = overview_frame(resnet_run())
    assert "3×3, batch norm, Relu" in words(frame.before)
    assert "3×3, Relu" in words(frame.after) and "batch norm" not in words(frame.after)


def test_a_single_op_shows_its_constant_or_its_slice():
    scaled = (vizopt.placeholder("x", [2, 3]) + 0.5).named("shifted")[:, 1].named("column")
    boxes = overview_frame(vizopt.build(y=ops.Relu(scaled)), style=Style(depth=1)).old.boxes.values()
    assert {"const 0.5", "[:, 1]"} <= {line.text for box in boxes for line in box.lines}


def test_a_block_that_is_no_idiom_says_what_it_holds():
    term = vizopt.placeholder("x", [2])
    for _ in range(6):
        term = ops.Cos(ops.Sin(ops.Sin(term)) + term)
    assert groups(vizopt.build(y=term).draw(depth=1).svg)["Sin group ×6"].texts[2] == "Sin ×2, Add, Cos"
    assert "convolution block ×2" in groups(resnet_run().before.draw(depth=1).svg)["residual block ×4"].texts[2]


def test_ops_that_are_only_divided_differently_are_not_removed():
    x, weights = vizopt.placeholder("x", [2, 3]), vizopt.constant([[1.0, 2.0]] * 3)
    before, after = (vizopt.build(y=(x @ factor).named("product")) for factor in (weights, x.T))
    frame = overview_frame(vizopt.diff(before, after), style=Style(depth=1))
    assert [box.state for box in frame.old.boxes.values() if box.title == "linear"] == ["changed"]


def test_a_copy_that_differs_is_reported():
    assert "layers.2 has 1 more Tanh" in words(vizopt.load(llama(capped=2)).draw().svg)


def test_the_summary_shows_the_difference_inside_the_layer():
    frame = overview_frame(llama_run())
    before, after = groups(frame.before), groups(frame.after)
    was, now = (int(side["attention"].texts[1].split()[0]) for side in (before, after))
    assert now < was and after["attention"].texts[1] == f"{now} ops (−{was - now})"
    assert "changed" in after["attention"].classes and "changed" not in after["feed-forward"].classes
    assert before["attention"].place == after["attention"].place


def test_a_block_knows_the_steps_in_all_its_copies():
    run = vizopt.optimize(examples.attention(layers=4))
    frame = overview_frame(run)
    inside = [step.index for step in run.steps if step.rule.name == "fold_reshape_target"]
    assert len(inside) == 16 and set(inside) <= set(frame.steps[groups(frame.after)["attention"].data["open"]])
    assert sum(map(len, frame.steps.values())) == sum(bool(step.root) for step in run.steps)


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("model", ["attention", "resnet", "llama-namespace", "llama-nameless"])
def test_every_op_can_be_reached_and_no_picture_has_a_cycle(model, side):
    graph, reached = getattr(RUNS[model](), side), set()
    for scene in scenes(graph, "old"):
        assert len(scene.boxes) < 100
        assert_has_no_cycle(scene)
        reached |= {box.ident for box in scene.boxes.values() if box.sort == "node"}
    assert {node.name for node in graph if not node.kind.is_source} - reached == set()


@pytest.mark.parametrize("model", RUNS)
def test_neither_side_of_a_run_has_a_cycle_at_any_depth(model):
    for depth in (None, 1, 2, 3, 4):
        frame = overview_frame(RUNS[model](), style=Style(depth=depth))
        assert_has_no_cycle(frame.old)
        assert_has_no_cycle(frame.new)


def test_the_blocks_of_random_graphs_are_drawn_without_cycles():
    rng = random.Random(0)
    for graph in filter(None, (random_graph(rng, control_edges=True) for _ in range(80))):
        for depth in (1, 2):
            assert_has_no_cycle(overview_frame(graph, style=Style(depth=depth)).old)


def test_depth_opens_so_many_levels():
    graph = llama_run().before
    first, second, third = (graph.draw(depth=depth).svg for depth in (1, 2, 3))
    assert "transformer layer ×4" in titles(first) and not titles(first, "heading")
    assert "transformer layer ×4" in titles(second, "heading") and "attention" in titles(second)
    assert "attention" in titles(third, "heading") and "rotary embedding" in titles(third)


def test_a_small_graph_is_drawn_whole_unless_it_is_given_a_depth():
    graph = examples.convnet()
    assert not titles(graph.draw().svg) and "block1/conv" in nodes(graph.draw().svg)
    assert titles(graph.draw(depth=1).svg) == ["convolution block", "convolution block", "linear"]


@pytest.mark.parametrize(
    ("block", "heading", "inside"),
    [
        ("layer", "transformer layer ×4", "feed-forward"),
        ("transformer layer", "transformer layer ×4", "feed-forward"),
        ("attention", "attention", "rotary embedding"),
        ("self_attn", "attention", "rotary embedding"),
        ("mlp", "feed-forward", "SiLU"),
        ("layer/feed-forward", "feed-forward", "SiLU"),
    ],
)
def test_a_block_is_drawn_alone_by_its_name_or_its_module(block, heading, inside):
    for shown in (llama_run().before, llama_run()):
        svg = shown.draw(block=block).svg
        assert set(titles(svg, "heading")) == {heading}
        assert inside in titles(svg) and "embeddings" not in titles(svg)


@pytest.mark.parametrize("block", ["layer3/attention", "layer3/query"])
def test_a_module_s_path_chooses_the_copy(block):
    own = nodes(attention_run().before.draw(block=block).svg)
    assert own and all(name.startswith("layer3/") for name in own)


def test_a_block_draws_itself():
    graph = llama_run().before
    norm = graph.blocks[2].repeats[2].blocks[3]
    assert nodes(norm.draw().svg).keys() == set(norm.ops)
    assert graph.draw(block=norm).svg == norm.draw().svg


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda run: run.before.draw(depth=0), "`depth` is a number of levels"),
        (lambda run: run.before.draw(depth="2"), "`depth` is a number of levels"),
        (lambda run: run.before.draw(block=3), "`block` is one of graph.blocks"),
        (lambda run: run.before.draw(block="atention"), "has no block 'atention'.*'attention'"),
        (lambda run: run.before.draw(block="xyz"), "has no block 'xyz'.*'transformer layer'"),
        (lambda run: run.before.draw(block=examples.convnet().blocks[0]), "has no block <Block convolution"),
        (lambda run: run.before.draw(block="attention", around="logits"), "for a whole graph or run"),
        (lambda run: run.steps[0].draw(depth=2), "for a whole graph or run"),
    ],
)
def test_a_wrong_depth_or_block_is_explained(draw, message):
    with pytest.raises(VizoptError, match=message):
        assert draw(llama_run()).svg


@pytest.mark.parametrize("name", [name for name in MARKUP if "/" not in name])
def test_a_module_s_name_stays_text(name):
    graph = oddly_scoped(name)
    for options in ({}, {"depth": 1}, {"block": graph.blocks[0]}):
        picture = graph.draw(**options)
        assert f"{name} ×9" in words(picture.svg)
        assert "<img" not in picture.svg and picture.png and picture.digraph.source


def test_ten_thousand_nodes_make_a_few_boxes():
    term = vizopt.placeholder("x", [2])
    for _ in range(10_000):
        term = ops.Sin(term)
    graph = vizopt.build(y=term)
    assert len(drawn(graph.draw().svg)) <= 14
    assert sum(len(block.ops) for block in graph.blocks) == 10_000


def test_a_subgraph_opens():
    graph = vizopt.load(Path(__file__).parents[1] / "graphs/traps/subgraph_captures.onnxtxt")
    owner = [node for node in graph if node.bodies][-1]
    door = groups(overview_frame(graph).before)["then_branch"]
    frame = overview_frame(graph, [door.data["open"]])
    assert frame.scope == (owner.name, "then_branch")
    assert nodes(frame.before).keys() == owner.bodies["then_branch"].nodes.keys()


def test_the_counts_of_uneven_copies_add_up():
    graph = vizopt.load(llama(capped=2))
    (layers,) = (block for block in graph.blocks if len(block.copies) > 1)
    scene = overview_frame(graph).old
    assert f"{len(layers.typical.ops)} ops in this one" in words(graph.draw().svg)
    assert f"which have {len(layers.ops)} ops in all" in scene.note


def test_a_frame_says_which_copy_a_shape_comes_from():
    x = vizopt.placeholder("x", [1, 4, 64, 64])
    for _ in range(12):
        x = ops.Relu(ops.Conv(x, vizopt.constant([[[[0.5] * 3] * 3] * 4] * 4)) + 1.0) * 2.0 - 3.0
    frame = overview_frame(vizopt.build(y=x), (), Style(depth=2))
    assert "through 11 later blocks, to f32[1, 4, 40, 40]" in {box.title for box in frame.old.boxes.values()}


def deep(term):
    for _ in range(30):
        term = ops.Tanh(ops.Conv(term, vizopt.constant([[[[0.5]]] * 4] * 4)))
    return term


def test_an_output_without_an_edge_says_why():
    graph = vizopt.build(y=deep(vizopt.placeholder("x", [1, 4, 8, 8])), version=vizopt.constant([1.0, 2.0]))
    assert words(graph.draw().svg).count("constant: nothing computes it") == 1


def test_a_last_op_that_goes_is_removed_although_its_name_stays():
    run = vizopt.optimize(vizopt.build(y=ops.ReduceSum(deep(vizopt.placeholder("x", [1, 4, 8, 8]))) / 1))
    assert {box.title: box.state for box in overview_frame(run).old.boxes.values()}["Div"] == "removed"


def test_a_single_op_with_new_parameters_is_marked():
    x = deep(vizopt.placeholder("x", [1, 4, 8, 8]))
    before, after = (vizopt.build(y=ops.Sin(ops.ReduceSum(x, axes=[axis]))) for axis in (2, 3))
    boxes = overview_frame(vizopt.diff(before, after)).new.boxes.values()
    assert {box.title for box in boxes if box.state} == {"ReduceSum"}


def test_what_the_first_copy_computes_for_all_is_drawn_from_its_source():
    def dense(x, name, width=8):
        return (x @ np.ones((8, width), "float32")).named(name)

    h, memory = (vizopt.placeholder(name, [4, 8]) for name in ("h", "memory"))
    h, memory = ops.Exp(h).named("decoder/in"), ops.Cos(memory).named("encoder/out")
    keys = ops.Split(dense(memory, "layers.0/all", 64), axis=1, count=8).named("layers.0/keys")
    for i, key in enumerate(keys.outputs):
        for part in range(6):
            h = ops.Relu(dense(h, f"layers.{i}/dense{part}")).named(f"layers.{i}/relu{part}")
        h = (h * key).named(f"layers.{i}/mix")
    scene = overview_frame(vizopt.build(y=ops.Sin(h).named("last"))).old
    links = {(scene.boxes[ends.source].title, scene.boxes[ends.target].title) for ends in scene.links}
    assert "shows layers.1" in scene.note
    assert {link for link in links if link[0] in ("Cos", "Exp")} == {("Cos", "Mul"), ("Exp", "linear")}


def test_blocks_of_one_name_are_no_counterparts_if_they_hold_other_ops():
    x = vizopt.placeholder("x", [2, 2])
    first = ops.Relu(x).named("first")
    before = vizopt.build(y=ops.Relu(ops.Exp(first).named("exp")).named("second") + 1).blocks
    after = vizopt.build(y=ops.Exp(ops.Relu(x).named("second")).named("exp") + 1).blocks
    assert aligned(after, before)[:2] == ["new Relu 1", "Exp 1"]
