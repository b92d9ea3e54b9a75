"""An ONNX model under construction, as onnx's own messages."""

from contextlib import contextmanager

import numpy as np
import onnx
from onnx import helper, numpy_helper

from fuzzing.drafts import FLOATS, Draft


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def subgraphs(node):
    return [attribute.g for attribute in node.attribute if attribute.type == attribute.GRAPH]


def reads(nodes):
    """The values that they take from outside, in order."""
    found, made = {}, {""}
    for node in nodes:
        names = list(node.input)
        for graph in subgraphs(node):
            own = {each.name for each in (*graph.input, *graph.initializer)}
            names += [name for name in reads(graph.node) if name not in own]
        found.update(dict.fromkeys(name for name in names if name not in made))
        made.update(node.output)
    return list(found)


def copy_of(message):
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


class OnnxDraft(Draft):
    def __init__(self, data, feeds, outputs):
        super().__init__(feeds, outputs)
        self.model = onnx.ModelProto.FromString(data)
        self.graph, self.opset = self.model.graph, self.model.opset_import[0].version
        self.nodes, self.dtypes = [copy_of(node) for node in self.graph.node], {}
        del self.graph.value_info[:]

    def infer_dtypes(self):
        """Notes each in its node's documentation too, where it survives copying and renaming."""
        graph = onnx.shape_inference.infer_shapes(self.serialized()).graph
        found = {i.name: i.type.tensor_type.elem_type for i in (*graph.input, *graph.value_info, *graph.output)}
        found.update({tensor.name: tensor.data_type for tensor in graph.initializer})
        self.dtypes.update({name: helper.tensor_dtype_to_np_dtype(n).name for name, n in found.items() if n})
        for node in self.nodes:
            node.doc_string = self.dtypes.get(node.output[0], "")

    def floats(self):
        return {dtype for dtype in self.dtypes.values() if dtype in FLOATS}

    def info(self, name):
        if name not in self.dtypes:
            return helper.make_empty_tensor_value_info(name)
        return helper.make_tensor_value_info(name, code(self.dtypes[name]), None)

    def named(self, stem, dtype):
        name = self.fresh(stem)
        if dtype:
            self.dtypes[name] = np.dtype(dtype).name
        return name

    def const(self, value, dtype="int64"):
        name = self.named("const", dtype)
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value).astype(dtype), name))
        self.model.ir_version = max(self.model.ir_version, 4)
        return name

    def op(self, op, *inputs, dtype=None, **attributes):
        name = self.named(op, dtype)
        self.nodes.append(helper.make_node(op, inputs, [name], doc_string=dtype, **attributes))
        return name

    def with_axes(self, op, x, axes, since=13, **attributes):
        if self.opset < since:
            return self.op(op, x, axes=axes, **attributes)
        return self.op(op, x, self.const(axes), **attributes)

    def declare(self, name, dtype, shape):
        self.dtypes[name] = dtype.name
        sizes = [self.rng.choice((f"size_of_{name}", None)) if size is None else size for size in shape]
        self.graph.input.append(helper.make_tensor_value_info(name, code(dtype), sizes))

    def expose(self, value, dtype):
        self.outputs.append(name := self.op("Identity", value, dtype=dtype))
        self.graph.output.append(self.info(name))

    def forget_output_shapes(self):
        for info in self.graph.output:
            if info.type.HasField("tensor_type"):
                info.type.tensor_type.ClearField("shape")

    @contextmanager
    def scope(self):
        """Collects the nodes that are added meanwhile."""
        outer, self.nodes = self.nodes, []
        yield self.nodes
        self.nodes = outer

    def body(self, nodes, inputs, outputs):
        return helper.make_graph(nodes, "body", [*map(self.info, inputs)], [*map(self.info, outputs)])

    def serialized(self):
        del self.graph.node[:]
        self.graph.node.extend(self.nodes)
        return self.model.SerializeToString()


def nudged(data, factor):
    """The model with each float result multiplied by `factor(op, dtype)`, unless that is None."""

    def nudge(holder):
        nodes = [copy_of(node) for node in holder.node]
        del holder.node[:]
        for node in nodes:
            for graph in subgraphs(node):
                nudge(graph)
            after = []
            if node.doc_string.startswith("float") and (by := factor(node.op_type, node.doc_string)) is not None:
                name = node.output[0]
                node.output[0] = f"{name}_exact"
                after.append(helper.make_node("Constant", [], [f"{name}_by"], value=numpy_helper.from_array(by)))
                after.append(helper.make_node("Mul", [f"{name}_exact", f"{name}_by"], [name]))
            holder.node.extend([node, *after])

    model = onnx.ModelProto.FromString(data)
    for holder in (model.graph, *model.functions):
        nudge(holder)
    return model.SerializeToString()


def as_text(data):
    return onnx.printer.to_text(onnx.ModelProto.FromString(data))
