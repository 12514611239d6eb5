"""Trial lists in VoxCeleb's form or Kaldi's: alone, or over a corpus or a file of vectors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from voxseal.errors import CorpusError, SettingError
from voxseal.evaluation.corpus.clips import Clip, Corpus, Pair
from voxseal.evaluation.corpus.folders import speaker_and_session
from voxseal.evaluation.corpus.names import NameIndex
from voxseal.evaluation.corpus.tables import label, numbered_lines, written_path

_VERDICTS = {"1": True, "0": False, "target": True, "nontarget": False}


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
            f"The recordings of {path}, such as {names[0]}, are not in {roots[0]}. Name their "
            "folder with --audio-root, or give a corpus or vectors, and this list with --trials."
        )
    clips = [
        Clip(root / name, *speaker_and_session(name), utterance=text)
        for name, text in zip(names, positions, strict=True)
    ]
    return with_linked_speakers(Corpus(clips, pairs))


def require_trials(trials: object, enroll: object) -> None:
    if enroll and not trials:
        raise SettingError(f"{enroll} holds the references of a trial list. Add --trials FILE.")


def with_trials(corpus: Corpus, path: Path, enrolment: Sequence[Clip] = ()) -> Corpus:
    """Make only the trials in `path`. A reference is a recording or a speaker.

    References are looked for in `enrolment` if there is one, whose clips join the corpus.
    """
    clips, count = [*corpus.clips, *enrolment], len(corpus.clips)
    sources = range(count, len(clips)) if enrolment else range(count)
    probes = NameIndex({at: clips[at].listed_name for at in range(count)})
    references = NameIndex({at: clips[at].listed_name for at in sources}) if enrolment else probes
    speakers = defaultdict(list)
    for at in sources:
        speakers[clips[at].speaker].append(at)

    def reference_of(name: str, where: str) -> int | str:
        if name not in references and label(name) in speakers:
            return label(name)
        if (found := references.find(name, where)) is None:
            raise CorpusError(
                f"{where}: {name} is no speaker, and no recording such as "
                f"{clips[sources[0]].listed_name}. Name the enrolment data with --enroll."
            )
        return found

    pairs = []
    for where, reference, probe, genuine in _trial_lines(path):
        if (found := probes.find(probe, where)) is None:
            raise CorpusError(
                f"{where}: there is no recording called {probe}. Use names such as "
                f"{clips[0].listed_name}, or remove the trial."
            )
        pairs.append(Pair(reference_of(reference, where), found, genuine))
    if not pairs:
        raise CorpusError(f"{path} lists no trials.")
    return Corpus(clips, pairs, corpus.notes, _enrolments(clips, speakers, pairs, path))


def _enrolments(
    clips: Sequence[Clip], speakers: dict[str, list[int]], pairs: Sequence[Pair], path: Path
) -> dict[str, list[int]]:
    """The clips that enrol each speaker who is a reference. None of them is tested against it."""
    tested = defaultdict(set)
    for reference, probe, _ in pairs:
        if isinstance(reference, str):
            tested[reference].add(clips[probe].name)
    enrolments = {}
    for speaker, names in tested.items():
        free = [at for at in speakers[speaker] if clips[at].name not in names]
        if not free:
            raise CorpusError(
                f"{path} tests every recording of {speaker}, so none is left to enrol. "
                "Name the enrolment data with --enroll."
            )
        enrolments[speaker] = [at for at in free if clips[at].role == "enroll"] or free
    return enrolments


def with_linked_speakers(corpus: Corpus) -> Corpus:
    """Where the labels disagree with the trials, a speaker is what the genuine trials connect."""
    clips, enrolments = corpus.clips, corpus.enrolments
    trials = [(a if isinstance(a, int) else enrolments[a][0], b, x) for a, b, x in corpus.pairs]
    if all((clips[a].speaker == clips[b].speaker) == genuine for a, b, genuine in trials):
        return corpus
    links = [(a, b) for a, b, genuine in trials if genuine]
    links += [(each[0], at) for each in enrolments.values() for at in each]
    groups = _connected_components(len(clips), links)
    linked = [
        replace(clip, speaker=f"speaker {group + 1}", session="")
        for clip, group in zip(clips, groups, strict=True)
    ]
    return replace(corpus, clips=linked)


def _connected_components(nodes: int, links: Sequence[tuple[int, int]]) -> list[int]:
    """The component of each node, numbered in order of appearance, by union-find."""
    parents = list(range(nodes))

    def root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    for one, other in links:
        parents[root(one)] = root(other)
    numbers: dict[int, int] = {}
    return [numbers.setdefault(root(node), len(numbers)) for node in range(nodes)]
