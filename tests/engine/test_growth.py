"""A whole run may add only so much to a model."""

import numpy as np
from onnx.numpy_helper import from_array
from onnx_models import floats, parse

import vizopt
from vizopt import build, constant, ops, placeholder
from vizopt.limits import RUN_GROWTH_BYTES

x = placeholder("x", [2, 120])


def growth(run):
    return run.after.cost.weight_bytes - run.before.cost.weight_bytes


def test_a_shared_weight_is_not_copied_for_each_of_its_users():
    weights, y = constant(floats(120, 120)), x
    for layer in range(60):
        y = ops.Tanh(((y @ weights) * floats(120, seed=layer)).named(f"scale{layer}"))
    run = vizopt.optimize(build(y=y))
    assert RUN_GROWTH_BYTES - 60_000 < growth(run) < 1.01 * RUN_GROWTH_BYTES
    assert "a whole run may add only" in str(run.why_not("scale59"))


def test_weights_that_replace_others_are_free():
    y = x
    for layer in range(60):
        y = ops.Tanh((y @ floats(120, 120, seed=layer)) * floats(120, seed=layer))
    assert "Mul" not in vizopt.optimize(build(y=y)).after.ops


def test_small_folds_go_on_once_the_room_is_used_up():
    y = placeholder("x", [1])
    for number in range(20):
        y = ops.ReduceMax(y * ops.Tile(np.float32([number, 1]), [8000]), keepdims=True) * ops.Neg(
            np.float32(number + 2)
        )
    left = vizopt.optimize(build(y=y), only=["constants", "prune"]).after.ops
    assert (left["Tile"], left["Neg"]) == (12, 0)


def test_weights_may_move_out_of_a_function_and_a_branch():
    model = parse("""g (float[2,600] x) => (float[2,600] y) <bool yes = {1}> { y = If (yes) <
        then_branch = t () => (float[2,600] a) { a = local.outer (x) },
        else_branch = e () => (float[2,600] b) { b = Neg (x) }> }
    <domain: "local", opset_import: ["" : 18, "local" : 1]> outer (p) => (r) { r = local.inner (p) }
    <domain: "local", opset_import: ["" : 18]> inner (p) => (r) {
        w = Constant <value = float {0}> ()  r = MatMul (p, w) }
    """)
    model.functions[1].node[0].attribute[0].t.CopyFrom(from_array(floats(600, 600)))
    assert vizopt.optimize(model).after.ops == {"MatMul": 1}


def test_a_users_own_rule_may_add_what_it_likes():
    @vizopt.rule(ops.Neg)
    def spell_out(negation):
        return negation.args[0] * -floats(500, 500)

    run = vizopt.optimize(build(y=-placeholder("x", [500, 500])), enable=[spell_out])
    assert growth(run) == 1_000_000
