"""`voxseal fetch-model`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from voxseal.cli.options import ForceOption, JsonOption
from voxseal.cli.output import progress_bar, say_result


def fetch_model_command(
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save it here, for --model FILE. Default: the user's cache."),
    ] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Download the default model, campplus, for use without a network."""
    from voxseal.models.hub import CAMPPLUS, fetch_campplus

    with progress_bar("Downloading campplus") as progress:
        path = fetch_campplus(out, overwrite=force, progress=progress)
    say_result(
        {"path": str(path), "sha256": CAMPPLUS.sha256}, f"campplus is at {path}", as_json=as_json
    )
