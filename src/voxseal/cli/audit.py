"""`voxseal audit`."""

import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from voxseal.cli.measuring import (
    DOWNLOADING,
    ReportOption,
    allow_local_plugins,
    presenting,
    stage_bars,
)
from voxseal.cli.options import ForceOption, JsonOption, ModelOption, RawOption, ThreadsOption

_SETTINGS = "NAME[,SETTING=VALUE...]"
_TABLE_COLUMNS = 150


def audit_command(
    corpus: Annotated[
        Path,
        Argument(help="A folder per speaker, a Kaldi folder, a manifest or a file of vectors."),
    ],
    model: ModelOption = None,
    schemes: Annotated[
        list[str] | None,
        Option(
            "--scheme",
            metavar=_SETTINGS,
            help="Audit only these: unprotected, xor, sealed, split, commitment, biohash, "
            "hardening, direct, vault, vaulted, or your own as module:Class. May be repeated.",
        ),
    ] = None,
    codes: Annotated[
        list[str] | None,
        Option(
            "--code",
            metavar=_SETTINGS,
            help="A binariser for the schemes that take bits, as for evaluate. May be repeated. "
            "Default: sba, mba and projection.",
        ),
    ] = None,
    fuse: Annotated[
        list[str] | None,
        Option(metavar="MODEL|FILE", help="Join another model's vectors, or a file's, to each."),
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="Says whose each vector is, as for evaluate.")
    ] = None,
    strangers: Annotated[
        int, Option(metavar="N", min=1, help="About how many trials of strangers each scheme gets.")
    ] = 4000,
    report: ReportOption = None,
    raw: RawOption = None,
    threads: ThreadsOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Compare ways to protect a voice: errors, security, unlinkability and irreversibility."""
    from voxseal.evaluation.audit import audit, prepare
    from voxseal.evaluation.audit.catalog import choose_schemes
    from voxseal.evaluation.measuring.experiment import read_data
    from voxseal.evaluation.report.audit import audit_sections
    from voxseal.evaluation.workers import local_workers

    allow_local_plugins(schemes, codes)
    chosen = choose_schemes(schemes)[0] if schemes else None
    with presenting(report=report, force=force, as_json=as_json) as show:
        with stage_bars() as bars:
            loaded, analysis = prepare(
                read_data(corpus, labels=labels, raw=raw),
                model=model,
                fuse=fuse or (),
                workers=local_workers(threads),
                progress=partial(bars, "Analysing clips"),
                download_progress=partial(bars, DOWNLOADING),
            )
            result = audit(
                loaded,
                analysis,
                schemes=chosen,
                codes=codes or (),
                strangers=strangers,
                threads=threads,
                progress=partial(bars, "Attacking"),
            )
        cramped = sys.stdout.isatty() and shutil.get_terminal_size().columns < _TABLE_COLUMNS
        sections = audit_sections(result, narrow=cramped and not report)
        show(f"Privacy audit on {corpus.absolute().name}", result, sections)
