import hmac
from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy import insert, update

from tests.clips import enrolment_clips, probe_clip
from tests.people import (
    OtherModel,
    VectorModel,
    by_both_models,
    by_other_model,
    probe,
    quick_model,
    voice,
)
from tests.store.test_protection import flipped, rows, set_record, tamper, template_of
from voxseal import Authenticator, VoiceStore, errors
from voxseal.protect.keys import derive
from voxseal.recognition.bands import Band
from voxseal.recognition.embedder import Embedder
from voxseal.store import schema, tokens
from voxseal.store.transaction import Transaction


@pytest.fixture
def mixed(store):
    """Alice remains, bob has moved and carol is new."""
    store.upgrade_model(OtherModel())
    store.enroll("bob", by_both_models(voice(1, take=2)), add=True)
    store.enroll("carol", by_other_model(voice(2)))
    return store


def found(store):
    return [store.identify(by_both_models(probe(person))).user for person in range(4)]


def test_each_user_is_compared_under_their_own_generation(mixed):
    info = mixed.info()
    assert (info.generation, info.users, info.remaining) == (2, 3, 1)
    assert mixed.users(remaining=True) == ["alice"]
    assert mixed.verify("alice", probe(0))
    assert mixed.verify("bob", by_other_model(probe(1)))
    assert not mixed.verify("alice", by_both_models(probe(1)))
    assert not mixed.verify("bob", by_both_models(probe(0)))
    assert found(mixed) == ["alice", "bob", "carol", None]
    assert [mixed.closest(by_both_models(probe(n)))[0].user for n in (0, 2)] == ["alice", "carol"]
    [everyone] = mixed.verify_all([by_both_models(probe(0))])
    assert {user for user in mixed.users() if everyone[user]} == {"alice"}
    for call in (lambda: mixed.verify("bob", probe(1)), lambda: mixed.identify(probe(1))):
        with pytest.raises(errors.ModelError, match="Pass the recording itself"):
            call()


@pytest.mark.parametrize(
    ("poorer", "cause"),
    [({"seconds": 3.5}, "3.5 s of speech, and needs 5.0 s"), ({"band": Band.NARROW}, "bandwidth")],
)
def test_a_far_poorer_recording_moves_a_user_only_as_a_replacement(mixed, poorer, cause):
    before, poor = rows(mixed), by_both_models(replace(voice(0, take=2), **poorer))
    with pytest.raises(errors.SpeechError, match=cause):
        mixed.enroll("alice", poor, add=True)
    assert rows(mixed) == before
    mixed.enroll("alice", poor, replace=True)
    assert mixed.users(remaining=True) == []


def test_only_the_users_own_voice_moves_them_and_only_when_asked(mixed):
    before = rows(mixed)
    assert mixed.verify("alice", by_both_models(probe(0)))
    assert mixed.identify(by_both_models(probe(0)))
    # Right under the new model and wrong under the old: it is the old that judges.
    impostor = replace(voice(3), others=(by_other_model(voice(0)),))
    with pytest.raises(errors.SpeechError, match="does not sound like"):
        mixed.enroll("alice", impostor, add=True)
    assert rows(mixed) == before
    assert mixed.enroll("alice", by_both_models(voice(0, take=2)), add=True).templates == 1
    assert mixed.enroll("alice", by_other_model(voice(0, take=3)), add=True).templates == 2
    assert (mixed.users(remaining=True), mixed.finish_upgrade()) == ([], 0)
    assert mixed.identify(by_other_model(probe(0))).user == "alice"


def test_finishing_refuses_while_users_remain_unless_told_to_delete_them(mixed, location, key):
    for name in ("alice", "bob"):
        assert not Authenticator(mixed).verify(name, by_both_models(probe(3)))
    with VoiceStore.open(location, key=key) as other:
        assert found(other) == ["alice", "bob", "carol", None]
        with pytest.raises(errors.SettingError, match=r"1 user.*--delete-remaining"):
            mixed.finish_upgrade()
        assert mixed.finish_upgrade(delete_remaining=True) == 1
        assert found(other) == [None, "bob", "carol", None]
        assert (other.users(), other.damaged) == (["bob", "carol"], 0)
    assert [len(rows(mixed, table)) for table in (schema.model, schema.attempts)] == [1, 1]


