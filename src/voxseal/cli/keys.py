"""`new-key` and `rotate-key`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from voxseal.cli.options import (
    JsonOption,
    StoreOptions,
    grouped,
)
from voxseal.cli.output import progress_bar, say_result


def new_key_command(
    path: Annotated[Path, Argument(metavar="FILE", help="Where to write it.")],
    as_json: JsonOption = False,
) -> None:
    """Make a key file that only its owner can read."""
    from voxseal.protect.keys import Key

    key = Key.generate()
    key.save(path)
    say_result({"key_file": str(path)}, f"Wrote a new key to {key.path}", as_json=as_json)


@grouped
def rotate_key_command(
    new_key_file: Annotated[
        Path | None, Option(help="Change to this key, made beforehand, and write no key file.")
    ] = None,
    *,
    store: StoreOptions,
    as_json: JsonOption = False,
) -> None:
    """Reseal the store under a new key. No audio is needed."""
    from voxseal.protect.keys import Key

    new_key = Key.load(new_key_file) if new_key_file else None
    with store.open() as voices, progress_bar("Resealing users") as progress:
        retired = voices.rotate_key(new_key, progress=progress)
        path = voices.vault.key.path
    if retired:
        old = (
            f"The old key is now in {retired}\nBackups, copies, locks and other stores that use "
            "this key file find it there. Keep that file for as long as any of them is needed. If "
            "the old key was stolen, move that file elsewhere: until then, a store that the thief "
            "puts in this one's place opens too."
        )
    else:
        old = (
            "Backups and copies made before now, and whatever else was sealed with the old key, "
            "still need it. Destroy it once none of them is needed."
        )
    say_result(
        {
            "key_file": str(path),
            "retired_key_file": retired and str(retired),
            "damaged": voices.damaged,
        },
        f"The store is now under the new key in {path}\nBack that file up. {old}",
        as_json=as_json,
    )
