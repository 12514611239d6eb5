import os
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from tests.audio.test_microphone import FakeSound
from tests.clips import probe_clip
from tests.reading import read_aloud
from voxseal.audio.decode import decode
from voxseal.store import attempts
from voxseal.store.database import SqlDatabase

pytestmark = pytest.mark.usefixtures("word_model", "john")


def test_a_script_asks_and_answers_in_two_steps(run, tmp_path):
    asked = run("login", "john", "--ask", "--json")
    (tmp_path / "reply.wav").write_bytes(read_aloud(asked["text"], "john"))
    answer = "login", "john", "reply.wav", "--challenge", asked["id"]
    assert run(*answer, "--json") == {"accepted": True}
    assert "answered already" in run(*answer, code=2)
    _, other = run("login", "john", "--ask").splitlines()
    assert "Rejected" in run("login", "john", "reply.wav", "--challenge", other, code=1)
    assert run("login", "john", "--ask", "--grammar", "es", "--json")["language"] == "es"


def test_a_login_removes_the_marks_that_have_expired(run):
    with closing(SqlDatabase(run("info", "--json")["location"])) as database:
        with database.write() as connection:
            attempts.use_once(connection, b"long ago", until=1)
        run("login", "john", probe_clip("john"), "--challenge", "no such id", code=2)
        with database.read() as connection:
            assert not attempts.is_used(connection, b"long ago")


def test_the_microphone_opens_once_the_sentence_is_shown(run, monkeypatch, capsys):
    class Reader(FakeSound):
        def InputStream(self, **options):  # noqa: N802
            [text] = capsys.readouterr().err.removeprefix("Read aloud: ").splitlines()
            reply = decode(read_aloud(text, "john")).samples[0]
            super().__init__(np.pad(reply, (16_000, 200_000)))
            return super().InputStream(**options)

    monkeypatch.setitem(sys.modules, "sounddevice", Reader())
    assert run("login", "john", "--mic") == "Accepted\n"


def test_a_pipe_is_read_once_the_sentence_is_shown():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-m", "voxseal", "login", "john", "-"], **pipes
    ) as login:
        text = login.stderr.readline().decode().removeprefix("Read aloud: ").strip()
        assert login.communicate(read_aloud(text, "john"))[0] == b"Accepted" + os.linesep.encode()


def test_mistakes_are_refused_before_anybody_speaks(run, tmp_path):
    assert "get a sentence with --ask" in run("login", "john", probe_clip("john"), code=2)
    assert "Give one reply" in run("login", "john", code=2)
    assert "no recording" in run("login", "john", "--ask", "--mic", code=2)
    assert "leave out --challenge" in run("login", "john", "--mic", "--challenge", "x", code=2)
    assert "no grammar 'xx'" in run("login", "john", "--mic", "--grammar", "xx", code=2)
    missing = run("login", "john", "--mic", "--word-model", tmp_path, code=2)
    assert "fetch-model --words" in missing
    assert "Read aloud" not in missing


def test_fetching_a_folder_again_downloads_nothing(run, word_model):
    before = {path: path.stat().st_mtime_ns for path in word_model.iterdir()}
    assert run("fetch-model", "--words", "--out", word_model, "--json") == {"path": str(word_model)}
    assert {path: path.stat().st_mtime_ns for path in before} == before
