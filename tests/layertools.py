"""Small models of linear layers, optimized and then judged by a real runtime."""

import numpy as np
import runtimes
from graphtools import feed

import vizopt
from vizopt.builder.building import translate
from vizopt.formats.onnx import ONNX
from vizopt.formats.tensorflow import TENSORFLOW


def weights(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def in_onnx(*outputs, opset=18):
    return translate(vizopt.build(*outputs), ONNX.dialect(opset))


def in_tensorflow(*outputs):
    return translate(vizopt.build(*outputs), TENSORFLOW.dialect())


def ops_left(graph, folder=None, **options):
    """The ops of the optimized graph, once it has been shown to be final and to compute the same.

    With a folder, the graph's own runtime is the judge, and without one numpy.
    """
    run = vizopt.optimize(graph, aggressive=True, **options)
    assert run.error is None
    assert not vizopt.optimize(run.after, aggressive=True, **options).steps
    inputs = {name: array - 1 for name, array in feed(graph).items()}
    results = []
    for name, each in (("before", graph), ("after", run.after)):
        if folder is None:
            results.append(each.evaluate(inputs).values())
        else:
            path = folder / (name + (".onnx" if "onnx" in graph.dialect.name.lower() else ".pb"))
            each.save(path)
            results.append(runtimes.run(path, graph.outputs, inputs))
    runtimes.assert_same(*results, atol=1e-4)
    return dict(run.after.ops)
