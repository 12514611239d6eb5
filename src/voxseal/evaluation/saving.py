"""Saving the vectors of an evaluation. They are unprotected biometric data."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from voxseal.arrays import Floats
from voxseal.errors import SettingError
from voxseal.evaluation.analysis import Outcome, VectorSource
from voxseal.evaluation.corpus import Clip, Corpus
from voxseal.evaluation.plan import Reference
from voxseal.evaluation.vectors import SAVED_VERSION
from voxseal.files import PathLike, atomic_write, expand_home
from voxseal.models.base import SpeakerModel
from voxseal.recognition.embeddings import Band, Probe, Voice

Embedding = TypeVar("Embedding", Voice, Probe)


class _Spool:
    """Rows on their way into an archive, which must know their number first."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._count = file, 0

    def append(self, rows: Floats) -> int:
        """Return the position of the first."""
        self._file.write(rows.astype("<f4").tobytes())
        self._count += len(rows)
        return self._count - len(rows)

    def add_to(self, archive: zipfile.ZipFile, name: str, dimension: int) -> None:
        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
            header = {"descr": "<f4", "fortran_order": False, "shape": (self._count, dimension)}
            np.lib.format.write_array_header_1_0(member, header)
            self._file.seek(0)
            shutil.copyfileobj(self._file, member)


class _Recorder:
    """An embedder that also appends what it yields to a file."""

    def __init__(self, embedder: VectorSource, vectors: _Spool, narrowed: _Spool) -> None:
        self._embedder, self._vectors, self._narrowed = embedder, vectors, narrowed
        self.labels: list[tuple[str, str, str, str]] = []
        self.rows: list[tuple[Any, ...]] = []

    def voices(self, references: Sequence[Reference]) -> Iterator[Outcome[Voice]]:
        named = ((reference.name, reference.clips[0]) for reference in references)
        return self._record("enroll", named, self._embedder.voices(references))

    def probes(self, clips: Sequence[Clip]) -> Iterator[Outcome[Probe]]:
        return self._record("probe", ((c.name, c) for c in clips), self._embedder.probes(clips))

    def background(self, clips: Sequence[Clip]) -> Iterator[Outcome[Probe]]:
        return self._record("train", ((c.name, c) for c in clips), self._embedder.background(clips))

    def _record(
        self, role: str, named: Iterable[tuple[str, Clip]], outcomes: Iterable[Outcome[Embedding]]
    ) -> Iterator[Outcome[Embedding]]:
        for (name, clip), outcome in zip(named, outcomes, strict=True):
            start, seconds, band, narrowed = len(self.labels), 0.0, Band.WIDE, None
            if value := outcome.value:
                self._vectors.append(value.vectors)
                self.labels += [(clip.speaker, clip.session, role, name)] * len(value.vectors)
                seconds, band = value.seconds, value.band
                if value.narrowed is not None:
                    narrowed = self._narrowed.append(value.narrowed)
            failures = [astuple(failure) for failure in outcome.failures]
            self.rows.append(
                (role, name, start, len(self.labels), seconds, failures, band, narrowed)
            )
            yield outcome


@contextmanager
def vector_writer(
    path: PathLike, embedder: VectorSource, model: SpeakerModel, corpus: Corpus, *, overwrite: bool
) -> Iterator[VectorSource]:
    """Yield `embedder`, and write all that it embeds in the block to an `.npz` file."""
    if Path(path).suffix.lower() != ".npz":
        raise SettingError(f"Vectors are saved with their labels, so {path} must end in .npz.")
    with (
        atomic_write(path, overwrite=overwrite, private=True) as file,
        tempfile.TemporaryFile(dir=expand_home(path).resolve().parent) as vectors,
        tempfile.TemporaryFile(dir=expand_home(path).resolve().parent) as narrowed,
    ):
        spools = {"vectors": _Spool(vectors), "narrowed": _Spool(narrowed)}
        recorder = _Recorder(embedder, **spools)
        yield recorder
        details = {
            "version": SAVED_VERSION,
            "model": model.name,
            "fingerprint": model.fingerprint.tolist(),
            "clips": [(c.name, c.speaker, c.session, c.role) for c in corpus.clips],
            "pairs": corpus.pairs,
            "notes": corpus.notes,
            "rows": recorder.rows,
        }
        names = ("speakers", "sessions", "roles", "names")
        labels: Any = dict(zip(names, zip(*recorder.labels, strict=True), strict=True))
        np.savez_compressed(file, voxseal=json.dumps(details), **labels)
        with zipfile.ZipFile(file, "a") as archive:
            for name, spool in spools.items():
                spool.add_to(archive, name, model.dimension)
