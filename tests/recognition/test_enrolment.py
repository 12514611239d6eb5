from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.people import PRIOR, voice
from voxseal.audio.speech import Speech
from voxseal.errors import SpeechError
from voxseal.recognition.consistency import require_one_voice, weakest_split
from voxseal.recognition.segments import Span, enrolment_utterances


@given(st.lists(st.integers(20, 2_000), min_size=1, max_size=8).filter(lambda h: sum(h) >= 300))
def test_segments_hold_all_the_speech_at_about_one_sentence_each(hops):
    samples = np.arange(160 * sum(hops), dtype=np.float32)
    clips = np.split(samples, 160 * np.cumsum(hops)[:-1])
    recordings = [
        Speech(samples=clip, hops=100 + np.arange(len(clip) // 160), channel=1, name=n, duration=60)
        for n, clip in enumerate(clips)
    ]
    segments = enrolment_utterances(recordings)
    for segment in segments:
        heard = [
            clips[span.recording][round((span.start - 1) * 16_000) : round((span.end - 1) * 16_000)]
            for span in segment.spans
        ]
        np.testing.assert_array_equal(np.concatenate(heard), segment.samples)
    assert len(segments) >= 2
    assert all(1.2 <= len(segment.samples) / 16_000 <= 4.8 for segment in segments)
    np.testing.assert_array_equal(np.sort(np.concatenate([p.samples for p in segments])), samples)


def spans(names):
    return [(Span(name, 1, 3 * at, 3 * at + 3),) for at, name in enumerate(names)]


def test_agreement_is_between_over_within():
    vectors = np.concatenate([voice(0, room=0.5).vectors[:6], voice(1, room=0.5).vectors[:4]])
    pairs = {True: [], False: []}
    for first, second in combinations(range(10), 2):
        pairs[(first < 6) == (second < 6)].append(vectors[first] @ vectors[second])
    ratio = np.mean(pairs[False]) / np.mean(pairs[True])
    agreement, odd = weakest_split(vectors)
    assert agreement == pytest.approx(ratio + (1 - ratio) * 0.25 / 16, abs=1e-5)
    assert odd.tolist() == [False] * 6 + [True] * 4


@pytest.mark.parametrize("people", [2, 3, 6])
def test_one_segment_each_from_several_people_is_refused(people):
    sources = spans(map(str, range(people)))
    require_one_voice(voice(0).vectors[:people], sources, PRIOR)
    with pytest.raises(SpeechError, match="is not the voice in"):
        require_one_voice(np.array([voice(n).vectors[0] for n in range(people)]), sources, PRIOR)


def test_the_odd_recording_is_named():
    vectors = np.concatenate([voice(0).vectors[:3], voice(1).vectors[:1]])
    require_one_voice(voice(0).vectors[:4], spans("aaaa"), PRIOR)
    with pytest.raises(SpeechError, match="The voice in d is not the voice in a, b, c"):
        require_one_voice(vectors, spans("abcd"), PRIOR)
    with pytest.raises(
        SpeechError, match=r"More than one person seems to speak in b: .* from 9.0 to 12.0 s"
    ):
        require_one_voice(vectors, spans("abbb"), PRIOR)
