"""Most of a transformer treats each token alone. There the tokens of a whole batch can be the rows of one matrix."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from vizopt.engine.define import rule
from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Edit, Proposal, require
from vizopt.engine.value import Value
from vizopt.ir.types import f32, shape_text
from vizopt.ops import Concat, LayerNorm, Relu, Reshape, Shape
from vizopt.ops.core.term import Term, constant
from vizopt.rules.helpers.facts import floats
from vizopt.rules.helpers.simplest_reshape import simplest_reshape
from vizopt.rules.helpers.stream import NORMS, Stream, adds_bias, flat_shape, stream_from, token_operands


@rule(*NORMS, aggressive=True, summary="tokens flattened into rows")
def flatten_tokens(norm: Value) -> Proposal:
    """f(x) -> Reshape(f(Reshape(x, [-1, width]))): norms, dense layers and elementwise ops treat each token alone. If
    some layers get the tokens as the rows of a matrix, all can, and the reshapes between them cancel."""
    if (stream := stream_from(norm)) is None:
        return None
    require(not norm.target.batches_gemm, "in this format one op multiplies a whole batch and adds the bias already")
    require(not any(op.follows_effects for op in stream), "some of its ops come after a side effect or a branch")
    entries = list(dict.fromkeys(arg for op in stream for arg in token_operands(op) if arg not in stream))
    require(
        any(map(_is_made_of_rows, entries)) or any(map(_is_read_as_rows, stream)),
        "no layer works on rows yet, and on long sequences a Gemm is no faster than a MatMul and an Add",
    )
    rows = _as_rows(stream, entries)
    exits = _restored(norm, stream, rows)
    for entry in entries:
        is_chained = entry.kind.reshapes and (entry.args[0] in stream or entry.args[0] in exits)
        require(not is_chained, "nothing but reshapes lies between two of its ops, and those are to go first", entry)

    inside, flat = {op.name for op in stream}, {rows[op] for op in stream}
    freed = [entry for entry in entries if entry.kind.reshapes and not entry.is_needed_outside(inside)]
    reshapes = {old: new for old, new in exits.items() if new not in flat}
    gone, biases = len(freed) + len(exits.keys() - stream), sum(map(adds_bias, stream))
    added = _count_ops([*(rows[entry] for entry in entries), *reshapes.values()], besides=flat)
    require(gone + biases > added, f"it would save no op: {gone + biases} would go, and {added} come")

    old, new = shape_text(norm.shape), shape_text(flat_shape(norm))
    balance = f"{gone} reshapes go, {added} ops come" + f", and {biases} bias Adds can join Gemms" * bool(biases)
    in_place = {op: term for op, term in reshapes.items() if op.is_output or op not in stream}
    note = f"{len(stream)} ops now work on {new}, not {old}: {balance}."
    return Edit(change={op: rows[op] for op in stream} | in_place, replace=exits, note=note)


def _is_made_of_rows(value: Value) -> bool:
    return value.kind.reshapes and value.args[0].shape == flat_shape(value)


def _is_read_as_rows(value: Value) -> bool:
    return any(user.kind.reshapes and user.shape == flat_shape(value) for user in value.users)


def _as_rows(stream: Stream, entries: list[Value]) -> dict[Value, Term]:
    """Each value that it reads or computes, as a matrix."""
    target, rows = cache(lambda width: constant([-1, width], "int64")), dict[Value, Term]()
    for entry in entries:
        source, shape = entry.args[0] if entry.kind.reshapes else entry, flat_shape(entry)
        rows[entry] = source if source.shape == shape else Reshape(source, target(shape[1])).named(entry.name)
    for op in stream:
        axis = {"axis": -1} if op.kind in NORMS else {}
        rows[op] = op(*(rows.get(arg, arg) for arg in op.args), **axis).named(op.name)
    return rows


def _restored(norm: Value, stream: Stream, rows: dict[Value, Term]) -> dict[Value, Term]:
    """What the rest of the graph reads, made from the rows: the reshapes after the stream, or else its own values."""
    tokens, measured = (norm.shape or ())[:-1], _measured(norm, stream)
    sizes = cache(lambda entry: Shape(entry, end=-1))
    target = cache(lambda entry, widths: Concat(sizes(entry), list(widths), axis=0))

    def shaped_like(old: Value, op: Value) -> Term | None:
        new, shape = simplest_reshape(rows[op], old), old.shape or ()
        widths = shape[len(tokens) :]
        if new is None and widths and shape[: len(tokens)] == tokens and all(isinstance(each, int) for each in widths):
            new = Reshape(rows[op], target(measured[op], widths))
        return new if new is None or new is rows[op] else new.named(old.name)

    exits, inside = dict[Value, Any](), {op.name for op in stream}
    for op in stream:
        reshapes = {user: new for user in op.users if user.kind.reshapes and (new := shaped_like(user, op))}
        inside.update(user.name for user in reshapes)
        # The op goes first, so that what then reads its rows is not sent on to its old shape.
        exits |= ({op: shaped_like(op, op)} if op.is_needed_outside(inside) else {}) | reshapes
    return exits


def _measured(norm: Value, stream: Stream) -> dict[Value, Value]:
    """For each op, a value further up that has its tokens: where it can be, the one before the first norm."""
    first, measured = norm, dict[Value, Value]()
    while first in stream:
        first = token_operands(first)[0]
    for op in stream:
        entries = [measured.get(arg, arg) for arg in token_operands(op)]
        measured[op] = first if first in entries else entries[0]
    return measured


def _count_ops(terms: Iterable[Term], besides: set[Term]) -> int:
    """Those that the graph does not have yet."""
    new, queue = set(), list(terms)
    for term in queue:
        if not (isinstance(term, Value) or term.kind.is_source or term in besides or term in new):
            new.add(term)
            queue += term.args
    return len(new)


x = symbols("x")
_tokens = f32(2, 3, 2)


def _dense(rows: Term) -> Term:
    return Relu(rows @ floats([1, 2], [3, 4]))


def _wrapped(tokens: Term) -> Term:
    return _dense(tokens.reshape(-1, 2)).reshape(2, 3, 2)


def _layers(count: int, layer: Callable[[Term], Term], x: Term) -> Term:
    for _ in range(count):
        x = x + layer(LayerNorm(x, floats(1, 2)))
    return x


flatten_tokens.example(
    _layers(2, _wrapped, x), becomes=_layers(2, _dense, x.reshape(-1, 2)).reshape(2, 3, 2), inputs=_tokens
)
flatten_tokens.example(_layers(1, _wrapped, x), declines="would save no op", inputs=_tokens)
flatten_tokens.example(_layers(2, _dense, x), declines="no layer works on rows", inputs=_tokens)

RULES = (flatten_tokens,)
