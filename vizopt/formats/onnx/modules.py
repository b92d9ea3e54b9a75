"""The modules that PyTorch's exporter notes on each node."""

from functools import lru_cache

from onnx import NodeProto

from vizopt.ir.names import Module
from vizopt.ir.node import Node


def noted_modules(node: Node) -> tuple[Module, ...] | None:
    """A node that a rule made has those of the one that it stands for."""
    proto = getattr(node.source or node.origin, "proto", None)
    notes = proto.metadata_props if isinstance(proto, NodeProto) else ()
    return next((_parsed(note.value.rpartition("/")[0]) for note in notes if note.key == "namespace"), None)


@lru_cache(maxsize=4096)
def _parsed(namespace: str) -> tuple[Module, ...]:
    """Each level reads "model.layers.0: package.DecoderLayer", with the module's whole path."""
    modules, outer = [], ""
    for level in namespace.split("/"):
        path, _, class_path = level.partition(": ")
        if path:
            modules.append(Module(path.removeprefix(f"{outer}."), class_path.rpartition(".")[2]))
            outer = path
    return tuple(modules)
