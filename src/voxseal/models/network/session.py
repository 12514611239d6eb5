"""Running the 8-bit copy on the calling thread, and on a second core when one is idle."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from voxseal.arrays import Floats
from voxseal.audio.runtime import open_session
from voxseal.cpu import has_spare_core

# Loading the graph again costs what several runs save, so a command with one clip does without.
_RUNS_WITHOUT = 4


class TwoCoreSession:
    """Stands in for an onnxruntime session. Its results do not depend on the cores that it gets.

    The layers are too small to share among more than two.
    """

    def __init__(self, graph: bytes) -> None:
        self._graph, self._alone = graph, open_session(graph, optimise=False)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._alone, name)

    def run(self, outputs: Sequence[str], inputs: Mapping[str, Floats]) -> Any:
        with _second_core.claim(has_spare_core()) as paired:
            if not paired:
                return self._alone.run(outputs, inputs)
            if self not in _second_core.sessions:
                _second_core.sessions[self] = open_session(self._graph, optimise=False, threads=2)
            return _second_core.sessions[self].run(outputs, inputs)


class _SecondCore:
    """The sessions that have a thread of their own, which one caller at a time may use."""

    def __init__(self) -> None:
        self.sessions: WeakKeyDictionary[TwoCoreSession, Any] = WeakKeyDictionary()
        self._lock = threading.Lock()
        self._running: set[int] = set()
        self._wanted = 0
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._stop_threads,
                after_in_parent=self._lock.release,
                after_in_child=self._start_afresh,
            )

    @contextmanager
    def claim(self, wanted: bool) -> Iterator[bool]:
        """Whether this run gets the second core. It does not while other runs fill the cores."""
        self._running.add(caller := threading.get_ident())
        self._wanted += wanted
        worthwhile = wanted and self._wanted > _RUNS_WITHOUT and len(self._running) == 1
        paired = worthwhile and self._lock.acquire(blocking=False)
        try:
            yield paired
        finally:
            self._running.discard(caller)
            if paired:
                self._lock.release()

    def _stop_threads(self) -> None:
        """A child would inherit the sessions without their threads."""
        self._lock.acquire()
        self.sessions.clear()

    def _start_afresh(self) -> None:
        self._running.clear()
        self._lock.release()


_second_core = _SecondCore()
