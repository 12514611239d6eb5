"""All that recognition asks of a way to protect templates.

Verification, identification and the learning of thresholds compare through this alone, and hold a
template only as opaque bytes. A scheme whose templates are encrypted therefore needs no other path.
"""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

from voxseal.arrays import Doubles, Floats

Query: TypeAlias = Any
"""A scheme's own form of a probe's vectors."""


class Index(Protocol):
    """Templates under integer labels, for search. A label may have several."""

    def add(self, labels: Sequence[int], templates: Sequence[bytes]) -> None: ...

    def remove(self, labels: Sequence[int]) -> None:
        """Labels that are not held are passed over."""

    def nearest(self, probes: Query, count: int) -> list[int]:
        """The labels of the `count` templates with the best mean score, the best first."""


class Scheme(Protocol):
    """The encoder, recorder and comparator of ISO/IEC 24745."""

    def encode(self, vectors: Floats) -> bytes:
        """The template of an enrolment's vectors. All of a scheme's have one length."""

    def record(self, vectors: Floats) -> Query:
        """A probe's vectors, of shape (segments, dimension), ready to be compared."""

    def compare(self, query: Query, templates: Sequence[bytes]) -> Doubles:
        """Each vector's score against each template. Shape (segments, templates)."""

    def index(self, expected: int) -> Index:
        """An empty index, for about `expected` templates."""
