"""Runs saved models in the real frameworks, with their own optimizations off. Nothing here uses vizopt."""

import os
from pathlib import Path

import numpy as np

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

GRAPHS = Path(__file__).parent / "graphs"


def read(path):
    """A ModelProto or a GraphDef."""
    path = Path(path)
    if path.suffix in (".onnx", ".onnxtxt"):
        import onnx.parser

        return onnx.parser.parse_model(path.read_text()) if path.suffix == ".onnxtxt" else onnx.load(path)
    from google.protobuf import text_format
    from tensorflow.core.framework.graph_pb2 import GraphDef

    if path.suffix == ".pbtxt":
        return text_format.Parse(path.read_text(), GraphDef())
    return GraphDef.FromString(path.read_bytes())


def run(path, outputs, feed):
    model = read(path)
    if hasattr(model, "graph"):
        import onnx
        import onnxruntime as ort

        if Path(path).suffix == ".onnx":
            onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        return ort.InferenceSession(model.SerializeToString(), options).run(list(outputs), feed)
    import tensorflow as tf

    def tensor(name):
        return name if ":" in name else f"{name}:0"

    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = -1
    with tf.Graph().as_default():
        tf.import_graph_def(model, name="")
        with tf.compat.v1.Session(config=config) as session:
            return session.run([tensor(name) for name in outputs], {tensor(n): v for n, v in feed.items()})


def assert_same(wanted, got, rtol=1e-4, atol=1e-5):
    for want, have in zip(map(np.asarray, wanted), map(np.asarray, got), strict=True):
        assert (have.dtype, have.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "fc":
            np.testing.assert_allclose(have, want, rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(have, want)
