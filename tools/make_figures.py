"""Draw the manual's DET plot and timeline: `python -m tools.make_figures DATA`.

DATA is the folder that docs/measurements.md describes. It needs the extra `report`.
"""

import argparse
import io
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.mixtures import Speakers
from voxseal import Audio, Turns, VoiceStore
from voxseal.audio.recording import RATE
from voxseal.evaluation import Condition, evaluate, read_corpus
from voxseal.evaluation.measuring.scorers import PROTECTED
from voxseal.evaluation.report.charts import draw
from voxseal.evaluation.report.figures import det_charts, rate_text
from voxseal.models.base import SpeakerModel
from voxseal.models.catalog import load_model

CORPUS = "speech/read-test"
USERS, GUEST = ("alice", "bob"), "guest"
COLOURS = {"alice": "#0072b2", "bob": "#d55e00", GUEST: "#009e73", None: "#7b8794"}

TrueTurn = tuple[float, float, str]


def det_plot(folder: Path, campplus: SpeakerModel, speakers: int | None) -> bytes:
    """The curves of the protected scores, as `voxseal evaluate --report` draws them."""
    corpus = read_corpus(folder)
    chosen = sorted({clip.speaker for clip in corpus.clips})[:speakers]
    corpus = replace(corpus, clips=[clip for clip in corpus.clips if clip.speaker in chosen])
    systems = {}
    for label, model, condition in [
        ("campplus", campplus, Condition()),
        ("campplus, by telephone", campplus, Condition(line="mulaw")),
        ("gmm", load_model("gmm"), Condition()),
    ]:
        systems[label] = evaluate(corpus, model=model, condition=condition).systems[PROTECTED]
        print(f"{label}: EER {rate_text(systems[label].eer)}", flush=True)
    (chart,) = det_charts(systems)
    return draw(chart)


def diarised_conversation(folder: Path, campplus: SpeakerModel) -> tuple[list[TrueTurn], Turns]:
    """The true and the found turns of two users and a guest, simulated as in the benchmarks."""
    people, random = Speakers(folder), np.random.default_rng(0)
    speakers = people.some(random, len(USERS) + 1)
    names = dict(zip(speakers, (*USERS, GUEST), strict=True))
    samples, truth = people.conversation(random, speakers)
    with VoiceStore.for_experiment(campplus, seed=0) as store:
        for speaker in speakers[: len(USERS)]:
            store.enroll(names[speaker], people.enrolment[speaker])
        turns = store.diarize(Audio(samples, RATE))
    return [(start, end, names[speaker]) for start, end, speaker in truth], turns


def timeline(truth: list[TrueTurn], turns: Turns) -> bytes:
    """One row for each true speaker, and below them one for each label that was found."""
    figure = Figure(figsize=(8, 3), layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    for name in (*USERS, GUEST):
        spans = [(start, end) for start, end, speaker in truth if speaker == name]
        _row(above, name, spans, COLOURS[name])
    for label, user in turns.speakers.items():
        spans = [(turn.start, turn.end) for turn in turns if turn.speaker == label]
        _row(below, f"{label}: {user or 'unknown'}", spans, COLOURS[user])
    for axes, title in [(above, "True turns"), (below, "Found by voxseal diarize")]:
        axes.set_title(title, loc="left", fontsize="medium")
        axes.set(xlim=(0, turns.duration), axisbelow=True)
        axes.invert_yaxis()
        axes.grid(axis="x", color="#e4e7eb")
        axes.tick_params(axis="y", length=0)
        axes.spines[["top", "right", "left"]].set_visible(False)
    below.set_xlabel("Time (s)")
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "voxseal"}):
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()


def _row(axes: Axes, name: str, spans: list[tuple[float, float]], colour: str) -> None:
    starts, ends = np.transpose(spans)
    axes.barh(name, ends - starts, left=starts, height=0.7, color=colour)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds models/campplus.onnx and speech/")
    parser.add_argument("--out", type=Path, default=Path("docs"), help="default: docs")
    parser.add_argument("--speakers", type=int, help="for a quick DET plot, use only so many")
    options = parser.parse_args()
    folder, campplus = options.data / CORPUS, load_model(options.data / "models/campplus.onnx")
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "timeline.svg").write_bytes(timeline(*diarised_conversation(folder, campplus)))
    (options.out / "det.svg").write_bytes(det_plot(folder, campplus, options.speakers))


if __name__ == "__main__":
    main()
