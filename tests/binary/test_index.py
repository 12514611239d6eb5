import numpy as np
import pytest

from voxseal.binary.index import TemplateIndex
from voxseal.binary.shortlist import shortlist
from voxseal.binary.template import Template, distances


def words(rng, *shape):
    return rng.integers(0, 2**64, shape, dtype=np.uint64)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("width", [1, 20])
def test_search_follows_additions_and_removals(masked, width):
    rng, index, held = np.random.default_rng(0), TemplateIndex(64 * width), {}

    def template():
        return Template(words(rng, width), 64 * width, words(rng, width) if masked else None)

    for label in range(200):
        held[label] = template()
        index.add([label], [held[label].to_bytes()])
        if label % 3 == 2:
            gone = rng.choice(list(held), 2, replace=False).tolist()
            index.remove(gone)
            held = {key: value for key, value in held.items() if key not in gone}
        probes = [template(), template()]
        exact = dict(zip(held, distances(probes, list(held.values())).mean(axis=0), strict=True))
        query = np.array([each.bits for each in probes])
        assert [exact[key] for key in index.nearest(query, 3)] == sorted(exact.values())[:3]


@pytest.mark.parametrize(("probes", "width"), [(1, 8), (3, 8), (2, 19), (1, 3), (8, 300)])
@pytest.mark.parametrize("size", [30, 333, 3_001])
def test_the_shortlist_holds_the_nearest_rows(probes, width, size):
    rng = np.random.default_rng(0)
    asked, rows = words(rng, probes, width), words(rng, size, width)
    rows[-1] = asked[0]
    exact = np.bitwise_count(asked[:, None] ^ rows).sum(axis=(0, 2))
    assert shortlist(asked, rows, 50).tolist() == np.argsort(exact, kind="stable")[:50].tolist()


def test_a_large_index_finds_a_distant_match_in_little_memory():
    rng, index = np.random.default_rng(0), TemplateIndex(4096)
    rows = words(rng, 30_000, 64)
    for start in range(0, len(rows), 1_000):
        index.add(range(start, start + 1_000), [r.tobytes() for r in rows[start:][:1_000]])
        assert index.nbytes <= 1.5 * len(index) * 512
    for label in range(0, len(rows), 1_000):
        noisy = Template(rows[label], 4096).unpacked()[0] ^ (rng.random(4096) < 0.38)
        assert index.nearest(Template.from_bits(noisy).bits[None], 1) == [label]
    index.remove(list(range(20_000)))
    assert index.nbytes <= 1.5 * len(index) * 512
