"""The last Forward before an output. An op that bears an output's name is harder to rewrite, so this comes late."""

from dataclasses import replace

from vizopt.builder.building import build, placeholder
from vizopt.engine.define import rule
from vizopt.engine.proposal import Edit, Proposal, require
from vizopt.engine.rule import EXACT
from vizopt.engine.value import Value
from vizopt.ir.graph import Graph
from vizopt.ir.node import Ref
from vizopt.ops import Forward, Split
from vizopt.ops.core.term import Term


@rule(Forward, numerics=EXACT, summary="output named directly")
def name_output_directly(output: Value) -> Proposal:
    """out = Forward(Split(x)[0]) -> out = Split(x)[0]: where a format names values and not nodes, any op can give
    one of its results an output's name."""
    (source,) = output.args
    if not output.is_output or source.kind.is_source or (source.kind.is_pure and source.node.ports == 1):
        return None
    require(not output.controls and not output.waiters, "control edges tell the two apart")
    return Edit(outputs={output: source}, note=f"That result is now the output {output} itself.")


_parts = Split(placeholder("x", [2, 3]), axis=0, count=2).named("split")


def _with_output(name: str, **outputs: Term) -> Graph:
    """For the examples: the first part itself is an output, too."""
    graph = build(**outputs)
    return replace(graph, outputs={name: Ref("split"), **graph.outputs})


_first, _second = Forward(_parts), -_parts.output(1)
name_output_directly.example(lambda: build(a=_first, b=_second), becomes=lambda: _with_output("a", b=_second))
name_output_directly.example(lambda: _with_output("a", b=_first), declines="is an output too")
name_output_directly.example(lambda: build(a=_first.after(_second)), declines="control edges")

RULES = (name_output_directly,)
