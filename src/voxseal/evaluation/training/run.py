"""The whole of training: read, fit each branch, calibrate."""

from dataclasses import dataclass, replace
from functools import partial

from voxseal.cpu import single_threaded
from voxseal.errors import CorpusError, SettingError
from voxseal.evaluation.analysis import ClipReader, Failure, analyse_corpus
from voxseal.evaluation.corpus import Corpus, read_corpus
from voxseal.evaluation.plan import plan_trials
from voxseal.evaluation.training import material
from voxseal.evaluation.training.fitting import fit_branch
from voxseal.evaluation.training.passes import Counted, Passes, StageProgress
from voxseal.evaluation.training.priors import (
    GOOD_SPEAKERS,
    calibration_speakers,
    prior_from_pieces,
    trained_prior,
)
from voxseal.evaluation.training.recipes import RECIPES, BranchRecipe, Recipe
from voxseal.evaluation.training.spool import spooled
from voxseal.evaluation.workers import Workers, local_workers
from voxseal.files import PathLike
from voxseal.models.calibration import Calibration
from voxseal.models.trained import TrainedModel, load_trained, speaker_digest

_FEWEST_FRAMES_PER_COMPONENT = 20
_FEWEST_FRAMES_PER_RANK = 600


@dataclass(frozen=True)
class Training:
    model: TrainedModel
    """Calibrated and ready for a store. `model.archive` is the content of its file."""

    speakers: int
    seconds: float
    """The speakers and the speech that were read, including any held out for calibration."""

    calibration_speakers: int
    failures: list[Failure]
    notes: list[str]


def train(
    corpus: Corpus | PathLike,
    recipe: Recipe | str = "gmm",
    *,
    calibration: Corpus | PathLike | None = None,
    channel: int | None = None,
    workers: Workers | None = None,
    progress: StageProgress | None = None,
) -> Training:
    """Train a model, and calibrate it on `calibration` or on speakers held out of `corpus`.

    The result does not depend on the workers.
    """
    recipe = named_recipe(recipe) if isinstance(recipe, str) else recipe
    clips = material.training_clips(_read(corpus))
    other = None if calibration is None else _calibration_corpus(calibration)
    passes = Passes(workers or local_workers(), progress)
    tally, notes = material.Tally(), list[str]()
    groups = material.read_groups(clips, ClipReader(channel=channel), passes, tally)
    with single_threaded(), spooled(material.in_blocks(groups)) as speech:
        if not tally.pieces:
            cause = f" The first failure: {tally.failures[0].reason}" if tally.failures else ""
            raise CorpusError(f"None of the {len(clips):,} clips has speech to train on.{cause}")
        try:
            chosen, spare = (
                (frozenset[str](), False) if other else calibration_speakers(tally.pieces)
            )
        except CorpusError as error:
            unusable = f" {len(tally.failures):,} clips were unusable." if tally.failures else ""
            raise CorpusError(f"{error}{unusable}") from error
        model = _fit(recipe, speech, chosen if spare else frozenset(), passes, tally, notes)
        if other:
            prior, chosen = _prior_from_corpus(model, recipe, other, passes, tally)
        else:
            prior = prior_from_pieces(model, recipe.code, speech, chosen, passes)
    notes += _calibration_notes(model, chosen)
    return Training(
        replace(model, prior=prior),
        len(tally.pieces),
        tally.seconds,
        len(chosen),
        tally.failures,
        notes,
    )


def named_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise SettingError(f"There is no recipe {name!r}. Choose one of: {', '.join(RECIPES)}.")
    return RECIPES[name]


def _read(corpus: Corpus | PathLike) -> Corpus:
    return corpus if isinstance(corpus, Corpus) else read_corpus(corpus)


def _calibration_corpus(source: Corpus | PathLike) -> Corpus:
    """Refuse now what would otherwise be refused after all the training."""
    corpus = replace(_read(source), pairs=())
    enrolled = len(plan_trials(corpus).references)
    if enrolled < 3:
        raise CorpusError(f"The calibration corpus needs 3 speakers to enrol, not {enrolled}.")
    return corpus


def _fit(
    recipe: Recipe,
    speech: Counted[material.Block],
    held_out: frozenset[str],
    passes: Passes,
    tally: material.Tally,
    notes: list[str],
) -> TrainedModel:
    prepare = partial(material.prepare, augment=recipe.augment, without=held_out)
    branches = []
    with spooled(tally.count_frames(passes.map("Preparing", prepare, speech))) as prepared:
        for number, wanted in enumerate(recipe.branches, 1):
            if wanted.wideband and tally.wideband_frames < tally.frames / 10:
                notes.append(f"The speech is narrowband, so wideband branch {number} is left out.")
                continue
            frames = tally.wideband_frames if wanted.wideband else tally.frames
            prefix = f"Branch {number} of {len(recipe.branches)}: " * (len(recipe.branches) > 1)
            branches.append(
                fit_branch(
                    _affordable(wanted, frames, notes),
                    prepared,
                    passes.within(prefix),
                    frames=frames,
                    iterations=recipe.iterations,
                )
            )
    digests = frozenset(speaker_digest(each) for each in tally.pieces if each not in held_out)
    exact = TrainedModel(name="trained", branches=tuple(branches), speaker_digests=digests)
    # The file rounds its matrices, and the prior must describe the model that is in the file.
    return load_trained(exact.archive, name=exact.name)


def _affordable(wanted: BranchRecipe, frames: int, notes: list[str]) -> BranchRecipe:
    """Shrink a branch that has more parameters than the speech can set."""
    components = min(wanted.components, max(1, frames // _FEWEST_FRAMES_PER_COMPONENT))
    if components < wanted.components:
        notes.append(f"The speech supports {components} components, not {wanted.components}.")
    rank = wanted.rank and min(wanted.rank, max(2, frames // _FEWEST_FRAMES_PER_RANK))
    if rank != wanted.rank:
        notes.append(f"The speech supports a rank of {rank}, not {wanted.rank}.")
    return replace(wanted, components=components, rank=rank)


def _prior_from_corpus(
    model: TrainedModel, recipe: Recipe, corpus: Corpus, passes: Passes, tally: material.Tally
) -> tuple[Calibration, frozenset[str]]:
    progress = passes.progress and partial(passes.progress, "Calibrating")
    analysis = analyse_corpus(model, corpus, workers=passes.workers, progress=progress)
    tally.failures += analysis.failures
    probes = [(speaker, probe) for speaker, _, probe in analysis.probes if probe]
    return trained_prior(model, recipe.code, analysis.voices, probes), frozenset(analysis.voices)


def _calibration_notes(model: TrainedModel, speakers: frozenset[str]) -> list[str]:
    remedy = "Run `voxseal calibrate` on 40 or more other people before you rely on its FMR."
    if seen := sum(map(model.trained_on, speakers)):
        return [f"The prior comes from {seen} speakers that the model was trained on. {remedy}"]
    if len(speakers) < GOOD_SPEAKERS:
        return [f"The prior comes from only {len(speakers)} speakers. {remedy}"]
    return []
