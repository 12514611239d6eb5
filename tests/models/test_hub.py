import hashlib
import json
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants
from typer.testing import CliRunner

from tests.command import voxseal
from tests.networks import small_camplus
from voxseal.audio.runtime import runtime_version
from voxseal.cli.app import build_app
from voxseal.errors import FileError, ModelError
from voxseal.models import hub

CONTENT = small_camplus().SerializeToString()
PINNED = replace(hub.CAMPPLUS, size=len(CONTENT), sha256=hashlib.sha256(CONTENT).hexdigest())
REMEDIES = r"--model PATH.*--model gmm"


class Hub(BaseHTTPRequestHandler):
    """HEAD is the hub, which redirects, and GET is its storage. Each works off its `faults`."""

    def fault(self):
        self.server.requests.append((self.command, self.path, self.headers))
        faults = self.server.faults[self.command]
        return faults.pop(0) if faults else None

    def do_HEAD(self):
        fault = self.fault()
        if fault == "silent":
            return self.server.finished.wait()
        headers = {
            "Location": f"http://localhost:{self.server.server_port}/storage?signature=secret",
            "X-Repo-Commit": PINNED.revision,
            "X-Linked-Etag": PINNED.sha256,
            "X-Linked-Size": PINNED.size,
        }
        return self.answer(fault or 302, 0, {} if fault else headers)

    def do_GET(self):
        fault = self.fault()
        if isinstance(fault, int):
            return self.answer(fault, 0, {})
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        body = (CONTENT[::-1] if fault == "altered" else CONTENT)[start:]
        part = {"Content-Range": f"bytes {start}-{PINNED.size - 1}/{PINNED.size}"} if start else {}
        self.answer(206 if start else 200, 10**12 if fault == "endless" else len(body), part)
        with suppress(OSError):
            return self.send_body(body, fault)

    def send_body(self, body, fault):
        most = len(body) * 9 // 10
        self.wfile.write(body[:most])
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        self.server.finished.wait({"pause": 6, "silent": None}.get(fault, 0))
        if fault not in ("cut", "reset"):
            self.wfile.write(body[most:])
        while fault == "endless":
            self.wfile.write(body)

    def answer(self, status, length, headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


def point_at(monkeypatch, port, login=""):
    address = f"http://{login}127.0.0.1:{port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setenv("HF_ENDPOINT", address)


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)  # It was imported before us.


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A mock of the hub. The client's waits are noted in `waits`, and not waited."""
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_TOKEN", "made-up")
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", constants.DEFAULT_DOWNLOAD_TIMEOUT)
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 10_000)
    monkeypatch.setattr(hub, "CAMPPLUS", PINNED)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.faults, server.requests, server.waits = {"HEAD": [], "GET": []}, [], []
        server.finished = threading.Event()
        monkeypatch.setattr(time, "sleep", server.waits.append)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        point_at(monkeypatch, server.server_port)
        yield server
        server.finished.set()
        server.shutdown()


def headers_of(server, method):
    return [headers for command, _, headers in server.requests if command == method]


def test_a_file_comes_from_the_real_hub():
    pinned = hub.PinnedFile(
        name="tokenizer",
        repository="Xenova/whisper-tiny",
        revision="5332fcc35e32a33b86612b9a57a89be7906102b1",
        file_name="tokenizer.json",
        size=2_480_466,
        sha256="27fc476bfe7f17299480be2273fc0608e4d5a99aba2ab5dec5374b4482d1a566",
        remedy="This test needs huggingface.co.",
    )
    steps = []
    path = hub.cached_path(pinned, progress=lambda *step: steps.append(step))
    assert "<|startoftranscript|>" in path.read_text("utf-8")
    assert (steps[-1], list(path.parent.iterdir())) == ((pinned.size, pinned.size), [path])


def test_it_is_downloaded_once_from_the_pinned_revision(server, capfd):
    steps = []
    path = hub.campplus_path(progress=lambda *step: steps.append(step))
    assert path.read_bytes() == CONTENT
    assert (steps[0], steps[-1]) == ((10_000, len(CONTENT)), (len(CONTENT), len(CONTENT)))
    assert hub.campplus_path() == hub.campplus_path(download=False) == hub.fetch_campplus() == path
    assert {address for command, address, _ in server.requests if command == "HEAD"} == {
        f"/{PINNED.repository}/resolve/{PINNED.revision}/{PINNED.file_name}"
    }
    assert (len(headers_of(server, "GET")), list(path.parent.iterdir())) == (1, [path])
    assert capfd.readouterr() == ("", "")


def test_the_token_goes_to_the_hub_alone_and_the_machine_is_not_described(server):
    hub.campplus_path()
    assert {each["Authorization"] for each in headers_of(server, "HEAD")} == {"Bearer made-up"}
    assert {each["Authorization"] for each in headers_of(server, "GET")} == {None}
    assert {headers["User-Agent"] for *_, headers in server.requests} == {"voxseal"}


