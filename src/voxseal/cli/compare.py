"""`verify` and `identify`."""

from dataclasses import asdict
from typing import Annotated, Any

from typer import Argument, Exit, Option

from voxseal.cli.options import (
    JsonOption,
    StoreOptions,
    grouped,
)
from voxseal.cli.output import printable, progress_bar, say_result
from voxseal.cli.recordings import RecordingOptions

AudioArgument = Annotated[str | None, Argument(help="A recording, or - for a pipe.")]


@grouped
def verify_command(
    user: Annotated[str, Argument(help="Who the speaker claims to be.")],
    audio: AudioArgument = None,
    *,
    heard: RecordingOptions,
    store: StoreOptions,
    as_json: JsonOption = False,
) -> None:
    """Is this the user's voice? Exits with 0 if accepted, 1 if rejected, 2 on an error."""

    with store.open(heard.model, heard.threads) as voices:
        result = voices.verify(user, heard.probe(audio), channel=heard.channel)
    verdict = "Accepted" if result else "Rejected"
    text = f"{verdict}: score {result.score:.3f}, threshold {result.threshold:.3f}"
    say_result(asdict(result), text, as_json=as_json)
    raise Exit(0 if result else 1)


@grouped
def identify_command(
    audio: AudioArgument = None,
    closest: Annotated[
        bool, Option("--closest", help="Rank the nearest users, with no threshold.")
    ] = False,
    count: Annotated[int, Option(min=1, help="How many users --closest ranks.")] = 5,
    *,
    heard: RecordingOptions,
    store: StoreOptions,
    as_json: JsonOption = False,
) -> None:
    """Whose voice is this? Exits with 0 if found, 1 if unknown, 2 on an error."""

    result: dict[str, Any]
    with store.open(heard.model, heard.threads) as voices:
        source, channel = heard.probe(audio), heard.channel
        with progress_bar("Loading users") as progress:
            if closest:
                ranked = voices.closest(source, count=count, channel=channel, progress=progress)
                result = asdict(ranked[0]) if ranked else {"user": None, "score": None}
                result["closest"] = [asdict(each) for each in ranked]
                text = "\n".join(f"{each.score:.3f}  {printable(each.user)}" for each in ranked)
            else:
                result = asdict(voices.identify(source, channel=channel, progress=progress))
                text = printable(result["user"] or "")
    say_result(result, text or "unknown", as_json=as_json)
    raise Exit(1 if result["user"] is None else 0)
