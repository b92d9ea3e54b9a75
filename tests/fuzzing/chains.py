"""Chains of everyday ops in any rank and dtype. vizopt cannot be asked to write these: it only writes what it thinks
that a runtime runs, and whether it thinks rightly is the question."""

from math import prod

from fuzzing.drafts import is_float

DTYPES = ["float32"] * 5 + ["float16", "float16", "bfloat16", "float64", "int8", "uint8", "int16", "uint16", "int32"]
DTYPES += ["uint32", "int64", "uint64", "bool"]


def chain(draft, spelling):
    """`spelling` has a method for each op, which takes the operand first."""
    rng = draft.rng
    dtype, rank = rng.choice(DTYPES), rng.choice((1, 2, 3, 4, 5, 6, 6, 7, 7, 8))
    shape = [rng.choice((1, 2, 2, 3) if rank < 6 else (1, 2, 2)) for _ in range(rank)]
    if rng.random() < 0.4:
        shape[rng.randrange(rank)] = None
    x = draft.input(dtype, shape)
    links = rng.sample(_LINKS, rng.randint(1, 3))  # few kinds, so that equal ones meet
    for _ in range(rng.randint(2, 4)):
        if shape and prod(size or 4 for size in shape) < 2000:
            x, shape = rng.choice(links)(spelling, rng, x, list(shape), dtype)
    draft.expose(x, dtype)


def _some_axes(rng, shape):
    return sorted(rng.sample(range(len(shape)), rng.randint(1, min(len(shape), 4))))


def _target(shape):
    return [-1 if size is None else size for size in shape]


def _transposed(spell, rng, x, shape, dtype):
    perm = list(range(len(shape)))
    axes = _some_axes(rng, shape)
    for axis, other in zip(axes, rng.sample(axes, len(axes))):
        perm[axis] = other
    return spell.transpose(x, perm), [shape[axis] for axis in perm]


def _reshaped(spell, rng, x, shape, dtype):
    axis = rng.randrange(len(shape))
    if len(shape) < 8 and rng.random() < 0.5:
        shape.insert(axis, 1)
    else:
        pair = shape[axis : axis + 2]
        shape[axis : axis + 2] = [None if None in pair else prod(pair)]
    return spell.reshape(x, _target(shape)), shape


def _padded(spell, rng, x, shape, dtype):
    axes = _some_axes(rng, shape)
    pads = [rng.choice(((1, 0), (0, 1))) if axis in axes else (0, 0) for axis in range(len(shape))]
    return spell.pad(x, pads), [size and size + sum(pad) for size, pad in zip(shape, pads)]


def _sliced(spell, rng, x, shape, dtype):
    axes = _some_axes(rng, shape)
    starts = [rng.choice((0, 1, -1)) if axis in axes and size != 1 else 0 for axis, size in enumerate(shape)]
    return spell.slice(x, starts), [size and len(range(size)[start:]) for size, start in zip(shape, starts)]


def _tiled(spell, rng, x, shape, dtype):
    axes = _some_axes(rng, shape)[:2]
    multiples = [2 if axis in axes else 1 for axis in range(len(shape))]
    return spell.tile(x, multiples), [size and size * times for size, times in zip(shape, multiples)]


def _joined(spell, rng, x, shape, dtype):
    axis = rng.randrange(len(shape))
    shape[axis] = shape[axis] and 2 * shape[axis]
    return spell.concat([x, x], axis), shape


def _reduced(spell, rng, x, shape, dtype):
    if dtype == "bool":
        return x, shape
    axes, keep = _some_axes(rng, shape), rng.random() < 0.6
    left = [1 if axis in axes else size for axis, size in enumerate(shape) if keep or axis not in axes]
    return spell.reduce(x, rng.choice(("Sum", "Sum", "Max", "Mean")), axes, keep), left


def _combined(spell, rng, x, shape, dtype):
    if dtype == "bool":
        return x, shape
    sizes = [size if size and rng.random() < 0.5 else 1 for size in shape] if rng.random() < 0.5 else []
    kind = rng.choice(("Add", "Sub", "Mul", "Mul", "Div", "Max", "Min"))
    number = rng.choice((1, 2, 3, 6) if kind == "Div" else (0, 0, 1, 2, 3, 6, 100))
    return spell.binary(x, kind, number, sizes, dtype), shape


def _cast_and_back(spell, rng, x, shape, dtype):
    """A float that does not fit an integer has no defined result, so floats stay floats."""
    others = [other for other in DTYPES if is_float(other) == is_float(dtype) or other == "bool"]
    return spell.cast(spell.cast(x, rng.choice(others)), dtype), shape


def _softmax_of_rows(spell, rng, x, shape, dtype):
    if not is_float(dtype) or shape[-1] is None:
        return x, shape
    return spell.reshape(spell.softmax(spell.reshape(x, [-1, shape[-1]])), _target(shape)), shape


_LINKS = [
    _transposed, _reshaped, _padded, _sliced, _tiled, _joined, _reduced, _combined, _combined, _cast_and_back,
    _softmax_of_rows,
]  # fmt: skip
