"""GraphDefs: what is read, what is saved, and what is refused."""

import subprocess
import sys
import tracemalloc
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
import runtimes
import tensorflow as tf
from google.protobuf import text_format

import vizopt
from vizopt import VizoptError, ops
from vizopt.formats.files import in_format
from vizopt.formats.tensorflow import TENSORFLOW, loading
from vizopt.formats.tensorflow.saving import serialize
from vizopt.ir.node import Ref

v1 = tf.compat.v1
SAMPLES = sorted(runtimes.GRAPHS.glob("*/*.pbtxt"))
FLOAT = "attr { key: 'T' value { type: DT_FLOAT } }"
X = "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }"


def parsed(text):
    return text_format.Parse(text, v1.GraphDef())


def saved(graph):
    return {node.name: node for node in v1.GraphDef.FromString(serialize(graph)).node}


def node(name, op, *inputs, attrs=FLOAT):
    return f"node {{ name: '{name}' op: '{op}' input: {list(inputs)} {attrs} }}"


def const(tensor):
    return parsed(node("c", "Const", attrs=f"attr {{ key: 'value' value {{ tensor {{ {tensor} }} }} }}"))


def same_results(graph_def, outputs, feeds, folder, **options):
    """Optimizes, and compares in TensorFlow. Gives the optimized graph."""
    (folder / "before.pb").write_bytes(graph_def.SerializeToString())
    after = vizopt.optimize(vizopt.load(folder / "before.pb", outputs=outputs), aggressive=True, **options).after
    after.save(folder / "after.pb")
    for feed in feeds:
        runtimes.assert_same(*(runtimes.run(folder / name, outputs, feed) for name in ("before.pb", "after.pb")))
    return after


@pytest.mark.parametrize("suffix", [".pb", ".PBTXT"])
def test_loading_and_saving_changes_nothing(suffix, tmp_path):
    assert SAMPLES
    for path in SAMPLES:
        vizopt.load(path).save(tmp_path / f"modèle 1{suffix}")
        copy = (tmp_path / f"modèle 1{suffix}").rename(tmp_path / f"copy{suffix.lower()}")
        assert runtimes.read(copy) == runtimes.read(path)


def test_odd_spellings_unknown_ops_and_any_order_survive():
    hints = "device: '/cpu:0' attr { key: '_class' value { list { s: 'loc:@gone' } } }"
    custom = "attr { key: 'f' value { func { name: 'g' } } } attr { key: 's' value { s: '\\377' } }"
    original = parsed(
        node("y", "Add", "odd:2", "x:0", "^x", "^x", attrs=FLOAT + hints) + node("odd", "Mine", "x", attrs=custom) + X
    )
    graph = vizopt.load(original)
    assert [(n.name, n.kind, n.ports) for n in graph][1:] == [("odd", ops.Opaque, 3), ("y", ops.Opaque, 1)]
    assert (graph["y"].types[0].dtype, graph["y"].device) == ("float32", "/cpu:0")
    assert v1.GraphDef.FromString(serialize(graph)) == original
    retyped = replace(graph, nodes={**graph.nodes, "odd": graph["odd"]._replace(source=None)})
    assert saved(retyped)["odd"] == original.node[1]


def test_a_rewired_node_keeps_all_else_but_hints_that_became_wrong(tmp_path):
    with tf.Graph().as_default() as built:
        x = v1.placeholder(tf.float32, [2, 3], "x")
        turned = tf.transpose(x, [1, 0], name="turned")
        with v1.colocate_with(turned), v1.colocate_with(x):
            middle = tf.identity(turned, name="middle")
        tf.add(tf.transpose(middle, [1, 0]), x, name="y")
    original = built.as_graph_def(add_shapes=True)
    original.node[-1].input[1] = "x:0"
    feed = {"x": np.arange(6, dtype=np.float32).reshape(2, 3)}
    nodes = saved(same_results(original, ["y"], [feed], tmp_path, only=["cancel_transpose_chain", "prune"]))
    assert nodes["y"].input == ["middle", "x:0"]
    assert "_output_shapes" in nodes["y"].attr
    assert "_output_shapes" not in nodes["middle"].attr
    assert nodes["middle"].attr["_class"].list.s == [b"loc:@x"]


