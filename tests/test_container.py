"""The Dockerfile and the Compose file, from the build to a verification."""

import hashlib
import json
import re
import threading
import tomllib
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distribution
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from tests import containers
from tests.clips import enrolment_clips, probe_clip
from voxseal.models.hub import CAMPPLUS

ROOT = Path(__file__).parent.parent
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
WRITABLE = """
import os
for folder in "/", "/opt/voxseal", "/opt/voxseal/cache", "/secrets/store", "/tmp":
    if os.access(folder, os.W_OK):
        print(folder)
print(os.getuid(), bool(os.statvfs("/opt/voxseal").f_flag & os.ST_RDONLY))
"""
# Preparing the 8-bit copy again would import onnx.
PREPARED = """
import sys
from voxseal.models.catalog import load_model
print(load_model().form, "onnx" in sys.modules)
"""


def link_requirements(folder, extras):
    """Link what voxseal with `extras` is built from and needs, and no other installed package."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project, seen = settings["project"], set()

    def add(line, extra=""):
        wanted = Requirement(line)
        if line in seen or (wanted.marker and not wanted.marker.evaluate({"extra": extra})):
            return
        seen.add(line)
        if wanted.name == "voxseal":
            more = [each for name in wanted.extras for each in optional[name]]
            for each in project["dependencies"] + more:
                add(each)
            return
        found = distribution(wanted.name)
        for name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (folder / name).exists():
                (folder / name).symlink_to(found.locate_file(name))
        for each in found.requires or ():
            for name in ("", *wanted.extras):
                add(each, name)

    optional = project["optional-dependencies"]
    folder.mkdir()
    for line in [f"voxseal[{extras}]", *settings["build-system"]["requires"]]:
        add(line)
    return folder


@contextmanager
def hub_with(files):
    """A mock of the model hub, which finds each of `files` by its name."""

    class Hub(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(files.get(Path(path).name, ""))

        def end_headers(self):
            self.send_header("X-Repo-Commit", CAMPPLUS.revision)
            self.send_header("ETag", hashlib.sha256(self.path.encode()).hexdigest())
            super().end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def pin(context, model):
    """The test data has another export of campplus than the one that users download."""
    text = (path := context / "src/voxseal/models/hub.py").read_text()
    text = text.replace(CAMPPLUS.sha256, hashlib.sha256(model.read_bytes()).hexdigest())
    path.write_text(text.replace(f"{CAMPPLUS.size:_}", str(model.stat().st_size)))


@pytest.fixture
def project(tmp_path, campplus_path, word_model):
    if not containers.is_possible():
        pytest.skip("Needs root on Linux, bubblewrap, curl, OpenSSL and PostgreSQL")
    dockerfile, context = ROOT / "Dockerfile", containers.copy_context(ROOT, tmp_path / "context")
    pin(context, campplus_path)
    (extras,) = re.findall(r'pip install .*"\.\[(.*)]"', dockerfile.read_text())
    packages = link_requirements(tmp_path / "packages", extras)
    models = {CAMPPLUS.file_name: campplus_path} | {f.name: f for f in word_model.iterdir()}
    with hub_with(models) as hub:
        # pip reads this variable backwards: 0 turns the isolation off.
        env = {"HF_ENDPOINT": hub, "PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
        image = containers.build(dockerfile, context, tmp_path, packages=packages, env=env)
    with containers.Project(SERVICES, image, tmp_path) as project:
        yield project


def kept_secrets(project):
    paths = [path for path in project.volumes.glob("*/**/*") if path.is_file()]
    return {
        path.relative_to(project.volumes).as_posix(): path.read_text().strip()
        for path in paths
        if not path.is_relative_to(project.volumes / "database")
    }


def test_the_containers_enrol_and_verify_as_a_user_who_can_write_nothing(project):
    project.up("service")
    project.wait_until_healthy("service")
    token = project.run("service", "voxseal", "token", "create", "--scope", "all").strip()
    ((address, port, inner),) = (each.split(":") for each in SERVICES["service"]["ports"])
    assert port == inner

    def post(route, *clips):
        form = [word for clip in clips for word in ("--form", f"audio=@{clip}")]
        options = "--silent", "--noproxy", "*", "--header", f"Authorization: Bearer {token}"
        url = f"http://{address}:{port}/v1/{route}"
        return json.loads(project.on_host("curl", *options, "--form", "user=cori", *form, url))

    assert post("enroll", *enrolment_clips("cori"))["user"] == "cori"
    assert post("verify", probe_clip("cori")) == {"accepted": True}
    assert post("verify", probe_clip("john")) == {"accepted": False}
    assert post("challenge")["text"]
    assert project.run("service", "python", "-c", WRITABLE).split() == ["/tmp", "10001", "True"]
    loaded = project.run("service", "env", "VOXSEAL_NETWORK=int8", "python", "-c", PREPARED)
    assert loaded.split() == ["int8", "False"]

    # Starting again must find everything in place, and replace nothing.
    secrets = kept_secrets(project)
    project.run("setup")
    assert re.search(r"(?s)postgresql://.*Users +1\n.*https://keyholder", project.run("init"))
    assert kept_secrets(project) == secrets
    logs = "".join(map(project.log, SERVICES))
    for name in ("database-password/password", "pairing/token", "store-key/store.key"):
        assert secrets[name].split()[-1] not in logs

    project.stop("keyholder")
    assert post("verify", probe_clip("cori"))["error"] == "keyholder_unavailable"
    assert not project.is_healthy("keyholder")
    assert not project.is_healthy("service")


@pytest.mark.parametrize("name", SERVICES)
def test_each_container_is_confined(name):
    service = SERVICES[name]
    assert (service["read_only"], service["cap_drop"]) == (True, ["ALL"])
    assert not service.get("user", "").startswith(("0", "root"))
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
    assert ("healthcheck" in service) == ("restart" in service)
    volumes = {each.partition(":")[0] for each in service["volumes"]}
    assert "keyholder-key" not in volumes or not volumes & {"store-key", "database"}


def test_a_key_or_store_in_the_checkout_does_not_reach_the_builder(tmp_path):
    source = tmp_path / "checkout"
    for name in ("src/a.py", "src/__pycache__/a.pyc", "voices.key", "data/voices.db", "LICENSE"):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).touch()
    (source / ".dockerignore").write_bytes((ROOT / ".dockerignore").read_bytes())
    context = containers.copy_context(source, tmp_path / "context")
    assert {path.name for path in context.rglob("*")} == {"src", "a.py", "LICENSE"}
