"""Optimizes random graphs under random toggles, and compares each with its original in the real runtime.

    python tests/fuzz.py --framework onnx --count 50000 --seed 0
    python tests/fuzz.py --framework onnx --show 1234

A graph depends only on the framework, its seed and the rules' examples.
"""

import argparse
import os
import sys
import time
from collections import Counter, defaultdict
from textwrap import shorten

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

from fuzzing.cases import FEATURES, recipe_for
from fuzzing.judging import Outcome, outcome_of
from fuzzing.workers import supervised
from random_graphs import SOUND


def outcomes(framework, seeds, **options):
    __import__("onnxruntime" if framework == "onnx" else "tensorflow")  # once, for all the children
    recipe_for(framework, 0)
    for seed, found in supervised(lambda seed, run: outcome_of(framework, seed, run, **options), seeds):
        yield seed, Outcome(problem=found, culprit="the process") if isinstance(found, str) else found


def show(framework, seeds, shrink):
    has_failed = False
    for seed, outcome in outcomes(framework, seeds, report=True, shrink=shrink):
        verdict = f"fails, first after {outcome.culprit}. {outcome.problem}" if outcome.problem else "passes."
        print(f"Seed {seed} {f'is skipped: {outcome.skipped}.' if outcome.skipped else verdict}\n{outcome.report}\n")
        has_failed |= bool(outcome.problem)
    return has_failed


def fuzz(framework, seeds):
    skipped, features, fired, excused, failures = Counter(), Counter(), Counter(), Counter(), defaultdict(list)
    changed, start = 0, time.monotonic()
    for seed, outcome in outcomes(framework, seeds):
        skipped.update([outcome.skipped] if outcome.skipped else [])
        features.update(outcome.features)
        fired.update(outcome.fired)
        excused.update(outcome.excused)
        changed += bool(outcome.fired)
        if outcome.problem:
            failures[outcome.culprit].append(seed)
            print(f"Seed {seed}, {outcome.culprit}: {shorten(outcome.problem, 400)}", flush=True)
    seconds = time.monotonic() - start
    print(f"Seeds: {len(seeds)}, in {seconds:.0f} s, or {1000 * seconds / len(seeds):.1f} ms each")
    print(f"Compared: {len(seeds) - skipped.total()}\nChanged by the optimizer: {changed}")
    _table(f"Skipped: {skipped.total()}", skipped.most_common())
    _table("Compared with each feature:", [(name, features[name]) for name in sorted(FEATURES[framework])])
    _table("Differences that are no failure:", excused.most_common())
    print(f"Rules that fired: {len(fired)}")
    if len(seeds) >= 10_000:
        print(f"Never fired: {', '.join(rule.name for rule in SOUND if rule.name not in fired) or 'none'}")
    by_culprit = [(culprit, " ".join(map(str, seeds))) for culprit, seeds in failures.items()]
    _table(f"Failures: {sum(map(len, failures.values()))}", by_culprit)
    return bool(failures) or skipped.total() == len(seeds)


def _table(title, rows):
    print(title, *(f"  {name}: {value}" for name, value in rows), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--framework", choices=tuple(FEATURES), required=True)
    parser.add_argument("--count", type=int, default=1000, help="how many seeds to try")
    parser.add_argument("--seed", type=int, default=0, help="the first of them")
    parser.add_argument("--step", type=int, default=1, help="between seeds; each 1000th has an XLA function")
    parser.add_argument("--show", type=int, nargs="+", metavar="SEED", help="print these graphs, before and after")
    parser.add_argument("--whole", action="store_true", help="with --show: do not shrink a failing graph")
    parser.add_argument("--no-onednn", action="store_true", help="use TensorFlow's own kernels, as on ARM or macOS")
    arguments = parser.parse_args()
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0" if arguments.no_onednn else "1"
    if arguments.show:
        return show(arguments.framework, arguments.show, shrink=not arguments.whole)
    return fuzz(arguments.framework, range(arguments.seed, sys.maxsize, arguments.step)[: arguments.count])


if __name__ == "__main__":
    sys.exit(main())
