"""How much work the service takes on. What does not fit is refused at once, or soon."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

from voxseal.cpu import Result, single_threaded, worker_pool
from voxseal.server.refusals import overloaded


class Slots:
    """A bound on requests in progress. Each has a thread on which to wait for the database."""

    def __init__(self, size: int) -> None:
        self.taken = 0
        self._size = size
        self._threads = ThreadPoolExecutor(size, "voxseal-request")

    @contextmanager
    def take(self) -> Iterator[None]:
        """Call this on the event loop only, which is why the count needs no lock."""
        if self.taken >= self._size:
            raise overloaded()
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1

    async def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)


class Cores:
    """One thread per core for analysis, which bounds its memory and keeps the cores busy."""

    def __init__(self, count: int, *, patience: float) -> None:
        self._threads = worker_pool(count, "voxseal-analysis")
        self._patience = patience

    def run(self, job: Callable[[], Result]) -> Result:
        """Wait for `job`, unless no core starts it within `patience` seconds."""
        with single_threaded():
            future = self._threads.submit(job)
            wait([future], self._patience)
            if future.cancel():  # Succeeds only for a job that is still in the queue.
                raise overloaded()
            try:
                return future.result()
            finally:
                del future  # It would tie an error to this frame, keeping the audio in a cycle.
