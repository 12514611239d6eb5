"""`voxseal reproduce`."""

from typing import Annotated

from typer import Option

from voxseal.cli.measuring import (
    AudioRootOption,
    CorpusArgument,
    FitOption,
    LabelsOption,
    ScoresOption,
    present,
)
from voxseal.cli.options import (
    ChannelOption,
    DaskOption,
    ForceOption,
    JsonOption,
    RawOption,
    ThreadsOption,
)
from voxseal.cli.output import progress_bar
from voxseal.cli.reports import ReportOption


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
    from voxseal.evaluation.inputs import read_data
    from voxseal.evaluation.paper import reproduce
    from voxseal.evaluation.report.paper import reproduction_sections
    from voxseal.evaluation.workers import open_workers

    data = read_data(corpus, labels=labels, audio_root=audio_root, raw=raw)
    with present(report=report, scores=scores, force=force, as_json=as_json) as show:
        with open_workers(threads=threads, dask=dask) as workers, progress_bar("Steps") as progress:
            result = reproduce(
                data,
                model=model,
                fit=fit and read_data(fit, raw=raw),
                channel=channel,
                workers=workers,
                progress=progress,
            )
        title = f"The paper's experiment on {corpus.absolute().name}"
        show(title, result, reproduction_sections(result))
