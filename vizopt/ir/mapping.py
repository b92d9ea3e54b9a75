"""Files that are mapped into memory, and that another program may change meanwhile."""

from __future__ import annotations

import os
import weakref
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

from vizopt.errors import FileChanged


def stamp_of(file: Path | int) -> tuple[int, int]:
    """Differs once the file has been written to, but not after a mere renaming."""
    status = os.stat(file)
    return status.st_size, status.st_mtime_ns


class MappedFile(mmap):
    """It outlives the deletion or replacement of its file, but shows whatever is written into that very file.

    Reading past the end of one that has shrunk even kills the process. So `check` comes before every use.
    """

    path: Path
    _descriptor: int
    _stamp: tuple[int, int]

    @staticmethod
    def of(path: Path) -> MappedFile:
        with path.open("rb") as file:
            stamp = stamp_of(file.fileno())
            mapped = MappedFile(file.fileno(), 0, access=ACCESS_READ)
            mapped.path, mapped._descriptor, mapped._stamp = path, os.dup(file.fileno()), stamp
        weakref.finalize(mapped, os.close, mapped._descriptor)
        return mapped

    @staticmethod
    def behind(array: Any) -> MappedFile | None:
        """The one of which the array is a view."""
        while array is not None and not isinstance(array, MappedFile):
            array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
        return array

    def check(self) -> None:
        if stamp_of(self._descriptor) != self._stamp:
            raise FileChanged(self.path)
