"""What the worker runs in order to freeze a SavedModel."""

import re
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

v1 = tf.compat.v1


def frozen(function: Any) -> Any:
    return convert_variables_to_constants_v2(function, lower_control_flow=False)


def freeze(folder: str, tags: list[str], key: str, names: list[list[str]] | None) -> tuple[bytes, list[str]]:
    """One signature as a GraphDef, and its outputs. A v1 model comes with the `names` of its inputs and outputs."""
    if names is None:
        model = tf.saved_model.load(folder, tags)  # held, since its functions do not own its variables
        function = frozen(model.signatures[key])
        fetched = _named_outputs(function, sorted(model.signatures[key].structured_outputs))
        return function.graph.as_graph_def(add_shapes=True).SerializeToString(), fetched
    fed, fetched = names
    ends = [name.partition(":")[0] for name in fetched + fed]
    with v1.Session(graph=tf.Graph()) as runtime:
        restored = v1.saved_model.load(runtime, tags, folder)
        graph_def = v1.graph_util.convert_variables_to_constants(runtime, restored.graph_def, ends)
    return graph_def.SerializeToString(), fetched


def _named_outputs(function: Any, keys: list[str]) -> list[str]:
    """Gives each output the signature's name for it, by which clients ask, if a node may bear that name."""
    ends = list(function.outputs)
    with function.graph.as_default():
        for index, key in enumerate(keys if len(keys) == len(ends) else ()):
            if key != ends[index].op.name and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", key):
                ends[index] = tf.identity(ends[index], key)
    return [end.name for end in ends]
