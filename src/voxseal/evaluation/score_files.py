"""Score files as PyEER reads them: one score on each line, and higher is more alike."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from voxseal.errors import FileError
from voxseal.evaluation.measuring.figures import System
from voxseal.files import PathLike, atomic_write, expand_home


def check_score_folder(folder: PathLike, *, overwrite: bool = False) -> None:
    """Find out before long work whether `write_scores` could finish."""
    path = expand_home(folder)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    if not overwrite and (any(path.glob("*-genuine.txt")) or any(path.glob("*-impostor.txt"))):
        raise FileError(f"{folder} already holds scores. Choose another folder, or use --force.")


def write_scores(
    systems: Mapping[str, System], folder: PathLike, *, overwrite: bool = False
) -> None:
    """Write SYSTEM-genuine.txt and SYSTEM-impostor.txt. A refusal scores below all others.

    Args:
        systems: The `systems` of an evaluation or a reproduction.
        folder: Where to write. It is made if need be.
        overwrite: Whether to write into a folder that holds scores.

    Raises:
        FileError: The folder cannot be written, or holds scores already.
    """
    check_score_folder(folder, overwrite=overwrite)
    stems: set[str] = set()
    for name, system in systems.items():
        stem = re.sub(r"[^\w.=]+", "_", name)
        while stem.casefold() in stems:
            stem += "_"
        stems.add(stem.casefold())
        scored = np.isfinite(system.genuine)
        lowest = min(system.genuine[scored].min(initial=np.inf), system.impostor.min())
        genuine = np.where(scored, system.genuine, np.ceil(lowest) - 1)
        for kind, scores in (("genuine", genuine), ("impostor", system.impostor)):
            with atomic_write(Path(folder, f"{stem}-{kind}.txt"), overwrite=overwrite) as file:
                np.savetxt(file, scores, fmt="%.9g")
