"""Optimizes long, wide and crowded graphs at two sizes. Ten times the nodes should take ten times as long.

python tests/benchmarks/scale.py [NODES]
"""

import sys
import time

import vizopt
from vizopt import build, ops, placeholder


def chain(size):
    y = placeholder("x", [2, 3, 4, 5])
    for _ in range(size // 4):
        y = ops.Relu(ops.Identity(y.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2))
    return build(y=y)


def summed(terms):
    while len(terms) > 1:
        terms = [ops.Maximum(*terms[i : i + 2]) if terms[i + 1 :] else terms[i] for i in range(0, len(terms), 2)]
    return terms[0]


def wide(size):
    """Independent branches, each with a pair of transposes to cancel."""
    return build(y=summed([ops.Exp(placeholder(f"x{i}", [2, 3]).T.T) for i in range(size // 5)]))


def crowded(size):
    """One Identity with very many users, of which every other one is a duplicate."""
    hub = ops.Identity(placeholder("x", [2, 3]))
    return build(y=summed([ops.LeakyRelu(hub, alpha=i // 2 / size) for i in range(size // 2)]))


def sinking(size):
    """One transpose that has to sink the whole way."""
    y = placeholder("x", [2, 3]).T
    for _ in range(size):
        y = ops.Sin(y)
    return build(y=y.T)


def joined(size):
    """One node with very many inputs, each of which is rewritten."""
    return build(y=ops.Concat(*(ops.Identity(placeholder(f"x{i}", [2, 3])) for i in range(size // 20)), axis=0))


if __name__ == "__main__":
    large = int(sys.argv[1]) if sys.argv[1:] else 100_000
    vizopt.optimize(chain(4))
    for make in (chain, wide, crowded, sinking, joined):
        seconds = []
        for size in (large // 10, large):
            graph = make(size)
            start = time.process_time()
            run = vizopt.optimize(graph, aggressive=True)
            left = run.after.ops.total()
            seconds.append(time.process_time() - start)
        figures = f"{len(graph):7,} nodes, {len(run.steps):7,} steps, {left:7,} ops left"
        print(
            f"{make.__name__:8} {figures}, {seconds[1]:5.1f} s, {seconds[1] / seconds[0]:4.1f} times a tenth",
            flush=True,
        )
        del graph, run
