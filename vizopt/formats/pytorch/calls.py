"""Makes nodes of the calls in an FX graph.

A kind reads tensors where ATen takes Python numbers and lists of sizes. So where a spelling asks for it, a number
becomes a constant, and a list becomes a constant or a ListConstruct of its parts.
"""

import operator
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vizopt import limits
from vizopt.analysis.infer import assemble
from vizopt.errors import VizoptError
from vizopt.formats.pytorch import private
from vizopt.formats.pytorch.arguments import OVERLOAD, POSITIONAL, Named, Ordered, Scalar, Size, Sizes, Slot
from vizopt.formats.pytorch.aten import LIST, Bound, Index, Number, Shape
from vizopt.formats.pytorch.dialect import PyTorchDialect
from vizopt.formats.pytorch.records import NodeRecord
from vizopt.formats.pytorch.spellings import ROLES
from vizopt.formats.pytorch.tensors import name_of, order_of, to_numpy, type_of
from vizopt.ir import dtypes
from vizopt.ir.graph import Graph
from vizopt.ir.names import Module, SourceLine
from vizopt.ir.node import Node, Ref
from vizopt.ir.tensor import Tensor

_READS_STRIDES = re.compile(r"as_strided.*|sym_st(ride|orage_offset)|view_as_complex|_reshape_alias.*|resize.*|set")
_BATCH_NORM = "_native_batch_norm_legit_no_training"
_ONE_RESULT = (_BATCH_NORM,)
"""At inference their further results are empty."""
_FRAME = re.compile(r'File "(.*)", line (\d+), in .*\n +(.*)')
_TORCH = str(Path(torch.__file__).parent)
_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)


