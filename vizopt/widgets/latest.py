"""Slow work in the background, of which only the latest counts."""

from __future__ import annotations

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any


class Superseded(Exception):
    """Newer work was started."""


class Latest:
    """Results are handed over on the kernel's own thread, so that widgets and state need no locks.

    In Colab the work is done there too, before `start` returns.
    """

    def __init__(self) -> None:
        self._pending: tuple[Future[Any], Callable[[Future[Any]], None]] | None = None

    def start(self, work: Callable[[Callable[..., None]], Any], finish: Callable[[Future[Any]], None]) -> None:
        """`work` gets a function to call often, which raises once newer work has been started."""
        future: Future[Any] = Future()
        self._pending = job = future, finish

        def checkpoint(*_: object) -> None:
            if self._pending is not job:
                raise Superseded

        def compute() -> None:
            try:
                future.set_result(work(checkpoint))
            except BaseException as error:  # an interrupt too, or `wait` would never end
                future.set_exception(error)

        if "google.colab" in sys.modules:  # it is said to drop updates that answer no message from the browser
            compute()
            self._hand_over(future)
            return
        with suppress(RuntimeError):  # outside a kernel there is no loop, and `wait` hands the result over
            loop = asyncio.get_running_loop()
            future.add_done_callback(lambda _: loop.call_soon_threadsafe(self._hand_over, future))
        threading.Thread(target=compute, name="vizopt explorer", daemon=True).start()

    def wait(self) -> None:
        while self._pending:
            future, _ = self._pending
            future.exception()
            self._hand_over(future)

    def cancel(self) -> None:
        self._pending = None

    def _hand_over(self, future: Future[Any]) -> None:
        if self._pending and self._pending[0] is future:
            (_, finish), self._pending = self._pending, None
            finish(future)
