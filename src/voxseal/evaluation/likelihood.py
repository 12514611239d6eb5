"""The paper's unprotected baseline, the GMM-UBM log-likelihood ratio (Eq. 4)."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from voxseal.arrays import Doubles, Floats, Integers
from voxseal.audio.channels import read_speech
from voxseal.evaluation.analysis import ClipReader, Counter, clip_counts
from voxseal.evaluation.corpus import Clip
from voxseal.evaluation.plan import Reference
from voxseal.evaluation.scorers import Attempt, Size, chosen
from voxseal.evaluation.workers import Workers
from voxseal.models.mixture import Mixture, log_likelihood_ratios
from voxseal.models.trained import TrainedModel
from voxseal.recognition.embeddings import Voice

LLR = "LLR"


class LikelihoodScorer:
    """It needs frames and not vectors, so it reads the clips again."""

    def __init__(
        self, model: TrainedModel, reader: ClipReader, workers: Workers, counter: Counter
    ) -> None:
        self._model, self._reader, self._workers, self._counter = model, reader, workers, counter
        self._references: list[Reference] = []
        self.sizes = {LLR: Size(8 * model.ubm.means.nbytes)}

    def enrol(self, reference: Reference, voice: Voice) -> None:
        self._references.append(reference)

    def score(self, attempts: Iterator[Attempt]) -> Iterator[Mapping[str, Doubles]]:
        self._counter.total += sum(clip_counts(self._references))
        adapt = partial(_adapt, self._model, ClipReader(channel=self._reader.channel))
        adapted = self._workers(adapt, self._references)
        speakers = list(self._counter.over(adapted, clip_counts(self._references)))
        compare = partial(_compare, self._model, self._reader, speakers)
        for ratios in self._workers(compare, ((each.clip, each.among) for each in attempts)):
            yield {LLR: ratios}


def _adapt(model: TrainedModel, reader: ClipReader, reference: Reference) -> Mixture:
    read = partial(read_speech, channel=reader.channel)
    clips: Iterator[Floats | None] = (reader.attempt(read, clip).value for clip in reference.clips)
    return model.adapt(speech for speech in clips if speech is not None)


def _compare(
    model: TrainedModel,
    reader: ClipReader,
    speakers: Sequence[Mixture],
    trial: tuple[Clip, Integers | None],
) -> Doubles:
    clip, among = trial
    features = model.front_end.features(read_speech(reader.audio(clip), channel=reader.channel))
    return log_likelihood_ratios(features, chosen(speakers, among), model.ubm)
