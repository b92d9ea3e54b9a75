"""The widget that shows equality saturation, round by round."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from numbers import Integral
from typing import Any

from vizopt.errors import VizoptError, brief, counted, printable
from vizopt.formats.files import as_graph
from vizopt.ir.graph import Graph
from vizopt.markup import render
from vizopt.runs.options import Choice
from vizopt.searching.egraph.explanation import Chain, TooLong
from vizopt.searching.egraph.saturation import Saturation
from vizopt.view.content.rounds import changed_part, cost_text, eclasses, new_nodes
from vizopt.view.diagrams.eclasses import egraph_drawing, is_drawable, with_words
from vizopt.view.drawing.marks import Drawing
from vizopt.view.pages.slides import Json
from vizopt.view.writers.svg import svg
from vizopt.widgets.teaching.board import Tool, still

KEY = "A dashed frame is an e-class. Yellow marks what is extracted, + a new e-node, and ~ merged e-classes."


def egraph(
    graph: Any, rules: Iterable[Choice] | Choice, cost: str = "ops", *, rounds: int = 10, nodes: int = 1000
) -> EGraphTool:
    """A widget that grows an e-graph round by round, extracts its cheapest term, and explains why that is equal.

    Args:
        graph: A graph, a term, or anything that `load` takes.
        rules: Equations from `rewrite`, and names of built-in ones or of passes. They are used in both directions.
        cost: "ops" or "flops".
        rounds: Unless it saturates, it stops after so many rounds.
        nodes: Or once it has so many e-nodes.
    """
    return EGraphTool(Saturation(as_graph(graph), rules, cost, rounds, nodes))


class EGraphTool(Tool):
    """It opens on round 0. Its attributes tell of the last round, whichever is on screen."""

    def __init__(self, saturation: Saturation) -> None:
        self._saturation, self._number, self._last = saturation, 0, len(saturation.rounds) - 1
        self._graph = cache(lambda number: saturation.graph(saturation.rounds[number]))
        self._chains = cache(lambda number: saturation.explanation(saturation.rounds[number]))
        shortcuts: dict[str, Json] = {
            **{key: {"do": "move", "by": 1} for key in (" ", "Enter", "ArrowRight", "PageDown")},
            **{key: {"do": "move", "by": -1} for key in ("ArrowLeft", "PageUp")},
            "Home": {"do": "go", "round": 0},
            "End": {"do": "go", "round": self._last},
        }
        super().__init__(render("egraph.skeleton", saturation.left_out), {}, shortcuts)

    @property
    def graph(self) -> Graph:
        """The graph that is extracted in the end."""
        return self._graph(self._last)

    @property
    def explanation(self) -> dict[str, Chain]:
        """For each output, the links from what it was to what is extracted."""
        return dict(self._chains(self._last))

    @property
    def is_saturated(self) -> bool:
        """A round came in which no rule had anything to add."""
        return not self._saturation.limit

    @property
    def sizes(self) -> list[int]:
        """The number of e-nodes at the start, and after each round that changed anything."""
        return [each.classes.node_count for each in self._saturation.rounds]

    def go(self, round: int) -> None:
        """Shows a round. 0 is the start, and -1 the last."""
        if not isinstance(round, Integral) or not -self._last - 1 <= round <= self._last:
            raise VizoptError(f"There is no round {brief(round)}. They go from 0 to {self._last}.")
        with self._calling():
            self._number = int(round) % (self._last + 1)

    def __repr__(self) -> str:
        size, name = self._size(self._last), self._saturation.before.name
        return printable(f"<EGraph {name}: {size}. {self._ending()} {self._result(self._last)}>")

    def _act(self, action: Json) -> None:
        number = action["round"] if action["do"] == "go" else self._number + action["by"]
        self._number = min(max(number, 0), self._last)

    # The words

    def _cost(self, graph: Graph) -> int:
        return getattr(graph.cost.at(), self._saturation.cost)

    def _cost_text(self, graph: Graph) -> str:
        return cost_text(self._cost(graph), self._saturation.cost)

    def _size(self, number: int) -> str:
        classes = self._saturation.rounds[number].classes
        count = len(classes.nodes)
        return f"{counted(classes.node_count, 'e-node')} in {count:,} e-class{'es' * (count != 1)}"

    def _news(self, number: int) -> str:
        if not number:
            return "The graph itself, with each value in an e-class of its own."
        uses = self._saturation.rounds[number].uses.most_common()
        rules = ", ".join(f"{count:,} by {rule.name}" for rule, count in uses)
        added = len(new_nodes(self._saturation, number))
        return f"New equalities: {rules}." + f" They take {counted(added, 'new e-node')}." * bool(added)

    def _ending(self) -> str:
        if self.is_saturated:
            return "Saturated: another round adds nothing."
        return f"Not saturated: it stopped at the limit of {self._saturation.limit}."

    def _cheaper_round(self, number: int) -> int | None:
        """The earlier round with the cheapest graph, if that is cheaper than this round's."""
        costs = [self._cost(self._graph(each)) for each in range(number + 1)]
        return costs.index(min(costs)) if min(costs) < costs[-1] else None

    def _result(self, number: int) -> str:
        extracted, given = self._cost_text(self._graph(number)), self._cost_text(self._saturation.before)
        missed = self._cheaper_round(number)
        aside = "" if missed is None else f", although one of {self._cost_text(self._graph(missed))} is in the e-graph"
        return f"Extracted: a graph of {extracted}{aside}. The original has {given}."

    def _remarks(self, number: int) -> list[str]:
        """Where the cost that extraction goes by is not the real one."""
        saturation, remarks = self._saturation, []
        cost, tree_cost = self._cost(self._graph(number)), saturation.rounds[number].tree_cost
        if tree_cost > cost:
            counts = cost_text(tree_cost, saturation.cost) if tree_cost < 10**15 else "far more"
            remarks.append(f"Extraction pays for a shared value at each use, so it counts {counts} here.")
        elif tree_cost < cost and self._graph(number).ops["Identity"]:
            remarks.append("An output that is only an input under another name still takes an Identity.")
        if (cheapest := self._cheaper_round(number)) is not None:
            is_merged = not cheapest and self._cost(self._graph(0)) < self._cost(saturation.before)
            which = f"that of round {cheapest}" + ": the original, with its duplicates merged" * is_merged
            remarks.append(
                f"The cheaper graph is {which}. It uses some values twice, "
                "and extraction does not see that they are computed only once."
            )
        if saturation.cost == "flops" and (symbols := saturation.before.cost.symbols):
            remarks.append(f"Open sizes count as 1: {', '.join(symbols)}.")
        return remarks

    def _explained(self, number: int) -> tuple[dict[str, Chain], list[str]]:
        """The chains, and the remarks that go with them."""
        try:
            return self._chains(number), self._remarks(number)
        except TooLong as error:
            return {}, [str(error), *self._remarks(number)]

    # The screen

    def _drawing(self, number: int) -> Drawing | None:
        saturation = self._saturation
        return egraph_drawing(eclasses(saturation, number)) if is_drawable(saturation.rounds[number].classes) else None

    def _counts(self, number: int) -> list[tuple[int, int, str]]:
        rounds = enumerate(self._saturation.rounds[: number + 1])
        return [(len(now.classes.nodes), now.classes.node_count, self._cost_text(self._graph(n))) for n, now in rounds]

    def _parts(self) -> dict[str, str]:
        number, starts = self._number, self._saturation.starts
        chains, remarks = self._explained(number)
        shown = [(name, starts[name], [(each, changed_part(each)) for each in chain]) for name, chain in chains.items()]
        return {
            "round": render("egraph.round", f"Round {number} of {self._last}:", self._size(number)),
            "commands": render("egraph.commands", number, self._last),
            "news": render("egraph.news", self._news(number), self._ending() if number == self._last else ""),
            "counts": "" if self._drawing(number) else render("egraph.counts", self._counts(number)),
            "explanation": render("egraph.explanation", self._result(number), remarks, shown),
        }

    def _slide(self) -> Json:
        if (drawing := self._drawing(self._number)) is None:
            return {}
        return {"svg": svg(drawing, None), "width": drawing.width, "height": drawing.height, "captions": [""]}

    def _still(self) -> tuple[Json, Json]:
        """The last round, since a reader without a kernel cannot go there."""
        last = self._last
        (chains, remarks), drawing = self._explained(last), self._drawing(last)
        title = f"Round {last}: {self._size(last)}. {self._ending()}"
        growth = f"Too large to draw. E-nodes by round: {', '.join(map(str, self.sizes))}."
        texts = [f"{printable(name)} = {repr(chain).lstrip()}" for name, chain in chains.items() if chain]
        links = [line for text in texts for line in text.split("\n")]
        lines = [KEY if drawing else growth, self._result(last), *links, *remarks]
        return still(with_words(drawing, title, lines), "\n".join([title, *lines]))
