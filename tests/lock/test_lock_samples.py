"""Locks of format 2, from `tools/make_sample_formats.py`. Never make them again."""

import io
import json

import pytest

from tests.clips import probe_clip
from tests.lock.test_lock_lifetime import CONTENT, SAMPLES
from voxseal import Key
from voxseal.lock import UnlockError, recover_file, recover_key, release_key, unlock_file
from voxseal.lock.header import read_header
from voxseal.recognition.bands import Band

EXPECTED = json.loads((SAMPLES / "format-2.json").read_text())
FILE, RECORD = SAMPLES / "format-2.voxlock", (SAMPLES / "format-2-key.voxlock").read_bytes()
KEY, PASSWORD = Key([b"a public key, only for the tests"]), "a public password"


def test_the_file_opens_for_its_owner_with_the_password(tmp_path):
    for voice, password in (("cori", PASSWORD), ("john", PASSWORD.upper())):
        with pytest.raises(UnlockError):
            unlock_file(FILE, probe_clip(voice), tmp_path / "out", password=password)
    unlock_file(FILE, probe_clip("john"), tmp_path / "out", password=PASSWORD)
    assert (tmp_path / "out").read_bytes() == CONTENT


def test_the_record_has_its_band_and_releases_the_key_to_its_owner_only():
    assert read_header(io.BytesIO(RECORD), "record")[0].band is Band.NARROW
    assert release_key(RECORD, probe_clip("john"), key=KEY).hex() == EXPECTED["key"]
    with pytest.raises(UnlockError):
        release_key(RECORD, probe_clip("cori"), key=KEY)


def test_both_open_by_their_recovery_codes(tmp_path):
    recover_file(FILE, EXPECTED["file's code"], tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == CONTENT
    assert recover_key(RECORD, EXPECTED["key's code"]).hex() == EXPECTED["key"]
