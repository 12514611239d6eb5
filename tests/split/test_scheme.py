"""The encrypted arithmetic, against NumPy and the plain Hamming score."""

import os

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.stats import kstest

from voxseal import Key
from voxseal.binary.binariser import keyed_binariser
from voxseal.binary.hamming import HammingScheme
from voxseal.errors import DamagedError, ModelError, WrongKeyError
from voxseal.protect.schemes.split import products
from voxseal.protect.schemes.split.encoding import Encoding, scores_of
from voxseal.protect.schemes.split.pads import MODULUS, EncryptedTemplate, PrivateKeys, pad
from voxseal.protect.schemes.split.products import Layout, PublicKey, SecretKey

KEYS = PrivateKeys(Key.generate())
SECRET = SecretKey()
PUBLIC = PublicKey(SECRET.public_key)


def encrypt(numbers, keys=KEYS):
    return EncryptedTemplate.of(numbers, numbers[:0], b"somebody", keys.public_key)


def pad_of(template, keys=KEYS):
    return pad(keys.unwrap(template.seed, "seed"), 0, len(template.values))


def answers_for(queries, templates):
    layout = Layout(len(queries), len(templates), queries.shape[1])
    stored = [EncryptedTemplate.from_bytes(encrypt(each).to_bytes()) for each in templates]
    answers = []
    for block in (stored[each] for each in layout.blocks):
        pads = PUBLIC.load_pads(SECRET.encrypt_pads(layout, [*map(pad_of, block)]))
        padded = np.array([each.values for each in block])
        answers += [
            PUBLIC.encrypt_products(layout, queries[g], padded, pads) for g in layout.groups
        ]
    return layout, answers


def product(queries, templates):
    return SECRET.decrypt_products(*answers_for(queries, templates))


@settings(max_examples=12)
@given(st.integers(1, 30), st.integers(1, 9), st.integers(1, 700))
@example(1, 300, 192)
@example(2, 1, 20_480)
def test_products_are_exact_in_every_layout(queries, templates, length):
    rng = np.random.default_rng(length)
    left, right = (rng.integers(-1, 2, (count, length)) for count in (queries, templates))
    assert np.array_equal(product(left, right), left @ right.T)


def test_the_largest_products_and_a_query_of_zeros():
    ones = np.ones((1, 20_480), int)
    assert product(np.r_[ones, -ones, 0 * ones], ones).tolist() == [[20_480], [-20_480], [0]]


@pytest.mark.parametrize(
    "code",
    [
        {"name": "projection", "bits": 4096},
        {"name": "projection", "v": 0.5},
        {"name": "mba", "k": 2},
    ],
)
def test_encrypted_scores_equal_the_plain_ones(code):
    rng, scheme = np.random.default_rng(0), HammingScheme(keyed_binariser(code, 192), 192)
    speaker = rng.normal(size=192)
    template = scheme.encode((speaker + rng.normal(size=(4, 192))).astype("f"))
    query = scheme.record((speaker + rng.normal(size=(13, 192))).astype("f"))
    encoding = Encoding(scheme)
    signs, _ = encoding.of_template(template)
    total = product(encoding.sums(encoding.signs(query)), signs[None]).sum()
    score = scores_of(total, np.array(13 * np.count_nonzero(signs)), sketched=False)
    assert score == pytest.approx(scheme.compare(query, [template]).mean(), abs=1e-12)


def test_a_sketch_gives_the_score_without_bias():
    rng, code = np.random.default_rng(0), {"name": "projection", "bits": 4096}
    encoding = Encoding(scheme := HammingScheme(keyed_binariser(code, 192), 192))
    probe, cosines = rng.normal(size=(1, 192)).astype("f"), np.linspace(0, 0.8, 200)[:, None]
    others = cosines * probe + np.sqrt(1 - cosines**2) * rng.normal(size=(200, 192))
    templates = [scheme.encode(each[None].astype("f")) for each in others]
    query = encoding.sketches(encoding.signs(scheme.record(probe)), mean=True)
    sketches = np.array([encoding.of_template(each)[1] for each in templates])
    found = scores_of(query @ sketches.T, np.array(encoding.sketch_scale), sketched=True)
    errors = found - scheme.compare(scheme.record(probe), templates)
    assert abs(errors.mean()) < 0.002
    assert errors.std() < 0.006


def test_too_long_a_template_is_refused():
    scheme = HammingScheme(keyed_binariser({"name": "projection", "bits": 32_768}, 64), 64)
    with pytest.raises(ModelError, match="up to 20,480 bits"):
        Encoding(scheme)


def test_stored_values_and_decrypted_slots_are_uniform():
    ones = np.ones((1, 4096), int)
    stored = [encrypt(ones[0]).values for _ in range(2)]
    slots = [SECRET.decrypt(answers_for(ones, ones)[1][0].ciphertext) for _ in range(2)]
    for first, second in (stored, slots):
        assert kstest(first / MODULUS, "uniform").pvalue > 1e-6
        assert np.mean(first == second) < 0.01


def test_a_prepared_blinding_is_used_once_even_after_a_fork(monkeypatch):
    zeros, here = np.zeros((1, 4096), int), os.getpid()
    PUBLIC.prepare(2)
    prepared = [slots.copy() for slots, _ in PUBLIC._blindings[here]]

    def is_prepared():
        slots = SECRET.decrypt(answers_for(zeros, zeros)[1][0].ciphertext)
        return [np.array_equal(slots, each) for each in prepared]

    with monkeypatch.context() as child:
        child.setattr(os, "getpid", lambda: here + 1)
        assert is_prepared() == [False, False]
    assert [is_prepared() for _ in range(3)] == [[False, True], [True, False], [False, False]]


def test_the_noise_of_an_answer_does_not_follow_the_query():
    """Unrounded, a query of zeros would leave some 20 more bits of budget than any other."""

    def budget(query):
        [answer] = answers_for(query, np.ones((1, 4096), int))[1]
        loaded = products._loaded(products.seal.Ciphertext(), answer.ciphertext)
        assert loaded.coeff_modulus_size() == 1
        return SECRET._decryptor.invariant_noise_budget(loaded)

    random = np.random.default_rng(0).choice([-1, 1], (1, 4096))
    assert {budget(each) for each in (0 * random, random)} <= {3, 4, 5}


def test_a_pad_is_chacha20():
    stream = Cipher(algorithms.ChaCha20(bytes(32), bytes(16)), None).encryptor().update(bytes(24))
    assert stream[:8].hex() == "76b8e0ada0f13d90"  # RFC 8439, A.1, test vector 1.
    words = [int.from_bytes(stream[at : at + 8], "little") % 40_961 for at in (8, 16)]
    assert pad(bytes(32), 1, 2).tolist() == words


def test_only_the_key_holder_removes_or_renews_a_pad():
    old, new, signs = Key.generate(), Key.generate(), np.array([1, -1, 0] * 9)
    stored = encrypt(signs, PrivateKeys(old))
    with pytest.raises(WrongKeyError):
        pad_of(stored, PrivateKeys(new))
    with pytest.raises(DamagedError):
        PrivateKeys(old).unwrap(stored.seed, "reply")
    moved = stored.repadded(*PrivateKeys(new + old).renew(stored.seed, 27))
    assert np.array_equal(
        (moved.values - pad_of(moved, PrivateKeys(new))) % MODULUS, signs % MODULUS
    )
    assert np.mean(moved.values == stored.values) < 0.2
    with pytest.raises(WrongKeyError):
        pad_of(moved, PrivateKeys(old))
