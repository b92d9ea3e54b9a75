"""An equation, read from right to left."""

from vizopt.engine.cases import ROOT, Case
from vizopt.engine.define import rewrite
from vizopt.engine.pattern import names_of
from vizopt.engine.rule import Rule
from vizopt.errors import VizoptError


def reversed_rules(rule: Rule) -> list[Rule]:
    """One for each of its equations whose right side tells all that the left side and the conditions need.

    `x * 1 -> x` has none, since it would apply everywhere, and neither has a rule that is written as a function.
    """
    return [turned for case in rule.cases if (turned := _reversed(rule, case))]


def _reversed(rule: Rule, case: Case) -> Rule | None:
    if not case.is_reversible:
        return None
    asked = {name for test in case.conditions.values() for name in test.parameters}
    if ROOT in asked or not asked <= set(names_of(case.after)):  # the root would be another op
        return None
    try:
        return rewrite(
            f"{rule.name}_reversed",
            case.after,
            case.before,
            when={reason: test.function for reason, test in case.conditions.items()},
            numerics=rule.numerics,
            explanation=f"The equation of {rule.name}, read from right to left.",
        )
    except VizoptError:
        return None
