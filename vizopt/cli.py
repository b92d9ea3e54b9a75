"""The command line: `vizopt lab | optimize | draw | diff | rules`."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import vizopt
from vizopt.analysis.cost import FIGURES, Cost, changes
from vizopt.engine.pipeline import Options, select
from vizopt.errors import VizoptError
from vizopt.ir.graph import PICTURE_SUFFIXES, Graph
from vizopt.optimizer import run_with
from vizopt.progress import progress

FAILED, INTERRUPTED = 1, 130


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        return args.command(args) or 0
    except VizoptError as error:
        print(f"vizopt: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("vizopt: interrupted.", file=sys.stderr)
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vizopt", description="An optimizer for tensor graphs that you can watch.")
    parser.add_argument("--version", action="version", version=f"vizopt {version('vizopt')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any) -> argparse.ArgumentParser:
        name, text = function.__name__.strip("_"), function.__doc__
        sub = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        sub.set_defaults(command=function)
        return sub

    lab = command(_lab)
    lab.add_argument("model", nargs="?", type=Path, help="open a notebook that explores this model")
    lab.add_argument("--dir", type=Path, default=Path("vizopt-notebooks"), help="where your copies live (%(default)s)")
    lab.add_argument("--no-browser", action="store_true", help="only print the address")
    lab.add_argument("--port", type=int, help="Jupyter's port")

    optimize = command(_optimize)
    optimize.add_argument("model", type=Path)
    optimize.add_argument("-o", "--output", type=Path, metavar="FILE", help="save the result here")
    optimize.add_argument("--aggressive", action="store_true", help="also cancel and move transposes across ops")
    optimize.add_argument("--exact", action="store_true", help="no rule that may change how floats round")
    _add_list(optimize, "--enable", "also run these rules or passes")
    _add_list(optimize, "--disable", "do not run these rules, passes or sites (rule@node)")
    _add_list(optimize, "--only", "run exactly these rules or passes")
    _add_list(optimize, "--order", "run these passes in this order")
    optimize.add_argument("--opset", type=int, help="raise an ONNX model to this opset")
    _add_loading(optimize)
    _add_reporting(optimize, "check every step and the outputs; on failure, write no model")

    draw = command(_draw)
    draw.add_argument("model", type=Path)
    draw.add_argument("-o", "--output", type=Path, metavar="FILE", required=True, help="an .svg, .png, .pdf or .dot")
    draw.add_argument("--around", metavar="NODE", help="draw this node's neighbourhood")
    draw.add_argument("--radius", type=int, help="the size of that neighbourhood")
    for option in ("direction", "theme", "detail", "title"):
        draw.add_argument(f"--{option}", help="as in `Graph.draw`")
    _add_loading(draw)

    diff = command(_diff)
    diff.add_argument("a", type=Path)
    diff.add_argument("b", type=Path)
    diff.add_argument("-o", "--output", type=Path, metavar="FILE", help="save a picture here")
    _add_reporting(diff, "run both, and name the first tensor that diverges")

    rules = command(_rules)
    rules.add_argument("names", nargs="*", metavar="NAME", help="describe only these rules or passes")
    return parser


def _add_list(parser: argparse.ArgumentParser, flag: str, help: str) -> None:
    parser.add_argument(flag, action="extend", type=_commas, metavar="A,B", help=help)


def _commas(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _add_loading(parser: argparse.ArgumentParser) -> None:
    _add_list(parser, "--outputs", "cut the graph down to these values")
    parser.add_argument(
        "--shapes", action="append", type=_pin, metavar="NAME=SIZES", help="pin x=1,3,224,224 or batch=1; repeatable"
    )
    parser.add_argument("--signature", help="which of a SavedModel's signatures to take")
    parser.add_argument("--freeze", action="store_true", help="turn a SavedModel's variables into constants")


def _pin(text: str) -> tuple[str, list[int | str | None]]:
    name, _, sizes = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} should look like x=1,3,224,224 or batch=1")
    return name, [int(size) if size.isdecimal() else None if size in ("?", "-1") else size for size in _commas(sizes)]


def _add_reporting(parser: argparse.ArgumentParser, check: str) -> None:
    parser.add_argument("--check", action="store_true", help=check)
    parser.add_argument("--inputs", type=Path, metavar="NPZ", help="check with these inputs, not generated ones")
    parser.add_argument("--html", type=Path, metavar="FILE", help="save a page that steps through the changes")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")


def _load(args: argparse.Namespace) -> Graph:
    shapes = dict(args.shapes or ())
    graph = vizopt.load(args.model, outputs=args.outputs, shapes=shapes, signature=args.signature, freeze=args.freeze)
    for note in graph.notes:
        print(f"note: {note}", file=sys.stderr)
    return graph


def _lab(args: argparse.Namespace) -> int:
    """open JupyterLab on your own copy of the notebooks, or on a model"""
    from vizopt.lab import launch

    flags = ["--no-browser"] * args.no_browser + ([f"--port={args.port}"] if args.port is not None else [])
    return launch(args.dir, args.model, flags)


def _optimize(args: argparse.Namespace) -> int:
    """optimize a model and say what changed"""
    options = Options(args.aggressive, args.enable, args.disable, args.only, args.exact, args.opset, args.order)
    graph = _load(args)
    with progress("Optimizing", "steps") as advance:
        run = run_with(graph, options, advance)
    if run.error:
        raise VizoptError(f"{args.model}: {run.error} No model was written.")
    if not _report(run, args):
        raise VizoptError(f"{args.model}: the check failed, so no model was written.")
    if args.output:
        run.after.save(args.output)
    return 0


def _draw(args: argparse.Namespace) -> None:
    """draw a model"""
    if args.output.suffix.lower() not in PICTURE_SUFFIXES:
        raise VizoptError(f"{args.output}: a picture's suffix is one of {', '.join(PICTURE_SUFFIXES)}.")
    options = {key: getattr(args, key) for key in ("around", "radius", "direction", "theme", "detail", "title")}
    _load(args).save(args.output, **{key: value for key, value in options.items() if value is not None})


def _diff(args: argparse.Namespace) -> None:
    """explain how one model differs from another"""
    difference = vizopt.diff(args.a, args.b)
    if args.output:
        difference.save(args.output)
    if not _report(difference, args):
        raise VizoptError(f"{args.a} and {args.b} give different results.")


def _rules(args: argparse.Namespace) -> None:
    """list the passes and their rules"""
    from vizopt.rules.passes import PASSES

    wanted = select(PASSES, Options(only=tuple(args.names or [each.name for each in PASSES]))).enabled
    for each in PASSES:
        if rules := [rule for rule in each.rules if rule in wanted]:
            print(f"{each.name}: {each.description}")
        for rule in rules:
            print(f"  {rule.name} ({rule.badges})\n      {rule.equation}")
            if args.names:
                print(f"      {rule.explanation}")


def _report(run: vizopt.Run, args: argparse.Namespace) -> bool:
    """Prints what changed, and gives whether the check, if any, found nothing wrong."""
    if args.html and args.html.suffix.lower() != ".html":
        raise VizoptError(f"{args.html}: the page's name must end in .html.")
    report = run.check(args.inputs) if args.check or args.inputs else None
    if args.html:
        run.save(args.html)
    before, after = run.before.cost, run.after.cost
    if args.json:
        groups = [{"rule": g.rule.name, "title": g.title, "count": len(g.steps)} for g in run.groups]
        checked = None if report is None else {"ok": report.ok, "summary": str(report)}
        costs = {"before": _figures(before.at()), "after": _figures(after.at())}
        print(json.dumps({"steps": len(run.steps), "changes": groups, **costs, "check": checked}, indent=2))
    else:
        table = [f"{label:8}{text}" for label, text in changes(before, after).items()]
        table += [f"({note})" for note in dict.fromkeys([*before.notes, *after.notes])]
        print(run, "\n".join(table), *([] if report is None else [report]), sep="\n\n")
    return report is None or report.ok


def _figures(cost: Cost) -> dict[str, Any]:
    return {**{name: getattr(cost, name) for name in FIGURES}, "notes": cost.notes}
