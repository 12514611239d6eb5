"""`Authenticator`: a store's decisions, behind challenges, attempt limits and an audit log."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

from voxseal import errors
from voxseal.audio.channels import find_speech
from voxseal.audio.long import LongRecording
from voxseal.audio.recording import Source
from voxseal.audio.speech import Speech
from voxseal.auth import challenges
from voxseal.auth.challenges import Challenge, Issued
from voxseal.auth.ledger import LIBRARY, Account, Ledger, caller_subject, screening_subject
from voxseal.auth.limits import Limit, Rate
from voxseal.auth.registrar import Registrar
from voxseal.auth.searches import SCREEN, Search
from voxseal.cpu import compute
from voxseal.files import PathLike
from voxseal.liveness.grammar import DEFAULT_GRAMMAR, Grammar, load_grammar
from voxseal.liveness.words import load_word_model, says
from voxseal.recognition.decisions import Identification
from voxseal.recognition.embeddings import Probe
from voxseal.recognition.listening import Listener
from voxseal.recognition.turns import Turns
from voxseal.store import attempts, auditlog
from voxseal.store.auditlog import BEGUN, Entry
from voxseal.store.naming import Naming
from voxseal.store.record import normal_name
from voxseal.store.voicestore import VoiceStore

PER_USER = Limit(tries=5, delay=30, max_delay=3600)
PER_CALLER = Limit(tries=20, delay=2, max_delay=300)
SCREENING = Rate(per_hour=20, burst=100)

FEW_NAMES = 12
"""A search among this many names or fewer also counts against each of them.

