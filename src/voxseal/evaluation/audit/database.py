"""What the audit needs of a scheme. One that lives outside the package can be audited too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

from voxseal.arrays import Flags, Floats
from voxseal.models.base import SpeakerModel
from voxseal.recognition.embeddings import Voice


@dataclass(frozen=True, eq=False)
class Stolen:
    """All that a thief gets from one record."""

    bits: Flags = field(repr=False)
    mask: Flags | None = field(default=None, repr=False)

    vector: Floats | None = field(default=None, repr=False)
    """The voice vector, if it can be rebuilt from this record."""

    frozen: Flags | None = field(default=None, repr=False)
    """The polar code that `bits` begins with a noisy word of, if there is one."""


class Database(Protocol):
    """Some people enrolled under one scheme and one key.

    It is a dataclass, so that its `records` or `key` can be replaced by another's. Every
    sequence has one item per person, in the order of the voices that were enrolled.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    scheme: ClassVar[str]

    @classmethod
    def enrol(cls, model: SpeakerModel, voices: Mapping[str, Voice]) -> Self:
        """A new database with a fresh key."""

    @property
    def records(self) -> Sequence[object]: ...

    @property
    def key(self) -> object: ...

    def rotated(self) -> Self:
        """The same people under a fresh key."""

    def steal(self, *, with_key: bool) -> list[Stolen]: ...

    def templates(self) -> list[tuple[Flags, Floats]]:
        """The bits behind each record, as if they had leaked, and a vector rebuilt from them."""

    def accepts(self, vectors: Sequence[Floats]) -> list[bool]:
        """Whether each vector, given in place of a recording, passes for its person."""

    def accepts_bits(self, templates: Sequence[Flags]) -> list[bool]:
        """The same for bits given straight to the comparator."""
