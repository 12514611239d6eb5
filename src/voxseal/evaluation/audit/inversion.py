"""Getting a voice vector back from a record."""

from collections.abc import Sequence

import numpy as np

from voxseal.arrays import Flags, Floats, unit_length
from voxseal.binary.binariser import Binariser, Shuffled
from voxseal.binary.projection import RandomProjection, ReliableProjection
from voxseal.evaluation.audit.database import Stolen

_EXAMPLES = 8
_RIDGE = 1.0
# The larger half of normal values is about this many times the size of the smaller half.
_RELIABLE_SIZE = 4


def invert(code: Binariser, bits: Flags, dimension: int, mask: Flags | None = None) -> Floats:
    """A unit vector that `code` would turn into about these `bits`."""
    if isinstance(code, ReliableProjection):
        code = code.projection
    if isinstance(code, RandomProjection):
        sizes = 1 if mask is None else np.where(mask, _RELIABLE_SIZE, 1)
        return unit_length(code.back_project(np.where(bits, sizes, -sizes).astype(np.float32)))
    if isinstance(code, Shuffled):
        return code.restore(invert(code.binariser, bits, dimension))
    # Any other code gives each coefficient its own bits: learn what each pattern stands for.
    examples = np.random.default_rng(0).normal(size=(_EXAMPLES, dimension)).astype(np.float32)
    encoded = [code.probe(example).unpacked()[0] for example in examples]
    runs = np.concatenate([bits, *encoded]).reshape(-1, len(bits) // dimension)
    _, patterns = np.unique(runs @ 2.0 ** np.arange(runs.shape[1]), return_inverse=True)
    wanted, seen = patterns[:dimension], patterns[dimension:]
    sums = np.bincount(seen, examples.ravel(), wanted.max() + 1)
    counts = np.bincount(seen, minlength=len(sums))
    return unit_length(np.asarray(sums / np.maximum(counts, 1), dtype=np.float32)[wanted])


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
