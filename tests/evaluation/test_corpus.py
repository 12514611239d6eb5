from pathlib import Path

import numpy as np
import pytest

from tests.clips import encode
from voxseal.audio.decode import decode
from voxseal.errors import AudioError, CorpusError
from voxseal.evaluation.corpus import Clip, Corpus, read_corpus
from voxseal.evaluation.corpus.plan import plan_trials


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def labels(corpus):
    return [(clip.speaker, clip.session) for clip in corpus.clips]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("ann/1.wav", ("ann", "")),
        ("ann/monday/deeper/1.wav", ("ann", "monday")),
        ("LibriSpeech/dev-clean/84/121123/84-121123-0001.flac", ("84", "121123")),
        ("wav/id10270/5r0dWxy17C8/00001.wav", ("id10270", "5r0dWxy17C8")),
    ],
)
def test_folders_give_speakers_and_sessions(tmp_path, path, expected):
    write(tmp_path, {path: "", str(Path(path).with_suffix(".trans.txt")): ""})
    assert labels(read_corpus(tmp_path)) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "path,speaker,session,role\na/1.wav,Zoë,007,enroll\n",
        "\ufeffsep=;\r\nPath;Speaker ID;Session;Role;\r\na\\1.wav;Zoe\u0308;007;Enrol;\r\n;;;;\r\n",
        'Our corpus,,\n\nrole, speaker, file, session, age\nenroll, "Zoë ", a/1.wav, 007, 3',
        "path\tspeaker\tsession\trole\ra/1.wav\tZoë\t007\tenroll\ra/1.wav\tZoë\t007\tenroll\r",
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, text):
    corpus = read_corpus(write(tmp_path, {"manifest.csv": text}))
    assert corpus.clips == [Clip(tmp_path / "a/1.wav", "Zoë", "007", "enroll")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.wav,ann\n", "no header row"),
        ("path,speaker\n", "lists no recordings"),
        ("path,speaker\na.wav,\n", "line 2: the speaker is empty"),
        ("path,speaker\na.wav,Lee, Ann\n", "line 2 has more cells"),
        ('path,speaker\na.wav,"ann\nb.wav,bob\n', "line 3: a quote is not closed"),
        ("path,speaker,role\na.wav,ann,dev\n", "line 2: the role .* not 'dev'"),
        ("path,speaker\na.wav,ann\na.wav,bob\n", "line 3: a.wav is also listed"),
        ("path,speaker,start,end\na.wav,ann,5,2\n", "line 2: the start and end"),
        ("path,speaker\na.wav,Zoë\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(CorpusError, match=message):
        read_corpus(write(tmp_path, {"manifest.csv": content}))


def test_kaldi_paths_start_at_the_recipe_and_trials_are_kept(tmp_path):
    files = {
        "audio/a b.wav": "",
        "data/test/wav.scp": "u1 audio/a b.wav\nu2 flac -c -d -s audio/bob/7/x.flac |\n",
        "data/test/utt2spk": "u1 ann\nu2 bob\n",
        "data/test/trials": "u2 u1 nontarget\n",
    }
    corpus = read_corpus(write(tmp_path, files) / "data/test")
    assert corpus.clips == [
        Clip(tmp_path / "audio/a b.wav", "ann"),
        Clip(tmp_path / "audio/bob/7/x.flac", "bob", "7"),
    ]
    assert corpus.pairs == [(1, 0, False)]


def test_a_command_in_wav_scp_is_not_run(tmp_path):
    write(tmp_path, {"wav.scp": f"u1 touch {tmp_path}/ran |\n", "utt2spk": "u1 ann\n"})
    with pytest.raises(CorpusError, match="line 1 is a command"):
        read_corpus(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("container", "codec"), [("wav", "pcm_s16le"), ("flac", "flac")])
def test_segments_are_cut_from_a_recording_beyond_the_length_limit(tmp_path, container, codec):
    samples = np.zeros(700 * 16_000, np.float32)
    ending = np.random.default_rng(0).uniform(-0.5, 0.5, 10 * 16_000)
    samples[-len(ending) :] = ending
    files = {
        "long": encode(samples, container=container, codec=codec),
        "wav.scp": "meeting long\n",
        "segments": "u1 meeting 692.25 695\nu2 meeting 698 -1\nu3 meeting 800 801\n",
        "utt2spk": "u1 ann\nu2 bob\nu3 bob\n",
    }
    first, second, past_the_end = read_corpus(write(tmp_path, files)).clips
    assert first.session == "meeting"
    assert np.allclose(first.audio().samples[0], ending[36_000:80_000], atol=1e-4)
    assert np.allclose(second.audio().samples[0], ending[128_000:], atol=1e-4)
    with pytest.raises(AudioError, match="800"):
        past_the_end.audio()


def test_a_segment_of_a_compressed_file_matches_the_whole(tmp_path):
    time = np.arange(6 * 16_000) / 16_000
    sweep = encode(np.sin(300 * time**2) / 2, container="ogg", codec="libopus", rate=48_000)
    path = write(tmp_path, {"a.opus": sweep}) / "a.opus"
    part = Clip(path, "ann", span=(3, 4)).audio().samples[0]
    assert np.corrcoef(part, decode(path).samples[0, 48_000:64_000])[0, 1] > 0.99


def test_a_voxceleb_list_finds_its_audio(tmp_path):
    text = "1 id10001/x/1.wav id10001/y/1.wav\n0 id10001/x/1.wav id10002/z/1.wav\n"
    corpus = read_corpus(
        write(tmp_path, {"list.txt": text, "wav/id10001/x/1.wav": ""}) / "list.txt"
    )
    assert labels(corpus) == [("id10001", "x"), ("id10001", "y"), ("id10002", "z")]
    assert corpus.clips[0].path == tmp_path / "wav/id10001/x/1.wav"
    assert corpus.pairs == [(0, 1, True), (0, 2, False)]
    with pytest.raises(CorpusError, match="--audio-root"):
        read_corpus(tmp_path / "list.txt", audio_root=tmp_path / "elsewhere")


def test_without_folders_a_lists_speakers_follow_from_its_genuine_trials(tmp_path):
    write(tmp_path, {"list.txt": "1 a b\n0 a d\n1 c b\n", "a": ""})
    a, b, d, c = (clip.speaker for clip in read_corpus(tmp_path / "list.txt").clips)
    assert a == b == c != d


def test_without_roles_sessions_are_kept_apart_and_the_split_is_explained():
    sessions = {"ann": "abbb", "bob": "aaaaa", "cy": "a"}
    clips = [
        Clip(Path(f"{speaker}{at}"), speaker, session)
        for speaker, letters in sessions.items()
        for at, session in enumerate(letters)
    ]
    plan = plan_trials(Corpus(clips))
    enrolled = [[clip.name for clip in each.clips] for each in plan.enrollees]
    assert enrolled == [["ann1", "ann2", "ann3"], ["bob0", "bob1", "bob2"]]
    assert [clip.name for clip in plan.probes] == ["ann0", "bob3", "bob4", "cy0"]
    assert plan.cross_session == [True, False, False, False]
    assert "largest session" in plan.notes[0]
