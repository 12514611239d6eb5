"""How closely the 8-bit copy of a network follows the plain graph, and what it does to errors.

python -m benchmarks.agreement [--seconds S] MODEL.onnx CORPUS...
"""

import argparse
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from voxseal.audio.recording import RATE
from voxseal.evaluation.corpus.analysis import analyse_corpus
from voxseal.evaluation.measuring.metrics import TradeOff
from voxseal.models.network import load_network


def scores(analysis):
    """Cosines of genuine trials (cross-session, if there are any) and of impostor trials."""
    probes = [row for row in analysis.probes if row[2] is not None]
    voices = np.array([voice.vector for voice in analysis.voices.values()])
    cosines = np.array([probe.vectors.mean(axis=0) for _, _, probe in probes]) @ voices.T
    same = np.array([[speaker == name for name in analysis.voices] for speaker, _, _ in probes])
    cross = np.array([cross for _, cross, _ in probes])
    counted = cross if cross.any() else ~cross
    return cosines[same & counted[:, None]], cosines[~same]


def pieces(analysis):
    analysed = [*analysis.voices.values(), *(probe for _, _, probe in analysis.probes if probe)]
    return np.concatenate([item.vectors for item in analysed])


def shortened(model, seconds):
    """`model`, hearing only the start of each piece."""
    embed, length = model.extractor.embed, round(seconds * RATE)
    return replace(model, extractor=SimpleNamespace(embed=lambda speech: embed(speech[:length])))


def main(model, corpora, seconds):
    models = {name: load_network(model, name=name, form=name) for name in ("plain", "int8")}
    if models["int8"].form != "int8":
        sys.exit(f"{model} has no 8-bit copy on this machine.")
    if seconds:
        models = {name: shortened(each, seconds) for name, each in models.items()}
    for corpus in corpora:
        analyses = {name: analyse_corpus(each, corpus) for name, each in models.items()}
        cosines = np.einsum("ij,ij->i", *map(pieces, analyses.values()))
        print(
            f"{corpus}: {len(cosines)} pieces, cosine {cosines.mean():.4f} on average, "
            f"{cosines.min():.4f} at least, under 0.995 for {np.sum(cosines < 0.995)}"
        )
        for name, analysis in analyses.items():
            genuine, impostor = scores(analysis)
            errors = TradeOff.from_scores(genuine, impostor)
            (eer,), (fnmr,) = errors.eer(), errors.fnmr_at(0.001)
            print(
                f"  {name}: EER {eer:.2%}, FNMR {fnmr:.2%} at 0.1% FMR, "
                f"which is at a cosine of {np.quantile(impostor, 0.999):.3f}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--seconds", type=float, help="cut each piece to this length")
    main(**vars(parser.parse_args()))
