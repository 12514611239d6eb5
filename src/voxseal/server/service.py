"""The service's actions: the store, behind tokens, attempt limits and the audit log.

Methods block, and are called from many threads. They take names that `normal_name` has passed.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Literal

from sqlalchemy import Connection

from voxseal.audio.channels import find_speech, read_speech
from voxseal.audio.recording import Source, check_duration, source_name
from voxseal.audio.speech import Speech, seconds
from voxseal.errors import UnknownUserError, VoxsealError
from voxseal.recognition.analysed import Band
from voxseal.recognition.decisions import Enrolment
from voxseal.recognition.enrolment import Voice, analyse_voice
from voxseal.recognition.probe import Probe, analyse_probe
from voxseal.server.capacity import Cores
from voxseal.server.refusals import RefusalError, callers_fault
from voxseal.server.settings import Settings
from voxseal.store import attempts, auditlog
from voxseal.store.attempts import Count, Limit
from voxseal.store.auditlog import BEGUN, Entry
from voxseal.store.tokens import Token, check_token
from voxseal.store.transaction import Transaction
from voxseal.store.voicestore import VoiceStore

Mode = Literal["new", "add", "replace"]


class Service:
    def __init__(self, store: VoiceStore, settings: Settings | None = None) -> None:
        self.settings = settings = settings or Settings()
        self.on_token: Callable[[Token], None] = lambda _: None
        """Called with each token that is presented and genuine."""

        self._per_user = Limit(
            settings.verify_tries, settings.verify_delay, settings.verify_max_delay
        )
        self._per_token = Limit(
            settings.identify_tries, settings.identify_delay, settings.identify_max_delay
        )
        self._store, self._vault, self._model = store, store.vault, store.model
        self._prior = store.vault.model_record().prior
        self._stand_in: str | None = None
        self._cores = Cores(store.threads, patience=settings.queue_timeout)
        # Counts and entries lock only their own rows, so they need not wait for a rotation.
        self._write = store.vault.database.write
        with store.vault.read() as transaction:
            self._tag = transaction.keys.tag  # A rotation leaves tags as they are.

    def authorise(self, text: str, scope: str | None) -> Token:
        token = check_token(self._vault, text)
        if token is None:
            raise RefusalError("unauthorized", "This token is unknown, or was revoked.")
        self.on_token(token)
        if scope and scope not in token.scopes:
            self._record(Entry(scope, "forbidden", token.id))
            raise RefusalError("forbidden", f"This token lacks the scope `{scope}`.")
        return token

    def verify(self, token: Token, user: str, audio: Source, channel: int | None = None) -> bool:
        """An unknown user goes through the same steps, against somebody else's record."""
        tag = self._tag(user)
        with self._refusals_recorded(Entry("verify", BEGUN, token.id, tag)):
            with self._vault.read() as transaction:
                _require_turn(self._per_user, attempts.read(transaction.connection, tag))
                known, stand_in = transaction.has(user), self._anybody(transaction)
                compared = user if known else stand_in
                band = _band_of(transaction, compared)
            probe = self._probe(audio, channel, band=band)
            accepted = self._compare(compared, probe) and known
            with self._attempt(self._per_user, tag, failed=not accepted) as connection:
                if accepted:
                    attempts.clear(connection, tag)
                outcome = "accepted" if accepted else "rejected"
                auditlog.append(connection, Entry("verify", outcome, token.id, tag))
        return accepted

    def identify(self, token: Token, audio: Source, channel: int | None = None) -> str | None:
        """A match does not clear the count, or one enrolled voice would buy endless guesses."""
        subject = token.id.encode()
        with self._refusals_recorded(Entry("identify", BEGUN, token.id)):
            with self._vault.read() as transaction:
                _require_turn(self._per_token, attempts.read(transaction.connection, subject))
            both = transaction.state.census.narrow_users > 0
            user = self._store.identify(self._probe(audio, channel, both=both)).user
            with self._attempt(self._per_token, subject, failed=user is None) as connection:
                outcome, tag = ("found", self._tag(user)) if user else ("unknown", None)
                auditlog.append(connection, Entry("identify", outcome, token.id, tag))
        return user

    def enroll(
        self,
        token: Token,
        user: str,
        recordings: Sequence[Source],
        mode: Mode = "new",
        channel: int | None = None,
    ) -> Enrolment:
        tag, adding, replacing = self._tag(user), mode == "add", mode == "replace"
        outcome = {"new": "enrolled", "add": "added", "replace": "replaced"}[mode]
        with self._change_recorded(Entry("enroll", BEGUN, token.id, tag), outcome):
            self._store.check_enrolment(user, add=adding, replace=replacing)
            voice = self._cores.run(lambda: self._voice(recordings, channel))
            enrolment = self._store.enroll(user, voice, add=adding, replace=replacing)
            if not adding:  # Earlier failures were against another template, or against nobody.
                with self._write() as connection:
                    attempts.clear(connection, tag)
        return enrolment

    def delete(self, token: Token, user: str) -> None:
        with self._change_recorded(Entry("delete", BEGUN, token.id, self._tag(user)), "deleted"):
            self._store.delete(user)

    def users(self, token: Token) -> list[str]:
        names = self._store.users()
        self._record(Entry("list", "listed", token.id))
        return names

    def speech_seconds(self, audio: Source, channel: int | None = None) -> float:
        return self._cores.run(lambda: seconds(read_speech(audio, channel=channel)))

    def check_health(self) -> None:
        """Raise unless this process holds the current key and could record a decision."""
        with self._vault.read():
            pass
        with self._write() as connection:
            attempts.rehearse(connection)
            auditlog.rehearse(connection)

    @property
    def damaged(self) -> int:
        """How many users the latest listing or loading of the index had to leave out."""
        return self._store.damaged

    def prune(self) -> None:
        """Keep the attempt counts and the audit log within their bounds."""
        now, settings = time.time(), self.settings
        with self._write() as connection:
            attempts.prune(connection, now=now)
        with self._write() as connection:
            before = now - settings.audit_days * 86_400
            auditlog.prune(connection, before=before, keep=settings.audit_entries)

    def _anybody(self, transaction: Transaction) -> str:
        """The name of some enrolled user, if there is one."""
        self._stand_in = name = self._stand_in or next(
            (record.name for record in transaction.sample(1, without="")), None
        )
        return name or "nobody"

    def _compare(self, name: str, probe: Probe) -> bool:
        try:
            return self._store.verify(name, probe).accepted
        except VoxsealError as error:
            self._stand_in = None  # It may be the stand-in's record that is gone or damaged.
            if isinstance(error, UnknownUserError):
                return False
            raise

    def _probe(
        self, audio: Source, channel: int | None, *, band: Band = Band.WIDE, both: bool = False
    ) -> Probe:
        """On one core, and with no transaction of its own."""
        return self._cores.run(
            lambda: analyse_probe(self._model, audio, channel=channel, band=band, both_bands=both)
        )

    def _voice(self, recordings: Sequence[Source], channel: int | None) -> Voice:
        """A small upload can hold hours of sound, so the limit on length is on all together."""
        found: list[Speech] = []
        for number, recording in enumerate(recordings, 1):
            name = source_name(recording, f"Recording {number}")
            found.append(find_speech(recording, channel=channel, name=name))
            check_duration("The enrolment", sum(speech.duration for speech in found))
        return analyse_voice(self._model, found, prior=self._prior)

    @contextmanager
    def _attempt(self, limit: Limit, subject: bytes, *, failed: bool) -> Iterator[Connection]:
        """Count a decision before anyone learns it, or withhold it if the limit is reached.

        Parallel requests take turns here, so a limit holds exactly, and a burst of genuine
        requests is not mistaken for failures.
        """
        with self._write() as connection:
            count = attempts.lock(connection, subject)
            _require_turn(limit, count)
            if failed:
                attempts.save(connection, subject, limit.after_failure(count, time.time()), limit)
            yield connection

    def _record(self, entry: Entry) -> None:
        with self._write() as connection:
            auditlog.append(connection, entry)

    @contextmanager
    def _refusals_recorded(self, entry: Entry) -> Iterator[None]:
        try:
            yield
        except VoxsealError as error:
            if refusal := callers_fault(error):
                self._record(replace(entry, outcome=refusal.code))
            raise

    @contextmanager
    def _change_recorded(self, entry: Entry, outcome: str) -> Iterator[None]:
        """The entry is written first, so that no crash leaves a change without one."""
        self._record(entry)
        try:
            yield
        except VoxsealError as error:
            if refusal := callers_fault(error):
                self._conclude(entry, refusal.code)
            raise
        self._conclude(entry, outcome)

    def _conclude(self, entry: Entry, outcome: str) -> None:
        with self._write() as connection:
            auditlog.conclude(connection, entry, outcome)


def _band_of(transaction: Transaction, name: str) -> Band:
    """The widest band in which `name` can be compared."""
    if transaction.state.census.narrow_users:
        with suppress(VoxsealError):  # The comparison meets the same fault, and reports it.
            return min(transaction.get(name).profile)
    return Band.WIDE


def _require_turn(limit: Limit, count: Count) -> None:
    if wait := limit.wait(count, time.time()):
        raise RefusalError(
            "too_many_attempts",
            f"Too many attempts have failed. Try again in {math.ceil(wait)} s.",
            retry_after=wait,
        )
