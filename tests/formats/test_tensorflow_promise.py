"""Graphs on which a plausible assumption about TensorFlow is false. TensorFlow judges, at its default settings."""

import numpy as np
import pytest
import runtimes
import tensorflow as tf

import vizopt
from vizopt.formats.tensorflow.runtime.abilities import MAX_RANKS
from vizopt.formats.tensorflow.saving import serialize

v1 = tf.compat.v1
X = np.array([[1, 2], [3, 4]], np.float32)


def results(graph_def, outputs, x, *, is_optimized):
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = not is_optimized
    config.graph_options.optimizer_options.opt_level = 0 if is_optimized else -1
    with tf.Graph().as_default():
        tf.import_graph_def(graph_def, name="")
        with v1.Session(config=config) as session:
            return session.run([f"{name}:0" for name in outputs], {"x:0": x})


def optimized(function, x=X, shape=None, *, grappler=(False, True)):
    """The run, once its result has given the original's outputs."""
    with tf.Graph().as_default() as graph:
        values = tf.nest.flatten(function(v1.placeholder(x.dtype, shape or x.shape, name="x")))
        outputs = [tf.identity(value, name=f"y{i}").op.name for i, value in enumerate(values)]
    run = vizopt.optimize(vizopt.load(graph.as_graph_def(), outputs=outputs), aggressive=True)
    assert run.error is None
    for is_optimized in grappler:
        versions = graph.as_graph_def(), v1.GraphDef.FromString(serialize(run.after))
        runtimes.assert_same(*(results(each, outputs, x, is_optimized=is_optimized) for each in versions))
    return run


COPIES = {
    "adding zero": lambda v: v + 0.0,
    "Snapshot": lambda v: tf.raw_ops.Snapshot(input=v),
    "negating twice": lambda v: tf.negative(tf.negative(v)),
    "transposing twice": lambda v: tf.transpose(tf.transpose(v)),
    "a Reshape, times one": lambda v: tf.reshape(v, [4]) * 1.0,
    "a call that adds zero": lambda v: tf.function(lambda a: a + 0.0)(v),
}


@pytest.mark.parametrize("how", COPIES)
def test_a_copy_of_a_variable_keeps_the_old_value(how):
    def function(x):
        state = tf.raw_ops.Assign(ref=tf.raw_ops.VariableV2(shape=x.shape, dtype=x.dtype), value=x + 1)
        old = COPIES[how](tf.identity(state))
        with tf.control_dependencies([old]):
            step = tf.raw_ops.AssignAdd(ref=state, value=x)
        with tf.control_dependencies([step]):
            return tf.sin(old)

    optimized(function, grappler=[False])


def bumped(x):
    return tf.raw_ops.InplaceAdd(x=x, i=[0], v=[[9.0, 9.0]])


@pytest.mark.parametrize("bump", [bumped, tf.function(bumped), lambda x: bumped(tf.reshape(x, [2, 2]))])
@pytest.mark.parametrize("make", [tf.exp, lambda x: tf.exp(x) + 0.0, lambda x: tf.sin(tf.constant(X))])
def test_an_operand_that_is_overwritten_is_nobodys_twin(bump, make):
    def function(x):
        twin, changed = make(x), bump(make(x))
        with tf.control_dependencies([changed]):
            return changed - tf.cos(twin) * x

    assert optimized(function, grappler=[False]).after.ops["InplaceAdd"] == 1


def test_a_graph_with_a_variable_is_still_optimized_elsewhere():
    def function(x):
        weights = tf.identity(tf.raw_ops.Assign(ref=tf.raw_ops.VariableV2(shape=[2, 2], dtype=x.dtype), value=X))
        return tf.sin(tf.matmul(tf.transpose(tf.transpose(x)), weights) * 1.0)

    after = optimized(function).after
    assert not {"Transpose", "Mul"} & after.ops.keys()
    assert after.cost.nodes["MatMul"].flops == 16


def layer(x):
    return tf.nn.bias_add(tf.matmul(x, X), [1.0, 2.0])


