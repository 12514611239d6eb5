"""Closed and broken standard streams, and Ctrl-C, give no traceback and no false verdict."""

import os
import subprocess
import sys

import pytest

from tests.command import shell
from voxseal.cli import app


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_closed_stream_changes_no_result(tmp_path, closed):
    done = shell(f"voxseal new-key key {closed}", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    again = shell(f"voxseal new-key key {closed}", cwd=tmp_path)
    assert (again.returncode, again.stdout) == (2, "")
    assert "Traceback" not in again.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["-m", "voxseal", "--version"],
        ["-c", "from voxseal.cli.output import say_table; say_table(['a'], [['b']])"],
    ],
)
def test_a_broken_pipe_is_an_error_and_not_a_rejection(arguments):
    readable, writable = os.pipe()
    os.close(readable)
    done = subprocess.run([sys.executable, *arguments], stdout=writable, stderr=subprocess.PIPE)
    os.close(writable)
    assert (done.returncode, done.stderr) == (2, b"")


def test_ctrl_c_while_a_command_loads_exits_with_130(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(app, "import_module", interrupt)
    with pytest.raises(SystemExit, match="130"):
        app.main()
