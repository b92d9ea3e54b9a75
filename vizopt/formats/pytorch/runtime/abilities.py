"""What rules may know of eager PyTorch, which runs each op by itself."""

from vizopt.ops.core.target import Target

TARGET = Target(
    broadcast_rank=None,
    layer_dtypes=("float16", "bfloat16", "float32", "float64"),
    batches_gemm=True,
    fuses_epilogues=False,
    fuses_idioms=False,
    fuses_quantization=False,
    packs_weights=False,
    has_row_product=False,
    broadcasts_masks=True,
    masks_lowest=False,
)
