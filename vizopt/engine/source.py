"""Reads a rule's own Python text, to show it."""

from __future__ import annotations

import ast
import inspect
import linecache
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from textwrap import dedent
from typing import Any, NamedTuple

from vizopt.ops.core.term import Term, formula

_WRAPPERS = {"because": 0, "in_place": 1}
"""Calls that only say more about a proposal, and which of their arguments it is."""


class Location(NamedTuple):
    """Where a rule was defined."""

    module: str
    file: str
    line: int

    @staticmethod
    def of_caller() -> Location:
        """That of whoever called the function that asks."""
        frame = sys._getframe(2)
        return Location(frame.f_globals.get("__name__", ""), frame.f_code.co_filename, frame.f_lineno)


def listing(location: Location) -> str | None:
    """The statement there, followed by the helpers that it names. None if Python did not keep the text."""
    lines = linecache.getlines(location.file)
    try:
        module = ast.parse("".join(lines))
    except SyntaxError:  # a notebook's cell with a magic in it
        return None
    around = [node for node in ast.walk(module) if isinstance(node, ast.stmt) and location.line in _span(node)]
    if not around:
        return None
    statement = min(around, key=lambda node: len(_span(node)))
    names = dict.fromkeys(node.id for node in ast.walk(statement) if isinstance(node, ast.Name))
    return "\n\n\n".join([_text(statement, lines), *_helpers(names, module, lines, location.module, statement)])


def _span(statement: ast.stmt) -> range:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    return range(first, (statement.end_lineno or first) + 1)


def _text(statement: ast.stmt, lines: list[str]) -> str:
    return dedent("".join(lines[number - 1] for number in _span(statement))).rstrip()


def _helpers(
    names: Mapping[str, None], module: ast.Module, lines: list[str], home: str, rule: ast.stmt
) -> Iterator[str]:
    """What the same file defines under these names, and the functions that it takes from the rules' helpers."""
    for statement in module.body:
        targets = statement.targets if isinstance(statement, ast.Assign) else []
        defined = [node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)]
        defined += [statement.name] if isinstance(statement, ast.FunctionDef) else []
        if statement is not rule and any(name in names for name in defined):
            yield _text(statement, lines)
    for name in names:
        helper = getattr(sys.modules.get(home), name, None)
        if inspect.isfunction(helper) and helper.__module__.startswith("vizopt.rules.helpers"):
            yield inspect.getsource(helper).rstrip()


def returned(function: Callable[..., Any], named: Mapping[str, Term]) -> str:
    """What a function returns in the end, as the right side of an equation. `named` are ops of its left side."""
    with suppress(OSError, TypeError, SyntaxError):
        tree = ast.parse(dedent(inspect.getsource(function)))
        returns = [node for node in ast.walk(tree) if isinstance(node, ast.Return) and node.value]
        if returns and (last := max(returns, key=lambda node: node.lineno).value):
            return ast.unparse(_AsEquation(named).visit(last))
    return f"{function.__name__}({', '.join(inspect.signature(function).parameters)})"


class _AsEquation(ast.NodeTransformer):
    """Leaves out the note of a proposal, and spells out the named ops."""

    def __init__(self, named: Mapping[str, Term]) -> None:
        self.named = named

    def visit_Call(self, call: ast.Call) -> Any:
        name = call.func.id if isinstance(call.func, ast.Name) else ""
        if name in _WRAPPERS:
            return self.visit(call.args[_WRAPPERS[name]])
        if name in self.named:
            call.func = ast.Name(self.named[name].kind.name)
        return self.generic_visit(call)

    def visit_Attribute(self, attribute: ast.Attribute) -> Any:
        return attribute if isinstance(attribute.value, ast.Name) else self.generic_visit(attribute)

    def visit_Name(self, name: ast.Name) -> Any:
        is_inner = name.id in self.named and name.id != "root"
        return ast.Name(formula(self.named[name.id]) if is_inner else name.id.lstrip("_"))
