"""What a guesser gets from a limit and a threshold."""

from dataclasses import replace

import numpy as np

from tests.people import probe
from voxseal.store.attempts import Count


def failures_in_a_day(limit):
    count, allowed = Count(), 0
    for now in range(10**9, 10**9 + 86_400):
        while not limit.wait(count, now):
            count, allowed = limit.after_failure(count, now), allowed + 1
    return allowed


def fading(person):
    """Probes that go in small steps from a stranger's voice to that of `person`."""
    own, other = probe(person), probe(7)
    for part in np.linspace(0, 1, 60, dtype=np.float32):
        yield replace(own, vectors=part * own.vectors + (1 - part) * other.vectors)
