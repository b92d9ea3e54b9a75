"""The arithmetic rules keep their promises on awkward values, work together, and the unsafe ones fail as they say."""

import random
from functools import partial

import numpy as np
import pytest
import runtimes
from graphtools import feed, structure
from onnx_models import parse

import vizopt
from vizopt import ops
from vizopt.builder.building import input_of, translate
from vizopt.engine.rule import Example
from vizopt.formats.onnx import ONNX
from vizopt.formats.tensorflow import TENSORFLOW
from vizopt.ir.types import Type, f32, i32
from vizopt.rules.arithmetic import functions, identities, logic, products, reductions, sums, unsafe
from vizopt.runs.examples import graph_of, run_alone

SAFE = [rule for each in (identities, sums, products, logic, functions, reductions) for rule in each.RULES]
UNSAFE = {rule.name: rule for rule in unsafe.RULES}
INF, NAN = np.inf, np.nan
x, y, z, c = vizopt.symbols("x y z c")


def graph(term, inputs=Example.inputs):
    return graph_of(Example(term, inputs=inputs))


def awkward(model, seed):
    rng, arrays = np.random.default_rng(seed), feed(model)
    for name, array in arrays.items():
        if array.dtype.kind == "f":
            arrays[name] = rng.choice([0, 1, -1, 0.3, -2.5, 7, 3e38, INF, -INF, NAN], array.shape).astype(array.dtype)
        elif array.dtype.kind == "i":
            limits = np.iinfo(array.dtype)
            arrays[name] = rng.choice([0, 1, -1, 5, limits.min, limits.max], array.shape).astype(array.dtype)
        else:
            arrays[name] = rng.random(array.shape) < 0.5
    return arrays


@pytest.mark.parametrize("rule", [rule for rule in SAFE if rule.numerics == "exact"], ids=lambda rule: rule.name)
def test_an_exact_rule_is_exact_on_awkward_values(rule):
    for example in rule.examples:
        run = run_alone(rule, graph_of(example))
        for seed in range(10 if run.steps else 0):
            inputs = awkward(run.before, seed)
            runtimes.assert_same(run.before.evaluate(inputs).values(), run.after.evaluate(inputs).values(), 0, 0)


mean = partial(ops.ReduceMean, axes=[-1], keepdims=True)
d = x - mean(x)
BREAKS = {
    "simplify_variance": (mean(ops.Square(d)) - ops.Square(mean(d)), [900000.1] * 3, None),
    "fold_zero_product": (x * 0, [INF], None),
    "fold_zero_quotient": (0 / x, [0], None),
    "fold_self_difference": (x - x, [INF], None),
    "fold_self_quotient": (x / x, [0], None),
    "cancel_added_term": ((x + y) - y, [1], [1e8]),
    "drop_nan_guard": (ops.Where(ops.IsNaN(x), y, x), [NAN], [1]),
    "cancel_exp_of_log": (ops.Exp(ops.Log(x)), [-1], None),
    "cancel_log_of_exp": (ops.Log(ops.Exp(x)), [-200], None),
    "cancel_squared_root": (ops.Square(ops.Sqrt(x)), [-1], None),
    "assume_square_root": (x ** np.float32([0.5, 0.5]), [-INF, -INF], None),
    "fuse_log_softmax": (ops.Log(ops.Softmax(x)), [0, -200], None),
    "invert_comparison": (~(x < y), [NAN], [1]),
    "regroup_constants": (ops.Log((1 - x) + 1e-8), [1], None),
    "search_before_monotone": (ops.ArgMax(ops.Sigmoid(x)), [20, 30], None),
}


@pytest.mark.parametrize("name", UNSAFE)
def test_an_unsafe_rule_breaks_on_the_input_that_it_names_and_only_when_enabled(name):
    term, *values = BREAKS[name]
    model = graph(term, f32(len(values[0])))
    inputs = {symbol: np.float32(value) for symbol, value in zip("xy", values) if value}
    wanted = model.evaluate(inputs).values()
    runtimes.assert_same(wanted, vizopt.optimize(model, aggressive=True).after.evaluate(inputs).values())
    broken = vizopt.optimize(model, enable=[name]).after.evaluate(inputs).values()
    with pytest.raises(AssertionError):
        runtimes.assert_same(wanted, broken)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (x * y + x * z + x * c, x * ops.Add(y, z, c, broadcasts=False)),
        ((x + x) + x, x * 3),
        (1 / ops.Sqrt(x), ops.Rsqrt(x)),
        (-x / 2 * 4, x * -2),
        (ops.Minimum(ops.Maximum(x, 0), 6), ops.Clip(x, low=0, high=6.0)),
        ((x - y) ** 2, ops.SquaredDifference(x, y)),
        ((x + y + 1e-8) + z, (x + y + 1e-8) + z),
        (x + 1e-30, x + 1e-30),
        (ops.TruncateDiv(x, ops.Sqrt(y)), ops.TruncateDiv(x, ops.Sqrt(y))),
    ],
    ids=repr,
)
def test_the_rules_together(before, after):
    assert structure(vizopt.optimize(graph(before)).after) == structure(graph(after))


