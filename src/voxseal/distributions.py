"""The few distribution functions that voxseal needs. SciPy would add 140 MB to an install."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from voxseal.arrays import Doubles

_erfc = np.vectorize(math.erfc, otypes=[float])
_inverse_cdf = np.vectorize(NormalDist().inv_cdf, otypes=[float])


def normal_cdf(values: ArrayLike) -> Doubles:
    """The probability that a standard normal value is below each of `values`."""
    return np.asarray(_erfc(np.divide(values, -math.sqrt(2))) / 2)


def normal_quantile(probabilities: ArrayLike) -> Doubles:
    """The inverse of `normal_cdf`, for probabilities strictly between 0 and 1."""
    return np.asarray(_inverse_cdf(probabilities))


def beta_quantile(a: float, b: float, probability: float) -> float:
    """The value that a Beta(a, b) variable is below with that probability.

    The log-odds t of such a variable have a density proportional to σ(t)^a σ(−t)^b, which is smooth
    and peaks at log(a / b). It is integrated on a grid that is finest around the peak.
    """
    steps = np.linspace(-7, 7, 28_001)
    log_odds = math.log(a / b) + math.sqrt(1 / a + 1 / b) * np.sinh(steps)
    log_density = -a * np.logaddexp(0, -log_odds) - b * np.logaddexp(0, log_odds)
    mass = np.exp(log_density - log_density.max()) * np.cosh(steps)
    below = mass.cumsum() - mass / 2
    found = np.interp(probability * mass.sum(), below, log_odds)
    return math.exp(-np.logaddexp(0, -found))
