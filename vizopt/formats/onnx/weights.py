"""Tensors and where their bytes live.

Protobuf copies `raw_data` at every access and cannot hold 2 GB. So a large TensorProto is only a stub here, and
its bytes are in a `Weights`: mapped from an external file, or set aside in memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from onnx import AttributeProto, ModelProto, TensorProto, helper, numpy_helper

from vizopt.errors import VizoptError
from vizopt.formats.onnx.types import CODES, DTYPES
from vizopt.ir import dtypes
from vizopt.ir.tensor import Array, Tensor

LARGE = 1024
"""Elements from which a tensor is set aside. onnx's own tools need to see the values of small ones."""
_ASIDE = "vizopt"
"""The `external_data` key of a stub whose bytes are in memory. It never reaches a file."""
_PACKED_BITS = {
    "int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4, "float6_e2m3fn": 6, "float6_e3m2fn": 6,
}  # fmt: skip


@dataclass(frozen=True)
class Weights:
    """The bytes behind one model's stubs."""

    path: Path | None = None
    """The model's file, beside which its external data lies."""
    aside: dict[str, Array] = field(default_factory=dict)
    files: dict[str, Array] = field(default_factory=dict)
    """Mapped once and for good, so that a graph outlives the replacement of its files."""

    def fork(self) -> "Weights":
        """The same bytes, in a store to which more can be added."""
        return replace(self, aside=dict(self.aside))

    def set_aside(self, proto: TensorProto, data: Array) -> None:
        key = str(len(self.aside))
        self.aside[key] = data
        proto.ClearField("raw_data")
        proto.external_data.add(key=_ASIDE, value=key)

    def bytes_of(self, stub: TensorProto) -> Array:
        entries = {entry.key: entry.value for entry in stub.external_data}
        if entries.get(_ASIDE) in self.aside:
            return self.aside[entries[_ASIDE]]
        location = entries.get("location", "")
        if location not in self.files:
            self.files[location] = self._map(location, stub.name)
        offset, length = entries.get("offset") or "0", _stored_size(stub)
        if not offset.isdecimal():
            raise VizoptError(f"The data of {stub.name!r} has the offset {offset!r}, which is not a position.")
        data = self.files[location][int(offset) : int(offset) + length]
        if len(data) < length:
            raise VizoptError(f"{location!r} ends before the data of {stub.name!r} does. Is it truncated?")
        return data

    def _map(self, location: str, tensor: str) -> Array:
        about = f"The data of {tensor!r} is in the external file {location!r}"
        if self.path is None:
            raise VizoptError(f"{about}. Load the model by its path, so that the file can be found.")
        # In a download cache, the model and its data are both links into one other folder.
        folders = (self.path.parent.resolve(), self.path.resolve().parent)
        try:
            file = (self.path.parent / location).resolve()
            if not any(map(file.is_relative_to, folders)):
                raise VizoptError(f"{about}, which is outside the model's folder. Move it beside the model.")
            if not file.is_file():
                raise VizoptError(f"{about}, which is missing. Put it in {self.path.parent}.")
            return np.asarray(np.memmap(file, np.uint8, "r")) if file.stat().st_size else np.empty(0, np.uint8)
        except (OSError, ValueError) as error:
            raise VizoptError(f"{about}, which cannot be read: {error}") from None

    def maps(self, file: Path) -> bool:
        """Does the model read this file?"""
        if self.path is None:
            return False
        return file.resolve() in {(self.path.parent / location).resolve() for location in self.files}

    def read(self, proto: TensorProto) -> Tensor:
        """Checks now that the data is all there, and decodes it on first use."""
        dtype, shape = _dtype(proto), tuple(proto.dims)
        if is_stub(proto):
            data = self.bytes_of(proto)
            _check_size(proto, len(data), _stored_size(proto), "bytes")
            return Tensor(dtype, shape, lambda: _from_bytes(data, dtype, shape))
        if proto.HasField("raw_data") and dtype != "string":
            _check_size(proto, len(proto.raw_data), _stored_size(proto), "bytes")
            return Tensor(dtype, shape, lambda: _from_bytes(proto.raw_data, dtype, shape))
        count = prod(shape) * (2 if dtype.startswith("complex") else 1)
        if _PACKED_BITS.get(dtype) in (2, 4):
            count = _stored_size(proto)
        _check_size(proto, len(getattr(proto, helper.tensor_dtype_to_field(proto.data_type))), count, "values")
        if dtype == "string":
            return Tensor(dtype, shape, lambda: list(map(read_text, proto.string_data)))
        return Tensor(dtype, shape, lambda: numpy_helper.to_array(proto))

    def write(self, tensor: Tensor, proto: TensorProto) -> None:
        """Fills an empty `proto`, as a stub if the tensor is large."""
        proto.data_type = CODES[tensor.dtype]
        proto.dims.extend(tensor.shape)
        if tensor.dtype == "string":
            proto.string_data.extend(map(write_text, tensor.array.flat))
            return
        if tensor.dtype in _PACKED_BITS:
            data = np.frombuffer(numpy_helper.from_array(tensor.array).raw_data, np.uint8)
        else:
            data = np.ascontiguousarray(tensor.array).reshape(-1).view(np.uint8)
        if tensor.size >= LARGE:
            self.set_aside(proto, data)
        else:
            proto.raw_data = data.tobytes()


