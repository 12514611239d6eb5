import json
import os
import shutil
import socket
import tempfile
import tracemalloc
from dataclasses import replace
from functools import partial
from itertools import count, islice
from types import SimpleNamespace

import numpy as np
import pytest

from tests.clips import FOLDER, VOICES, encode, enrolment_clips, probe_clip, samples_of
from tests.command import voxseal
from tests.scheduler import local_scheduler
from voxseal import Audio, Key, VoiceStore
from voxseal.arrays import unit_length
from voxseal.audio.channels import find_speech
from voxseal.errors import CorpusError, FileError, SettingError
from voxseal.evaluation import workers as workers_module
from voxseal.evaluation.corpus import Clip, Corpus
from voxseal.evaluation.corpus.analysis import Analysis
from voxseal.evaluation.training import RECIPES, train
from voxseal.evaluation.training.calibrating import recalibration
from voxseal.evaluation.training.fitting import fit_ubm, fit_whitening
from voxseal.evaluation.training.material import training_clips
from voxseal.evaluation.training.passes import Passes, spooled
from voxseal.evaluation.workers import local_workers, open_workers
from voxseal.recognition import calibrating
from voxseal.recognition.embeddings import Probe, Voice

PASSES = Passes(local_workers(1))
SMALL = RECIPES["gmm"].changed(components=4, iterations=1)


def clips_of(voice):
    return sorted(FOLDER.glob(f"{voice}-*.opus"))


