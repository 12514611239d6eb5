"""`voxseal evaluate` and `voxseal reproduce`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from voxseal.cli import options
from voxseal.cli.measuring import DOWNLOADING, ReportOption, presenting, stage_bars

_HARDER = "Harder probes"


@dataclass(frozen=True)
class BenchOptions:
    corpus: Annotated[
        Path,
        Argument(
            help="A folder per speaker, a Kaldi data folder, a CSV manifest, a trial list, "
            "or vectors as .npy or .npz."
        ),
    ]
    fit: Annotated[
        Path | None, Option(metavar="CORPUS", help="Other speakers, for binarisers that learn.")
    ] = None
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="The speaker of each vector: lines, or a CSV.")
    ] = None
    audio_root: Annotated[
        Path | None, Option(metavar="FOLDER", help="Where a trial list's paths start.")
    ] = None
    channel: options.ChannelOption = None
    raw: options.RawOption = None
    scores: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also write score files that PyEER reads.")
    ] = None
    report: ReportOption = None
    force: options.ForceOption = False
    threads: options.ThreadsOption = None
    dask: options.DaskOption = None
    as_json: options.JsonOption = False

    def run(
        self, measure: Callable[..., Any], sections: Callable[[Any], Any], *, title: str, unit: str
    ) -> None:
        from voxseal.evaluation.measuring.experiment import read_data
        from voxseal.evaluation.workers import open_workers

        data = read_data(self.corpus, labels=self.labels, audio_root=self.audio_root, raw=self.raw)
        with presenting(
            report=self.report, scores=self.scores, force=self.force, as_json=self.as_json
        ) as show:
            with (
                open_workers(threads=self.threads, dask=self.dask) as workers,
                stage_bars() as bars,
            ):
                result = measure(
                    data,
                    fit=self.fit and read_data(self.fit, raw=self.raw),
                    channel=self.channel,
                    workers=workers,
                    progress=partial(bars, unit),
                    download_progress=partial(bars, DOWNLOADING),
                )
            show(f"{title} on {self.corpus.absolute().name}", result, sections(result))


@options.grouped
def evaluate_command(
    bench: BenchOptions,
    model: options.ModelOption = None,
    codes: Annotated[
        list[str] | None,
        Option(
            "--code",
            metavar="NAME[,SETTING=VALUE...]",
            help="Compare another binariser: sba, mba, binary, thermometer, ternary, "
            "equal-probability, projection, whitened, or module:Class. May be repeated.",
        ),
    ] = None,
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
    save_vectors: Annotated[
        Path | None,
        Option(metavar="FILE.npz", help="Also write the vectors. They are not protected."),
    ] = None,
) -> None:
    """Measure error rates on a corpus, for float vectors and for protected bits."""
    from voxseal.evaluation import Condition, evaluate
    from voxseal.evaluation.report.evaluation import evaluation_sections

    if any(":" in code for code in codes or ()):
        # Last, so that a plug-in in the working folder is found but replaces no installed module.
        sys.path.append(str(Path.cwd()))
    measure = partial(
        evaluate,
        model=model,
        codes=codes or (),
        fmr=fmr,
        condition=Condition(seconds=probe_seconds, snr_db=noise, telephone=telephone),
        save_vectors=save_vectors,
        overwrite=bench.force,
    )
    bench.run(measure, evaluation_sections, title="Evaluation", unit="Clips")


@options.grouped
def reproduce_command(
    bench: BenchOptions,
    model: Annotated[
        str | None, Option(metavar="NAME|PATH", help="Another model than the paper's recipe.")
    ] = None,
) -> None:
    """Run the multi-bit allocation paper's experiment on a corpus."""
    from voxseal.evaluation import reproduce
    from voxseal.evaluation.report.paper import reproduction_sections

    measure = partial(reproduce, model=model)
    bench.run(measure, reproduction_sections, title="The paper's experiment", unit="Steps")
