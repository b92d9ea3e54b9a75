"""Stepping and looking, in a real JupyterLab."""

import json
import re
from pathlib import Path

import pytest
from explorers import MARKUP, Shown, double_click, explore
from playwright.sync_api import expect

TOUR = Path(__file__).parents[2] / "notebooks/1-tour.ipynb"
NETWORK = "network('network.onnx')"
EITHER = pytest.mark.parametrize("graph", ["small()", NETWORK], ids=["small", "network"])


def test_the_tour_s_first_cell(lab):
    first = next(cell for cell in json.loads(TOUR.read_text("utf-8"))["cells"] if cell["cell_type"] == "code")
    shown = Shown(lab.run("".join(first["source"])))
    expect(shown(".vz-advice")).to_contain_text("Nothing fired yet")
    expect(shown(".node").filter(has_text="Transpose")).to_have_count(2)
    expect(shown(".vz-row").filter(has_text="cancel_transpose_chain")).to_contain_text("aggressive (1)")

    shown.box("cancel_transpose_chain").check()
    expect(shown.header).to_contain_text("4 → 2 ops")
    shown.control("Next").click()
    shown.is_at(1)
    expect(shown.title).to_contain_text("cancel_transpose_chain")
    expect(shown(".vz-equation")).to_contain_text("→ chain(x)")
    expect(shown(".vz-before .node.removed")).to_have_text([re.compile("to_nhwc"), re.compile("to_nchw")])
    expect(shown(".vz-after .node")).to_have_count(3)
    expect(shown.node("check", "before")).to_contain_text("f32[8, 28, 28, 3]")
    expect(shown.node("check")).to_contain_text("f32[8, 3, 28, 28]")
    assert shown.node("y", "before").get_attribute("transform") == shown.node("y").get_attribute("transform")

    shown.box("cancel_transpose_chain").uncheck()
    expect(shown(".vz-after .node").filter(has_text="Transpose")).to_have_count(2)


@EITHER
def test_every_way_to_step(lab, graph):
    shown = explore(lab, graph)
    rules, passes = (lab.value(f"[step.{part} for step in e.run.steps]") for part in ("rule.name", "pass_name"))
    last = len(rules)

    def after(names, position):
        return next(i + 1 for i in range(position, last) if names[i] != names[position - 1])

    shown(".vz-stride select").select_option("by rewrite")
    expect(shown(".vz-marks > svg")).to_have_attribute("viewBox", f"0 0 {last} 1")
    for control, position in [("Last", last), ("Previous", last - 1), ("First (the summary)", 0), ("Next", 1)]:
        shown.control(control).click()
        shown.is_at(position)
    shown.press("Shift+ArrowRight")
    shown.is_at(position := after(rules, 1))
    shown.press("PageDown")
    shown.is_at(after(passes, position))
    shown.press("Home", *["ArrowRight"] * 5, "ArrowLeft")
    shown.is_at(4)
    expect(shown(".widget-readout")).to_have_text("4")

    shown.press("Home", "ArrowRight")
    assert any(lab.value("e.step is e.run.steps[0]") for _ in range(1000)), "the kernel never hears of the keys"
    shown(".vz-stride select").select_option("by pass")
    shown.control("Next").click()
    shown.is_at(position := after(passes, 1))
    assert lab.value("e.step.index") == position - 1

    width = shown(".vz-timeline").bounding_box()["width"]
    shown(".vz-timeline").click(position={"x": width * 2.5 / last, "y": 8})
    shown.is_at(3)
    shown(".widget-readout").fill(str(last - 1))
    shown(".widget-readout").press("Enter")
    shown.is_at(last - 1)


def test_a_short_run_s_summary_leads_to_each_kind_of_step(lab):
    shown = explore(lab, "small()")
    position, rule = lab.value("(step := e.run.groups[1].steps[0]).index + 1, step.rule.name")
    expect(shown(".vz-story")).to_be_hidden()
    shown(".vz-chip").nth(1).click()
    shown.is_at(position)
    expect(shown.title).to_contain_text(rule)
    shown.press("ArrowRight")
    shown.is_at(position + 1)


