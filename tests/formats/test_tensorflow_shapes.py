"""The shapes of opaque nodes and of calls, in graphs like those that Keras makes."""

import numpy as np
import pytest
import runtimes
import tensorflow as tf

import vizopt
from vizopt.ir import dims

FILTERS = np.random.default_rng(0).normal(size=(3, 3, 4, 4)).astype(np.float32)


def doubled(x):
    return tf.shape(x)[1:3] * 2


def grouped(x, groups):
    convolve = tf.function(lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), jit_compile=True)
    return convolve(x, FILTERS[:, :, : 4 // groups])


def traced(layer, folder):
    """Without the shapes that TensorFlow records."""
    function = tf.function(lambda x: tf.identity(layer(x), "y"), autograph=False)
    message = function.get_concrete_function(tf.TensorSpec([None, None, None, 4])).graph.as_graph_def()
    for inner in message.library.function:
        inner.ClearField("arg_attr")
    (folder / "model.pb").write_bytes(message.SerializeToString())
    return vizopt.load(folder / "model.pb", outputs=["y"])


LAYERS = {
    "resize": lambda x: tf.image.resize(x, doubled(x)),
    "pad": lambda x: tf.pad(x, [[0, 0], [1, tf.shape(x)[1] % 4], [0, 2], [0, 0]]),
    "transposed": lambda x: tf.nn.conv2d_transpose(x, FILTERS, tf.concat([tf.shape(x)[:1], doubled(x), [4]], 0), 2),
    "dilated": lambda x: tf.nn.atrous_conv2d(x, FILTERS, 3, "SAME"),
    "compiled": lambda x: grouped(x, 2),
}


@pytest.mark.parametrize("name", LAYERS)
def test_the_shape_follows_from_the_input_at_any_size(name, tmp_path):
    graph = traced(LAYERS[name], tmp_path)
    for shape in ((1, 6, 7, 4), (2, 9, 4, 4)):
        sizes = dict(zip(map(str, graph["x"].types[0].shape), shape))
        (result,) = runtimes.run(tmp_path / "model.pb", ["y"], {"x": np.ones(shape, np.float32)})
        assert tuple(dims.substitute(dim, sizes) for dim in graph["y"].types[0].shape) == result.shape


def test_a_stacked_list_has_the_rank_and_the_known_sizes_of_its_elements(tmp_path):
    def layer(x):
        items = tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=-1)
        return tf.raw_ops.TensorListStack(input_handle=items, element_shape=[-1, -1, 4], element_dtype=x.dtype)

    assert repr(traced(layer, tmp_path)["y"].types[0]) == "f32[?, ?, ?, 4]"


@pytest.mark.parametrize(("groups", "op"), [(4, "DepthwiseConv2dNative"), (2, "PartitionedCall")])
def test_a_compiled_call_stays_unless_a_faster_op_replaces_it(groups, op, tmp_path):
    after = vizopt.optimize(traced(lambda x: grouped(x, groups), tmp_path)).after
    assert after["y"].op == op or after[after["y"].inputs[0].node].op == op
    after.save(tmp_path / "after.pb")
    feed = {"x": np.random.default_rng(0).normal(size=(2, 5, 6, 4)).astype(np.float32)}
    runtimes.assert_same(*(runtimes.run(tmp_path / name, ["y"], feed) for name in ("model.pb", "after.pb")))
