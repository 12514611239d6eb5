"""`voxseal fetch-model`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from voxseal.cli.options import ForceOption, JsonOption
from voxseal.cli.output import progress_bar, say_result


def fetch_model_command(
    out: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="Save it here: a file for --model, or a folder for --word-model. "
            "Default: the user's cache.",
        ),
    ] = None,
    words: Annotated[
        bool, Option("--words", help="Get the model that checks a challenge's words instead.")
    ] = False,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Download the default model, campplus, and prepare it for use without a network."""
    from voxseal.liveness.download import fetch_word_model
    from voxseal.models.hub import CAMPPLUS, fetch_campplus
    from voxseal.models.network import load_network

    if words:
        with progress_bar("Downloading the word model") as progress:
            folder = fetch_word_model(out, overwrite=force, progress=progress)
        say_result({"path": str(folder)}, f"The word model is in {folder}", as_json=as_json)
        return
    with progress_bar("Downloading campplus") as progress:
        path = fetch_campplus(out, overwrite=force, progress=progress)
    load_network(path, name="campplus")  # This makes its 8-bit copy.
    say_result(
        {"path": str(path), "sha256": CAMPPLUS.sha256}, f"campplus is at {path}", as_json=as_json
    )