def test_a_long_run_is_stepped_through_as_a_story(lab):
    shown = explore(lab, NETWORK)
    titles, positions = zip(*lab.value("[(each.title, each.shown.index + 1) for each in e.run.story]"))
    stops = sorted(positions)
    expect(shown(".vz-story li")).to_contain_text(list(titles))
    shown(".vz-story button").first.click()
    shown.is_at(positions[0])
    expect(shown(".vz-elsewhere")).to_have_text("and in 7 more layers, 32 times in all")
    expect(shown(".vz-story")).to_be_hidden()

    shown.press("Shift+ArrowRight")
    shown.is_at(positions[0] + 1)
    expect(shown(".vz-elsewhere")).to_have_count(0)
    shown.press("ArrowLeft")
    shown.is_at(positions[0])
    width = shown(".vz-timeline").bounding_box()["width"]
    shown(".vz-timeline").click(position={"x": width * 1.5 / len(stops), "y": 8})
    shown.is_at(stops[1])
    shown.control("Previous").click()
    shown.is_at(stops[0])


@pytest.mark.parametrize("stride", ["change", "rewrite"])
def test_play_follows_the_stride_and_stops_at_the_end(lab, stride):
    shown = explore(lab, NETWORK)
    positions = "each.shown.index + 1 for each in e.run.story" if stride == "change" else "range(len(e.run.steps) + 1)"
    start, *rest = lab.value(f"sorted({positions})[-3:]")
    shown(".vz-stride select").select_option(f"by {stride}")
    lab.do(f"e.go({start - 1})")
    shown.is_at(start)
    lab.do("seen = []; e._screen.canvas.observe(lambda change: seen.append(change.new), 'position')")
    shown(".widget-play button").first.click()
    shown.is_at(rest[-1])
    expect(shown(".widget-play .fa-play")).to_be_attached()
    assert lab.value("seen") == rest


@EITHER
def test_views_and_neighbourhood(lab, graph):
    shown = explore(lab, graph)
    lab.do("e.go(next(step for step in e.run.steps if 'transposes' in step.rule.name)); e.show(radius=1)")
    position, removed = lab.value("e.step.index + 1, e.step.removed[0]")
    shown.is_at(position)
    expect(shown.node(removed, "before")).to_have_class(re.compile("removed"))
    narrow = shown("[data-node]").count()
    for widening in (shown.button("widen"), shown(".vz-before .stub").first):
        widening.click()
        expect(shown("[data-node]").nth(narrow)).to_be_attached()
        shown.button("narrow").click()
        expect(shown("[data-node]")).to_have_count(narrow)

    shown.button("text").click()
    expect(shown(".vz-text .removed").first).to_contain_text("= Transpose(")
    shown.button("overlay").click()
    picture = shown(".vz-both > svg")
    expect(picture).to_have_class(re.compile("show-after"))
    expect(shown.node(removed, "both")).to_have_css("opacity", "0")
    shown.press("b")
    expect(shown.node(removed, "both")).to_have_css("opacity", "1")

    lab.page.emulate_media(reduced_motion="reduce")
    try:
        shown.press("v", "v", "v")
        expect(shown.button("both")).to_have_attribute("aria-pressed", "true")
        expect(shown.node(removed, "both")).to_have_css("transition-duration", "0s")
    finally:
        lab.page.emulate_media(reduced_motion="no-preference")


def test_the_panes_pan_and_zoom_together(lab):
    shown = explore(lab, "small()")
    before, after = shown(".vz-before > svg"), shown(".vz-after > svg")
    seen = [before.get_attribute("style")]

    def moved():
        expect(before).not_to_have_attribute("style", seen[-1])
        seen.append(before.get_attribute("style"))
        assert after.get_attribute("style") == seen[-1]

    shown.button("Zoom in").click()
    moved()
    shown(".vz-after").drag_to(
        shown(".vz-after"), source_position={"x": 9, "y": 40}, target_position={"x": 50, "y": 90}
    )
    moved()
    shown(".vz-before").dispatch_event("wheel", {"deltaY": 50, "ctrlKey": True, "bubbles": True})
    moved()
    shown.button("fit").click()
    moved()
    expect(shown(".vz-cropped")).to_have_count(0)


