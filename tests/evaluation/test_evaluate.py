"""Evaluation of audio, from Python and from the command line."""

import csv
import json
import shutil

import numpy as np
import pytest
from pyeer.eer_stats import calculate_roc, get_fmr_op
from typer.testing import CliRunner

from tests.browser import chromium
from tests.clips import VOICES, encode, enrolment_clips, probe_clip, samples_of
from tests.command import voxseal
from tests.scheduler import local_scheduler
from voxseal import VoiceStore
from voxseal.arrays import unit_length
from voxseal.audio.channels import read_speech
from voxseal.audio.degrade import telephone
from voxseal.cli.app import build_app
from voxseal.errors import CorpusError, FileError
from voxseal.evaluation import Condition, evaluate, read_corpus, read_vectors, reproduce
from voxseal.evaluation.corpus import Corpus
from voxseal.evaluation.report import render_report
from voxseal.evaluation.report.evaluation import evaluation_sections
from voxseal.evaluation.workers import local_workers, open_workers
from voxseal.models.catalog import load_model
from voxseal.models.mixture import log_likelihood_ratios

PLUG_IN = """
from voxseal.binary.template import Template

class First:
    def __init__(self, count): self.count = count
    def probe(self, vector): return Template.from_bits(vector[: self.count] > 0)
    def reference(self, vectors): return self.probe(vectors.mean(axis=0))
"""


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Three voices, two unreadable files, two silent clips, and a speaker who cannot enrol."""
    root = tmp_path_factory.mktemp("corpus")
    for voice in (*VOICES, "mute"):
        for role in ("enroll", "probe"):
            (root / voice / role).mkdir(parents=True)
    for voice in VOICES:
        for clip in enrolment_clips(voice):
            shutil.copy(clip, root / voice / "enroll")
        for number in (1, 2):
            shutil.copy(probe_clip(voice, number), root / voice / "probe")
    for name in ("cori/enroll/<b>bad.wav", "john/probe/bad.wav"):
        (root / name).write_text("not audio")
    for name in ("john/enroll/0.wav", "mute/enroll/0.wav", "mute/probe/0.wav", "cori/probe/z.wav"):
        (root / name).write_bytes(encode(np.zeros(32_000)))
    return root


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return tmp_path_factory.mktemp("vectors") / "saved.npz"


@pytest.fixture(scope="module")
def result(corpus, saved):
    return evaluate(corpus, model="paper", save_vectors=saved, workers=local_workers(2))


def test_refusals_count_in_the_generalised_rates_alone_and_unreadable_files_are_left_out(result):
    coverage = result.coverage
    assert [each.name.rsplit("/")[-1] for each in coverage.unreadable] == ["<b>bad.wav", "bad.wav"]
    assert (coverage.failure_to_enrol.value, coverage.failure_to_acquire.value) == (1 / 4, 2 / 8)
    assert (coverage.genuine_trials, coverage.impostor_trials) == (8, 12)
    system = result.systems["float"]
    assert (system.eer.value, system.eer.trials, system.generalised.eer.value) == (0, 6, 2 / 8)
    assert (coverage.refused_trials, coverage.unscored_trials) == (2, 2)
    assert not any(result.systems["float"].fnmr_at.values())


def test_scores_and_decisions_are_the_stores_own(result):
    with VoiceStore.for_experiment(load_model("paper"), seed=0) as store:
        for number, voice in enumerate(VOICES):
            store.enroll(str(number), enrolment_clips(voice))
        answers = [
            store.verify(str(number), probe_clip(voice, take))
            for number, voice in enumerate(VOICES)
            for take in (1, 2)
        ]
    assert result.systems["protected"].genuine[:6] == pytest.approx([a.score for a in answers])
    rejected = sum(not answer for answer in answers)
    assert (result.store.fnmr.value, result.store.gfrr.value) == (rejected / 6, (2 + rejected) / 8)
    assert (result.store.gallery, result.store.fnir.trials, result.store.fpir.trials) == (2, 5, 2)
    assert result.store.stranger_fmr.trials == 4


def test_saved_vectors_repeat_the_evaluation_and_are_private(corpus, result, saved):
    assert evaluate(saved).to_dict() == result.to_dict()
    with np.load(saved) as arrays:
        assert arrays["vectors"].shape == (len(arrays["speakers"]), 4992)
    assert saved.stat().st_mode & 0o077 == 0
    with pytest.raises(FileError, match="already exists"):
        evaluate(corpus, model="paper", save_vectors=saved)


def test_a_dask_cluster_gives_the_same_scores(corpus, result):
    with local_scheduler() as address, open_workers(dask=address) as workers:
        remote = evaluate(corpus, model="paper", workers=workers)
        remote_ratios = reproduce(corpus, workers=workers).systems["LLR"].genuine
    assert remote.to_dict() == result.to_dict()
    assert (remote.systems["float"].impostor == result.systems["float"].impostor).all()

    model = load_model("paper")
    speaker = model.adapt(map(read_speech, enrolment_clips("cori")))
    features = model.front_end.features(read_speech(probe_clip("cori")))
    assert remote_ratios[0] == pytest.approx(log_likelihood_ratios(features, [speaker], model.ubm))


@pytest.mark.parametrize("setting", [{"snr_db": 5}, {"telephone": True}, {"seconds": 1.5}])
def test_harder_probes_score_lower(corpus, result, setting):
    harder = evaluate(corpus, model="paper", condition=Condition(**setting))
    assert np.median(harder.systems["float"].genuine) < np.median(result.systems["float"].genuine)
    assert "degraded" in harder.coverage.notes[-1]


def test_mixed_bands_meet_as_in_the_store_and_survive_saving(tmp_path):
    by_phone = {*enrolment_clips("cori"), probe_clip("john")}
    for voice in VOICES[:2]:
        for role, clips in {"enroll": enrolment_clips(voice), "probe": [probe_clip(voice)]}.items():
            (tmp_path / voice / role).mkdir(parents=True)
            for clip in clips:
                samples = telephone(samples_of(clip)) if clip in by_phone else samples_of(clip)
                (tmp_path / voice / role / clip.name).write_bytes(encode(samples))
    codes = "mba,k=2,ell=1.33,v=0.5"
    found = evaluate(tmp_path, model="paper", codes=codes, save_vectors=tmp_path / "a.npz")
    with VoiceStore.for_experiment(load_model("paper"), seed=0) as store:
        store.enroll_many(
            {voice: sorted(tmp_path.glob(f"{voice}/enroll/*")) for voice in VOICES[:2]}
        )
        expected = [store.verify(v, next(tmp_path.glob(f"{v}/probe/*"))).score for v in VOICES[:2]]
    for systems in (found.systems, evaluate(tmp_path / "a.npz", codes=codes).systems):
        assert systems["protected"].genuine == pytest.approx(expected)
        assert systems[codes].genuine == pytest.approx(expected, abs=1e-3)
    assert sorted(found.systems["float"].impostor_trials.bands > 0) == [False, True]


def test_a_trial_list_makes_only_its_trials(corpus, tmp_path):
    cori, john = "cori/enroll/cori-enroll-1.opus", "john/enroll/john-enroll-2.opus"
    lines = [
        f"1 {john} john/probe/john-probe-1.opus",
        f"1 {john} john/probe/bad.wav",
        f"0 {john} {cori}",
        f"0 {john} cori/probe/z.wav",
        "1 mute/enroll/0.wav mute/probe/0.wav",
    ]
    (corpus / "trials.txt").write_text("\n".join(lines))
    listed = evaluate(corpus / "trials.txt", model="paper", save_vectors=tmp_path / "a.npz")
    [genuine, refused], [impostor] = (
        listed.systems["float"].genuine,
        listed.systems["float"].impostor,
    )
    assert genuine > impostor > refused
    assert evaluate(tmp_path / "a.npz").to_dict() == listed.to_dict()


def test_a_trial_list_scores_what_a_store_refuses(tmp_path):
    cori, john = (read_speech(enrolment_clips(voice)[0]) for voice in ("cori", "john"))
    time = np.arange(32_000) / 16_000
    clips = {"a": cori[:32_000], "b": cori[-9_600:], "c": john[:32_000], "d": np.sin(3000 * time)}
    for name, samples in clips.items():
        (tmp_path / name).write_bytes(encode(samples / 2))
    (tmp_path / "list").write_text("1 a b\n0 a c\n0 c b\n0 d c\n0 a d\n")
    found = evaluate(tmp_path / "list", model="paper", save_vectors=tmp_path / "a.npz")
    coverage, system = found.coverage, found.systems["float"]
    assert (coverage.failure_to_enrol.value, coverage.failure_to_acquire.value) == (1, 2 / 3)
    assert (coverage.impostor_trials, coverage.unscored_trials) == (4, 0)
    assert (system.generalised.eer.value, found.store.gfrr.value, found.store.fnmr) == (1, 1, None)
    model = load_model("paper")
    with VoiceStore.for_experiment(model, seed=0) as empty:
        assert found.store.threshold == empty.info().threshold
    first, second = (unit_length(model.embed(read_speech(tmp_path / name))) for name in "ac")
    scores = {
        names[:2]: x
        for names, x in zip(system.impostor_trials.described(), system.impostor, strict=True)
    }
    assert scores["a", "c"] == pytest.approx(first @ second, abs=1e-5)
    assert evaluate(tmp_path / "a.npz").to_dict() == found.to_dict()


def test_saved_vectors_take_a_new_trial_list(result, saved, tmp_path):
    (tmp_path / "list").write_text("cori cori-probe-2 target\n0 cori-probe-1 john-probe-1.opus")
    found = evaluate(read_vectors(saved, trials=tmp_path / "list"))
    assert found.systems["float"].genuine == pytest.approx(result.systems["float"].genuine[[1]])
    assert (found.coverage.impostor_trials, found.store) == (1, None)
    (tmp_path / "list").write_text("1 cori-enroll-1 cori-probe-2\n0 john cori-probe-2")
    with pytest.raises(CorpusError, match=r"none for .*cori-enroll-1"):
        read_vectors(saved, trials=tmp_path / "list")


def test_a_model_fused_with_its_own_saved_vectors_scores_as_it_does_alone(corpus, result, saved):
    found = evaluate(saved, fuse=saved, fuse_codes="sba").systems
    assert found["float, fused"].impostor == pytest.approx(found["float"].impostor, abs=1e-5)
    assert found["bits, fused"].impostor == pytest.approx(found["bits, part 2"].impostor)
    fused = evaluate(corpus, model="gmm", fuse="paper")
    assert fused.systems["bits, fused"].bits == 16_384 + 9_984
    assert fused.systems["float, part 2"].genuine == pytest.approx(found["float"].genuine, abs=1e-5)


def test_the_command_takes_a_plug_in_and_writes_what_pyeer_reads(result, saved, tmp_path):
    (tmp_path / "mine.py").write_text(PLUG_IN)
    arguments = ("evaluate", saved, "--code", "mine:First,count=500", "--scores", "out", "--json")
    printed = json.loads(voxseal(*arguments, cwd=tmp_path).stdout)
    assert printed["systems"]["mine:First,count=500"]["bits"] == 500
    assert printed["store"] == result.store.to_dict()
    scores = [np.loadtxt(tmp_path / f"out/float-{kind}.txt") for kind in ("genuine", "impostor")]
    _, fmr, fnmr = calculate_roc(*scores)
    assert get_fmr_op(fmr, fnmr, 0)[1] == result.systems["float"].eer.value
    with (tmp_path / "out/scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert (rows[0]["reference"], rows[0]["probe"]) == ("cori", "cori/probe/cori-probe-1.opus")
    assert [float(row["float"]) for row in rows if row["float"]] == np.hstack(scores).tolist()
    assert [row["refused"] for row in rows if not row["float"]] == ["1", "1"]
    again = voxseal(*arguments, cwd=tmp_path)
    assert (again.returncode, again.stdout) == (2, "")
    assert "already holds scores" in again.stderr


@pytest.mark.usefixtures("result")
@pytest.mark.parametrize("data", ["corpus", "saved"])
def test_the_command_shows_the_download_of_its_model(data, request, monkeypatch):
    def download(spec, *, progress):
        progress(1000, 28_000)
        return load_model("paper")

    monkeypatch.setattr("voxseal.evaluation.measuring.experiment.load_model", download)
    monkeypatch.setattr("voxseal.cli.output._QUIET_SECONDS", 0)
    done = CliRunner().invoke(build_app(), ["evaluate", str(request.getfixturevalue(data))])
    assert done.exit_code == 0
    assert done.stderr.startswith("Downloading the model: 1,000 of 28,000\nClips: ")


def test_the_command_measures_stores_with_a_history(corpus, saved, result, tmp_path):
    options = "--model paper --users 2 --stores 1 --aliases 1x2 --delete-extra --line amr"
    more = ["--identify-fmr", "0.02", "--add-clips", "2", "--others", str(saved), "--json"]
    page = tmp_path / "a.html"
    done = CliRunner().invoke(
        build_app(), ["evaluate", str(corpus), *options.split(), *more, "--report", str(page)]
    )
    printed = json.loads(done.stdout)
    assert "telephone band (amr)" in printed["notes"][-1]
    found = printed["scenario"]
    assert (found["users"], found["others"], found["aliases"]) == (2, 3, [1, 2])
    assert found["rates"] == found["baseline"]
    assert (found["rates"]["own_added"]["trials"], found["rates"]["fpir"]["trials"]) == (1, 2)
    assert "own voices taken" in page.read_text()


def test_the_report_stands_alone_and_keeps_names_as_text(result, tmp_path):
    (tmp_path / "report.html").write_text(render_report("<i>Zoë", evaluation_sections(result)))
    with chromium([probe_clip("cori")], tmp_path) as browser:
        page = browser.new_page()
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.inner_text("h1") == "<i>Zoë"
        assert "<b>bad.wav" in page.inner_text("main")
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 2
        assert "no DET curve for float; protected" in page.inner_text("main")
    assert requested == [(tmp_path / "report.html").as_uri()]


def test_the_best_binariser_recovers_what_sba_loses_on_real_speech(speech_folder, read_test):
    fit = Corpus(read_corpus(speech_folder / "train").clips[::4])
    codes = {"sba": "sba", "best": "whitened"}
    found = evaluate(read_test, model="paper", codes=codes, fit=fit)
    eer = {name: system.eer.value for name, system in found.systems.items()}
    assert (found.coverage.genuine_trials, found.systems["best"].bits) == (197, 9984)
    assert eer["sba"] - eer["best"] >= 0.92 * (eer["sba"] - eer["float"]) > 0
    assert eer["protected"] <= 0.07
