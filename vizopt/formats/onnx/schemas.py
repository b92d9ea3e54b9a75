"""What each opset allows."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from onnx import defs, helper

from vizopt.errors import VizoptError
from vizopt.formats.onnx.types import SCHEMA_NAMES

OLDEST_OPSET = 7
"""Before it, ops broadcast by other rules."""
NEWEST_OPSET = 29
"""The spellings were checked against the ops up to here. A later version of an op is opaque."""
INSTALLED_OPSET: int = defs.onnx_opset_version()
DEFAULT_OPSET = 20


class Signature(NamedTuple):
    """An op's schema as plain values, which are much quicker to read."""

    since: int
    inputs: tuple[frozenset[str], ...]
    """The types that each allows. The last may repeat."""
    counts: range
    attributes: Mapping[str, int]
    """The AttributeProto type of each."""


@cache
def schema(op: str, opset: int, domain: str = "") -> Any:
    try:
        return defs.get_schema(op, opset, domain)
    except (defs.SchemaError, TypeError):
        return None


def version(op: str, opset: int, domain: str = "") -> int | None:
    """The opset in which the op took the form that it has in `opset`."""
    found = schema(op, opset, domain)
    return found and found.since_version


@cache
def signature(op: str, opset: int) -> Signature | None:
    """None unless it is a standard op in a form that the spellings know."""
    found = schema(op, opset) if opset <= INSTALLED_OPSET else None
    if opset < OLDEST_OPSET and version(op, opset) != version(op, OLDEST_OPSET):
        return None
    if found is None or found.deprecated or found.since_version > NEWEST_OPSET:
        return None
    return Signature(
        found.since_version,
        tuple(frozenset(formal.types) for formal in found.inputs),
        range(found.min_input, found.max_input + 1),
        {name: int(attribute.type) for name, attribute in found.attributes.items()},
    )


def accepts(op: str, opset: int, dtypes: Sequence[str | None]) -> bool:
    """Does the schema allow inputs of these dtypes? None is an input that is empty or of unknown dtype."""
    found = signature(op, opset)
    if found is None or len(dtypes) not in found.counts:
        return False
    for position, dtype in enumerate(dtypes):
        allowed = found.inputs[min(position, len(found.inputs) - 1)]
        name = "seq(tensor(float))" if dtype == "sequence" else SCHEMA_NAMES.get(dtype or "")
        if dtype is not None and name not in allowed:
            return False
    return True


def accepts_any_number(op: str, opset: int, position: int) -> bool:
    """Is an input of unknown dtype safe there? For Neg it is not, since it may be unsigned."""
    found = signature(op, opset)
    allowed = found.inputs[position] if found and found.inputs else ()
    return all(SCHEMA_NAMES[dtype] in allowed for dtype in ("float32", "int64", "int8", "uint8"))


def ir_version(opset: int) -> int:
    """The oldest file version that has this opset, and whose initializers need not be inputs."""
    return max(4, helper.find_min_ir_version_for([helper.make_opsetid("", max(opset, 9))], ignore_unknown=True))


def check_opset(opset: object) -> None:
    if type(opset) is not int or not OLDEST_OPSET <= opset <= INSTALLED_OPSET:
        raise VizoptError(f"The opset is a number from {OLDEST_OPSET} to {INSTALLED_OPSET}, not {opset!r}.")