def is_stub(proto: TensorProto) -> bool:
    return proto.data_location == TensorProto.EXTERNAL or any(e.key == _ASIDE for e in proto.external_data)


def lighten(model: ModelProto, weights: Weights) -> ModelProto:
    """Moves the large initializers out of `model`. Gives a copy, since only a new message frees the memory."""
    for proto in model.graph.initializer:
        if prod(proto.dims) >= LARGE and proto.HasField("raw_data") and not is_stub(proto):
            weights.set_aside(proto, np.frombuffer(proto.raw_data, np.uint8))
    if not weights.aside:
        return model
    light = ModelProto()
    light.CopyFrom(model)
    return light


def stubs(model: ModelProto) -> Iterator[TensorProto]:
    """Every tensor in the model whose bytes are elsewhere."""
    return filter(is_stub, (t for holder in (model.graph, *model.functions) for t in _tensors(holder)))


def _tensors(holder: Any) -> Iterator[TensorProto]:
    yield from getattr(holder, "initializer", ())
    sparse = list(getattr(holder, "sparse_initializer", ()))
    for node in holder.node:
        for attribute in node.attribute:
            match attribute.type:
                case AttributeProto.TENSOR | AttributeProto.TENSORS:
                    yield from attribute.tensors or [attribute.t]
                case AttributeProto.SPARSE_TENSOR | AttributeProto.SPARSE_TENSORS:
                    sparse += attribute.sparse_tensors or [attribute.sparse_tensor]
                case AttributeProto.GRAPH | AttributeProto.GRAPHS:
                    for graph in attribute.graphs or [attribute.g]:
                        yield from _tensors(graph)
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def read_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def write_text(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode("utf-8", "surrogateescape")


def _dtype(proto: TensorProto) -> str:
    if proto.data_type not in DTYPES:
        raise VizoptError(f"The tensor {proto.name!r} has the unknown element type {proto.data_type}.")
    return DTYPES[proto.data_type]


def _stored_size(proto: TensorProto) -> int:
    dtype = _dtype(proto)
    if dtype == "string":
        raise VizoptError(f"The tensor {proto.name!r} holds strings, which cannot be external data.")
    bits = _PACKED_BITS.get(dtype) or 8 * dtypes.to_numpy(dtype).itemsize
    return (prod(proto.dims) * bits + 7) // 8


def _check_size(proto: TensorProto, found: int, needed: int, unit: str) -> None:
    if min(proto.dims, default=0) < 0:
        raise VizoptError(f"The tensor {proto.name!r} has a negative size: {list(proto.dims)}.")
    if found != needed:
        raise VizoptError(
            f"The tensor {proto.name!r} of shape {list(proto.dims)} needs {needed:,} {unit} but holds {found:,}."
        )


def _from_bytes(data: Any, dtype: str, shape: tuple[int, ...]) -> Array:
    if dtype in _PACKED_BITS:
        return numpy_helper.to_array(TensorProto(data_type=CODES[dtype], dims=shape, raw_data=bytes(data)))
    return np.frombuffer(data, dtypes.to_numpy(dtype))
