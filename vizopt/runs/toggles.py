"""The switches of a run: what each does to its options, and which of those that are off would make a difference."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from vizopt.engine.pipeline import CUSTOM, Pipeline
from vizopt.engine.rewriter import Rewriter
from vizopt.engine.rule import EXACT, PRUNE, Rule
from vizopt.errors import VizoptError, suggest
from vizopt.runs.options import Choice, Options, pipeline_of
from vizopt.runs.run import Run
from vizopt.runs.why import opportunities

FLAGS = ("aggressive", "exact")


def is_on(options: Options, name: str) -> bool:
    """`name` is a flag, a site, a rule, or a pass, which is on if any of its rules is."""
    if name in FLAGS:
        return bool(getattr(options, name))
    pipeline = pipeline_of(options)
    if "@" in name:
        return name not in pipeline.skipped_sites
    return not pipeline.enabled.isdisjoint(_members(pipeline, name))


def switched(options: Options, name: str, on: bool) -> Options:
    """The options with one switch set. Setting it back gives the first options again where it can."""
    if is_on(options, name) == on:
        return options
    if name in FLAGS:
        return replace(options, **{name: on})  # type: ignore[arg-type]
    pipeline = pipeline_of(options)
    if "@" in name:
        _members(pipeline, name.partition("@")[0])
        return replace(options, disable=_without(options.disable, [name]) if on else (*options.disable, name))
    members = _members(pipeline, name)
    if members and members[0].name == name:
        return _rule_switched(options, pipeline, members[0], on)
    if not on:
        return replace(options, disable=(*options.disable, name))
    options = replace(options, disable=_without(options.disable, [name]))
    if not is_on(options, name):
        for rule in [rule for rule in members if rule.name in map(_name, options.disable)] or members:
            options = switched(options, rule.name, True)
    return options


def _rule_switched(options: Options, pipeline: Pipeline, rule: Rule, on: bool) -> Options:
    home = pipeline.pass_of(rule)
    # A user's rule is known only while the options hold the object itself.
    choice = rule if home.name == CUSTOM else rule.name
    enable, disable = (_without(each, [rule.name]) for each in (options.enable, options.disable))
    if on and home.name in disable:  # `disable` beats `enable`, so the pass gives way to its other rules
        others = (other.name for other in home.rules if other is not rule and other.name not in disable)
        disable = (*(each for each in disable if each != home.name), *others)
    options = replace(options, enable=enable, disable=disable)
    if choice is not rule and is_on(options, rule.name) == on:
        return options
    return replace(options, enable=(*enable, choice)) if on else replace(options, disable=(*disable, choice))


def _members(pipeline: Pipeline, name: str) -> list[Rule]:
    known = {each.name: list(each.rules) for each in pipeline.passes}
    known |= {rule.name: [rule] for rule in pipeline.rules}
    if name not in known:
        raise VizoptError(f"There is no rule or pass named {name!r}.{suggest(name, known)}")
    return known[name]


def _name(choice: Choice) -> str:
    return choice.name if isinstance(choice, Rule) else choice


def _without(choices: Iterable[Choice], names: Collection[str]) -> tuple[Choice, ...]:
    return tuple(choice for choice in choices if _name(choice) not in names)


def badges(rule: Rule) -> list[str]:
    """What a user should know before turning it on."""
    return [*(["aggressive"] if rule.aggressive else []), *([] if rule.numerics == EXACT else [rule.numerics])]


def would_fire(run: Run) -> Counter[Rule]:
    """For each rule that is off, the number of places in the result at which it applies."""
    off = [rule for rule in run.pipeline.rules if rule not in run.pipeline.enabled]
    counts: Counter[Rule] = Counter()
    for _, graph in run.after.scopes() if off else ():
        rewriter = Rewriter(graph, [], None, run.after.functions)
        counts.update(rule for rule, _ in opportunities(rewriter, off))
        if PRUNE in off and rewriter.workspace.dead:
            counts[PRUNE] += 1
    return counts
