"""A checkbox for each pass and rule. Those that have nothing to do with this graph are folded away."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from html import escape
from typing import NamedTuple

import ipywidgets as w

from vizopt.engine.pipeline import CUSTOM
from vizopt.engine.rule import UNSAFE, Rule
from vizopt.ir.names import short_name
from vizopt.runs import toggles
from vizopt.runs.options import Options, pipeline_of
from vizopt.view.pages import slides
from vizopt.widgets.session import Survey

FLAGS = {
    "aggressive": ("all aggressive rules", "Also run the rules that cancel and move transposes across other ops."),
    "exact": ("exact rules only", "Leave out the rules that may change how floats round."),
}


class Row(NamedTuple):
    name: str
    """Of a pass, a rule, a site or a flag."""
    is_on: bool
    html: str
    tooltip: str


class Sidebar:
    """Widgets are made only for the rows that show, since each costs a message and some milliseconds."""

    def __init__(self, toggle: Callable[[str, bool], None], reorder: Callable[[], None]) -> None:
        self._toggle = toggle
        self._boxes: dict[str, w.Checkbox] = {}
        self._active: set[Rule] = set()
        """A rule stays in sight once it has mattered, so that no box vanishes under the pointer."""
        self._is_unfolded = self._is_updating = False
        self._shared = {"layout": w.Layout(), "style": w.widget_bool.CheckboxStyle()}
        self._fold = w.Button()
        self._fold.on_click(self._unfold)
        self._reorder = w.Button(description="reorder passes")
        self._reorder.on_click(lambda _: reorder())
        self.widget = w.VBox().add_class("vz-sidebar")

    def show(self, survey: Survey, options: Options) -> None:
        """The ticks follow `options`, which may be ahead of the run that the counts come from."""
        self._shown = survey, options
        rows = list(self._rows(survey, options))
        old, self._boxes = self._boxes, {}
        self._is_updating = True
        try:
            for row in rows:
                box = self._boxes[row.name] = old.pop(row.name, None) or self._checkbox(row)
                with box.hold_sync():
                    box.value, box.description = row.is_on, row.html
        finally:
            self._is_updating = False
        idle = len(set(survey.run.pipeline.rules) - self._active)
        self._fold.description = "hide idle rules" if self._is_unfolded else f"show {idle} idle rules"
        self._fold.tooltip = "The rules that do not apply to this graph"
        self.widget.children = [*self._boxes.values(), self._fold, self._reorder]
        for box in old.values():
            box.close()

    def _checkbox(self, row: Row) -> w.Checkbox:
        looks = {"description": row.html, "description_allow_html": True, "tooltip": row.tooltip, "indent": False}
        box = w.Checkbox(row.is_on, **looks, **self._shared)
        box.observe(lambda change: self._is_updating or self._toggle(row.name, change.new), "value")
        return box

    def _unfold(self, _: object) -> None:
        self._is_unfolded = not self._is_unfolded
        self.show(*self._shown)

    def _rows(self, survey: Survey, options: Options) -> Iterator[Row]:
        pipeline, offers = pipeline_of(options), survey.offers
        fired, colours = Counter(step.rule for step in survey.run.steps), slides.colours(survey.run)
        choices = (*options.enable, *options.disable, *(options.only or ()))
        named = {choice.partition("@")[0] if isinstance(choice, str) else choice.name for choice in choices}
        self._active |= {*fired, *(rule for rule in offers if rule.numerics != UNSAFE)}
        for each in pipeline.passes:
            self._active.update(rule for rule in each.rules if rule.name in named or each.name == CUSTOM)
            rules = [rule for rule in each.rules if self._is_unfolded or rule in self._active]
            if not rules and each.name not in named:
                continue
            is_alone = [rule.name for rule in each.rules] == [each.name]
            count = sum(fired[rule] for rule in each.rules), offers[each.rules[0]] if is_alone else 0
            name = f'<span class="vz-dot vz-c{colours[each.name]}"></span>{each.name}'
            is_on = not pipeline.enabled.isdisjoint(each.rules)
            yield Row(each.name, is_on, _label("vz-pass", name, *count), each.description)
            for rule in rules:
                if not is_alone:
                    yield _rule_row(rule, rule in pipeline.enabled, fired[rule], offers[rule])
                for site in sorted(pipeline.skipped_sites):
                    if site.startswith(f"{rule.name}@"):
                        where = escape(short_name(site.partition("@")[2]))
                        yield Row(site, False, _label("vz-site", f"at {where}", 0, 0), f"Turn on {site} again")
        for flag, (text, tooltip) in FLAGS.items():
            is_on = getattr(options, flag)
            if self._is_unfolded or is_on or flag in self._boxes:
                yield Row(flag, is_on, _label("vz-flag", text, 0, 0), tooltip)


def _rule_row(rule: Rule, is_on: bool, fired: int, offered: int) -> Row:
    warnings = [badge for badge in toggles.badges(rule) if badge != "rounding"]
    badges = "".join(f' <span class="vz-badge vz-{badge}">{badge}</span>' for badge in warnings)
    html = _label("vz-of-pass" if fired or offered else "vz-of-pass vz-idle", rule.name + badges, fired, offered)
    return Row(rule.name, is_on, html, f"{rule.equation}\n{rule.explanation} ({rule.numerics})")


def _label(classes: str, name: str, fired: int, offered: int) -> str:
    """MathJax is told to keep off, since a node's name may hold dollar signs."""
    count = f'<span class="vz-count">{fired:,}</span>' if fired else ""
    if offered:
        classes += " vz-offered"
        count = f'<span class="vz-count" title="Off. It would fire at this many sites.">({offered:,})</span>'
    return f'<span class="vz-row mathjax_ignore {classes}"><span class="vz-name">{name}</span> {count}</span>'
