"""The whole of training: read, fit each branch, calibrate."""

from dataclasses import dataclass, replace
from functools import partial

from voxseal.cpu import single_threaded
from voxseal.errors import CorpusError
from voxseal.evaluation.corpus import read_corpus
from voxseal.evaluation.corpus.analysis import analyse_corpus
from voxseal.evaluation.corpus.clips import Corpus
from voxseal.evaluation.corpus.plan import plan_trials
from voxseal.evaluation.corpus.reading import ClipReader, Failure
from voxseal.evaluation.training.calibrating import (
    GOOD_SPEAKERS,
    analyse_held_out,
    calibration_speakers,
    first_calibration,
)
from voxseal.evaluation.training.fitting import fit_branch
from voxseal.evaluation.training.material import (
    Block,
    Tally,
    in_blocks,
    prepare,
    read_groups,
    training_clips,
)
from voxseal.evaluation.training.passes import Counted, Passes, StageProgress, spooled
from voxseal.evaluation.training.recipes import BranchRecipe, Recipe, named_recipe
from voxseal.evaluation.workers import Workers, local_workers
from voxseal.files import PathLike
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

    Args:
        corpus: Its clips whose role is train are used, or else all of its speech.
        recipe: A `Recipe`, or the name of one in `RECIPES`.
        calibration: A corpus of other speakers.
        channel: The speaker's channel in every recording of `corpus`, counting from 1.
        workers: From `open_workers`. They do not change the result. By default all cores.
        progress: Called with the name of a stage, its steps done and their total.

    Returns:
        The calibrated model, with notes and the clips that could not be used.

    Raises:
        CorpusError: A corpus is unreadable, has no speech, or too few speakers to calibrate on.
        SettingError: There is no such recipe.
        FileError: The temporary folder is full.
    """
    recipe = named_recipe(recipe) if isinstance(recipe, str) else recipe
    clips = training_clips(_read(corpus))
    other = None if calibration is None else _calibration_corpus(calibration)
    passes = Passes(workers or local_workers(), progress)
    tally, notes = Tally(), list[str]()
    groups = read_groups(clips, ClipReader(channel=channel), passes, tally)
    with single_threaded(), spooled(in_blocks(groups)) as speech:
        if not tally.segments:
            cause = f" The first failure: {tally.failures[0].reason}" if tally.failures else ""
            raise CorpusError(f"None of the {len(clips):,} clips has speech to train on.{cause}")
        chosen, spare = (frozenset[str](), False) if other else calibration_speakers(tally)
        model = _fit(recipe, speech, chosen if spare else frozenset(), passes, tally, notes)
        if other:
            stage = passes.stage("Calibrating")
            analysis = analyse_corpus(model, other, workers=passes.workers, progress=stage)
        else:
            analysis = analyse_held_out(model, speech, chosen, passes)
        model = replace(model, prior=first_calibration(model, recipe.code, analysis))
    notes += _calibration_notes(model, list(analysis.voices))
    failures = tally.failures + analysis.failures
    return Training(
        model, len(tally.segments), tally.seconds, len(analysis.voices), failures, notes
    )


def _read(corpus: Corpus | PathLike) -> Corpus:
    return corpus if isinstance(corpus, Corpus) else read_corpus(corpus)


def _calibration_corpus(source: Corpus | PathLike) -> Corpus:
    """Refuse now what would otherwise be refused after all the training."""
    corpus = replace(_read(source), pairs=())
    enrolled = len(plan_trials(corpus).enrollees)
    if enrolled < 3:
        raise CorpusError(f"The calibration corpus needs 3 speakers to enrol, not {enrolled}.")
    return corpus


def _fit(
    recipe: Recipe,
    speech: Counted[Block],
    held_out: frozenset[str],
    passes: Passes,
    tally: Tally,
    notes: list[str],
) -> TrainedModel:
    augmented = partial(prepare, augment=recipe.augment, without=held_out)
    branches = []
    with spooled(tally.count_frames(passes.map("Preparing", augmented, speech))) as prepared:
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
                    replace(passes, prefix=prefix),
                    frames=frames,
                    iterations=recipe.iterations,
                )
            )
    digests = frozenset(speaker_digest(each) for each in tally.segments if each not in held_out)
    exact = TrainedModel(name="trained", branches=tuple(branches), speaker_digests=digests)
    # The file rounds its matrices, and the calibration must describe the model in the file.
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


def _calibration_notes(model: TrainedModel, speakers: list[str]) -> list[str]:
    remedy = "Run `voxseal calibrate` on 40 or more other people before you rely on its FMR."
    if seen := sum(map(model.trained_on, speakers)):
        return [f"The calibration used {seen} speakers that the model was trained on. {remedy}"]
    if len(speakers) < GOOD_SPEAKERS:
        return [f"The calibration used only {len(speakers)} speakers. {remedy}"]
    return []
