"""Optimizes random graphs under random toggles, and compares each with its original in the real runtime.

    python tests/fuzz.py --framework onnx --count 20000 --seed 0

Graph n of a run depends only on the number `seed + n`, so `--seed NUMBER --count 1` repeats a failure.
"""

import argparse
import os
import re
import sys
import time
import traceback
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count, islice
from random import Random
from textwrap import indent

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import runtimes  # noqa: F401  (quietens TensorFlow)
from random_graphs import SOUND, random_graph, random_options

import vizopt
from vizopt import VizoptError, ops
from vizopt.analysis.evaluate import trace
from vizopt.check import inputs
from vizopt.check.numerics import MARGIN, Side, as_numbers, is_float, noise, unequal
from vizopt.check.outputs import Tolerance
from vizopt.check.shrinking import smallest
from vizopt.check.steps import Judge, is_wrong
from vizopt.engine.builder import translate
from vizopt.engine.pipeline import Options
from vizopt.formats.files import backend
from vizopt.optimizer import run_with

BATCH = 25
MAX_CRASHES = 100
OPSETS = (11, 13, 14, 17, 18, 18, 20, 21, 23)


@dataclass
class Case:
    number: int
    neutral: vizopt.Graph
    feed: dict
    original: bytes
    run: vizopt.Run
    result: bytes = b""
    problem: str = ""
    culprit: str = ""
    ran: bool = False


@dataclass
class Tally:
    drawn: int = 0
    ran: int = 0
    rewritten: int = 0
    fired: Counter = field(default_factory=Counter)
    failures: list = field(default_factory=list)
    crashes: dict = field(default_factory=dict)


class Fuzzer:
    def __init__(self, framework, extra_rules=()):
        self.framework, self.extra_rules = framework, list(extra_rules)
        self.format = backend(framework)
        self.run_all = _run_onnx if framework == "onnx" else _run_tensorflow

    def fuzz(self, wanted, seed):
        """Goes on until the runtime has run so many originals."""
        tally = Tally()
        cases = filter(None, (self.drawn(number, tally) for number in count(seed)))
        while tally.ran < wanted:
            batch = list(islice(cases, min(BATCH, wanted - tally.ran)))
            self.judge(batch)
            tally.drawn = batch[-1].number - seed + 1
            for case in (case for case in batch if case.ran):
                tally.ran += 1
                tally.rewritten += any(step.root for step in case.run.steps)
                tally.fired.update({step.rule.name for step in case.run.steps})
                tally.failures += [case] if case.problem else []
        return tally

    def drawn(self, number, tally):
        try:
            graph = random_graph(Random(number), control_edges=self.framework == "tensorflow")
            return graph and self.prepared(number, graph)
        except Exception:  # one crash should not cost a long run its other findings
            tally.crashes[number] = traceback.format_exc(limit=-2)
            if len(tally.crashes) > MAX_CRASHES:
                raise
            return None

    def prepared(self, number, neutral):
        """None if the framework cannot spell the graph, or no inputs were found on which it is well defined."""
        rng = Random(f"toggles {number}")
        dialect = self.format.dialect(rng.choice(OPSETS)) if self.framework == "onnx" else self.format.dialect()
        options = Options(**random_options(rng), enable=self.extra_rules)
        if _breaks_the_specification(neutral):
            return None
        if (feed := _finite_feed(neutral, number)) is None:
            return None
        try:
            original = self.format.serialize(translate(neutral, dialect))
        except VizoptError:
            return None
        if self.framework == "onnx" and rng.random() < 0.15 and not neutral.outputs.keys() & neutral.inputs:
            original = _nested(original, rng)
        case = Case(number, neutral, feed, original, run_with(self.loaded(original, neutral.outputs), options))
        if case.run.error:
            case.problem, case.culprit = str(case.run.error), "stopped early"
            return case
        try:
            case.result = self.format.serialize(case.run.after)
        except VizoptError as error:
            case.problem, case.culprit = f"The result cannot be saved: {error}", "unsavable"
            return case
        if again := run_with(case.run.after, options).steps:
            case.problem, case.culprit = f"Optimizing again changes it: {again[0]}", f"{again[0].rule.name} (again)"
        _check_steps(case)
        return case

    def loaded(self, data, outputs):
        if self.framework == "onnx":
            import onnx

            return vizopt.load(onnx.ModelProto.FromString(data))
        from vizopt.formats.tensorflow.protos import GraphDef

        return vizopt.load(GraphDef.FromString(data), outputs=outputs)

    def judge(self, cases):
        jobs = [(data, case) for case in cases for data in (case.original, case.result or case.original)]
        results = self.run_all(jobs)
        for case, before, after in zip(cases, results[::2], results[1::2]):
            case.ran = not isinstance(before, Exception)
            if case.ran and (problem := _mismatch(case, before, after)):
                case.problem, case.culprit = problem, self.culprit(case, before)

    def culprit(self, case, before):
        """The first rule after which the runtime gives something else."""
        steps = case.run.steps
        results = self.run_all([(self.format.serialize(step.after), case) for step in steps])
        return next((s.rule.name for s, after in zip(steps, results) if _mismatch(case, before, after)), "saving")

    def shrunk(self, case):
        def test(graph):
            other = self.prepared(case.number, graph)
            if other:
                self.judge([other])
            return other if other and other.ran and other.culprit == case.culprit else None

        return smallest(case.neutral, case, test)


