"""Make the speech detector's training material: speech and other sound, as mel energies.

    python -m tools.detector.material DATA ROOT OUT

ROOT is where the Debian packages of `SOUNDS` are installed or unpacked. It needs `ffmpeg` for the
telephone codecs. Speech is model-labelled: Silero VAD hears each clip before it is made harder.
"""

import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import butter, oaconvolve, resample_poly, sosfilt

from tools.detector.synthetic import synthetic_sound
from voxseal.audio.decode import decode
from voxseal.audio.degrade import add_noise, narrow, telephone
from voxseal.audio.energy import HOP, hop_power, speech_level
from voxseal.audio.filterbank import mel_energies
from voxseal.audio.recording import RATE
from voxseal.audio.runtime import open_session
from voxseal.audio.voicing import BANDS
from voxseal.cpu import single_threaded
from voxseal.errors import AudioError

# Kind -> patterns under usr/share. Whatever else these packages hold is left for measuring.
SOUNDS = {
    "music": [
        "asterisk/moh/macroform-*",  # asterisk-moh-opsound-wav
        "games/colobot/music/*",  # colobot-common-sounds
        "games/fretsonfire/data/songs/muldjord/*/guitar.ogg",  # fretsonfire-songs-muldjord
        "games/singularity/music/*",  # singularity-music
        "games/supertux2/music/*/*.ogg",  # supertux-data
        "games/wesnoth/1.16/data/core/music/*",  # wesnoth-1.16-music
        "hyperrogue/music/*",  # hyperrogue-music
        "planetblupi/music/*",  # planetblupi-music-ogg
        "scratch/Media/Sounds/Music Loops/[!H]*",  # scratch
    ],
    "effects": [
        "games/caveexpress/sounds/*",  # caveexpress-data
        "games/colobot/sounds/*",
        "games/freeciv/stdsounds/*",  # freeciv-data
        "hyperrogue/sounds/*",
        "lmms/samples/*/*",  # lmms-common
        "sonic-pi/samples/*",  # sonic-pi-samples
    ],
    "creatures": [
        "games/flare/mods/fantasycore/soundfx/en*/*",  # flare-game
        "games/wesnoth/1.16/data/core/sounds/*",  # wesnoth-1.16-data
        "scratch/Media/Sounds/[AEIP]*/*",
        "scratch/Media/Sounds/Human/[!P]*",
        "tuxpaint/stamps/animals/**/*.ogg",  # tuxpaint-stamps-default
        "tuxpaint/stamps/ho*/**/*.ogg",
    ],
}
TAPES = {
    "speech": 2200,
    "music": 700,
    "effects": 250,
    "creatures": 500,
    "noise": 600,
    "synthetic": 300,
}
TAPE_FRAMES = 2560
_TAPE = (TAPE_FRAMES + 2) * HOP
UNSURE = -1

_CODECS = [
    ("-ar 8000 -c:a libgsm -f gsm", "-f gsm"),
    ("-ar 8000 -c:a libgsm -f gsm", "-f gsm"),
    ("-ar 8000 -c:a g726 -b:a 16k -f wav", ""),
    ("-ar 8000 -c:a libspeex -compression_level 1 -b:a 6k -f ogg", ""),
    ("-ar 8000 -c:a libopus -compression_level 0 -b:a 7k -f ogg", ""),
    ("-c:a libmp3lame -compression_level 9 -b:a 16k -f mp3", ""),
]


@cache
def _teacher():
    graph = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    return open_session(graph.read_bytes())


