"""A file appears whole or not at all, with and without the system's unnamed files."""

import os
import signal
import subprocess
import sys

import pytest

from voxseal.errors import FileError
from voxseal.files import atomic_write, staged_path


@pytest.fixture(params=["unnamed files", "no unnamed files", "no links"])
def _system(request, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    if request.param == "no unnamed files":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    if request.param == "no links":
        monkeypatch.setattr(os, "link", refuse)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.usefixtures("_system")
def test_a_file_is_written_and_replaced_whole_or_not_at_all(tmp_path):
    path = tmp_path / "file"
    for content, overwrite in ((b"first", False), (b"second", True)):
        with atomic_write(path, overwrite=overwrite, private=True) as file:
            file.write(content)
        assert contents(tmp_path) == {"file": content}
        assert path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(ZeroDivisionError), atomic_write(path, overwrite=True) as file:
        _ = file.write(b"third") / 0
    assert contents(tmp_path) == {"file": b"second"}
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


@pytest.mark.usefixtures("_system")
def test_a_name_that_is_taken_meanwhile_is_left_alone(tmp_path):
    with pytest.raises(FileError, match="already exists"), atomic_write(tmp_path / "file"):
        (tmp_path / "file").write_bytes(b"theirs")
    assert contents(tmp_path) == {"file": b"theirs"}


@pytest.mark.parametrize("write", [atomic_write, staged_path])
def test_a_tilde_is_the_home_folder_and_otherwise_a_letter(tmp_path, monkeypatch, write):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    with write("~/file"), write("~$notes.docx"):
        pass
    made = sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*"))
    assert made == ["home", "home/file", "~$notes.docx"]


def test_a_pipe_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with (
        pytest.raises(FileError, match="pipe or device"),
        atomic_write(tmp_path / "pipe", overwrite=True),
    ):
        pass
    assert (tmp_path / "pipe").is_fifo()


def stopped(folder, name, *, handler="signal.SIG_DFL"):
    """The exit code of a program that gets a signal while it writes under hidden names."""
    script = f"""
import os, signal, sys
from pathlib import Path
from voxseal.files import atomic_write, staged_path
del os.O_TMPFILE
signal.signal(signal.{name}, {handler})
with atomic_write("plain") as file, staged_path("store") as store:
    file.write(b"content")
    Path(f"{{store}}-journal").touch()
    assert len(os.listdir()) == 3
    os.kill(os.getpid(), signal.{name})
    Path(f"{{store}}-journal").unlink()
"""
    return subprocess.run([sys.executable, "-c", script], cwd=folder).returncode


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_removes_hidden_files_and_still_ends_the_process(tmp_path, name):
    assert stopped(tmp_path, name) == -signal.Signals[name]
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("handler", ["signal.SIG_IGN", "lambda *_: None"])
def test_a_program_that_handles_a_signal_itself_goes_on(tmp_path, handler):
    assert stopped(tmp_path, "SIGHUP", handler=handler) == 0
    assert contents(tmp_path) == {"plain": b"content", "store": b""}
