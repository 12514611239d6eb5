"""Enrolling one user, or many at once, under the newest generation."""

import dataclasses
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import cast

from voxseal.cpu import Progress, parallel_map, stage
from voxseal.errors import (
    AudioError,
    Remedy,
    SettingError,
    SpeechError,
    UnknownUserError,
    UserExistsError,
)
from voxseal.recognition.additions import Decider, repeats, same_voice
from voxseal.recognition.bands import Band
from voxseal.recognition.decisions import GOOD_ENROLMENT_SECONDS, Enrolment
from voxseal.recognition.embedder import Recordings, read_each
from voxseal.recognition.embeddings import Voice
from voxseal.recognition.profiles import extended
from voxseal.store.comparing import Comparer
from voxseal.store.encrypted import EncryptedDatabase
from voxseal.store.recognisers import Embeddings, Recogniser, Recognisers
from voxseal.store.record import History, Record, normal_name
from voxseal.store.results import BulkEnrolment
from voxseal.store.transaction import Transaction

# What concerns one user alone. Another process may take or delete a name at any time.
_REFUSALS = (AudioError, SettingError, UnknownUserError, UserExistsError)

_LEAST_MOVING_SHARE = 1 / 3  # Of the speech that a user has, or of a good enrolment.


@dataclass(frozen=True)
class Enroller:
    vault: EncryptedDatabase
    recognisers: Recognisers
    comparer: Comparer
    add: bool
    replace: bool
    other_names: bool = True
    must_exist: bool = False

    def __post_init__(self) -> None:
        if self.add and self.replace:
            raise SettingError("Choose one of --add and --replace (add= and replace= in Python).")
        if self.must_exist and not (self.add or self.replace):
            raise SettingError("`must_exist` goes with replacing a user, not with a new one.")

    def voices(
        self, audio: Recordings | Voice, channel: int | None, progress: Progress | None = None
    ) -> Embeddings[Voice]:
        threads, reading = self.recognisers.threads, stage(progress, 0, 2)
        recordings = cast(Recordings, audio)
        speech = cache(
            lambda: read_each(recordings, channel=channel, threads=threads, progress=reading)
        )

        def analyse(recogniser: Recogniser, _: Collection[Band]) -> Voice:
            embedder = self.recognisers.embedder(recogniser)
            return embedder.voice(speech(), progress=stage(progress, 1, 2))

        return Embeddings(audio if isinstance(audio, Voice) else None, analyse)

    def needs(self, transaction: Transaction, name: str) -> tuple[Record | None, list[Recogniser]]:
        """The record to add to, if any, and the newest generation followed by that record's."""
        earlier = transaction.get(name) if self.add else None
        if self.must_exist:
            transaction.require(name)  # It is not opened, so a damaged record can be replaced.
        if not (self.add or self.replace) and transaction.has(name):
            raise UserExistsError(f"{name!r} is already enrolled.", Remedy.ADD_OR_REPLACE)
        each = self.recognisers.of(transaction)
        return earlier, [each[max(each)], *([each[earlier.generation]] if earlier else [])]

    def prepare(self, name: str, voices: Embeddings[Voice]) -> list[Recogniser]:
        """Do the slow part, with no transaction open. A refusal of the name comes first."""
        with self.vault.read() as transaction:
            _, needed = self.needs(transaction, name)
        voices.ready(needed)
        return needed

    def enroll(self, name: str, voices: Embeddings[Voice]) -> Enrolment:
        while True:
            newest = self.prepare(name, voices)[0]
            generation = newest.generation
            others = self.comparer.namesakes(voices, name, wanted=self.other_names)
            voice, now = voices[newest], time.time()
            history = History(now, now, (voice.seconds,))
            record = Record(name, generation.number, newest.matcher.profile(voice), history)
            with self.vault.write() as transaction:
                earlier, needed = self.needs(transaction, name)
                if needed[0].generation.seed != generation.seed or not voices.has(needed[-1]):
                    continue  # A generation began meanwhile.
                record = self.comparer.protected(transaction, record, voice, others, earlier)
                if earlier:
                    decider, heard = (
                        self.comparer.decider(transaction, needed[-1]),
                        voices[needed[-1]],
                    )
                    record = _added(record, earlier, decider, heard, transaction.state.fmr)
                if transaction.has(name):
                    transaction.remove(name)
                transaction.put(record)
            return Enrolment(name, voice.seconds, record.templates, others.names, record is earlier)

    def enroll_each(
        self,
        users: Mapping[str, Recordings | Voice],
        channel: int | None,
        progress: Progress | None,
    ) -> BulkEnrolment:
        """Analyse users in parallel and commit them one by one, so that finished work is kept."""
        report = BulkEnrolment()

        def prepare(user: str) -> tuple[Enroller, Embeddings[Voice]] | str | None:
            try:
                with self.vault.read() as transaction:
                    known = transaction.has(normal_name(user))
                if known and not (self.add or self.replace):
                    return None
                enroller = dataclasses.replace(self, add=self.add and known)
                enroller.prepare(normal_name(user), voices := self.voices(users[user], channel))
            except _REFUSALS as error:
                return str(error)
            return enroller, voices

        outcomes = parallel_map(prepare, users, threads=self.recognisers.threads)
        for done, (user, outcome) in enumerate(zip(users, outcomes, strict=True), 1):
            if outcome is None:
                report.skipped.append(user)
            elif isinstance(outcome, str):
                report.refused[user] = outcome
            else:
                try:
                    enrolment = outcome[0].enroll(normal_name(user), outcome[1])
                    report.enrolled.append(user)
                    if enrolment.also_enrolled_as:
                        report.also_enrolled_as[user] = enrolment.also_enrolled_as
                except _REFUSALS as error:
                    report.refused[user] = str(error)
            if progress:
                progress(done, len(users))
        return report


def _added(new: Record, earlier: Record, decider: Decider, voice: Voice, fmr: float) -> Record:
    """The voice is checked under the generation that the user has, and kept under the newest."""
    if not same_voice(decider, voice, earlier.profile, fmr):
        cause = f"This does not sound like {new.name!r}, so it was not added."
        raise SpeechError(cause, Remedy.REPLACE)
    if earlier.generation != new.generation:
        _require_as_good(voice, earlier)
        history = dataclasses.replace(new.history, enrolled_at=earlier.history.enrolled_at)
        return dataclasses.replace(new, history=history)
    if repeats(decider, voice, earlier.profile):
        return earlier  # As when a bulk addition is resumed.
    profile, history = extended(earlier.profile, new.profile), earlier.history.extended(new.history)
    return Record(new.name, new.generation, profile, history)


def _require_as_good(voice: Voice, earlier: Record) -> None:
    """Moving a user drops all of their templates, which an addition must not make far worse."""
    known = sum(earlier.history.seconds) or GOOD_ENROLMENT_SECONDS
    least = _LEAST_MOVING_SHARE * min(known, GOOD_ENROLMENT_SECONDS)
    if voice.seconds < least:
        lack = f"it has {int(10 * voice.seconds) / 10} s of speech, and needs {least:.1f} s"
    elif Band.WIDE in earlier.profile and voice.band is not Band.WIDE:
        lack = "it has only the bandwidth of a telephone, and they have more"
    else:
        return
    raise SpeechError(
        f"This would replace all templates of {earlier.name!r}, to move them to the newest "
        f"generation, but {lack}. Give a better recording.",
        Remedy.REPLACE,
    )
