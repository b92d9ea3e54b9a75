"""How the time of `optimize`, `diff` and `draw` grows on wide graphs: `python tests/benchmarks/wide.py [width]`.

Prints CPU seconds at that width, and their ratio to those at a tenth of it.
"""

import sys
import time

import onnx.parser

import vizopt


def each(line, width):
    return " ".join(line.replace("#", str(i)).replace("@", str(i + 1)) for i in range(width))


def listed(item, width):
    return each(item + ",", width).rstrip(",")


def many_outputs(n):
    body = each("a# = Identity(x0) b# = LeakyRelu<alpha = #.5>(a#) y# = Identity(b#)", n)
    return f"(float[b,4] x0) => ({listed('float[b,4] y#', n)}) {{ {body} }}"


def many_inputs(n):
    body = each("a# = Neg(x#) b# = Neg(a#) y# = Sin(b#)", n)
    return f"({listed('float[b,4] x#', n)}) => ({listed('float[b,4] y#', n)}) {{ {body} }}"


def wide_concat(n):
    body = each("x@ = Sin(x#) a# = Neg(x@) b# = Neg(a#) p# = Identity(b#)", n)
    return f"(float[1] x0) => (float[n] y) {{ {body} y = Concat<axis = 0>({listed('p#', n)}) }}"


def concat_of_constants(n):
    body = each("c# = Constant<value = float[1] {#}>() p# = Neg(c#)", n)
    return f"(float[1] x0) => (float[n] y) {{ {body} y = Concat<axis = 0>(x0, {listed('p#', n)}) }}"


def wide_split(n):
    split = f"{listed('p#', n)} = Split<num_outputs = {n}>(x)"
    body = each("a# = Identity(p#) b# = Mul(a#, x#) x@ = Sin(b#)", n)
    return f"(float[{n}] x, float[1] x0) => (float[1] x{n}) {{ {split} {body} }}"


def split_and_concat(n):
    split, body = f"{listed('p#', n)} = Split<num_outputs = {n}>(x)", each("a# = Identity(p#) b# = Exp(a#)", n)
    return f"(float[{n}] x) => (float[n] y) {{ {split} {body} y = Concat<axis = 0>({listed('b#', n)}) }}"


def wide_sum(n):
    body = each("a# = LeakyRelu<alpha = #.5>(x) b# = Transpose(a#) p# = Transpose(b#)", n)
    return f"(float[2,3] x) => (float[2,3] y) {{ {body} y = Sum({listed('p#', n)}) }}"


def seconds(shape, width):
    graph = vizopt.load(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> g {shape(width)}'))
    times = {}

    def timed(name, work):
        start = time.process_time()
        result = work()
        times[name] = time.process_time() - start
        return result

    run = timed("optimize", lambda: vizopt.optimize(graph, aggressive=True))
    changes = timed("diff", lambda: vizopt.diff(graph, run.after))
    for name, shown in {"graph": graph, "run": run, "step": run.steps[-2], "diff": changes}.items():
        timed(f"draw {name}", lambda shown=shown: shown.draw().svg)
    return times


if __name__ == "__main__":
    width = int(sys.argv[1]) if sys.argv[1:] else 5000
    seconds(wide_sum, 5)
    for shape in (many_outputs, many_inputs, wide_concat, concat_of_constants, wide_split, split_and_concat, wide_sum):
        small, large = seconds(shape, width // 10), seconds(shape, width)
        figures = (f"{name} {large[name]:.2f} s (×{large[name] / small[name]:.0f})" for name in large)
        print(shape.__name__, *figures, sep="; ")
