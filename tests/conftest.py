import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from tests.platforms import Platform
from tests.seeded.plugin import SeededSecrets

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

TEST_DATA = Path(os.environ.get("VOXSEAL_TEST_DATA", Path(__file__).parents[2] / "shared"))


def pytest_collection_modifyitems(items):
    for item in items:
        if {"speech_folder", "campplus_path"} & set(item.fixturenames):
            item.add_marker("real_speech")


def pytest_configure(config):
    config.pluginmanager.register(SeededSecrets())
    config.pluginmanager.register(Platform())
    config.addinivalue_line("markers", "real_speech: needs the corpora and model of the test data")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skip is a failure, so that a missing tool or corpus cannot hide a test."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    """Keep every test away from the developer's own stores, keys, caches and settings."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for kind in ("DATA", "CONFIG", "CACHE"):
            patch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))
        for name in list(os.environ):
            if name.startswith("VOXSEAL_"):
                patch.delenv(name)
        yield


@pytest.fixture
def _no_interning(monkeypatch):
    """For tests that trace memory. `pathlib` interns names, and whichever name fills Python's
    table of them is charged several megabytes for the next one."""
    monkeypatch.setattr("sys.intern", lambda text: text)


@pytest.fixture
def heeding_ctrl_c():
    """A shell's background job ignores Ctrl-C, and so would its children."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def _test_data(name):
    if not (TEST_DATA / name).exists():
        pytest.skip(f"{name} is not in {TEST_DATA}; set VOXSEAL_TEST_DATA")
    return TEST_DATA / name


@pytest.fixture(scope="session")
def speech_folder():
    return _test_data("speech")


@pytest.fixture(scope="session")
def read_test(speech_folder):
    """All its enrolments and every third probe. The benchmarks use the whole."""
    from voxseal.evaluation.corpus import Corpus, read_corpus

    clips = read_corpus(speech_folder / "read-test").clips
    return Corpus([clip for at, clip in enumerate(clips) if clip.role == "enroll" or at % 3 == 0])


@pytest.fixture(scope="session")
def campplus_path():
    return _test_data("models/campplus.onnx")


@pytest.fixture(scope="session")
def word_model(_private_folders):
    """The folder of the real model, which is downloaded once and named for every process."""
    from voxseal.liveness.download import fetch_word_model

    folder = fetch_word_model(Path.home() / ".cache/voxseal-tests/whisper-tiny", overwrite=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VOXSEAL_WORD_MODEL", str(folder))
        yield folder


@pytest.fixture(scope="session")
def cluster():
    from tests import postgres

    if not postgres.programs():
        pytest.skip("PostgreSQL is not installed")
    with postgres.Cluster() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    """Where no store is yet, once on each kind of database."""
    if request.param == "sqlite":
        return str(tmp_path / "store" / "voices.db")
    return request.getfixturevalue("cluster").new_database()
