"""Every rule's examples are its tests, in every dialect."""

import re
from importlib import import_module
from operator import attrgetter
from pkgutil import walk_packages

import pytest
import runtimes
from graphtools import feed, structure

import vizopt.rules
from vizopt import Rule, VizoptError
from vizopt.builder.building import translate
from vizopt.engine.rule import PRUNE
from vizopt.formats.onnx import ONNX
from vizopt.formats.tensorflow import TENSORFLOW
from vizopt.rules.passes import PASSES
from vizopt.runs.examples import expected_of, graph_of, near_misses, run_alone

RULES = [rule for each in PASSES for rule in each.rules if rule is not PRUNE]
DIALECTS = {".onnx": lambda: ONNX.dialect(23), ".pb": TENSORFLOW.dialect}

FIRES, IDLE, UNWRITABLE = "the rule fires", "the rule does not fire", "the example cannot be written"
EXCEPTIONS = [
    (".onnx", UNWRITABLE, "ONNX has no NoOp.", "bypass_ordering_node-0"),
    (".onnx", UNWRITABLE, "This opset has no Bitcast.", "remove_noop_cast-1 merge_bitcasts-0"),
    (".onnx", UNWRITABLE, "Subgraphs and functions are not translated.", "take_known_branch-0 inline_call-0"),
    (".onnx", IDLE, "ONNX has no control edges.", "drop_needless_control_edges-0 drop_implied_control_edges-0"),
    (".onnx", IDLE, "The op is written as an Identity, which another rule has to make a Forward first.",
        "remove_forward-0 absorb_output_forward-0 name_output_directly-0 remove_training_op-0 remove_real_conjugate-0"),
    (".onnx", IDLE, "ONNX spells the op that the rule looks for with other ops.",
        "remove_noop_slice-2 remove_noop_arrangement-2 merge_reversals-0 drop_unused_sign-0 fuse_squared_difference-0 "
        "cancel_squared_root-0 use_condition-0"),
    (".onnx", IDLE, "ONNX lacks the op that the rule makes.",
        "concat_to_stack-0 square_product-0 square_power-0 use_inverse_square_root-0 multiply_by_inverse_root-0 "
        "multiply_by_inverse_root-1 invert_equality-0 use_log1p-0 use_expm1-0 use_depthwise_conv-0"),
    (".pb", UNWRITABLE, "Subgraphs and functions are not translated.", "take_known_branch-0 inline_call-0"),
    (".pb", UNWRITABLE, "TensorFlow has no sequences.",
        "split_without_sequence-0 pick_from_sequence-0 concat_without_sequence-0"),
    (".pb", UNWRITABLE, "TensorFlow has no such NonZero, no Range to a vector, and no Conj of real numbers.",
        "fold_constants-4 fold_range_bounds-0 remove_real_conjugate-0"),
    (".pb", IDLE, "The op is written as an Identity, which another rule has to make a Forward first.",
        "remove_forward-0 absorb_output_forward-0 name_output_directly-0"),
    (".pb", IDLE, "TensorFlow spells the op that the rule looks for with other ops.",
        "resolve_cast_like-0 cancel_requantization-0 transpose_quantized_weights-0 sink_transpose_past_quantization-0 "
        "remove_zero_terms-0 fold_batch_norm_into_matmul-0 fold_transpose_after_gemm-0"),
    (".pb", IDLE, "TensorFlow lacks the op that the rule makes.",
        "fuse_layer_norm-0 fuse_rms_norm-0 fuse_gelu-0 fuse_gelu-1 fuse_hard_sigmoid-0 fuse_hard_sigmoid-1 "
        "fuse_hard_swish-0 fuse_mish-0 fuse_gemm-0 fuse_attention-0 fuse_attention-1 fuse_rotary_embedding-0 "
        "fuse_rotary_embedding-1"),
    (".pb", IDLE, "TensorFlow has no Attention.",
        "group_queries-0 absorb_cache-0 absorb_heads-0 absorb_scale-0 fold_attention_scale-0"),
    (".pb", IDLE, "TensorFlow has no LayerNorm.", "flatten_tokens-0"),
    (".pb", IDLE, "TensorFlow wants the axis last, so a Transpose comes between the ops.",
        "pool_before_monotone-0 sink_transpose_past_reduction-1 fold_batch_norm_into_conv-0 fold_scale_into_conv-0 "
        "fold_input_scale_into_conv-0 fold_pad_into_conv-0 fold_pad_into_pool-0 fold_pad_into_pool-1"),
    (".pb", IDLE, "TensorFlow's convolution takes no bias.", "fold_bias_into_conv-0"),
    (".pb", IDLE, "A 0 in TensorFlow's Reshape does not copy a size.", "fold_reshape_target-1 hoist_nan_guard-0"),
    (".pb", IDLE, "TensorFlow's product of batches is slower.", "unwrap_matmul-0 unwrap_matmul-1"),
]  # fmt: skip
"""The examples that do not fire once they are translated, each as its rule's name and its number."""
EXCEPTED = {(suffix, name): (what, why) for suffix, what, why, names in EXCEPTIONS for name in names.split()}


