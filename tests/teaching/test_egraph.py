"""The e-graph, judged by numpy, by a rewriter of its own for nested tuples, and by dynamic programming."""

import operator
import random
from functools import cache, reduce
from itertools import pairwise

import numpy as np
import onnx_models
import pytest

import vizopt
from vizopt import VizoptError, build, ops, placeholder, rewrite, teach
from vizopt.ops.core.term import Symbol
from vizopt.rules.passes import PASSES
from vizopt.runs.examples import graph_of
from vizopt.searching.egraph.equations import obstacle
from vizopt.searching.egraph.saturation import Saturation
from vizopt.view.content.rounds import changed_part

x, y, z = vizopt.symbols("x y z")
a, b, c = (placeholder(name, [3]) for name in "abc")
associate = rewrite("associate", (x @ y) @ z, x @ (y @ z), when=lambda x, y, z: x.rank == y.rank == z.rank == 2)
factor = rewrite("factor", x * y + x * z, x * (y + z))
ALGEBRA = [
    factor,
    rewrite("regroup_product", (x * y) * z, x * (y * z)),
    rewrite("regroup_sum", (x + y) + z, x + (y + z)),
]
RING = [
    *ALGEBRA,
    associate,
    rewrite("factor_matrices", x @ y + x @ z, x @ (y + z), when=lambda y, z: y.shape == z.shape),
    rewrite("subtract", x + -y, x - y),
    rewrite("negate_twice", -(-x), x),
    rewrite("take_back", (x + y) - y, x),
]
"""They hold for integers. Some would change the shape, or give an op operands that it refuses."""
NUMPY = {ops.Add: np.add, ops.Sub: np.subtract, ops.Mul: np.multiply, ops.Neg: np.negative, ops.MatMul: np.matmul}
SHAPES = {"s": (), "v": (2,), "c": (2, 1), "m": (2, 2), "n": (2, 2)}


def by_numpy(term, inputs):
    if term.kind is ops.Input:
        return inputs[term.label]
    return NUMPY[term.kind](*(by_numpy(arg, inputs) for arg in term.args))


def random_graph(rng):
    values = [placeholder(name, shape, "int64") for name, shape in SHAPES.items()]
    while len(values) < 13:
        p, q, r = rng.choice(values[-3:]), rng.choice(values), rng.choice(values[:5])
        makers = [
            "p + q",
            "p * q",
            "-p",
            "p @ r",
            "p * r + r * q",
            "(p + r) - r",
            "p - -q",
            "r @ p + r @ q",
            "p @ r @ r",
        ]
        try:
            value = eval(rng.choice(makers), {"p": p, "q": q, "r": r})
        except VizoptError:
            continue
        values.append(value if len(repr(value)) < 60 else r + q)
    return build(y=values[-1], z=values[-2])


def as_tuple(term):
    if not term.args:
        return term if isinstance(term, Symbol) else term.label
    return ordered(term.kind, *map(as_tuple, term.args))


def ordered(kind, *args):
    return (kind, *(sorted(args, key=repr) if kind in (ops.Add, ops.Mul) else args))


def matches(pattern, term, bound):
    if isinstance(pattern, Symbol):
        return [{**bound, pattern.name: term}] if bound.get(pattern.name, term) == term else []
    if not isinstance(term, tuple) or term[0] is not pattern[0]:
        return []
    found = []
    for args in {term[1:], term[:0:-1]} if term[0] in (ops.Add, ops.Mul) else [term[1:]]:
        ways = [bound]
        for part, arg in zip(pattern[1:], args):
            ways = [more for way in ways for more in matches(part, arg, way)]
        found += ways
    return found


def filled_in(pattern, bound):
    if isinstance(pattern, Symbol):
        return bound[pattern.name]
    return ordered(pattern[0], *(filled_in(part, bound) for part in pattern[1:]))


def one_step(term, left, right):
    yield from (filled_in(right, bound) for bound in matches(left, term, {}))
    for i in range(1, len(term)) if isinstance(term, tuple) else ():
        yield from (ordered(*term[:i], new, *term[i + 1 :]) for new in one_step(term[i], left, right))


