"""The teaching widgets, used with a mouse and a keyboard."""

import re

from playwright.sync_api import expect

SETUP = """
import vizopt
from vizopt import examples, ops, teach
x, a, b = (vizopt.placeholder(name, [2]) for name in "xab")
two_roads = vizopt.build(y=x * a + x * b, u=ops.Exp(x * a), v=ops.Exp(x * b))
"""
MARKUP = '<img src=x onerror="window.broken=1">'
IS_LEGIBLE_FROM_AFAR = "text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().d >= 20"


def show(lab, call):
    lab.do(SETUP)
    return lab.run(f"tool = {call}\ntool")


def button(cell, name):
    return cell.get_by_role("button", name=name)


def field(cell, name):
    return cell.get_by_label(name, exact=True)


def figure(cell, words):
    return cell.get_by_role("img", name=words)


def expect_my_score(cell, steps, ops):
    figures = cell.locator(".vz-score tr", has_text="You").locator("td:nth-child(-n+3)")
    expect(figures).to_have_text(["You", str(steps), str(ops)])


def numbers_on(cell, side, node):
    return cell.locator(f'.vz-{side} .node[data-node="{node}"] text').filter(has_text=re.compile(r"^\d+$"))


def test_by_hand(lab):
    cell = show(lab, "teach.by_hand(two_roads, only=['hoist_common_factor', 'merge_duplicates', 'prune'])")
    title = cell.locator(".vz-preview .vz-title")
    expect(cell).to_contain_text("3 possible moves")
    expect(cell).to_contain_text("The pipeline ends with 2 ops fewer")
    expect(button(cell, "Undo")).to_be_disabled()
    expect(still := cell.locator("img")).to_be_attached()
    expect(still).to_be_hidden()

    button(cell, "at mul_4").click()
    expect(cell.locator('.vz-before .node.removed[data-node="mul_4"]')).to_be_visible()
    assert lab.value("len(tool.run.steps)") == 0
    button(cell, "hoist_common_factor").click()
    expect(title).to_contain_text("hoist_common_factor")
    button(cell, "Apply").click()
    expect(title).to_contain_text("prune")
    lab.page.keyboard.press("Enter")
    expect(cell).to_contain_text("No rule applies any more")
    expect_my_score(cell, 2, 6)
    expect(button(cell, "Apply")).to_be_disabled()

    lab.page.keyboard.press("u")
    expect_my_score(cell, 1, 8)
    button(cell, "Start over").click()
    expect_my_score(cell, 0, 7)
    for key in ("ArrowDown", "Enter", "Enter", "Enter"):
        lab.page.keyboard.press(key)
    expect_my_score(cell, 3, 5)
    expect(cell).to_contain_text("as many ops as the pipeline")
    assert lab.value("[step.rule.name for step in tool.run.steps]") == ["merge_duplicates"] * 2 + ["prune"]
    lab.do("tool.undo()")
    expect_my_score(cell, 2, 7)


def test_by_hand_is_a_mode_of_the_explorer(lab):
    cell = show(lab, "vizopt.explore(examples.attention())")
    button(cell, "By hand").click()
    search = field(cell, "Find a rule or node")
    search.fill("no such thing")
    expect(cell).to_contain_text("No move has these words")
    expect(button(cell, "Export")).to_be_hidden()
    search.fill("fold_reshape_target value")
    expect(cell.locator(".vz-item")).to_have_text([re.compile("layer1/value/reshape")])
    button(cell, "Apply").click()
    expect(button(cell, "Undo")).to_be_enabled()
    button(cell, "Back to the pipeline").click()
    expect(button(cell, "Export")).to_be_visible()
    expect(cell.locator(".vz-board")).to_have_count(0)


def test_predict(lab):
    cell = show(lab, "teach.predict(examples.adjacent_transposes())")
    answer, cover = cell.locator(".vz-answer"), cell.locator(".vz-cover")
    expect(cover).to_be_visible()
    expect(cell.locator(".vz-board")).not_to_contain_text("cancel_transposes")
    expect(cell.locator(".vz-question")).to_have_css("color", answer.evaluate("text => getComputedStyle(text).color"))
    button(cell, "Hint").click()
    expect(cell.locator(".node.highlight")).to_have_attribute("data-node", "to_nchw")
    button(cell, "Reveal").click()
    expect(answer).to_contain_text("cancel_transposes")
    expect(cell.locator(".vz-before .node.removed")).to_have_count(2)
    expect(cover).to_have_count(0)

    button(cell, "Full screen").click()
    expect(cell.locator(".vz-board:fullscreen")).to_be_visible()
    expect(answer).to_have_css("font-size", "26px")
    lab.page.keyboard.press("Space")
    expect(cell.locator(".vz-question")).to_contain_text("2.")
    expect(cover).to_be_visible()
    for key in ("PageDown", "ArrowRight", "Enter", "Enter"):
        lab.page.keyboard.press(key)
    expect(answer).to_contain_text("from 3 ops to 1")
    expect(button(cell, "Next")).to_be_disabled()
    lab.page.keyboard.press("ArrowLeft")
    expect(cover).to_be_visible()
    button(cell, "Full screen").click()
    expect(cell.locator(".vz-board:fullscreen")).to_have_count(0)


