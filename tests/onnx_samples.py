"""onnx's own examples of each op, as models of any opset and dtype in which they are valid."""

import warnings
from functools import cache

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, defs, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases


@cache
def samples():
    """For each op, the models of just that node, with their feeds."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    found = {}
    for case in cases:
        node, *others = case.model.graph.node
        if not (others or node.domain or "_expanded" in case.name):
            arrays = [numpy_helper.to_array(a) if isinstance(a, TensorProto) else a for a in case.data_sets[0][0]]
            arrays = [np.asarray(a) if isinstance(a, np.generic) else a for a in arrays]
            feeds = {info.name: array for info, array in zip(case.model.graph.input, arrays)}
            found.setdefault(node.op_type, []).append((case.model, feeds))
    return found


@cache
def versions():
    """For each op, the opsets from 7 on in which it took a new form."""
    found = {}
    for schema in defs.get_all_schemas_with_history():
        if not schema.domain:
            found.setdefault(schema.name, set()).add(max(schema.since_version, 7))
    return {op: sorted(opsets) for op, opsets in sorted(found.items())}


def at_opset(model, opset):
    """The same nodes under another opset, or None if they are not valid there."""
    copy = ModelProto.FromString(model.SerializeToString())
    copy.opset_import[0].version, copy.ir_version = opset, 10
    for info in copy.graph.output:
        info.ClearField("type")
    try:
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = 10, {"": opset}
        if not any(attribute.HasField("g") for attribute in copy.graph.node[0].attribute):
            onnx.checker.check_node(copy.graph.node[0], context)
        return onnx.shape_inference.infer_shapes(copy, check_type=True, strict_mode=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return None


def retyped(model, feeds, position, dtype):
    """With another dtype for one input of the node, and for the inputs that had the same dtype and allow this one."""
    copy = ModelProto.FromString(model.SerializeToString())
    node = copy.graph.node[0]
    formals = defs.get_schema(node.op_type, copy.opset_import[0].version).inputs
    allowed = {name: formals[min(i, len(formals) - 1)].types for i, name in enumerate(node.input)}
    old, code, feeds = feeds[node.input[position]].dtype, helper.np_dtype_to_tensor_dtype(dtype), dict(feeds)
    name = f"tensor({TensorProto.DataType.Name(code).lower()})"
    for info in copy.graph.input:
        if name in allowed[info.name] and getattr(feeds[info.name], "dtype", None) == old:
            info.type.tensor_type.elem_type = code
            with np.errstate(all="ignore"):
                feeds[info.name] = feeds[info.name].astype(dtype)
    return copy, feeds
