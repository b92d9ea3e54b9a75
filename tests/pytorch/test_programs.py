"""Loading, looking at, checking and saving PyTorch's models."""

import copy
import pickle
import sys
import zipfile
from importlib.util import find_spec

import numpy as np
import pytest
from hosting import require
from pictures import words
from torch_programs import Encoder, assert_behaves_like, jittered, module_of, optimized, torch

import vizopt
from vizopt import VizoptError, ops
from vizopt.cli import main

Dim = torch.export.Dim
IDS = [(torch.arange(count).reshape(shape) % 50,) for count, shape in ((10, (2, 5)), (21, (3, 7)), (1, (1, 1)))]
OPEN = ({0: Dim("batch"), 1: Dim("length")},)


@pytest.fixture(scope="module")
def encoder():
    torch.manual_seed(0)
    return jittered(Encoder())


@pytest.fixture(scope="module")
def run(encoder):
    return optimized(encoder, *IDS, dynamic_shapes=OPEN, rtol=1e-4, atol=1e-4)


def test_nodes_have_atens_names_and_the_same_rules_run(run):
    assert (run.before.ops["linear"], run.after.ops["linear"]) == (18, 12)
    assert {"merge_projections", "fuse_attention"} <= {step.rule.name for step in run.steps}
    assert not {"clone", "div", "sym_size"} & run.after.ops.keys()
    assert list(run.after.outputs) == ["hidden"] and "for inference" in run.before.notes[0]


def test_blocks_come_from_the_modules(run):
    for graph in (run.before, run.after):
        (layers,) = (block for block in graph.blocks if len(block.copies) == 3)
        assert {"attention", "layer norm", "feed-forward"} <= {block.name for block in layers.repeats[0].blocks}
    assert "×3" in words(run.draw().svg)