@pytest.mark.parametrize("seed", range(25))
def test_all_that_it_says_of_a_random_graph_holds(seed, monkeypatch):
    monkeypatch.setattr("vizopt.searching.egraph.shortening.REACH", 0 if seed % 2 else 200)  # its own chains too
    graph = random_graph(random.Random(seed))
    inputs = {name: np.random.default_rng([seed, ord(name)]).integers(-99, 99, SHAPES[name]) for name in graph.inputs}
    saturation = Saturation(graph, RING, ("ops", "flops")[seed % 3 == 0], rounds=3, nodes=150)
    last, wanted = saturation.rounds[-1], graph.evaluate(inputs)

    keys = []
    for eclass, nodes in last.classes.nodes.items():
        for node in nodes:
            np.testing.assert_array_equal(by_numpy(node, inputs), by_numpy(eclass, inputs), strict=True)
            keys.append(ordered(node.kind, node.label, *(last.classes.class_of[arg].number for arg in node.args)))
    assert len(set(keys)) == len(keys), "congruent e-nodes are one"

    costs = [each.tree_cost for each in saturation.rounds]
    assert costs == sorted(costs, reverse=True)
    for name, found in saturation.graph(last).evaluate(inputs).items():
        np.testing.assert_array_equal(found, wanted[name], strict=True)

    for name, chain in saturation.explanation(last).items():
        assert [saturation.starts[name], *(link.after for link in chain)] == [
            *(link.before for link in chain),
            last.outputs[name],
        ]
        for link in chain:
            np.testing.assert_array_equal(by_numpy(link.after, inputs), wanted[name], strict=True)
            old, new = map(as_tuple, (link.after, link.before) if link.is_reversed else (link.before, link.after))
            assert new in one_step(old, *map(as_tuple, link.rule.pattern))
            assert "".join(changed_part(link)) == repr(link.after)


def test_the_random_graphs_have_something_to_explain():
    tools = [teach.egraph(random_graph(random.Random(seed)), RING, rounds=2, nodes=80) for seed in range(10)]
    assert sum(tool.graph.ops.total() < tool._saturation.before.ops.total() for tool in tools) >= 5


BUILT_IN = [rule for each in PASSES for rule in each.rules if not obstacle(rule) and rule.numerics != "unsafe"]


@pytest.mark.parametrize("rule", BUILT_IN, ids=lambda rule: rule.name)
def test_a_built_in_equation_fires_on_its_examples_and_keeps_their_values(rule):
    for example in rule.examples:
        graph = graph_of(example)
        if not all(graph[name].types[0].is_static for name in graph.inputs) or any(node.controls for node in graph):
            continue
        saturation = Saturation(graph, [rule.name], "ops", rounds=2, nodes=100)
        assert example.declines or len(saturation.rounds) > 1
        rng, inputs = np.random.default_rng(0), {}
        for name in graph.inputs:
            dtype, shape = graph[name].types[0][:2]
            special = [0, 0.5, np.nan, -np.inf] if "float" in dtype else [0] * (dtype == "bool")
            inputs[name] = rng.choice([-2, 1, 3, *special], shape).astype(dtype)
        for nodes in saturation.rounds[-1].classes.nodes.values():
            built = [build(out=node) for node in nodes]
            first, *others = (each.evaluate({name: inputs[name] for name in each.inputs})["out"] for each in built)
            for other in others:
                np.testing.assert_allclose(other, first, rtol=1e-3, strict=True)


def chain_of(sizes):
    return build(y=reduce(operator.matmul, (placeholder(f"m{i}", pair) for i, pair in enumerate(pairwise(sizes)))))


@pytest.mark.parametrize("count", range(3, 10))
def test_a_chain_of_matrices_gets_the_textbook_optimum(count):
    sizes = random.Random(count).choices(range(1, 100), k=count + 1)

    @cache
    def least(i, j):
        cuts = (least(i, k) + least(k, j) + 2 * sizes[i] * sizes[k] * sizes[j] for k in range(i + 1, j))
        return min(cuts, default=0)

    tool = teach.egraph(chain_of(sizes), [associate], "flops")
    assert tool.is_saturated and tool.graph.cost.flops == least(0, count)
    assert tool.sizes[-1] == count + (count**3 - count) // 6


@pytest.mark.parametrize("degree", [3, 4, 5])
def test_horner_is_explained_in_two_links_for_each_saving(degree):
    t, power, terms = placeholder("t", []), None, [placeholder("c0", [])]
    for n in range(1, degree + 1):
        power = t if power is None else power * t
        terms.append(placeholder(f"c{n}", []) * power)
    tool = teach.egraph(build(y=reduce(operator.add, terms[::-1])), ALGEBRA, "flops")
    assert tool.is_saturated and tool.graph.cost.flops == 2 * degree
    assert len(tool.explanation["y"]) == 2 * (degree - 1)


