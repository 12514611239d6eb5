"""How work is spread over cores.

Each step of the arithmetic runs on one thread, and parallelism comes from taking several
recordings at once. That keeps results independent of the core count, and lets `threads=` cap the
whole load. Only where there is a single item may a step take a second core: see `has_spare_core`.
"""

import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from voxseal.errors import SettingError

Item = TypeVar("Item")
Result = TypeVar("Result")

Progress = Callable[[int, int], None]
"""Called with the number of steps done and their total."""


def thread_count(threads: int | None) -> int:
    """Return `threads`, or for None the number of cores that this process may use."""
    if threads is None:
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1
    if threads < 1:
        raise SettingError(f"threads must be at least 1, not {threads}.")
    return threads


class _BlasLimit:
    """BLAS has one thread setting per process, so concurrent callers share one limit."""

    def __init__(self) -> None:
        self._limit: Any = None
        self._lock, self._holders = threading.Lock(), 0
        if hasattr(os, "register_at_fork"):
            # A fork during a change of the setting would leave BLAS's own locks held in the child.
            os.register_at_fork(
                before=self._lock.acquire,
                after_in_parent=self._lock.release,
                after_in_child=self._start_afresh,
            )

    def _start_afresh(self) -> None:
        self._holders = 0
        self._lock.release()

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Keep BLAS on one thread inside the block, then restore the host's setting."""
        with self._lock:
            if not self._holders and _blas_has_threads():
                self._limit = _controller().limit(limits=1, user_api="blas")
                _release_control()
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders and self._limit:
                    self._limit.restore_original_limits()
                    self._limit = None
                    _release_control()


def _blas_has_threads() -> bool:
    libraries = _controller().lib_controllers
    return any(each.user_api == "blas" and each.num_threads != 1 for each in libraries)


def _release_control() -> None:
    """threadpoolctl ignores every other thread until the one that set a limit leaves a block."""
    with _controller().limit():
        pass


@cache
def _controller() -> Any:
    import numpy  # noqa: F401  (the controller sees only libraries that are already loaded)

    return ThreadpoolController()


single_threaded = _BlasLimit().hold


_this_thread = threading.local()


def worker_pool(threads: int, name: str = "") -> ThreadPoolExecutor:
    """Threads that each stand for a core, so that `parallel_map` starts no more within them."""
    return ThreadPoolExecutor(threads, name, lambda: setattr(_this_thread, "is_worker", True))


@contextmanager
def computing_on(run: Callable[[Callable[[], Any]], Any]) -> Iterator[None]:
    """Have `run` do this thread's analyses, so that waiting for a database holds no core."""
    _this_thread.run = run
    try:
        yield
    finally:
        del _this_thread.run


def compute(job: Callable[[], Result]) -> Result:
    """Do an analysis: here, or wherever `computing_on` says."""
    result: Result = getattr(_this_thread, "run", operator.call)(job)
    return result


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, threads: int | None = None
) -> Iterator[Result]:
    """Yield `function(item)` in order, with only a few items in memory at a time."""
    workers = thread_count(threads)
    with single_threaded():
        if workers == 1 or hasattr(_this_thread, "is_worker"):
            yield from map(function, items)
            return
        pool = worker_pool(workers)
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def map_all(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    threads: int | None,
    progress: Progress | None = None,
) -> list[Result]:
    """All of `parallel_map`. A single item is worked on by the calling thread."""
    results, alone = [], len(items) == 1
    _this_thread.is_alone = alone and thread_count(threads) > 1
    try:
        for result in parallel_map(function, items, threads=1 if alone else threads):
            results.append(result)
            if progress:
                progress(len(results), len(items))
    finally:
        _this_thread.is_alone = False
    return results


def has_spare_core() -> bool:
    """Whether this thread is on the only item of a `map_all` that may use more threads."""
    return getattr(_this_thread, "is_alone", False) and not hasattr(_this_thread, "is_worker")


def stage(progress: Progress | None, index: int, count: int) -> Progress | None:
    """Report one of `count` stages, each with steps of its own, as per cent of the whole."""
    return progress and (
        lambda done, total: progress((100 * index + 100 * done // total) // count, 100)
    )