def teacher_labels(samples):
    """For each hop, 1 in a run that Silero is certain of, UNSURE where else it is loud, or 0."""
    steps = sliding_window_view(np.pad(samples, (64, -len(samples) % 512)), 576)[::512]
    state = np.zeros((1, 1, 128), dtype=np.float32)
    probability = _teacher().run(None, {"input": steps.copy(), "h": state, "c": state})[0]
    run = np.cumsum(probability <= 0.35)
    voiced = (probability > 0.35) & np.isin(run, run[probability > 0.8])
    power = hop_power(samples)
    voiced = voiced[(np.arange(len(power)) * HOP + HOP // 2) // 512]
    return np.where(voiced, 1, np.where(power > 0.03 * speech_level(power), UNSURE, 0))


def levelled(samples):
    samples = samples[: len(samples) // HOP * HOP]
    power = np.sort(hop_power(samples))
    return samples * np.float32((0.01 / max(power[-1 - len(power) // 20], 1e-12)) ** 0.5)


def read(paths):
    for path in sorted(paths):
        with suppress(AudioError):  # The folders also hold text, and sounds at unusual rates.
            samples = decode(path).samples[0]
            if len(samples) > 8 * HOP:
                yield levelled(samples)


def sources(data, root):
    """Kind -> clips with their labels."""
    found = {
        kind: read(p for each in globs for p in root.glob(f"usr/share/{each}") if is_sound(p))
        for kind, globs in SOUNDS.items()
    }
    # Games have a few spoken lines among their effects.
    found["effects"] = (x for x in found["effects"] if (teacher_labels(x) == 1).sum() < 20)
    found["noise"] = read(p for p in data.glob("speech/noise-train/*/*") if not is_for_tuning(p))
    random = np.random.default_rng(0)
    found["synthetic"] = (levelled(synthetic_sound(random)) for _ in range(2000))
    for kind, clips in found.items():
        yield kind, [(x, np.zeros(len(x) // HOP, dtype=int)) for x in clips]
    labelled = ((x, teacher_labels(x)) for x in read(data.glob("speech/train/*/*.opus")))
    yield "speech", [(x, labels) for x, labels in labelled if (labels == 1).sum() > 30]


def is_sound(path):
    return "_desc" not in path.name  # Tux Paint speaks the name of each picture.


def is_for_tuning(noise_path):
    return noise_path.name.startswith("5-")


def tape(clips, random, speeds):
    """Clips in a row, some chopped up between digital silences, in one room and on one line."""
    speed = 20 if random.random() < 0.35 else random.integers(*speeds)
    chopped, sounds, labels, length = random.random() < 0.25, [], [], 0
    while length < _TAPE * speed / 20 + HOP:
        samples, flags = clips[random.integers(len(clips))]
        hops = random.integers(15, 70) if chopped else random.integers(100, 900)
        start = random.integers(max(1, len(flags) - hops + 1))
        gap = random.integers(5, 60) if chopped or random.random() < 0.25 else 0
        gain = np.float32(10 ** random.normal(0, 0.15))
        sounds += [gain * samples[start * HOP : (start + hops) * HOP], np.zeros(gap * HOP, "f4")]
        labels += [flags[start : start + hops], np.zeros(gap, dtype=int)]
        length += len(sounds[-2]) + len(sounds[-1])
    sound = resample_poly(np.concatenate(sounds), 20, speed)[:_TAPE]
    if random.random() < 0.35:
        sound = in_room(sound, random)
    if random.random() < 0.1:
        limit = np.abs(sound).max() * random.uniform(0.05, 0.5)
        sound = np.clip(sound, -limit, limit)
    sound = on_line(levelled(sound), random)
    at = (np.arange(TAPE_FRAMES) + 0.5) * speed / 20
    return mel_energies(sound, bands=BANDS)[:TAPE_FRAMES], np.concatenate(labels)[at.astype(int)]


def in_room(sound, random):
    """A direct path, and a tail that falls by 60 dB in 0.15 to 1 s."""
    length = int(random.uniform(0.15, 1) * RATE)
    tail = random.standard_normal(length) * 10 ** (-3 * np.arange(length) / length)
    response = tail / np.linalg.norm(tail) * 10 ** random.uniform(-0.7, 0.4)
    response[0] = 1
    return oaconvolve(sound, response.astype(np.float32))[: len(sound)]


def on_line(sound, random):
    choice = random.random()
    if choice > 0.35:
        return sound
    if random.random() < 0.4:
        sound = add_noise(sound, snr_db=random.uniform(10, 40), seed=random.integers(2**32))
    if choice > 0.15:
        return telephone(sound) if choice > 0.23 else narrow(sound)
    if random.random() < 0.6:
        sound = sosfilt(butter(4, (300, 3400), "band", fs=RATE, output="sos"), sound)
    writing, reading = _CODECS[random.integers(len(_CODECS))]
    data = (sound / np.abs(sound).max() * random.uniform(0.1, 1)).astype("<f4").tobytes()
    pcm = f"-f f32le -ar {RATE}"
    for options in (f"{pcm} -i - {writing}", f"{reading} -i - {pcm}"):
        command = f"ffmpeg -v error {options} -".split()
        data = subprocess.run(command, input=data, capture_output=True, check=True).stdout
    return levelled(np.resize(np.frombuffer(data, "<f4"), len(sound)))


def main(data, root, out):
    out.mkdir(exist_ok=True)
    for seed, (kind, clips) in enumerate(sources(data, root)):
        print(f"{kind}: {len(clips)} clips, {sum(len(x) for x, _ in clips) / RATE / 60:.0f} min")
        random = np.random.default_rng(seed)
        # In twentieths. Few recordings must stand for many kinds of sound, so they vary more.
        speeds = (16, 29) if kind in ("speech", "music") else (10, 36)
        tapes = (tape(clips, random, speeds) for _ in range(TAPES[kind]))
        energies, labels = zip(*tapes, strict=True)
        np.savez(out / kind, energies=energies, labels=np.array(labels, dtype=np.int8))


if __name__ == "__main__":
    with single_threaded():
        main(*map(Path, sys.argv[1:]))
