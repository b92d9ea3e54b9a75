"""ONNX weights in other files: those that change, are shared, are many, or are not there."""

import os
import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_models import assert_same, floats, parse, run

import vizopt
from vizopt import VizoptError
from vizopt.formats.onnx import external
from vizopt.lab import prepare

SIZE = 256
X = {"x": floats(1, SIZE)}


def layer(fill=1.0):
    """It has two transposes to cancel, and one to fold into its weights, which are too large to be read at once."""
    model = parse(f"""g (float[1, {SIZE}] x) => (float[1, {SIZE}] y) {{
        a = Transpose (x)  b = Transpose (a)  t = Transpose (w)  y = MatMul (b, t) }}""")
    model.graph.initializer.append(numpy_helper.from_array(floats(SIZE, SIZE) * np.float32(fill), "w"))
    return model


def stored(path, fill=1.0, location="m.onnx.data"):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(layer(fill), path, save_as_external_data=True, location=location)
    os.utime(path.with_name(location), (0, 0))  # so that a write shows, however coarse the clock
    return path


def assert_computes(path, fill=1.0):
    assert_same(run(onnx.load(path, "protobuf"), X), run(layer(fill), X), 1e-3)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("most_mapped", [0, 1000])
@pytest.mark.parametrize("new_bytes", [0, 4 * SIZE**2], ids=["emptied", "rewritten"])
def test_weights_that_change_after_loading_are_never_used(tmp_path, monkeypatch, new_bytes, most_mapped):
    monkeypatch.setattr(external, "_most_mapped", lambda: most_mapped)
    graph = vizopt.load(stored(tmp_path / "m.onnx"))
    (tmp_path / "m.onnx.data").write_bytes(bytes(new_bytes))
    for use in (lambda: graph.save(tmp_path / "out.onnx"), lambda: graph.evaluate(X), lambda: vizopt.optimize(graph)):
        with pytest.raises(VizoptError, match=r"m\.onnx\.data has changed"):
            use()
    assert names(tmp_path) == ["m.onnx", "m.onnx.data"]


def test_a_folded_view_of_changed_weights_is_not_used_either(tmp_path):
    after = vizopt.optimize(stored(tmp_path / "m.onnx")).after
    assert not after.ops["Transpose"]
    (tmp_path / "m.onnx.data").write_bytes(b"")
    for use in (lambda: after.save(tmp_path / "out.onnx"), lambda: after.evaluate(X)):
        with pytest.raises(VizoptError, match="has changed"):
            use()


def test_a_graph_outlives_the_deletion_of_its_files(tmp_path):
    graph = vizopt.load(stored(tmp_path / "old/m.onnx"))
    shutil.rmtree(tmp_path / "old")
    stored(tmp_path / "old/m.onnx", fill=2)
    graph.save(tmp_path / "out.onnx")
    assert_computes(tmp_path / "out.onnx")


@pytest.mark.parametrize("small_file_bytes", [0, 1 << 16])
def test_more_data_files_than_descriptors(tmp_path, monkeypatch, small_file_bytes):
    resource, count = pytest.importorskip("resource"), 600
    monkeypatch.setattr(external, "SMALL_FILE_BYTES", small_file_bytes)
    adds = " ".join(f"v{i + 1} = Add (v{i}, w{i})" for i in range(count))
    model = parse(f"g (float[2] v0) => (float[2] v{count}) {{ {adds} }}")
    model.graph.initializer.extend(numpy_helper.from_array(np.full(2, i, "f"), f"w{i}") for i in range(count))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, limits[1]))
    try:
        vizopt.load(tmp_path / "m.onnx").save(tmp_path / "out.onnx")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert run(tmp_path / "out.onnx", {"v0": np.zeros(2, "f")})[0].tolist() == [sum(range(count))] * 2


def test_external_data_on_request_takes_listed_values_and_constant_nodes_too(tmp_path):
    model = parse(f"g (float[1, {SIZE}] x) => (float[1, {SIZE}] y) {{ c = Constant () a = Add (x, c) y = Mul (a, w) }}")
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("value", numpy_helper.from_array(floats(SIZE))))
    model.graph.initializer.append(onnx.helper.make_tensor("w", 1, [SIZE], floats(SIZE, seed=1)))
    vizopt.load(model).save(tmp_path / "m.onnx", external_data=True)
    assert names(tmp_path) == ["m.onnx", "m.onnx.data"]
    assert (tmp_path / "m.onnx").stat().st_size < 500
    assert_same(run(tmp_path / "m.onnx", X), run(model, X), 0)


@pytest.mark.parametrize("name", ["m.onnxtxt", "m.pb", "m.svg", "folder"])
def test_only_an_onnx_file_has_external_data(tmp_path, name):
    with pytest.raises(VizoptError, match=r"Only an \.onnx file"):
        vizopt.examples.convnet().save(tmp_path / name, external_data=True)


def test_saving_again_reuses_the_models_own_data_file(tmp_path):
    for fill in (1, 2, 3):
        vizopt.load(layer(fill)).save(tmp_path / "m.onnx", external_data=True)
    assert names(tmp_path) == ["m.onnx", "m.onnx.data"]
    assert_computes(tmp_path / "m.onnx", 3)


