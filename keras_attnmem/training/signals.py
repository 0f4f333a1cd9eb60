"""Letting Ctrl-C and SIGTERM wait for the end of a step."""

import signal
import threading
from typing import Any


class StopSignals:
    """A context in which those signals can be put off.

    While `is_deferring`, the first is only noted, and is raised again as the context ends. Any
    other acts at once, as it would have.
    """

    def __init__(self) -> None:
        self.is_deferring = False
        self.was_received = False
        self._deferred: int | None = None
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> "StopSignals":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *error: Any) -> None:
        self._restore_handlers()
        if self._deferred:
            signal.raise_signal(self._deferred)

    def _receive(self, number: int, frame: Any) -> None:
        self.was_received = True
        self._restore_handlers()
        if self.is_deferring:
            self._deferred = number
        else:
            signal.raise_signal(number)

    def _restore_handlers(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
