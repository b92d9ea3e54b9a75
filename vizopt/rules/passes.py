"""The pipeline. A pass runs until it has nothing to do, and then the earliest pass with work goes next."""

from vizopt.engine.pipeline import Pass
from vizopt.engine.rule import PRUNE
from vizopt.engine.value import reads_only_constants
from vizopt.rules.arithmetic import functions, hoisting, identities, logic, products, reductions, sums, unsafe
from vizopt.rules.cleanup import branches, dependencies, duplicates, folding, forwarding, outputs, sequences
from vizopt.rules.layers import attention, convolutions, fusions, matmuls, projections, rotary, tokens, weights
from vizopt.rules.movement import (
    arrangements,
    casts,
    dynamic_shapes,
    gathers,
    quantization,
    reshapes,
    sinking,
    slices,
    static_shapes,
    transposes,
)

PASSES = (
    Pass(
        "canonicalize",
        (forwarding.canonicalize_identity,),
        "Respells ops in the framework-neutral dialect.",
        is_housekeeping=True,
    ),
    Pass(
        "dependencies",
        dependencies.RULES,
        "Removes control edges that order nothing.",
        orders_only=True,
        is_housekeeping=True,
    ),
    Pass("cleanup", forwarding.RULES, "Removes ops that only hand their operand on.", is_housekeeping=True),
    Pass(
        "constants",
        folding.RULES,
        "Computes what does not depend on the inputs.",
        ops_only=True,
        admits=reads_only_constants,
    ),
    Pass("transposes", transposes.RULES, "Cancels and merges transposes."),
    Pass("duplicates", duplicates.RULES, "Computes each value once."),
    Pass(
        "control_flow",
        branches.RULES + sequences.RULES,
        "Takes known branches, inlines calls, unpacks sequences.",
    ),
    Pass(
        "shapes",
        static_shapes.RULES
        + reshapes.RULES
        + slices.RULES
        + gathers.RULES
        + arrangements.RULES
        + casts.RULES
        + quantization.RULES,
        "Works out shapes in advance, and merges ops that only move data.",
        ops_only=True,
    ),
    Pass(
        "sizes",
        dynamic_shapes.RULES,
        "Shortens the arithmetic on sizes that is left.",
        ops_only=True,
        admits=dynamic_shapes.may_hold_sizes,
    ),
    Pass(
        "fusions",
        fusions.RULES + rotary.RULES + attention.RULES,
        "Replaces a spelled-out layer by the one op that the format has for it.",
    ),
    Pass(
        "arithmetic_optimizer",
        hoisting.RULES
        + identities.RULES
        + sums.RULES
        + products.RULES
        + logic.RULES
        + functions.RULES
        + reductions.RULES,
        "Simplifies with algebra.",
    ),
    Pass("layout", sinking.RULES, "Sinks transposes through other ops until they cancel."),
    Pass(
        "weights",
        weights.INTO_CONV + convolutions.RULES + weights.INTO_MATMUL + matmuls.RULES + projections.RULES,
        "Folds scales, biases and pads into weights.",
    ),
    Pass("tokens", tokens.RULES, "Makes the tokens of a batch the rows of one matrix."),
    Pass("unsafe", unsafe.RULES, "Tempting rewrites that change some results. For teaching."),
    Pass("outputs", outputs.RULES, "Removes what only gives an output its name.", is_housekeeping=True),
    Pass("prune", (PRUNE,), "Deletes dead nodes, once the other passes are done.", is_housekeeping=True),
)
