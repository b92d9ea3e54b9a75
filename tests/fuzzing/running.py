"""Runs a serialized model in its real runtime, with the runtime's own optimizations off or as they come."""

import numpy as np

OFF, DEFAULT = "with optimizations off", "at default settings"


def run(framework, data, setting, outputs, feeds):
    """For each feed the outputs, or the runtime's complaint as a string."""
    try:
        session, call = (_onnxruntime if framework == "onnx" else _tensorflow)(data, setting, outputs)
    except Exception as error:
        return [_complaint(error)] * len(feeds)
    results = []
    for feed in feeds:
        try:  # on copies, since an in-place op may write to what it is fed
            results.append(call({name: array.copy() for name, array in feed.items()}))
        except Exception as error:
            results.append(_complaint(error))
    if framework == "tensorflow":
        session.close()
    return results


def _complaint(error):
    return " ".join(str(getattr(error, "message", error)).split())[:600] or type(error).__name__


def _onnxruntime(data, setting, outputs):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if setting == OFF:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(data, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    return session, lambda feed: session.run(outputs, feed)


def _tensorflow(data, setting, outputs):
    import tensorflow as tf

    v1 = tf.compat.v1
    config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
    if setting == OFF:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = -1
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(v1.GraphDef.FromString(data), name="")
    session = v1.Session(graph=graph, config=config)

    def call(feed):
        found = session.run([f"{name}:0" for name in outputs], {f"{name}:0": array for name, array in feed.items()})
        return [np.array(value) for value in found]

    return session, call
