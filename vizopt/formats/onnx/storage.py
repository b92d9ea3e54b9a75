"""Models on disk: binary, text, and external data."""

from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, TensorProto, parser, printer

from vizopt.errors import VizoptError
from vizopt.formats.atomic import replacing
from vizopt.formats.onnx.weights import LARGE, Weights, is_stub, stubs

TEXT_SUFFIX = ".onnxtxt"
MAX_FILE_BYTES = 2**31 - 2**20
"""Protobuf's limit on a message, less room for the lengths that precede the tensors."""
_TEXT_ERRORS = (parser.ParseError, DecodeError, ValueError, IndexError, RuntimeError)
_PAGE = 4096
"""Runtimes map external tensors that start on a page, and copy the others."""


def read_file(path: Path) -> ModelProto:
    if path.suffix.lower() == TEXT_SUFFIX:
        try:
            return parser.parse_model(path.read_text("utf-8-sig"))
        except _TEXT_ERRORS as error:
            raise VizoptError(f"It is not valid ONNX text: {_message(error)}") from None
    try:
        return ModelProto.FromString(path.read_bytes())
    except DecodeError:
        raise VizoptError(
            "It is not an ONNX model, or it is truncated or nested too deeply. "
            f"If it is ONNX's text syntax, name it *{TEXT_SUFFIX}."
        ) from None


def _message(error: Exception) -> str:
    reason = error.args[0] if isinstance(error, parser.ParseError) else error
    lines = (reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)).splitlines()
    return " ".join(line if len(line) <= 160 else f"{line[:160]}…" for line in lines[:5])


def write_file(model: ModelProto, weights: Weights, path: Path) -> None:
    """Uses up `model`."""
    if path.suffix.lower() == TEXT_SUFFIX:
        text = _as_text(ModelProto.FromString(as_bytes(model, weights)))
        with replacing(path) as temporary:
            temporary.write_text(text, "utf-8", newline="\n")
        return
    found = list(stubs(model))
    with replacing(path) as temporary, temporary.open("wb") as file:
        if _fits_one_file(model, found, weights):
            file.writelines(_pieces(model, found, weights))
            return
        data_path = _data_path(path, weights)
        with replacing(data_path) as temporary_data, temporary_data.open("wb") as data_file:
            _write_external(found, weights, data_file, data_path.name)
            file.write(model.SerializeToString())
            file.flush()  # a full disk must show before the old data is replaced


def as_bytes(model: ModelProto, weights: Weights) -> bytes:
    """Uses up `model`."""
    found = list(stubs(model))
    if not _fits_one_file(model, found, weights):
        raise VizoptError("A model over 2 GB needs external data, so it can only be saved as an .onnx file.")
    return b"".join(_pieces(model, found, weights))


def _as_text(model: ModelProto) -> str:
    text = printer.to_text(model)
    try:
        parser.parse_model(text)
    except _TEXT_ERRORS:
        raise VizoptError(
            "ONNX's text syntax cannot hold this model (it lacks sparse, complex and 4-bit tensors, for example). "
            "Save it as .onnx."
        ) from None
    return text


def _fits_one_file(model: ModelProto, found: Iterable[TensorProto], weights: Weights) -> bool:
    return model.ByteSize() + sum(len(weights.bytes_of(stub)) for stub in found) <= MAX_FILE_BYTES


def _data_path(path: Path, weights: Weights) -> Path:
    """Never a file that the loaded model reads: that model must survive, as must `path` if saving fails."""
    names = (f"{path.name}.{i}.data" if i else f"{path.name}.data" for i in count())
    return next(file for file in map(path.with_name, names) if not weights.maps(file))


def _take_bytes(stub: TensorProto, weights: Weights) -> Any:
    data = weights.bytes_of(stub)
    stub.ClearField("external_data")
    if stub.data_location == TensorProto.EXTERNAL:
        stub.data_location = TensorProto.DEFAULT
    return data.data


def _write_external(found: Iterable[TensorProto], weights: Weights, file: BinaryIO, location: str) -> None:
    for stub in found:
        data = _take_bytes(stub, weights)
        if len(data) < LARGE:
            stub.raw_data = bytes(data)
            continue
        file.write(bytes(-file.tell() % _PAGE))
        stub.data_location = TensorProto.EXTERNAL
        for key, value in {"location": location, "offset": file.tell(), "length": len(data)}.items():
            stub.external_data.add(key=key, value=str(value))
        file.write(data)


def _pieces(model: ModelProto, found: list[TensorProto], weights: Weights) -> Iterator[Any]:
    """The serialized model, without copying its initializers: a message's fields may come in any order."""
    initializers = []
    for proto in model.graph.initializer:
        data = _field(TensorProto.RAW_DATA_FIELD_NUMBER, [_take_bytes(proto, weights)]) if is_stub(proto) else []
        initializers += _field(GraphProto.INITIALIZER_FIELD_NUMBER, [proto.SerializeToString(), *data])
    for stub in filter(is_stub, found):
        stub.raw_data = bytes(_take_bytes(stub, weights))
    model.graph.ClearField("initializer")
    graph = _field(ModelProto.GRAPH_FIELD_NUMBER, [model.graph.SerializeToString(), *initializers])
    model.ClearField("graph")
    yield model.SerializeToString()
    yield from graph


def _field(number: int, pieces: list[Any]) -> list[Any]:
    """A length-delimited field: its tag, its length in groups of 7 bits, and its contents."""
    head, length = bytearray([number << 3 | 2]), sum(map(len, pieces))
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return [bytes([*head, length]), *pieces]
