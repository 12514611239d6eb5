"""The real split store under audit, with its key holder in this process. It needs the extra."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from voxseal.arrays import Flags, Floats, Integers
from voxseal.binary.template import Template
from voxseal.evaluation.audit.database import Stolen
from voxseal.evaluation.audit.inversion import invert
from voxseal.evaluation.audit.sealed import SealedStore
from voxseal.keyholder.address import TOKEN_PREFIX
from voxseal.keyholder.allowance import Limits
from voxseal.keyholder.holder import KeyHolder
from voxseal.models.base import SpeakerModel
from voxseal.protect.keys import Key
from voxseal.protect.schemes.commitment import bits_of
from voxseal.protect.schemes.split.pads import MODULUS, EncryptedTemplate, PrivateKeys, pad
from voxseal.recognition.embeddings import Voice
from voxseal.store.record import normal_name
from voxseal.store.voicestore import VoiceStore

_NO_LIMITS = Limits(answer_burst=1e12, work_per_second=1e12)
_UNUSED_URL, _UNUSED_TOKEN = "http://localhost", f"{TOKEN_PREFIX}{'0' * 8}-{'0' * 64}"


class LocalKeyHolder(KeyHolder):
    """One with no limits, which is its own `Transport`."""

    def __init__(self, key: Key) -> None:
        super().__init__(lambda: key, _NO_LIMITS)

    def send(self, body: bytes) -> tuple[int, bytes]:
        return self.respond("audit", body)

    def close(self) -> None:
        pass

    def serve(self, store: VoiceStore) -> VoiceStore:
        """`store` again, split if it was not, and under this key holder's newest key."""
        split = VoiceStore(store.vault, threads=store.threads, connect=lambda _: self)
        split.attach_keyholder(_UNUSED_URL, token=_UNUSED_TOKEN)
        return split


@dataclass(frozen=True, eq=False)
class SplitStore(SealedStore):
    """For a thief with the serving machine. `key` is the store's, which holds the projection."""

    scheme: ClassVar[str] = "split store, serving side"
    attack: ClassVar[str] = "read the padded bits, with the store's key"
    stranger_share: ClassVar[float] = 1 / 8

    holder_key: Key = field(default_factory=Key.generate)

    @classmethod
    def enrol(cls, model: SpeakerModel, voices: Mapping[str, Voice]) -> Self:
        with (sealed := super().enrol(model, voices))._open() as store:
            return sealed._copy_of(store)

    def rotated(self) -> Self:
        """Both keys are replaced. The thief's old copy is tried while its key still answers."""
        new = Key.generate()
        with replace(self, holder_key=new + self.holder_key)._open() as store:
            store.rotate_key(Key.generate())
            return replace(self._copy_of(store), holder_key=new)

    def steal(self, *, with_key: bool) -> list[Stolen]:
        if not with_key:
            return super().steal(with_key=False)
        return [
            Stolen(bits, vector=vector)
            for bits, vector in self._as_bits([each.bits.values for each in self._encrypted()])
        ]

    def templates(self) -> list[tuple[Flags, Floats]]:
        """What the two sides would have together."""
        return self._as_bits([(e.bits.values - self._pad(e)) % MODULUS for e in self._encrypted()])

    def accepts_bits(self, templates: Sequence[Flags]) -> list[bool]:
        def accepted(store: VoiceStore, at: int) -> bool:
            comparer, newest = store.comparers.present(), store.newest()
            with store.vault.read() as transaction:
                profile = transaction.get(normal_name(self.names[at])).profile
                decider = comparer.decider(transaction, newest)
            band, bits = min(profile), Template.from_bits(templates[at]).to_bytes()
            threshold = newest.matcher.typical_threshold(band, transaction.state.fmr)
            return decider.reaches(band, bits, profile[band], threshold)

        return self._ask(accepted)

    def _encrypted(self) -> list[EncryptedTemplate]:
        with self._open() as store, store.vault.read() as transaction:
            profiles = [transaction.get(normal_name(name)).profile for name in self.names]
        return [EncryptedTemplate.from_bytes(each[min(each)].templates[0]) for each in profiles]

    def _pad(self, template: EncryptedTemplate) -> Integers:
        return pad(PrivateKeys(self.holder_key).unwrap(template.seed, "seed"), 0, template.size)

    def _as_bits(self, numbers: Sequence[np.ndarray]) -> list[tuple[Flags, Floats]]:
        """Each number read as 1 or -1, which is right wherever no pad hides it."""
        with self._open() as store:
            every = [(each > 0) & (each < MODULUS // 2) for each in numbers]
            return [(bits, invert(store.binariser, bits, self.model.dimension)) for bits in every]

    @contextmanager
    def _open(self) -> Iterator[VoiceStore]:
        with super()._open() as store:
            yield LocalKeyHolder(self.holder_key).serve(store)


@dataclass(frozen=True, eq=False)
class SplitStoreKeyHolder(SplitStore):
    """For a thief with the key holder, who has kept every seed that it was shown but no score."""

    scheme: ClassVar[str] = "split store, key holder at rest"
    attack: ClassVar[str] = "read the pads, with the key holder's key"
    caveat: ClassVar[str] = (
        "This is only what that machine stores. A thief on a running key holder can accept "
        "anybody, and with about 50 login attempts of their own rebuilds the voices of the "
        "cohort, which is up to 256 users. That attack is not run here, so guard a running key "
        "holder as you would a sealed store."
    )
    same_store_as: ClassVar[str] = SplitStore.scheme

    def steal(self, *, with_key: bool) -> list[Stolen]:
        if not with_key:
            return [Stolen(bits_of(each.seed)) for each in self._encrypted()]
        pads = self._as_bits([self._pad(each) for each in self._encrypted()])
        return [Stolen(bits, vector=vector) for bits, vector in pads]
