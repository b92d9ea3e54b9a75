"""`vizopt.op`: what follows from a body, and what a mistake in one says."""

import pickle
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from custom_ops import TABLE, DenseRelu, Gate, Moments, Scaled, Swish, Total, floats, fuse, menagerie, mlp, unfuse
from hosting import require
from runtimes import assert_same

import vizopt
from vizopt import VizoptError, ops

a, other = vizopt.placeholder("a", [3, 8]), vizopt.placeholder("other", [8])
x, p = vizopt.symbols("x p")


def test_the_kernel_and_the_types_follow_from_the_body():
    graph, wanted = menagerie()
    assert_same(wanted, graph.evaluate(a=floats(3, 8)).values())
    assert repr(graph["dense"].types[0]) == "f32[batch, 8]"
    assert [term.shape for term in Moments(a, axis=0).outputs] == [(8,), (8,)]


def test_fusion_keeps_the_flops_and_saves_the_bytes_between_the_ops():
    run = vizopt.optimize(mlp(1), only=[fuse, "prune"])
    before, after = (graph.cost.at(batch=100) for graph in (run.before, run.after))
    activation = 100 * 8 * 4
    assert (after.ops, after.flops, after.weight_bytes) == (1, before.flops, before.weight_bytes)
    assert after.bytes_moved == 2 * activation + after.weight_bytes == before.bytes_moved - 4 * activation
    assert "bytes moved −" in run._repr_mimebundle_()[0]["image/svg+xml"]


def test_a_constant_in_a_body_is_a_weight_once_and_is_read_each_time():
    Shift = vizopt.op("Shift", lambda x: x + TABLE)
    cost = vizopt.build(y=Shift(Shift(a))).cost
    assert (cost.weight_bytes, cost.parameters, cost.bytes_moved) == (32, 8, 2 * (96 + 32 + 96))
    assert sum(own.weight_bytes for own in cost.nodes.values()) == 32


def test_rules_make_it_match_it_and_are_checked():
    fused = vizopt.optimize(mlp(), enable=[fuse], only=[fuse, "prune"]).after
    assert fused.ops == {"DenseRelu": 2} and len(fused.find(DenseRelu(*vizopt.symbols("x w b")))) == 2
    assert vizopt.optimize(fused, only=[unfuse, "prune"]).after.ops == mlp().ops
    assert fuse.check().ok
    assert vizopt.rewrite("open", Swish(x, alpha=2.0), x * ops.Sigmoid(x * 2)).check().ok
    assert vizopt.rewrite("wrong", Swish(x, alpha=p), Swish(x)).check().counterexample


def test_a_proof_sees_through_it():
    require(find_spec("z3"), "z3")
    assert fuse.prove().status == "proved"
    Bent = vizopt.op("Bent", lambda x: ops.Relu(x) + 1)
    assert vizopt.rewrite("bend", ops.Relu(x), Bent(x)).prove().status == "refuted"


def test_built_in_rules_merge_and_fold_it():
    assert vizopt.optimize(Swish(a) * Swish(a) + Swish(vizopt.constant(TABLE))).after.ops["Swish"] == 1
    assert vizopt.optimize(Swish(a) + Swish(a, alpha=2.0)).after.ops["Swish"] == 2


def test_parameters_that_are_equal_but_of_other_types_make_no_duplicates():
    Step = vizopt.op("Step", lambda x, *, by=1: x + 5.0 if by is True else x + by)
    assert vizopt.optimize(Step(a, by=1) * Step(a, by=True)).after.ops["Step"] == 2


def test_what_runtimes_disagree_on_is_not_folded_inside_a_body_either():
    Whole = vizopt.op("Whole", lambda x: x.astype("int32"))
    assert not vizopt.optimize(Whole(vizopt.constant(2.5))).after.ops["Whole"]
    assert vizopt.optimize(Whole(vizopt.constant(np.nan))).after.ops["Whole"]


def test_a_run_stops_and_says_so_where_a_body_does_not_fit():
    Second = vizopt.op("Second", lambda x: abs(x) + 0 * x.shape[1])
    with pytest.warns(UserWarning, match=r"Second\(f32\[8\]\): its body raises IndexError"):
        run = vizopt.optimize(vizopt.build(y=abs(a), z=abs(other)), only=[vizopt.rewrite("second", abs(x), Second(x))])
    assert (run.after["y"].op, run.after["z"].op) == ("Second", "Abs")


def test_any_callable_may_be_a_body():
    class Scale:
        def __call__(self, x):
            return x * 2

    for body in (Scale(), partial(lambda x, by: x * by, by=2), lambda x, /: [x * 2]):
        assert vizopt.build(y=vizopt.op("Twice", body)(other)).evaluate(other=TABLE)["y"][3] == 6


def test_a_long_body_is_no_deep_recursion():
    Long = vizopt.op("Long", lambda x: sum([x] * 2000, x))
    assert vizopt.build(y=Long(other)).cost.flops == 2000 * 8


CELL = """
def helper(x):
    return x * factor
Times = vizopt.op("Times", lambda x: helper(x) + table)
"""


