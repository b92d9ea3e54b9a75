"""The promises that the engine keeps for every rule."""

import os
import subprocess
import sys

import numpy as np
import pytest
from graphtools import structure

import vizopt
from vizopt import VizoptError, build, examples, ops, optimize, placeholder, require, rewrite, rule, symbols

x, y = symbols("x y")
a, b = placeholder("a", [2, 3]), placeholder("b", [2, 3])
double_negation = rewrite("double_negation", -(-x), x)


def names(run):
    return [step.rule.name for step in run.steps]


def test_each_step_starts_where_the_last_one_ended_and_the_input_is_untouched():
    graph = examples.convnet()
    text = str(graph)
    run = optimize(graph, aggressive=True)
    states = [text, *(str(step.after) for step in run.steps)]
    assert [str(step.before) for step in run.steps] == states[:-1]
    assert (str(run.before), str(run.after)) == (text, states[-1])


def test_a_step_says_what_happened_at_its_own_site():
    step = optimize(examples.common_factor()).steps[0]
    assert step.explanation == "add = (x * a) + (b * x) becomes x * (a + b). Every term is multiplied by x."
    assert (step.site, set(step.removed), step.changed) == ("hoist_common_factor@add", {"add", "mul", "mul_2"}, ["y"])


def test_dead_nodes_stay_until_one_sweep_of_prune_and_inputs_stay_for_good():
    graph = build(y=ops.Relu(a + (b - b) * 0))
    drop = rewrite("drop", x + y * 0, x, numerics="unsafe")
    assert len(optimize(graph, only=[drop]).after) == len(graph)
    run = optimize(graph, only=[drop, "prune"])
    assert (names(run), set(run.after.nodes)) == (["drop", "prune"], {"a", "b", "y"})


def test_a_dead_node_is_no_user():
    link = ops.CheckNumerics(a.T)
    graph = build(y=ops.Relu(link.T), z=b + ops.Exp(link).T * 0)
    drop = rewrite("drop", x + y * 0, x, numerics="unsafe")
    assert not optimize(graph, only=["cancel_transpose_chain"]).steps
    assert names(optimize(graph, only=["cancel_transpose_chain", drop])) == ["drop", "cancel_transpose_chain"]


def test_an_output_keeps_its_name():
    after = optimize(build(y=-(-a)), only=[double_negation, "prune"]).after
    assert repr(after["y"]) == "y = Forward(a): f32[2, 3]"


def test_new_names_do_not_grow_when_rewrites_nest():
    rules = [rewrite("one", ops.Exp(x), ops.Sin(x)), rewrite("two", ops.Sin(x), ops.Cos(x))]
    assert optimize(build(y=-ops.Exp(a)), only=rules).after["y"].inputs[0].node == "Custom/Two_Cos_exp"


def test_a_consumer_inherits_the_control_inputs_of_what_it_bypasses():
    check = ops.CheckNumerics(b).named("check")
    after = optimize(build(y=ops.Relu(-(-a).after(check))), only=[double_negation, "prune"]).after
    assert repr(after["y"]) == "y = Relu(a, ^check): f32[2, 3]"


def test_a_side_effect_still_runs_when_its_value_is_dropped():
    graph = build(y=ops.Relu(a + ops.CheckNumerics(b).named("check") * 0))
    after = optimize(graph, only=[rewrite("drop", x + y * 0, x, numerics="unsafe"), "prune"]).after
    assert after["y"].controls == ("check",)


def test_a_node_with_side_effects_stays():
    run = optimize(build(y=-ops.CheckNumerics(a).named("check")), only=[rewrite("skip", ops.CheckNumerics(x), x)])
    assert not run.steps
    assert "side effects" in repr(run.why_not("check"))


@pytest.mark.parametrize(
    ("term", "reason"),
    [
        (placeholder("n", ["n", 3]) + np.zeros((2, 3), np.float32), "not provably"),
        (placeholder("n", [3]) + np.zeros((1, 3), np.float32), "not provably"),
    ],
)
def test_a_rewrite_that_may_change_the_shape_is_declined(term, reason):
    run = optimize(build(y=-term.named("sum")), only=[rewrite("plus_zero", x + 0, x)])
    assert not run.steps
    assert reason in repr(run.why_not("sum"))


def test_patterns_match_either_order_shared_symbols_and_parameters():
    p = symbols("p")
    rules = [rewrite("cancel", (x + y) - y, x), rewrite("sink", -ops.Transpose(x, perm=p), ops.Transpose(-x, perm=p))]
    assert structure(optimize(build(y=ops.Relu(-((b + a) - b).T)), only=rules).after) == structure(
        build(ops.Relu((-a).T))
    )
    assert not optimize(build(y=(a + a) - b), only=rules).steps


def test_a_condition_gives_its_reason():
    floats = rewrite("floats", -(-x), x, when={"it is for floats only": lambda x: x.is_float})
    assert optimize(build(y=ops.Abs(-(-a))), only=[floats]).steps
    run = optimize(build(y=-(-placeholder("i", [2], "int32"))), only=[floats])
    assert "floats: it is for floats only" in repr(run.why_not("y"))


@rule(ops.Exp)
def crashes(value):
    return value.args[1]


@rule(ops.Exp)
def ill_typed(value):
    return value.args[0] @ value.args[0]


