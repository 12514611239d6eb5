"""Corpora: their layouts, who enrols from which clips, and the clips as vectors."""

from dataclasses import replace
from pathlib import Path

from voxseal.audio.recording import RawFormat
from voxseal.errors import CorpusError
from voxseal.evaluation.corpus.clips import Clip, Corpus, Pair
from voxseal.evaluation.corpus.layouts import read_folders, read_kaldi, read_trial_list
from voxseal.evaluation.corpus.tables import has_header, read_manifest
from voxseal.files import PathLike, expand_home

__all__ = ["Clip", "Corpus", "Pair", "read_corpus"]


def read_corpus(
    path: PathLike, *, audio_root: PathLike | None = None, raw: str | None = None
) -> Corpus:
    """Read a folder per speaker, a Kaldi data folder, a CSV manifest or a trial list.

    Args:
        path: The folder or file. A folder that holds `manifest.csv` is read by that.
        audio_root: Where a trial list's recordings are. By default they are beside it.
        raw: How to read recordings that have no header, such as `mulaw:8000`.

    Returns:
        The clips with their labels, and any listed trials. No audio has been opened yet.

    Raises:
        CorpusError: The listing is unreadable, empty or inconsistent.
        SettingError: `raw` is not an encoding and a rate.
    """
    path = expand_home(path)
    if (path / "manifest.csv").is_file():
        corpus = read_manifest(path / "manifest.csv")
    elif (path / "wav.scp").is_file():
        corpus = read_kaldi(path)
    elif path.is_dir():
        corpus = read_folders(path)
    elif path.suffix.lower() in (".csv", ".tsv") or has_header(path, required=("path", "speaker")):
        corpus = read_manifest(path)
    else:
        corpus = read_trial_list(path, Path(audio_root) if audio_root else None)
    if not corpus.clips:
        raise CorpusError(f"{path} lists no recordings.")
    if raw is None:
        return corpus
    form = RawFormat.parse(raw)
    return replace(corpus, clips=[replace(clip, raw=form) for clip in corpus.clips])
