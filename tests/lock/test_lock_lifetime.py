"""A lock must outlive this version of voxseal, its bundled model, and the model's path."""

import io
import shutil
from pathlib import Path

import pytest

from tests.clips import enrolment_clips, probe_clip
from voxseal import Key
from voxseal.errors import ModelError
from voxseal.lock import UnlockError, bind_key, recover_file, release_key, unlock_file
from voxseal.lock.binding import model_of
from voxseal.lock.header import read_header
from voxseal.models import catalog
from voxseal.protect.schemes.commitment import design_code, opening_cosine

KEY = Key([bytes(32)])
CLIPS, OWNER = enrolment_clips("john"), probe_clip("john")

# Never make these samples again: a change that they do not survive strands users' files.
SAMPLES = Path(__file__).parent / "samples"
SAMPLE_OWNER = probe_clip("cori")
CONTENT = b"Every later version of voxseal must be able to read this.\n"
RECOVERY_CODE = "d74339b1-7da5a939-d68d61ad-782ce70b-6515be69-b63f2917-4fea9d73-538b143f"
RELEASED = "bca3c0291acd395ed9ddf10e96a44c966e569805a012f19fef2f49e9c7656ddd"


def test_the_sample_file_opens_by_voice_and_password(tmp_path):
    unlock_file(SAMPLES / "format-1.voxlock", SAMPLE_OWNER, tmp_path / "out", password="caf\u00e9")
    assert (tmp_path / "out").read_bytes() == CONTENT


def test_the_sample_file_opens_by_its_recovery_code(tmp_path):
    recover_file(SAMPLES / "format-1.voxlock", RECOVERY_CODE, tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == CONTENT


def test_the_sample_record_releases_the_same_key_to_its_owner_only():
    record = (SAMPLES / "format-1-key.voxlock").read_bytes()
    assert release_key(record, SAMPLE_OWNER, key=KEY).hex() == RELEASED
    with pytest.raises(UnlockError):
        release_key(record, probe_clip("john"), key=KEY)


def test_a_lock_opens_after_the_bundled_model_is_retrained(tmp_path, monkeypatch):
    made = bind_key(CLIPS, key=KEY, model="gmm")
    (tmp_path / "gmm.voxmodel").write_bytes(b"something else")
    monkeypatch.setattr(catalog, "BUNDLED", tmp_path)
    assert release_key(made.record, OWNER, key=KEY) == made.key
    assert release_key(made.record, OWNER, key=KEY, model="gmm") == made.key


def test_a_lock_opens_after_its_trained_model_is_deleted(tmp_path):
    path = Path(shutil.copy(catalog.BUNDLED / "gmm.voxmodel", tmp_path))
    made = bind_key(CLIPS, key=KEY, model=path)
    path.unlink()
    assert release_key(made.record, OWNER, key=KEY) == made.key


def test_a_lock_leaves_out_who_its_model_was_trained_on():
    model = catalog.load_model("gmm")
    made = bind_key(CLIPS, key=KEY, model=model)
    hashes = [digest.to_bytes(8, "little") for digest in model.speaker_digests]
    assert hashes[0] in model.archive
    assert not any(each in made.record for each in hashes)
    carried = model_of(read_header(io.BytesIO(made.record), "record")[0])
    assert not carried.speaker_digests
    assert carried.fingerprint.tolist() == model.fingerprint.tolist()


def test_a_network_is_found_again_and_the_home_folder_is_not_named(
    campplus_path, tmp_path, monkeypatch
):
    home = tmp_path / "private-name"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    (home / "model.onnx").symlink_to(campplus_path)
    made = bind_key(CLIPS, key=KEY, model=home / "model.onnx")
    assert b"private-name" not in made.record
    assert release_key(made.record, OWNER, key=KEY) == made.key
    moved = (home / "model.onnx").rename(tmp_path / "moved.onnx")
    with pytest.raises(ModelError, match="--model PATH"):
        release_key(made.record, OWNER, key=KEY)
    with pytest.raises(ModelError, match="something other"):
        release_key(made.record, OWNER, key=KEY, model="paper")
    assert release_key(made.record, OWNER, key=KEY, model=moved) == made.key


def test_campplus_keeps_the_message_length_that_was_calibrated(campplus_path):
    frozen = design_code(opening_cosine(catalog.load_model(campplus_path).prior))
    assert len(frozen) == 2048
    assert 335 <= (~frozen).sum() <= 360
