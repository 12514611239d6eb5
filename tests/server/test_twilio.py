import logging

import numpy as np
import pytest

from tests.server.talk import CALL, READY, UNPACED, Twilio, as_events, mulaw, only, talk
from tests.serving import Client, eventually, next_event, send, served, until_closed
from voxseal import Authenticator, Key, VoiceStore
from voxseal.audio.decode import decode
from voxseal.server.live import feeds
from voxseal.store.tokens import SCOPES, create_token

FOLLOW, FOLLOWING = {"follow": CALL}, {"event": "following"}
SILENCE = b"\xff" * 160


@pytest.fixture
def client(store):
    with served(store, **UNPACED) as connected:
        yield connected


def call(client, twilio, *messages, **parameters):
    """Twilio sends no token in a header, and must be sent nothing. Returns the closing code."""
    opening = twilio.opening(token=client.token, **parameters)
    events, code, _ = client.stream(*opening, *messages, header=False)
    assert events == []
    return code


def test_a_follower_gets_both_tracks_whether_it_comes_early_or_late(client, store, caplog):
    caplog.set_level(logging.INFO, "voxseal")
    twilio, sides = Twilio(), [mulaw(talk(voice)[:80_000]) for voice in ("cori", "john")]
    tracks = zip(twilio.media(sides[0]), twilio.media(sides[1], track="outbound"), strict=True)
    messages = [message for pair in tracks for message in pair]
    messages[9:9] = [
        twilio.message("dtmf", track="inbound_track", digit="#"),
        twilio.message("mark", name="my label"),
        twilio.message("something-new"),
    ]
    with client.socket(FOLLOW) as early:
        assert next_event(early) == FOLLOWING
        both = ["inbound", "outbound"]
        assert call(client, twilio, *messages, twilio.stop(), tracks=both, Other="x") == 1000
        events, code, _ = until_closed(early)
    assert (events[0], code) == (READY, 1000)
    assert client.stream(FOLLOW)[:2] == ([FOLLOWING, *events], 1000)
    assert {turn["channel"] for turn in events[1:]} == {1, 2}
    with store.listen(rate=8000, encoding="mulaw") as live:
        expected = as_events([*live.push(sides[0]), *live.finish()])
    inbound = [(turn["start"], turn["end"]) for turn in events[1:] if turn["channel"] == 1]
    assert inbound == [(turn["start"], turn["end"]) for turn in expected]
    assert "SOCKET /v1/listen twilio finished" in caplog.text
    assert not any(secret in caplog.text for secret in ("#", CALL, client.token))


def test_a_call_that_is_cut_off_still_gives_its_last_turns(client):
    twilio, speech = Twilio(), mulaw(talk("cori")[:40_000])
    assert call(client, twilio, *twilio.media(speech), twilio.stop()) == 1000
    expected = only("turn", client.stream(FOLLOW)[0])
    with client.socket(*twilio.opening(token=client.token), header=False) as socket:
        for message in twilio.media(speech):
            send(socket, message)
    eventually(lambda: client.stream(FOLLOW)[1] == 4410)
    assert only("turn", client.stream(FOLLOW)[0]) == expected != []


def test_a_gap_in_timestamps_is_skipped_and_reported_but_jitter_is_not(client):
    twilio, speech = Twilio(), mulaw(talk("cori")[:48_000])
    jittery = [next(twilio.media(SILENCE, at=at)) for at in (500, 530, 535, 600, 580)]
    assert call(client, twilio, *jittery, *twilio.media(speech, at=9000), twilio.stop()) == 1000
    events = client.stream(FOLLOW)[0]
    assert only("lost", events) == [{"event": "lost", "start": 0.6, "end": 9.0, "channel": 1}]
    assert 8.9 <= only("turn", events)[0]["start"] < 10


def test_parameters_give_the_token_and_the_names(client, store, monkeypatch):
    asked, twilio = [], Twilio()
    listen = Authenticator.listen
    monkeypatch.setattr(Authenticator, "listen", lambda s, **o: asked.append(o) or listen(s, **o))
    assert call(client, twilio, twilio.stop(), among1="Doe, Jane", among2="john") == 1000
    assert call(client, twilio, twilio.stop(), user="Zoë") == 1000
    assert [(o["user"], o["among"]) for o in asked] == [
        (None, ["Doe, Jane", "john"]),
        ("Zoë", None),
    ]
    for parameters in ({}, {"token": "wrong"}):
        assert client.stream(*twilio.opening(**parameters), header=False)[:2] == ([], 4401)


