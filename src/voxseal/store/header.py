"""The store's own keys, and the state that they authenticate."""

import hmac
import json
import secrets
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from voxseal.keyholder.address import KeyHolderAddress
from voxseal.protect.keys import KEY_BYTES, Key, derive
from voxseal.protect.sealing import Sealer
from voxseal.recognition.bands import Band
from voxseal.recognition.profiles import StoreStatistics

_FORMAT_1_HEAD = struct.Struct("<QdQQ")

BAND_FILTERS = {Band.NARROW: "cut at 4 kHz", Band.TELEPHONE: "cut at 4 kHz, and a line"}
"""By a generation's narrowest band. A filter that changes needs a new name here."""


@dataclass(frozen=True, kw_only=True)
class Generation:
    """All that gives a template its meaning, and the statistics of the users who have it."""

    number: int
    model_digest: bytes = field(repr=False)
    """The SHA-256 of the sealed row that holds the model's name, fingerprint and calibration."""

    seed: bytes = field(repr=False)
    """The projection's secret."""

    band_filters: str = BAND_FILTERS[Band.NARROW]
    scheme: str = "hamming"
    begun: int = 0
    """The store's revision when it began. Every record written since is of it, or a later one."""

    statistics: StoreStatistics = field(default_factory=StoreStatistics)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "model_digest": self.model_digest.hex(),
            "seed": self.seed.hex(),
            "statistics": vars(self.statistics),
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        counted = {name: fields["statistics"].get(name, 0) for name in vars(StoreStatistics())}
        parsed: dict[str, Any] = {"statistics": StoreStatistics(**counted)}
        parsed |= {name: bytes.fromhex(fields[name]) for name in ("model_digest", "seed")}
        return cls(**fields | parsed)


@dataclass(frozen=True)
class State:
    fmr: float
    generations: Mapping[int, Generation]
    """By number, the oldest first."""

    revision: int = 0
    nonce: str = ""
    """New with each revision, since a restored copy can reach the same one with other users."""

    keyholder: KeyHolderAddress | None = None
    """If there is one, the store is split: every template is encrypted for it."""

    @property
    def users(self) -> int:
        return sum(each.statistics.users for each in self.generations.values())

    @property
    def newest(self) -> Generation:
        """The generation of every new template."""
        return self.generations[max(self.generations)]

    @property
    def remaining(self) -> int:
        """How many users have an earlier generation."""
        return self.users - self.newest.statistics.users

    def with_statistics(self, number: int, statistics: StoreStatistics) -> "State":
        changed = replace(self.generations[number], statistics=statistics)
        return replace(self, generations={**self.generations, number: changed})

    def to_bytes(self) -> bytes:
        """Padded, so that its length tells only the number of generations, and of a key holder."""
        generations = [each.to_dict() for each in self.generations.values()]
        fields = vars(self) | {"generations": generations}
        if address := fields.pop("keyholder"):
            fields["keyholder"] = vars(address)
        text = json.dumps(fields, separators=(",", ":"))
        return text.ljust(1024 * len(generations)).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        fields = json.loads(data)
        generations = {each["number"]: Generation.from_dict(each) for each in fields["generations"]}
        address = KeyHolderAddress(**fields["keyholder"]) if "keyholder" in fields else None
        return cls(**fields | {"generations": generations, "keyholder": address})

    @classmethod
    def from_format_1(cls, data: bytes, *, seed: bytes, model_digest: bytes) -> Self:
        revision, fmr, users, narrow_users = _FORMAT_1_HEAD.unpack_from(data)
        statistics = StoreStatistics(users, narrow_users)
        only = Generation(number=1, model_digest=model_digest, seed=seed, statistics=statistics)
        return cls(fmr, {1: only}, revision)


@dataclass(frozen=True, repr=False)
class StoreKeys:
    """The user's key wraps a secret that lasts as long as the store, and one epoch's data key."""

    store_id: bytes
    epoch: int
    key: Key
    secret: bytes
    data_key: bytes

    @classmethod
    def generate(cls, key: Key, *, secret: bytes | None = None) -> Self:
        secret, data_key = secret or secrets.token_bytes(KEY_BYTES), secrets.token_bytes(KEY_BYTES)
        return cls(secrets.token_bytes(16), 1, key.split()[0], secret, data_key)

    def rotated(self, key: Key) -> "StoreKeys":
        data_key = secrets.token_bytes(KEY_BYTES)
        return StoreKeys(self.store_id, self.epoch + 1, key, self.secret, data_key)

    def wrap(self) -> bytes:
        wrapper, context = _wrapper(self.key, self.store_id, self.epoch)
        return wrapper.seal(self.secret + self.data_key, context)

    @classmethod
    def unwrap(cls, key: Key, store_id: bytes, epoch: int, wrapped: bytes) -> Self:
        wrapper, context = _wrapper(key, store_id, epoch)
        plain = wrapper.open(wrapped, context)
        return cls(store_id, epoch, key, plain[:KEY_BYTES], plain[KEY_BYTES:])

    @cached_property
    def data(self) -> Sealer:
        """Seals the records, the state and the tokens' digests."""
        return Sealer(derive(self.data_key, "store records"))

    @cached_property
    def lasting(self) -> Sealer:
        """Seals the models, which are not personal data and are not resealed by a rotation."""
        return Sealer(derive(self.secret, "store model"))

    @property
    def first_seed(self) -> bytes:
        """The first generation's. Later ones are random, so that an old key does not give them."""
        return derive(self.secret, "store code")

    def tag(self, name: str) -> bytes:
        """The keyed hash by which a user's rows are found."""
        return hmac.digest(self._tag_key, name.encode(), "sha256")[:16]

    @cached_property
    def _tag_key(self) -> bytes:
        return derive(self.secret, "store user tags")

    def context(self, kind: bytes, *, since: int = 1) -> bytes:
        """The associated data of one kind of value, whose form dates from the format `since`."""
        return _context(kind, self.store_id, since)

    def record_context(self, record_id: int, tag: bytes) -> bytes:
        return b"%b%d/%b" % (self._record_prefix, record_id, tag)

    def block_context(self, block_id: int) -> bytes:
        return self.context(b"search block", since=2) + b"%d" % block_id

    @cached_property
    def _record_prefix(self) -> bytes:
        return self.context(b"record")


def _context(kind: bytes, store_id: bytes, since: int = 1) -> bytes:
    return b"voxseal store/%d/%b/%b/" % (since, kind, store_id)


def _wrapper(key: Key, store_id: bytes, epoch: int) -> tuple[Sealer, bytes]:
    wrapper = Sealer(key.derive("store key wrapping", salt=store_id))
    return wrapper, _context(b"keys of epoch %d" % epoch, store_id)
