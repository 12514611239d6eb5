"""Commands on a store, from a cold process."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.timing import Row
from voxseal.audio.decode import decode


def command_line(*arguments, env, cwd=None, statuses=(0, 1)):
    """Run `voxseal`. A rejection is as good as an acceptance."""
    command = [sys.executable, "-m", "voxseal", *arguments]
    result = subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True)
    if result.returncode not in statuses:
        raise RuntimeError(f"{arguments[0]} ended with {result.returncode}: {result.stderr}")


def run(data):
    corpus = (data / "speech/read-test").resolve()
    speakers = sorted(folder for folder in corpus.iterdir() if folder.is_dir())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env = {
            "VOXSEAL_STORE": "voices.db",
            "VOXSEAL_KEY_FILE": "voices.key",
            "VOXSEAL_MODEL": str((data / "models/campplus.onnx").resolve()),
        }
        for work, arguments in on_a_store(folder, sorted(speakers[0].iterdir())).items():
            statuses = [2] if "refused" in work else [0]
            start = time.perf_counter()
            command_line(*arguments, env=env, cwd=folder, statuses=statuses)
            yield Row(f"voxseal {work}", time.perf_counter() - start)


def on_a_store(folder, clips):
    speech = np.concatenate([decode(clip).samples[0] for clip in clips])
    soundfile.write(folder / "long.wav", np.resize(speech, 600 * 16_000), 16_000)
    soundfile.write(folder / "too-long.flac", np.resize(speech, 1_200 * 16_000), 16_000)
    return {
        "demo": ["demo"],
        "init": ["init"],
        "enroll, three 4 s clips": ["enroll", "a", *clips[:3]],
        "enroll, 10 minutes": ["enroll", "a", "long.wav", "--replace"],
        "verify, 20 minutes (refused)": ["verify", "a", "too-long.flac"],
        "list": ["list"],
        "rotate-key": ["rotate-key"],
        "copy": ["copy", "backup.db"],
        "delete": ["delete", "a"],
    }
