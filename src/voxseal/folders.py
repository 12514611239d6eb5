"""The user's folders. A container may run voxseal as a user who has none."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from platformdirs import PlatformDirs

from voxseal.errors import FileError


def user_folder(kind: Literal["cache", "config", "data"], *, roaming: bool = False) -> Path:
    """voxseal's folder of that kind, which need not exist. `roaming` matters on Windows.

    Raises:
        FileError: The user has no home, and no variable names another place.
    """
    folders = PlatformDirs("voxseal", appauthor=False, roaming=roaming)
    # With no home, platformdirs raises, or in older versions gives a relative folder named "~".
    with suppress(RuntimeError):
        folder = Path(getattr(folders, f"user_{kind}_dir"))
        if folder.is_absolute():
            return folder
    raise FileError(
        f"This user has no home, and so no {kind} folder. "
        f"Set HOME or XDG_{kind.upper()}_HOME to an absolute path."
    )
