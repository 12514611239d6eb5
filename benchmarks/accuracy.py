"""Error rates of `VoiceStore` with default settings, as means over many stores.

Usage: python -m benchmarks.accuracy DATA MODEL [CORPUS...]
"""

import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.signal import resample_poly

from voxseal import Audio, VoiceStore, VoxsealError
from voxseal.audio.decode import decode
from voxseal.cpu import parallel_map
from voxseal.evaluation.corpus import read_corpus
from voxseal.evaluation.measuring.metrics import equal_error_rate
from voxseal.models.catalog import load_model
from voxseal.recognition.bands import Band
from voxseal.recognition.embedder import Embedder

CORPORA = ["read-dev", "read-test", "one-room", "words"]
STORES = 10
SMALL_STORES = {1: 80, 2: 40, 3: 40, 5: 30, 10: 15, 20: STORES}


def at_8_khz(audio):
    return Audio(resample_poly(audio.samples[0], 1, 2), 8_000)


def middle(audio, seconds=2):
    start = max(0, audio.samples.shape[1] - seconds * audio.rate) // 2
    return Audio(audio.samples[0, start : start + seconds * audio.rate], audio.rate)


def bands(both):
    return list(Band) if both else [Band.WIDE]


def unless_refused(analyse, items):
    def attempt(item):
        try:
            return analyse(item)
        except VoxsealError:
            return None

    return list(parallel_map(attempt, items))


@dataclass(frozen=True)
class Rates:
    fmr: float
    fnmr: float
    eer: float

    def __str__(self):
        return f"{percent(self.fmr, 2)} / {percent(self.fnmr)}"


