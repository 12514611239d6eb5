"""Deleting a user so that no damage in the file can bring them back, or take another with them."""

import math
import time

from voxseal.errors import DamagedError
from voxseal.store import attempts, salvage
from voxseal.store.copying import rebuild_after_damage, rebuild_if_damaged
from voxseal.store.database import BrokenTablesError
from voxseal.store.encrypted import EncryptedDatabase
from voxseal.store.transaction import Transaction

_RECHECK_SECONDS = 60


class Deleter:
    def __init__(self, vault: EncryptedDatabase) -> None:
        self._vault, self._checked_at = vault, -math.inf

    def delete(self, name: str) -> None:
        try:
            with self._vault.write() as transaction:
                self._require_nothing_hidden(transaction, name)
                transaction.get(name)
                _erase(transaction, name)
            return
        except BrokenTablesError:
            rebuild_after_damage(self._vault)
        except DamagedError:  # Following its pointers to erase it could erase another record.
            rebuild_if_damaged(self._vault)
        with self._vault.write() as transaction:
            _erase(transaction, name)

    def _require_nothing_hidden(self, transaction: Transaction, name: str) -> None:
        """A record that a damaged index hides would outlive deletion, and return with a repair."""
        # Many deletions in a row share one check, which takes as long as the store is large.
        if time.monotonic() - self._checked_at > _RECHECK_SECONDS or not transaction.has(name):
            if not salvage.index_is_whole(transaction.connection):
                raise BrokenTablesError.of(transaction.location)
            self._checked_at = time.monotonic()


def _erase(transaction: Transaction, name: str) -> None:
    transaction.remove(name)
    attempts.clear(transaction.connection, transaction.keys.tag(name))
