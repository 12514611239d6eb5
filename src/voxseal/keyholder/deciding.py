"""From a question's encrypted scores to its one answer."""

import numpy as np
from msgspec import structs

from voxseal.arrays import Doubles
from voxseal.errors import SettingError
from voxseal.keyholder.messages import Match, Reach, Scores
from voxseal.models.calibration import Calibration
from voxseal.protect.schemes.split.encoding import scores_of
from voxseal.protect.schemes.split.products import SecretKey
from voxseal.recognition.judging import Comparisons, judge

_MOST_PRODUCTS = 100_000


def scores_in(question: Match | Reach) -> list[Scores]:
    more = (question.stretches, question.cohort) if isinstance(question, Match) else ()
    return [question.scores, *filter(None, more)]


def check(question: Match | Reach) -> None:
    """Refuse what does not fit together before decrypting, so that no refusal is an answer."""
    for each in scores_in(question):
        shape, layout = each.shape, each.shape.layout
        if not (
            shape.queries * shape.templates <= _MOST_PRODUCTS
            and (len(each.answers), len(each.scales)) == (layout.answers, shape.templates)
            and all(map(layout.fits, each.answers))
        ):
            raise SettingError("The scores do not have the shape that they state.")
    if isinstance(question, Match):
        templates = sum(user.templates for user in question.users)
        claimed = {each.shape.templates for each in (question.scores, question.stretches) if each}
        members = question.cohort.shape.templates if question.cohort else 0
        if (claimed, members) != ({templates}, len(question.people)):
            raise SettingError("The scores do not match the users or the cohort.")
        if not 0.01 <= question.probe.seconds <= 1e6:
            raise SettingError("The probe has no usable length.")


def decide(question: Match | Reach, key: SecretKey) -> int | None:
    """The place of the user who is found. For a `Reach`, 0 is yes."""
    scores = _decrypted(question.scores, key)[0]
    if isinstance(question, Reach):
        return 0 if scores.max() >= question.score else None
    people, person = np.unique(np.array(question.people, np.int64), return_inverse=True)
    others = _decrypted(question.cohort, key)[0] if question.cohort else np.zeros(0)
    found = Comparisons(
        scores=scores,
        stretches=_decrypted(question.stretches, key, mean=False) if question.stretches else None,
        counts=np.array([user.templates for user in question.users]),
        cohesion=np.array([user.cohesion for user in question.users]),
        others=np.bincount(person, others) / np.bincount(person),
        strangers=np.array([[user.person] for user in question.users]) != people,
    )
    tail = structs.asdict(question.tail)
    calibration = Calibration(code={}, one_voice=0, stranger_cosine=0, **tail)
    best, thresholds = judge(calibration, question.probe, found, question.fmr)
    nearest = int(np.argmax(np.where(best >= thresholds, best, -1)))
    return nearest if best[nearest] >= thresholds[nearest] else None


def _decrypted(scores: Scores, key: SecretKey, *, mean: bool = True) -> Doubles:
    products = key.decrypt_products(scores.shape.layout, scores.answers)
    products = products.sum(axis=0, keepdims=True) if mean else products
    return scores_of(products, np.array(scores.scales), sketched=scores.sketched)