def test_the_first_releases_download_is_used_without_importing_the_client(tmp_path):
    path = tmp_path / "cache/voxseal/models/campplus-aa3cfc16963a.onnx"
    path.parent.mkdir(parents=True)
    path.write_bytes(bytes(28_281_164))
    script = """
import sys
from voxseal.models.hub import campplus_path
print(campplus_path(), "huggingface_hub" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{path} False\n"


@pytest.mark.parametrize(
    ("method", "faults"),
    [
        *((method, [status] * 3) for method in ("HEAD", "GET") for status in (429, 503)),
        ("GET", ["pause"]),
        ("GET", ["reset"]),
    ],
    ids=str,
)
def test_a_passing_fault_is_survived(server, method, faults):
    server.faults[method] += faults
    assert hub.campplus_path().read_bytes() == CONTENT
    assert not server.faults[method]


@pytest.mark.parametrize("fault", ["cut", "silent"])
def test_a_transfer_that_stops_at_90_percent_is_resumed(server, monkeypatch, fault):
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 1)
    server.faults["GET"] = [fault]
    assert hub.campplus_path().read_bytes() == CONTENT
    assert headers_of(server, "GET")[1]["Range"] == f"bytes={len(CONTENT) * 9 // 100_000 * 10_000}-"


@pytest.mark.parametrize(
    ("method", "fault", "cause", "most_seconds"),
    [
        ("HEAD", 401, "status 401.*HF_TOKEN", 0),
        ("HEAD", 403, "status 403", 0),
        ("HEAD", 404, "status 404", 0),
        ("HEAD", "silent", "timed out", 0),
        ("HEAD", 503, "status 503", 23),
        ("GET", 403, "status 403", 0),
        ("GET", 503, "status 503", 7),
        ("GET", "altered", "SHA-256", 0),
        ("GET", "endless", "more than the pinned size", 0),
    ],
)
def test_a_failure_names_its_cause_and_leaves_nothing(
    server, monkeypatch, method, fault, cause, most_seconds
):
    if fault == "silent":
        monkeypatch.setattr(hub, "_FIRST_ANSWER_SECONDS", 0.3)
    server.faults[method] = [fault] * 100
    with pytest.raises(ModelError, match=f"{cause}.*{REMEDIES}") as refusal:
        hub.campplus_path()
    assert not any(secret in str(refusal.value) for secret in ("made-up", "secret"))
    assert sum(server.waits) <= most_seconds
    assert not list(hub.models_folder().iterdir())


def test_a_timeout_of_decades_is_no_fault(server, monkeypatch):
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        monkeypatch.setattr(constants, name, 1_500_000_000)
    assert hub.campplus_path().read_bytes() == CONTENT


def test_a_mirrors_password_is_not_shown(server, monkeypatch):
    point_at(monkeypatch, 9, "me:p@ss-word@")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match=r"http://127\.0\.0\.1:9/") as refusal:
        hub.campplus_path()
    assert "ss-word" not in str(refusal.value)


def test_a_refused_connection_fails_at_once(server, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        point_at(monkeypatch, deaf.getsockname()[1])
        with pytest.raises(ModelError, match=f"refused.*{REMEDIES}"):
            hub.campplus_path()
    assert not server.waits


def test_no_request_is_made_if_it_is_forbidden_or_useless(server, tmp_path, monkeypatch):
    with pytest.raises(ModelError, match=f"has not been downloaded.*{REMEDIES}"):
        hub.campplus_path(download=False)
    (tmp_path / "mine").write_text("keep")
    with pytest.raises(FileError, match="already exists"):
        hub.fetch_campplus(tmp_path / "mine")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "mine"))
    with pytest.raises(ModelError, match=f"cannot be saved.*{REMEDIES}"):
        hub.campplus_path()
    offline = voxseal("fetch-model", "--out", tmp_path / "m", env={"HF_HUB_OFFLINE": 1})
    assert all(words in offline.stderr for words in ("offline mode", "--model gmm"))
    assert (server.requests, (tmp_path / "mine").read_text()) == ([], "keep")


@pytest.mark.usefixtures("server")
def test_a_damaged_download_is_replaced():
    path = hub.campplus_path()
    path.write_bytes(CONTENT[:-1])
    assert hub.campplus_path().read_bytes() == CONTENT
    path.write_bytes(CONTENT[::-1])
    assert hub.fetch_campplus().read_bytes() == CONTENT


def test_the_command_saves_a_copy_and_prepares_it(server, tmp_path, monkeypatch):
    monkeypatch.setenv("VOXSEAL_NETWORK", "int8")

    def fetch(*options):
        result = CliRunner().invoke(build_app("fetch-model"), ["fetch-model", "--json", *options])
        return json.loads(result.stdout)["path"]

    out = tmp_path / "image/campplus.onnx"
    assert fetch("--out", str(out)) == str(out)
    assert out.read_bytes() == CONTENT
    prepared = [".int8"] if runtime_version() >= (1, 29) else []
    assert [path.suffix for path in hub.models_folder().glob("*")] == prepared
    assert list(out.parent.iterdir()) == [out]
    assert fetch() == str(hub.campplus_path(download=False))
    server.faults["HEAD"] = [403] * 100
    out.write_text("old")
    fetch("--out", str(out), "--force")
    assert out.read_bytes() == CONTENT


def test_the_command_asks_only_for_the_file_and_fails_with_the_remedies(server, monkeypatch):
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY", raising=False)
    server.faults["HEAD"] = [403] * 100
    result = voxseal("fetch-model")
    assert (result.returncode, result.stdout, headers_of(server, "GET")) == (2, "", [])
    assert all(words in result.stderr for words in ("status 403", "--model gmm", "--model PATH"))
