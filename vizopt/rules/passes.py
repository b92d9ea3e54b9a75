"""The pipeline. A pass runs until it has nothing to do, and then the earliest pass with work goes next."""

from importlib import import_module

from vizopt.engine.pipeline import Pass
from vizopt.engine.rule import PRUNE, Rule


def rules_in(files: str) -> tuple[Rule, ...]:
    """The rules of these files, in the order in which they are written. So a new rule needs no registering."""
    modules = [
        import_module(
            next(
                f"vizopt.rules.{d}.{file}"
                for d in ["cleanup", "movement", "arithmetic", "layers"]
                if __import__("importlib.util").util.find_spec(f"vizopt.rules.{d}.{file}")
            )
        )
        for file in files.split()
    ]
    return tuple(rule for module in modules for rule in vars(module).values() if isinstance(rule, Rule))


_CANONICALIZE, *_FORWARDING = rules_in("forwarding")

PASSES = (
    Pass("canonicalize", (_CANONICALIZE,), "Respells ops in the neutral dialect."),
    Pass("dependencies", rules_in("dependencies"), "Removes control edges that order nothing.", orders_only=True),
    Pass("cleanup", tuple(_FORWARDING), "Removes ops that only hand their operand on."),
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
        rules_in("static_shapes reshapes slices gathers arrangements casts quantization"),
        "Works out shapes in advance, and merges ops that only move data.",
    ),
    Pass("sizes", rules_in("dynamic_shapes"), "Shortens the arithmetic on sizes that is left."),
    Pass(
        "fusions",
        rules_in("fusions"),
        "Replaces a spelled-out layer by the one op that the format has for it.",
    ),
    Pass(
        "arithmetic_optimizer",
        rules_in("hoisting identities sums products logic functions reductions"),
        "Simplifies with algebra.",
    ),
    Pass("layout", rules_in("sinking"), "Sinks transposes through other ops until they cancel."),
    Pass("weights", rules_in("convolutions matmuls attention"), "Folds scales, biases and pads into weights."),
    Pass("unsafe", rules_in("unsafe"), "Tempting rewrites that change some results. For teaching."),
    Pass("outputs", rules_in("outputs"), "Removes what only gives an output its name."),
    Pass("prune", (PRUNE,), "Deletes dead nodes, once the other passes are done."),
)
