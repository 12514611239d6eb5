from dataclasses import replace

import pytest

from tests.clips import VOICES, enrolment_clips
from tests.serving import served
from voxseal import Key, VoiceStore
from voxseal.models.catalog import load_model
from voxseal.recognition.embedder import Embedder


@pytest.fixture(scope="session")
def model():
    """The quick model, set up so that the three synthetic voices are far from the threshold."""
    paper, code = load_model("paper"), {"name": "projection", "bits": 8192}
    return replace(paper, prior=replace(paper.prior, code=code, centre=0.49, spread=0.02))


@pytest.fixture(scope="session")
def voices(model):
    return {name: Embedder(model).voice(enrolment_clips(name)) for name in VOICES}


@pytest.fixture
def make_store(model, voices):
    """Makes a store in which cori and john are enrolled, and ljspeech is a stranger."""
    made = []

    def make(location=":memory:", *, key=None, threads=2):
        key = key or Key.generate()
        store = VoiceStore.create(location, key=key, model=model, fmr=0.05, threads=threads)
        made.append(store)
        for name in ("cori", "john"):
            store.enroll(name, voices[name])
        return store

    yield make
    for store in made:
        store.close()


@pytest.fixture
def store(make_store):
    return make_store()


@pytest.fixture
def client(store):
    with served(store) as connected:
        yield connected
