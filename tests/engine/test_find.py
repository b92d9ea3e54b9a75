"""Asking a graph for its constants' values, and for the places where a pattern stands."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import vizopt
from vizopt import VizoptError, ops

x, y, z, p, q, xs, ys = vizopt.symbols("x y z p q xs ys")
c = vizopt.symbols("c", constant=True)
m, n = (vizopt.placeholder(name, [2, 3]) for name in "mn")
WEIGHTS = np.arange(12, dtype="float32").reshape(3, 4)


def roots(graph, pattern):
    return [match.root.name for match in graph.find(pattern)]


@pytest.fixture(params=["", ".onnx", ".pb"])
def dense(request, tmp_path):
    product = (m @ vizopt.constant(WEIGHTS, name="w")).named("product")
    graph = vizopt.build(out=ops.Relu(product.T.named("first").T.named("second")))
    if not request.param:
        return graph
    graph.save(path := tmp_path / f"dense{request.param}")
    return vizopt.load(path)


def test_a_constant_gives_its_array_and_other_nodes_none(dense):
    assert np.array_equal(dense["w"].value, WEIGHTS)
    assert dense["m"].value is None and dense["product"].value is None
    with pytest.raises(ValueError, match="read-only"):
        dense["w"].value[0] = 1


def test_a_match_has_nodes_and_parameters(dense):
    (match,) = dense.find(ops.Transpose(ops.Transpose(x @ c, perm=p).named("inner"), perm=q))
    assert match.root is dense["second"] and match.parts["inner"] is dense["first"]
    assert match.parts["p"] == (1, 0) and np.array_equal(match.parts["c"].value, WEIGHTS)
    assert repr(match) == "<Match at second: x=m, c=w, p=(1, 0), q=(1, 0), inner=first>"
    assert repr(pickle.loads(pickle.dumps(match))) == repr(match)


def test_matches_come_in_order_and_once_for_each_root():
    graph = vizopt.build(b=(m + n).named("a") + 1)
    assert roots(graph, x + y) == ["a", "b"]
    assert roots(graph, c + x) == roots(graph, 1 + x) == ["b"]
    assert roots(graph, x + x) == roots(graph, x + 2) == roots(graph, x * y) == []


def test_parameters_are_as_in_a_rule():
    graph = vizopt.build(first=ops.Softmax(m, axis=0), last=ops.Softmax(m))
    assert roots(graph, ops.Softmax(x)) == ["last"]
    assert roots(graph, ops.Softmax(x, axis=0)) == ["first"]
    assert roots(graph, ops.Softmax(x, ...)) == ["first", "last"]


def test_sets_of_kinds_stars_and_later_outputs():
    f = vizopt.symbols("f", kinds=[ops.Relu, ops.Exp])
    half = ops.Split(m, axis=0, count=2).outputs[1]
    graph = vizopt.build(out=ops.Concat(m, n, ops.Exp(half).named("grown"), axis=0))
    (match,) = graph.find(ops.Concat(*xs, f(ops.Split(x, ...).output(1)), *ys, axis=p))
    assert match.parts["xs"] == (graph["m"], graph["n"]) and match.parts["f"] is graph["grown"]
    assert repr(match) == "<Match at out: xs=(m, n), x=m, ys=(), p=0, f=grown>"


def test_several_roots_give_each_set_once():
    graph = vizopt.build(**{name: m @ vizopt.placeholder(f"w{name}", [3, 4]) for name in "qkv"})
    pairs = ["".join(node.name for node in match.root) for match in graph.find((x @ y, x @ z))]
    assert pairs == ["qk", "qv", "kv"]


def test_what_a_rule_would_leave_alone_is_found_too():
    grown = ops.Exp(m).named("grown")
    graph = vizopt.build(a=-grown, b=abs(grown), folded=vizopt.constant(1.0) / vizopt.constant(2.0))
    assert roots(graph, -ops.Exp(x)) == ["a"] and roots(graph, x / c) == ["folded"]
    assert len(replace(graph, outputs={}).find((-x, abs(x)))) == 1


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("relu", r"use graph\['relu'\]"),
        (ops.Relu, r"as in Relu\(\*xs, \.\.\.\)"),
        ([-x, abs(x)], "or a tuple of them"),
        ((), "must be an op on vizopt.symbols"),
        (x, "must be an op on vizopt.symbols"),
        (-m, "must be an op on vizopt.symbols"),
        (x + m, "has the placeholder m"),
        ((-x, -y), "must share a symbol"),
        ((-x).named("x"), "two parts that are named 'x'"),
        (ops.Concat(x, *x, axis=0), r"both x and \*x"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_is_no_pattern_is_refused(pattern, message):
    with pytest.raises(VizoptError, match=message):
        vizopt.build(out=-m).find(pattern)


def test_the_advice_for_a_bare_kind_works():
    assert roots(vizopt.build(out=ops.Relu(m)), ops.Relu(*xs, ...)) == ["out"]
