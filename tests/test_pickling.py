"""What a user holds never changes, and can go to another process."""

import copy
import pickle
from concurrent.futures import ProcessPoolExecutor
from dataclasses import FrozenInstanceError
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_models import parse

import vizopt
from vizopt import examples, ops
from vizopt.rules.passes import PASSES

TRAPS = Path(__file__).parent / "graphs" / "traps"
x, y, p = vizopt.symbols("x y p")
c = vizopt.symbols("c", constant=True)
f = vizopt.symbols("f", kinds=[ops.Relu, ops.Exp])

flip = vizopt.rewrite("flip", x - y, y - x)
on_floats = vizopt.rewrite("on_floats", x / c, x * (1 / c), when=lambda x: x.is_float)


@vizopt.rule(-(-x))
def negations(x):
    return x


def pickled(subject):
    return pickle.loads(pickle.dumps(subject))


def saved(graph, path, **options):
    """The bytes of every file that it writes."""
    path.parent.mkdir()
    graph.save(path, **options)
    return {file.relative_to(path.parent): file.read_bytes() for file in path.parent.rglob("*") if file.is_file()}


def assert_travels(graph, folder, name, **options):
    """It saves alike whether it is pickled before optimizing, after, or never."""
    run = vizopt.optimize(graph, aggressive=True)
    afters = [run.after, vizopt.optimize(pickled(graph), aggressive=True).after, pickled(run).after, pickled(run.after)]
    for stage, graphs in (("before", [graph, pickled(graph)]), ("after", afters)):
        first, *others = (saved(each, folder / f"{stage}{n}" / name, **options) for n, each in enumerate(graphs))
        assert others == [first] * len(others)
    return run


def convnet():
    return vizopt.optimize(examples.convnet(), aggressive=True)


def wrong_run():
    a, b = vizopt.placeholder("a", [2]), vizopt.placeholder("b", [2])
    return vizopt.optimize(vizopt.build(y=a - b), only=[vizopt.rewrite("plus", x - y, x + y)])


SUBJECTS = {
    "graph": examples.convnet,
    "graph with symbolic sizes": lambda: vizopt.build(
        y=ops.Resize(vizopt.placeholder("x", [1, 1, "H", "W"]), scales=(1, 1, 1.5, 1.5))
    ),
    "run": convnet,
    "step": lambda: convnet().steps[2],
    "diff": lambda: vizopt.diff(convnet().before, convnet().after),
    "report": lambda: convnet().check(),
    "report with a fault": lambda: wrong_run().check(),
    "rule report": flip.check,
    "why not": lambda: vizopt.optimize(examples.adjacent_transposes()).why_not("x"),
}


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
@pytest.mark.parametrize("name", SUBJECTS)
def test_a_copy_reads_the_same(name, duplicate):
    subject = SUBJECTS[name]()
    assert (str(duplicate(subject)), repr(duplicate(subject))) == (str(subject), repr(subject))


def test_an_unpickled_run_can_do_all_that_a_run_can(tmp_path):
    run = convnet()
    misses = str(run.near_misses())  # this fills its caches
    again = pickled(run)
    assert [(step.rule, step.explanation) for step in again.steps] == [(s.rule, s.explanation) for s in run.steps]
    assert str(again.near_misses()) == misses
    assert str(again.check()) == str(run.check())
    assert saved(again.steps[1], tmp_path / "a" / "f.svg") == saved(run.steps[1], tmp_path / "b" / "f.svg")


def test_a_run_that_stopped_early_keeps_its_error():
    a, b = vizopt.placeholder("a", [2]), vizopt.placeholder("b", [2])
    with pytest.warns(UserWarning):
        run = vizopt.optimize(vizopt.build(y=a - b), only=[flip])
    assert "flip" in str(pickled(run).error)


@pytest.mark.parametrize("name", ["m.onnx", "m.pb"])
def test_a_built_graph(name, tmp_path):
    assert assert_travels(examples.convnet(), tmp_path, name).steps


@pytest.mark.parametrize("path", sorted(TRAPS.glob("*txt")), ids=lambda path: path.name)
def test_a_loaded_graph(path, tmp_path):
    assert_travels(vizopt.load(path), tmp_path, "m.onnx" if path.suffix == ".onnxtxt" else "m.pb")


def test_an_onnx_model_with_a_function_in_a_subgraph(tmp_path):
    model = parse("""
        g (float[N] x, bool c) => (float[N] y) {
            y = If (c) <
                then_branch = a () => (float[N] t) { t = local.twice <slope = 0.5> (x) },
                else_branch = b () => (float[N] e) { n = Neg(x)  e = Neg(n) }
            >
        }
        <domain: "local", opset_import: ["" : 18]>
        twice <slope> (a) => (b) { i = Identity(a)  r = LeakyRelu <alpha: float = @slope> (i)  b = Add(r, r) }
    """)
    assert any(step.scope for step in assert_travels(vizopt.load(model), tmp_path, "m.onnx").steps)


