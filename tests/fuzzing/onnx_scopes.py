"""Moves some of an ONNX model's nodes into a function, a branch or a loop, and makes names clash."""

from collections import Counter
from contextlib import contextmanager

from onnx import helper

from fuzzing.onnx_draft import copy_of, reads, subgraphs


@contextmanager
def _cut(draft, start=None):
    """Takes out a run of nodes, and gives it with the values that others need. What is added takes its place."""
    start, end = draft.segment(len(draft.nodes)) if start is None else (start, len(draft.nodes))
    inside, after = draft.nodes[start:end], draft.nodes[end:]
    needed = {*reads(after), *draft.outputs}
    made = [name for node in inside for name in node.output if name]
    draft.nodes = draft.nodes[:start]
    yield inside, [name for name in made if name in needed] or made[-1:]
    draft.nodes += after


def _rename(node, names):
    node.input[:] = [names.get(name, name) for name in node.input]
    node.output[:] = [names.get(name, name) for name in node.output]
    for graph in subgraphs(node):
        for inner in graph.node:
            _rename(inner, names)


def _paste(draft, nodes, results, replaced=(), *, own_constants=True):
    """Adds a copy of the nodes under new names, and returns its results."""
    names = dict(replaced)
    if own_constants and draft.opset >= 9 and draft.rng.random() < 0.7:
        stored = {tensor.name: tensor for tensor in draft.graph.initializer}
        for name in (name for name in reads(nodes) if name in stored and name not in names):
            names[name] = draft.op("Constant", value=stored[name], dtype=draft.dtypes.get(name))
    for node in map(copy_of, nodes):
        names.update({name: draft.named(node.op_type, draft.dtypes.get(name)) for name in node.output if name})
        node.name = ""
        _rename(node, names)
        draft.nodes.append(node)
    return [names[name] for name in results]


def _other(draft, x):
    """Another value of the same type, where an op that every opset has can make one."""
    dtype = draft.dtypes.get(x)
    if dtype in ("float16", "float32", "float64"):
        return draft.op("Add", x, x, dtype=dtype)
    return draft.op("Not" if dtype == "bool" else "Identity", x, dtype=dtype)


def _float_operands(draft, nodes):
    """Not the constants, which may be scales or bounds."""
    stored = {tensor.name for tensor in draft.graph.initializer}
    stored |= {node.output[0] for node in draft.nodes if node.op_type == "Constant"}
    floats = ("float16", "float32", "float64")
    return [name for name in reads(nodes) if name not in stored and draft.dtypes.get(name) in floats]


def function(draft, start=None):
    rng = draft.rng
    with _cut(draft, start) as (inside, results):
        with draft.scope() as nodes:
            returned = _paste(draft, inside, results)
        given, name, passed = reads(nodes), draft.fresh("function"), []
        plain = [a for node in nodes for a in node.attribute if a.type in (a.INT, a.INTS, a.FLOAT)]
        if plain and rng.random() < 0.4:
            attribute = rng.choice(plain)
            passed = [copy_of(attribute)]
            passed[0].name = "passed"
            attribute.CopyFrom(type(attribute)(name=attribute.name, type=attribute.type, ref_attr_name="passed"))
        if not draft.model.functions:
            draft.model.opset_import.add(domain="own", version=1)
        draft.model.ir_version = max(draft.model.ir_version, 8)
        imports, attributes = draft.model.opset_import, [attribute.name for attribute in passed]
        draft.model.functions.append(helper.make_function("own", name, given, returned, nodes, imports, attributes))

        def call(inputs, outputs):
            draft.nodes.append(helper.make_node(name, inputs, outputs, domain="own"))
            draft.nodes[-1].attribute.extend(passed)

        call(given, results)
        if rng.random() < 0.3 and results[0] in draft.dtypes:
            changed = {x: _other(draft, x) for x in _float_operands(draft, inside)[:1]}
            again = [draft.named("again", draft.dtypes.get(result)) for result in results]
            call([changed.get(x, x) for x in given], again)
            draft.expose(again[0], draft.dtypes[results[0]])
    draft.features.add("function")


def branch(draft, start=None):
    with _cut(draft, start) as (inside, results):
        branches = {}
        for number, key in enumerate(draft.rng.sample(("then_branch", "else_branch"), 2)):
            with draft.scope() as nodes:
                returned = [_other(draft, x) if number else x for x in _paste(draft, inside, results)]
            branches[key] = draft.body(nodes, [], returned)
        draft.nodes.append(helper.make_node("If", [draft.choice((True, False), "bool")], results, **branches))
    draft.features.add("If")


