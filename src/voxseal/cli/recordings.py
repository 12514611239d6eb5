"""From a command's audio arguments to recordings: files, `-` for a pipe, or the microphone."""

import sys
from pathlib import Path

from voxseal.audio.folders import speaker_folders
from voxseal.audio.recording import Audio, RawFormat, Source, as_raw
from voxseal.cli.output import note
from voxseal.errors import SettingError

_PROBE_SECONDS = 5
_ENROLMENT_SECONDS = 20
_METER_WIDTH = 30


def raw_format(raw: str | None) -> RawFormat | None:
    return None if raw is None else RawFormat.parse(raw)


def probe_source(path: str | None, *, mic: bool, raw: str | None) -> Source:
    """The one recording of a command that compares a voice."""
    if mic == (path is not None):
        raise SettingError("Give one recording: a file, - for standard input, or --mic.")
    return _record("Say a full sentence", _PROBE_SECONDS) if path is None else _source(path, raw)


def enrolment_sources(paths: list[str] | None, *, mic: bool, raw: str | None) -> list[Source]:
    """The recordings of a command that learns a voice."""
    if not paths and not mic:
        raise SettingError("Give recordings: files, - for standard input, or --mic.")
    sources = [_source(path, raw) for path in paths or []]
    if mic:
        sources.append(_record("Talk, or read anything aloud,", _ENROLMENT_SECONDS))
    return sources


def users_in(corpus: Path, raw: str | None) -> dict[str, list[Source]]:
    """The recordings in each user's folder."""
    form = raw_format(raw)
    return {
        user: [as_raw(path, form) for path in paths]
        for user, paths in speaker_folders(corpus).items()
    }


def _source(path: str, raw: str | None) -> Source:
    if path == "-" and sys.stdin is None:
        raise SettingError("Standard input is closed, so there is no recording at -.")
    return as_raw(sys.stdin.buffer if path == "-" else path, raw_format(raw))


def _record(prompt: str, seconds: int) -> Audio:
    from voxseal.audio.microphone import record

    def meter(elapsed: float, level_db: float) -> None:
        if not elapsed:
            note(f"{prompt} in your normal voice. Recording for {seconds} s.")
        filled = round(_METER_WIDTH * min(1, max(0, 1 + level_db / 60)))
        bar = "#" * filled + "." * (_METER_WIDTH - filled)
        print(f"\r[{bar}] {seconds - elapsed:4.1f} s left", end="", file=sys.stderr, flush=True)

    audio = record(seconds, on_level=meter)
    note("")
    return audio
