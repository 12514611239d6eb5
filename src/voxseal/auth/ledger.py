"""Writing attempt counts and audit entries, so that no decision is learnt before it is counted."""

import math
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import Connection

from voxseal import errors
from voxseal.auth.limits import Limit, Rate
from voxseal.store import attempts, auditlog
from voxseal.store.attempts import Count
from voxseal.store.auditlog import Entry
from voxseal.store.encrypted import EncryptedDatabase

LIBRARY = "library"
"""The caller of a call that names none."""

# The errors that a caller can cause, each kind before its parent, as the audit log names them.
_REFUSALS = {
    errors.TooManyAttemptsError: "too_many_attempts",
    errors.ChallengeError: "bad_challenge",
    errors.AudioLimitError: "too_large",
    errors.SpeechError: "bad_speech",
    errors.AudioError: "bad_audio",
    errors.SettingError: "bad_request",
    errors.UnknownUserError: "unknown_user",
    errors.UserExistsError: "user_exists",
}


def refusal_code(error: Exception) -> str | None:
    """None for an error that is not the caller's doing."""
    return next((code for kind, code in _REFUSALS.items() if isinstance(error, kind)), None)


class Account(NamedTuple):
    """One of the counts that an attempt is charged to."""

    limit: Limit | Rate
    subject: bytes
    share: float = 1.0
    """How much of a failure it bears."""


class Ledger:
    def __init__(
        self,
        vault: EncryptedDatabase,
        audit_days: float | None,
        audit_entries: int | None,
        prune_every: int,
    ) -> None:
        bounds = (each for each in (audit_days, audit_entries) if each is not None)
        if not (all(each > 0 for each in bounds) and prune_every >= 0):
            raise errors.SettingError(
                "audit_days and audit_entries must be above 0, and prune_every 0 or more."
            )
        self._audit_days, self._audit_entries = audit_days, audit_entries
        self._vault, self._prune_every = vault, prune_every
        keys = vault.migrate()  # Now, since counts and entries are written without the header.
        self.tag = keys.tag  # A rotation leaves tags as they are.
        # Counts and entries lock only their own rows, so they need not wait for a rotation.
        self.write = vault.database.write

    def record(self, entry: Entry) -> None:
        check_caller(entry.token_id)
        with self.write() as connection:
            auditlog.append(connection, entry)

    def finding(self, action: str, user: str | None, caller: str) -> Entry:
        """The entry for a voice that was looked for among many users."""
        outcome, tag = ("found", self.tag(user)) if user else ("unknown", None)
        return Entry(action, outcome, caller, tag)

    def prune(self) -> None:
        now = time.time()
        with self.write() as connection:
            attempts.prune(connection, now=now)
        with self.write() as connection:
            before = self._audit_days and now - self._audit_days * 86_400
            auditlog.prune(connection, before=before, keep=self._audit_entries)

    def check_turn(self, accounts: Sequence[Account]) -> None:
        """Refuse early, before any audio is analysed."""
        with self._vault.read() as transaction:
            connection = transaction.connection
            _require_turn({each: attempts.read(connection, each.subject) for each in accounts})

    @contextmanager
    def attempt(
        self, accounts: Sequence[Account], *, failed: bool, heard: Iterable[str | None] = ()
    ) -> Iterator[Connection]:
        """Count a decision before anyone learns it, or withhold it if a limit is reached.

        Parallel calls take turns here, so a limit holds exactly, and a burst of genuine calls is
        not mistaken for failures. The accounts of the users who were `heard` are cleared.
        """
        with self.write() as connection:
            _require_turn(counts := _locked(connection, accounts))
            for (limit, subject, share), count in self._uncleared(connection, counts, heard):
                if failed:
                    after = limit.after_failure(count, time.time(), share)
                    attempts.save(connection, subject, after, limit.expiry(after))
            yield connection

    @contextmanager
    def refund(self, accounts: Sequence[Account], part: float, heard: str) -> Iterator[Connection]:
        """Take back a part of one failure, now that a user was `heard`."""
        with self.write() as connection:
            counts = _locked(connection, accounts)
            for (limit, subject, share), count in self._uncleared(connection, counts, [heard]):
                after = replace(count, failures=max(0.0, count.failures - part * share))
                attempts.save(connection, subject, after, limit.expiry(after))
            yield connection

    def _uncleared(
        self, connection: Connection, counts: Mapping[Account, Count], heard: Iterable[str | None]
    ) -> list[tuple[Account, Count]]:
        """Clear the counts of those who were heard, and return the rest."""
        tags = {self.tag(user) for user in heard if user} & {each.subject for each in counts}
        for tag in tags:
            attempts.clear(connection, tag)
        return [(each, count) for each, count in counts.items() if each.subject not in tags]

    @contextmanager
    def refusals_recorded(self, entry: Entry) -> Iterator[None]:
        check_caller(entry.token_id)
        # By chance and not by a count, since an application may make a new object for each call.
        if self._prune_every and not secrets.randbelow(self._prune_every):
            self.prune()
        try:
            yield
        except errors.VoxsealError as error:
            if code := refusal_code(error):
                self.record(replace(entry, outcome=code))
            raise

    @contextmanager
    def change_recorded(self, entry: Entry, outcome: str) -> Iterator[None]:
        """The entry is written first, so that no crash leaves a change without one."""
        self.record(entry)
        try:
            yield
        except errors.VoxsealError as error:
            if not isinstance(error, errors.StoreError):  # Which may have followed the commit.
                self._conclude(entry, refusal_code(error) or "failed")
            raise
        self._conclude(entry, outcome)

    def _conclude(self, entry: Entry, outcome: str) -> None:
        with self.write() as connection:
            auditlog.conclude(connection, entry, outcome)


def check_caller(caller: str) -> str:
    if not (isinstance(caller, str) and 0 < len(caller) <= 100 and caller.isprintable()):
        raise errors.SettingError("caller must be one line of text, of 1 to 100 characters.")
    return caller


def caller_subject(caller: str) -> bytes:
    return check_caller(caller).encode()


def screening_subject(caller: str) -> bytes:
    """It is no other caller's subject, since a caller is one line."""
    return b"screen\n" + caller_subject(caller)


def _locked(connection: Connection, accounts: Sequence[Account]) -> dict[Account, Count]:
    """Always in one order, so that two attempts cannot each wait for the other."""
    ordered = sorted(accounts, key=lambda each: each.subject)
    return {each: attempts.lock(connection, each.subject) for each in ordered}


def _require_turn(counts: Mapping[Account, Count]) -> None:
    waits = (
        (each.limit.wait(count, time.time()), each.limit.cause) for each, count in counts.items()
    )
    wait, cause = max(waits)
    if wait:
        error = errors.TooManyAttemptsError(f"{cause} Try again in {math.ceil(wait)} s.")
        error.retry_after = wait
        raise error
