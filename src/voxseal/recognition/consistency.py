"""Noticing that the segments of an enrolment come from more than one person."""

from collections.abc import Sequence
from itertools import chain, compress

import numpy as np

from voxseal.arrays import Flags, Floats
from voxseal.errors import SpeechError
from voxseal.models.calibration import Calibration
from voxseal.recognition.segments import Span


def weakest_split(vectors: Floats) -> tuple[float, Flags]:
    """Split unit vectors into the two groups that agree least; flag the smaller group.

    Agreement is the mean cosine between the groups over the mean cosine within them: near one
    for a single voice, however noisy the model. Two vectors alone give no evidence.
    """
    count = len(vectors)
    if count < 3:
        return 1.0, np.arange(count) > 0
    cosines = (vectors @ vectors.T).astype(float)
    centred = cosines - cosines.mean(axis=0) - cosines.mean(axis=1)[:, None] + cosines.mean()
    order = np.argsort(np.linalg.eigh(centred)[1][:, -1])
    np.fill_diagonal(cosines, 0)
    sums = cosines[np.ix_(order, order)].cumsum(axis=0).cumsum(axis=1)
    sizes = np.arange(1, count)
    within_first = sums.diagonal()[:-1]
    between = sums[:-1, -1] - within_first
    pairs = sizes * (count - sizes)
    within = (sums[-1, -1] - 2 * between) / (count * (count - 1) - 2 * pairs)
    agreement = between / pairs / np.maximum(within, 1e-6)
    # One odd segment is weaker evidence of a second person than several that agree.
    agreement += (1 - agreement) * 0.25 / np.minimum(sizes, count - sizes) ** 2
    best = int(agreement.argmin())
    first = np.isin(np.arange(count), order[: best + 1])
    return float(agreement[best]), first if 2 * first.sum() < count else ~first


def require_one_voice(
    vectors: Floats, spans: Sequence[tuple[Span, ...]], calibration: Calibration
) -> None:
    """Refuse segments of different people, naming the recordings on each side."""
    agreement, odd = weakest_split(vectors)
    agrees = not calibration.one_voice or agreement >= calibration.one_voice
    # A ratio sees nothing if no two segments are of one person, so a clear model has a floor too.
    between = float(vectors[odd].mean(axis=0) @ vectors[~odd].mean(axis=0))
    own = calibration.own_cosine
    if agrees and (own < calibration.clear_cosine or between >= calibration.voice_floor * own**2):
        return
    odd_spans, rest = (list(chain.from_iterable(compress(spans, side))) for side in (odd, ~odd))
    few, many = (list(dict.fromkeys(s.recording for s in side)) for side in (odd_spans, rest))
    if mixed := [span for span in odd_spans if span.recording in many]:
        problem = (
            f"More than one person seems to speak in {mixed[0].recording}: "
            f"the voice from {mixed[0].start:.1f} to {mixed[0].end:.1f} s is another"
        )
    else:
        problem = f"The voice in {_listing(few)} is not the voice in {_listing(many)}"
    raise SpeechError(f"{problem}. Enrol with recordings of one person only.")


def _listing(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
