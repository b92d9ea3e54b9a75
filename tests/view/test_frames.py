"""What a step and a neighbourhood show."""

import re
from math import dist
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from pictures import SVG, drawn, edges, nodes, words

import vizopt
from vizopt import VizoptError, examples, ops
from vizopt.engine.history import History
from vizopt.view.content.frames import around_frame, graph_frame, step_frame
from vizopt.view.content.staging import Cast, stage, tell_apart
from vizopt.view.content.textdiff import text_diff
from vizopt.view.drawing import operand_numbers
from vizopt.view.drawing.text import width
from vizopt.view.drawing.themes import THEMES, stylesheet
from vizopt.view.options import Style

GRAPHS = Path(__file__).parents[1] / "graphs"
NEW_ADD = "ArithmeticOptimizer/HoistCommonFactor_Add_add"
x = vizopt.placeholder("x", [4, 6])


def hoisting():
    return vizopt.optimize(examples.common_factor()).steps[0]


def chain(term, length):
    for _ in range(length):
        term = ops.Sin(term)
    return term


def buried_transposes():
    pair = chain(x, 40).named("above").T.named("there").T.named("back")
    return vizopt.optimize(vizopt.build(y=chain(ops.Cos(pair).named("below"), 40))).steps[0]


@pytest.mark.parametrize("example", examples.__all__)
@pytest.mark.parametrize("direction", ["down", "right"])
def test_nothing_that_stays_moves(example, direction):
    steps = vizopt.optimize(getattr(examples, example)(), aggressive=True).steps
    shared = 0
    for step in steps[:6]:
        frame = step_frame(step, Style(direction=direction))
        before, after = nodes(frame.before), nodes(frame.after)
        for name in before.keys() & after.keys():
            assert before[name].place == after[name].place
            shared += 1
        assert len({re.search('viewBox="[^"]*"', svg)[0] for svg in (frame.before, frame.after, frame.overlay)}) == 1
    assert shared


def test_states_have_signs_as_well_as_colours():
    frame = step_frame(hoisting())
    before, after = nodes(frame.before), nodes(frame.after)
    assert {name for name, box in before.items() if "removed" in box.classes} == {"add", "mul", "mul_2"}
    assert "−" in before["add"].texts and "+" in after[NEW_ADD].texts and "~" in after["y"].texts
    assert NEW_ADD not in before
    assert "dead" in after["add"].classes and "−" not in after["add"].texts
    assert "removed" in edges(frame.before)["add", "y"].classes
    assert "added" in edges(frame.after)["a", NEW_ADD].classes
    assert "input" in before["x"].classes and "output" in before["y"].texts


def test_a_made_node_is_named_after_its_root():
    assert nodes(step_frame(hoisting()).after)[NEW_ADD].texts[:3] == ["Add", "add′", "f32[2, 3]"]


def test_the_overlay_has_both_sides():
    overlay = nodes(step_frame(hoisting()).overlay)
    assert {"removed", "only-before"} <= overlay["add"].classes
    assert {"added", "only-after"} <= overlay[NEW_ADD].classes
    assert overlay["x"].classes == {"node", "input"}


def test_a_frame_has_no_ids_and_takes_every_colour_from_the_stylesheet():
    frame = step_frame(hoisting())
    coloured = [e for e in ElementTree.fromstring(frame.overlay).iter() if e.get("fill", "none") != "none"]
    assert " id=" not in frame.overlay and coloured
    for element in coloured:
        (role,) = (name[2:] for name in element.get("class").split() if name.startswith("f-"))
        assert f".f-{role} {{ fill: var(--vz-{role}); }}" in stylesheet()
        assert all(role in theme for theme in THEMES.values())


def test_a_large_graph_shows_the_neighbourhood_with_stubs():
    step = buried_transposes()
    frame = step_frame(step)
    assert nodes(frame.before).keys() == {"above", "there", "back", "below"}
    assert {(stub.data["near"], *stub.texts) for stub in drawn(frame.before, "stub")} == {
        ("above", "from Sin"),
        ("below", "to Sin"),
    }
    assert len(nodes(step_frame(step, Style(radius=3)).before)) == 8
    assert "highlight" in nodes(step_frame(step, Style(highlight=["y"])).after)["y"].classes


