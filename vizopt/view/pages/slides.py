"""A run as the JSON that the player in `player/` shows: one outline, and a slide for each position.

Position 0 is the summary, and position n is `run.steps[n - 1]`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from vizopt.analysis.cost import Cost, change, changes, formula_changes, notes_on, noticeable_changes
from vizopt.engine.rule import PRUNE, UNSAFE, Rule
from vizopt.engine.step import Step
from vizopt.ir.frozen import EMPTY
from vizopt.ir.graph import Graph
from vizopt.markup import render
from vizopt.runs.run import Run
from vizopt.runs.story import SHORT, effect
from vizopt.view.content.frames import Frame, overview_frame, step_frame
from vizopt.view.content.scene import GROUP
from vizopt.view.content.textdiff import text_diff, whole_diff
from vizopt.view.drawing.themes import stylesheet
from vizopt.view.options import Style

Json = dict[str, Any]

COLOURS = 17
SMALL = 30
"""A graph of up to this many nodes needs no overview."""
MAX_LINES = 300
MAX_OFFERS = 3


def script(host: str) -> str:
    """The player as one JavaScript module, followed by the code that hosts it."""
    return "\n".join([*(asset(f"{name}.js") for name in ("dom", "stage", "timeline", "tabs", "player")), host])


def styles(host: str) -> str:
    return "\n".join([stylesheet(), asset("player.css"), host])


def asset(name: str) -> str:
    return (files("vizopt.view.pages") / "player" / name).read_text("utf-8")


def colours(run: Run) -> dict[str, int]:
    """The number of each category's colour."""
    return {name: i % COLOURS for i, name in enumerate(run.categories)}


def stops(run: Run) -> dict[str, list[int]]:
    """By stride, the positions that it stops at: a chapter's own step, or where another rule or pass takes over."""
    keys = {"rule": [step.title for step in run.steps], "pass": [step.pass_name for step in run.steps]}
    found = {
        stride: [i + 1 for i, name in enumerate(names) if not i or name != names[i - 1]]
        for stride, names in keys.items()
    }
    return found | ({"change": sorted(each.shown.index + 1 for each in run.story)} if len(run.steps) > SHORT else {})


def outline(run: Run) -> Json:
    """All that the player knows without a slide, but for the "costs", "advice", "offers" and "findings"."""
    counts = Counter((step.rule, step.pass_name) for step in run.steps)
    numbers = {key: i for i, key in enumerate(counts)}
    samples = {(step.rule, step.pass_name): step for step in run.steps}
    colour, switchable = colours(run), run.toggles.pipeline.rules if run.toggles else []
    rules = [
        {
            "name": step.title,
            "pass": pass_name,
            "colour": colour[run.category(step)],
            "count": counts[rule, pass_name],
            "explanation": rule.shown_explanation if step.title == rule.name else "",
            "badges": render("controls.rule_badges", rule) if run.toggles else "",
            "switchable": rule in switchable,
            "source": rule.source if rule in switchable and rule is not PRUNE else "",
        }
        for (rule, pass_name), step in samples.items()
    ]
    steps = [numbers[step.rule, step.pass_name] for step in run.steps]
    groups = [
        {"title": group.title, "count": len(group.steps), "position": group.steps[0].index + 1}
        | {"colour": colour[run.category(group.steps[0])]}
        for group in (run.groups if len(run.steps) <= SHORT else ())
    ]
    story = [
        {"title": each.title, "effect": effect(len(each.steps), each.saved), "position": each.shown.index + 1}
        | {"colour": colour[run.category(each.shown)], "elsewhere": each.elsewhere}
        for each in (run.story if len(run.steps) > SHORT else ())
    ]
    chapters = {step.index: number for number, each in enumerate(run.story if story else ()) for step in each.steps}
    return {
        "rules": rules,
        "steps": steps,
        "stops": stops(run),
        "story": story,
        "chapters": [chapters[index] for index in sorted(chapters)],
        "groups": groups,
        "error": str(run.error or ""),
        "small": len(run.before) <= SMALL and not run.before.functions,
    }


