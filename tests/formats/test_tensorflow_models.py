"""Functions, MetaGraphs and SavedModels: once optimized and saved, TensorFlow must still load and run them."""

import shutil

import numpy as np
import pytest
import runtimes
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import vizopt
from vizopt import VizoptError, ops
from vizopt.formats.tensorflow import companions, freezing
from vizopt.formats.tensorflow.saving import serialize
from vizopt.worker import Worker

v1 = tf.compat.v1
X = np.array([[1, -2, 3], [0.5, 4, -1]], np.float32)
WEIGHTS = np.arange(6, dtype=np.float32).reshape(3, 2)
SPEC = tf.TensorSpec([None, 3], name="x")


def wasteful(x):
    return tf.transpose(tf.transpose(x, [1, 0]), [1, 0]) * 1


def optimized(source, **options):
    run = vizopt.optimize(vizopt.load(source, **options), aggressive=True)
    assert run.before.ops["Transpose"] and not run.after.ops["Transpose"]
    return run.after


@tf.function(autograph=False)
def halves(x):
    values, indices = tf.math.top_k(wasteful(x), 2)
    left, right = tf.split(values, 2, axis=1)
    return right - left, indices


@tf.function(autograph=False)
def branching(x):
    difference, indices = halves(x)
    chosen = tf.cond(x[0, 0] > 0, lambda: wasteful(difference), lambda: -difference)
    _, total = tf.while_loop(lambda i, v: i < 3, lambda i, v: (i + 1, wasteful(v) + 1), [0, chosen])
    return total, indices


def test_functions_are_graphs_with_typed_calls_and_come_back_as_they_were():
    function = branching.get_concrete_function(SPEC)
    original = function.graph.as_graph_def()
    graph = vizopt.load(original)
    assert len(graph.functions) == len(original.library.function) == 5
    by_kind = {node.kind: node for node in graph}
    assert repr(by_kind[ops.Call].types) == "(f32[x[0], 1], i32[x[0], 2])"
    assert repr(by_kind[ops.If].types) == "(f32[x[0], 1],)"
    assert set(by_kind[ops.If].calls) == set(by_kind[ops.If].params["branches"])
    assert v1.GraphDef.FromString(serialize(graph)) == original


def test_rules_run_inside_functions(tmp_path):
    function = branching.get_concrete_function(SPEC)
    graph = optimized(function)
    graph.save(tmp_path / "model.pb")
    for x in (X, -X):
        runtimes.assert_same(function(x), runtimes.run(tmp_path / "model.pb", graph.outputs, {"x": x}))


def test_a_polymorphic_function_and_what_it_calls_are_saved_as_they_are():
    original = text_format.Parse(
        """
        node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
        node { name: 'y' op: 'Outer' input: 'x' attr { key: 'T' value { type: DT_FLOAT } } }
        library {
          function {
            signature { name: 'Outer' input_arg { name: 'a' type_attr: 'T' } output_arg { name: 'b' type_attr: 'T' }
                        attr { name: 'T' type: 'type' } }
            node_def { name: 'n' op: 'Inner' input: 'a' }
            ret { key: 'b' value: 'n:b:0' }
          }
          function {
            signature { name: 'Inner' input_arg { name: 'a' type: DT_FLOAT } output_arg { name: 'b' type: DT_FLOAT } }
            ret { key: 'b' value: 'a' }
          }
        }""",
        v1.GraphDef(),
    )
    graph = vizopt.optimize(vizopt.load(original), aggressive=True).after
    assert (list(graph.functions), graph["y"].types[0].dtype) == (["Inner"], "float32")
    assert "(Outer)" in graph.notes[0]
    assert v1.GraphDef.FromString(serialize(graph)) == original


class Model(tf.Module):
    def __init__(self, vocabulary):
        self.weights, self.calls = tf.Variable(WEIGHTS), tf.Variable(0)
        self.vocabulary = tf.saved_model.Asset(str(vocabulary))

    @tf.function(input_signature=[SPEC], autograph=False)
    def predict(self, x):
        return {"y": wasteful(x) @ self.weights}

    @tf.function(input_signature=[], autograph=False)
    def count(self):
        self.calls.assign_add(1)
        return {"words": tf.io.read_file(self.vocabulary)}


