"""A user's function, together with the values that its variables have now.

Python looks a variable up when the function is called, and in a notebook it may by then be something else. An op must
go on meaning what it meant. A frozen function can also be pickled, which a lambda cannot.
"""

from __future__ import annotations

import marshal
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from dis import get_instructions
from functools import cached_property
from hashlib import blake2s
from importlib import import_module
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from vizopt.ir.frozen import Immutable
from vizopt.ops.core.kind import Kind
from vizopt.ops.core.term import Term

_CONTAINERS = (list, tuple, dict)
"""They may hold helpers, which `deepcopy` would not freeze."""


class _Module(NamedTuple):
    name: str


@dataclass(frozen=True, eq=False)
class FrozenFunction(Immutable):
    """Is called like the function."""

    code: bytes
    variables: Mapping[str, Any]
    """The globals that it reads."""
    enclosed: Mapping[str, Any]
    """Those of the functions around it."""
    defaults: tuple[Any, ...]
    keyword_defaults: Mapping[str, Any]

    @cached_property
    def _function(self) -> Callable[..., Any]:
        code, enclosed = marshal.loads(self.code), _with_modules(self.enclosed)
        cells = tuple(CellType(enclosed[name]) if name in enclosed else CellType() for name in code.co_freevars)
        function = FunctionType(code, _with_modules(self.variables), None, self.defaults, cells)
        function.__kwdefaults__ = dict(self.keyword_defaults)
        return function

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._function(*args, **keywords)


def freeze(function: Callable[..., Any], callers: tuple[object, ...] = ()) -> Callable[..., Any]:
    """With the user's helpers that it calls. What is no plain function stays as it is."""
    if not isinstance(function, FunctionType) or function in callers:
        return function

    def kept(value: Any) -> Any:
        if isinstance(value, FunctionType) and (value.__globals__ is function.__globals__ or "<" in value.__qualname__):
            return freeze(value, (*callers, function))
        if isinstance(value, ModuleType):
            return _Module(value.__name__)
        if type(value) in _CONTAINERS:
            return _mapped(kept, value)
        return value if callable(value) or isinstance(value, Term) else deepcopy(value)

    code, known, enclosed = function.__code__, function.__globals__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # it has no value yet
            enclosed[name] = kept(cell.cell_contents)
    variables = {name: kept(known[name]) for name in _globals_in(code) if name in known}
    defaults = deepcopy((function.__defaults__ or (), function.__kwdefaults__ or {}))
    return FrozenFunction(marshal.dumps(code), variables, enclosed, *defaults)


def fingerprint(value: Any) -> Hashable:
    """Equal for two frozen functions only if they surely compute the same."""
    if isinstance(value, FrozenFunction):
        held = value.variables, value.enclosed, value.defaults, value.keyword_defaults
        return marshal.loads(value.code), fingerprint(held)
    if isinstance(value, Mapping | list | tuple):
        return type(value), *map(fingerprint, value.items() if isinstance(value, Mapping) else value)
    if isinstance(value, np.ndarray | np.generic):
        return type(value).__name__, str(value.dtype), value.shape, blake2s(value.tobytes()).digest()
    if isinstance(value, int | float | str | None):
        return repr(value)
    return value if isinstance(value, Kind) else object()


def _globals_in(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_in(inner)


def _mapped(function: Callable[[Any], Any], items: Any) -> Any:
    if isinstance(items, dict):
        return {key: function(item) for key, item in items.items()}
    return type(items)(map(function, items))


def _with_modules(value: Any) -> Any:
    if isinstance(value, _Module):
        return import_module(value.name)
    return _mapped(_with_modules, value) if type(value) in _CONTAINERS else value
