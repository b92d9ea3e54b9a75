"""What stands around a GraphDef: signatures, savers and collections, and the files beside a SavedModel."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from vizopt.errors import VizoptError, suggest
from vizopt.formats.tensorflow.companions import Companions
from vizopt.formats.tensorflow.nodes import parse_ref
from vizopt.formats.tensorflow.protos import GraphDef, MetaGraphDef
from vizopt.ir.node import Node
from vizopt.limits import MAX_NESTING

MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
DEFAULT_SIGNATURE = "serving_default"
SERVE = "serve"
VARIABLE_OPS = frozenset({"Variable", "VariableV2", "VarHandleOp"})
_ASSET_COLLECTIONS = ("saved_model_assets", "asset_filepaths")


@dataclass(frozen=True)
class ModelRecord:
    """A loaded graph's `source`."""

    message: Any
    """The GraphDef, MetaGraphDef or SavedModel, without the bytes of its large constants."""
    loaded: Mapping[str, Node]
    mapped: frozenset[str]
    """The functions that became graphs. The others are saved as they are."""
    files: Companions = field(default_factory=Companions)


def meta_graph_in(message: Any) -> Any:
    """The MetaGraphDef, or None. Of a SavedModel's several, the one for serving."""
    if isinstance(message, GraphDef):
        return None
    if isinstance(message, MetaGraphDef):
        return message
    if not message.meta_graphs:
        raise VizoptError("This SavedModel holds no graph.")
    tags = [list(meta.meta_info_def.tags) for meta in message.meta_graphs]
    return message.meta_graphs[min(range(len(tags)), key=lambda i: (SERVE not in tags[i], len(tags[i])))]


def graph_def_in(message: Any) -> Any:
    meta = meta_graph_in(message)
    return message if meta is None else meta.graph_def


def model_file(path: Path) -> Path:
    """The file itself, or a SavedModel folder's."""
    if not path.is_dir():
        return path
    for name in MODEL_FILES:
        if (path / name).is_file():
            return path / name
    raise VizoptError(f"This folder is not a SavedModel: it has no {MODEL_FILES[0]}.")


def signature_key(meta: Any, wanted: str | None) -> str | None:
    """The signature that was asked for, or else the default one, or else the first."""
    keys = sorted(key for key in (meta.signature_def if meta else ()) if not key.startswith("__"))
    if wanted is None:
        return DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in keys else next(iter(keys), None)
    if wanted not in keys:
        known = f"It has {', '.join(map(repr, keys))}." if keys else "It has none."
        raise VizoptError(f"The model has no signature {wanted!r}. {known}{suggest(wanted, keys)}")
    return wanted


def tensor_names(infos: Mapping[str, Any]) -> list[str]:
    """The tensors behind a signature's inputs or outputs. A sparse or composite value has several."""
    names: list[str] = []
    pending = [infos[key] for key in sorted(infos)]
    for info in pending:
        sparse = info.coo_sparse
        names += [
            info.name,
            sparse.indices_tensor_name,
            sparse.values_tensor_name,
            sparse.dense_shape_tensor_name,
        ]
        pending.extend(info.composite_tensor.components)
    return [name for name in names if name]


def fed_nodes(meta: Any) -> set[str]:
    """The nodes whose values are replaced when the model is restored or called, or read from the file."""
    names = [meta.saver_def.filename_tensor_name, *(asset.tensor_info.name for asset in meta.asset_file_def)]
    names += [saved.constant.operation for saved in meta.object_graph_def.nodes]
    for signature in meta.signature_def.values():
        names += tensor_names(signature.inputs)
    for key in _ASSET_COLLECTIONS:
        if key in meta.collection_def:
            names += _collected(meta.collection_def[key])
    return {parse_ref(name).node for name in names}


def named_nodes(meta: Any) -> set[str]:
    """Every name by which the MetaGraph may know a node."""
    names = [meta.saver_def.save_tensor_name, meta.saver_def.restore_op_name]
    for signature in meta.signature_def.values():
        names += tensor_names(signature.outputs)
    for collection in meta.collection_def.values():
        names += _collected(collection)
    return {parse_ref(name).node for name in names} | fed_nodes(meta)


def named_functions(meta: Any) -> set[str]:
    return {*meta.object_graph_def.concrete_functions, *meta.meta_info_def.function_aliases}


def captured_nodes(meta: Any) -> dict[str, set[str]]:
    """By function, the nodes inside it that a custom gradient reads."""
    found: dict[str, set[str]] = {}
    for saved in meta.object_graph_def.nodes:
        if saved.HasField("captured_tensor"):
            tensor = saved.captured_tensor
            found.setdefault(tensor.concrete_function, set()).add(parse_ref(tensor.name).node)
    return found


def _collected(collection: Any) -> Iterator[str]:
    """Variables, loop contexts and the like are messages of many kinds, so any text in them may be a name."""
    yield from collection.node_list.value
    level = [*collection.bytes_list.value, *(item.value for item in collection.any_list.value)]
    for _ in range(3 * MAX_NESTING):
        yield from (data.decode(errors="replace") for data in level)
        level = [inner for data in level for inner in _byte_fields(data)]


def _byte_fields(data: bytes) -> list[bytes]:
    try:
        return [each.data for each in UnknownFieldSet(Empty.FromString(data)) if isinstance(each.data, bytes)]
    except DecodeError:
        return []
