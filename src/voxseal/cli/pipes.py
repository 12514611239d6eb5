"""Sharing the standard streams between a command's data, its recordings and its secret."""

import getpass
import os
import stat
import sys
import warnings
from collections.abc import Callable
from itertools import combinations
from typing import BinaryIO

from voxseal.errors import SettingError
from voxseal.files import PathLike
from voxseal.lock.streams import Place, same_file, status_of

_STDIN_NAMES = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_STDOUT_NAMES = ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


def claim_stdin(*inputs: PathLike | None) -> bool:
    """Whether one of `inputs` reads standard input. Two that read one pipe are refused."""
    given = [os.fspath(each) for each in inputs if each is not None]
    readers = [each for each in given if each in _STDIN_NAMES or same_file(each, sys.stdin)]
    if readers and sys.stdin is None:
        raise SettingError(f"Standard input is closed, so nothing can be read from {readers[0]}.")
    if len(readers) > 1:
        raise SettingError(
            f"Two inputs, {readers[0]} and {readers[1]}, both read standard input. "
            "Give one of them as a file."
        )
    for first, second in combinations([each for each in given if not is_file(each)], 2):
        if same_file(first, second) and not os.path.isdir(first):  # noqa: PTH112
            raise SettingError(f"{first} is given twice, and a pipe can be read only once.")
    return bool(readers)


def data_source(name: str) -> Place:
    """Standard input for any of its names, since not every kind can be opened a second time."""
    if name not in _STDIN_NAMES:
        return name
    if sys.stdin.isatty():
        raise SettingError("Standard input is a terminal. Pipe the data in, or name a file.")
    return sys.stdin.buffer


def data_output(name: str, *, as_json: bool) -> Place:
    """The stream of standard output if `name` leads there, and otherwise `name`."""
    out: Place = name
    if name in _STDOUT_NAMES or (same_file(name, sys.stdout) and not is_device(name)):
        require_open("stdout", "the result")
        if as_json:
            raise SettingError("--json and the data cannot share standard output. Drop one.")
        out = _unbuffered_stdout()
    if same_file(out, sys.stderr) and not is_device(out):
        raise SettingError(
            "Messages on standard error would be mixed into the result. "
            "Send them somewhere else, for example by leaving out 2>&1."
        )
    return out


def require_open(stream: str, what: str) -> None:
    if getattr(sys, f"__{stream}__") is None:
        raise SettingError(f"{stream} is closed, so {what} would be lost. Leave it open.")


def is_device(place: Place) -> bool:
    """Whether it is a terminal or the like, which keeps nothing."""
    status = status_of(place)
    return status is not None and stat.S_ISCHR(status.st_mode)


def is_file(place: Place) -> bool:
    status = status_of(place)
    return status is not None and stat.S_ISREG(status.st_mode)


def _unbuffered_stdout() -> BinaryIO:
    """After a broken pipe, a buffer would fail again when Python exits."""
    stream = os.fdopen(sys.stdout.fileno(), "wb", buffering=0, closefd=False)
    stream.name = "standard output"
    return stream


def read_secret(
    what: str, variable: str, *, stdin_taken: bool, new: Callable[[str], None] | None = None
) -> str:
    """Read a secret from the environment, a line of piped input, or a prompt with no echo.

    `new` checks a secret that is being chosen. At a prompt, that one is asked for twice.
    """
    check = new or (lambda _: None)
    try:
        if variable in os.environ:
            check(secret := os.environ[variable])
        elif not stdin_taken and sys.stdin and not sys.stdin.isatty():
            check(secret := _piped_line())
        else:
            # Without a terminal, getpass warns and then reads standard input, which may be data.
            with warnings.catch_warnings(action="error", category=getpass.GetPassWarning):
                check(secret := getpass.getpass(f"{what.capitalize()}: "))
                if new and getpass.getpass("Once more: ") != secret:
                    raise SettingError(f"The two {what}s differ.")
    except (getpass.GetPassWarning, EOFError, OSError):
        why = ", and standard input is in use" if stdin_taken else ""
        raise SettingError(
            f"No {what} was given{why}. Type it in a terminal, or set {variable}."
        ) from None
    except UnicodeDecodeError:
        raise SettingError(f"The {what} is not text in this system's encoding.") from None
    return secret


def _piped_line() -> str:
    if not (line := sys.stdin.readline()):
        raise EOFError
    return line.removeprefix("\ufeff").rstrip("\r\n")