def test_a_block_opens_in_place_and_the_breadcrumbs_lead_back(lab):
    shown = explore(lab, NETWORK)
    attention, crumbs = shown(".vz-after .group").filter(has_text="attention"), shown(".vz-crumbs nav")
    double_click(attention, expect(crumbs).to_be_visible)
    assert lab.value("len(e._session.detour.path), e._session.selected") == (2, None)
    expect(crumbs).to_have_text("network.onnx › layer ×8 › attention")
    for name in ("tokens", "layer1/softmax", "layer1/residual"):
        expect(shown.node(name)).to_be_attached()
    shown(".vz-after .group").filter(has_text="value").click()
    expect(crumbs).to_have_text("network.onnx › layer ×8 › attention › linear")
    expect(shown.node("layer1/value/matmul")).to_be_attached()

    shown.press("Backspace")
    expect(crumbs).to_have_text("network.onnx › layer ×8 › attention")
    expect(shown.node("layer1/value/matmul")).to_have_count(0)
    shown.button("network.onnx").click()
    expect(crumbs).to_be_hidden()
    expect(attention).to_be_attached()


def test_another_copy_is_chosen_and_stays_chosen(lab):
    shown = explore(lab, NETWORK)
    shown(".vz-after .heading text").first.click()
    copies = shown.root.get_by_label("Copy", exact=True)
    expect(copies.locator("option:enabled")).to_have_text([f"layer{number}" for number in range(1, 9)])
    copies.select_option(label="layer3")
    expect(shown(".vz-crumbs nav")).to_have_text("network.onnx › layer ×8: layer3")
    shown(".vz-after .group").filter(has_text="attention").click()
    for side in ("before", "after"):
        expect(shown.node("layer3/softmax", side)).to_be_attached()


def test_the_overview_marks_the_step(lab):
    shown = explore(lab, NETWORK)
    lab.do("e.go(next(step for step in e.run.steps if step.root.startswith('layer5/key')))")
    shown.is_at(lab.value("e.step.index + 1"))
    shown.button("overview").click()
    expect(shown(".vz-after .vz-here")).to_contain_text("attention")
    shown(".vz-crumbs .vz-link").click()
    expect(shown(".group")).to_have_count(0)


@pytest.mark.parametrize(("graph", "is_open"), [("small()", True), (NETWORK, False)], ids=["small", "network"])
def test_the_sidebar_folds_and_starts_folded_for_a_large_model(lab, graph, is_open):
    shown, widths = explore(lab, graph), {}
    for visible in (is_open, not is_open, is_open):
        expect(shown.box("transposes")).to_be_visible(visible=visible)
        widths[visible] = shown(".vz-stage").bounding_box()["width"]
        shown.button("Rules").click()
    assert widths[False] > widths[True] + 150


def test_full_window_and_escape(lab):
    shown, window = explore(lab, NETWORK), {"x": 0, "y": 0, "width": 1280, "height": 800}
    full, explorer = shown.button("full window"), shown(".vz-explorer")
    shown.press("f")
    expect(full).to_have_attribute("aria-pressed", "true")
    assert explorer.bounding_box() == window
    lab.page.keyboard.press("ArrowRight")
    shown.is_at(lab.value("min(each.shown.index + 1 for each in e.run.story)"))

    shown.button("Keys").click()
    expect(shown.panel).to_be_visible()
    lab.page.keyboard.press("Escape")
    expect(shown.panel).to_be_hidden()
    assert explorer.bounding_box() == window
    lab.page.keyboard.press("Escape")
    expect(full).to_have_attribute("aria-pressed", "false")
    assert explorer.bounding_box()["width"] < window["width"]


def test_subgraphs_and_functions_open(lab):
    shown = explore(lab, "nested(), disable=['inline_call']")
    branch = shown(".vz-after .group").filter(has_text="then_branch")
    expect(branch).to_contain_text("changes")
    branch.click()
    expect(shown(".vz-before .node.removed").filter(has_text="Transpose")).to_have_count(2)
    shown.press("Backspace")
    shown(".vz-after .group").filter(has_text="Twice").click()
    expect(shown(".vz-crumbs nav b")).to_contain_text("Twice")
    expect(shown(".vz-after .node").filter(has_text=re.compile(r"\nExp"))).to_have_count(2)
    shown.press("ArrowRight")
    expect(shown(".vz-where")).to_contain_text("then_branch")


def test_by_keyboard_alone(lab):
    shown, keyboard = explore(lab, "vizopt.examples.transpose_chain()"), lab.page.keyboard

    def tab_to(target):
        for _ in range(60):
            if target.evaluate("element => element === document.activeElement"):
                return
            keyboard.press("Tab")
        pytest.fail(f"Tab does not reach {target}")

    tab_to(shown.box("cancel_transpose_chain"))
    keyboard.press("Space")
    expect(shown(".vz-chip").first).to_contain_text("transposes cancelled")
    keyboard.press("ArrowRight")
    shown.is_at(1)
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        keyboard.press(key)
    expect(shown.panel.locator("h4").first).to_have_text("to_nhwc")
    keyboard.press("Escape")
    expect(shown.panel).to_be_hidden()
    cells = lab.page.locator(".jp-Cell").count()
    keyboard.press("b")  # JupyterLab's key for a new cell
    tab_to(shown.button("turn this site off"))
    keyboard.press("Enter")
    expect(shown.box("at to_nchw")).not_to_be_checked()
    assert lab.page.locator(".jp-Cell").count() == cells