@pytest.fixture(scope="module")
def modern(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modern")
    (folder / "words.txt").write_text("one two")
    model = Model(folder / "words.txt")
    tf.saved_model.save(model, str(folder / "model"), {"serving_default": model.predict, "count": model.count})
    return folder / "model"


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """A v1 SavedModel in "model" and a checkpoint "check". Its signature also feeds a constant."""
    folder = tmp_path_factory.mktemp("old")
    with tf.Graph().as_default(), v1.Session() as runtime:
        x, gain = v1.placeholder(tf.float32, [None, 3], "x"), tf.constant(1.0, name="gain")
        weights = v1.Variable(WEIGHTS * 0, use_resource=False)
        y = tf.multiply(wasteful(x) @ weights, gain, name="y")
        runtime.run(weights.assign(WEIGHTS))
        v1.train.Saver().save(runtime, str(folder / "check"))
        v1.saved_model.simple_save(runtime, str(folder / "model"), {"x": x, "gain": gain}, {"y": y})
    return folder


def run_v1(restore, **feed):
    with tf.Graph().as_default(), v1.Session() as runtime:
        restore(runtime)
        runtime.run(v1.report_uninitialized_variables())
        return runtime.run("y:0", {f"{name}:0": value for name, value in feed.items()})


def from_folder(folder):
    return lambda runtime: v1.saved_model.load(runtime, ["serve"], str(folder))


def from_meta(path):
    return lambda runtime: v1.train.import_meta_graph(str(path)).restore(runtime, str(path.with_suffix("")))


def test_a_saved_model_keeps_its_variables_assets_methods_and_signatures(modern, tmp_path):
    shutil.copytree(modern, tmp_path / "model")
    graph = optimized(tmp_path / "model")
    assert "Variables stay opaque" in graph.notes[0]
    assert [repr(graph.type_of(ref)) for ref in graph.outputs.values()] == ["f32[serving_default_x[0], 2]"]
    graph.save(tmp_path / "model")
    model = tf.saved_model.load(str(tmp_path / "model"))
    runtimes.assert_same([X @ WEIGHTS] * 2, [model.predict(X)["y"], model.signatures["serving_default"](x=X)["y"]])
    assert model.signatures["count"]()["words"] == b"one two"
    assert model.calls.numpy() == 1
    with tf.Graph().as_default(), v1.Session() as runtime:
        signature = from_folder(tmp_path / "model")(runtime).signature_def["serving_default"]
        y = runtime.run(signature.outputs["y"].name, {signature.inputs["x"].name: X})
    runtimes.assert_same([X @ WEIGHTS], [y])


def test_what_the_object_graph_knows_by_name_stays(tmp_path):
    """The loader looks up captured constants in the graph, and what a custom gradient reads in its function."""
    model, first, twin = tf.Module(), tf.constant(X), tf.constant(X)
    model.f = tf.function(lambda x: tf.nn.silu(wasteful(x)) + first * twin, input_signature=[SPEC], autograph=False)
    tf.saved_model.save(model, str(tmp_path / "before"))
    optimized(tmp_path / "before").save(tmp_path / "after")
    runtimes.assert_same([model.f(X)], [tf.saved_model.load(str(tmp_path / "after")).f(X)])


def test_an_untouched_saved_model_comes_back_whole(modern, tmp_path):
    vizopt.load(modern / "saved_model.pb").save(tmp_path / "copy")
    before, after = (SavedModel.FromString((f / "saved_model.pb").read_bytes()) for f in (modern, tmp_path / "copy"))
    assert before == after


def test_a_signature_is_chosen_by_name(modern):
    graph = vizopt.load(modern, signature="count")
    assert [graph.type_of(ref).dtype for ref in graph.outputs.values()] == ["string"]
    with pytest.raises(VizoptError, match=r"no signature 'cuont'.*Did you mean 'count'"):
        vizopt.load(modern, signature="cuont")


@pytest.mark.parametrize("source", ["model", "check.meta"])
def test_a_v1_model_saves_as_a_folder_and_as_a_meta_graph(source, old, tmp_path):
    graph = optimized(old / source, outputs=["y"])
    graph.save(tmp_path / "folder")
    graph.save(tmp_path / "new.meta")
    for restore in (from_folder(tmp_path / "folder"), from_meta(tmp_path / "new.meta")):
        runtimes.assert_same([X @ WEIGHTS], [run_v1(restore, x=X)])


def test_a_constant_that_a_signature_feeds_is_not_folded(old, tmp_path):
    optimized(old / "model").save(tmp_path / "model")
    runtimes.assert_same([X @ WEIGHTS * 3], [run_v1(from_folder(tmp_path / "model"), x=X, gain=3)])


@pytest.mark.parametrize("as_text", [False, True])
def test_a_pb_file_may_hold_any_of_the_three_messages(as_text, old, tmp_path):
    model = SavedModel.FromString((old / "model/saved_model.pb").read_bytes())
    meta = model.meta_graphs[0]
    meta.collection_def["saved_model_assets"].any_list.value.add().Pack(meta.saver_def)
    for message in (model, meta, meta.graph_def):
        (tmp_path / "any.pb").write_bytes(
            text_format.MessageToBytes(message) if as_text else message.SerializeToString()
        )
        for source in (tmp_path / "any.pb", message):
            assert v1.GraphDef.FromString(serialize(vizopt.load(source))) == meta.graph_def


def test_freezing_turns_variables_into_constants(modern, old):
    function = Model(modern / "assets/words.txt")
    for source in (modern, old / "model", function.predict.get_concrete_function()):
        graph = optimized(source, freeze=True)
        assert not graph.notes and graph.inputs == ("x",)
        runtimes.assert_same([X @ WEIGHTS], graph.evaluate(x=X).values())


def test_what_cannot_be_frozen_says_why(modern, old, tmp_path):
    with pytest.raises(VizoptError, match="for a SavedModel folder or a concrete function"):
        vizopt.load(old / "check.meta", freeze=True)
    shutil.copy(modern / "saved_model.pb", tmp_path)
    with pytest.raises(VizoptError, match="cannot freeze"):
        vizopt.load(tmp_path, freeze=True)


def test_a_graph_from_python_becomes_a_saved_model(tmp_path):
    vizopt.build(y=vizopt.placeholder("x", ["batch", 3]) @ WEIGHTS).save(tmp_path / "model")
    model = tf.saved_model.load(str(tmp_path / "model"))
    runtimes.assert_same([X @ WEIGHTS], [model.signatures["serving_default"](x=tf.constant(X))["y"]])


def test_saving_never_loses_variables_or_other_files(old, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(VizoptError, match=r"would replace this folder, and 'thesis\.tex'"):
        vizopt.load(old / "model").save(tmp_path)
    with pytest.raises(VizoptError, match="not a SavedModel"):
        vizopt.load(tmp_path)
    vizopt.load(old / "model").save(tmp_path / "bare.pb")
    with pytest.raises(VizoptError, match="without values for its variables"):
        vizopt.load(tmp_path / "bare.pb").save(tmp_path / "model")
    graph = vizopt.load(shutil.copytree(old / "model", tmp_path / "moved"))
    shutil.rmtree(tmp_path / "moved")
    with pytest.raises(VizoptError, match="variables are no longer at"):
        graph.save(tmp_path / "model")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bare.pb", "thesis.tex"]


def test_an_object_that_is_no_graph_is_refused():
    for source in (branching, tf.constant(1), tf.Module(), v1.NodeDef()):
        with pytest.raises(VizoptError, match="concrete function"):
            vizopt.load(source)


def test_a_function_may_be_pruned_to_nothing_and_a_name_that_came_odd_stays():
    original = text_format.Parse(
        """
        node { name: '_call' op: 'f' }
        library { function { signature { name: 'f' } node_def { name: 'idle' op: 'NoOp' } } }""",
        v1.GraphDef(),
    )
    graph = vizopt.optimize(vizopt.load(original), only=["prune"]).after
    copy = v1.GraphDef.FromString(serialize(graph))
    assert (copy.node, len(copy.library.function[0].node_def)) == (original.node, 0)


def test_a_frozen_signature_keeps_its_names(tmp_path):
    module = tf.Module()
    module.scale = tf.Variable(3.0)
    serve = tf.function(lambda x: {"score": x * module.scale, "label": x + 1}, autograph=False)
    tf.saved_model.save(module, str(tmp_path / "in"), serve.get_concrete_function(tf.TensorSpec([], name="x")))
    vizopt.optimize(vizopt.load(tmp_path / "in", freeze=True)).after.save(tmp_path / "out")
    served = tf.saved_model.load(str(tmp_path / "out")).signatures["serving_default"](x=tf.constant(2.0))
    assert {name: float(value) for name, value in served.items()} == {"score": 6, "label": 3}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_bare_graph_never_replaces_a_file_with_signatures(old, tmp_path):
    shutil.copytree(old / "model", tmp_path / "model")
    shutil.copy(old / "check.meta", tmp_path / "meta.pb")
    before, inner = contents(tmp_path), tmp_path / "model/saved_model.pb"
    for source, target in ((inner, inner), (old / "check.meta", inner), (tmp_path / "meta.pb", tmp_path / "meta.pb")):
        with pytest.raises(VizoptError, match="would lose its signatures"):
            vizopt.load(source).save(target)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("hashed_bytes", [0, 1 << 20])
@pytest.mark.parametrize("name", ["variables/variables.data-00000-of-00001", "assets/words.txt"])
def test_variables_and_assets_are_saved_only_as_they_were_loaded(modern, tmp_path, monkeypatch, name, hashed_bytes):
    monkeypatch.setattr(companions, "HASHED_BYTES", hashed_bytes)
    folder = shutil.copytree(modern, tmp_path / "model")
    graph = vizopt.load(folder)
    graph.save(folder)
    graph.save(folder)
    (folder / name).write_bytes((folder / name).read_bytes()[::-1])
    with pytest.raises(VizoptError, match="has changed"):
        graph.save(tmp_path / "out")
    assert list(tmp_path.iterdir()) == [folder]


def test_a_meta_graph_does_not_replace_a_strangers_checkpoint(old, tmp_path):
    (tmp_path / "best.index").write_text("a month of training")
    with pytest.raises(VizoptError, match="another checkpoint"):
        vizopt.load(old / "check.meta").save(tmp_path / "best.meta")
    assert contents(tmp_path) == {tmp_path / "best.index": b"a month of training"}


def test_a_model_saved_among_its_own_assets_does_not_copy_itself(modern, tmp_path):
    folder = shutil.copytree(modern, tmp_path / "model")
    vizopt.load(folder).save(folder / "assets/copy")
    assert [path.name for path in (folder / "assets/copy/assets").iterdir()] == ["words.txt"]


def test_a_crash_while_freezing_is_an_error(modern, tmp_path, monkeypatch):
    (tmp_path / "crash.py").write_text("import os\ndef freeze(*_): os._exit(1)")
    monkeypatch.setattr(freezing, "_WORKER", Worker(tmp_path / "crash.py"))
    with pytest.raises(VizoptError, match="cannot freeze this model: it crashed"):
        vizopt.load(modern, freeze=True)


def test_a_model_whose_ops_only_this_process_knows_is_frozen_here(modern, tmp_path, monkeypatch):
    (tmp_path / "bare.py").write_text("def freeze(*_): raise RuntimeError(\"Op type not registered 'Mine'\")")
    monkeypatch.setattr(freezing, "_WORKER", Worker(tmp_path / "bare.py"))
    runtimes.assert_same([X @ WEIGHTS], vizopt.load(modern, freeze=True).evaluate(x=X).values())
