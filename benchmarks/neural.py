"""From samples to a decision with CAM++, beside sherpa-onnx on the same file and a cosine."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.mixtures import Speakers
from benchmarks.timing import Row, side_by_side
from voxseal import Audio, Key, VoiceStore
from voxseal.audio.decode import decode
from voxseal.audio.recording import RATE
from voxseal.audio.runtime import runtime

PEER = "sherpa-onnx"
LOADS = [(1, 1, "1 thread"), (2, 1, "2 threads"), (1, 2, "2 callers")]
CLIPS_OF_SECONDS = {2: 6, 4: 6, 20: 4}

PEER_SCRIPT = """
import sys, wave
import numpy as np, sherpa_onnx
model, reference, clip = sys.argv[1:]
with wave.open(clip) as file:
    samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / np.float32(32768)
config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=model, num_threads=1)
extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)
stream = extractor.create_stream()
stream.accept_waveform(16000, samples)
stream.input_finished()
vector = np.array(extractor.compute(stream))
sys.exit(int(vector @ np.load(reference) / np.linalg.norm(vector) < 0.5))
"""


def run(data: Path) -> Iterator[Row]:
    runtime()  # Its switch for telemetry also holds for the peer's copy of onnxruntime.
    model, corpus = data / "models/campplus.onnx", Speakers(data / "speech/read-test")
    # With their pauses, so that those are in their natural share.
    sounds = [
        [decode(path).samples[0] for path in corpus.enrolment[name]] for name in corpus.names[:7]
    ]
    with tempfile.TemporaryDirectory() as name:
        folder, key = Path(name), Key.generate()
        key.save(folder / "key")
        enrolment = corpus.enrolment[corpus.names[0]]
        with VoiceStore.create(folder / "store", key=key, model=model) as store:
            store.enroll("alice", enrolment[1:])
        peers = {threads: peer_embedder(model, threads) for threads in (1, 2)}
        reference = peers[1](sounds[0][1])
        for threads, callers, label in LOADS:
            with (
                VoiceStore.open(folder / "store", key=key, threads=threads) as store,
                ThreadPoolExecutor(callers) as pool,
            ):
                jobs = partial(_verify, store), partial(_compare, peers[threads], reference)
                for seconds, count in CLIPS_OF_SECONDS.items():
                    probes = [np.concatenate(own)[: seconds * RATE] for own in sounds[:count]]
                    times = side_by_side(*(partial(_each, pool, j, probes) for j in jobs))
                    ours, theirs = (time / count for time in times)
                    work = f"verify {seconds} s of samples, {label}"
                    yield Row(work, ours, PEER, theirs, 2, store.model.form)
                if callers == 1:
                    yield _enrolment(store, peers[threads], sounds[-1], label)
        yield _cold(folder, model, reference, enrolment[0])


def _enrolment(store, embed, clips, label):
    ours, theirs = side_by_side(
        lambda: store.enroll("bob", [Audio(clip, RATE) for clip in clips], replace=True),
        lambda: [embed(clip) for clip in clips],
        rounds=5,
    )
    work = f"enroll {len(clips)} clips of 4 s in every band, {label}"
    return Row(work, ours, f"{PEER}, embedding them once", theirs, 1.2)


def peer_embedder(model, threads):
    import sherpa_onnx

    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(model), num_threads=threads)
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)

    def embed(samples):
        stream = extractor.create_stream()
        stream.accept_waveform(RATE, samples)
        stream.input_finished()
        vector = np.array(extractor.compute(stream))
        return vector / np.linalg.norm(vector)

    return embed


def _verify(store, samples):
    return store.verify("alice", Audio(samples, RATE)).accepted


def _compare(embed, reference, samples):
    return embed(samples) @ reference >= 0.5


def _each(pool, job, probes):
    return list(pool.map(job, probes))


def _cold(folder, model, reference, clip):
    wav, vector = folder / "probe.wav", folder / "reference.npy"
    soundfile.write(wav, decode(clip).samples[0], RATE, subtype="PCM_16")
    np.save(vector, reference)
    # Both keep their bytecode, as an installed package does.
    env = os.environ | {"PYTHONPYCACHEPREFIX": str(folder), "PYTHONDONTWRITEBYTECODE": ""}
    options = ["--store", folder / "store", "--key-file", folder / "key", "--threads", "1"]
    commands = [
        [sys.executable, "-m", "voxseal", "verify", "alice", wav, *options],
        [sys.executable, "-c", PEER_SCRIPT, model, vector, wav],
    ]
    start = partial(subprocess.run, env=env, check=True, capture_output=True)
    ours, theirs = side_by_side(*(partial(start, command) for command in commands), rounds=5)
    return Row("voxseal verify from a cold process, 4 s", ours, f"a {PEER} script", theirs, 1.5)