@pytest.mark.parametrize(
    "activation",
    [
        lambda x: tf.maximum(x, 0),
        lambda x: tf.maximum(tf.minimum(x, 6), 0),
        lambda x: tf.nn.relu(tf.minimum(x, 6)),
        lambda x: tf.maximum(x * 2, 0),
    ],
)
def test_no_new_relu_follows_a_layer(activation):
    run = optimized(lambda x: activation(layer(x)), np.array([[np.nan, 1]], np.float32))
    assert "make 0 of a NaN" in str(run.why_not("y0"))


def test_a_relu_still_comes_in_elsewhere_and_still_becomes_a_relu6():
    assert "Relu" in optimized(lambda x: tf.maximum(tf.sin(x), 0)).after.ops
    assert "Relu6" in optimized(lambda x: tf.minimum(tf.nn.relu(layer(x)), 6)).after.ops


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (part := x * 0.25, tf.maximum(part, x)),
        lambda x: (part := tf.sigmoid(x), part * x),
        lambda x: (part := tf.nn.softplus(x), tf.tanh(part) * x),
        lambda x: (part := tf.tanh(tf.nn.softplus(x)), part * x),
    ],
)
def test_an_output_inside_an_activation_keeps_its_identity(function):
    assert optimized(function).after["y0"].op == "Forward"


@pytest.mark.parametrize(
    "part", [tf.identity, lambda x: tf.identity(x + tf.sin(x)), lambda x: tf.identity(x) + tf.sin(x)]
)
def test_a_sum_does_not_come_to_repeat_a_branch_value(part):
    def function(x):
        no, yes = tf.raw_ops.Switch(data=x, pred=x[0, 0] > 0)
        yes = part(yes)
        return tf.raw_ops.Merge(inputs=[tf.identity(no), yes + yes])[0]

    optimized(function)


@pytest.mark.parametrize("extreme", [tf.argmax, tf.reduce_min])
def test_a_maximum_does_not_come_near_a_later_output(extreme):
    def function(x):
        no, yes = tf.raw_ops.Switch(data=x, pred=x[0, 0] > 0)
        return tf.raw_ops.Merge(inputs=[extreme(no, 1), extreme(-tf.identity(yes), 1)])[0]

    optimized(function, X.astype(np.int32))


def test_a_sum_does_not_come_to_repeat_the_argument_of_a_branch():
    def function(x):
        return tf.cond(x[0, 0] > 0, lambda: (turned := tf.transpose(x)) + turned, lambda: x)

    assert "StatelessIf" in optimized(function).after.ops


def test_a_sum_does_not_come_to_repeat_the_argument_of_a_branch_through_an_identity():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(X.dtype, X.shape, name="x")
        total = tf.cond(x[0, 0] > 0, lambda: (same := tf.identity(tf.transpose(x, [0, 1]))) + same, lambda: x)
        tf.identity(total, name="y")
    run = vizopt.optimize(vizopt.load(graph.as_graph_def(), outputs=["y"]), only=["cancel_transposes", "prune"])
    assert run.after.ops["Transpose"] == 1
    runtimes.assert_same(results(v1.GraphDef.FromString(serialize(run.after)), ["y"], X, is_optimized=True), [X + X])


def test_a_shape_that_a_branch_does_not_fit_stays_hidden():
    def function(x):
        hidden = tf.reshape(x, tf.maximum(tf.shape(x), 0))
        no, yes = tf.raw_ops.Switch(data=hidden, pred=x[0, 0] < 0)
        return tf.raw_ops.Merge(inputs=[no, tf.matmul(yes, np.ones((3, 2), np.float32))])[0]

    assert "do not fit" in str(optimized(function, shape=[None, 2]).why_not("Reshape"))


