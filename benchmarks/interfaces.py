"""Each job through Python, a cold command and HTTP, on a short and a long recording."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

import voxseal
from benchmarks.commands import command_line
from benchmarks.mixtures import Speakers
from benchmarks.service import NO_LIMITS
from benchmarks.timing import Row, side_by_side
from tests.serving import Client, replica
from voxseal import Key, VoiceStore
from voxseal.audio.recording import RATE
from voxseal.store.tokens import SCOPES, create_token

USERS = 20
FRAME = RATE // 50
LONG_SECONDS, SHORT_TURNS, LONG_TURNS = 300, 12, 112
NO_PACE = ("--max-stream-speed", 10**6, "--max-message-rate", 10**6)


def run(data: Path) -> Iterator[Row]:
    people, model = Speakers(data / "speech/read-test"), (data / "models/campplus.onnx").resolve()
    key, names = Key.generate(), people.names[:USERS]
    with (
        tempfile.TemporaryDirectory() as name,
        VoiceStore.create(path := Path(name, "voices.db"), key=key, model=model) as store,
    ):
        store.enroll_many({user: people.enrolment[user][:4] for user in names})
        env = {"VOXSEAL_STORE": str(path), "VOXSEAL_KEY": key.to_text()}
        command = partial(command_line, env=env | {"VOXSEAL_MODEL": str(model)})
        with (
            replica(*NO_LIMITS, *NO_PACE, log=Path(name, "log"), env=env) as process,
            Client(process.url, create_token(store.vault, SCOPES)[1]) as client,
        ):
            pair, random = [names[0], people.names[USERS]], np.random.default_rng(0)
            own = people.enrolment[pair[0]][0]
            for seconds, turns in ((4, SHORT_TURNS), (LONG_SECONDS, LONG_TURNS)):
                clip, call = Path(name, "clip.wav"), Path(name, "call.wav")
                soundfile.write(clip, people.speech(random, pair[0], seconds), RATE)
                soundfile.write(call, people.conversation(random, pair, turns).samples, RATE)
                jobs = [
                    (clip, with_one_voice(store, command, client, names[:4], clip, own)),
                    (call, with_two_voices(store, command, client, pair[0], call)),
                ]
                for audio, each in jobs:
                    yield from timed(each, soundfile.info(audio).duration)


def timed(jobs, seconds):
    for work, ways in jobs.items():
        times = side_by_side(*ways, rounds=5 if seconds < 60 else 1)
        for way, taken in zip(("Python", "command", "HTTP"), times, strict=False):
            yield Row(f"{work}, {seconds:.0f} s, {way}", taken)


def with_one_voice(store, command, client, among, clip, other):
    user, options = among[0], [part for name in among for part in ("--among", name)]
    form = [("audio", clip.read_bytes()), *(("among", (None, name)) for name in among)]
    return {
        "verify": (
            partial(store.verify, user, clip),
            partial(command, "verify", user, clip),
            lambda: client.act("verify", user, clip).raise_for_status(),
        ),
        "identify among 4": (
            partial(store.identify, clip, among=among),
            partial(command, "identify", clip, *options),
            lambda: client.post("/v1/identify", files=form).raise_for_status(),
        ),
        "compare with a 4 s clip": (
            partial(voxseal.compare, clip, other, model=store.model),
            partial(command, "compare", clip, other),
        ),
    }


def with_two_voices(store, command, client, agent, call):
    samples = soundfile.read(call, dtype="int16")[0]
    frames = [samples[at : at + FRAME] for at in range(0, len(samples), FRAME)]
    form = [("audio", call.read_bytes()), ("user", (None, "new")), ("without", (None, agent))]

    def enrol():
        speech = store.diarize(call, among=[agent]).speech_without(agent)
        store.enroll("new", speech, replace=True)

    def listen():
        with store.listen(rate=RATE) as live:
            for frame in frames:
                live.push(frame)
            live.finish()

    def stream():
        opening, stop = {"encoding": "s16le", "rate": RATE}, {"event": "stop"}
        events, code, _ = client.stream(opening, *(each.tobytes() for each in frames), stop)
        if code != 1000:
            raise RuntimeError(f"The stream ended with {events[-1]}")

    return {
        "diarize with names": (
            partial(store.diarize, call),
            partial(command, "diarize", call),
            lambda: client.act("diarize", None, call).raise_for_status(),
        ),
        "enroll without the agent": (
            enrol,
            partial(command, "enroll", "new", call, "--without", agent, "--replace"),
            lambda: client.post("/v1/enroll?mode=replace", files=form).raise_for_status(),
        ),
        "listen in frames of 20 ms": (listen, partial(command, "listen", call), stream),
    }