def test_a_stub_calls_an_input_by_its_name_and_numbers_no_operands_if_it_hides_all():
    graph = vizopt.build(y=ops.Exp((ops.Sin(x).named("sin") / ops.Cos(x)).named("ratio")))
    assert ["from x"] in [stub.texts for stub in drawn(around_frame(graph, "sin", Style(radius=0)).before, "stub")]
    scene = around_frame(graph, "ratio", Style(radius=0)).old
    assert {box.title for box in scene.boxes.values()} == {"from 2 ops", "Div", "to Exp"}
    assert {link.operands for link in scene.links.values()} == {""}


def test_ops_on_sizes_show_them_in_a_large_graph():
    data = chain(vizopt.placeholder("data", ["batch", "time", 6]), 70)
    sizes = ops.Shape(data).named("sizes")
    graph = vizopt.build(width=ops.Cast(ops.Gather(sizes, 2), to="float32"), sizes=sizes)
    assert "i64[3] = [batch, time, 6]" in nodes(step_frame(vizopt.optimize(graph).steps[0]).before)["sizes"].texts


@pytest.mark.parametrize(
    ("names", "marks"),
    [
        (["net/query/sin", "net/key/sin"], ["in query", "in key"]),
        (["layer.0/mlp/sin", "layer.1/mlp/sin"], ["in layer.0", "in layer.1"]),
        (["net/0/sin", "net/1/sin"], ["(1 of 2)", "(2 of 2)"]),
    ],
)
def test_brief_nodes_that_look_alike_are_told_apart(names, marks):
    side = History(vizopt.build(y=ops.Add(*(ops.Sin(x).named(name) for name in names)))).now
    scene = stage(side, Cast(names, is_brief=True), {}, Style(), {})
    tell_apart([scene], [side])
    assert [scene.boxes[f"node {name}"].name for name in names] == marks


def test_a_brief_parameter_is_cut_after_a_whole_item():
    side = History(vizopt.build(y=ops.ReduceMean(x, axes=[1], keepdims=True))).now
    assert stage(side, Cast(["y"], is_brief=True), {}, Style(), {}).boxes["node y"].name == "axes=[1], …"


def test_the_way_between_two_places_of_a_change_starts_at_what_changed():
    tokens, weights = chain(vizopt.placeholder("tokens", [4, 6]), 70), np.eye(6, dtype="float32")
    query, key = (ops.Reshape((tokens @ (weights * n) + weights[n]).named(f"layer{n}"), [4, 2, 3]) for n in (2, 3))
    scores = (query.transpose(1, 0, 2) @ key.transpose(1, 2, 0)).named("scores")
    run = vizopt.optimize(vizopt.build(y=ops.Softmax(scores * 0.5)), only=["fold_score_scale"])
    scene = step_frame(run.steps[0]).old
    into_scores = {scene.boxes[ends.source].title: ends.source for ends in scene.links if ends.target == "node scores"}
    assert into_scores.keys() == {"through 2 ops", "from Transpose"}
    assert [ends.source for ends in scene.links if ends.target == into_scores["through 2 ops"]] == ["node layer2"]


def test_a_wide_fan_is_capped_and_counted():
    graph = vizopt.build(y=ops.Add(*(x * float(i + 2) for i in range(300))))
    svg = around_frame(graph, "x", Style(radius=1)).before
    (stub,) = (stub for stub in drawn(svg, "stub") if stub.data["near"] == "x")
    assert stub.texts == [f"to {300 - (len(nodes(svg)) - 1)} ops"] and len(nodes(svg)) < 8
    assert "const 2" in nodes(svg)["mul"].texts


def test_many_control_edges_are_dashed_and_counted():
    waits = [ops.Sin(x * float(i + 2)) for i in range(263)]
    svg = around_frame(vizopt.build(y=ops.Relu(x).after(*waits)), "y", Style(radius=1)).before
    assert "control" in edges(svg)["sin", "y"].classes and "control" not in edges(svg)["x", "y"].classes
    assert "stroke-dasharray" in svg
    assert [stub.texts for stub in drawn(svg, "stub") if stub.data["near"] == "y"] == [["from 261 ops"]]


