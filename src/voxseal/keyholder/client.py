"""The serving side of a question: it fetches encrypted pads, multiplies, and asks."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec import MsgspecError, msgpack

from voxseal.arrays import Integers
from voxseal.errors import DamagedError, KeyHolderError
from voxseal.keyholder import messages
from voxseal.keyholder.address import KeyHolderAddress
from voxseal.keyholder.holder import REPLY_CONTEXT
from voxseal.keyholder.messages import Block, Match, Reach, Scores, Shape
from voxseal.keyholder.transport import Transport
from voxseal.protect.keys import KEY_BYTES
from voxseal.protect.schemes.split.pads import EncryptedTemplate, Padded, wrap
from voxseal.protect.schemes.split.products import PublicKey
from voxseal.protect.sealing import Sealer

_MOST_TRIES, _LONGEST_PAUSE_SECONDS = 6, 20
_KEPT_CHUNKS = 400  # 52 MB
_USUAL_ANSWERS = 3  # In a verification: for the bits, the stretches and the cohort.
_REMEDIES = {
    "wrong_key": (
        "It is the wrong one, or has retired the key. Append its retired-*.key to its "
        "keyholder.key, or restore its folder from a backup."
    ),
    "unauthorized": "Give the store a new one with `voxseal keyholder attach`.",
    "limit": "Its operator can raise the limits of `voxseal keyholder serve`.",
}

Reply = TypeVar("Reply")


class Product(NamedTuple):
    """Each of `queries` times each of `templates`. `scales` and `sketched` are as in `Scores`."""

    queries: Integers
    templates: Sequence[Padded]
    scales: list[float]
    sketched: bool
    recurs: bool = False
    """Whether the same templates will be needed again soon."""

    @property
    def shape(self) -> Shape:
        return Shape(len(self.queries), len(self.templates), self.queries.shape[1])


def _blocks(templates: Sequence[Padded]) -> list[tuple[Sequence[Padded], Block]]:
    shape = Shape(1, len(templates), len(templates[0].values))
    parts = (templates[each] for each in shape.layout.blocks)
    return [(own, Block(shape, own[0].start, tuple([each.seed for each in own]))) for own in parts]


@dataclass
class _Session:
    """One of the key holder's BFV keys, and some pads under it."""

    id: bytes
    key: PublicKey
    pads: dict[Block, list[Any]] = field(default_factory=dict)

    def keep(self, block: Block, pads: list[Any]) -> None:
        full = sum(map(len, self.pads.values())) + len(pads) > _KEPT_CHUNKS
        self.pads = {**({} if full else self.pads), block: pads}  # Other threads read the old one.


class _StaleError(Exception):
    """The key holder has moved on to another BFV key."""