def test_twice_in_one_notebook(lab):
    first, second = explore(lab, "small()"), explore(lab, "small()", name="other")
    again = Shown(lab.run("e"))
    first.press("End")
    second.box("transposes").uncheck()
    expect(second(".vz-chip").filter(has_text="transposes cancelled")).to_have_count(0)
    again.is_at(lab.value("len(e.run.steps)"))
    second.is_at(0)
    expect(first.box("transposes")).to_be_checked()
    assert lab.value("e.graph.ops['Transpose'], other.graph.ops['Transpose']") == (0, 4)


def test_in_a_narrow_dark_window(lab):
    shown = explore(lab, "small()")
    shown.press("ArrowRight")
    shown.is_at(1)
    paper = shown(".vz-after").evaluate("pane => getComputedStyle(pane).backgroundColor")
    lab.theme("dark")
    lab.page.set_viewport_size({"width": 560, "height": 800})
    try:
        expect(shown(".vz-after")).not_to_have_css("background-color", paper)
        expect(shown(".vz-body")).to_have_css("flex-direction", "column")
        expect(shown(".vz-stage")).to_have_css("flex-direction", "column")
        assert shown(".vz-explorer").evaluate("box => box.scrollWidth - box.clientWidth") <= 1
        shown.press("Home")
        shown.is_at(0)
        first, *_, last = chips = shown(".vz-chip").all()
        first.evaluate("chip => chip.scrollIntoView({block: 'center'})")
        for chip in chips:
            expect(chip).to_be_in_viewport(ratio=0.99)
        assert last.bounding_box()["y"] > first.bounding_box()["y"]
    finally:
        lab.page.set_viewport_size({"width": 1280, "height": 800})
        lab.theme("light")


def test_names_stay_text(lab):
    source, there, back, result = MARKUP
    shown = explore(lab, "marked_up()")
    shown.press("ArrowRight")
    shown.is_at(1)
    for name in MARKUP:
        shown.node(name, "before").click()
        expect(shown.panel.locator("h4").first).to_have_text(name)
    shown.press("v", "v")
    expect(shown(".vz-text .added")).to_contain_text(f"{result} = Relu(")
    shown.button("turn this site off").click()
    expect(shown.box(f"at {back}")).not_to_be_checked()
    shown.root.get_by_placeholder("Find a node").fill("<")
    expect(shown.panel.locator(".vz-link")).to_have_text([source, there])
    shown.button("Export").click()
    expect(shown.panel.locator("pre")).to_contain_text(repr(f"cancel_transposes@{back}"))
    expect(shown(".vz-explorer :is(img, script, mjx-container)")).to_have_count(0)
    assert lab.page.evaluate("window.broken") is None


def test_a_module_s_name_stays_text(lab):
    shown = explore(lab, "oddly_scoped(MARKUP[0])")
    shown(".vz-after .heading text").first.click()
    expect(shown(".vz-crumbs nav b")).to_have_text(f"{MARKUP[0]} ×9")
    expect(shown(".vz-crumbs option").last).to_have_text(f"{MARKUP[0]}.8")
    expect(shown(".vz-explorer :is(img, script)")).to_have_count(0)
    assert lab.page.evaluate("window.broken") is None


def test_the_hint_speaks_of_blocks_only_where_there_are_some(lab):
    expect(explore(lab, "vizopt.examples.attention(layers=6)")(".vz-hint")).to_contain_text("Click a block to open it")
    lab.do("chain = vizopt.placeholder('x', [2])\nfor _ in range(20): chain = vizopt.ops.Identity(chain)")
    expect(explore(lab, "vizopt.build(y=chain)")(".vz-hint")).to_contain_text("Click a change to see it")


def test_a_step_s_badge_says_what_it_means(lab):
    shown = explore(lab, "small()")
    shown.press("ArrowRight")
    expect(shown.title.locator(".vz-badge").first).to_have_attribute("title", re.compile("^Equal "))
