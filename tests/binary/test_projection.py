import numpy as np
import pytest
from scipy.linalg import hadamard

from voxseal.arrays import unit_length
from voxseal.binary.projection import RandomProjection, learn_nuisance
from voxseal.binary.randomness import random_bits, random_bytes, random_permutation
from voxseal.binary.template import distances

SEED = bytes(range(32))


def vectors(count, dimension):
    return unit_length(np.random.default_rng(0).standard_normal((count, dimension), np.float32))


def test_the_stream_is_chacha20_as_in_rfc_8439_appendix_a1():
    assert random_bytes(bytes(32), 16).hex() == "76b8e0ada0f13d90405d6ae55386bd28"


def test_a_permutation_ranks_the_words_of_the_stream():
    stream = random_bytes(SEED, 80)
    words = [int.from_bytes(stream[at : at + 8], "little") for at in range(0, 80, 8)]
    assert random_permutation(SEED, 10).tolist() == sorted(range(10), key=words.__getitem__)


@pytest.mark.parametrize(("dimension", "width"), [(192, 256), (128, 128), (3, 4)])
def test_each_block_is_three_signed_hadamard_matrices(dimension, width):
    signs = np.where(random_bits(SEED, 6 * width), -1, 1).reshape(3, 2, width)
    [vector] = vectors(1, dimension)
    expected = np.tile(np.pad(vector, (0, width - dimension)), (2, 1))
    for round_signs in signs:
        expected = expected * round_signs @ hadamard(width) / width**0.5
    found = RandomProjection(dimension, bits=2 * width, seed=SEED).project(vector)
    np.testing.assert_allclose(found, expected.ravel() * width**0.5, atol=1e-4)


def test_distance_is_the_angle_over_pi_and_another_seed_matches_nothing():
    code, other = RandomProjection(192, bits=4096, seed=SEED), RandomProjection(192, bits=4096)
    first, *rest = vectors(20, 192)
    near = unit_length(first + np.linspace(0.1, 3, 19, dtype=np.float32)[:, None] * rest)
    found = distances([code.probe(first)], [code.probe(each) for each in near])[0]
    np.testing.assert_allclose(found, np.arccos(near @ first) / np.pi, atol=0.02)
    assert distances([code.probe(first)], [other.probe(first)]) == pytest.approx(0.5, abs=0.03)


def test_nuisance_projection_parts_vectors_that_share_a_direction_and_can_be_undone():
    shared, *own = vectors(501, 64)
    crowd = unit_length(shared + np.array(own))

    def mean_distance(code):
        bits = [code.probe(each) for each in crowd[:50]]
        return distances(bits[:25], bits[25:]).mean()

    damped = RandomProjection(64, nuisance=learn_nuisance(crowd))
    assert mean_distance(RandomProjection(64)) < 0.35 < 0.45 < mean_distance(damped)
    np.testing.assert_allclose(damped.back_project(damped.project(crowd[0])), crowd[0], atol=1e-4)


@pytest.mark.parametrize(("dimension", "bits"), [(192, 4096), (50, 70), (5_000, 2_048)])
def test_many_probes_at_once_have_the_bits_of_each_alone(dimension, bits):
    vectors = np.random.default_rng(0).normal(size=(11, dimension)).astype(np.float32)
    projection = RandomProjection(dimension, bits=bits, nuisance=learn_nuisance(vectors)[:2])
    alone = [projection.probe(vector).bits for vector in vectors]
    assert np.bitwise_count(projection.probe_words(vectors) ^ alone).sum() <= 1  # A value near 0.
