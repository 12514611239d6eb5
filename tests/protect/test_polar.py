"""The polar code, against its generator matrix, a textbook decoder and exhaustive search."""

import itertools
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxseal.errors import SettingError
from voxseal.protect.schemes.commitment import polar
from voxseal.protect.schemes.commitment.polar import list_decode


def generator(bits):
    return reduce(
        np.kron, [np.array([[1, 0], [1, 1]])] * (bits.bit_length() - 1), np.eye(1, dtype=int)
    )


def naive_belief(values, decided):
    """The min-sum belief in the next input, from nothing but the inputs decided so far."""
    half = len(values) // 2
    if not half:
        return values[0]
    first, second = values[:half], values[half:]
    if len(decided) < half:
        return naive_belief(np.sign(first * second) * np.minimum(abs(first), abs(second)), decided)
    left = np.array(decided[:half]) @ generator(half) % 2
    return naive_belief(second + (1 - 2 * left) * first, decided[half:])


def naive_list_decode(values, frozen, list_size):
    """One input at a time, with a copy of every path."""
    paths = [(0.0, [])]
    for is_frozen in frozen:
        grown = []
        for penalty, decided in paths:
            belief = naive_belief(values.astype(float), decided)
            for bit in [0] if is_frozen else [0, 1]:
                grown.append((penalty + abs(belief) * (bit != (belief < 0)), [*decided, bit]))
        paths = sorted(grown)[:list_size]
    return np.array([decided for _, decided in paths]) @ generator(len(frozen)) % 2


def through_channel(codeword, correlation, rng):
    enrolled, noise = rng.normal(size=(2, len(codeword)))
    seen = correlation * enrolled + (1 - correlation**2) ** 0.5 * noise
    return np.where((enrolled < 0) ^ codeword, -seen, seen).astype(np.float32)


@given(st.integers(0, 7), st.integers(0, 2**32))
def test_the_transform_is_the_generator_matrix(order, seed):
    inputs = np.random.default_rng(seed).random(1 << order) < 0.5
    assert np.array_equal(polar.transform(inputs), inputs @ generator(1 << order) % 2)
    assert np.array_equal(polar.transform(polar.transform(inputs)), inputs)


@given(st.integers(0, 6), st.sampled_from([1, 2, 3, 8]), st.floats(0, 1), st.integers(0, 2**32))
def test_the_whole_list_is_the_naive_decoders_for_any_frozen_bits(order, list_size, share, seed):
    rng = np.random.default_rng(seed)
    frozen = rng.random(1 << order) < share
    values = rng.normal(size=1 << order).astype(np.float32)
    found = list_decode(values, frozen, list_size=list_size)
    assert np.array_equal(found, naive_list_decode(values, frozen, list_size))


@pytest.mark.parametrize("correlation", [0.3, 0.65])
def test_the_whole_list_is_the_naive_decoders_for_a_designed_code(correlation):
    rng = np.random.default_rng(1)
    frozen = polar.frozen_bits(256, 48)
    values = through_channel(polar.encode(rng.random(48) < 0.5, frozen), correlation, rng)
    assert np.array_equal(list_decode(values, frozen), naive_list_decode(values, frozen, 8))


def test_a_list_with_room_for_every_message_ranks_them_by_likelihood():
    frozen = polar.frozen_bits(2048, 6)
    values = np.random.default_rng(2).normal(size=2048).astype(np.float32)
    words = [polar.encode(np.array(m), frozen) for m in itertools.product([False, True], repeat=6)]
    words.sort(key=lambda word: values[word].sum())
    assert np.array_equal(list_decode(values, frozen, list_size=100), words)


def test_the_frozen_bits_of_a_short_code_are_the_known_ones():
    assert np.flatnonzero(~polar.frozen_bits(8, 4)).tolist() == [3, 5, 6, 7]
    assert np.flatnonzero(~polar.frozen_bits(16, 8)).tolist() == [7, 9, 10, 11, 12, 13, 14, 15]


@pytest.mark.parametrize("correlation", [0.2, 0.6, 0.95])
def test_capacity_matches_counting(correlation):
    enrolled, noise = np.random.default_rng(3).normal(size=(2, 400_000))
    seen = correlation * enrolled + (1 - correlation**2) ** 0.5 * noise
    joint = np.histogram2d(seen, enrolled > 0, bins=(100, 2))[0] / len(seen)
    apart = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0)
    counted = (joint[joint > 0] * np.log2(joint[joint > 0] / apart[joint > 0])).sum()
    assert polar.capacity(correlation) == pytest.approx(counted, abs=0.004)


@pytest.mark.parametrize(("bits", "correlation"), [(2048, 0.9), (2048, 0.62), (8192, 0.22)])
def test_the_message_length_sets_the_threshold(bits, correlation):
    rng = np.random.default_rng(4)
    length = polar.message_length(bits, correlation)
    frozen = polar.frozen_bits(bits, length)

    def decoded(stretch):
        words = (polar.encode(rng.random(length) < 0.5, frozen) for _ in range(100))
        actual = np.tanh(stretch * np.arctanh(correlation))
        return sum(
            (list_decode(through_channel(word, actual, rng), frozen) == word).all(axis=1).any()
            for word in words
        )

    assert decoded(0.8) <= 3
    assert 30 <= decoded(1) <= 70
    assert decoded(1.2) >= 97


@pytest.mark.parametrize(
    ("values", "bits"), [(np.ones(8), 16), (np.ones(12), 12), (np.full(8, np.nan), 8)]
)
def test_what_would_mislead_the_kernel_is_refused(values, bits):
    with pytest.raises(SettingError):
        list_decode(values, np.zeros(bits, dtype=bool))
