"""Recognizes the pieces that a paper's figure would name, however they are spelled.

A name only has to be fair, and so these tests are loose. The rules that fuse an idiom have strict ones of their own.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from vizopt import ops
from vizopt.analysis.blocks.parts import IDIOM, OP, Part, Wiring, gathered, shared
from vizopt.analysis.blocks.roles import Role, Roles
from vizopt.ops.reduce import REDUCTIONS

LARGEST = 48
"""No idiom has more parts."""

LINEAR, EMBEDDINGS, ATTENTION, FEED_FORWARD = "linear", "embeddings", "attention", "feed-forward"
ROTARY, BATCH_NORM = "rotary embedding", "batch norm"
CONVOLUTION, DEPTHWISE, TRANSPOSED = (f"{word}convolution block" for word in ("", "depthwise ", "transposed "))
LAYERS = (LINEAR, CONVOLUTION, DEPTHWISE, TRANSPOSED)
NORMS = {"LayerNorm": "layer norm", "RMSNorm": "RMS norm", "GroupNorm": "group norm", "InstanceNorm": "instance norm"}
ACTIVATIONS = {"Gelu": "GELU", "Swish": "SiLU", "HardSwish": "hard swish", "Mish": "Mish"}
_FUSED = {op.lower(): name for op, name in (NORMS | ACTIVATIONS | {"SiLU": "SiLU", "RotaryEmbedding": ROTARY}).items()}
"""By the name of a kind, or of an opaque op without its underscores."""
_AFFINE = (ops.Add, ops.Sub, ops.Mul, ops.Div)


class Idiom(NamedTuple):
    name: str
    members: Sequence[Part]
    lead: Part


def recognized(parts: list[Part], roles: Roles) -> list[Part]:
    """The parts, with each idiom as one. Larger idioms are made of smaller ones."""
    for finders in ([_formula], [_layer, _embeddings], [_attention], [_feed_forward, _excitation]):
        wiring = Wiring(parts, roles)
        taken: dict[Part, Idiom] = {}
        for part in reversed(parts):
            for find in () if part in taken else finders:
                idiom = find(part, wiring)
                if idiom and taken.keys().isdisjoint(idiom.members):
                    taken.update(dict.fromkeys(idiom.members, idiom))
                    break
        if taken:
            runs = gathered(parts, {part: id(idiom) for part, idiom in taken.items()}.get, roles)
            parts = [part for run in runs for part in _joined(run, taken.get(run[0]))]
    return parts


def _joined(run: list[Part], idiom: Idiom | None) -> list[Part]:
    if idiom is None or len(run) < len(idiom.members):
        return run
    whole = Part.joining(IDIOM, idiom.name, run, idiom.lead.lead)
    whole.activation = next((part.name for part in run if _is_activation(part)), "")
    if idiom.name in (ATTENTION, FEED_FORWARD, "squeeze and excitation"):
        whole.modules = shared([part.modules for part in run if part.name in LAYERS and part.modules]) or whole.modules
    else:  # it opens straight to its ops
        whole.children = []
        whole.modules = (idiom.lead.modules if idiom.name in LAYERS else whole.modules) or whole.modules
    return [whole]


def _kinds(parts: Iterable[Part]) -> Counter[str]:
    return Counter(part.lead.kind.name if part.sort == OP else part.name for part in parts)


def _is_op(part: Part, *kinds: object) -> bool:
    return part.sort == OP and part.lead.kind in kinds


def _is_activation(part: Part) -> bool:
    return part.name in ACTIVATIONS.values() or (part.sort == OP and part.lead.kind.activation)


def _chain(part: Part, step: Callable[[Part], Part | None], belongs: Callable[[Part], object]) -> list[Part]:
    """The parts that follow or precede it in single file, for as long as they belong."""
    found: list[Part] = []
    while len(found) < LARGEST and (near := step(part)) and belongs(near):
        found.append(part := near)
    return found


def _branches(end: Part, wiring: Wiring, belongs: Callable[[Part], object]) -> tuple[list[Part], Part | str]:
    """All from where the operands of `end` part ways, and that value. Nothing, if any of it does not belong."""
    inside, rim = {end: None}, set(wiring.sources[end])
    while len(rim) > 1 and len(inside) < LARGEST:
        part = max(rim, key=lambda each: wiring.index[each] if isinstance(each, Part) else -1)
        if not isinstance(part, Part) or not belongs(part) or not all(user in inside for user in wiring.users[part]):
            break
        inside[part] = None
        rim = (rim - {part}) | set(wiring.sources[part])
    return (list(inside), rim.pop()) if len(rim) == 1 else ([], "")


def _back_to_layers(end: Part, wiring: Wiring, belongs: Callable[[Part], object]) -> list[Part]:
    """What only serves `end`, as far up as the layers with weights."""
    inside, queue = {end: None}, [end]
    for part in queue:
        for source in wiring.sources[part]:
            is_private = isinstance(source, Part) and all(user in inside for user in wiring.users[source])
            if isinstance(source, Part) and is_private and source not in inside and len(inside) < LARGEST:
                inside.update({source: None} if source.name in LAYERS or belongs(source) else {})
                queue += [source] if source in inside and source.name not in LAYERS else []
    return list(inside)


# Formulas of one value


def _is_weightless(part: Part) -> bool:
    kind = part.lead.kind
    return kind.elementwise or kind.moves_data or kind.aliases or kind in REDUCTIONS


def _formula(end: Part, wiring: Wiring) -> Idiom | None:
    if name := _FUSED.get(end.lead.kind.name.lower()) or _FUSED.get(end.lead.op.replace("_", "")):
        return Idiom(name, [end], end)
    if len(wiring.sources[end]) < 2 or not _is_weightless(end):
        return None
    members, start = _branches(end, wiring, _is_weightless)
    if isinstance(start, Part) and _is_op(start, ops.Exp) and _is_op(end, ops.Div):  # a softmax forks after its Exp
        members += [start] * all(user in members for user in wiring.users[start])
    if not (name := _formula_name(_kinds(members))):
        return None
    if name == "SiLU" and _is_gate(members, start):
        return None
    if name in NORMS.values() and isinstance(start, Part) and _is_op(start, ops.Sub):
        centring, _ = _branches(start, wiring, lambda part: part.is_light or _is_op(part, ops.ReduceMean))
        name, members = ("layer norm", [*members, *centring]) if len(centring) > 1 else (name, members)
    if name in NORMS.values() or name in ACTIVATIONS.values():
        scaling = _AFFINE if name in NORMS.values() else (ops.Mul, ops.Div)
        members += _chain(end, wiring.user, lambda part: _is_op(part, *scaling, ops.Cast))
    if name in NORMS.values() and isinstance(start, Part) and _is_op(start, ops.Cast):
        members += [start] * all(user in members for user in wiring.users[start])
    return Idiom(name, members, end)


def _is_gate(members: Sequence[Part], start: Part | str) -> bool:
    """Does one part of a tensor scale another, as in `a * Sigmoid(b)`? Then it is no function of each element."""
    origin = start.lead.name if isinstance(start, Part) else start
    read = {ref for part in members for ref in part.lead.inputs if ref.node == origin}
    return len(read) > 1 or any(part.lead.kind.picks or _is_op(part, ops.Split) for part in members)


def _formula_name(kinds: Counter[str]) -> str:
    means = kinds["ReduceMean"] + kinds["ReduceSum"]
    if means and (kinds["Sqrt"] or kinds["Rsqrt"] or kinds["Pow"] > 1):
        return "layer norm" if means > 1 else "RMS norm"
    if kinds["Concat"] + kinds["Stack"] and kinds["Mul"] > 1 and kinds["Neg"] + kinds["Sub"]:
        return ROTARY
    if means or not kinds["Mul"]:
        return "softmax" if kinds["Exp"] and kinds["Div"] else ""
    if kinds["Tanh"] and kinds["Softplus"]:
        return "Mish"
    if kinds["Erf"] or kinds["Erfc"] or (kinds["Tanh"] and kinds["Mul"] > 2):
        return "GELU"
    return "SiLU" if kinds["Sigmoid"] else "hard swish" if kinds["HardSigmoid"] or kinds["Clip"] else ""


# Layers with weights


def _layer(part: Part, wiring: Wiring) -> Idiom | None:
    node = part.lead
    is_product = node.kind in (ops.MatMul, ops.Gemm, ops.Einsum, ops.Conv, ops.ConvTranspose)
    if part.sort != OP or not is_product or len(wiring.sources[part]) > 1 or not wiring.roles.weights_of(node):
        return None
    if node.kind not in (ops.Conv, ops.ConvTranspose):
        after = _chain(part, wiring.user, lambda each: each.is_light or _is_op(each, ops.Add, ops.BatchNorm))
        return Idiom(LINEAR, [*_chain(part, wiring.source, lambda each: _is_lead_in(each, wiring)), part, *after], part)
    before = _chain(part, wiring.source, lambda each: _is_op(each, ops.Pad) or _is_lead_in(each, wiring))
    after = _chain(part, wiring.user, lambda each: _is_epilogue(each, wiring))
    is_depthwise = node.params["groups"] > 1 and 1 in (wiring.roles.graph.type_of(node.args[1]).shape or ())
    name = TRANSPOSED if node.kind is ops.ConvTranspose else DEPTHWISE if is_depthwise else CONVOLUTION
    return Idiom(name, [*before, part, *after], part)


def _is_epilogue(part: Part, wiring: Wiring) -> bool:
    if _is_op(part, *_AFFINE, ops.BatchNorm, ops.Minimum, ops.Maximum):
        return not wiring.roles.weights_of(part.lead)  # such as a table of positions
    return part.is_light or _is_activation(part) or part.name in NORMS.values()


def _is_lead_in(part: Part, wiring: Wiring) -> bool:
    """A light op before a layer, unless it is the end of the layer before that."""
    above = _chain(part, wiring.source, lambda each: _is_epilogue(each, wiring))
    first = wiring.source(above[-1] if above else part)
    return part.is_light and not (first and first.lead.kind.linear and wiring.roles.weights_of(first.lead))


def batch_norm_in(layer: Sequence[str], roles: Roles) -> set[str]:
    """Those of a layer's ops that are a batch norm: one op, or all that works with the root of constant variances."""
    nodes, role = roles.graph.nodes, roles.role
    found = {name for name in layer if nodes[name].kind in (ops.Rsqrt, ops.Sqrt) and role[name] == Role.WEIGHTS}
    queue = list(found)
    for name in queue:
        near = {*roles.producers[name], *roles.readers[name]}.intersection(layer) - found
        near = {each for each in near if role[each] == Role.WEIGHTS or nodes[each].kind in _AFFINE}
        found |= near
        queue += [each for each in near if role[each] == Role.WEIGHTS]
    return found | {name for name in layer if nodes[name].kind is ops.BatchNorm}


