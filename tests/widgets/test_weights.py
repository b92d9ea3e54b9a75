"""The Node panel shows the values of constants, and how they are spread."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from explorers import MARKUP, explore
from playwright.sync_api import expect

import vizopt
from vizopt import ops
from vizopt.analysis.distribution import distribution
from vizopt.ir.tensor import Tensor
from vizopt.runs.provenance import Catalogue
from vizopt.widgets import panels, weights
from vizopt.widgets.weights import Portraits, portrait

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
nan, inf = np.nan, np.inf


def panel(graph, name, portraits=None):
    catalogue = Catalogue(vizopt.optimize(graph, only=[]))
    return panels.node(catalogue.provenance((), name), None, portraits or Portraits())


@pytest.mark.parametrize(
    ("values", "summary", "bars"),
    [
        (np.arange(20.0), "20 values, from 0 to 19, mean 9.5, 1 is zero", 48),
        ([nan, inf, -inf, 1, 3] * 4, "20 values, from 1 to 3, mean 2, 4 are NaN, 4 are -inf, 4 are inf", 48),
        ([nan] * 20, "20 values, all NaN", 0),
        ([0, -inf] * 10, "20 values, 10 are 0, 10 are -inf", 0),
        ([0.5] * 20, "20 values, all 0.5", 0),
        (np.broadcast_to(nan, [10**6, 10**6]), "1,000,000,000,000 values, all NaN", 0),
        ([-1.5e308, 1.5e308, 1.5e308, 1.5e308] * 5, "20 values, from -1.5e+308 to 1.5e+308, mean 7.5e+307", 48),
        ([0, 5e-324] * 10, "20 values, from 0 to 4.941e-324, mean 0, 10 are zero", 48),
        ([-1, 0, 4, 1] * 5, "20 values, from -1 to 4, mean 1, 5 are zero", 6),
        (np.arange(-128, 128, dtype="int8"), "256 values, from -128 to 127, mean -0.5, 1 is zero", 43),
        ([-(2**63), 2**63 - 1] * 10, f"20 values, from {-(2**63)} to {2**63 - 1}, mean 0", 48),
        ([True, False, False, False] * 5, "20 values, 5 are True, 15 are False", 2),
        ([True] * 20, "20 values, all True", 0),
        (np.array([1, 2] * 10, ml_dtypes.bfloat16), "20 values, from 1 to 2, mean 1.5", 48),
        (np.array([1, nan] * 10, ml_dtypes.float8_e4m3fn), "20 values, 10 are 1, 10 are NaN", 0),
        (np.array([-8, 7] * 10, ml_dtypes.int4), "20 values, from -8 to 7, mean -0.5", 16),
        (["a", "b"] * 10, "20 values", 0),
        ([1j] * 20, "20 values", 0),
        (np.zeros((3, 0)), "no values", 0),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_figures(values, summary, bars):
    shown = portrait(Tensor.of(values))
    assert shown.summary == summary
    assert (len(shown.histogram.heights) if shown.histogram else 0) == bars


def test_the_corner():
    assert portrait(Tensor.of(np.arange(30).reshape(5, 6, 1).transpose(1, 0, 2))).corner == (
        ("0", "6", "12", "…"),
        ("1", "7", "13", "…"),
        ("2", "8", "14", "…"),
        ("⋮",),
    )
    assert portrait(Tensor.of(nan)) == ("", (("NaN",),), None)
    strings = Tensor.of(np.array([b"\xff\n", "x" * 99], object))
    assert portrait(strings).corner == (('"\ufffd\\n"', f'"{"x" * 16}…"'),)


def test_the_bins_are_numpys():
    values = np.random.default_rng(0).normal(size=5000)
    assert distribution(values).bins == tuple(np.histogram(values, 48)[0])


def test_a_large_tensor_is_not_copied_and_its_one_outlier_shows():
    values = np.zeros((5000, 5000), "float32")
    values[1234, 77], values[4321, 5] = 9, nan
    tracemalloc.start()
    shown = portrait(Tensor.of(values.T))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 10
    assert shown.summary == "25,000,000 values, from 0 to 9, mean 3.6e-07, 24,999,998 are zero, 1 is NaN"
    assert shown.histogram.is_sampled and shown.histogram.heights[-1] > 0


def test_an_op_shows_the_weights_that_it_reads_and_each_is_read_once(monkeypatch):
    stored = vizopt.constant(np.arange(24, dtype="float16").reshape(4, 6), name=MARKUP[0])
    graph = vizopt.build(y=vizopt.placeholder("x", [2, 4]) @ ops.Identity(stored).astype("float32"))
    portraits = Portraits()
    html = panel(graph, "y", portraits)
    assert "24 values, from 0 to 23" in html and "<svg" in html and "<img" not in html
    monkeypatch.setattr(weights, "portrait", None)
    assert panel(graph, "y", portraits) == html
    assert "vz-weight" not in panel(graph, "x")


def test_strings_stay_text():
    html = panel(vizopt.build(y=vizopt.constant(np.array(["<b>bold</b>"], object))), "y")
    assert "&lt;b&gt;bold" in html and "<b>bold" not in html


def test_missing_external_data(tmp_path):
    w = vizopt.constant(np.arange(4096, dtype="float32").reshape(64, 64), name="w")
    vizopt.build(y=vizopt.placeholder("x", [2, 64]) @ w).save(tmp_path / "m.onnx", external_data=True)
    (data,) = (path for path in tmp_path.iterdir() if path.name != "m.onnx")
    data.unlink()
    graph = vizopt.load(tmp_path / "m.onnx")
    assert "4,096 values, which cannot be read" in panel(graph, "y") and data.name in panel(graph, "w")
    with pytest.raises(vizopt.VizoptError, match=data.name):
        graph["w"].value  # noqa: B018


def test_the_histogram_follows_the_theme(lab):
    shown = explore(lab, "vizopt.examples.convnet()")
    lab.do("e.select('block1/conv')")
    bar = shown(".vz-histogram rect").first
    expect(bar).to_be_visible()
    light = bar.evaluate("bar => getComputedStyle(bar).fill")
    lab.theme("dark")
    try:
        expect(bar).not_to_have_css("fill", light)
    finally:
        lab.theme("light")
