"""TensorFlow's GraphDef, MetaGraph and SavedModel, read and written without TensorFlow."""

from vizopt.formats.tensorflow.loading import load
from vizopt.formats.tensorflow.meaning import TensorFlow
from vizopt.formats.tensorflow.saving import check_target, save, serialize
from vizopt.ops.dialect import Dialect

__all__ = ["check_target", "dialect", "load", "save", "serialize"]


def dialect() -> Dialect:
    """For a graph that did not come from a TensorFlow model."""
    return TensorFlow()
