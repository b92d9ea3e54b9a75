"""Optimizing stays within what TensorFlow's kernels can do, and keeps their answers where numpy's differ."""

import numpy as np
import pytest
import runtimes
import tensorflow as tf

import vizopt

ORDER = [0, 2, 4, 1, 3, 5]
STRIPED = np.arange(8, dtype=np.float32).reshape(2, 1, 2, 1, 2, 1)
RAMP = np.arange(16 * 26, dtype=np.float32).reshape(1, 16, 26, 1)


def between_transposes(x):
    full = tf.transpose(tf.tile(x, [1, 2] * 3), ORDER)
    return tf.transpose(full * STRIPED.transpose(ORDER), np.argsort(ORDER))


CASES = {
    "six axes between transposes": between_transposes,
    "six axes in two broadcasts": lambda x: tf.broadcast_to(tf.broadcast_to(x, [2] * 5 + [1]), [2] * 6),
    "a cell between two others": lambda x: tf.image.resize(RAMP, [41, 12], "nearest"),
    "nan in argmax": lambda x: tf.argmax([1, 3, np.nan]),
    "nan in a pool": lambda x: tf.nn.max_pool2d(
        np.float32([np.nan, 1, np.nan, np.nan]).reshape(1, 2, 2, 1), 2, 2, "VALID"
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_optimizing_keeps_what_tensorflow_computes(name, tmp_path):
    with tf.Graph().as_default() as original:
        tf.identity(CASES[name](tf.compat.v1.placeholder(tf.float32, STRIPED.shape, "x")), "y")
    run = vizopt.optimize(vizopt.load(original), aggressive=True)
    results = []
    for graph in (run.before, run.after):
        graph.save(tmp_path / "model.pb")
        results.append(runtimes.run(tmp_path / "model.pb", ["y"], {"x": STRIPED}))
    runtimes.assert_same(*results)