def test_values_on_nodes(lab):
    cell = show(lab, "teach.predict(vizopt.build(y=x * a + x * b))")
    button(cell, "Reveal").click()
    expect(cell.locator(".vz-before .node.removed")).to_have_count(2)
    expect(numbers_on(cell, "before", "y")).to_have_count(0)
    field(cell, "values").check()
    expect(numbers_on(cell, "before", "y")).to_have_count(2)
    x, a, b = ([int(text) for text in numbers_on(cell, "before", name).all_text_contents()] for name in "xab")
    for side in ("before", "after"):
        expect(numbers_on(cell, side, "y")).to_have_text([str(x[i] * (a[i] + b[i])) for i in range(2)])

    button(cell, "Full screen").click()
    number = numbers_on(cell, "after", "y").first.element_handle()
    lab.page.wait_for_function(IS_LEGIBLE_FROM_AFAR, arg=number)
    button(cell, "Full screen").click()
    expect(cell.locator(".vz-board:fullscreen")).to_have_count(0)


def test_a_name_stays_text(lab):
    cell = show(lab, f"teach.by_hand(vizopt.build(y=ops.Relu(x.reshape(1, 2).T.T.named({MARKUP!r}))))")
    expect(cell.locator(".vz-list")).to_contain_text('broken=1">')
    expect(cell.locator(".vz-board img")).to_have_count(0)


def test_broadcasting(lab):
    cell = show(lab, "teach.broadcasting([8, 4, 5, 3], [5, 1])")
    expect(figure(cell, "4 axes become 3")).to_be_visible()
    field(cell, "fewer_dims").uncheck()
    expect(figure(cell, "axis by axis")).to_be_visible()
    assert lab.value("tool.plan.result_shape") == (8, 4, 5, 3)

    field(cell, "y").fill("4")
    expect(figure(cell, "At axis 3 the sizes 3 and 4 differ")).to_be_visible()
    for mistyped, message in (("4, -1", "'-1' is not a size"), (MARKUP, "'<img' is not a size")):
        field(cell, "x").fill(mistyped)
        expect(cell.get_by_role("status")).to_contain_text(message)
    field(cell, "x").clear()
    field(cell, "x").press_sequentially("batch, 2, 1")  # letters that are JupyterLab's shortcuts
    expect(figure(cell, "broadcast to [batch, 2, 4]")).to_contain_text("stretch to 4")
    expect(field(cell, "x")).to_have_value("batch, 2, 1")
    expect(cell.get_by_role("status")).to_be_hidden()


def test_slicing(lab):
    cell = show(lab, "teach.slicing([4, 6], 'x[1:, None, ::-2, ...]')")
    index, notice = field(cell, "index"), cell.get_by_role("status")
    expect(index).to_have_value("1:, None, ::-2, ...")
    expect(figure(cell, "takes [4, 6] to [3, 1, 3]")).to_be_visible()
    expect(field(cell, "ellipsis_mask")).to_have_value("8")

    index.fill("2, 1:5")
    expect(field(cell, "end")).to_have_value("3, 5")
    expect(field(cell, "shrink_axis_mask")).to_have_value("1")
    field(cell, "end_mask").fill("0b10")
    expect(index).to_have_value("2, 1:")
    field(cell, "shape").fill("3, 9")
    expect(figure(cell, "takes [3, 9] to [8]")).to_be_visible()

    field(cell, "begin_mask").fill("-1")
    expect(notice).to_contain_text("a mask is 0 or more")
    index.fill("1:,,")
    expect(notice).to_contain_text("not an index yet")
    index.fill("tool.close()")
    expect(notice).to_contain_text("'tool.close()' is not a whole number")
    expect(figure(cell, "takes [3, 9] to [8]")).to_be_visible()
    index.fill("..., None")
    expect(notice).to_be_hidden()
    assert lab.value("(tool.plan.final_shape, tool.plan.is_identity)") == ((3, 9, 1), True)


def test_gallery(lab):
    cell = show(lab, "teach.gallery()")
    search, card = cell.get_by_placeholder("Find a rule, an op"), cell.locator(".vz-rule-card")
    search.fill("trnaspose (")
    expect(card).to_contain_text("No rule has all of these words")
    search.fill("")
    field(cell, "Pass").select_option("transposes")
    expect(cell.locator(".vz-list h4")).to_have_text([re.compile("^transposes")])
    expect(card.locator(".vz-title b")).to_have_text("cancel_transposes")
    search.press("ArrowDown")
    expect(card.locator(".vz-title b")).to_have_text("cancel_transpose_chain")

    button(card.locator(".vz-example", has_text="branches"), "Open in the explorer").click()
    expect(cell.locator(".vz-explorer")).to_contain_text("the chain branches")
    expect(card).to_be_hidden()
    button(cell, "Back to cancel_transpose_chain").click()
    expect(card).to_be_visible()
    expect(cell.locator(".vz-explorer")).to_have_count(0)
