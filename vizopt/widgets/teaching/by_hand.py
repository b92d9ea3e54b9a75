"""The widget in which the reader is the optimizer."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from html import escape
from typing import Any

import ipywidgets

from vizopt.analysis.cost import METRICS, amount
from vizopt.engine.history import History
from vizopt.engine.rule import PRUNE, RAISE_OPSET, Rule
from vizopt.engine.step import Step
from vizopt.errors import VizoptError, counted, suggest
from vizopt.ir.graph import Graph
from vizopt.ir.names import short_name
from vizopt.runs import toggles
from vizopt.runs.moves import Move, Position
from vizopt.runs.options import Choice, Options, pipeline_of
from vizopt.runs.run import Run
from vizopt.view.content.frames import graph_frame, step_frame
from vizopt.view.options import Style
from vizopt.view.pages import slides
from vizopt.view.pages.slides import Json
from vizopt.widgets import markup
from vizopt.widgets.teaching import board
from vizopt.widgets.teaching.board import NOTICE, STAGE, command, part
from vizopt.widgets.teaching.runs import RunTool, run_of

LISTED = 200
"""The search field reaches the other moves."""
SHORTCUTS: dict[str, Json] = {
    "ArrowUp": {"do": "move", "by": -1},
    "ArrowDown": {"do": "move", "by": 1},
    "Enter": {"do": "apply"},
    "u": {"do": "undo"},
}


def by_hand(
    graph: Any,
    *,
    aggressive: bool = False,
    enable: Iterable[Choice] = (),
    disable: Iterable[Choice] = (),
    only: Iterable[Choice] | None = None,
    exact: bool = False,
    opset: int | None = None,
    order: Iterable[str] = (),
) -> ByHand:
    """A widget that lists every rewrite now possible, and lets you apply them one at a time.

    The options are `optimize`'s, and give the pipeline to compare with. You are offered its rules, and also the
    aggressive ones and `prune` unless the options disable them.
    """
    return ByHand(run_of(graph, Options(aggressive, enable, disable, only, exact, opset, order)))  # type: ignore[arg-type]


def take_over(explorer: Any, run: Run) -> None:
    """The by-hand mode of an explorer: until the reader goes back, it hides all else in the explorer's box."""
    if any("vz-instead" in child._dom_classes for child in explorer.children):  # a double click
        return
    hand, back = ByHand(run), ipywidgets.Button(description="← Back to the pipeline's run")
    mode = ipywidgets.VBox([back, hand.widget]).add_class("vz-instead")

    def leave(_: object) -> None:
        explorer.children = [child for child in explorer.children if child is not mode]
        for each in (mode.layout, mode, back.layout, back.style, back, hand):
            each.close()

    back.on_click(leave)
    explorer.children = [*explorer.children, mode]


