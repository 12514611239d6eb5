"""How often sound is refused for too little speech: it should be, unless it is a voice.

Usage: python -m benchmarks.refusals DATA ROOT

ROOT is where the Debian packages named below are installed or unpacked. The speech detector was
neither trained nor tuned on any of this music.
"""

import sys
from pathlib import Path

import numpy as np

from voxseal import Audio, VoxsealError
from voxseal.audio.channels import read_speech
from voxseal.audio.decode import decode
from voxseal.audio.degrade import add_noise, telephone
from voxseal.audio.recording import RATE
from voxseal.audio.speech import seconds
from voxseal.cpu import parallel_map
from voxseal.evaluation.corpus import read_corpus
from voxseal.recognition.embedder import MIN_PROBE_SECONDS

HOLD_MUSIC = "asterisk/moh/[mr][ae]n*"  # The two tracks of asterisk-moh-opsound-wav left untrained.
GAME_MUSIC = [
    "scummvm/drascula/audio/*",  # drascula-music
    "games/lincity-ng/music/default/*.ogg",  # lincity-ng-data
]
SONGS = {"track1.ogg", "track2.ogg", "track29.ogg", "track31.ogg"}  # Whisper hears their lyrics.
CORPORA = ["read-dev", "read-test", "one-room", "words"]


def is_refused(samples):
    try:
        return seconds(read_speech(Audio(samples, RATE))) < MIN_PROBE_SECONDS
    except VoxsealError:
        return True


def samples_in(paths):
    return [decode(path).samples[0] for path in sorted(paths)]


def excerpts(tracks, length):
    size = length * RATE
    return [x[at : at + size] for x in tracks for at in range(0, len(x) - size + 1, size)]


def between_silences(samples):
    """Stretches of 0.2 to 0.4 s between digital silences, as from a gate or a spliced prompt."""
    speech, random = read_speech(Audio(samples, RATE)), np.random.default_rng(len(samples))
    words = np.split(speech, np.cumsum(random.integers(3_200, 6_400, 6)))[:6]
    return np.concatenate([np.pad(word, random.integers(1_600, 4_800)) for word in words])


def sets(data, root):
    yield "`noise`", samples_in(data.glob("speech/noise/*/*.opus"))
    games = {path for each in GAME_MUSIC for path in root.glob(f"usr/share/{each}")}
    songs = {path for path in games if path.name in SONGS}
    hold = root.glob(f"usr/share/{HOLD_MUSIC}")
    for name, paths in {"Hold music": hold, "Other music": games - songs, "Songs": songs}.items():
        tracks = samples_in(paths)
        for length in (5, 30):
            yield f"{name}, {length} s", excerpts(tracks, length)
        yield f"{name}, 5 s, by telephone", list(map(telephone, excerpts(tracks, 5)))
    for corpus in CORPORA:
        clips = read_corpus(data / "speech" / corpus).clips
        probes = samples_in(clip.path for clip in clips if clip.role == "probe")
        yield f"Probes of `{corpus}`", probes
        yield "by telephone", list(map(telephone, probes))
        yield "with noise at 5 dB", [add_noise(x, snr_db=5, seed=len(x)) for x in probes]
        yield "between digital silences", list(map(between_silences, probes))


def main(data, root):
    print("| Sound | Clips | Refused, % |\n|---|---|---|")
    for name, clips in sets(data, root):
        refused = np.mean(list(parallel_map(is_refused, clips)))
        print(f"| {name} | {len(clips)} | {100 * refused:.1f} |")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
