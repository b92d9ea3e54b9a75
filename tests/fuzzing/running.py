"""Runs a serialized model in its real runtime, with the runtime's own optimizations off or as they come."""

from contextlib import contextmanager

import numpy as np

OFF, DEFAULT = "with optimizations off", "at default settings"


def run(framework, data, setting, outputs, feeds):
    """For each feed the outputs, or the runtime's complaint as a string."""
    try:
        with (_onnxruntime if framework == "onnx" else _tensorflow)(data, setting, outputs) as call:
            return [_attempt(call, feed) for feed in feeds]
    except Exception as error:
        return [_complaint(error)] * len(feeds)


def _attempt(call, feed):
    try:  # on copies, since an in-place op may write to what it is fed
        return call({name: array.copy() for name, array in feed.items()})
    except Exception as error:
        return _complaint(error)


def _complaint(error):
    return " ".join(str(getattr(error, "message", error)).split())[:600] or type(error).__name__


@contextmanager
def _onnxruntime(data, setting, outputs):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if setting == OFF:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(data, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    yield lambda feed: session.run(outputs, feed)


@contextmanager
def _tensorflow(data, setting, outputs):
    """Through the C API under `Session`, since Python's wrapper for each node costs more than running it."""
    import tensorflow as tf
    from tensorflow.python.client import pywrap_tf_session as api
    from tensorflow.python.framework import c_api_util

    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
    if setting == OFF:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = -1
        data = _with_calls_configured(tf.compat.v1.GraphDef.FromString(data), config)
    owner, importing = tf.Graph(), c_api_util.ScopedTFImportGraphDefOptions()
    with owner._c_graph.get() as graph, c_api_util.tf_buffer(data) as buffer:
        api.TF_DeleteImportGraphDefResults(api.TF_GraphImportGraphDefWithResults(graph, buffer, importing.options))
        nodes = {api.TF_OperationName(op): op for op in owner.new_operations()}

        def tensor(name):
            return c_api_util.tf_output(nodes[name], 0)

        def call(feed):
            given = {tensor(name): array for name, array in feed.items()}
            found = api.TF_SessionRun_wrapper(session, None, given, [*map(tensor, outputs)], [], None)
            return [np.array(value) for value in found]

        options = api.TF_NewSessionOptions(target=b"", config=config)
        session = api.TF_NewSessionRef(graph, options)
        api.TF_DeleteSessionOptions(options)
        try:
            api.ExtendSession(session)
            yield call
        finally:
            api.TF_CloseSession(session)
            api.TF_DeleteSession(session)


def _with_calls_configured(graph, config):
    """A partitioned call optimizes its function by its own settings, whatever the session's are."""
    for nodes in (graph.node, *(function.node_def for function in graph.library.function)):
        for node in nodes:
            if node.op.endswith("PartitionedCall"):
                node.attr["config_proto"].s = config.SerializeToString()
    return graph.SerializeToString()
