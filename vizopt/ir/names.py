"""The names of nodes, as people are shown them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PureWindowsPath
from typing import NamedTuple

_ENGINE_PREFIX = re.compile(r"[A-Z][A-Za-z]*/[A-Z][A-Za-z0-9]*_[A-Z][A-Za-z0-9]*_(?=.)")
_NUMBERED = re.compile(r"(\d[a-z]?)_(?=\d*_?[A-Za-z])")


@lru_cache(maxsize=1024)
def short_name(name: str, limit: int = 32) -> str:
    """The end of a long name, which tells it from its neighbours. A node that a rule made for `add` is "add′"."""
    if made := _ENGINE_PREFIX.match(name):
        name = name[made.end() :] + "′"
    if len(name) <= limit:
        return name
    tail = name[1 - limit :]
    return "…" + (tail[tail.index("/") :] if "/" in tail[:-8] else tail)


class Module(NamedTuple):
    """A piece of the source model, such as a `torch.nn.Module` or a name scope."""

    name: str
    class_name: str = ""


class SourceLine(NamedTuple):
    """The line of the user's program that made a node."""

    file: str
    number: int
    text: str

    @property
    def place(self) -> str:
        """A notebook runs each cell from a file whose name is a number, which tells the user nothing."""
        name = PureWindowsPath(self.file).name
        return f"{'a cell' if 'ipykernel' in self.file else name}, line {self.number}"


def original_name(name: str) -> str:
    """Without what the engine puts before the name of a node that it makes."""
    while made := _ENGINE_PREFIX.match(name):
        name = name[made.end() :]
    return name


def name_scopes(name: str) -> tuple[Module, ...]:
    """The modules that a node's name tells of: "layer.0/attention/MatMul", or in Keras's way "block_1_expand/Conv"."""
    return _scopes(original_name(name).rpartition("/")[0])


@lru_cache(maxsize=4096)
def _scopes(path: str) -> tuple[Module, ...]:
    return tuple(Module(word) for scope in path.split("/") if scope for word in _NUMBERED.sub(r"\1/", scope).split("/"))


def module_text(modules: Sequence[Module], most: int = 2) -> str:
    """The last few, which are enough to find it. "layer1/layer1.0" says no more than its end."""
    names = [module.name for module in modules]
    return "/".join([name for name, after in zip(names, [*names[1:], ""]) if not after.startswith(f"{name}.")][-most:])


def is_mask_name(name: str) -> bool:
    """Only its name tells an integer input that is a mask from one that holds tokens."""
    return "mask" in name.lower()