def test_finishing_deletes_a_damaged_user_who_remains(mixed):
    alice = rows(mixed)[0]
    set_record(mixed, alice, sealed=flipped(alice.sealed))
    assert mixed.finish_upgrade(delete_remaining=True) == 1
    assert (mixed.users(), mixed.damaged, len(rows(mixed))) == (["bob", "carol"], 0, 2)


def test_a_record_written_back_after_its_generation_ended_is_useless(mixed):
    alice = rows(mixed)[0]
    mixed.finish_upgrade(delete_remaining=True)
    tamper(mixed, insert(schema.records).values(alice._asdict()))
    with pytest.raises(errors.DamagedError):
        mixed.verify("alice", by_both_models(probe(0)))
    mixed.delete("alice")
    assert (mixed.users(), mixed.info().users) == (["bob", "carol"], 2)


@pytest.mark.parametrize(("name", "row", "remaining"), [("alice", 0, 0), ("bob", 1, 1)])
@pytest.mark.parametrize("by_name", [True, False])
def test_a_damaged_user_leaves_their_own_generation(mixed, name, row, remaining, by_name):
    set_record(mixed, rows(mixed)[row], sealed=b"damaged")
    if by_name:
        mixed.delete(name)
    else:
        assert mixed.delete_damaged() == 1
    assert (mixed.info().users, mixed.info().remaining) == (2, remaining)
    assert found(mixed) == [
        None if each == name else each for each in ("alice", "bob", "carol", None)
    ]


def test_a_copy_a_rotation_and_a_repair_keep_both_generations(mixed, tmp_path):
    before = mixed.info()
    mixed.rotate_key()
    assert mixed.delete_damaged() == 0
    assert mixed.copy_to(tmp_path / "copy.db") == 3
    with VoiceStore.open(tmp_path / "copy.db", key=mixed.vault.key) as copy:
        for each in (mixed, copy):
            assert replace(each.info(), location=before.location, key_epoch=1) == before
            assert found(each) == ["alice", "bob", "carol", None]
        assert copy.finish_upgrade(delete_remaining=True) == 1
        assert copy.users() == ["bob", "carol"]


def test_an_index_follows_moves_without_reading_every_user(store, location, key, monkeypatch):
    with VoiceStore.open(location, key=key) as other:
        assert found(other) == ["alice", "bob", None, None]
        monkeypatch.delattr(Transaction, "every_page")
        store.upgrade_model(OtherModel())
        for person, name in enumerate(["alice", "bob"]):
            store.enroll(name, by_both_models(voice(person, take=2)), add=True)
            assert found(other) == ["alice", "bob", None, None]
        store.finish_upgrade()
        assert found(other) == ["alice", "bob", None, None]
        assert len(other.gallery.indexes) == 1


def test_naming_the_same_model_renews_the_secret(store):
    stolen = template_of(store, "alice")
    store.upgrade_model(VectorModel())
    store.enroll("alice", voice(0), add=True)
    old, new = (np.frombuffer(each, np.uint8) for each in (stolen, template_of(store, "alice")))
    assert np.unpackbits(old ^ new).mean() == pytest.approx(0.5, abs=0.05)
    assert [store.identify(probe(person)).user for person in (0, 1)] == ["alice", "bob"]


def test_generations_are_bounded_and_empty_ones_do_not_count(store):
    for _ in range(6):
        store.upgrade_model(VectorModel())
    assert len(rows(store, schema.model)) == 2
    for person in range(2, 5):
        store.upgrade_model(VectorModel())
        store.enroll(str(person), voice(person))
    before = store.info()
    with pytest.raises(errors.SettingError, match="4 generations"):
        store.upgrade_model(VectorModel())
    assert (store.info(), before.remaining) == (before, 4)


def test_a_model_that_cannot_be_used_begins_nothing(store):
    before = rows(store, schema.header), rows(store, schema.model)
    unknown_bits = replace(VectorModel().prior, code={"name": "no such binariser"})
    for model in ("missing.onnx", OtherModel(prior=None), OtherModel(prior=unknown_bits)):
        with pytest.raises(errors.VoxsealError):
            store.upgrade_model(model)
    assert (rows(store, schema.header), rows(store, schema.model)) == before


