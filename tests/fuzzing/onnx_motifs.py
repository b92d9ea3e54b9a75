"""Small pieces of ONNX models that the rules' examples lack. Each has its own inputs and outputs."""

import numpy as np

from fuzzing import chains, onnx_scopes
from fuzzing.onnx_draft import code


class _Spelling:
    def __init__(self, draft):
        self.draft, self.op, self.const, self.opset = draft, draft.op, draft.const, draft.opset

    def transpose(self, x, perm):
        return self.op("Transpose", x, perm=perm)

    def reshape(self, x, target):
        return self.op("Reshape", x, self.const(target))

    def pad(self, x, pads):
        flat = [pad[side] for side in (0, 1) for pad in pads]
        return self.op("Pad", x, pads=flat) if self.opset < 11 else self.op("Pad", x, self.const(flat))

    def slice(self, x, starts):
        ends = [2**31 - 1] * len(starts)
        if self.opset < 10:
            return self.op("Slice", x, starts=starts, ends=ends)
        return self.op("Slice", x, self.const(starts), self.const(ends))

    def tile(self, x, multiples):
        return self.op("Tile", x, self.const(multiples))

    def concat(self, parts, axis):
        return self.op("Concat", *parts, axis=axis)

    def reduce(self, x, kind, axes, keep):
        return self.draft.with_axes(f"Reduce{kind}", x, axes, 13 if kind == "Sum" else 18, keepdims=int(keep))

    def binary(self, x, kind, number, shape, dtype):
        return self.op(kind, x, self.const(np.full(shape, number), dtype))

    def cast(self, x, dtype):
        return self.op("Cast", x, to=code(dtype))

    def softmax(self, x):
        return self.op("Softmax", x, axis=1)


def chain(draft):
    chains.chain(draft, _Spelling(draft))


def sizes_from_data(draft):
    """Two sizes that only the data decides, and that are unrelated however alike they are named."""
    if draft.opset < 9:
        return

    def hits():
        return draft.op("NonZero", draft.op("Relu", draft.input("float32", [6])))

    outer, start = hits(), len(draft.nodes)
    draft.expose(draft.op("Sub", draft.op("Shape", outer), draft.op("Shape", hits()), dtype="int64"), "int64")
    for scope in draft.rng.choices((onnx_scopes.branch, onnx_scopes.function), k=draft.rng.randint(1, 2)):
        scope(draft, start)


def float8(draft):
    if draft.opset < 19:
        return
    rng, spell = draft.rng, _Spelling(draft)
    draft.model.ir_version = max(draft.model.ir_version, 9)
    x = draft.op("Mul", draft.input("float32", [2, 3]), draft.const(rng.choice((1, 1e5)), "float32"))
    like = spell.cast(x, dtype := rng.choice(("float8_e4m3fn", "float8_e5m2")))
    for saturate in (0, 1):
        if rng.random() < 0.5:
            y = draft.op("CastLike", x, like, saturate=saturate)
        else:
            y = draft.op("Cast", x, to=code(dtype), saturate=saturate)
        if draft.opset >= 21 and rng.random() < 0.5:
            y = spell.transpose(spell.reshape(y, [1, 2, 3]), rng.choice(([1, 0, 2], [2, 1, 0])))
        draft.expose(spell.cast(y, "float32"), "float32")


def padded_window(draft):
    """Padding can be all that makes a window fit."""
    rng, spell = draft.rng, _Spelling(draft)
    x = spell.pad(draft.input("float32", [1, 1, None]), [(0, 0), (0, 0), (1, 1)])
    op = rng.choice(("AveragePool", "MaxPool", "Conv"))
    weights = [draft.const([[[1, 2]]], "float32")] if op == "Conv" else []
    draft.expose(draft.op(op, x, *weights, kernel_shape=[2]), "float32")


