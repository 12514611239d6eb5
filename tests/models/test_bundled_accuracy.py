import numpy as np

from voxseal.audio.channels import read_speech
from voxseal.cpu import parallel_map
from voxseal.evaluation import evaluate
from voxseal.evaluation.corpus.plan import plan_trials
from voxseal.evaluation.measuring.metrics import equal_error_rate
from voxseal.models.catalog import load_model
from voxseal.models.mixture import log_likelihood_ratios


def test_gmm_through_the_store_beats_the_papers_unprotected_baseline(read_test):
    found = evaluate(read_test, model="gmm")
    assert found.systems["protected"].eer.value <= 0.04
    assert found.store.fnmr.value <= 0.25
    assert found.store.fmr.value <= 0.003


def test_the_papers_likelihood_ratio_across_sessions(read_test):
    model, plan = load_model("paper"), plan_trials(read_test)

    def enrol(reference):
        return model.adapt(read_speech(clip.path) for clip in reference.clips)

    def compare(clip):
        features = model.front_end.features(read_speech(clip.path))
        return log_likelihood_ratios(features, speakers, model.ubm)

    speakers = list(parallel_map(enrol, plan.enrollees))
    probes = [clip for clip, cross in zip(plan.probes, plan.cross_session, strict=True) if cross]
    scores = np.array(list(parallel_map(compare, probes)))
    mated = np.array([[c.speaker == each.speaker for each in plan.enrollees] for c in probes])
    assert equal_error_rate(scores[mated], scores[~mated]) <= 0.055
