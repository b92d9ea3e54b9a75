"""Holds what inference claims about symbolic sizes against what the kernels do at actual ones."""

from itertools import product

import numpy as np
from hypothesis import HealthCheck, settings

from vizopt import ops
from vizopt.ir import dims, dtypes
from vizopt.ir.types import Type, as_shape


class KernelFails(Exception):
    """The op is an error at these sizes, so nothing is claimed of it."""


def seeded(examples):
    """Hypothesis settings that try the same examples on every run."""
    quiet = list(HealthCheck)
    return settings(max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=quiet)


def given_input(*shape, dtype="float32"):
    return ops.Input(declared=Type(dtype, as_shape(shape)))


def assignments(names, sizes=(0, 1, 2, 3, 5)):
    """Every way to give each name one of the sizes."""
    names = sorted(names)
    return [dict(zip(names, chosen)) for chosen in product(sizes, repeat=len(names))]


def holds(claimed, actual, sizes):
    """Is every claim true? None, and a size that inference gave up on, claim nothing."""
    if claimed is None:
        return True
    return len(claimed) == len(actual) and all(
        claim is None or dims.unknowns_in(claim) or dims.substitute(claim, sizes) == value
        for claim, value in zip(claimed, actual)
    )


def computed(term, sizes):
    """The term's value, by the kernels. Asserts that each type on the way describes its value."""
    if term.kind is ops.Input:
        shape = [dims.substitute(dim, sizes) for dim in term.shape]
        return np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtypes.to_numpy(term.dtype))
    arrays = [computed(arg, sizes) for arg in term.args]
    try:
        array = term.kind.compute(arrays, term.params)[getattr(term, "port", 0)]
    except (ValueError, IndexError, ZeroDivisionError) as error:
        raise KernelFails(term) from error
    assert dtypes.from_numpy(array.dtype) == term.dtype, term
    assert holds(term.shape, array.shape, sizes), (term, term.type, sizes, array.shape)
    if term.dtype not in dtypes.FLOATS:
        assert holds(term.type.elements, array.ravel().tolist(), sizes), (term, term.type.elements, sizes)
    return array


def names_in(term):
    own = [dims.symbols_in(dim) for dim in term.shape] if term.kind is ops.Input else []
    return set().union(*own, *map(names_in, term.args))


def successes(term, sizes=(0, 1, 2, 3, 5)):
    """Checks the term at every choice of sizes on which it succeeds, and counts those."""
    count = 0
    for chosen in assignments(names_in(term), sizes):
        try:
            computed(term, chosen)
        except KernelFails:
            continue
        count += 1
    return count
