"""The index in memory of a store's templates, kept in step with the database."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from voxseal.arrays import Floats
from voxseal.cpu import Progress
from voxseal.errors import DamagedError
from voxseal.recognition.bands import Band, common_bands
from voxseal.recognition.embeddings import Embedding
from voxseal.recognition.profiles import MAX_TEMPLATES
from voxseal.recognition.scheme import Index
from voxseal.store import blocks
from voxseal.store.blocks import Templates
from voxseal.store.encrypted import EncryptedDatabase
from voxseal.store.header import State
from voxseal.store.recognisers import Recogniser, Recognisers
from voxseal.store.record import Record, bands_in, generation_in, templates_in
from voxseal.store.salvage import in_pages
from voxseal.store.schema import FORMAT
from voxseal.store.transaction import KEPT_REMOVALS, Opened, Transaction

_SEARCHED_SEGMENTS = 8
_CHECKED_USERS = 5_000
"""Up to this many are loaded from their records, which also shows any damage to those."""


class _Shelf(NamedTuple):
    """The users of one generation who meet speech of one band in the same band."""

    seed: bytes
    """The generation's secret, since a restored copy may have another of the same number."""

    heard_in: Band
    compared_in: Band


class GalleryIndex:
    """Loaded by the first search in each band. Later ones read only the records that changed."""

    def __init__(self, vault: EncryptedDatabase, recognisers: Recognisers) -> None:
        self._vault, self._recognisers = vault, recognisers
        self._lock, self._process = threading.Lock(), os.getpid()
        self._state: State | None = None
        self._newest: dict[int, int] = {}  # The digest of the newest record in that state.
        self._bands: set[Band] = set()
        self.indexes: dict[_Shelf, Index] = {}

    def holds(self, band: Band) -> bool:
        """Whether a search with speech of `band` would need no pass over all records."""
        return self._state is not None and band in self._bands

    @contextmanager
    def turn(self) -> Iterator[Transaction]:
        """A snapshot in which to call `nearest`. Threads take turns."""
        with self._own_lock(), self._vault.read() as transaction:
            yield transaction

    def clear(self) -> None:
        """After any search that is under way."""
        with self._own_lock():
            self.indexes, self._state = {}, None

    def _own_lock(self) -> threading.Lock:
        if self._process != os.getpid():
            # A thread that held the lock at `fork` does not exist here.
            self._lock, self._process = threading.Lock(), os.getpid()
        return self._lock

    def nearest(
        self,
        transaction: Transaction,
        queries: Sequence[tuple[Recogniser, Embedding]],
        count: int,
        progress: Progress | None = None,
    ) -> list[Record]:
        """The records of the `count` nearest users, for each query and band."""
        # Unset meanwhile, so that an update which fails midway is not taken as done.
        known, self._state = self._state, None
        whole, bands = False, {speech.band for _, speech in queries}
        if known and bands <= self._bands and self._caught_up(transaction, known):
            found, whole = self._search(transaction, queries, count)
        else:
            # Other bands stay only when one is added. Otherwise they may never be needed again.
            self._bands = bands if bands <= self._bands else self._bands | bands
            if self._loaded_from_blocks(transaction, progress):
                found, whole = self._search(transaction, queries, count)
        if not whole:  # The store is small, or something in it is damaged.
            self.indexes = {}
            for page in transaction.every_page(progress):
                self._add(transaction, page, self._bands)
            found, _ = self._search(transaction, queries, count)
        if transaction.state is not known:
            self._newest = _digests(transaction.opened(transaction.latest_rows(1)))
        self._state = transaction.state
        return found

    def _loaded_from_blocks(self, transaction: Transaction, progress: Progress | None) -> bool:
        """False unless the search blocks account for every user."""
        users, self.indexes = transaction.state.users, {}
        if users <= _CHECKED_USERS or transaction.format < FORMAT:
            return False
        for done, heard_in in enumerate(self._bands):
            seen = 0
            with suppress(DamagedError):
                for count in self._add_blocks(transaction, heard_in):
                    seen += count
                    if progress:
                        progress((done * users + min(seen, users)) // len(self._bands), users)
            if seen != users:
                return False
        return True

    def _add_blocks(self, transaction: Transaction, heard_in: Band) -> Iterator[int]:
        """Yields how many users each step has added."""
        recognisers, with_additions = self._recognisers.of(transaction), []
        for lone, others in blocks.read(transaction.connection, transaction.keys, heard_in):
            with_additions += others
            for each in lone:
                if each.generation in recognisers:  # A block may have been written back.
                    self._shelve(recognisers[each.generation], heard_in, each)
                    yield len(each.ids)
        for ids in in_pages(with_additions):
            page = transaction.opened(transaction.rows_by_ids(ids))
            self._add(transaction, page, [heard_in])
            yield len(page)

    def _search(
        self, transaction: Transaction, queries: Sequence[tuple[Recogniser, Embedding]], count: int
    ) -> tuple[list[Record], bool]:
        """The nearest records, and whether the database still has all that the index named."""
        ids = []
        for recogniser, speech in queries:
            vectors = speech.by_band()
            for (seed, heard_in, band), index in self.indexes.items():
                if (seed, heard_in) == (recogniser.generation.seed, speech.band):
                    few = _few(vectors[common_bands(vectors, [band])[0]])
                    query = recogniser.matcher.schemes[band].record(few)
                    ids += index.nearest(query, count * MAX_TEMPLATES)[:count]
        records = list(transaction.by_ids(ids))
        return records, len(records) == len(ids)

    def _caught_up(self, transaction: Transaction, known: State) -> bool:
        """Apply the changes since `known`. False if the index must be loaded afresh."""
        state = transaction.state
        behind = state.revision - known.revision
        if behind == 0:
            return known is state or replace(known, fmr=state.fmr) == state
        if not 0 < behind <= KEPT_REMOVALS:
            return False
        with suppress(DamagedError):
            seeds = {each.seed for each in state.generations.values()}
            self.indexes = {on: each for on, each in self.indexes.items() if on.seed in seeds}
            removed = transaction.removed_since(known.revision)
            for index in self.indexes.values():
                index.remove(removed)
            users = known.users - sum(each <= known.revision for each in removed)
            for page in transaction.pages(after=known.revision):
                self._add(transaction, [(row, transaction.open(row)) for row in page], self._bands)
                users += len(page)
            # A restored copy can pass the known revision with another history, which these show.
            kept = {at: digest for at, digest in self._newest.items() if at not in removed}
            present = _digests(transaction.opened(transaction.rows_by_ids([*kept])))
            return users == state.users and present == kept
        return False

    def _add(self, transaction: Transaction, page: Sequence[Opened], bands: Iterable[Band]) -> None:
        alike: dict[tuple[int, bytes], list[Opened]] = defaultdict(list)
        for row, plain in page:
            alike[generation_in(plain), bands_in(plain)].append((row, plain))
        recognisers = self._recognisers.of(transaction)
        for (number, counts), opened in alike.items():
            for heard_in in bands:
                band = blocks.compared_in(heard_in, counts)
                ids = [row[0] for row, _ in opened for _ in range(counts[band])]
                templates = [each for _, plain in opened for each in templates_in(plain, band)]
                self._shelve(recognisers[number], heard_in, Templates(number, band, ids, templates))

    def _shelve(self, recogniser: Recogniser, heard_in: Band, new: Templates) -> None:
        if heard_in in recogniser.matcher.schemes:
            self._index(recogniser, heard_in, new.band).add(new.ids, new.templates)

    def _index(self, recogniser: Recogniser, heard_in: Band, band: Band) -> Index:
        shelf = _Shelf(recogniser.generation.seed, heard_in, band)
        if shelf not in self.indexes:
            by_band = recogniser.generation.statistics.by_band.items()
            users = sum(count for widest, count in by_band if max(widest, heard_in) is band)
            self.indexes[shelf] = recogniser.matcher.schemes[band].scheme.index(users)
        return self.indexes[shelf]


def _digests(records: Iterable[Opened]) -> dict[int, int]:
    return {row[0]: hash(plain) for row, plain in records}


def _few(vectors: Floats) -> Floats:
    """Enough of a long probe to find the nearest users, who are then scored on all of it."""
    return vectors[:: -(-len(vectors) // _SEARCHED_SEGMENTS)]
