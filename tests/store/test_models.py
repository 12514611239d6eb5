"""A store is tied to what its model computes."""

import shutil

import onnx
import pytest

from tests.clips import enrolment_clips, probe_clip
from voxseal import Key, VoiceStore, errors
from voxseal.models import catalog
from voxseal.models.catalog import BUNDLED


def created(tmp_path, model):
    key = Key.generate()
    with VoiceStore.create(tmp_path / "voices.db", key=key, model=model) as store:
        store.enroll("john", enrolment_clips("john"))
        score = store.verify("john", probe_clip("john")).score
    return lambda **options: VoiceStore.open(tmp_path / "voices.db", key=key, **options), score


def test_a_store_outlives_the_retraining_of_the_bundled_model(tmp_path, monkeypatch):
    reopen, score = created(tmp_path, "gmm")
    shutil.copy(BUNDLED / "paper.voxmodel", tmp_path / "gmm.voxmodel")
    monkeypatch.setattr(catalog, "BUNDLED", tmp_path)
    for model in (None, "gmm"):
        with reopen(model=model) as store:
            assert store.verify("john", probe_clip("john")).score == score
    with pytest.raises(errors.ModelError, match="computes something other"):
        reopen(model=tmp_path / "gmm.voxmodel")


def test_the_same_clips_under_a_second_name_leave_a_weak_models_threshold_alone():
    with VoiceStore.for_experiment(catalog.load_model("paper"), seed=0) as store:
        store.enroll("john", enrolment_clips("john"))
        alone = store.info().threshold
        store.enroll("twin", enrolment_clips("john"))
        assert store.info().threshold == alone


def test_a_moved_network_is_found_by_what_it_computes(tmp_path, campplus_path, monkeypatch):
    monkeypatch.setenv("VOXSEAL_NETWORK", "plain")
    reopen, score = created(tmp_path, shutil.copy(campplus_path, tmp_path / "first.onnx"))
    (tmp_path / "first.onnx").unlink()
    with reopen() as store:
        assert store.users() == ["john"]
        with pytest.raises(errors.ModelError, match="If it has moved, give its path with --model"):
            store.verify("john", probe_clip("john"))
    network = onnx.load(campplus_path)
    network.doc_string = "Another export"
    onnx.save(network, tmp_path / "second.onnx")
    with reopen(model=tmp_path / "second.onnx") as store:
        assert store.verify("john", probe_clip("john")).score == score
    with pytest.raises(errors.ModelError, match="computes something other"):
        reopen(model="paper")
