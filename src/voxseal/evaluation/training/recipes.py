"""What to train: the paper's model, i-vectors, or the best that voxseal knows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

from voxseal.audio.cepstra import FrontEnd
from voxseal.errors import SettingError
from voxseal.models.mixture import check_relevance
from voxseal.models.trained import MAX_COMPONENTS, MAX_RANK

Variation: TypeAlias = Literal["total", "within", "between"]


@dataclass(frozen=True, kw_only=True)
class BranchRecipe:
    """How to train one `voxseal.models.trained.Branch`."""

    front_end: FrontEnd
    components: int = 128
    softening: float = 1.0
    """Below 1, each frame is shared among more components, which steadies short recordings."""

    rank: int | None = None
    """The length of an i-vector, or None for supervectors."""

    relevance: float = 4.0
    levelled: bool = False
    back_end: tuple[tuple[Variation, int], ...] = ()
    """For each step, the variation to whiten and the most directions of it."""

    weight: float = 1.0
    wideband: bool = False

    def __post_init__(self) -> None:
        _check_count("components", self.components, MAX_COMPONENTS)
        check_relevance(self.relevance)
        if self.rank is not None:
            _check_count("The rank", self.rank, MAX_RANK)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    branches: tuple[BranchRecipe, ...]
    code: Mapping[str, Any]
    """The binariser that the model's calibration will name."""

    augment: bool = True
    """Whether to train on a degraded copy of each segment too."""

    iterations: int = 10
    """Of EM, on the full-sized UBM and on the i-vector loadings."""

    def __post_init__(self) -> None:
        _check_count("iterations", self.iterations, 1000)

    def changed(
        self,
        *,
        components: int | None = None,
        relevance: float | None = None,
        rank: int | None = None,
        iterations: int | None = None,
        augment: bool | None = None,
    ) -> Self:
        """A copy with the settings given. `components` is that of the largest branch."""
        ivectors = any(branch.rank for branch in self.branches)
        if (relevance if ivectors else rank) is not None:
            raise SettingError("The relevance is for supervectors, and the rank for i-vectors.")
        largest = max(branch.components for branch in self.branches)
        if components is not None:
            _check_count("components", components, MAX_COMPONENTS)
        branches = tuple(
            replace(
                branch,
                components=-(-branch.components * (components or largest) // largest),
                **_given(relevance=relevance, rank=rank),
            )
            for branch in self.branches
        )
        return replace(self, branches=branches, **_given(iterations=iterations, augment=augment))


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _check_count(name: str, value: int, most: int) -> None:
    if not (isinstance(value, int) and 1 <= value <= most):
        raise SettingError(f"{name} must be a whole number from 1 to {most:,}, not {value}.")


_WIDE = FrontEnd(
    cepstra=30, bands=48, derivatives=1, knee_hz=4000, energy=False, mean_share=0.5, warping=False
)
_LOW = replace(
    _WIDE, cepstra=16, bands=32, derivatives=2, low_hz=50, high_hz=3700, knee_hz=1500, exponent=0.1
)
_HIGH = replace(_WIDE, cepstra=20, bands=32, low_hz=2500, knee_hz=40_000)
_BAND = BranchRecipe(
    front_end=_WIDE,
    softening=0.6,
    relevance=2.0,
    levelled=True,
    back_end=(("within", 150), ("between", 60)),
    wideband=True,
)

RECIPES = {
    "gmm": Recipe(
        branches=(
            _BAND,
            replace(_BAND, front_end=_LOW, weight=0.6, wideband=False),
            replace(_BAND, front_end=_HIGH, components=40, weight=0.4),
        ),
        code={"name": "projection", "bits": 16_384},
    ),
    "paper": Recipe(
        branches=(BranchRecipe(front_end=FrontEnd()),),
        code={"name": "mba", "k": 2, "ell": 1.33, "v": 0.5},
        augment=False,
    ),
    "ivector": Recipe(
        branches=(
            BranchRecipe(
                front_end=_WIDE,
                components=64,
                softening=0.6,
                rank=200,
                back_end=(("total", MAX_RANK), ("within", MAX_RANK)),
            ),
        ),
        code={"name": "projection", "bits": 2048},
        iterations=6,
    ),
}


def named_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise SettingError(f"There is no recipe {name!r}. Choose one of: {', '.join(RECIPES)}.")
    return RECIPES[name]
