"""Reading a corpus in any of the usual layouts. No audio is opened here."""

from dataclasses import replace
from pathlib import Path

from voxseal.audio.recording import RawFormat
from voxseal.errors import CorpusError
from voxseal.evaluation.corpus.clips import Clip, Corpus, Pair
from voxseal.evaluation.corpus.folders import read_folders
from voxseal.evaluation.corpus.kaldi import read_kaldi
from voxseal.evaluation.corpus.manifest import has_header, read_manifest
from voxseal.evaluation.corpus.trial_list import read_trial_list
from voxseal.files import PathLike

__all__ = ["Clip", "Corpus", "Pair", "read_corpus"]


def read_corpus(
    path: PathLike, *, audio_root: PathLike | None = None, raw: str | None = None
) -> Corpus:
    """Read a folder per speaker, a Kaldi data folder, a CSV manifest or a trial list.

    A folder that holds `manifest.csv` is read by it. `audio_root` is where a trial list's
    recordings are. `raw`, such as `mulaw:8000`, is how to read those that have no header.
    """
    path = Path(path)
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
