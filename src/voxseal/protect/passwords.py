"""Turning a password into a key, slowly."""

import unicodedata
from dataclasses import dataclass

from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from voxseal.errors import SettingError
from voxseal.protect.keys import KEY_BYTES

MIN_PASSWORD_CHARACTERS = 12
_BOUNDS = {"mebibytes": (8, 1024), "passes": (1, 10), "lanes": (1, 8)}


@dataclass(frozen=True, kw_only=True)
class PasswordCost:
    """The settings of Argon2id. They are bounded, because a file from anyone may name them."""

    mebibytes: int = 256
    passes: int = 3
    lanes: int = 1

    def __post_init__(self) -> None:
        for name, (least, most) in _BOUNDS.items():
            value = getattr(self, name)
            if type(value) is not int or not least <= value <= most:
                raise SettingError(f"Argon2id takes {least} to {most} {name}, not {value!r}.")


def password_bytes(password: str) -> bytes:
    """The same bytes for a password however a keyboard composes its accents."""
    if not isinstance(password, str):
        raise SettingError(f"A password is text, not {type(password).__name__}.")
    if not password.strip():
        raise SettingError("The password is empty. A voice alone is too easy to guess.")
    return unicodedata.normalize("NFC", password).encode(errors="surrogatepass")


def check_new_password(password: str) -> None:
    """Refuse a password that is too short to lock with. A password of any length may open."""
    if len(password_bytes(password).decode(errors="surrogatepass")) < MIN_PASSWORD_CHARACTERS:
        raise SettingError(
            f"A new lock needs a password of {MIN_PASSWORD_CHARACTERS} characters or more, since "
            "its secrecy rests on the password. Use several unrelated words, or a key file."
        )


def stretch(password: str, salt: bytes, cost: PasswordCost) -> bytes:
    function = Argon2id(
        salt=salt,
        length=KEY_BYTES,
        iterations=cost.passes,
        lanes=cost.lanes,
        memory_cost=cost.mebibytes << 10,
    )
    try:
        return function.derive(password_bytes(password))
    except MemoryError as error:
        raise SettingError(f"The password needs {cost.mebibytes} MiB of free memory.") from error
