"""Random chains of ops that only move data keep their results, at every size, when the shape rules have run."""

import random

import numpy as np
import pytest
import runtimes

import vizopt
from vizopt import VizoptError, ops
from vizopt.builder.building import translate
from vizopt.formats.onnx import ONNX
from vizopt.formats.tensorflow import TENSORFLOW

RULES = ["shapes", "sizes", "constants", "duplicates", "cleanup", "prune"]
SHAPES = [("B", "S", 4), ("B", 1, 6), (2, "S", 1), ("B", "S"), (2, 3, 4), (1, 6), ("B",)]
SIZES = [(2, 3), (1, 1), (0, 2), (5, 0), (4, 7)]


def size_of(term, axis):
    return ops.Unsqueeze(ops.Gather(ops.Shape(term), axis), axes=[0])


def reshape(rng, term, pool):
    """To sizes that are read from some earlier tensor, as exporters write it."""
    other = rng.choice([each for each in pool if each.type.size == term.type.size])
    sizes = [size_of(other, axis) for axis in range(other.rank)]
    if len(sizes) > 1 and rng.random() < 0.4:
        at = rng.randrange(len(sizes) - 1)
        sizes[at : at + 2] = [sizes[at] * sizes[at + 1]]
    if sizes and rng.random() < 0.4:
        sizes[rng.randrange(len(sizes))] = [-1]
    if not sizes or rng.random() < 0.3:
        sizes.insert(rng.randint(0, len(sizes)), [1])
    return ops.Reshape(term, ops.Concat(*sizes, axis=0), zero_copies=rng.random() < 0.4)


def subscript(rng, term, pool):
    def bound():
        return rng.choice([None, None, None, 0, 1, 2, 4, -1, -2])

    def item():
        cut = slice(bound(), bound(), rng.choice([1, 1, 1, 2, -1]))
        return rng.choice([cut, cut, cut, slice(None), slice(None), None, 0])

    return term[tuple(item() for _ in range(rng.randint(1, term.rank)))]


def halves(rng, term, pool):
    axis, at = rng.randrange(term.rank), rng.randint(1, 2)
    parts = [ops.Slice(term, [begin], [end], axes=[axis]) for begin, end in ((0, at), (at, 2**63 - 1))]
    return ops.Concat(*rng.sample(parts, 2), axis=axis)


def join(rng, term, pool):
    other = rng.choice([each for each in pool if each.type.plain == term.type.plain])
    return rng.choice([ops.Concat, ops.Stack])(term, rng.choice([other, -other]), axis=rng.randrange(term.rank))


def broadcast(rng, term, pool):
    spread = ops.BroadcastTo(term, ops.Shape(rng.choice(pool)), both_ways=rng.random() < 0.5)
    return rng.choice([spread, spread * 2, spread + rng.choice(pool)])


def count(rng, term, pool):
    indices = ops.Range(0, ops.Gather(ops.Shape(term), rng.randrange(term.rank)), 1)
    return ops.Gather(term, rng.choice([indices, indices[None], indices * 0]), axis=rng.randrange(term.rank))


def simple(rng, term, pool):
    axis, axes = rng.randrange(term.rank), range(term.rank)
    return rng.choice([
        lambda: ops.Unsqueeze(term, axes=[rng.randint(0, term.rank)]),
        lambda: ops.Squeeze(term, axes=[term.shape.index(1)]),
        lambda: ops.Flatten(term, axis=axis),
        lambda: term.transpose(rng.sample(axes, term.rank)),
        lambda: ops.Reverse(term, axes=[axis]),
        lambda: ops.Tile(term, [rng.choice([1, 1, 2]) for _ in axes]),
        lambda: ops.Pad(term, pads=[[rng.choice([0, 0, 1]), 0] for _ in axes]),
        lambda: rng.choice(ops.Split(term, axis=axis, count=rng.choice([1, 2])).outputs),
        lambda: ops.Softmax(term, axis=-1),
        lambda: term.astype(rng.choice(["float64", "int32"])).astype("float32"),
        lambda: ops.Relu(term),
    ])()  # fmt: skip


def random_graph(seed):
    rng = random.Random(seed)
    pool = [vizopt.placeholder("x", rng.choice(SHAPES))]
    moves = rng.choices([reshape, reshape, subscript, halves, join, broadcast, count, simple, simple], k=3)
    for _ in range(6):
        try:
            term = rng.choice(moves)(rng, pool[-1], pool)
        except (VizoptError, ValueError, IndexError):  # the move does not fit this tensor
            continue
        if term.rank and term.rank <= 5:
            pool.append(term)
    return vizopt.build(y=-pool[-1], sizes=-ops.Shape(rng.choice(pool)))


def cases(graph):
    """Inputs on which the graph works, and what it makes of them."""
    copies_zeros = any(node.params.get("zero_copies") for node in graph)  # a limit: see docs/formats.md
    for sizes in map(iter, SIZES):
        shape = [size if isinstance(size, int) else next(sizes) for size in graph["x"].types[0].shape]
        if copies_zeros and 0 in shape:
            continue
        feed = {"x": np.arange(np.prod(shape), dtype=np.float32).reshape(shape) / 4 - 2}
        try:
            yield feed, graph.evaluate(feed).values()
        except VizoptError:
            continue


def optimized(graph):
    run = vizopt.optimize(graph, only=RULES)
    assert run.error is None
    assert run.after.ops.total() <= graph.ops.total()
    assert not vizopt.optimize(run.after, only=RULES).steps
    return run.after


@pytest.mark.parametrize("seed", range(300))
def test_numpy_agrees(seed):
    graph = random_graph(seed)
    after = optimized(graph)
    for feed, wanted in cases(graph):
        runtimes.assert_same(wanted, after.evaluate(feed).values())


@pytest.mark.parametrize(("suffix", "opset"), [(".onnx", 11), (".onnx", 18), (".pb", None)])
def test_the_real_runtimes_agree(suffix, opset, tmp_path):
    dialect = ONNX.dialect(opset) if opset else TENSORFLOW.dialect()
    compared = 0
    for seed in range(1000, 1080):
        try:
            graph = translate(random_graph(seed), dialect)
        except VizoptError:  # the format lacks one of its ops
            continue
        optimized(graph).save(path := tmp_path / f"{seed}{suffix}")
        for feed, wanted in list(cases(graph))[:1]:
            runtimes.assert_same(wanted, runtimes.run(path, graph.outputs, feed))
            compared += 1
    assert compared >= 20


def test_a_region_that_is_only_waited_for_does_not_sink_for_ever():
    turned = vizopt.placeholder("x", [2, 3]).T
    region = vizopt.ops.Where(turned > 0, vizopt.ops.Minimum(turned, 255), 0)
    graph = vizopt.build(y=(vizopt.placeholder("z", []) + 1).after(region))
    assert vizopt.optimize(graph, only=["sink_transpose_through_branches"]).error is None
