"""Writes rules.md from the rules themselves: `python docs/make_rules.py`."""

from pathlib import Path

from vizopt.rules.passes import PASSES
from vizopt.runs.examples import graph_of, near_misses

PAGE = Path(__file__).with_name("rules.md")
HEAD = """# Rules

<!-- Written by make_rules.py. Edit the rules, then run it. -->

The passes, in the order in which they run. Any name here works in `enable`, `disable` and `only`.
[Optimizing](optimizing.md) explains the classes (exact, rounding, unsafe) and "aggressive". In a notebook, each rule
has a card with pictures of its examples.
"""


def cell(text):
    return text.replace("|", "\\|").replace("<", "&lt;").replace("*", "\\*")


def reasons(rule):
    """What it says on its own near misses."""
    misses = [example for example in rule.examples if example.declines]
    said = (
        next(miss.reason for _, miss in near_misses(rule, graph_of(example)) if example.declines in miss.reason)
        for example in misses
    )
    return "; ".join(dict.fromkeys(said))


def page():
    lines = [HEAD]
    for each in PASSES:
        lines += [f"## {each.name}\n", f"{each.description}\n"]
        lines += ["| Rule | Rewrite | Declines, for example, because |", "|---|---|---|"]
        for rule in each.rules:
            equation = rule.equation.replace("|", "\\|")
            what = f"`{equation}`<br>{cell(rule.explanation)}"
            lines.append(f"| `{rule.name}`<br>{rule.badges} | {what} | {cell(reasons(rule))} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