def test_a_huge_change_is_sampled_and_counted():
    term = x
    for _ in range(100):
        term = ops.Sin(term.T.T)
    step = vizopt.optimize(vizopt.build(y=term)).steps[-1]
    frame = step_frame(step)
    shown = [box for box in nodes(frame.before).values() if "removed" in box.classes]
    assert len(step.removed) == 200 and 0 < len(shown) < 15
    assert f"{200 - len(shown)} more removed: Transpose" in words(frame.before)


def test_operand_order_shows_only_where_it_matters():
    other = vizopt.placeholder("other", [4, 6])
    links = edges(graph_frame(vizopt.build(y=other / x, z=x * other, square=x * x)).before)
    assert (links["other", "y"].texts, links["x", "y"].texts) == (["1"], ["2"])
    assert links["x", "z"].texts == [] and links["x", "square"].texts == ["1,2"]
    inside = nodes(around_frame(vizopt.build(y=1.5 - x), "y").before)
    assert inside.keys() == {"x", "y"} and "operand 1: 1.5" in inside["y"].texts


@pytest.mark.parametrize(
    ("term", "caption"),
    [
        (x[1:, ::2], "[1:, ::2]"),
        (ops.Slice(x, [1], [2**63 - 1], axes=[1], steps=[2]), "[:, 1::2]"),
        (ops.Crop(x, [1, 0], [2, -1]), "[1:3, :]"),
        (x.T, "perm=[1, 0]"),
    ],
)
def test_the_parameter_that_matters(term, caption):
    assert caption in nodes(graph_frame(vizopt.build(y=term)).before)["y"].texts


def test_low_detail_has_only_ops_and_the_caption_s_letters():
    assert nodes(step_frame(buried_transposes(), Style(detail="low")).before)["above"].texts == ["x", "Sin"]


def test_values_before_and_after():
    inputs = {"x": np.full((2, 3), 2), "a": np.full((2, 3), 3), "b": np.full((2, 3), 4.5)}
    frame = step_frame(hoisting(), Style(values=inputs))
    assert nodes(frame.before)["mul_2"].texts.count("9") == 6
    assert nodes(frame.after)[NEW_ADD].texts.count("7.5") == 6
    assert nodes(frame.before)["y"].texts.count("15") == nodes(frame.after)["y"].texts.count("15") == 6
    seeded = step_frame(hoisting(), Style(values=True))
    assert nodes(seeded.before)["y"].texts == nodes(seeded.after)["y"].texts
    assert sum(text.isdigit() for text in nodes(seeded.before)["y"].texts) == 6


def test_a_mistyped_focus():
    with pytest.raises(VizoptError, match="Did you mean 'mul_2'"):
        around_frame(examples.common_factor(), "mul2")


def test_text_diff():
    lines = text_diff(buried_transposes(), context=1)
    assert [(sign, line.partition(":")[0]) for sign, line in lines][1:] == [
        ("-", "there = Transpose(above, perm=[1, 0])"),
        ("-", "back = Transpose(there, perm=[1, 0])"),
        ("-", "below = Cos(back)"),
        ("+", "below = Cos(above)"),
        (" ", "sin_40 = Sin(below)"),
    ]


@pytest.mark.parametrize("path", sorted(GRAPHS.glob("*/*txt")), ids=lambda path: path.stem)
def test_text_stays_inside_its_box(path):
    run = vizopt.optimize(vizopt.load(path), aggressive=True)
    for svg in (run.draw(detail="high").svg, *(step_frame(step).overlay for step in run.steps[:3])):
        boxes = [group for group in ElementTree.fromstring(svg).iter(f"{SVG}g") if group.get("data-node")]
        for box in boxes:
            frame = next(rect for rect in box.iter(f"{SVG}rect") if "box" in rect.get("class", ""))
            for text in box.iter(f"{SVG}text"):
                extent = width(text.text, float(text.get("font-size")), "font-weight" in text.attrib)
                assert float(text.get("x")) + extent < float(frame.get("width"))
                assert float(text.get("y")) < float(frame.get("height"))
        assert boxes or "Nothing is here" in svg