def test_a_cell_that_runs_again_gives_the_same_op_unless_it_means_something_else():
    names = {"vizopt": vizopt, "factor": 2, "table": np.zeros(8, np.float32)}
    first, again = (exec(CELL, names) or names["Times"] for _ in range(2))
    assert again is first
    names["factor"] = 3
    names["table"] += 1
    exec(CELL, names)
    both = vizopt.optimize(vizopt.build(old=first(other), new=names["Times"](other))).after
    assert_same([TABLE * 2, TABLE * 3 + 1], both.evaluate(other=TABLE).values())
    assert [function.name for function in both.to_model().functions] == ["Times", "Times_2"]


def test_it_pickles_with_its_body():
    run = vizopt.optimize(mlp(), only=[fuse, "prune"])
    assert pickle.loads(pickle.dumps(run)).after["y"].kind is DenseRelu
    graph = vizopt.build(y=Gate(a, floats(8, 8), TABLE))
    script = "import pickle, sys; g, v = pickle.load(sys.stdin.buffer); print(g.evaluate(a=v)['y'].sum(), g.cost.flops)"
    elsewhere = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps((graph, floats(3, 8))), capture_output=True, check=True
    )
    assert elsewhere.stdout.decode() == f"{graph.evaluate(a=floats(3, 8))['y'].sum()!s} {graph.cost.flops}\n"


def test_it_shows_its_equation():
    assert DenseRelu._repr_mimebundle_()["text/plain"] == "DenseRelu(x, w, b) = Relu((x @ w) + b)"
    assert [kind._repr_mimebundle_()["text/plain"] for kind in (Scaled, Total)] == ["Scaled(x)", "Total(first, *rest)"]
    assert Swish.doc.startswith("Swish(x, alpha=1.0)")


@pytest.mark.parametrize(
    ("name", "body", "options", "message"),
    [
        (abs, "Abs", {}, "needs a name first"),
        ("my op", lambda x: x, {}, "ASCII letters"),
        ("Relu", lambda x: x, {}, "built-in op Relu"),
        ("F", ops.Relu(x), {}, "is a function of its operands"),
        ("F", np.tanh, {}, "Wrap it in a lambda"),
        ("F", lambda: a, {}, "takes no operand"),
        ("F", lambda x, **more: x, {}, r"cannot take `\*\*more`"),
        ("F", lambda x, w=TABLE: x, {}, "parameter `w` is a number"),
        ("F", lambda x: None, {}, "returns None. Is a `return` missing"),
        ("F", lambda x: (x, 1), {}, "must return a term"),
        ("F", lambda x: x.sum() + other, {}, "reads the placeholder `other`"),
        ("F", lambda y: y + x, {}, "reads the symbol `x`"),
        ("F", lambda x: x + ops.RandomLike(x), {}, "random or has side effects"),
        ("F", lambda x: x + mistyped, {}, "NameError"),  # noqa: F821
        ("F", lambda x: x, {"onnx": "com.microsoft."}, "after its domain"),
        ("F", lambda x: x, {"attributes": {"alpha": 1}}, "that is not given"),
        ("F", lambda x: x, {"onnx": "a.B", "attributes": {"alpha": {}}}, "attribute 'alpha' is a number"),
    ],
)
def test_a_mistake_in_a_definition(name, body, options, message):
    with pytest.raises(VizoptError, match=message):
        vizopt.op(name, body, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DenseRelu(a, a), r"takes 3 operands, not 2. Call it as DenseRelu\(x, w, b\)"),
        (lambda: DenseRelu(x, x), "takes 3 operands, not 2"),
        (lambda: Swish(a, 2.0), r"Call it as Swish\(x, alpha=1.0\)"),
        (lambda: Swish(a, beta=2.0), "no parameter 'beta'"),
        (lambda: DenseRelu(a, a, a), r"in its body, MatMul\(f32\[3, 8\], f32\[3, 8\]\)"),
        (lambda: vizopt.op("F", lambda x: x if x > 0 else -x)(a), "`x > 0` is a term, not True or False"),
        (lambda: vizopt.op("F", lambda x: x + other)(a), "reads the placeholder `other`"),
    ],
)
def test_a_mistake_in_a_call(call, message):
    with pytest.raises(VizoptError, match=message):
        call()


def test_an_op_keeps_the_attributes_that_an_object_had():
    settings = SimpleNamespace(factor=2.0, terms=[[1.0]])
    scaled = vizopt.op("Configured", lambda x: x * settings.factor + settings.terms[0][0])
    graph = vizopt.build(y=scaled(vizopt.placeholder("v", ["n"])))
    settings.factor = settings.terms[0][0] = 5.0
    assert graph.evaluate(v=[1, 1, 1])["y"].tolist() == [3, 3, 3]


def test_an_open_size_is_no_number():
    with pytest.raises(VizoptError, match="The size length is open"):
        vizopt.op("Shrunk", lambda x: x / x.shape[-1])(vizopt.placeholder("v", [2, "length"]))


def test_a_helper_in_a_table_is_kept_as_it_was_too():
    gain = 2
    table = {"scale": [lambda x: x * gain], "library": np}
    Scale = vizopt.op("Scale", lambda x: table["library"].negative(table["scale"][0](x)))
    gain = 3
    assert vizopt.build(y=Scale(vizopt.placeholder("a", [1]))).evaluate({"a": [1]})["y"] == -2
