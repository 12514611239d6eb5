from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.refusals import HOLD_MUSIC, between_silences, excerpts, is_refused, samples_in
from tests.clips import probe_clip, samples_of
from voxseal.audio.detector import SpeechDetector
from voxseal.evaluation.corpus import read_corpus

JOHN, CORI = samples_of(probe_clip("john")), samples_of(probe_clip("cori"))
HISS = np.random.default_rng(0).normal(0, 0.003, 32_000).astype(np.float32)
TALK = np.concatenate([HISS, JOHN, HISS, CORI])


def segments(blocks, channel=1):
    detector = SpeechDetector(channel)
    return [each for block in blocks for each in detector.push(block)] + detector.finish()


def test_segments_lie_where_the_voices_are():
    found, second_starts = segments([TALK], channel=2), 4 + len(JOHN) / 16_000
    first = [each for each in found if each.start < second_starts - 1]
    second = found[len(first) :]
    times = [first[0].start, first[-1].end, second[0].start, second[-1].end]
    expected = [2, second_starts - 2, second_starts, len(TALK) / 16_000]
    assert times == pytest.approx(expected, abs=0.35)
    for each in found:
        assert each.channel == 2
        np.testing.assert_array_equal(
            each.samples, TALK[round(each.start * 16_000) : round(each.end * 16_000)]
        )


@given(st.lists(st.integers(0, len(TALK)), max_size=30))
def test_the_size_of_the_blocks_does_not_matter(cuts):
    whole, parts = segments([TALK]), segments(np.split(TALK, sorted(cuts)))
    assert [(each.start, each.end) for each in parts] == [(each.start, each.end) for each in whole]


def test_endless_speech_is_given_out_as_it_comes():
    detector, speech = SpeechDetector(), np.concatenate([each.samples for each in segments([JOHN])])
    given_out = [each for _ in range(20) for each in detector.push(speech[3_000:-3_000])]
    assert max(each.end - each.start for each in given_out) <= 10.1
    assert given_out[-1].end > 20 * (len(speech) - 6_000) / 16_000 - 11


def test_hold_music_that_it_was_not_trained_on_is_refused():
    if not (paths := list(Path("/usr/share").glob(HOLD_MUSIC))):
        pytest.skip("asterisk-moh-opsound-wav is not installed")
    assert np.mean([is_refused(each) for each in excerpts(samples_in(paths), 10)]) >= 0.95


def test_short_words_between_digital_silences_are_speech(speech_folder):
    clips = [c for c in read_corpus(speech_folder / "words").clips if c.role == "probe"][::2]
    words = [between_silences(each) for each in samples_in(clip.path for clip in clips)]
    assert not any(map(is_refused, words))