def test_congruence_merges_without_a_rule():
    tool = teach.egraph(build(y=ops.Exp(ops.Relu(a * 1)) - ops.Exp(ops.Relu(a))), ["remove_unit_factor"])
    assert tool.sizes == [8, 6] and tool.graph.ops == {"Relu": 1, "Exp": 1, "Sub": 1}


def test_a_repeated_symbol_matches_terms_that_are_only_known_to_be_equal():
    n = placeholder("n", [3], "int32")
    tool = teach.egraph(build(y=-((n * 1) - n)), ["remove_unit_factor", "fold_integer_self_difference"])
    assert [link.rule.name for link in tool.explanation["y"]] == ["remove_unit_factor", "fold_integer_self_difference"]
    assert tool.graph.inputs == ("n",) and tool.graph.evaluate(n=[1, 2, 3])["y"].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("term", "rule"),
    [
        (a * np.ones((2, 3), np.float32), "remove_unit_factor"),
        (placeholder("u", None) * 1, "remove_unit_factor"),
        (a * 2, "remove_unit_factor"),
        (a - a, "fold_integer_self_difference"),
        (a.astype("float64"), rewrite("uncast", x.astype("float64"), x)),
        (a * b, rewrite("ill_typed", x * y, x @ y[0])),
        (ops.Softmax(placeholder("m", [2, 2]), axis=0), rewrite("other_axis", ops.Softmax(x, axis=1), x)),
        (a * (b + c), rewrite("only_integers", x * y + x * z, x * (y + z), when=lambda root: root.is_integer)),
        (a * (b + c), rewrite("only_sums", x * y + x * z, x * (y + z), when=lambda root: root.kind is ops.Mul)),
    ],
    ids=str,
)
def test_nothing_joins_a_class_against_its_type_or_a_condition(term, rule):
    tool = teach.egraph(term, rule)
    assert tool.is_saturated and len(tool.sizes) == 1


def test_an_equation_is_read_backwards_too():
    tool = teach.egraph(build(y=a * b + a * c), rewrite("expand", x * (y + z), x * y + x * z))
    ((before, after, rule, is_reversed),) = tool.explanation["y"]
    assert (str(before), str(after), rule.name, is_reversed) == ("(a * b) + (a * c)", "a * (b + c)", "expand", True)
    assert repr(tool.explanation["y"]) == "  (a * b) + (a * c)\n= a * (b + c)   [by expand, from right to left]"


def test_a_cycle_of_free_ops_is_not_extracted():
    m = placeholder("m", [2, 3])
    tool = teach.egraph(build(y=ops.Relu(m.T.T)), rewrite("turn_back", x.T.T, x), "flops")
    assert tool.graph.ops == {"Relu": 1}


def parts(tool):
    return tool.widget.children[0].state.parts


def test_it_admits_to_missing_a_graph_that_shares_more():
    p, q = a * b, a * c
    tool = teach.egraph(build(y=p + q, u=ops.Exp(p), v=ops.Exp(q)), [factor])
    assert "so it counts 7 ops" in parts(tool)["explanation"]
    tool.go(-1)
    assert "6 ops, although one of 5 ops" in repr(tool) and "that of round 0" in parts(tool)["explanation"]


@pytest.mark.parametrize(
    ("limits", "words"), [({"rounds": 0}, "0 rounds"), ({"rounds": 4}, "4 rounds"), ({"nodes": 12}, "12 e-nodes")]
)
def test_it_says_which_limit_stopped_it(limits, words):
    tool = teach.egraph(a + b, rewrite("endless", x + y, (x + 1) + (y - 1)), **limits)
    assert not tool.is_saturated and f"the limit of {words}" in repr(tool)
    assert len(tool.sizes) - 1 == limits["rounds"] if "rounds" in limits else 12 <= tool.sizes[-1] < 12 + 4


