"""`voxseal reproduce`."""

from functools import partial
from typing import Annotated

from typer import Option

from voxseal.cli.measuring import (
    DOWNLOADING,
    AudioRootOption,
    CorpusArgument,
    FitOption,
    LabelsOption,
    ReportOption,
    ScoresOption,
    presenting,
    stage_bars,
)
from voxseal.cli.options import (
    ChannelOption,
    DaskOption,
    ForceOption,
    JsonOption,
    RawOption,
    ThreadsOption,
)


def reproduce_command(
    corpus: CorpusArgument,
    model: Annotated[
        str | None, Option(metavar="NAME|PATH", help="Another model than the paper's recipe.")
    ] = None,
    fit: FitOption = None,
    labels: LabelsOption = None,
    audio_root: AudioRootOption = None,
    channel: ChannelOption = None,
    raw: RawOption = None,
    scores: ScoresOption = None,
    report: ReportOption = None,
    force: ForceOption = False,
    threads: ThreadsOption = None,
    dask: DaskOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the multi-bit allocation paper's experiment on a corpus."""
    from voxseal.evaluation import reproduce
    from voxseal.evaluation.measuring.experiment import read_data
    from voxseal.evaluation.report.paper import reproduction_sections
    from voxseal.evaluation.workers import open_workers

    data = read_data(corpus, labels=labels, audio_root=audio_root, raw=raw)
    with presenting(report=report, scores=scores, force=force, as_json=as_json) as show:
        with open_workers(threads=threads, dask=dask) as workers, stage_bars() as bars:
            result = reproduce(
                data,
                model=model,
                fit=fit and read_data(fit, raw=raw),
                channel=channel,
                workers=workers,
                progress=partial(bars, "Steps"),
                download_progress=partial(bars, DOWNLOADING),
            )
        title = f"The paper's experiment on {corpus.absolute().name}"
        show(title, result, reproduction_sections(result))
