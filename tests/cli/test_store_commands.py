import json
import os
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from tests.audio.test_microphone import FakeSound
from tests.clips import VOICES, encode, enrolment_clips, probe_clip, samples_of
from tests.command import voxseal as in_new_process
from voxseal import Key
from voxseal.models import catalog
from voxseal.models.catalog import BUNDLED


def test_the_demo_leaves_nothing_behind(tmp_path):
    folders = dict.fromkeys(["HOME", "TMPDIR", "XDG_DATA_HOME", "XDG_CONFIG_HOME"], tmp_path)
    result = in_new_process("demo", env=folders, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert (result.stdout.count("accepted"), result.stdout.count("rejected")) == (1, 2)
    assert "-> john" in result.stdout
    turns = [line.split()[-2:] for line in result.stdout.splitlines() if " s  speaker " in line]
    assert turns == [["A", "john"], ["B", "unknown"], ["C", "cori"], ["B", "unknown"]]
    assert not list(tmp_path.iterdir())


def test_raw_samples_are_taken_wherever_audio_is(run, tmp_path, monkeypatch):
    for voice in VOICES:
        (tmp_path / "calls" / voice).mkdir(parents=True)
        for number, clip in enumerate([*enrolment_clips(voice), probe_clip(voice)]):
            data = encode(samples_of(clip), container="mulaw", codec="pcm_mulaw", rate=8_000)
            (tmp_path / "calls" / voice / f"{number}.ulaw").write_bytes(data)
    raw, calls = ("--raw", "mulaw:8000"), sorted(tmp_path.glob("calls/john/*"))
    run("init", "--model", "gmm")
    assert "--raw ENCODING:RATE" in run("enroll", "john", *calls, code=2)
    run("enroll", "john", *calls, *raw)
    assert run("enroll", "--from", "calls", *raw, "--json")["enrolled"] == ["cori", "ljspeech"]
    assert run("verify", "john", calls[0], *raw).startswith("Accepted")
    assert run("identify", calls[0], *raw) == "john\n"
    monkeypatch.setenv("VOXSEAL_PASSWORD", "a long password")
    run("lock", calls[0], *calls, *raw, "--model", "gmm", "--out", "locked")
    run("unlock", "locked", calls[0], *raw, "--out", "unlocked")
    assert (tmp_path / "unlocked").read_bytes() == calls[0].read_bytes()
    assert "unreadable" not in run("evaluate", "calls", *raw, "--model", "paper")


def test_init_says_where_the_key_is_and_overwrites_nothing(run, tmp_path):
    out = run("init", "--model", "paper")
    [key_file] = (tmp_path / "config").rglob("*.key")
    assert str(key_file) in out
    assert "enrolling everyone again" in out
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    assert "already exists" in run("init", "--model", "paper", "--key-file", "unused", code=2)
    assert "Cannot read the model" in run("init", "--store", "x", "--model", "nope", code=2)
    assert "fraction" in run("init", "--store", "x", "--key-file", "unused", "--fmr", "5", code=2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config", "data"]


@pytest.mark.usefixtures("john")
def test_exit_codes_and_json(run):
    assert run("verify", "john", probe_clip("john"), "--json")["accepted"] is True
    assert run("verify", "john", probe_clip("cori"), "--json", code=1)["score"] < 0.53
    assert "Unknown user 'x'" in run("verify", "x", probe_clip("john"), "--json", code=2)
    assert "Give one recording" in run("verify", "john", code=2)
    assert run("identify", probe_clip("john")) == "john\n"
    assert run("identify", probe_clip("cori"), "--json", code=1)["user"] is None
    assert run("identify", probe_clip("cori"), "--closest", "--json")["user"] == "john"
    assert "already enrolled" in run("enroll", "john", *enrolment_clips("cori"), code=2)
    assert run("enroll", "john", probe_clip("john"), "--add", "--json")["templates"] == 2
    assert "Nothing was added" in run("enroll", "john", probe_clip("john"), "--add")
    assert "1 in 10,000" in run("set-fmr", "1e-4")
    info = run("info", "--json")
    assert (info["users"], info["fmr"], info["cautious"]) == (1, 1e-4, True)
    run("copy", "backup.db")
    run("delete", "john")
    assert (run("list", "--json"), run("list", "--store", "backup.db")) == ([], "john\n")


@pytest.mark.usefixtures("john")
def test_a_pipe_and_a_channel():
    pair = np.array([samples_of(probe_clip(name))[:48_000] for name in ("cori", "john")])
    refused = in_new_process("verify", "john", "-", stdin=encode(pair))
    assert (refused.returncode, "--channel N" in refused.stderr) == (2, True)
    assert in_new_process("verify", "john", "-", "--channel", 2, stdin=encode(pair)).returncode == 0


@pytest.mark.usefixtures("john")
def test_the_microphone_is_chosen_prompted_for_and_metered(run, monkeypatch):
    sound = FakeSound(np.resize(samples_of(probe_clip("john")), 80_000), overflows={7})
    monkeypatch.setitem(sys.modules, "sounddevice", sound)
    run("verify", "john", "--mic", "--device", "headset")
    assert sound.opened == [2]
    assert all(text in run.err for text in ("Say a full sentence", "[#####", "dropped about"))
    assert run("microphones") == "0: Built-in Mic, ALSA (default)\n2: USB Headset Mic, ALSA\n"
    assert [each["number"] for each in run("microphones", "--json")] == [0, 2]
    assert "2: USB Headset" in run("enroll", "ana", "--mic", "--device", "webcam", code=2)
    assert "Add --mic" in run("verify", "john", probe_clip("john"), "--device", 2, code=2)
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    assert "voxseal[mic]" in run("verify", "john", "--mic", code=2)


def test_a_name_cannot_steer_the_terminal(run):
    name = "[red]a\x1b[2J\nb"
    run("init", "--model", "paper")
    assert "\x1b" not in run("enroll", name, *enrolment_clips("john"))
    assert (run("list"), run("list", "--json")) == ("[red]a\\x1b[2J\\nb\n", [name])


@pytest.fixture
def corpus(tmp_path):
    for voice in VOICES:
        (tmp_path / "corpus" / voice).mkdir(parents=True)
        for clip in (*enrolment_clips(voice), probe_clip(voice), probe_clip(voice, 2)):
            shutil.copy(clip, tmp_path / "corpus" / voice)
    return tmp_path / "corpus"


def test_enrolling_a_folder_lists_refusals_and_resumes(run, corpus):
    run("init", "--model", "paper")
    (corpus / "john" / "broken.wav").write_text("RIFF")
    report = run("enroll", "--from", corpus, "--json", code=1)
    assert report["enrolled"] == ["cori", "ljspeech"]
    assert "broken.wav" in report["refused"]["john"]
    (corpus / "john" / "broken.wav").unlink()
    assert "Enrolled 1, skipped 2" in run("enroll", "--from", corpus)


def test_calibration_is_used_by_new_stores_only(run, corpus):
    before = run("init", "--model", "paper", "--json")["threshold"]
    prior = run("calibrate", corpus, "--model", "paper", "--json")["prior"]
    after = run("init", "--model", "paper", "--store", "new.db", "--json")["threshold"]
    assert after == pytest.approx(prior["centre"] + 3.0902 * prior["spread"], abs=1e-4)
    assert run("info", "--json")["threshold"] == before != after


def test_rotating_one_default_key_leaves_other_stores_open(run):
    for store in ("a.db", "b.db"):
        run("init", "--model", "paper", "--store", store)
    retired = run("rotate-key", "--store", "a.db", "--json")["retired_key_file"]
    assert [run("info", "--store", s, "--json")["key_epoch"] for s in ("a.db", "b.db")] == [2, 1]
    assert "wrong key" in run("list", "--store", "a.db", "--key-file", retired, code=2)


def test_rotating_a_copy_leaves_the_original_open(run):
    run("init", "--model", "paper")
    run("copy", "copy.db")
    run("rotate-key", "--store", "copy.db")
    assert run("info", "--json")["key_epoch"] == 1
    os.unlink(run("rotate-key", "--json")["retired_key_file"])  # noqa: PTH108
    assert run("list", "--json") == run("list", "--store", "copy.db", "--json") == []


def test_a_lock_opens_after_its_key_file_was_rotated(run, tmp_path):
    (tmp_path / "note").write_text("kept")
    run("init", "--model", "paper", "--key-file", "key")
    run("lock", "note", *enrolment_clips("john"), "--model", "gmm", "--key-file", "key")
    run("rotate-key", "--key-file", "key")
    run("unlock", "note.voxlock", probe_clip("john"), "--key-file", "key", "--out", "again")
    assert (tmp_path / "again").read_text() == "kept"


def test_a_tilde_is_the_home_folder_and_memory_is_no_destination(run, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    where = "--store", "~/a.db", "--key-file", "~/key"
    run("new-key", "~/key")
    run("new-key", "~/next")
    run("init", "--model", "paper", *where)
    run("copy", "sqlite:///~/b.db", *where)
    run("rotate-key", "--new-key-file", "~/next", *where)
    where = "--store", "~/b.db", "--key-file", "~/key"
    for memory in (":memory:", "sqlite:///:memory:"):
        assert "in memory" in run("copy", memory, *where, code=2)
        assert "in memory" in run("init", "--store", memory, code=2)
    assert "no home folder" in run("copy", "~nobody-at-all/c.db", *where, code=2)
    found = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*"))
    assert found == ["home", "home/a.db", "home/b.db", "home/key", "home/next"]


def test_commands_go_on_past_a_damaged_record_and_say_so(run):
    run("init", "--model", "gmm", "--store", "a.db")
    for name in ("cori", "john"):
        run("enroll", name, *enrolment_clips(name), "--store", "a.db")
    with closing(sqlite3.connect("a.db")) as database, database:
        database.execute("UPDATE voxseal_records SET sealed = x'00' WHERE id = 1")
    listed = in_new_process("list", "--json", "--store", "a.db")
    assert (listed.returncode, json.loads(listed.stdout)) == (0, ["john"])
    assert "1 user(s) of a.db were left out" in listed.stderr
    assert run("identify", probe_clip("john"), "--store", "a.db") == "john\n"
    assert run("copy", "b.db", "--store", "a.db", "--json", code=1) == {"users": 1, "damaged": 1}
    assert run("rotate-key", "--store", "a.db", "--json")["damaged"] == 1
    assert run("delete", "--damaged", "--store", "a.db", "--json") == {"lost": 1}


def test_output_that_cannot_be_written_is_an_error_and_not_a_rejection(run):
    run("init", "--model", "paper")
    reader, writer = os.pipe()
    os.close(reader)
    for arguments in (["info"], ["list", "--json"], ["delete", "nobody"]):
        command = [sys.executable, "-m", "voxseal", *arguments]
        assert subprocess.run(command, stdout=writer, stderr=writer).returncode == 2
    os.close(writer)


def test_a_key_in_the_environment_rotates_to_a_prepared_file(run, monkeypatch, tmp_path):
    monkeypatch.setenv("VOXSEAL_KEY", Key.generate().to_text())
    run("init", "--model", "paper")
    assert not (tmp_path / "config").exists()
    assert "--new-key-file" in run("rotate-key", code=2)
    run("new-key", "next.key")
    assert "already exists" in run("new-key", "next.key", code=2)
    run("rotate-key", "--new-key-file", "next.key")
    assert "wrong key" in run("list", code=2)
    assert run("list", "--key-file", "next.key", "--json") == []


def test_help_lists_every_command(run):
    assert all(name in run("--help") for name in ("enroll", "unlock", "reproduce", "token"))


def test_a_cold_verify_with_a_network_imports_nothing_heavy(run, campplus_path):
    run("init", "--model", campplus_path)
    run("enroll", "john", *enrolment_clips("john"))
    command = [sys.executable, "-X", "importtime", "-m", "voxseal", "verify", "john"]
    log = subprocess.run([*command, probe_clip("john")], check=True, capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in log.stderr.splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"numba", "scipy", "onnx", "rich", "huggingface_hub", "fastapi"}


@pytest.mark.usefixtures("john")
def test_a_store_moves_to_another_model(run):
    run("enroll", "cori", *enrolment_clips("cori"))
    for wrong in ([], ["paper", "--finish"], ["paper", "--delete-remaining"]):
        assert "Give either" in run("upgrade-model", *wrong, code=2)
    assert "Cannot read the model" in run("upgrade-model", "papr", code=2)
    assert "2 user(s) keep their generation" in run("upgrade-model", "paper")
    assert run("verify", "john", probe_clip("john")).startswith("Accepted")
    assert "does not sound" in run("enroll", "john", *enrolment_clips("cori"), "--add", code=2)
    run("enroll", "john", *enrolment_clips("john"), "--add")
    assert "2, of whom 1 remain" in run("info")
    assert run("list", "--remaining", "--json") == ["cori"]
    assert "list --remaining" in run("upgrade-model", "--finish", code=2)
    done = run("upgrade-model", "--finish", "--delete-remaining", "--json")
    assert (done["model"], done["generation"], done["deleted"]) == ("paper", 2, 1)
    assert (run("list"), run("list", "--remaining")) == ("john\n", "")


def test_the_secret_is_renewed_without_the_file_of_a_trained_model(run, tmp_path):
    path = shutil.copy(BUNDLED / "paper.voxmodel", tmp_path / "own.voxmodel")
    run("init", "--model", path)
    path.unlink()
    assert run("upgrade-model", path, "--json")["generation"] == 2


def test_ctrl_c_ends_an_enrolment_that_waits_for_a_pipe(john, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    command = [sys.executable, "-m", "voxseal", "enroll", "cori", pipe, probe_clip("cori")]
    # A shell's background job ignores Ctrl-C, and so would its children.
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = subprocess.Popen([*command, "--threads", "2"], preexec_fn=heeding)
    with process, pipe.open("wb"):  # This waits until the command has opened it too.
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


@pytest.mark.usefixtures("john")
def test_identify_takes_files_and_folders_and_goes_on_past_a_bad_one(run, tmp_path):
    (tmp_path / "calls/more").mkdir(parents=True)
    for name, voice in [("a\n.opus", "john"), ("more/b.opus", "cori")]:
        shutil.copy(probe_clip(voice), tmp_path / "calls" / name)
    (tmp_path / "calls/a.rttm").write_text("not audio")
    assert run("identify", "calls", code=1) == (
        "calls/a\\n.opus: john\ncalls/more/b.opus: unknown\n"
    )
    clips = probe_clip("john"), probe_clip("john", 2)
    assert run("identify", *clips, "--json") == [
        {"file": str(clip)} | run("identify", clip, "--json") for clip in clips
    ]
    assert run("identify", "calls/more", "--closest").endswith("  john\n")
    (tmp_path / "calls/broken.wav").write_text("RIFF")
    assert "missing.wav" in run("identify", "calls", "missing.wav", "--json", code=2, output=True)
    assert [(each["user"], "error" in each) for each in json.loads(run.out)] == [
        *[("john", False), (None, True), (None, False), (None, True)]
    ]
    (tmp_path / "empty").mkdir()
    assert "has no recordings" in run("identify", "empty", code=2)
    assert "either recordings or --mic" in run("identify", "calls", "--mic", code=2)
    assert "Give one recording" in run("identify", code=2)


@pytest.mark.usefixtures("john")
def test_identify_among_some_users_at_a_rate_of_its_own(run):
    run("enroll", "cori", *enrolment_clips("cori"))
    john, cori = probe_clip("john"), probe_clip("cori", 2)  # Her first is near gmm's threshold.
    assert run("identify", john, "--among", "cori", "--among", "john") == "john\n"
    both = run("identify", john, cori, "--among", "cori", "--json", code=1)
    assert [each["user"] for each in both] == [None, "cori"]
    usual, strict = (run("identify", john, "--json", *fmr) for fmr in ([], ["--fmr", "0.0005"]))
    assert strict["threshold"] > usual["threshold"]
    several = run("identify", john, probe_clip("john", 2), "--fmr", "0.0005", "--json")
    assert several[0] == {"file": str(john)} | strict
    assert "Unknown user 'x'" in run("identify", john, cori, "--among", "x", code=2)
    assert "fraction" in run("identify", john, cori, "--fmr", "0", code=2)
    for option in (["--among", "john"], ["--fmr", "0.01"]):
        assert "no threshold" in run("identify", john, "--closest", *option, code=2)


def test_enrolling_tells_of_the_same_voice_under_other_names(run, corpus):
    run("init", "--model", "gmm")
    assert "also enrolled" not in run("enroll", "[b]J,\x1b", *enrolment_clips("john"))
    out = run("enroll", "--from", corpus)
    assert out.splitlines()[:-1] == [r"The voice of 'john' is also enrolled as '[b]J,\x1b'."]
    assert "This voice is also enrolled as 'cori'." in run("enroll", "c", *enrolment_clips("cori"))
    again = run("enroll", "c", *enrolment_clips("cori"), "--replace", "--json")
    assert again["also_enrolled_as"] == ["cori"]


@pytest.mark.usefixtures("john")
def test_info_says_what_thresholds_rest_on(run):
    assert "the model's calibration alone" in run("info")
    run("enroll", "cori", *enrolment_clips("cori"))
    out = run("info")
    assert "each decision has its own" in out
    assert "scores against 1 other person" in out


def test_info_offers_a_telephone_band_without_loading_the_model(run, monkeypatch):
    run("init", "--model", "gmm")
    assert "upgrade-model" not in run("info")
    model = catalog.load_model("gmm")
    saved = catalog.save_calibration(model, replace(model.prior, telephone={"margin": 0.1}))
    with monkeypatch.context() as patched:
        patched.setattr(catalog, "load_trained", None)
        assert "`voxseal upgrade-model gmm` begins" in run("info")
    run("upgrade-model", "gmm")
    assert "also kept in the band of a telephone line" in run("info")
    run("init", "--model", "paper", "--store", "other.db")
    saved.write_text("{")
    assert "no band of its own" in run("info", "--store", "other.db")


def test_calibrate_leaves_the_whitening_in_the_file(run, corpus, monkeypatch):
    prior = catalog.load_model("paper").prior
    learnt = replace(prior, telephone={"whitening": "A" * 100_000, "centre": 0.6})
    monkeypatch.setattr("voxseal.evaluation.training.calibrating.recalibration", lambda *_: learnt)
    result = run("calibrate", corpus, "--model", "paper", "--json")
    assert result["prior"]["telephone"] == {"centre": 0.6}
    assert catalog.load_model("paper").prior == learnt
