"""Runs a Dockerfile and a Compose file with no container engine, as root on Linux.

Each command runs as it is written, under bubblewrap, with its own user, mounts and environment.
This machine's /usr, Python and PostgreSQL stand in for the base images, and all containers share
the loopback of one private network. An instruction that is not known here is an error.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from string import Template

from tests import postgres

_PATIENCE_SECONDS = 300
# What the image `postgres` does with its variables, by its documentation.
_POSTGRES_ENTRYPOINT = """
initdb --no-sync --username "$POSTGRES_USER" --pwfile "$POSTGRES_PASSWORD_FILE" --auth scram-sha-256
echo "CREATE DATABASE $POSTGRES_USER" | postgres --single -F postgres
exec postgres -c listen_addresses='*'
"""


def is_possible():
    tools = ("bwrap", "curl", "nsenter", "openssl", "setpriv")
    return all(map(shutil.which, tools)) and os.geteuid() == 0 and bool(postgres.programs())


def instructions(dockerfile):
    """Pairs of a keyword and the rest of its line."""
    text = re.sub(r"(?m)^\s*#.*\n", "", dockerfile.read_text()).replace("\\\n", "")
    return [line.split(maxsplit=1) for line in text.splitlines() if line]


def copy_context(source, target):
    """Copy what .dockerignore lets through. The last pattern that matches a path decides."""
    patterns = re.findall(r"(?m)^(!?)([^#\n].*)", (source / ".dockerignore").read_text())

    def is_ignored(path):
        names = [each.as_posix() for each in (path, *path.parents[:-1])]
        matching = [keep for keep, pattern in patterns for name in names if fnmatch(name, pattern)]
        return bool(matching) and not matching[-1]

    def ignored(folder, names):
        return [name for name in names if is_ignored(Path(folder, name).relative_to(source))]

    return shutil.copytree(source, target, ignore=ignored)


@dataclass
class Image:
    """`borrowed` are folders of this machine, which it has read-only at the same paths."""

    root: Path
    borrowed: list
    env: dict
    user: str = "0:0"
    workdir: str = "/"
    command: list = field(default_factory=list)

    def __post_init__(self):
        self.borrowed = ["/usr", "/etc", *self.borrowed]
        for folder in [*self.borrowed, "/tmp"]:
            self.path(folder).mkdir(parents=True, exist_ok=True)
        for name in ("/bin", "/lib", "/lib64", "/sbin"):
            if Path(name).is_symlink():
                self.path(name).symlink_to(Path(name).readlink())
            elif Path(name).exists():
                self.borrowed.append(name)

    def path(self, inside):
        return self.root / Path(self.workdir, inside).relative_to("/")

    def sandboxed(self, command, *, options=(), files=(), env=None, user=None, read_only=False):
        uid, gid = (user or self.user).split(":")
        variables = self.env | (env or {})
        shown = {each: each for each in self.borrowed} | dict(files)
        # A mount on /tmp hides the folders that lead to a borrowed one.
        above = sorted({folder for each in self.borrowed for folder in Path(each).parents[:-2]})
        return [
            *("bwrap", "--die-with-parent", "--unshare-pid", "--unshare-ipc", "--clearenv"),
            *("--bind", self.root, "/", "--dev", "/dev", "--proc", "/proc"),
            *("--perms", "1777", "--tmpfs", "/dev/shm", "--chdir", self.workdir),
            *options,
            *(word for each in above for word in ("--perms", "755", "--dir", each)),
            *(word for inside, each in shown.items() for word in ("--ro-bind", each, inside)),
            *(word for name, value in variables.items() for word in ("--setenv", name, value)),
            *(["--remount-ro", "/"] if read_only else []),
            *("setpriv", "--reuid", uid, "--regid", gid, "--clear-groups", "--no-new-privs"),
            *command,
        ]


def _checked(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE_SECONDS)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _python_image(root, packages):
    programs = Path(sys.base_prefix, "bin")
    real = {each.resolve().parent for each in packages.iterdir()}
    env = {"PATH": "/opt/python:/usr/bin:/bin", "PYTHONPATH": str(packages)}
    image = Image(root, [sys.base_prefix, packages, *real], env)
    image.path("/opt/python").mkdir(parents=True)
    image.path("/opt/python/python").symlink_to(programs / "python{}.{}".format(*sys.version_info))
    return image


def _postgres_image(root):
    data = "/var/lib/postgresql/data"
    path = f"{postgres.programs().resolve()}:/usr/bin:/bin"
    env = {"PATH": path, "PGDATA": data, "LANG": "C.UTF-8"}
    image = Image(root, [], env, command=["sh", "-euc", _POSTGRES_ENTRYPOINT])
    image.path(data).mkdir(parents=True)
    os.chown(image.path(data), 999, 999)
    return image


def _copy(image, words, stages, context):
    *sources, target = words
    if sources[0].startswith("--from="):
        stage = stages[sources.pop(0).removeprefix("--from=")]
        sources = [stage.path(each) for each in sources]
    for source in (context / each for each in sources):
        if source.is_dir():
            shutil.copytree(source, image.path(target), symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy(source, image.path(target))


def build(dockerfile, context, folder, *, packages, env):
    """The last stage. pip finds `packages` installed already, and only RUN sees `env`."""
    stages = {}
    for keyword, rest in instructions(dockerfile):
        words = shlex.split(rest)
        match keyword:
            case "FROM" if words[0].startswith("python:"):
                image = stages[words[-1]] = _python_image(folder / str(len(stages)), packages)
            case "WORKDIR":
                image.workdir = rest
                image.path(rest).mkdir(parents=True)
            case "COPY":
                _copy(image, words, stages, context)
            case "ENV":
                image.env |= dict(Template(w).substitute(image.env).split("=", 1) for w in words)
            case "RUN":
                _checked(image.sandboxed(["sh", "-c", rest], env=env))
            case "USER":
                image.user = rest
            case "CMD":
                image.command = json.loads(rest)
            case _:
                assert keyword == "EXPOSE", f"{keyword} {rest}"
    return image


class Project(ExitStack):
    """The services of a Compose file. Leaving the block stops them."""

    def __init__(self, services, image, folder):
        super().__init__()
        self.services, self.folder, self._running = services, folder, {}
        self._built, self._postgres = image, _postgres_image(folder / "postgres")
        self.volumes = folder / "volumes"
        self.volumes.mkdir()
        (folder / "passwd").write_text("postgres:x:999:999::/var/lib/postgresql:/bin/sh\n")
        holder = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "sh", "-c", "echo $$; cat"]
        network = self.enter_context(
            subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        self._enter_network = ["nsenter", f"--net=/proc/{int(network.stdout.readline())}/ns/net"]

    def up(self, name):
        """Start a service after those that it depends on."""
        if name in self._running:
            return
        for other, needs in self.services[name].get("depends_on", {}).items():
            self.up(other)
            if needs["condition"] == "service_healthy":
                self.wait_until_healthy(other)
            elif needs["condition"] == "service_completed_successfully":
                assert self._running[other].wait(_PATIENCE_SECONDS) == 0, self.log(other)
        with (self.folder / f"{name}.log").open("wb") as log:
            process = subprocess.Popen(self._command(name), stdout=log, stderr=log)
        self._running[name] = self.enter_context(process)
        self.callback(process.kill)

    def stop(self, name):
        self._running[name].kill()
        self._running.pop(name).wait()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def is_healthy(self, name):
        kind, *check = self.services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return subprocess.run(self._command(name, check), capture_output=True).returncode == 0

    def wait_until_healthy(self, name):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self.is_healthy(name):
            assert self._running[name].poll() is None, self.log(name)
            assert time.monotonic() < deadline, self.log(name)
            time.sleep(0.5)

    def run(self, name, *command):
        """The output of `command`, or of the service's own, in a new container."""
        return _checked(self._command(name, command))

    def on_host(self, *command):
        """The output of a command that reaches the published ports."""
        return _checked([*self._enter_network, *command])

    def _command(self, name, command=()):
        service = self.services[name]
        assert "build" in service or service["image"].startswith("postgres:")
        image = self._built if "build" in service else self._postgres
        own = service.get("command", [])
        own = shlex.split(own) if isinstance(own, str) else own
        alone = service.get("network_mode") == "none"
        return self._enter_network + image.sandboxed(
            command or [Template(word).substitute() for word in own] or image.command,
            options=[*self._mounts(service, image), *(["--unshare-net"] if alone else [])],
            files={"/etc/hosts": self._hosts(name), "/etc/passwd": self.folder / "passwd"},
            env=service.get("environment"),
            user=service.get("user"),
            read_only=service.get("read_only", False),
        )

    def _mounts(self, service, image):
        for each in service.get("tmpfs", ()):
            image.path(target := each.partition(":")[0]).mkdir(parents=True, exist_ok=True)
            yield from ("--perms", "1777", "--tmpfs", target)
        for each in service.get("volumes", ()):
            name, target, *mode = each.split(":")
            image.path(target).mkdir(parents=True, exist_ok=True)
            if not (volume := self.volumes / name).exists():
                _checked(["cp", "--archive", image.path(target), volume])
            yield from ("--ro-bind" if mode == ["ro"] else "--bind", volume, target)

    def _hosts(self, name):
        """A container knows the names of those that share a network with it."""
        networks = {*self.services[name].get("networks", ())}
        names = [n for n, each in self.services.items() if networks & {*each.get("networks", ())}]
        if not (path := self.folder / f"{name}.hosts").exists():
            path.write_text(f"127.0.0.1 localhost {' '.join(names)}\n")
        return path
