"""Graphs on which a tempting rewrite is wrong. `cases.json` says what the temptation is."""

import json

import numpy as np
import pytest
import runtimes

import vizopt

FOLDER = runtimes.GRAPHS / "traps"
CASES = json.loads((FOLDER / "cases.json").read_text(encoding="utf-8"))


def array(spec):
    values = [float(value) if isinstance(value, str) else value for value in spec["values"]]
    return np.array(values, spec["dtype"]).reshape(spec["shape"])


@pytest.mark.parametrize("aggressive", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_no_result_changes(name, aggressive, tmp_path):
    case, is_onnx = CASES[name], name.endswith(".onnxtxt")
    run = vizopt.optimize(
        vizopt.load(FOLDER / name, outputs=None if is_onnx else case["outputs"]), aggressive=aggressive
    )
    assert run.error is None
    again = vizopt.optimize(run.after, aggressive=aggressive)  # it has its own allowance for growth
    assert not again.steps or again.after.cost.weight_bytes > run.after.cost.weight_bytes + 100_000
    target = tmp_path / ("out.onnx" if is_onnx else "out.pb")
    run.after.save(target)
    assert target.stat().st_size <= case.get("max_bytes", 10_000)
    for specs in case["feeds"]:
        feed = {key: array(spec) for key, spec in specs.items()}
        results = (runtimes.run(path, case["outputs"], feed) for path in (FOLDER / name, target))
        runtimes.assert_same(*results, atol=1e-6)
