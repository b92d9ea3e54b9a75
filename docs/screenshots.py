"""Writes explorer.png, the README's picture, from a real JupyterLab: python docs/screenshots.py"""

import sys
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageOps
from playwright.sync_api import expect

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS.parent / "tests"))

from lab import chromium, jupyterlab  # noqa: E402

CELL = """import vizopt
explorer = vizopt.explore(vizopt.examples.convnet(blocks=6), aggressive=True)
explorer"""
RULE = "sink_transpose"


def main():
    window = {"viewport": {"width": 1280, "height": 800}, "device_scale_factor": 2}
    with TemporaryDirectory() as scratch, chromium() as browser, jupyterlab(browser, scratch, **window) as lab:
        cell = lab.run(CELL)
        lab.do(f"explorer.go(next(step for step in explorer.run.steps if step.rule.name == {RULE!r}))")
        expect(cell.locator(".vz-title")).to_contain_text(RULE)
        shot = cell.locator(".vz-explorer").screenshot(animations="disabled")
    ImageOps.expand(Image.open(BytesIO(shot)).convert("RGB"), 24, "white").save(DOCS / "explorer.png", optimize=True)


if __name__ == "__main__":
    main()