def _nested(data, rng):
    """The same ONNX model, with its nodes in a function or in both branches of an If."""
    import onnx
    from onnx import helper, numpy_helper

    model = onnx.ModelProto.FromString(data)
    graph = model.graph
    given, results = ([info.name for info in infos] for infos in (graph.input, graph.output))
    nodes = [*(helper.make_node("Constant", [], [t.name], value=t) for t in graph.initializer), *graph.node]
    if rng.random() < 0.5:
        model.functions.append(helper.make_function("own", "body", given, results, nodes, model.opset_import))
        model.opset_import.add(domain="own", version=1)
        model.ir_version = max(model.ir_version, 8)
        outer = [helper.make_node("body", given, results, domain="own")]
    else:
        inner = helper.make_graph(nodes, "branch", [], graph.output)
        branches = {key: onnx.compose.add_prefix_graph(inner, key) for key in ("then_branch", "else_branch")}
        flag = helper.make_node("Constant", [], ["flag"], value=numpy_helper.from_array(np.array(rng.random() < 0.5)))
        outer = [flag, helper.make_node("If", ["flag"], results, **branches)]
    graph.CopyFrom(helper.make_graph(outer, graph.name, graph.input, graph.output))
    return model.SerializeToString()


def _check_steps(case):
    """For what the runtime does not show: a lost ordering, and special values."""
    graph, steps = case.run.before, case.run.steps
    style = (inputs.NAN, inputs.ZEROS, inputs.INFINITE, inputs.SPREAD, inputs.ONES)[case.number % 5]
    shapes = {name: array.shape for name, array in case.feed.items() if name in graph}
    feed = inputs.generate(graph, shapes, style, np.random.default_rng(case.number))
    for step, finding in zip(steps, Judge(steps).findings(feed)):
        if is_wrong(step, finding):
            case.problem, case.culprit = f"On {style}: {finding.reason}", f"{step.rule.name} (in numpy)"
            return


def _breaks_the_specification(graph):
    """A Range takes scalars. onnxruntime also takes vectors of one element, but not once all three are constants."""
    return any(graph.type_of(ref).rank for node in graph if node.kind is ops.Range for ref in node.inputs)


def _finite_feed(graph, number):
    """Runtimes differ in what their ops make of NaN, and of a float that does not fit an integer."""
    rng = np.random.default_rng(number)
    for style in (inputs.WHOLE if number % 5 == 0 else inputs.ORDINARY, inputs.POSITIVE):
        feed = inputs.generate(graph, inputs.sized(graph, [1] if rng.random() < 0.3 else None), style, rng).arrays
        try:
            values = {node.name: results for node, results in trace(graph, feed)}
        except (VizoptError, TypeError, MemoryError):
            continue
        floats = [value for results in values.values() for value in results if is_float(value)]
        if all(np.isfinite(value).all() for value in floats) and all(_fits(node, values) for node in graph):
            return feed
    return None


def _fits(node, values):
    if node.kind not in (ops.Cast, ops.CastLike) or "int" not in node.types[0].dtype:
        return True
    value, limits = values[node.inputs[0].node][node.inputs[0].port], np.iinfo(node.types[0].dtype)
    return not is_float(value) or bool(((limits.min <= as_numbers(value)) & (as_numbers(value) < limits.max)).all())


