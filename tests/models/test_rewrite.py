import csv
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.clips import probe_clip, samples_of
from tests.networks import saved, small_camplus, spread_network
from tests.people import PRIOR
from voxseal.arrays import unit_length
from voxseal.audio.channels import read_speech
from voxseal.audio.degrade import telephone
from voxseal.audio.runtime import open_session, runtime
from voxseal.audio.speech import seconds
from voxseal.cpu import map_all, worker_pool
from voxseal.errors import SettingError
from voxseal.models.hub import models_folder
from voxseal.models.network import load_network, prepare, session
from voxseal.models.network.graph import round_weights
from voxseal.models.network.onnxfile import checked_graph
from voxseal.recognition.embedder import MIN_PROBE_SECONDS
from voxseal.recognition.segments import Utterance
from voxseal.recognition.voices.separator import Separator

SPEECH = samples_of(probe_clip("cori", 2))


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("VOXSEAL_NETWORK", "int8")


@pytest.fixture
def small(tmp_path):
    return saved(small_camplus(), tmp_path / "small.onnx")


def load(path, **options):
    return load_network(path, name="m", **options)


def notices(caplog):
    return sum("Preparing the model" in message for message in caplog.messages)


@given(st.integers(0, 2**32 - 1), st.sampled_from([2, 36, 300]), st.sampled_from([0.0, 1.0]))
def test_pairs_of_weights_cannot_saturate_16_bits(seed, columns, shared):
    random = np.random.default_rng(seed)
    weights = random.normal(3 * shared, 1, (5, columns)).astype(np.float32)
    weights[0] = 0
    inputs = random.normal(size=(40, columns)) + 5 * shared * random.normal(size=(40, 1))
    whole, scales = round_weights(weights, inputs.astype(np.float32))
    assert np.array_equal(whole, whole.astype(np.int8))
    assert 255 * np.abs(whole[:, ::2] + whole[:, 1::2]).max() < 2**15
    assert (np.abs(whole - weights / scales[:, None]) < 4).all()


def test_rounding_beats_the_nearest_whole_number_on_unseen_inputs():
    random = np.random.default_rng(0)
    weights = random.normal(size=(16, 128)).astype(np.float32)
    inputs = (random.normal(size=(2_000, 12)) @ random.normal(size=(12, 128))).astype(np.float32)
    whole, scales = round_weights(weights, inputs[:1_000])
    ideal = weights / scales[:, None]
    ours, nearest = (np.var(inputs[1_000:] @ (each - ideal).T) for each in (whole, ideal.round()))
    assert ours < nearest / 2


def test_the_copy_follows_the_plain_graph_and_keeps_its_fingerprint(small):
    plain, copy = load(small, form="plain"), load(small)
    assert (plain.form, copy.form, copy.dimension) == ("plain", "int8", 24)
    assert np.array_equal(copy.fingerprint, plain.fingerprint)
    for frames in (80, 199, 200, 201, 203, 401, 1_234):
        speech = np.resize(SPEECH, 240 + 160 * frames)
        assert copy.embed(speech) @ plain.embed(speech) > 0.999


@pytest.mark.parametrize("form", ["plain", "int8"])
@pytest.mark.parametrize(
    "which", ["small", pytest.param("campplus_path", marks=pytest.mark.real_speech)]
)
def test_parts_are_what_the_plain_graph_makes_of_their_frames(which, form, request):
    path = request.getfixturevalue(which)
    model = load(path, form=form)
    assert model.form == form
    # The file's own nodes, cut in two before the pooling.
    whole = onnx.load_from_string(checked_graph(path.read_bytes()))
    pooled = [node.output[0] for node in whole.graph.node if node.op_type == "Relu"][-1]
    whole.graph.value_info.append(onnx.helper.make_tensor_value_info(pooled, 1, None))
    before, after = (
        open_session(onnx.utils.Extractor(whole).extract_model([a], [b]).SerializeToString())
        for a, b in [("x", pooled), (pooled, "embedding")]
    )
    speech = np.resize(SPEECH, 64_000)
    (frames,) = before.run(None, {"x": model.extractor.features(speech)})
    middles = 200 + 320 * np.arange(frames.shape[2])
    parts = [(0, 64_000), (0, 19_200), (3_400, 22_601), (3_401, 22_600), (45_000, 64_000)]
    vectors = model.embed_parts(speech, parts)
    assert (vectors.shape, vectors.dtype) == ((5, model.dimension), np.float32)
    for (start, stop), vector in zip(parts, vectors, strict=True):
        inside = frames[:, :, (start <= middles) & (middles < stop)]
        expected = unit_length(after.run(None, {pooled: inside})[0][0])
        if form == "int8":
            assert vector @ expected > 0.99
        else:
            np.testing.assert_allclose(vector, expected, atol=2e-5)
    for size in (12_800, 32_240, 32_400, 32_559, 64_000):
        (vector,) = model.embed_parts(speech[:size], [(0, size)])
        np.testing.assert_allclose(vector, model.embed(speech[:size]), atol=2e-6)


