"""Passes over the training data on the workers. Between them it is on disk, to bound memory."""

import pickle
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from operator import add
from typing import IO, Generic, Protocol, TypeAlias, TypeVar

from voxseal.cpu import Item, Progress, Result
from voxseal.errors import FileError
from voxseal.evaluation.workers import Steps, Workers
from voxseal.protect.sealing import Sealer

StageProgress: TypeAlias = Callable[[str, int, int], None]
"""Called with the name of a stage, the steps of it that are done, and their total."""

_Read = TypeVar("_Read", covariant=True)


class Counted(Protocol[_Read]):
    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[_Read]: ...


@dataclass(frozen=True)
class Passes:
    workers: Workers
    progress: StageProgress | None = None
    prefix: str = ""

    def map(
        self, stage: str, function: Callable[[Item], Result], items: Counted[Item]
    ) -> Iterator[Result]:
        return self.counting(stage, self.workers(function, items), len(items))

    def total(self, stage: str, function: Callable[[Item], Result], items: Counted[Item]) -> Result:
        """The sum of the results. It is taken in order, so the workers cannot change it."""
        return reduce(add, self.map(stage, function, items))

    def counting(self, stage: str, items: Iterable[Item], total: int) -> Iterator[Item]:
        return Steps(total, self.stage(stage)).over(items)

    def stage(self, name: str) -> Progress | None:
        return self.progress and partial(self.progress, self.prefix + name)


def batches(items: Iterable[Item], size: Callable[[Item], int], least: int) -> Iterator[list[Item]]:
    """Join items until their sizes add up to `least`, which makes them worth a worker's task."""
    batch: list[Item] = []
    for item in items:
        batch.append(item)
        if sum(map(size, batch)) >= least:
            yield batch
            batch = []
    if batch:
        yield batch


@dataclass(frozen=True)
class Spool(Generic[Item]):
    """A sequence that can be read again and again, one item at a time."""

    _file: IO[bytes]
    _offsets: list[int]
    """Where each item starts, and where the last one ends."""

    _sealer: Sealer

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[Item]:
        for start, stop in pairwise(self._offsets):
            self._file.seek(start)
            yield pickle.loads(self._sealer.open(self._file.read(stop - start), b""))


@contextmanager
def spooled(items: Iterable[Item]) -> Iterator[Spool[Item]]:
    """Write `items` to a private file with no name, which goes when the block or process ends.

    The key is only ever in memory, so what stays in the disk's free blocks cannot be read.
    """
    file = tempfile.TemporaryFile()  # noqa: SIM115  (closing must not hide a full disk's error)
    try:
        offsets, sealer = [0], Sealer(secrets.token_bytes(32))
        for item in items:
            try:
                file.write(sealer.seal(pickle.dumps(item, protocol=5), b""))
                file.flush()
                offsets.append(file.tell())
            except OSError as error:
                raise FileError(
                    f"Cannot keep training data in {tempfile.gettempdir()}: {error.strerror}. "
                    "Set TMPDIR to a folder with 0.5 GB free for each hour of speech."
                ) from error
        yield Spool(file, offsets, sealer)
    finally:
        with suppress(OSError):
            file.close()