@rule(ops.Exp)
def returns_text(value):
    return {"not": "a term"}


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([crashes], "'crashes' raised IndexError at node 'exp'"),
        ([ill_typed], "'ill_typed' built an invalid graph at node 'exp': MatMul"),
        ([returns_text], "'returns_text' built an invalid graph"),
        ([rewrite("unsure", ops.Exp(x), x, when=lambda x: x > 0)], "'unsure'.* is a term, not True or False"),
        ([rewrite("swap", x + y, y + x)], "Rule 'swap' rewrote node 'add' over"),
        ([rewrite("grow", ops.Exp(x), ops.Exp(x) * 1)], "Rule 'grow' rewrote"),
        ([rewrite("to", ops.Exp(x), ops.Sin(x)), rewrite("fro", ops.Sin(x), ops.Exp(x))], "Rules '..o?' and '..o?'"),
    ],
)
def test_a_faulty_rule_stops_the_run_is_named_and_loses_nothing(rules, message):
    graph = build(y=ops.Relu(ops.Exp(ops.Identity(a)) + b))
    with pytest.warns(UserWarning, match=message):
        run = optimize(graph, only=["canonicalize_identity", *rules])
    assert isinstance(run.error, VizoptError)
    assert names(run)[0] == "canonicalize_identity"
    assert run.after.evaluate(a=np.ones((2, 3)), b=np.ones((2, 3)))["y"].shape == (2, 3)


def test_a_rule_cannot_make_a_cycle():
    @rule(ops.Exp)
    def reads_its_user(value):
        require(value.user is not None, "it has no single user")
        return value.user

    run = optimize(build(y=-ops.Sin(ops.Exp(a))), only=[reads_its_user])
    assert "depend on itself" in repr(run.why_not("exp"))


def test_why_not():
    run = optimize(examples.transpose_chain())
    for name in ("to_nhwc", "to_nchw"):
        assert "cancel_transpose_chain" in [reason.rule.name for reason in run.why_not(name) if reason.would_fire]
    assert "cancel_transpose_chain) removed it" in repr(optimize(run.before, aggressive=True).why_not("to_nhwc"))
    with pytest.raises(VizoptError, match="Did you mean 'to_nchw'"):
        run.why_not("to_nchv")


def test_why_not_names_the_node_in_the_way():
    link = ops.CheckNumerics(a.T).named("link")
    run = optimize(build(y=ops.Relu(link.T.named("back")), z=-link), only=["cancel_transpose_chain"])
    (reason,) = [reason for reason in run.why_not("back") if reason.rule.name == "cancel_transpose_chain"]
    assert (reason.culprit, "branches" in reason.text) == ("link", True)


@pytest.mark.parametrize(
    ("options", "fires"),
    [
        ({}, False),
        ({"aggressive": True}, True),
        ({"enable": "cancel_transpose_chain"}, True),
        ({"enable": ["transposes"]}, True),
        ({"only": ["cancel_transpose_chain"]}, True),
        ({"aggressive": True, "exact": True}, True),
        ({"aggressive": True, "disable": ["transposes"]}, False),
        ({"aggressive": True, "disable": ["cancel_transpose_chain@to_nchw"]}, False),
        ({"aggressive": True, "disable": ["cancel_transpose_chain@check"]}, True),
    ],
)
def test_choosing_rules(options, fires):
    run = optimize(examples.transpose_chain(), **options)
    assert ("cancel_transpose_chain" in names(run)) == fires
    assert names(eval(run.options.as_python(), {"vizopt": vizopt, "graph": run.before})) == names(run)


def test_exact_turns_rounding_rules_off():
    assert not optimize(examples.common_factor(), exact=True).steps


def test_passes_can_be_reordered():
    graph = build(y=ops.Relu(a.T.T * 1))
    assert optimize(graph).steps[0].pass_name == "transposes"
    times_one = rewrite("times_one", x * 1, x)
    assert names(optimize(graph, enable=[times_one]))[0] == "times_one"
    assert names(optimize(graph, enable=[times_one], order=["transposes", "custom"]))[0] == "cancel_transposes"


@pytest.mark.parametrize("option", ["enable", "disable", "only", "order"])
def test_a_mistyped_name_gets_the_nearest(option):
    with pytest.raises(VizoptError, match="Did you mean 'transposes'"):
        optimize(examples.identities(), **{option: ["transpozes"]})


def test_the_trace_is_the_same_under_any_hash_seed():
    script = (
        "import vizopt\n"
        "for graph in vizopt.examples.convnet(3), vizopt.examples.attention(2):\n"
        "    run = vizopt.optimize(graph, aggressive=True)\n"
        "    print(ascii([run.steps, str(run.after)]))"
    )
    traces = [
        subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "123"
    ]
    assert b"Step 10" in traces[0]
    assert traces[0] == traces[1] == traces[2]


def test_each_output_of_a_node_keeps_waiting_for_all_that_the_node_waited_for():
    a, b = placeholder("a", [2]), placeholder("b", [2])
    check = ops.CheckNumerics(a).named("check")
    halves = ops.Split(ops.Concat(ops.Neg(a).after(check), b, axis=0), axis=0, count=2)
    run = vizopt.optimize(build(y=ops.Exp(halves.output(1))))
    assert "Split" not in run.after.ops
    assert run.after["y"].controls == ("check",)


def test_an_output_takes_over_a_comparison_that_follows_a_side_effect():
    graph = build(y=ops.Identity(ops.CheckNumerics(placeholder("a", [2])) < 1))
    assert vizopt.optimize(graph).after.ops == {"CheckNumerics": 1, "Less": 1}
