import numpy as np
import pytest

from tests.clips import encode, probe_clip, samples_of
from voxseal import Audio
from voxseal.audio.channels import find_speech, read_speech
from voxseal.audio.degrade import telephone
from voxseal.audio.folders import speaker_folders
from voxseal.audio.repeats import Repeats
from voxseal.audio.speech import seconds
from voxseal.errors import AudioError, CorpusError, SpeechError

JOHN, CORI = samples_of(probe_clip("john")), samples_of(probe_clip("cori"))
TIME = np.arange(5 * 16_000) / 16_000
HISS = np.random.default_rng(0).standard_normal(len(TIME))


def speech_in(*channels, **options):
    return read_speech(Audio(np.array(channels), 16_000), **options)


@pytest.mark.parametrize(
    "sound",
    [
        np.zeros_like(TIME),
        np.ones_like(TIME),
        HISS,
        np.cumsum(HISS),
        HISS * (np.sin(25 * TIME) > 0),
        np.sin(2 * np.pi * 440 * TIME),
        np.sign(np.sin(2 * np.pi * 120 * TIME)),
        np.sin(2 * np.pi * (100 + 300 * TIME) * TIME),
        (np.sin(4379 * TIME) + np.sin(7596 * TIME)) * (np.sin(20 * TIME) > 0),
        JOHN[8_000:8_010],
    ],
    ids=["zero", "offset", "hiss", "rumble", "bursts", "tone", "buzz", "sweep", "dialling", "blip"],
)
def test_sound_without_a_voice_is_refused(sound):
    with pytest.raises(SpeechError, match="no speech"):
        speech_in(sound)


@pytest.mark.parametrize(("gain", "offset"), [(1e-4, 0), (32_768, 0), (0.1, 0.5)])
def test_level_and_offset_do_not_matter(gain, offset):
    np.testing.assert_allclose(speech_in(JOHN * gain + offset), speech_in(JOHN), atol=1e-3)


@pytest.mark.parametrize("floor", [0, 1e-3])
def test_long_silences_are_dropped(floor):
    pause = np.tile(HISS * floor, 8)
    padded = np.concatenate([pause, JOHN, pause, JOHN, pause])
    assert seconds(speech_in(padded)) == pytest.approx(2 * seconds(speech_in(JOHN)), rel=0.05)


@pytest.mark.parametrize(
    "other",
    [0 * JOHN, -0.9 * JOHN, 0.3 * np.roll(JOHN, 40), np.resize(HISS, len(JOHN))],
    ids=["silent", "inverted", "distant", "hiss"],
)
def test_the_channel_with_the_voice_is_found(other):
    np.testing.assert_array_equal(speech_in(other, JOHN), speech_in(JOHN))


@pytest.mark.parametrize("delay", [0.012, 0.12, 0.25])
@pytest.mark.parametrize("line", [np.asarray, telephone])
def test_one_voice_on_two_channels_is_one_speaker_however_delayed(delay, line):
    lag = round(delay * 16_000)
    near, far = np.pad(JOHN, (0, lag)), 0.5 * line(np.pad(JOHN, (lag, 0)))
    np.testing.assert_array_equal(speech_in(far, near), speech_in(near))


def test_one_short_word_in_a_quiet_room_is_speech():
    word = np.pad(speech_in(JOHN)[:4_000], 12_000)
    assert seconds(speech_in(word + 0.004 * HISS[: len(word)])) == pytest.approx(0.35, abs=0.15)


@pytest.mark.parametrize("pause", [0, 8_000])
@pytest.mark.parametrize("loud", [HISS[:800], np.sin(6_283 * TIME[:8_000])], ids=["knock", "beep"])
def test_a_loud_sound_does_not_hide_a_quiet_speaker(loud, pause):
    sound = np.concatenate([loud / 2, np.zeros(pause), JOHN / JOHN.std() * 0.002])
    found = speech_in(sound + 3e-5 * np.resize(HISS, len(sound)))
    assert seconds(found) == pytest.approx(seconds(speech_in(JOHN)), abs=0.7)


def test_speech_keeps_its_times():
    pause = np.zeros(48_000)
    speech = find_speech(Audio([0 * (x := np.concatenate([pause, JOHN, pause])), x], 16_000))
    assert (speech.channel, speech.duration) == (2, len(x) / 16_000)
    original = x[: len(x) // 160 * 160].reshape(-1, 160)[speech.hops].ravel()
    assert np.corrcoef(original, speech.samples)[0, 1] > 0.9999


@pytest.mark.parametrize(
    "form",
    [
        {"container": "mp3", "codec": "mp3", "rate": 44_100},
        {"container": "adts", "codec": "aac"},
        {"codec": "pcm_mulaw", "rate": 8_000},
    ],
    ids=["mp3", "aac", "mu-law"],
)
def test_the_same_clip_in_another_format_is_a_repeat(form):
    repeats, another = Repeats(), probe_clip("john", 2)
    copy = encode(np.pad(0.3 * JOHN, (5_555, 0)), **form)
    clips = [probe_clip("john"), another, copy, probe_clip("cori"), another]
    assert [repeats.is_new(find_speech(clip)) for clip in clips] == [True, True, False, True, False]


@pytest.mark.parametrize(("gain", "leak"), [(1, 0), (0.02, 0), (1, 0.2)])
@pytest.mark.parametrize("overlap", [False, True])
def test_a_call_is_never_mixed_down(gain, leak, overlap):
    left = np.concatenate([JOHN, 0 * CORI])
    right = gain * np.concatenate([CORI, 0 * JOHN] if overlap else [0 * JOHN, CORI])
    call = left + leak * right, right + leak * left
    with pytest.raises(SpeechError, match=r"--channel N \(channel=N"):
        speech_in(*call)
    np.testing.assert_array_equal(speech_in(*call, channel=2), speech_in(call[1]))


def test_a_long_call_is_refused_too():
    left, right = (np.resize(each, 40 * 16_000) for each in (JOHN, CORI))
    with pytest.raises(SpeechError, match="different speech on each channel"):
        speech_in(left, right)
    assert seconds(speech_in(left, right, channel=2)) > 30


@pytest.mark.parametrize("channel", [0, 3, -1, "1"])
def test_channels_count_from_one(channel):
    with pytest.raises(AudioError, match="it has 2, counted from 1"):
        speech_in(JOHN, JOHN, channel=channel)


def test_folders_skip_what_is_plainly_not_a_recording(tmp_path):
    names = ["a/1.wav", "a/day 2/2", "a/.DS_Store", "a/notes.TXT", ".git/x", "__MACOSX/a/1.wav"]
    for path in (tmp_path / name for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    for link in ("a/loop", "a/another"):
        (tmp_path / link).symlink_to(tmp_path / "a")
    assert speaker_folders(tmp_path) == {"a": [tmp_path / "a/1.wav", tmp_path / "a/day 2/2"]}
    with pytest.raises(CorpusError, match="no folders of recordings"):
        speaker_folders(tmp_path / "a/day 2")
