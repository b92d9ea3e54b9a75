"""What a seed stands for: a core grown from the rules' examples, the structure built around it, feeds and options."""

import os
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from random import Random

import numpy as np
from random_graphs import may_convolve_to_nothing, random_feeds, random_graph, random_options

import vizopt
from fuzzing.drafts import is_float
from vizopt.builder.building import translate
from vizopt.formats.onnx import ONNX
from vizopt.formats.tensorflow import TENSORFLOW

FORMATS = {"onnx": ONNX, "tensorflow": TENSORFLOW}
OPSETS = (7, 8, 9, 10, 11, 12, 13, 13, 14, 15, 16, 17, 18, 18, 19, 20, 21, 21, 22, 23)
NEWEST_OPSET = 24
NARROW = {"float16", "bfloat16", "int8", "uint8", "int16", "uint16"}
_EVERYWHERE = {"function", "If", "clashing names", "loop of no turns", "empty axis", "high rank", "narrow dtype", "NaN"}
FEATURES = {
    "onnx": _EVERYWHERE | {"Loop", "Scan", "old opset", "raised opset"},
    "tensorflow": _EVERYWHERE | {"While", "XLA", "v1 branch", "v1 variable", "resource variable", "in-place op"},
}

_NO_ANSWER_TO_NAN = (
    "MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "TopK", "Cast", "CastLike", "Quantize",
)  # fmt: skip
"""What these make of a NaN depends on the order of the elements, or is undefined."""


class Skip(Exception):
    """This seed gives nothing to compare, and why."""


@dataclass(frozen=True)
class Recipe:
    """A failure shrinks by leaving out layers and by cutting down the core."""

    framework: str
    seed: int
    core: vizopt.Graph
    motifs: tuple
    scopes: tuple
    """Each, like each motif, is a function that changes a draft, with the seed for its choices."""


@dataclass(frozen=True)
class Case:
    framework: str
    model: bytes
    outputs: list
    feeds: list
    options: dict
    features: set
    floats: set
    """The float dtypes that occur in it."""
    is_optimized_twice: bool
    stacked: set


def part(framework, name):
    """Imported on demand, so that one framework is enough."""
    return import_module(f"fuzzing.{framework}_{name}")


def recipe_for(framework, seed):
    core = random_graph(Random(seed), control_edges=framework == "tensorflow")
    if not core:
        raise Skip("the core is ill-typed")
    rng = Random(f"structure {seed}")
    motifs = [motif for motif, chance in part(framework, "motifs").MOTIFS.items() if rng.random() < chance]
    layers = (motifs, part(framework, "scopes").plan(rng, seed))
    return Recipe(framework, seed, core, *(tuple((layer, rng.random()) for layer in each) for each in layers))


def case_for(recipe):
    framework, core, rng = recipe.framework, recipe.core, Random(f"options {recipe.seed}")
    options, has_nan, opsets = random_options(rng), rng.random() < 0.25, [rng.choice(OPSETS), 20]
    data = _spelled(framework, core, opsets)
    if not (feeds := random_feeds(core, recipe.seed)):
        raise Skip("the core is not well defined on any feed")
    if framework == "tensorflow" and os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1":
        # In place of an empty result, oneDNN's convolution gives another shape, or memory that was never set.
        feeds = ([feed for feed in feeds if not may_convolve_to_nothing(core, feed)] * 2)[:2]
        if not feeds:
            raise Skip("oneDNN gets an empty convolution wrong")
    module = part(framework, "draft")
    draft = (module.OnnxDraft if framework == "onnx" else module.TensorFlowDraft)(data, feeds, core.outputs)
    _apply(recipe.motifs, draft)
    draft.infer_dtypes()
    _apply(recipe.scopes, draft)
    if framework == "onnx":
        draft.features |= {"old opset"} if draft.opset < 11 else set()
        if rng.random() < 0.2:
            options["opset"] = rng.randint(draft.opset + 1, NEWEST_OPSET)
            draft.features.add("raised opset")
    feeds = draft.feeds
    if has_nan:
        spared = core.inputs if any(node.kind.name in _NO_ANSWER_TO_NAN for node in core) else ()
        if framework == "tensorflow" and b"Softmax" in draft.serialized():  # oneDNN's makes 0 of a NaN
            spared = feeds[0]
        feeds = [*feeds, {name: x if name in spared else _with_nan(x, rng) for name, x in feeds[0].items()}]
    twice = recipe.seed % 4 == 0
    return Case(
        framework,
        draft.serialized(),
        draft.outputs,
        feeds,
        options,
        draft.features,
        draft.floats(),
        twice,
        draft.stacked,
    )


def features_of(feed):
    arrays = feed.values()
    found = {
        "empty axis": any(not array.size for array in arrays),
        "high rank": any(array.ndim >= 5 for array in arrays),
        "narrow dtype": any(array.dtype.name in NARROW for array in arrays),
        "NaN": any((array != array).any() for array in arrays),
    }
    return {name for name, is_there in found.items() if is_there}


def _spelled(framework, core, opsets):
    format = FORMATS[framework]
    for dialect in map(format.dialect, opsets) if framework == "onnx" else [format.dialect()]:
        with suppress(vizopt.VizoptError):
            return format.serialize(translate(core, dialect))
    raise Skip("the framework cannot spell the core")


def _apply(layers, draft):
    for layer, seed in layers:
        draft.rng = Random(seed)
        if draft.nodes:
            layer(draft)


def _with_nan(array, rng):
    if is_float(array.dtype) and array.size:
        array = array.copy()
        array.flat[rng.randrange(array.size)] = np.nan
    return array
