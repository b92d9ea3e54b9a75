"""The names of nodes, as people are shown them."""

import re

_ENGINE_PREFIX = re.compile(r"[A-Z][A-Za-z]*/[A-Z][A-Za-z0-9]*_[A-Z][A-Za-z0-9]*_(?=.)")


def short_name(name: str, limit: int = 32) -> str:
    """The end of a long name, which tells it from its neighbours. A node that a rule made for `add` is "add′"."""
    if made := _ENGINE_PREFIX.match(name):
        name = name[made.end() :] + "′"
    if len(name) <= limit:
        return name
    tail = name[1 - limit :]
    return "…" + (tail[tail.index("/") :] if "/" in tail[:-8] else tail)
