"""Small pieces of TensorFlow graphs that the rules' examples lack. Each has its own inputs and outputs."""

import numpy as np
import tensorflow as tf

from fuzzing import chains
from fuzzing.tensorflow_draft import shape_of

_BINARY = {"Add": "AddV2", "Max": "Maximum", "Min": "Minimum"}


class _Spelling:
    def __init__(self, draft):
        self.draft, self.op, self.const = draft, draft.op, draft.const

    def transpose(self, x, perm):
        return self.op("Transpose", x, self.const(perm))

    def reshape(self, x, target):
        return self.op("Reshape", x, self.const(target))

    def pad(self, x, pads):
        return self.op("Pad", x, self.const(pads))

    def slice(self, x, starts):
        bounds = starts, [0] * len(starts), [1] * len(starts)
        return self.op("StridedSlice", x, *map(self.const, bounds), end_mask=2 ** len(starts) - 1)

    def tile(self, x, multiples):
        return self.op("Tile", x, self.const(multiples))

    def concat(self, parts, axis):
        return self.op("ConcatV2", *parts, self.const(axis), N=len(parts), Tidx=tf.int32)

    def reduce(self, x, kind, axes, keep):
        return self.op(kind, x, self.const(axes), keep_dims=keep)

    def binary(self, x, kind, number, shape, dtype):
        op = "RealDiv" if kind == "Div" and "float" in dtype else _BINARY.get(kind, kind)
        return self.op(op, x, self.const(np.full(shape, number), dtype))

    def cast(self, x, dtype):
        return self.op("Cast", x, DstT=tf.as_dtype(dtype))

    def softmax(self, x):
        return self.op("Softmax", x)


def chain(draft):
    chains.chain(draft, _Spelling(draft))


def dense_layer(draft):
    """What TensorFlow fuses at its default settings."""
    rng, numbers = draft.rng, np.random.default_rng(draft.rng.getrandbits(32))
    dtype = rng.choice(("float32", "float32", "float32", "bfloat16", "float16"))
    x = draft.op("MatMul", draft.input(dtype, [None, 3]), draft.const(numbers.standard_normal((3, 2)), dtype))
    x = draft.op(rng.choice(("BiasAdd", "AddV2")), x, draft.const(numbers.standard_normal(2), dtype))
    floor = draft.const(0, dtype) if rng.random() < 0.7 else draft.op("Mul", x, draft.const(0.25, dtype))
    x = draft.op("Maximum", x, floor)
    draft.expose(draft.op("Minimum", x, draft.const(6, dtype)) if rng.random() < 0.3 else x)


def long_sum(draft):
    """Of constants, in a dtype that runs out of digits on the way."""
    dtype = draft.rng.choice(("float16", "bfloat16", "int8"))
    ones = draft.op("Fill", draft.const([draft.rng.choice((300, 5000))]), draft.const(1, dtype))
    sums = _Spelling(draft).slice(draft.op("Cumsum", ones, draft.const(0)), [-1])
    draft.expose(draft.op("AddV2", draft.input(dtype, [1]), sums))


def _copies(draft):
    """Ops that give a matrix's value in new memory."""
    op, const = draft.op, draft.const
    return [
        lambda x, after=(): op("AddV2", x, const(0, "float32"), after=after),
        lambda x, after=(): op("Mul", x, const(1, "float32"), after=after),
        lambda x, after=(): op("Snapshot", x, after=after),
        lambda x, after=(): op("DeepCopy", x, after=after),
        lambda x, after=(): op("Neg", op("Neg", x, after=after)),
        lambda x, after=(): op("Transpose", op("Transpose", x, const([1, 0]), after=after), const([1, 0])),
        lambda x, after=(): op("Cast", op("Cast", x, DstT=tf.float64, after=after), DstT=tf.float32),
        lambda x, after=(): op("Exp", x, after=after),
    ]


def _aliases(draft):
    """Ops that give the same memory."""
    return [
        lambda x, after=(): draft.op("Identity", x, after=after),
        lambda x, after=(): draft.op("StopGradient", x, after=after),
        lambda x, after=(): draft.op("Reshape", x, draft.const([2, 3]), after=after),
    ]


def variable(draft):
    """It is read before and after an update. Control edges order every read, so there is no race."""
    rng, op = draft.rng, draft.op
    start = op("Abs", draft.input("float32", [2, 3]))
    step = draft.const(np.full((2, 3), 10), "float32")
    if rng.random() < 0.8:
        draft.features.add("v1 variable")
        state = op("Assign", op("VariableV2", dtype=tf.float32, shape=shape_of([2, 3])), start)
        read = rng.choice(_aliases(draft))(state) if rng.random() < 0.7 else state
        look = rng.choice(_copies(draft) + _aliases(draft))
        before = look(read)
        update = op(rng.choice(("AssignAdd", "AssignSub")), state, step, after=[before])
        later = look(read, [update])
    else:
        draft.features.add("resource variable")
        name = draft.fresh("variable")
        handle = op("VarHandleOp", dtype=tf.float32, shape=shape_of([2, 3]), shared_name=name)
        before = op("ReadVariableOp", handle, dtype=tf.float32, after=[op("AssignVariableOp", handle, start)])
        update = op("AssignAddVariableOp", handle, step, after=[before])
        later = op("ReadVariableOp", handle, dtype=tf.float32, after=[update])
    draft.expose(op("Square", before, after=[update]))
    draft.expose(op("Square", later))


def in_place(draft):
    """One of two equal values is overwritten."""
    rng, op = draft.rng, draft.op
    x, copy = op("Abs", draft.input("float32", [2, 3])), rng.choice(_copies(draft))
    target, twin = copy(x), copy(x)
    row = draft.const([[9, 9, 9]], "float32")
    written = op(rng.choice(("InplaceAdd", "InplaceSub", "InplaceUpdate")), target, draft.const([0]), row, after=[twin])
    draft.expose(op("Sub", written, rng.choice((twin, x))))
    draft.expose(op("Square", x, after=[written]))
    draft.features.add("in-place op")


def fetched_middle(draft):
    """An output that is no Identity, or that others read too, which TensorFlow's optimizer must then preserve."""
    skipped = ("Const", "Placeholder", "NoOp")
    if middles := [n.name for n in draft.nodes if n.op not in skipped and n.name not in draft.outputs]:
        draft.outputs.append(draft.rng.choice(middles))


MOTIFS = {fetched_middle: 0.08, chain: 0.3, dense_layer: 0.05, long_sum: 0.005}
"""How often each is added."""
STATEFUL = {variable: 0.07, in_place: 0.03}
"""These come after the scopes, since a reference to a variable cannot cross into a function."""
