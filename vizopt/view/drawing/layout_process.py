"""What the layout's worker runs. It imports no vizopt, so that it starts quickly."""

from pygraphviz import AGraph


def positions(dot: str) -> bytes:
    """Graphviz's answer, as JSON."""
    return AGraph(string=dot).draw(format="json0", prog="dot")
