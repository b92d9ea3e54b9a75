"""Turns variables into constants. This alone needs TensorFlow, which has to read the checkpoint."""

import re
from pathlib import Path
from typing import Any

from vizopt.errors import VizoptError
from vizopt.formats.tensorflow import metagraph
from vizopt.formats.tensorflow.nodes import parse_ref

WHAT_FREEZES = "freeze=True is for a SavedModel folder or a concrete function. Load this model without it."


def _tensorflow() -> Any:
    try:
        import tensorflow
    except ImportError as error:
        raise VizoptError("freeze=True needs TensorFlow. Install it with: pip install tensorflow") from error
    return tensorflow


def frozen_function(function: Any) -> Any:
    tf = _tensorflow()
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    try:
        return convert_variables_to_constants_v2(function, lower_control_flow=False)
    except (tf.errors.OpError, LookupError, ValueError) as error:
        raise _refusal(error) from error


def frozen_model(folder: Path, meta: Any, signature: str | None) -> tuple[Any, list[str]]:
    """One signature as a GraphDef, and the names of its outputs."""
    key = metagraph.signature_key(meta, signature)
    if key is None:
        raise VizoptError("This SavedModel has no signature to freeze. Export it again with `signatures=`.")
    tf, tags = _tensorflow(), list(meta.meta_info_def.tags)
    try:
        if meta.HasField("object_graph_def"):
            model = tf.saved_model.load(str(folder), tags)  # held, since its functions do not own its variables
            function = frozen_function(model.signatures[key])
            fetched = _named_outputs(function, sorted(model.signatures[key].structured_outputs))
            return function.graph.as_graph_def(add_shapes=True), fetched
        fetched = metagraph.tensor_names(meta.signature_def[key].outputs)
        ends = [parse_ref(name).node for name in fetched + metagraph.tensor_names(meta.signature_def[key].inputs)]
        v1 = tf.compat.v1
        with v1.Session(graph=tf.Graph()) as runtime:
            restored = v1.saved_model.load(runtime, tags, str(folder))
            return v1.graph_util.convert_variables_to_constants(runtime, restored.graph_def, ends), fetched
    except (tf.errors.OpError, LookupError, OSError, RuntimeError, ValueError) as error:
        raise _refusal(error) from error


def _named_outputs(function: Any, keys: list[str]) -> list[str]:
    """Gives each output the signature's name for it, by which clients ask, if a node may bear that name."""
    ends = list(function.outputs)
    with function.graph.as_default():
        for index, key in enumerate(keys if len(keys) == len(ends) else ()):
            if key != ends[index].op.name and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", key):
                ends[index] = _tensorflow().identity(ends[index], key)
    return [end.name for end in ends]


def _refusal(error: Exception) -> VizoptError:
    return VizoptError(f"TensorFlow cannot freeze this model: {' '.join(str(error).split())[:400]}")
