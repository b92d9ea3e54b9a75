"""Seeded random graphs that are full of matches and near misses: the rules' own examples, mutated and grafted."""

from functools import cache

import numpy as np

from vizopt import VizoptError, build, constant, ops, placeholder
from vizopt.analysis.evaluate import trace
from vizopt.check import inputs
from vizopt.check.numerics import as_numbers, is_float
from vizopt.check.rules.generation import COMMON, INVALID, KINDS, random_constant, random_op
from vizopt.check.rules.mutation import edited, is_editable, mutated, reshaped, resized, retyped, sources
from vizopt.engine.rule import UNSAFE
from vizopt.ir import dims, dtypes
from vizopt.ir.node import Ref
from vizopt.ops.core.term import Expr
from vizopt.rules.passes import PASSES
from vizopt.runs.examples import graph_of

SOUND = [rule for each in PASSES for rule in each.rules if rule.numerics != UNSAFE]
_STEADY = [kind for kind in KINDS if not kind.is_random and kind is not ops.Bitcast]
_JOINS = (ops.Concat, ops.ConcatFromSequence, ops.Stack)
_PLUMBING = [
    ops.Identity, ops.Transpose, ops.Reshape, ops.Cast, ops.Slice, ops.Concat, ops.Squeeze, ops.Unsqueeze, ops.Split,
    ops.Shape, ops.Gather, ops.Pad, ops.ReduceSum, ops.ReduceMean, ops.MatMul, ops.BroadcastTo,
]  # fmt: skip


@cache
def _examples():
    """For each rule, those that are made of plain ops and tiny."""

    def suits(graph):
        is_tiny = all(type.size <= 4096 for node in graph for type in node.types if type.is_static)
        return is_editable(graph) and is_tiny and not any(node.kind.is_random for node in graph)

    rules = [rule for each in PASSES for rule in each.rules]
    weighted = ([*rule.examples, *(e for e in rule.examples * 2 if e.declines is None)] for rule in rules)
    return [found for examples in weighted if (found := [*filter(suits, map(graph_of, examples))])]


