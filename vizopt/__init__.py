"""An optimizer for tensor graphs that you can watch, one rewrite at a time.

The names in `__all__` are the public interface; `docs/api.md` describes them. The modules behind them are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vizopt import ops  # first: terms and kinds refer to each other

# isort: split
from vizopt import examples
from vizopt.engine.builder import build, placeholder
from vizopt.engine.pattern import rewrite, symbols
from vizopt.engine.proposal import require
from vizopt.engine.rule import Rule, rule
from vizopt.engine.run import Run
from vizopt.engine.step import Step
from vizopt.errors import VizoptError
from vizopt.formats.files import load
from vizopt.ir.graph import Graph
from vizopt.ops.broadcast import broadcast
from vizopt.ops.strided import strided_slice
from vizopt.ops.term import constant
from vizopt.optimizer import optimize

if TYPE_CHECKING:
    from vizopt import teach
    from vizopt.check.diff import diff
    from vizopt.widgets.explorer import explore

__all__ = [
    "Graph",
    "Rule",
    "Run",
    "Step",
    "VizoptError",
    "broadcast",
    "build",
    "constant",
    "diff",
    "examples",
    "explore",
    "load",
    "ops",
    "optimize",
    "placeholder",
    "require",
    "rewrite",
    "rule",
    "strided_slice",
    "symbols",
    "teach",
]

_LOADED_ON_USE = {"diff": "vizopt.check.diff", "explore": "vizopt.widgets.explorer"}


def __getattr__(name: str) -> Any:
    if name == "teach":
        return import_module("vizopt.teach")
    if name in _LOADED_ON_USE:
        return getattr(import_module(_LOADED_ON_USE[name]), name)
    raise AttributeError(f"module 'vizopt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
