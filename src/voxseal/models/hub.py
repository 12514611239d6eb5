"""The models that voxseal downloads, and the cache that keeps them."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from voxseal.cpu import Progress
from voxseal.errors import FileError, ModelError
from voxseal.files import PathLike, atomic_write, expand_home
from voxseal.folders import user_folder
from voxseal.models.download import PinnedFile, download_into

CAMPPLUS = PinnedFile(
    name="campplus",
    repository="csukuangfj/speaker-embedding-models",
    revision="0743f301363dec56491a490f6d6cbc9d67f9a3bf",
    file_name="3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
    size=28_281_164,
    sha256="aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
    remedy=(
        "Try again with `voxseal fetch-model`, or name a copy of the file with --model PATH. "
        "A new store can use --model gmm, which needs no download but is less accurate."
    ),
)

_log = logging.getLogger(__name__)


def models_folder() -> Path:
    """Where downloaded and prepared networks are kept. Deleting it loses nothing."""
    return user_folder("cache") / "models"


def cached_path(
    pinned: PinnedFile, *, download: bool = True, progress: Progress | None = None
) -> Path:
    """The file in the cache, which is downloaded if it is not there yet.

    Raises:
        ModelError: It cannot be downloaded or kept, or it is missing and `download` is false.
    """
    with suppress(FileError, OSError):
        path = _place(pinned)
        if path.stat().st_size == pinned.size:
            return path
    if not download:
        raise ModelError(f"The model {pinned.name} has not been downloaded. {pinned.remedy}")
    try:
        return fetch(pinned, progress=progress)
    except FileError as error:
        raise ModelError(
            f"The model {pinned.name} cannot be saved. {error} {pinned.remedy}"
        ) from error


def fetch(
    pinned: PinnedFile,
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Path:
    """Put a checked copy of the file at `out`, or in the cache, replacing a damaged one there.

    Raises:
        ModelError: It cannot be downloaded.
        FileError: It cannot be written, or `out` exists and `overwrite` is false.
    """
    source = None
    with suppress(FileError):
        source = _place(pinned) if pinned.is_at(_place(pinned)) else None
    if source and out is None:
        return source
    target = _place(pinned) if out is None else expand_home(out)
    with (
        atomic_write(target, overwrite=overwrite or out is None) as file,
        TemporaryDirectory(prefix=".voxseal-", dir=target.resolve().parent) as scratch,
    ):
        if source is None:
            megabytes = pinned.size / 1e6
            _log.warning("Downloading the model %s (%.0f MB), once.", pinned.name, megabytes)
            source = download_into(Path(scratch), pinned, progress)
        with source.open("rb") as checked:
            shutil.copyfileobj(checked, file)
    return target


def campplus_path(*, download: bool = True, progress: Progress | None = None) -> Path:
    """`cached_path` of the default model."""
    return cached_path(CAMPPLUS, download=download, progress=progress)


def fetch_campplus(
    out: PathLike | None = None, *, overwrite: bool = False, progress: Progress | None = None
) -> Path:
    """`fetch` of the default model."""
    return fetch(CAMPPLUS, out, overwrite=overwrite, progress=progress)


def _place(pinned: PinnedFile) -> Path:
    return models_folder() / f"{pinned.name}-{pinned.sha256[:12]}{Path(pinned.file_name).suffix}"
