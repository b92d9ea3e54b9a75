"""Finds the stretches that come several times in a row, each reading the one before."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, islice, pairwise

from vizopt.analysis.blocks.idioms import ATTENTION, FEED_FORWARD, LAYERS
from vizopt.analysis.blocks.parts import MODULE, REPEAT, STRETCH, Part, Wiring, passing, total
from vizopt.analysis.blocks.roles import Roles

ALIKE = 0.75
"""Two copies have at least this share of their contents in common."""
SPREAD = 1.4
"""And one is at most so many times as large as the other."""
LONGEST = 8
"""A copy has at most so many segments."""
SAMPLE = 300
"""So many segments decide what is looked for in all the others."""
FAR = 24
"""A value that is read further on than this, as an encoder's is in a decoder, is no skip connection."""
FEW = 10
"""So few parts are worth folding only if each copy is a layer of several."""

Span = tuple[int, int]
Segment = Sequence[Part]


def crossings(wiring: Wiring, reach: int | None = None) -> list[int]:
    """For the gap before each part, the number of values that pass it."""
    spans: dict[Part | str, list[int]] = {part: [index] for part, index in wiring.index.items()}
    for part, index in wiring.index.items():
        for source in wiring.sources[part]:
            spans.setdefault(source, [index - 1]).append(index)
    counted = []
    for source, (first, *uses) in spans.items():
        is_own = isinstance(source, Part) or len(uses) > 1 or first < 0
        is_shared_out = len(uses) > 2 and uses[-1] - first > FAR // 3 and uses[0] + 1 < uses[1]
        if uses and is_own and (reach is None or (uses[-1] - first <= reach and not is_shared_out)):
            counted.append((first, uses[-1]))
    return passing(counted, len(wiring.parts))


def _segments(wiring: Wiring, reach: int) -> list[Segment]:
    """Cut wherever no skip connection passes, and around each module."""
    parts, counts = wiring.parts, crossings(wiring, reach)
    cuts = [i for i in range(1, len(parts)) if counts[i] <= 1 or MODULE in (parts[i - 1].sort, parts[i].sort)]
    return [parts[start:end] for start, end in pairwise([0, *cuts, len(parts)])]


def folded(parts: list[Part], roles: Roles) -> list[Part]:
    """The parts, with each row of copies as one."""
    if len(parts) < 2:
        return parts
    wiring = Wiring(parts, roles)
    found = list(_folded(_segments(wiring, FAR), wiring, ALIKE))
    if len(found) == len(parts) > FEW:  # as in a U-Net, skip connections may pass every gap
        found = list(_folded(_segments(wiring, 0), wiring, 1))
    repeats = [part for part in found if part.sort == REPEAT]
    share = sum(len(part.ops) for part in repeats) / sum(len(part.ops) for part in parts)
    are_lesser_pairs = share < 0.9 and all(len(part.children) == 2 for part in repeats)
    return parts if are_lesser_pairs and total(part.contents for part in parts).total() <= FEW else found


def _folded(cut: Sequence[Segment], wiring: Wiring, alike: float, rounds: int = 3) -> Iterator[Part]:
    rows = _Search(cut, wiring, alike).best_rows() if rounds and len(cut) > 1 else []
    done, rounds = 0, rounds if len(rows) <= FEW else 1
    for row in rows:
        yield from _folded(cut[done : row[0][0]], wiring, alike, rounds - 1)
        copies = [[part for segment in cut[start:end] for part in segment] for start, end in row]
        wholes = [copy[0] if len(copy) == 1 else Part.joining(STRETCH, "", copy) for copy in copies]
        yield Part.joining(REPEAT, "", wholes)
        done = row[-1][1]
    yield from _folded(cut[done:], wiring, alike, rounds - 1) if rows else (part for segment in cut for part in segment)


