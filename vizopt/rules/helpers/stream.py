"""Finds a stream: connected ops that treat each token alone, as all of a transformer does but its attention.

`tokens` are the sizes that count them, such as (batch, length). The last axis is a token's width.
"""

from collections.abc import Iterable
from graphlib import TopologicalSorter

from vizopt.engine.value import Value
from vizopt.ir import dims
from vizopt.ir.types import Shape
from vizopt.ops import Add, Dequantize, LayerNorm, MatMul, Quantize, RMSNorm
from vizopt.rules.helpers.linear import layer_at

NORMS = (LayerNorm, RMSNorm)

Stream = dict[Value, None]
"""Its ops, producers first."""


def stream_from(norm: Value) -> Stream | None:
    """None unless this is the first norm of a stream. The later ones would only find the same again."""
    tokens = (norm.shape or ())[:-1]
    if len(tokens) < 2 or None in tokens or not _is_per_token(norm, tokens):
        return None
    found, queue = {norm: None}, [norm]
    for op in queue:
        for value in (op, *token_operands(op)):
            news = [near for near in (value, *value.users) if near not in found and _is_per_token(near, tokens)]
            if any(new.kind in NORMS and (new.depth, new.name) < (norm.depth, norm.name) for new in news):
                return None
            found.update(dict.fromkeys(news))
            queue += news
    order = TopologicalSorter({op: [arg for arg in op.args if arg in found] for op in found}).static_order()
    return _trimmed(dict.fromkeys(order))


def token_operands(op: Value) -> list[Value]:
    """Those that are no weights."""
    return [arg for arg in op.args if arg.rank == op.rank]


def flat_shape(value: Value) -> Shape:
    """With a row for each token."""
    *tokens, width = value.shape or ()
    return dims.product(tokens), width


def adds_bias(op: Value) -> bool:
    """Could it and the MatMul before it be one Gemm?"""
    layer = layer_at(op) if op.kind is Add else None
    return bool(layer and layer.op.kind is MatMul and not layer.op.is_shared)


def _holds_tokens(value: Value, tokens: Shape) -> bool:
    shape = value.shape
    return bool(shape and shape[:-1] == tokens and isinstance(shape[-1], int) and shape[-1])


def _is_per_token(op: Value, tokens: Shape) -> bool:
    if not _holds_tokens(op, tokens) or len(op.node.types) != 1:
        return False
    if op.kind is MatMul:
        return bool(layer_at(op)) and not op.transpose_a and _holds_tokens(op.args[0], tokens)
    is_plain = op.kind.elementwise and op.kind.is_pure and op.kind not in (Quantize, Dequantize)
    is_per_row = is_plain or (op.kind in NORMS and op.axis == len(tokens))
    return is_per_row and all(arg.rank in (0, 1) or _holds_tokens(arg, tokens) for arg in op.args)


def _trimmed(stream: Stream) -> Stream:
    """Without the ops at either end that gain nothing from rows, and could only need more reshapes, or larger ones."""

    def in_rows(values: Iterable[Value]) -> int:
        return sum(value in stream or value.kind.reshapes for value in values)

    for op in list(stream):
        if op.kind.elementwise and not in_rows(op.args):
            del stream[op]
    for op in reversed(list(stream)):
        if not in_rows(op.users) and in_rows(op.args) < 2 and not adds_bias(op):
            del stream[op]
    return stream
