"""Turns variables into constants. This alone needs TensorFlow, which has to read the checkpoint."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vizopt.errors import VizoptError
from vizopt.formats.tensorflow import metagraph
from vizopt.formats.tensorflow.protos import GraphDef
from vizopt.worker import Failure, Worker, described

WHAT_FREEZES = "freeze=True is for a SavedModel folder or a concrete function. Load this model without it."
PATIENCE = 3600
"""Seconds. A model's initializers may never end."""
_WORKER = Worker(Path(__file__).with_name("freezing_process.py"))


def _process() -> Any:
    return import_module("vizopt.formats.tensorflow.freezing_process")


def frozen_function(function: Any) -> Any:
    """In this process, where the function's variables live."""
    try:
        return _process().frozen(function)
    except Exception as error:  # TensorFlow's errors share no base
        raise _refusal(error) from error


def frozen_model(folder: Path, meta: Any, signature: str | None) -> tuple[Any, list[str]]:
    """One signature as a GraphDef, and the names of its outputs."""
    key = metagraph.signature_key(meta, signature)
    if key is None:
        raise VizoptError("This SavedModel has no signature to freeze. Export it again with `signatures=`.")
    if find_spec("tensorflow") is None:
        raise VizoptError("freeze=True needs TensorFlow. Install it with: pip install tensorflow")
    ends = meta.signature_def[key]
    names = None if meta.HasField("object_graph_def") else [*map(metagraph.tensor_names, (ends.inputs, ends.outputs))]
    request = str(folder), list(meta.meta_info_def.tags), key, names
    try:
        data, fetched = _WORKER.call("freeze", *request, seconds=PATIENCE)
    except Failure as failure:
        if "Op type not registered" not in str(failure) or "tensorflow" not in sys.modules:
            raise _refusal(failure) from None
        data, fetched = _process().freeze(*request)  # custom ops that the user has loaded exist only in this process
    finally:
        _WORKER.stop()  # it holds the whole model
    return GraphDef.FromString(data), fetched


def _refusal(error: Exception) -> VizoptError:
    return VizoptError(f"TensorFlow cannot freeze this model: {described(error)}")