def test_outputs_are_what_nothing_consumes_and_targets_are_kept():
    pinned = FLOAT + "attr { key: '_grappler_do_not_remove' value { b: true } }"
    parts = FLOAT + "attr { key: 'num' value { i: 2 } }"
    original = parsed(
        X + node("a", "Neg", "x", attrs=pinned) + node("y", "Unpack", "a", attrs=parts)
        + node("b", "Abs", "x") + node("go", "NoOp", "^b", attrs="")
    )  # fmt: skip
    graph = vizopt.load(original)
    assert graph.outputs == {"y": Ref("y"), "y:1": Ref("y", 1)}
    assert graph.keep == {"a", "go"}
    assert list(vizopt.load(original, outputs=["x"]).nodes) == ["x", "a"]


@pytest.mark.parametrize(("producer", "shape"), [(21, None), (22, ())])
def test_an_empty_shape_once_meant_any(producer, shape):
    text = X.replace("} } }", "} } attr { key: 'shape' value { shape { } } } }")
    assert vizopt.load(parsed(f"{text} versions {{ producer: {producer} }}"))["x"].types[0].shape == shape


@pytest.mark.parametrize(
    "dtype",
    [
        *["float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"],
        *["bool", "complex64", "complex128", ml_dtypes.bfloat16],
    ],
)
def test_constants_of_every_dtype_are_read_and_written_as_tensorflow_does(dtype):
    values = np.array([[-1, 0, 3], [7, 1, -5]]).astype(dtype)
    for array in (values, values[0, 0], values[:0], np.broadcast_to(values[0, 0], (4, 2)), np.tile(values, 999)):
        original = const("")
        original.node[0].attr["value"].tensor.CopyFrom(tf.make_tensor_proto(array))
        graph = vizopt.load(original)
        runtimes.assert_same([array], [graph["c"].types[0].value.array])
        assert saved(graph)["c"] == original.node[0]
        written = saved_from_python(c=vizopt.constant(array))["c"]
        runtimes.assert_same([array], [tf.make_ndarray(written.attr["value"].tensor)])


def saved_from_python(**outputs):
    return saved(in_format(vizopt.build(**outputs), TENSORFLOW))


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ("dtype: DT_INT32 int_val: [1, 2]", [1, 2, 2]),
        ("dtype: DT_FLOAT", [0, 0, 0]),
        ("dtype: DT_UINT64 uint64_val: [18446744073709551615, 1]", [2**64 - 1, 1, 1]),
        ("dtype: DT_STRING string_val: ['a\\000', '']", [b"a\0", b"", b""]),
    ],
)
def test_a_short_list_repeats_its_last_value(values, wanted):
    assert vizopt.load(const(values + " tensor_shape { dim { size: 3 } }")).evaluate()["c"].tolist() == wanted


@pytest.mark.parametrize(
    "tensor",
    [
        "dtype: DT_QUINT8 int_val: 3",
        "dtype: DT_FLOAT tensor_content: 'abc'",
        "dtype: DT_FLOAT float_val: [1, 2]",
        "dtype: DT_FLOAT tensor_shape { dim { size: -1 } }",
    ],
)
def test_a_constant_that_cannot_be_decoded_is_opaque(tensor):
    graph = vizopt.load(const(tensor))
    assert graph["c"].kind is ops.Opaque
    assert "stay opaque (c)" in graph.notes[0]


@pytest.mark.parametrize("values", ["1", "[1, 2]"])
@pytest.mark.parametrize("size", [10**5, 10**12])
def test_a_huge_declared_tensor_allocates_nothing(values, size):
    original = const(f"dtype: DT_FLOAT float_val: {values} tensor_shape {{ {f'dim {{ size: {size} }}' * 2} }}")
    original.node[0].attr["dtype"].type = tf.float32.as_datatype_enum
    original.MergeFrom(parsed(node("y", "Neg", "c")))
    tracemalloc.start()
    data = serialize(vizopt.optimize(vizopt.load(original)).after)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(data) < 300 and peak < 20e6


