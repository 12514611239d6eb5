"""Priors kept apart from their models, and found by what the model computes."""

import hashlib
import json
from pathlib import Path

import numpy as np

from voxseal.errors import FileError, ModelError
from voxseal.files import PathLike, atomic_write
from voxseal.folders import user_folder
from voxseal.models.base import SpeakerModel, same_fingerprint
from voxseal.models.prior import Prior

BUNDLED = Path(__file__).parent / "bundled"
_SUFFIX = ".prior.json"
_FORMAT = 1


def _calibrated_folder() -> Path:
    return user_folder("data") / "priors"


def find_prior(model: SpeakerModel) -> Prior | None:
    """The prior that the user calibrated last for `model`, its own, or one that voxseal ships."""
    try:
        paths = list(_calibrated_folder().glob(f"*{_SUFFIX}"))
    except (FileError, PermissionError):  # No home, or another user's.
        paths = []
    calibrated = sorted(paths, key=lambda path: -path.stat().st_mtime_ns)
    return (
        _first_match(calibrated, model)
        or model.prior
        or _first_match(sorted(BUNDLED.glob(f"*{_SUFFIX}")), model)
    )


def save_prior(
    model: SpeakerModel, prior: Prior, path: PathLike | None = None, *, overwrite: bool = True
) -> Path:
    """Write `prior` to `path`, by default where `find_prior` looks. Return the path."""
    fingerprint = np.round(model.fingerprint.astype(float), 5).tolist()
    if path is None:
        digest = hashlib.sha256(json.dumps(fingerprint).encode()).hexdigest()[:16]
        path = _calibrated_folder() / f"{digest}{_SUFFIX}"
    content = {"format": _FORMAT, "prior": prior.to_dict(), "fingerprint": fingerprint}
    with atomic_write(path, overwrite=overwrite) as file:
        file.write(f"{json.dumps(content)}\n".encode())
    return Path(path)


def _first_match(paths: list[Path], model: SpeakerModel) -> Prior | None:
    for path in paths:
        try:
            content = json.loads(path.read_bytes())
            newer = content["format"] > _FORMAT
            fingerprint = np.array(content["fingerprint"], dtype=np.float32)
            fields = content["prior"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ModelError(f"The prior in {path} is unreadable. Remove that file.") from error
        if newer:
            raise ModelError(f"{path} was written by a newer voxseal. Upgrade, or remove it.")
        if same_fingerprint(fingerprint, model.fingerprint):
            return Prior.from_dict(fields)
    return None