def _embeddings(end: Part, wiring: Wiring) -> Idiom | None:
    """Tables that are looked up, and added."""
    if not _is_op(end, ops.Gather, ops.Add, ops.Mul):
        return None
    members = [end]
    for part in members:
        sources = wiring.sources[part]
        if not sources and not (_is_op(part, ops.Gather) and wiring.roles.weights_of(part.lead)):
            return None
        for source in sources:
            is_private = isinstance(source, Part) and len(wiring.users[source]) == 1 and len(members) < 12
            if not isinstance(source, Part) or not is_private:
                return None
            if not (source.is_light or _is_op(source, ops.Gather, ops.Add, ops.Mul)):
                return None
            members.append(source)
    return Idiom(EMBEDDINGS, members, members[-1])


# Idioms of several layers


def _is_product(part: Part) -> bool:
    return _is_op(part, ops.MatMul, ops.Einsum) or (part.sort == OP and part.lead.op.endswith("MatMul"))


def _attention(part: Part, wiring: Wiring) -> Idiom | None:
    """From the projections of queries, keys and values to the projection of the result."""
    end: Part | None = part
    if _is_op(part, ops.Softmax) or part.name == "softmax":
        below = [part]
        while len(below) < 8 and not _is_product(below[-1]) and wiring.users[below[-1]]:
            below.append(wiring.users[below[-1]][-1])
        end = below[-1] if _is_product(below[-1]) else None
    elif not part.lead.op.lower().endswith("attention"):
        return None
    if end is None:
        return None
    members = _back_to_layers(end, wiring, lambda each: len(wiring.users[each]) < 3 or not each.name.endswith("norm"))
    if part not in members or (part is not end and sum(map(_is_product, members)) < 2):
        return None
    after = _nan_guard(end, wiring)
    after += _chain(after[-1] if after else end, wiring.user, lambda each: each.is_light)
    projection = wiring.user(after[-1] if after else end)
    return Idiom(ATTENTION, [*members, *after, *[projection] * bool(projection and projection.name in LAYERS)], part)  # type: ignore[list-item]


