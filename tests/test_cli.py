import json
import subprocess
import sys

import nbformat
import pytest

import vizopt
from vizopt import examples, ops
from vizopt.cli import main
from vizopt.lab import prepare, shipped_notebooks


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples.convnet().save("net.onnx")
    return tmp_path


def test_optimize_prints_groups_and_costs_and_saves(capsys):
    assert main(["optimize", "net.onnx", "-o", "small.onnx", "--aggressive"]) == 0
    text = capsys.readouterr().out
    assert "transpose sunk through Relu x2" in text
    assert "FLOPs" in text
    assert vizopt.load("small.onnx").ops["Transpose"] == 1


def test_the_flags_are_the_options_of_optimize_and_load(capsys):
    flags = (
        "--only sink_transpose,prune --only cancel_transposes --disable prune --shapes batch=4 --outputs block2/conv"
    )
    assert main(["optimize", "net.onnx", "--json", *flags.split()]) == 0
    printed = json.loads(capsys.readouterr().out)
    graph = vizopt.load("net.onnx", outputs=["block2/conv"], shapes={"batch": 4})
    run = vizopt.optimize(graph, only=["sink_transpose", "cancel_transposes"])
    assert {change["rule"] for change in printed["changes"]} == {"sink_transpose", "cancel_transposes"}
    assert (printed["steps"], printed["before"]["flops"]) == (len(run.steps), graph.cost.flops)


def test_a_failed_check_writes_no_model(folder, capsys):
    vizopt.build(y=ops.Relu(vizopt.placeholder("x", [3]) * 0)).save("zero.onnx")
    assert main(["optimize", "zero.onnx", "-o", "good.onnx", "--check"]) == 0
    assert main(["optimize", "zero.onnx", "-o", "bad.onnx", "--check", "--enable", "unsafe"]) == 1
    assert "no model was written" in capsys.readouterr().err
    assert {path.name for path in folder.iterdir()} == {"net.onnx", "zero.onnx", "good.onnx"}


def test_draw_diff_and_html(folder, capsys):
    assert main(["draw", "net.onnx", "-o", "net.svg", "--around", "block1/conv", "--theme", "dark"]) == 0
    assert main(["optimize", "net.onnx", "-o", "small.onnx", "--aggressive", "--html", "run.html"]) == 0
    assert main(["diff", "net.onnx", "small.onnx", "--check", "-o", "diff.png"]) == 0
    assert "net.onnx -> small.onnx" in capsys.readouterr().out
    assert "Conv" in (folder / "net.svg").read_text(encoding="utf-8")
    assert "sink_transpose" in (folder / "run.html").read_text(encoding="utf-8")
    assert (folder / "diff.png").read_bytes().startswith(b"\x89PNG")


def test_rules(capsys):
    assert main(["rules", "transposes"]) == 0
    text = capsys.readouterr().out
    assert "cancel_transpose_chain (exact, aggressive)" in text
    assert "hoist" not in text


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("optimize missing.onnx", "missing.onnx: No such file"),
        ("optimize net.onnx --enable cancel_transpose", "Did you mean 'cancel_transposes'"),
        ("optimize net.onnx --outputs logit", "Did you mean 'logits'"),
        ("optimize net.onnx -o net.pb", "does not convert"),
        ("draw net.onnx -o net.jpg", "suffix is one of"),
        ("lab missing.onnx", "No such file"),
    ],
)
def test_a_mistake_is_one_line_on_stderr(command, message):
    result = subprocess.run([sys.executable, "-m", "vizopt", *command.split()], capture_output=True, text=True)
    assert result.returncode == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_lab_copies_the_notebooks_and_never_overwrites_an_edit(folder):
    tour = prepare(folder / "mine")
    assert sorted(path.name for path in tour.parent.iterdir()) == [path.name for path in shipped_notebooks()]
    tour.write_text("my notes")
    assert prepare(folder / "mine").read_text() == "my notes"


def test_lab_on_a_model_with_an_awkward_name(folder):
    (folder / "other").mkdir()
    models = [folder / 'it\'s "net".onnx', folder / "other" / 'it\'s "net".onnx']
    for model in models:
        examples.identities().save(model)
    notebooks = [prepare(folder / "mine", model) for model in (*models, models[0])]
    assert notebooks[0] == notebooks[2] != notebooks[1]
    names = {}
    exec(nbformat.read(notebooks[0], as_version=4).cells[0].source, names)
    assert names["explorer"].run.before.name == models[0].name
