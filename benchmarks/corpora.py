"""How the commands that take a corpus grow, from `read-test` to ten copies of it under other names.

They use the `paper` model, whose embedding is cheap, so that all other costs show.

Usage: python -m benchmarks.corpora DATA [COMMAND...]
"""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

COMMANDS = {
    "enroll": ["--from", "speakers"],
    "evaluate": ["clips.csv"],
    "calibrate": ["clips.csv"],
    "train": ["clips.csv", "--recipe", "paper", "--out", "trained.voxmodel"],
    "reproduce": ["clips.csv"],
    "audit": ["clips.csv"],
}
SETTINGS = {
    "VOXSEAL_STORE": "voices.db",
    "VOXSEAL_KEY_FILE": "voices.key",
    "VOXSEAL_MODEL": "paper",
    "VOXSEAL_THREADS": "1",
}


def copy_corpus(corpus, folder, copies):
    """Return the number of clips."""
    with (corpus / "manifest.csv").open(newline="") as file:
        clips = list(csv.DictReader(file))
    with (folder / "clips.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, clips[0])
        table.writeheader()
        for number in range(copies):
            for clip in clips:
                speaker = f"{clip['speaker']}-{number}"
                path = Path("speakers", speaker, Path(clip["path"]).name)
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).symlink_to(corpus / clip["path"])
                table.writerow(clip | {"speaker": speaker, "path": path})
    return copies * len(clips)


def cost(folder, *arguments):
    """A command's processor time and peak memory. A bulk enrolment may refuse some speakers."""
    environment = os.environ | SETTINGS | {"XDG_DATA_HOME": str(folder)}
    command = [sys.executable, "-m", "voxseal", *arguments]
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, "--from" in arguments):
        raise RuntimeError(f"{arguments[0]} failed.")
    return f"{usage.ru_utime + usage.ru_stime:.0f} s, {usage.ru_maxrss / 1000:.0f} MB"


def main(data, *commands):
    for command in commands or COMMANDS:
        for copies in (1, 10):
            with tempfile.TemporaryDirectory() as name:
                clips = copy_corpus(Path(data, "speech/read-test").resolve(), Path(name), copies)
                cost(name, "init")
                figures = cost(name, command, *COMMANDS[command])
            print(f"| `{command}` | {clips:,} clips | {figures} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
