"""`list`, `user` and `clear-lockout`."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from voxseal.cli.options import CALLER, JsonOption, StoreOptions, grouped
from voxseal.cli.output import note, printable, progress_bar, say, say_json, say_result
from voxseal.cli.tokens import iso_time
from voxseal.errors import SettingError
from voxseal.server.settings import Settings

if TYPE_CHECKING:
    from voxseal.store.results import UserInfo, UserPage


def _as_served() -> Any:
    return Option(help="As given to `voxseal serve`.", rich_help_panel="The limit on attempts")


@grouped
def list_command(
    remaining: Annotated[
        bool, Option("--remaining", help="Only those who have yet to move to the newest model.")
    ] = False,
    limit: Annotated[
        int | None, Option(metavar="N", help="Give one page of N names, 1,000 at most.")
    ] = None,
    cursor: Annotated[str | None, Option(help="Where the last page ended.")] = None,
    *,
    store: StoreOptions,
    as_json: JsonOption = False,
) -> None:
    """List the enrolled users."""
    if limit is None and cursor is not None:
        raise SettingError("--cursor goes with --limit, as in the command that gave it.")
    if limit is not None:
        if remaining:
            raise SettingError("--remaining reads all users, so it takes no --limit.")
        with store.open() as voices:
            _say_page(voices.user_page(limit, cursor), limit, as_json=as_json)
        return
    with store.open() as voices, progress_bar("Reading users") as progress:
        users = voices.users(remaining=remaining, progress=progress)
    if as_json:
        say_json(users)
    elif users:
        say("\n".join(map(printable, users)))


def _say_page(page: "UserPage", limit: int, *, as_json: bool) -> None:
    if page.damaged:
        note(f"{page.damaged} damaged record(s) were left out. See `voxseal delete --damaged`.")
    if as_json:
        say_json(asdict(page))
        return
    if page.users:
        say("\n".join(map(printable, page.users)))
    if page.next:
        note(f"{page.total:,} users in all. The next page: --limit {limit} --cursor {page.next}")


@grouped
def user_command(
    user: Annotated[str, Argument(help="The user's name.")],
    verify_tries: Annotated[int, _as_served()] = Settings.verify_tries,
    verify_delay: Annotated[float, _as_served()] = Settings.verify_delay,
    verify_max_delay: Annotated[float, _as_served()] = Settings.verify_max_delay,
    *,
    store: StoreOptions,
    as_json: JsonOption = False,
) -> None:
    """Show when a user enrolled, with how much speech, and whether they are locked out."""
    from voxseal.auth.limits import Limit
    from voxseal.auth.registrar import look_up

    limit = Limit(verify_tries, verify_delay, verify_max_delay)
    with store.open() as voices:
        info = look_up(voices, user, limit)
    say_result(asdict(info), _describe(info), as_json=as_json)


def _describe(info: "UserInfo") -> str:
    unknown = "not known: the record is from before this was kept"
    lines = {
        "User": printable(info.user),
        "Enrolled": iso_time(info.enrolled_at) if info.enrolled_at else unknown,
        "Updated": iso_time(info.updated_at) if info.updated_at else unknown,
        "Speech": f"{info.seconds:.1f} s" if info.seconds else unknown,
        "Templates": info.templates,
        "Generation": info.generation,
        "Locked out": f"for {math.ceil(info.locked_for):,} s more" if info.locked_for else "no",
    }
    return "\n".join(f"{label:<12}{text}" for label, text in lines.items())


@grouped
def clear_lockout_command(
    user: Annotated[str | None, Argument(help="The name that must wait.")] = None,
    token: Annotated[
        str | None,
        Option(metavar="ID", help="Instead, clear this token's own count of searches."),
    ] = None,
    *,
    store: StoreOptions,
    as_json: JsonOption = False,
) -> None:
    """Forget the failed attempts of a name or of a token, so that it need not wait."""
    from voxseal.auth.authenticator import Authenticator
    from voxseal.store.tokens import token_id_of

    if (user is None) == (token is None):
        raise SettingError("Give either a user's name or --token ID.")
    with store.open() as voices:
        auth = Authenticator(voices)
        if user is not None:
            auth.clear_lockout(user, caller=CALLER)
            if user not in voices:
                note("Nobody is enrolled under this name. Check its spelling.")
            say_result({"cleared": user}, f"Cleared {printable(user)}.", as_json=as_json)
        elif token is not None:
            auth.clear_caller_lockout(token_id := token_id_of(voices.vault, token))
            say_result({"cleared_token": token_id}, f"Cleared token {token_id}.", as_json=as_json)
