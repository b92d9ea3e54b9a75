"""ONNX's own node test cases, against our reader, writer, shape functions and kernels."""

import warnings
from functools import cache

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import vizopt
from vizopt import ops
from vizopt.formats.onnx.spellings import FORMS
from vizopt.formats.onnx.writer import serialize
from vizopt.ir import dtypes


@cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def as_value(value):
    if isinstance(value, list):
        return tuple(map(as_value, value))
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


@cache
def single_nodes():
    """(name, graph, feeds, expected), with every tensor input but the first bound as an initializer."""
    found = []
    for case in cases():
        if len(case.model.graph.node) > 1 or "_expanded" in case.name:
            continue
        model = ModelProto.FromString(case.model.SerializeToString())
        inputs, outputs = case.data_sets[0]
        feeds = {info.name: as_value(value) for info, value in zip(model.graph.input, inputs)}
        for info in list(model.graph.input)[1:]:
            if info.type.HasField("tensor_type"):
                model.graph.initializer.append(numpy_helper.from_array(np.asarray(feeds.pop(info.name)), info.name))
                model.graph.input.remove(info)
        if model.graph.node[0].op_type in ("Dropout", "LayerNormalization", "MaxPool"):
            del model.graph.output[1:]  # while their by-products are read, they are opaque
        for info in model.graph.output:
            info.ClearField("type")  # or it would be a hint
        found.append((case.name, vizopt.load(model), feeds, list(map(as_value, outputs))))
    return found


def understood():
    return [case for case in single_nodes() if all(node.kind is not ops.Opaque for node in case[1])]


def fits(type, value):
    if isinstance(value, tuple):
        return type.items is None or (len(type.items) == len(value) and all(map(fits, type.items, value)))
    if value is None or type.dtype == "optional":
        return True
    value = np.asarray(value)
    if type.dtype not in (None, dtypes.from_numpy(value.dtype)) or type.rank not in (None, value.ndim):
        return False
    return all(not isinstance(dim, int) or dim == size for dim, size in zip(type.shape or (), value.shape))


def is_close(got, expected):
    if isinstance(expected, tuple):
        return len(got) == len(expected) and all(map(is_close, got, expected))
    got, expected = np.asarray(got), np.asarray(expected)
    if dtypes.from_numpy(expected.dtype) not in dtypes.FLOATS:
        return got.shape == expected.shape and got.tolist() == expected.tolist()
    tolerance = 1e-3 if expected.itemsize > 2 else 1e-2
    wide = [array.astype(np.float64) for array in (got, expected)]
    alike = (got.dtype, got.shape) == (expected.dtype, expected.shape)
    return alike and np.allclose(*wide, rtol=tolerance, atol=tolerance / 10, equal_nan=True)


def test_every_case_is_saved_as_it_was_loaded():
    changed = [c.name for c in cases() if onnx.load_from_string(serialize(vizopt.load(c.model))) != c.model]
    assert len(cases()) > 1000
    assert changed == []


def test_inferred_types_agree_with_the_expected_outputs():
    wrong = [
        name
        for name, graph, _, expected in single_nodes()
        if not all(map(fits, map(graph.type_of, graph.outputs.values()), expected))
    ]
    assert wrong == []


def test_understood_ops_get_a_rank():
    unranked = [
        name
        for name, graph, _, _ in understood()
        for type in map(graph.type_of, graph.outputs.values())
        if type.dtype in dtypes.PLAIN and type.rank is None
    ]
    assert unranked == []


def test_kernels_give_the_expected_outputs():
    def agrees(graph, feeds, expected):
        return all(map(is_close, graph.evaluate(feeds).values(), expected))

    runnable = [case for case in understood() if "opt" not in case[0].split("_")]  # we have no optional values
    assert len(runnable) > 700
    assert [name for name, *case in runnable if not agrees(*case)] == []


def test_every_spelled_op_is_read_in_some_case():
    offered = {node.op for _, graph, _, _ in single_nodes() for node in graph}
    read = {node.op for _, graph, _, _ in understood() for node in graph}
    assert (offered & {form.op for form in FORMS}) <= read