def test_parts_may_be_tiny_or_absent_but_not_outside_the_clip(small):
    model, end = load(small, form="plain"), len(SPEECH)
    vectors = model.embed_parts(SPEECH, [(0, 1), (9_000, 9_001), (end - 1, end)])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)
    assert model.embed_parts(SPEECH, []).shape == (0, 24)
    for part in [(-1, 9_000), (9_000, 9_000), (0, end + 1)]:
        with pytest.raises(SettingError, match="stretch of the"):
            model.embed_parts(SPEECH, [part])


@pytest.mark.parametrize("network", [spread_network(), small_camplus(negated=True)], ids=["", "-"])
def test_other_networks_embed_each_part_by_itself(tmp_path, network):
    for _ in ("first", "known to the cache"):
        model = load(saved(network, tmp_path / "m"))
        assert not hasattr(model, "embed_parts")
        speech = Utterance(SPEECH[:25_600], np.arange(160), np.zeros(160, dtype=int))
        _, second = Separator(model, PRIOR).hear(speech).windows
        np.testing.assert_allclose(second, model.embed(SPEECH[12_800:25_600]), atol=1e-6)


def test_it_is_prepared_once_for_each_content(small, tmp_path, caplog):
    first = load(small).embed(SPEECH)
    moved = small.rename(tmp_path / "moved.onnx")
    assert np.array_equal(load(moved).embed(SPEECH), first)
    assert notices(caplog) == 1
    saved(small_camplus(1), moved)
    assert load(moved).embed(SPEECH) @ load(moved, form="plain").embed(SPEECH) > 0.999
    assert notices(caplog) == 2


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped"])
def test_a_damaged_entry_is_made_again(small, damage):
    expected = load(small).embed(SPEECH)
    (entry,) = models_folder().iterdir()
    data = entry.read_bytes()
    flipped = data[:20_000] + bytes([data[20_000] ^ 1]) + data[20_001:]
    entry.write_bytes({"empty": b"", "cut": data[:-9], "flipped": flipped}[damage])
    assert np.array_equal(load(small).embed(SPEECH), expected)
    assert entry.read_bytes() == data


def test_a_failure_to_make_the_copy_is_not_remembered(small, caplog):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prepare, "write_integers", lambda *_: np.ones(2) + np.ones(3))
        assert load(small).form == "plain"
    assert "runs in floats" in caplog.text
    assert load(small).form == "int8"


def test_a_graph_that_is_wired_differently_stays_plain_and_that_is_remembered(tmp_path, caplog):
    path = saved(small_camplus(negated=True), tmp_path / "m")
    assert [load(path).form, load(path).form, notices(caplog)] == ["plain", "plain", 1]
    assert not hasattr(load(path), "embed_parts")


def test_other_architectures_load_without_a_notice(tmp_path, caplog):
    assert load(saved(spread_network(), tmp_path / "m")).form == "plain"
    assert not caplog.messages


def test_nothing_is_prepared_where_it_cannot_be_kept(small, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(small / "below-a-file"))
    assert load(small).form == "plain"
    assert hasattr(load(small), "embed_parts")
    assert not caplog.messages


@pytest.mark.parametrize("name", ["plain", "float"])
def test_the_variable_selects_the_plain_graph(small, monkeypatch, name):
    assert load(small).form == "int8"
    monkeypatch.setenv("VOXSEAL_NETWORK", name)
    assert load(small).form == "plain"


@pytest.mark.parametrize(
    ("extensions", "form"),
    [
        ({"baseline": ["X86_V2"], "found": ["X86_V3"]}, "int8"),
        ({"baseline": ["SSE3"], "found": ["AVX", "AVX2", "AVX512_CLX"]}, "int8"),
        ({"baseline": ["X86_V3"]}, "int8"),
        ({"baseline": ["ASIMD"], "found": ["ASIMDHP", "ASIMDDP"]}, "int8"),
        ({"baseline": ["X86_V2"], "not found": ["X86_V3"]}, "plain"),
        ({"baseline": ["ASIMD"], "not found": ["ASIMDDP"]}, "plain"),
    ],
)
def test_the_default_follows_the_processor(small, monkeypatch, extensions, form):
    monkeypatch.delenv("VOXSEAL_NETWORK")
    monkeypatch.setattr(np, "show_config", lambda _: {"SIMD Extensions": extensions})
    assert load(small).form == form


