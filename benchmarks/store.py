"""Search against faiss, and how the store's costs grow from 100 users to 1,000,000.

The large store is filled with synthetic templates around a few real ones. It takes about 7 GB
of temporary disk.
"""

import tempfile
import time
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path

import faiss
import numpy as np

from benchmarks.timing import Row, side_by_side
from voxseal import Key, VoiceStore
from voxseal.arrays import unit_length
from voxseal.evaluation.corpus.analysis import analyse_corpus
from voxseal.recognition.bands import Band
from voxseal.recognition.embeddings import Probe
from voxseal.recognition.profiles import Reference
from voxseal.store.record import Record

USERS = 1_000_000
BATCH = 5_000
NEAR_THRESHOLD_PROBES = 1_500


def filler_vectors(voices, rng, size):
    """Made-up people who share the real ones' mean and, in part, their main directions."""
    real = np.array([voice.vector for voice in voices])
    mean = real.mean(axis=0)
    spread = rng.standard_normal((size, len(real)), np.float32) @ (real - mean) / len(real) ** 0.5
    own = unit_length(rng.standard_normal((size, len(mean)), np.float32))
    return unit_length(mean + 0.5 * spread + 0.8 * own)


def fill(store, voices, users, peer=None):
    """Write sealed records directly: enrolling them one transaction each would take hours."""
    rng = np.random.default_rng(0)
    # The projection is linear up to its final scale, which the signs ignore.
    basis = np.eye(voices[0].vectors.shape[1], dtype=np.float32)
    binariser = store.binariser
    directions = np.array([binariser.project(each) for each in basis])
    for start in range(len(voices), users, BATCH):
        signs = filler_vectors(voices, rng, min(BATCH, users - start)) @ directions > 0
        packed = np.packbits(signs, axis=1)
        records = [
            Record(
                f"filler {start + at}",
                1,
                {Band.WIDE: Reference((bits.tobytes(),), 0.8)},
            )
            for at, bits in enumerate(packed.view(np.uint64))
        ]
        with store.vault.write() as transaction:
            transaction.put(*records)
        if peer:
            peer.add(packed)


def near_threshold(voices, threshold):
    """Probes at the angle from a real user at which the decision flips."""
    rng = np.random.default_rng(1)
    strangers = filler_vectors(voices, rng, NEAR_THRESHOLD_PROBES)
    for voice, stranger in zip(cycle(voices), strangers, strict=False):
        aside = unit_length(stranger - stranger @ voice.vector * voice.vector)
        angle = np.pi * (1 - threshold + rng.normal(0, 0.01))
        vector = np.cos(angle) * voice.vector + np.sin(angle) * aside
        yield Probe(vector[None].astype(np.float32), 3.0, voice.fingerprint)


def search_rows(store, names, voices, probes, peer):
    binariser = store.binariser

    def exact(probe):
        bits = binariser.probe(probe.vectors[0])
        distance, row = peer.search(bits.bits.view(np.uint8)[None], 1)
        return 1 - distance[0, 0] / bits.size, row[0, 0]

    start = time.perf_counter()
    threshold = store.identify(probes[0]).threshold
    bits, held = peer.ntotal * peer.code_size, sum(e.nbytes for e in store.gallery.indexes.values())
    yield Row(
        f"First identify, which loads {peer.ntotal:,} users",
        time.perf_counter() - start,
        note=f"index is {held / bits:.2f} times its bits",
    )
    # faiss knows neither bands nor a probe's weakest stretch, so these probes need neither.
    wide = [replace(each, stretches={}) for each in probes[::2] if each.band is Band.WIDE]
    asked = [*wide, *near_threshold([v for v in voices if v.band is Band.WIDE], threshold)]
    queries = np.array([binariser.probe(each.vectors[0]).bits for each in asked]).view(np.uint8)
    agreed = found = 0
    for probe, [distance], [row] in zip(asked, *peer.search(queries, 1), strict=True):
        name = names[row] if row < len(names) else f"filler {row}"
        answer = store.identify(probe)
        expected = name if 1 - distance / peer.d >= answer.threshold else None
        agreed += answer.user == expected
        found += expected is not None
    ours, theirs = side_by_side(
        lambda: store.identify(probes[0]), lambda: exact(probes[0]), rounds=21
    )
    note = f"{agreed:,} of {len(asked):,} decisions the same ({found:,} name a user)"
    yield Row(f"identify among {peer.ntotal:,}", ours, "faiss", theirs, goal=5, note=note)


def run(data):
    faiss.omp_set_num_threads(1)
    key, model = Key.generate(), data / "models/campplus.onnx"
    with (
        tempfile.TemporaryDirectory() as folder,
        VoiceStore.create(Path(folder, "small.db"), key=key, model=model, threads=1) as small,
        VoiceStore.create(Path(folder, "large.db"), key=key, model=model, threads=1) as large,
    ):
        analysis = analyse_corpus(small.model, data / "speech/read-test")
        names, voices = list(analysis.voices), list(analysis.voices.values())
        probes = [probe for *_, probe in analysis.probes if probe and len(probe.vectors) == 1]
        peer = faiss.IndexBinaryFlat(large.binariser.bits)
        for store in (small, large):
            store.enroll_many(analysis.voices)
        peer.add(
            np.array([large.binariser.reference(v.vectors).bits for v in voices]).view(np.uint8)
        )
        fill(small, voices, 100)
        fill(large, voices, USERS, peer)
        yield from search_rows(large, names, voices, probes, peer)

        clips = sorted((data / "speech/read-test" / names[0]).iterdir())[:10]
        numbers, fillers = count(), {each: count(len(voices)) for each in (small, large)}
        jobs = {
            "verify an analysed probe": lambda store: store.verify(names[0], probes[0]),
            "verify a 4 s file": lambda store: store.verify(names[0], clips[0]),
            "enroll an analysed voice": lambda store: store.enroll(str(next(numbers)), voices[0]),
            "enroll ten 4 s files": lambda store: store.enroll(str(next(numbers)), clips),
            "delete a user": lambda store: store.delete(f"filler {next(fillers[store])}"),
        }
        for work, job in jobs.items():
            ours, base = side_by_side(lambda j=job: j(large), lambda j=job: j(small), rounds=9)
            yield Row(f"{work}, {USERS:,} users", ours, "the same with 100 users", base)
