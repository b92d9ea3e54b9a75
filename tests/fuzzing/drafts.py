"""A model under construction, with the inputs on which it is to run."""

from collections import Counter

import ml_dtypes  # noqa: F401  (teaches numpy bfloat16 and float8)
import numpy as np

FLOATS = ("bfloat16", "float16", "float32", "float64")


def is_float(dtype):
    return "float" in np.dtype(dtype).name


class Draft:
    """Each framework adds `const`, `op`, `declare`, `expose`, `infer_dtypes`, `floats` and `serialized`."""

    def __init__(self, feeds, outputs):
        self.feeds, self.outputs = [dict(feed) for feed in feeds], list(outputs)
        self.features, self.counts, self.rng = set(), Counter(), None
        self.stacked = set()
        """The places of the outputs that an ONNX Loop stacks."""

    def fresh(self, stem):
        self.counts[stem] += 1
        return f"{stem}__{self.counts[stem]}"

    def fed(self, arrays, shape=()):
        """A new input, given its value in each feed."""
        name = self.fresh("in")
        for feed, array in zip(self.feeds, arrays, strict=True):
            feed[name] = np.asarray(array)
        self.declare(name, self.feeds[0][name].dtype, shape)
        return name

    def input(self, dtype, shape):
        """A new input with random values. A size of None is symbolic, and is often 0 in the last feed."""
        numbers, arrays = np.random.default_rng(self.rng.getrandbits(32)), []
        for size in (self.rng.choice((2, 3)), self.rng.choice((0, 0, 1, 4)))[: len(self.feeds)]:
            sizes = [size if dim is None else dim for dim in shape]
            values = numbers.standard_normal(sizes) if is_float(dtype) else numbers.integers(-100, 100, sizes)
            arrays.append(np.asarray(values).astype(dtype))
        return self.fed(arrays, shape)

    def choice(self, values, dtype):
        """One of the values: a constant, or an input that differs between the feeds."""
        if self.rng.random() < 0.45:
            return self.const(self.rng.choice(values), dtype)
        return self.fed([np.array(value, dtype) for value in self.rng.sample(values, len(self.feeds))])

    def turns(self, dtype):
        """How often a loop runs, and whether that can be never."""
        if self.rng.random() < 0.6:
            return self.choice((1, 2, 3), dtype), False
        self.features.add("loop of no turns")
        if self.rng.random() < 0.4:
            return self.const(0, dtype), True
        return self.fed([np.array(turns, dtype) for turns in (0, 2)[: len(self.feeds)]]), True

    def segment(self, length):
        """The bounds of a run of nodes. Often all of them, so that whole patterns end up inside."""
        if self.rng.random() < 0.4:
            return 0, length
        start = self.rng.randrange(length)
        return start, self.rng.randint(start + 1, length)