class Calls:
    """Collects the nodes of one FX graph."""

    def __init__(self, module: Any, names: Mapping[str, str]) -> None:
        self.module, self.names = module, names
        self.refs: dict[Any, Ref] = {}
        self._nodes: dict[str, Node] = {}
        self._taken = {node.name for node in module.graph.nodes if node.op != "output"}
        self._lists: dict[tuple[Any, ...], Ref] = {}
        limits.check_extent(len(self._taken), 0)

    def unused(self, name: str) -> str:
        numbered = (f"{name}_{number}" if number else name for number in range(len(self._taken) + 1))
        self._taken.add(name := next(each for each in numbered if each not in self._taken))
        return name

    def graph(self, outputs: Mapping[str, Ref]) -> Graph:
        """Assertions have no readers, and every random op uses up numbers. So both are kept, whatever is rewritten."""
        keep = frozenset(name for name, node in self._nodes.items() if node.source and not node.source.is_pure)
        return assemble(self._nodes.values(), outputs, PyTorchDialect(), keep=keep)

    def add_input(self, call: Any) -> None:
        value = call.meta["val"]
        record = NodeRecord((declared := type_of(value, self.names),), 0, isinstance(value, _NUMBERS))
        self.refs[call] = self._add(Node(call.name, "Input", attrs={"declared": declared}, source=record))

    def add_weight(self, call: Any, name: str, tensor: Tensor, *, is_written: bool) -> None:
        if is_written:
            attrs = {"declared": type_of(call.meta["val"], self.names), "default": tensor}
            self.refs[call] = self._add(Node(self.unused(name), "Input", attrs=attrs))
        else:
            self.refs[call] = self._constant(name, tensor)

    def read_ops(self) -> None:
        fixed = _views_before_strides(self.module.graph)
        for position, call in enumerate(self.module.graph.nodes):
            if call.op == "get_attr" and isinstance(held := self._attribute(call), torch.Tensor):
                self.refs[call] = self._constant(call.target, Tensor.of(to_numpy(held.clone())))
            elif call.target is operator.getitem and isinstance(call.args[0].meta["val"], tuple | list):
                self.refs[call] = self.refs[call.args[0]]._replace(port=call.args[1])
            elif call.op == "call_function" and op_of(call) != "_assert_tensor_metadata":  # of types that we know
                self.refs[call] = self._add(self._node(call, position, call in fixed))

    def _add(self, node: Node) -> Ref:
        self._nodes[node.name] = node
        return Ref(node.name)

    def _constant(self, name: str, tensor: Tensor) -> Ref:
        return self._add(Node(self.unused(name), "Constant", attrs={"value": tensor}))

    def _attribute(self, call: Any) -> Any:
        return operator.attrgetter(call.target)(self.module)

    def _node(self, call: Any, position: int, is_fixed: bool) -> Node:
        op, schema, value = op_of(call), private.schema_of(call.target), call.meta.get("val")
        results = [] if value is None else value if isinstance(value, tuple | list) else [value]
        if op in _ONE_RESULT and all(user.args[1] == 0 for user in call.users):
            results = results[:1]
        arguments = _arguments(call, schema)
        roles = {} if is_fixed or call.target is torch.ops.aten.view.dtype else ROLES.get(op, {})
        inputs: list[Ref] = []

        def slot(sort: Any, ref: Ref, *more: Any) -> Slot:
            inputs.append(ref)
            return sort(len(inputs) - 1, *more)

        def converted(item: Any) -> Any:
            if isinstance(item, tuple | list):
                return tuple(map(converted, item))
            if not isinstance(item, torch.fx.Node):
                return _literal(item)
            if item not in self.refs:
                return self._branch(self._attribute(item))
            if isinstance(item.meta.get("val"), _NUMBERS):
                return slot(Size, self.refs[item])
            order = order_of(item.meta.get("val")) if is_fixed and self._needs_order(call, item) else None
            return slot(Slot, self.refs[item]) if order is None else slot(Ordered, self.refs[item], order)

        attrs, omitted = {}, {name: None for name, role in roles.items() if role.default is not None}
        for name, item in (arguments | omitted | arguments).items():
            lifted = self._lifted(call, roles[name], item, arguments) if name in roles else None
            attrs[name] = converted(item) if lifted is None else slot(*lifted)
        if schema and not any(isinstance(roles.get(name), Number | Bound) for name in attrs):
            attrs[OVERLOAD] = schema.overload_name
        if _takes(schema, "pin_memory") and _takes(schema, "dtype"):  # or torch's default at each call would count
            attrs["dtype"] = Named(name_of(value.dtype))
        record = NodeRecord(
            tuple(type_of(result, self.names) for result in results),
            position,
            gives_numbers=isinstance(value, _NUMBERS),
            is_view=_is_view(call),
            is_pure=_is_pure(call, op, arguments),
            is_fixed=is_fixed,
            modules=_modules(call),
            line=_line(call),
            notes={key: call.meta[key] for key in ("nn_module_stack", "stack_trace") if call.meta.get(key)},
        )
        return Node(self._name(call), op, tuple(inputs), attrs=attrs, ports=len(results), source=record)

    def _name(self, call: Any) -> str:
        """Nodes and weights that replace it are named after it, so it must be short enough to read."""
        return self.unused(call.name.replace(_BATCH_NORM, "batch_norm")) if _BATCH_NORM in call.name else call.name

    def _needs_order(self, call: Any, operand: Any) -> bool:
        """A view keeps its strides by staying as it is, and those of an input are the caller's."""
        is_own = self._nodes[self.refs[operand].node].op != "Input" and not _is_view(operand)
        return is_own or ("." in op_of(call) and not _is_view(call))

    def _lifted(self, call: Any, role: Any, item: Any, arguments: Mapping[str, Any]) -> tuple[Any, Ref] | None:
        """The sort of slot and the value for an argument that a kind reads as an operand, unless it is one already."""
        name, item = f"{call.name}.{role.name}", role.default if item is None else item
        if isinstance(role, Shape) and isinstance(item, tuple | list):
            sizes = _expanded(call, item) if op_of(call) == "expand" else item
            return None if sizes is None else (Sizes, self._list(name, sizes))
        if isinstance(role, Bound | Index) and type(item) is int:
            sort, number = (Size, [item]) if isinstance(role, Bound) else (Scalar, item)
            return sort, self._constant(name, Tensor.of(number, "int64"))
        if isinstance(role, Number) and type(item) in (bool, int, float):
            tensors = [each for key, each in arguments.items() if key not in ("condition", "mask") and _is_tensor(each)]
            dtype = name_of((*tensors, call)[0].meta["val"].dtype)
            return (Scalar, self._constant(name, Tensor.of(item, dtype))) if _fits(item, dtype) else None
        return None

    def _list(self, name: str, sizes: Any) -> Ref:
        """Equal lists that are computed share a node."""
        if all(isinstance(size, int) for size in sizes):
            return self._constant(name, Tensor.of(np.array(sizes, np.int64)))
        if len(sizes) == 1:
            return self.refs[sizes[0]]
        if (key := tuple(sizes)) not in self._lists:
            parts: list[Ref] = []
            for are_numbers, group in groupby(sizes, lambda size: isinstance(size, int)):
                run = list(group)
                parts += [self._list(f"{name}.part", run)] if are_numbers else [self.refs[size] for size in run]
            attrs = {"items": tuple(map(Sizes, range(len(parts))))}
            self._lists[key] = self._add(Node(self.unused(name), LIST, tuple(parts), attrs=attrs))
        return self._lists[key]

    def _branch(self, module: Any) -> Graph:
        """A function that a higher-order op calls. It is kept as it is."""
        calls = Calls(module, self.names)
        for call in module.graph.find_nodes(op="placeholder"):
            calls.add_input(call)
        calls.read_ops()
        returned = module.graph.output_node().args[0]
        is_bare = isinstance(returned, torch.fx.Node)
        outputs = {"": returned} if is_bare else {str(index): value for index, value in enumerate(returned)}
        if not all(isinstance(value, torch.fx.Node) for value in outputs.values()):
            raise VizoptError("One of its branches or loops returns a plain Python value, which vizopt cannot hold.")
        return replace(calls.graph({name: calls.refs[value] for name, value in outputs.items()}), name="branch")


