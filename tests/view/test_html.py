"""The HTML file, opened from disk with no kernel and no network."""

import base64
import gzip
import json
import re

import numpy as np
import pytest
from explorers import MARKUP, Shown, marked_up, small
from lab import Tab
from networks import attention_run
from onnx_models import parse
from playwright.sync_api import expect

import vizopt
from vizopt import VizoptError, examples
from vizopt.view.pages import html, slides


@pytest.fixture
def opened(browser, tmp_path):
    """Saves something as HTML, and opens the file."""
    tab = Tab(browser)

    def opened(subject, at=0, **options):
        subject.save(tmp_path / "a.html", **options)
        tab.page.goto((tmp_path / "a.html").as_uri())
        shown = Shown(tab.page.locator("body"))
        shown.is_at(at)
        return shown, tab.page

    yield opened
    assert tab.problems() == []
    tab.close()


def test_the_arrow_keys_step_as_soon_as_it_opens(opened):
    run = vizopt.optimize(small())
    shown, page = opened(run)
    for step in run.steps:
        page.keyboard.press("ArrowRight")
        shown.is_at(step.index + 1)
        expect(shown.title).to_contain_text(step.rule.name)
        expect(shown.node(step.removed[0] if step.removed else step.root, "before")).to_be_attached()
    page.keyboard.press("ArrowLeft")
    shown.is_at(len(run.steps) - 1)
    page.keyboard.press("v")
    expect(shown(".vz-both > svg")).to_be_visible()
    shown.button("Play").click()
    shown.is_at(len(run.steps))


def test_a_network_leads_from_a_block_to_its_first_change_and_through_the_story(opened):
    run = attention_run()
    shown, page = opened(run)
    shown(".vz-after .group").filter(has_text="attention").click()
    shown.is_at(next(step.index + 1 for step in run.steps if step.root))
    page.keyboard.press("Home")
    for position in sorted(chapter.shown.index + 1 for chapter in run.story):
        page.keyboard.press("ArrowRight")
        shown.is_at(position)


@pytest.mark.parametrize("steps", [None, [30, 31, 70]], ids=["too many", "chosen"])
def test_a_page_never_lands_on_a_step_without_a_picture(opened, monkeypatch, steps):
    run = attention_run()
    monkeypatch.setattr(html, "MAX_PICTURES", len(run.story) + 3)
    shown, page = opened(run, steps=steps)

    def landed():
        shown.is_at(position := int(shown("output").inner_text().split()[0]))
        assert shown(".vz-stage svg .node").count()
        return position

    def visited(key):
        positions = [landed()]
        while page.keyboard.press(key) or landed() != positions[-1]:
            positions.append(landed())
        return positions

    story = {chapter.shown.index + 1 for chapter in run.story}
    pictured = visited("Shift+ArrowRight")
    assert pictured == [0, 31, 32, 71] if steps else story < set(pictured) and len(pictured) == len(story) + 4
    assert visited("Shift+ArrowLeft") == pictured[::-1]
    for key in ("ArrowRight", "ArrowLeft", "PageDown", "PageUp", "End", "Home"):
        assert len(visited(key)) > 1
    for position in (1, 50, len(run.steps)):
        shown.root.get_by_label("Step", exact=True).fill(str(position))
        assert landed() in pictured[1:]
    shown.button("Summary").click()
    shown(".vz-story button").first.click()
    assert landed() in pictured[1:]


def test_toggles_are_precomputed(opened):
    shown, _ = opened(vizopt.optimize(examples.transpose_chain()), toggles=["cancel_transpose_chain", "prune"])
    expect(shown.header).to_contain_text("4 → 4 ops")
    shown.box("cancel_transpose_chain").check()
    expect(shown.header).to_contain_text("4 → 2 ops")
    shown.button("Next").click()
    expect(shown(".vz-before .node.removed")).to_have_count(2)
    shown.box("prune").uncheck()
    expect(shown("output")).to_have_text("1 / 1")
    expect(shown.title).to_contain_text("cancel_transpose_chain")


def test_a_graph_a_step_and_a_diff_are_pages_too(opened):
    run = vizopt.optimize(small())
    shown, _ = opened(run.before)
    expect(shown("[data-node]")).to_have_count(len(run.before))
    shown, _ = opened(run.steps[2], at=1)
    expect(shown(".vz-where")).to_contain_text("run.steps[2]")
    shown, _ = opened(vizopt.diff(run.before, run.after))
    expect(shown(".vz-chips")).to_contain_text("2 Transpose removed")


def test_names_stay_text(opened):
    shown, page = opened(vizopt.optimize(marked_up()), title=MARKUP[1])
    expect(page).to_have_title(MARKUP[1])
    expect(shown.header).to_contain_text(MARKUP[1])
    page.keyboard.press("ArrowRight")
    shown.is_at(1)
    for name in MARKUP:
        expect(shown.node(name, "before").locator("title")).to_contain_text(name)
    expect(shown("img")).to_have_count(0)


def test_it_follows_the_reader_s_theme_unless_it_is_given_one(opened):
    run = vizopt.optimize(small())
    _, page = opened(run)
    page.emulate_media(color_scheme="dark")
    expect(opened(run)[0].root).to_have_class(re.compile("vz-dark"))
    expect(opened(run, theme="light")[0].root).to_have_css("background-color", "rgb(255, 255, 255)")


def test_it_holds_no_weights():
    def contents(seed):
        rng = np.random.default_rng(seed)
        first, second = (vizopt.constant(rng.normal(size=(64, 64)), "float32", name=name) for name in "vw")
        run = vizopt.optimize(vizopt.build(y=vizopt.placeholder("x", [1, 64]) @ (first + second)))
        assert run.steps
        return html.page(run)

    page = contents(0)
    assert page == contents(1)
    packed = json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page)[1])["packed"]
    assert b"f32[64, 64]" in gzip.decompress(base64.b64decode(packed)).replace(b"\\u00a0", b" ")


def test_toggles_that_cannot_be_precomputed_are_refused():
    run = vizopt.optimize(small())
    with pytest.raises(VizoptError, match="at most 5"):
        html.page(run, [each.name for each in run.pipeline.passes])
    with pytest.raises(VizoptError, match="no rule or pass named 'nothing'"):
        html.page(run, ["nothing"])
    with pytest.raises(VizoptError, match="for the result of `optimize`"):
        html.page(run.before, ["prune"])


def test_the_header_claims_no_saving_for_work_that_cannot_be_counted():
    def model(body):
        return parse(f"g (float[8,8] x) => (float[8,8] y) {{ {body} }}")

    squared = model("t = MatMul(x, x)  y = Relu(t)")
    assert "FLOPs" in slides.header(vizopt.diff(squared, model("y = Relu(x)")))
    assert "FLOPs" not in slides.header(vizopt.diff(squared, model("y = local.Fused(x)")))
