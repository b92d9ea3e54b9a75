"""Optimizes one case, and lets the runtime say whether the result still does what the original did."""

import re
import traceback
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

import vizopt
from fuzzing import comparing, running
from fuzzing.cases import FORMATS, Skip, case_for, features_of, part, recipe_for
from fuzzing.running import DEFAULT, OFF
from vizopt.check.rules.shrinking import smallest
from vizopt.runs.optimizing import run_with
from vizopt.runs.options import Options

_STATEFUL = {"v1 variable", "in-place op"}


@dataclass
class Outcome:
    skipped: str = ""
    features: set = field(default_factory=set)
    fired: set = field(default_factory=set)
    excused: set = field(default_factory=set)
    """Why a difference that was seen is no failure."""
    problem: str = ""
    culprit: str = ""
    report: str = ""


class Trial:
    """`run` is `running.run`, or something that guards it."""

    def __init__(self, case, run=running.run, extra_rules=()):
        self.case, self.runtime, self.feeds = case, run, case.feeds
        self.options = Options(**case.options, enable=list(extra_rules))
        self.serialize, self.outcome = FORMATS[case.framework].serialize, Outcome()
        self.steps, self.result, self.known = [], None, {}

    def results(self, data, setting):
        if (data, setting) not in self.known:
            self.known[data, setting] = self.runtime(self.case.framework, data, setting, self.case.outputs, self.feeds)
        return self.known[data, setting]

    def judged(self):
        outcome, before = self.outcome, self.results(self.case.model, OFF)
        if not (usable := [feed for feed, found in zip(self.feeds, before) if not isinstance(found, str)]):
            raise Skip(f"the original does not run: {_kind_of(before[0])}")
        outcome.features = self.case.features.union(*map(features_of, usable))
        try:
            outcome.culprit, outcome.problem = self.optimized() or self.compared() or ("", "")
        except Skip:
            raise
        except Exception:  # caught here, so that the graph can still be shown and shrunk
            outcome.culprit, outcome.problem = "an exception", traceback.format_exc(limit=-3)
        return outcome

    def optimized(self):
        """What went wrong before there was anything to run, if anything."""
        self.graph = self.loaded()
        try:
            run = run_with(self.graph, self.options)
        except vizopt.VizoptError:
            if self.options.opset is None:
                raise
            raise Skip("raising the opset is refused") from None
        self.steps = run.steps
        self.outcome.fired = {step.rule.name for step in run.steps if step.root}
        if run.error:
            return "stopping early", str(run.error)
        self.result = self.serialize(run.after)
        if self.case.is_optimized_twice and (again := run_with(run.after, replace(self.options, opset=None)).steps):
            return f"{again[0].rule.name} (again)", f"Optimizing again changes it: {again[0]}"
        return None

    def loaded(self):
        if self.case.framework == "onnx":
            import onnx

            return vizopt.load(onnx.ModelProto.FromString(self.case.model))
        from vizopt.formats.tensorflow.protos import GraphDef

        # Naming the outputs of the whole graph would cut off inputs that are fed and that nothing reads.
        return vizopt.load(GraphDef.FromString(self.case.model), outputs=[*self.case.outputs, *self.feeds[0]])

    def compared(self):
        for setting in (OFF, DEFAULT):
            if problem := self.problem(self.result, setting):
                return self.culprit(setting), f"{setting.capitalize()}, {problem}"
        return None

    def culprit(self, setting):
        if self.problem(self.serialize(self.graph), setting):
            return "loading and saving"
        failing = (step for step in self.steps if self.problem(self.serialize(step.after), setting))
        return next((step.rule.name for step in failing), "saving")

    def problem(self, data, setting):
        originals = self.results(self.case.model, OFF)
        for number, (before, after) in enumerate(zip(originals, self.results(data, setting))):
            if isinstance(before, str):
                continue
            if isinstance(after, str):
                if "Attention node" in after and not all(array.size for array in self.feeds[number].values()):
                    self.outcome.excused.add("a known limit: a fused Attention refuses empty operands")
                    continue
                if not isinstance(self.results(self.case.model, setting)[number], str):
                    return f"on feed {number} the runtime refuses the result: {after}"
                self.outcome.excused.add("the original fails at default settings too")
                continue
            for place, name in enumerate(self.case.outputs):
                if not (found := comparing.difference(before[place], after[place], self.drift)):
                    continue
                if not (excuse := self.excuse(setting, number, place, after[place])):
                    return f"on feed {number} {name} {found}."
                self.outcome.excused.add(excuse)
        return ""

    def excuse(self, setting, number, place, after):
        """Why it is no fault that this output of this feed came out as `after`, if it is none."""
        plain, usual = (self.results(self.case.model, each)[number] for each in (OFF, DEFAULT))
        if place in self.case.stacked and plain[place].shape[:1] == after.shape[:1] == (0,):
            return "after a Loop of no turns, the other sizes of a stacked output are unspecified"
        if isinstance(usual, str):
            if setting == DEFAULT:
                return "the original fails at default settings too"
        elif comparing.difference(plain[place], usual[place], self.drift) and (
            setting == DEFAULT or not comparing.difference(usual[place], after, self.drift)
        ):
            return "the original differs at default settings too"
        elif setting == DEFAULT and self.case.features & _STATEFUL and comparing.difference(plain, usual, self.drift):
            return "Grappler reorders the original's reads and writes too, so its results race"
        if setting == DEFAULT and self.is_open_to_nan_faults(self.feeds[number]):
            return "a known limit: Grappler hides a NaN at one of the original's Relus or negations"
        nudged = [found[number][place] for found in self.nudged if not isinstance(found[number], str)]
        if not comparing.difference(plain[place], after, self.drift, nudged):
            return "rounding moves the original as far"
        return ""

    def is_open_to_nan_faults(self, feed):
        has_nan = any((array != array).any() for array in feed.values())
        ops = {node.op for _, scope in self.graph.scopes() for node in scope}
        return self.case.framework == "tensorflow" and has_nan and bool(ops & {"Relu", "Relu6", "LogicalNot"})

    @cached_property
    def drift(self):
        """Half the digits of the narrowest float on the way."""
        return max((comparing.epsilon(dtype) ** 0.5 for dtype in self.case.floats), default=0)

    @cached_property
    def nudged(self):
        """The original's results when its roundings fall otherwise."""
        case, rng, found = self.case, np.random.default_rng(0), []
        for number, lean in enumerate((1, -1, *[0] * comparing.NUDGES)):
            model = part(case.framework, "draft").nudged(case.model, comparing.nudging(rng, lean))
            feeds = [comparing.nudged_feed(feed, rng) if number % 2 and not lean else feed for feed in self.feeds]
            found.append(self.runtime(case.framework, model, OFF, case.outputs, feeds))
        return found

    def report(self):
        case, as_text = self.case, part(self.case.framework, "draft").as_text
        options = {**case.options, "disable": f"{len(case.options['disable'])} rules"}
        lines = [f"Options: {options}", f"Outputs: {', '.join(case.outputs)}"]
        for number, feed in enumerate(self.feeds):
            shown = (f"{name}={[*x.shape]}{x.ravel().tolist() if x.size < 4 else ''}" for name, x in feed.items())
            lines.append(f"Feed {number}: {' '.join(shown)}")
        lines += ["Before:", as_text(case.model), f"Steps: {', '.join(step.site for step in self.steps)}"]
        return "\n".join([*lines, *(["After:", as_text(self.result)] if self.result else [])])