def loop(draft):
    """It carries the results, and an operand whose value or shape changes with each turn."""
    rng = draft.rng
    with _cut(draft) as (inside, results):
        if not all(name in draft.dtypes for name in results):  # an old Loop cannot carry a sequence
            draft.nodes += inside
            return
        turns, may_not_run = draft.turns("int64")
        if may_not_run and rng.random() < 0.8:
            first = [_other(draft, x) for x in _paste(draft, inside, results, own_constants=False)]
        else:
            first = [draft.const(1, draft.dtypes[name]) for name in results]
        changing = _float_operands(draft, inside)[: rng.randint(0, 1)]
        turn, going = draft.named("turn", "int64"), draft.named("going", "bool")
        carried = [draft.named("carried", draft.dtypes[name]) for name in (*results, *changing)]
        with draft.scope() as nodes:
            returned = _paste(draft, inside, results, zip(changing, carried[len(results) :]))
            for x in carried[len(results) :]:
                grows = rng.random() < 0.2
                returned.append(draft.op("Concat", x, x, axis=0, dtype=draft.dtypes[x]) if grows else _other(draft, x))
            stacked = [_other(draft, returned[0])] if rng.random() < 0.4 else []
            body_outputs = [draft.op("Identity", going, dtype="bool"), *returned, *stacked]
        body = draft.body(nodes, [turn, going, *carried], body_outputs)
        for info in body.input[:2]:
            info.type.tensor_type.shape.SetInParent()
        extra = [draft.named("last", draft.dtypes[name]) for name in (*changing, *stacked)]
        inputs = [turns, draft.const(True, "bool"), *first, *changing]
        draft.nodes.append(helper.make_node("Loop", inputs, [*results, *extra], body=body))
        for name in extra:
            draft.expose(name, draft.dtypes[name])
        draft.stacked.update([len(draft.outputs) - 1] * len(stacked))
    draft.forget_output_shapes()
    draft.features.add("Loop")


def scan(draft):
    """Over two values of one operand, of whose results one is taken."""
    with _cut(draft) as (inside, results):
        operands = _float_operands(draft, inside)
        if draft.opset < 9 or not operands or not all(name in draft.dtypes for name in results):
            draft.nodes += inside
            return
        x = draft.rng.choice(operands)
        rows = draft.op("Concat", *(draft.with_axes("Unsqueeze", row, [0]) for row in (x, _other(draft, x))), axis=0)
        row = draft.named("row", draft.dtypes[x])
        with draft.scope() as nodes:
            returned = _paste(draft, inside, results, {x: row})
        stacked = [draft.named("stacked", draft.dtypes[name]) for name in results]
        body = draft.body(nodes, [row], returned)
        draft.nodes.append(helper.make_node("Scan", [rows], stacked, body=body, num_scan_inputs=1))
        place = draft.const(draft.rng.randint(0, 1))
        draft.nodes += [helper.make_node("Gather", [each, place], [name]) for each, name in zip(stacked, results)]
    draft.features.add("Scan")


def clash_names(draft):
    """Numbers the values of each op as exporters do, from 0 in each function and alike in sibling subgraphs."""
    kept = {*draft.outputs, *draft.feeds[0]}
    names_nodes = draft.rng.random() < 0.5

    def number(nodes, given, names, counts, kept=()):
        def new(old, stem):
            counts[stem] += 1
            names[old] = old if old in kept else f"{stem}_{counts[stem]}"
            return names[old]

        given = [new(name, "value") for name in given]
        own = Counter()
        for node in nodes:
            node.input[:] = [names.get(name, name) for name in node.input]
            for graph in subgraphs(node):
                inner = dict(names)
                number(graph.node, [info.name for info in graph.input], inner, Counter(counts))
                for info in (*graph.input, *graph.output):
                    info.name = inner[info.name]
            # Later values keep clear of these subgraphs' names, since onnxruntime may sort the nodes otherwise.
            for name in (name for graph in subgraphs(node) for name in _defined(graph)):
                stem, count = name.rsplit("_", 1)
                counts[stem] = max(counts[stem], int(count))
            node.output[:] = [name and new(name, node.op_type) for name in node.output]
            own[node.op_type] += 1
            node.name = f"{node.op_type}_{own[node.op_type]}" if names_nodes else ""
        return given

    number(draft.nodes, [], {}, Counter(), kept)
    for each in draft.model.functions:
        names = {}
        each.input[:] = number(each.node, each.input, names, Counter())
        each.output[:] = [names[name] for name in each.output]
    if draft.features & {"function", "If", "Loop", "Scan"}:
        draft.features.add("clashing names")


def _defined(graph):
    yield from (info.name for info in graph.input)
    for node in graph.node:
        yield from filter(None, node.output)
        for inner in subgraphs(node):
            yield from _defined(inner)


def plan(rng, seed):
    """Which of these to apply, innermost first."""
    scopes = rng.choices((function, branch, loop, scan), (4, 3, 2, 1), k=rng.choice((0, 0, 0, 1, 1, 1, 2, 2, 3)))
    return scopes + [clash_names] * (rng.random() < 0.6)
