"""Ways to guess that two stolen records are one person's. Any score will do, on any scale."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from voxseal.arrays import Doubles, Flags, Floats
from voxseal.binary.template import Template, distances
from voxseal.cpu import parallel_map
from voxseal.evaluation.audit.database import Stolen
from voxseal.evaluation.audit.linkage import Scores
from voxseal.protect.schemes.commitment.polar import list_decode


def linker_scores(
    databases: Sequence[Sequence[Stolen]], *, threads: int | None = 1
) -> dict[str, Scores]:
    """The scores of every linker that these records give something to work on."""
    records = [record for database in databases for record in database]
    shortest = min(len(record.bits) for record in records)
    pairs = [_link(*pair, shortest, threads) for pair in combinations(databases, 2)]
    shared = [name for name in pairs[0] if all(name in pair for pair in pairs)]
    return {name: np.array([pair[name] for pair in pairs], dtype=float) for name in shared}


def _link(
    first: Sequence[Stolen], second: Sequence[Stolen], shortest: int, threads: int | None
) -> dict[str, Doubles]:
    sides = first, second
    frozen = first[0].frozen
    scores = {
        "distance": _distances(*([each.bits[:shortest] for each in side] for side in sides)),
        "bit weight": _gaps(*([each.bits.mean() for each in side] for side in sides)),
        "length": _gaps(*([len(each.bits) for each in side] for side in sides)),
    }
    masks = [[each.mask for each in side if each.mask is not None] for side in sides]
    if all(masks):
        scores["mask overlap"] = 1 - _distances(*masks)
    if any(each.vector is not None for side in sides for each in side):
        scores["rebuilt vector"] = _cosines(*([each.vector for each in side] for side in sides))
    if frozen is not None:

        def row(one: Stolen) -> list[float]:
            size = len(frozen)
            return [decodability(one.bits[:size] ^ other.bits[:size], frozen) for other in second]

        scores["decodability"] = np.array(list(parallel_map(row, first, threads=threads)))
    return scores


def decodability(word: Flags, frozen: Flags) -> float:
    """How near `word` is to the code. The sum of two plain commitments of one person is near."""
    nearest = list_decode(np.where(word, -1, 1).astype(np.float32), frozen)[0]
    return float((nearest == word).mean())


def _distances(first: Sequence[Flags], second: Sequence[Flags]) -> Doubles:
    return distances(*([Template.from_bits(bits) for bits in side] for side in (first, second)))


def _gaps(first: Sequence[float], second: Sequence[float]) -> Doubles:
    return np.asarray(np.abs(np.subtract.outer(first, second)))


def _cosines(first: Sequence[Floats | None], second: Sequence[Floats | None]) -> Doubles:
    return np.array([[0 if a is None or b is None else a @ b for b in second] for a in first])
