"""Linking stolen records, as Gomez-Barrero, Galbally, Rathgeb and Busch (2018) measure it.

Their ω is 1 here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from voxseal.arrays import Doubles, Flags, Floats
from voxseal.binary.template import Template, distances
from voxseal.cpu import parallel_map
from voxseal.errors import SettingError
from voxseal.evaluation.audit.database import Database, Stolen
from voxseal.protect.schemes.commitment.polar import list_decode

LinkerScores: TypeAlias = Doubles
"""A linker's scores between the records of each pair of databases, in the order of
`itertools.combinations`. Shape (pairs, people, people), with the mated ones on the diagonals."""

SHUFFLES = 1000
_MOST_BINS = 100
_TAILS = (0.005, 0.995)


@dataclass(frozen=True, eq=False)
class Linkability:
    """Two histograms on the same bins, as shares of the mated and of the non-mated scores."""

    edges: Doubles
    mated: Doubles
    non_mated: Doubles

    @property
    def local(self) -> Doubles:
        """D(s) in each bin: 0 if a score there is no evidence of one person, 1 if it is proof."""
        excess = np.maximum(self.mated - self.non_mated, 0)
        return np.asarray(excess / np.maximum(self.mated + self.non_mated, 1e-300))

    @property
    def overall(self) -> float:
        """D_sys. Summing masses, not integrating densities, lets perfect linkage reach 1."""
        return float(self.mated @ self.local)


def linkability(mated: ArrayLike, non_mated: ArrayLike) -> Linkability:
    """Measure how well a score tells whether two records are one person's.

    Args:
        mated: LinkerScores between records of the same person, on any scale.
        non_mated: LinkerScores between records of different people.

    Returns:
        D(s) as `local` and D_sys as `overall`: 0 if records cannot be linked, 1 if all can.

    Raises:
        SettingError: One kind has no scores, or a score is not finite.
    """
    ours, others = (np.asarray(each, dtype=float).ravel() for each in (mated, non_mated))
    if not (len(ours) and len(others) and np.isfinite(ours).all() and np.isfinite(others).all()):
        raise SettingError("Linkability needs mated and non-mated scores, all of them finite.")
    return _binned(np.sort(ours), np.sort(np.concatenate([ours, others])))


def _binned(mated: Doubles, everything: Doubles) -> Linkability:
    """Both are sorted. Bins hold equal shares of the mated scores, so no scale is favoured."""
    bins = min(round(len(mated) ** 0.5), _MOST_BINS)
    starts = mated[np.arange(bins) * len(mated) // bins]
    # A score that fills a bin by itself is kept apart from the scores above it.
    closed = np.append(starts[1:][starts[1:] == starts[:-1]], mated[-1])
    edges = np.unique(np.concatenate([starts, np.nextafter(closed, np.inf)]))
    ours, both = (np.diff(np.searchsorted(each, edges)) for each in (mated, everything))
    return Linkability(edges, ours / len(mated), (both - ours) / (len(everything) - len(mated)))


@dataclass(frozen=True, eq=False)
class Linkage:
    """The worst of several linkers, and what the worst gives when the labels mean nothing."""

    linker: str
    scores: LinkerScores = field(repr=False)
    """Of that linker."""

    by_linker: Mapping[str, Linkability] = field(repr=False)
    shuffled: float
    low: float
    high: float
    """The median and the central 99% over shuffled labels."""

    @property
    def d_sys(self) -> float:
        return self.by_linker[self.linker].overall

    @property
    def linkable(self) -> bool:
        return self.d_sys > self.high + 1e-9

    def to_dict(self) -> dict[str, Any]:
        worst = self.by_linker[self.linker]
        return {
            "d_sys": self.d_sys,
            "linker": self.linker,
            "linkable": self.linkable,
            "shuffled": {"value": self.shuffled, "low": self.low, "high": self.high},
            "linkers": {name: each.overall for name, each in self.by_linker.items()},
            "d_s": {"edges": worst.edges.tolist(), "values": worst.local.tolist()},
        }


def worst_linkage(
    scores: Mapping[str, LinkerScores], databases: int, *, shuffles: int = SHUFFLES
) -> Linkage:
    """Each shuffle relabels whole records, which keeps what the scores of one record share."""
    ordered = {name: np.sort(each, axis=None) for name, each in scores.items()}
    pairs, people, _ = next(iter(scores.values())).shape
    first, second = np.array(list(combinations(range(databases), 2))).T

    def measure(labels: np.ndarray) -> dict[str, Linkability]:
        mated = np.arange(pairs)[:, None], labels[first], labels[second]
        return {
            name: _binned(np.sort(each[mated], axis=None), ordered[name])
            for name, each in scores.items()
        }

    true_labels = np.tile(np.arange(people), (databases, 1))
    rng = np.random.default_rng(0)
    by_chance = [
        max(each.overall for each in measure(rng.permuted(true_labels, axis=1)).values())
        for _ in range(shuffles)
    ]
    found = measure(true_labels)
    median, low, high = map(float, np.quantile(by_chance, [0.5, *_TAILS]))
    worst = max(found, key=lambda name: found[name].overall)
    return Linkage(worst, scores[worst], found, median, low, high)


def unlinkability(
    databases: Sequence[Database], *, with_key: bool, threads: int | None = 1
) -> Linkage:
    """Try every linker that the records give something to work on.

    The databases hold the same people, from different speech and under different keys.
    """
    stolen = [database.steal(with_key=with_key) for database in databases]
    shortest = min(len(record.bits) for records in stolen for record in records)
    pairs = [_link(*pair, shortest, threads) for pair in combinations(stolen, 2)]
    shared = [name for name in pairs[0] if all(name in pair for pair in pairs)]
    scores = {name: np.array([pair[name] for pair in pairs], dtype=float) for name in shared}
    return worst_linkage(scores, len(databases))


def _link(
    first: Sequence[Stolen], second: Sequence[Stolen], shortest: int, threads: int | None
) -> dict[str, Doubles]:
    """Ways to guess that two records are one person's. Any score will do, on any scale."""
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
