"""`voxseal audit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from voxseal.cli.options import ForceOption, JsonOption, ModelOption, RawOption, ThreadsOption
from voxseal.cli.output import progress_bar, say_json
from voxseal.cli.reports import ReportOption, report_writer, say_sections


def audit_command(
    corpus: Annotated[Path, Argument(help="A folder per speaker, a Kaldi folder or a manifest.")],
    model: ModelOption = None,
    report: ReportOption = None,
    raw: RawOption = None,
    threads: ThreadsOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Measure unlinkability, irreversibility and renewability, and who opens a lock."""
    from voxseal.cli.models import load_with_progress
    from voxseal.evaluation.analysis import analyse_corpus
    from voxseal.evaluation.audit import audit, audit_json, audit_sections
    from voxseal.evaluation.corpus import read_corpus
    from voxseal.evaluation.workers import local_workers
    from voxseal.models.catalog import require_calibration

    with report_writer(report, overwrite=force) as write:
        clips = read_corpus(corpus, raw=raw)
        loaded = load_with_progress(model)
        require_calibration(loaded)
        with progress_bar("Analysing clips") as progress:
            workers = local_workers(threads)
            analysis = analyse_corpus(loaded, clips, workers=workers, progress=progress)
        with progress_bar("Attacking") as progress:
            result = audit(loaded, analysis, threads=threads, progress=progress)
        sections = audit_sections(result)
        write(f"Privacy audit on {corpus.absolute().name}", sections)
    if as_json:
        say_json(audit_json(result))
    else:
        say_sections(sections)
