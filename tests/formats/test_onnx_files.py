"""ONNX on disk: text, tensors of every dtype, external data, and bad input."""

import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import assert_same, floats, parse, run, saved

import vizopt
from vizopt import VizoptError, limits
from vizopt.formats.onnx import storage
from vizopt.formats.onnx.types import DTYPES
from vizopt.formats.onnx.weights import WeightStore
from vizopt.ir import dtypes

X = {"x": floats(2, 64)}


def weighty():
    """Large tensors as an initializer, in a Constant node and in a subgraph."""
    model = parse("""g (float[2, 64] x) => (float[2, 64] y) <bool yes = {1}> {
        c = Constant <value = float {0}> ()
        a = MatMul (x, w)
        b = MatMul (a, c)
        y = If (yes) <then_branch = t () => (float[2, 64] p) { p = MatMul (b, inner) },
                      else_branch = e () => (float[2, 64] q) { q = Neg (b) }> }""")
    w, c, inner = (numpy_helper.from_array(floats(64, 64, seed=len(name)), name) for name in ("w", "cc", "inner"))
    model.graph.initializer.append(w)
    model.graph.node[0].attribute[0].t.CopyFrom(c)
    model.graph.node[-1].attribute[0].g.initializer.append(inner)
    return model


def external(folder, name="model.onnx"):
    path = folder / name
    onnx.save(weighty(), path, save_as_external_data=True, location=f"{name}.data", convert_attribute=True)
    return path


def with_tensor(tensor):
    model = parse("g () => (float[] y) { y = Identity (w) }")
    model.graph.initializer.append(tensor)
    return model


def stub(shape, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=shape, data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


@pytest.mark.parametrize("name", ["model.onnx", "MODÈLE 1.ONNX", "model.onnxtxt", "model.ONNXTXT"])
def test_a_saved_file_loads_and_runs(tmp_path, name):
    vizopt.load(weighty()).save(tmp_path / name)
    assert_same(run(saved(vizopt.load(tmp_path / name)), X), run(weighty(), X), 0)


def test_large_tensors_and_metadata_come_back_unchanged():
    model = weighty()
    model.doc_string, model.graph.doc_string, model.graph.node[1].doc_string = "a", "b", "c"
    helper.set_model_props(model, {"labels": "cat, dog"})
    assert saved(vizopt.load(model)) == model


def test_text_from_windows_loads(tmp_path):
    path = tmp_path / "model.onnxtxt"
    model = parse("g (float[2] x) => (float[2] y) { y = Neg (x) }")
    path.write_text(onnx.printer.to_text(model), "utf-8-sig", newline="\r\n")
    assert saved(vizopt.load(path)) == model


@pytest.mark.parametrize("size", [5, 1025])
@pytest.mark.parametrize(("code", "dtype"), DTYPES.items())
def test_tensors_of_every_dtype_are_decoded_and_encoded(code, dtype, size):
    numbers = np.arange(size) % 2 + (dtype == "float8_e8m0fnu")
    array = numbers.astype(str).astype(object) if dtype == "string" else numbers.astype(dtypes.to_numpy(dtype))
    for proto in (numpy_helper.from_array(array, "w"), helper.make_tensor("w", code, [size], array)):
        graph = vizopt.load(with_tensor(proto))
        tensor = graph["w"].types[0].value
        assert (tensor.dtype, tensor.array.tolist()) == (dtype, array.tolist())
        assert saved(graph, check=False).graph.initializer[0] == proto
    weights, written = WeightStore(), TensorProto()
    weights.write(tensor, written)
    assert weights.read(written) == tensor


def test_text_refuses_what_it_cannot_hold(tmp_path):
    graph = vizopt.load(with_tensor(numpy_helper.from_array(np.array([1j], np.complex64), "w")))
    with pytest.raises(VizoptError, match=r"Save it as \.onnx"):
        graph.save(tmp_path / "model.onnxtxt")
    assert list(tmp_path.iterdir()) == []


def test_external_data_that_fits_is_saved_inline(tmp_path):
    path = external(tmp_path)
    graph = vizopt.load(path)
    assert_same(graph.evaluate(X).values(), run(weighty(), X), 1e-3)
    assert saved(graph) == onnx.load(path)


def test_external_data_is_written_when_needed_even_over_its_source(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_FILE_BYTES", 10_000)
    path = external(tmp_path)
    graph, expected = vizopt.load(path), run(weighty(), X)
    for target in (path, path, tmp_path / "other.onnx"):
        graph.save(target)
        assert target.stat().st_size < 10_000
        assert_same(run(target, X), expected, 0)
    with pytest.raises(VizoptError, match="2 GB"):
        graph.save(tmp_path / "model.onnxtxt")


def test_saving_leaves_the_data_of_a_renamed_source_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_FILE_BYTES", 10_000)
    original = external(tmp_path).rename(tmp_path / "original.onnx")
    vizopt.load(original, outputs=["a"]).save(tmp_path / "model.onnx")
    assert_same(run(original, X), run(weighty(), X), 0)


def test_gigabytes_of_external_data_are_not_read_on_opening(tmp_path):
    with (tmp_path / "big.data").open("wb") as file:
        file.truncate(3 * 2**30)
    (tmp_path / "big.onnx").write_bytes(with_tensor(stub([3, 2**28], location="big.data")).SerializeToString())
    tracemalloc.start()
    text = str(vizopt.load(tmp_path / "big.onnx"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "f32[3, 268435456]" in text
    assert peak < 20_000_000


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "../beside.data"}, "outside the model's folder"),
        ({"location": "short.data"}, "truncated"),
        ({"location": "short.data", "offset": -4}, "not a position"),
        ({}, "missing"),
    ],
)
def test_bad_external_data_is_refused(tmp_path, entries, message):
    path = tmp_path / "folder" / "model.onnx"
    path.parent.mkdir()
    (tmp_path / "beside.data").write_bytes(bytes(16))
    path.with_name("short.data").write_bytes(bytes(8))
    path.write_bytes(with_tensor(stub([4], **entries)).SerializeToString())
    with pytest.raises(VizoptError, match=f"model.onnx.*{message}"):
        vizopt.load(path)