def test_a_follower_learns_why_a_stream_was_refused_or_cut_off(client, store):
    twilio = Twilio()
    with Client(client.url, create_token(store.vault, ["list"])[1]) as narrow:
        assert call(narrow, twilio) == 4403
        events, code, _ = narrow.stream(FOLLOW)
        assert (code, events[-1]["error"]) == (4403, "forbidden")
    with client.socket(FOLLOW) as follower:
        with client.socket(*twilio.opening(token=client.token), header=False):
            assert [next_event(follower), next_event(follower)] == [FOLLOWING, READY]
        assert until_closed(follower)[1] == 4410


def test_a_follower_that_leaves_does_not_end_the_stream(client):
    twilio = Twilio()
    with client.socket(*twilio.opening(token=client.token), header=False) as line:
        with client.socket(FOLLOW) as follower:
            assert [next_event(follower), next_event(follower)] == [FOLLOWING, READY]
        eventually(lambda: client.metric("sockets_total", "follower", "cut_off"))
        send(line, *twilio.media(SILENCE), twilio.stop())
        assert until_closed(line)[:2] == ([], 1000)


def test_a_call_is_hidden_from_other_tokens_and_is_not_kept_for_long(store, monkeypatch):
    first, second = Twilio(), Twilio("CA2")
    with served(store, stream_idle_timeout=1, max_streams=1) as client:
        call(client, first, first.stop())
        with Client(client.url, create_token(store.vault, SCOPES)[1]) as other:
            assert other.stream(FOLLOW) == other.stream({"follow": "CA2"})
        assert READY in client.stream(FOLLOW)[0]
        monkeypatch.setattr(feeds, "KEPT_SECONDS", 0.01)
        call(client, second, second.stop())
        eventually(lambda: READY not in client.stream({"follow": "CA2"})[0])
        events, code, _ = client.stream(FOLLOW)
        assert (READY in events, code) == (False, 4408)


def test_the_backlog_is_bounded_and_says_what_it_dropped(client, monkeypatch):
    monkeypatch.setattr(feeds, "BACKLOG_EVENTS", 2)
    twilio = Twilio()
    apart = [next(twilio.media(SILENCE, at=1000 * second)) for second in range(6)]
    call(client, twilio, *apart, twilio.stop())
    _, missed, *kept = client.stream(FOLLOW)[0]
    assert missed == {"event": "missed", "events": 4}
    assert [event["end"] for event in kept] == [4, 5]


def media(**changes):
    message = next(Twilio().media(SILENCE))
    return message | {"media": message["media"] | changes}


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (SILENCE, 4400),
        ("{", 4400),
        ({"event": "media"}, 4400),
        (Twilio().opening()[1], 4400),
        (media(track="sideways"), 4400),
        (media(payload="abcde"), 4400),
        (media(timestamp="soon"), 4400),
        (media(timestamp="nan"), 4400),
        (media(timestamp="-20"), 4400),
        (media(timestamp="9" * 30), 4413),
    ],
    ids=range(10),
)
def test_a_bad_message_closes_the_stream_and_sends_nothing(shared_client, message, code):
    assert call(shared_client, Twilio(), message) == code


def test_another_format_and_audio_before_the_start_are_refused(shared_client):
    connected, start = Twilio().opening(token=shared_client.token)
    start["start"]["mediaFormat"]["encoding"] = "audio/x-alaw"
    for second in (start, media()):
        assert shared_client.stream(connected, second)[:2] == ([], 4400)


def test_a_real_caller_is_confirmed_and_a_takeover_noticed(campplus_path, speech_folder):
    caller, other = (sorted((speech_folder / "read-dev").glob("*/"))[at] for at in (0, 1))
    clips = sorted(caller.glob("*.opus"))
    first, second = (
        mulaw(np.concatenate([decode(clip).samples[0] for clip in part]))
        for part in (clips[6:8], sorted(other.glob("*.opus"))[:2])
    )
    twilio = Twilio()
    with VoiceStore.create(":memory:", key=Key.generate(), model=campplus_path) as store:
        store.enroll("caller", clips[:6])
        with served(store, **UNPACED) as client:
            call(client, twilio, *twilio.media(first + second), twilio.stop(), user="caller")
            events = client.stream(FOLLOW)[0]
    changes = [event for event in events if event["event"] in ("confirmed", "takeover")]
    assert [event["event"] for event in changes] == ["confirmed", "takeover"]
    assert changes[1]["start"] == pytest.approx(len(first) / 8000, abs=2)
