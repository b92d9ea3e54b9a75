"""What `graph.profile()` gives, and its tables of the slowest blocks and ops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from vizopt.analysis.blocks.block import Block
from vizopt.analysis.blocks.parts import ASIDE, IDIOM, MODULE, OP, REPEAT
from vizopt.check.report import SUPPLY_INPUTS
from vizopt.check.sizes import Sizes
from vizopt.errors import counted, printable
from vizopt.ir.frozen import frozen
from vizopt.ir.graph import Graph
from vizopt.markup import render
from vizopt.timing.wording import conditions, duration, share

ROWS = 8
"""Of each table."""
MUCH = 0.15
"""Of the time. If more is on no node, that wants explaining."""
DISTORTING = 1.5
"""A profiler that makes the model so many times as slow is worth a remark."""
UNSTEADY = 1.25
"""So are runs that differ by this factor."""
LONGEST_NAME = 56


class Row(NamedTuple):
    title: str
    seconds: float
    remark: str = ""


class Table(NamedTuple):
    title: str
    rows: Sequence[Row]


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """Where the time of one run goes. `graph.draw(heat=profile)` colours the model by it."""

    graph: Graph
    seconds: float
    """Of one run, without the profiler."""
    nodes: Mapping[str, float]
    """Seconds by node, the slowest first. Fused nodes have one figure, which stands at the one that does the most."""
    fused: Mapping[str, tuple[str, ...]]
    """For such a node, the others that share its figure."""
    sizes: Sizes
    runtime: str
    kernels: Mapping[str, str]
    """For such a node, the runtime's own op."""
    with_profiler: float
    """The seconds of a run while it was watched."""
    quartiles: tuple[float, float]
    """Half of the runs took between these seconds."""
    _is_made_up: bool = False
    """It ran on generated inputs."""

    def __post_init__(self) -> None:
        for name in ("nodes", "fused", "sizes", "kernels"):
            object.__setattr__(self, name, frozen(getattr(self, name)))

    @property
    def unplaced(self) -> float:
        """The seconds that are on no node."""
        return max(self.seconds - sum(self.nodes.values()), 0.0)

    @property
    def summary(self) -> str:
        return printable(f"{self.graph.name} takes {duration(self.seconds)} {conditions(self.runtime, self.sizes)}.")

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures should know."""
        unplaced = f"{duration(self.unplaced)} ({share(self.unplaced, self.seconds)})"
        is_placed = self.unplaced < 1e-6 * self.seconds
        notes = ["All the time is on nodes." if is_placed else f"{unplaced} could not be put on any node."]
        if self.unplaced > MUCH * self.seconds:
            notes[0] += " The runtime needs some time for itself, to take the call and to hand out the ops."
        if self._is_made_up and self.graph.cost._of_data:
            notes.append(f"The inputs were made up, and their values decide the sizes of some tensors. {SUPPLY_INPUTS}")
        if self.fused:
            count = len(self.fused) + sum(map(len, self.fused.values()))
            notes.append(
                f"{self.runtime} fused {count:,} ops into {counted(len(self.fused), 'group')}. "
                "The ops of a group share one figure, which counts for the one that does the most."
            )
        if self.with_profiler > DISTORTING * self.seconds > 0:
            notes.append(
                f"The profiler made a run {self.with_profiler / self.seconds:.1f} times as slow. "
                "That is taken off, so the figures of quick ops are rough."
            )
        low, high = self.quartiles
        if high > UNSTEADY * low:
            spread = f"a quarter took under {duration(low)}, and a quarter over {duration(high)}"
            notes.append(f"The runs were unsteady: {spread}. Is the machine busy?")
        return notes

    @property
    def tables(self) -> list[Table]:
        """A graph of a few ops needs only the last."""
        blocks, kinds = _rows(self.by_block), _rows(self.by_op)
        nodes = [Row(_tail(name), self.nodes[name], self._about(name)) for name in [*self.nodes][:ROWS]]
        is_small = len(self.nodes) <= ROWS
        tables = [Table("Slowest blocks", blocks), Table("Slowest ops, by type", kinds)] * (not is_small)
        return [table for table in (*tables, Table("Slowest nodes", nodes)) if table.rows]

    @property
    def by_block(self) -> dict[str, list[float]]:
        """For each title, the seconds of every block that has it."""
        return self._gathered(self._parts(self.graph.blocks))

    @property
    def by_op(self) -> dict[str, list[float]]:
        """Likewise. Fused ops go by the runtime's name for them."""
        return self._gathered((self.kernels.get(name, self.graph[name].op), [name]) for name in self.nodes)

    def _parts(self, blocks: Iterable[Block], outer: str = "") -> Iterator[tuple[str, Sequence[str]]]:
        """Each op once. A block that is known for what it is, such as attention, stays whole, and others are opened."""
        for block in blocks:
            if block.sort == REPEAT:
                for copy in block.repeats:
                    yield from self._parts([copy], outer if copy.sort == IDIOM else outer or block.name)
            elif block.inside and block.sort not in (IDIOM, ASIDE):
                yield from self._parts(block.inside, outer or block.name * (block.sort == MODULE))
            else:
                name = self._slowest_op(block.ops) if block.sort == OP else block.name
                yield f"{outer} › {name}" if outer and outer != name else name, block.ops

    def _slowest_op(self, names: Iterable[str]) -> str:
        return self.graph[max(names, key=lambda name: self.nodes.get(name, 0.0))].op

    def _gathered(self, parts: Iterable[tuple[str, Sequence[str]]]) -> dict[str, list[float]]:
        seconds: dict[str, list[float]] = {}
        for title, names in parts:
            seconds.setdefault(title, []).append(sum(self.nodes.get(name, 0.0) for name in names))
        return seconds

    def _about(self, name: str) -> str:
        ops = Counter(self.graph[each].op for each in self.fused.get(name, ()))
        others = [op + f" ×{count}" * (count > 1) for op, count in ops.most_common(3)] + ["…"] * (len(ops) > 3)
        own, kernel = self.graph[name].op, self.kernels.get(name)
        return printable(
            own + f", fused with {', '.join(others)}" * bool(ops) + f" into {kernel}" * (kernel not in (None, own))
        )

    def as_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("seconds", "unplaced", "runtime", "sizes", "nodes", "fused")}

    def __repr__(self) -> str:
        return f"<Profile: {self.summary}>"

    def __str__(self) -> str:
        parts = ["\n".join([self.summary, *self.notes])]
        for title, rows in self.tables:
            width = max(len(row.title) for row in rows)
            lines = (
                f"{duration(seconds):>9} {share(seconds, self.seconds):>4}  {name:{width}}  {remark}".rstrip()
                for name, seconds, remark in rows
            )
            parts.append("\n".join([title, *lines]))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        return render("timing.profile", self, duration, share)


def _rows(seconds: Mapping[str, Sequence[float]]) -> list[Row]:
    rows = (Row(_tail(title) + f" ×{len(own):,}" * (len(own) > 1), sum(own)) for title, own in seconds.items())
    return sorted((row for row in rows if row.seconds), key=lambda row: -row.seconds)[:ROWS]


def _tail(name: str) -> str:
    return printable(name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}")
