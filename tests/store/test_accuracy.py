"""Error rates on real speech, through the store. `benchmarks.accuracy` measures many more."""

import numpy as np
import pytest

from benchmarks.accuracy import Trials, unless_refused
from voxseal.models.catalog import load_model
from voxseal.recognition.embedder import Embedder


@pytest.mark.parametrize(
    ("corpus", "step", "fnmr"), [("one-room", 1, 0.025), ("read-test", 3, 0.05)]
)
def test_the_false_match_rate_holds_with_campplus(speech_folder, campplus_path, corpus, step, fnmr):
    trials = Trials(load_model(campplus_path), speech_folder / corpus, probe_step=step)
    voices, probes = trials.voices(both_bands=False), trials.probes()
    assert all(voices.values())
    assert all(probes)
    everyone = trials.verification(voices, probes, count=3)
    assert everyone.fmr <= 0.002
    assert everyone.fnmr <= fnmr
    assert everyone.eer <= trials.float_eer(voices, probes) + 0.005
    assert trials.verification(voices, probes, size=3, count=15).fmr <= 0.005


def test_noise_is_refused(speech_folder):
    model, clips = load_model("paper"), sorted(speech_folder.glob("noise/*/*.opus"))
    probes = unless_refused(lambda clip: Embedder(model).probe(clip), clips)
    assert np.mean([probe is None for probe in probes]) >= 0.95