def offers(counts: Counter[Rule]) -> list[Json]:
    """The sound rules that are off and would fire at the most sites."""
    sound = [(rule, count) for rule, count in counts.most_common() if rule.numerics != UNSAFE]
    return [{"name": rule.name, "count": count} for rule, count in sound[:MAX_OFFERS]]


def advice(run: Run, offers: Mapping[Rule, int]) -> str:
    if run.steps or run.error:
        return ""
    if not run.toggles:
        return "The two graphs do not differ."
    if offers:
        return "Nothing fired yet, but a rule that is off applies here. Turn it on, or click a node to ask why not."
    return "Nothing fired. Click a node to see which rules came close, and why they declined."


def title_of(run: Run) -> str:
    """A diff's two graphs may have two names."""
    return " → ".join(dict.fromkeys([run.before.name, run.after.name]))


def header(run: Run, title: str | None = None) -> str:
    """The graph's name and, as HTML, its op count and whichever other costs changed noticeably."""
    before, after = run.before.cost, run.after.cost
    return render("header.run", title or title_of(run), before.ops, after.ops, noticeable_changes(before, after))


def costs_at(sizes: Mapping[str, int], *graphs: Graph) -> list[Cost]:
    """Without sizes they stay formulas."""
    costs = [graph.cost for graph in graphs]
    return [cost.at({name: sizes[name] for name in sizes if name in cost.symbols}) if sizes else cost for cost in costs]


def cost_table(run: Run, sizes: Mapping[str, int] = EMPTY) -> str:
    before, after = costs_at(sizes, run.before, run.after)
    old, new = run.before.ops, run.after.ops
    ops = {op: change(old[op], new[op]) for op, _ in (old | new).most_common() if old[op] != new[op]}
    return render("player.costs", changes(before, after), ops, notes_on(before, after), formula_changes(before, after))


def frame_slide(frame: Frame, *captions: str) -> Json:
    """A slide of one pane or, with two captions, of two. Both sides are cut from the overlay."""
    return {
        "svg": frame.overlay,
        "width": frame.width,
        "height": frame.height,
        "scope": list(frame.scope),
        "captions": list(captions),
        "focus": frame.focus,
    }


def step_slide(step: Step, style: Style) -> Json:
    picture = frame_slide(step_frame(step, style), "before", "after")
    return picture | step_words(step) | {"diff": _capped(text_diff(step)), "is_step": True}


def step_words(step: Step) -> Json:
    equation = step.equation.replace("->", "→")
    return {"equation": equation, "explanation": step.explanation, "site": step.site, "scope": list(step.scope)}


def overview_slide(
    run: Run,
    style: Style,
    path: tuple[str, ...] = (),
    captions: Sequence[str] = ("before", "after"),
    at: int = 0,
    has_text: bool = True,
) -> Json:
    """The whole run. The groups and nodes that the step at position `at` touches are marked."""
    frame = overview_frame(run if run.steps else run.before, path, style)
    slide = frame_slide(frame, *(captions if run.steps and not frame.is_body else [""]))
    slide["has_blocks"] = any(box.sort == GROUP for box in frame.new.boxes.values())
    slide["crumbs"] = [crumb.title for crumb in frame.crumbs]
    slide["copies"] = [{"key": key, "title": title} for key, title in frame.copies]
    slide["firsts"] = {key: min(indices) + 1 for key, indices in frame.steps.items() if indices}
    slide["here"] = [key for key, indices in frame.steps.items() if at - 1 in indices]
    if run.steps and has_text:
        slide["diff"] = _capped(whole_diff(run.before, run.after))
    return slide


def _capped(lines: list[tuple[str, str]]) -> list[tuple[str, str]]:
    rest = len(lines) - MAX_LINES
    return [*lines[:MAX_LINES], ("…", f"{rest:,} more lines")] if rest > 0 else lines
