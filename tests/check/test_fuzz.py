"""A quick batch of random graphs. `tests/fuzz.py` makes long runs."""

import pytest
from fuzz import Fuzzer, described

from vizopt import rewrite, symbols
from vizopt.ops import Abs, Relu

FRAMEWORKS = ["onnx", "tensorflow"]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_random_graphs_keep_their_results(framework):
    fuzzer = Fuzzer(framework)
    tally = fuzzer.fuzz(400, seed=0)
    assert not tally.failures and not tally.crashes, "\n".join(described(fuzzer, tally))
    assert tally.rewritten > 250
    assert len(tally.fired) > 70


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_runtime_catches_a_planted_rule_and_its_graph_is_shrunk(framework):
    x = symbols("x")
    fuzzer = Fuzzer(framework, [rewrite("planted", Relu(x), Abs(x))])
    caught = [case for case in fuzzer.fuzz(60, seed=0).failures if case.culprit == "planted"]
    assert caught
    assert min(fuzzer.shrunk(case).neutral.ops.total() for case in caught[:3]) <= 2
