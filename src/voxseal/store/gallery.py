"""The index in memory of a store's templates, kept in step with the database."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from voxseal.cpu import Progress
from voxseal.errors import DamagedError
from voxseal.recognition.matcher import MAX_TEMPLATES
from voxseal.recognition.scheme import Index, Query
from voxseal.store.encrypted import EncryptedDatabase
from voxseal.store.header import State
from voxseal.store.recognisers import Recognisers
from voxseal.store.record import Record, generation_in, templates_in
from voxseal.store.transaction import KEPT_REMOVALS, Opened, Transaction


class GalleryIndex:
    """Loaded by the first search. Later ones read only the records that changed."""

    def __init__(self, vault: EncryptedDatabase, recognisers: Recognisers) -> None:
        self._vault, self._recognisers = vault, recognisers
        self._lock, self._process = threading.Lock(), os.getpid()
        self._state: State | None = None
        self.indexes: dict[bytes, Index] = {}
        """For each generation, by its secret: a restored copy may have others of one number."""

    @contextmanager
    def turn(self) -> Iterator[Transaction]:
        """A snapshot in which to call `nearest`. Threads take turns."""
        if self._process != os.getpid():
            # A thread that held the lock at `fork` does not exist here.
            self._lock, self._process = threading.Lock(), os.getpid()
        with self._lock, self._vault.read() as transaction:
            yield transaction

    def nearest(
        self,
        transaction: Transaction,
        queries: Mapping[int, Query],
        count: int,
        progress: Progress | None = None,
    ) -> list[Record]:
        """The records of the `count` nearest users in each generation that has a query."""
        # Unset meanwhile, so that an update which fails midway is not taken as done.
        known, self._state = self._state, None
        whole = False
        if known and self._caught_up(transaction, known):
            found, whole = self._search(transaction, queries, count)
        if not whole:  # Not loaded, too far behind, or damaged since it was loaded.
            self._prepare(transaction, kept={})
            for page in transaction.every_page(progress):
                self._add(transaction, page)
            found, _ = self._search(transaction, queries, count)
        self._state = transaction.state
        return found

    def _search(
        self, transaction: Transaction, queries: Mapping[int, Query], count: int
    ) -> tuple[list[Record], bool]:
        """The nearest records, and whether the database still has all that the index named."""
        ids = []
        for number, query in queries.items():
            ids += self._index(transaction, number).nearest(query, count * MAX_TEMPLATES)[:count]
        records = list(transaction.by_ids(ids))
        return records, len(records) == len(ids)

    def _caught_up(self, transaction: Transaction, known: State) -> bool:
        """Apply the changes since `known`. False if the index must be loaded afresh."""
        state = transaction.state
        behind = state.revision - known.revision
        if behind == 0:  # A restored copy can have the same revision and other users.
            return known is state or replace(known, fmr=state.fmr).to_bytes() == state.to_bytes()
        if not 0 < behind <= KEPT_REMOVALS:
            return False
        with suppress(DamagedError):
            self._prepare(transaction, kept=self.indexes)
            removed = transaction.removed_since(known.revision)
            for index in self.indexes.values():
                index.remove(removed)
            for page in transaction.pages(after=known.revision):
                self._add(transaction, [(row, transaction.open(row)) for row in page])
            return True
        return False

    def _prepare(self, transaction: Transaction, *, kept: Mapping[bytes, Index]) -> None:
        indexes = {}
        for each in self._recognisers.of(transaction).values():
            seed, users = each.generation.seed, each.generation.statistics.users
            indexes[seed] = kept[seed] if seed in kept else each.matcher.scheme.index(users)
        self.indexes = indexes

    def _add(self, transaction: Transaction, page: Sequence[Opened]) -> None:
        new: dict[int, tuple[list[int], list[bytes]]] = defaultdict(lambda: ([], []))
        for row, plain in page:
            ids, templates = new[generation_in(plain)]
            templates += (held := templates_in(plain))
            ids += [row[0]] * len(held)
        for number, (ids, templates) in new.items():
            self._index(transaction, number).add(ids, templates)

    def _index(self, transaction: Transaction, number: int) -> Index:
        return self.indexes[transaction.state.generations[number].seed]
