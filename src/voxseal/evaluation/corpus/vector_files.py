"""Reading and saving files of vectors. They are unprotected biometric data."""

import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import IO, Any, TypeGuard
from zipfile import BadZipFile

import numpy as np

from voxseal.arrays import Floats
from voxseal.errors import CorpusError, SettingError
from voxseal.evaluation.corpus.analysis import VectorSource
from voxseal.evaluation.corpus.clips import Clip, Corpus, Pair, Role
from voxseal.evaluation.corpus.kaldi.archives import read_kaldi_vectors
from voxseal.evaluation.corpus.plan import Enrollee
from voxseal.evaluation.corpus.reading import Failure, Outcome
from voxseal.evaluation.corpus.trial_lists import require_trials
from voxseal.evaluation.corpus.vector_labels import labels_beside, read_labels
from voxseal.evaluation.corpus.vectors import Kind, Rows, Vectors, checked_vectors, texts
from voxseal.files import PathLike, atomic_write, expand_home
from voxseal.models.base import SpeakerModel
from voxseal.recognition.bands import Band
from voxseal.recognition.embeddings import Probe, Voice

_KALDI_SUFFIXES = (".ark", ".scp")
_SUFFIXES = (".npy", ".npz", *_KALDI_SUFFIXES)
_SAVED_VERSION = 1
_ARRAY_NAMES = {
    "vector": ("vectors", "embeddings", "X", "x"),
    "speaker": ("speakers", "labels", "speaker", "y"),
    "session": ("sessions", "session"),
    "role": ("roles", "role"),
    "path": ("names", "utterances", "keys", "paths"),
}


def read_vectors(
    path: PathLike,
    *,
    labels: PathLike | None = None,
    trials: PathLike | None = None,
    enroll: PathLike | None = None,
) -> Vectors:
    """Read an `.npz` that holds its labels, or an `.npy`, `.ark` or `.scp` with `labels`.

    Args:
        path: The vectors, with one recording per row.
        labels: A speaker on each line, a CSV, an `utt2spk` or an `.npy`. By default the `.csv` or
            `.txt` of the same name, or the `utt2spk` beside it.
        trials: A list of the only trials to make. With it, the vectors need names and no speakers.
        enroll: Another file of vectors, which holds that list's references.

    Returns:
        What `evaluate` and `reproduce` take in place of a corpus.

    Raises:
        CorpusError: A file is unreadable or damaged, or the labels are missing or do not fit.
        SettingError: `enroll` has no trial list.
    """
    require_trials(trials, enroll)
    vectors = labelled_vectors(path, labels, names_suffice=bool(trials))
    if not trials:
        return vectors
    enrolment = labelled_vectors(enroll, None, names_suffice=True) if enroll else None
    return vectors.with_trials(expand_home(trials), enrolment)


def names_vector_file(spec: object) -> TypeGuard[PathLike]:
    return isinstance(spec, str | os.PathLike) and Path(spec).suffix.lower() in _SUFFIXES


def labelled_vectors(given: PathLike, labels: PathLike | None, *, names_suffice: bool) -> Vectors:
    """With `names_suffice`, each vector that has a name and no speaker is a speaker of its own."""
    arrays = _load(path := expand_home(given))
    found: dict[str, Any] = {
        kind: next((arrays[name] for name in names if name in arrays), None)
        for kind, names in _ARRAY_NAMES.items()
    }
    if (vectors := found.pop("vector")) is None:
        raise CorpusError(f"{path} has no array called vectors; it has {', '.join(arrays)}.")
    if "voxseal" in arrays and labels is None:
        return _saved(checked_vectors(vectors), arrays, path)
    names = None if found["path"] is None else texts(found["path"], "name", len(vectors))
    if labels is None and found["speaker"] is None:
        labels = labels_beside(path)
    if labels is not None:
        file = expand_home(labels)
        is_array = file.suffix.lower() == ".npy"
        found = {"speaker": _load(file)["vectors"]} if is_array else read_labels(file, names)
        names = names or found.get("path")
    speakers = names if found["speaker"] is None and names_suffice else found["speaker"]
    if speakers is None:
        raise CorpusError(
            f"{path} has no labels. Give --labels FILE, with the speaker of each row on a line."
        )
    if names is None and names_suffice and len(np.unique(speakers)) == len(vectors):
        names = speakers  # Labels that all differ can only be the recordings' names.
    sessions, roles = found.get("session"), found.get("role")
    return Vectors.from_arrays(vectors, speakers, sessions=sessions, roles=roles, names=names)


def _load(path: Path) -> dict[str, Any]:
    if path.suffix.lower() in _KALDI_SUFFIXES:
        return dict(zip(("names", "vectors"), read_kaldi_vectors(path), strict=True))
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"vectors": loaded}
        with loaded:
            return dict(loaded)
    except OSError as error:
        raise CorpusError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, EOFError, BadZipFile) as error:
        raise CorpusError(
            f"{path} is not a NumPy file of plain arrays. Pickled objects could run code, so "
            "save text labels with np.asarray(labels, dtype=str)."
        ) from error


