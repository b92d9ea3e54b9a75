"""Holds a kind's kernel and shape function against what a real runtime computes."""

import numpy as np
import onnxruntime
from onnx import helper

from vizopt.ir import dims
from vizopt.ir.types import Type


def floats(*shape, dtype="float32"):
    return np.asarray(np.random.default_rng([len(shape), *shape]).standard_normal(shape)).astype(dtype)


def onnx_op(op, *arrays, outputs=1, opset=21, **attrs):
    """What onnxruntime computes for one op. An operand that is None is left empty."""
    names = ["" if array is None else f"in{i}" for i, array in enumerate(arrays)]
    feeds = {name: np.array(array, order="C") for name, array in zip(names, arrays) if name}
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    ]
    results = [helper.make_empty_tensor_value_info(f"out{i}") for i in range(outputs)]
    node = helper.make_node(op, names, [result.name for result in results], **attrs)
    graph = helper.make_graph([node], op, inputs, results)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    values = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    return values if outputs > 1 else values[0]


def agrees(kind, arrays, expected, *, tolerance=1e-5, **params):
    """The kernel gives `expected`, and inference its type, from static, symbolic and unknown operands."""
    arrays = [np.asarray(array) for array in arrays]
    expected = [np.asarray(e) for e in (expected if isinstance(expected, list) else [expected])]
    sizes = {f"n{size}": size for array in arrays for size in array.shape}
    static = [Type(array.dtype.name, array.shape) for array in arrays]
    symbolic = [Type(t.dtype, tuple(dims.symbol(f"n{size}") for size in t.shape)) for t in static]
    for types in (static, symbolic, [Type(), *static[1:]], [Type()] * len(arrays)):
        bound = kind.bind(types, params)
        assert kind.bind(types, bound) == bound
        assert isinstance(kind.caption(bound), str)
        results = zip(kind.result_types(types, bound), kind.compute(arrays, bound), expected, strict=True)
        for inferred, actual, wanted in results:
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance)
            else:
                np.testing.assert_array_equal(actual, wanted)
            if types is static:
                assert (inferred.dtype, inferred.shape) == (wanted.dtype.name, wanted.shape)
            assert inferred.dtype in (None, wanted.dtype.name)
            if inferred.shape is not None:
                for dim, size in zip(inferred.shape, wanted.shape, strict=True):
                    assert dim is None or dims.substitute(dim, sizes) == size


def inferred(kind, *types, **params):
    return kind.result_types(types, kind.bind(types, params))[0]