class _Search:
    """A window is some segments in a row, given by the numbers of their forms."""

    def __init__(self, cut: Sequence[Segment], wiring: Wiring, alike: float) -> None:
        self.cut, self.wiring, self.alike = cut, wiring, alike
        numbers: dict[tuple[str, tuple[tuple[str, int], ...]], int] = {}
        self.forms = tuple(
            numbers.setdefault((_family(each), tuple(total(p.contents for p in each).items())), len(numbers))
            for each in cut
        )
        self.families = [family for family, _ in numbers]
        self.contents = [Counter(dict(items)) for _, items in numbers]
        self.ends = [0, *accumulate(sum(len(part.ops) for part in segment) for segment in cut)]
        self.sizes = [contents.total() for contents in self.contents]
        self.nearest = cache(self._nearest)
        self.wanted = cache(lambda window: dict(total(self.contents[form] for form in window)))

    def best_rows(self) -> list[list[Span]]:
        """The rows of copies of the window that spares a reader the most ops."""
        scored = [(self._spared(window), window) for window in self._candidates()]
        spared, window = max(scored, key=lambda each: each[0], default=(0, ()))
        return [row for row, _ in self._rows(window, len(self.forms))] if spared else []

    def _candidates(self) -> Iterator[tuple[int, ...]]:
        forms = self.forms[:SAMPLE]
        for length in range(1, min(LONGEST, len(forms) - 1) + 1):
            weights: Counter[tuple[int, ...]] = Counter()
            for start in range(len(forms) - length + 1):
                weights[forms[start : start + length]] += self.ends[start + length] - self.ends[start]
            windows = (window for window, _ in weights.most_common() if not self._cuts_a_layer(window))
            yield from islice(windows, 4 if length == 1 else 2)

    def _sublayers(self, window: Sequence[int]) -> list[str]:
        return [name for form in window for name in self.contents[form] if name in (ATTENTION, FEED_FORWARD)]

    def _cuts_a_layer(self, window: Sequence[int]) -> bool:
        """A layer has one feed-forward network, after its attention if it has that."""
        return FEED_FORWARD in self._sublayers(window)[:-1] and len(window) > 1

    def _spared(self, window: tuple[int, ...]) -> float:
        return sum(weight * (1 - 1 / len(row)) for row, weight in self._rows(window, min(SAMPLE, len(self.forms))))

    def _rows(self, window: tuple[int, ...], stop: int) -> Iterator[tuple[list[Span], float]]:
        """Each with its number of ops, counted by how well they fit."""
        start = 0
        while start < stop:
            row: list[Span] = []
            weight, at = 0.0, start
            while at < stop and (fit := self._fit(window, at))[0] >= self.alike:
                if not (self._follows(row[-1], (at, at + fit[1])) if row else self._begins_here(window, at)):
                    break
                row.append((at, at + fit[1]))
                weight += fit[0] * (self.ends[at + fit[1]] - self.ends[at])
                at += fit[1]
            if len(row) > 1 and self._is_worth(window, len(row)):
                yield self._without_tail(row), weight
            start = at if len(row) > 1 else start + 1

    def _without_tail(self, row: list[Span]) -> list[Span]:
        """What only follows the last of some equal copies, as a final norm does, is no part of it."""
        *others, (start, end) = row
        form, *differing = {self.forms[first:last] for first, last in others}
        has_tail = not differing and self.forms[start:end][: len(form)] == form
        return [*others, (start, start + len(form))] if has_tail else row

    def _fit(self, window: tuple[int, ...], at: int) -> tuple[float, int]:
        return self.nearest(window, self.forms[at : at + len(window) + 3])

    def _nearest(self, window: tuple[int, ...], ahead: tuple[int, ...]) -> tuple[float, int]:
        """How well the best beginning of `ahead` fits the window, and its length. A module only fits its like."""
        missing, size = self.wanted(window).copy(), sum(self.sizes[form] for form in window)
        best, count, shared, modules = (0.0, 0), 0, 0, [self.families[form] for form in window]
        for length, form in enumerate(ahead, 1):
            if (count := count + self.sizes[form]) > SPREAD * size:
                break
            for name, times in self.contents[form].items():
                shared += (common := min(times, missing.get(name, 0)))
                missing[name] = missing.get(name, 0) - common
            if size and (fit := 2 * shared / (count + size)) >= max(best[0], self.alike) and size <= SPREAD * count:
                is_comparable = not any(modules) or modules == [self.families[each] for each in ahead[:length]]
                if is_comparable and self._sublayers(ahead[:length]) == self._sublayers(window):
                    best = fit, length
        return best

    def _begins_here(self, window: tuple[int, ...], at: int) -> bool:
        """Rather than one segment on. Of two that fit alike, a layer begins with its weights."""
        here, later = self._fit(window, at)[0], self._fit(window, at + 1)[0]
        is_heavy = [any(self._is_heavy(form) for form in self.forms[i : i + 1]) for i in (at, at + 1)]
        is_whole = self._fit(window, at)[1] == 1
        return is_whole or (here, is_heavy[0]) >= (later, is_heavy[1])

    def _is_heavy(self, form: int) -> bool:
        return any(name in self.contents[form] for name in (*LAYERS, ATTENTION, FEED_FORWARD))

    def _follows(self, before: Span, span: Span) -> bool:
        """Does it read the copy before, and no more values than that does? A cross-attention reads one more."""
        read, earlier = self._read(span), self._read(before)
        return not read.isdisjoint(self._ops(before)) and len(read) <= max(len(earlier), 1)

    def _ops(self, span: Span) -> set[str]:
        return {name for segment in self.cut[span[0] : span[1]] for part in segment for name in part.ops}

    def _read(self, span: Span) -> set[str]:
        """The ops of the main path that it reads from outside itself."""
        roles, own = self.wiring.roles, self._ops(span)
        return {name for op in own for name in roles.producers[op] if name in roles.main} - own

    def _is_worth(self, window: tuple[int, ...], copies: int) -> bool:
        size = sum(self.sizes[form] for form in window)
        is_module = len(window) == 1 and bool(self.families[window[0]])
        is_layer = size == 1 and self._is_heavy(window[0]) and copies >= 4
        return (size > 1 and is_module) or is_layer or (len(self.wiring.parts) > FEW and size * copies >= 6)


def _family(segment: Segment) -> str:
    """Of a segment that is one module: its class, or else its name without numbers. Only such can be copies."""
    if len(segment) > 1 or segment[0].sort != MODULE:
        return ""
    name, class_name = segment[0].modules[-1]
    return class_name or re.sub(r"\d+[a-z]?$|\d", "", name) or "#"
