"""A large store's index is loaded from its search blocks, and must be what the records give."""

from dataclasses import replace

import pytest
from sqlalchemy import delete, update

from tests.people import OtherModel, by_both_models, by_other_model, probe, voice
from tests.store.test_protection import flipped, rows, set_record, tamper
from voxseal import Key, VoiceStore
from voxseal.recognition.bands import Band
from voxseal.store import blocks, gallery, schema
from voxseal.store.transaction import Transaction

PEOPLE = range(12)


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "IDS_PER_BLOCK", 4)
    monkeypatch.setattr(blocks, "_BLOCKS_AT_ONCE", 2)
    monkeypatch.setattr(gallery, "_CHECKED_USERS", 0)


@pytest.fixture
def filled(store):
    store.enroll_many({str(person): voice(person) for person in PEOPLE[2:]})
    return store


def narrow(embedding):
    return replace(embedding, band=Band.NARROW)


def rankings(store, probes):
    store.gallery.clear()
    return [store.closest(each, count=2) for each in probes]


def assert_as_from_records(store, probes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gallery, "_CHECKED_USERS", len(PEOPLE) * 2)
        expected = rankings(store, probes)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(Transaction, "every_page")
        assert rankings(store, probes) == expected
    return [each[0].user for each in expected]


def test_the_blocks_follow_every_kind_of_change(filled, tmp_path):
    store, probes = filled, [probe(person) for person in (0, 2, 3, 4, 50)]
    store.delete("2")
    store.enroll("3", voice(50), replace=True)
    store.enroll("4", voice(4, take=5), add=True)
    found = assert_as_from_records(store, probes)
    assert (found[0], *found[3:], found[1] != "2") == ("alice", "4", "3", True)
    store.rotate_key()
    assert assert_as_from_records(store, probes) == found
    store.copy_to(tmp_path / "copy.db")
    with VoiceStore.open(tmp_path / "copy.db", key=Key.load(store.vault.key.path)) as copy:
        assert assert_as_from_records(copy, probes) == found

    wider = replace(OtherModel.prior, code={"name": "projection", "bits": 4096})
    store.upgrade_model(OtherModel(prior=wider))
    store.enroll("new", by_other_model(voice(2)))
    found[1] = "new"
    assert assert_as_from_records(store, [*map(by_both_models, probes)]) == found
    store.finish_upgrade(delete_remaining=True)
    assert assert_as_from_records(store, [by_other_model(probe(2))]) == ["new"]
    assert len(rows(store, schema.search_blocks)) == len(Band)


def test_users_of_each_band_meet_speech_of_each_band(filled):
    filled.enroll("narrow", narrow(voice(20)))
    probes = [each for person in (5, 20) for each in (probe(person), narrow(probe(person)))]
    assert assert_as_from_records(filled, probes) == ["5", "5", "narrow", "narrow"]


def test_length_tells_neither_the_bands_nor_the_additions(store):
    before = {len(row.sealed) for row in rows(store, schema.search_blocks)}
    store.enroll("alice", voice(0, take=5), add=True)
    store.enroll("bob", narrow(voice(1)), replace=True)
    assert {len(row.sealed) for row in rows(store, schema.search_blocks)} == before


@pytest.mark.parametrize("harm", ["altered", "missing", "written back"])
def test_a_damaged_block_changes_no_answer_and_a_repair_renews_it(filled, harm):
    table = schema.search_blocks
    first = rows(filled, table)[0]
    filled.delete("bob")
    its, sealed = (
        table.c.id == first.id,
        flipped(first.sealed) if harm == "altered" else first.sealed,
    )
    tamper(
        filled,
        delete(table).where(its)
        if harm == "missing"
        else update(table).where(its).values(sealed=sealed),
    )
    assert [filled.identify(probe(person)).user for person in range(3)] == ["alice", None, "2"]
    assert (filled.damaged, filled.delete_damaged()) == (0, 0)
    assert assert_as_from_records(filled, [probe(0)]) == ["alice"]


def test_a_block_does_not_stand_in_for_a_damaged_record(filled):
    alice = rows(filled)[0]
    set_record(filled, alice, sealed=flipped(alice.sealed))
    assert (filled.identify(probe(0)).user, filled.damaged) == (None, 1)
    assert filled.delete_damaged() == 1
    assert assert_as_from_records(filled, [probe(1)]) == ["bob"]


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_loading_reports_its_progress(filled):
    steps = []
    filled.gallery.clear()
    filled.identify(probe(0), progress=lambda *step: steps.append(step))
    assert (steps[-1], len(steps) > 1, sorted(steps)) == ((12, 12), True, steps)
