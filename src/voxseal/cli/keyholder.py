"""`voxseal keyholder`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from voxseal.cli.options import (
    JsonOption,
    KeyHolderCaOption,
    ListeningOptions,
    StoreOptions,
    grouped,
)
from voxseal.cli.output import note, progress_bar, say_result
from voxseal.files import expand_home
from voxseal.folders import user_folder
from voxseal.keyholder.address import require_extra
from voxseal.keyholder.allowance import Limits
from voxseal.keyholder.folder import KeyHolderFolder

keyholder_command = Typer(
    no_args_is_help=True, help="Hold the key of a split store, apart from its database."
)

FolderOption = Annotated[
    Path | None,
    Option(
        "--folder",
        envvar="VOXSEAL_KEYHOLDER_FOLDER",
        help="Where its key and its callers are kept. Default: in the user's config folder.",
    ),
]


def _folder(path: Path | None) -> KeyHolderFolder:
    return KeyHolderFolder(expand_home(path or user_folder("config") / "keyholder").absolute())


@keyholder_command.command("init")
def init(folder: FolderOption = None, as_json: JsonOption = False) -> None:
    """Make the key, and print a token for the serving side's VOXSEAL_KEYHOLDER_TOKEN."""
    token = (kept := _folder(folder)).create()
    note(
        f"Created a key holder in {kept.path}\nBack that folder up, apart from the store and its "
        "key. Losing it means enrolling everyone again.\nThis token is shown only once:"
    )
    say_result({"folder": str(kept.path), "token": token}, token, as_json=as_json)


@keyholder_command.command("serve")
@grouped
def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8100,
    answers_per_hour: Annotated[
        float, Option(help="Decisions for each caller. About 45 let a thief rebuild one voice.")
    ] = Limits.answers_per_hour,
    answer_burst: Annotated[float, Option(help="Decisions at once.")] = Limits.answer_burst,
    work_per_second: Annotated[
        float, Option(help="Questions, ciphertexts and pads for each caller.")
    ] = Limits.work_per_second,
    folder: FolderOption = None,
    *,
    where: ListeningOptions,
    as_json: JsonOption = False,
) -> None:
    """Answer a split store's questions, and log each one."""
    limits = Limits(
        answers_per_hour=answers_per_hour,
        answer_burst=answer_burst,
        work_per_second=work_per_second,
    )
    require_extra()
    from voxseal.keyholder.holder import KeyHolder, log
    from voxseal.server import listening
    from voxseal.server.keyholder import create_keyholder_app

    holder = KeyHolder((kept := _folder(folder)).key, limits)
    tls = listening.load_tls(where.tls_cert, where.tls_key)
    with listening.listen(where.host, port, encrypted=bool(tls) or where.behind_proxy) as listener:
        server = listening.build_server(create_keyholder_app(holder, kept), tls)
        url = listening.url_of(listener, tls=bool(tls))
        say_result({"url": url}, f"The key holder is at {url}", as_json=as_json)
        listening.log_to_stderr()
        log.setLevel(logging.INFO)
        server.run([listener])


@keyholder_command.command("token")
def token(folder: FolderOption = None, as_json: JsonOption = False) -> None:
    """Print a token for another caller, who has limits of their own."""
    text = _folder(folder).add_caller()
    say_result({"token": text}, text, as_json=as_json)


@keyholder_command.command("callers")
def callers(folder: FolderOption = None, as_json: JsonOption = False) -> None:
    """List the callers' ids, as the log and their tokens have them."""
    ids = _folder(folder).callers()
    say_result({"callers": ids}, "\n".join(ids) or "There are no callers.", as_json=as_json)


@keyholder_command.command("revoke")
def revoke(
    caller: Annotated[str, Argument(help="An id from `callers`.")],
    folder: FolderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Refuse a caller from their next question on."""
    _folder(folder).revoke(caller)
    say_result({"revoked": caller}, f"Revoked {caller}.", as_json=as_json)


@keyholder_command.command("rotate-key")
def rotate_key(
    finish: Annotated[
        bool, Option("--finish", help="Retire the earlier keys, once every store has moved.")
    ] = False,
    folder: FolderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a new key. Then run `attach` for each store, and this again with --finish."""
    kept = _folder(folder)
    if finish:
        retired = kept.retire_old_keys()
        text = (
            f"The earlier keys no longer answer. They are in {retired}\nCheck that every store "
            "works, and delete that file when no backup of a store needs it."
        )
        say_result({"retired_file": str(retired)}, text, as_json=as_json)
        return
    kept.add_key()
    text = (
        f"Added a new key. Back {kept.path} up again. Then run `voxseal keyholder attach` for each "
        "store, and `voxseal keyholder rotate-key --finish` here."
    )
    say_result({"folder": str(kept.path)}, text, as_json=as_json)


@keyholder_command.command("attach")
@grouped
def attach(
    url: Annotated[str | None, Argument(help="Its address. A split store has one already.")] = None,
    ca_file: KeyHolderCaOption = None,
    *,
    store: StoreOptions,
    as_json: JsonOption = False,
) -> None:
    """On the serving side: split a sealed store, or move a split one to a new address or key.

    A new token is read from VOXSEAL_KEYHOLDER_TOKEN. Splitting cannot be undone.
    """
    with store.open() as voices, progress_bar("Encrypting users") as progress:
        was_split = voices.info().keyholder is not None
        moved = voices.attach_keyholder(url, ca_file=ca_file, progress=progress)
        url = voices.info().keyholder
    text = f"The store uses the key holder at {url}. Users moved to its newest key: {moved:,}."
    if not was_split:
        text += (
            "\nEarlier copies and backups still hold templates that the store's key opens. "
            "Run `voxseal rotate-key`, and then destroy them and the retired key."
        )
    say_result({"keyholder": url, "users": moved}, text, as_json=as_json)
