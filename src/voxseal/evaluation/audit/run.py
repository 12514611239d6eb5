"""The whole audit of one model on one corpus."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from voxseal.arrays import Floats
from voxseal.cpu import Progress, parallel_map, single_threaded
from voxseal.errors import CorpusError
from voxseal.evaluation.analysis import Analysis
from voxseal.evaluation.audit.commitments import Commitments, average_voices, other_voices
from voxseal.evaluation.audit.database import Database
from voxseal.evaluation.audit.inversion import averages_of_others
from voxseal.evaluation.audit.linkage import Linkage
from voxseal.evaluation.audit.measures import (
    Inversion,
    Renewal,
    inversion_of,
    irreversibility,
    renewability,
    unlinkability,
)
from voxseal.evaluation.audit.opening import Opening, measure_opening
from voxseal.evaluation.audit.references import PlainAllocation, XorWithClearMask
from voxseal.evaluation.audit.sealed import SealedStore
from voxseal.models.base import SpeakerModel
from voxseal.protect.schemes.commitment.polar import LIST_SIZE
from voxseal.recognition.embeddings import Voice
from voxseal.recognition.segments import SEGMENT_SECONDS

SCHEMES: tuple[type[Database], ...] = (PlainAllocation, XorWithClearMask, SealedStore, Commitments)
MOST_PEOPLE = 100
_FEWEST_PEOPLE = 3
_MOST_DATABASES = 3
_STEPS_PER_SCHEME = 4
_ATTACKS = (
    ("other people's voices", other_voices, LIST_SIZE),
    ("averages of them", average_voices, LIST_SIZE),
    ("averages, with a list of 32", average_voices, 32),
)


@dataclass(frozen=True)
class SchemeAudit:
    """Unlinkability and irreversibility are given by whether the thief has the key."""

    unlinkability: Mapping[bool, Linkage]
    irreversibility: Mapping[bool, Inversion]
    without_record: Inversion
    """What the mean of everybody else's voice achieves, to compare with."""

    after_rotation: Renewal
    after_new_enrolment: Renewal


@dataclass(frozen=True)
class Audit:
    model: str
    people: int
    linked_people: int
    databases: int
    schemes: Mapping[str, SchemeAudit]
    guesses: Mapping[str, Sequence[int | None]]
    """For each attack with the password, the tries that opened each lock, or None if none did."""

    opening: Opening
    notes: tuple[str, ...]


def audit(
    model: SpeakerModel,
    analysis: Analysis,
    *,
    schemes: Sequence[type[Database]] = SCHEMES,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Keys and salts are fresh each time, as in use, so the last digits differ between runs."""
    names = list(analysis.voices)
    chosen = sorted(np.random.default_rng(0).permutation(len(names))[:MOST_PEOPLE])
    voices = {names[at]: analysis.voices[names[at]] for at in chosen}
    parts = split_speech(voices, analysis)
    steps = _STEPS_PER_SCHEME * len(schemes) + len(_ATTACKS) * len(voices) + len(names)
    done = count(1)

    def step() -> None:
        if progress:
            progress(next(done), steps)

    with single_threaded():
        audited = {}
        for scheme in schemes:
            audited[scheme.scheme] = _audit_scheme(scheme, model, voices, parts, threads, step)
        locks = Commitments.enrol(model, voices)
        guesses: dict[str, list[int | None]] = {}
        for name, candidates, list_size in _ATTACKS:
            tries = partial(_tries, locks, candidates, list_size)
            for needed in parallel_map(tries, range(len(voices)), threads=threads):
                guesses.setdefault(name, []).append(needed)
                step()
        opening = measure_opening(model, analysis, threads=threads, progress=lambda *_: step())
    notes = (
        *analysis.notes,
        *(
            f"Left out {each.name}: {each.reason}"
            for each in analysis.failures
            if each.kind != "acquire"
        ),
    )
    return Audit(
        model.name, len(voices), len(parts[0]), len(parts), audited, guesses, opening, notes
    )


def split_speech(voices: Mapping[str, Voice], analysis: Analysis) -> list[dict[str, Voice]]:
    """Share out each person's speech between two or three enrolments, with no piece in two."""
    pieces = {name: list(voice.vectors) for name, voice in voices.items()}
    for name, _, probe in analysis.probes:
        if probe and name in pieces:
            pieces[name] += list(probe.vectors)
    counts = [len(each) for each in pieces.values()]
    parts = int(np.clip(np.median(counts or [0]) // 2, 2, _MOST_DATABASES))
    shares = {
        name: np.array_split(np.array(each), parts)
        for name, each in pieces.items()
        if len(each) >= 2 * parts
    }
    if len(shares) < _FEWEST_PEOPLE:
        raise CorpusError(
            f"An audit needs at least {_FEWEST_PEOPLE} speakers with {2 * parts} sentences each, "
            f"and 30 or more to mean much; this corpus has {len(shares)}."
        )
    return [
        {
            name: Voice(each[part], len(each[part]) * SEGMENT_SECONDS, voices[name].fingerprint)
            for name, each in shares.items()
        }
        for part in range(parts)
    ]


def _audit_scheme(
    scheme: type[Database],
    model: SpeakerModel,
    voices: Mapping[str, Voice],
    parts: Sequence[Mapping[str, Voice]],
    threads: int | None,
    step: Callable[[], None],
) -> SchemeAudit:
    vectors = np.array([voice.vector for voice in voices.values()])
    apart = [scheme.enrol(model, part) for part in parts]
    whole = scheme.enrol(model, voices)
    linkages, inversions = {}, {}
    for with_key in (False, True):
        linkages[with_key] = unlinkability(apart, with_key=with_key, threads=threads)
        step()
        inversions[with_key] = irreversibility(whole, vectors, with_key=with_key)
        step()
    return SchemeAudit(
        linkages,
        inversions,
        inversion_of(averages_of_others(vectors), whole, vectors),
        renewability(whole, whole.rotated(), vectors),
        renewability(whole, scheme.enrol(model, voices), vectors),
    )


def _tries(
    locks: Commitments, candidates: Callable[[Floats], Floats], list_size: int, person: int
) -> int | None:
    opened = locks.guess(person, candidates(locks.others(person)), list_size=list_size)
    return opened[0] if opened else None