def test_a_loop_assumes_no_shape_and_no_value(tmp_path):
    with tf.Graph().as_default() as built:
        x = v1.placeholder(tf.float32, [1, 2], "x")
        v1.disable_control_flow_v2()
        try:
            _, grown = v1.while_loop(
                lambda i, v: i < 3,
                lambda i, v: (i + 1, tf.concat([v, tf.transpose(tf.transpose(v)) * (tf.constant(2.0) + 1)], 0)),
                [0, x],
                [tf.TensorShape([]), tf.TensorShape([None, 2])],
            )
            chosen = v1.cond(x[0, 0] > 0, lambda: tf.constant(1.0) + 2, lambda: x[0, 1] * 1)
        finally:
            v1.enable_control_flow_v2()
        tf.add(tf.cast(tf.shape(grown)[0], tf.float32) * grown, chosen, name="y")
    graph = vizopt.load(built)
    flow = [n for n in graph if n.op in ("Enter", "Merge", "Switch", "Exit", "NextIteration", "LoopCond")]
    assert all(n.kind.is_flow and n.types[0].dtype and n.types[0].value is None for n in flow)
    assert graph["while/Merge_1"].types[0].shape is None
    feeds = [{"x": np.array([[sign, 5]], np.float32)} for sign in (1, -1)]
    same_results(built.as_graph_def(), ["y"], feeds, tmp_path)


def test_constants_made_inside_a_v1_loop_belong_to_its_frame(tmp_path):
    def body(i, v):
        turned = tf.transpose(tf.transpose(v, [1, 0, 2]), [0, 2, 1])
        return i + 1, tf.reshape(tf.reshape(turned, [4, 2]), tf.shape(v)) / 4 + tf.ones([2, 2, 2]) * 3

    with tf.Graph().as_default() as built:
        x = v1.placeholder(tf.float32, [2, 2, 2], "x")
        v1.disable_control_flow_v2()
        try:
            tf.identity(v1.while_loop(lambda i, v: i < 3, body, [0, x])[1], name="y")
        finally:
            v1.enable_control_flow_v2()
    feed = {"x": np.arange(8, dtype=np.float32).reshape(2, 2, 2)}
    for add_shapes in (False, True):
        assert same_results(built.as_graph_def(add_shapes=add_shapes), ["y"], [feed], tmp_path).ops["Transpose"] == 1


def test_whatever_reads_a_v1_variable_is_opaque_but_typed():
    with tf.Graph().as_default() as built:
        variable = tf.raw_ops.VariableV2(shape=[2, 3], dtype=tf.float32, name="v")
        tf.raw_ops.Assign(ref=variable, value=tf.ones([2, 3]), name="set")
        tf.negative(tf.reduce_sum(variable, 0, name="sum"), name="y")
    graph = vizopt.load(built)
    assert (graph["sum"].kind, repr(graph["sum"].types[0]), graph["y"].kind) == (ops.Opaque, "f32[3]", ops.Neg)
    assert (list(graph.outputs), graph.keep) == (["y"], {"set"})
    assert "Variables stay opaque" in graph.notes[0]


def test_the_wrapper_of_a_custom_gradient_is_an_identity_only_if_nothing_else_hangs_on_it():
    with tf.Graph().as_default() as built:
        x, other = (v1.placeholder(tf.float32, [2], name) for name in ("x", "other"))
        tf.negative(tf.identity_n([x * 2, x], name="wrapper")[0])
        tf.negative(tf.identity_n([x * 2, other], name="waits")[0])
        tf.add(*tf.identity_n([x * 2, x], name="both"))
    graph = vizopt.load(built)
    assert [graph[name].kind for name in ("wrapper", "waits", "both")] == [ops.Identity, ops.Opaque, ops.Opaque]


def test_names_from_python_are_made_legal_inside_and_refused_outside():
    x = vizopt.placeholder("x", [2])
    nodes = saved_from_python(y=abs((-(x * x).named("a b")).named("_a:b")))
    assert [(n.name, n.input) for n in nodes.values()][2:] == [("a_b_1", ["a_b"]), ("y", ["a_b_1"])]
    for outputs in ({"größe": -x}, {"y": -vizopt.placeholder("my input", [2])}):
        with pytest.raises(VizoptError, match="does not allow the name"):
            saved_from_python(**outputs)


