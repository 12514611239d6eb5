"""Products of clear queries with padded templates, of which only the key holder learns the values.

A ciphertext's 4,096 slots are divided into cells, one for each pair of a query and a template. The
serving side multiplies slot by slot, and adds a random number to every slot. With the ciphertext
goes an offset for each cell, which cancels the sum of those numbers. The key holder sums each cell
and its offset. That needs no rotations and no evaluation keys.

All lattice arithmetic is Microsoft SEAL's, through TenSEAL.
"""

import operator
import os
import secrets
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from tenseal import sealapi as seal

from voxseal.arrays import Integers
from voxseal.errors import DamagedError, FileError
from voxseal.protect.keys import KEY_BYTES
from voxseal.protect.schemes.split.pads import MODULUS, pad

SLOTS = 4096
LARGEST_PRODUCT = MODULUS // 2
_MOST_COLUMNS, _MOST_BLOCK_NUMBERS = 256, 2**19
_MOST_ANSWER_BYTES = 70_000

# In bits: the prime that an answer keeps, the one that is dropped from it, and SEAL's special one.
# SEAL allows 109 in all for 128-bit security at this degree, and checks that.
_PRIMES = [27, 53, 20]


@dataclass(frozen=True)
class Layout:
    """How `templates` of `length` numbers, and `queries` as long, are laid out in slots."""

    queries: int
    templates: int
    length: int

    @cached_property
    def columns(self) -> int:
        """The templates in one block."""
        return min(self.templates, _MOST_COLUMNS, _MOST_BLOCK_NUMBERS // self.length)

    @cached_property
    def rows(self) -> int:
        """The queries in one answer: as many as fit whole. So pads do not depend on `queries`."""
        return max(1, SLOTS // (self.columns * self.length))

    @cached_property
    def width(self) -> int:
        """The slots in a cell."""
        return SLOTS // (self.rows * self.columns)

    @property
    def chunks(self) -> int:
        """The ciphertexts that hold one block's pads."""
        return -(-self.length // self.width)

    @property
    def blocks(self) -> list[slice]:
        return [slice(at, at + self.columns) for at in range(0, self.templates, self.columns)]

    @property
    def groups(self) -> list[slice]:
        return [slice(at, at + self.rows) for at in range(0, self.queries, self.rows)]

    @property
    def answers(self) -> int:
        """The ciphertexts that hold all products: for each block, one for each group."""
        return len(self.blocks) * len(self.groups)

    def template_slots(self, templates: Integers) -> Iterator[list[int]]:
        """Each chunk's slots, with every one of a block's `templates` down its column."""
        for chunk in self._chunked(templates, self.columns):
            yield chunk.ravel().tolist() * self.rows

    def query_slots(self, queries: Integers) -> Iterator[list[int]]:
        """Each chunk's slots, with every one of a group's `queries` along its row."""
        for chunk in self._chunked(queries, self.rows):
            yield reduce(operator.iadd, (row * self.columns for row in chunk.tolist()))

    def _chunked(self, vectors: Integers, count: int) -> Integers:
        """Shape (chunks, count, width), filled with zeros."""
        whole = np.zeros((count, self.chunks * self.width), np.int64)
        whole[: len(vectors), : self.length] = vectors % MODULUS
        return whole.reshape(count, self.chunks, self.width).swapaxes(0, 1)

    def fits(self, answer: "Answer") -> bool:
        return (
            len(answer.ciphertext) <= _MOST_ANSWER_BYTES
            and len(answer.offsets) == 2 * self.rows * self.columns
        )

    def sums(self, slots: Integers) -> Integers:
        """Of each cell. Shape (rows, columns)."""
        cells = slots[: self.rows * self.columns * self.width]
        return np.asarray(cells.reshape(self.rows, self.columns, -1).sum(axis=2))


class Answer(NamedTuple):
    """One group's products with one block. Its slots and its offsets each look uniform."""

    ciphertext: bytes
    offsets: bytes
    """16 bits for each cell."""


class SecretKey:
    """The key holder's BFV key. It is made in memory, and never leaves it."""

    def __init__(self) -> None:
        generator, public = seal.KeyGenerator(_context()), seal.PublicKey()
        generator.create_public_key(public)
        self.public_key = _saved(public)
        self._encryptor = seal.Encryptor(_context(), generator.secret_key())
        self._decryptor = seal.Decryptor(_context(), generator.secret_key())

    def encrypt_pads(self, layout: Layout, pads: Sequence[Integers]) -> list[bytes]:
        """Those of one block."""
        chunks = layout.template_slots(np.array(pads))
        return [_saved(self._encryptor.encrypt_symmetric(_encoded(each))) for each in chunks]

    def decrypt_products(self, layout: Layout, answers: Sequence[Answer]) -> Integers:
        """Shape (queries, templates)."""
        products = np.empty((layout.queries, layout.templates), np.int64)
        places = product(layout.blocks, layout.groups)
        for (block, group), answer in zip(places, answers, strict=True):
            rows, columns = products[group, block].shape
            sums = layout.sums(self.decrypt(answer.ciphertext))
            sums += np.frombuffer(answer.offsets, "<u2").reshape(sums.shape)
            products[group, block] = sums[:rows, :columns]
        return (products + LARGEST_PRODUCT) % MODULUS - LARGEST_PRODUCT

    def decrypt(self, ciphertext: bytes) -> Integers:
        """Its slots."""
        plain = seal.Plaintext()
        _checked(lambda: self._decryptor.decrypt(_loaded(seal.Ciphertext(), ciphertext), plain))
        return np.array(_encoder().decode_uint64(plain), np.int64)


class PublicKey:
    """The serving side's."""

    def __init__(self, data: bytes) -> None:
        self._encryptor = seal.Encryptor(_context(), _loaded(seal.PublicKey(), data))
        self._evaluator = seal.Evaluator(_context())
        # By process, since a blinding that a forked child used again would hide nothing.
        self._blindings: dict[int, list[tuple[Integers, Any]]] = defaultdict(list)

    def prepare(self, answers: int) -> None:
        """Do the part of that many `answers` that does not depend on their queries."""
        spare = self._blindings[os.getpid()]
        for _ in range(answers - len(spare)):
            spare.append(self._blinding())

    def load_pads(self, chunks: Sequence[bytes]) -> list[Any]:
        """One block's, in the form in which they multiply fastest."""
        loaded = [_loaded(seal.Ciphertext(), each) for each in chunks]
        for each in loaded:
            self._evaluator.transform_to_ntt_inplace(each)
        return loaded

    def encrypt_products(
        self, layout: Layout, queries: Integers, padded: Integers, pads: Sequence[Any]
    ) -> Answer:
        """One answer: q·(t + r) − q·r, for some `queries` and one block's `padded` templates."""
        try:
            blinding, answer = self._blindings[os.getpid()].pop()
        except IndexError:
            blinding, answer = self._blinding()
        offsets = -layout.sums(blinding)
        offsets[: len(queries), : len(padded)] += queries @ padded.T
        evaluator, terms = self._evaluator, []
        for slots, chunk in zip(layout.query_slots(-queries), pads, strict=True):
            if any(slots):  # SEAL refuses to multiply by zero.
                evaluator.transform_to_ntt_inplace(plain := _encoded(slots), chunk.parms_id())
                evaluator.multiply_plain(chunk, plain, term := seal.Ciphertext())
                terms.append(term)
        if terms:
            for term in terms[1:]:
                evaluator.add_inplace(terms[0], term)
            evaluator.transform_from_ntt_inplace(terms[0])
            evaluator.add_inplace(answer, terms[0])
        # The noise is about 2^24 and depends on the queries. This divides it by 2^53, and rounds.
        evaluator.mod_switch_to_next_inplace(answer)
        return Answer(_saved(answer), (offsets % MODULUS).astype("<u2").tobytes())

    def _blinding(self) -> tuple[Integers, Any]:
        """Freshly encrypted, since it must also hide how the rest of an answer was made."""
        slots = pad(secrets.token_bytes(KEY_BYTES), 0, SLOTS)
        self._encryptor.encrypt(_encoded(slots.tolist()), encrypted := seal.Ciphertext())
        return slots, encrypted


@cache
def _context() -> Any:
    parameters = seal.EncryptionParameters(seal.SCHEME_TYPE.BFV)
    parameters.set_poly_modulus_degree(SLOTS)
    parameters.set_coeff_modulus(seal.CoeffModulus.Create(SLOTS, _PRIMES))
    parameters.set_plain_modulus(MODULUS)
    return seal.SEALContext(parameters, True, seal.SEC_LEVEL_TYPE.TC128)


@cache
def _encoder() -> Any:
    return seal.BatchEncoder(_context())


def _encoded(slots: list[int]) -> Any:
    """Any further slots are zero."""
    _encoder().encode(slots, plain := seal.Plaintext())
    return plain


def _saved(public: Any) -> bytes:
    with _scratch_file() as path:
        public.save(str(path))
        return path.read_bytes()


def _loaded(empty: Any, data: bytes) -> Any:
    with _scratch_file() as path:
        path.write_bytes(data)
        _checked(lambda: empty.load(_context(), str(path)))
    return empty


@contextmanager
def _scratch_file() -> Iterator[Path]:
    """These bindings read and write only files. Nothing secret passes through one."""
    try:
        with ExitStack() as stack:
            # A file in memory is quicker, and needs no folder. Not every build of Python has one.
            if sys.platform == "linux" and hasattr(os, "memfd_create"):
                stack.callback(os.close, descriptor := os.memfd_create("voxseal"))
                yield Path(f"/proc/self/fd/{descriptor}")
            else:
                yield Path(stack.enter_context(TemporaryDirectory(prefix="voxseal-")), "scratch")
    except (OSError, RuntimeError) as error:
        raise FileError(f"A split store cannot write a temporary file: {error}.") from None


def _checked(step: Callable[[], None]) -> None:
    try:
        step()
    except (ValueError, RuntimeError, IndexError, MemoryError) as error:
        raise DamagedError(f"A ciphertext is malformed: {error}.") from None
