"""The pipeline. A pass runs until it has nothing to do, and then the earliest pass with work goes next."""

from importlib import import_module

from vizopt.engine.rule import PRUNE, Pass, Rule


def rules_in(files: str) -> list[Rule]:
    """The rules of these files, in the order in which they are written. So a new rule needs no registering."""
    modules = [import_module(f"vizopt.rules.{file}") for file in files.split()]
    return [rule for module in modules for rule in vars(module).values() if isinstance(rule, Rule)]


_CANONICALIZE, *_FORWARDING = rules_in("forwarding")

PASSES = (
    Pass("canonicalize", [_CANONICALIZE], "Respells ops in the neutral dialect."),
    Pass("dependencies", rules_in("dependencies"), "Removes control edges that order nothing.", orders_only=True),
    Pass("cleanup", _FORWARDING, "Removes ops that only hand their operand on."),
    Pass("constants", rules_in("folding"), "Computes what does not depend on the inputs."),
    Pass("transposes", rules_in("transposes"), "Cancels and merges transposes."),
    Pass("duplicates", rules_in("duplicates"), "Computes each value once."),
    Pass(
        "control_flow",
        rules_in("branches sequences"),
        "Takes known branches, inlines calls, unpacks sequences.",
    ),
    Pass(
        "shapes",
        rules_in("dimensions reshapes slices lookups arrangements casts quantization"),
        "Works out shapes in advance, and merges ops that only move data.",
    ),
    Pass("sizes", rules_in("sizes"), "Shortens the arithmetic on sizes that is left."),
    Pass(
        "fusions",
        rules_in("fusions"),
        "Replaces a spelled-out layer by the one op that the format has for it.",
    ),
    Pass(
        "arithmetic_optimizer",
        rules_in("hoisting neutral algebra factors logic functions reductions"),
        "Simplifies with algebra.",
    ),
    Pass("layout", rules_in("sinking"), "Sinks transposes through other ops until they cancel."),
    Pass("weights", rules_in("convolutions products attention"), "Folds scales, biases and pads into weights."),
    Pass("unsafe", rules_in("unsafe"), "Tempting rewrites that change some results. For teaching."),
    Pass("outputs", rules_in("outputs"), "Removes what only gives an output its name."),
    Pass("prune", [PRUNE], "Deletes dead nodes, once the other passes are done."),
)
