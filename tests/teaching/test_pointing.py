"""Where a click on a teaching widget leaves the keys and the window."""

from playwright.sync_api import expect

BY_HAND = """
import vizopt
x = vizopt.placeholder("x", [2])
tool = vizopt.teach.by_hand(vizopt.build(y=vizopt.ops.Exp(vizopt.ops.Sin(x * 1) * 1) * 1))
tool
"""


def button(cell, name):
    return cell.get_by_role("button", name=name)


def expect_steps(cell, count):
    expect(cell.locator(".vz-score tr", has_text="You").locator("td").nth(1)).to_have_text(str(count))


def test_enter_applies_after_a_click_on_undo_and_undoes_after_a_tab_to_it(lab):
    cell = lab.run(BY_HAND)
    lab.do("tool.apply(tool.moves[0]); tool.apply(tool.moves[0])")
    expect_steps(cell, 2)
    button(cell, "Undo").click()
    expect_steps(cell, 1)
    lab.page.keyboard.press("Enter")
    assert lab.value("len(tool.run.steps)") == 2
    expect_steps(cell, 2)

    button(cell, "Apply").press("Tab")
    lab.page.keyboard.press("Enter")
    expect_steps(cell, 1)


def test_a_double_click_applies_one_move(lab):
    cell = lab.run(BY_HAND)
    button(cell, "Apply").dblclick()
    assert lab.value("len(tool.run.steps)") == 1


def test_a_double_click_does_not_skip_the_answer(lab):
    cell = lab.run("import vizopt; vizopt.teach.predict(vizopt.examples.adjacent_transposes())")
    button(cell, "Reveal").dblclick()
    lab.value("None")  # the kernel has now answered the clicks
    expect(cell.locator(".vz-answer")).to_contain_text("cancel_transposes")


def test_the_gallery_opens_the_explorer_in_the_window(lab):
    cell = lab.run("import vizopt; vizopt.teach.gallery('cancel_transpose_chain')")
    lab.run("print('a long notebook\\n' * 150)")
    last = button(cell, "Open in the explorer").last
    last.evaluate("button => button.scrollIntoView({block: 'center'})")
    expect(cell.locator(".vz-title")).not_to_be_in_viewport()
    last.click()
    expect(cell.locator(".vz-explorer .node").first).to_be_visible()
    expect(button(cell, "← Back to")).to_be_in_viewport(ratio=0.9)
    expect(cell.locator(".vz-explorer .vz-stage")).to_be_in_viewport(ratio=0.5)
    lab.page.keyboard.press("Enter")
    expect(cell.locator(".vz-title")).to_be_in_viewport()
    expect(cell.locator(".vz-explorer")).to_have_count(0)