def _nan_guard(attention: Part, wiring: Wiring) -> list[Part]:
    """The ops that replace the NaNs of a fused attention, up to their Where."""
    guard = next((user for user in wiring.users[attention] if _is_op(user, ops.Where)), None)
    if guard is None or not _is_op(attention, ops.Attention):
        return []
    between = _back_to_layers(guard, wiring, lambda each: each is not attention)
    return [part for part in reversed(between) if part.name not in LAYERS]


def _feed_forward(end: Part, wiring: Wiring) -> Idiom | None:
    """A linear layer to another width, an activation, perhaps a gate, and a linear layer back."""
    if end.name != LINEAR:
        return None
    members = _back_to_layers(
        end, wiring, lambda part: _is_activation(part) or (part.sort == OP and _is_weightless(part))
    )
    firsts = [part for part in members[1:] if part.name == LINEAR]
    if not firsts or not any(map(_is_activation, members)):
        return None
    graph = wiring.roles.graph
    given, hidden = ((graph.type_of(part.lead.args[0]).shape or (None,))[-1] for part in (firsts[0], end))
    made = (end.lead.types[0].shape or (None,))[-1]
    return Idiom(FEED_FORWARD, members, end) if given == made != hidden else None


def _excitation(end: Part, wiring: Wiring) -> Idiom | None:
    """Scales each channel by a small network on the channels' means."""
    if not _is_op(end, ops.Mul) or len(wiring.sources[end]) < 2:
        return None
    members, _ = _branches(end, wiring, lambda part: part.name not in (ATTENTION, *NORMS.values()))
    kinds = _kinds(members)
    has_mean = kinds["ReduceMean"] or kinds["AveragePool"]
    return Idiom("squeeze and excitation", members, end) if has_mean and kinds[CONVOLUTION] + kinds[LINEAR] else None
