"""Ops that hand their operand on: first into one neutral form, then out of the graph."""

from vizopt.engine.pattern import symbols
from vizopt.engine.proposal import Edit, Proposal, because, require
from vizopt.engine.rule import EXACT, rule
from vizopt.engine.value import Value
from vizopt.ops import CheckNumerics, Dropout, Forward, Identity, Neg, PreventGradient, Relu, Snapshot, StopGradient

x = symbols("x")


@rule(Identity, numerics=EXACT, summary="Identity made Forward")
def canonicalize_identity(identity: Value) -> Proposal:
    """Identity(x) -> Forward(x): one neutral op stands for every framework's Identity, so later rules need to
    know only that one."""
    return Edit(change={identity: Forward(*identity.args)})


canonicalize_identity.example(-Identity(x), becomes=-Forward(x))


@rule(Forward, numerics=EXACT, summary="Forward bypassed")
def remove_forward(forward: Value) -> Proposal:
    """Forward(x) -> x: its users can read x themselves."""
    (source,) = forward.args
    wide = next((user for user in forward.users if user.node.is_wide), None)
    if wide is None or forward.controls or forward.is_output:
        return source
    forwards = {arg: arg.args[0] for arg in wide.inputs if arg and arg.kind is Forward and not arg.controls}
    note = f"{wide} has so many operands that all its {len(forwards):,} Forwards are bypassed in this one step."
    return Edit(change={wide: wide.reading(forwards)}, replace={forward: source}, note=note)


remove_forward.example(-Forward(x), becomes=-x)
remove_forward.example(Forward(x), declines="is an output")


@rule(Dropout, PreventGradient, Snapshot, StopGradient, numerics=EXACT, summary="training-only {op} removed")
def remove_training_op(op: Value) -> Proposal:
    """StopGradient(x) -> x: at inference it hands x on unchanged, as do Dropout, PreventGradient and Snapshot."""
    return op.args[0]


remove_training_op.example(-StopGradient(x), becomes=-x)


@rule(Forward, numerics=EXACT, summary="output computed in place")
def absorb_output_forward(output: Value) -> Proposal:
    """out = Forward(f(x)) -> out = f(x): an output must keep its name, so the op before it takes that name."""
    if not output.is_output:
        return None
    (source,) = output.args
    require(not source.kind.is_source, f"{source} is an input or a constant, which has to stay as it is", source)
    require(source.kind.is_pure and source.node.ports == 1, f"{source} cannot be renamed", source)
    require(not source.is_output, f"{source} is an output too, and keeps its own name", source)
    require(not output.controls and not source.controls and not source.waiters, "control edges tell the two apart")
    renamed = source.reading({})
    return because(Edit(replace={output: renamed, source: renamed}), f"The output's name moves to {source}.")


absorb_output_forward.example(Forward(Relu(x)), becomes=Relu(x))
absorb_output_forward.example(Forward(x), declines="an input or a constant")
_relu = Relu(x)
absorb_output_forward.example((_relu, Forward(_relu)), declines="an output too")
absorb_output_forward.example(Forward(_relu).after(Neg(x)), declines="control edges")
absorb_output_forward.example(Forward(CheckNumerics(x)), declines="cannot be renamed")