@pytest.mark.parametrize("back_up", [shutil.copy, shutil.move])
@pytest.mark.parametrize("name", ["backup.onnx", "m.onnx.bak"])
def test_saving_spares_the_data_that_a_backup_reads(tmp_path, name, back_up):
    back_up(stored(tmp_path / "m.onnx"), tmp_path / name)
    vizopt.load(layer(2)).save(tmp_path / "m.onnx", external_data=True)
    assert_computes(tmp_path / name, 1)
    assert_computes(tmp_path / "m.onnx", 2)


def test_a_model_and_its_data_are_replaced_together_or_not_at_all(tmp_path, monkeypatch):
    def replace(source, target, real=os.replace):
        if target.name == "m.onnx":
            raise PermissionError("in use")
        real(source, target)

    path = stored(tmp_path / "m.onnx")
    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(VizoptError, match="in use"):
        vizopt.load(layer(2)).save(path, external_data=True)
    assert names(tmp_path) == ["m.onnx", "m.onnx.data"]
    assert_computes(path, 1)


@pytest.fixture
def cached(tmp_path):
    """One revision in a download cache: links to blobs, which other revisions may share."""
    stored(tmp_path / "blobs/m.onnx")
    (tmp_path / "revision").mkdir()
    for name, blob in (("m.onnx", "0a1b"), ("m.onnx.data", "2c3d")):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (tmp_path / "revision" / name).symlink_to(f"../blobs/{blob}")
    return tmp_path / "revision/m.onnx"


@pytest.mark.parametrize("external_data", [False, True])
def test_saving_in_a_download_cache_leaves_its_blobs_alone(cached, tmp_path, external_data):
    blobs = {path: path.read_bytes() for path in (tmp_path / "blobs").iterdir()}
    vizopt.optimize(cached).after.save(cached, external_data=external_data)
    assert {path: path.read_bytes() for path in (tmp_path / "blobs").iterdir()} == blobs
    assert_computes(cached)


def test_the_lab_opens_a_model_in_a_download_cache(cached, tmp_path):
    notebook = prepare(tmp_path / "notebooks", cached)
    assert notebook.name == "m.onnx.ipynb"
    assert os.path.join("revision", "m.onnx") in notebook.read_text()


def test_a_link_to_a_model_finds_the_data_beside_the_model(tmp_path):
    (link := tmp_path / "latest.onnx").symlink_to(stored(tmp_path / "v3/m.onnx"))
    graph = vizopt.load(link)
    assert_same(graph.evaluate(X).values(), run(layer(), X), 1e-3)
    with pytest.raises(VizoptError, match=r"Save to .*v3"):
        graph.save(link, external_data=True)


def test_the_data_of_a_functions_default_attribute_is_saved(tmp_path):
    model = parse("""g (float[2] x) => (float[2] y) { y = local.Shift (x) }
        <domain: "local", opset_import: ["" : 18]>
        Shift <by: tensor = float[2] {0, 0}> (a) => (b) { c = Constant <value: tensor = @by> ()  b = Add (a, c) }""")
    default = model.functions[0].attribute_proto[0].t
    default.ClearField("float_data")
    default.data_location = default.EXTERNAL
    default.external_data.add(key="location", value="by")
    (tmp_path / "by").write_bytes(np.float32([3, 4]).tobytes())
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    graph = vizopt.load(tmp_path / "m.onnx")
    (tmp_path / "by").unlink()
    graph.save(tmp_path / "out.onnx")
    assert vizopt.load(tmp_path / "out.onnx").evaluate(x=[0, 0])["y"].tolist() == [3, 4]


@pytest.mark.parametrize("reason", ["is not in", "Git LFS pointer", "loaded by its path"])
def test_a_model_without_its_data_is_rewritten_and_runs_once_the_data_is_back(tmp_path, reason):
    path = stored(tmp_path / "m.onnx")
    data = (tmp_path / "m.onnx.data").rename(tmp_path / "away")
    if "LFS" in reason:
        (tmp_path / "m.onnx.data").write_text("version https://git-lfs.github.com/spec/v1\n")
    graph = vizopt.load(onnx.load(path, load_external_data=False) if "path" in reason else path)
    assert reason in graph.notes[0]
    assert graph.cost.weight_bytes == 4 * SIZE**2
    assert "MatMul" in graph.draw().svg
    result = vizopt.optimize(graph)
    assert "a" not in result.after
    assert result.check().outputs.status == "not checked"
    with pytest.raises(VizoptError, match=f"'w' are not at hand: .*{reason}"):
        graph.evaluate(X)
    result.after.save(path, external_data=True)
    data.replace(tmp_path / "m.onnx.data")
    assert_computes(path)


def test_stripped_weights_are_not_taken_for_equal_or_for_zero(tmp_path):
    model = parse("g (float[2] x) => (float[2] y) <float[2] v = {1, 2}, float[2] w = {3, 4}> { a = Add (x, v)  "
                  "b = Identity (a)  y = Mul (b, w) }")  # fmt: skip
    for tensor in model.graph.initializer:
        tensor.ClearField("float_data")
    graph = vizopt.load(model)
    assert "2 tensors are not at hand: they were stripped" in graph.notes[0]
    vizopt.optimize(graph).after.save(tmp_path / "m.onnx")
    result = onnx.load(tmp_path / "m.onnx").graph
    assert (len(result.node), result.initializer) == (2, model.graph.initializer)
