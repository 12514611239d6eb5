"""Getting a voice vector back from a record, and whether what was stolen is still accepted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxseal.arrays import Flags, Floats, unit_length
from voxseal.binary.allocation import Allocation
from voxseal.binary.binariser import Binariser, Shuffled
from voxseal.binary.projection import RandomProjection, ReliableProjection
from voxseal.evaluation.audit.database import Database, Stolen

_EXAMPLES = 8
_RIDGE = 1.0
# The larger half of normal values is about this many times the size of the smaller half.
_RELIABLE_SIZE = 4
_WIDEST, _LEVELS = 3.0, 24
_TRUST = 2.0  # Half the log odds that a believed bit is right.


def invert(binariser: Binariser, bits: Flags, dimension: int, mask: Flags | None = None) -> Floats:
    """A unit vector that `binariser` would turn into about these `bits`."""
    if isinstance(binariser, ReliableProjection):
        binariser = binariser.projection
    if isinstance(binariser, RandomProjection):
        sizes = 1 if mask is None else np.where(mask, _RELIABLE_SIZE, 1)
        return unit_length(binariser.back_project(np.where(bits, sizes, -sizes).astype(np.float32)))
    if isinstance(binariser, Shuffled):
        return binariser.restore(invert(binariser.binariser, bits, dimension))
    # Any other binariser gives each coefficient its own bits: learn what each pattern stands for.
    examples = np.random.default_rng(0).normal(size=(_EXAMPLES, dimension)).astype(np.float32)
    encoded = [binariser.probe(example).unpacked()[0] for example in examples]
    runs = np.concatenate([bits, *encoded]).reshape(-1, len(bits) // dimension)
    _, patterns = np.unique(runs @ 2.0 ** np.arange(runs.shape[1]), return_inverse=True)
    wanted, seen = patterns[:dimension], patterns[dimension:]
    sums = np.bincount(seen, examples.ravel(), wanted.max() + 1)
    counts = np.bincount(seen, minlength=len(sums))
    return unit_length(np.asarray(sums / np.maximum(counts, 1), dtype=np.float32)[wanted])


def from_beliefs(binariser: Binariser, beliefs: Floats, others: Floats) -> Floats:
    """Like `invert`, for bits that are known in part: above zero for a one, zero if unknown.

    `others` are other people's vectors, from which an unknown kind of binariser is learnt.
    """
    if isinstance(binariser, ReliableProjection):
        binariser = binariser.projection
    if isinstance(binariser, RandomProjection):
        return binariser.back_project(beliefs)
    if isinstance(binariser, Shuffled):
        return binariser.restore(from_beliefs(binariser.binariser, beliefs, others))
    if isinstance(binariser, Allocation):
        levels = np.linspace(-_WIDEST, _WIDEST, _LEVELS, dtype=np.float32)
        signs = np.where(binariser.encode(levels), 1, -1)
        # The mean of a normal coefficient, given what is believed of its bits.
        fit = _TRUST * beliefs.reshape(others.shape[1], -1) @ signs.T - levels**2 / 2
        weights = np.exp(fit - fit.max(axis=1, keepdims=True))
        return unit_length(weights @ levels / weights.sum(axis=1))
    bits = np.array([binariser.probe(each).unpacked()[0] for each in others], np.float32)
    return unit_length((bits - bits.mean(axis=0)) @ beliefs @ others)


def averages_of_others(vectors: Floats) -> Floats:
    """For each person, the guess that needs no record: everybody else's mean."""
    return unit_length(vectors.sum(axis=0) - vectors)


def rebuild(records: Sequence[Stolen], vectors: Floats) -> Floats:
    """A thief's best vector for each record. Shape (people, dimension).

    Where the scheme cannot be undone, the thief is given everybody else's record and vector, and
    fits a ridge regression from one to the other. From random bits that yields their mean.
    """
    shortest = min(len(record.bits) for record in records)
    features = np.array(
        [each.bits[:shortest] if each.mask is None else each.mask for each in records], np.float32
    )
    features = unit_length(features - features.mean(axis=0))
    kernel = features @ features.T

    def regress(person: int) -> Floats:
        others = np.arange(len(records)) != person
        known = kernel[others][:, others] + _RIDGE * np.eye(len(records) - 1)
        weights = np.linalg.solve(known, kernel[others, person])
        mean = vectors[others].mean(axis=0)
        return unit_length(mean + weights @ (vectors[others] - mean))

    return np.array(
        [regress(at) if each.vector is None else each.vector for at, each in enumerate(records)]
    )


@dataclass(frozen=True)
class Inversion:
    """Vectors rebuilt from records: their cosines to the originals, and the share accepted."""

    mean_cosine: float
    best_cosine: float
    accepted: float
    guesses: float = 1
    """The mean number of voices or keys that were tried on a record."""


def irreversibility(database: Database, vectors: Floats, *, with_key: bool) -> Inversion:
    stolen = database.steal(with_key=with_key)
    found = inversion_of(rebuild(stolen, vectors), database, vectors)
    return replace(found, guesses=float(np.mean([each.guesses for each in stolen])))


def inversion_of(guesses: Floats, database: Database, vectors: Floats) -> Inversion:
    cosines = (guesses * vectors).sum(axis=1)
    accepted = database.accepts(list(guesses))
    return Inversion(float(cosines.mean()), float(cosines.max()), float(np.mean(accepted)))


@dataclass(frozen=True)
class Renewal:
    """The share of people for whom each thing, stolen earlier, is accepted afterwards."""

    nothing_stolen: float
    """The control: the owner's voice, with the new record and the new key."""

    record: float
    """Put in the new record's place, and tried with the owner's voice."""

    key: float
    """Used on the new record, and tried with the owner's voice."""

    record_and_key: float
    """Used together on the thief's own copy, with the owner's voice."""

    bits: float
    """Given to the comparator in place of a probe's."""

    rebuilt_vector: float
    """Made from those bits, and given in place of a recording."""


def renewability(old: Database, new: Database, vectors: Floats) -> Renewal:
    owners = list(vectors)
    templates, rebuilt = zip(*old.templates(), strict=True)
    accepted = [
        new.accepts(owners),
        replace(new, records=old.records).accepts(owners),
        replace(new, key=old.key).accepts(owners),
        old.accepts(owners),
        new.accepts_bits(templates),
        new.accepts(rebuilt),
    ]
    return Renewal(*(float(np.mean(each)) for each in accepted))