def _layers(rng):
    """A few layers of an image model. Examples have one layout, and each framework spells only its own."""
    last, channels = rng.random() < 0.5, rng.randint(1, 3)
    numbers = np.random.default_rng(rng.getrandbits(32))

    def weights(*shape):
        return constant(numbers.uniform(-1, 1, shape).astype(np.float32))

    def laid_out(batch, channel, *space):
        return (batch, *space, channel) if last else (batch, channel, *space)

    def window():
        pads = rng.choice((None, None, "same_upper", ((1, 1), (0, 1))))
        return {"strides": rng.choice(((1, 1), (1, 1), (2, 2))), "pads": pads, "channels_last": last}

    def convolved(x):
        size, groups = rng.randint(1, 3), rng.choice((1, 1, channels))
        out = channels * rng.choice((1, 1, 2))
        shape = (size, size, channels // groups, out) if last else (out, channels // groups, size, size)
        return ops.Conv(x, weights(*shape), groups=groups, filters="HWIO" if last else "OIHW", **window())

    def operand():
        return weights(*rng.choice([laid_out(1, channels, 1, 1)[1:]] * 4 + [(), (channels,), laid_out(2, 1, 1, 1)]))

    def normalized(x):
        variance = constant(numbers.uniform(0.5, 2, channels).astype(np.float32))
        return ops.BatchNorm(x, *(weights(channels) for _ in range(3)), variance, axis=3 if last else 1)

    layers = [
        convolved, convolved, convolved, normalized, ops.Relu,
        lambda x: rng.choice((ops.Mul, ops.Add, ops.Sub))(*rng.sample([x, operand()], 2)),
        lambda x: rng.choice((ops.Mul, ops.Add, ops.Div))(x, operand()),
        lambda x: ops.Pad(x, pads=laid_out((0, 0), (0, 0), *[rng.choice(((1, 1), (0, 1)))] * 2)),
        lambda x: rng.choice((ops.MaxPool, ops.AveragePool))(x, window=(rng.randint(2, 3),) * 2, **window()),
    ]  # fmt: skip
    x = placeholder("image", laid_out(rng.choice((1, 2, "B")), channels, rng.randint(4, 6), 5))
    for _ in range(rng.randint(2, 5)):
        x = rng.choice(layers)(x)
        channels = x.shape[3 if last else 1]
    return build(x)


def random_graph(rng, *, control_edges):
    """None if this draw came out invalid."""
    grower = _Grower(rng, control_edges)
    try:
        for _ in range(rng.choice((1, 1, 2, 2, 3))):
            piece = _layers(rng) if rng.random() < 0.08 else rng.choice(rng.choice(_examples()))
            grower.graft(mutated(_stretched(piece, rng), rng, rng.choice((0, 0, 1, 2, 4))))
            for _ in range(rng.choice((0, 1, 1, 3))):
                grower.add_op()
        graph = mutated(grower.finished(), rng, rng.choice((0, 0, 1, 2)))
    except (VizoptError, *INVALID):
        return None
    return None if _breaks_the_specification(graph) else graph


def _breaks_the_specification(graph):
    """A Range takes scalars. onnxruntime also takes vectors of one element, but not once all three are constants."""
    return any(graph.type_of(ref).rank for node in graph if node.kind is ops.Range for ref in node.inputs)


def _stretched(graph, rng):
    """Now and then with more axes, a narrow dtype or a symbolic size, where it stays valid."""
    for edit in (_with_more_axes, _with_narrow_dtype, _with_symbolic_size):
        if rng.random() < 0.15 and (given := [node for node in sources(graph) if node.kind is ops.Input]):
            graph = edited(graph, edit(graph, given, rng)) or graph
    return graph


def _with_more_axes(graph, given, rng):
    shapes = {node.name: node.types[0].shape for node in given if node.types[0].shape is not None}
    rank = max(map(len, shapes.values()), default=0)
    more = [rng.choice((1, 2)) for _ in range(rng.randint(5, 8) - rank)]
    return {name: reshaped(graph[name], (*more, *shape)) for name, shape in shapes.items() if len(shape) == rank}


def _with_narrow_dtype(graph, given, rng):
    narrow = rng.choice(("float16", "float16", "bfloat16", "int8", "uint8", "int16", "uint16"))
    return retyped(graph, rng.choice(given).types[0].dtype, narrow)


def _with_symbolic_size(graph, given, rng):
    size = rng.choice(rng.choice(given).types[0].shape or [None])
    return resized(graph, size, dims.symbol(f"S{size}")) if isinstance(size, int) else {}


class _Grower:
    def __init__(self, rng, control_edges):
        self.rng, self.control_edges = rng, control_edges
        self.values, self.ends, self.inputs = [], {}, 0

    def graft(self, graph):
        """Its inputs read values that are there already, where the types allow."""
        terms, earlier = {}, list(self.values)
        for node in graph:
            if node.kind is ops.Input:
                terms[Ref(node.name)] = self.value_for(node.types[0], earlier)
                continue
            expr = Expr.of(node.kind, [terms[ref] for ref in node.inputs], node.params)
            if node.controls:
                expr = expr.after(*(terms[Ref(name)] for name in node.controls))
            expr = self.note(expr)
            terms.update({Ref(node.name, port): term for port, term in enumerate(expr.outputs or [expr])})
        self.ends.update(dict.fromkeys(terms[ref] for ref in graph.outputs.values()))

    def value_for(self, type, earlier):
        fitting = [value for value in earlier if value.type[:2] == type[:2]]
        if fitting and self.rng.random() < 0.7:
            return self.rng.choice([value for value in fitting if value in self.ends] or fitting)
        self.inputs += 1
        shape = type.shape
        if shape and self.rng.random() < 0.1:
            shape = (f"B{shape[0]}" if isinstance(shape[0], int) else shape[0], *shape[1:])
        value = placeholder(f"x{self.inputs}", shape, type.dtype)
        self.values.append(value)
        if self.rng.random() < 0.25:  # something for the example's first op to merge with
            return next((t for t in self.tries(value) if t.type[:2] == value.type[:2] and self.note(t)), value)
        return value

    def tries(self, first):
        """Random ops on `first`."""
        rng = self.rng
        for _ in range(4):
            waiting = [first]

            def operand(is_truth, waiting=waiting):
                if waiting and (first.dtype == "bool") == is_truth:
                    return waiting.pop()
                peers = [v for v in self.values if v.dtype == ("bool" if is_truth else first.dtype)]
                if is_truth or rng.random() < 0.5:
                    return rng.choice(peers)
                shape = [size if isinstance(size, int) else 1 for size in first.shape]
                return random_constant(first.dtype, shape[rng.randint(0, len(shape)) :], rng)

            try:
                expr = random_op(rng.choice(rng.choice((COMMON, _PLUMBING, _STEADY))), operand, rng)
            except INVALID:
                continue
            if expr.types and all(type.dtype in dtypes.PLAIN for type in expr.types):
                yield expr

    def add_op(self):
        for expr in self.tries(self.rng.choice(self.rng.choice([self.values, list(self.ends)]))):
            self.ends[self.rng.choice(self.note(expr).outputs)] = None
            return

    def note(self, expr):
        if self.control_edges and self.values and self.rng.random() < 0.06:
            other = self.rng.choice(self.values)
            expr = expr.after(ops.CheckNumerics(other) if other.is_float and self.rng.random() < 0.6 else other)
        for arg in expr.args:
            self.ends.pop(arg, None)
        if not expr.kind.is_source:
            self.values += [term for term in expr.outputs if term.dtype in dtypes.PLAIN]
        return expr

    def finished(self):
        middles = [value for value in self.values if self.rng.random() < 0.05]
        ends = [end for end in dict.fromkeys([*self.ends, *middles]) if end.dtype in dtypes.PLAIN]
        return build(**{f"y{number}": end for number, end in enumerate(ends)})


def random_feeds(graph, seed):
    """Two feeds, or none. In the second, symbolic sizes are often 0.

    Every value on the way is finite, since the promise lets an overflow or a zero divisor come out otherwise, and
    runtimes differ on a float that does not fit an integer. On an empty feed that vizopt rejects, they decide.
    """
    rng = np.random.default_rng(seed)
    declared = {name: graph[name].types[0].shape or shape for name, shape in inputs.sized(graph, None).items()}
    symbols = [*dict.fromkeys(dim for shape in declared.values() for dim in shape if not isinstance(dim, int))]

    def feed(sizes, style, is_trusted=False):
        shapes = {name: tuple(sizes.get(dim, dim) for dim in shape) for name, shape in declared.items()}
        tries = (inputs.generate(graph, shapes, each, rng).arrays for each in (style, inputs.POSITIVE))
        return next((arrays for arrays in tries if _is_well_defined(graph, arrays, is_trusted)), None)

    # A symbol such as S3 took the place of a 3, which other sizes may still have to match.
    usual = {dim: int(str(dim)[1:]) if str(dim)[1:].isdigit() else int(rng.integers(2, 5)) for dim in symbols}
    first = feed(usual, inputs.ORDINARY)
    if first is None and symbols:
        first = feed(dict.fromkeys(symbols, 1), inputs.ORDINARY)
    if first is None:
        return []
    other = {symbols[rng.integers(len(symbols))]: int(rng.choice((0, 0, 0, 1, 4)))} if symbols else {}
    # onnxruntime joins an empty tensor whose other sizes do not fit, against the specification, and leaves a gap unset.
    is_trusted = 0 in other.values() and not any(node.kind in _JOINS for node in graph)
    second = feed({**usual, **other}, inputs.WHOLE if seed % 3 == 0 else inputs.ORDINARY, is_trusted)
    return [first, first if second is None else second]


def _is_well_defined(graph, feed, is_trusted):
    try:
        values = {node.name: results for node, results in trace(graph, feed)}
    except (VizoptError, TypeError, MemoryError):
        return is_trusted
    floats = [value for results in values.values() for value in results if is_float(value)]
    return all(np.isfinite(value).all() for value in floats) and all(_fits(node, values) for node in graph)


def may_convolve_to_nothing(graph, feed):
    if not any(node.kind is ops.Conv for node in graph):
        return False
    try:
        return any(node.kind is ops.Conv and not results[0].size for node, results in trace(graph, feed))
    except (VizoptError, TypeError, MemoryError):
        return True


def _fits(node, values):
    if node.kind is ops.Quantize:  # a zero divisor
        return bool(values[node.inputs[1].node][node.inputs[1].port].all())
    if node.kind not in (ops.Cast, ops.CastLike) or values[node.name][0].dtype.kind not in "iu":
        return True
    value, limits = values[node.inputs[0].node][node.inputs[0].port], np.iinfo(values[node.name][0].dtype)
    return not is_float(value) or bool(((limits.min <= as_numbers(value)) & (as_numbers(value) < limits.max)).all())


def random_options(rng):
    """Arguments for `optimize`. They never turn an unsafe rule on."""
    names = [rule.name for rule in SOUND]
    return {
        "aggressive": rng.random() < 0.7,
        "exact": rng.random() < 0.1,
        "disable": rng.sample(names, int(len(names) * rng.choice((0, 0, 0.05, 0.3, 0.6)))),
    }
