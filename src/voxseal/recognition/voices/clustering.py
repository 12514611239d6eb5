"""Proposing who speaks in each cell of a recording, from the vectors of short windows.

Average linkage finds groups, and Viterbi decoding mends their edges, as in most diarisation
systems. Groups are merged here only while they are surely one voice.
"""

from dataclasses import dataclass, field

import numpy as np

from voxseal.arrays import Doubles, Flags, Floats, Integers

QUIET_DB = 7.0
"""A voice this far below another is in the background."""

SHORTEST_SECONDS = 0.8
"""Less speech than this cannot show a voice of its own."""

# Two groups are surely one voice if their agreement, plus _DOUBT for short ones, reaches _SURELY.
_SURELY, _DOUBT = 0.88, 0.2

# A group that is this long and far below another loses this much of that sureness.
_QUIET_SECONDS, _QUIET_LEEWAY = 2.0, 0.25

# Average linkage starts from units of this length, and leaves more groups than there are people.
_UNIT_SECONDS = 0.6
_SECONDS_PER_GROUP, _FEWEST_GROUPS, _MOST_GROUPS = 4.0, 3, 40

_NEAR_SECONDS, _NEAR_WEIGHT = 1.2, 0.1
_PRIOR_PAIRS, _PRIOR_FIT = 20, 0.01

# What a change of speaker costs, in seconds of speech that fit one voice and not the other.
_CHANGE, _CHANGE_AT_PAUSE = 0.1, 0.03


@dataclass(frozen=True, eq=False)
class Cells:
    """Speech in short steps of about equal length. Every array has one entry for each."""

    vectors: Floats = field(repr=False)
    """Of the window around the cell, at length one."""

    passes: Integers
    """Which run of the model heard it. Windows end where a pass ends."""

    after_pause: Flags
    levels: Doubles
    """Of its loudest hop, in decibels."""

    seconds: float
    """The length of one."""

    reach: int
    """How many cells a window takes in on each side."""

    shortest: float
    """The least speech that can show a voice of its own."""


def level_of(levels: Doubles) -> float:
    """The level of a voice, from that of its cells. It ignores the soft ends of words."""
    return float(np.sort(levels)[int(0.7 * len(levels))])


def is_quieter(levels: Doubles, seconds: Doubles) -> Flags:
    """For each pair of groups, whether one is far below the other for long enough to tell."""
    below = (levels[:, None] <= levels - QUIET_DB) & (seconds[:, None] >= _QUIET_SECONDS)
    return np.asarray(below | below.T)