def test_a_runtime_too_old_for_8_bits_gets_the_plain_graph(small, monkeypatch, caplog):
    monkeypatch.setattr(runtime(), "__version__", "1.23.2")
    monkeypatch.delenv("VOXSEAL_NETWORK")
    assert (load(small).form, caplog.text) == ("plain", "")
    assert load(small, form="int8").form == "plain"
    assert "needs onnxruntime 1.29" in caplog.text


def test_whoever_finishes_second_takes_the_first_choice(small, monkeypatch):
    original = prepare.prepare

    def overtaken(*_):
        monkeypatch.setattr(prepare, "prepare", original)
        assert load(small).form == "int8"

    monkeypatch.setattr(prepare, "prepare", overtaken)
    assert load(small).form == "int8"
    assert len(list(models_folder().iterdir())) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_vectors_depend_on_neither_order_nor_thread_nor_fork(small):
    clips = [SPEECH[:size] * gain for size in (13_000, 33_000, 20_000) for gain in (1, 0.001)]
    expected = [load(small).embed(clip) for clip in clips]
    model = load(small)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(model.embed, clips[::-1] * 5)), expected[::-1] * 5)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(model.embed(clips[0]), expected[0]),
        daemon=True,
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_lone_clip_takes_a_second_core_only_where_one_is_allowed(small):
    model, paired = load(small), session._second_core.sessions
    expected = model.embed(SPEECH)

    def embed(threads):
        for _ in range(8):
            (vector,) = map_all(model.embed, [SPEECH], threads=threads)
            np.testing.assert_array_equal(vector, expected)
        return model.extractor.session in paired

    assert not embed(1)
    with worker_pool(1) as pool:
        assert not pool.submit(embed, 2).result()
    assert embed(2)
    child = multiprocessing.get_context("fork").Process(target=embed, args=[2], daemon=True)
    child.start()
    assert not paired
    child.join(60)
    assert child.exitcode == 0
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(embed, [2] * 4))
    assert embed(2)


def test_a_prepared_model_loads_without_heavy_imports(small):
    load(small)
    script = """
import sys
from voxseal.models.network import load_network
print(load_network(sys.argv[1], name="m").form, {"onnx", "huggingface_hub"} & set(sys.modules))
"""
    result = subprocess.run([sys.executable, "-c", script, small], capture_output=True)
    assert (result.stdout, result.stderr) == (b"int8 set()\n", b"")


def test_campplus_agrees_on_real_speech(campplus_path, speech_folder):
    plain, copy = load(campplus_path, form="plain"), load(campplus_path)
    assert copy.form == "int8"
    clips = []
    for corpus in ("read-dev", "one-room", "words"):
        with (speech_folder / corpus / "manifest.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if row["role"] == "enroll"]
        clips += [read_speech(speech_folder / corpus / row["path"]) for row in rows[::80]]
    clips = [clip for clip in clips if seconds(clip) >= MIN_PROBE_SECONDS]
    clips += [*map(telephone, clips[::4]), np.concatenate(clips[:3])]
    clips += [np.resize(clips[0], 240 + 160 * frames) for frames in (150, 200, 201, 203, 401)]
    cosines = [copy.embed(clip) @ plain.embed(clip) for clip in clips]
    assert min(cosines) > 0.99
    assert np.mean(cosines) > 0.998


def test_another_export_of_campplus_is_recognised(campplus_path, tmp_path):
    """Other names, another order of nodes, and weights that reach them through `Identity`."""
    model = onnx.load(campplus_path)
    graph = model.graph
    kept, depth = {"", "x", "embedding"}, {}
    for tensor in graph.initializer:
        name, tensor.name = tensor.name, f"stored {tensor.name}"
        graph.node.insert(0, onnx.helper.make_node("Identity", [tensor.name], [name]))
        kept.add(tensor.name)
    numbers = {}
    for node in graph.node:
        node.name = ""
        for names in (node.input, node.output):
            names[:] = [n if n in kept else numbers.setdefault(n, str(len(numbers))) for n in names]
        depth[node.output[0]] = 1 + max((depth.get(name, 0) for name in node.input), default=0)
    graph.node.sort(key=lambda node: depth[node.output[0]])
    copy = load(saved(model, tmp_path / "other.onnx"))
    assert copy.form == "int8"
    assert copy.embed(SPEECH) @ load(campplus_path, form="plain").embed(SPEECH) > 0.995
