"""Time voxseal beside its peers, and print the results as a Markdown table.

Usage: python -m benchmarks DATA [NAME...]
"""

import sys
from importlib import import_module
from pathlib import Path

NAMES = [
    "neural",
    "login",
    "conversations",
    "frontend",
    "ubm",
    "store",
    "split",
    "lock",
    "service",
    "interfaces",
    "commands",
]


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def main(data, *names):
    print("| Work | voxseal | Peer | Peer's time | Ratio | Goal | Note |\n" + "|---" * 7 + "|")
    for name in names or NAMES:
        for row in import_module(f"benchmarks.{name}").run(Path(data)):
            compared = ["", ""]
            if row.theirs is not None:
                compared = [duration(row.theirs), f"{row.theirs / row.ours:.2f}×"]
            goal = f"{row.goal:g}×" if row.goal else ""
            cells = [row.work, duration(row.ours), row.peer, *compared, goal, row.note]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(f"{__doc__}\nNames: {', '.join(NAMES)}")
    main(*sys.argv[1:])
