"""The one step of EM that is not a matrix product, compiled for training."""

import numpy as np

from voxseal.arrays import Floats
from voxseal.kernels import kernel
from voxseal.models.mixture import LEAST_LOG_SHARE

_LOG2_E = np.float32(np.log2(np.e))
# 2**x from -0.5 to 0.5, to within the rounding of float32. Lowest power first.
_SERIES = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 5, [-0.5, 0.5])
    .convert(kind=np.polynomial.Polynomial)
    .coef.astype(np.float32)
)


@kernel(fastmath=True)
def exponentiate(scores: Floats) -> tuple[Floats, Floats]:
    """As `voxseal.models.mixture.exponentiate`, in two sweeps and not five."""
    c0, c1, c2, c3, c4, c5 = _SERIES
    peak = scores[-1].copy()
    total = np.zeros_like(peak)
    for component in range(0, len(scores), 2):
        row, other = scores[component], scores[component - 1]
        for at in range(len(row)):
            peak[at] = max(peak[at], max(row[at], other[at]))
    for component in range(len(scores)):
        row = scores[component]
        for at in range(len(row)):
            exponent = max(row[at] - peak[at], LEAST_LOG_SHARE) * _LOG2_E
            whole = np.rint(exponent)
            rest = exponent - whole
            square = rest * rest
            # In pairs, so that the multiplications need not wait for each other.
            share = (c0 + c1 * rest) + square * ((c2 + c3 * rest) + square * (c4 + c5 * rest))
            # 2**whole, written straight into a float's exponent field.
            share *= np.int32((np.int32(whole) + 127) << 23).view(np.float32)
            row[at] = share
            total[at] += share
    return peak, total
