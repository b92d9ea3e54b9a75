"""Transposes that undo each other, or can be done as one."""

from vizopt.engine.define import rule
from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Edit, Proposal, because, require
from vizopt.engine.rule import EXACT
from vizopt.engine.value import Value
from vizopt.ir.types import f32
from vizopt.ops import CheckNumerics, Relu, StopGradient, Transpose
from vizopt.ops.transpose import Perm, compose, is_identity

x, p, q = symbols("x p q")
_twice = Transpose(Transpose(x, perm=p), perm=q)
_cube = f32(2, 3, 4)
_turned = x.transpose(1, 2, 0)


def _undoes(q: Perm | None, p: Perm | None) -> bool:
    """Of a value of unknown rank, no `perm` means reversing all axes."""
    return p == q if p is None or q is None else is_identity(compose(p, q))


def _text(perm: Perm | None) -> object:
    return "reversing" if perm is None else list(perm)


@rule(_twice, Transpose(x, perm=q), numerics=EXACT, summary="transposes cancelled")
def cancel_transposes(root: Value, x: Value, q: Perm | None, p: Perm | None = None) -> Proposal:
    """If q undoes p, every axis is back where it was. A Transpose that moves no axis goes too."""
    (first,) = root.args
    if first == x:
        require(q is not None and is_identity(q), "it moves some axes, and no Transpose before it moves them back")
        return because(x, f"{_text(q)} leaves every axis where it is.")
    require(_undoes(q, p), f"{_text(q)} does not undo {_text(p)}", first)
    return because(x, f"{_text(q)} undoes {_text(p)}.")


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
    p, q = first.perm, second.perm
    require(_undoes(q, p), f"{_text(q)} does not undo {_text(p)}", first)
    for link in chain:
        require(not link.is_output, f"{link} is an output, so it must keep its transposed shape", link)
        require(not link.is_shared, f"the chain branches at {link}, whose other users need it transposed", link)
    head, tail = chain[-1], chain[0]
    ops = ", ".join(link.node.op for link in reversed(chain[:4]))
    return Edit(
        change={head: head.reading({first: first.args[0]})},
        replace={second: tail},
        note=f"{_text(q)} undoes {_text(p)}, and the chain between them ({ops}) works in any layout.",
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


@rule(_twice, numerics=EXACT, allow_shared=True, summary="transposes composed")
def compose_transposes(root: Value, x: Value, p: Perm, q: Perm) -> Proposal:
    """Two reorderings are one reordering."""
    require(not _undoes(q, p), "the two cancel, which is a case for cancel_transposes")
    require(None not in (p, q), "the rank is not known")
    return root(x, perm=compose(p, q))


compose_transposes.example(_turned.transpose(0, 2, 1), becomes=x.transpose(1, 0, 2), inputs=_cube)

RULES = (cancel_transposes, cancel_transpose_chain, compose_transposes)