def test_matches_are_limited_too(monkeypatch):
    monkeypatch.setattr("vizopt.searching.egraph.saturation.MATCHES_PER_NODE", 1)
    tool = teach.egraph(a * a * a * a * a * a * a * a, ALGEBRA, nodes=40)
    assert not tool.is_saturated and "40 matches in a round" in repr(tool)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"rules": ["fold_constants"]}, "cannot take the rule 'fold_constants': it is a function"),
        ({"rules": ["cancel_transposes"]}, "it is a function"),
        ({"rules": ["concat_without_sequence"]}, "any number of operands"),
        ({"rules": [rewrite("two", (x * y, x * z), (y * x, z * x))]}, "several results"),
        ({"rules": [rewrite("lone", -x, 0 - x, when=lambda x: not x.is_shared)]}, "asks for `is_shared`"),
        ({"rules": [rewrite("checked", ops.CheckNumerics(x), x)]}, "a side effect"),
        ({"rules": [rewrite("broken", -x, 0 - x, when=lambda x: 1 / 0)]}, "condition of 'broken' failed on -a"),
        ({"rules": []}, "at least one equation"),
        ({"rules": None}, "at least one equation"),
        ({"rules": ["duplicates"]}, "at least one equation"),
        ({"rules": ["remove_unit_factr"]}, "Did you mean 'remove_unit_factor'"),
        ({"rules": [3]}, "not a rule"),
        ({"cost": "peak_bytes"}, "'ops' or 'flops'"),
        ({"rounds": -1}, "`rounds` is a number of 0 or more"),
        ({"nodes": 1.5}, "`nodes` is a number of 1 or more"),
        ({"graph": ops.CheckNumerics(a)}, "may have side effects"),
        ({"graph": (-a).after(-b)}, "has a control edge"),
        ({"graph": ops.TopK(a, k=1).outputs[1]}, "exactly one result"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_it_says_what_it_cannot_take(arguments, words):
    with pytest.raises(VizoptError, match=words):
        teach.egraph(**{"graph": -a, "rules": [factor], **arguments})


def test_a_pass_gives_its_equations_and_the_rest_are_listed():
    tool = teach.egraph(ops.Relu(-a * -b + 0), ["arithmetic_optimizer"], rounds=3)
    assert tool.graph.ops == {"Mul": 1, "Relu": 1}
    assert "hoist_common_factor" in tool.widget.children[0].state.skeleton


def test_it_says_why_an_op_is_left_of_nothing():
    tool = teach.egraph(a * 1, "remove_unit_factor")
    tool.go(1)
    assert tool.graph.ops == {"Identity": 1} and "takes an Identity" in parts(tool)["explanation"]


def test_go_takes_only_its_rounds():
    tool = teach.egraph(a * 1, "remove_unit_factor")
    for wrong in (2, -3, "last", 0.5):
        with pytest.raises(VizoptError, match="from 0 to 1"):
            tool.go(wrong)


def test_a_deep_graph_is_extracted_but_not_written_out():
    value = a * 1
    for _ in range(1200):
        value = ops.Relu(value) + value
    tool = teach.egraph(build(y=value), "remove_unit_factor", nodes=5000)
    tool.go(-1)
    assert tool.is_saturated and tool.graph.ops.total() == 2400
    assert "too long to write out" in parts(tool)["explanation"] and "too large to draw" in parts(tool)["counts"]
    with pytest.raises(VizoptError, match="too long"):
        tool.explanation  # noqa: B018


def test_an_onnx_model_comes_out_as_one_that_onnxruntime_agrees_with():
    model = onnx_models.parse(
        """low_rank (float[N, 4] x, float[4, 1] down, float[1, 4] up) => (float[N, 4] y) <float[4] b = {1, 2, 3, 4}> {
            w = MatMul(down, up)
            h = MatMul(x, w)
            y = Add(h, b)
        }"""
    )
    tool = teach.egraph(model, [associate], "flops")
    assert str(tool.explanation["y"][-1].after) == "((x @ down) @ up) + [1, 2, 3, 4]"
    feeds = {"x": onnx_models.floats(5, 4), "down": onnx_models.floats(4, 1), "up": onnx_models.floats(1, 4)}
    onnx_models.assert_same(onnx_models.run(tool.graph.to_model(), feeds), onnx_models.run(model, feeds))


def test_a_condition_may_ask_for_the_name_of_an_input_only():
    rule = rewrite("twice", ops.Neg(-x), x, when=lambda x: x.name != "b")
    assert not teach.egraph(build(y=ops.Neg(-a)), [rule], rounds=1).graph.ops["Neg"]
    with pytest.raises(VizoptError, match="only an input has a name"):
        teach.egraph(build(y=ops.Neg(-(a + b))), [rule])