Each of n names has 1/n of the false-match rate, and a caller may fail 12 times as often as a name.
So among more names, the caller's own limit is the slower way to guess at any one of them. A search
of all users counts against no name, so in a smaller store it is as strict as among this many.
"""


@dataclass(frozen=True)
class Authentication:
    """True if accepted. It has no score, since scores let a guesser climb towards a match."""

    accepted: bool

    def __bool__(self) -> bool:
        return self.accepted


class Authenticator(Registrar):
    """What to call wherever strangers can reach a store. Threads may share one.

    Counts and log entries are rows in the store, so they hold across restarts and processes, the
    service's included. Every call takes `caller`, which the log keeps in the clear: the name of an
    application or a device, never that of a person. Calls raise what the store's own do.

    Args:
        store: An open store that can be written.
        per_user: The limit on rejections of one name.
        per_caller: The limit on one caller's identifications that find nobody.
        screening: The limit on all of one caller's searches with `screen=True`. A higher rate
            makes each search stricter, so that it gives no more chances at a user than `per_user`.
        audit_days: For how long the log keeps an entry.
        audit_entries: The most entries that it keeps. Both bound the service's entries too, so by
            default this object removes none.
        prune_every: About how many calls pass between automatic calls of `prune`. 0 is never.
        word_model: A folder with the model that checks a challenge's words. By default it is
            `VOXSEAL_WORD_MODEL`, or a copy that is downloaded once.

    Example:
        >>> auth = Authenticator(store)
        >>> challenge = auth.challenge("alice")
        >>> if auth.verify("alice", record_reading(challenge.text), challenge=challenge.id):
        ...     log_in("alice")
    """

    def __init__(
        self,
        store: VoiceStore,
        *,
        per_user: Limit = PER_USER,
        per_caller: Limit = PER_CALLER,
        screening: Rate = SCREENING,
        audit_days: float | None = None,
        audit_entries: int | None = None,
        prune_every: int = 1000,
        word_model: PathLike | None = None,
    ) -> None:
        ledger = Ledger(store.vault, audit_days, audit_entries, prune_every)
        super().__init__(store, ledger, per_user)
        self._per_caller, self._screening, self._word_model = per_caller, screening, word_model

    def load_word_model(self) -> None:
        """Load the word model now, and not for the first challenge."""
        load_word_model(self._word_model)

    def challenge(self, user: str, *, grammar: PathLike | Grammar = DEFAULT_GRAMMAR) -> Challenge:
        """Draw a text for `user` to read within two minutes. Pass its id to `verify`.

        An unknown name gets one too. Asking again gives the same text for up to 30 s, unless it
        has been answered. Nothing is written.

        Args:
            grammar: `en`, `es`, `en-digits`, `es-digits` or the path of a grammar file. Digits
                can be spliced from old recordings, so never let a stranger choose.

        Raises:
            TooManyAttemptsError: The name must wait.
            WordModelError: The words of a reply could not be checked.
        """
        tag, grammar = self._ledger.tag(normal_name(user)), load_grammar(grammar)
        load_word_model(self._word_model).check_language(grammar.language)
        self._ledger.check_turn([Account(self._per_user, tag)])
        with self.store.vault.read() as transaction:
            return challenges.issue(transaction, tag, grammar)

    def verify(
        self,
        user: str,
        audio: Source | Speech | Probe,
        *,
        challenge: str | None = None,
        channel: int | None = None,
        caller: str = LIBRARY,
    ) -> Authentication:
        """Decide whether `audio` is the voice of `user`, and count a rejection against that name.

        An unknown name is rejected, after the same steps against somebody else's record.

        Args:
            challenge: The id of the challenge that `audio` answers. The same speech must then have
                its words too, and a rejection does not say which was wrong. Without one, any
                recording of the user passes.

        Raises:
            TooManyAttemptsError: The name must wait, even with the right voice.
            AudioError: The recording cannot be used. That does not count as an attempt, and the
                challenge can still be answered.
            ChallengeError: The challenge is unknown, another name's, expired or used.
            WordModelError: The words cannot be checked. The voice alone never decides.
        """
        name = normal_name(user)
        tag = self._ledger.tag(name)
        accounts = [Account(self._per_user, tag)]
        action = "verify" if challenge is None else "login"
        with self._ledger.refusals_recorded(Entry(action, BEGUN, caller, tag)):
            self._ledger.check_turn(accounts)
            with self.store.vault.read() as transaction:
                issued = (
                    None if challenge is None else challenges.look_up(transaction, tag, challenge)
                )
                known, stand_in = transaction.has(name), transaction.stand_in(name)
            compared = name if known else stand_in.name if stand_in else None
            if issued:
                accepted = self._answers(issued, compared, audio, channel) and known
            else:
                accepted = self._matches(compared, audio, channel) and known
            heard = [name] if accepted else []
            with self._ledger.attempt(accounts, failed=not accepted, heard=heard) as connection:
                if issued:
                    challenges.use(connection, issued)
                outcome = "accepted" if accepted else "rejected"
                auditlog.append(connection, Entry(action, outcome, caller, tag))
        return Authentication(accepted)

    def identify(
        self,
        audio: Source | Speech | Probe,
        *,
        among: Iterable[str] | None = None,
        fmr: float | None = None,
        screen: bool = False,
        channel: int | None = None,
        caller: str = LIBRARY,
    ) -> Identification:
        """Find whose voice this is, and count an unknown one against `caller`.

        A match does not clear that count, or one enrolled voice would buy endless guesses.

        Args:
            among: The only users to look for. A name that is not enrolled matches nobody. With n
                names, up to 12, an unknown voice is also 1/n of a rejection of each, and a match
                clears that user's count. So one name is limited as it is by `verify`. Without
                `among`, a store of under 12 users is searched as strictly as one of 12, unless
                `fmr` is looser than the store's rate.
            fmr: The share of strangers who may be named, in place of the store's rate. A looser
                one makes every attempt worth more, so never let a stranger choose it.
            screen: Search a watch list, where an unknown voice is the usual result. Every search
                then counts against the rate `screening`, and nothing else. No name's count is
                read, raised or cleared, so never let a match log anybody in.

        Returns:
            The user or None, with no score.

        Raises:
            TooManyAttemptsError: The caller must wait, or one of those few names must.
        """
        action = SCREEN if screen else "identify"
        with self._ledger.refusals_recorded(Entry(action, BEGUN, caller)):
            search = self._search(action, self.store.naming(among, fmr), caller)
            search.check_turn()
            return Identification(search.identify(audio, channel), None, None)

    def diarize(
        self,
        audio: Source | LongRecording,
        *,
        speakers: int | None = None,
        among: Iterable[str] | None = None,
        names: bool = True,
        screen: bool = False,
        channel: int | None = None,
        caller: str = LIBRARY,
    ) -> Turns:
        """`VoiceStore.diarize`, as one attempt of `caller`. `among` may hold unknown names.

        The speakers share the false-match rate, so many voices in one file buy no more guesses.
        The attempt fails if a speaker is unknown, unless everybody in `among` was found. It counts
        against the names in `among` that were not found, as in `identify`. With `screen`, each
        speaker is one screened search instead.

        Raises:
            TooManyAttemptsError: As for `identify`. That never happens without `names`.
        """
        action = SCREEN if screen and names else "diarize"
        with self._ledger.refusals_recorded(Entry(action, BEGUN, caller)):
            search = self._search(action, self.store.naming(among), caller)
            if names:
                search.check_turn()
            turns = self.store.diarize(audio, speakers=speakers, names=False, channel=channel)
            if names and turns:
                return search.named(turns)
        self.record(Entry("diarize", "labelled", caller))
        return turns

    def listen(
        self,
        *,
        rate: int,
        encoding: str | None = None,
        user: str | None = None,
        among: Iterable[str] | None = None,
        screen: bool = False,
        caller: str = LIBRARY,
    ) -> Listener:
        """`VoiceStore.listen`, in which each new voice is one attempt.

        Args:
            user: Who the speaker on channel 1 claims to be. Attempts then count against that name,
                as those of `verify` do, and otherwise as those of `identify` do.
            screen: Make each new voice one screened search, as in `identify`. Not with `user`.

        Raises:
            TooManyAttemptsError: Here, or from any later call of the stream.
        """
        if user is not None and (among is not None or screen):
            raise errors.SettingError("A claimed user goes with neither `among` nor `screen`.")
        if user is None:
            search = self._search(SCREEN if screen else "listen", self.store.naming(among), caller)
        else:
            naming, tag = self.store.naming([user]), self._ledger.tag(normal_name(user))
            accounts = [Account(self._per_user, tag)]
            search = Search(naming, self._ledger, accounts, "listen", caller, claimed=tag)
        with self._ledger.refusals_recorded(Entry(search.action, BEGUN, caller, search.claimed)):
            search.check_turn()
        return Listener(self.store.separator(), search, rate, encoding)

    def record(self, entry: Entry) -> None:
        """Add an entry to the audit log."""
        self._ledger.record(entry)

    def check_health(self) -> None:
        """Raise unless this process holds the store's current key and could record a decision."""
        self.store.check_health()
        with self._ledger.write() as connection:
            attempts.rehearse(connection)
            auditlog.rehearse(connection)

    def prune(self) -> None:
        """Keep the attempt counts and the audit log within their bounds."""
        self._ledger.prune()

    def _search(self, action: str, naming: Naming, caller: str) -> Search:
        """Enrolled or not, a name is counted alike."""
        if action == SCREEN:
            naming = dataclasses.replace(naming, fewest=self._screening.outpaces(self._per_user))
            accounts = [Account(self._screening, screening_subject(caller))]
        else:
            if naming.among is None and not self._is_loosened(naming):
                naming = dataclasses.replace(naming, fewest=FEW_NAMES)
            names = naming.among if naming.among and len(naming.among) <= FEW_NAMES else ()
            tags = map(self._ledger.tag, names)
            accounts = [Account(self._per_user, tag, 1 / len(names)) for tag in tags]
            accounts.append(Account(self._per_caller, caller_subject(caller)))
        return Search(naming, self._ledger, accounts, action, caller)

    def _is_loosened(self, naming: Naming) -> bool:
        if naming.fmr is None:
            return False
        with self.store.vault.read() as transaction:
            return naming.fmr > transaction.state.fmr

    def _answers(
        self, issued: Issued, name: str | None, audio: Source | Speech | Probe, channel: int | None
    ) -> bool:
        """Both checks always run, so that the time taken does not tell which one failed."""
        if isinstance(audio, Probe):
            raise errors.SettingError("A probe has no words. Answer a challenge with a recording.")
        self.load_word_model()
        speech = compute(lambda: find_speech(audio, channel=channel))
        try:
            voice, judged = self.store.verify_speech(name, speech)
        except errors.SpeechError as error:
            if error.remedy is not errors.Remedy.CHOOSE_SPEAKER:
                raise
            # Where a challenge is answered, no speaker can be chosen.
            raise errors.SpeechError(f"{error.cause} Record one person alone.") from None
        language, model = issued.language, self._word_model
        words = compute(lambda: says(judged, issued.text, language=language, word_model=model))
        return voice and words

    def _matches(
        self, name: str | None, audio: Source | Speech | Probe, channel: int | None
    ) -> bool:
        if not name:  # An empty store judges the audio as any other does.
            self.store.probe(audio, channel=channel)
            return False
        try:
            return self.store.verify(name, audio, channel=channel).accepted
        except errors.UnknownUserError:  # Deleted meanwhile.
            return False
