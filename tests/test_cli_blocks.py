"""`vizopt draw --depth` and `--block`."""

from pathlib import Path

import pytest

import vizopt
from vizopt.cli import main

DRAW = ["draw", "net.onnx", "-o", "net.svg"]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vizopt.examples.convnet(blocks=12).save("net.onnx")


@pytest.mark.parametrize("options", [{"depth": 2}, {"block": "block3"}, {"block": "conv", "depth": 2}], ids=str)
def test_they_are_the_options_of_draw(options):
    assert main([*DRAW, *(f"--{name}={value}" for name, value in options.items())]) == 0
    graph = vizopt.load("net.onnx")
    assert Path("net.svg").read_text(encoding="utf-8") == graph.draw(**options).svg != graph.draw().svg


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--depth 0", "1 or more"),
        ("--block nothing", "has no block 'nothing'"),
        ("--depth 1 --around block1/conv", "neither --depth nor --block"),
    ],
)
def test_a_mistake_gets_one_message(flags, message, capsys):
    assert main([*DRAW, *flags.split()]) == 1
    assert message in capsys.readouterr().err and not Path("net.svg").exists()