def test_a_function_that_does_not_fit_its_arguments_is_not_inlined():
    @tf.function(input_signature=[tf.TensorSpec([1, None, None, 1])])
    def shrunk(image):
        return tf.nn.conv2d(image, np.ones((3, 3, 1, 1), np.float32), 2, "VALID")

    def function(x):
        branch = shrunk.get_concrete_function()
        branch.add_to_graph()
        return tf.raw_ops.StatelessIf(cond=True, input=[x], Tout=[x.dtype], then_branch=branch, else_branch=branch)

    assert "StatelessIf" in optimized(function, X.reshape(1, 2, 2, 1), grappler=[False]).after.ops


def test_a_huge_factor_does_not_come_to_follow_a_convolution():
    def function(x):
        return tf.transpose(tf.nn.conv2d(x, np.full((1, 1, 2, 2), 8, np.float32), 1, "VALID")) * 1e38

    optimized(function, X.reshape(1, 2, 1, 2) / 100)


def test_an_if_does_not_come_to_get_one_value_twice():
    def function(x):
        twin = tf.transpose(tf.transpose(tf.identity_n([x, x])[0]))
        first, second = tf.shape(twin), tf.shape(tf.nn.relu(twin))
        return tf.cond(x[0, 0] > 0, lambda: first + second, lambda: first * second)

    optimized(function, shape=[None, 2])


def test_a_square_of_bytes_does_not_come_to_follow_a_difference():
    run = optimized(lambda x: (part := x - tf.transpose(x)) * part, X.astype(np.uint8), grappler=[False])
    assert "SquaredDifference, which it lacks for uint8" in str(run.why_not("y0"))


def test_a_difference_of_bytes_keeps_the_reader_that_stops_its_fusion_with_a_square():
    def function(x):
        difference = x - tf.transpose(x)
        return tf.square(difference), (row := difference[:1]) - row

    optimized(function, X.astype(np.uint8))


def test_a_tanh_keeps_the_control_edge_that_stops_the_fusion_of_a_fetched_softplus():
    with tf.Graph().as_default() as graph:
        soft = tf.nn.softplus(x := v1.placeholder(X.dtype, X.shape, name="x"))
        with tf.control_dependencies([x]):
            tanh = tf.tanh(soft)
        names = [each.op.name for each in (soft, x * tanh)]
    run = vizopt.optimize(vizopt.load(graph.as_graph_def(), outputs=names))
    assert "might fuse the output Softplus" in str(run.why_not("Tanh"))
    results(v1.GraphDef.FromString(serialize(run.after)), names, X, is_optimized=True)


def test_a_softplus_keeps_the_reader_that_stops_the_fusion_of_a_fetched_tanh():
    with tf.Graph().as_default() as graph:
        soft = tf.nn.softplus(x := v1.placeholder(X.dtype, X.shape, name="x"))
        tanh = tf.tanh(soft)
        names = [each.op.name for each in (tanh, x * tanh, tf.reduce_max(soft) * 0)]
    run = vizopt.optimize(vizopt.load(graph.as_graph_def(), outputs=names), enable=["fold_zero_product"])
    assert "might fuse the output Tanh" in "".join(str(run.why_not(node.name)) for node in run.after)
    results(v1.GraphDef.FromString(serialize(run.after)), names, X, is_optimized=True)


@pytest.mark.parametrize("involution", [tf.negative, tf.math.reciprocal])
@pytest.mark.parametrize("move", [lambda v: tf.reshape(v, [4]), lambda v: tf.debugging.check_numerics(v, "")])
def test_an_output_that_undoes_an_op_across_a_move_keeps_its_value(involution, move):
    optimized(lambda x: involution(move(involution(x))))


@pytest.mark.parametrize(
    "doubled",
    [
        lambda v: tf.minimum(v, v) + tf.broadcast_to(v, [2, 2]),
        lambda v: tf.minimum(v, v) - (-v),
        lambda v: (w := -tf.minimum(n := -v, n)) + w,
    ],
)
def test_a_branch_does_not_come_to_add_its_value_to_itself_by_a_detour(doubled):
    def function(x):
        low, high = tf.raw_ops.Switch(data=x, pred=x[0, 0] > 0)
        return tf.raw_ops.Merge(inputs=[-low, doubled(high)])[0]

    optimized(function)