def corpus_of(copies):
    """The three voices, each under `copies` names."""
    return Corpus(
        [
            Clip(path, f"{voice}{number}")
            for voice in VOICES
            for number in range(copies)
            for path in clips_of(voice)[:3]
        ]
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for voice in VOICES:
        (folder / voice).mkdir()
        for path in clips_of(voice):
            shutil.copy(path, folder / voice)
    return folder


@pytest.fixture(scope="module")
def scheduler():
    with local_scheduler() as address:
        yield address


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_tiny_corpus_gives_a_model_that_a_store_can_use(folder, tmp_path, recipe):
    rank = 8 if recipe == "ivector" else None  # Fifteen clips cannot fill the usual 200.
    result = train(folder, RECIPES[recipe].changed(components=16, iterations=2, rank=rank))
    assert "3 speakers that the model was trained on" in result.notes[-1]
    prior = result.model.prior
    assert prior.stranger_cosine >= 0.69 * prior.own_cosine > 0
    (tmp_path / "model").write_bytes(result.model.archive)
    with VoiceStore.create(":memory:", key=Key.generate(), model=tmp_path / "model") as store:
        for voice in VOICES:
            store.enroll(voice, enrolment_clips(voice))
        for voice in VOICES:
            results = {user: store.verify(user, probe_clip(voice)) for user in VOICES}
            assert max(results, key=lambda user: results[user].score) == voice
            assert not any(results[user] for user in VOICES if user != voice)


def test_the_command_lists_bad_files_and_its_model_makes_a_store(folder, tmp_path):
    corpus = shutil.copytree(folder, tmp_path / "corpus")
    (corpus / "john/broken.wav").write_bytes(b"not audio")
    (corpus / "john/silent.wav").write_bytes(encode(np.zeros(16_000)))
    out = tmp_path / "new.voxmodel"
    options = ["--recipe", "paper", "--components", 5, "--relevance", 9, "--out", out]
    result = voxseal("train", corpus, *options, "--calibration", folder, "--json")
    assert result.returncode == 0, result.stderr
    summary = json.loads(result.stdout)
    assert (summary["dimension"], summary["speakers"]) == (5 * 39, 3)
    assert [each["kind"] for each in summary["failures"]] == ["unreadable", "acquire"]
    assert all(text in result.stderr for text in ("Left out: 2", "broken.wav", "silent.wav"))
    store = ["--store", tmp_path / "voices.db", "--key-file", tmp_path / "key"]
    assert voxseal("init", "--model", out, *store).returncode == 0
    written = out.read_bytes()
    again = voxseal("train", corpus, *options)
    assert (again.returncode, out.read_bytes()) == (2, written)
    assert "already exists" in again.stderr


def test_calibration_speakers_are_held_out_of_training():
    corpus, stages = corpus_of(3), {}
    result = train(corpus, SMALL, progress=lambda stage, *steps: stages.update({stage: steps}))
    assert sum(map(result.model.trained_on, corpus.speakers)) == 6
    assert (result.speakers, result.calibration_speakers) == (9, 3)
    assert stages["Reading"] == (27, 27)
    assert all(done == total for done, total in stages.values())


def test_a_telephone_corpus_trains_the_narrowband_branch_alone(tmp_path):
    clips = []
    for clip in corpus_of(1).clips:
        clips.append(replace(clip, path=tmp_path / f"{clip.path.stem}.wav"))
        clips[-1].path.write_bytes(encode(samples_of(clip.path), rate=8000))
    result = train(Corpus(clips), SMALL)
    assert [branch.wideband for branch in result.model.branches] == [False]
    assert "narrowband" in result.notes[0]


def test_threads_and_a_cluster_give_the_same_bytes(scheduler, monkeypatch):
    ivector = replace(RECIPES["ivector"].branches[0], components=2, rank=5)
    recipe = replace(SMALL, branches=(SMALL.branches[1], ivector))
    # Relative paths must mean the caller's folder, which is not the workers'.
    monkeypatch.chdir(FOLDER)
    corpus = Corpus([replace(c, path=c.path.relative_to(FOLDER)) for c in corpus_of(3).clips])
    monkeypatch.setattr("voxseal.evaluation.training.material._BLOCK_SEGMENTS", 6)
    monkeypatch.setattr("voxseal.evaluation.training.fitting._FRAMES_PER_TASK", 3000)
    archives = set()
    for where in ({"threads": 1}, {"threads": 3}, {"dask": scheduler}):
        with open_workers(**where) as workers:
            archives.add(train(corpus, recipe, workers=workers).model.archive)
    assert len(archives) == 1


def test_a_cluster_maps_in_order_lazily_and_on_both_workers(scheduler):
    with open_workers(dask=scheduler) as workers:
        source = count()
        results = list(islice(workers(lambda item: (item, os.getpid()), source), 40))
        assert [item for item, _ in results] == list(range(40))
        assert next(source) < 50
        assert len({process for _, process in results} - {os.getpid()}) == 2
        with pytest.raises(SettingError, match="relevance"):
            list(workers(lambda value: SMALL.changed(relevance=value), [1, 0]))


def test_a_cluster_that_cannot_work_is_named(monkeypatch):
    monkeypatch.setattr(workers_module, "_CONNECT_SECONDS", 1)
    with socket.socket() as deaf, local_scheduler(workers=0) as idle:
        deaf.bind(("127.0.0.1", 0))
        for address, message in [
            (f"tcp://127.0.0.1:{deaf.getsockname()[1]}", "No Dask scheduler"),
            (idle, "has no workers"),
        ]:
            with pytest.raises(SettingError, match=message), open_workers(dask=address):
                pass


@pytest.mark.usefixtures("_no_interning")
def test_memory_does_not_follow_the_corpus(monkeypatch):
    speech = find_speech(Audio(samples_of(probe_clip("john"))[:24_000], 16_000))
    monkeypatch.setattr("voxseal.evaluation.training.material._BLOCK_SEGMENTS", 10)
    monkeypatch.setattr("voxseal.evaluation.training.fitting._FRAMES_PER_TASK", 2000)
    monkeypatch.setattr("voxseal.evaluation.corpus.reading.ClipReader.audio", lambda *_: None)
    monkeypatch.setattr(
        "voxseal.evaluation.training.material.find_speech",
        lambda *_, **__: replace(speech, samples=speech.samples.copy()),
    )
    recipe, peaks = replace(SMALL, branches=SMALL.branches[1:2], augment=False), []
    others = corpus_of(1)
    nobody = Analysis({}, [], [], ())
    monkeypatch.setattr("voxseal.evaluation.training.run.analyse_corpus", lambda *_, **__: nobody)
    monkeypatch.setattr("voxseal.evaluation.training.run.first_calibration", lambda *_: None)
    for clips in (40, 40, 400):
        corpus = Corpus([Clip(FOLDER, str(number // 10)) for number in range(clips)])
        tracemalloc.start()
        train(corpus, recipe, calibration=others, workers=local_workers(1))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]  # The first run also loads modules.


def test_the_ubm_finds_separate_clusters():
    random = np.random.default_rng(0)
    centres = np.array([[-6, 0], [0, 5], [6, 0]])
    blocks = [random.normal(centres[random.integers(3, size=2000)]).astype("f") for _ in range(3)]
    ubm = fit_ubm(blocks, PASSES, components=3, iterations=30)
    np.testing.assert_allclose(ubm.means[np.argsort(ubm.means[:, 0])], centres, atol=0.1)


@pytest.mark.parametrize(("variation", "axis"), [("within", 0), ("between", 1), ("total", 1)])
def test_the_back_end_whitens_the_variation_asked_for(variation, axis):
    random = np.random.default_rng(0)
    speakers = random.normal(7, [1, 5, 1, 1], (200, 1, 4))
    groups = list(random.normal(speakers, [3, 1, 1, 1], (200, 10, 4)).astype(np.float32))
    step = fit_whitening([groups[:50], groups[50:]], PASSES, variation=variation, most=2)
    np.testing.assert_allclose(step.mean, np.mean(groups, axis=(0, 1)), atol=1e-3)
    assert abs(step.directions[0, axis]) > 0.99


def test_only_training_clips_are_used_with_sessions_mixed():
    clips = [Clip(FOLDER, "a", session, "train") for session in "1122"]
    others = [Clip(FOLDER, "b", "", "probe"), Clip(FOLDER, "c", "", "noise")]
    assert [clip.session for clip in training_clips(Corpus(clips + others))] == list("1212")
    assert training_clips(Corpus(others)) == others[:1]


def test_what_cannot_work_is_refused(tmp_path):
    two = Corpus(corpus_of(1).clips[:6])
    for attempt, message in [
        (partial(train, two), "needs 3 speakers"),
        (partial(train, two, calibration=two), "needs 3 speakers to enrol"),
        (partial(train, Corpus([Clip(tmp_path / "gone.wav", "a")])), "gone.wav"),
    ]:
        with pytest.raises(CorpusError, match=message):
            attempt()
    with pytest.raises(SettingError, match="gmm, paper, ivector"):
        train(two, "best")
    for change in ({"components": 0}, {"components": 1025}, {"rank": 5}, {"iterations": 0}):
        with pytest.raises(SettingError):
            RECIPES["gmm"].changed(**change)


def test_a_full_temporary_folder_is_named(monkeypatch):
    class Full(tempfile.SpooledTemporaryFile):
        def flush(self):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", Full)
    with pytest.raises(FileError, match=r"No space.*TMPDIR"), spooled([1]):
        pass


def test_a_large_corpus_is_calibrated_on_a_sample_that_gives_the_same_thresholds(monkeypatch):
    random, fingerprint = np.random.default_rng(0), np.ones(8, np.float32)
    vectors = random.normal(size=(100, 1, 64)) + random.normal(size=(100, 13, 64))
    vectors = unit_length(vectors.astype(np.float32))
    voices = {f"s{at}": Voice(own[:3], 12, fingerprint) for at, own in enumerate(vectors)}
    probes = [
        (name, False, Probe(vector[None], 4, fingerprint))
        for name, own in zip(voices, vectors, strict=True)
        for vector in own[3:]
    ]
    model, analysis = SimpleNamespace(prior=None), Analysis(voices, probes, [], ())

    def calibrated():
        tracemalloc.start()
        try:
            return recalibration(model, analysis, None), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    whole, whole_peak = calibrated()
    monkeypatch.setattr(calibrating, "_MOST_TRIALS", 20_000)
    monkeypatch.setattr(calibrating, "_FEWEST_PROBES", 1)
    sampled, sampled_peak = calibrated()
    assert sampled_peak < whole_peak / 3
    assert sampled.centre == pytest.approx(whole.centre, abs=0.1 * whole.spread)
    assert sampled.spread == pytest.approx(whole.spread, rel=0.05)


def test_spooled_speech_is_not_on_the_disk_in_the_clear():
    items = [np.full(size, 0.123, dtype=np.float32) for size in (4_000, 0, 9)]
    with spooled(iter(items)) as spool:
        for _ in range(2):
            assert [each.tolist() for each in spool] == [each.tolist() for each in items]
        spool._file.seek(0)
        written = spool._file.read()
    assert len(written) > items[0].nbytes
    assert items[2].tobytes() not in written
