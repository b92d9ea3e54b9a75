"""The command line as a process: however a command ends, there is an exit status and at most one message.

Nothing slow is imported before `main` runs, since until then Ctrl-C gives a traceback.
"""

import io
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

FAILED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with _interruptible():
            return _run(argv)
    except KeyboardInterrupt:
        return _ending("interrupted.", INTERRUPTED)
    except BrokenPipeError:  # as in `vizopt rules | head`
        return _ending("", PIPE_CLOSED)
    except MemoryError:
        return _ending("out of memory.")
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        return _ending(_explained(error))


def _run(argv: Sequence[str] | None) -> int:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it is closed, so nobody wants to read it
            setattr(sys, name, io.StringIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a model's names need not fit the terminal's encoding
    from vizopt.commands import run_command

    try:
        return run_command(argv)
    finally:
        sys.stdout.flush()


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ctrl-C stays a KeyboardInterrupt, although a library that is loading may turn it into an error of its own."""
    pressed = []

    def interrupt(*_: object) -> None:
        pressed.append(True)
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        with suppress(ValueError):  # not the main thread
            signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception:
        if pressed:
            raise KeyboardInterrupt from None
        raise
    finally:
        if signal.getsignal(signal.SIGINT) is interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _explained(error: Exception) -> str:
    from vizopt.errors import VizoptError, printable, unforeseen

    if isinstance(error, VizoptError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return printable(f"{error.filename or 'cannot go on'}: {error.strerror}.")
    return printable(f"unexpected {unforeseen(error)}. PYTHONDEVMODE=1 shows where.")


def _ending(message: str, status: int = FAILED) -> int:
    with suppress(OSError):
        if message:
            print(f"vizopt: {message}", file=sys.stderr)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would complain again when it flushes at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status
