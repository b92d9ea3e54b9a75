"""Models as text. Parsing takes minutes for one that is past the limits, so they are checked first."""

import re
from pathlib import Path

from vizopt import limits
from vizopt.errors import VizoptError

MAX_FILE_BYTES = 2**31 - 1
"""protobuf reads no larger message, and text is held to the same."""
_STRINGS_AND_COMMENTS = re.compile(r""""(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|#[^\n]*+""", re.DOTALL)


def read_model_file(path: Path) -> bytes:
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise VizoptError(f"The file has {size:,} bytes, and a model's own file holds at most 2 GB.")
    return path.read_bytes()


def model_text(data: bytes, sign: str, node: str) -> str:
    """The text, with its line ends as they are, since a string may hold one.

    Every node matches the pattern `node` once. It also holds `sign`, which is much quicker to count.
    """
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise VizoptError(f"Line {line:,} is not UTF-8 text. Save the file as UTF-8.") from None
    if text.count(sign) > limits.MAX_NODES:
        limits.check_extent(re.subn(node, "", _STRINGS_AND_COMMENTS.sub("", text))[1], 0)
    return text
