from dataclasses import replace

import kaldi_native_fbank as kaldi
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import savgol_filter
from scipy.stats import norm, rankdata

from tests.clips import probe_clip, samples_of
from voxseal.audio.cepstra import FrontEnd, derivative
from voxseal.audio.filterbank import log_mel
from voxseal.audio.warping import warp
from voxseal.errors import SettingError, SpeechError


@pytest.fixture(scope="module")
def samples():
    # Kaldi's floor is absolute, so the clip's digital silence gets a little noise.
    clip = samples_of(probe_clip("john"))
    return clip + np.random.default_rng(0).normal(0, 1e-3, len(clip)).astype(np.float32)


def kaldi_features(computer, options, samples, window):
    options.frame_opts.dither = 0
    options.frame_opts.window_type = window
    stream = computer(options)
    stream.accept_waveform(16_000, samples.tolist())
    stream.input_finished()
    return np.array([stream.get_frame(index) for index in range(stream.num_frames_ready)])


@pytest.mark.parametrize("window", ["povey", "hamming"])
def test_filterbank_agrees_with_kaldi(samples, window):
    options = kaldi.FbankOptions()
    options.mel_opts.num_bins = 80
    expected = kaldi_features(kaldi.OnlineFbank, options, samples, window)
    found = log_mel(samples, window=window)
    np.testing.assert_allclose(found, expected, atol=0.01)


@given(length=st.integers(400, 130_000), offset=st.floats(-1, 1))
def test_filterbank_agrees_at_any_length(length, offset):
    noise = np.random.default_rng(length).normal(offset, 1, 2 * length).astype(np.float32)[::2]
    options = kaldi.FbankOptions()
    options.mel_opts.num_bins = 24
    expected = kaldi_features(kaldi.OnlineFbank, options, noise, "hamming")
    np.testing.assert_allclose(log_mel(noise, bands=24, window="hamming"), expected, atol=2e-3)


def test_mfccs_agree_with_kaldi_less_their_mean(samples):
    options = kaldi.MfccOptions()
    options.mel_opts.num_bins, options.mel_opts.high_freq = 24, 7600
    options.cepstral_lifter = 0
    expected = kaldi_features(kaldi.OnlineMfcc, options, samples, "hamming")
    np.testing.assert_allclose(FrontEnd().mfcc(samples), expected - expected.mean(0), atol=0.01)


def test_the_paper_has_39_values_every_10_ms(samples):
    assert FrontEnd().features(samples[:16_240]).shape == (100, 39)


def test_mean_share_sets_how_much_of_the_mean_cepstrum_goes(samples):
    whole, half = (FrontEnd(mean_share=share).mfcc(samples).mean(axis=0)[1:] for share in (0, 0.5))
    assert np.abs(whole).max() > 1
    np.testing.assert_allclose(half, whole / 2, atol=1e-3)


@pytest.mark.parametrize("exponent", [0, 0.1])
def test_loudness_changes_nothing(samples, exponent):
    front_end = FrontEnd(mean_share=0.5, energy=False, exponent=exponent, warping=False)
    np.testing.assert_allclose(
        front_end.features(8 * samples), front_end.features(samples), atol=1e-3
    )


def test_derivative_is_a_least_squares_slope():
    features = np.random.default_rng(0).standard_normal((20, 3)).astype(np.float32)
    expected = savgol_filter(features, 5, 1, deriv=1, axis=0, mode="nearest")
    np.testing.assert_allclose(derivative(features), expected, atol=1e-6)


@given(
    frames=st.integers(1, 150),
    window=st.integers(1, 70),
    levels=st.sampled_from([3, 10**6]),
    # Beside a large outlier, different values share one of the levels that rank them first.
    outlier=st.sampled_from([0, 3e8, -1e10, 1e30, np.inf]),
)
def test_warping_follows_equation_1(frames, window, levels, outlier):
    random = np.random.default_rng(frames)
    features = random.integers(-levels, levels, size=(frames, 2)).astype(np.float32)
    features[random.integers(frames)] = outlier
    size = min(window, frames)
    expected = np.empty_like(features)
    for frame in range(frames):
        start = np.clip(frame - size // 2, 0, frames - size)
        descending_rank = rankdata(-features[start : start + size].astype(float), axis=0)[
            frame - start
        ]
        expected[frame] = norm.ppf((size + 0.5 - descending_rank) / size)
    np.testing.assert_allclose(warp(features, window=window), expected, atol=1e-6)


def test_warping_ranks_real_features_exactly(samples):
    features = FrontEnd(warping=False).features(np.concatenate([samples, samples[::-1]]))
    windows = sliding_window_view(features.astype(float), 301, axis=0)
    expected = norm.ppf((rankdata(windows, axis=2)[:, :, 150] - 0.5) / 301)
    np.testing.assert_allclose(warp(features)[150:-150], expected, atol=1e-6)


@pytest.mark.parametrize("window", [0, 2**15])
def test_a_window_that_cannot_be_counted_is_refused(window):
    with pytest.raises(SettingError, match="from 1 to 32,767"):
        warp(np.ones((5, 2), dtype=np.float32), window=window)


def test_warping_makes_skewed_values_standard_normal():
    warped = warp(np.random.default_rng(0).exponential(5, (5000, 2)))
    np.testing.assert_allclose([warped.mean(), warped.std()], [0, 1], atol=0.02)


@pytest.mark.parametrize("warping", [False, True])
def test_silence_and_a_single_frame_give_finite_features(warping):
    for length in (400, 4000):
        assert np.isfinite(FrontEnd(warping=warping).features(np.zeros(length))).all()
    with pytest.raises(SpeechError, match="at least 400 samples"):
        FrontEnd(warping=warping).features(np.zeros(399))


@pytest.mark.parametrize(
    "change",
    [{"cepstra": 24}, {"bands": 10**6}, {"bands": 24.5}, {"high_hz": 9000}, {"knee_hz": 0}],
    ids=str,
)
def test_impossible_settings_are_refused(change):
    with pytest.raises(SettingError, match="front end"):
        replace(FrontEnd(), **change)