def test_after_a_rotation_the_old_key_can_neither_make_widen_nor_revive_a_token(store):
    kept, kept_text = tokens.create_token(store.vault, ["verify"])
    _, revoked_text = tokens.create_token(store.vault, ["verify"])
    [revoked] = (row for row in rows(store, schema.tokens) if row.id != kept.id)
    tokens.revoke_token(store.vault, revoked_text)
    with store.vault.read() as old_keys:
        pass

    def works_with(text, scopes, *, sealed=True):
        """What the old key would write for a token."""
        token_id, secret = text.split("-")[2], derive(old_keys.keys.secret, "store tokens")
        digest = hmac.digest(secret, f"{text} {scopes}".encode(), "sha256")
        digest = old_keys.seal_digest(token_id, digest) if sealed else digest
        its = update(schema.tokens).where(schema.tokens.c.id == token_id)
        tamper(store, its.values(digest=digest, scopes=scopes))
        return bool(tokens.check_token(store.vault, text))

    made_up = f"voxseal-token-{revoked.id}-{'0' * 64}"
    assert works_with(made_up, "delete")
    tokens.revoke_token(store.vault, made_up)
    store.rotate_key()
    assert tokens.check_token(store.vault, kept_text) == kept
    for text, scopes in [(revoked_text, "verify"), (kept_text, "delete"), (made_up, "delete")]:
        assert not works_with(text, scopes)
        assert not works_with(text, scopes, sealed=False)
    store.rotate_key()  # Which must not seal what was planted.
    assert not tokens.check_token(store.vault, made_up)


# Another process acts while a recording is being analysed.

JOHN, CLIPS = probe_clip("john"), enrolment_clips("john")


@pytest.fixture
def racing(tmp_path, key, monkeypatch):
    """A store with john, and a way to have another act during its next analysis."""
    path = tmp_path / "racing.db"
    with (
        VoiceStore.create(path, key=key, model=quick_model(), fmr=0.05) as store,
        VoiceStore.open(path, key=key) as other,
    ):
        store.enroll("john", CLIPS[:2])

        def during(step, action):
            analyse = getattr(Embedder, step)

            def interrupted(*arguments, **options):
                monkeypatch.setattr(Embedder, step, analyse)
                action(other)
                return analyse(*arguments, **options)

            monkeypatch.setattr(Embedder, step, interrupted)

        yield store, during


def move_john_and_finish(store):
    store.upgrade_model("gmm")
    store.enroll("john", CLIPS, add=True)
    store.finish_upgrade()


@pytest.mark.parametrize("call", ["verify", "identify"])
def test_a_user_who_moves_during_a_comparison_is_recognised(racing, call):
    store, during = racing
    during("probe", move_john_and_finish)
    with JOHN.open("rb") as once:
        result = store.verify("john", once) if call == "verify" else store.identify(once)
    assert result
    assert result.score == store.verify("john", JOHN).score
    assert store.info().model == "gmm"


@pytest.mark.parametrize("add", [False, True])
def test_an_enrolment_gets_a_generation_that_began_during_it(racing, add):
    store, during = racing
    during("voice", move_john_and_finish if add else lambda other: other.upgrade_model("gmm"))
    name, speaker = ("john", "john") if add else ("cori", "cori")
    done = store.enroll(name, iter(enrolment_clips(speaker)[1:]), add=add)
    assert (done.templates, store.users(remaining=True)) == ((2, []) if add else (1, ["john"]))
    assert store.identify(probe_clip(speaker)).user == name


def test_a_generation_that_begins_just_before_the_write_is_not_missed(store, monkeypatch):
    write = store.vault.write

    def renew_first():
        monkeypatch.setattr(store.vault, "write", write)
        store.upgrade_model(VectorModel())
        return write()

    monkeypatch.setattr(store.vault, "write", renew_first)
    store.enroll("carol", voice(2))
    assert store.users(remaining=True) == ["alice", "bob"]
    assert store.verify("carol", probe(2))


def delete_who_remains(store):
    store.upgrade_model("paper")
    store.finish_upgrade(delete_remaining=True)


def test_a_user_deleted_by_finishing_during_a_comparison_is_rejected(racing):
    store, during = racing
    during("probe", delete_who_remains)
    assert not Authenticator(store).verify("john", JOHN)


def test_a_user_deleted_during_a_bulk_addition_does_not_stop_the_rest(racing):
    store, during = racing
    during("voice", delete_who_remains)
    store._recognisers.threads = 1
    report = store.enroll_many({"john": CLIPS, "cori": enrolment_clips("cori")}, add=True)
    assert (list(report.refused), store.users()) == (["john"], ["cori"])
