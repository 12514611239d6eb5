"""`voxseal evaluate`."""

import sys
from functools import partial
from pathlib import Path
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
    ModelOption,
    RawOption,
    ThreadsOption,
)

_HARDER = "Harder probes"


def evaluate_command(
    corpus: CorpusArgument,
    model: ModelOption = None,
    codes: Annotated[
        list[str] | None,
        Option(
            "--code",
            metavar="NAME[,SETTING=VALUE...]",
            help="Compare another binariser: sba, mba, binary, thermometer, ternary, "
            "equal-probability, projection, whitened, or module:Class. May be repeated.",
        ),
    ] = None,
    fit: FitOption = None,
    fmr: Annotated[float, Option(help="The false-match rate that the store aims for.")] = 0.001,
    noise: Annotated[
        float | None,
        Option(metavar="DB", help="Add pink noise at this SNR.", rich_help_panel=_HARDER),
    ] = None,
    telephone: Annotated[
        bool, Option("--telephone", help="Keep the telephone band.", rich_help_panel=_HARDER)
    ] = False,
    probe_seconds: Annotated[
        float | None,
        Option(metavar="S", help="Cut probes to this length.", rich_help_panel=_HARDER),
    ] = None,
    labels: LabelsOption = None,
    audio_root: AudioRootOption = None,
    channel: ChannelOption = None,
    raw: RawOption = None,
    save_vectors: Annotated[
        Path | None,
        Option(metavar="FILE.npz", help="Also write the vectors. They are not protected."),
    ] = None,
    scores: ScoresOption = None,
    report: ReportOption = None,
    force: ForceOption = False,
    threads: ThreadsOption = None,
    dask: DaskOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure error rates on a corpus, for float vectors and for protected bits."""
    from voxseal.evaluation import Condition, evaluate
    from voxseal.evaluation.measuring.experiment import read_data
    from voxseal.evaluation.report.evaluation import evaluation_sections
    from voxseal.evaluation.workers import open_workers

    if any(":" in code for code in codes or ()):
        # Last, so that a plug-in in the working folder is found but replaces no installed module.
        sys.path.append(str(Path.cwd()))
    condition = Condition(seconds=probe_seconds, snr_db=noise, telephone=telephone)
    data = read_data(corpus, labels=labels, audio_root=audio_root, raw=raw)
    with presenting(report=report, scores=scores, force=force, as_json=as_json) as show:
        with open_workers(threads=threads, dask=dask) as workers, stage_bars() as bars:
            result = evaluate(
                data,
                model=model,
                codes=codes or (),
                fit=fit and read_data(fit, raw=raw),
                fmr=fmr,
                condition=condition,
                channel=channel,
                save_vectors=save_vectors,
                overwrite=force,
                workers=workers,
                progress=partial(bars, "Clips"),
                download_progress=partial(bars, DOWNLOADING),
            )
        show(f"Evaluation on {corpus.absolute().name}", result, evaluation_sections(result))
