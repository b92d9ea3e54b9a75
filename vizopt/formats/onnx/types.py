"""ONNX's element types and TypeProto, to and from ours."""

from onnx import TensorProto, TypeProto, helper

from vizopt.ir import dims, dtypes
from vizopt.ir.dims import Dim
from vizopt.ir.types import UNKNOWN, Type

DTYPES: dict[int, str] = {
    code: dtypes.from_numpy(helper.tensor_dtype_to_np_dtype(code)) for code in helper.get_all_tensor_dtypes()
}
CODES = {dtype: code for code, dtype in DTYPES.items()}
SCHEMA_NAMES = {dtype: f"tensor({TensorProto.DataType.Name(code).lower()})" for dtype, code in CODES.items()}
"""How op schemas write each dtype."""


def read_type(proto: TypeProto) -> Type:
    """Sizes that are absent, negative, "" or "?" are unknown. Equal names are equal sizes."""
    which = proto.WhichOneof("value")
    if which != "tensor_type":
        return Type(which.removesuffix("_type")) if which else UNKNOWN
    tensor = proto.tensor_type
    shape = tuple(map(_read_dim, tensor.shape.dim)) if tensor.HasField("shape") else None
    return Type(DTYPES.get(tensor.elem_type), shape)


def _read_dim(proto: TypeProto) -> Dim | None:
    if proto.HasField("dim_value"):
        return proto.dim_value if proto.dim_value >= 0 else None
    name = str(proto.dim_param)
    return None if name in ("", "?", "None") or name.startswith("-") else dims.symbol(name)


def write_type(type: Type, *, name_unknowns: bool = False) -> TypeProto:
    """As much of `type` as ONNX can say. It is empty if even the dtype is unknown."""
    if type.items:
        return helper.make_sequence_type_proto(write_type(Type(type.items[0].dtype)))
    if type.dtype not in CODES:
        return TypeProto()

    def size(dim: Dim | None) -> int | str | None:
        if dim is None or isinstance(dim, int):
            return dim
        return str(dim) if name_unknowns or not dims.unknowns_in(dim) else None

    shape = None if type.shape is None else list(map(size, type.shape))
    return helper.make_tensor_type_proto(CODES[type.dtype], shape)


def outline(type: Type) -> Type:
    """The dtype and the rank alone. Exporters declare sizes that hold only for the inputs that they traced."""
    return Type(type.dtype, None if type.shape is None else (None,) * len(type.shape))
