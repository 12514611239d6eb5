"""`init`, `info`, `delete`, `set-fmr`, `upgrade-model` and `copy`."""

import shlex
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from voxseal.cli.options import (
    JsonOption,
    KeyHolderCaOption,
    ModelOption,
    StoreOptions,
    grouped,
)
from voxseal.cli.output import printable, progress_bar, say_result
from voxseal.errors import ModelError, SettingError

if TYPE_CHECKING:
    from voxseal.models.catalog import ModelRecord
    from voxseal.protect.keys import Key
    from voxseal.store.results import StoreInfo
    from voxseal.store.voicestore import VoiceStore


@grouped
def init_command(
    model: ModelOption = None,
    fmr: Annotated[float, Option(help="The false-match rate to hold, as a fraction.")] = 0.001,
    keyholder: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="Make a split store with this key holder, whose token is in "
            "VOXSEAL_KEYHOLDER_TOKEN.",
        ),
    ] = None,
    ca_file: KeyHolderCaOption = None,
    *,
    store: StoreOptions,
    as_json: JsonOption = False,
) -> None:
    """Create a store, and its key if there is none. The default model is campplus."""
    from voxseal.cli.stores import create_store
    from voxseal.keyholder.address import KeyHolderAddress

    split = keyholder is not None or ca_file is not None
    address = KeyHolderAddress.of(keyholder, ca_file=ca_file) if split else None
    voices, key = create_store(store.location, store.key_file, model, fmr, address)
    with voices:
        info = voices.info()
    result = {**asdict(info), "key_file": key.path and str(key.path)}
    say_result(result, creation_notice(info, key), as_json=as_json)


def creation_notice(info: "StoreInfo", key: "Key") -> str:
    return (
        f"Created the {'split ' * bool(info.keyholder)}store {info.location} "
        f"with the model {info.model}.\n"
        f"Its key is in {key.path or 'VOXSEAL_KEY'}\n"
        "Back the key up, apart from the store. Losing it means enrolling everyone again."
    )


@grouped
def info_command(*, store: StoreOptions, as_json: JsonOption = False) -> None:
    """Show the store's model, its users and how its threshold stands."""

    with store.open() as voices:
        _say_info(voices, as_json=as_json)


def _say_info(voices: "VoiceStore", *, as_json: bool) -> None:
    info = voices.info()
    say_result(asdict(info), _describe(info, voices.newest().made_with), as_json=as_json)


def _describe(info: "StoreInfo", model: "ModelRecord") -> str:
    settled = model.calibration.settled_users
    caution = f"yes: stricter than the target until about {settled} people are enrolled"
    basis = "the model's calibration alone"
    if info.comparisons:
        others = "person" if info.comparisons == 1 else "people"
        basis = f"the model's calibration and each probe's scores against {info.comparisons:,} "
        basis += f"other {others}"
    lines = {
        "Store": f"{info.location} (format {info.format}, key epoch {info.key_epoch})",
        "Model": f"{info.model}, as {info.code} bits (generation {info.generation})",
        "Users": f"{info.users:,}"
        + f", of whom {info.remaining:,} remain in an earlier generation" * bool(info.remaining),
        "Target FMR": f"{info.fmr:g} (1 in {round(1 / info.fmr):,})",
        "Threshold": f"set for each decision by the key holder at {info.keyholder}"
        if info.threshold is None
        else f"typically {info.threshold:.3f}{' or more' * info.cautious}; "
        "each decision has its own",
        "Basis": f"{'extrapolated' if info.extrapolated else 'estimated'} from {basis}",
        "Cautious": caution if info.cautious else "no",
        "Telephone": "new enrolments are also kept in the band of a telephone line"
        if info.telephone_band
        else _no_telephone_band(model),
    }
    return "\n".join(f"{label:<12}{text}" for label, text in lines.items())


