"""The bands in which speech is compared, and what a calibration says of each.

A model hears the same voice differently once it has been through a telephone. So speech is
compared like with like: the wider of two recordings is cut down to the band of the narrower.
"""

from collections.abc import Collection
from dataclasses import replace
from enum import IntEnum

from voxseal.arrays import Floats
from voxseal.audio.bandwidth import is_wideband, lacks_bass
from voxseal.audio.degrade import gsm, narrow, telephone, telephone_band
from voxseal.audio.recording import RATE
from voxseal.models.calibration import Calibration
from voxseal.models.whitening import AffineMap


class Band(IntEnum):
    """Each lies within the one before it."""

    WIDE = 0
    NARROW = 1
    """Up to 4 kHz. Speech that ends anywhere short of the wide band is cut down to this."""

    TELEPHONE = 2
    """300 to 3,400 Hz, for narrow speech that has lost its bass too."""


def band_of(samples: Floats) -> Band:
    """Judged on the middle two seconds, which is enough and keeps it cheap."""
    start = max(0, len(samples) // 2 - RATE)
    middle = samples[start : start + 2 * RATE]
    if is_wideband(middle):
        return Band.WIDE
    return Band.TELEPHONE if lacks_bass(samples) else Band.NARROW


def in_band(samples: Floats, own: Band, band: Band, *, mobile: bool = False) -> Floats:
    """Speech of its `own` band as it is embedded in `band`. Stored templates depend on this.

    Speech that has not been on a line is sent through one: μ-law, or GSM if `mobile`.
    """
    if band is Band.TELEPHONE:
        return telephone_band(samples if own is band else (gsm if mobile else telephone)(samples))
    return narrow(samples) if band is Band.NARROW else samples


def common_bands(mine: Collection[Band], theirs: Collection[Band]) -> tuple[Band, Band]:
    """Where two sides are compared: in the widest band that both have, or else each in its own."""
    if shared := set(mine) & set(theirs):
        return (min(shared),) * 2
    return (max(mine), min(theirs)) if max(mine) < min(theirs) else (min(mine), max(theirs))


def narrowest_band(calibration: Calibration | None) -> Band:
    """The telephone band is used only where its whitening has been learnt."""
    return Band.TELEPHONE if calibration and calibration.telephone else Band.NARROW


def calibration_in(calibration: Calibration, band: Band) -> Calibration:
    """With what was measured in `band`, if anything was, in place of the wide band's figures."""
    own = (None, calibration.narrow, calibration.telephone)[band]
    return replace(calibration, narrow=None, telephone=None, **(own or {}))


def whitened(vectors: Floats, calibration: Calibration) -> Floats:
    """A band's vectors as they become bits, given `calibration_in` that band."""
    return AffineMap.from_text(calibration.whitening)(vectors) if calibration.whitening else vectors
