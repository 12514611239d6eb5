"""Who opens a lock that was made from 8 kHz or telephone speech, by the real decoder.

python -m benchmarks.lock_bands MODEL CORPUS...
"""

import io
import sys
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import butter, resample_poly, sosfilt

from benchmarks.accuracy import Trials, at_8_khz, unless_refused
from voxseal import Audio, Key
from voxseal.audio.decode import decode
from voxseal.cpu import single_threaded
from voxseal.errors import SpeechError
from voxseal.evaluation.corpus import read_corpus
from voxseal.lock.bands import attempt_with, probe_for
from voxseal.lock.binding import SecondSecret, bind
from voxseal.models.catalog import load_model
from voxseal.protect.schemes.commitment import FuzzyCommitment, opening_cosine
from voxseal.recognition.calibrating import segment_groups

HOPELESS = 0.8
"""A pair whose cosine is under this share of the lock's is counted as shut without decoding.
Each row gives the lowest share that opened, to show that this hides nothing."""


def line(audio, codec):
    """Another filter than the product's own, since no real line has that one."""
    bandpass = butter(6, [300, 3400], "bandpass", fs=16_000, output="sos")
    samples, file = resample_poly(sosfilt(bandpass, audio.samples[0]), 1, 2), io.BytesIO()
    soundfile.write(file, samples * (0.5 / np.abs(samples).max()), 8_000, codec, format="WAV")
    file.seek(0)
    return Audio(soundfile.read(file, dtype="float32")[0][: len(samples)], 8_000)


CHANNELS = {
    "wideband": lambda audio: audio,
    "8 kHz": at_8_khz,
    "μ-law": lambda audio: line(audio, "ULAW"),
    "GSM": lambda audio: line(audio, "GSM610"),
}
TRIED_WITH = {
    "wideband": ["wideband", "8 kHz"],
    "8 kHz": ["8 kHz", "wideband"],
    "μ-law": ["μ-law", "GSM", "wideband"],
}


def voices_through(trials, channel):
    return trials.voices(CHANNELS[channel], both_bands=False).values()


@cache
def probes_through(trials, channel, band):
    return unless_refused(
        lambda clip: probe_for(band, trials.model, CHANNELS[channel](decode(clip.path))),
        trials.clips,
    )


def tries(trials, voice, channels):
    """For each channel and probe, its cosine as a share of the lock's if it opens, or else 0."""
    opened, second = (
        np.zeros((len(channels), len(trials.clips))),
        SecondSecret(None, Key.generate()),
    )
    if voice is None:
        return opened
    try:
        header, _, own = bind(voice, second, model=trials.model, cost=None, channel=None, threads=1)
    except SpeechError:
        return opened
    scheme = FuzzyCommitment(
        header.frozen, header.model.dimension, *second.seeds(header.salt, None)
    )
    enrolled = segment_groups(attempt_with(header, own).vectors).mean(axis=0)
    for row, channel in zip(opened, channels, strict=True):
        for at, probe in enumerate(probes_through(trials, channel, header.band)):
            if probe:
                vectors = attempt_with(header, probe).vectors
                share = enrolled @ vectors.mean(axis=0) / opening_cosine(header.model.calibration)
                if share >= HOPELESS and scheme.open(vectors, header.commitment):
                    row[at] = share
    return opened


def main(spec, *corpora):
    """An owner's refused probe, or a lock that could not be made, counts as not opened."""
    model = load_model(spec)
    for corpus in map(Path, corpora):
        trials = Trials(model, read_corpus(corpus))
        genuine = trials.speakers[:, None] == trials.truth
        for made_from, channels in TRIED_WITH.items():
            with single_threaded():
                locks = [
                    tries(trials, each, channels) for each in voices_through(trials, made_from)
                ]
            for channel, shares in zip(channels, np.stack(locks, axis=1), strict=True):
                owners, strangers = shares[genuine & trials.counted] > 0, shares[~genuine] > 0
                print(
                    f"{corpus.name}: {made_from} lock, {channel} probes: "
                    f"owners {owners.mean():.1%}, strangers {strangers.mean():.2%} "
                    f"({strangers.sum()} of {strangers.size}), "
                    f"lowest share {shares[shares > 0].min(initial=np.inf):.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
