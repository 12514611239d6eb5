"""`serve`."""

import signal
import sys
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from voxseal.cli.options import (
    JsonOption,
    ListeningOptions,
    ModelOption,
    StoreOptions,
    ThreadsOption,
    WordModelOption,
    grouped,
)
from voxseal.cli.output import note, say, say_json
from voxseal.errors import SettingError, VoxsealError
from voxseal.server.settings import Settings

if TYPE_CHECKING:
    from voxseal.server.service import Service
    from voxseal.store.tokens import Token
    from voxseal.store.voicestore import VoiceStore


def _limit(text: str) -> Any:
    return Option(help=text, rich_help_panel="Limits (times are seconds)")


def _live(text: str) -> Any:
    return Option(help=text, rich_help_panel="Limits on live streams")


@grouped
def serve_command(
    context: Context,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    grammars: Annotated[
        list[str] | None,
        Option(
            "--grammar",
            metavar="NAME|PATH",
            help="A grammar of challenges that callers may choose: en, es, en-digits, es-digits or "
            "a file. Repeat it for more. The first is their default. Default: en.",
        ),
    ] = None,
    word_model: WordModelOption = None,
    verify_tries: Annotated[
        int, _limit("Failures per user before a delay.")
    ] = Settings.verify_tries,
    verify_delay: Annotated[float, _limit("The first delay. It doubles.")] = Settings.verify_delay,
    verify_max_delay: Annotated[float, _limit("The longest delay.")] = Settings.verify_max_delay,
    identify_tries: Annotated[
        int, _limit("Failures per token before a delay.")
    ] = Settings.identify_tries,
    identify_delay: Annotated[float, _limit("The first delay.")] = Settings.identify_delay,
    identify_max_delay: Annotated[
        float, _limit("The longest delay.")
    ] = Settings.identify_max_delay,
    screen_per_hour: Annotated[
        float, _limit("Searches an hour for a token that screens. More make each one stricter.")
    ] = Settings.screen_per_hour,
    screen_burst: Annotated[int, _limit("Its searches at once.")] = Settings.screen_burst,
    max_upload_mb: Annotated[float, _limit("The largest request.")] = Settings.max_upload_mb,
    upload_timeout: Annotated[float, _limit("The time for an upload.")] = Settings.upload_timeout,
    max_requests: Annotated[int, _limit("Requests in progress at once.")] = Settings.max_requests,
    queue_timeout: Annotated[
        float, _limit("The longest wait for a core.")
    ] = Settings.queue_timeout,
    max_diarize_minutes: Annotated[
        float, _limit("The longest recording to diarise.")
    ] = Settings.max_diarize_minutes,
    max_streams: Annotated[int, _live("Streams at once.")] = Settings.max_streams,
    max_token_streams: Annotated[
        int, _live("Streams at once for one token.")
    ] = Settings.max_token_streams,
    max_opening_sockets: Annotated[
        int, _live("Sockets that have not yet shown a token.")
    ] = Settings.max_opening_sockets,
    max_stream_speed: Annotated[
        float, _live("Seconds of audio a second.")
    ] = Settings.max_stream_speed,
    max_message_kb: Annotated[float, _live("The largest message.")] = Settings.max_message_kb,
    max_message_rate: Annotated[float, _live("Messages a second.")] = Settings.max_message_rate,
    stream_idle_timeout: Annotated[
        float, _live("Seconds that a stream may send no audio.")
    ] = Settings.stream_idle_timeout,
    max_stream_minutes: Annotated[
        float, _live("The longest stream.")
    ] = Settings.max_stream_minutes,
    audit_days: Annotated[float, _limit("Days of audit log to keep.")] = Settings.audit_days,
    audit_entries: Annotated[int, _limit("Audit entries to keep.")] = Settings.audit_entries,
    *,
    where: ListeningOptions,
    store: StoreOptions,
    model: ModelOption = None,
    threads: ThreadsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Serve the store over HTTP, with a page to try it in a browser."""
    try:
        from voxseal.server import listening
        from voxseal.server.app import create_app
        from voxseal.server.service import Service
    except ModuleNotFoundError as error:
        raise SettingError(f"Serving needs the extra voxseal[server]: {error}.") from error
    from voxseal.store.tokens import create_first_token

    given = {field.name: context.params[field.name] for field in fields(Settings)}
    given["grammars"] = grammars or Settings.grammars
    settings = Settings(**given)
    tls = listening.load_tls(where.tls_cert, where.tls_key)
    # uvicorn finishes the requests in progress and then raises the signal again.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        listener = stack.enter_context(
            listening.listen(where.host, port, encrypted=where.behind_proxy or tls is not None)
        )
        voices = stack.enter_context(_open_or_create(store, model, threads))
        service = Service(voices, settings)
        server = listening.build_server(create_app(service), tls, settings)
        url, first = listening.url_of(listener, tls=bool(tls)), create_first_token(voices.vault)
        note(f"Serving {voices.vault.database.name} at {url}")
        if as_json:
            say_json({"url": url, "token": first and first[1]})
        elif first is None:
            note("Requests and the page need a token: `voxseal token create --scope all`.")
        elif sys.stdout.isatty():
            say(f"\nThe first token has every scope, and is shown only now:\n\n  {first[1]}\n")
            # A browser does not send what follows #, so no proxy or log sees it.
            say(f"Open the page with it:\n\n  {url}/#token={first[1]}\n")
        else:
            _hand_over(*first, service, stack)
        listening.log_to_stderr()
        listening.bound_shutdown(server, voices.vault.database.stop_waiting)
        server.run([listener])


def _open_or_create(store: StoreOptions, model: str | None, threads: int | None) -> "VoiceStore":
    """Only the default store is created, so that a mistyped location is an error."""
    from voxseal.cli.manage import creation_notice
    from voxseal.cli.stores import create_store, store_location
    from voxseal.recognition.threshold import DEFAULT_FMR

    if not store.location and not Path(store_location(None)).exists():
        created, key = create_store(None, store.key_file, model, DEFAULT_FMR)
        with created:
            note(creation_notice(created.info(), key))
    return store.open(model, threads)


def _hand_over(token: "Token", text: str, service: "Service", stack: ExitStack) -> None:
    """Output that is not a terminal is probably a log, so the token waits in a private file."""
    from voxseal.files import atomic_write
    from voxseal.folders import user_folder

    path = user_folder("config") / f"token-{token.id}"
    try:
        with atomic_write(path, private=True) as file:
            file.write(f"{text}\n".encode())
    except (VoxsealError, OSError) as error:
        note(f"The first token cannot be handed over: {error}\nUse `voxseal token create`.")
        return

    def remove_once_used(used: "Token") -> None:
        if used.id == token.id:
            path.unlink(missing_ok=True)

    service.on_token = remove_once_used
    stack.callback(remove_once_used, token)
    note(
        f"The first token has every scope. To keep it out of this log, it is in {path}\n"
        "Copy it now: the file is removed when the token is first used, or the service stops."
    )
