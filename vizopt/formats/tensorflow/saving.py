"""Writes a graph as a GraphDef, a MetaGraph or a SavedModel."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from vizopt.errors import VizoptError
from vizopt.formats.atomic import destination, replacing, replacing_all
from vizopt.formats.tensorflow import functions, metagraph, nodes, protos, tensors
from vizopt.formats.tensorflow.companions import EXTRAS, Companions
from vizopt.formats.tensorflow.custom_calls import TensorFlowCalls
from vizopt.formats.tensorflow.dialect import PRODUCER
from vizopt.formats.tensorflow.metagraph import ModelRecord
from vizopt.formats.tensorflow.protos import GraphDef, MetaGraphDef, SavedModel
from vizopt.formats.tensorflow.runtime.biases import with_safe_biases
from vizopt.formats.tensorflow.runtime.involutions import with_safe_involutions
from vizopt.formats.text import read_model_file
from vizopt.formats.wire import Tokens, field
from vizopt.ir.graph import Graph
from vizopt.ir.node import Node, Ref

MAX_BYTES = 2**31 - 1
"""protobuf reads no larger message."""
_SAVED_MODEL_ENTRIES = {*metagraph.MODEL_FILES, *EXTRAS, "variables", "fingerprint.pb"}


def check_target(graph: Graph, path: Path) -> None:
    """Raises VizoptError if saving there would lose what the graph does not replace."""
    if path.is_dir():
        present = {entry.name for entry in path.iterdir()}
        if present and (present - _SAVED_MODEL_ENTRIES or present.isdisjoint(metagraph.MODEL_FILES)):
            example = min(present - _SAVED_MODEL_ENTRIES or present)
            raise VizoptError(f"Saving a SavedModel would replace this folder, and {example!r} in it. Choose another.")
    elif path.suffix.lower() == ".meta":
        prefix = destination(path).with_suffix("")
        if _files(graph).variables and not path.exists() and not _files(graph).may_replace(prefix):
            raise VizoptError(f"Its variables would replace another checkpoint, {prefix}. Choose another name.")
    elif path.is_file() and _holds_more_than_a_graph(path, graph):
        is_in_folder = path.name in metagraph.MODEL_FILES
        instead = f"to the folder, {path.absolute().parent}" if is_in_folder else "as a .meta file or a folder"
        raise VizoptError(f"A bare GraphDef in its place would lose its signatures, tags and saver. Save {instead}.")


def _holds_more_than_a_graph(path: Path, graph: Graph) -> bool:
    if path.resolve() == _files(graph).model:
        return True
    if destination(path).name in metagraph.MODEL_FILES:
        with suppress(VizoptError):  # it may hold anything
            return not isinstance(protos.parse(read_model_file(path)), GraphDef)
    return False


def _files(graph: Graph) -> Companions:
    return graph.source.files if isinstance(graph.source, ModelRecord) else Companions()


def save(graph: Graph, path: Path) -> None:
    """`.pb` and `.pbtxt` are a GraphDef, `.meta` is a MetaGraph, and anything else a SavedModel folder."""
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix in (".pb", ".pbtxt"):
        with replacing(path) as temporary, temporary.open("wb") as file:
            is_text = suffix == ".pbtxt"
            file.writelines([protos.as_text(GraphDef.FromString(serialize(graph)))] if is_text else _pieces(graph))
    elif suffix == ".meta":
        _save_meta_graph(graph, path)
    else:
        _save_folder(graph, path)


def serialize(graph: Graph) -> bytes:
    """The graph as a binary GraphDef."""
    return b"".join(_pieces(graph))


def _pieces(graph: Graph) -> Iterator[bytes]:
    """A GraphDef, in which the weights are not copied."""
    total, tokens, calls = 0, Tokens(), TensorFlowCalls(_function_names(graph))
    graph = calls.lowered(graph)
    for proto in _node_defs(graph, tokens.token_for):
        pieces = field(protos.NODE, tokens.put_back(proto.SerializeToString(deterministic=True), protos.CONTENT))
        total += sum(map(len, pieces))
        if total > MAX_BYTES:
            raise VizoptError("The graph is larger than 2 GB, which is more than a GraphDef can hold.")
        yield from pieces
    rest = _without_nodes(graph)
    for function in calls.functions.values():
        rest.library.function.append(functions.new_function_def(function))
    yield rest.SerializeToString(deterministic=True)


def _function_names(graph: Graph) -> set[str]:
    """Also of those that could not be read."""
    library = metagraph.graph_def_in(graph.source.message).library.function if graph.source else ()
    return {function.signature.name for function in library}


def _node_defs(graph: Graph, store: tensors.Store) -> Iterator[Any]:
    aliases = {name: ref for name, ref in graph.outputs.items() if nodes.parse_ref(name) != ref}
    fetched = [ref.node for name, ref in graph.outputs.items() if name not in aliases]
    loaded = graph.source.loaded if graph.source else {}
    graph = graph if graph.nodes is loaded else with_safe_involutions(graph)
    renamed = nodes.legal_names(graph, loaded, [*graph.inputs, *fetched])

    def spell(ref: Ref) -> str:
        name = renamed.get(ref.node, ref.node)
        return f"{name}:{ref.port}" if ref.port else name

    ordered: Iterable[Node] = with_safe_biases(graph, loaded)
    if graph.nodes is loaded:  # an untouched graph keeps even the order of its file
        ordered = (graph.nodes[proto.name] for proto in metagraph.graph_def_in(graph.source.message).node)
    yield from nodes.node_defs(graph, ordered, loaded, renamed, spell, store)
    for name, ref in aliases.items():  # TensorFlow knows an output only by the name of its node
        nodes.require_legal(name)
        if name in graph:
            raise VizoptError(f"The output {name!r} has the name of another node. Rename one of them.")
        proto = nodes.identity(name, graph.type_of(ref))
        proto.input.append(spell(ref))
        yield proto


def _without_nodes(graph: Graph) -> Any:
    origin: ModelRecord | None = graph.source
    rest = GraphDef()
    if origin is None:
        rest.versions.producer = PRODUCER
        return rest
    was = metagraph.graph_def_in(origin.message)
    rest.version = was.version
    for part in ("versions", "library", "debug_info"):
        if was.HasField(part):
            getattr(rest, part).CopyFrom(getattr(was, part))
            getattr(rest, part).SetInParent()
    if origin.mapped:
        del rest.library.function[:]
        for proto in was.library.function:
            name = proto.signature.name
            if name in graph.functions:
                rest.library.function.append(functions.function_def(graph.functions[name]))
            elif name not in origin.mapped:
                rest.library.function.append(proto)
    return rest


def _wrapped(graph: Graph) -> Any:
    """The graph in the SavedModel or MetaGraphDef that it came in, or else in a new MetaGraphDef."""
    origin: ModelRecord | None = graph.source
    if origin is None or isinstance(origin.message, GraphDef):
        if variable := next((node for node in graph if node.op in metagraph.VARIABLE_OPS), None):
            raise VizoptError(
                f"The graph came without values for its variables (such as {variable.name!r}), "
                "so it cannot be a SavedModel or a MetaGraph. Save it as a .pb file."
            )
        message = MetaGraphDef()
    else:
        message = protos.copy_of(origin.message)
        _require_complete(graph, origin, metagraph.meta_graph_in(message))
    metagraph.meta_graph_in(message).graph_def.ParseFromString(serialize(graph))
    return message


def _require_complete(graph: Graph, origin: ModelRecord, meta: Any) -> None:
    needed = metagraph.named_nodes(meta) & origin.loaded.keys() | metagraph.named_functions(meta) & origin.mapped
    if missing := sorted(needed - graph.nodes.keys() - graph.functions.keys()):
        raise VizoptError(
            f"The model's signatures, saver or collections need {missing[0]!r}, which was cut away. "
            "Save the graph as a .pb file, or load it without `outputs`."
        )


def _make_servable(meta: Any, graph: Graph) -> None:
    """Adds the tag and the signature without which a SavedModel cannot be loaded and called."""
    if not meta.meta_info_def.tags:
        meta.meta_info_def.tags.append(metagraph.SERVE)
    if meta.signature_def:
        return
    signature = meta.signature_def[metagraph.DEFAULT_SIGNATURE]
    signature.method_name = "tensorflow/serving/predict"
    required = {name: Ref(name) for name in graph.inputs if not graph[name].inputs}
    for infos, ends in ((signature.inputs, required), (signature.outputs, graph.outputs)):
        for name, ref in ends.items():
            type, (node, port) = graph.type_of(ref), nodes.parse_ref(name)
            infos[name].name = f"{node}:{port}"
            infos[name].dtype = tensors.DTYPE_NUMBERS.get(type.dtype or "", 0)
            tensors.write_shape(type.shape, infos[name].tensor_shape)


def _save_meta_graph(graph: Graph, path: Path) -> None:
    meta = metagraph.meta_graph_in(_wrapped(graph))
    if graph.source is None or isinstance(graph.source.message, GraphDef):
        _make_servable(meta, graph)
    target = destination(path)
    with replacing_all(path) as place_for:
        place_for(target.name).write_bytes(meta.SerializeToString(deterministic=True))
        _files(graph).copy_variables(place_for(target.stem))


def _save_folder(graph: Graph, path: Path) -> None:
    message = _wrapped(graph)
    if not isinstance(message, SavedModel):
        _make_servable(message, graph)
        message = SavedModel(saved_model_schema_version=1, meta_graphs=[message])
    extras = _files(graph).extras()  # listed first, since the new folder may be among them
    with replacing(path) as temporary:
        (temporary / "variables").mkdir(parents=True)
        (temporary / metagraph.MODEL_FILES[0]).write_bytes(message.SerializeToString(deterministic=True))
        _files(graph).copy_variables(temporary / "variables" / "variables")
        _files(graph).copy_extras(extras, temporary)
