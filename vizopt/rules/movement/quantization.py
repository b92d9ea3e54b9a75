"""Work that the stored integers can do without, or can do themselves."""

import numpy as np

from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Proposal, require
from vizopt.engine.rule import EXACT, rule
from vizopt.engine.value import Value
from vizopt.ir.types import u8
from vizopt.ops import Dequantize, Quantize, Transpose
from vizopt.ops.core.term import Term
from vizopt.rules.helpers.facts import require_unshared
from vizopt.rules.helpers.linear import array_of, require_replaceable

x = symbols("x")


def _same_grid(first: Value, second: Value) -> bool:
    """Have both the same constant scale and zero point? A zero point that is left out is 0."""
    scales, zeros = zip(*[(op.args[1].value, op.args[2].value if op.args[2:] else 0) for op in (first, second)])
    return first.axis == second.axis and all(
        a is not None and b is not None and np.all(np.ravel(a) == np.ravel(b)) for a, b in (scales, zeros)
    )


@rule(Quantize, numerics=EXACT, summary="requantization cancelled")
def cancel_requantization(quantize: Value) -> Proposal:
    """Quantize(Dequantize(x, s, z), s, z) -> x: each number lies on the grid already, so it rounds to the integer
    that it came from. Such pairs meet once the transpose or reshape between them is gone."""
    floats = quantize.args[0]
    if floats.kind is not Dequantize or floats.args[0].dtype != quantize.dtype:
        return None
    require(_same_grid(floats, quantize), "the two have other scales or zero points", floats)
    scale = np.asarray(floats.args[1].value)
    # A runtime may multiply by 1/scale, which must neither overflow nor lose digits.
    is_precise = floats.dtype == "float32" and quantize.dtype in ("int8", "uint8", "int16", "uint16")
    require(
        is_precise and np.all((scale > 1e-30) & (scale < 1e30)), "the floats in between cannot tell all steps apart"
    )
    return floats.args[0]


def _requantized(first: np.floating, second: np.floating) -> Term:
    return Dequantize(Quantize(Dequantize(x, first, np.uint8(8)), second, np.uint8(8)), second, np.uint8(8))


_tenth, _half, _zero = map(np.float32, (0.1, 0.5, 0))
cancel_requantization.example(_requantized(_tenth, _tenth), becomes=Dequantize(x, _tenth, np.uint8(8)), inputs=u8(2, 3))
cancel_requantization.example(_requantized(_tenth, _half), declines="other scales", inputs=u8(2, 3))
cancel_requantization.example(_requantized(_zero, _zero), declines="cannot tell all steps apart", inputs=u8(2, 3))


@rule(Transpose, numerics=EXACT, summary="quantized weights transposed")
def transpose_quantized_weights(transpose: Value) -> Proposal:
    """Transpose(Dequantize(w)) -> Dequantize(wᵀ): the stored integers can be transposed once, now. A scale per
    channel follows its axis."""
    (floats,), perm = transpose.args, transpose.perm
    if floats.kind is not Dequantize or not floats.args[0].is_constant or perm is None:
        return None
    weights, *grid = floats.args
    require_unshared(floats)
    require_replaceable(weights)
    axis = None if floats.axis is None else perm.index(floats.axis % len(perm))
    return floats.op(array_of(weights).transpose(perm).copy(), *grid, axis=axis)


_stored, _scales = np.array([[1, 2], [3, 4], [5, 6]], np.int8), np.array([0.5, 2], np.float32)
_weights = Dequantize(_stored, _scales, axis=1)
transpose_quantized_weights.example(x * _weights.T, becomes=x * Dequantize(_stored.T.copy(), _scales, axis=0))
transpose_quantized_weights.example((x * _weights.T, _weights), declines="needed elsewhere")
