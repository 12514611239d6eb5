"""`VoiceStore`: enrol, verify and identify, keeping only sealed bits."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

from voxseal.audio.folders import speaker_folders
from voxseal.audio.long import LongRecording
from voxseal.audio.recording import Source
from voxseal.audio.speech import Speech
from voxseal.binary.binariser import Binariser
from voxseal.binary.hamming import HammingScheme
from voxseal.cpu import Progress, compute, single_threaded, thread_count
from voxseal.errors import SettingError
from voxseal.files import PathLike
from voxseal.keyholder.address import KeyHolderAddress
from voxseal.models.base import SpeakerModel
from voxseal.models.catalog import DEFAULT_MODEL, ModelSpec, load_model
from voxseal.protect.keys import Key, derive
from voxseal.recognition.bands import Band
from voxseal.recognition.decisions import Candidate, Enrolment, Identification, Verification
from voxseal.recognition.diarizing import find_turns
from voxseal.recognition.embedder import Recordings
from voxseal.recognition.embeddings import Probe, Voice
from voxseal.recognition.listening import Listener
from voxseal.recognition.threshold import DEFAULT_FMR, check_fmr
from voxseal.recognition.turns import Turns
from voxseal.recognition.voices.separator import Separator
from voxseal.store import generations, listing
from voxseal.store.copying import copy_store, rebuild, rebuild_if_damaged
from voxseal.store.database import MEMORY, SqlDatabase
from voxseal.store.deleting import Deleter
from voxseal.store.encrypted import EncryptedDatabase
from voxseal.store.enrolling import Enroller
from voxseal.store.gallery import GalleryIndex
from voxseal.store.kinds import Comparers, first_address
from voxseal.store.naming import Naming
from voxseal.store.recognisers import Recogniser, Recognisers
from voxseal.store.record import normal_name
from voxseal.store.results import BulkEnrolment, StoreInfo, UserInfo, UserPage
from voxseal.store.rotation import rotate_key_file, rotate_to
from voxseal.store.scoring import ScoringComparer
from voxseal.store.summary import summary

if TYPE_CHECKING:
    from voxseal.keyholder.transport import Connect


class VoiceStore:
    """Users' protected templates in a database. Get one from `create` or `open`.

    Threads and processes may share a store. It does not limit attempts: wherever strangers can
    reach `verify` or `identify`, call them through an `Authenticator`.

    A recording is a path, bytes, a binary file or `Audio`. `channel` chooses the speaker's
    channel, counting from 1, and `progress` is called with the steps done and their total. Any
    call may raise `StoreError`, `DamagedError` or `WrongKeyError`. One that takes audio may also
    raise `AudioError`, which names the cause, `ModelError`, or in a split store `KeyHolderError`.

    Example:
        >>> with VoiceStore.create("voices.db", key=Key.load("voices.key")) as store:
        ...     store.enroll("alice", ["one.m4a", "two.m4a"])
        ...     accepted = bool(store.verify("alice", "today.wav"))
    """

    def __init__(
        self,
        vault: EncryptedDatabase,
        *,
        model: SpeakerModel | None = None,
        threads: int | None = None,
        connect: "Connect | None" = None,
    ) -> None:
        self.vault, self.threads = vault, thread_count(threads)
        self._recognisers = Recognisers(vault, self.threads)
        self.gallery = GalleryIndex(vault, self._recognisers)
        self._scoring = ScoringComparer(vault, self._recognisers, self.gallery)
        self.comparers = Comparers(self._scoring, connect)
        self._deleter = Deleter(vault)
        if model:
            self._recognisers.offer(model)
        self.newest()  # So that damage shows now.

    @classmethod
    def create(
        cls,
        location: PathLike,
        *,
        key: Key,
        model: ModelSpec = DEFAULT_MODEL,
        fmr: float = DEFAULT_FMR,
        threads: int | None = None,
        keyholder: str | KeyHolderAddress | None = None,
    ) -> Self:
        """Make a store.

        Args:
            location: A path, a `postgresql://` URL or `:memory:`.
            key: What seals it. Save the key first, and apart from the store.
            model: `campplus`, `gmm`, `paper`, a model's path, or a `SpeakerModel`.
            fmr: The false-match rate to hold, as a fraction.
            threads: The most cores that one call may use. By default, all.
            keyholder: The URL of a key holder, to make a split store. Its token is read from
                `VOXSEAL_KEYHOLDER_TOKEN`, unless this is from `KeyHolderAddress.of`.

        Raises:
            StoreError: Something is at `location` already.
            KeyHolderError: The key holder does not answer. No store is made.
            ModelError: The model cannot be loaded, or has no calibration.
        """
        fmr, threads = check_fmr(fmr), thread_count(threads)
        database = SqlDatabase(location)
        with ExitStack() as on_error, single_threaded():
            on_error.callback(database.close)
            database.require_vacant()
            loaded = load_model(model)
            address = None if keyholder is None else first_address(keyholder, loaded)
            vault = EncryptedDatabase.create(database, key, fmr, loaded, keyholder=address)
            store = cls(vault, model=loaded, threads=threads)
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
        """Open a store. One of an older format stays as it is, until a change migrates it.

        Args:
            location: A path or a `postgresql://` URL.
            key: The key that seals it.
            model: Where the model of one of its generations is, if that has moved.
            threads: The most cores that one call may use. By default, all.

        Raises:
            WrongKeyError: `key` does not open it. Nothing is changed.
            ModelError: `model` is not one that the store uses.
        """
        database = SqlDatabase(location)
        with ExitStack() as on_error:
            on_error.callback(database.close)
            store = cls(EncryptedDatabase.open(database, key), threads=threads)
            if model is not None:
                store._recognisers.locate(model)
            on_error.pop_all()
        return store

    @classmethod
    def for_experiment(cls, model: SpeakerModel, *, seed: int, fmr: float = DEFAULT_FMR) -> Self:
        """A store in memory whose secret follows from `seed`, so that its results repeat."""
        database, secret = SqlDatabase(MEMORY), derive(str(seed).encode(), "experiment")
        vault = EncryptedDatabase.create(
            database, Key.generate(), check_fmr(fmr), model, secret=secret
        )
        return cls(vault, model=model)

    def close(self) -> None:
        """Release the database, and the templates that are held in memory."""
        self.vault.database.close()
        self.comparers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __contains__(self, user: str) -> bool:
        with self.vault.read() as transaction:
            return transaction.has(normal_name(user))

    def newest(self) -> Recogniser:
        """What runs the generation that new enrolments get."""
        with self.vault.read() as transaction:
            return self._recognisers.newest(transaction)

    @property
    def model(self) -> SpeakerModel:
        """The newest generation's. It is loaded on first use, so managing a store needs none."""
        return self._recognisers.embedder(self.newest()).model

    def load_models(self) -> None:
        """Load the models in use and a split store's extra now, not when audio needs them."""
        self.comparers.present()
        with self.vault.read() as transaction:
            needed = self._recognisers.in_use(transaction, with_newest=True)
        for each in needed:
            self._recognisers.embedder(each)

    @property
    def binariser(self) -> Binariser:
        """The newest generation's rule from vectors to bits. It holds the secret. For measuring."""
        return cast(HammingScheme, self.newest().matcher.schemes[Band.WIDE].scheme).binariser

    @property
    def damaged(self) -> int:
        """How many users were left out, for damage, when all records were last read.

        `users`, `copy_to` and `rotate_key` read them all. So does the first `identify` or `closest`
        among up to 5,000 users, and any that meets damage.
        """
        return self.vault.damaged

    def enroll(
        self,
        user: str,
        audio: Recordings | Voice,
        *,
        add: bool = False,
        replace: bool = False,
        must_exist: bool = False,
        other_names: bool = True,
        channel: int | None = None,
        progress: Progress | None = None,
    ) -> Enrolment:
        """Enrol `user` under the newest generation. It is durable once this returns.

        Args:
            user: Any text of 1 to 1,000 characters.
            audio: One or more recordings of that person: 3 s of speech, or better 15 s.
            add: Give an enrolled user another template of the same voice. A user of an earlier
                generation is checked under that one, and then has only the new template.
            replace: Start again, whether or not the user is enrolled.
            must_exist: Replace only a user who is enrolled, so that a mistyped name makes nobody.
            other_names: Whether to search the store for this voice under other names.

        Returns:
            The speech that was found, how much more would be good, and any other names under
            which this voice is enrolled.

        Raises:
            UserExistsError: The name is taken, and neither `add` nor `replace` is set.
            UnknownUserError: There is nobody to `add` to, or nobody who `must_exist`.
            SpeechError: Too little speech, several voices, or an addition of another voice.
        """
        enroller = self._enroller(add, replace, other_names=other_names, must_exist=must_exist)
        return enroller.enroll(normal_name(user), enroller.voices(audio, channel, progress))

    def check_enrolment(self, user: str, *, add: bool = False, replace: bool = False) -> None:
        """Raise what `enroll` would raise about the name, before any audio is recorded."""
        enroller = self._enroller(add, replace)
        with self.vault.read() as transaction:
            enroller.needs(transaction, normal_name(user))

    def enroll_many(
        self,
        users: PathLike | Mapping[str, Recordings | Voice],
        *,
        add: bool = False,
        replace: bool = False,
        channel: int | None = None,
        progress: Progress | None = None,
    ) -> BulkEnrolment:
        """Enrol from a folder per user, or a mapping of names to recordings, on all cores.

        Without `add` or `replace`, enrolled users are skipped, so running it again resumes it.

        Returns:
            The names that were enrolled, skipped and refused. One refusal does not stop the rest.
        """
        if isinstance(users, str | os.PathLike):
            users = speaker_folders(users)
        if not isinstance(users, Mapping):
            raise SettingError("Give a folder with a folder per user, or a mapping of names.")
        return self._enroller(add, replace).enroll_each(users, channel, progress)

    def _enroller(self, add: bool, replace: bool, **options: bool) -> Enroller:
        return Enroller(
            self.vault, self._recognisers, self.comparers.present(), add, replace, **options
        )

    def probe(self, audio: Source | Speech | Probe, *, channel: int | None = None) -> Probe:
        """Analyse a recording once, to pass to `verify`, `identify` or `closest` many times.

        Returns:
            Unprotected biometric data, which must not be saved. It serves until the store is
            upgraded, or gets its first user of a narrower band.
        """
        return self._scoring.probe(self.comparers.probes(audio, channel))

    def verify(
        self, user: str, audio: Source | Speech | Probe, *, channel: int | None = None
    ) -> Verification:
        """Compare a recording or a probe with `user`. It is the bare comparison, with no limit.

        Returns:
            The score and the threshold, unless the store is split. It is true if accepted, and
            falsy if rejected.

        Raises:
            UnknownUserError: Nobody is enrolled under that name.
            SpeechError: There is less than 0.8 s of speech, or a second voice as loud.
        """
        name, probes = normal_name(user), self.comparers.probes(audio, channel)
        return self.comparers.decide(lambda each: each.verify(name, probes))

    def verify_speech(self, name: str | None, speech: Speech) -> tuple[bool, Speech]:
        """Whether `verify` accepts, and the part of `speech` that it judged. Nobody is rejected."""
        return self.comparers.decide(lambda each: each.verify_speech(name, speech))

    def verify_all(self, probes: Iterable[Probe]) -> Iterator[dict[str, Verification]]:
        """For each probe, what `verify` answers for every user now enrolled. For measuring."""
        return self.comparers.present().verify_all(probes)

    def identify(
        self,
        audio: Source | Speech | Probe,
        *,
        among: Iterable[str] | None = None,
        fmr: float | None = None,
        channel: int | None = None,
        progress: Progress | None = None,
    ) -> Identification:
        """Find whose voice this is. A stranger is named about as rarely as the target rate.

        Args:
            among: The only users to look for. The fewer, the more surely they are found.
            fmr: The share of strangers who may be named, in place of the store's rate.
            progress: Reports the first search of all users, which loads their bits into memory.

        Returns:
            The user, or None, with the nearest user's score and threshold. It is falsy for None.

        Raises:
            UnknownUserError: A name in `among` is not enrolled.
        """
        return self.naming(among, fmr).require_enrolled().identify(audio, channel, progress)

    def closest(
        self,
        audio: Source | Speech | Probe,
        *,
        count: int = 5,
        channel: int | None = None,
        progress: Progress | None = None,
    ) -> list[Candidate]:
        """Rank the `count` nearest users. With no threshold, a stranger gets an answer too.

        Returns:
            The best first. Scores of different models are ordered by how far they stand above
            that model's impostors.
        """
        if count < 1:
            raise SettingError(f"count must be at least 1, not {count}.")
        return self.comparers.present().closest(
            self.comparers.probes(audio, channel), count, progress
        )

    def diarize(
        self,
        audio: Source | LongRecording,
        *,
        speakers: int | None = None,
        among: Iterable[str] | None = None,
        names: bool = True,
        channel: int | None = None,
        progress: Progress | None = None,
    ) -> Turns:
        """Find who speaks when. A stranger is named about as rarely as the target rate.

        Args:
            audio: A recording of up to four hours. Each channel with its own speech is used.
            speakers: How many people speak, if you know.
            among: The only users to look for. The fewer, the more surely they are found.
            names: False gives labels alone, and reads no template.

        Returns:
            The turns in order of time. `speech_of` gives a speaker to enrol or to verify.

        Raises:
            UnknownUserError: A name in `among` is not enrolled.
        """
        naming, separator = self.naming(among).require_enrolled(), self.separator()
        turns = compute(lambda: find_turns(audio, separator, speakers, channel, progress))
        return naming.named(turns) if names else turns

    def listen(
        self, *, rate: int, encoding: str | None = None, among: Iterable[str] | None = None
    ) -> Listener:
        """Begin a stream of live audio. However long a stranger talks, they get one chance.

        Args:
            rate: Samples a second.
            encoding: That of any bytes that will be pushed, as `Audio.from_raw` names it.
            among: The only users to look for. Give one name to watch a claimed user.

        Raises:
            UnknownUserError: A name in `among` is not enrolled.

        Example:
            >>> with store.listen(rate=8000, encoding="mulaw") as live:
            ...     turns = [turn for frame in frames for turn in live.push(frame)] + live.finish()
        """
        return Listener(self.separator(), self.naming(among).require_enrolled(), rate, encoding)

    def separator(self) -> Separator:
        """What tells voices apart, with the newest generation's model."""
        newest = self.newest()
        model = self._recognisers.embedder(newest).model
        return Separator(model, newest.made_with.calibration, self.threads)

    def naming(self, among: Iterable[str] | None, fmr: float | None = None) -> Naming:
        """What puts names to voices, for `identify`, `diarize` and `listen`."""
        return Naming.of(self.comparers, among, fmr)

    def users(self, *, remaining: bool = False, progress: Progress | None = None) -> list[str]:
        """The users' names, sorted. With `remaining`, only those of an earlier generation."""
        with self.vault.read() as transaction:
            return listing.all_names(transaction, remaining, progress)

    def user_page(self, limit: int = 100, cursor: str | None = None) -> UserPage:
        """Some of the names, at the same cost in a store of any size.

        Following `next` to the end gives each user who stays enrolled once, whatever else changes.

        Args:
            limit: The most names to give, 1,000 at most.
            cursor: The `next` of the page before.

        Raises:
            SettingError: The cursor is not from this store.
        """
        with self.vault.read() as transaction:
            return listing.page(transaction, limit, cursor)

    def user(self, user: str) -> UserInfo:
        """When `user` was enrolled, from how much speech, and under which generation.

        Raises:
            UnknownUserError: Nobody is enrolled under that name.
        """
        with self.vault.read() as transaction:
            return listing.look_up(transaction, normal_name(user))

    def delete(self, user: str) -> None:
        """Erase the user's record and their count of failed attempts.

        Raises:
            UnknownUserError: Nobody is enrolled under that name.
        """
        self._deleter.delete(normal_name(user))

    def delete_damaged(self) -> int:
        """Repair what can be, and delete the records that do not open. Return the users lost."""
        rebuild(self.vault, asked=True)
        with self.vault.write() as transaction:
            lost = transaction.remove_damaged()
        self.vault.damaged = 0
        return lost

    def set_fmr(self, fmr: float) -> None:
        """Change the target false-match rate, to a fraction from 1e-9 to 0.2."""
        with self.vault.write() as transaction:
            transaction.save(fmr=check_fmr(fmr))

    def info(self) -> StoreInfo:
        """The model, the number of users, and what the threshold rests on."""
        comparer = self.comparers.present()
        with self.vault.read() as transaction:
            return summary(transaction, comparer)

    def check_health(self) -> None:
        """Raise unless this process holds the store's current key, and any key holder answers."""
        with self.vault.read() as transaction:
            self._recognisers.newest(transaction)
        self.comparers.present().check_health(transaction.state)

    def attach_keyholder(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        ca_file: PathLike | None = None,
        progress: Progress | None = None,
    ) -> int:
        """Split this store for good, or move a split one to its key holder's newest key.

        No audio is needed. Either every user moves, or none does.

        Args:
            url: The key holder's address. A split store keeps its own unless one is given.
            token: By default `VOXSEAL_KEYHOLDER_TOKEN`, or else a split store's own.
            ca_file: PEM certificates to trust for the key holder, in place of the system's.

        Returns:
            The number of users whose templates were encrypted anew.

        Raises:
            KeyHolderError: It does not answer, or does not hold a split store's present key.
        """
        return self.comparers.attach(url, token, ca_file, progress)

    def upgrade_model(self, model: ModelSpec) -> None:
        """Begin a generation with `model` and a fresh secret, while the store keeps serving.

        New enrolments use it. Each user keeps their generation until they are enrolled again,
        with `add` or `replace`. Naming the present model renews only the secret.

        Raises:
            ModelError: The model cannot be loaded, or has no calibration.
            SettingError: Four generations have users already.
        """
        with single_threaded():
            loaded, comparer = load_model(model), self.comparers.present()
            with self.vault.write() as transaction:
                generations.begin(transaction, loaded)
                newest = self._recognisers.newest(transaction)  # Commit nothing that cannot be run.
                comparer.decider(transaction, newest)
        self._recognisers.offer(loaded)

    def finish_upgrade(
        self, *, delete_remaining: bool = False, progress: Progress | None = None
    ) -> int:
        """Drop every generation but the newest, with the store's copy of its model.

        Returns:
            The number of users deleted.

        Raises:
            SettingError: Users remain in those generations, and `delete_remaining` is not set.
        """
        if delete_remaining:  # Deleting from a damaged file could take other users with them.
            rebuild_if_damaged(self.vault)
        with self.vault.write() as transaction:
            return generations.finish(
                transaction, delete_remaining=delete_remaining, progress=progress
            )

    def rotate_key(
        self, new_key: Key | None = None, *, progress: Progress | None = None
    ) -> Path | None:
        """Reseal everything, so that the old key can neither open this store nor forge a token.

        Args:
            new_key: A key that you have saved. Without one, the key's own file gets a fresh key.

        Returns:
            The file to which the old key was moved, or None with `new_key`.
        """
        if new_key is None:
            return rotate_key_file(self.vault, progress)
        rotate_to(self.vault, new_key, progress)
        return None

    def copy_to(self, destination: PathLike, *, progress: Progress | None = None) -> int:
        """Copy one snapshot to a new path or an empty database, where the same key opens it.

        Returns:
            The number of users in the copy.
        """
        return copy_store(self.vault, destination, progress)
