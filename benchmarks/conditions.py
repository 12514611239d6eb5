"""Error rates through lines and rooms, in households, and in stores with a history.

Usage: python -m benchmarks.conditions DATA MODEL [CORPUS...]
"""

import sys
import zlib
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from scipy.signal import butter, sosfilt

from benchmarks.accuracy import CORPORA, Trials, percent, unless_refused
from tests.clips import encode
from voxseal import Audio
from voxseal.audio.channels import read_speech
from voxseal.audio.decode import decode
from voxseal.audio.recording import RATE
from voxseal.evaluation import Condition
from voxseal.evaluation.corpus import read_corpus
from voxseal.evaluation.corpus.analysis import Analysis
from voxseal.evaluation.measuring.scenarios import Scenario, measure_scenario
from voxseal.models.catalog import load_model
from voxseal.recognition.bands import Band
from voxseal.recognition.embedder import Embedder

STORES, OTHERS, ADDED_CLIPS = 4, 317, 5


def under(**settings):
    return lambda audio: Condition(**settings).apply(audio, str(zlib.crc32(audio.samples.data)))


def another_line(audio):
    """Neither the filter nor the μ-law coder that voxseal enrols with."""
    band = sosfilt(butter(6, [300, 3400], "bandpass", fs=RATE, output="sos"), audio.samples[0])
    return encode(0.5 * band / np.abs(band).max(), codec="pcm_mulaw", rate=8000)


def command(audio):
    return Audio(read_speech(audio)[: 3 * RATE // 2], RATE)


NOISY_ROOM = under(reverb=0.5, snr_db=10)
LINES = {
    "μ-law": under(line="mulaw"),
    "Another μ-law line": another_line,
    "GSM": under(line="gsm"),
    "AMR": under(line="amr"),
}


def other_users(model, folder):
    """Those with the most recordings, in the wide band alone."""
    clips = defaultdict(list)
    for clip in read_corpus(folder).clips:
        clips[clip.speaker].append(clip.path)
    most = sorted(clips.values(), key=len, reverse=True)[: OTHERS + 40]
    voices = unless_refused(lambda own: Embedder(model).voice(own[:6], against=[Band.WIDE]), most)
    return [voice for voice in voices if voice and voice.band is Band.WIDE][:OTHERS]


def additions(trials, change):
    """Five probe clips of one session at a time, or as many as there are."""
    sessions = defaultdict(list)
    for clip in np.array(trials.clips)[trials.counted]:
        sessions[clip.speaker, clip.session].append(clip.path)
    groups = [
        (speaker, paths[at : at + ADDED_CLIPS])
        for (speaker, _), paths in sessions.items()
        for at in range(0, max(1, len(paths) - ADDED_CLIPS + 1), ADDED_CLIPS)
        if len(paths) > 1
    ]
    embed = partial(Embedder(trials.model).voice, against=[Band.WIDE])
    voices = unless_refused(lambda group: embed([change(decode(p)) for p in group[1]]), groups)
    return [(speaker, voice) for (speaker, _), voice in zip(groups, voices, strict=True)]


def shown(rates, *names):
    rare = ("fmr", "stranger_fmr", "strangers_added")
    return " / ".join(percent(rates[name].value, 1 + (name in rare)) for name in names)


def measure(trials, others):
    voices = {str(name): voice for name, voice in trials.voices().items() if voice}
    everyone, most = len(voices), len(voices) * 3 // 4

    def analysed(change):
        probes = trials.probes(change, both_bands=any(each.band for each in voices.values()))
        return Analysis(
            voices, list(zip(trials.truth, trials.counted, probes, strict=True)), [], ()
        )

    def run(analysis, users, stores=STORES, others=(), additions=(), **scenario):
        scenario = Scenario(users=users, stores=stores, **scenario)
        return measure_scenario(
            trials.model, analysis, scenario, others=others, additions=additions
        )

    def verification(analysis):
        strangers = shown(run(analysis, most).rates, "stranger_fmr")
        return f"{shown(run(analysis, everyone).rates, 'gfrr', 'fmr')} / {strangers}"

    clean, noisy = analysed(lambda audio: audio), analysed(NOISY_ROOM)
    yield "As recorded: FNMR / FMR / strangers", verification(clean)
    for label, change in LINES.items():
        yield label, verification(analysed(change))
    yield "Across a noisy room", verification(noisy)
    for label, analysis in {"1.5 s commands": analysed(command), "a noisy room": noisy}.items():
        rates = run(analysis, 4, 10, identify_fmr=0.02).rates
        named = percent(1 - rates["fnir"].value)
        yield f"Four members, {label}: named / guests named", f"{named} / {shown(rates, 'fpir')}"
    found = run(clean, most, aliases=(3, 10))
    yield (
        "3 people under 10 names: others' FNMR / without; strangers",
        f"{shown(found.rates, 'gfrr')} / {shown(found.baseline, 'gfrr')}; "
        + shown(found.rates, "stranger_fmr"),
    )
    found = run(clean, most, 2, others, delete_extra=True)
    same = shown(found.rates, "gfrr", "stranger_fmr"), shown(found.baseline, "gfrr", "stranger_fmr")
    yield f"{len(others)} others deleted: FNMR / strangers; never there", "; ".join(same)
    group = min(most, len(others) // 9)
    rates = run(clean, group, 8, others[: 9 * group]).rates
    yield (
        "A tenth of the store: FNMR / FMR / strangers",
        shown(rates, "gfrr", "fmr", "stranger_fmr"),
    )
    nothing = Analysis(voices, clean.probes[:1], [], ())
    for label, change in {"as recorded": lambda audio: audio, "a noisy room": NOISY_ROOM}.items():
        rates = run(nothing, most, 8, additions=additions(trials, change)).rates
        yield f"Additions, {label}: own / strangers'", shown(rates, "own_added", "strangers_added")


def main(data, model_name, *corpora):
    speech, model, table = Path(data) / "speech", load_model(model_name), defaultdict(list)
    others = other_users(model, speech / "train")
    for corpus in corpora or CORPORA:
        for label, figure in measure(Trials(model, read_corpus(speech / corpus)), others):
            print(f"{corpus}: {label}: {figure}", file=sys.stderr)
            table[label].append(figure)
    for label, cells in {"Per cent": corpora or CORPORA, **table}.items():
        print(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
