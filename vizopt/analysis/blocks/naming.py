"""What to call a part that is no idiom."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from math import prod

from vizopt import ops
from vizopt.analysis.blocks.idioms import ATTENTION, CONVOLUTION, DEPTHWISE, FEED_FORWARD, LAYERS, LINEAR
from vizopt.analysis.blocks.parts import MODULE, OP, REPEAT, Part, Wiring
from vizopt.analysis.blocks.roles import Role, Roles
from vizopt.ir.names import Module, is_mask_name
from vizopt.ir.node import Node

TRANSFORMER_LAYER = "transformer layer"
_NUMBER = re.compile(r"[._]?\d+[a-z]?$")
_CONTAINERS = ("Sequential", "ModuleList", "ModuleDict")


def name_of(part: Part, roles: Roles, *, is_copy: bool) -> str:
    """By what is recognized in it, or else by the module that most of it is in, or else by its heaviest op."""
    if part.name:
        return part.name
    if not part.ops:
        return _aside_name(part.helpers, roles)
    own = [child for child in part.children if child.ops]
    if all(child.sort != REPEAT for child in own) and (name := _recognized(part, own, roles)):
        return name
    if part.sort == MODULE:
        return _module_name(part.modules[-1], is_copy)
    if (largest := max(own, key=lambda child: len(child.ops))).sort == MODULE and 2 * len(largest.ops) > len(part.ops):
        return name_of(largest, roles, is_copy=is_copy)
    depth = len(part.modules)
    modules = Counter(child.modules[depth] for child in own if len(child.modules) > depth for _ in child.ops)
    if module := next((module for module, count in modules.items() if 2 * count > len(part.ops)), None):
        return _module_name(module, is_copy)
    return f"{heaviest([roles.graph.nodes[name] for name in part.ops], roles).op} group"


def _module_name(module: Module, is_copy: bool) -> str:
    name, class_name = module
    if class_name and class_name not in _CONTAINERS:
        return class_name
    return (_NUMBER.sub("", name) if is_copy else "") or name


def _recognized(part: Part, children: list[Part], roles: Roles) -> str:
    contents = part.contents
    if contents[ATTENTION] in (1, 2) and contents[FEED_FORWARD] == 1:
        return TRANSFORMER_LAYER
    if not any(contents[name] for name in LAYERS) or contents.total() > 12:
        return ""
    if contents[DEPTHWISE] == 1 and contents[CONVOLUTION] in (1, 2) and not contents[LINEAR]:
        return "inverted residual block" if contents[CONVOLUTION] == 2 else "separable convolution block"
    wiring = Wiring(children, roles)
    has_skip = any(each.sort == OP and each.lead.kind is ops.Add and len(wiring.sources[each]) > 1 for each in children)
    return "residual block" if has_skip and sum(contents[name] for name in LAYERS) > 1 else ""


def _aside_name(names: Sequence[str], roles: Roles) -> str:
    nodes = [roles.graph.nodes[name] for name in names]
    kinds = {node.kind for node in nodes}
    read = {producer for name in names for producer in roles.producers[name]}
    has_truths = any(type.dtype == "bool" and not type.is_small for node in nodes for type in node.types)
    has_table = any(node.kind is ops.Gather and roles.weights_of(node) for node in nodes)
    found = {
        "mask": has_truths or ops.Where in kinds or any(is_mask_name(n) for n in read & {*roles.graph.inputs}),
        "rotary angles": ops.Sin in kinds or ops.Cos in kinds,
        "position table": has_table,
    }
    fallback = "indices" if any(roles.role[name] == Role.INDICES for name in names) else "shapes"
    fallback = "positions" if ops.Range in kinds else fallback
    return " and ".join(name for name, is_there in found.items() if is_there) or fallback


def heaviest(nodes: Sequence[Node], roles: Roles) -> Node:
    """The op with the largest weights, or else the first that does the most for each element."""

    def weight(node: Node) -> tuple[int, ...]:
        weights, kind = roles.weights_of(node), node.kind
        shape = roles.graph.type_of(weights).shape or () if weights else (0,)
        is_arithmetic = not (kind.aliases or kind.moves_data)
        return prod(n for n in shape if isinstance(n, int)), is_arithmetic and not kind.elementwise, is_arithmetic

    return max(nodes, key=weight)
