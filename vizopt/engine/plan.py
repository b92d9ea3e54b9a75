"""Works out all that a proposal would change, without changing anything.

Here the engine keeps the promises that no rule has to think about: names, outputs, control edges and types.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Container, Iterable, Mapping
from copy import copy
from heapq import heapify, heappop, heappush
from typing import Any

from vizopt.analysis.infer import resolve
from vizopt.builder.bodies import require_savable
from vizopt.builder.emit import Emitted, Emitter, leaves_of
from vizopt.engine import ordering
from vizopt.engine.proposal import SEVERAL, Edit, Proposal, require
from vizopt.engine.value import Value
from vizopt.engine.workspace import FLOW, Workspace
from vizopt.errors import Decline, ShapeError, VizoptError
from vizopt.ir import dims
from vizopt.ir.graph import type_in
from vizopt.ir.names import short_name
from vizopt.ir.node import CONTROL, Node, Ref
from vizopt.ir.types import Type
from vizopt.ops import Call, Const, Forward, If, Input, Opaque, Switch
from vizopt.ops.core.term import Expr, Term, constant


class Plan:
    """The changed nodes for one proposal. Raises Decline if it would break a promise."""

    def __init__(self, workspace: Workspace, root: Node, prefix: str = "") -> None:
        self.workspace, self.root, self.prefix = workspace, root, prefix
        self.changes: dict[str, Any] = {}
        """Name -> the node as it will be, or None for one that goes."""
        self.replaced: list[tuple[Ref, Ref]] = []
        """The values that the rule claims to be equal, before and after."""
        self.outputs: dict[Ref, Ref] = {}
        """The outputs whose names move to other values."""
        self.stems: dict[str, str] = {}
        self.ancestors: dict[str, str] = {}
        """A new node that is an old one on other operands -> that one."""
        self.makes_nodes = False
        """Otherwise it only rewires those that there are."""
        self.note = ""
        self.parts: Mapping[str, str] = {}
        self._stale: list[str] = []
        self._leaves: dict[Ref, None] = {}
        self._emitted: Emitted = {}
        self._remade: set[str] = set()

    @staticmethod
    def of(workspace: Workspace, root: Value, proposal: Proposal, prefix: str) -> Plan:
        plan = Plan(workspace, root.node, prefix)
        edit = proposal if isinstance(proposal, Edit) else Edit(result=proposal)
        plan.note, plan.parts = edit.note, edit.parts
        for old, new in edit.outputs.items():
            plan.outputs[old.ref] = plan._next_bearer(old, new)
        replacements = {**edit.outputs, **edit.replace}
        if isinstance(edit.result, SEVERAL):
            replacements = {**dict(zip(root.outputs, edit.result, strict=True)), **replacements}
        elif edit.result is not None:
            replacements = {root: edit.result, **replacements}
        for value, term in edit.change.items():
            plan._change(value, term)
        if len(replacements) == 1 and isinstance(edit.result, Value):
            plan._bypass(root, edit.result)
        elif replacements:
            plan._replace(replacements)
        for value, controls in edit.controls.items():
            names = tuple(dict.fromkeys([control.name for control in controls]))
            plan.changes[value.name] = plan.node(value.name)._replace(controls=names)
        if root.name in plan.changes and not plan.replaced and root.node.types:
            plan.replaced.append((root.ref, root.ref))
        plan.propagate()
        plan._check_types()
        for value in edit.change:
            if plan.node(value.name).types != value.node.types:
                plan._bury_ghosts()
                break
        plan._require_runnable()
        return plan

    def moved_to(self, workspace: Workspace) -> Plan:
        """The same plan, for a workspace that has the same live nodes, and perhaps dead ones too."""
        plan = copy(self)
        plan.workspace, plan.changes = workspace, dict(self.changes)
        if any(
            name in workspace.nodes and node.types != workspace.nodes[name].types for name, node in self.changes.items()
        ):
            plan._bury_ghosts()
        return plan

    def node(self, name: str) -> Node:
        return self.changes.get(name) or self.workspace.nodes[name]

    def type_of(self, ref: Ref) -> Type:
        return type_in(self.changes if ref[0] in self.changes else self.workspace.nodes, ref)

    def users(self, name: str) -> list[Node]:
        """The nodes that will read a node, or wait for it."""
        workspace = self.workspace
        changed = [node for node in self.changes.values() if node and any(ref.node == name for ref in node.edges)]
        return [*(workspace.nodes[user] for user in workspace.users(name) if user not in self.changes), *changed]

    def doomed(self) -> list[Node]:
        """The nodes that nothing would need any more."""
        workspace = self.workspace
        nodes, gone = workspace.nodes, set(self.changes)
        needed = {name for node in self.changes.values() if node for name, _ in node.edges} | workspace.pinned
        queue = [name for changed in self.changes if changed in nodes for name, _ in nodes[changed].edges]
        doomed = []
        for name in queue:
            if name not in gone and name not in needed and gone.issuperset(workspace.users(name)):
                gone.add(name)
                doomed.append(nodes[name])
                queue += [above for above, _ in nodes[name].edges]
        return doomed

    def update(self, node: Node) -> None:
        """Changes a node, whose types are then inferred again."""
        self.changes[node.name] = node
        self._stale.append(node.name)

    def _require_runnable(self) -> None:
        if frozen := self.workspace.before_fragile():
            is_free = frozen.isdisjoint([old.node for old, _ in self.replaced])
            fragile = short_name(next(iter(self.workspace.fragile)))
            require(is_free, f"a runtime might then see that the shapes in {fragile} do not fit, and refuse the model")
        for node in self.changes.values() if self.makes_nodes else ():
            if node and node.kind.is_custom:
                require_savable(node, [*map(self.type_of, node.inputs)], self.workspace.dialect)
        if objection := self.workspace.dialect.objection(self):
            raise Decline(objection)

    def _next_bearer(self, old: Value, new: Value) -> Ref:
        workspace = self.workspace
        require(workspace.dialect.names_values, f"in this format an output is known by the name of its node, {old}")
        is_movable = workspace.outputs.get(old.name) == {old.port} and old.name not in workspace.graph.keep
        require(is_movable, f"{old} is known by the name of its node", old)
        require(new.port not in workspace.outputs.get(new.name, ()), f"{new} is an output too", new)
        return new.ref

    # New nodes

    def _emitter(self, site: Node, in_place: Mapping[Term, str]) -> Emitter:
        workspace = self.workspace
        stem = workspace.stems.get(site.name, site.name)

        def name_for(expr: Expr) -> str:
            if expr in in_place:
                return in_place[expr]
            if expr.kind is Input and not expr.verbatim:
                raise VizoptError(f"it uses the placeholder {expr}, but may only read the values that it is given")
            own = expr.label or stem
            name = workspace.fresh_name(f"{self.prefix}_{expr.kind.name}_{own}", self.stems)
            self.stems[name] = own
            if expr.like:
                self.ancestors[name] = expr.like.name
            return name

        known = ChainMap(self.changes, workspace.nodes) if self.changes else workspace.nodes
        emitter = Emitter(workspace.dialect, name_for, known)
        emitter.site = site
        if site.name not in workspace.upstream:  # then it waits for nothing, and can share nodes with other sites
            emitter.done = self._emitted
        if workspace.upstream.get(site.name) != FLOW:
            emitter.reuse = workspace.twin
        return emitter

    def _adopt(self, emitter: Emitter, site: Node, controls: tuple[str, ...], results: Iterable[Ref]) -> None:
        nodes = emitter.nodes
        if controls or self.workspace.upstream.get(site.name) == FLOW:
            nodes = ordering.placed(self.workspace, site, nodes, emitter.leaves, controls, results)
        self.changes.update(nodes)
        self.makes_nodes = True

    def _change(self, value: Value, term: Term) -> None:
        if not isinstance(term, Expr):
            raise VizoptError(f"a node can only be changed into a new op, not into {term!r}")
        if not (term.verbatim and term.like is value.node):
            self._require_rewritable(value)
        emitter = self._emitter(value.node, {term: value.name})
        ref = emitter.emit(term)
        self._remade.add(value.name)
        self._leaves.update(emitter.leaves)
        self._adopt(emitter, value.node, ordering.inherited(self.workspace, value.node, emitter.leaves), [ref])
        if self.changes[value.name].types != value.node.types:
            self._stale += self.workspace.users(value.name)

    def _bypass(self, value: Value, other: Value) -> None:
        """The commonest replacement: by a value that is there already."""
        workspace, leaves = self.workspace, [other.ref]
        self._require_rewritable(value)
        self._require_other_ports_unused(value, {value.port})
        self._require_no_cycle(value, leaves, ())
        self._leaves[other.ref] = None
        controls = ordering.inherited(workspace, value.node, leaves) if value.name in workspace.upstream else ()
        self._redirect(value, other.ref, controls)

    def _replace(self, replacements: Mapping[Value, Any]) -> None:
        workspace = self.workspace
        terms: dict[Value, Term] = {}
        sites: dict[str, Value] = {}
        ports: dict[str, set[int]] = {}
        for value, term in replacements.items():
            terms[value], sites[value.name] = _as_term(term, value), value
            ports.setdefault(value.name, set()).add(value.port)
        for site in sites.values():
            self._require_rewritable(site)
            self._require_other_ports_unused(site, ports[site.name])
        first = next(iter(sites.values())).node
        in_place: dict[Term, str] = {
            term: value.name
            for value, term in terms.items()
            if value.is_output and isinstance(term, Expr) and len(term.types or ()) == 1
        }
        emitter = self._emitter(first, in_place)
        refs = {}
        for value, term in terms.items():
            emitter.site = value.node
            refs[value] = emitter.emit(term)
        for site in sites.values():
            self._require_no_cycle(site, emitter.leaves, emitter.nodes)
        controls: tuple[str, ...] = ()
        for value, term in terms.items():  # each output of a node waited for all of the node's inputs
            if value.name in workspace.upstream:
                own = leaves_of(term) if len(terms) > 1 else emitter.leaves
                controls = tuple(dict.fromkeys((*controls, *ordering.inherited(workspace, value.node, own))))
        if controls:
            require(len(sites) == 1, "control edges order these nodes, so they cannot be rewritten together")
        self._leaves.update(emitter.leaves)
        if emitter.nodes:
            self._adopt(emitter, first, controls, refs.values())
        for value, ref in refs.items():
            self._redirect(value, ref, () if ref.node in emitter.nodes else controls)

    def _require_rewritable(self, value: Value) -> None:
        kind = value.kind
        if kind.is_source and kind is not Const:
            raise Decline(f"{value} is an input, and inputs stay", value)
        is_pure = kind.is_pure or (kind is Opaque and self.workspace.dialect.recipe(value.node) is not None)
        if not is_pure and kind is not If and kind is not Call:
            raise Decline(f"{value} is random or has side effects, so it stays", value)

    def _require_other_ports_unused(self, site: Value, ports: set[int]) -> None:
        used = set(self.workspace.readers.get(site.name, ()))
        if site.is_output:
            require(ports == {0}, f"{site} has several outputs, and the graph's users know them by name", site)
            used.update(self.workspace.outputs.get(site.name, ()))
        if not used <= ports | {CONTROL}:
            raise Decline(f"another output of {site} is in use", site)

    def _require_no_cycle(self, site: Value, leaves: Iterable[Ref], emitted: Container[str]) -> None:
        """A replacement may wrap the node itself, unless it takes its name, but not read what is computed from it."""
        nodes, depth, name = self.workspace.nodes, self.workspace.depth, site.name
        is_redefined = name in self.changes or name in emitted
        stack = [leaf for leaf, _ in leaves if depth[leaf] > depth[name] or (leaf == name and is_redefined)]
        seen = set(stack)
        while stack:
            if (current := stack.pop()) == name:
                raise Decline(f"{site} would depend on itself", site)
            if not nodes[current].kind.is_flow:
                above = {ref.node for ref in nodes[current].edges if depth[ref.node] >= depth[name]} - seen
                seen |= above
                stack += above

    # Their users

    def _redirect(self, value: Value, new: Ref, controls: tuple[str, ...]) -> None:
        """Makes the users of `value` read `new`, and wait for `controls`."""
        old, ports = value.ref, self.workspace.readers.get(value.name, {})
        readers, waiters = ports.get(old.port, ()), ports.get(CONTROL, ())
        self.replaced.append((old, new))
        if new.node in self.stems or new == old:
            self._keep_knowledge(new, value.type)
        if new == old:
            require(old.node in self.changes, "it would change nothing")
            self._stale += readers
            return
        if waiters and self.node(new.node).kind is Switch:
            return self._forward(value, new, controls, f"{value} ties other nodes to one branch of a Switch")
        if controls and any(self.node(user).kind.is_flow for user in (*readers, *waiters)):
            return self._forward(value, new, controls, f"{value} has control edges that its users cannot inherit")
        if value.is_output and old not in self.outputs and (value.kind is not Forward or not (readers or waiters)):
            self._forward(value, new, controls, f"{value} is an output, so it keeps its name")
        if not self.workspace.wide.isdisjoint(readers) and self._spares_wide_readers(value, new, controls):
            readers = {name: None for name in readers if name not in self.workspace.wide}
        if old.node in self._remade:  # those that were remade with it mean its new value
            readers = {name: None for name in readers if name not in self._remade}
        same_type = self.type_of(new) == value.type
        for name in dict.fromkeys((*readers, *waiters)):
            if name == new.node:
                continue
            user = self.node(name)
            inputs = user.inputs
            for _ in range(inputs.count(old)):
                index = inputs.index(old)
                inputs = (*inputs[:index], new, *inputs[index + 1 :])
            waits = user.controls
            if controls or name in waiters:
                waits = tuple(dict.fromkeys([new.node if n == old.node else n for n in (*waits, *controls)]))
            self.changes[name] = user.rewired(inputs, waits)
            if not same_type:
                self._stale.append(name)

    def _spares_wide_readers(self, value: Value, new: Ref, controls: tuple[str, ...]) -> bool:
        """Rebuilding a wide node for each of its operands would take quadratic time. So it keeps reading a Forward in
        the operand's place, and `remove_forward` bypasses all of those at once."""
        node = value.node
        if controls or node.ports > 1 or node.kind is Forward or node.name in self._remade:
            return False
        if node.name not in self.changes:
            self.changes[node.name] = _forward_for(node, new, ())
        return True

    def _forward(self, value: Value, new: Ref, controls: tuple[str, ...], reason: str) -> None:
        """Leaves a Forward in the place of a node that has to stay."""
        node = value.node
        already = node.kind.passes_through and node.inputs[0] == new
        require(not already and len(node.types) == 1, reason, value)
        self.update(_forward_for(node, new, controls))

    def _keep_knowledge(self, new: Ref, old: Type) -> None:
        """Where inference can tell less about the new node than was known of the old, the old holds."""
        node = self.changes.get(new.node)
        if node is None or old.shape is None or new.port >= len(node.types):
            return
        type = node.types[new.port]
        if type.shape == old.shape or type.rank not in (None, old.rank):
            return
        given = {name for ref in self._leaves for name in _unknowns(self.type_of(ref))}
        shape = tuple(
            was if now is None or dims.unknowns_in(now) - given else now
            for was, now in zip(old.shape, type.shape or (None,) * len(old.shape))
        )
        types = (*node.types[: new.port], type._replace(shape=shape), *node.types[new.port + 1 :])
        self.changes[new.node] = node._replace(types=types)

    # Types

    def propagate(self) -> None:
        """Infers types again, downwards from the edited nodes, until they stop changing."""
        if not self._stale:
            return
        workspace = self.workspace
        gone = {old.node for old, _ in self.replaced if old.node not in self.changes}
        new_readers: dict[str, list[str]] = {}
        for name, node in self.changes.items():
            for producer, _ in node.inputs:
                new_readers.setdefault(producer, []).append(name)
        depth, fallback = workspace.depth, workspace.depth[self.root.name]
        queued = set(self._stale)
        heap = [(depth.get(name, fallback), name) for name in queued]
        heapify(heap)
        while heap:
            _, name = heappop(heap)
            queued.remove(name)
            if name in gone:
                continue
            old = self.node(name)
            new = resolve(old, [self.type_of(ref) for ref in old.inputs], workspace.dialect)
            if name in self.changes or not new.is_read_like(old):
                self.changes[name] = new
            if new.types != old.types:
                for user in {*workspace.users(name), *new_readers.get(name, ())} - queued:
                    queued.add(user)
                    heappush(heap, (depth.get(user, fallback), user))

    def _check_types(self) -> None:
        for old, new in self.replaced:
            was, now = type_in(self.workspace.nodes, old), self.type_of(new)
            if was.shape == now.shape and was.dtype == now.dtype:
                continue
            if None not in (was.dtype, now.dtype) and was.dtype != now.dtype:
                raise Decline(f"the result would be {now.dtype} instead of {was.dtype}")
            if was.shape is None or now.shape is None:
                continue
            given = {name for ref in self._leaves for name in _unknowns(type_in(self.workspace.nodes, ref))}
            if was.rank != now.rank or any(
                a != b and not dims.unknowns_in(a) - given for a, b in zip(was.shape, now.shape)
            ):
                raise Decline(f"the result would be {now}, which is not provably the {was} that it was")

    def _bury_ghosts(self) -> None:
        """Dead nodes downstream of a value that changed shape would no longer be valid, so they go at once.

        So does a node that is replaced now, if it reads a value that changed its rank.
        """
        workspace = self.workspace
        retyped = [
            n for n, node in self.changes.items() if n in workspace.nodes and node.types != workspace.nodes[n].types
        ]
        reranked = {Ref(n) for n in retyped if self.type_of(Ref(n)).rank != type_in(workspace.nodes, Ref(n)).rank}
        for old, _ in self.replaced if reranked else ():
            if old.node not in self.changes and not reranked.isdisjoint(workspace.nodes[old.node].inputs):
                self.changes[old.node] = None
        stack = [*retyped, *(old.node for old, _ in self.replaced)]
        while stack:
            for ghost in workspace.ghosts.get(stack.pop(), ()):
                if ghost in workspace.dead and ghost not in self.changes:
                    self.changes[ghost] = None
                    stack.append(ghost)


def _forward_for(node: Node, new: Ref, controls: tuple[str, ...]) -> Node:
    same = Node(node.name, "Forward", (new,), controls, device=node.device, kind=Forward, operands=(0,))
    return same._replace(types=node.types)


def _as_term(term: Any, old: Value) -> Term:
    """A plain number stands for a constant of the old value's dtype."""
    if isinstance(term, Term):
        return term
    try:
        return constant(term, old.dtype if isinstance(term, int | float | list) else None)
    except (ShapeError, TypeError, ValueError):
        raise VizoptError(f"a rule returns a term, such as `a + b`, or None, but not {term!r}") from None


def _unknowns(type: Type) -> set[str]:
    return {name for dim in type.shape or () if not isinstance(dim, int) for name in dims.unknowns_in(dim)}
