"""What happens with more than one voice: in decisions, in `diarize` and in `listen`.

Usage: python -m benchmarks.voices DATA MODEL CORPUS [SECTION...]
       python -m benchmarks.voices DATA MODEL meetings
"""

import sys
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.database.util import load_rttm
from pyannote.metrics.diarization import DiarizationErrorRate

import voxseal
from benchmarks.mixtures import Speakers, down, in_a_row, sentence
from voxseal import Audio, VoiceStore, VoxsealError, Watch
from voxseal.audio.channels import read_speech
from voxseal.audio.degrade import telephone
from voxseal.audio.recording import RATE
from voxseal.cpu import parallel_map
from voxseal.models.catalog import load_model
from voxseal.recognition.bands import Band
from voxseal.recognition.embedder import Embedder

SECTIONS = ["enrolling", "verifying", "turns", "names", "watching", "live", "impostors"]
COLLAR = 0.5  # In all, as pyannote counts it: 0.25 s on each side of a boundary.
BLOCK = RATE // 50


def percent(values):
    return f"{100 * np.mean(values):.1f} of {len(values)}"


def audio(samples):
    return Audio(samples, RATE)


def unless_refused(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except VoxsealError:
        return None


def trials(trial, count):
    """Each has a generator of its own, so results do not depend on the threads."""
    return list(parallel_map(lambda seed: trial(np.random.default_rng(seed)), range(count)))


def annotation(spans):
    result = Annotation()
    for track, (start, end, label) in enumerate(spans):
        result[Segment(start, end), track] = label
    return result


def errors(reference, turns, *, collar=COLLAR, skip_overlap=True):
    metric = DiarizationErrorRate(collar=collar, skip_overlap=skip_overlap)
    found = annotation((turn.start, turn.end, turn.speaker) for turn in turns)
    return Counter(
        metric(reference, found, uem=Timeline([Segment(0, turns.duration)]), detailed=True)
    )


def naming(truth, turns, users):
    """Seconds of the users' speech, of it named rightly, of all speech, and of it named wrongly."""
    totals = np.zeros(4)
    for start, end, name in truth:
        said = Segment(start + COLLAR / 2, end - COLLAR / 2)
        totals += [said.duration * (name in users), 0, said.duration, 0]
        for turn in turns:
            if turn.user:
                totals[1 if turn.user == name else 3] += (
                    said & Segment(turn.start, turn.end)
                ).duration
    return totals


def listened(store, samples, among=None):
    """Each turn, with the time in the stream at which it was given."""
    with store.listen(rate=RATE, among=among) as live:
        for at in range(0, len(samples), BLOCK):
            for turn in live.push(samples[at : at + BLOCK]):
                yield (at + BLOCK) / RATE, turn
        for turn in live.finish():
            yield len(samples) / RATE, turn


class Bench:
    def __init__(self, model, folder):
        self.model, self.people, self.embedder = model, Speakers(folder), Embedder(model)
        self.voices = self.enrolments(lambda path: path)
        self.store = self.store_of(self.voices)

    def enrolments(self, change):
        def analyse(name):
            return unless_refused(self.embedder.voice, map(change, self.people.enrolment[name]))

        return dict(zip(self.people.names, parallel_map(analyse, self.people.names), strict=True))

    def store_of(self, names, voices=None, seed=0):
        store, voices = VoiceStore.for_experiment(self.model, seed=seed), voices or self.voices
        store.enroll_many({name: voices[name] for name in names if voices[name]})
        return store

    def passes(self, name, samples, **options):
        return bool(unless_refused(self.store.verify, name, audio(samples), **options))

    def refused(self, *recordings):
        return unless_refused(self.embedder.voice, recordings, against=[Band.WIDE]) is None

    def conversation(self, random, count, change=None):
        """With a `change` of channel, it is for a trial in which nobody is enrolled."""
        names = self.people.some(random, count)
        samples, truth = self.people.conversation(random, names, enrolled=not change)
        return audio(change(samples) if change else samples), truth, names

    def enrolling(self):
        people = self.people

        def two_clips(random, count):
            """None if they are too short to enrol whoever speaks."""
            first, second = (2 * people.some(random, count))[:2]
            clips = random.choice(people.enrolment[first]), random.choice(people.probes[second])
            enough = sum(len(read_speech(clip)) for clip in clips) >= 3 * RATE
            return self.refused(*clips) if enough else None

        for kind, change in [("conversations", np.asarray), ("calls", telephone)]:
            found = trials(lambda r, c=change: self.refused(self.conversation(r, 2, c)[0]), 50)
            yield f"Enrolments refused: two-speaker {kind}", percent(found)
        for kind, count in [("one clip each of two people", 2), ("two clips of one person", 1)]:
            found = [e for e in trials(partial(two_clips, count=count), 200) if e is not None]
            yield f"Enrolments refused: {kind}", percent(found)
        yield "Enrolments refused: genuine", percent([not each for each in self.voices.values()])

    def verifying(self):
        people = self.people

        def with_sentence(random):
            user, other = people.some(random, 2)
            said = people.sentences(random, user, 2)
            said.insert(random.integers(3), *people.sentences(random, other, 1))
            return self.passes(user, in_a_row(random, said))

        def halves(random):
            names = people.some(random, 2)
            said = [people.speech(random, name, 1.6) for name in random.permutation(names)]
            return self.passes(names[0], np.concatenate(said))

        def alone(random):
            (user,) = people.some(random, 1)
            return not self.passes(user, in_a_row(random, people.sentences(random, user, 3)))

        def television(random):
            near, far = people.some(random, 2)
            said = [*people.sentences(random, near, 1), down(people.speech(random, far, 8), 20)]
            samples = in_a_row(random, said)
            return self.passes(near, samples), self.passes(far, samples)

        def interview(random):
            samples, truth = people.conversation(random, names := people.some(random, 2))
            stereo = np.array([samples, samples])
            for start, end, name in truth:
                far = 1 - names.index(name), slice(round(start * RATE), round(end * RATE))
                stereo[far] = down(stereo[far], 12)
            return [self.passes(name, stereo, channel=1) for name in names]

        yield "Accepted: two sentences and an impostor's", percent(trials(with_sentence, 200))
        yield "Accepted: 1.6 s of each voice", percent(trials(halves, 200))
        yield "Not accepted: three sentences of the user", percent(trials(alone, 100))
        for kind, trial, count in [("Television", television, 100), ("Interview", interview, 40)]:
            near, far = zip(*trials(trial, count), strict=True)
            yield f"{kind}: near / far voice accepted", f"{percent(near)} / {percent(far)}"

    def turns(self):
        def trial(random, most, change):
            recording, truth, names = self.conversation(
                random, random.integers(2, most + 1), change
            )
            turns = voxseal.diarize(recording, model=self.model, threads=1)
            return errors(annotation(truth), turns), len(turns.speakers) == len(names)

        for kind, most, change in [("Conversations", 4, np.asarray), ("Calls", 2, telephone)]:
            parts, right = zip(*trials(partial(trial, most=most, change=change), 60), strict=True)
            total = sum(parts, Counter())
            yield f"{kind}: confusion", f"{100 * total['confusion'] / total['total']:.1f}"
            yield f"{kind}: right number of speakers", percent(right)

    def two_users_and_a_guest(self, follow):
        def trial(random, crowd):
            recording, truth, names = self.conversation(random, 3)
            users = random.permutation(names)[:2].tolist()
            others = [name for name in random.permutation(self.people.names) if name not in names]
            with self.store_of([*users, *others[:crowd]]) as store:
                return naming(truth, follow(store, recording), users)

        for crowd in (0, 18):
            spoken, right, total, wrong = sum(trials(partial(trial, crowd=crowd), 40))
            figures = f"{100 * right / spoken:.1f} / {100 * wrong / total:.1f}"
            yield f"store of {2 + crowd}: named rightly / wrongly", figures

    def names(self):
        for label, figure in self.two_users_and_a_guest(VoiceStore.diarize):
            yield f"`diarize`, {label}", figure

    def watching(self):
        def call(store, names, at):
            pair = [names[at], names[20 + at % (len(names) - 20)]]
            samples, _ = self.people.conversation(np.random.default_rng(at), pair)
            named = set(store.diarize(audio(telephone(samples))).speakers.values())
            return names[at] in named, bool(named - {names[at], None})

        by_telephone = self.enrolments(lambda path: audio(telephone(sentence(path))))
        for kind, voices in [("by telephone", by_telephone), ("in the wide band", self.voices)]:
            calls = []
            for seed in range(6):
                names = np.random.default_rng(seed).permutation(self.people.names).tolist()
                with self.store_of(names[:20], voices, seed) as store:
                    calls += parallel_map(partial(call, store, names), range(20))
            label = f"Watch list of 20, enrolled {kind}: callers found / calls with a wrong name"
            yield label, " / ".join(map(percent, zip(*calls, strict=True)))

    def live(self):
        def follow(store, recording):
            return [turn for _, turn in listened(store, recording.samples[0])]

        for label, figure in self.two_users_and_a_guest(follow):
            yield f"`listen`, {label}", figure

        def takeover(random):
            user, other = self.people.some(random, 2)
            said = [self.people.speech(random, user, 12), self.people.speech(random, other, 8)]
            watch, times = Watch(user), {"confirmed": [], "takeover": [], None: []}
            for at, turn in listened(self.store, np.concatenate(said), [user]):
                times[watch.follow(turn)].append(at)
            named = min(times["confirmed"], default=np.inf)
            noticed = min((at - 12 for at in times["takeover"] if at > 12), default=np.inf)
            return named, noticed, min(times["takeover"], default=np.inf) <= 12

        named, noticed, early = np.array(trials(takeover, 60)).T
        yield "Seconds to a name, median", f"{np.median(named):.1f}"
        yield "Named within 2.5 s / 12 s", f"{percent(named <= 2.5)} / {percent(named <= 12)}"
        noticed = noticed[named <= 12]
        yield "Seconds to notice a takeover, median", f"{np.median(noticed):.1f}"
        yield (
            "Takeovers noticed within 4 s / reported too early",
            (f"{percent(noticed <= 4)} / {percent(early)}"),
        )

    def impostors(self):
        """A stream's looks do not depend on whom it claims, so one pass serves every claim."""

        alone = {name: self.store_of([name]) for name in self.store.users()}

        def trial(job):
            seed, name = job
            claims = EveryClaim(
                [(user, each) for user in alone for each in (self.store, alone[user])]
            )
            with voxseal.Listener(self.store.separator(), claims, RATE, None) as live:
                live.push(self.people.speech(np.random.default_rng(seed), name, 60))
                live.finish()
            return claims.accepted.reshape(-1, 2)[np.not_equal(list(alone), name)]

        accepted = np.concatenate(list(parallel_map(trial, enumerate(self.people.names))))
        shares = " / ".join(f"{100 * share:.2f}" for share in accepted.mean(axis=0))
        label = "One-minute impostor calls ever accepted: everyone enrolled / only the user"
        yield label, f"{shares} of {len(accepted)}"


class EveryClaim:
    """Answers each look for every user and store, and tells the listener that it found nobody."""

    def __init__(self, claims):
        self._claims, self.accepted = claims, np.zeros(len(claims), dtype=bool)

    def name(self, speech, share, *, left):
        if not (probe := unless_refused(self._claims[0][1].probe, speech)):
            return
        for at, (user, store) in enumerate(self._claims):
            self.accepted[at] |= bool(store.naming([user]).identify(probe, share=share))


def meetings(model, folder):
    for label, options in [
        ("Collar of 0.25 s, overlap left out", {}),
        ("No collar, overlap counted", {"collar": 0.0, "skip_overlap": False}),
    ]:
        total = Counter()
        for path in sorted(folder.glob("*.opus")):
            (reference,) = load_rttm(path.with_suffix(".rttm")).values()
            total += errors(reference, voxseal.diarize(path, model=model), **options)
        parts = [total[each] for each in ("confusion", "missed detection", "false alarm")]
        figures = (f"{100 * each / total['total']:.1f}" for each in [sum(parts), *parts])
        yield f"{label}: error rate / confusion / missed / false alarm", " / ".join(figures)


def main(data, model_name, corpus, *sections):
    model, folder = load_model(model_name), Path(data) / "speech" / corpus
    if corpus == "meetings":
        rows = meetings(model, folder)
    else:
        bench = Bench(model, folder)
        sections = sections or SECTIONS
        rows = (row for section in sections for row in getattr(bench, section)())
    for label, figure in rows:
        print(f"| {label} | {figure} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
