"""Both are extensions of the server that JupyterLab runs on."""

import pytest
from explorers import Shown
from hosting import address_of, problems_besides
from lab import Tab
from playwright.sync_api import expect


@pytest.fixture
def tab(browser):
    tab = Tab(browser)
    yield tab
    tab.close()


def expect_live_widgets(page):
    shown = Shown(page.locator(".vz-explorer"))
    shown.is_at(0)
    shown.control("Next").click()
    shown.is_at(1)
    shown.box("hoist_common_factor").uncheck()
    expect(shown(".vz-offered")).to_contain_text("hoist_common_factor")
    page.locator(".vz-board [name=index]").fill("2, 1:5")
    expect(page.locator(".vz-board [name=end]")).to_have_value("3, 5")
    expect(page.locator(".vz-still")).to_have_count(2)
    expect(page.locator(".vz-still:visible")).to_have_count(0)


def test_notebook_7(lab, tab):
    tab.page.goto(address_of(lab, "notebooks", "seven.ipynb"))
    tab.page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )
    assert tab.page.evaluate("jupyterapp.name") == "Jupyter Notebook"
    tab.page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => {})")
    expect_live_widgets(tab.page)
    assert problems_besides(tab, "reading 'schema'") == []  # Notebook raises it as it starts, before any cell runs


def test_voila(lab, tab):
    tab.page.goto(address_of(lab, "voila/render", "voila.ipynb"))
    expect_live_widgets(tab.page)
    # Voila's own page asks for icons and MathJax, which the tab refuses.
    assert problems_besides(tab, "(?i)^Request for .*(font-?awesome|mathjax)") == []