@pytest.mark.parametrize("outer", ["{} + 3", "{} - 3", "3 + {}", "3 - {}"])
@pytest.mark.parametrize("inner", ["(x + 7)", "(x - 7)", "(7 + x)", "(7 - x)"])
def test_integer_constants_are_regrouped_with_their_signs(inner, outer):
    text, values = outer.format(inner), np.int32([0, 5, -9])
    after = vizopt.optimize(graph(eval(text), i32(3))).after
    assert after.ops.total() == 1
    runtimes.assert_same([eval(text, {"x": values})], after.evaluate({"x": values}).values())


@pytest.mark.parametrize("shape", [None, ("batch",), (None,)])
@pytest.mark.parametrize(
    "term",
    [x + np.zeros(3, np.float32), x ** np.full(3, 2, np.float32), ops.Maximum(x, np.zeros(3, np.float32))],
    ids=repr,
)
def test_a_constant_may_stretch_an_operand_of_unknown_size(term, shape):
    model = graph(term, Type("float32") if shape is None else f32(*shape))
    (result,) = vizopt.optimize(model).after.evaluate({"x": np.float32([2])}).values()
    assert result.shape == (3,)


def test_a_long_sum_is_merged_in_one_step():
    terms = [input_of(f"x{i}", f32(2)) for i in range(1500)]
    run = vizopt.optimize(vizopt.build(sum(terms[1:], terms[0])))
    assert [step.rule.name for step in run.steps].count("merge_sums") == 1
    assert run.after.ops.total() == 1


MOVES = [
    lambda a, b: a + b, lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: -a,
    lambda a, b: a / ops.Sqrt(ops.Abs(b) + 1), lambda a, b: a * 0.5, lambda a, b: a / 3, lambda a, b: 1 * a,
    lambda a, b: 0 - a, lambda a, b: a + 2, lambda a, b: a**2, lambda a, b: ops.Relu(a), lambda a, b: ops.Tanh(a),
    lambda a, b: ops.Minimum(a, 1), lambda a, b: ops.Maximum(a, -1), lambda a, b: ops.Maximum(a, b),
    lambda a, b: ops.ReduceMax(a, axes=[-1], keepdims=True), lambda a, b: ops.ReduceSum(a, axes=[0], keepdims=True),
    lambda a, b: a * (1 / (ops.Square(b) + 1)),
]  # fmt: skip


@pytest.mark.parametrize("seed", range(5))
def test_random_formulas_keep_their_values_and_settle(seed):
    rng = random.Random(seed)
    for _ in range(30):
        terms = [input_of(name, type) for name, type in zip("xyzw", (f32(2, 3), f32(2, 3), f32(3), f32(2, 1)))]
        for _ in range(10):
            terms.append(rng.choice(MOVES)(rng.choice(terms[-2:]), rng.choice(terms)))
        run = vizopt.optimize(vizopt.build(terms[-1]), aggressive=True)
        inputs = {name: array - np.float32(1.25) for name, array in feed(run.before).items()}
        assert run.error is None
        assert run.after.ops.total() <= run.before.ops.total()
        assert not vizopt.optimize(run.after, aggressive=True).steps
        runtimes.assert_same(run.before.evaluate(inputs).values(), run.after.evaluate(inputs).values())


@pytest.mark.parametrize("suffix", [".onnx", ".pb"])
@pytest.mark.parametrize(
    "term",
    [ops.Maximum(x, 0), ops.Minimum(ops.Relu(x), 6), ops.Minimum(ops.Maximum(x, -1), 2), ops.Maximum(ops.Relu(x), 1)],
    ids=repr,
)
def test_merged_bounds_treat_nan_and_infinity_alike_in_the_real_runtimes(term, suffix, tmp_path):
    dialect = ONNX.dialect(20) if suffix == ".onnx" else TENSORFLOW.dialect()
    run = vizopt.optimize(translate(graph(term, f32(21)), dialect))
    assert run.after.ops.total() == 1 and run.steps
    inputs, results = {"x": np.float32([NAN, INF, -INF, -3, 0.5, 9, NAN] * 3)}, []
    for model in (run.before, run.after):
        model.save(tmp_path / f"model{suffix}")
        results.append(runtimes.run(tmp_path / f"model{suffix}", model.outputs, inputs))
    runtimes.assert_same(*results, 0, 0)


def test_a_sum_may_be_read_by_an_opaque_op_with_an_empty_operand():
    model = parse("""g (float16[3] x, float16[3] y, float16[3] z, float16 top) => (float16[3] out) {
        a = Add(x, z)  b = Add(a, y)  out = Clip(b, "", top) }""")
    run = vizopt.optimize(model)
    assert run.error is None and any(node.kind is ops.Opaque for node in run.after)
