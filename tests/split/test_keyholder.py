"""The key holder's guards, and a serving side whose key holder fails."""

import logging
import random
import socket
import sys
from types import SimpleNamespace

import httpx
import pytest
from fastapi import FastAPI, Response
from msgspec import msgpack, structs

from tests.keyholders import key_holder
from tests.people import VectorModel, probe, voice
from tests.serving import running
from voxseal import Authenticator, Key, KeyHolderAddress, VoiceStore, errors
from voxseal.keyholder import allowance, client, holder, messages, transport
from voxseal.keyholder.allowance import Limits
from voxseal.protect.schemes.split.pads import PrivateKeys, wrap
from voxseal.server.service import Service
from voxseal.server.settings import Settings
from voxseal.store import auditlog
from voxseal.store.split import comparing


def post(keyholder, body, token=None, **options):
    headers = {"Authorization": f"Bearer {token or keyholder.token}"} | options.pop("headers", {})
    url = keyholder.url + transport.ROUTE
    return httpx.post(url, content=body, headers=headers, verify=False, trust_env=False, **options)


def error_in(reply):
    return reply.status_code, msgpack.decode(reply.content, type=messages.Refusal).error


def point_at(store, url):
    with store.vault.write() as transaction:
        kept = vars(transaction.state.keyholder)
        transaction.save(keyholder=KeyHolderAddress(**kept | {"url": url}))


def assert_nothing_is_decided(store, cause):
    auth = Authenticator(store)
    for call in (
        lambda: auth.verify("0", probe(0)),
        lambda: auth.identify(probe(0)),
        lambda: auth.enroll("0", voice(9), replace=True),
        lambda: auth.enroll("0", voice(0, take=2), add=True),
        auth.check_health,
    ):
        with pytest.raises(errors.KeyHolderError, match=cause):
            call()
    assert (store.users(), store.user("0").templates) == (["0", "1", "2"], 1)
    assert {each.outcome for each in auditlog.latest(store.vault, 9)} == {"failed"}


