"""Comparing and feeding graphs."""

import numpy as np

from vizopt import ops
from vizopt.ir import dims
from vizopt.ir.node import Ref


def structure(graph):
    """What the outputs compute, without the names of inner nodes. A shared node is spelled out once."""
    numbers = {}

    def spelled(name):
        node = graph[name]
        if node.kind is ops.Input:
            return name
        if node.kind is ops.Const:
            tensor = node.params["tensor"]
            values = [f"{v:.4g}" if isinstance(v, float) else v for v in (tensor.array + 0).ravel().tolist()]
            return f"{tensor.dtype}{list(tensor.shape)}{values}"
        if name in numbers:
            return f"#{numbers[name]}"
        numbers[name] = len(numbers)
        parts = [spelled(arg.node) + (f":{arg.port}" if arg.port else "") for arg in node.args]
        parts += [f"{key}={value}" for key, value in sorted(node.params.items())]
        parts += [f"^{spelled(control)}" for control in node.controls]
        return f"{node.kind}({', '.join(parts)})"

    return [spelled(ref.node) for ref in graph.outputs.values()]


def feed(graph, size=2, seed=0):
    """Seeded inputs, with every symbolic dimension of about this size. Numbers are positive, to suit Log and Div."""
    rng, sizes, arrays = np.random.default_rng(seed), {}, {}
    for name in graph.inputs:
        type = graph.type_of(Ref(name))
        for symbol in sorted(symbol for dim in type.shape for symbol in dims.symbols_in(dim)):
            sizes.setdefault(symbol, size + len(sizes))
        shape = [dims.substitute(dim, sizes) for dim in type.shape]
        values = rng.uniform(0.5, 2, shape) if "float" in type.dtype else rng.integers(type.dtype != "bool", 2, shape)
        arrays[name] = np.asarray(values, type.dtype)
    return arrays
