"""Saving that leaves the old file as it was if anything goes wrong."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copymode
from tempfile import TemporaryDirectory

from vizopt.errors import VizoptError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a place to write a file or a folder, which then takes the place of `path`."""
    target = Path(path).resolve()
    try:
        with TemporaryDirectory(prefix=".vizopt-", dir=target.parent) as scratch:
            new, old = Path(scratch, "new", target.name), Path(scratch, "old")
            new.parent.mkdir()
            yield new
            if target.exists():
                copymode(target, new)
            if new.is_dir() and target.is_dir():  # a folder cannot be replaced in one move
                target.rename(old)
            try:
                os.replace(new, target)
            except BaseException:
                if old.exists():
                    old.rename(target)
                raise
    except OSError as error:
        raise VizoptError(f"Cannot write {path}: {error.strerror or error}.") from error
