"""The files that hold a model's external data: finding and reading them, and naming a new one."""

import os
from collections.abc import Container
from itertools import count
from mmap import ACCESS_READ, mmap
from pathlib import Path
from weakref import WeakSet

import numpy as np

from vizopt.errors import FileChanged, VizoptError
from vizopt.formats.format import LFS_POINTER
from vizopt.ir.mapping import MappedFile, stamp_of
from vizopt.ir.tensor import Array

SMALL_FILE_BYTES = 1 << 16
"""Up to this size a file is read at once, which costs less than keeping it open."""
_MAPPED: WeakSet[MappedFile] = WeakSet()


def _most_mapped() -> int:
    """Each holds two descriptors, and half of those that the process may have are left to others."""
    return os.sysconf("SC_OPEN_MAX") // 4 if hasattr(os, "sysconf") else 1024


class DataFile:
    """Gives the bytes that the file had when it was opened, or raises FileChanged."""

    def __init__(self, path: Path) -> None:
        self.path, self._stamp = path, stamp_of(path)
        self.size = self._stamp[0]
        self._mapped: MappedFile | None = None
        self._bytes: Array | None = None
        if self.size <= SMALL_FILE_BYTES:
            self._bytes = self._read()
        elif len(_MAPPED) < _most_mapped():
            self._mapped = MappedFile.of(path)
            self._bytes = np.frombuffer(self._mapped, np.uint8)
            _MAPPED.add(self._mapped)

    def part(self, offset: int, length: int) -> Array:
        self.check()
        if self._bytes is None:
            self._bytes = self._read()
        return self._bytes[offset : offset + length]

    def check(self) -> None:
        """Are the parts that it gave still good?"""
        if self._mapped is not None:
            self._mapped.check()

    def __getstate__(self) -> dict[str, object]:
        """A copy holds the bytes, and needs no file."""
        return {**vars(self), "_bytes": self.part(0, self.size), "_mapped": None}

    def _read(self) -> Array:
        try:
            with self.path.open("rb") as file:
                data, stamp = file.read(self.size), stamp_of(file.fileno())
        except FileNotFoundError:
            raise FileChanged(self.path) from None
        if stamp != self._stamp:
            raise FileChanged(self.path)
        return np.frombuffer(data, np.uint8)


def find(model: Path | None, location: str) -> DataFile | str:
    """The file that the model at this path calls `location`, or why it is not at hand."""
    if model is None:
        return f"{location!r} is only found if the model is loaded by its path"
    # The model may be a link to another folder. In a download cache, its data is a link to that folder too.
    folders = dict.fromkeys([Path(os.path.realpath(model.parent)), Path(os.path.realpath(model)).parent])
    for folder in folders:
        path = Path(os.path.realpath(folder / location))
        if not any(map(path.is_relative_to, folders)):
            raise VizoptError(f"The data file {location!r} is outside the model's folder. Move it beside the model.")
        if path.is_file():
            try:
                file = DataFile(path)
            except OSError as error:
                raise VizoptError(f"The data file {location!r} cannot be read: {error.strerror}.") from error
            if file.size <= SMALL_FILE_BYTES and bytes(file.part(0, len(LFS_POINTER))) == LFS_POINTER:
                return f"{location!r} is a Git LFS pointer, for which `git lfs pull` fetches the data"
            return file
    return f"{location!r} is not in {' or '.join(map(str, folders))}"


def data_name(model: Path, taken: Container[Path]) -> str:
    """A name for the data of the model that will be saved here. No other model loses its own by that."""
    names = (f"{model.name}.{i}.data" if i else f"{model.name}.data" for i in count())
    return next(file.name for file in map(model.with_name, names) if file not in taken and _is_free(file, model))


def _is_free(data: Path, model: Path) -> bool:
    """Is it absent, or read by nothing but the model that is about to be replaced?"""
    if not os.path.lexists(data):
        return True
    if data.is_symlink() or not data.is_file() or not _may_read(model, data.name):
        return False
    others = (file for file in model.parent.iterdir() if file not in (model, data))
    return not any(os.path.realpath(file) == str(data) or _may_read(file, data.name) for file in others)


def _may_read(path: Path, name: str) -> bool:
    """A backup may have any suffix, so a model is known by its start: its IR version, in binary or as text."""
    if not path.is_file() or not path.stat().st_size:
        return False
    try:
        with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
            return (data[:1] == b"\x08" or b"ir_version" in data[:256]) and data.find(os.fsencode(name)) >= 0
    except PermissionError:
        return True
