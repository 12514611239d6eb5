"""The filterbank's arithmetic, compiled, for callers that can afford to import numba.

Arrays hold one frame per column, so every loop runs across frames, eight or more to an
instruction. That makes a plain FFT several times faster than a library's, frame by frame.
"""

import numpy as np

from voxseal.arrays import Floats
from voxseal.audio.energy import HOP
from voxseal.audio.filterbank import FFT_SIZE, FRAME, PREEMPHASIS, frames_of
from voxseal.kernels import kernel

_COLUMNS = 96
_ROW = _COLUMNS + 8  # Rows that lie a power of two apart would compete for the cache.
_HALF = FFT_SIZE // 2
_ROOTS = np.exp(-2j * np.pi * np.arange(FFT_SIZE) / FFT_SIZE).astype(np.complex64)
# A radix-4 FFT done in place leaves each bin at its number with the base-4 digits reversed.
_PLACES = np.arange(_HALF).reshape(4, 4, 4, 4).T.ravel()

_kernel = kernel(fastmath={"contract"})


def band_energies(samples: Floats, taper: Floats, weights: Floats) -> Floats:
    """As `voxseal.audio.filterbank.band_energies`."""
    energies = np.zeros((weights.shape[1], len(frames_of(samples))), dtype=np.float32)
    _band_energies(np.ascontiguousarray(samples), taper, weights, energies)
    return energies.T


@_kernel
def _band_energies(samples: Floats, taper: Floats, weights: Floats, energies: Floats) -> None:
    hops = np.zeros((HOP, _ROW), dtype=np.float32)
    rows = np.empty((FFT_SIZE, _ROW), dtype=np.float32)
    for start in range(0, energies.shape[1], _COLUMNS):
        count = min(_COLUMNS, energies.shape[1] - start)
        for column in range(count + 2):
            hop = samples[(start + column) * HOP : (start + column + 1) * HOP]
            for index in range(len(hop)):
                hops[index, column] = hop[index]
        _window(hops, taper, rows)
        _transform(rows)
        _add_power(rows, weights, energies, start, count)


@_kernel
def _window(hops: Floats, taper: Floats, rows: Floats) -> None:
    """Centre, pre-emphasise and taper the frames that start at each column of `hops`."""
    offsets = np.zeros(_COLUMNS, dtype=np.float32)
    for index in range(FRAME):
        values = hops[index % HOP, index // HOP :]
        for column in range(_COLUMNS):
            offsets[column] += values[column]
    offsets *= np.float32((1 - PREEMPHASIS) / FRAME)
    before = hops[0, 0:]
    for index in range(FRAME):
        values, row, weight = hops[index % HOP, index // HOP :], rows[index], taper[index]
        for column in range(_COLUMNS):
            row[column] = (values[column] - PREEMPHASIS * before[column] - offsets[column]) * weight
        before = values
    rows[FRAME:] = 0


@_kernel
def _transform(rows: Floats) -> None:
    """The FFT of half the size, taking even rows as real parts and odd rows as imaginary."""
    span = FFT_SIZE
    while span > 2:
        step = span // 4
        for first in range(0, FFT_SIZE, span):
            for offset in range(0, step, 2):
                turn = offset * (FFT_SIZE // span)
                _butterfly(rows, first + offset, step, turn)
        span = step


@_kernel
def _butterfly(rows: Floats, first: int, step: int, turn: int) -> None:
    ar, ai = rows[first], rows[first + 1]
    br, bi = rows[first + step], rows[first + step + 1]
    cr, ci = rows[first + 2 * step], rows[first + 2 * step + 1]
    dr, di = rows[first + 3 * step], rows[first + 3 * step + 1]
    once, twice, thrice = _ROOTS[turn], _ROOTS[2 * turn], _ROOTS[3 * turn]
    for at in range(_COLUMNS):
        pr, pi, qr, qi = ar[at] + cr[at], ai[at] + ci[at], ar[at] - cr[at], ai[at] - ci[at]
        sr, si, tr, ti = br[at] + dr[at], bi[at] + di[at], br[at] - dr[at], bi[at] - di[at]
        ar[at], ai[at] = pr + sr, pi + si
        br[at], bi[at] = _rotate(qr + ti, qi - tr, once)
        cr[at], ci[at] = _rotate(pr - sr, pi - si, twice)
        dr[at], di[at] = _rotate(qr - ti, qi + tr, thrice)


@_kernel
def _rotate(real: float, imaginary: float, root: complex) -> tuple[float, float]:
    return real * root.real - imaginary * root.imag, real * root.imag + imaginary * root.real


@_kernel
def _add_power(rows: Floats, weights: Floats, energies: Floats, start: int, count: int) -> None:
    """Untangle the even and odd samples' spectra, and add each bin's power to its bands."""
    power = np.empty(_COLUMNS, dtype=np.float32)
    for index in range(_HALF + 1):
        here, mirror = 2 * _PLACES[index % _HALF], 2 * _PLACES[-index]
        ar, ai, br, bi = rows[here], rows[here + 1], rows[mirror], rows[mirror + 1]
        root = _ROOTS[index]
        for at in range(_COLUMNS):
            real, imaginary = _rotate(ai[at] + bi[at], br[at] - ar[at], root)
            real, imaginary = real + ar[at] + br[at], imaginary + ai[at] - bi[at]
            power[at] = real * real + imaginary * imaginary
        for band in range(len(energies)):
            if weights[index, band]:
                row, weight = energies[band, start:], weights[index, band] / np.float32(4)
                for at in range(count):
                    row[at] += weight * power[at]
