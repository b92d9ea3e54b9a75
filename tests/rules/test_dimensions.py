"""Shape arithmetic as exporters write it, judged by onnxruntime at several sizes."""

import numpy as np
import onnx.parser
import pytest
import runtimes

import vizopt


@pytest.fixture
def ops_left(tmp_path):
    """Optimizes a graph in ONNX's text form, and compares it with the original for each shape of `x`."""

    def check(text, *shapes, opset=18):
        before, after = tmp_path / "before.onnx", tmp_path / "after.onnx"
        onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {text}'), before)
        run = vizopt.optimize(vizopt.load(before))
        assert run.error is None
        run.after.save(after)
        for shape in shapes:
            feed = {"x": np.arange(np.prod(shape), dtype=np.float32).reshape(shape)}
            runtimes.assert_same(*(runtimes.run(path, ["y"], feed) for path in (before, after)))
        return dict(run.after.ops)

    return check


@pytest.mark.parametrize("allowzero", [0, 1])
def test_a_target_that_repeats_two_sizes_becomes_constant(ops_left, allowzero):
    text = f"""g (float[B, S, 6] x) => (float[B, S, 2, 3] y) <int64[2] heads = {{2, 3}}> {{
        leading = Shape<end = 2>(x)
        target = Concat<axis = 0>(leading, heads)
        y = Reshape<allowzero = {allowzero}>(x, target) }}"""
    assert ops_left(text, (2, 5, 6), (0, 5, 6), (3, 0, 6)) == {"Reshape": 1}


def test_no_wildcard_is_put_beside_a_size_that_may_be_zero(ops_left):
    text = """g (float[B, S, 6] x) => (float[B, N, 3] y) <int64[1] two = {2}, int64[1] three = {3}> {
        batch = Shape<end = 1>(x)
        length = Shape<start = 1, end = 2>(x)
        doubled = Mul(length, two)
        target = Concat<axis = 0>(batch, doubled, three)
        y = Reshape<allowzero = 1>(x, target) }"""
    assert ops_left(text, (2, 5, 6), (0, 5, 6))["Concat"] == 1


def test_a_computed_zero_still_copies_its_axis(ops_left):
    text = """g (float[B, S, 4] x) => (float[M, N] y) <int64[1] rest = {-1}, int64[1] eight = {8}> {
        length = Shape<start = 1, end = 2>(x)
        blocks = Div(length, eight)
        target = Concat<axis = 0>(blocks, rest)
        y = Reshape(x, target) }"""
    assert ops_left(text, (2, 5, 4), (2, 16, 4))["Concat"] == 1


def test_a_zero_is_resolved_before_reshapes_merge(ops_left):
    text = """g (float[2, 3, 4] x) => (float[6, 2, 2] y) <int64[2] a = {6, 4}, int64[3] b = {0, 2, -1}> {
        rows = Reshape(x, a)
        y = Reshape(rows, b) }"""
    assert ops_left(text, (2, 3, 4), opset=11) == {"Reshape": 1}


@pytest.mark.parametrize(("stride", "is_reshape"), [("length", True), ("zero", False)])
def test_a_mask_indexed_by_its_own_positions_is_a_reshape(ops_left, stride, is_reshape):
    text = f"""g (float[B, S] x) => (float[B, 1, S] y)
        <int64 zero = {{0}}, int64 one = {{1}}, int64[2] last = {{1, 2}}, int64[1] all = {{-1}}> {{
        shape = Shape(x)
        batch = Gather(shape, zero)
        length = Gather(shape, one)
        rows = Range(zero, batch, one)
        columns = Range(zero, length, one)
        column = Unsqueeze(rows, last)
        offsets = Mul(column, {stride})
        places = Add(offsets, columns)
        flat = Reshape(x, all)
        y = Gather(flat, places) }}"""
    assert (ops_left(text, (2, 5), (1, 1), (3, 1)) == {"Unsqueeze": 1}) == is_reshape


@pytest.mark.parametrize(("order", "is_reshape"), [("rows, columns", True), ("columns, rows", False)])
def test_coordinates_count_only_in_their_own_order(ops_left, order, is_reshape):
    text = f"""g (float[N, N] x) => (float[N, N] y)
        <int64 zero = {{0}}, int64 one = {{1}}, int64[2] a = {{1, 2}}, int64[2] b = {{0, 2}}> {{
        shape = Shape(x)
        size = Gather(shape, zero)
        counting = Range(zero, size, one)
        down = Unsqueeze(counting, a)
        across = Unsqueeze(counting, b)
        both = Max(down, across)
        grid = Shape(both)
        rows = Expand(down, grid)
        columns = Expand(across, grid)
        places = Concat<axis = 2>({order})
        y = GatherND(x, places) }}"""
    assert ("GatherND" not in ops_left(text, (3, 3), (1, 1))) == is_reshape
