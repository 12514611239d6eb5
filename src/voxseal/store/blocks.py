"""A second, sealed copy of the templates, in blocks from which a large store's index loads quickly.

A block covers 64 record ids and one band of speech. It has one template for each user, so that
its length tells nothing of their bands or additions. A user who has more is read from their record.
Each write makes the blocks that it touches afresh from the records, which alone decide anything.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, bindparam, delete, insert, select

from voxseal.errors import DamagedError
from voxseal.recognition.bands import Band, common_bands
from voxseal.store import salvage
from voxseal.store.header import StoreKeys
from voxseal.store.record import bands_in, generation_in, templates_in
from voxseal.store.schema import search_blocks

IDS_PER_BLOCK = 64
_BLOCKS_AT_ONCE = 16  # Their bits stay in the processor's cache.

# A block is its slots, which are as wide as its longest template, and then that width.
_HEAD = np.dtype(
    [("id", "<i8"), ("generation", "<u4"), ("length", "<u4"), ("band", "u1"), ("count", "u1")]
)
_WIDTH = struct.Struct("<I")

_IS_IN_BLOCK = search_blocks.c.id.between(bindparam("first"), bindparam("last"))
_READ = select(search_blocks).where(_IS_IN_BLOCK)
_CLEAR = delete(search_blocks).where(_IS_IN_BLOCK)
_OF_BAND = select(search_blocks).where(search_blocks.c.id % len(Band) == bindparam("band"))


class Templates(NamedTuple):
    """Of one generation and band. An id comes once for each of its record's templates."""

    generation: int
    band: Band
    ids: list[int]
    templates: list[bytes]


@cache
def compared_in(heard_in: Band, counts: bytes) -> Band:
    """Which of a user's bands meets speech of a band, given their templates in each."""
    return common_bands(list(Band)[heard_in:], [band for band in Band if counts[band]])[1]


def write(
    connection: Connection, keys: StoreKeys, block: int, records: Sequence[tuple[int, bytes]]
) -> None:
    """Replace a block in each band, given the ids and plain bytes of all its records."""
    connection.execute(_CLEAR, _rows_of(block))
    if records:
        rows = [
            {"id": row, "sealed": keys.data.seal(_packed(records, band), keys.block_context(row))}
            for row, band in enumerate(Band, len(Band) * block)
        ]
        connection.execute(insert(search_blocks), rows)


def is_whole(connection: Connection, keys: StoreKeys, block: int) -> bool:
    """Whether all that there is of a block opens."""
    rows = salvage.readable(connection, _READ, **_rows_of(block))
    with suppress(DamagedError):
        for row in rows or ():
            _opened(keys, row)
        return rows is not None
    return False


def read(
    connection: Connection, keys: StoreKeys, heard_in: Band
) -> Iterator[tuple[list[Templates], list[int]]]:
    """In parts: the templates that meet speech of a band, and the ids of users who have several.

    Raises `DamagedError` if a block does not open. The caller must notice any that are missing.
    """
    rows = salvage.Scan(connection, _OF_BAND, band=int(heard_in))
    for part in salvage.in_pages((_opened(keys, row) for row in rows), _BLOCKS_AT_ONCE):
        for width, alike in groupby(part, lambda plain: plain[-_WIDTH.size :]):
            joined = b"".join(memoryview(plain)[: -_WIDTH.size] for plain in alike)
            slots = np.frombuffer(joined, _slot(*_WIDTH.unpack(width)))
            heads = slots["head"]
            yield list(_lone_templates(slots)), heads["id"][heads["count"] > 1].tolist()


def _lone_templates(slots: np.ndarray) -> Iterator[Templates]:
    heads = slots["head"]
    kinds, lone = heads["generation"] * len(Band) + heads["band"], heads["count"] == 1
    for kind in np.unique(kinds[lone]).tolist():
        generation, band = divmod(kind, len(Band))
        chosen = lone & (kinds == kind)
        length = heads["length"][chosen.argmax()]
        templates = slots["bits"][:, :length].view(f"V{length}")[chosen, 0].tolist()
        yield Templates(generation, Band(band), heads["id"][chosen].tolist(), templates)


def _packed(records: Iterable[tuple[int, bytes]], heard_in: Band) -> bytes:
    heads, firsts = [], []
    for record_id, plain in records:
        band = compared_in(heard_in, bands_in(plain))
        first, *added = templates_in(plain, band)
        heads.append((record_id, generation_in(plain), len(first), band, 1 + len(added)))
        firsts.append(first)
    width = max(map(len, firsts))
    slots = np.zeros(len(heads), _slot(width))
    slots["head"], slots["bits"] = heads, np.array(firsts, f"S{width}")[:, None].view(np.uint8)
    return slots.tobytes() + _WIDTH.pack(width)


def _slot(width: int) -> np.dtype[Any]:
    return np.dtype([("head", _HEAD), ("bits", "u1", (width,))])


def _rows_of(block: int) -> dict[str, int]:
    return {"first": len(Band) * block, "last": len(Band) * (block + 1) - 1}


def _opened(keys: StoreKeys, row: salvage.AnyRow) -> bytes:
    return keys.data.open(row[1], keys.block_context(row[0]))
