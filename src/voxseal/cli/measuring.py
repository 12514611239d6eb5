"""The arguments, progress and outputs that the commands on a corpus share."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from voxseal.cli.output import note, progress_bar, say, say_json, say_table
from voxseal.files import atomic_write

if TYPE_CHECKING:
    from voxseal.evaluation.report import Section

DOWNLOADING = "Downloading the model"

ReportOption = Annotated[
    Path | None,
    Option("--report", metavar="FILE.html", help="Also write a self-contained page with charts."),
]


@contextmanager
def stage_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a `(stage, done, total)` callback that shows one bar at a time."""
    current: dict[str, Callable[[int, int], None]] = {}
    with ExitStack() as stack:

        def update(stage: str, done: int, total: int) -> None:
            if stage not in current:
                stack.close()
                current.clear()
                current[stage] = stack.enter_context(progress_bar(stage))
            current[stage](done, total)

        yield update


@contextmanager
def presenting(
    *, report: Path | None, force: bool, as_json: bool, scores: Path | None = None
) -> Iterator[Callable[[str, Any, Sequence["Section"]], None]]:
    """Check the outputs' paths now, and yield `show(title, result, sections)`."""
    from voxseal.evaluation.report import render_report, require_report_extra
    from voxseal.evaluation.score_files import check_score_folder, write_scores

    def show(title: str, result: Any, sections: Sequence["Section"]) -> None:
        # Printed last: a closed pipe cannot cost the files, nor a full disk the figures.
        printing.callback(_print, result.to_dict() if as_json else None, sections)
        if scores:
            write_scores(result.systems, scores, overwrite=force)
        if report:
            page.write(render_report(title, sections).encode())

    with ExitStack() as printing, ExitStack() as files:
        if report:
            require_report_extra()
            page = files.enter_context(atomic_write(report, overwrite=force))
        if scores:
            check_score_folder(scores, overwrite=force)
        yield show


def _print(figures: dict[str, Any] | None, sections: Sequence["Section"]) -> None:
    if figures:
        say_json(figures)
        for warning in figures.get("warnings", ()):
            note(f"warning: {warning}")
        return
    for section in sections:
        if section.paragraphs or section.tables:
            say("\n".join([section.title, "=" * len(section.title), *section.paragraphs, ""]))
        for table in section.tables:
            say_table(table.header, table.rows, title=table.title)


def allow_local_plugins(*options: list[str] | None) -> None:
    """If an option names a `module:Class`, let it be imported from the working folder."""
    if any(":" in spec for specs in options for spec in specs or ()):
        # Last, so that a plug-in in the working folder is found but replaces no installed module.
        sys.path.append(str(Path.cwd()))
