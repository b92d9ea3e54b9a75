"""Moves some of a TensorFlow graph's nodes into a function, a branch or a loop."""

import re
from collections import Counter
from contextlib import contextmanager

import tensorflow as tf

from fuzzing.cases import Skip
from fuzzing.tensorflow_draft import AttrValue, copy_of, shape_of, split, types_of
from fuzzing.tensorflow_motifs import STATEFUL


def _data(node):
    return [ref for ref in node.input if not ref.startswith("^")]


class _Cut:
    """A run of nodes that is taken out. Whoever puts something in its place sets `replacements`."""

    def __init__(self, draft, inside, after):
        self.draft, self.inside, self.replacements = draft, inside, []
        self.names = {node.name for node in inside}
        wanted = [*(ref for node in after for ref in _data(node)), *draft.outputs]
        self.results = [*dict.fromkeys(split(ref) for ref in wanted if split(ref)[0] in self.names)]
        self.results = self.results or [(node.name, 0) for node in inside if draft.ports(node)][-1:]
        if not self.results:
            raise Skip("the nodes for a scope give no value")
        read = dict.fromkeys(ref for node in inside for ref in _data(node) if split(ref)[0] not in self.names)
        owns_constants = draft.rng.random() < 0.75
        self.constants = [ref for ref in read if owns_constants and draft.known[split(ref)[0]].op == "Const"]
        self.given = [ref for ref in read if ref not in self.constants]
        controls = (ref[1:] for node in inside for ref in node.input if ref.startswith("^"))
        self.controls = [name for name in dict.fromkeys(controls) if name not in self.names]
        self.dtypes = [draft.dtype(f"{name}:{port}") for name, port in self.results]

    def paste(self, operands, pivot=None):
        """Adds a copy that reads these operands, and returns its results. Its constants wait for the `pivot`."""
        draft, replaced, names = self.draft, dict(zip(self.given, operands)), {}

        def moved(ref):
            name, port = split(ref)
            return replaced.get(ref) or (f"^{names[name]}" if ref.startswith("^") else f"{names[name]}:{port}")

        constants = [draft.known[name] for name in dict.fromkeys(split(ref)[0] for ref in self.constants)]
        for node in map(copy_of, [*constants, *self.inside]):
            node.input[:] = [moved(ref) for ref in node.input if ref[0] != "^" or ref[1:] in names]
            if pivot and not node.input:
                node.input.append(f"^{pivot}")
            names[node.name] = node.name = draft.fresh(node.op)
            draft.add(node)
        return [f"{names[name]}:{port}" for name, port in self.results]


@contextmanager
def _cut(draft):
    sources = [node for node in draft.nodes if node.op == "Placeholder"]
    nodes = [node for node in draft.nodes if node.op != "Placeholder"]
    start, end = draft.segment(len(nodes))
    cut = _Cut(draft, nodes[start:end], nodes[end:])
    draft.nodes = sources + nodes[:start]
    yield cut
    moved = dict(zip(cut.results, cut.replacements))
    for name in draft.outputs:
        if name in cut.names:
            draft.op("Identity", moved[name, 0], name=name)
    for node in nodes[end:]:
        controls = [ref for ref in node.input if ref.startswith("^")]
        controls = [f"^{split(cut.replacements[0])[0]}" if ref[1:] in cut.names else ref for ref in controls]
        node.input[:] = [*(moved.get(split(ref), ref) for ref in _data(node)), *dict.fromkeys(controls)]
        draft.nodes.append(node)


def _other(draft, x):
    """Another value of the same type."""
    dtype = draft.dtype(x)
    return draft.op("AddV2", x, x) if dtype.is_floating else draft.op("LogicalNot" if dtype.is_bool else "Identity", x)


def _define(draft, dtypes, compute):
    """A function of operands of these dtypes, as an attribute. Names may start anew in it, and so clash."""
    with draft.scope():
        given = [draft.op("Placeholder", dtype=dtype, shape=shape_of(None)) for dtype in dtypes]
    with draft.scope() as nodes:
        returned = compute(given)
    function = draft.graph.library.function.add()
    signature, names, counts = function.signature, {}, Counter()
    signature.name = draft.fresh("function")
    if draft.rng.random() < 0.6:
        draft.features.add("clashing names")
        outer = [node.name for node in draft.nodes if re.fullmatch("(?!function)[a-z][a-z0-9_]*", node.name)]
        names = dict(zip(given, outer))
        for node in nodes:
            counts[node.op] += 1
            names[node.name] = f"{node.op}__{counts[node.op]}"
    names = {**{name: f"arg_{place}" for place, name in enumerate(given)}, **{n.name: n.name for n in nodes}, **names}

    def inner(ref):
        name, port = split(ref)
        if ref.startswith("^") or name in given:
            return "^" * ref.startswith("^") + names[name]
        return names[name] + draft.ports(draft.known[name])[port][0].removeprefix(name)

    for name, dtype in zip(given, dtypes):
        signature.input_arg.add(name=names[name], type=dtype.as_datatype_enum)
    for place, ref in enumerate(returned):
        signature.output_arg.add(name=f"result_{place}", type=draft.dtype(ref).as_datatype_enum)
        function.ret[f"result_{place}"] = inner(ref)
    for node in nodes:
        function.node_def.add(name=names[node.name], op=node.op, input=map(inner, node.input), attr=node.attr)
    draft.signatures[signature.name] = signature
    return AttrValue(func={"name": signature.name})


