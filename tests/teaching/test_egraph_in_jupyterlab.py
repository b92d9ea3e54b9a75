"""The e-graph's widget, used with a mouse and a keyboard."""

from playwright.sync_api import expect

SETUP = """
import vizopt
from vizopt import ops, teach
x, y, z = vizopt.symbols("x y z")
k, m = vizopt.symbols("k m", constant=True)
a = vizopt.placeholder("a", [3])
cancelling = [vizopt.rewrite("regroup", (x * k) / m, x * (k / m)), "fold_self_quotient", "remove_unit_factor"]
"""
MARKUP = '<img src=x onerror="window.broken=1">'
IS_LEGIBLE = "text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().d >= 10"


def show(lab, call):
    lab.do(SETUP)
    return lab.run(f"tool = {call}\ntool")


def enodes(cell, css):
    return cell.locator(f".enode{css} > text:first-of-type")


def is_inside(inner, outer):
    small, large = inner.bounding_box(), outer.bounding_box()
    spans = (("x", "width"), ("y", "height"))
    return all(large[at] <= small[at] <= large[at] + large[size] - small[size] for at, size in spans)


def test_round_by_round(lab):
    cell = show(lab, "teach.egraph(vizopt.build(y=ops.Relu(a * 2 / 2)), cancelling)")
    heading, onwards = cell.locator(".vz-round"), cell.get_by_role("button", name="Next round")
    expect(heading).to_have_text("Round 0 of 3: 5 e-nodes in 5 e-classes")
    expect(cell.get_by_role("button", name="Back")).to_be_disabled()
    expect(still := cell.locator("img")).to_be_attached()
    expect(still).to_be_hidden()

    onwards.click()
    expect(enodes(cell, ".new")).to_have_text(["a * #4", "2 / 2"])
    expect(cell.locator(".vz-news")).to_have_text("New equalities: 1 by regroup. They take 2 new e-nodes.")
    lab.page.keyboard.press("ArrowRight")
    expect(enodes(cell, ".new")).to_have_text(["1"])
    lab.page.keyboard.press("End")
    expect(cell.locator(".vz-news")).to_contain_text("Saturated")
    expect(onwards).to_be_disabled()
    expect(enodes(cell, ".extracted")).to_have_text(["a", "Relu(a)"])
    expect(cell.locator(".vz-chain mark")).to_have_text(["a * (2 / 2)", "1", "a"])
    expect(cell.locator(".vz-by")).to_have_text(["by regroup", "by fold_self_quotient unsafe", "by remove_unit_factor"])

    merged = cell.locator('.eclass.merged[data-eclass="a"]')
    assert all(is_inside(cell.locator(f'[data-enode="{text}"]'), merged) for text in ("a", "#1 / 2", "a * 1"))
    assert not is_inside(cell.locator('[data-enode="a * 2"]'), merged)
    assert is_inside(cell.locator(".vz-pane > svg"), cell.locator(".vz-pane"))
    assert all(text.evaluate(IS_LEGIBLE) for text in cell.locator(".vz-pane text").filter(has_text="op").all())

    lab.page.keyboard.press("ArrowLeft")
    expect(heading).to_contain_text("Round 2")
    lab.do("tool.go(0)")
    expect(cell.locator(".enode")).to_have_count(5)


def test_counts_stand_in_for_a_picture_that_is_too_large(lab):
    rules = '[vizopt.rewrite("regroup", (x * y) / z, x * (y / z)), *cancelling[1:]]'
    cell = show(lab, f"teach.egraph(ops.Relu(a * 2 / 2), {rules})")
    cell.get_by_role("button", name="Last").click()
    expect(cell.locator(".vz-counts")).to_contain_text("too large to draw")
    expect(cell.locator(".vz-counts td:nth-child(3)")).to_have_text([str(size) for size in lab.value("tool.sizes")])
    expect(cell.locator(".vz-stage")).to_be_hidden()
    expect(cell.locator(".vz-news")).to_contain_text("Not saturated: it stopped at the limit of 10 rounds.")
    expect(cell.locator(".vz-chain mark").last).to_be_visible()
    lab.page.keyboard.press("Home")
    expect(cell.locator('[data-enode="a * 2"]')).to_be_visible()
    expect(cell.locator(".vz-counts")).to_be_hidden()


def test_a_name_stays_text(lab):
    graph = f"vizopt.build(**{{{MARKUP + '2'!r}: -(vizopt.placeholder({MARKUP!r}, [2]) * 1)}})"
    cell = show(lab, f"teach.egraph({graph}, ['arithmetic_optimizer'], rounds=1)")
    cell.get_by_role("button", name="Last").click()
    expect(cell.locator(".vz-chain mark")).to_have_text([MARKUP])
    cell.get_by_text("rules left out").click()
    expect(cell.locator("details p").first).to_be_visible()
    expect(cell.locator(".vz-board img")).to_have_count(0)
    assert lab.page.evaluate("window.broken") is None
