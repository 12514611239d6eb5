"""The socket, TLS and uvicorn."""

import ipaddress
import logging
import math
import os
import socket
import ssl
import threading
import time
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from voxseal.errors import SettingError
from voxseal.server.deadline import with_header_deadline
from voxseal.server.live.connection import BoundedSocket
from voxseal.server.refusals import log
from voxseal.server.settings import Settings

_SHUTDOWN_SECONDS = 20
_LAST_WAIT_SECONDS = 2


def load_tls(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if certificate is None:
        if key:
            raise SettingError("--tls-key needs --tls-cert.")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise SettingError(
            f"Cannot use the certificate {certificate} with the key in {key or 'that file'}: "
            f"{error.strerror}. Both must be PEM files, and belong together."
        ) from error
    return context


def require_privacy(address: str, *, encrypted: bool) -> None:
    if not encrypted and not ipaddress.ip_address(address).is_loopback:
        raise SettingError(
            f"On {address}, tokens and voices would cross the network in the clear. Give "
            "--tls-cert and --tls-key, or --behind-proxy if a proxy in front provides TLS."
        )


def listen(host: str, port: int, *, encrypted: bool) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        require_privacy(str(address[0]), encrypted=encrypted)
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise SettingError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port."
        ) from error
    # Made again to learn its protocol, without which asyncio leaves Nagle's 40 ms delay on.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, listener.detach())


def url_of(listener: socket.socket, *, tls: bool) -> str:
    host, port = listener.getsockname()[:2]
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


def build_server(
    app: ASGIApp, tls: ssl.SSLContext | None = None, settings: Settings | None = None
) -> uvicorn.Server:
    app, protocol = with_header_deadline(app)
    config = uvicorn.Config(
        app,
        http=protocol,
        ws=BoundedSocket,
        ws_max_size=math.ceil(1000 * (settings or Settings()).max_message_kb),
        ws_per_message_deflate=False,  # Audio does not shrink, and a small message could swell.
        ws_ping_timeout=None,  # A pong can queue behind audio. The idle limit finds a dead peer.
        log_config=None,
        log_level="warning",  # Below that, a socket's URL and messages are logged.
        access_log=False,  # It would hold whatever a caller puts in a URL.
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    config.load()
    config.ssl = tls
    return uvicorn.Server(config)


def bound_shutdown(server: uvicorn.Server, stop_waiting: Callable[[float], None]) -> None:
    """Once `server` is told to stop, let no wait for the database keep this process alive."""

    def watch() -> None:
        while not server.should_exit:
            time.sleep(0.2)
        deadline = time.monotonic() + _SHUTDOWN_SECONDS + _LAST_WAIT_SECONDS
        while time.monotonic() < deadline:
            stop_waiting(_LAST_WAIT_SECONDS)
            time.sleep(0.2)
        # Python would wait for ever for a thread whose database does not answer at all.
        log.error("Stopping with work unfinished. The database undoes what was not committed.")
        os._exit(0)

    threading.Thread(target=watch, name="voxseal-shutdown", daemon=True).start()


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It quotes bytes of uploads.
    logging.getLogger("uvicorn.error").addFilter(_quotes_no_message)


def _quotes_no_message(record: logging.LogRecord) -> bool:
    """uvicorn logs a socket's text that is not UTF-8 as an error, with the byte at fault."""
    return not (record.exc_info and isinstance(record.exc_info[1], UnicodeDecodeError))
