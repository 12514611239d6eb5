"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

StoreOption = Annotated[
    str | None,
    Option(
        "--store",
        envvar="VOXSEAL_STORE",
        metavar="PATH|URL",
        help="A SQLite file or a postgresql:// URL. Default: in the user's data folder.",
    ),
]
KeyFileOption = Annotated[
    Path | None,
    Option(
        "--key-file",
        envvar="VOXSEAL_KEY_FILE",
        help="The key's file. Default: the text of VOXSEAL_KEY, or the user's config folder.",
    ),
]
ModelOption = Annotated[
    str | None,
    Option(
        "--model",
        envvar="VOXSEAL_MODEL",
        metavar="NAME|PATH",
        help="campplus, gmm, paper, or the path of an ONNX or trained model file.",
    ),
]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON value.")]
ThreadsOption = Annotated[
    int | None,
    Option("--threads", envvar="VOXSEAL_THREADS", min=1, help="Cores to use. Default: all."),
]
ChannelOption = Annotated[
    int | None,
    Option("--channel", metavar="N", help="The channel with the speaker, counting from 1."),
]
RawOption = Annotated[
    str | None,
    Option(
        "--raw",
        metavar="ENCODING:RATE",
        help="How to read audio that has no header: mulaw:8000, alaw:8000, s16le:16000 and so on.",
    ),
]
MicOption = Annotated[bool, Option("--mic", help="Record from the microphone.")]
ForceOption = Annotated[bool, Option("--force", help="Replace the output if it exists.")]
DaskOption = Annotated[
    str | None,
    Option("--dask", metavar="ADDRESS", help="Work on the Dask cluster with this scheduler."),
]
