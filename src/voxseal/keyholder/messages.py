"""What the two sides send each other, as MessagePack. None of it holds a name or a template."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from voxseal.protect.schemes.split.pads import WRAPPED_BYTES
from voxseal.protect.schemes.split.products import LARGEST_PRODUCT, Answer, Layout
from voxseal.recognition.cohort import COHORT_USERS
from voxseal.recognition.judging import Conditions
from voxseal.recognition.profiles import MAX_TEMPLATES

MOST_BYTES = 32_000_000
MOST_USERS = 2000
"""Among whom one question may search."""

MOST_CHUNKS = 200
"""Ciphertexts of pads in one reply."""

_MOST_TEMPLATES = MAX_TEMPLATES * MOST_USERS

Kind: TypeAlias = Literal["verify", "identify", "enroll"]
Wrapped: TypeAlias = Annotated[bytes, Meta(min_length=WRAPPED_BYTES, max_length=WRAPPED_BYTES)]
Session: TypeAlias = Annotated[bytes, Meta(max_length=16)]
Length: TypeAlias = Annotated[int, Meta(ge=1, le=LARGEST_PRODUCT)]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]
Spreads: TypeAlias = Annotated[float, Meta(ge=-100, le=100)]


class Message(Struct, frozen=True, forbid_unknown_fields=True, tag=True):
    pass


class Shape(Message, frozen=True):
    queries: Annotated[int, Meta(ge=1, le=4000)]
    templates: Annotated[int, Meta(ge=1, le=_MOST_TEMPLATES)]
    length: Length

    @property
    def layout(self) -> Layout:
        return Layout(self.queries, self.templates, self.length)


class Greeting(Message, frozen=True):
    """Asks for the key under which new seeds are to be wrapped."""


class Welcome(Message, frozen=True):
    public_key: Annotated[bytes, Meta(min_length=32, max_length=32)]


class Block(Message, frozen=True):
    shape: Shape
    start: Annotated[int, Meta(ge=0, le=LARGEST_PRODUCT)]
    seeds: Annotated[tuple[Wrapped, ...], Meta(min_length=1, max_length=COHORT_USERS)]


class PadsWanted(Message, frozen=True):
    session: Session
    """Whose public key the caller has already."""

    blocks: Annotated[list[Block], Meta(max_length=MOST_CHUNKS)]


class Pads(Message, frozen=True):
    session: Session
    public_key: bytes
    blocks: list[list[bytes]]


class Scores(Message, frozen=True):
    """Encrypted and blinded products, and what makes scores of them."""

    shape: Shape
    answers: Annotated[list[Answer], Meta(max_length=900)]
    scales: Annotated[list[Annotated[float, Meta(ge=1, le=1e9)]], Meta(max_length=_MOST_TEMPLATES)]
    sketched: bool


class Tail(Message, frozen=True):
    """The fields of a `Calibration` that a threshold needs."""

    centre: Share
    spread: Annotated[float, Meta(ge=1e-6, le=1)]
    own_cosine: Annotated[float, Meta(gt=0, le=1)]
    median: Spreads
    margin: Spreads
    caution: Spreads
    settled_users: Annotated[int, Meta(ge=2, le=1_000_000)]


class User(Message, frozen=True):
    templates: Annotated[int, Meta(ge=1, le=MAX_TEMPLATES)]
    cohesion: Share
    person: Annotated[int, Meta(ge=-1, lt=COHORT_USERS)]
    """Who they are in the cohort, or -1."""


class Match(Message, frozen=True):
    """Which of these users, if any, passes furthest over their threshold?"""

    session: Session
    kind: Kind
    fmr: Annotated[float, Meta(ge=1e-30, le=0.5)]
    tail: Tail
    probe: Conditions
    users: Annotated[list[User], Meta(min_length=1, max_length=MOST_USERS)]
    scores: Scores
    stretches: Scores | None
    cohort: Scores | None
    people: Annotated[
        list[Annotated[int, Meta(ge=0, lt=COHORT_USERS)]], Meta(max_length=COHORT_USERS)
    ]
    """Who each member of the cohort is."""


class Reach(Message, frozen=True):
    """Does any of these scores reach that one? An addition asks it, to find a repeat."""

    session: Session
    scores: Scores
    score: Share


class Decision(Message, frozen=True):
    found: int | None


class Renewal(Message, frozen=True):
    """Asks for new pads under the newest key. Each seed comes with the length of its pad."""

    seeds: Annotated[
        list[tuple[Wrapped, Annotated[int, Meta(ge=1, le=2 * LARGEST_PRODUCT)]]],
        Meta(max_length=16),
    ]


class Renewed(Message, frozen=True):
    seeds: list[tuple[Wrapped, bytes]]
    """Each with what to add to its template."""


Question: TypeAlias = Greeting | PadsWanted | Match | Reach | Renewal


class Envelope(Message, frozen=True):
    reply_key: Wrapped | None
    """Seals the reply, and so proves who sent it. Only a first `Greeting` has none."""

    question: Question


class Refusal(Message, frozen=True):
    error: str
    detail: str
    retry_after: Annotated[float, Meta(ge=0, le=1e16)] | None = None
