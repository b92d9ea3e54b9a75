"""marimo refuses ipywidgets, so it gets what needs no kernel."""

import os
import re
import subprocess
import sys

import pytest
from explorers import Shown
from lab import Tab, serving
from playwright.sync_api import expect

NOTEBOOK = """
import marimo

app = marimo.App()

@app.cell
def _():
    import vizopt
    vizopt.explore(vizopt.examples.adjacent_transposes())
    return

@app.cell
def _():
    from vizopt import teach
    teach.slicing()
    return
"""


@pytest.fixture
def address(tmp_path):
    (tmp_path / "notebook.py").write_text(NOTEBOOK)
    homes = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"), str(tmp_path))
    environment = {**os.environ, **homes, "MARIMO_SKIP_UPDATE_CHECK": "1", "PYTHONUNBUFFERED": "1"}
    command = [sys.executable, "-m", "marimo", "run", "notebook.py", "--headless", "--host=127.0.0.1", "--token"]
    with serving(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True) as server:
        url = next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
        yield url.replace("localhost", "127.0.0.1")


def test_the_explorer_is_a_player_and_a_teaching_tool_a_picture(browser, address):
    tab = Tab(browser)
    tab.page.goto(address)
    shown = Shown(tab.page.frame_locator("iframe[title=vizopt]").locator("body"))
    shown.is_at(0)
    shown.press("ArrowRight")
    expect(shown.title).to_contain_text("cancel_transposes")
    picture = tab.page.get_by_alt_text("Slicing")
    expect(picture).to_be_visible()
    expect(picture).not_to_have_js_property("naturalWidth", 0)
    assert tab.problems() == []
    tab.close()
