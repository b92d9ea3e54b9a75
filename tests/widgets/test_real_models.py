"""The explorer can be read on a laptop, in a JupyterLab whose file browser is open: every stop of real models too."""

import re

import pytest
from explorers import explore
from huggingface_hub import hf_hub_download
from networks import frozen, llama
from playwright.sync_api import expect

SMALLEST_TEXT = 11
LEFT_OUT = re.compile(r"\d more (removed|added)")
"""Of the many readers of a value, which all change, a few may stand for the rest."""

MARKED_NODES = """player => [...player.querySelectorAll(".node.removed, .node.added, .node.changed")].map(node => {
    const [box, pane] = [node.querySelector(".box"), node.closest(".vz-pane")].map(e => e.getBoundingClientRect());
    const heights = [...node.querySelectorAll("text")].map(
        text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().d);
    return {
        name: node.dataset.node,
        outside: Math.max(pane.left - box.left, box.right - pane.right, pane.top - box.top, box.bottom - pane.bottom),
        text: Math.min(...heights),
    };
})"""

BROKEN_WORDS = """labels => labels.flatMap(label => {
    const texts = document.createTreeWalker(label, NodeFilter.SHOW_TEXT), range = new Range(), broken = [];
    while (texts.nextNode()) {
        for (const word of texts.currentNode.data.matchAll(/[a-z]+/g)) {
            range.setStart(texts.currentNode, word.index);
            range.setEnd(texts.currentNode, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(word[0]);
        }
    }
    return broken;
})"""
CUE = "([list, state]) => getComputedStyle(list, '::after').visibility === state"


def minilm(_):
    return repr(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def mobilenet_v2(folder):
    from keras.applications import MobileNetV2

    (folder / "mobilenet_v2.pb").write_bytes(frozen(MobileNetV2(weights=None)).SerializeToString())
    return "vizopt.load('mobilenet_v2.pb', outputs=['Identity'])"


def cached_llama(folder):
    (folder / "llama.onnx").write_bytes(llama().SerializeToString())
    return "'llama.onnx'"


@pytest.fixture
def laptop(lab):
    lab.page.evaluate("jupyterapp.shell.activateById('filebrowser')")
    expect(lab.page.locator("#filebrowser")).to_be_visible()
    assert lab.page.viewport_size == {"width": 1280, "height": 800}
    yield lab
    lab.page.evaluate("jupyterapp.shell.collapseLeft()")


@pytest.mark.parametrize(
    ("model", "layer", "most_stops"),
    [
        (minilm, "transformer layer ×6", 20),
        (mobilenet_v2, "inverted residual block ×", 25),
        (cached_llama, "transformer layer ×4", 20),
    ],
    ids=["minilm", "mobilenet_v2", "llama"],
)
def test_each_change_is_whole_and_legible_on_arrival(laptop, model, layer, most_stops):
    shown = explore(laptop, f"{model(laptop.folder)}, aggressive=True")
    expect(shown(".vz-before .node").filter(has_text=layer).first).to_be_attached()
    stops = laptop.value("sorted((each.shown.index + 1, each.shown.title) for each in e.run.story)")
    assert 3 <= len(stops) <= most_stops

    faults = []
    for number, (position, rule) in enumerate(stops, 1):
        shown.press("ArrowRight")
        shown.is_at(position)
        expect(shown(".vz-where")).to_contain_text(f"change {number} of {len(stops)}")
        marked = shown.player.evaluate(MARKED_NODES)
        assert marked, f"{rule} shows no change"
        faults += [(rule, node) for node in marked if node["outside"] > 0 or round(node["text"], 2) < SMALLEST_TEXT]
        faults += [(rule, note[0]) for note in LEFT_OUT.finditer(shown(".vz-stage").text_content())]
    assert faults == []
    laptop.do("e.close()")


def expect_scroll_cue(scrolling, state):
    scrolling.page.wait_for_function(CUE, arg=[scrolling.element_handle(), state])


def test_a_node_s_panel_is_whole_in_the_window_and_names_wrap_between_words(laptop):
    shown = explore(laptop, "vizopt.examples.convnet()")
    shown.root.get_by_role("button", name="idle rules").click()
    expect(shown.box("sink_transpose_past_reduction")).to_be_attached()
    assert shown(".vz-name").evaluate_all(BROKEN_WORDS) == []

    shown.node("block1/conv").click()
    expect(shown(".vz-histogram")).to_be_visible()
    shown(".vz-explorer").evaluate("explorer => explorer.scrollIntoView()")
    for part in (shown.root.get_by_text("Why not?"), shown(".vz-histogram"), shown.panel.locator("li").last):
        expect(part).to_be_in_viewport(ratio=0.99)
    expect(shown.panel).to_be_in_viewport(ratio=0.99)
    expect_scroll_cue(shown.panel, "hidden")

    shown.panel.get_by_text("source").first.click()
    expect_scroll_cue(shown.panel, "visible")
    shown.panel.evaluate("panel => panel.scrollTo(0, panel.scrollHeight)")
    expect_scroll_cue(shown.panel, "hidden")
