"""Made-up sounds that are not speech: what telephones, machines and synthesisers give."""

import numpy as np
from scipy.signal import lfilter

from voxseal.audio.degrade import colour
from voxseal.audio.recording import RATE


def synthetic_sound(random):
    length = int(random.uniform(0.3, 6) * RATE)
    source = random.choice([_noise, _noise, _tones, _harmonics, _harmonics, _calls, _clicks])
    sound = source(random, length) * _envelope(random, length)
    return colour(sound.astype(np.float32), seed=random.integers(2**32), spread_db=6)


def _noise(random, length):
    pole = random.choice([0, 0.9, 0.99, 0.999]) * np.exp(1j * random.choice([0, random.random()]))
    return lfilter([1], [1, -pole], random.standard_normal(length)).real


def _tones(random, length):
    """Dialling, ringing, modems and sirens."""
    return sum(
        np.sin(_phase(random, length, _log_uniform(random, 100, 4000)))
        for _ in range(random.integers(1, 4))
    )


def _harmonics(random, length):
    """Hum, buzzers and notes, at the pitch of a voice but without its moving resonances."""
    pitch = _log_uniform(random, 45, 800)
    phase, slope = _phase(random, length, pitch), random.uniform(0, 2)
    orders = np.arange(1, min(40, 7000 / pitch), random.integers(1, 3), dtype=np.float32)
    return sum(np.sin(order * phase) / order**slope for order in orders)


def _calls(random, length):
    """Bleats, creaks and engines: rough pulses through resonances that stay where they are."""
    phase = _phase(random, length, _log_uniform(random, 30, 700))
    phase += np.cumsum(random.normal(0, random.uniform(0, 0.05), length))
    sound = np.diff(phase // (2 * np.pi), prepend=0) + random.normal(0, 0.01, length)
    for _ in range(random.integers(2, 5)):
        angle = 2 * np.pi * _log_uniform(random, 300, 5000) / RATE
        sound = lfilter([1], [1, -random.uniform(0.93, 0.99) * np.exp(1j * angle)], sound).real
    return sound


def _clicks(random, length):
    impulses = random.standard_normal(length) * (random.random(length) < random.uniform(1e-4, 4e-3))
    impulses[0] = 1
    return lfilter([1], [1, -0.99 * np.exp(1j * random.random())], impulses).real


def _phase(random, length, hertz):
    time = np.arange(length) / RATE
    notes = random.integers(-7, 8, 1000)[(time * _log_uniform(random, 1, 40)).astype(int)] / 12
    vibrato = _log_uniform(random, 0.01, 0.6) * np.sin(_log_uniform(random, 1, 50) * time)
    sweep = random.uniform(-2, 2) * time / time[-1]
    octaves = [0 * time, notes, vibrato, sweep][random.integers(4)]
    return (2 * np.pi * np.cumsum(hertz * 2**octaves) / RATE).astype(np.float32)


def _envelope(random, length):
    cycle = np.arange(length) / RATE * _log_uniform(random, 0.4, 10) % 1
    shapes = [1, cycle < random.uniform(0.2, 0.8), np.sin(np.pi * cycle) ** 2, np.exp(-5 * cycle)]
    return shapes[random.integers(4)]


def _log_uniform(random, low, high):
    return np.exp(random.uniform(np.log(low), np.log(high)))
