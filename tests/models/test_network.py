import os
import subprocess
import sys

import kaldi_native_fbank as kaldi
import numpy as np
import onnx
import pytest

from tests.clips import probe_clip, samples_of
from tests.networks import pooling_network, saved, small_camplus, spread_network
from voxseal.errors import ModelError, SettingError
from voxseal.models.base import SpeakerModel, same_fingerprint
from voxseal.models.network import load_network


def kaldi_features(samples, window):
    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type = 0, window
    options.mel_opts.num_bins = 80
    bank = kaldi.OnlineFbank(options)
    bank.accept_waveform(16_000, samples.tolist())
    bank.input_finished()
    frames = np.array([bank.get_frame(at) for at in range(bank.num_frames_ready)])
    return frames - frames.mean(axis=0)


@pytest.mark.parametrize(
    ("source", "result", "metadata", "scale", "window"),
    [
        ("x", "embedding", {}, 1, "povey"),
        ("feature", "embedding", {}, 1, "povey"),
        ("feats", "embs", {}, 32_768, "hamming"),
        ("x", "embedding", {"framework": "wespeaker"}, 32_768, "hamming"),
        ("input", "embedding", {"framework": "3d-speaker"}, 1, "povey"),
    ],
)
def test_each_family_gets_its_own_features(tmp_path, source, result, metadata, scale, window):
    model = load_network(
        saved(spread_network(source, result, **metadata), tmp_path / "m"), name="mine"
    )
    # Silence reaches the floor of the logarithm, which is the only place where scale shows.
    speech = np.pad(samples_of(probe_clip("john")), (0, 4_000))
    expected = kaldi_features(speech * scale, window)
    np.testing.assert_allclose(model.extractor.features(speech)[0], expected, atol=0.01)
    spread = np.square(expected).mean(axis=0)
    np.testing.assert_allclose(model.embed(speech), spread / np.linalg.norm(spread), atol=1e-4)
    assert isinstance(model, SpeakerModel)
    assert (model.name, model.dimension, model.prior, model.form) == ("mine", 80, None, "plain")


def test_the_fingerprint_follows_what_is_computed(tmp_path):
    def fingerprint(model):
        return load_network(saved(model, tmp_path / "m"), name="m", form="plain").fingerprint

    described = small_camplus()
    described.doc_string = "other bytes"
    assert same_fingerprint(fingerprint(small_camplus()), fingerprint(described))
    assert not same_fingerprint(fingerprint(small_camplus()), fingerprint(small_camplus(1)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not empty"),
        (b"<html>Sign in</html>", "not an ONNX file"),
        (spread_network().SerializeToString()[:90], "it is damaged"),
        (onnx.ModelProto(ir_version=7), "onnxruntime cannot load it"),
        (spread_network(shape=("B", 80, "T")), r"one input \[batch, frames, 80\], not x"),
        (spread_network(shape=("B", "T", 40)), "one input"),
        (spread_network(shape=("B", 198, 80)), "one input"),
        (spread_network(shape=(2, "T", 80)), "fails when run"),
        (spread_network("audio"), "input is named 'audio'"),
        (spread_network(result="logits"), "no output named embedding or embs"),
        (spread_network(framework="nemo"), "made for 'nemo'"),
        (spread_network(sample_rate="8000"), "8000 Hz"),
        (spread_network(scale=0.0), "zero or not a number"),
        (spread_network(scale=np.nan), "zero or not a number"),
        (spread_network(scale=np.ones((3, 1))), "one vector a clip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_with_the_cause(tmp_path, capfd, content, cause):
    path = tmp_path / "other.onnx"
    path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    with pytest.raises(ModelError, match=rf"other\.onnx cannot be used.*{cause}"):
        load_network(path, name="m")
    assert capfd.readouterr() == ("", "")


def test_what_is_not_a_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, cause in [("pipe", "must be a file"), (".", "must be a file"), ("no", "Cannot read")]:
        with pytest.raises(ModelError, match=cause):
            load_network(tmp_path / path, name="m")


@pytest.mark.parametrize("plain", [False, True])
def test_a_model_cannot_name_other_files(tmp_path, monkeypatch, plain):
    monkeypatch.chdir(tmp_path)
    model = spread_network(scale=np.ones(80))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    assert (tmp_path / "weights").stat().st_size
    with pytest.raises(ModelError, match="external data"):
        load_network("m.onnx", name="m", form="plain" if plain else "int8")


@pytest.mark.parametrize("place", ["attribute", "branch", "function", "sparse"])
def test_other_files_are_found_wherever_a_tensor_can_be(tmp_path, place):
    tensor = onnx.numpy_helper.from_array(np.ones(3, dtype=np.float32), "outside")
    onnx.external_data_helper.set_external_data(tensor, "weights")
    node, model = onnx.helper.make_node("Constant", [], ["c"], value=tensor), spread_network()
    if place == "sparse":
        model.graph.sparse_initializer.add(values=tensor)
    elif place == "function":
        model.functions.add(node=[node])
    elif place == "branch":
        model.graph.node.add(op_type="If").attribute.add(g=onnx.GraphProto(node=[node]))
    else:
        model.graph.node.append(node)
    with pytest.raises(ModelError, match="external data"):
        load_network(saved(model, tmp_path / "m"), name="m")


def test_the_word_location_is_not_external_data(tmp_path):
    model = spread_network(location="Hangzhou")
    assert load_network(saved(model, tmp_path / "m"), name="m").dimension == 80


@pytest.mark.parametrize(
    ("frames", "changes", "taken", "divisor"),
    [
        (98, {}, 98, 98),
        (200, {}, 100, 100),
        (201, {}, 1, 1),
        (350, {}, 50, 50),
        (160, {"pads": [20, 20]}, 80, 100),  # Real padding still counts.
    ],
)
def test_pooling_divides_by_the_frames_that_are_there(tmp_path, frames, changes, taken, divisor):
    """onnxruntime before 1.29 gets this wrong on the file as it is exported."""
    path = saved(pooling_network(**changes), tmp_path / "m")
    load_network(path, name="m")
    model = load_network(path, name="m")  # The cache now knows the file.
    speech = np.resize(samples_of(probe_clip("john")), 240 + 160 * frames)
    expected = 1 + np.square(model.extractor.features(speech)[0, -taken:]).sum(axis=0) / divisor
    np.testing.assert_allclose(model.embed(speech), expected / np.linalg.norm(expected), atol=1e-5)


def test_a_misspelt_choice_of_path_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("VOXSEAL_NETWORK", "half")
    with pytest.raises(SettingError, match="int8, plain, float, not 'half'"):
        load_network(saved(spread_network(), tmp_path / "m"), name="m")


def test_the_runtime_starts_no_thread_and_writes_no_file(tmp_path):
    """Its telemetry needs both: a thread to upload, and a file for the device's identifier."""
    script = """
import os, sys, numpy
from voxseal.models.network import load_network
before = os.listdir("/proc/self/task")
load_network(sys.argv[1], name="m", form="plain")
print(len(os.listdir("/proc/self/task")) - len(before))
"""
    home = tmp_path / "home"
    home.mkdir()
    result = subprocess.run(
        [sys.executable, "-c", script, saved(spread_network(), tmp_path / "m")],
        env={"HOME": str(home), "TMPDIR": str(home)},  # Nothing here says that this is a test.
        cwd=home,
        capture_output=True,
        check=True,
    )
    assert (result.stdout, result.stderr, list(home.iterdir())) == (b"0\n", b"", [])
