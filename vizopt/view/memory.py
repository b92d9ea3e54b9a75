"""`plot_memory`: the memory that is live along a graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from vizopt.analysis.cost import amount, change
from vizopt.check.sizes import checked_sizes, decoder_lengths
from vizopt.errors import expect
from vizopt.formats.files import as_graph
from vizopt.ir.frozen import EMPTY
from vizopt.runs.run import Run
from vizopt.view.content.memory import Usage, usage_of
from vizopt.view.drawing.memory_plot import memory_plot
from vizopt.view.plot import Plot


def plot_memory(subject: Any, sizes: Mapping[str, int] = EMPTY, /, *, theme: str = "light", **named: int) -> Plot:
    """The memory that is live while each op runs: `plot_memory(run, batch=1, length=512)`.

    Args:
        subject: A run, which is shown before and after. Or a graph, a term or anything that `load` takes.
        sizes: Numbers for the symbolic sizes, in a dict or as keywords. One that is not given counts as 1.
        theme: "light", "dark" or "print".
    """
    expect(sizes, Mapping, "Sizes are given by name, as in plot_memory(run, batch=8)")
    sides = {"Before": subject.before, "After": subject.after} if isinstance(subject, Run) else {"": as_graph(subject)}
    graphs, given = [*sides.values()], {**sizes, **named}
    of_data = {name: given.pop(name) for graph in graphs for name in graph.cost._of_data if name in given}
    given = checked_sizes(graphs[0], given)
    given = (decoder_lengths(graphs[0], given, new=1, past=1) or given) | of_data
    costs = [graph.cost.at({name: n for name, n in given.items() if name in graph.cost.symbols}) for graph in graphs]
    usages = [*map(usage_of, graphs, costs)]
    peaks = change(usages[0].peak, usages[-1].peak, "bytes") if usages[1:] else amount(usages[0].peak, "bytes")
    weights = " -> ".join(dict.fromkeys(amount(cost.weight_bytes, "bytes") for cost in costs))
    notes = [
        *(note[0].upper() + note[1:] for note in dict.fromkeys(note for cost in costs for note in cost.notes)),
        *[f"Weights are not included: {weights}"] * any(cost.parameters for cost in costs),
        "Worked out from shapes, with the ops run from left to right. Dark bars are at the peak",
    ]
    hedge = " at best" * bool(usages[-1].caveat)
    title, panels = f"Peak live memory of {graphs[0].name}: {peaks}{hedge}", [*zip(sides, usages)]
    small_print = ". ".join(notes) + "."
    return Plot(partial(memory_plot, title, panels, small_print), (title, *_words(panels), small_print), theme)


def _words(panels: Sequence[tuple[str, Usage]]) -> Iterator[str]:
    for word, usage in panels:
        yield f"{word}: " * bool(word) + usage.headline
        lines = usage.held and f"live there: {'; '.join(usage.held)}", usage.caveat
        yield from (f"  {line}" for line in lines if line)
