import traceback

import numpy as np
import pytest
import runtimes

import vizopt
from vizopt import VizoptError, build, constant, examples, ops, placeholder


def test_a_graph_is_written_like_numpy_and_evaluates_like_it():
    x, w = placeholder("x", ["batch", 4]), np.arange(6, dtype=np.float32).reshape(2, 3)
    graph = build(y=ops.Relu(1 - x[1:, ::2] @ w).T / 2)
    data = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)
    np.testing.assert_allclose(graph.evaluate(x=data)["y"], np.maximum(1 - data[1:, ::2] @ w, 0).T / 2, rtol=1e-6)
    assert (graph.inputs, list(graph.outputs)) == (("x",), ["y"])


def test_the_text_form():
    x = placeholder("x", ["n", 3])
    assert str(build(y=-x.T.named("t").after(ops.Exp(x)))).splitlines() == [
        "graph(x: f32[n, 3]):",
        "  exp = Exp(x): f32[n, 3]",
        "  t = Transpose(x, perm=[1, 0], ^exp): f32[3, n]",
        "  y = Neg(t): f32[3, n]",
        "  return y",
    ]


def test_a_shape_error_is_raised_at_the_offending_line():
    a, b = placeholder("a", [2, 3]), placeholder("b", [4, 5])
    with pytest.raises(VizoptError, match=r"MatMul\(f32\[2, 3\], f32\[4, 5\]\)") as caught:
        _ = a @ b
    assert traceback.extract_tb(caught.tb)[0].line == "_ = a @ b"


def test_one_value_under_two_names_and_an_input_as_an_output():
    x = placeholder("x", [2])
    y = -x
    results = build(a=y, b=y, c=x).evaluate(x=[1, 2])
    assert {name: value.tolist() for name, value in results.items()} == {"a": [-1, -2], "b": [-1, -2], "c": [1, 2]}


def test_a_constant_does_not_change_with_the_array_that_it_was_made_from():
    weights = np.ones(2, np.float32)
    graph = build(y=placeholder("x", [2]) * weights)
    weights[:] = 5
    assert graph.evaluate(x=[1, 2])["y"].tolist() == [1, 2]


def test_a_deep_graph_needs_no_recursion():
    y = placeholder("x", [2])
    for _ in range(3001):
        y = -y
    assert vizopt.optimize(build(y=y)).after.evaluate(x=[1, 2])["y"].tolist() == [-1, -2]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: build(), "needs an output"),
        (lambda: build(y=placeholder("x", [1]) + placeholder("x", [1])), "named 'x'"),
        (lambda: build(y=vizopt.symbols("x") + 1), "placeholders and constants"),
        (lambda: build(y=3), "not a value"),
        (lambda: placeholder([2, 3], "x"), "needs a name first"),
        (lambda: placeholder("x", [-1]), "size of 0 or more"),
        (lambda: placeholder("x", [1], "flaot"), "not a dtype"),
        (lambda: placeholder("x", [1], "int32") * 0.5, "Mul"),
        (lambda: constant(None), "neither a term nor a number"),
        (lambda: ops.Transpose(placeholder("x", [1]), prem=[0]), "prem"),
        (lambda: examples.common_factor().evaluate(xx=1), "Did you mean 'x'"),
        (lambda: examples.common_factor().evaluate(x=[1]), r"must be f32\[2, 3\]"),
        (lambda: examples.common_factor().evaluate(), "No value was given"),
    ],
)
def test_mistakes_get_a_clear_error(mistake, message):
    with pytest.raises(VizoptError, match=message):
        mistake()


@pytest.mark.parametrize("suffix", [".onnx", ".pb"])
@pytest.mark.parametrize("name", examples.__all__)
def test_each_example_saves_to_either_format_before_and_after_optimizing(name, suffix, tmp_path):
    from graphtools import feed

    run = vizopt.optimize(getattr(examples, name)(), aggressive=True)
    assert run.after.ops.total() < run.before.ops.total()
    inputs = feed(run.before)
    for graph in (run.before, run.after):
        graph.save(tmp_path / f"model{suffix}")
        got = runtimes.run(tmp_path / f"model{suffix}", graph.outputs, inputs)
        runtimes.assert_same(run.before.evaluate(inputs).values(), got)