def name_of(rule, example):
    return f"{rule.name}-{[each is example for each in rule.examples].index(True)}"


def cases(fires):
    return [
        pytest.param(rule, example, id=name_of(rule, example))
        for rule in RULES
        for example in rule.examples
        if (example.declines is None) == fires
    ]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_a_rule_has_an_equation_an_explanation_and_an_example_that_fires(rule):
    assert "->" in rule.equation
    assert rule.explanation
    assert any(example.declines is None for example in rule.examples)


def test_every_rule_that_is_defined_is_in_a_pass():
    modules = [import_module(each.name) for each in walk_packages(vizopt.rules.__path__, "vizopt.rules.")]
    defined = {value for module in modules for value in vars(module).values() if isinstance(value, Rule)}
    assert defined == {*RULES, PRUNE}


def test_three_rules_in_four_start_from_a_pattern():
    assert sum(bool(rule.cases) for rule in RULES) >= 0.75 * len(RULES)


def test_an_equation_shows_ops_in_place_of_helpers():
    equations = {rule.name: rule.equation for rule in RULES}
    assert equations["merge_reshapes"].endswith("-> Reshape(x, root.shape)")
    assert equations["multiply_by_reciprocal"] == "x / c -> x * (1 / c)"
    for rule in filter(attrgetter("cases"), RULES):
        left, right = (set(re.findall(r"(?<![.\w])([a-z_]\w*)\(", side)) for side in rule.equation.split(" -> "))
        assert right <= left | {"compose"}, rule.equation


def test_rules_and_passes_have_distinct_names():
    names = [rule.name for rule in RULES] + [each.name for each in PASSES]
    assert sorted(names) == sorted(set(names))


@pytest.mark.parametrize(("rule", "example"), cases(fires=True))
def test_it_becomes(rule, example):
    run = run_alone(rule, graph_of(example))
    assert run.error is None
    assert run.steps, near_misses(rule, run.before)
    assert structure(run.after) == structure(expected_of(example))
    assert all(step.explanation for step in run.steps)


@pytest.mark.parametrize(("rule", "example"), cases(fires=False))
def test_it_declines(rule, example):
    graph = graph_of(example)
    assert not run_alone(rule, graph).steps
    assert example.declines in " | ".join(decline.reason for _, decline in near_misses(rule, graph))


@pytest.mark.parametrize(("rule", "example"), cases(fires=True))
def test_numpy_agrees(rule, example):
    graph = graph_of(example)
    inputs = feed(graph)
    runtimes.assert_same(graph.evaluate(inputs).values(), run_alone(rule, graph).after.evaluate(inputs).values())


@pytest.mark.parametrize("suffix", DIALECTS)
@pytest.mark.parametrize(("rule", "example"), cases(fires=True))
def test_the_real_runtimes_agree(rule, example, suffix, tmp_path):
    built = graph_of(example)
    expected, reason = EXCEPTED.get((suffix, name_of(rule, example)), (FIRES, "No exception is declared."))
    if expected == UNWRITABLE:
        with pytest.raises(VizoptError, match="has no op for"):
            translate(built, DIALECTS[suffix]())
        return
    run = run_alone(rule, translate(built, DIALECTS[suffix]()))
    assert run.error is None
    assert (FIRES if run.steps else IDLE) == expected, (reason, near_misses(rule, run.before))
    if run.steps:
        paths = [tmp_path / f"{name}{suffix}" for name in ("before", "after")]
        run.before.save(paths[0])
        run.after.save(paths[1])
        runtimes.assert_same(*(runtimes.run(path, run.before.outputs, feed(built)) for path in paths))


def test_each_exception_names_an_example_once():
    listed = [(suffix, name) for suffix, _, _, names in EXCEPTIONS for name in names.split()]
    assert len(listed) == len(EXCEPTED)
    assert {name for _, name in listed} <= {case.id for case in cases(fires=True)}