class Clustering:
    """`typical` is the cosine expected between two windows of one voice."""

    def __init__(self, cells: Cells, typical: float) -> None:
        self._cells, self._typical = cells, typical
        count = len(cells.vectors)
        self._cosines = cells.vectors @ cells.vectors.T
        # Windows that overlap or nearly do are alike whoever speaks, so they count for little.
        self._weights = np.ones((count, count), dtype=np.float32)
        for lag in range(min(count, round(_NEAR_SECONDS / cells.seconds) + 1)):
            first = np.flatnonzero(cells.passes[lag:] == cells.passes[: count - lag])
            weight = _NEAR_WEIGHT if lag > 2 * cells.reach else _NEAR_WEIGHT**3
            self._weights[first, first + lag] = self._weights[first + lag, first] = weight
        self._cosines *= self._weights

    def groups(self, at_least: int = 1) -> Integers:
        """Each cell's group, counting from 0."""
        cells = self._cells
        count = len(cells.vectors)
        wanted = min(_MOST_GROUPS, _FEWEST_GROUPS + int(count * cells.seconds / _SECONDS_PER_GROUP))
        units = np.arange(count) // max(1, round(_UNIT_SECONDS / cells.seconds))
        labels = self._average_linkage(units, max(wanted, 2 * at_least))
        while labels.max() >= at_least:
            if not np.array_equal(refined := self.refined(labels), labels):
                refined = self.refined(refined)
            # With few groups left, each merge is worth another look at the edges.
            count = refined.max() + 1
            labels = self._merged(refined, max(at_least, count - max(1, (count - 4) // 2)))
            if labels.max() == refined.max():
                break
        return labels

    def fit(self, labels: Integers) -> Floats:
        """Each cell's cosine with each group's voice, as if that were known exactly."""
        members = _members(labels)
        sums, pairs = self._cosines @ members, self._weights @ members
        within = self._within(np.sum(members * sums, axis=0), np.sum(members * pairs, axis=0))
        return np.asarray(sums / (pairs + _PRIOR_FIT) / np.sqrt(within * self._typical))

    def refined(self, labels: Integers) -> Integers:
        """The likeliest path through the groups. Those that it never visits are dropped."""
        if not labels.any():
            return labels
        costs = np.where(self._cells.after_pause, _CHANGE_AT_PAUSE, _CHANGE) / self._cells.seconds
        return _renumbered(viterbi(self.fit(labels), costs))

    def _within(self, sums: Floats, pairs: Floats) -> Floats:
        mean = (sums + _PRIOR_PAIRS * self._typical) / (pairs + _PRIOR_PAIRS)
        return np.asarray(np.maximum(mean, self._typical / 4))

    def _merged(self, labels: Integers, fewest: int) -> Integers:
        """With the most alike groups made one, until `fewest` are left or they may be people."""
        members, cells = _members(labels), self._cells
        sums, pairs = (members.T @ each @ members for each in (self._cosines, self._weights))
        while len(sums) > fewest:
            within = self._within(sums.diagonal(), pairs.diagonal())
            seconds = np.bincount(labels).astype(np.float64) * cells.seconds
            sureness = sums / pairs / np.sqrt(np.outer(within, within))
            sureness += _DOUBT * np.sqrt(1 / seconds[:, None] + 1 / seconds)
            levels = np.array([level_of(cells.levels[labels == at]) for at in range(len(sums))])
            sureness -= _QUIET_LEEWAY * is_quieter(levels, seconds)
            # Those too short to be a voice go first.
            sureness[seconds < cells.shortest - 0.01] += 10
            np.fill_diagonal(sureness, -np.inf)
            gone, kept = divmod(int(sureness.argmax()), len(sums))
            if sureness[gone, kept] < _SURELY:
                break
            places = _renumbered(np.where(np.arange(len(sums)) == gone, kept, np.arange(len(sums))))
            labels, members = places[labels], _members(places)
            sums, pairs = (members.T @ each @ members for each in (sums, pairs))
        return labels

    def _average_linkage(self, units: Integers, groups: int) -> Integers:
        starts = np.flatnonzero(np.diff(units, prepend=-1))
        sums, pairs = (
            np.add.reduceat(np.add.reduceat(each, starts, axis=1), starts)
            for each in (self._cosines, self._weights)
        )
        # With a little weight on zero, neighbours do not merge on their overlap alone.
        means, group = sums / (pairs + 1), np.arange(len(starts))
        np.fill_diagonal(means, -np.inf)
        # Each row's maximum or more, so that finding the closest pair need not read every row.
        bounds = means.max(axis=1)
        for _ in range(len(starts) - groups):
            while (highest := means[kept := int(bounds.argmax())].max()) < bounds[kept]:
                bounds[kept] = highest
            gone = int(means[kept].argmax())
            for each in (sums, pairs):
                each[kept] += each[gone]
                each[:, kept] = each[kept]
            row = np.where(np.isfinite(means[kept]), sums[kept] / (pairs[kept] + 1), -np.inf)
            means[kept] = means[:, kept] = row
            means[gone] = means[:, gone] = -np.inf
            np.maximum(bounds, row, out=bounds)
            bounds[kept], group[group == gone] = np.inf, kept
        return _renumbered(group[units])


def viterbi(gains: Floats, costs: Doubles) -> Integers:
    """The path through `gains` (steps, states) that gains most, less `costs` for each change."""
    rows = gains.tolist()  # Plain lists are several times faster than arrays this short.
    totals, trail = rows[0], []
    for row, cost in zip(rows[1:], costs[1:].tolist(), strict=True):
        floor = (best := max(totals)) - cost
        trail.append((totals, floor, best))
        totals = [(t if t > floor else floor) + gain for t, gain in zip(totals, row, strict=True)]
    path = [totals.index(max(totals))]
    for totals, floor, best in reversed(trail):
        path.append(path[-1] if totals[path[-1]] >= floor else totals.index(best))
    return np.array(path[::-1])


def _members(labels: Integers) -> Floats:
    return np.eye(labels.max() + 1, dtype=np.float32)[labels]


def _renumbered(labels: Integers) -> Integers:
    return np.unique(labels, return_inverse=True)[1]
