"""`voxseal train`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from voxseal.cli.measuring import stage_bars
from voxseal.cli.options import (
    ChannelOption,
    DaskOption,
    ForceOption,
    JsonOption,
    RawOption,
    ThreadsOption,
)
from voxseal.cli.output import note, say_result
from voxseal.files import atomic_write

_RECIPE = "Changes to the recipe"


def _change(text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel=_RECIPE, show_default=False)


def train_command(
    corpus: Annotated[
        Path, Argument(help="A folder per speaker, a Kaldi data folder or a CSV manifest.")
    ],
    out: Annotated[Path, Option("--out", metavar="FILE", help="The model file to write.")],
    recipe: Annotated[
        str, Option(metavar="NAME", help="gmm (the most accurate), paper or ivector.")
    ] = "gmm",
    calibration: Annotated[
        Path | None,
        Option(
            metavar="CORPUS",
            help="Other speakers, to calibrate on. Default: hold some out of training.",
        ),
    ] = None,
    components: Annotated[int | None, _change("Gaussians in the UBM: 128; 64 for ivector.")] = None,
    relevance: Annotated[float | None, _change("MAP relevance factor: 2; 4 for paper.")] = None,
    rank: Annotated[int | None, _change("Values in an i-vector: 200.")] = None,
    iterations: Annotated[int | None, _change("EM iterations: 10; 6 for ivector.")] = None,
    augment: Annotated[
        bool | None,
        _change("Train on degraded copies too: on, except for paper.", "--augment/--no-augment"),
    ] = None,
    channel: ChannelOption = None,
    raw: RawOption = None,
    force: ForceOption = False,
    threads: ThreadsOption = None,
    dask: DaskOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a speaker model on a corpus, ready for `voxseal init --model FILE`."""
    from voxseal.evaluation.corpus import read_corpus
    from voxseal.evaluation.training import named_recipe, train
    from voxseal.evaluation.workers import open_workers

    chosen = named_recipe(recipe).changed(
        components=components,
        relevance=relevance,
        rank=rank,
        iterations=iterations,
        augment=augment,
    )
    with (
        atomic_write(out, overwrite=force) as file,
        open_workers(threads=threads, dask=dask) as workers,
        stage_bars() as progress,
    ):
        result = train(
            read_corpus(corpus, raw=raw),
            chosen,
            calibration=calibration and read_corpus(calibration, raw=raw),
            channel=channel,
            workers=workers,
            progress=progress,
        )
        file.write(result.model.archive)
    if result.failures:
        note(f"Left out: {len(result.failures):,}")
    for line in [f"  {failure.reason}" for failure in result.failures] + result.notes:
        note(line)
    size = len(result.model.archive)
    say_result(
        {
            "model": str(out),
            "recipe": recipe,
            "bytes": size,
            "dimension": result.model.dimension,
            "speakers": result.speakers,
            "seconds": round(result.seconds, 1),
            "calibration_speakers": result.calibration_speakers,
            "failures": [vars(failure) for failure in result.failures],
            "notes": result.notes,
        },
        f"Wrote {out} ({size / 1e6:.2f} MB, {result.model.dimension:,} coefficients) from "
        f"{result.seconds / 60:,.1f} minutes of speech by {result.speakers:,} speakers, "
        f"calibrated on {result.calibration_speakers:,}.",
        as_json=as_json,
    )
