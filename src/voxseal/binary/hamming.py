"""Comparing templates by their Hamming distance, which needs their bits in the clear."""

from collections.abc import Sequence

import numpy as np

from voxseal.arrays import Doubles, Floats, Words
from voxseal.binary.binariser import Binariser
from voxseal.binary.index import TemplateIndex
from voxseal.binary.projection import RandomProjection
from voxseal.binary.template import packed_distances, stacked
from voxseal.cpu import single_threaded


class HammingScheme:
    """The sealed store's `Scheme`. A score is the share of a template's bits that agree."""

    @single_threaded()
    def __init__(self, binariser: Binariser, dimension: int) -> None:
        self.binariser = binariser
        self.size = binariser.probe(np.linspace(-1, 1, dimension, dtype=np.float32)).size

    @single_threaded()
    def encode(self, vectors: Floats) -> bytes:
        return self.binariser.reference(vectors).to_bytes()

    @single_threaded()
    def record(self, vectors: Floats) -> Words:
        if isinstance(self.binariser, RandomProjection):
            return self.binariser.probe_words(vectors)
        return np.array([self.binariser.probe(vector).bits for vector in vectors])

    def compare(self, query: Words, templates: Sequence[bytes]) -> Doubles:
        if not templates:
            return np.zeros((len(query), 0))
        return 1 - packed_distances(query, *stacked(templates, self.size), self.size)

    def as_query(self, templates: Sequence[bytes]) -> Words:
        return stacked(templates, self.size)[0]

    def index(self, expected: int) -> TemplateIndex:
        return TemplateIndex(self.size, expected=expected)
