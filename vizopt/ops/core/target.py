"""What rules may know of the runtime that will run their result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """Which sound rewrites would make a model slower there, or would not run.

    The defaults are the cautious answers, which suit a graph that may yet be saved for any runtime. Each runtime's
    `abilities.py` says where it differs.
    """

    broadcast_rank: int | None = 5
    """The most axes that an elementwise op broadcasts."""
    layer_dtypes: tuple[str, ...] = ("float16", "bfloat16", "float32")
    """Those in which an op such as Gelu or LayerNorm is computed at full precision."""
    takes_bias: bool = True
    """A convolution can have a bias among its operands."""
    batches_gemm: bool = False
    """One op multiplies a whole batch of rows by a constant matrix, and adds a bias."""
    fuses_epilogues: bool = True
    """It applies a bias, a residual and an activation within the convolution or matrix product before them."""
    fuses_idioms: bool = True
    """It runs a Gelu or a normalization as one kernel, if that is spelled out in the usual way."""
    fuses_quantization: bool = True
    """It runs an op between a Dequantize and a Quantize on the integers."""
    packs_weights: bool = True
    """It prepares the right operand of a matrix product once, if that is a constant."""
    has_row_product: bool = True
    """It multiplies a single row by a matrix faster than several rows, unless the product has a factor."""
    reduces_blocks: bool = True
    """A reduction is much faster over axes that are neighbours."""
    broadcasts_masks: bool = False
    """Its Attention takes a mask with one row for all the queries."""
    masks_lowest: bool = True
    """Its Attention takes the lowest float in a mask for -inf, and so gives zeros for a row of them."""
