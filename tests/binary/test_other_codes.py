import numpy as np
import pytest

from voxseal.binary.binariser import BINARISERS, keyed_binariser
from voxseal.binary.encodings import EqualProbability, PlainBinary, Ternary, Thermometer
from voxseal.binary.projection import RandomProjection, ReliableProjection
from voxseal.binary.template import scores
from voxseal.errors import ModelError


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def test_plain_binary_counts_the_intervals():
    bits = PlainBinary(k=2, ell=1).encode(np.float32([-2, -0.5, 0.5, 2]))
    assert bits.astype(int).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_a_thermometers_distance_is_the_number_of_intervals_apart():
    bits = Thermometer(k=3, ell=1).encode(np.float32(np.arange(8) - 3.5))
    assert bits.shape == (8, 7)
    assert ((bits[:, None] != bits).sum(axis=2) == abs(np.arange(8)[:, None] - np.arange(8))).all()


def test_ternary_has_a_dead_zone():
    bits = Ternary(ell=1).encode(np.float32([-0.6, -0.4, 0.4, 0.6]))
    assert bits.astype(int).tolist() == [[0, 0], [1, 0], [1, 0], [1, 1]]


def test_equal_probability_fills_each_interval_alike_for_skewed_values():
    _, counts = np.unique(
        EqualProbability(k=3).encode(normal(800) ** 2), axis=0, return_counts=True
    )
    assert counts.tolist() == [100] * 8


def test_a_mask_keeps_the_projections_that_noise_flips_least():
    projection = RandomProjection(100, bits=4096)
    code, vector = ReliableProjection(projection, v=0.5), normal(100)
    masked, noisy = code.reference(vector[None]), code.probe(vector + normal(100, seed=1) / 2)
    assert masked.weight == 2048
    with_mask, without = scores([noisy], [masked, projection.reference(vector[None])])[0]
    assert with_mask > without + 0.08


@pytest.mark.parametrize("name", BINARISERS)
def test_a_code_tells_speakers_apart_only_under_one_secret(name):
    voice = normal(1000) + 0.2 * normal(5, 1000, seed=1)
    code, other = (keyed_binariser({"name": name}, 1000, bytes([n]) * 32) for n in (1, 2))
    probes = [code.probe(voice[0]), code.probe(normal(1000, seed=2)), other.probe(voice[0])]
    genuine, stranger, other_secret = scores(probes, [code.reference(voice[1:])])[:, 0]
    assert genuine > stranger + 0.2
    assert other_secret == pytest.approx(stranger, abs=0.06)


def test_a_shuffle_can_be_undone():
    code, vector = keyed_binariser({"name": "sba"}, 50, bytes(range(32))), normal(50)
    signs = np.float32(code.probe(vector).unpacked()[0]) - 0.5
    assert ((code.restore(signs) > 0) == (vector > 0)).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"name": "mba", "l": 1},
        {"name": "thermometer", "k": 12},
        {"name": "projection", "bits": 2**40},
    ],
)
def test_unusable_settings_from_a_model_file_are_refused(settings):
    with pytest.raises(ModelError, match="cannot be built"):
        keyed_binariser(settings, 100)
