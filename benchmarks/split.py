"""A split store beside the sealed one that it was made from, with a key holder on loopback."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.timing import Row, side_by_side
from voxseal import Audio, Key, VoiceStore
from voxseal.arrays import unit_length
from voxseal.audio.decode import decode
from voxseal.audio.recording import RATE
from voxseal.evaluation.corpus import read_corpus
from voxseal.keyholder.folder import KeyHolderFolder
from voxseal.keyholder.messages import MOST_USERS
from voxseal.models.catalog import load_model
from voxseal.recognition.bands import Band
from voxseal.recognition.embeddings import Probe, Voice
from voxseal.recognition.profiles import Reference

SIZES = (40, MOST_USERS - 10, 5000)
EXACT_TEMPLATES = 60


def run(data: Path) -> Iterator[Row]:
    model, clips = (
        load_model(data / "models/campplus.onnx"),
        read_corpus(data / "speech/read-test").clips,
    )
    own = [clip for clip in clips if clip.speaker == clips[0].speaker]
    enrolment = [clip.path for clip in own if clip.role == "enroll"]
    speech = np.concatenate([decode(clip.path).samples[0] for clip in own if clip.role == "probe"])
    with tempfile.TemporaryDirectory() as name, key_holder(Path(name)) as (url, token):
        key, folder = Key.generate(), Path(name)
        sealed = VoiceStore.create(folder / "sealed", key=key, model=model, threads=1)
        sealed.enroll("alice", enrolment)
        for size in SIZES:
            for number in range(sealed.info().users, size):
                sealed.enroll(str(number), made_up(model, number), other_names=False)
            sealed.copy_to(path := folder / f"split-{size}")
            with VoiceStore.open(path, key=key, model=model, threads=1) as split:
                start = time.perf_counter()
                split.attach_keyholder(url, token=token)
                note = f"{path.stat().st_size / size / 1000:.0f} kB a user on disk"
                yield Row(f"Split {size:,} users", time.perf_counter() - start, note=note)
                yield from decisions(split, sealed, speech, size)
                enrol = (
                    partial(each.enroll, "bob", enrolment, replace=True) for each in (split, sealed)
                )
                yield beside_sealed(f"Enrol ten clips, {size:,} users", *enrol, rounds=1)
                sealed.delete("bob")
                if size == SIZES[0]:
                    yield from comparisons(split, model)
        sealed.close()


def decisions(split, sealed, speech, size):
    names = {store: map(str, cycle(range(1, size))) for store in (split, sealed)}
    for seconds in (2, 4, 20):
        clip = Audio(speech[: seconds * RATE], RATE)
        # Another user each time, so that no pads are at hand. A rejection costs the same.
        jobs = (partial(verify_next, store, names[store], clip) for store in (split, sealed))
        yield beside_sealed(f"Verify {seconds} s, {size:,} users", *jobs, goal=1 / 1.5)
    if size <= MOST_USERS:
        jobs = (partial(each.identify, Audio(speech[: 4 * RATE], RATE)) for each in (split, sealed))
        yield beside_sealed(f"Identify 4 s, {size:,} users", *jobs)


def verify_next(store, names, clip):
    store.verify(next(names), clip)


def comparisons(split, model):
    """All of each: the pads, the product, the trips and the decision."""
    comparer, newest = split.comparers.present(), split.newest()
    with split.vault.read() as transaction:
        matcher = comparer.decider(transaction, newest)
        [template] = transaction.get("alice").profile[Band.WIDE].templates
    vectors = made_up(model, 0).vectors
    bits = newest.matcher.schemes[Band.WIDE].encode(vectors)
    for count in (1, 3, EXACT_TEMPLATES):
        job = partial(matcher.reaches, Band.WIDE, bits, Reference((template,) * count, 0), 0.6)
        yield Row(f"An exact comparison, {count} in a question", side_by_side(job)[0] / count)
    probe = Probe(vectors[:1], 3.2, model.fingerprint)
    [whole] = side_by_side(partial(verify_next, split, map(str, cycle(range(1, 9))), probe))
    count = 1 + len(matcher.cohort)
    yield Row(f"A comparison, of the {count} in a verification", whole / count)


def beside_sealed(work, split, sealed, *, goal=None, rounds=19):
    ours, theirs = side_by_side(split, sealed, rounds=rounds)
    return Row(work, ours, "the sealed store", theirs, goal, f"{ours / theirs:.2f} times as long")


def made_up(model, number):
    rng = np.random.default_rng(number)
    noisy = rng.normal(size=model.dimension) + 0.5 * rng.normal(size=(3, model.dimension))
    vectors = unit_length(noisy.astype(np.float32))
    narrowed = dict.fromkeys((Band.NARROW, Band.TELEPHONE), vectors)
    return Voice(vectors, 10.0, model.fingerprint, narrowed=narrowed)


@contextmanager
def key_holder(folder):
    """Its URL and a token. It has no limit on answers."""
    token = KeyHolderFolder(folder / "keyholder").create()
    command = [sys.executable, "-m", "voxseal", "keyholder", "serve", "--json", "--port", "0"]
    command += ["--folder", str(folder / "keyholder"), "--answer-burst", "1e9"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield json.loads(process.stdout.readline())["url"], token
        finally:
            process.terminate()
