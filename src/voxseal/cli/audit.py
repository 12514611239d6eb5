"""`voxseal audit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from voxseal.cli.measuring import ReportOption, presenting
from voxseal.cli.options import ForceOption, JsonOption, ModelOption, RawOption, ThreadsOption
from voxseal.cli.output import progress_bar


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
    from voxseal.evaluation.audit import analyse_corpus, audit
    from voxseal.evaluation.corpus import read_corpus
    from voxseal.evaluation.report.audit import audit_sections
    from voxseal.evaluation.workers import local_workers
    from voxseal.models.catalog import require_calibration

    with presenting(report=report, force=force, as_json=as_json) as show:
        clips = read_corpus(corpus, raw=raw)
        loaded = load_with_progress(model)
        require_calibration(loaded)
        with progress_bar("Analysing clips") as progress:
            workers = local_workers(threads)
            analysis = analyse_corpus(loaded, clips, workers=workers, progress=progress)
        with progress_bar("Attacking") as progress:
            result = audit(loaded, analysis, threads=threads, progress=progress)
        show(f"Privacy audit on {corpus.absolute().name}", result, audit_sections(result))
