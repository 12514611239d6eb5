"""`calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from voxseal.cli.options import JsonOption, ModelOption, RawOption, ThreadsOption
from voxseal.cli.output import note, printable, progress_bar, say_result

_GOOD_SPEAKERS = 30


def calibrate_command(
    corpus: Annotated[Path, Argument(help="Speakers that the model was not trained on.")],
    model: ModelOption = None,
    background: Annotated[
        Path | None,
        Option(help="A corpus of 100 or more speakers, to learn and damp what all voices share."),
    ] = None,
    raw: RawOption = None,
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Learn a model's prior, which new stores and locks then use."""
    from voxseal.cli.models import load_with_progress
    from voxseal.evaluation.calibrating import calibrate_model, damping_from
    from voxseal.evaluation.corpus import read_corpus
    from voxseal.evaluation.workers import local_workers
    from voxseal.models.catalog import save_calibration

    clips = read_corpus(corpus, raw=raw)
    loaded, workers, damping = load_with_progress(model), local_workers(threads), None
    if background:
        others = read_corpus(background, raw=raw)
        with progress_bar("Reading the background") as progress:
            damping = damping_from(loaded, others, workers=workers, progress=progress)
    with progress_bar("Reading the corpus") as progress:
        done = calibrate_model(loaded, clips, damping=damping, workers=workers, progress=progress)
    for line in (*done.analysis.notes, *(failure.reason for failure in done.analysis.failures)):
        note(printable(line))
    speakers = len(done.analysis.voices)
    if speakers < _GOOD_SPEAKERS:
        note(f"A prior from {speakers} speakers is rough. Use {_GOOD_SPEAKERS} or more.")
    path = save_calibration(loaded, done.prior)
    say_result(
        {"prior_file": str(path), "speakers": speakers, "prior": done.prior.to_dict()},
        f"Calibrated {loaded.name} on {speakers} speakers. Its prior is in {path}",
        as_json=as_json,
    )
