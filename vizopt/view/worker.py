"""The layout process: a line of DOT in, a line of JSON out. It is run by its path and imports no vizopt."""

import json
import sys

from pygraphviz import AGraph

if __name__ == "__main__":
    for request in sys.stdin:
        answer = json.loads(AGraph(string=request).draw(format="json0", prog="dot"))
        print(json.dumps(answer), flush=True)
