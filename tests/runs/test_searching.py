"""A search finds what greedy rewriting misses, and gives an ordinary run."""

import pickle
from functools import cache, reduce
from itertools import pairwise
from random import Random

import pytest
from pictures import words

import vizopt
from vizopt import VizoptError, build, ops, placeholder, rewrite, search
from vizopt.rules.movement.transposes import cancel_transposes
from vizopt.searching.reversing import reversed_rules

a, b, c = vizopt.symbols("a b c")
ASSOCIATE = rewrite("associate", (a @ b) @ c, a @ (b @ c))
LAWS = [
    rewrite("factor", a * b + a * c, a * (b + c)),
    rewrite("associate_sums", (a + b) + c, a + (b + c)),
    rewrite("associate_factors", (a * b) * c, a * (b * c)),
]
SIX = (10, 10, 60, 20, 80, 40, 10)


def chain(sizes):
    return build(y=reduce(ops.MatMul, [placeholder(f"m{i}", sizes[i : i + 2]) for i in range(len(sizes) - 1)]))


@cache
def fewest_flops(sizes):
    """By the textbook's recurrence."""
    cuts = range(1, len(sizes) - 1)
    ways = [fewest_flops(sizes[: i + 1]) + fewest_flops(sizes[i:]) + 2 * sizes[0] * sizes[i] * sizes[-1] for i in cuts]
    return min(ways, default=0)


def polynomial(degree):
    x = power = placeholder("x", [100])
    total = placeholder("c0", []) + placeholder("c1", []) * x
    for n in range(2, degree + 1):
        total += placeholder(f"c{n}", []) * (power := power * x)
    return build(y=total)


@cache
def six():
    return search(chain(SIX), [ASSOCIATE], cost="flops")


def test_it_leaves_the_valley_in_which_greedy_stays():
    run = six()
    assert run.is_finished and "tried all 42 states" in str(run)  # the fifth Catalan number
    assert run.before.cost.flops > run.greedy.after.cost.flops > run.after.cost.flops == fewest_flops(SIX)
    costs = [vizopt.optimize(step.after, only=["prune"]).after.cost.flops for step in run.steps]
    assert any(later > earlier for earlier, later in pairwise([run.before.cost.flops, *costs]))


@pytest.mark.parametrize("seed", range(8))
def test_it_reaches_the_optimum_of_any_chain(seed):
    rng = Random(seed)
    sizes = tuple(rng.randint(1, 60) for _ in range(6))
    run = search(chain(sizes), ASSOCIATE, cost="flops")
    assert run.after.cost.flops == fewest_flops(sizes) <= run.greedy.after.cost.flops <= run.before.cost.flops


def test_it_finds_horners_scheme():
    run = search(polynomial(4), LAWS, cost="flops", seconds=600)
    assert (run.before.cost.flops, run.greedy.after.cost.flops, run.after.cost.flops) == (1100, 1100, 800)
    assert not run.is_finished and "budget ended after 1,000 states" in str(run)
    assert run.check().status == "passed"


def test_it_goes_from_right_to_left():
    u, v, w = placeholder("u", [1, 30]), placeholder("v", [30, 30]), placeholder("w", [30, 30])
    assert search(u @ (v @ w), [ASSOCIATE], cost="flops").steps[0].rule.name == "associate_reversed"


@pytest.mark.parametrize(
    "rule",
    [
        rewrite("loses_the_op", a * 1, a),
        rewrite("loses_a_symbol", a * b - a * b + c, c + c),
        rewrite("asks_about_the_root", -a - b, -(a + b), when=lambda root: root.kind is ops.Sub),
        cancel_transposes,
    ],
    ids=lambda rule: rule.name,
)
def test_what_is_not_reversed(rule):
    assert not reversed_rules(rule)


def test_a_condition_holds_in_both_directions():
    floats_only = rewrite("split", (a + b) / c, a / c + b / c, when=lambda c: c.is_float)
    for dtype, count in (("float32", 2), ("int32", 3)):
        x, y, z = (placeholder(name, [2], dtype) for name in "xyz")
        assert search(x / z + y / z, [floats_only]).after.ops.total() == count


@pytest.mark.parametrize("cost", ["bytes", "peak_bytes", lambda graph: graph.cost.at().bytes_moved / 7])
def test_other_costs(cost):
    u, v, w = placeholder("u", [50, 2]), placeholder("v", [2, 50]), placeholder("w", [50, 1])
    run = search(u @ v @ w, [ASSOCIATE], cost)
    assert run.after.cost.peak_bytes < run.before.cost.peak_bytes / 5


def test_built_in_rules_on_a_loaded_model(tmp_path):
    vizopt.examples.convnet(1).save(tmp_path / "m.onnx")
    run = search(tmp_path / "m.onnx", ["transposes", "layout", "weights"], states=200)
    assert run.after.ops.total() < run.before.ops.total() and run.check().status == "passed"


@pytest.mark.parametrize("budget", [{"states": 1}, {"states": 3}, {"seconds": 1e-9}])
def test_without_a_budget_it_is_no_worse_and_says_so(budget):
    run = search(chain(SIX), [ASSOCIATE], cost="flops", **budget)
    assert not run.is_finished and run.after.cost.flops <= run.before.cost.flops
    assert "Not finished" in str(run) and "Greedy" not in str(run)


def test_the_run_is_an_ordinary_one(tmp_path):
    run = pickle.loads(pickle.dumps(six()))
    assert [step.rule.name for step in run.steps] == [*["associate"] * 4, "prune"]
    assert "Greedy stops at 132 k" in words(run.draw().svg)
    explorer = vizopt.explore(run)
    assert explorer.run is run
    explorer.close()
    for suffix in ("svg", "png", "pdf"):
        run.tree.save(tmp_path / f"tree.{suffix}")
    shown = words((tmp_path / "tree.svg").read_text())
    assert all(text in shown for text in ("42 states", "greedy: 132 k", "best: 126 k", "associate"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rules": []}, "needs rules"),
        ({"rules": ["asociate"]}, "no rule or pass"),
        ({"cost": "flop"}, "Did you mean 'flops'"),
        ({"cost": lambda graph: graph.cost.flops}, "open sizes"),
        ({"cost": lambda graph: None}, "finite number"),
        ({"states": 0}, "above 0"),
        ({"seconds": "3"}, "is a number"),
        ({"rules": [vizopt.rewrite("faulty", a @ b, a @ b + 1, when=lambda a: 1 / 0)]}, "raised ZeroDivisionError"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(VizoptError, match=message):
        search(chain(("batch", 3, 4, 5)), **{"rules": [ASSOCIATE], **arguments})


def test_a_function_that_nothing_calls_any_more_costs_nothing(tmp_path):
    swish = vizopt.op("Swish", lambda x: ops.Neg(-x) * ops.Sigmoid(x))
    vizopt.build(y=swish(vizopt.placeholder("a", [4]))).save(tmp_path / "swish.onnx")
    run = vizopt.search(tmp_path / "swish.onnx", ["inline_call", rewrite("twice", ops.Neg(-a), a)])
    assert run.verdict.startswith("Ops: 5 -> 2.") and run.after.ops == {"Sigmoid": 1, "Mul": 1}


def test_the_order_of_the_ops_makes_another_state_for_the_peak():
    m, n, column = placeholder("m", [4, 4]), placeholder("n", [4, 4]), placeholder("column", [4, 1])
    runs = [search(total * (m @ n), LAWS[:1], cost="peak_bytes") for total in (m + column, column + m)]
    assert [(run.is_finished, run.after.cost.peak_bytes) for run in runs] == [(True, 208)] * 2
