"""A real JupyterLab and a real Chromium, both offline, for tests, benchmarks and screenshots.

    with chromium() as browser, jupyterlab(browser, folder) as lab:
        cell = lab.run("import vizopt; e = vizopt.explore(vizopt.examples.transpose_chain()); e")
        cell.get_by_role("checkbox", name="cancel_transpose_chain").check()
        expect(cell.locator(".vz-title")).to_contain_text("cancel_transpose_chain")
        assert lab.value("len(e.run.steps)") > 1

Wait with Playwright's `expect`, which retries, and never with a sleep.
"""

import ast
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

THROTTLE = int(os.environ.get("VIZOPT_THROTTLE", "1"))
"""Set it to run every browser test on a slow machine."""
PATIENCE = 120 * THROTTLE
"""Seconds. Nothing takes this long unless the machine is very busy."""

SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/docmanager-extension:plugin": {"autosave": False},
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
IMPATIENT = "[anywidget] Failed to initialize model."
"""anywidget raises this when a script takes two seconds to load. Our views go on working."""

expect.set_options(timeout=PATIENCE * 1000 / 2)


class Tab:
    """A page that reaches nothing but this machine, and remembers its errors."""

    def __init__(self, browser, **options):
        options = {"viewport": {"width": 1280, "height": 800}, **options}
        self.context = browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options)
        self.context.set_default_timeout(PATIENCE * 1000 / 2)
        self.page = self.context.new_page()
        self._problems = []
        self.context.route(lambda url: not url.startswith(("http://127.0.0.1:", "file:")), self._refuse)
        self.page.on("pageerror", self._note)
        self._devtools = self.context.new_cdp_session(self.page)
        self.throttle(THROTTLE)

    def throttle(self, times):
        """Makes the browser's CPU so many times slower."""
        self._devtools.send("Emulation.setCPUThrottlingRate", {"rate": times})

    def _note(self, error):
        if error.message != IMPATIENT:
            self._problems.append(f"Page error: {error.stack or error}")

    def _refuse(self, route):
        self._problems.append(f"Request for {route.request.url}")
        route.abort()

    def problems(self):
        """The page errors and outside requests since the last call."""
        found, self._problems = self._problems, []
        return found

    def close(self):
        self.context.close()


