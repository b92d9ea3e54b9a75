"""A TensorFlow graph under construction, as TensorFlow's own messages."""

import re
from contextlib import contextmanager

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.python.framework import op_def_registry

from fuzzing.drafts import FLOATS, Draft

AttrValue, GraphDef, NodeDef = tf.compat.v1.AttrValue, tf.compat.v1.GraphDef, tf.compat.v1.NodeDef


def code(dtype):
    return tf.as_dtype(dtype).as_datatype_enum


def split(ref):
    """The node and the port."""
    name, _, port = ref.lstrip("^").partition(":")
    return name, int(port or 0)


def copy_of(node):
    return NodeDef.FromString(node.SerializeToString())


def shape_of(shape):
    return AttrValue(shape=tf.TensorShape(shape).as_proto())


def types_of(dtypes):
    return AttrValue(list={"type": [*map(code, dtypes)]})


def _attribute(value):
    if isinstance(value, AttrValue):
        return value
    if isinstance(value, list):
        return AttrValue(list={"i": value})
    if isinstance(value, tf.DType):
        return AttrValue(type=value.as_datatype_enum)
    if isinstance(value, str):
        return AttrValue(s=value.encode())
    return AttrValue(**{{bool: "b", int: "i", float: "f"}[type(value)]: value})


class TensorFlowDraft(Draft):
    def __init__(self, data, feeds, outputs):
        super().__init__(feeds, outputs)
        self.graph = GraphDef.FromString(data)
        self.nodes = [copy_of(node) for node in self.graph.node]
        self.known = {node.name: node for node in self.nodes}
        self.signatures = {each.signature.name: each.signature for each in self.graph.library.function}

    def infer_dtypes(self):
        """Every node states its own."""

    def floats(self):
        codes = {value.type for node in self.known.values() for value in node.attr.values()}
        return {dtype for dtype in FLOATS if code(dtype) in codes}

    def signature(self, op):
        return self.signatures.get(op) or op_def_registry.get(op)

    def ports(self, node):
        """For each, its name inside a function and its dtype."""
        signature, found = self.signature(node.op), []
        attributes = {**{each.name: each.default_value for each in signature.attr}, **node.attr}
        for arg in signature.output_arg:
            if arg.type_list_attr:
                codes = attributes[arg.type_list_attr].list.type
            else:
                count = attributes[arg.number_attr].i if arg.number_attr else 1
                codes = [arg.type or attributes[arg.type_attr].type] * count
            found += [(f"{node.name}:{arg.name}:{index}", tf.as_dtype(each)) for index, each in enumerate(codes)]
        return found

    def dtype(self, ref):
        name, port = split(ref)
        return self.ports(self.known[name])[port][1]

    def add(self, node):
        self.nodes.append(node)
        self.known[node.name] = node
        return node.name

    def op(self, op, *inputs, after=(), name=None, **attributes):
        """The attributes that only repeat an operand's dtype are filled in."""
        for arg, ref in zip(self.signature(op).input_arg, inputs):
            if arg.type_attr and arg.type_attr not in attributes:
                attributes[arg.type_attr] = self.dtype(ref)
        inputs = [*inputs, *(f"^{split(ref)[0]}" for ref in after)]
        attr = {key: _attribute(value) for key, value in attributes.items()}
        return self.add(NodeDef(name=name or self.fresh(op), op=op, input=inputs, attr=attr))

    def const(self, value, dtype="int32", after=()):
        dtype = tf.as_dtype(dtype)
        tensor = tf.make_tensor_proto(np.asarray(value).astype(dtype.as_numpy_dtype))
        return self.op("Const", value=AttrValue(tensor=tensor), dtype=dtype, after=after)

    def declare(self, name, dtype, shape):
        self.op("Placeholder", name=name, dtype=tf.as_dtype(dtype), shape=shape_of(shape))

    def expose(self, value, dtype=None):
        self.outputs.append(self.op("Identity", value))

    @contextmanager
    def scope(self):
        """Collects the nodes that are added meanwhile."""
        outer, self.nodes = self.nodes, []
        yield self.nodes
        self.nodes = outer

    def serialized(self):
        del self.graph.node[:]
        self.graph.node.extend(self.nodes)
        return self.graph.SerializeToString(deterministic=True)


def nudged(data, factor):
    """The graph with each float result multiplied by `factor(op, dtype)`, unless that is None."""
    draft = TensorFlowDraft(data, [], [])

    def nudge(nodes, is_function):
        with draft.scope() as result:
            moved = {}
            for node in map(copy_of, nodes):
                ports = draft.ports(node)
                draft.add(node)
                if not ports or not ports[0][1].is_floating or (by := factor(node.op, ports[0][1].name)) is None:
                    continue
                if is_function:
                    operands = ports[0][0], f"{draft.const(by, by.dtype)}:output:0"
                    name = draft.add(NodeDef(name=draft.fresh("nudge"), op="Mul", input=operands))
                    moved[ports[0][0]] = name, f"{name}:z:0"
                elif len(ports) == 1:
                    name, node.name = node.name, f"{node.name}_exact"
                    operands = node.name, draft.const(by, by.dtype, after=[node.name])
                    draft.add(NodeDef(name=name, op="Mul", input=operands))
                else:
                    continue
                result[-1].attr["T"].type = code(by.dtype)
        for node in result:
            node.input[:] = [moved[x][1] if x in moved and moved[x][0] != node.name else x for x in node.input]
        return result, moved

    draft.fresh = lambda stem, fresh=draft.fresh: fresh(f"nudging_{stem}")
    draft.nodes, _ = nudge(draft.nodes, False)
    for function in draft.graph.library.function:
        nodes, moved = nudge(function.node_def, True)
        del function.node_def[:]
        function.node_def.extend(nodes)
        function.ret.update({key: moved[ref][1] for key, ref in function.ret.items() if ref in moved})
    return draft.serialized()


def as_text(data):
    """A line for each node."""

    def shown(value):
        if value.HasField("tensor"):
            array = tf.make_ndarray(value.tensor)
            return f"{list(array.shape)}{array.ravel()[:12].tolist()}"
        text = text_format.MessageToString(value, as_one_line=True)
        return re.sub(r"\b(type|i|b|f|s|size|name): |\b(dim|list|shape|func) |DT_", "", text)

    def line(node):
        attributes = " ".join(f"{key}={shown(value)}" for key, value in sorted(node.attr.items()))
        return f"  {node.name} = {node.op}({', '.join(node.input)}) {attributes}"

    graph = GraphDef.FromString(data)
    lines = [*map(line, graph.node)]
    for function in graph.library.function:
        given, returned = function.signature.input_arg, function.signature.output_arg
        lines.append(f"{function.signature.name}({', '.join(arg.name for arg in given)}):")
        lines += [*map(line, function.node_def), f"  return {', '.join(function.ret[arg.name] for arg in returned)}"]
    return "\n".join(lines)