@pytest.mark.parametrize("external_data", [False, True])
def test_external_data_goes_along(external_data, tmp_path):
    weights = np.random.default_rng(0).random((256, 256), np.float32)
    vizopt.build(y=vizopt.placeholder("x", [1, 256]) @ weights * 1).save(tmp_path / "m.onnx")
    onnx.save(onnx.load(tmp_path / "m.onnx"), tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    graph = vizopt.load(tmp_path / "m.onnx")
    assert assert_travels(graph, tmp_path, "m.onnx", external_data=external_data).steps
    parcel = pickle.dumps(graph)
    (tmp_path / "weights").write_bytes(b"")
    np.testing.assert_array_equal(pickle.loads(parcel).evaluate(x=np.eye(1, 256, dtype="f"))["y"], weights[:1])
    with pytest.raises(vizopt.VizoptError, match="has changed"):
        pickle.dumps(graph)


def test_a_saved_model_with_functions_and_variables(tmp_path):
    import tensorflow as tf

    module = tf.Module()
    module.weights = tf.Variable(np.ones((3, 2), np.float32))
    module.predict = tf.function(
        lambda x: tf.cond(x[0, 0] > 0, lambda: x * 1, lambda: tf.negative(-x)) @ module.weights,
        input_signature=[tf.TensorSpec([None, 3])],
        autograph=False,
    )
    tf.saved_model.save(module, str(tmp_path / "model"))
    assert any(step.scope for step in assert_travels(vizopt.load(tmp_path / "model"), tmp_path, "model").steps)


def test_a_process_pool(tmp_path):
    """Its process starts afresh, so it has only what the pickles hold."""
    examples.convnet().save(tmp_path / "m.onnx")
    graphs = [examples.convnet(), vizopt.load(tmp_path / "m.onnx"), vizopt.load(TRAPS / "tf_cse_random.pbtxt")]
    enable = [vizopt.rewrite("spell_out_relu", ops.Relu(x), ops.Maximum(x, 0))]
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        runs = [pool.submit(vizopt.optimize, graph, aggressive=True).result() for graph in graphs]
        report = pool.submit(vizopt.Run.check, runs[0]).result()
        custom = pool.submit(vizopt.optimize, graphs[0], only=enable).result()
        rule_report = pool.submit(flip.check).result()
    assert [str(run.after) for run in runs] == [str(vizopt.optimize(g, aggressive=True).after) for g in graphs]
    assert report.ok and len(report.verdicts) == len(runs[0].steps) > 0
    assert custom.after.ops["Maximum"] == graphs[0].ops["Relu"] > 0
    assert not rule_report.ok and rule_report.counterexample


def test_a_built_in_rule_comes_back_as_itself():
    for rule in (rule for each in PASSES for rule in each.rules):
        assert pickled(rule) is rule is copy.deepcopy(rule)


def test_an_equation_goes_by_value():
    rule = vizopt.rewrite("sink", f(ops.Transpose(x, perm=p)), ops.Transpose(f(x), perm=p))
    graph = vizopt.build(y=ops.Exp(vizopt.placeholder("x", [2, 3]).T))
    wanted = str(vizopt.optimize(graph, only=[rule]).after)
    assert str(vizopt.optimize(graph, only=[pickled(rule)]).after) == wanted != str(graph)
    assert pickled(flip) is not flip and repr(pickled(flip)) == repr(flip)


@pytest.mark.parametrize("rule", [on_floats, negations], ids=lambda rule: rule.name)
def test_a_rule_with_code_goes_by_name(rule):
    assert pickled(rule) is rule


@pytest.mark.parametrize("duplicate", [lambda subject: subject, pickled], ids=["original", "unpickled"])
def test_nothing_can_be_changed(duplicate):
    run, report, rule_report = map(duplicate, (convnet(), wrong_run().check(), flip.check()))
    step = next(step for step in run.steps if step.parts)
    records = [(run, "steps"), (run.after, "name"), (step, "root"), (step.rule, "numerics"), (report, "outputs")]
    for record, name in [*records, (rule_report, "ok")]:
        with pytest.raises(FrozenInstanceError):
            setattr(record, name, None)
    conv = next(node for node in run.after if node.kind is ops.Conv)
    mappings = [run.after.nodes, run.after.outputs, conv.params, conv.attrs, step.parts, report.fault.inputs]
    for container in [*mappings, rule_report.counterexample.inputs, run.steps, step.rule.examples, report.verdicts]:
        with pytest.raises(TypeError):
            container[0] = None
    with pytest.raises(ValueError, match="read-only"):
        run.after[conv.inputs[1].node].params["tensor"].array[...] = 0
