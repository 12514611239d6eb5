"""What a store's location means to SQLite and to libpq."""

import os
import re
from pathlib import PurePath
from urllib.parse import parse_qs, quote, unquote

from voxseal.errors import StoreError

# libpq's own parser would cut a password at a `/`, and then quote its parts in errors.
_URL = re.compile(
    r"""(?P<scheme>[\w+]+)://
    (?: (?P<user>[^:/?]*) (?: : (?P<password>(?:(?!\?\w+=)[^@])*) )? @ )?
    (?P<hosts>[^/?@]*) (?: / (?P<dbname>[^?@]*) )? (?: \? (?P<query>\w+=.*)? )?""",
    re.VERBOSE,
)
_HOST = re.compile(r"(?:\[(?P<ipv6>.+)\]|(?P<host>[^:]*))(?::(?P<port>\d*))?")


def sqlite_uri(path: PurePath) -> str:
    """Opens an existing file. Unlike `as_uri`, it keeps a network path's server in the path.

    SQLite refuses a URI that has an authority.
    """
    text = path.as_posix()
    rooted = text if text.startswith("/") else f"/{text}"
    return f"file://{quote(os.fsencode(rooted), safe='/:')}?mode=rw"


def postgres_parameters(url: str) -> tuple[str, dict[str, str]]:
    """A name for the store that holds no secret, and libpq's connection parameters."""
    malformed = StoreError(
        "The store's URL is malformed. Use postgresql://USER@HOST:PORT/NAME, with any @ in a "
        "password written as %40."
    )
    if not (parts := _URL.fullmatch(url)):
        raise malformed
    if parts["scheme"].partition("+")[0] not in ("postgresql", "postgres"):
        raise StoreError(f"A store is a file or a postgresql:// URL, not {parts['scheme']}://.")
    if not (found := _hosts(parts["hosts"])):
        raise malformed
    query = {name: ",".join(values) for name, values in parse_qs(parts["query"] or "").items()}
    found = {name: unquote(value) for name, value in found.items()}
    found |= {name: unquote(parts[name] or "") for name in ("user", "password", "dbname")}
    parameters = {name: value for name, value in found.items() if value.strip(",")} | query
    if (listed := _hosts(query.get("host", ""))) and listed["port"].strip(","):
        parameters |= listed  # As in ?host=a:5432&host=b:5433.
    parameters.setdefault("connect_timeout", "5")
    if "," in parameters.get("host", ""):  # A standby that lags would accept deleted users.
        parameters.setdefault("target_session_attrs", "read-write")

    login = f"{parts['user']}{':***' * bool(parts['password'])}@" * (parts["user"] is not None)
    return f"{parts['scheme']}://{login}{parts['hosts']}/{parts['dbname'] or ''}", parameters


def _hosts(text: str) -> dict[str, str] | None:
    """`a:1,b:2` as libpq's lists `a,b` and `1,2`."""
    hosts, ports = [], []
    for each in text.split(","):
        if not (match := _HOST.fullmatch(each)):
            return None
        hosts.append(match["ipv6"] or match["host"])
        ports.append(match["port"] or "")
    return {"host": ",".join(hosts), "port": ",".join(ports)}