def _ports(name, count):
    return [f"{name}:{port}" for port in range(count)]


def _unknown_shapes(count):
    return AttrValue(list={"shape": [tf.TensorShape(None).as_proto()] * count})


def function(draft, **attributes):
    rng = draft.rng
    with _cut(draft) as cut:
        dtypes = [*map(draft.dtype, cut.given)]
        body = _define(draft, dtypes, cut.paste)
        op = rng.choice(("PartitionedCall", "StatefulPartitionedCall", *[body.func.name] * (not attributes)))
        if op != body.func.name:
            attributes.update(f=body, Tin=types_of(dtypes), Tout=types_of(cut.dtypes))
        cut.replacements = _ports(draft.op(op, *cut.given, after=cut.controls, **attributes), len(cut.results))
        if rng.random() < 0.3:
            changed = [_other(draft, x) if x in draft.feeds[0] and draft.dtype(x).is_floating else x for x in cut.given]
            draft.expose(draft.op(op, *changed, **attributes))
    draft.features.add("function")


def compiled_function(draft):
    function(draft, _XlaMustCompile=True)
    draft.features.add("XLA")


def branch(draft):
    rng = draft.rng
    with _cut(draft) as cut:
        dtypes = [*map(draft.dtype, cut.given)]
        ways = [cut.paste, lambda given: [_other(draft, x) for x in cut.paste(given)]]
        first, second = (_define(draft, dtypes, way) for way in rng.sample(ways, 2))
        attributes = {"Tin": types_of(dtypes), "Tout": types_of(cut.dtypes), "after": cut.controls}
        if rng.random() < 0.5:  # as tf.cond asks for
            attributes["_lower_using_switch_merge"] = True
        if rng.random() < 0.85:
            op, flag = rng.choice(("If", "StatelessIf")), draft.choice((True, False), "bool")
            name = draft.op(op, flag, *cut.given, then_branch=first, else_branch=second, **attributes)
        else:
            branches = AttrValue(list={"func": [first.func, second.func]})
            name = draft.op("Case", draft.choice((0, 1, 5), "int32"), *cut.given, branches=branches, **attributes)
        cut.replacements = _ports(name, len(cut.results))
    draft.features.add("If")


def loop(draft):
    """It carries the results, and an operand whose value or shape changes with each turn."""
    rng = draft.rng
    with _cut(draft) as cut:
        turns, may_not_run = draft.turns("int32")
        if may_not_run and rng.random() < 0.8:
            first = [_other(draft, x) for x in cut.paste(cut.given)]
        else:
            first = [draft.const(1, dtype) for dtype in cut.dtypes]
        floats = [x for x in cut.given if draft.dtype(x).is_floating and draft.known[split(x)[0]].op != "Const"]
        changing = [cut.given.index(x) for x in floats[: rng.randint(0, 1)]]
        state = [draft.const(0), turns, *first, *cut.given]
        dtypes = [*map(draft.dtype, state)]

        def turn(state):
            operands = state[2 + len(first) :]
            results = cut.paste(operands)
            for place in changing:
                x = operands[place]
                grows = rng.random() < 0.2
                operands[place] = (
                    draft.op("ConcatV2", x, x, draft.const(0), N=2, Tidx=tf.int32) if grows else _other(draft, x)
                )
            return [draft.op("AddV2", state[0], draft.const(1)), state[1], *results, *operands]

        name = draft.op(
            rng.choice(("While", "StatelessWhile")),
            *state,
            cond=_define(draft, dtypes, lambda state: [draft.op("Less", *state[:2])]),
            body=_define(draft, dtypes, turn),
            T=types_of(dtypes),
            output_shapes=_unknown_shapes(len(state)),
            after=cut.controls,
            _lower_using_switch_merge=rng.random() < 0.5,
        )
        cut.replacements = _ports(name, len(state))[2:]
        for place in changing:
            draft.expose(cut.replacements[len(first) + place])
    draft.features.add("While")


def v1_branch(draft):
    with _cut(draft) as cut:
        flag = draft.choice((True, False), "bool")
        gate, *switches = (draft.op("Switch", x, flag) for x in (flag, *cut.given))
        sides = []
        for port in (0, 1):
            pivot = draft.op("Identity", f"{gate}:{port}")
            results = cut.paste([f"{switch}:{port}" for switch in switches], pivot)
            sides.append([_other(draft, x) for x in results] if port else results)
        cut.replacements = [draft.op("Merge", *pair, N=2) for pair in zip(*sides)]
    draft.features.add("v1 branch")


def plan(rng, seed):
    """Which of these to apply, innermost first. Switch and Merge belong outside functions."""
    scopes = rng.choices((function, branch, loop), (4, 3, 2), k=rng.choice((0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 2)))
    if seed % 1000 < 3:  # it costs thirty other graphs; going by the seed puts some in even a short run
        scopes.append(compiled_function)
    return scopes + [each for each, chance in {v1_branch: 0.06, **STATEFUL}.items() if rng.random() < chance]
