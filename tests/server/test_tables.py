"""Tokens, attempt counts and the audit log, without HTTP."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select, update

from tests.people import VectorModel
from voxseal import Key, Limit, VoiceStore
from voxseal.errors import SettingError
from voxseal.server.settings import Settings
from voxseal.store import attempts, auditlog, schema, tokens
from voxseal.store.attempts import Count


@pytest.fixture
def vault(location):
    with VoiceStore.create(location, key=Key.generate(), model=VectorModel()) as store:
        yield store.vault


def guesses(limit, seconds):
    """The times of a caller who fails as often as `limit` allows."""
    count, now, times = Count(), 0.0, []
    while (now := now + limit.wait(count, now)) < seconds:
        times.append(now)
        count = limit.after_failure(count, now)
    return times


def test_the_default_limits_allow_the_documented_number_of_guesses():
    s, day = Settings(), 86_400
    per_user = Limit(s.verify_tries, s.verify_delay, s.verify_max_delay)
    per_token = Limit(s.identify_tries, s.identify_delay, s.identify_max_delay)
    assert guesses(per_user, 1000) == [0, 0, 0, 0, 0, 30, 90, 210, 450, 930]
    assert [len(guesses(per_user, days * day)) for days in (1, 2)] == [35, 35 + 24]
    assert [len(guesses(per_token, days * day)) for days in (1, 2)] == [315, 315 + 288]


@given(st.lists(st.floats(0, 5000), max_size=200))
def test_no_pattern_of_pauses_beats_one_guess_per_longest_delay(pauses):
    limit, count, now = Limit(3, 10, 80), Count(), 0.0
    for made, pause in enumerate(pauses, 1):
        now += limit.wait(count, now) + pause
        count = limit.after_failure(count, now)
        assert made <= 3 + 3 + now / 80 + 1e-6


@pytest.mark.parametrize("values", [(0, 1, 1), (1, 0, 1), (1, 2, 1), (1, 1, float("inf"))])
def test_a_limit_that_makes_no_sense_is_refused(values):
    with pytest.raises(SettingError):
        Limit(*values)


def test_pruning_keeps_the_heaviest_counts(vault):
    counts = {b"forgiven": Count(1, 0), b"attacked": Count(9, 90)}
    counts |= {b"flood %d" % at: Count(1, at) for at in range(100, 105)}
    with vault.database.write() as connection:
        for subject, count in counts.items():
            attempts.lock(connection, subject)
            attempts.save(connection, subject, count, Limit(5, 1, 60).expiry(count))
        attempts.prune(connection, now=105, keep=2)
        kept = set(connection.scalars(select(schema.attempts.c.subject)))
    assert kept == {b"attacked", b"flood 104"}


def test_the_log_is_pruned_by_age_and_by_number(vault):
    def after_pruning(**bounds):
        with vault.database.write() as connection:
            auditlog.prune(connection, **bounds)
        return [entry.at for entry in auditlog.latest(vault, 100)]

    with vault.database.write() as connection:
        for at in range(1, 6):
            auditlog.append(connection, auditlog.Entry("list", "listed", "id", at=at))
    assert after_pruning(before=2, keep=100) == [2, 3, 4, 5]
    assert after_pruning(before=0, keep=2) == [4, 5]
    with vault.database.write() as connection:
        for at in range(6, 50):
            auditlog.append(connection, auditlog.Entry("list", "listed", "flood", at=at))
    assert len(after_pruning(before=None, keep=None)) == 46
    assert after_pruning(before=None, keep=5) == [4, 5, 47, 48, 49]


def test_writing_rows_cannot_widen_or_import_a_token(vault):
    token, text = tokens.create_token(vault, ["verify"])
    assert tokens.check_token(vault, text) == token
    with vault.database.write() as connection:
        row = connection.execute(select(schema.tokens)).one()
        connection.execute(update(schema.tokens).values(scopes="verify delete"))
    assert text[-64:] not in repr(row)
    assert tokens.check_token(vault, text) is None

    with VoiceStore.create(":memory:", key=vault.key, model=VectorModel()) as other:
        with other.vault.database.write() as connection:
            connection.execute(schema.tokens.insert(), row._asdict())
        assert tokens.check_token(other.vault, text) is None


def test_a_first_token_is_made_once_even_if_it_is_revoked(vault):
    token, _ = tokens.create_first_token(vault)
    assert token.scopes == tokens.SCOPES
    tokens.revoke_token(vault, token.id)
    assert tokens.create_first_token(vault) is None
    assert [each.revoked for each in tokens.list_tokens(vault)] == [True]


def test_bad_scopes_labels_and_ids_are_refused(vault):
    for scopes, label in [([], ""), (["admin"], ""), (["list"], "two\nlines")]:
        with pytest.raises(SettingError):
            tokens.create_token(vault, scopes, label=label)
    with pytest.raises(SettingError, match="no such token"):
        tokens.revoke_token(vault, "0123456789ab")
