"""How to respell a node for each version of its op that changed what a node must say.

A version that is not listed only allows more than the one before it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from vizopt.formats.onnx.types import CODES, write_type
from vizopt.ir import dtypes
from vizopt.ir.node import Node
from vizopt.ir.types import Type


class Obstacle(Exception):
    """No node of the newer opset means the same. The text goes on from "node 'x' ..."."""


@dataclass
class Respelling:
    """One node, which a change alters in place, and the nodes that it puts around it."""

    proto: NodeProto
    node: Node
    """As it was loaded, before any change."""
    types: Sequence[Type]
    """Those of the loaded node's inputs."""
    holder: GraphProto
    target: int
    """The opset to be reached in the end."""
    fresh: Callable[[str], str]
    before: list[NodeProto] = field(default_factory=list)
    after: list[NodeProto] = field(default_factory=list)

    def get(self, name: str, default: Any = None) -> Any:
        return next((helper.get_attribute_value(a) for a in self.proto.attribute if a.name == name), default)

    def take(self, name: str, default: Any = None) -> Any:
        """Removes an attribute, and gives its value."""
        value = self.get(name, default)
        for i in reversed([i for i, attribute in enumerate(self.proto.attribute) if attribute.name == name]):
            del self.proto.attribute[i]
        return value

    def set(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            self.take(name)
            self.proto.attribute.append(helper.make_attribute(name, value))

    def name(self, role: str) -> str:
        return self.fresh(f"{self.node.name}_{role}")

    def constant(self, role: str, value: Any, dtype: str = "int64") -> str:
        with np.errstate(over="ignore"):
            tensor = numpy_helper.from_array(np.array(value).astype(dtypes.to_numpy(dtype)), self.name(role))
        self.holder.initializer.append(tensor)
        return tensor.name

    def compute(self, op: str, *inputs: str, **attributes: Any) -> str:
        """The result of a new node that goes first, spelled for the opset of this change."""
        name = self.name(op.lower())
        self.before.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def like_data(self, role: str, number: float) -> str:
        """A float attribute as a scalar of the first input's dtype."""
        if dtype := self.types[0].dtype:
            return self.constant(role, number, dtype)
        if self.target < 15:
            raise Obstacle("has an input of unknown dtype, which needs the CastLike of opset 15")
        return self.compute("CastLike", self.constant(role, number, "float32"), self.proto.input[0])

    def to_input(self, name: str) -> None:
        """Moves a list of ints to the next input. An empty list meant the same as none."""
        if values := self.take(name):
            self.proto.input.append(self.constant(name, values))


Change = Callable[[Respelling], object]
CHANGES: dict[tuple[str, int], Change] = {}
"""By the op and the opset that it is raised to."""


def _at(opset: int, names: str) -> Callable[[Change], None]:
    return lambda change: CHANGES.update({(op, opset): change for op in names.split()})


def _renamed(edit: Respelling, attribute: str, **names: str) -> None:
    if (new := names.get(edit.get(attribute, b"").decode(errors="replace"))) is not None:
        edit.set(**{attribute: new})


_at(2, "GlobalLpPool LpPool")(lambda edit: edit.set(p=_whole(edit.take("p", 2.0))))
_at(2, "Pad")(lambda edit: edit.set(pads=edit.take("paddings")))
_at(4, "Concat")(lambda edit: edit.set(axis=edit.get("axis", 1)))
_at(5, "Reshape")(lambda edit: edit.proto.input.append(edit.constant("shape", edit.take("shape", []))))
_at(6, "Cast")(lambda edit: edit.set(to=TensorProto.DataType.Value(edit.get("to").decode().upper())))
_at(6, "Selu")(lambda edit: edit.set(alpha=edit.get("alpha", 1.6732), gamma=edit.get("gamma", 1.0507)))
_at(7, "BatchNormalization Dropout")(lambda edit: edit.take("is_test"))
_at(7, "Gemm")(lambda edit: edit.take("broadcast"))
_at(7, "GRU LSTM RNN")(lambda edit: edit.take("output_sequence"))
_at(9, "Upsample")(lambda edit: edit.proto.input.append(edit.constant("scales", edit.take("scales"), "float32")))
_at(10, "TopK")(lambda edit: edit.proto.input.append(edit.constant("k", [edit.take("k")])))
_at(10, "Upsample")(lambda edit: setattr(edit.proto, "op_type", "Resize"))
_at(11, "Scatter")(lambda edit: setattr(edit.proto, "op_type", "ScatterElements"))
_at(13, "ReduceSum Squeeze Unsqueeze")(lambda edit: edit.to_input("axes"))
_at(13, "Split")(lambda edit: edit.to_input("split"))
_at(16, "RoiAlign")(lambda edit: edit.set(coordinate_transformation_mode="output_half_pixel"))
_at(18, "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax")(lambda edit: edit.to_input("axes"))
_at(18, "ReduceMean ReduceMin ReduceProd ReduceSumSquare")(lambda edit: edit.to_input("axes"))
_at(20, "GridSample")(lambda edit: _renamed(edit, "mode", bilinear="linear", bicubic="cubic"))


def _whole(number: float) -> int:
    if number != int(number):
        raise Obstacle(f"has the exponent {number}, and a later one is whole")
    return int(number)


def _align(edit: Respelling, axis: int) -> None:
    """Makes the second input, which starts at `axis` of the first, end at its last axis as numpy expects."""
    a, b = edit.types[:2]
    if b.shape is not None and all(size == 1 for size in b.shape):
        return
    if a.rank is None or b.rank is None:
        raise Obstacle("broadcasts along an axis, and the ranks of its inputs are unknown")
    if added := list(range(b.rank, a.rank - axis if axis >= 0 else -axis)):
        edit.proto.input[1] = edit.compute("Unsqueeze", edit.proto.input[1], axes=added)


@_at(7, "Add And Div Equal Greater Less Mul Or Pow Sub Xor")
def _(edit: Respelling) -> None:
    broadcasts, axis = edit.take("broadcast"), edit.take("axis")
    if broadcasts and axis is not None:
        _align(edit, axis)


@_at(7, "PRelu")
def _(edit: Respelling) -> None:
    """A vector held one slope for each channel."""
    if edit.types[1].rank in (1, None):
        _align(edit, 1)


@_at(7, "Upsample")
def _(edit: Respelling) -> None:
    edit.set(scales=[1.0, 1.0, edit.take("height_scale"), edit.take("width_scale")])
    _renamed(edit, "mode", bilinear="linear")


@_at(9, "BatchNormalization")
def _(edit: Respelling) -> None:
    if not edit.take("spatial", 1) and edit.types[1].rank != 1:
        raise Obstacle("has statistics for each place (spatial=0), which a later BatchNormalization lacks")


@_at(9, "Scan")
def _(edit: Respelling) -> None:
    """Every input and output had a batch axis in front. An outer Scan now walks along that."""
    proto = edit.proto
    if proto.input[0]:
        raise Obstacle("has sequence lengths, which a later Scan lacks")
    del proto.input[0]
    if directions := edit.take("directions"):
        edit.set(scan_input_directions=directions)

    def items(types: Sequence[Type]) -> list[Any]:
        return [helper.make_value_info(edit.name("item"), write_type(Type(type.dtype))) for type in types]

    inputs, outputs = items(edit.types[1 : len(proto.input) + 1]), items(edit.node.types)
    inner = helper.make_node("Scan", [i.name for i in inputs], [o.name for o in outputs], edit.name("scan"))
    inner.attribute.extend(proto.attribute)
    proto.ClearField("attribute")
    edit.set(body=helper.make_graph([inner], edit.name("batch"), inputs, outputs), num_scan_inputs=len(inputs))


def _without_mask(edit: Respelling) -> None:
    """The mask became a bool in opset 10. onnxruntime leaves it false until opset 12, and true from there."""
    if edit.node.ports > 1:
        raise Obstacle("is a Dropout whose mask is read, and the mask would change")
    del edit.proto.output[1:]


_at(10, "Dropout")(_without_mask)


@_at(10, "Slice")
def _(edit: Respelling) -> None:
    edit.proto.input.extend([edit.constant(name, edit.take(name)) for name in ("starts", "ends")])
    edit.to_input("axes")


@_at(11, "Clip")
def _(edit: Respelling) -> None:
    """A missing bound was the largest float32, and is now the largest number of the input's dtype."""
    largest = float(np.finfo(np.float32).max)
    for name, default in (("min", -largest), ("max", largest)):
        bound = edit.take(name, default)
        is_implied = bound == default and edit.types[0].dtype == "float32"
        edit.proto.input.append("" if is_implied else edit.like_data(name, bound))
    while not edit.proto.input[-1]:
        del edit.proto.input[-1]


@_at(11, "Pad")
def _(edit: Respelling) -> None:
    edit.proto.input.append(edit.constant("pads", edit.take("pads")))
    if (value := edit.take("value")) and edit.get("mode", b"constant") == b"constant":
        edit.proto.input.append(edit.like_data("value", value))


@_at(11, "Resize")
def _(edit: Respelling) -> None:
    """A place was rounded up on an axis that shrinks, and down on one that grows."""
    edit.proto.input.insert(1, edit.constant("roi", [], "float32") if edit.target < 13 else "")
    edit.set(coordinate_transformation_mode="asymmetric")
    if edit.get("mode", b"nearest") != b"nearest":
        return
    if edit.node.op == "Upsample":
        edit.set(nearest_mode="floor")
        return
    scales = edit.types[1].value
    if scales is None or scales.array.min() < 1 < scales.array.max():
        raise Obstacle("may shrink one axis and enlarge another, which a later Resize rounds differently")
    edit.set(nearest_mode="ceil" if scales.array.min() < 1 else "floor")


@_at(12, "Dropout")
def _(edit: Respelling) -> None:
    _without_mask(edit)
    if (ratio := edit.take("ratio")) is not None:
        edit.proto.input.append(edit.constant("ratio", ratio, "float32"))


@_at(13, "Resize")
def _(edit: Respelling) -> None:
    if edit.get("coordinate_transformation_mode") == b"tf_half_pixel_for_nn":
        raise Obstacle("has the mode tf_half_pixel_for_nn, which a later Resize lacks")
    if len(edit.proto.input) > 3 and edit.proto.input[3] and edit.types[2].shape == (0,):
        edit.proto.input[2] = ""  # beside sizes, the scales were an empty tensor


@_at(13, "Hardmax LogSoftmax Softmax")
def _(edit: Respelling) -> None:
    """It spanned `axis` and every axis after it."""
    proto, axis, shape = edit.proto, edit.get("axis", 1), edit.types[0].shape
    if axis == -1 or (shape is not None and all(size == 1 for size in shape[axis:][1:])):
        edit.set(axis=-1 if shape and axis == len(shape) - 1 else axis)
        return
    sizes = edit.compute("Shape", proto.input[0])
    may_be_empty = shape is None or not all(isinstance(size, int) and size for size in shape[1 if axis > 0 else 0 :])
    if may_be_empty and edit.target < 14:  # without `allowzero`, a 0 would copy a size of the matrix
        is_empty = edit.compute("Equal", sizes, edit.constant("zero", 0))
        sizes = edit.compute("Where", is_empty, edit.constant("rest", -1), sizes)
    proto.input[0] = edit.compute("Flatten", proto.input[0], axis=axis)
    edit.set(axis=-1)
    matrix, allowzero = edit.name("matrix"), 1 if may_be_empty and edit.target >= 14 else None
    back = helper.make_node("Reshape", [matrix, sizes], proto.output, edit.name("reshape"), allowzero=allowzero)
    edit.after.append(back)
    proto.output[0] = matrix


@_at(14, "BatchNormalization")
def _(edit: Respelling) -> None:
    if len(edit.proto.output) > 1:
        raise Obstacle("is a BatchNormalization in training, whose outputs change")


@_at(18, "Split")
def _(edit: Respelling) -> None:
    if not any(edit.proto.input[1:]):
        del edit.proto.input[1:]
        edit.set(num_outputs=len(edit.proto.output))


@_at(20, "DFT")
def _(edit: Respelling) -> None:
    if len(edit.proto.input) == 1:
        edit.proto.input.append("")
    edit.proto.input.append(edit.constant("axis", edit.take("axis", 1)))


@_at(21, "GroupNormalization")
def _(edit: Respelling) -> None:
    """The scale and the bias were for each group, and are now for each channel."""
    proto = edit.proto
    channels = edit.compute("Shape", proto.input[0], start=1, end=2)
    width = edit.compute("Div", channels, edit.constant("groups", [edit.get("num_groups")]))
    column, flat = edit.constant("column", [-1, 1]), edit.constant("flat", [-1])
    for i in (1, 2):
        repeated = edit.compute("Expand", edit.compute("Reshape", proto.input[i], column), width)
        proto.input[i] = edit.compute("Reshape", repeated, flat)
    if edit.types[0].dtype == "float64":  # it would now compute in float32
        edit.set(stash_type=CODES["float64"])


@_at(25, "Attention")
def _(edit: Respelling) -> None:
    if any(edit.proto.output[3:]):  # from here on onnxruntime runs the function body, which masks them otherwise
        raise Obstacle("is an Attention whose scores are an output, and those would change")