def _kind_of(complaint):
    kinds = {
        "it crashes or hangs": "^The process",
        "no kernel": "NOT_IMPLEMENTED|No OpKernel|not in the list of allowed|Type Error|[Uu]nsupported|not supported",
        "a type that Python cannot feed or fetch": "[Nn]umpy",
        "refused at load": "INVALID_GRAPH|InferenceError|for '{{node",
    }
    return next((kind for kind, words in kinds.items() if re.search(words, complaint)), "another error")


def outcome_of(framework, seed, run=running.run, extra_rules=(), *, report=False, shrink=False):
    def tried(recipe):
        trial = Trial(case_for(recipe), run, extra_rules)
        trial.judged()
        return trial

    try:
        trial = tried(recipe := recipe_for(framework, seed))
    except Skip as skip:
        return Outcome(skipped=str(skip))
    if shrink and trial.outcome.problem:
        trial = _shrunk(recipe, trial, tried)
    return replace(trial.outcome, report=trial.report() if report else "")


def _symptom(outcome):
    return outcome.culprit, "refuses" in outcome.problem


def _shrunk(recipe, trial, tried):
    def failing(recipe):
        try:
            other = tried(recipe)
        except Skip:
            return None
        return other if _symptom(other.outcome) == _symptom(trial.outcome) else None

    for kind in ("scopes", "motifs"):
        for layer in getattr(recipe, kind):
            fewer = replace(recipe, **{kind: tuple(each for each in getattr(recipe, kind) if each != layer)})
            if other := failing(fewer):
                recipe, trial = fewer, other
    trivial = vizopt.build(y=vizopt.ops.Neg(vizopt.placeholder("x", [1])))
    return failing(replace(recipe, core=trivial)) or smallest(
        recipe.core, trial, lambda core: failing(replace(recipe, core=core))
    )
