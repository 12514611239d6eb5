"""Choosing binarisers by name, and taking a researcher's own from outside the package."""

import ast
import inspect
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from voxseal.arrays import Floats, unit_length
from voxseal.binary.binariser import BINARISERS, Binariser, keyed_binariser
from voxseal.binary.template import Template
from voxseal.errors import ModelError, SettingError
from voxseal.models.whitening import Whitening, principal_axes

_WHITENED_DIRECTIONS = 256
_WHITENING_FLOOR = 6.0  # In mean variances. Directions that vary much less keep their length.

BinariserSpecs: TypeAlias = str | Iterable[str | Binariser] | Mapping[str, str | Binariser]
"""Binarisers, or text such as `mba,k=3` and `module:Class`. A mapping gives each its name."""


@runtime_checkable
class Fitted(Protocol):
    def fit(self, vectors: Floats, speakers: Sequence[str]) -> object:
        """Learn from background vectors of shape (samples, dimension), once, before any use."""


def soft_whitening(vectors: Floats) -> Whitening:
    """Shrink the directions in which all speech varies most. No labels are needed."""
    mean = vectors.mean(axis=0)
    rows = vectors - mean
    mean_square = float(np.vecdot(rows, rows).sum()) / min(rows.shape)
    if not mean_square > 0:
        raise SettingError("Whitening needs at least two different vectors to learn from.")
    squares, directions = principal_axes(
        lambda basis: rows.T @ (rows @ basis), dimension=len(mean), count=_WHITENED_DIRECTIONS
    )
    kept = np.sqrt(_WHITENING_FLOOR / (squares / mean_square + _WHITENING_FLOOR))
    return Whitening(mean, directions, np.asarray(1 - kept, dtype=np.float32))


class WhitenedProjection:
    """Whitening, then random projection with a mask. The defaults suit the paper's model."""

    def __init__(self, dimension: int, *, bits: int = 9984, v: float = 0.55) -> None:
        self._binariser = keyed_binariser({"name": "projection", "bits": bits, "v": v}, dimension)
        self.whiten: Callable[[Floats], Floats] = _unfitted

    def fit(self, vectors: Floats, speakers: Sequence[str]) -> None:
        self.whiten = soft_whitening(vectors)

    def reference(self, vectors: Floats) -> Template:
        return self._binariser.reference(self.whiten(vectors))

    def probe(self, vector: Floats) -> Template:
        return self._binariser.probe(self.whiten(vector))


def _unfitted(vectors: Floats) -> Floats:
    raise SettingError("Fit a whitened projection before using it.")


def centred(vectors: Floats, centre: Floats | None) -> Floats:
    """Always a new array."""
    return vectors.copy() if centre is None else unit_length(vectors - centre)


class Size(NamedTuple):
    """Of one reference, in bits."""

    bits: int
    mask: int = 0

    @classmethod
    def of(cls, template: Template) -> "Size":
        return cls(template.size, 0 if template.weight == template.size else template.size)


class GuardedBinariser:
    """Hands a binariser its own copy of each vector, less `centre`, and checks what comes back."""

    def __init__(self, name: str, binariser: Binariser, centre: Floats | None) -> None:
        self.name, self._binariser, self._centre = name, binariser, centre
        self.size = Size(0)

    def reference(self, vectors: Floats) -> Template:
        template = self._checked(self._binariser.reference(centred(vectors, self._centre)))
        self.size = Size.of(template)
        # A scheme's templates have one length, but a plug-in may give only some of them a mask.
        return Template.from_bits(*template.unpacked())

    def probe(self, vector: Floats) -> Template:
        return self._checked(self._binariser.probe(centred(vector, self._centre)))

    def _checked(self, template: object) -> Template:
        if not isinstance(template, Template):
            raise SettingError(
                f"The binariser {self.name} returned {type(template).__name__}, not a Template. "
                "Return Template.from_bits(bits) or Template.from_bits(bits, mask)."
            )
        if self.size.bits not in (0, template.size):
            raise SettingError(
                f"The binariser {self.name} gave {self.size.bits} bits and then {template.size}. "
                "Give all templates one size, and mask the bits that should not count."
            )
        self.size = self.size._replace(bits=template.size)
        return template


def named_binarisers(
    specs: BinariserSpecs, dimension: int, *, taken: Iterable[str] = ()
) -> dict[str, Binariser]:
    if isinstance(specs, Mapping):
        named = list(specs.items())
    else:
        listed = [specs] if isinstance(specs, str) else specs
        named = [(spec if isinstance(spec, str) else type(spec).__name__, spec) for spec in listed]
    binarisers: dict[str, Binariser] = {}
    for name, spec in named:
        if name in binarisers or name in taken:
            raise SettingError(f"Two systems are called {name}. Give each once, by one name.")
        binarisers[name] = load_binariser(spec, dimension) if isinstance(spec, str) else spec
        if not all(
            callable(getattr(binarisers[name], each, None)) for each in ("reference", "probe")
        ):
            raise SettingError(f"The binariser {name} needs the methods reference and probe.")
    return binarisers


def load_binariser(spec: str, dimension: int) -> Binariser:
    """Build `NAME[,SETTING=VALUE...]`, where NAME is one of ours or `module:Class`."""
    name, *assignments = (part.strip() for part in spec.split(","))
    settings = dict(_setting(text, spec) for text in assignments)
    if ":" in name:
        return _plug_in(name, settings)
    if name not in (*BINARISERS, "whitened"):
        raise SettingError(
            f"There is no binariser called {name!r}. "
            f"Choose {', '.join(BINARISERS)}, whitened, or your own as module:Class."
        )
    try:
        if name == "whitened":
            return WhitenedProjection(dimension, **settings)
        return keyed_binariser(settings | {"name": name}, dimension)
    except (ModelError, TypeError) as error:
        raise SettingError(f"The settings of {spec} do not fit it. {error}") from error


def _setting(text: str, spec: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise SettingError(f"Write the settings of {spec} as in mba,k=2,ell=1.33.")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def _plug_in(name: str, settings: Mapping[str, Any]) -> Binariser:
    try:
        build = pkgutil.resolve_name(name)
        inspect.signature(build).bind(**settings)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise SettingError(f"Cannot load the binariser {name}: {error}.") from error
    binariser: Binariser = build(**settings)
    return binariser
