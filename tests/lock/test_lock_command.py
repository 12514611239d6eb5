"""`voxseal lock` and `voxseal unlock`, on audio."""

import io
import json
import os
import pty
import shutil
import signal
import subprocess
import sys

import pytest

from tests.clips import enrolment_clips, probe_clip
from tests.command import shell, voxseal
from tests.people import VectorModel, voice
from voxseal import Key
from voxseal.lock import lock_file
from voxseal.lock.container import CHUNK_BYTES

PASSWORD = {"VOXSEAL_PASSWORD": "caf\u00e9 au lait"}
OWNER, STRANGER = probe_clip("john"), probe_clip("cori")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lock")
    (folder / "notes.txt").write_text("the content")
    clips = enrolment_clips("john")
    done = voxseal(
        "lock", "notes.txt", *clips, "--model", "gmm", "--json", env=PASSWORD, cwd=folder
    )
    assert done.returncode == 0, done.stderr
    assert (folder / "notes.txt").read_text() == "the content"
    return folder / "notes.txt.voxlock", json.loads(done.stdout)["recovery_code"]


@pytest.fixture
def unlock(made, tmp_path):
    """Run `unlock` on a copy. Its result has `content`, which is None if nothing was written."""
    shutil.copy(made[0], tmp_path)

    def run(*arguments, **options):
        done = voxseal("unlock", made[0].name, *arguments, cwd=tmp_path, **options)
        written = [path for path in tmp_path.iterdir() if path.name != made[0].name]
        done.content = written[0].read_text() if written else None
        return done

    return run


def test_the_owner_opens_it_with_a_piped_password(unlock):
    done = unlock(OWNER, "--json", stdin="cafe\u0301 au lait\r\n".encode())
    assert (done.returncode, done.content) == (0, "the content")
    assert json.loads(done.stdout) == {"file": "notes.txt"}


def test_a_stranger_and_a_wrong_password_get_the_same_answer(unlock):
    stranger, guesser = unlock(STRANGER, env=PASSWORD), unlock(OWNER, env={"VOXSEAL_PASSWORD": "a"})
    assert (
        (stranger.returncode, stranger.content)
        == (guesser.returncode, guesser.content)
        == (2, None)
    )
    assert stranger.stderr == guesser.stderr
    assert "did not open" in stranger.stderr


@pytest.mark.parametrize("way", ["environment", "pipe", "dash"])
def test_the_recovery_code_opens_it_alone(made, unlock, way):
    code = made[1]
    done = unlock(
        "--recovery",
        *(["-"] if way == "dash" else []),
        env={"VOXSEAL_RECOVERY_CODE": code} if way == "environment" else {},
        stdin=code.encode() if way != "environment" else b"",
    )
    assert (done.returncode, done.content) == (0, "the content")
    assert code not in done.stdout + done.stderr


def test_a_recovery_code_as_an_argument_is_refused_and_not_repeated(made, tmp_path):
    locked, code = made
    for arguments in (
        [locked, "--recovery", code],
        [locked, "--recovery", *code.split("-")],
        [locked, code.upper()],
        ["--recovery", code],
    ):
        done = voxseal("unlock", *arguments, "--out", tmp_path / "out")
        assert done.returncode == 2
        assert "VOXSEAL_RECOVERY_CODE" in done.stderr
        assert not any(part in (done.stdout + done.stderr).lower() for part in code.split("-"))
    assert not list(tmp_path.iterdir())


def test_a_short_password_is_refused_before_anyone_speaks(tmp_path):
    (tmp_path / "plain").write_text("the content")
    done = voxseal("lock", "plain", "--mic", stdin=b"eleven long\n", cwd=tmp_path)
    assert done.returncode == 2
    assert "12 characters" in done.stderr


def test_no_password_is_an_error_that_says_how_to_give_one(unlock):
    done = unlock(OWNER)
    assert (done.returncode, done.content) == (2, None)
    assert "VOXSEAL_PASSWORD" in done.stderr


def test_a_key_file_takes_the_place_of_the_password(tmp_path):
    Key.generate().save(tmp_path / "key")
    (tmp_path / "plain").write_text("the content")
    clips, key = enrolment_clips("john"), ("--key-file", "key")
    made = voxseal("lock", "plain", *clips, *key, "--model", "gmm", "--out", "locked", cwd=tmp_path)
    assert "Recovery code: " in made.stdout
    arguments = "unlock", "locked", "-", "--out", "opened"
    assert "--key-file" in voxseal(*arguments, cwd=tmp_path).stderr
    assert voxseal(*arguments, *key, stdin=OWNER.read_bytes(), cwd=tmp_path).returncode == 0
    assert (tmp_path / "opened").read_text() == "the content"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_terminal_is_asked_twice_with_no_echo(tmp_path):
    (tmp_path / "plain").write_text("the content")
    arguments = "lock", tmp_path / "plain", *enrolment_clips("john"), "--model", "gmm"
    child, terminal = pty.fork()
    if not child:
        os.execv(sys.executable, [sys.executable, "-m", "voxseal", *map(str, arguments)])
    shown = b""
    for prompt, answer in (
        (b"Password: ", b"open, sesame\n"),
        (b"Once more: ", b"open, sesamy\n"),
        (b"differ", b""),
    ):
        while prompt not in shown:
            shown += os.read(terminal, 1024)
        if answer:
            os.write(terminal, answer)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
    os.close(terminal)
    assert b"sesam" not in shown
    assert list(tmp_path.iterdir()) == [tmp_path / "plain"]


