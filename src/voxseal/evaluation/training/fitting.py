"""Fitting one branch of a model. Every step is a sum over blocks, which workers compute."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from voxseal.arrays import Doubles, Floats
from voxseal.evaluation.training.material import Block
from voxseal.evaluation.training.passes import Counted, Passes, batches, spooled
from voxseal.evaluation.training.recipes import BranchRecipe, Variation
from voxseal.models.ivector import IVectors, centre
from voxseal.models.mixture import Mixture, Statistics, maximise, soften, split
from voxseal.models.supervector import Supervectors
from voxseal.models.trained import Branch
from voxseal.models.whitening import Whitening, principal_axes, shrinkage_to_narrowest

_FRAMES_PER_COMPONENT = 4000  # More than this no longer changes a UBM.
_GROWING_FRAMES_PER_COMPONENT = 1000
_GROWING_ITERATIONS = 4
_FRAMES_PER_TASK = 16_000
_SAMPLES_PER_DIRECTION = 4

BlockVectors: TypeAlias = list[Floats]
"""A block's vectors: for each group, an array of shape (segments, dimension)."""


def fit_branch(
    recipe: BranchRecipe, speech: Counted[Block], passes: Passes, *, frames: int, iterations: int
) -> Branch:
    """Train a branch on `speech`, of which about `frames` frames suit it."""
    step = max(1, frames // (_FRAMES_PER_COMPONENT * recipe.components))
    sampled = passes.map("Features", partial(_sample_frames, recipe, step), speech)
    with spooled(in_tasks(sampled)) as features:
        ubm = fit_ubm(features, passes, components=recipe.components, iterations=iterations)
    ubm = soften(ubm, recipe.softening)
    branch = Branch(
        front_end=recipe.front_end,
        extractor=Supervectors(ubm, recipe.relevance, recipe.levelled),
        weight=recipe.weight,
        wideband=recipe.wideband,
    )
    if recipe.rank:
        centred = passes.map("Statistics", partial(_centred_statistics, branch), speech)
        with spooled(block for block in centred if len(block)) as statistics:
            extractor = IVectors.random(ubm, recipe.rank)
            for number in range(1, iterations + 1):
                stage = f"i-vectors, pass {number} of {iterations}"
                extractor = extractor.maximise(passes.total(stage, extractor.moments, statistics))
        branch = replace(branch, extractor=extractor)
    if not recipe.back_end:
        return branch
    with spooled(filter(None, passes.map("Vectors", partial(_embed, branch), speech))) as vectors:
        return replace(branch, back_end=_fit_back_end(recipe, vectors, passes))


def fit_ubm(
    features: Counted[Floats], passes: Passes, *, components: int, iterations: int
) -> Mixture:
    """Train by EM on blocks of frames, doubling the components from one. Nothing is random."""
    ubm = Mixture.standard(next(iter(features)).shape[1])
    whole = passes.total("UBM", ubm.statistics, features)
    ubm = maximise(whole)
    doublings = range(1, (components - 1).bit_length() + 1)
    sizes = [min(2**at, components) for at in doublings for _ in range(_GROWING_ITERATIONS)]
    sizes += [0] * iterations  # These last passes take every frame.
    quiet = replace(passes, progress=None)
    for size in passes.counting("UBM", sizes, len(sizes)):
        if size > len(ubm.weights):
            ubm = split(ubm, size)
        step = max(1, int(whole.counts[0]) // (_GROWING_FRAMES_PER_COMPONENT * size)) if size else 1
        ubm = em_step(ubm, features, quiet, step=step)
    return ubm


def em_step(ubm: Mixture, features: Counted[Floats], passes: Passes, *, step: int = 1) -> Mixture:
    """One iteration, on one frame in every `step`."""
    return maximise(passes.total("EM", partial(_thinned_statistics, ubm, step), features))


def _thinned_statistics(ubm: Mixture, step: int, features: Floats) -> Statistics:
    return ubm.statistics(features[::step])


def _sample_frames(recipe: BranchRecipe, step: int, block: Block) -> Floats:
    """About one frame in `step`. Neighbours overlap, so they are skipped before whole segments."""
    segments = [
        segment for group in block for segment in group.speech(wideband_only=recipe.wideband)
    ]
    frame_step = min(step, 4)
    order = np.random.default_rng(len(segments)).permutation(len(segments))
    chosen = order[: -(-len(segments) * frame_step // step)]
    nothing = np.zeros((0, recipe.front_end.dimension), dtype=np.float32)
    return np.vstack(
        [nothing, *(recipe.front_end.features(segments[at])[::frame_step] for at in chosen)]
    )


def in_tasks(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """Blocks worth a task each, in the memory order that the E-step reads fastest."""
    for batch in batches(filter(len, blocks), len, _FRAMES_PER_TASK):
        yield np.asfortranarray(np.vstack(batch))


def _centred_statistics(branch: Branch, block: Block) -> Floats:
    segments = [
        segment for group in block for segment in group.speech(wideband_only=branch.wideband)
    ]
    if not segments:
        return np.zeros(0, dtype=np.float32)
    return centre(branch.extractor.ubm, [branch.statistics(segment) for segment in segments])


def _embed(branch: Branch, block: Block) -> BlockVectors:
    groups = (group.speech(wideband_only=branch.wideband) for group in block)
    return [
        np.array([branch.embed(segment) for segment in segments]) for segments in groups if segments
    ]


def _fit_back_end(
    recipe: BranchRecipe, vectors: Counted[BlockVectors], passes: Passes
) -> tuple[Whitening, ...]:
    steps: list[Whitening] = []
    with ExitStack() as stack:
        for variation, most in recipe.back_end:
            if steps:
                whitened = passes.map("Back end", partial(_whiten, steps[-1]), vectors)
                vectors = stack.enter_context(spooled(whitened))
            steps.append(fit_whitening(vectors, passes, variation=variation, most=most))
    return tuple(steps)


def _whiten(step: Whitening, block: BlockVectors) -> BlockVectors:
    return [step(group) for group in block]


def fit_whitening(
    vectors: Counted[BlockVectors], passes: Passes, *, variation: Variation, most: int
) -> Whitening:
    """Whiten at most `most` directions of a variation, and fewer where data is scarce."""
    sums = passes.total("Back end", _counts_and_sum, vectors)
    groups, segments = int(sums[0]), int(sums[1])
    mean = (sums[2:] / segments).astype(np.float32)
    freedom = {"total": segments - 1, "within": segments - groups, "between": groups - 1}[variation]
    squares, directions = principal_axes(
        lambda basis: passes.total("Back end", partial(_scatter, variation, mean, basis), vectors),
        dimension=len(mean),
        count=min(most, len(mean), freedom // _SAMPLES_PER_DIRECTION),
    )
    return Whitening(mean, directions, shrinkage_to_narrowest(squares))


def _counts_and_sum(block: BlockVectors) -> Doubles:
    rows = np.vstack(block)
    return np.concatenate([[len(block), len(rows)], rows.sum(axis=0, dtype=float)])


def _scatter(variation: Variation, mean: Floats, basis: Floats, block: BlockVectors) -> Floats:
    if variation == "within":
        rows = np.vstack([group - group.mean(axis=0) for group in block])
    elif variation == "between":
        rows = np.array([group.mean(axis=0) for group in block]) - mean
    else:
        rows = np.vstack(block) - mean
    return np.asarray(rows.T @ (rows @ basis))
