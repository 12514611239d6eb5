"""Error rates on real speech, through the store. `benchmarks.accuracy` measures many more."""

import numpy as np
import pytest

from benchmarks.accuracy import Trials, unless_refused
from voxseal.evaluation.corpus import read_corpus
from voxseal.models.catalog import load_model
from voxseal.recognition.embedder import Embedder


@pytest.fixture
def one_room(speech_folder):
    return read_corpus(speech_folder / "one-room")


@pytest.mark.parametrize(("corpus", "fnmr"), [("one_room", 0.025), ("read_test", 0.05)])
def test_the_false_match_rate_holds_with_campplus(request, campplus_path, corpus, fnmr):
    trials = Trials(load_model(campplus_path), request.getfixturevalue(corpus))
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
