"""The table of commands, and the one place where errors become exit codes."""

import atexit
import gc
import os
import sys
from importlib import import_module

import typer

from voxseal.cli.output import fail, fill_closed_streams, say
from voxseal.errors import VoxsealError

# Help panel -> command -> the module that defines `<command>_command`.
_COMMANDS = {
    "Recognise": {
        "demo": "demo",
        "compare": "compare",
        "enroll": "enroll",
        "login": "login",
        "verify": "recognise",
        "identify": "recognise",
    },
    "Conversations": {"diarize": "diarize", "listen": "listen", "microphones": "microphones"},
    "Manage a store": {
        "init": "manage",
        "list": "users",
        "user": "users",
        "info": "manage",
        "delete": "manage",
        "clear-lockout": "users",
        "set-fmr": "manage",
        "upgrade-model": "manage",
        "copy": "manage",
        "new-key": "keys",
        "rotate-key": "keys",
    },
    "Lock files": {"lock": "lock", "unlock": "lock"},
    "Models": {"fetch-model": "fetch", "train": "train", "calibrate": "calibrate"},
    "Measure": {"evaluate": "evaluate", "reproduce": "evaluate", "audit": "audit"},
    "Serve": {"serve": "serve", "token": "tokens", "keyholder": "keyholder"},
}
_ONE_DECISION = ("compare", "login", "verify")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"voxseal {version('voxseal')}")
        raise typer.Exit


def build_app(only: str | None = None) -> typer.Typer:
    """The application with every command, or with `only` that one if there is such a command."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    @app.callback()
    def voxseal(
        _: bool = typer.Option(
            False, "--version", callback=_show_version, is_eager=True, help="Show the version."
        ),
    ) -> None:
        """Recognise people by voice without keeping their voiceprints in the clear."""

    known = any(only in commands for commands in _COMMANDS.values())
    for panel, commands in _COMMANDS.items():
        for name, module in commands.items():
            if known and name != only:
                continue
            command = getattr(
                import_module(f"voxseal.cli.{module}"), f"{name.replace('-', '_')}_command"
            )
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, rich_help_panel=panel)
            else:
                app.command(name, rich_help_panel=panel)(command)
    return app


def _start_quickly(command: str | None) -> None:
    """Importing is most of a short command's time, and a fifth of that is needless."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads spin, and are never used.
    atexit.register(gc.freeze)  # The system frees the modules faster than the collector does.
    if command in _ONE_DECISION:
        gc.disable()


def _forbid_core_dumps() -> None:
    """A crash would otherwise put this process's keys, templates and audio on a disk."""
    if sys.platform != "win32":
        import resource

        # Linux pipes a dump to a crash handler under any limit but one byte, which holds no dump.
        _, most = resource.getrlimit(resource.RLIMIT_CORE)
        resource.setrlimit(resource.RLIMIT_CORE, (int(sys.platform == "linux" and most != 0), most))


def main() -> None:
    fill_closed_streams()
    _forbid_core_dumps()
    _start_quickly(command := sys.argv[1] if len(sys.argv) > 1 else None)
    try:
        build_app(only=command)(prog_name="voxseal")
    except KeyboardInterrupt:
        sys.exit(130)  # Typer does the same, but only once the command has been imported.
    except (VoxsealError, OSError) as error:
        fail(str(error))
    except Exception:  # noqa: BLE001
        # Python's own exit code for a crash is 1, which `verify` reserves for a rejection.
        import traceback

        fail(f"voxseal failed unexpectedly.\n{traceback.format_exc()}")