def test_a_key_holder_that_is_down_or_slow(make_store, keyholder, monkeypatch, tmp_path):
    store = make_store()
    monkeypatch.setattr(transport, "TIMEOUT_SECONDS", 0.05)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        point_at(store, url := f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert_nothing_is_decided(store, "cannot be reached.*refused")
        with pytest.raises(errors.KeyHolderError, match="cannot be reached"):
            make_store(tmp_path / "never.db", address=KeyHolderAddress.of(url, keyholder.token))
        assert not (tmp_path / "never.db").exists()
        deaf.listen()
        assert_nothing_is_decided(store, "did not answer within 0.05 s")
    monkeypatch.setattr(transport, "TIMEOUT_SECONDS", 10)
    store.attach_keyholder(keyholder.url)
    assert store.verify("0", probe(0))


def test_the_wrong_key_holder_and_one_that_says_yes_to_everything(make_store, keyholder, tmp_path):
    store, pretender = make_store(), FastAPI()
    with key_holder(tmp_path / "other") as other:
        point_at(store, other.url)
        assert_nothing_is_decided(store, "does not know this store's token")
        (other.folder.path / "callers").rename(tmp_path / "unused")
        (other.folder.path / "callers").symlink_to(keyholder.folder.path / "callers")
        assert_nothing_is_decided(store, "does not hold this store's key")
    pretender.post(transport.ROUTE)(lambda: Response(msgpack.encode(messages.Decision(0))))
    for_ever = msgpack.encode(messages.Refusal("limit", "", float("inf")))
    pretender.post("/busy" + transport.ROUTE)(lambda: Response(for_ever, 429))
    with running(pretender) as url:
        point_at(store, url)
        assert_nothing_is_decided(store, "is not this store's key holder")
        point_at(store, url + "/elsewhere")
        assert_nothing_is_decided(store, "status 404, is not this store's key holder")
        point_at(store, url + "/busy")
        assert_nothing_is_decided(store, "status 429, is not this store's key holder")


def test_callers_are_authenticated_and_revoked(make_store, keyholder):
    store, second = make_store(), keyholder.folder.add_caller()
    for token in ("x", keyholder.token[:-1] + "g", keyholder.token[:27] + second[27:]):
        assert error_in(post(keyholder, b"", token)) == (401, "unauthorized")
    keyholder.folder.revoke(keyholder.token.split("-")[2])
    with pytest.raises(errors.KeyHolderError, match="keyholder attach"):
        store.verify("0", probe(0))
    store.attach_keyholder(token=second)
    assert store.verify("0", probe(0))


@pytest.mark.parametrize(
    "url",
    [
        "http://example.org",
        "http://10.0.0.1:1",
        "ftp://localhost",
        "localhost:1",
        "https://a:b@c",
        "",
        "https://c:x",
    ],
)
def test_an_address_must_be_private(url):
    with pytest.raises(errors.SettingError, match="https://"):
        KeyHolderAddress.of(url, f"voxseal-keyholder-{'0' * 8}-{'0' * 64}")


def test_it_is_sent_no_name_and_logs_every_question(make_store, keyholder, caplog):
    caplog.set_level(logging.INFO, "voxseal.keyholder")
    store = make_store()
    store.enroll("zoë-secret", voice(7))
    store.enroll("zoë-secret", voice(7, take=2), add=True)
    assert store.verify("zoë-secret", probe(7))
    assert not store.identify(probe(9))
    keyholder.folder.add_key()
    store.attach_keyholder()
    with store.vault.read() as transaction:
        tag, [first, _] = (
            transaction.keys.tag("zoë-secret"),
            transaction.get("zoë-secret").profile[0].templates,
        )
    sent = b"".join(keyholder.holder.questions)
    assert not any(each in sent for each in ("zoë-secret".encode(), tag, first[200:232]))
    lines = [each.getMessage().split() for each in caplog.records if each.name == holder.log.name]
    assert len(lines) == len(keyholder.holder.questions)
    kinds = {"greeting", "padswanted", "enroll", "verify", "identify", "reach", "renewal"}
    assert {each[1] for each in lines} == kinds


def test_answers_are_limited_by_what_they_can_tell(make_store, tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(allowance, "time", clock)
    monkeypatch.setattr(comparing, "COHORT_USERS", 4)
    with key_holder(tmp_path / "strict", Limits(answers_per_hour=60, answer_burst=20)) as strict:
        store = make_store(users=16, address=strict.address)
        assert store.enroll("alias", voice(0, take=2)).also_enrolled_as == (), "Logins come first"
        store.delete("alias")
        monkeypatch.setattr(comparing, "COHORT_USERS", 256)
        with pytest.raises(errors.KeyHolderError, match="all the answers"):
            store.enroll("alias", voice(0, take=2))
        clock.now += 3600
        assert store.identify(probe(3)).user == "3"  # 1 + 4 to name one of 16, and 1 to confirm.
        assert all(store.verify("0", probe(0)) for _ in range(14))
        with pytest.raises(errors.KeyHolderError, match="Try again in 60 s") as refusal:
            store.verify("0", probe(0))
        clock.now += refusal.value.retry_after
        with pytest.raises(errors.KeyHolderError, match="all the answers"):
            store.identify(probe(9))
        assert store.verify("0", probe(0))
        store.attach_keyholder(token=strict.folder.add_caller())
        assert store.verify("0", probe(0)), "Each caller has its own"


def test_additions_leave_half_of_the_answers_to_logins(make_store, tmp_path, monkeypatch):
    monkeypatch.setattr(allowance, "time", SimpleNamespace(monotonic=lambda: 0))
    with key_holder(tmp_path / "strict", Limits(answer_burst=6)) as strict:
        store = make_store(users=1, address=strict.address)
        store.enroll("0", voice(0, take=2), add=True)
        for _ in range(2):  # The first is refused at its second question.
            with pytest.raises(errors.KeyHolderError, match="all the answers"):
                store.enroll("0", voice(0, take=3), add=True)
        assert all(store.verify("0", probe(0)) for _ in range(3))


def test_work_is_limited_too(tmp_path, monkeypatch):
    monkeypatch.setattr(allowance, "time", SimpleNamespace(monotonic=lambda: 0))
    key, greeting = Key.generate(), msgpack.encode(messages.Envelope(None, messages.Greeting()))
    strict = holder.KeyHolder(lambda: key, Limits(work_per_second=1))
    assert [strict.respond("a", greeting)[0] for _ in range(21)] == [200] * 20 + [429]


@pytest.mark.parametrize("renewal", [False, True])
def test_every_seed_counts_as_work(monkeypatch, renewal):
    monkeypatch.setattr(allowance, "time", SimpleNamespace(monotonic=lambda: 0))
    public_key = PrivateKeys(key := Key.generate()).public_key
    seed, reply_key = (wrap(bytes(32), public_key, each) for each in ("seed", "reply"))
    question = messages.PadsWanted(b"", [messages.Block(messages.Shape(1, 64, 1), 0, (seed,) * 64)])
    question = messages.Renewal([(seed, 1)] * 16) if renewal else question
    strict = holder.KeyHolder(lambda: key, Limits(work_per_second=1))
    body = msgpack.encode(messages.Envelope(reply_key, question))
    assert [strict.respond("a", body)[0] for _ in range(2)] == [200, 429]


def test_a_move_to_a_new_key_waits_at_the_limit_on_work(make_store, tmp_path, monkeypatch):
    pauses = []
    clock = SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append)
    for module in (allowance, client):
        monkeypatch.setattr(module, "time", clock)
    store = make_store(users=30, address=None)
    with key_holder(tmp_path / "strict", Limits(work_per_second=1)) as strict:
        store.attach_keyholder(strict.url, token=strict.token)
        strict.folder.add_key()
        assert store.attach_keyholder() == 30
        assert pauses


def test_pads_do_not_outlive_the_key_of_their_seeds(make_store, keyholder):
    assert make_store(users=1).verify("0", probe(0))
    kept = msgpack.decode(keyholder.holder.questions[-1], type=messages.Envelope).question
    keyholder.folder.add_key()
    keyholder.folder.retire_old_keys()
    reply_key = wrap(bytes(32), PrivateKeys(keyholder.folder.key()).public_key, "reply")
    reply = post(keyholder, msgpack.encode(messages.Envelope(reply_key, kept)))
    assert error_in(reply) == (409, "stale")


def test_a_bfv_key_gives_only_so_many_answers(make_store, keyholder, monkeypatch):
    monkeypatch.setattr(holder, "_RETIRING_ANSWERS", 3)
    monkeypatch.setattr(holder, "_LAST_ANSWER", 6)
    store = make_store(users=1)
    assert store.verify("0", probe(0))
    question = keyholder.holder.questions[-1]
    assert [post(keyholder, question).status_code for _ in range(6)] == [200] * 5 + [409]
    assert store.verify("0", probe(0))


def test_malformed_and_oversized_questions_are_refused(make_store, keyholder):
    store = make_store()
    assert store.verify("0", probe(0))
    envelope = msgpack.decode(body := keyholder.holder.questions[-1], type=messages.Envelope)
    match, change = envelope.question, structs.replace
    [answer], huge = match.scores.answers, messages.Shape(4000, 6000, 20_480)
    seeds = (envelope.reply_key,)
    faults = [{"ciphertext": each} for each in (b"", answer.ciphertext[:-9], bytes(70_001))]
    faults += [{"offsets": answer.offsets + each} for each in (b"0", b"00")]
    questions = [
        *(
            change(match, scores=change(match.scores, answers=each))
            for each in ([], [answer] * 2, *([answer._replace(**fault)] for fault in faults))
        ),
        change(match, scores=change(match.scores, shape=huge)),
        change(match, scores=change(match.scores, scales=[0.0])),
        change(match, fmr=float("nan")),
        change(match, people=[]),
        change(match, users=match.users * 2),
        change(match, probe=type(match.probe)(-1, False, False, False)),
        messages.PadsWanted(b"", [messages.Block(huge, 0, seeds)] * 200),
        messages.PadsWanted(b"", [messages.Block(messages.Shape(1, 1, 9), 0, seeds)]),
    ]
    bodies = [msgpack.encode(change(envelope, question=each)) for each in questions]
    bodies += [b"", b"{}", body[:-1], b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff"]
    bodies.append(msgpack.encode(change(envelope, reply_key=None)))
    bodies.append(b"\x81\xa8question\x81\xa1a" + b"\x91" * 1_000_000)
    assert {error_in(post(keyholder, each)) for each in bodies} == {(400, "bad_request")}

    rng = random.Random(0)
    for _ in range(150):  # Mostly in the fields and in the headers of the ciphertexts.
        at = rng.choice([0, body.index(answer.ciphertext), len(body) - 200]) + rng.randrange(200)
        altered = body[:at] + rng.randbytes(1) + body[at + 1 :]
        assert keyholder.holder.respond("a", altered)[0] in (200, 400, 409)

    with socket.create_connection(("127.0.0.1", int(keyholder.url.rpartition(":")[2]))) as line:
        head = f"POST /v1/ask HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {keyholder.token}\r\n"
        line.sendall(f"{head}Content-Length: 32000001\r\n\r\n".encode())
        assert line.recv(12) == b"HTTP/1.1 413"
    assert store.verify("0", probe(0))


def test_a_service_does_not_start_without_the_extra(make_store, tmp_path, monkeypatch):
    key = make_store(tmp_path / "voices.db").vault.key
    monkeypatch.setitem(sys.modules, "tenseal", None)
    with VoiceStore.open(tmp_path / "voices.db", key=key, model=VectorModel()) as bare:
        assert bare.users() == ["0", "1", "2"]
        with pytest.raises(errors.SettingError, match=r"voxseal\[split\]"):
            Service(bare, Settings())


def test_a_sealed_store_must_be_told_the_address(make_store, keyholder):
    with pytest.raises(errors.SettingError, match="Give the key holder's address"):
        make_store(users=0, address=None).attach_keyholder(token=keyholder.token)


def test_a_store_opens_and_is_managed_without_its_key_holder(make_store, tmp_path):
    store = make_store(tmp_path / "voices.db")
    point_at(store, "http://127.0.0.1:9")
    with VoiceStore.open(tmp_path / "voices.db", key=store.vault.key) as alone:
        alone.delete("1")
        assert (alone.users(), alone.info().users) == (["0", "2"], 2)
