"""What each switch does to the options, with no widget."""

import pytest
from explorers import small, tanh_is_relu

import vizopt
from vizopt import VizoptError, examples
from vizopt.runs.options import Options
from vizopt.runs.toggles import Toggles

USUAL = Toggles.of(Options())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("aggressive", Options(aggressive=True)),
        ("transposes", Options(disable="transposes")),
        ("cancel_transposes", Options(disable="cancel_transposes")),
        ("cancel_transposes@a2", Options(disable="cancel_transposes@a2")),
        ("sink_transpose", Options(enable="sink_transpose")),
    ],
)
def test_a_switch_flips_and_flips_back(name, options):
    flipped = USUAL.switched(name)
    assert flipped.options == options and flipped.is_on(name) != USUAL.is_on(name)
    assert flipped.switched(name) == USUAL


def test_one_rule_of_a_pass_that_is_off_comes_on_alone():
    toggles = USUAL.switched("transposes", False).switched("cancel_transposes", True)
    assert [rule.name for rule in toggles.rules_of("transposes") if toggles.is_on(rule.name)] == ["cancel_transposes"]


def test_a_rule_of_one_s_own_stays_known_while_it_is_off():
    on = USUAL.switched(tanh_is_relu)
    assert on.options == Options(enable=tanh_is_relu)
    assert not on.switched("tanh_is_relu").is_on("tanh_is_relu")
    assert on.switched("tanh_is_relu").switched("tanh_is_relu") == on


def test_an_order_names_only_the_passes_that_are_out_of_place():
    first, second, third = (each.name for each in USUAL.pipeline.passes[:3])
    swapped = USUAL.reordered([second, first, third])
    assert swapped.options.order == (second, first)
    assert swapped.reordered([third, first]).options.order == (second, third, first)
    assert swapped.reordered([]) == USUAL


@pytest.mark.parametrize("name", ["transpozes", "transpozes@x"])
def test_a_mistyped_switch_is_refused(name):
    with pytest.raises(VizoptError, match="no rule or pass named 'transpozes'"):
        USUAL.switched(name)


@pytest.mark.parametrize(
    ("graph", "disable", "node", "switch"),
    [
        (examples.transpose_chain(), [], "to_nchw", "cancel_transpose_chain"),
        (small(), ["cancel_transposes@a2"], "a2", "cancel_transposes@a2"),
    ],
)
def test_it_knows_which_switch_holds_a_rule_back(graph, disable, node, switch):
    run = vizopt.optimize(graph, disable=disable)
    assert switch in [run.toggles.holding_back(reason, ()) for reason in run.why_not(node)]
