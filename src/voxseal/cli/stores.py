"""Finding the store and the key that a command means."""

import os
from contextlib import closing
from pathlib import Path

from voxseal.cli.models import load_with_progress
from voxseal.errors import SettingError, WrongKeyError
from voxseal.folders import user_folder
from voxseal.models.catalog import require_prior
from voxseal.protect.keys import Key
from voxseal.recognition.threshold import check_fmr
from voxseal.store.database import MEMORY, Database
from voxseal.store.rotation import retired_key_file
from voxseal.store.vault import store_id
from voxseal.store.voicestore import VoiceStore


def store_location(store: str | None) -> str:
    if store == MEMORY:
        raise SettingError("A store in memory would end with this command. Give a file or a URL.")
    if not store:
        return str(user_folder("data") / "voices.db")
    return str(Path(store).expanduser()) if store.startswith("~/") else store


def default_key_file(location: str) -> Path:
    """A store and its copies have their own, so that a rotation locks out no other store."""
    with closing(Database(location)) as database:
        name = f"{store_id(database).hex()}.key"
    return user_folder("config", roaming=True) / "keys" / name


def key_from_environment() -> Key | None:
    text = os.environ.get("VOXSEAL_KEY")
    return Key.from_text(text) if text else None


def find_key(location: str, key_file: Path | None) -> Key:
    if key_file:
        return Key.load(key_file)
    if key := key_from_environment():
        return key
    path = default_key_file(location)
    if not path.exists():
        raise WrongKeyError(
            f"This store's key is not at {path}. "
            "Give it with --key-file PATH, VOXSEAL_KEY_FILE or VOXSEAL_KEY."
        )
    return Key.load(path)


def open_store(
    store: str | None, key_file: Path | None, model: str | None = None, threads: int | None = None
) -> VoiceStore:
    location = store_location(store)
    key = find_key(location, key_file)
    try:
        return VoiceStore.open(location, key=key, model=model, threads=threads)
    except WrongKeyError as error:
        if key.path and _opens(location, retired := retired_key_file(key.path)):
            raise WrongKeyError(
                f"This store is still under the old key in {retired}: the rotation was of a copy, "
                "or of another store with the same key file. Keep that file and pass it as "
                f"--key-file, best to `voxseal rotate-key --new-key-file {key.path}`."
            ) from error
        raise


def _opens(location: str, key_file: Path) -> bool:
    try:
        VoiceStore.open(location, key=Key.load(key_file)).close()
    except WrongKeyError:
        return False
    return True


def create_store(
    store: str | None, key_file: Path | None, model: str | None, fmr: float
) -> tuple[VoiceStore, Key]:
    """Make a store, and a key file for it unless a key is given."""
    location = store_location(store)
    given = key_from_environment() if key_file is None else None
    key = Key.load(key_file) if key_file and key_file.exists() else given or Key.generate()
    # Everything that can be refused is checked before a file is made.
    check_fmr(fmr)
    with closing(Database(location)) as database:
        database.require_vacant()
    loaded = load_with_progress(model)
    require_prior(loaded)
    if key_file and not key.path:
        key.save(key_file)
    created = VoiceStore.create(location, key=key, model=loaded, fmr=fmr)
    if not key_file and not given:
        try:
            key.save(default_key_file(location))
        except BaseException:
            created.close()
            if database.path:  # Empty, and useless without its key.
                database.path.unlink()
            raise
    return created, key