def _saved(array: Floats, arrays: dict[str, Any], path: Path) -> Vectors:
    """Restore what `vector_writer` kept, so that an evaluation repeats exactly."""
    try:
        saved = json.loads(str(arrays["voxseal"]))
        if saved["version"] != _SAVED_VERSION:
            raise CorpusError(f"{path} was saved by another version of voxseal. Save it again.")
        utterances = saved.get("utterances") or [""] * len(saved["clips"])
        clips = [
            Clip(Path(name), speaker, session, role, utterance=utterance)
            for (name, speaker, session, role), utterance in zip(
                saved["clips"], utterances, strict=True
            )
        ]
        pairs = [Pair(*pair) for pair in saved["pairs"]]
        rows = {(role, name): _rows(*rest) for role, name, *rest in saved["rows"]}
        corpus = Corpus(clips, pairs, tuple(saved["notes"]), saved.get("enrolments", {}))
        vectors = Vectors(
            corpus, array, rows, saved["model"], np.array(saved["fingerprint"], np.float32)
        )
    except (KeyError, TypeError, ValueError) as error:
        raise CorpusError(f"The voxseal entry of {path} is damaged. Save it again.") from error
    if max((each.stop for each in rows.values()), default=0) != len(array):
        raise CorpusError(f"Rows of {path} were added or removed. Drop its voxseal entry too.")
    if not np.allclose(np.vecdot(array, array), 1, atol=1e-3):
        return replace(vectors, made_by=None)
    fitting = {name: each for name, each in arrays.items() if each.shape[1:] == array.shape[1:]}
    return replace(vectors, narrowed=fitting.get("narrowed"), stretches=fitting.get("stretches"))


def _rows(
    start: int,
    stop: int,
    seconds: float,
    failures: list[Any],
    band: int,
    narrowed: int | list[list[int]] | None,
    stretches: Sequence[list[int]] = (),
) -> Rows:
    """The first release had no stretches, and one narrower band, whose start it saved alone."""
    pairs = [[Band.NARROW, narrowed]] if isinstance(narrowed, int) else narrowed or []
    starts, failed = {Band(b): at for b, at in pairs}, tuple(Failure(*each) for each in failures)
    spans = {Band(b): slice(at, at + count) for b, at, count in stretches}
    return Rows(start, stop, seconds, failed, Band(band), starts, spans)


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


@dataclass
class _Recorder:
    """A source that also appends what it yields to a file."""

    source: VectorSource
    vectors: _Spool
    narrowed: _Spool
    stretches: _Spool
    labels: list[tuple[str, str, str, str]] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)

    def voices(self, enrollees: Sequence[Enrollee]) -> Iterator[Outcome[Voice]]:
        named = ((each.name, each.clips[0]) for each in enrollees)
        return self._record("enroll", named, self.source.voices(enrollees))

    def probes(self, clips: Sequence[Clip], role: Role = "probe") -> Iterator[Outcome[Probe]]:
        return self._record(role, ((c.name, c) for c in clips), self.source.probes(clips, role))

    def _record(
        self, role: Role, named: Iterable[tuple[str, Clip]], outcomes: Iterable[Outcome[Kind]]
    ) -> Iterator[Outcome[Kind]]:
        for (name, clip), outcome in zip(named, outcomes, strict=True):
            start, seconds, band, narrowed = len(self.labels), 0.0, Band.WIDE, []
            spans = []
            if value := outcome.value:
                self.vectors.append(value.vectors)
                self.labels += [(clip.speaker, clip.session, role, name)] * len(value.vectors)
                seconds, band = value.seconds, value.band
                narrowed = [(b, self.narrowed.append(rows)) for b, rows in value.narrowed.items()]
                spans = [(b, self.stretches.append(s), len(s)) for b, s in value.stretches.items()]
            failures = [astuple(failure) for failure in outcome.failures]
            self.rows.append(
                (role, name, start, len(self.labels), seconds, failures, band, narrowed, spans)
            )
            yield outcome


@contextmanager
def vector_writer(
    path: PathLike, source: VectorSource, model: SpeakerModel, corpus: Corpus, *, overwrite: bool
) -> Iterator[VectorSource]:
    """Yield `source`, and write all that it gives in the block to an `.npz` file."""
    if Path(path).suffix.lower() != ".npz":
        raise SettingError(f"Vectors are saved with their labels, so {path} must end in .npz.")
    with (
        atomic_write(path, overwrite=overwrite, private=True) as file,
        tempfile.TemporaryFile(dir=expand_home(path).resolve().parent) as vectors,
        tempfile.TemporaryFile(dir=expand_home(path).resolve().parent) as narrowed,
        tempfile.TemporaryFile(dir=expand_home(path).resolve().parent) as stretches,
    ):
        recorder = _Recorder(source, _Spool(vectors), _Spool(narrowed), _Spool(stretches))
        yield recorder
        details = {
            "version": _SAVED_VERSION,
            "model": model.name,
            "fingerprint": model.fingerprint.tolist(),
            "clips": [(c.name, c.speaker, c.session, c.role) for c in corpus.clips],
            "utterances": [clip.utterance for clip in corpus.clips],
            "pairs": corpus.pairs,
            "enrolments": corpus.enrolments,
            "notes": corpus.notes,
            "rows": recorder.rows,
        }
        names = ("speakers", "sessions", "roles", "names")
        labels: Any = dict(zip(names, zip(*recorder.labels, strict=True), strict=True))
        np.savez_compressed(file, voxseal=json.dumps(details), **labels)
        with zipfile.ZipFile(file, "a") as archive:
            recorder.vectors.add_to(archive, "vectors", model.dimension)
            recorder.narrowed.add_to(archive, "narrowed", model.dimension)
            recorder.stretches.add_to(archive, "stretches", model.dimension)
