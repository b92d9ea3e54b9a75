"""Reads the shapes and slices that a student types. Nothing is evaluated."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from typing import Any

from vizopt.errors import ShapeError
from vizopt.ir.types import Shape, as_shape
from vizopt.ops.inference.strided import MASKS
from vizopt.view.diagrams.slicing import BOUNDS, Encoded
from vizopt.view.drawing.text import clip

MOST_AXES = 8
MOST_CHARACTERS = 200
MOST_DIGITS = 10
"""Enough for any 32-bit number."""


def as_text(given: Any) -> str:
    """What to type for a list."""
    return ", ".join(map(str, given)) if isinstance(given, Iterable) and not isinstance(given, str) else str(given)


def read_shape(text: str, name: str) -> Shape:
    """Sizes, names such as `batch`, and `?` or `None`. No text at all is a scalar, and `2 x 3` is `2, 3`."""

    def size(word: str) -> int | str | None:
        if word in ("?", "None"):
            return None
        if re.fullmatch(r"[A-Za-z_]\w{0,15}", word, re.ASCII):
            return word
        if re.fullmatch("[0-9]+", word):
            return _number(word, name)
        raise ShapeError(f"{name}: {clip(word, 20)!r} is not a size. Type sizes or short names, as in: batch, 3, 1")

    return as_shape([size(word) for word in _words(_without_times(text), name)]) or ()


def read_encoded(fields: dict[str, str]) -> Encoded:
    """From the text of begin, end, strides and each mask."""
    begin, end, strides = ([_number(word, name) for word in _words(fields[name], name)] for name in BOUNDS)
    masks = [_number(fields[name].strip() or "0", name) for name in MASKS]
    for name, mask in zip(MASKS, masks):
        if mask < 0:
            raise ShapeError(f"{name}: a mask is 0 or more, with one bit for each entry, as in 5 or 0b101.")
    return Encoded(begin, end, strides, dict(zip(MASKS, masks)))


def read_index(text: str) -> Encoded:
    """Encodes what stands between the brackets of `x[...]` as TensorFlow does. The brackets may be typed too."""
    encoded = Encoded([], [], [], dict.fromkeys(MASKS, 0))
    for position, entry in enumerate(_entries(text)):
        begin, end, stride, masks = _encoded(entry)
        encoded.begin.append(begin)
        encoded.end.append(end)
        encoded.strides.append(stride)
        for mask in masks:
            encoded.masks[mask] |= 1 << position
    return encoded


def _without_times(shape: str) -> str:
    """An `x` is a name unless it stands between two sizes with no comma, as in `n x 3` and `2x3`."""
    spaced = re.sub(r"\b[0-9]+(x[0-9]+)+\b", lambda sizes: sizes[0].replace("x", ","), shape)
    return re.sub(r"×|(?<=[\w?])\s+x\s+(?=[\w?])", ",", spaced)


def _words(text: str, name: str) -> list[str]:
    words = text.strip().strip("[]()").replace(",", " ").split()
    if len(words) > MOST_AXES:
        raise ShapeError(f"{name}: there is room to draw {MOST_AXES} entries, and this has {len(words):,}.")
    return words


def _number(word: str, name: str) -> int:
    if not re.fullmatch("-?[0-9]+|0b[01]+", word):
        raise ShapeError(f"{name}: {clip(word, 20)!r} is not a whole number.")
    if len(word.lstrip("-")) > MOST_DIGITS:
        raise ShapeError(f"{name}: {clip(word, 20)} is too large to draw. Use at most {MOST_DIGITS} digits.")
    return int(word, 2 if word.startswith("0b") else 10)


def unbracketed(index: str) -> str:
    """Without the `x[]` or `[]` around it. A list of numbers keeps its brackets, since `x[[0, 1]]` is not `x[0, 1]`."""
    index = index.strip()
    return index if re.fullmatch(r"\[[-+0-9,\s]*\]", index) else re.sub(r"^x?\[(.*)\]$", r"\1", index).strip()


def _entries(text: str) -> list[ast.expr]:
    if len(text) > MOST_CHARACTERS:
        raise ShapeError(f"This index is too long to draw. Use at most {MOST_CHARACTERS} characters.")
    try:
        tree = ast.parse(f"x[{unbracketed(text) or '()'}]", mode="eval").body
    except (SyntaxError, ValueError):
        tree = None
    if not isinstance(tree, ast.Subscript) or not isinstance(tree.value, ast.Name):
        raise ShapeError("This is not an index yet. Put commas between entries such as 2, 1:, ::-1, None and ...")
    entries = tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]
    if len(entries) > MOST_AXES:
        raise ShapeError(f"There is room to draw {MOST_AXES} entries, and this index has {len(entries)}.")
    return entries


def _encoded(entry: ast.expr) -> tuple[int, int, int, list[str]]:
    """Its begin, end and stride, and the masks in which its bit is set."""
    match entry:
        case ast.Constant(value=None) | ast.Attribute(ast.Name(), "newaxis"):
            return 0, 0, 1, ["new_axis_mask"]
        case ast.Constant(value) if value is ...:
            return 0, 0, 1, ["ellipsis_mask"]
        case ast.Slice(lower, upper, step):
            begin, end, stride = (None if _is_omitted(bound) else _whole(bound) for bound in (lower, upper, step))
            masks = [mask for mask, bound in (("begin_mask", begin), ("end_mask", end)) if bound is None]
            return begin or 0, end or 0, 1 if stride is None else stride, masks
        case ast.List():
            listed = clip(ast.unparse(entry), 20)
            raise ShapeError(f"index: {listed} is not a whole number. A list of positions is a Gather, not a slice.")
    return _whole(entry), _whole(entry) + 1, 1, ["shrink_axis_mask"]


def _is_omitted(bound: ast.expr | None) -> bool:
    return bound is None or (isinstance(bound, ast.Constant) and bound.value is None)


def _whole(tree: Any) -> int:
    return _number(ast.unparse(tree).removeprefix("+"), "index")