class Lab(Tab):
    """One open notebook, whose kernel works in `folder` and can import the modules in tests/."""

    def __init__(self, browser, address, folder, **options):
        super().__init__(browser, **options)
        self.folder = folder
        self.page.goto(address, timeout=PATIENCE * 1000)
        self.page.wait_for_function("window.jupyterapp", timeout=PATIENCE * 1000)
        self.page.evaluate("jupyterapp.restored.then(() => {})")
        self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def command(self, name, **arguments):
        """Runs one of JupyterLab's commands, such as "docmanager:save"."""
        self.page.evaluate("([n, a]) => jupyterapp.commands.execute(n, a).then(() => {})", [name, arguments])

    def open(self, name):
        """Opens a notebook in `folder`, empty unless it exists, and waits for its kernel."""
        path = self.folder / name
        if not path.exists():
            kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
            path.write_text(json.dumps({"cells": [], "metadata": kernel, "nbformat": 4, "nbformat_minor": 5}))
        self.command("docmanager:open", path=name)
        self.page.wait_for_function(
            """name => {
                const panel = jupyterapp.shell.currentWidget, kernel = panel?.sessionContext?.session?.kernel;
                return panel?.context?.path === name && kernel?.connectionStatus === "connected";
            }""",
            arg=name,
            timeout=PATIENCE * 1000,
        )
        self.value("None")

    def run(self, code):
        """Runs the code in a new cell, and gives the cell's output. Fails if the code raises."""
        index, errors = self.page.evaluate(
            """async code => {
                const notebook = jupyterapp.shell.currentWidget.content, shared = notebook.model.sharedModel;
                const index = shared.cells.length - (shared.cells.at(-1)?.getSource() === "" ? 1 : 0);
                shared.insertCell(index, {cell_type: "code", source: code, metadata: {trusted: true}});
                notebook.activeCellIndex = index;
                notebook.deselectAll();
                await jupyterapp.commands.execute("notebook:run-cell");
                return [index, notebook.model.cells.get(index).outputs.toJSON().filter(out => out.traceback)];
            }""",
            code,
        )
        assert not errors, "\n".join(errors[0]["traceback"])
        return self.output(index)

    def output(self, index):
        """The output of a cell of the current notebook."""
        cells = self.page.locator(f"#{self.page.evaluate('jupyterapp.shell.currentWidget.id')} .jp-Cell")
        return cells.nth(index).locator(".jp-Cell-outputArea")

    def value(self, expression, after=""):
        """Evaluates an expression in the kernel, after some statements. Its result must be a literal."""
        reply = self.page.evaluate(
            """async ([code, value]) => {
                const {kernel} = jupyterapp.shell.currentWidget.sessionContext.session;
                const request = {code, store_history: false, user_expressions: {value}};
                return (await kernel.requestExecute(request).done).content;
            }""",
            [after, f"repr(({expression}))"],
        )
        result = reply["user_expressions"]["value"] if reply["status"] == "ok" else reply
        assert result["status"] == "ok", "\n".join(result.get("traceback", [str(result)]))
        return ast.literal_eval(ast.literal_eval(result["data"]["text/plain"]))

    def do(self, statements):
        """Runs statements in the kernel, without a cell."""
        self.value("None", after=statements)

    def clear(self):
        """Deletes every cell. The kernel keeps its variables."""
        self.page.evaluate(
            """() => {
                const shared = jupyterapp.shell.currentWidget.content.model.sharedModel;
                shared.deleteCellRange(0, shared.cells.length);
            }"""
        )

    def theme(self, name):
        """ "light" or "dark"."""
        title = f"JupyterLab {name.title()}"
        self.command("apputils:change-theme", theme=title)
        self.page.wait_for_selector(f'body[data-jp-theme-name="{title}"]', state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")


@contextmanager
def chromium():
    """The Chromium or Chrome on PATH, or else the one that `playwright install chromium` fetched."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def serving(command, **options):
    """A server's process. It is asked to stop at the end, and then made to: Jupyter can lose the signal, if it is
    just starting or a kernel is."""
    with subprocess.Popen(command, **options) as server:
        try:
            yield server
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.communicate(timeout=PATIENCE / 8)
            server.kill()


@contextmanager
def jupyterlab(browser, scratch, **options):
    """Starts a server that keeps all its files in `scratch`. The options are those of a browser context."""
    scratch, token = Path(scratch), secrets.token_hex(16)
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    homes += ("JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR")
    folders = {name: scratch / name.lower() for name in (*homes, "notebooks")}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    for plugin, settings in SETTINGS.items():
        path = folders["JUPYTERLAB_SETTINGS_DIR"] / f"{plugin.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    search = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, **{name: str(folders[name]) for name in homes}}
    environment |= {"PYTHONPATH": search, "JUPYTER_TOKEN": token}
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
        "--LabApp.expose_app_in_browser=True",
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    log = scratch / "server.log"
    with (
        log.open("w") as stream,
        serving(command, cwd=folders["notebooks"], env=environment, stdout=stream, stderr=stream) as server,
    ):
        port = _port(server, folders["JUPYTER_RUNTIME_DIR"], log)
        lab = Lab(browser, f"http://127.0.0.1:{port}/lab?token={token}", folders["notebooks"], **options)
        lab.open("scratch.ipynb")
        yield lab
        lab.close()


def _port(server, runtime, log):
    """The server picks a free port, and writes it to a file."""
    deadline = time.monotonic() + PATIENCE
    while server.poll() is None and time.monotonic() < deadline:
        for path in runtime.glob("jpserver-*.json"):
            if (text := path.read_text()).rstrip().endswith("}"):
                return json.loads(text)["port"]
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
