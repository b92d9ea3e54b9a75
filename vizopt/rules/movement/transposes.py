"""Transposes that undo each other, or can be done as one."""

from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Edit, Proposal, because, require
from vizopt.engine.rule import EXACT, rule
from vizopt.engine.value import Value
from vizopt.ir.types import f32
from vizopt.ops import CheckNumerics, Relu, StopGradient, Transpose
from vizopt.ops.transpose import compose, is_identity

x = symbols("x")
_cube = f32(2, 3, 4)
_turned = x.transpose(1, 2, 0)


def _undoes(second: Value, first: Value) -> bool:
    if first.perm is None or second.perm is None:  # of unknown rank, and reversing all axes
        return first.perm == second.perm
    return is_identity(compose(first.perm, second.perm))


def _perm(transpose: Value) -> object:
    return list(transpose.perm) if transpose.perm is not None else "reversing"


@rule(Transpose, numerics=EXACT, summary="transposes cancelled")
def cancel_transposes(second: Value) -> Proposal:
    """Transpose(Transpose(x, p), p⁻¹) -> x: the second puts every axis back. A Transpose that moves no axis goes
    too."""
    (first,) = second.args
    if second.perm is not None and is_identity(second.perm):
        return because(first, f"{_perm(second)} leaves every axis where it is.")
    if first.kind is not Transpose:
        return None
    require(_undoes(second, first), f"{_perm(second)} does not undo {_perm(first)}", first)
    return because(first.args[0], f"{_perm(second)} undoes {_perm(first)}.")


cancel_transposes.example(Relu(_turned.transpose(2, 0, 1)), becomes=Relu(x), inputs=_cube)
cancel_transposes.example(Relu(x.transpose(0, 1)), becomes=Relu(x))
cancel_transposes.example(Relu(_turned.transpose(1, 2, 0)), declines="does not undo", inputs=_cube)


@rule(Transpose, numerics=EXACT, aggressive=True, summary="transposes cancelled across a chain")
def cancel_transpose_chain(second: Value) -> Proposal:
    """Transpose(chain(Transpose(x, p)), p⁻¹) -> chain(x): ops that only hand their operand on do not care about
    the order of its axes."""
    chain = []
    (first,) = second.args
    while first.kind.passes_through:
        chain.append(first)
        (first,) = first.args
    if not chain or first.kind is not Transpose:
        return None
    require(_undoes(second, first), f"{_perm(second)} does not undo {_perm(first)}", first)
    for link in chain:
        require(not link.is_output, f"{link} is an output, so it must keep its transposed shape", link)
        require(not link.is_shared, f"the chain branches at {link}, whose other users need it transposed", link)
    head, tail = chain[-1], chain[0]
    ops = ", ".join(link.node.op for link in reversed(chain[:4]))
    return Edit(
        change={head: head.reading({first: first.args[0]})},
        replace={second: tail},
        note=f"{_perm(second)} undoes {_perm(first)}, and the chain between them ({ops}) works in any layout.",
    )


_checked = CheckNumerics(_turned)
cancel_transpose_chain.example(
    Relu(StopGradient(_checked).transpose(2, 0, 1)),
    becomes=Relu(StopGradient(CheckNumerics(x))),
    inputs=_cube,
)
cancel_transpose_chain.example(Relu(_checked.transpose(1, 2, 0)), declines="does not undo", inputs=_cube)
cancel_transpose_chain.example((Relu(_checked.transpose(2, 0, 1)), _checked), declines="is an output", inputs=_cube)
cancel_transpose_chain.example((Relu(_checked.transpose(2, 0, 1)), -_checked), declines="branches", inputs=_cube)


@rule(Transpose, numerics=EXACT, summary="transposes composed")
def compose_transposes(second: Value) -> Proposal:
    """Transpose(Transpose(x, p), q) -> Transpose(x, p∘q): two reorderings are one reordering."""
    (first,) = second.args
    if first.kind is not Transpose or None in (first.perm, second.perm) or _undoes(second, first):
        return None
    return second.op(*first.args, perm=compose(first.perm, second.perm))


compose_transposes.example(_turned.transpose(0, 2, 1), becomes=x.transpose(1, 0, 2), inputs=_cube)