def test_a_fused_attention_and_silu_are_recognized():
    def forward(self, x):
        q, k, v = (f(x).unflatten(2, (2, 4)).transpose(1, 2) for f in self.heads)
        x = x + self.out(torch.nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.mlp(x)

    nn = torch.nn
    mlp = nn.Sequential(nn.Linear(8, 9), nn.SiLU(), nn.Linear(9, 8))
    layer = module_of(forward, heads=nn.ModuleList(nn.Linear(8, 8) for _ in range(3)), out=nn.Linear(8, 8), mlp=mlp)
    net = nn.Sequential(*(copy.deepcopy(layer) for _ in range(3)))
    (block,) = vizopt.load(net, example_inputs=torch.ones(1, 5, 8)).blocks
    assert block.name == "transformer layer" and len(block.copies) == 3


def test_a_node_knows_its_line_after_rewrites_and_after_saving(run):
    split = next(node for node in run.after if node.kind is ops.Split)
    line = vizopt.explore(run).select(split.name).line
    assert line.file.endswith("torch_programs.py") and "q, k, v = " in line.text
    again = vizopt.load(run.after.to_model())
    assert line in {again.dialect.line_of(node) for node in again}
    assert any(len(block.copies) == 3 for block in again.blocks)


def test_a_check_runs_in_pytorch(run):
    report = run.check()
    assert report.status == "passed" and "in PyTorch" in str(report) and "default settings" not in str(report)
    assert run.check({"ids": IDS[1][0]}).status == "passed"


def test_a_wrong_rule_is_caught(run):
    x = vizopt.symbols("x")
    report = vizopt.optimize(run.before, only=[vizopt.rewrite("no_gelu", ops.Gelu(x), x)]).check()
    assert report.status == "wrong" and report.first_bad.rule.name == "no_gelu"


def test_a_diff_names_the_damaged_weight(encoder, run):
    broken = copy.deepcopy(encoder)
    broken.layers[1].up.weight.data *= 2
    report = vizopt.diff(run.before, vizopt.load(broken, example_inputs=IDS[0], dynamic_shapes=OPEN)).check()
    assert report.status == "wrong" and report.fault.constants == ("layers.1.up.weight",)


def test_a_run_pickles(encoder, run):
    again = pickle.loads(pickle.dumps(run))
    assert_behaves_like(encoder, again.after.to_model().module(), IDS[:1], rtol=1e-4, atol=1e-4)


def test_a_file_goes_through_the_command_line(encoder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    torch.export.save(torch.export.export(encoder, IDS[0], dynamic_shapes=OPEN), "net.pt2")
    assert main(["optimize", "net.pt2", "--trusted", "--aggressive", "--strict", "-o", "small.pt2"]) == 0
    result = torch.export.load("small.pt2")
    assert_behaves_like(encoder, result.module(), IDS, rtol=1e-4, atol=1e-4)
    assert "embed.weight" in result.state_dict
    assert main(["diff", "net.pt2", "small.pt2", "--trusted"]) == 0
    assert main(["optimize", "net.pt2", "--trusted", "-o", "small.onnx"]) == 1
    assert "does not convert" in capsys.readouterr().err


class Marker:
    def __reduce__(self):
        return exec, ("import sys; sys.vizopt_has_run_a_file = True",)


def test_a_file_is_not_read_unless_it_is_trusted(encoder, tmp_path, capsys):
    torch.export.save(torch.export.export(encoder, IDS[0]), tmp_path / "plain.pt2")
    with zipfile.ZipFile(tmp_path / "plain.pt2") as plain, zipfile.ZipFile(path := tmp_path / "odd.pt2", "w") as odd:
        for name in plain.namelist():
            odd.writestr(name, pickle.dumps(Marker()) if "sample_inputs" in name else plain.read(name))
    for command in (["optimize", path], ["draw", path, "-o", tmp_path / "a.svg"], ["diff", path, path], ["lab", path]):
        assert main([*map(str, command)]) == 1
        assert "can run code" in capsys.readouterr().err
    assert not hasattr(sys, "vizopt_has_run_a_file")


def test_files_that_are_something_else(encoder, tmp_path):
    torch.save(encoder.state_dict(), tmp_path / "weights.pt2")
    (tmp_path / "short.pt2").write_bytes((tmp_path / "weights.pt2").read_bytes()[:999])
    for name, message in (("weights", "must come from torch.export.save"), ("short", "cut short")):
        with pytest.raises(VizoptError, match=message):
            vizopt.load(tmp_path / f"{name}.pt2", trusted=True)


def test_a_module_that_cannot_be_exported_is_told_its_line(capfd):
    def forward(self, x):
        if x.sum() > 0:
            return x
        return -x

    with pytest.raises(
        VizoptError, match=r"(?s)data-dependent.*test_programs.py, line \d+: if x.sum\(\) > 0:"
    ) as caught:
        vizopt.load(module_of(forward), example_inputs=torch.ones(2))
    assert len(str(caught.value)) < 700 and capfd.readouterr() == ("", "")


def test_mistakes(encoder):
    with pytest.raises(VizoptError, match="Give `example_inputs`"):
        vizopt.explore(encoder)
    with pytest.raises(VizoptError, match=r"are for a torch\.nn\.Module"):
        vizopt.load(vizopt.examples.convnet().to_model(), example_inputs=IDS[0])
    with pytest.raises(VizoptError, match=r"is on meta. Move"):
        vizopt.load(torch.nn.Linear(2, 2, device="meta"), example_inputs=torch.ones(2, device="meta"))


def test_cutting_and_pinning(encoder):
    options = {"example_inputs": IDS[0], "dynamic_shapes": OPEN}
    middle = vizopt.load(encoder, **options, outputs="layer_norm", shapes={"batch": 3}).to_model().module()
    with torch.no_grad():
        x, layer = encoder.embed(*IDS[1]), encoder.layers[0]
        torch.testing.assert_close(middle(*IDS[1]), layer.norm(x + layer.attention(x)))
    tail = vizopt.load(module_of(lambda self, x: x.exp().sin()), example_inputs=x, inputs="exp").to_model().module()
    torch.testing.assert_close(tail(x), x.sin())


def test_no_input_stays_just_to_be_measured():
    module = module_of(lambda self, x: x.relu().reshape(x.shape[0], 2, 2))
    graph = vizopt.load(module, example_inputs=torch.ones(3, 4), dynamic_shapes=[{0: Dim("batch")}], inputs="relu")
    assert graph.inputs == ("relu",) and graph.to_model().module()(torch.ones(5, 4)).shape == (5, 2, 2)


def test_an_empty_weight_is_saved(tmp_path):
    module = module_of(lambda self, x: torch.cat([torch.tensor([]), x]))
    vizopt.optimize(vizopt.load(module, example_inputs=torch.ones(2, 3))).after.save(tmp_path / "net.pt2")
    assert torch.export.load(tmp_path / "net.pt2").module()(torch.ones(2, 3)).shape == (2, 3)


def test_a_check_tries_the_sizes_of_the_example():
    module, shapes = module_of(lambda self, x: torch.pixel_unshuffle(x, 8).relu() * 1), [{2: Dim.AUTO, 3: Dim.AUTO}]
    graph = vizopt.load(module, example_inputs=torch.ones(1, 1, 16, 24), dynamic_shapes=shapes)
    assert vizopt.optimize(graph).check().status == "passed"


def test_a_graph_from_python_is_saved_as_a_program(tmp_path):
    graph = vizopt.examples.convnet()
    graph.save(tmp_path / "net.pt2")
    image = np.random.default_rng(0).normal(size=(3, 16, 16, 3)).astype(np.float32)
    got = torch.export.load(tmp_path / "net.pt2").module()(torch.from_numpy(image))
    np.testing.assert_allclose(got, *graph.evaluate(image=image).values(), rtol=1e-4, atol=1e-5)


def test_an_onnx_program_loads_as_onnx():
    require(find_spec("onnxscript"), "onnxscript")
    program = torch.onnx.export(torch.nn.Linear(2, 2).eval(), (torch.ones(1, 2),), dynamo=True, verbose=False)
    assert vizopt.load(program).ops == {"Gemm": 1}


def test_stepping_through_a_module_in_a_notebook(lab):
    from playwright.sync_api import expect

    lab.page.evaluate("jupyterapp.shell.expandLeft()")
    cell = lab.run(
        "import torch, vizopt\n"
        "class Net(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        return x.permute(1, 2, 0).permute(1, 2, 0).relu() * 1\n"
        "explorer = vizopt.explore(Net(), example_inputs=torch.ones(2, 3, 4))\n"
        "explorer"
    )
    expect(cell.locator(".vz-explorer")).to_contain_text("4 → 2")
    cell.locator(".vz-player").press("ArrowRight")
    expect(cell.locator(".vz-title")).to_contain_text("compose_transposes")
    cell.locator(".vz-explorer svg").last.get_by_text("permute", exact=True).first.click()
    expect(cell.locator(".vz-source-line")).to_contain_text("a cell, line 4 return x.permute(1, 2, 0)")
    lab.page.evaluate("jupyterapp.shell.collapseLeft()")


def test_a_batch_norm_has_a_name_that_can_be_read():
    layers = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.BatchNorm1d(3)).eval()
    graph = vizopt.load(layers, example_inputs=(torch.ones(2, 3),))
    shown = words(graph.draw().svg)
    assert {"batch_norm", "batch_norm_1"} <= graph.nodes.keys() and "BatchNorm" in shown
    assert "legit" not in shown and "output output" not in shown