class ByHand(RunTool):
    def __init__(self, rival: Run) -> None:
        self._rival = rival
        offered = replace(rival.options, aggressive=True, enable=(*rival.options.enable, PRUNE))
        given = tuple(step for step in rival.steps[:1] if step.rule is RAISE_OPSET)
        self._positions = [Position(given[0].after if given else rival.before, pipeline_of(offered), given)]
        self._chosen = 0
        """An index into the moves that are listed."""
        self._start_figures, self._rival_figures = _figures(rival.before), _figures(rival.after)
        search = board.search_field("Find a rule or node") * (len(rival.before) > slides.SMALL)
        skeleton = (
            f'<div class="vz-controls vz-scoreboard">{part("score", "vz-score")}'
            f"{part('standing', 'vz-standing')}</div>"
            f'{NOTICE}<div class="vz-split"><div class="vz-aside">{search}{part("moves", "vz-list")}</div>'
            f'<div class="vz-chosen"><div class="vz-controls">{part("commands", "vz-grow vz-commands")}'
            f"{board.values_switch(rival.before)}</div>{part('preview', 'vz-caption vz-preview')}{STAGE}</div></div>"
        )
        super().__init__(skeleton, {"search": ""}, SHORTCUTS)

    @property
    def moves(self) -> list[Move]:
        """The rewrites that are possible now. Each has a `rule` and a `site`."""
        return list(self._positions[-1].moves)

    @property
    def graph(self) -> Graph:
        """The graph as your moves have left it."""
        return self._positions[-1].graph

    @property
    def run(self) -> Run:
        """Your moves, as a run to draw, check or explore."""
        steps = self._positions[-1].steps
        return replace(self._rival, steps=steps, end=History(self.graph).now, error=None)

    def apply(self, move: Move | Rule | str) -> None:
        """Makes one of `moves`, given as itself or as its site. A rule, or its name, means its first move."""
        self._apply(self._find(move))
        self._show()

    def undo(self) -> None:
        """Takes the last move back."""
        self._undo()
        self._show()

    def __repr__(self) -> str:
        made, possible = counted(len(self._positions) - 1, "move"), len(self.moves)
        return f"<ByHand {self.graph.name}: {counted(self.graph.ops.total(), 'op')} after {made}, {possible} possible>"

    def _find(self, wanted: Move | Rule | str) -> Move:
        name = wanted.site if isinstance(wanted, Move) else wanted.name if isinstance(wanted, Rule) else wanted
        if not isinstance(name, str):
            raise VizoptError(f"`apply` takes one of `moves`, a site or a rule's name, not {wanted!r}.")
        if found := next((move for move in self.moves if name in (move.site, move.rule.name)), None):
            return found
        sites, rules = [move.site for move in self.moves], [rule.name for rule in self._rival.pipeline.rules]
        if (rule := name.partition("@")[0]) not in rules:
            raise VizoptError(f"There is no rule named {rule!r}.{suggest(rule, rules)}")
        possible = f"The moves are: {', '.join(sites[:6])}{', …' * (len(sites) > 6)}" if sites else "No move is left"
        raise VizoptError(f"{name!r} is not possible now. {possible}.")

    def _apply(self, move: Move) -> None:
        self._positions.append(self._positions[-1].after(move))
        self._chosen = 0

    def _undo(self) -> None:
        if len(self._positions) == 1:
            raise VizoptError("There is no move to undo.")
        site = self._positions.pop().steps[-1].site
        self._chosen = next((i for i, move in enumerate(self._listed()) if move.site == site), 0)

    def _listed(self) -> list[Move]:
        wanted = self._fields["search"].lower().split()
        found = [move for move in self.moves if all(word in move.site.lower() for word in wanted)]
        return found[:LISTED] + [move for move in found[LISTED:] if move.rule is PRUNE]

    def _act(self, action: Json) -> None:
        listed = self._listed()
        match action:
            case {"do": "choose", "site": site}:
                self._chosen = next((i for i, move in enumerate(listed) if move.site == site), self._chosen)
            case {"do": "move", "by": by} if 0 <= self._chosen + by < len(listed):
                self._chosen += by
            case {"do": "apply"} if listed:
                self._apply(listed[self._chosen])
            case {"do": "undo"}:
                self._undo()
            case {"do": "restart"}:
                self._positions, self._chosen = self._positions[:1], 0
            case {"do": "set", "name": "search"}:
                self._chosen = 0

    def _preview(self) -> Step | None:
        listed = self._listed()
        return self._positions[-1].after(listed[self._chosen]).steps[-1] if listed else None

    def _parts(self) -> dict[str, str]:
        listed, step, has_moved = self._listed(), self._preview(), len(self._positions) > 1
        count = counted(len(self.moves), "possible move") + f", {len(listed)} listed" * (len(listed) < len(self.moves))
        items = (board.item(_label(move), i == self._chosen, "choose", site=move.site) for i, move in enumerate(listed))
        commands = [
            command("Apply", "Enter", "apply", enabled=bool(listed), main=True),
            command("Undo", "u", "undo", enabled=has_moved),
            command("Start over", "", "restart", enabled=has_moved),
        ]
        if step:
            preview = f"{board.rule_title(step.rule)}<p>{escape(step.explanation)}</p>"
        else:
            preview = f"<p>{'No move has these words in it.' if self.moves else 'No rule applies any more.'}</p>"
        return {
            "score": self._score(),
            "standing": self._standing(),
            "moves": f"<h4>{count}</h4>{''.join(items)}",
            "commands": "".join(commands),
            "preview": preview,
        }

    def _score(self) -> str:
        rows = [
            ("At the start", "", self._start_figures),
            ("<b>You</b>", f"{len(self._positions[-1].steps):,}", _figures(self.graph)),
            ("The pipeline", f"{len(self._rival.steps):,}", self._rival_figures),
        ]
        heads = "".join(f"<th>{head}</th>" for head in ("", "steps", *(label for label, _ in METRICS.values())))
        lines = ("".join(f"<td>{cell}</td>" for cell in (who, steps, *figures)) for who, steps, figures in rows)
        return f"<table>{''.join(f'<tr>{line}</tr>' for line in (heads, *lines))}</table>"

    def _standing(self) -> str:
        behind = self.graph.ops.total() - self._rival.after.ops.total()
        if behind > 0:
            text = f"The pipeline ends with {counted(behind, 'op')} fewer than you have."
        elif behind < 0:
            text = f"You are {counted(-behind, 'op')} ahead of the pipeline."
        else:
            text = "You have as many ops as the pipeline ends with."
        has_dead = any(move.rule is PRUNE for move in self.moves)
        return f"<p>{text}</p>" + f"<p>{markup.quiet('Dead nodes count until you prune them.')}</p>" * has_dead

    def _picture(self, style: Style) -> Json:
        if step := self._preview():
            return slides.frame_slide(step_frame(step, style), "now", "if you apply it")
        return slides.frame_slide(graph_frame(self.graph, style), "now")

    def _still(self) -> tuple[Json, Json]:
        sites = "; ".join(move.site for move in self.moves[:8]) or "none"
        title = f"{counted(len(self.moves), 'possible move')}: {sites}"
        bundle, metadata = self.graph.draw(title=title)._repr_mimebundle_()
        return {"image/png": bundle["image/png"], "text/plain": title}, metadata


def _figures(graph: Graph) -> list[str]:
    cost = graph.cost.at()
    return [amount(getattr(cost, name), unit) for name, (_, unit) in METRICS.items()]


def _label(move: Move) -> str:
    where = [f"at {short_name(move.root)}" if move.root else "all dead nodes"]
    where += [f"in {' > '.join(map(short_name, move.scope))}"] if move.scope else []
    return f"{escape(move.rule.name)}{board.badges(toggles.badges(move.rule))}<br>{markup.quiet(' '.join(where))}"
