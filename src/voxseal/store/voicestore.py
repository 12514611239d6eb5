"""`VoiceStore`: enrol, verify and identify, keeping only sealed bits."""

import dataclasses
import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from voxseal.audio.folders import speaker_folders
from voxseal.audio.recording import Source
from voxseal.binary.keyed import keyed_code
from voxseal.cpu import Progress, single_threaded, thread_count
from voxseal.errors import DamagedError, ModelError, SettingError, SpeechError, UserExistsError
from voxseal.files import PathLike
from voxseal.models.base import SpeakerModel, same_fingerprint
from voxseal.models.catalog import DEFAULT_MODEL, ModelSpec, load_model
from voxseal.protect.keys import Key, derive
from voxseal.recognition.analysed import Band
from voxseal.recognition.decisions import Candidate, Enrolment, Identification, Verification
from voxseal.recognition.enrolment import Voice, analyse_voice
from voxseal.recognition.matcher import Census, Matcher, extended
from voxseal.recognition.population import SAMPLED_USERS
from voxseal.recognition.probe import Probe, analyse_probe
from voxseal.recognition.threshold import DEFAULT_FMR, check_fmr
from voxseal.store import attempts, schema
from voxseal.store.bulk import BulkEnrolment, Recordings, enroll_each
from voxseal.store.copying import copy_store, rebuild, rebuild_after_damage, rebuild_if_damaged
from voxseal.store.database import MEMORY, BrokenTablesError, Database
from voxseal.store.info import StoreInfo
from voxseal.store.record import Record, name_in, normal_name
from voxseal.store.roster import Roster
from voxseal.store.rotation import rotate_key_file, rotate_to
from voxseal.store.transaction import Transaction
from voxseal.store.vault import Vault

_SPARE_CANDIDATES = 4
_RECHECK_SECONDS = 60


