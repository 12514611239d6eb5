"""Bearer tokens and their scopes. Only a keyed hash of each is kept.

The hash covers the scopes and is sealed under the store's data key, so someone who can write rows
but lacks the current key can neither make a token nor widen one.
"""

import hmac
import re
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, bindparam, insert, select, update

from voxseal.errors import SettingError
from voxseal.protect.keys import derive
from voxseal.store import auditlog
from voxseal.store.encrypted import EncryptedDatabase
from voxseal.store.header import StoreKeys
from voxseal.store.salvage import checked
from voxseal.store.schema import tokens
from voxseal.store.transaction import Transaction

SCOPES = ("verify", "identify", "enroll", "list", "delete")

_PREFIX = "voxseal-token-"
_TEXT = re.compile(_PREFIX + "([0-9a-f]{12})-[0-9a-f]{64}")
_BY_ID = select(tokens).where(tokens.c.id == bindparam("id"))
_MAX_LABEL_CHARACTERS = 100


@dataclass(frozen=True)
class Token:
    """What may be shown about a token."""

    id: str
    scopes: tuple[str, ...]
    label: str
    created_at: float
    revoked: bool = False


def create_token(
    vault: EncryptedDatabase, scopes: Iterable[str], *, label: str = ""
) -> tuple[Token, str]:
    """Return the token and its text, which cannot be had again."""
    wanted = set(scopes)
    if not wanted or not wanted <= set(SCOPES):
        raise SettingError(
            f"A token needs one or more of the scopes {', '.join(SCOPES)}, not {sorted(wanted)}."
        )
    if len(label) > _MAX_LABEL_CHARACTERS or not label.isprintable():
        raise SettingError(f"A label is one line of up to {_MAX_LABEL_CHARACTERS} characters.")
    with vault.write() as transaction:
        return _insert(transaction, tuple(scope for scope in SCOPES if scope in wanted), label)


def create_first_token(vault: EncryptedDatabase) -> tuple[Token, str] | None:
    """A token with every scope, unless the store has ever had one."""
    with vault.write() as transaction:
        if transaction.connection.scalar(select(tokens.c.id).limit(1)):
            return None
        return _insert(transaction, SCOPES, "first start")


def check_token(vault: EncryptedDatabase, text: str) -> Token | None:
    """The token that `text` is, or None if it is unknown or revoked."""
    if not (match := _TEXT.fullmatch(text)):
        return None
    with vault.read() as transaction:
        row = transaction.connection.execute(_BY_ID, {"id": match[1]}).first()
    if row is None or not (digest := transaction.open_digest(row.id, row.digest)):
        return None
    genuine = hmac.compare_digest(digest, _digest(transaction.keys, text, row.scopes))
    return _token(row) if genuine else None


def list_tokens(vault: EncryptedDatabase) -> list[Token]:
    with vault.read() as transaction:
        rows = transaction.connection.execute(select(tokens).order_by(tokens.c.created_at))
        return [_token(checked(tokens, row)) for row in rows.all()]


def revoke_token(vault: EncryptedDatabase, id_or_text: str) -> str:
    """Refuse a token from the next request on. Return its id."""
    whole = _TEXT.fullmatch(id_or_text)
    token_id = whole[1] if whole else id_or_text
    revoke = update(tokens).where(tokens.c.id == token_id).values(digest=None)
    with vault.write() as transaction:
        if not token_id.isascii() or not transaction.connection.execute(revoke).rowcount:
            raise SettingError("There is no such token. `voxseal token list` shows their ids.")
        auditlog.append(transaction.connection, auditlog.Entry("token", "revoked", token_id))
    return token_id


def _insert(transaction: Transaction, scopes: tuple[str, ...], label: str) -> tuple[Token, str]:
    token = Token(secrets.token_hex(6), scopes, label, time.time())
    text, listed = f"{_PREFIX}{token.id}-{secrets.token_hex(32)}", " ".join(scopes)
    transaction.connection.execute(
        insert(tokens).values(
            id=token.id,
            digest=transaction.seal_digest(token.id, _digest(transaction.keys, text, listed)),
            scopes=listed,
            label=label,
            created_at=token.created_at,
        )
    )
    auditlog.append(transaction.connection, auditlog.Entry("token", "created", token.id))
    return token, text


def _digest(keys: StoreKeys, text: str, scopes: str) -> bytes:
    return hmac.digest(derive(keys.secret, "store tokens"), f"{text} {scopes}".encode(), "sha256")


def _token(row: Row[Any]) -> Token:
    return Token(row.id, tuple(row.scopes.split()), row.label, row.created_at, row.digest is None)
