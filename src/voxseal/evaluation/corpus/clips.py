"""What every corpus reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from voxseal.audio.decode import decode
from voxseal.audio.recording import Audio, RawFormat, as_raw

Role: TypeAlias = Literal["train", "enroll", "probe", "noise", ""]

ROLE_NAMES: dict[str, Role] = {
    **dict.fromkeys(("train", "training", "background"), "train"),
    **dict.fromkeys(("enroll", "enrol", "enrolment", "enrollment", "reference"), "enroll"),
    **dict.fromkeys(("probe", "test", "verify"), "probe"),
    "noise": "noise",
}


@dataclass(frozen=True, slots=True)
class Clip:
    """One recording of one speaker. `session` and `role` are empty where the corpus has none."""

    path: Path
    speaker: str
    session: str = ""
    role: Role = ""
    span: tuple[float, float] | None = None
    """Start and end in seconds, if the clip is only a part of its file."""

    raw: RawFormat | None = None
    """How to read the file if it has no header."""

    @property
    def name(self) -> str:
        return f"{self.path}[{self.span[0]}:{self.span[1]}]" if self.span else str(self.path)

    def audio(self) -> Audio:
        """Decode the clip. Use this and not `path`, which may hold other speakers too."""
        if self.span:
            from voxseal.audio.excerpt import decode_excerpt  # PyAV is slow to import.

            return decode_excerpt(self.path, *self.span, name=self.name, raw=self.raw)
        return decode(as_raw(self.path, self.raw))


class Pair(NamedTuple):
    """A listed trial, between two positions in the corpus's clips."""

    reference: int
    probe: int
    genuine: bool


@dataclass(frozen=True)
class Corpus:
    clips: Sequence[Clip]
    pairs: Sequence[Pair] = ()
    """The only trials to make. Without any, every probe meets every speaker."""

    notes: tuple[str, ...] = ()
    """How it was read, in sentences for the user."""

    @property
    def speakers(self) -> set[str]:
        return {clip.speaker for clip in self.clips}
