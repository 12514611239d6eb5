"""Writing a file so that it appears whole or not at all, however the process ends."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeAlias

from voxseal.errors import FileError, SettingError

PathLike: TypeAlias = str | os.PathLike[str]

_LONGEST_PATH = 1024
_STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGHUP", "SIGQUIT", "SIGTERM")]
_unfinished: dict[Path, int] = {}
"""Each staged file, and the process that it belongs to: a forked child must leave it alone."""


def is_content(path: PathLike) -> bool:
    """Whether `path` is rather data written out as text, which no message may repeat."""
    text = os.fspath(path)
    return (len(text) > _LONGEST_PATH or ";base64," in text) and not os.path.exists(text)  # noqa: PTH110


def expand_home(path: PathLike) -> Path:
    """`path`, with a leading `~` read as a shell does. No shell does so in `--out=~/x`."""
    if is_content(path):
        raise SettingError("A data URL or other long text was given in place of a path.")
    path = Path(path)
    try:
        return path.expanduser()
    except RuntimeError:
        if len(path.parts) == 1:  # A file's name, such as ~voices.db.
            return path
        raise SettingError(f"There is no home folder {path.parts[0]}. Give a full path.") from None


@contextmanager
def atomic_write(
    path: PathLike, *, overwrite: bool = False, private: bool = False
) -> Iterator[BinaryIO]:
    """Yield an empty file, open to write and read, that becomes `path` if the block succeeds.

    Where the system allows it the file has no name until then, so that even SIGKILL leaves
    nothing. `private` makes it readable by its owner only, from its first byte.
    """
    mode = 0o600 if private else 0o666
    with _destination(path, overwrite) as target:
        if (descriptor := _open_unnamed(target.parent, mode)) is None:
            with _staged(target, overwrite) as staged, _created(staged, mode) as file:
                yield file
            return
        with os.fdopen(descriptor, "r+b") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
            if not overwrite and _link_unnamed(descriptor, target):
                return
            # A link cannot replace a file, and some systems refuse links altogether.
            with _staged(target, overwrite) as staged:
                if not _link_unnamed(descriptor, staged):
                    file.seek(0)
                    with _created(staged, mode) as copy:
                        shutil.copyfileobj(file, copy)


@contextmanager
def staged_path(
    path: PathLike, *, overwrite: bool = False, private: bool = False
) -> Iterator[Path]:
    """Like `atomic_write`, for a writer that needs a name. SIGKILL leaves the hidden file."""
    with _destination(path, overwrite) as target, _staged(target, overwrite) as staged:
        staged.touch(0o600 if private else 0o666, exist_ok=False)
        yield staged
        _sync(staged, os.O_RDWR)


class _TakenError(Exception):
    """Another file has the name."""


@contextmanager
def _destination(path: PathLike, overwrite: bool) -> Iterator[Path]:
    """Yield the real place of `path`, in a folder that exists, and explain what goes wrong."""
    try:
        given = expand_home(path)
        if given.exists() and not given.is_file():
            raise FileError(
                f"{path} is a folder, pipe or device. Give the name of a file to write."
            )
        if given.exists() and not overwrite:
            raise _TakenError
        target = Path(os.path.realpath(given))
        target.parent.mkdir(parents=True, exist_ok=True)
        yield target
        if os.name == "posix":
            _sync(target.parent, os.O_RDONLY)
    except _TakenError:
        raise FileError(
            f"{path} already exists. Choose another name, or remove it first."
        ) from None
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def _created(path: Path, mode: int) -> Iterator[BinaryIO]:
    with open(path, "x+b", opener=partial(os.open, mode=mode)) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _open_unnamed(folder: Path, mode: int) -> int | None:
    """Only Linux has such files, and not on every file system."""
    try:
        return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode)
    except (AttributeError, OSError):
        return None


def _link_unnamed(descriptor: int, name: Path) -> bool:
    try:
        # The folder's descriptor is unused, but without one Python does not follow the link.
        os.link(f"/proc/self/fd/{descriptor}", name, src_dir_fd=descriptor, follow_symlinks=True)
    except OSError:
        return False
    return True


@contextmanager
def _staged(target: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden name beside `target`. The block's file there is then moved or removed."""
    staged = target.with_name(f".voxseal-{secrets.token_hex(8)}.part")
    with _removed_afterwards(staged):
        yield staged
        if overwrite:
            staged.replace(target)
        else:
            _claim(staged, target)


@contextmanager
def _removed_afterwards(staged: Path) -> Iterator[None]:
    """Remove `staged` when the block ends, or when a signal ends the process inside it.

    Only signals that would kill the process outright are taken, so a program's own handlers and
    `nohup` keep working. Python lets only the main thread take them.
    """
    in_main = threading.current_thread() is threading.main_thread()
    fatal = [each for each in _STOP_SIGNALS if in_main and signal.getsignal(each) is signal.SIG_DFL]
    _unfinished[staged] = os.getpid()
    try:
        for number in fatal:
            signal.signal(number, _remove_and_die)
        yield
    finally:
        with suppress(OSError):
            staged.unlink()
        del _unfinished[staged]
        for number in fatal:
            if signal.getsignal(number) is _remove_and_die:
                signal.signal(number, signal.SIG_DFL)


def _remove_and_die(number: int, _frame: object) -> None:
    """An exception in its place could be swallowed by a native library, or wait for threads."""
    for staged, process in _unfinished.copy().items():
        if process == os.getpid():
            with suppress(OSError):
                for path in staged.parent.glob(f"{staged.name}*"):  # SQLite adds a journal.
                    path.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # The first process of a container survives its own signal.


def _claim(staged: Path, target: Path) -> None:
    """Give `staged` the name `target`, unless another writer took it meanwhile."""
    try:
        os.link(staged, target)
    except OSError:
        # Either the name is taken, or this file system (FAT, some shares) has no hard links.
        if target.exists():
            raise _TakenError from None
        staged.replace(target)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
