"""The widget in which to browse the rules' cards."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from itertools import groupby

from vizopt.engine.pipeline import CUSTOM
from vizopt.engine.rule import Example, Rule
from vizopt.errors import VizoptError, counted, suggest
from vizopt.runs.examples import graph_of, near_misses
from vizopt.runs.options import Options, pipeline_of
from vizopt.view.drawing.figures import compose
from vizopt.view.pages.cards import example_figure, examples_of, rule_html
from vizopt.view.pages.slides import Json
from vizopt.view.writers.svg import svg
from vizopt.widgets import markup
from vizopt.widgets.explorer import Explorer, explore
from vizopt.widgets.teaching import board
from vizopt.widgets.teaching.board import NOTICE, Tool, part

STILL_CARDS = 3
"""A saved notebook keeps every card of a gallery this small, and of a larger one only the card on screen."""
SHORTCUTS: dict[str, Json] = {"ArrowUp": {"do": "move", "by": -1}, "ArrowDown": {"do": "move", "by": 1}}


def gallery(*names: str | Rule) -> Gallery:
    """A widget with a card for every rule, or for the named rules and passes. Your own rules may be among them."""
    pipeline = pipeline_of(Options(enable=names))
    known = {each.name: list(each.rules) for each in pipeline.passes} | {rule.name: [rule] for rule in pipeline.rules}
    chosen = [rule for name in names for rule in known[name.name if isinstance(name, Rule) else name]]
    return Gallery({rule: pipeline.pass_of(rule).name for rule in chosen or pipeline.rules})


class Gallery(Tool):
    """Only the card on screen is drawn."""

    def __init__(self, passes: Mapping[Rule, str]) -> None:
        self._passes = passes
        self._rule = next(iter(passes))
        self._opened: Explorer | None = None
        names = list(dict.fromkeys(passes.values()))
        choices = "".join(f"<option>{escape(name)}</option>" for name in names)
        select = f'<select name="pass" aria-label="Pass"><option value="">every pass</option>{choices}</select>'
        filters = board.search_field("Find a rule, an op or a word") + select * (len(names) > 1)
        aside = f'<div class="vz-aside">{filters}{part("rules", "vz-list")}</div>' * (len(passes) > 1)
        skeleton = f'{NOTICE}<div class="vz-split">{aside}{part("card", "vz-grow vz-rule-card")}</div>{part("opened")}'
        super().__init__(skeleton, {"search": "", "pass": ""}, SHORTCUTS)

    def open(self, rule: str | Rule, example: int = 0) -> Explorer:
        """An explorer on one of a rule's examples, with that rule alone turned on."""
        rules, wanted = {each.name: each for each in self._passes}, rule.name if isinstance(rule, Rule) else str(rule)
        if wanted not in rules:
            raise VizoptError(f"This gallery has no rule named {wanted!r}.{suggest(wanted, rules)}")
        rule = rules[wanted]
        examples = examples_of(rule)
        if not isinstance(example, int) or not -len(examples) <= example < len(examples):
            count = counted(len(examples), "example")
            raise VizoptError(f"{rule.name} has {count}, counted from 0, and {example!r} is none of them.")
        graph, reason = graph_of(examples[example]), examples[example].declines
        explorer = explore(graph, only=[rule if self._passes[rule] == CUSTOM else rule.name])
        if declined := [name for name, miss in near_misses(rule, graph) if reason and reason in miss.reason]:
            explorer.select(declined[0])
        elif explorer.run.steps:
            explorer.go(0)
        return explorer

    def close(self) -> None:
        self._embed(None)
        super().close()

    def __repr__(self) -> str:
        return f"<Gallery of {counted(len(self._passes), 'rule')}>"

    def _listed(self) -> list[Rule]:
        wanted, only = self._fields["search"].lower().split(), self._fields["pass"]
        rules = (rule for rule, name in self._passes.items() if only in ("", name))
        return [rule for rule in rules if all(word in _words(rule) for word in wanted)]

    def _act(self, action: Json) -> None:
        listed = self._listed()
        match action:
            case {"do": "choose", "rule": name}:
                self._rule = next(rule for rule in self._passes if rule.name == name)
            case {"do": "move", "by": by} if self._rule in listed:
                self._rule = listed[min(max(listed.index(self._rule) + by, 0), len(listed) - 1)]
            case {"do": "set"} if listed:
                typed = "_".join(self._fields["search"].lower().split())
                self._rule = min(listed, key=lambda rule: (typed != rule.name, typed not in rule.name))
            case {"do": "open", "rule": name, "example": example}:
                self._embed(self.open(name, example))
            case {"do": "close"}:
                self._embed(None)

    def _embed(self, explorer: Explorer | None) -> None:
        """The explorer takes the cards' place, since below them it would open out of sight."""
        self._box.children = [self._board, *([explorer.widget] if explorer else [])]
        if self._opened:
            self._opened.close()
        self._opened = explorer

    def _parts(self) -> dict[str, str]:
        listed, rule = self._listed(), self._rule
        groups = (self._group(name, list(rules)) for name, rules in groupby(listed, self._passes.__getitem__))
        return {
            "rules": "".join(groups),
            "card": _card(rule) if listed else "<p>No rule has all of these words. Try fewer, or every pass.</p>",
            "opened": board.command(f"← Back to {rule.name}", "", "close") if self._opened else "",
        }

    def _group(self, name: str, rules: Sequence[Rule]) -> str:
        items = (
            board.item(
                escape(r.name) + board.badges(["aggressive"] * r.aggressive), r is self._rule, "choose", rule=r.name
            )
            for r in rules
        )
        return f"<h4>{escape(name)} ({len(rules)})</h4>{''.join(items)}"

    def _still(self) -> tuple[Json, Json]:
        shown = list(self._passes) if len(self._passes) <= STILL_CARDS else [self._rule]
        others = ", ".join(rule.name for rule in self._passes if rule not in shown)
        html = "".join(map(rule_html, shown)) + f"<p>Also in this gallery: {escape(others)}.</p>" * bool(others)
        return {"text/html": html, "text/plain": "\n".join(map(repr, shown))}, {}


def _words(rule: Rule) -> str:
    return " ".join([rule.name, rule.equation, rule.explanation, rule.badges, *(k.name for k in rule.kinds)]).lower()


def _card(rule: Rule) -> str:
    examples = examples_of(rule)
    figures = "".join(_figure(rule, index, example) for index, example in enumerate(examples))
    declining = sum(bool(example.declines) for example in examples)  # these come last, often out of sight
    more = markup.quiet(f"It declines in {declining} of the {len(examples)} examples below.") * bool(declining)
    body = f'<div class="vz-figures">{figures}</div>' if figures else markup.quiet("It has no examples to draw.")
    return f"{board.rule_title(rule)}<p>{escape(rule.explanation)} {more}</p>{body}"


def _figure(rule: Rule, index: int, example: Example) -> str:
    try:
        verdict, reason, figure = example_figure(rule, example)
    except VizoptError as error:
        return f"<p><b>An example is broken.</b> {escape(str(error))}</p>"
    drawing, css = compose(figure), "vz-fires" if len(figure.scenes) == 2 else "vz-declines"
    caption = f'<figcaption><b class="{css}">{verdict}</b> {escape(reason)}</figcaption>'
    opener = markup.button("Open in the explorer", "open", rule=rule.name, example=index)
    return f'<figure class="vz-example">{caption}{svg(drawing, None)}{opener}</figure>'
