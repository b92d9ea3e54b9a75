"""A quick sample of random graphs, and tests of the fuzzer itself. `tests/fuzz.py` makes long runs."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from random import Random

import numpy as np
import pytest
import runtimes  # noqa: F401  (quietens TensorFlow)
from fuzzing import running
from fuzzing.cases import FEATURES
from fuzzing.comparing import difference
from fuzzing.judging import outcome_of
from fuzzing.workers import supervised
from random_graphs import random_feeds, random_graph, random_options

import vizopt
from vizopt.check import inputs
from vizopt.check.steps import Judge, is_wrong
from vizopt.ops import Abs, Relu

FUZZ = Path(__file__).parents[1] / "fuzz.py"


@pytest.mark.parametrize(("framework", "count"), [("onnx", 350), ("tensorflow", 160)])
def test_random_graphs_keep_their_results(framework, count):
    command = [sys.executable, FUZZ, "--framework", framework, "--count", str(count)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    tally = {name: int(number) for name, number in re.findall(r"^ *(.+): (\d+)$", done.stdout, re.MULTILINE)}
    assert tally["Changed by the optimizer"] > count / 2
    assert tally["Rules that fired"] > 70
    assert [feature for feature in FEATURES[framework] if not tally[feature]] == []


def test_each_step_holds_in_numpy():
    """For what a runtime does not show: a lost ordering, and infinities."""
    styles = (inputs.NAN, inputs.ZEROS, inputs.INFINITE, inputs.SPREAD, inputs.ONES)
    for seed in range(300):
        graph = random_graph(Random(seed), control_edges=True)
        if graph and (feeds := random_feeds(graph, seed)):
            steps = vizopt.optimize(graph, **random_options(Random(seed))).steps
            shapes = {name: array.shape for name, array in feeds[0].items()}
            feed = inputs.generate(graph, shapes, styles[seed % len(styles)], np.random.default_rng(seed))
            wrong = [step for step, finding in zip(steps, Judge(steps).findings(feed)) if is_wrong(step, finding)]
            assert not wrong, f"seed {seed}"


@pytest.mark.parametrize("framework", FEATURES)
def test_the_runtime_catches_a_planted_rule_and_its_graph_is_shrunk(framework):
    x = vizopt.symbols("x")
    planted = [vizopt.rewrite("planted", Relu(x), Abs(x))]
    seed = next(seed for seed in range(100) if outcome_of(framework, seed, extra_rules=planted).culprit == "planted")
    whole, shrunk = (outcome_of(framework, seed, extra_rules=planted, report=True, shrink=s) for s in (False, True))
    assert shrunk.culprit == "planted"
    assert "Relu" in shrunk.report and len(shrunk.report) < len(whole.report)


def test_a_run_goes_on_after_a_crash_or_a_hang(monkeypatch):
    fates = [lambda: ["fine"], lambda: os._exit(3), lambda: time.sleep(60), lambda: ["fine"]]
    monkeypatch.setattr(running, "run", lambda framework, data, *_: fates[data[0]]())
    found = dict(supervised(lambda seed, run: run("", bytes([seed]), "", [], [{}]), range(4), patience=1))
    assert found == {0: ["fine"], 1: ["The process died with status 3."], 2: ["The process hung."], 3: ["fine"]}


def test_only_what_rounding_moves_may_differ():
    was, now = np.array([1.0, 2.0], "float32"), np.array([1.0, 3.0], "float32")
    assert difference(was, now, 0) == "at [1] was 2.0 and is 3.0"
    assert difference(was, now, 0, nudged=[was + 1e-6])
    assert not difference(was, now, 0, nudged=[now])
    assert difference(was, np.array([1.0, np.nan], "float32"), 0, nudged=[now])
