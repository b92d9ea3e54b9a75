"""What `search` gives: the run to the best graph, and what it saw on the way."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from vizopt.analysis.cost.amounts import amount
from vizopt.engine.history import Snapshot
from vizopt.engine.rewriter import Rewriter
from vizopt.engine.rule import PRUNE, Rule
from vizopt.engine.step import Step
from vizopt.errors import counted
from vizopt.ir.graph import Graph, Scope
from vizopt.runs.run import Run
from vizopt.runs.why import WhyNot
from vizopt.searching.states import State

if TYPE_CHECKING:
    from vizopt.view.plot import Plot


class Measure(NamedTuple):
    """What a search makes small."""

    label: str
    unit: str
    of: Callable[[Graph], Any]


class Visit(NamedTuple):
    """A state that was tried."""

    cost: float
    depth: int
    parent: int | None
    """Its place among the visits."""
    rule: str


class Tree(NamedTuple):
    """The states in the order in which they were found. A path is a list of places among them."""

    visits: Sequence[Visit]
    greedy: Sequence[int]
    winning: Sequence[int]
    label: str
    unit: str
    is_greedy_stuck: bool
    """Otherwise the budget ran out on its way."""
    is_finished: bool

    def text(self, cost: float) -> str:
        return amount(cost, self.unit) if isinstance(cost, int) else f"{cost:.4g}"


@dataclass(frozen=True, eq=False, repr=False)
class Search(Run):
    """The moves to the cheapest graph that a search has found."""

    greedy: Run = field(kw_only=True)
    """The run that always takes the move that saves most, until none saves anything."""
    _tree: Tree = field(kw_only=True)

    @staticmethod
    def of(
        graph: Graph, tried: Sequence[State], exhausted: Set[State], passes: Mapping[Rule, str], measure: Measure
    ) -> Search:
        """Every move was tried from the states that are `exhausted`."""
        best, greedy = min(tried, key=lambda state: (state.cost, state.depth)), _greedy(tried)
        place: dict[State | None, int] = {state: number for number, state in enumerate(tried)}
        visits = [Visit(s.cost, s.depth, place.get(s.parent), s.rule.name if s.rule else "") for s in tried]
        paths = ([place[state] for state in end.path] for end in (greedy, best))
        is_finished, stuck = len(exhausted) == len(tried), Run(graph, *_made(graph, greedy, passes))
        tree = Tree(
            tuple(visits), next(paths), next(paths), measure.label, measure.unit, greedy in exhausted, is_finished
        )
        return Search(graph, *_made(graph, best, passes), greedy=stuck, _tree=tree)

    @property
    def is_finished(self) -> bool:
        """It has tried every graph that its rules can reach, so none of them is cheaper."""
        return self._tree.is_finished

    @property
    def tree(self) -> Plot:
        """A picture of the states that it tried, with the greedy path and the winning one."""
        from vizopt.view.diagrams.search_tree import search_tree

        return search_tree(self._tree, self.verdict)

    @property
    def verdict(self) -> str:
        tree = self._tree
        start, greedy, best = (tree.text(tree.visits[at].cost) for at in (0, tree.greedy[-1], tree.winning[-1]))
        count, assumed = counted(len(tree.visits), "state"), self.before.cost.symbols if tree.unit else ()
        sizes = f", with {', '.join(assumed)} taken as 1" * bool(assumed)
        stuck = f"Greedy stops at {greedy}. " * tree.is_greedy_stuck
        end = (
            f"Finished: it tried all {count}." if self.is_finished else f"Not finished: its budget ended after {count}."
        )
        return f"{tree.label[0].upper()}{tree.label[1:]}: {start} -> {best}{sizes}. {stuck}{end}"

    @property
    def remarks(self) -> list[str]:
        return [self.verdict]

    def why_not(self, node: str, scope: Scope | None = None) -> WhyNot:
        return WhyNot(node, (), "A search takes any move that leads to a cheaper graph. It found none from here.")


def _greedy(tried: Sequence[State]) -> State:
    """The search begins as greedy does, so that path is among its states."""
    children: dict[State | None, list[State]] = {}
    for state in tried:
        children.setdefault(state.parent, []).append(state)
    state = tried[0]
    while (best := min(children.get(state, [state]), key=lambda child: child.cost)).cost < state.cost:
        state = best
    return state


def _made(graph: Graph, end: State, passes: Mapping[Rule, str]) -> tuple[tuple[Step, ...], Snapshot]:
    """The steps to a state. As in any run, dead nodes stay until the last."""
    rewriter = Rewriter(graph, [])
    for state in end.path:
        if state.rule and state.plan:
            rewriter.step(state.rule, passes[state.rule], state.plan.moved_to(rewriter.workspace))
    rewriter.prune(PRUNE.name)
    return tuple(rewriter.steps), rewriter.history.now
