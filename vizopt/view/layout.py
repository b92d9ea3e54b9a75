"""Where boxes and edges go, by Graphviz.

Graphviz holds the GIL, ignores interrupts and can crash, so it runs in a process that can be killed. It is told
sizes only. No text of a model reaches it, and scenes of the same form share an entry of the cache.
"""

from __future__ import annotations

import atexit
import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from vizopt.errors import VizoptError

Point = tuple[float, float]

TIME_LIMIT = 10.0
"""Seconds for one layout."""
MARGIN = 12
THOROUGH = 80
"""With more boxes or twice as many edges, Graphviz gets fewer iterations."""


class LayoutFailed(VizoptError):
    """Graphviz took too long, or crashed."""


class Edge(NamedTuple):
    source: str
    target: str
    weight: int
    """The heavier, the straighter."""


class Layout(NamedTuple):
    """In pixels, from the top left."""

    width: float
    height: float
    boxes: Mapping[str, tuple[float, float, float, float]]
    """x, y, width and height."""
    routes: Sequence[Sequence[Point]]
    """For each edge: a start, three points for each Bézier segment, and the tip of the arrow."""


class Worker:
    """A layout process, started on first use and again after it was killed."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None
        self.owner = os.getpid()

    def start(self) -> subprocess.Popen[bytes]:
        if self.owner != os.getpid():  # a forked child must not talk into its parent's pipes
            self.process, self.owner = None, os.getpid()
        if self.process is None or self.process.poll() is not None:
            self.stop()
            # -P keeps this folder off the path, where our html.py would hide Python's.
            command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))]
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
        return self.process

    def warm_up(self) -> None:
        """Lets it start while the caller loads and optimizes a model."""
        with self.lock:
            self.start()

    def stop(self) -> None:
        process, self.process = self.process, None
        if process is not None and self.owner == os.getpid():
            with suppress(OSError), process:  # closes the pipes, and waits
                process.kill()

    def ask(self, dot: str) -> Any:
        with self.lock:
            process, answer = self.start(), b""
            assert process.stdin and process.stdout
            timer = threading.Timer(TIME_LIMIT, process.kill)
            timer.start()
            try:
                with suppress(OSError):
                    process.stdin.write(dot.encode() + b"\n")
                    process.stdin.flush()
                    answer = process.stdout.readline()
            finally:
                timer.cancel()
                if not answer.endswith(b"\n"):  # also on an interrupt: a late answer would go to the next caller
                    self.stop()
        if not answer.endswith(b"\n"):
            raise LayoutFailed(
                f"Graphviz crashed, or took more than {TIME_LIMIT:g} s. Try a smaller radius or less detail."
            )
        return json.loads(answer)


WORKER = Worker()
atexit.register(WORKER.stop)


def lay_out(sizes: Mapping[str, tuple[int, int]], edges: Sequence[Edge], direction: str) -> Layout:
    if not sizes:
        return Layout(2 * MARGIN, 2 * MARGIN, {}, ())
    number = {key: index for index, key in enumerate(sizes)}
    spacing = "rankdir=LR;nodesep=.22;ranksep=.42" if direction == "right" else "nodesep=.25;ranksep=.36"
    hurry = "nslimit=1;nslimit1=1;mclimit=.3;" if len(sizes) > THOROUGH or len(edges) > 2 * THOROUGH else ""
    parts = [f'digraph{{{spacing};{hurry}node[shape=box,fixedsize=true,label=""];edge[arrowsize=.6]']
    parts += [f"{number[key]}[width={w / 72:.4f},height={h / 72:.4f}]" for key, (w, h) in sizes.items()]
    parts += [f"{number[a]}->{number[b]}[id={i},weight={weight}]" for i, (a, b, weight) in enumerate(edges)]
    width, height, centres, routes = _geometry(";".join(parts) + "}")
    boxes = {key: (x - w / 2, y - h / 2, w, h) for (key, (w, h)), (x, y) in zip(sizes.items(), centres)}
    return Layout(width, height, boxes, routes)


@lru_cache(maxsize=512)
def _geometry(dot: str) -> tuple[float, float, list[Point], list[list[Point]]]:
    answer = WORKER.ask(dot)
    left, bottom, right, top = map(float, answer["bb"].split(","))

    def point(text: str) -> Point:
        x, y = text.split(",")[-2:]
        return float(x) - left + MARGIN, top - float(y) + MARGIN

    centres = [point(node["pos"]) for node in answer["objects"]]
    routes = []
    for edge in sorted(answer.get("edges", ()), key=lambda edge: int(edge["id"])):
        if "pos" in edge:
            tip, *curve = map(point, edge["pos"].split())
            routes.append([*curve, tip])
        else:  # Graphviz gives up on an edge now and then, and it must still be seen
            start, end = centres[edge["tail"]], centres[edge["head"]]
            routes.append([start, start, end, end, end])
    return round(right - left) + 2 * MARGIN, round(top - bottom) + 2 * MARGIN, centres, routes
