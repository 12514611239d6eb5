"""Whether a store decides the same with the 8-bit copy of a network as with the plain graph.

Usage: python -m benchmarks.agreement DATA MODEL.onnx [CORPUS...]
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.accuracy import CORPORA, Trials, middle, percent
from voxseal.evaluation.corpus import read_corpus
from voxseal.models.catalog import load_model
from voxseal.models.network import load_network

PROBES = {"whole": lambda audio: audio, "2 s": middle}


def decisions(trials, voices, probes):
    """Whether each probe is accepted as each speaker. Shape (stores, probes, speakers)."""
    heard = [at for at, probe in enumerate(probes) if probe]
    stores = []
    for store, _ in trials.stores(voices, None, 10):
        stores.append(np.zeros((len(probes), len(trials.speakers)), dtype=bool))
        for row, results in zip(heard, store.verify_all(probes[at] for at in heard), strict=True):
            stores[-1][row] = [bool(results.get(user)) for user in trials.speakers]
    return np.array(stores)


def rows(models, folder):
    plain, copy = (Trials(model, read_corpus(folder)) for model in models)
    voices = [each.voices(both_bands=False) for each in (plain, copy)]
    both_bands = any(voice and voice.band for voice in voices[0].values())
    genuine = plain.truth[:, None] == plain.speakers
    counted = genuine & plain.counted[:, None]
    for label, change in PROBES.items():
        probes = [each.probes(change, both_bands=both_bands) for each in (plain, copy)]
        # The last is a store that was filled before the copy was in use.
        pairs = (voices[0], probes[0]), (voices[1], probes[1]), (voices[0], probes[1])
        first, *others = outcomes = [decisions(plain, *pair) for pair in pairs]
        same = " / ".join(percent(each == first, 2) for each in others)
        rejected = " / ".join(percent(~each[:, counted], 2) for each in outcomes)
        accepted = " / ".join(percent(each[:, ~genuine], 3) for each in outcomes)
        yield f"| `{folder.name}`, {label} | {same} | {rejected} | {accepted} |"


def main(data, path, *corpora):
    calibration = load_model(path).prior
    models = [
        replace(load_network(path, name=path, form=form), prior=calibration)
        for form in ("plain", "int8")
    ]
    if models[1].form != "int8":
        sys.exit(f"{path} has no 8-bit copy on this machine.")
    print("| Probes | The same decision, % | FNMR, % | FMR, % |\n|---|---|---|---|")
    for corpus in corpora or CORPORA:
        for row in rows(models, Path(data) / "speech" / corpus):
            print(row, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
