"""`evaluate`: the error rates of a model's float vectors and of its protected bits."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from voxseal.binary.binariser import keyed_binariser
from voxseal.cpu import Progress
from voxseal.evaluation.analysis import ClipReader
from voxseal.evaluation.codes import CodeSpecs, centred, named_codes
from voxseal.evaluation.conditions import CLEAN, Condition
from voxseal.evaluation.figures import FMRS, Coverage, Measure, System, plain
from voxseal.evaluation.inputs import Data, open_inputs
from voxseal.evaluation.plan import Plan
from voxseal.evaluation.resampling import Estimate
from voxseal.evaluation.scorers import CodeScorer, CosineScorer, Scorer
from voxseal.evaluation.store_scorer import ACCEPTED, PROTECTED, StoreScorer
from voxseal.evaluation.trials import Trials
from voxseal.evaluation.workers import Workers
from voxseal.files import PathLike
from voxseal.models.catalog import DEFAULT_MODEL, ModelSpec
from voxseal.recognition.calibrating import DEFAULT_CODE
from voxseal.recognition.threshold import DEFAULT_FMR, check_fmr

FLOAT, CENTRED = "float", "float, centred"


@dataclass(frozen=True)
class StoreRates:
    """What a real store decided, at the threshold that it chose for `target_fmr`."""

    target_fmr: float
    threshold: float
    fmr: Estimate
    fnmr: Estimate
    gallery: int
    """The users of a second store with half the speakers, in which `identify` searched."""

    fnir: Estimate | None
    fpir: Estimate | None

    def to_dict(self) -> dict[str, Any]:
        rates = {name: plain(getattr(self, name)) for name in ("fmr", "fnmr", "fnir", "fpir")}
        return vars(self) | rates


@dataclass(frozen=True)
class Evaluation:
    coverage: Coverage
    systems: Mapping[str, System]
    """`float`, `protected`, and each code that was asked for."""

    store: StoreRates | None
    """None without a model that has a prior, since no store could be made."""

    def difference(self, system: str, baseline: str = PROTECTED) -> Estimate:
        """The system's EER less the baseline's, with a paired interval."""
        return self.systems[system].eer - self.systems[baseline].eer

    def to_dict(self) -> dict[str, Any]:
        return self.coverage.to_dict() | {
            "systems": {name: system.to_dict() for name, system in self.systems.items()},
            "eer_less_protected": {
                name: self.difference(name).to_dict() for name in self.systems if name != PROTECTED
            },
            "store": self.store.to_dict() if self.store else None,
        }


def evaluate(
    corpus: Data,
    *,
    model: ModelSpec | None = None,
    codes: CodeSpecs = (),
    fit: Data | None = None,
    fmr: float = DEFAULT_FMR,
    condition: Condition = CLEAN,
    channel: int | None = None,
    save_vectors: PathLike | None = None,
    overwrite: bool = False,
    workers: Workers | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Measure `model` on a corpus, or measure vectors. Impostors always hold the right key.

    `codes` are compared with the store's own. Those with a `fit` method learn from `fit`, or
    else from the corpus's training clips, or else from its enrolments.
    """
    fmr = check_fmr(fmr)
    opened = open_inputs(
        corpus,
        model=model,
        default_model=DEFAULT_MODEL,
        reader=ClipReader(condition, channel),
        fit=fit,
        workers=workers,
        progress=progress,
        save_vectors=save_vectors,
        overwrite=overwrite,
    )
    with opened as inputs, ExitStack() as stack:
        chosen = named_codes(codes, inputs.dimension, taken=(FLOAT, CENTRED, PROTECTED, ACCEPTED))
        scorers: list[Scorer] = [CosineScorer(FLOAT)]
        if inputs.centre is not None:
            scorers.append(CosineScorer(CENTRED, partial(centred, centre=inputs.centre)))
        store = None
        if inputs.model and inputs.model.prior:
            store = StoreScorer(inputs.model, fmr=fmr, listed=bool(inputs.plan.pairs))
            scorers.append(stack.enter_context(closing(store)))
        else:
            chosen = {PROTECTED: keyed_binariser(DEFAULT_CODE, inputs.dimension)} | chosen
            inputs.notes.append(
                "A store's threshold needs a model with a prior (see `voxseal calibrate`), so "
                "there is none here. The protected bits are those of a store's default code."
            )
        ready = inputs.ready(chosen, embed_background=bool(save_vectors) and fit is None)
        trials = inputs.run(scorers + [CodeScorer({name: code}) for name, code in ready.items()])
        measure = Measure(trials)
        fmrs = sorted({*FMRS, fmr}, reverse=True)
        return Evaluation(
            measure.coverage(inputs),
            {name: measure.system(name, fmrs) for name in trials.sizes},
            _store_rates(store, inputs.plan, trials, measure) if store else None,
        )


def _store_rates(scorer: StoreScorer, plan: Plan, trials: Trials, measure: Measure) -> StoreRates:
    info = scorer.store.info()
    fnir = fpir = None
    if scorer.gallery:
        probes = trials.probes
        named = np.full(len(probes.refused), None)
        named[~probes.refused] = scorer.identified
        own = np.array([scorer.gallery.get(plan.probes[at].speaker) for at in probes.positions])
        known = own.astype(bool)
        counted = np.array(plan.cross_session)[probes.positions] | (not trials.cross_session)
        mated, strangers = known & counted, ~known & ~probes.refused
        fnir = measure.share(probes.speakers[mated], (named != own)[mated])
        fpir = measure.share(probes.speakers[strangers], named.astype(bool)[strangers])
    return StoreRates(
        info.fmr,
        info.threshold,
        measure.impostor.rate(trials.impostor.scores[ACCEPTED] == 1),
        measure.genuine.rate(trials.genuine.scores[ACCEPTED] != 1),
        len(scorer.gallery),
        fnir,
        fpir,
    )