def test_an_input_with_a_default_stays_an_input_when_it_is_pinned(tmp_path):
    with tf.Graph().as_default() as built:
        tf.negative(v1.placeholder_with_default([1.0, 2.0], [None], "x"), name="y")
    graph = vizopt.optimize(vizopt.load(built, shapes={"x": [2]})).after
    graph.save(tmp_path / "model.pb")
    assert runtimes.run(tmp_path / "model.pb", ["y"], {})[0].tolist() == [-1, -2]
    assert runtimes.run(tmp_path / "model.pb", ["y"], {"x": [3, 4]})[0].tolist() == [-3, -4]


@pytest.mark.parametrize("name", ["model.pbtxt", "model.pb"])
def test_text_may_have_a_byte_order_mark_comments_and_crlf(name, tmp_path):
    (tmp_path / name).write_bytes(f"\ufeff# é\r\n\r\n{X}\r\n{node('y', 'Neg', 'x')}\r\n".encode())
    assert list(vizopt.load(tmp_path / name).nodes) == ["x", "y"]


BINARY = parsed(X + node("y", "Neg", "x")).SerializeToString()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BINARY[:-3], "truncated"),
        (b"\x89PNG\r\n", "not a TensorFlow"),
        (X[:-9], "not a valid GraphDef in text form: 1:"),
        ("node { nmae: 'x' }", 'no field named "nmae"'),
        ("node { attr { key: 'a' value { func { " + "attr { key: 'a' value { func { " * 2000, "nested too deeply"),
        ("versions { producer: 1 }", "no nodes"),
        ("node { name: 'x' }", "'x' has no op"),
        (X + X, "Two nodes are named 'x'"),
        (X + node("y", "Neg", "xx"), "'y' reads 'xx', which does not exist. Did you mean 'x'"),
        (X + node("y", "Neg", "^xx"), "'y' reads 'xx'"),
        (X + node("y", "Neg", ""), "'y' has an empty input"),
        (X + node("y", "Neg", "x:1"), "'y' reads output 1 of 'x'"),
        (node("x", "Mine") + node("y", "Neg", "x:999999999"), "'y' reads output 999999999 of 'x'"),
        (node("a", "Neg", "b") + node("b", "Neg", "a"), "cycle: 'a' <- 'b' <- 'a'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(content, message, tmp_path):
    (tmp_path / "bad.pb").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(VizoptError) as caught:
        vizopt.load(tmp_path / "bad.pb")
    assert "bad.pb" in str(caught.value) and message in str(caught.value)


@pytest.mark.parametrize("op", ["Transpose", "Conv2D", "ConcatV2", "Split", "MaxPool", "Cast", "If", "Merge", "Sum"])
@pytest.mark.parametrize("count", [0, 1, 2])
def test_a_malformed_node_is_kept_but_never_rewritten(op, count):
    junk = "".join(f"attr {{ key: '{key}' value {{ s: 'x' }} }}" for key in ("strides", "num_split", "DstT"))
    original = parsed(X + node("y", op, *["x"] * count, attrs=junk))
    graph = vizopt.optimize(vizopt.load(original)).after
    assert graph["y"].kind.has_effects
    assert saved(graph)["y"] == original.node[1]


def test_too_many_nodes_are_refused(monkeypatch):
    monkeypatch.setattr(loading, "MAX_NODES", 1)
    with pytest.raises(VizoptError, match="has 2 nodes"):
        vizopt.load(parsed(X + node("y", "Neg", "x")))


def test_tensorflow_is_not_needed(tmp_path):
    script = (
        "import sys; sys.modules['tensorflow'] = None; import vizopt; "
        "vizopt.load(sys.argv[1]).save(sys.argv[2]); print(len(vizopt.load(sys.argv[2])))"
    )
    command = [sys.executable, "-c", script, runtimes.GRAPHS / "reference/transposes_adjacent.pbtxt", tmp_path / "m"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == "10"