def _mismatch(case, before, after):
    if isinstance(after, Exception):
        return f"The runtime refuses the result: {str(after)[:300]}"
    for name, a, b in zip(case.neutral.outputs, before, after, strict=True):
        if isinstance(a, list):  # a sequence, which only shrinking makes an output
            continue
        if (a.dtype, a.shape) == (b.dtype, b.shape) and not unequal(a, b).any():
            continue
        verdict, fault = Tolerance(Tolerance.of(case.neutral).drift, False).judge(name, a, b)
        if fault and (fault.index is None or not _is_ill_conditioned(case, name, a, b)):
            return verdict.reason
    return ""


def _is_ill_conditioned(case, name, a, b):
    """Does rounding alone move the original's result that far, as with a Floor or at the edge of Acosh's domain?"""
    graph = case.neutral
    usual = graph.evaluate(case.feed)[name]
    if usual.shape != a.shape:
        return False
    side = Side(list(graph), graph.outputs[name], lambda ref: case.feed[ref.node], graph)
    with np.errstate(all="ignore"):
        spreads = noise(side, usual, as_numbers(usual))
        is_near = np.abs(as_numbers(a) - as_numbers(b)) <= MARGIN * spreads.max(initial=0)
        return spreads.any() and bool((~unequal(a, b) | is_near | np.isinf(spreads)).all())


def _run_onnx(jobs):
    """For each (model, case) its outputs, or the exception."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    results = []
    for data, case in jobs:
        try:
            results.append(ort.InferenceSession(data, options).run(list(case.neutral.outputs), case.feed))
        except Exception as error:
            results.append(error)
    return results


def _run_tensorflow(jobs):
    """All in one session, since a session costs more than a graph. A graph that fails is left out of the next try."""
    import tensorflow as tf

    v1 = tf.compat.v1
    config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = -1
    config.graph_options.place_pruned_graph = True
    results, fetches, feed = {}, {}, {}
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        for number, (data, case) in enumerate(jobs):
            try:
                tf.import_graph_def(v1.GraphDef.FromString(data), name=f"job{number}")
            except (ValueError, tf.errors.OpError) as error:
                results[number] = error
                continue
            fetches[number] = [f"job{number}/{name}:0" for name in case.neutral.outputs]
            feed.update({f"job{number}/{name}:0": case.feed[name] for name in case.run.before.inputs})
        groups = [list(fetches)]
        for group in filter(None, groups):
            try:
                found = session.run({number: fetches[number] for number in group}, feed)
                results.update({number: [*map(np.asarray, values)] for number, values in found.items()})
            except tf.errors.OpError as error:
                named = re.search(r"job(\d+)/", error.message)
                if len(group) == 1 or (named and int(named[1]) in group):
                    results[bad := int(named[1]) if len(group) > 1 else group[0]] = RuntimeError(error.message[-300:])
                    groups.append([number for number in group if number != bad])
                else:
                    groups += [group[::2], group[1::2]]
    return [results[number] for number in range(len(jobs))]


def described(fuzzer, tally):
    """The failures, grouped by rule, each group with its smallest graph shrunk."""
    yield from (f"Seed {number} crashed: {text}" for number, text in tally.crashes.items())
    groups = defaultdict(list)
    for case in tally.failures:
        groups[case.culprit].append(case)
    for culprit, cases in groups.items():
        case = fuzzer.shrunk(min(cases, key=lambda case: len(case.neutral)))
        yield f"{culprit}: seeds {', '.join(str(case.number) for case in cases)}"
        yield indent(f"Seed {case.number}, {case.run.before.dialect!r}: {case.problem}", "  ")
        yield indent("\n".join([str(case.run.before), *map(repr, case.run.steps[:8]), str(case.run.after)]), "    ")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--framework", choices=("onnx", "tensorflow"), required=True)
    parser.add_argument("--count", type=int, default=1000, help="how many graphs the runtime is to run")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    fuzzer = Fuzzer(arguments.framework)
    tally = fuzzer.fuzz(arguments.count, arguments.seed)
    seconds = time.process_time()
    for text in described(fuzzer, tally):
        print(text, flush=True)
    print(f"Never fired: {', '.join(rule.name for rule in SOUND if rule.name not in tally.fired) or 'none'}")
    print(
        f"{tally.ran:,} graphs ran in {arguments.framework} (of {tally.drawn:,} drawn), and {tally.rewritten:,} were "
        f"rewritten, by {len(tally.fired)} of {len(SOUND)} rules. "
        f"{len(tally.failures)} failed and {len(tally.crashes)} crashed. {seconds:.0f} CPU seconds."
    )
    return bool(tally.failures or tally.crashes)


if __name__ == "__main__":
    sys.exit(main())
