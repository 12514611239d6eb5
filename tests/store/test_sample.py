import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.clips import enrolment_clips, probe_clip
from voxseal import Key, VoiceStore
from voxseal.binary.template import stacked
from voxseal.recognition.embeddings import Band

SAMPLE = Path(__file__).parent / "sample"


def test_a_store_of_the_first_format_opens_whole(tmp_path):
    path, key = shutil.copy(SAMPLE / "format-1.db", tmp_path), Key.load(SAMPLE / "public-test.key")
    with VoiceStore.open(path, key=key) as store:
        scores = {user: store.verify(user, probe_clip("john")).score for user in store.users()}
        assert scores == pytest.approx(json.loads((SAMPLE / "scores.json").read_text()), abs=0.005)
        assert (store.info().fmr, store.info().code, list(scores)) == (
            0.01,
            "mba",
            ["John", "Zoë 🎤"],
        )
        with store.vault.read() as transaction:
            _, masks = stacked(transaction.get("John").profile[Band.WIDE].templates, 9_984)
        assert np.bitwise_count(masks).sum(axis=1).tolist() == [4_992] * 2
        store.enroll("new", enrolment_clips("ljspeech"))
        store.rotate_key(Key.generate())
        assert [store.closest(probe_clip(v))[0].user for v in ("john", "cori")] == list(scores)
