"""Small ONNX models, and onnxruntime as their judge."""

import numpy as np
import onnx
import onnxruntime

from vizopt.formats.onnx.writer import serialize


def parse(text, opset=18, ir_version=8):
    imports = f'"" : {opset}' + (', "local" : 1' if "local." in text else "")
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{imports}]>\n{text}")


def saved(graph, *, check=True):
    model = onnx.load_from_string(serialize(graph))
    if check:
        onnx.checker.check_model(model, full_check=True)
    return model


def run(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"]).run(None, feeds)


def assert_same(got, expected, tolerance=1e-5):
    for a, b in zip(got, expected, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)