def op_of(call: Any) -> str:
    """ATen's ops go by their bare names, and all others by their namespace too: "operator.add", "higher_order.cond"."""
    if schema := private.schema_of(call.target):
        return schema.name.removeprefix("aten::").replace("::", ".")
    if private.is_higher_order(call.target):
        return f"higher_order.{call.target.name()}"
    return f"{call.target.__module__.lstrip('_')}.{call.target.__name__}"


def _arguments(call: Any, schema: Any) -> dict[str, Any]:
    if schema is None:
        return {POSITIONAL: call.args, **call.kwargs}
    return {argument.name: item for argument, item in zip(schema.arguments, call.args)} | dict(call.kwargs)


def _takes(schema: Any, name: str) -> bool:
    return schema is not None and any(argument.name == name for argument in schema.arguments)


def _literal(item: Any) -> Any:
    if isinstance(item, torch.dtype | torch.layout | torch.memory_format):
        return Named(name_of(item))
    return str(item) if isinstance(item, torch.device) else item


def _is_tensor(item: Any) -> bool:
    return isinstance(item, torch.fx.Node) and isinstance(item.meta.get("val"), torch.Tensor)


def _fits(number: Any, dtype: str) -> bool:
    """Would the op compute with just this number in this dtype? Beside 16-bit floats, a number keeps 32 bits."""
    if dtype not in dtypes.FLOATS:
        if dtype in dtypes.INTEGERS:
            return type(number) is int and np.iinfo(dtype).min <= number <= np.iinfo(dtype).max
        return type(number) is bool and dtype == "bool"
    with np.errstate(all="ignore"):
        held = float(np.array(number, np.float64).astype(dtypes.to_numpy(dtype)))
    return held == number or (dtype not in dtypes.HALVES and bool(np.isfinite(held)))


def _expanded(call: Any, sizes: Any) -> list[Any] | None:
    """With the size that each -1 keeps, if that is a number."""
    kept = [own if size == -1 else size for size, own in zip(sizes, call.meta["val"].shape)]
    return None if any(isinstance(size, torch.SymInt) for size in kept) else kept


def _is_view(call: Any) -> bool:
    if call.target is operator.getitem:
        return _is_view(call.args[0])
    schema = private.schema_of(call.target)
    return schema is not None and any(result.alias_info for result in schema.returns)


def _is_pure(call: Any, op: str, arguments: Mapping[str, Any]) -> bool:
    if "." in op:
        return op.startswith(("operator.", "math.", "torch.sym_"))
    is_random = torch.Tag.nondeterministic_seeded in call.target.tags
    is_calm = "attention" in op and not arguments.get("dropout_p")
    return bool(private.schema_of(call.target).returns) and (is_calm or not is_random) and op != "from_file"


def _views_before_strides(graph: Any) -> set[Any]:
    """The ops whose result depends on strides, or may since they are not ATen's, and the views that lead to them."""
    calls = [call for call in graph.nodes if call.op == "call_function" and private.schema_of(call.target)]
    queue = [
        call
        for call in calls
        if _READS_STRIDES.fullmatch(op := op_of(call)) or "." in op or call.target is torch.ops.aten.view.dtype
    ]
    for call in queue:
        queue += [operand for operand in call.all_input_nodes if _is_view(operand) and operand not in queue]
    return set(queue)


def _modules(call: Any) -> tuple[Module, ...]:
    modules, outer = [], ""
    for path, class_path in (call.meta.get("nn_module_stack") or {}).values():
        if path and path != outer:
            own = path.removeprefix(f"{outer}.")
            name = ".".join(path.split(".")[-2:]) if own.isdecimal() else own  # "classifier.1", and not "1"
            modules.append(Module(name, str(class_path).rpartition(".")[2]))
            outer = path
    return tuple(modules)


def _line(call: Any) -> SourceLine | None:
    """The innermost that is not torch's own."""
    frames = [frame for frame in _FRAME.findall(call.meta.get("stack_trace") or "") if not _is_torchs(frame[0])]
    return SourceLine(frames[-1][0], int(frames[-1][1]), frames[-1][2]) if frames else None


def _is_torchs(path: str) -> bool:
    """Also where the program was exported on another machine."""
    return path.startswith(_TORCH) or "-packages/torch/" in Path(path).as_posix()