class KeyHolderClient:
    """Threads may share one. Every call may raise `KeyHolderError`."""

    def __init__(self, address: KeyHolderAddress, transport: Transport) -> None:
        self.address, self.transport = address, transport
        self._session: _Session | None = None

    def newest_key(self) -> bytes:
        return self._ask(messages.Greeting(), messages.Welcome).public_key

    def renewed(self, templates: Sequence[EncryptedTemplate]) -> list[EncryptedTemplate]:
        """With fresh pads under the newest key."""
        wanted = messages.Renewal([(each.seed, len(each.values)) for each in templates])
        seeds = self._ask_patiently(wanted).seeds
        return [each.repadded(*new) for each, new in zip(templates, seeds, strict=True)]

    @contextmanager
    def fetching(self, *groups: Sequence[Padded]) -> Iterator[None]:
        """While the block runs, fetch the pads of these templates and prepare for a question."""
        wanted = [(block, True) for each in groups for _, block in _blocks(each)]

        def fetch() -> None:
            with suppress(_StaleError):
                session = self._session or self._fetch(None, [])[0]
                list(self._pads(session, wanted))
                session.key.prepare(_USUAL_ANSWERS)

        pool = ThreadPoolExecutor(1)
        fetched = pool.submit(fetch)
        pool.shutdown(wait=False)
        yield
        fetched.result()

    def decide(
        self,
        products: Sequence[Product | None],
        question: Callable[..., Match | Reach],
    ) -> int | None:
        """Ask `question`, which is made from a session's id and the scores of each product."""
        for _ in range(_MOST_TRIES):
            try:
                session = self._session or self._fetch(None, [])[0]
                scores = self._scores(session, list(filter(None, products)))
                asked = question(session.id, *(each and next(scores) for each in products))
                return self._ask(asked, messages.Decision).found
            except _StaleError:
                if self._session is session:
                    self._session = None
        raise KeyHolderError(
            f"The key holder at {self.address.url} changes its keys faster than it can be asked. "
            "If several share that address, let each store reach only one."
        )

    def _scores(self, session: _Session, products: list[Product]) -> Iterator[Scores]:
        parts = [(each, *block) for each in products for block in _blocks(each.templates)]
        pads, answers = self._pads(session, [(block, each.recurs) for each, _, block in parts]), []
        for (each, templates, _), chunks in zip(parts, pads, strict=True):
            layout, padded = each.shape.layout, np.array([t.values for t in templates], np.int64)
            for group in layout.groups:
                answers.append(
                    session.key.encrypt_products(layout, each.queries[group], padded, chunks)
                )
        for each in products:
            own, answers = answers[: (count := each.shape.layout.answers)], answers[count:]
            yield Scores(each.shape, own, each.scales, each.sketched)

    def _pads(self, session: _Session, wanted: list[tuple[Block, bool]]) -> Iterator[list[Any]]:
        """In order, with as few questions as the limit on a reply allows."""
        kept, fetched = session.pads, {}
        missing = [block for block, _ in wanted if block not in kept]
        for block, recurs in wanted:
            if block not in kept and block not in fetched:
                sizes = np.cumsum([each.shape.layout.chunks for each in missing])
                count = int(np.searchsorted(sizes, messages.MOST_CHUNKS, "right"))
                batch, missing = missing[:count], missing[count:]
                present, replies = self._fetch(session, batch)
                if present is not session:
                    raise _StaleError
                fetched = dict(zip(batch, map(session.key.load_pads, replies), strict=True))
            if block not in kept and recurs:
                session.keep(block, fetched[block])
            yield kept.get(block) or fetched[block]

    def _fetch(
        self, session: _Session | None, blocks: list[Block]
    ) -> tuple[_Session, list[list[bytes]]]:
        reply = self._ask(
            messages.PadsWanted(session.id if session else b"", blocks), messages.Pads
        )
        if not (session and session.id == reply.session):
            latest = self._session
            known = latest if latest and latest.id == reply.session else None
            self._session = session = known or _Session(reply.session, PublicKey(reply.public_key))
        return session, reply.blocks

    def _ask_patiently(self, renewal: messages.Renewal) -> messages.Renewed:
        """A store moves all at once, so one that outruns the limit on work could never move."""
        for _ in range(_MOST_TRIES):
            try:
                return self._ask(renewal, messages.Renewed)
            except KeyHolderError as error:
                if error.retry_after is None:
                    raise
                time.sleep(min(error.retry_after + 1, _LONGEST_PAUSE_SECONDS))
        return self._ask(renewal, messages.Renewed)

    def _ask(self, question: messages.Question, kind: type[Reply]) -> Reply:
        url, public_key = self.address.url, bytes.fromhex(self.address.public_key)
        secret = secrets.token_bytes(KEY_BYTES)
        reply_key = wrap(secret, public_key, "reply") if public_key else None
        status, reply = self.transport.send(msgpack.encode(messages.Envelope(reply_key, question)))
        try:
            if status == 200:
                plain = Sealer(secret).open(reply, REPLY_CONTEXT) if reply_key else reply
                return msgpack.decode(plain, type=kind)
            refusal = msgpack.decode(reply, type=messages.Refusal)
        except (MsgspecError, RecursionError, UnicodeError, DamagedError):
            raise KeyHolderError(
                f"What answers at {url}, with status {status}, is not this store's key holder. "
                "Nothing was decided or changed. Check the address, and any proxy in between."
            ) from None
        if refusal.error == "stale":
            raise _StaleError
        remedy = _REMEDIES.get(refusal.error, "")
        if (wait := refusal.retry_after) is not None:
            remedy = f"Try again in {np.ceil(wait):.0f} s. {remedy}"
        cause = f"{refusal.detail[:300]} {remedy}".strip()
        error = KeyHolderError(f"The key holder at {url} refused. {cause}")
        error.retry_after = wait
        raise error
