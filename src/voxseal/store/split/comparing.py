"""Verifying, identifying and enrolling in a split store."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from voxseal.cpu import Progress
from voxseal.errors import KeyHolderError, SettingError, UnknownUserError
from voxseal.keyholder.address import KeyHolderAddress
from voxseal.keyholder.client import KeyHolderClient
from voxseal.keyholder.messages import MOST_USERS, Kind
from voxseal.keyholder.transport import Connect, HttpTransport
from voxseal.recognition.bands import Band
from voxseal.recognition.cohort import COHORT_USERS
from voxseal.recognition.decisions import Candidate, Identification, Verification
from voxseal.recognition.embeddings import Probe, Voice
from voxseal.store.comparing import MOST_OTHER_NAMES, Comparer, Namesakes, SearchRate
from voxseal.store.header import State
from voxseal.store.recognisers import Embeddings, Recogniser
from voxseal.store.record import Record
from voxseal.store.salvage import log
from voxseal.store.split.encrypting import encrypted
from voxseal.store.split.matcher import SplitMatcher, cohort_size, quickly_searched
from voxseal.store.split.roster import Entry, Roster
from voxseal.store.transaction import Transaction

_SHORTLIST_SLACK = 2  # Of the rate. A sketch's score is a little off, and the exact one decides.
_MOST_RIVALS = 64


@dataclass(frozen=True)
class SplitComparer(Comparer):
    connect: Connect | None = None
    """In place of HTTP."""

    _roster: Roster = field(default_factory=Roster)
    _clients: dict[KeyHolderAddress, KeyHolderClient] = field(default_factory=dict)

    def client(self, address: KeyHolderAddress | None) -> KeyHolderClient:
        if address is None:
            raise self._changed_kind()
        if address not in self._clients:
            self._clients[address] = KeyHolderClient(
                address, (self.connect or HttpTransport)(address)
            )
        return self._clients[address]

    def close(self) -> None:
        for client in self._clients.values():
            client.transport.close()

    def check_health(self, state: State) -> None:
        self.client(state.keyholder).newest_key()

    def decider(self, transaction: Transaction, recogniser: Recogniser) -> SplitMatcher:
        schemes = recogniser.matcher.schemes
        cohort = self._roster.cohort(transaction, recogniser.generation, cohort_size(schemes))
        return SplitMatcher(self.client(transaction.state.keyholder), schemes, cohort)

    def threshold_basis(
        self, transaction: Transaction, recogniser: Recogniser, band: Band
    ) -> tuple[int, None]:
        cohort = self.decider(transaction, recogniser).cohort
        return len({each.person for each in cohort if band in each.bands}), None

    def protected(
        self,
        transaction: Transaction,
        record: Record,
        voice: Voice,
        others: Namesakes,
        earlier: Record | None,
    ) -> Record:
        its, state = self.recognisers.of(transaction)[record.generation], transaction.state
        matcher, person = self.decider(transaction, its), others.person
        if earlier:
            person = Entry.of(earlier).person
        elif not person and state.revision != others.revision:
            # The same voice may have been enrolled under another name since the search.
            latest = transaction.latest(min(abs(state.revision - others.revision), _MOST_RIVALS))
            users = [Entry.of(each) for each in latest if each.generation == record.generation]
            with _unless_limited(state):
                found = matcher.shortlist(
                    voice, users, SearchRate().each(state, state.users), "enroll"
                )
                person = found[0].person if found else None
        public_key = bytes.fromhex(matcher.client.address.public_key)
        return encrypted(record, matcher.schemes, person, public_key)

    def verify(self, name: str, probes: Embeddings[Probe]) -> Verification:
        return Verification(None, None, accepted=self._accepts(name, probes, None, "verify"))

    def verify_all(self, every: Iterable[Probe]) -> Iterator[dict[str, Verification]]:
        raise _no_scores("verify_all")

    def closest(
        self, probes: Embeddings[Probe], count: int, progress: Progress | None
    ) -> list[Candidate]:
        raise _no_scores("closest")

    def identify(
        self,
        probes: Embeddings[Probe],
        among: Sequence[str] | None,
        rate: SearchRate,
        progress: Progress | None,
    ) -> Identification:
        while True:
            with self.vault.read() as transaction:
                state, known = transaction.state, True
                self.client(state.keyholder)  # A restored store may be sealed again.
                if among:
                    records, known = transaction.named_or_stand_in(among)
                    users = [*map(Entry.of, records)]
                elif state.users > MOST_USERS:
                    raise SettingError(
                        f"A split store identifies among {MOST_USERS:,} users at most, and this "
                        f"one has {state.users:,}. Name those to look for with `among`."
                    )
                else:
                    users = self._roster.everybody(transaction, progress)
                numbers = {each.generation for each in users} or {state.newest.number}
                needed = [e for n, e in self.recognisers.of(transaction).items() if n in numbers]
                matchers = [(each, self.decider(transaction, each)) for each in needed]
            if probes.ready(needed, against={min(each.bands) for each in users}):
                fmr = rate.each(state, len(among) if among else state.users)
                found = self._search(probes, matchers, users, fmr, "identify")
                return Identification(found.name if found and known else None, None, None)

    def namesakes(self, voices: Embeddings[Voice], name: str, *, wanted: bool) -> Namesakes:
        """They are always looked for, since the names of one voice must share their label."""
        self._analyse_for_search(voices)
        with self.vault.read() as transaction:
            state, needed = transaction.state, self.recognisers.in_use(transaction)
            matchers = [(e, self.decider(transaction, e)) for e in needed if voices.has(e)]
            most = min([MOST_USERS, *(quickly_searched(each.schemes) for _, each in matchers)])
            users = [user for _, each in matchers for user in each.cohort]
            users = self._roster.everybody(transaction, None) if state.users <= most else users
        users = [each for each in users if each.name != name]
        if not users:  # Nothing else would show that this enrolment could never be verified.
            self.check_health(state)
        found = None
        with _unless_limited(state):
            found = self._search(
                voices, matchers, users, SearchRate().each(state, state.users), "enroll"
            )
        if not found:
            return Namesakes(revision=state.revision)
        others = (e.name for e in users if e.person == found.person and e is not found)
        return Namesakes((found.name, *others)[: MOST_OTHER_NAMES * wanted], found.person)

    def _search(
        self,
        speech: Embeddings[Any],
        matchers: Sequence[tuple[Recogniser, SplitMatcher]],
        users: Sequence[Entry],
        fmr: float,
        kind: Kind,
    ) -> Entry | None:
        """The first who passes, in the newest generation and the widest band."""
        for recogniser, matcher in sorted(matchers, key=lambda each: -each[0].generation.number):
            own = [each for each in users if each.generation == recogniser.generation.number]
            if len(own) > 1:
                own = matcher.shortlist(speech[recogniser], own, _SHORTLIST_SLACK * fmr, kind)
            for user in own:
                try:
                    if self._accepts(user.name, speech, fmr, kind):
                        return user
                except UnknownUserError:  # Deleted meanwhile.
                    continue
        return None

    def _accepts(self, name: str, speech: Embeddings[Any], fmr: float | None, kind: Kind) -> bool:
        while True:  # Read again after an analysis: the user may have been deleted or moved.
            with self.vault.read() as transaction:
                record = transaction.get(name)
                its = self.recognisers.of(transaction)[record.generation]
                matcher = self.decider(transaction, its)
            if speech.has(its):
                fmr = fmr or transaction.state.fmr
                return matcher.accepts(speech[its], record.profile, fmr, kind)
            with matcher.expecting(record.profile):
                speech.ready([its], against=[min(record.profile)])


@contextmanager
def _unless_limited(state: State) -> Iterator[None]:
    """In a large store, one name without its label does little harm, so enrolment goes on."""
    try:
        yield
    except KeyHolderError as error:
        if error.retry_after is None or state.users < COHORT_USERS:
            raise
        log.warning("A voice was enrolled without a search for its other names. %s", error)


def _no_scores(call: str) -> SettingError:
    return SettingError(
        f"A split store has no scores, which `{call}` needs. Use verify or identify."
    )
