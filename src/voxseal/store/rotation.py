"""Replacing a store's key, so that being killed at any moment loses nothing."""

from pathlib import Path

from voxseal.cpu import Progress
from voxseal.errors import FileError, SettingError
from voxseal.protect.keys import Key
from voxseal.store.copying import rebuild_if_damaged
from voxseal.store.encrypted import EncryptedDatabase


def rotate_to(vault: EncryptedDatabase, key: Key, progress: Progress | None = None) -> None:
    """Reseal under a `key` that the caller has already put somewhere safe."""
    if not isinstance(key, Key):
        raise SettingError("The new key must be a Key: use Key.generate() or Key.load(path).")
    new = key.split()[0]
    rebuild_if_damaged(vault)
    with vault.write() as transaction:
        if transaction.keys.key == new:
            raise SettingError("The store is already sealed under this key. Give a new one.")
        transaction.reseal(transaction.keys.rotated(new), progress)
    vault.adopt(key, transaction.keys)


def rotate_key_file(vault: EncryptedDatabase, progress: Progress | None = None) -> Path:
    """Reseal under a fresh key that replaces this store's key in the key file.

    Returns the file to which the old key was moved. Backups, and other stores and locks that
    share the key file, find it there.
    """
    from voxseal.protect.keyfile import add_key, retire_key  # filelock is slow to import.

    path = vault.key.path
    if path is None:
        raise SettingError(
            "This key did not come from a file, so a new one would have nowhere to go. Make one "
            "with `voxseal new-key FILE` and pass --new-key-file FILE (new_key= in Python)."
        )
    new = Key.generate()
    rebuild_if_damaged(vault)
    with vault.write() as transaction:
        old = transaction.keys.key
        transaction.reseal(transaction.keys.rotated(new), progress)
        # Both keys are on disk before the commit, so the file opens the store either way.
        add_key(path, new, replacing=old)
    try:
        return retire_key(path, old, successor=new)
    except FileError as error:
        raise FileError(
            f"The store is under a new key in {path}, but the old key is still there too. "
            f"Rotate again to retire it. {error}"
        ) from error
    finally:
        vault.adopt(Key.load(path), transaction.keys)