def guarded_branch(draft):
    """A branch that would fail on these shapes, which are hidden, and that is never taken."""
    rng = draft.rng
    x = draft.input("float32", [2, 3])
    hidden = draft.op("Reshape", x, draft.op(rng.choice(("Abs", "Identity")), draft.op("Shape", x)))
    weights, branches = draft.const(np.ones((4, 2)), "float32"), {}
    for key, op in (("then_branch", rng.choice(("MatMul", "Add"))), ("else_branch", "Neg")):
        with draft.scope() as nodes:
            result = draft.op(op, *[hidden, weights][: 1 if op == "Neg" else 2], dtype="float32")
        branches[key] = draft.body(nodes, [], [result])
    draft.expose(draft.op("If", draft.fed([False] * len(draft.feeds)), **branches), "float32")


def sequences(draft):
    if draft.opset >= 11:
        x = draft.input("float32", [None, 2])
        for _ in range(2):
            parts = draft.op("SequenceConstruct", x, x)
            draft.expose(draft.op("ConcatFromSequence", parts, axis=0, new_axis=draft.rng.randint(0, 1)), "float32")


def changed_op(draft):
    """An op whose meaning, operands or kernels differ between opsets. On a constant, it is folded."""
    rng, opset, op = draft.rng, draft.opset, draft.op
    dtype, shape = rng.choice(("float32", "float32", "float32", "float16")), [1, 4, 2, 3]
    values = np.random.default_rng(rng.getrandbits(32)).standard_normal(shape)
    x = draft.const(values, dtype) if rng.random() < 0.4 else draft.input(dtype, shape)

    def ramp(size):
        return draft.const(np.arange(1, size + 1), dtype)

    def resized():
        scales, mode = [1.0, 1.0, rng.choice((1.0, 1.5, 2.0)), 2.0], rng.choice(("nearest", "linear"))
        if opset < 9:
            return op("Upsample", x, scales=scales, mode=mode)
        region = [draft.const([], "float32")] if opset > 10 else []
        return op("Upsample" if opset == 9 else "Resize", x, *region, draft.const(scales, "float32"), mode=mode)

    def scattered():
        places, updates = draft.const([[[[1]]]]), draft.const([[[[5]]]], dtype)
        return op("Scatter" if opset < 11 else "ScatterElements", x, places, updates, axis=1)

    def aligned():
        return op("RoiAlign", x, draft.const([[0, 0, 1, 2]], dtype), draft.const([0]))

    makers = [
        (7, lambda: op(rng.choice(("Softmax", "LogSoftmax", "Hardmax")), x, axis=rng.randint(0, 3))),
        (7, lambda: op(rng.choice(("Softmax", "LogSoftmax", "Hardmax")), x)),
        (7, lambda: op("Clip", x, min=0.0, max=0.5) if opset < 11 else op("Clip", x, "", draft.const(0.5, dtype))),
        (7, lambda: op(rng.choice(("GlobalLpPool", "Dropout", "Selu", "Softsign", "Flatten", "LpNormalization")), x)),
        (7, lambda: op(rng.choice(("ReduceL1", "ReduceL2", "ReduceLogSumExp", "ReduceProd")), x)),
        (7, lambda: op(rng.choice(("LpPool", "AveragePool", "MaxPool")), x, kernel_shape=[2, 2], pads=[1, 0, 0, 1])),
        (7, lambda: op("BatchNormalization", x, ramp(4), ramp(4), ramp(4), ramp(4))),
        (7, lambda: op("LRN", x, size=3)),
        (7, resized),
        (9, scattered),
        (9, lambda: op(rng.choice(("MeanVarianceNormalization", "Shrink")), x)),
        (10, aligned),
        (16, lambda: op("GridSample", x, draft.const(values.reshape(1, 4, 3, 2), dtype))),
        (18, lambda: op("GroupNormalization", x, *[ramp(2 if opset < 21 else 4)] * 2, num_groups=2)),
    ]
    draft.expose(rng.choice([make for since, make in makers if since <= opset])(), dtype)


MOTIFS = {
    chain: 0.3, changed_op: 0.12, sizes_from_data: 0.03, float8: 0.05, padded_window: 0.02, guarded_branch: 0.005,
    sequences: 0.02,
}  # fmt: skip
"""How often each is added."""
