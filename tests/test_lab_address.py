"""`vizopt lab --no-browser` prints an address that leads to the notebook."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import closing, contextmanager

from lab import Tab, serving
from playwright.sync_api import expect

from vizopt import examples

OFFLINE = {
    "news_url": None,
    "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    "extension_manager": "readonly",
}


@contextmanager
def printed_address(folder, *arguments):
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    (folder / "jupyter_server_config.json").write_text(json.dumps({"LabApp": OFFLINE}))
    environment = {**os.environ, **dict.fromkeys(homes, str(folder))}
    environment.pop("JUPYTER_TOKEN", None)  # Jupyter prints only a token of its own making
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "vizopt", "lab", *arguments, "--no-browser", "--allow-root", f"--port={port}"]
    with serving(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as server:
        yield next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+token=\w+", line)))


def test_the_address_opens_the_tour(browser, tmp_path):
    with printed_address(tmp_path) as address, closing(Tab(browser)) as tab:
        assert "/lab/tree/1-tour.ipynb?token=" in address
        tab.page.goto(address)
        expect(tab.page.locator(".jp-Cell").first).to_contain_text("A tour")
        expect(tab.page.get_by_text("| Idle")).to_be_visible()


def test_the_address_opens_a_model_s_notebook(browser, tmp_path):
    examples.identities().save(tmp_path / "my net #1.onnx")
    with printed_address(tmp_path, "my net #1.onnx") as address, closing(Tab(browser)) as tab:
        tab.page.goto(address)
        expect(tab.page.locator(".jp-Cell").first).to_contain_text("my net #1.onnx")
        expect(tab.page.get_by_text("| Idle")).to_be_visible()
