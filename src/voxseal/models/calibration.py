"""What has been measured about a model, and with that what its scores mean."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from voxseal.errors import ModelError


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """How a model's vectors become bits, and how those bits score on a reference population.

    `voxseal calibrate` measures the fields down to `median`. The others were tuned for
    `campplus` and `gmm` on the tuning corpora, and a model's calibration may replace them.
    """

    code: Mapping[str, Any]
    """The binariser's name and settings, as `keyed_binariser` takes them."""

    centre: float
    spread: float
    """The upper tail of impostors' scores is that of a normal with this mean and deviation."""

    one_voice: float
    """Two groups of an enrolment's segments that agree less than this are different people."""

    stranger_cosine: float
    own_cosine: float
    """The cosine that 0.1% of strangers reach, and a speaker's own typical one. For the lock."""

    whitening: str | None = field(default=None, repr=False)
    """An `AffineMap` as text, through which vectors pass before they become bits."""

    narrow: Mapping[str, Any] | None = None
    telephone: Mapping[str, Any] | None = field(default=None, repr=False)
    """The fields that differ in those bands. Without the second there is no telephone band."""

    median: float = 0.0
    """Of impostors' scores, in spreads above `centre`."""

    margin: float = 0.0
    """In spreads: what a lone user's threshold allows for strangers who share their room."""

    caution: float = 0.71
    settled_users: int = 20
    """A lone user must reach `caution` of their own cohesion. That fades by this many users."""

    disagreement: float = 2.35
    """Real enrolments mix days and moods, so they may disagree this many times a corpus's own."""

    clear_cosine: float = 0.5
    """With an `own_cosine` this high, a second of speech says something about its speaker."""

    repeat: float = 0.85
    """An addition this far from a user's cohesion towards a score of one is a copy."""

    surely_alias: float = 0.9
    likely_alias: float = 0.6
    alias_gap: float = 0.4
    """When two users are one person, by a closeness of 0 for strangers and 1 for one voice."""

    lock_caution: float = 0.43
    """A lock has no users to learn from, so it must allow for strangers who share a room and a
    language. It gives up this share of the gap from `stranger_cosine` to `own_cosine`."""

    def to_dict(self) -> dict[str, Any]:
        """Without the defaults, which are part of the format: changing one needs a new format."""
        values = {each: getattr(self, each.name) for each in fields(self)}
        return {each.name: value for each, value in values.items() if value != each.default}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        try:
            # Format 1 may hold the aim of a threshold that was learnt in another way.
            return cls(**{name: value for name, value in values.items() if name != "aim"})
        except (TypeError, AttributeError) as error:
            raise ModelError(
                "The model's calibration is unreadable. Calibrate it again."
            ) from error
