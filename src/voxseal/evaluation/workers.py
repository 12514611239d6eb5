"""One ordered, bounded map for training and evaluation, on this machine or a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from voxseal.cpu import Item, Progress, Result, parallel_map, single_threaded, thread_count
from voxseal.errors import SettingError

_CONNECT_SECONDS = 10


class Workers(Protocol):
    def __call__(
        self, function: Callable[[Item], Result], items: Iterable[Item], /
    ) -> Iterator[Result]:
        """Yield `function(item)` in order, with only a few items in memory at a time."""


def local_workers(threads: int | None = None) -> Workers:
    return partial(parallel_map, threads=thread_count(threads))


@contextmanager
def open_workers(*, threads: int | None = None, dask: str | None = None) -> Iterator[Workers]:
    """Yield this machine's cores, or the cluster whose scheduler listens at the address `dask`.

    A cluster needs the same version of voxseal, and the corpus at the same absolute path.
    """
    if dask is None:
        yield local_workers(threads)
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise SettingError("A cluster needs Dask: pip install 'voxseal[cluster]'.") from error
    try:
        client = Client(dask, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise SettingError(f"No Dask scheduler answers at {dask}: {error}") from error
    with client, single_threaded():
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError as error:
            raise SettingError(f"The Dask scheduler at {dask} has no workers.") from error
        yield partial(_cluster_map, client)


def _cluster_map(
    client: Any, function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    # The function may hold a whole model, so it travels once and not with every item.
    shared = client.submit(_Parcel(function).open, pure=False)
    limit = 2 * sum(client.nthreads().values())
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(client.submit(_call, shared, _Parcel(item), pure=False))
            if len(pending) > limit:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        client.cancel([shared, *pending])


class _Parcel:
    """Hides a value from Dask, which would search lists, tuples and dataclasses for tasks."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


def _call(function: Callable[[Any], Result], item: _Parcel) -> Result:
    with single_threaded():
        return function(item.open())


@dataclass
class Steps:
    """Reports the progress of several loops as that of one."""

    total: int
    progress: Progress | None
    done: int = 0

    def advance(self, steps: int = 1) -> None:
        self.done += steps
        if self.progress:
            self.progress(self.done, self.total)

    def over(self, items: Iterable[Item], sizes: Sequence[int] | None = None) -> Iterator[Item]:
        for at, item in enumerate(items):
            yield item
            self.advance(sizes[at] if sizes else 1)
