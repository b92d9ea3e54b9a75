"""What each of TensorFlow's ops takes and gives, so that even an opaque node has ports and dtypes.

`signatures.tsv` holds a line for each op. `python tests/formats/test_tensorflow_signatures.py` writes it
from the installed TensorFlow's registries.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, NamedTuple

from vizopt.formats.tensorflow.attrs import DType, decode
from vizopt.formats.tensorflow.tensors import DTYPE_NAMES, DTYPE_NUMBERS, REF
from vizopt.limits import MAX_PORTS


class Arg(NamedTuple):
    """An input or an output, which may be a list of tensors."""

    name: str
    dtype: str
    """A dtype, or "$" and the name of the attribute that holds it or a list of them."""
    repeats: str = ""
    """The attribute that says how many there are."""
    suffix: str = ""
    """"_ref" for a reference to a variable, and "[]" where `dtype` names a list."""

    @staticmethod
    def of(proto: Any) -> "Arg":
        attr = proto.type_attr or proto.type_list_attr
        suffix = "[]" if proto.type_list_attr else REF if proto.is_ref else ""
        return Arg(proto.name, f"${attr}" if attr else DTYPE_NAMES.get(proto.type, ""), proto.number_attr, suffix)


class Output(NamedTuple):
    name: str
    """As a function's body spells it after the node's name: "y:0"."""
    dtype: str | None


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Arg, ...]
    outputs: tuple[Arg, ...]
    defaults: Mapping[str, Any]
    """Of the attributes that hold one dtype or a count."""
    kernels: Mapping[str, int]
    """For a dtype attribute, a bit for each DataType that the CPU runs. Without an entry, it runs all."""

    @staticmethod
    def of(op_def: Any) -> "Signature":
        inputs, outputs = tuple(map(Arg.of, op_def.input_arg)), tuple(map(Arg.of, op_def.output_arg))
        counts = {arg.repeats for arg in outputs}
        wanted = [attr for attr in op_def.attr if attr.type == "type" or attr.name in counts]
        defaults = {attr.name: decode(attr.default_value) for attr in wanted if attr.HasField("default_value")}
        return Signature(inputs, outputs, defaults, {})

    @cached_property
    def fixed_ports(self) -> int | None:
        """The number of outputs, if no attribute changes it."""
        return None if any(arg.repeats or arg.suffix == "[]" for arg in self.outputs) else len(self.outputs)

    def ports(self, attrs: Mapping[str, Any]) -> list[Output] | None:
        """None if an attribute that tells their number is missing or makes no sense."""
        ports = []
        for name, dtype, repeats, suffix in self.outputs:
            found: Any = DType(dtype) if dtype else None
            if dtype.startswith("$"):
                found = attrs.get(dtype[1:], self.defaults.get(dtype[1:]))
            count = attrs.get(repeats, self.defaults.get(repeats)) if repeats else 1
            if not isinstance(count, int) or not 0 <= count <= MAX_PORTS:
                return None
            if suffix == "[]" and not isinstance(found, tuple):
                return None
            for index, item in enumerate(found if suffix == "[]" else [found] * count):
                known = item.removesuffix(REF) + suffix.strip("[]") if isinstance(item, DType) else None
                ports.append(Output(f"{name}:{index}", known))
        return ports

    def completed(self, attrs: Mapping[str, Any], given: Sequence[str | None]) -> dict[str, Any] | None:
        """`attrs` with the dtypes and counts of these inputs, or None if the CPU has no kernel for them."""
        attrs, rest = dict(attrs), list(given)
        for arg in self.inputs:
            count = len(given) - len(self.inputs) + 1 if arg.repeats else 1
            if arg.repeats:
                attrs[arg.repeats] = count
            if not 1 <= count <= len(rest):
                return None
            for dtype in rest[:count]:
                is_attr = arg.dtype.startswith("$")
                if dtype != (attrs.setdefault(arg.dtype[1:], DType(dtype)) if is_attr else arg.dtype):
                    return None
            del rest[:count]
        for name, value in attrs.items():
            if isinstance(value, DType) and not self._runs(name, value):
                return None
        return None if rest else attrs

    def _runs(self, attr: str, dtype: str) -> bool:
        return dtype in DTYPE_NUMBERS and bool(self.kernels.get(attr, -1) >> DTYPE_NUMBERS[dtype] & 1)

    def as_line(self, op: str) -> str:
        columns = (
            [":".join(arg._replace(name="")).rstrip(":") for arg in self.inputs],
            [":".join(arg).rstrip(":") for arg in self.outputs],
            [f"{name}={value}" for name, value in self.defaults.items()],
            [f"{name}={bits:x}" for name, bits in self.kernels.items()],
        )
        return "\t".join([op, *(" ".join(column) or "-" for column in columns)])

    @staticmethod
    def from_line(line: str) -> "Signature":
        inputs, outputs, defaults, kernels = (text.strip("-").split() for text in line.split("\t")[1:])
        pairs = (item.split("=") for item in defaults)
        return Signature(
            tuple(Arg(*item.split(":")) for item in inputs),
            tuple(Arg(*item.split(":")) for item in outputs),
            {name: int(value) if value.isdigit() else DType(value) for name, value in pairs},
            {name: int(bits, 16) for name, bits in (item.split("=") for item in kernels)},
        )


@cache
def lines() -> dict[str, str]:
    text = files(__package__).joinpath("signatures.tsv").read_text(encoding="utf-8")
    return {line.partition("\t")[0]: line for line in text.splitlines() if not line.startswith("#")}


@cache
def registered(op: str) -> Signature | None:
    return Signature.from_line(lines()[op]) if op in lines() else None