def _no_telephone_band(model: "ModelRecord") -> str:
    from voxseal.models.catalog import find_calibration

    with suppress(ModelError):  # An unreadable calibration file is no reason to show nothing.
        if (present := find_calibration(model.fingerprint)) and present.telephone:
            command = f"voxseal upgrade-model {printable(shlex.quote(model.name))}"
            return f"no band of its own; `{command}` begins a generation that has one"
    return "no band of its own"


@grouped
def delete_command(
    user: Annotated[str | None, Argument(help="The user's name.")] = None,
    damaged: Annotated[
        bool, Option("--damaged", help="Instead, repair the store and drop what is lost.")
    ] = False,
    *,
    store: StoreOptions,
    as_json: JsonOption = False,
) -> None:
    """Delete a user and erase their record."""

    if damaged == (user is not None):
        raise SettingError("Give either a user's name or --damaged.")
    with store.open() as voices:
        if user is None:
            lost = voices.delete_damaged()
            say_result({"lost": lost}, f"Users lost to damage: {lost}.", as_json=as_json)
        else:
            voices.delete(user)
            say_result({"deleted": user}, f"Deleted {printable(user)}.", as_json=as_json)


@grouped
def set_fmr_command(
    rate: Annotated[float, Argument(help="A fraction: 0.001 is one stranger in a thousand.")],
    *,
    store: StoreOptions,
    as_json: JsonOption = False,
) -> None:
    """Change the false-match rate. No audio is needed."""

    with store.open() as voices:
        voices.set_fmr(rate)
        _say_info(voices, as_json=as_json)


@grouped
def upgrade_model_command(
    model: Annotated[
        str | None,
        Argument(help="campplus, gmm, paper or a path. The present model renews the secret."),
    ] = None,
    finish: Annotated[bool, Option("--finish", help="Drop the earlier generations.")] = False,
    delete_remaining: Annotated[
        bool, Option("--delete-remaining", help="With --finish, delete the users who remain.")
    ] = False,
    *,
    store: StoreOptions,
    as_json: JsonOption = False,
) -> None:
    """Move the store to another model, one user at a time, while it keeps serving."""
    from voxseal.cli.models import load_with_progress

    if finish == bool(model) or (delete_remaining and not finish):
        raise SettingError("Give either a model, or --finish with or without --delete-remaining.")
    deleted = 0
    with store.open() as voices:
        if model:
            # A store keeps a copy of a trained model, so renewing the secret needs no file.
            kept = model == voices.info().model and Path(model).is_absolute()
            gone = kept and not Path(model).exists()
            voices.upgrade_model(voices.model if gone else load_with_progress(model))
        else:
            with progress_bar("Deleting users") as progress:
                deleted = voices.finish_upgrade(
                    delete_remaining=delete_remaining, progress=progress
                )
        info = voices.info()
    text = f"New enrolments use {info.model}, as generation {info.generation}."
    if finish:
        text = f"Only generation {info.generation} is left. Users deleted: {deleted:,}."
    elif info.remaining:
        text += (
            f"\n{info.remaining:,} user(s) keep their generation until `voxseal enroll USER AUDIO "
            "--add` moves them.\nWhen all have moved, run `voxseal upgrade-model --finish`."
        )
    say_result({**asdict(info), "deleted": deleted}, text, as_json=as_json)


@grouped
def copy_command(
    destination: Annotated[str, Argument(help="A new SQLite file or an empty postgresql:// URL.")],
    *,
    store: StoreOptions,
    as_json: JsonOption = False,
) -> None:
    """Copy the store, as a backup or to another database. The same key opens the copy.

    Exits with 1 if damaged records had to be left out.
    """

    with store.open() as voices, progress_bar("Copying users") as progress:
        users = voices.copy_to(destination, progress=progress)
    say_result(
        {"users": users, "damaged": voices.damaged},
        f"Copied the store, with {users:,} user(s). Its key is the same.",
        as_json=as_json,
    )
    raise Exit(1 if voices.damaged else 0)