class Trials:
    """One corpus under the protocol: every probe against every enrolled speaker."""

    def __init__(self, model, corpus):
        self.model, self.enrolment = model, defaultdict(list)
        for clip in corpus.clips:
            if clip.role == "enroll":
                self.enrolment[clip.speaker].append(clip)
        self.speakers = np.array(list(self.enrolment))
        self.clips = [clip for clip in corpus.clips if clip.role == "probe"]
        self.truth = np.array([clip.speaker for clip in self.clips])
        cross = np.array([c.session != self.enrolment[c.speaker][0].session for c in self.clips])
        self.counted = cross if cross.any() else ~cross

    def voices(self, change=lambda audio: audio, *, both_bands=True):
        def analyse(clips):
            recordings = [change(decode(clip.path)) for clip in clips]
            return Embedder(self.model).voice(recordings, against=bands(both_bands))

        return dict(
            zip(self.speakers, unless_refused(analyse, self.enrolment.values()), strict=True)
        )

    def probes(self, change=lambda audio: audio, *, both_bands=False):
        return unless_refused(
            lambda clip: Embedder(self.model).probe(
                change(decode(clip.path)), against=bands(both_bands)
            ),
            self.clips,
        )

    def stores(self, voices, size, count):
        for seed in range(count):
            users = np.random.default_rng(seed).permutation(self.speakers)[:size]
            with VoiceStore.for_experiment(self.model, seed=seed) as store:
                store.enroll_many({str(user): voices[user] for user in users if voices[user]})
                yield store, users

    def verification(self, voices, probes, size=None, count=STORES):
        """A refused genuine probe or enrolment counts as a rejection."""
        false_matches, rejections, equal_errors = [], [], []
        heard = np.flatnonzero([probe is not None for probe in probes])
        for store, users in self.stores(voices, size, count):
            scores = np.zeros((len(probes), len(users)))
            accepted = np.zeros_like(scores, dtype=bool)
            for row, results in zip(
                heard, store.verify_all(probes[at] for at in heard), strict=True
            ):
                for column, user in enumerate(users):
                    if user in results:
                        scores[row, column] = results[user].score
                        accepted[row, column] = results[user].accepted
            genuine = self.truth[:, None] == users
            counted, impostor = genuine & self.counted[:, None], ~genuine & (scores > 0)
            false_matches += accepted[impostor].tolist()
            rejections += (~accepted[counted]).tolist()
            if size is None:
                equal_errors.append(equal_error_rate(scores[counted], scores[impostor]))
        return Rates(np.mean(false_matches), np.mean(rejections), np.mean(equal_errors or np.nan))

    def float_eer(self, voices, probes):
        users = np.array([user for user in self.speakers if voices[user]])
        heard = np.array([probe is not None for probe in probes])
        vectors = np.array([probe.vector for probe in probes if probe])
        scores = vectors @ np.array([voices[user].vector for user in users]).T
        genuine = self.truth[heard, None] == users
        return equal_error_rate(scores[genuine & self.counted[heard, None]], scores[~genuine])

    def identification(self, voices, probes):
        named, found = [], []
        for store, users in self.stores(voices, len(self.speakers) // 2, STORES):
            answers = np.array([probe and store.identify(probe).user for probe in probes], object)
            enrolled = np.isin(self.truth, users)
            named += [answer is not None for answer in answers[~enrolled]]
            found += (answers == self.truth)[enrolled & self.counted].tolist()
        return f"{percent(named, 2)} / {percent(found)}"

    def mixed_refusals(self):
        """Each speaker's first five clips with the next speaker's."""
        halves = [[clip.path for clip in clips[:5]] for clips in self.enrolment.values()]
        mixes = [ours + theirs for ours, theirs in zip(halves, halves[1:] + halves, strict=False)]
        return refused(
            unless_refused(lambda m: Embedder(self.model).voice(m, against=[Band.WIDE]), mixes)
        )


def percent(values, digits=1):
    return f"{100 * np.mean(values):.{digits}f}"


def refused(outcomes):
    return percent([outcome is None for outcome in outcomes])


def measure(trials):
    voices = trials.voices()
    # As the store does, narrow wideband probes too if anybody was enrolled in the narrow band.
    probes = trials.probes(both_bands=any(voice and voice.band for voice in voices.values()))
    rates = trials.verification(voices, probes)
    yield "Everyone enrolled: FMR / FNMR", rates
    yield (
        "EER: float / protected",
        f"{percent(trials.float_eer(voices, probes), 2)} / {percent(rates.eer, 2)}",
    )
    for size, count in SMALL_STORES.items():
        yield f"{size} enrolled: FMR / FNMR", trials.verification(voices, probes, size, count)
    yield (
        "Half enrolled, identify: strangers named / users found",
        trials.identification(voices, probes),
    )
    narrow = trials.probes(at_8_khz)
    yield "All at 8 kHz: FMR / FNMR", trials.verification(trials.voices(at_8_khz), narrow)
    yield "Only probes at 8 kHz: FMR / FNMR", trials.verification(voices, narrow)
    short = trials.probes(middle)
    yield "Probes of 2 s: FMR / FNMR", trials.verification(voices, short)
    yield "Probes of 2 s refused", refused(short)
    yield "Refused: probes / enrolments", f"{refused(probes)} / {refused(voices.values())}"
    yield "Two-person enrolments refused", trials.mixed_refusals()


def main(data, model_name, *corpora):
    speech, model, table = Path(data) / "speech", load_model(model_name), defaultdict(list)
    for corpus in corpora or CORPORA:
        for label, figure in measure(Trials(model, read_corpus(speech / corpus))):
            print(f"{corpus}: {label}: {figure}", file=sys.stderr)
            table[label].append(str(figure))
    for label, cells in {"Per cent": corpora or CORPORA, **table}.items():
        print(f"| {label} | {' | '.join(cells)} |")
    noise = unless_refused(lambda path: Embedder(model).probe(path), speech.glob("noise/*/*.opus"))
    print(f"Noise clips refused: {refused(noise)}%")


if __name__ == "__main__":
    main(*sys.argv[1:])
