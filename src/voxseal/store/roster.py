"""The in-memory index of a store, kept in step with the database."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from voxseal.binary.index import TemplateIndex
from voxseal.binary.template import Template
from voxseal.cpu import Progress
from voxseal.errors import DamagedError
from voxseal.recognition.matcher import MAX_TEMPLATES
from voxseal.store.header import State
from voxseal.store.record import Record, templates_in
from voxseal.store.transaction import KEPT_REMOVALS, Opened, Transaction
from voxseal.store.vault import Vault


class Roster:
    """Loaded by the first search. Later ones read only the records that changed."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._lock, self._process = threading.Lock(), os.getpid()
        self._state: State | None = None
        self.index = TemplateIndex()

    def nearest(
        self, probes: Sequence[Template], count: int, progress: Progress | None = None
    ) -> tuple[list[Record], State]:
        """The records of the `count` nearest users, and the store's state at that moment."""
        if self._process != os.getpid():
            # A thread that held the lock at `fork` does not exist here.
            self._lock, self._process = threading.Lock(), os.getpid()
        with self._lock, self._vault.read() as transaction:
            # Unset meanwhile, so that an update which fails midway is not taken as done.
            known, self._state = self._state, None
            found = None
            if known and self._caught_up(transaction, known):
                found, whole = self._search(transaction, probes, count)
                found = found if whole else None  # Something was damaged since it was loaded.
            if found is None:
                self.index = TemplateIndex(expected=transaction.state.users)
                for page in transaction.every_page(progress):
                    self._add(page)
                found, _ = self._search(transaction, probes, count)
            self._state = transaction.state
            return found, transaction.state

    def _search(
        self, transaction: Transaction, probes: Sequence[Template], count: int
    ) -> tuple[list[Record], bool]:
        """The nearest records, and whether the database still has all that the index named."""
        ids = self.index.nearest(probes, count * MAX_TEMPLATES)[:count]
        records = list(transaction.by_ids(ids))
        return records, len(records) == len(ids)

    def _caught_up(self, transaction: Transaction, known: State) -> bool:
        """Apply the changes since `known`. False if the index must be loaded afresh."""
        behind = transaction.state.revision - known.revision
        if behind == 0:  # A restored copy can have the same revision and other users.
            census = replace(known.census, fmr=transaction.state.census.fmr)
            return replace(known, census=census).to_bytes() == transaction.state.to_bytes()
        if not 0 < behind <= KEPT_REMOVALS:
            return False
        with suppress(DamagedError):
            self.index.remove(transaction.removed_since(known.revision))
            for page in transaction.pages(after=known.revision):
                self._add([(row, transaction.open(row)) for row in page])
            return True
        return False

    def _add(self, page: Sequence[Opened]) -> None:
        ids, templates = [], []
        for row, plain in page:
            for template in templates_in(plain):
                ids.append(row[0])
                templates.append(template)
        self.index.add(ids, templates)
