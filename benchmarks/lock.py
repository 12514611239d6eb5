"""Decoding a lock against embedding the clip, and locking files against the bare cipher."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from benchmarks.timing import Row, side_by_side
from voxseal import Key
from voxseal.audio.channels import read_speech
from voxseal.cpu import single_threaded
from voxseal.evaluation.corpus import read_corpus
from voxseal.lock import PasswordCost, lock_file, unlock_file
from voxseal.models.catalog import load_model
from voxseal.protect.passwords import stretch
from voxseal.protect.schemes.commitment import FuzzyCommitment, design_code, opening_cosine
from voxseal.recognition.embedder import Embedder


def run(data: Path) -> Iterator[Row]:
    clips = read_corpus(data / "speech/read-test").clips
    own = [clip.audio() for clip in clips if clip.speaker == clips[0].speaker][:6]
    models = {"gmm": load_model("gmm"), "campplus": load_model(data / "models/campplus.onnx")}
    with single_threaded():
        for name, model in models.items():
            yield _decoding(name, model, own)
    (stretching,) = side_by_side(lambda: stretch("a password", bytes(16), PasswordCost()), rounds=3)
    yield Row("Lock: Argon2id of one password", stretching)
    for mebibytes in (1, 256):
        yield from _files(models["campplus"], own, mebibytes)


def _decoding(name, model, clips):
    speech, probe = read_speech(clips[0]), Embedder(model).probe(clips[0])
    frozen = design_code(opening_cosine(model.prior))
    # Another seed never opens, which is the slow case: every candidate's key is tried.
    made = FuzzyCommitment(frozen, model.dimension, bytes(32)).encode(probe.vectors, bytes(32))
    ours, embedding = side_by_side(
        lambda: FuzzyCommitment(frozen, model.dimension, os.urandom(32)).open(probe.vectors, made),
        lambda: model.embed(speech),
        rounds=25,
    )
    work = f"Lock: project, decode and check {len(frozen):,} bits ({name})"
    return Row(work, ours, "embedding the clip", embedding)


def _files(model, clips, mebibytes):
    voice, probe = Embedder(model).voice(clips), Embedder(model).probe(clips[0])
    options = {"key": Key.generate(), "overwrite": True}
    with tempfile.TemporaryDirectory() as folder:
        plain, locked, out = (Path(folder, name) for name in ("plain", "locked", "out"))
        plain.write_bytes(os.urandom(mebibytes << 20))

        def bare_cipher():
            with out.open("wb") as file:
                file.write(AESGCM(bytes(32)).encrypt(bytes(12), plain.read_bytes(), None))
                file.flush()
                os.fsync(file.fileno())

        locking, unlocking, bare = side_by_side(
            lambda: lock_file(plain, voice, locked, model=model, **options),
            lambda: unlock_file(locked, probe, out, **options),
            bare_cipher,
            rounds=3,
        )
    peer, note = "AES-GCM of the whole file in memory", "key file; audio already analysed"
    yield Row(f"Lock {mebibytes} MiB and prove that it opens", locking, peer, bare, note=note)
    yield Row(f"Unlock {mebibytes} MiB", unlocking, peer, bare, note=note)
