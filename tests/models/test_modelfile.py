import hashlib
import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load, save

from tests.clips import probe_clip
from voxseal.audio.channels import read_speech
from voxseal.audio.degrade import telephone
from voxseal.errors import ModelError
from voxseal.models.catalog import BUNDLED, load_model
from voxseal.models.trained import MAX_BYTES, load_trained

PAPER = (BUNDLED / "paper.voxmodel").read_bytes()
GMM = (BUNDLED / "gmm.voxmodel").read_bytes()


def rewritten(data, change):
    """A file with a right checksum, whose arrays and settings `change` has edited."""
    arrays = load(data[48:])
    settings = json.loads(arrays["settings"].tobytes())
    change(arrays, settings)
    arrays["settings"] = np.frombuffer(json.dumps(settings).encode(), np.uint8)
    body = save(arrays)
    return data[:16] + hashlib.sha256(body).digest() + body


def test_the_paper_has_its_sizes():
    model = load_model("paper")
    assert model.ubm.means.shape == (128, 39)
    assert model.dimension == 4992
    assert (model.prior.code["name"], model.prior.code["k"] * model.dimension) == ("mba", 9984)


@pytest.mark.parametrize("data", [PAPER, GMM], ids=["paper", "gmm"])
def test_a_bundled_model_is_small_and_saves_as_it_loaded(data):
    model = load_trained(data, name="bundled")
    assert len(data) < 5_000_000
    assert model.archive == data
    vector = model.embed(read_speech(probe_clip("cori")))
    assert (vector.shape, vector.dtype) == ((model.dimension,), np.float32)
    assert np.linalg.norm(vector) == pytest.approx(1, abs=1e-5)
    assert model.trained_on("libri103")
    assert not model.trained_on("alice")


def test_a_new_calibration_reaches_the_archive():
    model = load_trained(PAPER, name="paper")
    assert model.archive
    changed = replace(model, prior=replace(model.prior, centre=0.25))
    assert load_trained(changed.archive, name="paper").prior.centre == 0.25


def test_wideband_branches_fall_silent_on_telephone_speech():
    model, speech = load_model("gmm"), read_speech(probe_clip("john"))
    sizes = [branch.extractor.dimension for branch in model.branches]
    wideband = np.repeat([branch.wideband for branch in model.branches], sizes)
    assert model.embed(speech)[wideband].any()
    assert not model.embed(telephone(speech))[wideband].any()


def test_gmm_runs_without_slow_imports():
    script = (
        "import sys; from voxseal.models.catalog import load_model; load_model('gmm').fingerprint;"
        "sys.exit(' '.join({'numba', 'scipy'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a model"),
        (pickle.dumps(print) + bytes(100), "not a model"),
        (PAPER[:20], "cut short"),
        (PAPER[:-1], "cut short"),
        (PAPER[:14] + b"\2\0" + PAPER[16:], "format 2.*Upgrade"),
        (PAPER[:16] + hashlib.sha256(b"junk").digest() + b"junk", "not valid"),
    ],
    ids=range(6),
)
def test_other_files_are_refused(data, message):
    with pytest.raises(ModelError, match=message):
        load_trained(data, name="file")


def test_a_file_past_the_limit_is_refused():
    with pytest.raises(ModelError, match="larger than"):
        load_trained(PAPER + bytes(MAX_BYTES), name="file")


@given(at=st.integers(0, len(PAPER) - 1), bit=st.integers(0, 7))
def test_any_flipped_bit_is_noticed(at, bit):
    with pytest.raises(ModelError):
        load_trained(PAPER[:at] + bytes([PAPER[at] ^ 1 << bit]) + PAPER[at + 1 :], name="file")


@pytest.mark.parametrize(
    "change",
    [
        lambda arrays, _: arrays.pop("0.means"),
        lambda arrays, _: arrays["0.means"].fill(np.nan),
        lambda arrays, _: arrays["0.variances"].fill(0),
        lambda arrays, _: arrays["0.variances"].fill(1e-30),
        lambda arrays, _: arrays.update({"0.weights": arrays["0.weights"][1:]}),
        lambda arrays, _: arrays.update({"0.means": arrays["0.means"].astype(np.int32)}),
        lambda arrays, _: arrays.update({"0.0.mean": arrays["1.0.mean"]}),
        lambda arrays, _: arrays.update({"0.0.shrinkage": arrays["0.1.shrinkage"]}),
        lambda arrays, _: arrays.update({"speakers": arrays["speakers"][None]}),
        lambda _, settings: settings.update(branches=[]),
        lambda _, settings: settings.update(branches=settings["branches"] * 9),
        lambda _, settings: settings.update(padding="x" * 70_000),
        lambda _, settings: settings["branches"][0].update(steps=10**9),
        lambda _, settings: settings["branches"][0].update(weight=-1),
        lambda _, settings: settings["branches"][0].update(supervectors=None),
        lambda _, settings: settings["branches"][0]["front_end"].update(bands=10**9),
        lambda _, settings: settings["branches"][0]["front_end"].update(cepstra=5),
        lambda _, settings: settings["branches"][0]["front_end"].update(unknown=1),
        lambda _, settings: settings["prior"].update(spread=0),
        lambda _, settings: settings["prior"].update(centre=float("nan")),
        lambda _, settings: settings["prior"].update(code="projection"),
        lambda _, settings: settings["prior"]["code"].update(bits=10**12),
    ],
)
def test_content_that_makes_no_sense_is_refused(change):
    with pytest.raises(ModelError, match="file is not valid"):
        load_trained(rewritten(GMM, change), name="file")


def test_rewriting_alone_does_no_harm():
    assert load_trained(rewritten(GMM, lambda *_: None), name="file").archive == GMM