def test_a_function_that_stays_a_call_in_a_v1_branch_stays_as_it_is():
    with tf.Graph().as_default() as graph:
        x, size = v1.placeholder(X.dtype, X.shape, name="x"), tf.function(lambda v: tf.raw_ops.Size(input=v))
        low, high = tf.raw_ops.Switch(data=x, pred=x[0, 0] > 0)
        tf.identity(tf.raw_ops.Merge(inputs=[size(low), -size(high)])[0], name="y")
    run = vizopt.optimize(vizopt.load(graph.as_graph_def(), outputs=["y"]), disable=["inline_call"])
    assert not any(step.scope for step in run.steps)
    assert results(v1.GraphDef.FromString(serialize(run.after)), ["y"], X, is_optimized=True) == [-4]


def test_two_bitcasts_keep_the_reshape_that_mends_their_shape():
    optimized(lambda x: tf.reshape(tf.bitcast(tf.bitcast(-x, tf.int32), tf.uint8), [2, 2, 2, 4]), X.astype(np.int64))


def test_a_bias_that_grappler_would_break_is_saved_as_a_plain_sum():
    weights, bias = np.ones((1, 1, 1, 2), np.float32), np.float32([1, 2])

    def grouped(x):
        return tf.nn.conv2d(x, weights, [1, 1, 2, 1], "VALID") + bias[None]

    def shifted(x):
        return tf.transpose(tf.transpose(tf.nn.bias_add(tf.sin(x), bias))) + np.ones((1, 1, 1, 1), np.float32)

    for function, shape in ((grouped, None), (grouped, [1, 1, 2, None]), (shifted, None)):
        after = v1.GraphDef.FromString(serialize(optimized(function, X.reshape(1, 1, 2, 2), shape).after))
        assert "BiasAdd" not in {node.op for node in after.node}


def test_long_sums_of_float16_keep_their_layout():
    ones = np.ones((5000, 2), np.float16)
    run = optimized(lambda x: tf.reduce_sum(tf.reduce_sum(tf.reshape(x, [50, 100, 2]), 0), 0), ones)
    assert "16-bit floats" in str(run.why_not("y0"))


def test_a_function_for_xla_gets_all_sizes_of_a_transposed_convolution():
    def upsampled(x):
        return tf.nn.conv2d_transpose(x, np.ones((2, 2, 1, 1), np.float32), [tf.shape(x)[0], 4, 4, 1], 2) * 3

    def nested(x):
        return tf.sin(tf.function(upsampled)(x))

    image, shape = X.reshape(1, 2, 2, 1), [None, 2, 2, 1]
    assert "Mul" not in optimized(upsampled, image, shape).after.ops
    for function in (upsampled, nested):
        assert "Mul" in optimized(tf.function(function, jit_compile=True), image, shape).after.ops


def test_a_softmax_is_not_unwrapped_past_its_kernels_rank():
    def function(x):
        return tf.reshape(tf.nn.softmax(tf.reshape(x, [-1, 2])), x.shape)

    most = MAX_RANKS["Softmax"]
    assert "Reshape" not in optimized(function, np.ones([2] * most, np.float32)).after.ops
    assert "Reshape" in optimized(function, np.ones([2] * (most + 1), np.float32)).after.ops


def test_a_node_keeps_its_debug_info_when_it_absorbs_another():
    with tf.Graph().as_default() as graph:
        tf.identity(tf.matmul(v1.placeholder("float32", [2, 2]), X) * 2, name="y")
    graph_def = graph.as_graph_def()
    for node in graph_def.node:
        node.experimental_debug_info.original_node_names.append(f"first {node.op}")
    after = v1.GraphDef.FromString(serialize(vizopt.optimize(graph_def).after))
    (y,) = (node for node in after.node if node.name == "y")
    assert (y.op, *y.experimental_debug_info.original_node_names) == ("MatMul", "first MatMul")
