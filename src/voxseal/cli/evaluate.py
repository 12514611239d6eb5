"""`voxseal evaluate` and `voxseal reproduce`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from voxseal.cli import options
from voxseal.cli.measuring import (
    DOWNLOADING,
    ReportOption,
    allow_local_plugins,
    presenting,
    stage_bars,
)
from voxseal.errors import SettingError

_harder = partial(Option, rich_help_panel="Harder probes")
_fusion = partial(Option, rich_help_panel="Fusion")
_stores = partial(Option, rich_help_panel="Several stores")


@dataclass(frozen=True)
class BenchOptions:
    corpus: Annotated[
        Path,
        Argument(
            help="A folder per speaker, a Kaldi data folder, a CSV manifest, a trial list, "
            "or vectors as .npy, .npz, .ark or .scp."
        ),
    ]
    fit: Annotated[
        Path | None, Option(metavar="CORPUS", help="Other speakers, for binarisers that learn.")
    ] = None
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="The speaker of each vector: lines, or a CSV.")
    ] = None
    trials: Annotated[
        Path | None, Option(metavar="FILE", help="Make only the trials that this file lists.")
    ] = None
    enroll: Annotated[
        Path | None, Option(metavar="CORPUS", help="Where that list's references are, if apart.")
    ] = None
    audio_root: Annotated[
        Path | None, Option(metavar="FOLDER", help="Where a trial list's paths start.")
    ] = None
    channel: options.ChannelOption = None
    raw: options.RawOption = None
    scores: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also write the scores, for PyEER and as CSV.")
    ] = None
    report: ReportOption = None
    force: options.ForceOption = False
    threads: options.ThreadsOption = None
    dask: options.DaskOption = None
    as_json: options.JsonOption = False

    def run(
        self,
        measure: Callable[..., Any],
        sections: Callable[[Any], Any],
        *,
        title: str,
        stages: Mapping[str, str],
    ) -> None:
        """`stages` has the label of each argument of `measure` that reports progress."""
        from voxseal.evaluation.measuring.experiment import read_data
        from voxseal.evaluation.workers import open_workers

        data = read_data(
            self.corpus,
            labels=self.labels,
            audio_root=self.audio_root,
            raw=self.raw,
            trials=self.trials,
            enroll=self.enroll,
        )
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
                    download_progress=partial(bars, DOWNLOADING),
                    **{name: partial(bars, label) for name, label in stages.items()},
                )
            show(f"{title} on {self.corpus.absolute().name}", result, sections(result))


@dataclass(frozen=True)
class ProbeOptions:
    probe_seconds: Annotated[
        float | None, _harder(metavar="S", help="Cut probes to this length.")
    ] = None
    reverb: Annotated[
        float | None, _harder(metavar="S", help="Add a room's echoes this long, such as 0.5.")
    ] = None
    noise: Annotated[float | None, _harder(metavar="DB", help="Add pink noise at this SNR.")] = None
    line: Annotated[
        str | None, _harder(metavar="mulaw|gsm|amr", help="Use a telephone line. AMR needs sox.")
    ] = None
    telephone: Annotated[bool, _harder("--telephone", help="As --line mulaw.")] = False

    def arguments(self) -> dict[str, Any]:
        from voxseal.evaluation import Condition

        condition = Condition(
            seconds=self.probe_seconds,
            reverb=self.reverb,
            snr_db=self.noise,
            line=self.line,
            telephone=self.telephone,
        )
        return {"condition": condition}


@dataclass(frozen=True)
class ScenarioOptions:
    users: Annotated[
        int | None, _stores(metavar="N", help="Speakers to enrol in each store. Default: half.")
    ] = None
    stores: Annotated[
        int | None, _stores(metavar="N", help="Stores to pool the rates over. Default: 10.")
    ] = None
    aliases: Annotated[
        str | None, _stores(metavar="KxM", help="Enrol K of the users under M names each.")
    ] = None
    others: Annotated[
        Path | None, _stores(metavar="CORPUS", help="Enrol another corpus's speakers first.")
    ] = None
    delete_extra: Annotated[
        bool, _stores("--delete-extra", help="Delete the aliases and others before the trials.")
    ] = False
    identify_fmr: Annotated[
        float | None, _stores(metavar="RATE", help="Also identify each probe, at this rate.")
    ] = None
    add_clips: Annotated[
        int | None, _stores(metavar="N", help="Also try additions of N probe recordings.")
    ] = None

    def arguments(self, raw: str | None) -> dict[str, Any]:
        from voxseal.evaluation import Scenario
        from voxseal.evaluation.measuring.experiment import read_data

        if self == ScenarioOptions():
            return {}
        counts = re.fullmatch(r"([0-9]{1,6})x([0-9]{1,6})", self.aliases or "")
        if self.aliases is not None and not counts:
            raise SettingError(
                f"Write --aliases as people x names, as in 3x10, not {self.aliases}."
            )
        scenario = Scenario(
            users=self.users,
            stores=Scenario.stores if self.stores is None else self.stores,
            aliases=(int(counts[1]), int(counts[2])) if counts else None,
            delete_extra=self.delete_extra,
            identify_fmr=self.identify_fmr,
        )
        others = self.others and read_data(self.others, raw=raw)
        return {"scenario": scenario, "others": others, "add_clips": self.add_clips}


@options.grouped
def evaluate_command(
    bench: BenchOptions,
    probes: ProbeOptions,
    scenario: ScenarioOptions,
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
    fuse: Annotated[
        list[str] | None,
        _fusion(metavar="MODEL|VECTORS", help="Fuse with this as a further part. May be repeated."),
    ] = None,
    fuse_codes: Annotated[
        list[str] | None,
        _fusion(
            "--fuse-code",
            metavar="SPEC",
            help="The binariser of every part, or repeated, of each. Default: each model's own.",
        ),
    ] = None,
    fmr: Annotated[float, Option(help="The false-match rate that the store aims for.")] = 0.001,
    save_vectors: Annotated[
        Path | None,
        Option(metavar="FILE.npz", help="Also write the vectors. They are not protected."),
    ] = None,
) -> None:
    """Measure error rates on a corpus, for float vectors and for protected bits."""
    from voxseal.evaluation import evaluate
    from voxseal.evaluation.report.evaluation import evaluation_sections

    allow_local_plugins(codes, fuse_codes)
    measure = partial(
        evaluate,
        model=model,
        codes=codes or (),
        fuse=fuse or (),
        fuse_codes=fuse_codes or (),
        fmr=fmr,
        save_vectors=save_vectors,
        overwrite=bench.force,
        **probes.arguments(),
        **scenario.arguments(bench.raw),
    )
    stages = {"progress": "Clips", "store_progress": "Stores"}
    bench.run(measure, evaluation_sections, title="Evaluation", stages=stages)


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
    stages = {"progress": "Steps"}
    bench.run(measure, reproduction_sections, title="The paper's experiment", stages=stages)
