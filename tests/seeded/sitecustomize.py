"""Makes `secrets` repeat from run to run, in a test and in every process that it starts.

Each store and lock draws a secret projection, which adds noise to every score. With fresh secrets,
a test that decides near a threshold would fail now and then. Python imports a module of this name
when it starts, if its folder is on PYTHONPATH.
"""

import hashlib
import itertools
import os
import random
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

LABEL, PROCESSES = "SEEDED_LABEL", "SEEDED_PROCESSES"

_streams = {}


def _process_number(path):
    """Each process adds a byte to a file, so that no two draw the same secrets."""
    with Path(path).open("ab", buffering=0) as file:
        with suppress(OSError):  # Some tests simulate a full disk.
            file.write(b".")
        return file.tell()


def _bytes(count):
    if not (path := os.environ.get(PROCESSES)):
        return os.urandom(count)
    if (key := (path, os.getpid())) not in _streams:
        _streams.setdefault(key, (_process_number(path), defaultdict(itertools.count)))
    process, draws = _streams[key]
    frame = sys._getframe(1)
    while (caller := frame.f_globals.get("__name__")) in ("random", "secrets"):
        frame = frame.f_back
    # Each module has its own count, so that one more nonce does not change a later projection.
    seed = os.environ.get(LABEL), process, caller, next(draws[caller])
    return hashlib.shake_128(repr(seed).encode()).digest(count)


random._urandom = _bytes  # `secrets` draws through this, and so does NumPy when given no seed.

if sys.platform != "linux":
    # Tests move the user's folders with XDG variables, which the system's own rules may ignore.
    import platformdirs.unix

    platformdirs.PlatformDirs = platformdirs.unix.Unix
