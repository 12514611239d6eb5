"""The user's key, its text form and its file."""

import base64
import hashlib
import hmac
import os
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from voxseal.errors import WrongKeyError
from voxseal.files import PathLike, atomic_write, expand_home

KEY_BYTES = 32
MAX_FILE_BYTES = 1 << 24
_PREFIX = "voxseal-key-1-"
_CHECK_BYTES = 3
_WORD = re.compile(_PREFIX + "([a-z2-7]{56})")


def derive(secret: bytes, purpose: str, *, salt: bytes | None = None) -> bytes:
    """A 256-bit key for one `purpose`, by HKDF-SHA-256."""
    return HKDF(SHA256(), KEY_BYTES, salt, f"voxseal/1/{purpose}".encode()).derive(secret)


class Key:
    """One or more 256-bit secrets. The first is used to protect; any of them may open.

    A key that was loaded from a file also opens with the secrets that rotations have retired
    from that file, which are never saved with it. Neither `repr` nor `bytes` reveals any.
    """

    __slots__ = ("_retired", "_secrets", "path")

    def __init__(self, material: Sequence[bytes], *, path: Path | None = None) -> None:
        if not material or any(not isinstance(m, bytes) or len(m) != KEY_BYTES for m in material):
            raise WrongKeyError("Make a key with Key.generate(), Key.load() or Key.from_text().")
        self._secrets = tuple(dict.fromkeys(material))
        self._retired: tuple[bytes, ...] = ()
        self.path = path
        """The file that the key was loaded from or saved to."""

    @classmethod
    def generate(cls) -> Self:
        return cls([secrets.token_bytes(KEY_BYTES)])

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Read keys separated by white space. A line's text after `#` is a comment."""
        return cls(_parse(text, "The key"))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        _refuse_key_as_path(path)
        path = expand_home(path).absolute()
        key = cls(_parse(read_key_file(path), str(path)), path=path)
        # Read second: a rotation adds a key here before it takes it out of the key file.
        places = retired_key_files(path)
        found = dict.fromkeys(secret for place in places for secret in _retired_in(place))
        key._retired = tuple(secret for secret in found if secret not in key._secrets)
        return key

    def to_text(self) -> str:
        """The secrets themselves, one to a line."""
        words = (base64.b32encode(each + _check(each)).decode().lower() for each in self._secrets)
        return "\n".join(_PREFIX + word for word in words)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a file that only its owner can read."""
        _refuse_key_as_path(path)
        path = expand_home(path).absolute()
        with atomic_write(path, overwrite=overwrite, private=True) as file:
            file.write(f"{self.to_text()}\n".encode())
        self.path = self.path or path

    def derive(self, purpose: str, *, salt: bytes | None = None) -> bytes:
        """A key for one `purpose`, from the first secret."""
        return derive(self._secrets[0], purpose, salt=salt)

    def split(self) -> list["Key"]:
        """Each secret that may open, as a key of its own. The retired ones come last."""
        return [Key([each]) for each in self._secrets + self._retired]

    def has_retired(self, key: "Key") -> bool:
        """Whether the first secret of `key` is held only as a retired one."""
        return key._secrets[0] in self._retired

    def __add__(self, other: "Key") -> "Key":
        both = Key(self._secrets + other._secrets)
        retired = dict.fromkeys(self._retired + other._retired)
        both._retired = tuple(secret for secret in retired if secret not in both._secrets)
        return both

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and hmac.compare_digest(self.to_text(), other.to_text())

    def __hash__(self) -> int:
        return hash(self.derive("hash"))

    def __repr__(self) -> str:
        return f"<Key with {len(self._secrets)} hidden secret(s)>"


def retired_key_file(path: Path) -> Path:
    """Beside the key file itself, so that it is found through every symbolic link."""
    return Path(f"{os.path.realpath(path)}.retired")


def retired_key_files(path: Path) -> list[Path]:
    """The first release put the file beside a symbolic link, not beside its target."""
    return list(dict.fromkeys([retired_key_file(path), Path(f"{path}.retired")]))


def read_key_file(path: Path) -> str:
    """The whole text. Encoded with `surrogateescape`, it gives the same bytes again."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise WrongKeyError(f"Cannot read the key file {path}: {error.strerror}.") from error
    if len(data) > MAX_FILE_BYTES:
        raise WrongKeyError(f"{path} is not a key file: it is over {MAX_FILE_BYTES >> 20} MiB.")
    return data.decode(errors="surrogateescape")


def _retired_in(path: Path) -> list[bytes]:
    """Newest first. A fault in this file must not take any other key out of use."""
    found: list[bytes] = []
    with suppress(WrongKeyError):
        for line in reversed(read_key_file(path).splitlines()):
            with suppress(WrongKeyError):
                found += _parse(line, str(path))
    return found


def _refuse_key_as_path(path: PathLike) -> None:
    if _WORD.search(os.fspath(path)):
        raise WrongKeyError(
            "A key's text was given in place of a path. Use VOXSEAL_KEY, or Key.from_text()."
        )


def _check(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()[:_CHECK_BYTES]


def _parse(text: str, name: str) -> list[bytes]:
    words = re.sub(r"#[^\r\n]*", "", text.removeprefix("\ufeff")).lower().split()
    matches = [_WORD.fullmatch(word) for word in words]
    if not matches or not all(matches):
        raise WrongKeyError(
            f"{name} is not a voxseal key: that is UTF-8 text, {_PREFIX} and 56 more characters."
        )
    decoded = [base64.b32decode(match[1], casefold=True) for match in matches if match]
    if any(_check(each[:KEY_BYTES]) != each[KEY_BYTES:] for each in decoded):
        raise WrongKeyError(f"{name} fails its checksum: a character in it has changed.")
    return [each[:KEY_BYTES] for each in decoded]
