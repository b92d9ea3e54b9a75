"""What `load` and `save` do alike for every format."""

import pytest
from graphtools import feed

import vizopt
from vizopt import VizoptError, examples
from vizopt.formats.atomic import replacing

SUFFIXES = [".onnx", ".onnxtxt", ".pb", ".pbtxt"]


@pytest.fixture(params=SUFFIXES)
def path(request, tmp_path):
    path = tmp_path / f"mön modèle{request.param.upper()}"
    examples.attention().save(path)
    return path


def test_spaces_accents_and_an_upper_case_suffix_just_work(path):
    inputs = feed(examples.attention())
    assert vizopt.load(str(path)).evaluate(inputs)["y"] == pytest.approx(
        examples.attention().evaluate(inputs)["y"], abs=1e-5
    )


def test_a_truncated_file_is_named(path):
    path.write_bytes(path.read_bytes()[:1001])
    with pytest.raises(VizoptError, match="mön modèle"):
        vizopt.load(path)


def test_cutting_down_to_chosen_outputs(path):
    graph = vizopt.load(path, outputs=["layer1/query/add"])
    assert (list(graph.outputs), graph.ops.total()) == (["layer1/query/add"], 2)
    graph.save(path)
    assert list(vizopt.load(path).outputs) == ["layer1/query/add"]
    with pytest.raises(VizoptError, match="Did you mean 'layer1/query/add'"):
        vizopt.load(path, outputs=["layer1/query/ad"])


def test_pinning_shapes(path):
    vizopt.load(path, shapes={"tokens": [2, 5, None]}).save(path)
    assert vizopt.load(path)["y"].types[0].shape == (2, 5, 16)
    with pytest.raises(VizoptError, match=r"is f32\[2, 5, 16\], so it cannot be \[2, 5\]"):
        vizopt.load(path, shapes={"tokens": [2, 5]})
    with pytest.raises(VizoptError, match="Did you mean 'tokens'"):
        vizopt.load(path, shapes={"token": [2, 5, 16]})


def test_pinning_a_symbol(tmp_path):
    examples.attention().save(tmp_path / "m.onnx")
    assert repr(vizopt.load(tmp_path / "m.onnx", shapes={"batch": 1})["y"].types[0]) == "f32[1, length, 16]"


def test_converting_between_frameworks_is_refused_and_loses_nothing(path):
    other = path.with_suffix(".pb" if "ONNX" in path.suffix else ".onnx")
    other.write_bytes(b"precious")
    with pytest.raises(VizoptError, match="does not convert between frameworks"):
        vizopt.load(path).save(other)
    assert other.read_bytes() == b"precious"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.onnx", b"", "is empty"),
        ("m.pb", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        ("m.h5", b"\x89HDF", "Keras file. Export"),
        ("m.KERAS", b"PK", "Keras file. Export"),
        ("m.pt", b"PK", "torch.onnx.export"),
        ("m.tflite", b"....TFL3", "TensorFlow Lite"),
        ("m.csv", b"a,b", "vizopt opens .onnx"),
        ("m.onnx", None, "No such file"),
    ],
)
def test_other_files_get_a_message_that_names_file_and_cause(name, content, message, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(VizoptError, match=f"{name}.*{message}"):
        vizopt.load(tmp_path / name)


def test_a_failed_save_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as new:
        new.write_text("half")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
    with pytest.raises(VizoptError, match="Cannot write"):
        examples.identities().save(tmp_path / "no" / "model.onnx")
