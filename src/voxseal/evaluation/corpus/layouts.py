"""A folder per speaker, a trial list in VoxCeleb's form or Kaldi's, and a Kaldi data folder."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from voxseal.audio.folders import speaker_folders
from voxseal.errors import CorpusError
from voxseal.evaluation.corpus.clips import ROLE_NAMES, Clip, Corpus, Pair
from voxseal.evaluation.corpus.tables import label, numbered_lines, time_span, written_path

_VERDICTS = {"1": True, "0": False, "target": True, "nontarget": False}
# The LibriSpeech recipe's pipe only decodes, so reading its file gives the same samples.
_FLAC_PIPE = re.compile(r"flac(?:\s+-[cds]+)+\s+([^\s|;&]+)\s*\|")


def read_folders(root: Path) -> Corpus:
    """Each speaker's folder has a folder per session in it, if there are sessions."""
    paths = [path for recordings in speaker_folders(root).values() for path in recordings]
    clips = [Clip(path, *_speaker_and_session(path.relative_to(root))) for path in paths]
    if {ROLE_NAMES.get(clip.session.casefold()) for clip in clips} == {"enroll", "probe"}:
        clips = [Clip(c.path, c.speaker, role=ROLE_NAMES[c.session.casefold()]) for c in clips]
    return Corpus(clips)


def _speaker_and_session(path: Path) -> tuple[str, str]:
    """From SPEAKER/[SESSION/]FILE. LibriSpeech and VoxCeleb are recognised at any depth."""
    folders = path.parent.parts
    if len(folders) > 2:
        speaker, session = folders[-2:]
        librispeech = re.fullmatch(r"(\d+)-(\d+)-\d+", path.stem)
        voxceleb = re.fullmatch(r"id\d{5}", speaker)
        if voxceleb or (librispeech and librispeech.groups() == (speaker, session)):
            return speaker, session
    speaker, session = (*folders, "", "")[:2]
    return label(speaker), label(session)


def _trial_lines(path: Path) -> Iterator[tuple[str, str, str, bool]]:
    """Yield the place, reference, probe and truth of `1 A B` or `A B target` lines."""
    for where, line in numbered_lines(path):
        fields = line.split()
        if len(fields) == 3 and fields[2].casefold() in ("target", "nontarget"):
            fields = [fields[2], *fields[:2]]
        if len(fields) != 3 or fields[0].casefold() not in _VERDICTS:
            raise CorpusError(
                f'{where} is not a trial such as "1 a.wav b.wav" or "a.wav b.wav target". '
                "If this is a manifest, give it a header row that names path and speaker."
            )
        yield where, fields[1], fields[2], _VERDICTS[fields[0].casefold()]


def read_trial_list(path: Path, audio_root: Path | None) -> Corpus:
    """Paths start at `audio_root`: by default beside the list, or in `wav` or `aac` there."""
    positions: dict[str, int] = {}
    pairs = []
    for _, first, second, genuine in _trial_lines(path):
        reference, probe = (positions.setdefault(name, len(positions)) for name in (first, second))
        pairs.append(Pair(reference, probe, genuine))
    if not pairs:
        return Corpus([])
    names = [written_path(name) for name in positions]
    roots = [audio_root] if audio_root else [path.parent / each for each in ("", "wav", "aac")]
    root = next((each for each in roots if any((each / name).exists() for name in names)), None)
    if root is None:
        raise CorpusError(
            f"The recordings of {path}, such as {names[0]}, are not in {roots[0]}. "
            "Name their folder with --audio-root."
        )
    clips = [Clip(root / name, *_speaker_and_session(name)) for name in names]
    if any((clips[a].speaker == clips[b].speaker) != genuine for a, b, genuine in pairs):
        clips = _speakers_from_pairs(clips, pairs)
    return Corpus(clips, pairs)


def _speakers_from_pairs(clips: list[Clip], pairs: list[Pair]) -> list[Clip]:
    """Where folders do not name the speakers, a speaker is what the genuine trials connect."""
    first, second, genuine = np.array(pairs).T
    links = coo_array((genuine, (first, second)), shape=(len(clips), len(clips)))
    links.eliminate_zeros()
    _, groups = connected_components(links, directed=False)
    return [
        replace(clip, speaker=f"speaker {group + 1}", session="")
        for clip, group in zip(clips, groups, strict=True)
    ]


def read_kaldi(folder: Path) -> Corpus:
    """Read wav.scp and utt2spk, and if present segments and trials."""
    files = _recordings(folder)
    segments = _table(folder / "segments") if (folder / "segments").exists() else None
    clips = {}
    for utterance, (where, text) in _table(folder / "utt2spk").items():
        if len(text.split()) != 1:
            raise CorpusError(f"{where} must hold an utterance and its speaker, and no more.")
        recording, span = utterance, None
        if segments is not None:
            if utterance not in segments:
                raise CorpusError(f"{where}: {utterance} is not in segments.")
            where, segment = segments[utterance]
            if len(fields := segment.split()) != 3:
                raise CorpusError(f"{where} must hold an utterance, recording, start and end.")
            recording, span = fields[0], time_span(fields[1], fields[2], where)
        if recording not in files:
            raise CorpusError(f"{where}: {recording} is not in wav.scp.")
        path, speaker = files[recording], label(text)
        in_session_folder = path.parent.parent.name == speaker
        session = path.parent.name if in_session_folder else recording if span else ""
        clips[utterance] = Clip(path, speaker, session, span=span)
    trials = folder / "trials"
    return Corpus(list(clips.values()), _pairs(trials, list(clips)) if trials.is_file() else ())


def _table(path: Path) -> dict[str, tuple[str, str]]:
    """Map each line's first word to the line's place and the rest of it."""
    table: dict[str, tuple[str, str]] = {}
    for where, line in numbered_lines(path):
        key, *rest = line.split(maxsplit=1)
        if not rest:
            raise CorpusError(f"{where} has nothing after {key}.")
        if table.setdefault(key, (where, rest[0]))[1] != rest[0]:
            raise CorpusError(f"{where}: {key} is listed twice, with different values.")
    return table


def _recordings(folder: Path) -> dict[str, Path]:
    files = {}
    for recording, (where, text) in _table(folder / "wav.scp").items():
        flac = _FLAC_PIPE.fullmatch(text)
        if text.endswith("|") and not flac:
            raise CorpusError(
                f"{where} is a command, and voxseal runs none. Put the file's path there instead: "
                "FLAC, SPHERE, MP3 and m4a are read directly."
            )
        files[recording] = written_path((flac[1] if flac else text).strip("\"'"))
    # Kaldi's relative paths start at the recipe's folder, two levels above data/NAME.
    roots = [folder, Path(), *folder.absolute().parents[:2]]
    found = (root for root in roots if any((root / path).exists() for path in files.values()))
    root = next(found, folder)
    return {recording: root / path for recording, path in files.items()}


def _pairs(path: Path, utterances: list[str]) -> list[Pair]:
    positions = {utterance: at for at, utterance in enumerate(utterances)}
    pairs = []
    for where, reference, probe, genuine in _trial_lines(path):
        if unknown := [name for name in (reference, probe) if name not in positions]:
            raise CorpusError(f"{where}: {unknown[0]} is not an utterance in utt2spk.")
        pairs.append(Pair(positions[reference], positions[probe], genuine))
    return pairs