@pytest.fixture
def run(made, tmp_path):
    """Run a script beside `data`, the lock `old.voxlock` and the clips `1`, `2`, `3` and `4`."""
    (tmp_path / "data").write_bytes(b"a first line that could pass for a password\n" * 30_000)
    shutil.copy(made[0], tmp_path / "old.voxlock")
    for number, clip in enumerate([*enrolment_clips("john"), OWNER], 1):
        shutil.copy(clip, tmp_path / str(number))
    Key.generate().save(tmp_path / "key")

    def script(text, env=PASSWORD):
        return shell(text, env=env | {"VOXSEAL_MODEL": "gmm"}, cwd=tmp_path)

    return script


@pytest.mark.parametrize(
    "script",
    [
        "cat data | voxseal lock /dev/stdin 1 2 3 --out x; cat x | voxseal unlock - 4 --out back",
        "cat data | voxseal lock - 1 2 3 --out - | voxseal unlock /dev/stdin 4 --out - > back",
        "voxseal lock <(cat data) 1 2 3 --out /dev/stdout > x\n"
        "voxseal unlock x 4 --out /dev/stdout | cat > back",
        "mkfifo in out; cat data > in & voxseal lock in 1 2 3 --out out &\n"
        "voxseal unlock out 4 --out back; wait $!",
    ],
    ids=["standard input", "one pipeline", "substitution", "named pipes"],
)
def test_data_comes_back_through_pipes(run, tmp_path, script):
    done = run(script)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "back").read_bytes() == (tmp_path / "data").read_bytes()
    assert "Recovery code: " in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("cat data | voxseal lock /dev/stdin 1 2 3 --out x", "No password"),
        ("voxseal lock data 1 2 3 < data", "No password"),
        ("cat 1 | voxseal lock data /dev/stdin 2 3", "No password"),
        ("cat old.voxlock | voxseal unlock - --recovery --out x", "No recovery code"),
        ("voxseal lock - - 2 3 --out x < data", "both read standard input"),
        ("cat key | voxseal unlock - 4 --key-file /dev/stdin", "both read standard input"),
        ("voxseal lock /dev/fd/5 /dev/fd/5 --out x 5< <(cat 1)", "only once"),
        ("voxseal lock - 1 2 3 < data", "--out"),
        ("voxseal lock /dev/stdin 1 2 3 --out x <&-", "closed"),
        ("voxseal lock data 1 2 3 <&-", "No password"),
        ("voxseal lock data 1 2 3 >&-", "recovery code would be lost"),
        ("voxseal lock data 1 2 3 --out - --json", "--json"),
        ("voxseal lock data 1 2 3 --out - 2>&1 | cat >&2", "mixed into"),
        ("voxseal lock data 1 2 3 --out /dev/null", "keeps no lock"),
        ("voxseal lock data 1 2 3 --out 2 --force", "is an input"),
        ("voxseal lock - 1 2 3 --out data --force < data", "is an input"),
        ("voxseal lock data 1 2 3 --out - >> data", "is an input"),
        ("voxseal unlock old.voxlock 4 --out 4 --force", "is an input"),
        ("voxseal unlock old.voxlock - --out 4 --force < 4", "is an input"),
        ("voxseal unlock old.voxlock 4 --key-file key --out key --force", "is an input"),
        ("voxseal unlock old.voxlock 4 --model data --out data --force", "is an input"),
    ],
)
def test_what_would_lose_data_is_refused_and_changes_nothing(run, tmp_path, script, reason):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = run(script, env={})
    assert (done.returncode, done.stdout) == (2, "")
    assert reason in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_terminal_gives_the_password_while_data_is_piped(run, tmp_path):
    script = f"cat data | '{sys.executable}' -m voxseal lock - 1 2 3 --model gmm --out x"
    child, terminal = pty.fork()
    if not child:
        os.chdir(tmp_path)
        os.execvp("bash", ["bash", "-c", script])
    shown, typed = b"", f"{PASSWORD['VOXSEAL_PASSWORD']}\n".encode()
    for prompt, answer in ((b"Password: ", typed), (b"Once more: ", typed), (b"Recovery", b"")):
        while prompt not in shown:
            shown += os.read(terminal, 1024)
        os.write(terminal, answer)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
    os.close(terminal)
    assert run("voxseal unlock x 4 --out - | cmp - data").returncode == 0


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_unlock_leaves_nothing(tmp_path, name):
    locked, number = io.BytesIO(), signal.Signals[name]
    content = io.BytesIO(bytes(4 * CHUNK_BYTES))
    code = lock_file(content, voice(1), locked, key=Key.generate(), model=VectorModel())
    with subprocess.Popen(
        [sys.executable, "-m", "voxseal", "unlock", "-", "--recovery", "--out", tmp_path / "out"],
        stdin=subprocess.PIPE,
        env=os.environ | {"VOXSEAL_RECOVERY_CODE": code},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        # A pipe holds less than a chunk, so two have been decrypted when this returns.
        process.stdin.write(locked.getvalue()[:-CHUNK_BYTES])
        process.stdin.flush()
        process.send_signal(number)
    assert process.returncode == (130 if name == "SIGINT" else -number)
    assert not list(tmp_path.iterdir())
