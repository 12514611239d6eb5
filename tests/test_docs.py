import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest
from typer.main import get_command

from tests.clips import VOICES, enrolment_clips, probe_clip
from tests.reading import read_aloud
from voxseal.cli.app import build_app

ROOT = Path(__file__).parent.parent
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
OTHER_PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.S | re.M)


def links(page):
    """The file and the anchor of each link within the project. Either may be empty."""
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


def anchors(page):
    """Those that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def for_each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def _recordings(tmp_path, monkeypatch):
    """The files that the examples name."""
    for name, voice in zip(("alice", "bob", "carol"), VOICES, strict=True):
        (tmp_path / "corpus" / name).mkdir(parents=True)
        clips = *enrolment_clips(voice), probe_clip(voice, 1), probe_clip(voice, 2)
        for number, clip in enumerate(clips, 1):
            shutil.copy(clip, tmp_path / f"{name}-{number}.opus")
            shutil.copy(clip, tmp_path / "corpus" / name / f"{number}.opus")
    monkeypatch.chdir(tmp_path)
    for kind in ("DATA", "CONFIG"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / kind.lower()))


@pytest.fixture
def run_python(_recordings, word_model, monkeypatch):
    """Runs a page's Python blocks as one program. Bob reads aloud whatever it asks for."""
    module = ModuleType("example")
    module.input = lambda asked: Path("reply.wav").write_bytes(
        read_aloud(asked.split(": ")[1], "john")
    )
    monkeypatch.setitem(sys.modules, "example", module)

    def run(page):
        for block in blocks(page, "python"):
            exec(compile(block, page.name, "exec"), vars(module))

    return run


@for_each([page for page in OTHER_PAGES if blocks(page, "python")])
def test_python_examples_run(page, run_python):
    run_python(page)


@for_each(GUIDES)
def test_a_guide_prints_what_it_shows(page, run_python, capsys):
    (shown,) = blocks(page, "text")
    run_python(page)
    assert capsys.readouterr().out == shown


def test_the_readme_links_to_every_page():
    linked = {ROOT / target for target, _ in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/**/*.md")) <= linked


@pytest.mark.usefixtures("_recordings")
def test_the_quick_start_runs():
    prefix = f'voxseal() {{ "{sys.executable}" -m voxseal "$@"; }}\n'
    script = prefix + "".join(blocks(ROOT / "docs/quick-start.md", "bash"))
    result = subprocess.run(
        ["bash", "-ec", script],
        env=os.environ | {"VOXSEAL_MODEL": "gmm"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert all(word in result.stdout for word in ("Accepted", "Rejected", "unknown"))


def options_of(command):
    own = {name for parameter in command.params for name in parameter.opts}
    return own.union(*map(options_of, getattr(command, "commands", {}).values()))


@for_each(OTHER_PAGES + GUIDES)
def test_commands_and_options_exist(page):
    commands, text = get_command(build_app()).commands, page.read_text("utf-8")
    for name, rest in re.findall(
        r"(?:^|`)voxseal ([a-z-]+)([^`\n|#]*)",
        "\n".join(re.findall(r"(?s)```.*?```|`[^`]+`", text)),
        re.M,
    ):
        if not name.startswith("-"):
            assert set(re.findall(r"--[a-z-]+", rest)) <= options_of(commands[name]) | {"--help"}


@for_each(OTHER_PAGES + GUIDES)
def test_links_reach_their_files_and_headings(page):
    for target, anchor in links(page):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"