class VoiceStore:
    """Get one from `create` or `open`. Threads and processes may share a store.

    It does not limit attempts: an application that lets strangers call `verify` must.
    """

    def __init__(
        self, vault: Vault, *, model: SpeakerModel | None = None, threads: int | None = None
    ) -> None:
        self.vault = vault
        self.threads = thread_count(threads)
        self._made_with = vault.model_record()
        self._prior = self._made_with.prior
        with vault.read() as transaction:
            seed = transaction.keys.code_seed
        self.code = keyed_code(self._prior.code, self._made_with.dimension, seed)
        self._matcher = Matcher(self.code, self._prior)
        self.roster = Roster(vault)
        self._model = model
        self._checked_at = -math.inf

    @classmethod
    def create(
        cls,
        location: PathLike,
        *,
        key: Key,
        model: ModelSpec = DEFAULT_MODEL,
        fmr: float = DEFAULT_FMR,
        threads: int | None = None,
    ) -> Self:
        """Make a store at a path, a `postgresql://` URL or `:memory:`. None may be there yet."""
        fmr, threads = check_fmr(fmr), thread_count(threads)
        database = Database(location)
        with ExitStack() as on_error, single_threaded():
            on_error.callback(database.close)
            database.require_vacant()
            loaded = load_model(model)
            store = cls(Vault.create(database, key, fmr, loaded), model=loaded, threads=threads)
            on_error.pop_all()
        return store

    @classmethod
    def open(
        cls,
        location: PathLike,
        *,
        key: Key,
        model: ModelSpec | None = None,
        threads: int | None = None,
    ) -> Self:
        """Open a store. `model` is needed only if the store's model has moved."""
        database = Database(location)
        with ExitStack() as on_error:
            on_error.callback(database.close)
            store = cls(Vault.open(database, key), threads=threads)
            if model is not None:
                store._load_model(model)
            on_error.pop_all()
        return store

    @classmethod
    def for_experiment(cls, model: SpeakerModel, *, seed: int, fmr: float = DEFAULT_FMR) -> Self:
        """A store in memory whose secret follows from `seed`, so that its results repeat."""
        secret = derive(str(seed).encode(), "experiment")
        vault = Vault.create(Database(MEMORY), Key.generate(), check_fmr(fmr), model, secret=secret)
        return cls(vault, model=model)

    def close(self) -> None:
        self.vault.database.close()
        self.roster = Roster(self.vault)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __contains__(self, user: str) -> bool:
        with self.vault.read() as transaction:
            return transaction.has(normal_name(user))

    @property
    def model(self) -> SpeakerModel:
        """Loaded when audio is first analysed, so that managing a store needs no model."""
        return self._model or self._load_model(None)

    @property
    def damaged(self) -> int:
        """How many users were left out, for damage, when all records were last read.

        `users`, `copy_to`, `rotate_key` and the first `identify` or `closest` read them all.
        """
        return self.vault.damaged

    def enroll(
        self,
        user: str,
        audio: Recordings | Voice,
        *,
        add: bool = False,
        replace: bool = False,
        channel: int | None = None,
        progress: Progress | None = None,
    ) -> Enrolment:
        """Enrol `user` from one or more recordings. It is durable once this returns.

        `add` gives an enrolled user another template of the same voice; `replace` starts again.
        """
        name = normal_name(user)
        self.check_enrolment(name, add=add, replace=replace)
        voice = self._voice(audio, channel, self.threads, progress)
        with self.vault.read() as transaction:
            others = transaction.sample(SAMPLED_USERS, without=name)
        profile = self._matcher.profile(voice, [record.profile for record in others])
        with self.vault.write() as transaction:
            if earlier := _earlier_record(transaction, name, add=add, replace=replace):
                if not self._matcher.same_voice(earlier.profile, profile, transaction.state.census):
                    raise SpeechError(
                        f"This does not sound like {name!r}, so it was not added. If it is that "
                        "person, enrol them again with --replace (replace=True in Python)."
                    )
                profile = extended(earlier.profile, profile)
            if transaction.has(name):
                transaction.remove(name)
            transaction.put(Record(name, profile))
        return Enrolment(name, voice.seconds, max(len(each.templates) for each in profile.values()))

    def check_enrolment(self, user: str, *, add: bool = False, replace: bool = False) -> None:
        """Raise what `enroll` would raise about the name, before any audio is recorded."""
        _require_one_mode(add=add, replace=replace)
        with self.vault.read() as transaction:
            _earlier_record(transaction, normal_name(user), add=add, replace=replace)

    def enroll_many(
        self,
        users: PathLike | Mapping[str, Recordings],
        *,
        add: bool = False,
        replace: bool = False,
        channel: int | None = None,
        progress: Progress | None = None,
    ) -> BulkEnrolment:
        """Enrol from a folder per user, or a mapping of names to recordings, on all cores.

        Users who are enrolled already are skipped, so running it again resumes it.
        """
        _require_one_mode(add=add, replace=replace)
        if not isinstance(users, str | os.PathLike | Mapping):
            raise SettingError("Give a folder with a folder per user, or a mapping of names.")
        _ = self.model  # Once, not in each thread.
        return enroll_each(
            speaker_folders(users) if isinstance(users, str | os.PathLike) else users,
            skip=lambda name: not (add or replace) and name in self,
            analyse=lambda recordings: self._voice(recordings, channel, 1, None),
            enroll=lambda name, voice: self.enroll(
                name, voice, add=add and name in self, replace=replace
            ),
            threads=self.threads,
            progress=progress,
        )

    def probe(self, audio: Source | Probe, *, channel: int | None = None) -> Probe:
        """Analyse a recording once, to compare it many times."""
        if isinstance(audio, Probe):
            self._require_same_model(audio)
            return audio
        with self.vault.read() as transaction:
            both = transaction.state.census.narrow_users > 0
        return analyse_probe(
            self.model, audio, channel=channel, threads=self.threads, both_bands=both
        )

    def verify(
        self, user: str, audio: Source | Probe, *, channel: int | None = None
    ) -> Verification:
        """Is this the voice of `user`?"""
        with self.vault.read() as transaction:
            record = transaction.get(normal_name(user))
        if not isinstance(audio, Probe):
            probe = analyse_probe(
                self.model, audio, channel=channel, threads=self.threads, band=min(record.profile)
            )
            return self.verify(user, probe)  # Read again: the user may have been deleted meanwhile.
        return self._compare(self.probe(audio), [record], transaction.state.census)[record.name]

    def verify_all(self, probes: Iterable[Probe]) -> Iterator[dict[str, Verification]]:
        """For each probe, what `verify` answers for every user now enrolled. For measuring."""
        with self.vault.read() as transaction:
            pages = transaction.every_page()
            records = [Record.from_bytes(plain) for page in pages for _, plain in page]
        for probe in probes:
            yield self._compare(self.probe(probe), records, transaction.state.census)

    def identify(
        self, audio: Source | Probe, *, channel: int | None = None, progress: Progress | None = None
    ) -> Identification:
        """Whose voice is this? A stranger is named about as rarely as the target rate."""
        for name, best in self._rank(self.probe(audio, channel=channel), 1, progress):
            return Identification(name if best else None, best.score, best.threshold)
        return Identification(None, None, None)

    def closest(
        self,
        audio: Source | Probe,
        *,
        count: int = 5,
        channel: int | None = None,
        progress: Progress | None = None,
    ) -> list[Candidate]:
        """The nearest users, best first. With no threshold, a stranger gets an answer too."""
        if count < 1:
            raise SettingError(f"count must be at least 1, not {count}.")
        ranked = self._rank(self.probe(audio, channel=channel), count, progress)
        return [Candidate(name, result.score) for name, result in ranked]

    def users(self, *, progress: Progress | None = None) -> list[str]:
        with self.vault.read() as transaction:
            pages = transaction.every_page(progress)
            return sorted(name_in(plain) for page in pages for _, plain in page)

    def delete(self, user: str) -> None:
        """Remove the user's record, and the service's count of their failed attempts."""
        name = normal_name(user)
        try:
            with self.vault.write() as transaction:
                self._require_nothing_hidden(transaction, name)
                transaction.get(name)
                _erase(transaction, name)
            return
        except BrokenTablesError:
            rebuild_after_damage(self.vault)
        except DamagedError:  # Following its pointers to erase it could erase another record.
            rebuild_if_damaged(self.vault)
        with self.vault.write() as transaction:
            _erase(transaction, name)

    def delete_damaged(self) -> int:
        """Repair what can be, and delete the records that do not open. Return the users lost."""
        rebuild(self.vault, asked=True)
        with self.vault.write() as transaction:
            lost = transaction.remove_damaged()
        self.vault.damaged = 0
        return lost

    def set_fmr(self, fmr: float) -> None:
        with self.vault.write() as transaction:
            transaction.save(
                census=dataclasses.replace(transaction.state.census, fmr=check_fmr(fmr))
            )

    def info(self) -> StoreInfo:
        with self.vault.read() as transaction:
            census = transaction.state.census
        band = Band.NARROW if 2 * census.narrow_users > census.users else Band.WIDE
        threshold = self._matcher.threshold(census, band)
        return StoreInfo(
            location=self.vault.database.name,
            model=self._made_with.name,
            users=census.users,
            fmr=census.fmr,
            threshold=threshold.score(census.fmr),
            comparisons=threshold.population.comparisons,
            cautious=threshold.caution > 0,
            extrapolated=census.fmr < threshold.resolved_rate,
            code=self._prior.code["name"],
            format=schema.FORMAT,
            key_epoch=transaction.keys.epoch,
        )

    def rotate_key(
        self, new_key: Key | None = None, *, progress: Progress | None = None
    ) -> Path | None:
        """Reseal everything, so that the old key no longer opens this store.

        Save `new_key` before passing it. Without one, the key's own file gets a fresh key, and
        the old key moves to the file that is returned, where others who share it still find it.
        """
        if new_key is None:
            return rotate_key_file(self.vault, progress)
        rotate_to(self.vault, new_key, progress)
        return None

    def copy_to(self, destination: PathLike, *, progress: Progress | None = None) -> int:
        """Copy the store to a new path or URL, where the same key opens it. Return its users."""
        return copy_store(self.vault, destination, progress)

    def _require_nothing_hidden(self, transaction: Transaction, name: str) -> None:
        """A record that a damaged index hides would outlive deletion, and return with a repair."""
        # Many deletions in a row share one check, which takes as long as the store is large.
        if time.monotonic() - self._checked_at > _RECHECK_SECONDS or not transaction.has(name):
            if transaction.hides_records():
                raise BrokenTablesError.of(transaction.location)
            self._checked_at = time.monotonic()

    def _load_model(self, spec: ModelSpec | None) -> SpeakerModel:
        with single_threaded():
            self._model = self._made_with.load(spec, archive=self.vault.model_archive())
        return self._model

    def _require_same_model(self, analysed: Probe | Voice) -> None:
        if not same_fingerprint(analysed.fingerprint, self._made_with.fingerprint):
            raise ModelError("This was analysed with another model than the store's.")

    def _voice(
        self,
        audio: Recordings | Voice,
        channel: int | None,
        threads: int,
        progress: Progress | None,
    ) -> Voice:
        if isinstance(audio, Voice):
            self._require_same_model(audio)
            return audio
        return analyse_voice(
            self.model,
            audio,
            channel=channel,
            threads=threads,
            progress=progress,
            prior=self._prior,
        )

    def _rank(
        self, probe: Probe, count: int, progress: Progress | None
    ) -> list[tuple[str, Verification]]:
        # The index holds one band. Scoring in another can change the order of the nearest few.
        pieces = self._matcher.pieces(probe.vectors)
        records, state = self.roster.nearest(pieces, count + _SPARE_CANDIDATES, progress)
        results = self._compare(probe, records, state.census, searched=max(1, state.users))
        return sorted(results.items(), key=lambda pair: -pair[1].score)[:count]

    def _compare(
        self, probe: Probe, records: list[Record], census: Census, *, searched: int = 1
    ) -> dict[str, Verification]:
        profiles = [record.profile for record in records]
        results = self._matcher.compare(probe, profiles, census, searched=searched)
        return {record.name: result for record, result in zip(records, results, strict=True)}


def _erase(transaction: Transaction, name: str) -> None:
    transaction.remove(name)
    attempts.clear(transaction.connection, transaction.keys.tag(name))


def _require_one_mode(*, add: bool, replace: bool) -> None:
    if add and replace:
        raise SettingError("Choose one of --add and --replace (add= and replace= in Python).")


def _earlier_record(
    transaction: Transaction, name: str, *, add: bool, replace: bool
) -> Record | None:
    if add:
        return transaction.get(name)
    if not replace and transaction.has(name):
        raise UserExistsError(
            f"{name!r} is already enrolled. Use --add to improve them or --replace to start again "
            "(add=True or replace=True in Python)."
        )
    return None
