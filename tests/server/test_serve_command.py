import json
import os
import pty
import re
import socket
import ssl
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tests.clips import encode, probe_clip, samples_of
from tests.command import voxseal
from tests.keyholders import key_holder_process
from tests.server.talk import PCM, READY, STOP
from tests.serving import Client, replica, self_signed, serve_process, until_closed
from voxseal import Key
from voxseal.errors import SettingError
from voxseal.keyholder.folder import KeyHolderFolder
from voxseal.server import listening
from voxseal.server.settings import Settings

TOKEN = r"voxseal-token-[0-9a-f-]+"


@pytest.fixture
def env(make_store, tmp_path):
    key = Key.generate()
    make_store(tmp_path / "voices.db", key=key).close()
    return {"VOXSEAL_STORE": tmp_path / "voices.db", "VOXSEAL_KEY": key.to_text()}


def logged(log, pattern):
    deadline = time.monotonic() + 120
    while not (found := re.search(pattern, log.read_text())):
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.05)
    return found[1]


def bytes_written(process):
    """To files, pipes and terminals, even deleted ones. Sockets do not count."""
    return int(re.search(r"wchar: (\d+)", Path(f"/proc/{process.pid}/io").read_text())[1])


@pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc")
def test_with_no_setup_it_serves_loopback_and_leaves_no_token_name_or_audio(tmp_path):
    env = {f"XDG_{kind}_HOME": tmp_path / kind for kind in ("DATA", "CONFIG")}
    log, speech = tmp_path / "log", samples_of(probe_clip("ljspeech"))
    large = encode(np.pad(speech, (0, 60 * 16_000)), codec="pcm_f32le")
    with serve_process("--model", "paper", log=log, env=env) as run:
        handed = Path(logged(log, r"it is in (.*)\n"))
        assert handed.stat().st_mode & 0o777 == 0o600
        token = handed.read_text().strip()
        with Client(logged(log, r"at (http://127\.0\.0\.1:\d+)"), token) as client:
            client.raw("enroll", "Ottoline", large).raise_for_status()
            before = bytes_written(run)
            reply = client.post("/v1/verify", data={"user": "Ottoline"}, files={"audio": large})
            assert reply.json()["accepted"]
            assert bytes_written(run) - before < 200_000 < len(large) / 10
        assert not handed.exists()
        run.terminate()
        assert (run.stdout.read(), run.wait()) == (b"", 0)
    assert "Created the store" in log.read_text()
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        for secret in (token[-64:].encode(), b"Ottoline", large[20_000:20_032]):
            assert secret not in path.read_bytes(), path


@pytest.mark.skipif(sys.platform != "linux", reason="Reads another process's limits")
def test_a_crash_of_the_service_or_the_key_holder_dumps_no_memory(env, tmp_path, request):
    import resource

    before = resource.getrlimit(core := resource.RLIMIT_CORE)
    request.addfinalizer(lambda: resource.setrlimit(core, before))
    resource.setrlimit(core, (before[1], before[1]))  # The children inherit the most there is.
    (folder := KeyHolderFolder(tmp_path / "keyholder")).create()
    with (
        replica(log=tmp_path / "log", env=env) as service,
        key_holder_process(folder.path, log=tmp_path / "log") as holder,
    ):
        limits = {resource.prlimit(each.pid, core)[0] for each in (service, holder)}
    assert limits == {1 if before[1] else 0}  # With 0, Linux would still call a crash handler.


def test_a_terminal_is_shown_the_first_token_once_with_a_link(env, tmp_path):
    reader, terminal = pty.openpty()
    with serve_process(log=tmp_path / "log", env=env, stdout=terminal), os.fdopen(reader) as lines:
        os.close(terminal)
        link = next(line for line in lines if "#token=" in line)
        url, token = re.search(rf"(http\S+)/#token=({TOKEN})", link).groups()
        with Client(url, token) as client:
            assert client.get("/v1/users").json() == {"users": ["cori", "john"]}
    assert token not in (tmp_path / "log").read_text()


def test_tokens_are_made_listed_revoked_and_audited_over_https(env, tmp_path):
    def token_command(*arguments):
        result = voxseal("token", *arguments, env=env)
        assert result.returncode == 0, result.stderr
        return result.stdout

    token = token_command("create", "--scope", "verify,list", "--label", "[b]door").strip()
    certificate = self_signed(tmp_path / "tls.pem")
    options = "--tls-cert", certificate, "--verify-tries", 1, "--verify-delay", 900
    options += "--max-message-kb", 1
    with replica(*options, log=tmp_path / "log", env=env) as process:
        assert process.token is None
        trusting = ssl.create_default_context(cafile=certificate)
        with Client(process.url, token, verify=trusting) as client:
            assert client.base_url.scheme == "https"
            replies = [client.act("verify", "john", probe_clip("cori")) for _ in range(2)]
            assert int(replies[1].headers["Retry-After"]) > 800
            with client.socket(PCM | {"user": "cori"}, STOP, ssl=trusting) as line:
                assert until_closed(line)[:2] == ([READY], 1000)
            with client.socket(bytes(1001), ssl=trusting) as line:
                assert until_closed(line)[1] == 1009
            with client.socket(ssl=trusting) as line:
                line.send(b"\xff", text=True)
                assert until_closed(line)[1] == 1007
            token_id = client.get("/v1/token").json()["id"]
            token_command("revoke", token_id)
            assert client.get("/v1/users").status_code == 401
    assert "ERROR" not in (tmp_path / "log").read_text()
    assert re.search(rf"{token_id} +revoked .* \[b\]door", token_command("list"))
    entries = json.loads(token_command("log", "--user", "john", "--json"))
    assert [entry["outcome"] for entry in entries] == ["rejected", "too_many_attempts"]


def test_a_mistyped_store_is_not_created(tmp_path):
    result = voxseal("serve", "--port", 0, "--store", tmp_path / "typo.db")
    assert (result.returncode, "There is no store" in result.stderr) == (2, True)
    assert not list(tmp_path.iterdir())


def test_bad_settings_name_their_cause(tmp_path):
    with listening.listen("127.0.0.1", 0, encrypted=False) as taken:
        assert taken.proto == socket.IPPROTO_TCP
        with pytest.raises(SettingError, match="another --host or --port"):
            listening.listen(*taken.getsockname(), encrypted=False)
    with pytest.raises(SettingError, match="Cannot use the certificate"):
        listening.load_tls(tmp_path / "missing.pem", None)
    for value in (0, float("nan"), float("inf")):
        with pytest.raises(SettingError, match="--queue-timeout"):
            Settings(queue_timeout=value)


def test_plain_http_is_for_loopback_only():
    for address in ("0.0.0.0", "::"):
        listening.require_privacy(address, encrypted=True)
        with pytest.raises(SettingError, match="--behind-proxy"):
            listening.require_privacy(address, encrypted=False)
    listening.require_privacy("::1", encrypted=False)
