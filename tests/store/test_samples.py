"""Files of the second release, from `tools/make_sample_formats.py`. Never make them again."""

import json
import shutil
from pathlib import Path

import pytest

from tests.clips import VOICES, enrolment_clips, probe_clip
from tests.serving import running
from voxseal import Authenticator, Key, Limit, VoiceStore, errors
from voxseal.audio.channels import read_speech
from voxseal.keyholder.allowance import Limits
from voxseal.keyholder.folder import KeyHolderFolder
from voxseal.keyholder.holder import KeyHolder
from voxseal.models.catalog import load_model
from voxseal.server.keyholder import create_keyholder_app
from voxseal.store import attempts, auditlog, gallery, tokens
from voxseal.store.transaction import Transaction

SAMPLE = Path(__file__).parent / "sample-2"
EXPECTED = json.loads((SAMPLE / "expected.json").read_text())
FIRST_KEY = Key([b"a public key, only for the tests"])
ZOE = "Zoë 🎤"


@pytest.fixture
def sample(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "sample")


@pytest.fixture
def sealed(sample):
    with VoiceStore.open(sample / "sealed.db", key=Key.load(sample / "public-test.key")) as store:
        yield store


def test_the_key_file_has_its_new_key_and_the_retired_one(sample):
    key = Key.load(sample / "public-test.key")
    assert (len(key.split()), key.has_retired(FIRST_KEY)) == (2, True)
    with pytest.raises(errors.WrongKeyError):
        VoiceStore.open(sample / "sealed.db", key=FIRST_KEY)


def test_the_sealed_store_has_its_users_tokens_and_log(sealed):
    info = sealed.info()
    assert (info.fmr, info.key_epoch, info.generation) == (0.01, 2, 2)
    assert (sealed.users(), sealed.users(remaining=True)) == (["John", "Linda", ZOE], [ZOE])
    for user, fields in EXPECTED["users"].items():
        assert vars(sealed.user(user)).items() >= fields.items()
    token = tokens.check_token(sealed.vault, EXPECTED["valid token"])
    assert (token.scopes, token.label) == (("login",), "login form")
    assert token.expires_at == EXPECTED["token expires"]
    assert tokens.check_token(sealed.vault, EXPECTED["revoked token"]) is None
    log = [[e.action, e.outcome, e.token_id] for e in auditlog.latest(sealed.vault, 99)]
    assert log == EXPECTED["log"]
    outcomes = [each.outcome for each in auditlog.latest(sealed.vault, 99, user="gone")]
    assert outcomes == ["enrolled", "deleted"]


def test_its_count_of_failures_still_holds(sealed, monkeypatch):
    with sealed.vault.read() as transaction:
        count = attempts.read(transaction.connection, transaction.keys.tag(ZOE))
    assert count.failures == pytest.approx(2, abs=0.01)
    monkeypatch.setattr("time.time", lambda: count.failed_at + 1)
    auth = Authenticator(sealed, per_user=Limit(2, 30, 60), prune_every=0)
    with pytest.raises(errors.TooManyAttemptsError):
        auth.verify(ZOE, probe_clip("cori"))


def test_it_scores_as_it_did(sealed):
    for voice in VOICES:
        probe = sealed.probe(probe_clip(voice))
        for user, expected in EXPECTED["scores"].items():
            result = sealed.verify(user, probe)
            assert [result.score, result.threshold] == pytest.approx(expected[voice], abs=0.005)


def test_its_search_blocks_find_each_user(sealed, monkeypatch):
    monkeypatch.setattr(gallery, "_CHECKED_USERS", 0)
    monkeypatch.delattr(Transaction, "every_page")
    found = [sealed.identify(enrolment_clips(voice)[0]).user for voice in VOICES]
    assert found == [ZOE, "John", "Linda"]


def test_it_goes_on(sealed):
    sealed.delete("Linda")
    sealed.rotate_key()
    sealed.enroll(ZOE, enrolment_clips("cori"), add=True)
    assert (sealed.finish_upgrade(), sealed.users()) == (0, ["John", ZOE])
    assert [sealed.identify(probe_clip(voice)).user for voice in VOICES] == [ZOE, "John", None]


def test_the_split_store_decides_with_its_key_holder(sample):
    folder = KeyHolderFolder(sample / "keyholder")
    app = create_keyholder_app(KeyHolder(folder.key, Limits()), folder)
    with running(app) as url, VoiceStore.open(sample / "split.db", key=FIRST_KEY) as store:
        assert store.attach_keyholder(url) == 0  # Only its port is new. The token is the store's.
        assert store.users() == ["John", ZOE]
        probes = [store.probe(probe_clip(voice)) for voice in VOICES]
        assert [store.verify("John", each).accepted for each in probes] == [False, True, False]
        assert [store.identify(each).user for each in probes] == [ZOE, "John", None]


@pytest.mark.parametrize("recipe", ["gmm", "ivector"])
def test_a_trained_model_gives_the_same_vector(recipe):
    model, expected = load_model(SAMPLE / f"{recipe}.voxmodel"), EXPECTED["models"][recipe]
    vector = model.embed(read_speech(probe_clip("john")))
    assert vector[:16] == pytest.approx(expected["vector"], abs=0.01)
    assert (model.prior.centre, model.trained_on("john")) == (expected["centre"], True)


def test_a_calibration_takes_the_place_of_the_models_own(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    (tmp_path / "voxseal/priors").mkdir(parents=True)
    shutil.copy(SAMPLE / "gmm.prior.json", tmp_path / "voxseal/priors")
    centre, expected = load_model(SAMPLE / "gmm.voxmodel").prior.centre, EXPECTED["models"]
    assert expected["gmm"]["centre"] != centre == expected["calibrated centre"]
