"""A split store is the same product."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import select

from tests.clips import VOICES, enrolment_clips, probe_clip
from tests.keyholders import key_holder
from tests.people import (
    OtherModel,
    VectorModel,
    by_both_models,
    by_other_model,
    probe,
    voice,
)
from voxseal import Identification, Key, Verification, VoiceStore, errors
from voxseal.keyholder import holder
from voxseal.store import schema
from voxseal.store.recognisers import Embeddings
from voxseal.store.split import comparing

PASSED, FAILED = Verification(None, None, accepted=True), Verification(None, None)


def plain_templates(store):
    users = store.users()
    with store.vault.read() as transaction:
        return [each for user in users for each in transaction.get(user).profile[0].templates]


def test_enrol_add_verify_identify_delete_and_copy(make_store, location, tmp_path):
    store = make_store(location)
    assert [store.verify("0", probe(person)) for person in (0, 1, 9)] == [PASSED, FAILED, FAILED]
    assert store.identify(probe(2)) == Identification("2", None, None)
    assert not store.identify(probe(9))
    assert not store.identify(probe(2), among=["0", "1"])
    assert store.identify(probe(1), among=["1"]).user == "1"

    assert store.enroll("0", voice(0, take=2), add=True).templates == 2
    assert store.enroll("0", voice(0, take=2), add=True).repeat
    with pytest.raises(errors.SpeechError, match="does not sound like"):
        store.enroll("0", voice(9), add=True)
    assert store.verify("0", probe(0, take=3))
    assert store.user("0").templates == 2

    store.delete("2")
    assert not store.identify(probe(2))
    store.rotate_key(key := Key.generate())
    assert store.copy_to(tmp_path / "copy.db") == 2
    with VoiceStore.open(tmp_path / "copy.db", key=key) as copy:
        assert [copy.verify("1", probe(person)) for person in (1, 0)] == [PASSED, FAILED]
        info = copy.info()
    assert (info.threshold, info.comparisons, info.keyholder[:17]) == (None, 1, "http://127.0.0.1:")
    with pytest.raises(errors.SettingError, match="no scores"):
        store.closest(probe(0))


def test_the_threshold_is_learnt_as_in_the_sealed_store(keyholder):
    """These people sound so alike that the calibration alone would let them all in."""
    with VoiceStore.for_experiment(VectorModel(), seed=0) as store:
        store.enroll_many({str(person): voice(person, room=1) for person in range(40)})
        own = [(str(person), probe(person, room=1)) for person in range(20)]
        claims = own + [(str(person), probe(100 + person, room=1)) for person in range(40)]
        # And some that are close to the threshold, on either side.
        for share in np.linspace(0.2, 0.9, 30):
            mixed = share * own[0][1].vectors + (1 - share) * probe(200, room=1).vectors
            claims.append(("0", replace(own[0][1], vectors=mixed)))
        sealed = [store.verify(*claim) for claim in claims]
        assert store.attach_keyholder(keyholder.url, token=keyholder.token) == 40
        split = [store.verify(*claim) for claim in claims]
    assert np.median([each.score for each in sealed[20:60]]) > 0.5 + 3.1 * 0.03
    assert 5 < sum(map(bool, split[60:])) < 25
    differing = [a for a, b in zip(sealed, split, strict=True) if bool(a) != bool(b)]
    assert all(abs(each.score - each.threshold) < 0.01 for each in differing)


@pytest.mark.parametrize("converted", [False, True])
def test_one_voice_under_many_names_counts_once(make_store, keyholder, converted):
    store = make_store(users=8, address=None if converted else keyholder.address)
    names = [store.enroll(f"alias {n}", voice(0, take=n)).also_enrolled_as for n in range(2, 8)]
    assert names[0] == ("0",)
    assert set(names[-1]) == {"0", *(f"alias {n}" for n in range(2, 7))}
    assert store.enroll("quiet", voice(0, take=8), other_names=False).also_enrolled_as == ()
    if converted:
        store.attach_keyholder(keyholder.url, token=keyholder.token)
    store.delete("0")
    assert store.info().comparisons == 7
    assert all(store.verify(name, probe(0)) for name in ("alias 2", "alias 7", "quiet"))


def test_one_voice_that_enrols_twice_at_once_counts_once(make_store, monkeypatch):
    store, search = make_store(users=1), comparing.SplitComparer.namesakes

    def overtaken(*arguments, **options):
        found = search(*arguments, **options)
        monkeypatch.undo()
        store.enroll("second", voice(5, take=2))
        return found

    monkeypatch.setattr(comparing.SplitComparer, "namesakes", overtaken)
    store.enroll("first", voice(5))
    assert store.info().comparisons == 1
    assert all(store.verify(name, probe(5)) for name in ("first", "second"))


@pytest.mark.parametrize("searching", [False, True])
def test_a_decision_follows_a_store_that_is_split_during_it(
    make_store, location, keyholder, searching
):
    store = make_store(location, address=None)
    with VoiceStore.open(location, key=store.vault.key) as running:
        assert running.verify("0", probe(0)).score is not None

        def analyse(*_):
            store.attach_keyholder(keyholder.url, token=keyholder.token)
            return probe(0)

        running.comparers.probes = lambda *_: Embeddings(None, analyse)
        if searching:
            assert running.identify("speech.wav") == Identification("0", None, None)
        else:
            assert running.verify("0", "speech.wav") == PASSED
        assert not running.gallery.indexes
        assert not running.comparers.present().recognisers.cohorts.held


def test_a_sealed_store_is_split_with_no_audio_and_leaves_no_bits(make_store, location, keyholder):
    store = make_store(location, address=None)
    store.enroll("1", voice(1, take=2), add=True)
    store.upgrade_model(OtherModel())
    store.enroll("new", by_other_model(voice(7)))
    bits = plain_templates(store)
    with store.vault.read() as transaction:
        rows, blocks = (
            transaction.connection.scalars(select(table.c.sealed)).all()
            for table in (schema.records, schema.search_blocks)
        )
    assert blocks
    with VoiceStore.open(location, key=store.vault.key, model=OtherModel()) as running:
        assert running.identify(by_both_models(probe(1))).score is not None
        assert store.attach_keyholder(keyholder.url, token=keyholder.token) == 4
        assert running.identify(by_both_models(probe(1))) == Identification("1", None, None)
        for each in (store, running):
            assert not each.gallery.indexes
            assert not each.comparers.present().recognisers.cohorts.held
    assert store.identify(by_both_models(probe(7))).user == "new"
    assert (store.user("1").templates, store.info().remaining) == (2, 3)
    assert not any(old[:16] in new for old, new in product(bits, plain_templates(store)))
    if "://" not in location:
        kept = b"".join(path.read_bytes() for path in Path(location).parent.iterdir())
        assert not any(row[100:132] in kept for row in [*rows, *blocks])
    with store.vault.read() as transaction:
        assert transaction.connection.scalar(select(schema.search_blocks.c.id)) is None
    assert store.enroll("0", by_both_models(voice(0, take=2)), add=True).templates == 1
    assert store.verify("0", by_other_model(probe(0))) == PASSED


def test_damage_stops_a_conversion_and_changes_nothing(make_store, keyholder):
    store = make_store(address=None)
    with store.vault.database.write() as connection:
        connection.execute(
            schema.records.update().where(schema.records.c.id == 1), {"sealed": b"?"}
        )
    with pytest.raises(errors.DamagedError, match="delete --damaged"):
        store.attach_keyholder(keyholder.url, token=keyholder.token)
    assert store.verify("2", probe(2)).score > 0.7


def test_the_key_holders_key_is_replaced(make_store, keyholder, tmp_path):
    store = make_store()
    assert store.identify(probe(1)).user == "1"
    store.copy_to(tmp_path / "stolen.db")
    keyholder.folder.add_key()
    assert store.verify("0", probe(0)), "The old key answers meanwhile"
    store.enroll("3", voice(3))
    assert [store.attach_keyholder() for _ in range(2)] == [4, 0]
    retired = keyholder.folder.retire_old_keys()
    assert [store.identify(probe(person)).user for person in (1, 3, 9)] == ["1", "3", None]
    with VoiceStore.open(tmp_path / "stolen.db", key=store.vault.key) as stolen:
        with pytest.raises(errors.KeyHolderError, match="does not hold this store's key"):
            stolen.verify("0", probe(0))
        both = keyholder.folder.key() + Key.load(retired)
        both.save(keyholder.folder.key_file, overwrite=True)
        assert stolen.verify("0", probe(0)), "As for a backup, with the retired key put back"


def test_a_store_does_not_move_to_a_key_holder_that_lacks_its_key(make_store, tmp_path):
    store = make_store()
    with (
        key_holder(tmp_path / "other") as other,
        pytest.raises(errors.KeyHolderError, match="wrong"),
    ):
        store.attach_keyholder(other.url, token=other.token)
    assert store.verify("0", probe(0))


def test_a_search_spans_blocks_and_is_refused_past_its_limit(make_store, keyholder, monkeypatch):
    store = make_store(users=0, address=None)
    for person in range(300):
        store.enroll(str(person), voice(person), other_names=False)
    store.attach_keyholder(keyholder.url, token=keyholder.token)
    assert [store.identify(probe(each)).user for each in (0, 299, 900)] == ["0", "299", None]
    monkeypatch.setattr(comparing, "MOST_USERS", 299)
    with pytest.raises(errors.SettingError, match=r"among 299 users at most.*has 300.*`among`"):
        store.identify(probe(0))
    assert store.identify(probe(5), among=["4", "5"]).user == "5"
    store.enroll("one more", voice(900))
    assert store.verify("one more", probe(900))


def test_threads_and_a_fork_share_a_store_while_keys_change(make_store, monkeypatch):
    monkeypatch.setattr(holder, "_RETIRING_ANSWERS", 8)
    monkeypatch.setattr(holder, "_LAST_ANSWER", 16)
    store = make_store()
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda at: store.verify("0", probe(at % 2, take=at + 1)), range(30))
        assert list(results) == [PASSED, FAILED] * 15
    child = multiprocessing.get_context("fork").Process(target=store.enroll, args=("5", voice(5)))
    child.start()
    child.join()
    assert store.identify(probe(5)).user == "5"


@pytest.mark.parametrize("model", ["paper", "gmm"])
def test_models_without_a_sketch_decide_as_when_sealed(make_store, keyholder, model):
    store = make_store(users=0, model=model, address=None)
    store.enroll_many({name: enrolment_clips(name) for name in VOICES})
    store.set_fmr(0.1)
    probes = [store.probe(probe_clip(name, 2)) for name in VOICES[:2]]

    def decisions():
        return [(store.identify(p).user, bool(store.verify("john", p))) for p in probes]

    sealed = decisions()
    store.attach_keyholder(keyholder.url, token=keyholder.token)
    assert decisions() == sealed
    assert [accepted for _, accepted in sealed] == [False, True]