def nested(depth):
    body = "y0 = Neg (x)"
    for level in range(1, depth + 1):
        branches = f"then_branch = t () => (float[2] y{level - 1}) {{ {body} }}, "
        body = f"y{level} = If (c) <{branches} else_branch = e () => (float[2] z) {{ z = Abs (x) }}>"
    return f"g (float[2] x, bool c) => (float[2] y{depth}) {{ {body} }}"


def calls(depth, width, last="Neg"):
    text = "g (float[2] x) => (float[2] y) { y = local.F0 (x) }"
    for level in range(depth):
        op = f"local.F{level + 1}" if level + 1 < depth else last
        steps = " ".join(f"v{i + 1} = {op} (v{i})" for i in range(width))
        text += f'<domain: "local", opset_import: ["" : 18, "local" : 1]> F{level} (v0) => (v{width}) {{ {steps} }}'
    return text


def body(text):
    return parse(f"g (float[2] x) => (float[2] y) {{ {text} }}")


BAD = {
    "Node 'y' reads 'hiden'.*Did you mean 'hidden'": body("hidden = Neg (x)  y = Neg (hiden)"),
    "output 'y', which nothing computes": body("z = Neg (x)"),
    "Two values are named 'y'": body("y = Neg (x)  y = Abs (x)"),
    "cycle": body("a = Add (x, y)  y = Neg (a)"),
    "call each other": parse(calls(2, 1, last="local.F0")),
    "nodes, calls expanded": parse(calls(20, 10)),
    "nest 25 deep": parse(nested(limits.MAX_NESTING + 1)),
    "needs 1,000,000,000,000 values but holds 1": with_tensor(
        TensorProto(name="w", data_type=1, dims=[10**12], float_data=[1])
    ),
    "bytes but holds 4": with_tensor(TensorProto(name="w", data_type=1, dims=[10**12], raw_data=bytes(4))),
    "negative size": with_tensor(TensorProto(name="w", data_type=1, dims=[-1, -1], raw_data=bytes(4))),
    "unknown element type 99": with_tensor(TensorProto(name="w", data_type=99)),
    "location .* is not UTF-8": onnx.load_from_string(
        with_tensor(stub([4], location="cafe")).SerializeToString().replace(b"cafe", b"caf\xe9")
    ),
    "not UTF-8": onnx.load_from_string(body("y = Neg (x)").SerializeToString().replace(b"Neg", b"N\xe9g")),
    "'alpha' twice": body("y = Elu <alpha = 1.0, alpha = 2.0> (x)"),
    "no graph": onnx.ModelProto(ir_version=8),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_model_is_refused_with_the_cause(message):
    with pytest.raises(VizoptError, match=message):
        vizopt.load(BAD[message])


def test_nesting_up_to_the_limit_works():
    model = parse(nested(limits.MAX_NESTING))
    assert saved(vizopt.load(model), check=False) == model


@pytest.mark.parametrize("suffix", [".onnx", ".onnxtxt"])
def test_a_truncated_file_is_refused_wherever_it_ends(tmp_path, suffix):
    path = tmp_path / f"model{suffix}"
    model = parse(nested(1))
    data = model.SerializeToString() if suffix == ".onnx" else onnx.printer.to_text(model).encode()
    for end in range(1, len(data)):
        path.write_bytes(data[:end])
        with pytest.raises(VizoptError, match=path.name):
            vizopt.load(path)


def test_text_keeps_the_line_ends_in_a_string_and_refuses_bytes(tmp_path):
    words = ["a\rb", "\r\n", "\n"]
    vizopt.load(with_tensor(numpy_helper.from_array(np.array(words, object), "w"))).save(tmp_path / "m.onnxtxt")
    assert vizopt.load(tmp_path / "m.onnxtxt").evaluate()["y"].tolist() == words
    with pytest.raises(VizoptError, match=r"Save it as \.onnx"):
        vizopt.load(with_tensor(helper.make_tensor("w", 8, [1], [b"\xff"]))).save(tmp_path / "m.onnxtxt")


def test_fields_of_a_newer_onnx_come_back():
    model = parse(calls(1, 1))
    for message in (model, model.graph, model.graph.node[0], model.functions[0]):
        message.MergeFromString(b"\xf8\x07\x05")
    assert saved(vizopt.load(model)).SerializeToString() == model.SerializeToString()


def test_a_constant_may_be_defined_twice_if_it_is_the_same():
    twice = "k = Constant <value_float = 3.0> ()  k = Constant <value_float = {}> ()  y = Mul (x, k)"
    assert run(saved(vizopt.load(body(twice.format(3.0)))), {"x": np.ones(2, "f")})[0].tolist() == [3, 3]
    with pytest.raises(VizoptError, match="Two values are named 'k'"):
        vizopt.load(body(twice.format(4.0)))
    model = with_tensor(numpy_helper.from_array(floats(2), "w"))
    model.graph.initializer.append(model.graph.initializer[0])
    assert len(saved(vizopt.load(model), check=False).graph.initializer) == 1


def test_a_size_declared_as_minus_one_is_unknown_once_the_graph_has_changed():
    model = parse("""g (float[6] x) => (float[-1, 3] y) <int64[1] three = {3}, float[-1, 3] r> {
        n = Shape (x)  rows = Div (n, three)  to = Concat <axis = 0> (rows, three)  r = Reshape (x, to)
        y = Neg (r) }""")
    assert saved(vizopt.load(model), check=False) == model
    sizes = saved(vizopt.optimize(model).after).graph.output[0].type.tensor_type.shape.dim
    assert [size.WhichOneof("value") for size in sizes] == [None, "dim_value"]
