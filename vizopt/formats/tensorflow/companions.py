"""The files beside a SavedModel or a MetaGraph. They are copied when it is saved, so they must not have changed."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from vizopt.errors import FileChanged, VizoptError
from vizopt.ir.mapping import stamp_of

EXTRAS = ("assets", "assets.extra", "debug", "keras_metadata.pb")
"""What is copied along with a SavedModel. Its fingerprint is not, since that is of the old graph."""
HASHED_BYTES = 1 << 20
"""A file up to this size is known by its contents. That covers a checkpoint's index, with a checksum per variable."""


@dataclass(frozen=True)
class Companions:
    model: Path | None = None
    """The file that the graph was read from."""
    folder: Path | None = None
    """The SavedModel's."""
    prefix: Path | None = None
    """Of the checkpoint's files."""
    variables: Mapping[str, object] = field(default_factory=dict)
    """The version of each of those at loading, by what follows the prefix."""
    assets: Mapping[Path, object] = field(default_factory=dict)
    """Likewise for the files that the graph reads, such as a vocabulary."""

    @staticmethod
    def of(model: Path, folder: Path | None) -> Companions:
        prefix = folder / "variables" / "variables" if folder else model.with_suffix("")
        if not folder and not _checkpoint(prefix):  # a link to a MetaGraph has none beside it
            prefix = model.resolve().with_suffix("")
        assets = {file: _version(file) for file in (_tree(folder / "assets") if folder else ()) if file.is_file()}
        return Companions(model.resolve(), folder, prefix, _checkpoint(prefix), assets)

    def may_replace(self, prefix: Path) -> bool:
        """Is there no checkpoint of this name, or just the same one?"""
        return _checkpoint(prefix) in ({}, self.variables)

    def copy_variables(self, prefix: Path) -> None:
        if self.prefix is None or not self.variables:
            return
        if not _checkpoint(self.prefix):
            raise VizoptError(f"The model's variables are no longer at {self.prefix}. Put them back to save it.")
        for ending, version in self.variables.items():
            _copy(Path(f"{self.prefix}{ending}"), Path(f"{prefix}{ending}"), version)

    def extras(self) -> list[Path]:
        """The files and folders that are there now, and the assets that should be."""
        present = [entry for name in EXTRAS for entry in _tree(self.folder / name)] if self.folder else []
        return list(dict.fromkeys([*present, *self.assets]))

    def copy_extras(self, extras: list[Path], folder: Path) -> None:
        for entry in extras:
            copy = folder / entry.relative_to(self.folder or "")
            if entry.is_dir():
                copy.mkdir()
            else:
                _copy(entry, copy, self.assets.get(entry) or _version(entry))


def _tree(path: Path) -> list[Path]:
    """`path` if it exists, and all below it. Folders come before what they hold."""
    if path.is_dir():
        return [path, *(entry for child in sorted(path.iterdir()) for entry in _tree(child))]
    return [path] if path.is_file() else []


def _checkpoint(prefix: Path) -> dict[str, object]:
    files = sorted(prefix.parent.iterdir()) if prefix.parent.is_dir() else []
    starts = (f"{prefix.name}.index", f"{prefix.name}.data-")
    return {file.name[len(prefix.name) :]: _version(file) for file in files if file.name.startswith(starts)}


def _version(file: Path) -> object:
    if not file.is_file():
        return None
    stamp = stamp_of(file)
    return sha256(file.read_bytes()).digest() if stamp[0] <= HASHED_BYTES else stamp


def _copy(file: Path, copy: Path, version: object) -> None:
    """The copy keeps the file's time, so that a model can be saved again after it was saved over itself."""
    if file.is_file():
        shutil.copyfile(file, copy)
        status = file.stat()  # after the copying, so as to notice a change meanwhile
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    if not copy.exists() or _version(copy) != version:
        raise FileChanged(file)
