"""The table of what onnxruntime runs, against the installed one."""

from functools import cache

import numpy as np
import onnxruntime
import pytest
from onnx_models import parse, run
from onnx_samples import at_opset, retyped, samples, versions
from onnxruntime.capi._pybind_state import get_all_opkernel_def

from vizopt.formats.onnx import schemas
from vizopt.formats.onnx.runtime.abilities import NEWEST_OPSET, data_position, is_implemented, is_runnable
from vizopt.formats.onnx.types import SCHEMA_NAMES
from vizopt.ir import dtypes

FEEDABLE = sorted(dtypes.PLAIN - {"bfloat16"})


def failure(model, feeds):
    try:
        run(model, feeds)
    except Exception as error:  # its errors share no base
        return str(error)
    return None


@cache
def newest_loaded():
    models = {opset: parse("g (float x) => (float y) { y = Relu (x) }", opset) for opset in range(20, 40)}
    return max(opset for opset, model in models.items() if not failure(model, {"x": np.zeros((), "f")}))


def op_versions():
    """A function body is expanded in the model's opset, so it may run in one opset and not in the next."""
    newest = min(newest_loaded(), NEWEST_OPSET)
    return [
        (op, opset)
        for op, opsets in versions().items()
        for opset in range(opsets[0], newest + 1)
        if opset in opsets or (has_body(op, opset) and not registered(op, opset))
    ]


@cache
def kernels():
    found = {}
    for kernel in get_all_opkernel_def():
        if not kernel.domain and kernel.provider == "CPUExecutionProvider":
            found.setdefault(kernel.op_name, []).append((*kernel.version_range, kernel.type_constraints))
    return found


def registered(op, opset):
    """The dtypes with a kernel. One whose range of versions is open serves only the first of them."""
    schema = schemas.schema(op, opset)
    formal = (schema.inputs or schema.outputs)[data_position(op)]
    names = {
        name
        for low, high, constraints in kernels().get(op, ())
        if low == schema.since_version or low < schema.since_version <= high < 1000
        for name in constraints.get(formal.type_str, formal.types)
    }
    return {dtype for dtype, name in SCHEMA_NAMES.items() if name in names and name in formal.types}


def has_body(op, opset):
    schema = schemas.schema(op, opset)
    return schema.has_function or schema.has_context_dependent_function


def claimed(op, opset):
    return {dtype for dtype in SCHEMA_NAMES if is_runnable(op, opset, dtype)}


def test_the_newest_opset_is_that_of_the_newest_runtime():
    release = tuple(map(int, onnxruntime.__version__.split(".")[:2]))
    assert (newest_loaded() >= NEWEST_OPSET) == (release >= (1, 32))


def test_what_is_called_runnable_has_a_kernel_or_a_function_body():
    missing = {
        (op, opset): lacking
        for op, opset in op_versions()
        if op != "Constant" and (registered(op, opset) or not has_body(op, opset))
        if (lacking := claimed(op, opset) - registered(op, opset) - {"float16"})
    }
    assert missing == {}


def test_what_has_a_kernel_is_called_runnable():
    newer = {"Where", "Pad", "BitShift"}  # 1.30 has fewer kernels for these
    unfinished = {"GRU", "LSTM"}  # their float64 kernels only raise an error
    forgotten = {
        (op, opset): unclaimed
        for op, opset in op_versions()
        if op not in newer | unfinished and opset <= 26
        if (unclaimed := registered(op, opset) - claimed(op, opset))
    }
    assert forgotten == {}


def trials(op, opset, dtype):
    """How the first few of onnx's examples fare with this dtype. None is a success."""
    position, count = data_position(op), 0
    for model, feeds in samples().get(op, ()):
        inputs = model.graph.node[0].input
        data = feeds.get(inputs[position]) if inputs else None
        if isinstance(data, np.ndarray) and data.dtype != object and count < 12:
            model, feeds = retyped(model, feeds, position, np.dtype(dtype))
            if valid := at_opset(model, opset):
                count += 1
                yield failure(valid, feeds)


def test_what_is_called_runnable_runs():
    tried, failed = 0, {}
    for op, opset in op_versions():
        for dtype in sorted(claimed(op, opset).intersection(FEEDABLE)):
            errors = []
            for error in trials(op, opset, dtype):
                if not error:
                    tried += 1
                    break
                errors.append(error)
            else:
                if errors:
                    failed[op, opset, dtype] = errors[0][-70:]
    assert not failed, str(failed)
    assert tried > 1500


def test_what_is_called_unimplemented_does_not_run():
    missing = [(op, opset) for op, opset in op_versions() if not is_implemented(op, opset)]
    assert len(missing) > 10
    assert [(op, opset) for op, opset in missing if registered(op, opset)] == []
    assert [(op, opset) for op, opset in missing if not all(trials(op, opset, "float32"))] == []


@pytest.mark.parametrize(
    ("op", "opset", "dtype", "expected"),
    [
        ("Unsqueeze", 21, "float8_e4m3fn", False),
        ("Reshape", 19, "float8_e4m3fn", False),
        ("Reshape", 21, "float8_e4m3fn", True),
        ("Identity", 13, "sequence", False),
        ("Identity", 14, "sequence", True),
        ("RandomNormalLike", 21, "float32", True),
        ("RandomNormalLike", 22, "float32", False),
        ("Where", 18, "int8", False),
        ("Transpose", 18, None, True),
        ("Erf", 18, None, False),
        ("Gelu", 19, "float32", False),
    ],
)
def test_the_answer_depends_on_the_version_and_the_dtype(op, opset, dtype, expected):
    assert is_runnable(op, opset, dtype) is expected
