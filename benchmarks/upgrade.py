"""Error rates while a store moves from `gmm` to `campplus`, as means over many stores.

Usage: python -m benchmarks.upgrade DATA [CORPUS]
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.accuracy import STORES, Trials, percent
from voxseal.evaluation.corpus import read_corpus
from voxseal.models.catalog import load_model


def embedded_by_both(old, new):
    """Each speaker's voice and each probe, embedded once by each model."""

    def joined(first, second):
        return first and second and replace(first, others=(second,))

    voices, later = old.voices(both_bands=False), new.voices(both_bands=False)
    both = {user: joined(voices[user], later[user]) for user in voices}
    return voices, both, [*map(joined, old.probes(), new.probes())]


def tally(store, trials, probes, moved, outcomes):
    """A refused genuine probe counts as a rejection."""
    users = store.users()
    results = store.verify_all(filter(None, probes))
    for probe, truth, counted in zip(probes, trials.truth, trials.counted, strict=True):
        decisions = next(results) if probe else {}
        for user in users:
            for group in ("everyone", "moved" if user in moved else "remaining"):
                if user == truth and counted:
                    outcomes[f"FNMR, {group}"].append(not decisions.get(user))
                elif user != truth and probe:
                    outcomes[f"FMR, {group}"].append(decisions[user].accepted)
        if counted and truth in users:
            found = probe and store.identify(probe).user
            group = "moved" if truth in moved else "remaining"
            outcomes[f"Found by identify, {group}"].append(found == truth)


def main(data, corpus="read-test"):
    models = load_model("gmm"), load_model(Path(data) / "models/campplus.onnx")
    old, new = (Trials(model, read_corpus(Path(data) / "speech" / corpus)) for model in models)
    voices, both, probes = embedded_by_both(old, new)
    outcomes, worst = defaultdict(list), 0.0
    for store, users in old.stores(voices, None, STORES):
        store.upgrade_model(new.model)
        half = {str(user): both[user] for user in users[: len(users) // 2] if both[user]}
        report = store.enroll_many(half, add=True)
        outcomes["Moves refused"] += [user in report.refused for user in half]
        before = len(outcomes["FMR, everyone"])
        tally(store, old, probes, set(report.enrolled), outcomes)
        worst = max(worst, np.mean(outcomes["FMR, everyone"][before:]))
    for label, values in sorted(outcomes.items()):
        print(f"| {label} | {percent(values, 3)}% of {len(values):,} |")
    print(f"| FMR, the worst store | {100 * worst:.3f}% |")


if __name__ == "__main__":
    main(*sys.argv[1:])
