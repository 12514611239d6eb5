"""One EM iteration of a diagonal UBM, beside scikit-learn's from the same start."""

import statistics
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks.frontend import read_seconds
from benchmarks.timing import Row
from voxseal.evaluation.training.fitting import em_step, in_tasks
from voxseal.evaluation.training.passes import Passes
from voxseal.evaluation.workers import local_workers
from voxseal.models.catalog import load_model

ITERATIONS = 3
ROUNDS = 3


def run(data: Path) -> Iterator[Row]:
    model = load_model("paper")
    features = np.ascontiguousarray(model.front_end.features(read_seconds(data, 961)))
    for frames, threads, dtype in [
        (16_000, 1, np.float64),
        (96_000, 1, np.float64),
        (96_000, 2, np.float64),
        (96_000, 1, np.float32),
    ]:
        ours, theirs = compare(model.ubm, features[:frames], threads, dtype)
        yield Row(
            f"EM iteration, {frames:,} frames, {threads} thread{'s' * (threads > 1)}",
            ours,
            f"scikit-learn, {dtype.__name__}",
            theirs,
            goal=8,
            note="128 components, 39 features; voxseal computes in float32 and sums in float64",
        )


def compare(ubm, features, threads, dtype):
    """The median time of an iteration of each. They take turns, and must reach the same mixture."""
    tasks = list(in_tasks(np.array_split(features, len(features) // 1000)))
    step = partial(em_step, features=tasks, passes=Passes(local_workers(threads)))
    ours, theirs = [], []
    with threadpool_limits(threads):
        for _ in range(ROUNDS):
            mixture = ubm
            for _ in range(ITERATIONS):
                start = time.perf_counter()
                mixture = step(mixture)
                ours.append(time.perf_counter() - start)
            peer = _fit(ubm, features.astype(dtype))
            if len(peer.seconds) != ITERATIONS or peer.n_iter_ != ITERATIONS:
                raise RuntimeError(
                    f"scikit-learn ran {peer.n_iter_} iterations of {ITERATIONS}, and "
                    f"{len(peer.seconds)} were timed."
                )
            np.testing.assert_allclose(peer.means_, mixture.means, atol=2e-3)
            theirs += peer.seconds
    return statistics.median(ours), statistics.median(theirs)


class _TimedMixture(GaussianMixture):
    """Times each E-step with its M-step, leaving out the checks and labels that `fit` adds."""

    def fit(self, features):
        self.seconds = []
        return super().fit(features)

    def _e_step(self, *arguments, **options):
        self._start = time.perf_counter()
        return super()._e_step(*arguments, **options)

    def _m_step(self, *arguments, **options):
        super()._m_step(*arguments, **options)
        self.seconds.append(time.perf_counter() - self._start)


def _fit(ubm, features):
    weights = ubm.weights.astype(features.dtype)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return _TimedMixture(
            len(weights),
            covariance_type="diag",
            tol=0,
            reg_covar=0,
            max_iter=ITERATIONS,
            weights_init=weights / weights.sum(),
            means_init=ubm.means.astype(features.dtype),
            precisions_init=1 / ubm.variances.astype(features.dtype),
        ).fit(features)
