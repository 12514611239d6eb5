"""Changing the keys in a key file that other stores, locks and processes may share.

Nobody can know who else uses a key, so none is ever dropped: a replaced key moves to the file of
retired keys, which `Key.load` also reads. Comments, owner and mode stay as they are.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from voxseal.errors import FileError
from voxseal.files import staged_path
from voxseal.protect.keys import MAX_FILE_BYTES, Key, read_key_file, retired_key_file

_LOCK_SECONDS = 60
_BOM = "\ufeff"
# A new key bears this note until the old one is retired. If a kill comes between the two, the
# note tells the next rotation which key was left behind.
_NOTE = " # replacing key "
_NOTED = re.compile(rf"(\S+){_NOTE}([0-9a-f]{{16}})")


def add_key(path: Path, new: Key, *, replacing: Key) -> None:
    """Put `new` above the key that it is to replace, or last if that one is retired already."""
    with _locked(path) as path:
        bom, lines, newline = _read(path)
        old = replacing.to_text()
        at = next((at for at, line in enumerate(lines) if old in _words(line)), len(lines))
        lines.insert(at, f"{new.to_text()}{_NOTE}{_label(replacing)}{newline}")
        _write(path, bom + "".join(lines), like=path)


def retire_key(path: Path, old: Key, *, successor: Key) -> Path:
    """Move `old` to the file of retired keys, and return that file."""
    with _locked(path) as path:
        bom, lines, _ = _read(path)
        text = "".join(lines)
        held = {_label(key): key.to_text() for key in Key.from_text(text).split()}
        notes = dict(_NOTED.findall(text))
        leaving = [old.to_text()]
        while earlier := held.pop(notes.get(leaving[0], ""), None):
            leaving.insert(0, earlier)

        retired = retired_key_file(path)
        retired_bom, kept, newline = _read(retired) if retired.exists() else ("", [], "\n")
        known = {word for line in kept for word in _words(line)}
        kept += [word + newline for word in leaving if word not in known]
        _write(retired, retired_bom + "".join(kept), like=path)

        done = {*leaving, successor.to_text()}
        lines = [_NOTED.sub(lambda m: m[1] if m[1] in done else m[0], line) for line in lines]
        _write(path, bom + "".join(_without(leaving, line) for line in lines), like=path)
    return retired


@contextmanager
def _locked(path: Path) -> Iterator[Path]:
    """Yield the file behind any symbolic links, while no other process may change it."""
    real = Path(os.path.realpath(path))
    remedy = "Make a key with `voxseal new-key FILE` and pass --new-key-file FILE."
    if not real.is_file():
        raise FileError(f"{path} is not a file that can take a new key. {remedy}")
    lock = Path(f"{real}.lock")
    try:
        with FileLock(lock, timeout=_LOCK_SECONDS):
            with suppress(OSError):  # So that the key's owner can take a lock that root made.
                _copy_access(real, lock)
            yield real
    except Timeout:
        raise FileError(f"Another process has held {lock} for {_LOCK_SECONDS} s.") from None
    except OSError as error:
        raise FileError(f"Cannot change the key file {path}: {error.strerror}. {remedy}") from error


def _read(path: Path) -> tuple[str, list[str], str]:
    """Any byte order mark, the lines with their ends, and the line end that the file uses."""
    text = read_key_file(path)
    bom = _BOM * text.startswith(_BOM)
    newline = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text.removeprefix(bom))
    return bom, [line if line[-1] in "\r\n" else line + newline for line in lines], newline


def _words(line: str) -> list[str]:
    return line.partition("#")[0].lower().split()


def _without(words: list[str], line: str) -> str:
    if set(words).isdisjoint(_words(line)):
        return line
    keys, mark, comment = line.partition("#")
    return (re.sub("|".join(words), "", keys, flags=re.IGNORECASE) + mark + comment).lstrip()


def _label(key: Key) -> str:
    return key.derive("key file label")[:8].hex()


def _write(path: Path, text: str, *, like: Path) -> None:
    data, mode = text.encode(errors="surrogateescape"), stat.S_IMODE(like.stat().st_mode)
    if len(data) > MAX_FILE_BYTES:
        raise FileError(f"{path} is full. Take out the keys that nothing needs any more.")
    with staged_path(path, overwrite=True, private=True) as staged:
        try:
            _copy_access(like, staged)
        except PermissionError as error:
            raise FileError(
                f"Cannot keep the owner and group of {like}. Rotate as its owner or as root, or "
                "make a key with `voxseal new-key FILE` and pass --new-key-file FILE."
            ) from error
        staged.write_bytes(data)
    path.chmod(mode)


def _copy_access(source: Path, target: Path) -> None:
    """The owner, group, access list and mode, except that the owner may always write."""
    wanted, present = source.stat(), target.stat()
    if (wanted.st_uid, wanted.st_gid) != (present.st_uid, present.st_gid):
        os.chown(target, wanted.st_uid, wanted.st_gid)
    shutil.copystat(source, target)
    target.chmod(stat.S_IMODE(wanted.st_mode) | stat.S_IWUSR)