def test_a_node_has_one_name_on_both_sides():
    source = vizopt.placeholder("x", [2, 3])
    kept = ops.Exp(source).named("b/scaled")
    turned = kept.T.named("a/b/scaled").T
    step = vizopt.optimize(vizopt.build(y=ops.Sin(turned))).steps[0]
    frame = step_frame(step, Style(radius=1, highlight=("a/b/scaled",)))
    names = [{key: box.name for key, box in scene.boxes.items()} for scene in (frame.old, frame.new)]
    assert names[0]["node b/scaled"] == names[1]["node b/scaled"] != names[0]["node a/b/scaled"]


def test_a_node_keeps_its_mark_when_its_twin_is_gone():
    side = History(vizopt.build(y=ops.Exp(ops.Exp(x).named("a")).named("b") + 1)).now
    scenes = [stage(side, Cast(["a", "b"], is_brief=True, gone=gone), {}, Style(), {}) for gone in ((), {"a"})]
    tell_apart(scenes, (side, side))
    assert [scene.boxes["node b"].name for scene in scenes] == ["(2 of 2)", "(2 of 2)"]


def test_a_constant_in_a_box_is_old_or_new_and_has_no_sign():
    side = History(vizopt.build(y=x * vizopt.constant(2.0, name="c"))).now
    for states, text in [
        ({"c": "removed", "y": "changed"}, "old const 2"),
        ({"c": "added", "y": "changed"}, "new const 2"),
        ({"c": "removed", "y": "removed"}, "const 2"),
    ]:
        assert stage(side, Cast(["y"]), states, Style(), {}).boxes["node y"].lines[0].text == text


def test_a_sum_whose_operands_only_trade_places_shows_their_order():
    x, y = vizopt.symbols("x y")
    a, b = (vizopt.placeholder(name, [3]) for name in "ab")
    with pytest.warns(UserWarning, match="loop"):
        run = vizopt.optimize(a + b, only=[vizopt.rewrite("swap", x + y, y + x)])
    numbers = [(edge.data["from"], *edge.texts) for edge in drawn(run.steps[0].draw().svg, "edge")]
    assert sorted(numbers[:2]) == [("a", "1"), ("b", "2")] and sorted(numbers[2:]) == [("a", "2"), ("b", "1")]
    assert run.story[0].elsewhere == "and 40 more times here"


def test_the_bounds_of_a_slice_stand_in_its_box_and_in_the_caption():
    step = vizopt.optimize(ops.Relu(vizopt.placeholder("rows", ["batch", 6])[:, :8])).steps[0]
    assert "rows[:, :8] becomes rows" in step.explanation
    assert "[:, :8]" in nodes(step.draw().svg)["stridedslice"].texts and "Const" not in words(step.draw().svg)


def test_the_numbers_of_edges_that_meet_keep_clear_of_each_other_and_of_the_other_edge():
    routes = {name: [(x, 0), (x, 20), (x, 40), (x, 54), (x, 60)] for name, x in (("left", 50), ("right", 58))}
    found = operand_numbers.placed(routes, dict.fromkeys(routes, 6), [(0, 60, 100, 30)])
    assert found["left"][0] < 47 and found["right"][0] > 61 and max(y for _, y in found.values()) < 55


def test_where_edges_cross_a_number_is_nearest_to_its_own_arrowhead():
    ends = {"right": ((0, 0), (24, 26)), "left": ((58, 0), (-8, 28)), "down": ((82, 0), (62, 27))}
    routes = {
        name: [start, start, *[tuple(0.8 * t + 0.2 * s for s, t in zip(start, tip))] * 2, tip]
        for name, (start, tip) in ends.items()
    }
    found = operand_numbers.placed(routes, dict.fromkeys(routes, 6), [(-100, -40, 300, 40), (-100, 28, 300, 40)])
    assert all(min(routes, key=lambda each: dist(at, routes[each][-1])) == name for name, at in found.items())
