"""Saving that leaves the old files as they were if anything goes wrong."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from shutil import copymode
from tempfile import TemporaryDirectory

from vizopt.errors import VizoptError

_FATAL_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
"""By default these end Python at once, without any cleaning up."""


def destination(path: Path) -> Path:
    """What saving to `path` replaces.

    A link to a file with the same suffix is another name for it, and is followed. Any other leads into a store, such
    as a download cache, whose files are named by their contents and shared. Then the link itself is replaced.
    """
    real = Path(os.path.realpath(path))
    if real.is_dir() or real.suffix.lower() == path.suffix.lower():
        return real
    return Path(os.path.realpath(path.parent), path.name)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a place to write a file or a folder, which then takes the place of `path`."""
    with replacing_all(path) as place_for:
        yield place_for(destination(path).name)


@contextmanager
def replacing_all(path: Path) -> Iterator[Callable[[str], Path]]:
    """For `path` and the files that go beside it. Yields a function from a name to the place to write it.

    Either all are replaced or none is.
    """
    target = destination(path)
    try:
        with _deferring_signals() as interruptible, TemporaryDirectory(prefix=".vizopt-", dir=target.parent) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            new.mkdir()
            old.mkdir()
            with interruptible():
                yield new.joinpath
            _move_in(sorted(new.iterdir(), key=lambda entry: entry.name == target.name), target.parent, old)
    except OSError as error:
        raise VizoptError(f"Cannot write {path}: {error.strerror or error}.") from error


def _move_in(entries: list[Path], folder: Path, old: Path) -> None:
    with ExitStack() as undo:
        for entry in entries:
            target = folder / entry.name
            if target.exists():
                if target.is_dir() != entry.is_dir():
                    raise FileExistsError(f"{entry.name} is a {'folder' if target.is_dir() else 'file'}")
                if not target.is_symlink():
                    copymode(target, entry)
            # The last file takes one move, so that it is never absent. A folder cannot be replaced that way.
            if os.path.lexists(target) and (entry.is_dir() or entry is not entries[-1]):
                undo.callback(_move_back, old / entry.name, target)
                target.rename(old / entry.name)
            os.replace(entry, target)
            if entry is not entries[-1]:
                undo.callback(_move_back, target, entry)
        undo.pop_all()


def _move_back(moved: Path, place: Path) -> None:
    if os.path.lexists(moved):
        moved.rename(place)


@contextmanager
def _deferring_signals() -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """A fatal signal ends the process only after this block. Within what it yields, the signal also stops the work."""
    received: list[int] = []
    may_stop = False

    def receive(number: int, _: object) -> None:
        received.append(number)
        if may_stop:
            raise SystemExit(128 + number)

    @contextmanager
    def interruptible() -> Iterator[None]:
        nonlocal may_stop
        may_stop = True
        try:
            if received:
                raise SystemExit(128 + received[0])
            yield
        finally:
            may_stop = False

    may_handle = threading.current_thread() is threading.main_thread()
    taken = [number for number in _FATAL_SIGNALS if may_handle and signal.getsignal(number) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, receive)
    try:
        yield interruptible
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
