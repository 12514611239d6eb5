"""Vectors that were computed before, by voxseal or by any other system."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike

from voxseal.arrays import Floats, unit_length
from voxseal.errors import CorpusError
from voxseal.evaluation.analysis import Failure, Outcome
from voxseal.evaluation.corpus import Clip, Corpus, Pair
from voxseal.evaluation.corpus.manifest import has_header, labels_of, table_rows
from voxseal.evaluation.corpus.text import numbered_lines
from voxseal.evaluation.plan import Reference
from voxseal.files import PathLike
from voxseal.recognition.embeddings import Band, Probe, Voice

SUFFIXES = (".npy", ".npz")
SAVED_VERSION = 1
_ARRAY_NAMES = {
    "vector": ("vectors", "embeddings", "X", "x"),
    "speaker": ("speakers", "labels", "speaker", "y"),
    "session": ("sessions", "session"),
    "role": ("roles", "role"),
}


@dataclass(frozen=True)
class Rows:
    """The rows of one clip or enrolment. There are none if it failed."""

    start: int
    stop: int
    seconds: float = 0.0
    failures: tuple[Failure, ...] = ()
    band: Band = Band.WIDE
    narrowed: int | None = None
    """Where as many rows of the same speech in the narrow band start, if there are any."""


@dataclass(frozen=True, eq=False)
class Vectors:
    """A corpus whose clips are rows of an array."""

    corpus: Corpus
    array: Floats = field(repr=False)
    rows: Mapping[tuple[str, str], Rows] = field(repr=False)
    """By role and name. The role is empty for rows that may take any."""

    made_by: str | None = None
    """The name of the model, if voxseal saved them."""

    fingerprint: Floats = field(default_factory=lambda: np.zeros(0, np.float32), repr=False)
    narrowed: Floats | None = field(default=None, repr=False)

    @classmethod
    def from_arrays(
        cls,
        vectors: ArrayLike,
        speakers: ArrayLike,
        *,
        sessions: ArrayLike | None = None,
        roles: ArrayLike | None = None,
    ) -> Self:
        """One recording per row of `vectors`, of shape (recordings, dimension)."""
        array = _checked(np.asarray(vectors))
        columns = {
            name: _texts(values, name, len(array))
            for name, values in {"speaker": speakers, "session": sessions, "role": roles}.items()
            if values is not None
        }
        clips = []
        for number, cells in enumerate(zip(*columns.values(), strict=True), 1):
            labels = labels_of(dict(zip(columns, cells, strict=True)), f"Row {number}")
            clips.append(Clip(Path(f"row {number}"), *labels))
        rows = {("", clip.name): Rows(at, at + 1) for at, clip in enumerate(clips)}
        return cls(Corpus(clips), array, rows)

    def row_by_row(self) -> "Vectors":
        """Each row as a clip of its own, whatever its role."""
        if ("", self.corpus.clips[0].name) in self.rows:
            return self
        owners = {
            name: clip.speaker for clip in self.corpus.clips for name in (clip.name, clip.speaker)
        }
        spans = ((name, range(rows.start, rows.stop)) for (_, name), rows in self.rows.items())
        return self.from_arrays(self.array, [owners[name] for name, span in spans for _ in span])

    def voices(self, references: Sequence[Reference]) -> Iterator[Outcome[Voice]]:
        for reference in references:
            whole = self.rows.get(("enroll", reference.name))
            parts = [whole] if whole else [self.rows["", clip.name] for clip in reference.clips]
            vectors = np.concatenate([self._vectors(part) for part in parts])
            voice = Voice(vectors, *self._details(parts[0]))
            yield Outcome(voice if len(vectors) else None, parts[0].failures)

    def probes(self, clips: Sequence[Clip], role: str = "probe") -> Iterator[Outcome[Probe]]:
        for clip in clips:
            rows = self.rows.get((role, clip.name)) or self.rows.get(("", clip.name), Rows(0, 0))
            probe = Probe(self._vectors(rows), *self._details(rows))
            yield Outcome(probe if len(probe.vectors) else None, rows.failures)

    def background(self, clips: Sequence[Clip]) -> Iterator[Outcome[Probe]]:
        return self.probes(clips, "train")

    def _details(self, rows: Rows) -> tuple[float, Floats, Band, Floats | None]:
        narrowed = None
        if rows.narrowed is not None and self.narrowed is not None:
            narrowed = self.narrowed[rows.narrowed : rows.narrowed + rows.stop - rows.start]
        return rows.seconds, self.fingerprint, rows.band, narrowed

    def _vectors(self, rows: Rows) -> Floats:
        vectors = self.array[rows.start : rows.stop]
        # Ours have length one already, and scaling them again would change their last digits.
        return np.array(vectors) if self.made_by else unit_length(vectors.astype(float))


def read_vectors(path: PathLike, *, labels: PathLike | None = None) -> Vectors:
    """Read an `.npz` that holds its labels, or an `.npy` with a file of `labels`.

    `labels` is by default the `.csv` or `.txt` of the same name.
    """
    path = Path(path)
    arrays = _load(path)
    found: dict[str, Any] = {
        kind: next((arrays[name] for name in names if name in arrays), None)
        for kind, names in _ARRAY_NAMES.items()
    }
    if (vectors := found.pop("vector")) is None:
        raise CorpusError(f"{path} has no array called vectors; it has {', '.join(arrays)}.")
    if "voxseal" in arrays and labels is None:
        return _saved(_checked(vectors), arrays.get("narrowed"), str(arrays["voxseal"]), path)
    if labels is not None or found["speaker"] is None:
        beside = (path.with_suffix(suffix) for suffix in (".csv", ".txt"))
        labels = labels or next(filter(Path.is_file, beside), None)
        if labels is None:
            raise CorpusError(
                f"{path} has no labels. Give --labels FILE, with the speaker of each row on a line."
            )
        found = defaultdict(lambda: None, _read_labels(Path(labels)))
    return Vectors.from_arrays(
        vectors, found["speaker"], sessions=found["session"], roles=found["role"]
    )


def _load(path: Path) -> dict[str, Any]:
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


def _read_labels(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".npy":
        return {"speaker": _load(path)["vectors"]}
    if has_header(path, required=("speaker",)):
        rows = [row for _, row in table_rows(path, required=("speaker",))]
        return {name: [row[name] for row in rows] for name in (rows[0] if rows else ["speaker"])}
    lines = [line for _, line in numbered_lines(path)]
    return {"speaker": [line.split()[-1] for line in lines] if path.name == "utt2spk" else lines}


def _checked(array: Any) -> Any:
    if array.ndim != 2 or array.dtype.kind not in "fiu" or not array.size:
        raise CorpusError(
            "Vectors must be numbers of shape (recordings, dimension), "
            f"not {array.dtype} of shape {array.shape}."
        )
    for number, row in enumerate(array, 1):
        if not (np.isfinite(row).all() and row.any()):
            raise CorpusError(f"Vector {number} is all zero, or holds NaN or infinity. Remove it.")
    return array


def _texts(values: ArrayLike, kind: str, count: int) -> list[str]:
    array = np.ravel(values)
    if len(array) != count:
        raise CorpusError(f"There are {count:,} vectors but {len(array):,} {kind} labels.")
    if array.dtype.kind == "S":
        array = np.strings.decode(array, "utf-8", "backslashreplace")
    return [str(value).strip() for value in array.tolist()]


def _saved(array: Floats, narrowed: Floats | None, text: str, path: Path) -> Vectors:
    """Restore what `vector_writer` kept, so that an evaluation repeats exactly."""
    try:
        saved = json.loads(text)
        if saved["version"] != SAVED_VERSION:
            raise CorpusError(f"{path} was saved by another version of voxseal. Save it again.")
        clips = [Clip(Path(name), *labels) for name, *labels in saved["clips"]]
        pairs = [Pair(*pair) for pair in saved["pairs"]]
        rows = {
            (role, name): Rows(
                start, stop, seconds, tuple(Failure(*each) for each in failures), Band(band), at
            )
            for role, name, start, stop, seconds, failures, band, at in saved["rows"]
        }
        corpus = Corpus(clips, pairs, tuple(saved["notes"]))
        vectors = Vectors(
            corpus, array, rows, saved["model"], np.array(saved["fingerprint"], np.float32)
        )
    except (KeyError, TypeError, ValueError) as error:
        raise CorpusError(f"The voxseal entry of {path} is damaged. Save it again.") from error
    if max((each.stop for each in rows.values()), default=0) != len(array):
        raise CorpusError(f"Rows of {path} were added or removed. Drop its voxseal entry too.")
    if not np.allclose(np.vecdot(array, array), 1, atol=1e-3):
        return replace(vectors, made_by=None)
    if narrowed is not None and narrowed.shape[1:] == array.shape[1:]:
        return replace(vectors, narrowed=narrowed)
    return vectors
