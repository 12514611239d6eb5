"""A split store's decisions beside those of the sealed store that it was made from.

Usage: python -m benchmarks.split_rates DATA MODEL [CORPUS...]
"""

import sys
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.accuracy import Trials, percent
from voxseal import Key, Probe
from voxseal.arrays import unit_length
from voxseal.evaluation.audit.hijack import MOST_ANSWERS, answers_to_rebuild
from voxseal.evaluation.audit.split import LocalKeyHolder
from voxseal.evaluation.corpus import read_corpus
from voxseal.keyholder import deciding
from voxseal.models.catalog import load_model
from voxseal.protect.schemes.split.encoding import scores_of
from voxseal.recognition.bands import Band

# In scores, under the sealed store's threshold. The nearest trials are all asked, and these of the
# rest, which show whether any of those could pass.
NEAR, FAR_TRIALS = 0.04, 1000
LOGINS, RIDGE = 50, 0.03


def measure(trials, voices, probes):
    """With everybody enrolled, and then with half, so that the others are strangers."""
    for size in (len(voices), len(voices) // 2):
        sealed, users = next(stores := trials.stores(voices, size, 1))
        usable = [at for at, probe in enumerate(probes) if probe]
        plain = {
            (at, user): result
            for at, results in zip(
                usable, sealed.verify_all(probes[at] for at in usable), strict=True
            )
            for user, result in results.items()
        }
        genuine = [
            (at, user)
            for at, user in enumerate(trials.truth)
            if trials.counted[at] and user in users
        ]
        enrolled = size == len(voices)
        impostors = [
            (at, user)
            for at, user in plain
            if user != trials.truth[at] and (enrolled or trials.truth[at] not in users)
        ]
        near = [each for each in impostors if plain[each].score > plain[each].threshold - NEAR]
        far = sorted(set(impostors) - set(near))
        far = [far[at] for at in np.random.default_rng(0).permutation(len(far))[:FAR_TRIALS]]
        split = LocalKeyHolder(Key.generate()).serve(sealed)
        asked = [each for each in (*genuine, *near, *far) if each in plain]
        passed = {(at, user): bool(split.verify(str(user), probes[at])) for at, user in asked}
        fmr = [
            sum(bool(side.get(each)) for each in impostors) / len(impostors)
            for side in (plain, passed)
        ]
        fnmr = [[not side.get(each) for each in genuine] for side in (plain, passed)]
        print(
            f"{size} users. FMR, sealed / split: {percent(fmr[0], 3)} / {percent(fmr[1], 3)} of "
            f"{len(impostors)}. FNMR: {percent(fnmr[0])} / {percent(fnmr[1])} of {len(genuine)}. "
            f"{sum(passed[each] != bool(plain[each]) for each in asked)} of {len(asked)} differ; "
            f"{sum(passed[each] for each in far)} of {len(far)} far ones pass."
        )
        stores.close()


@contextmanager
def overheard(*, sketches):
    """The scores that the key holder decrypts meanwhile: the exact ones, or those of sketches."""
    heard = []

    def recorded(*arguments, sketched):
        scores = scores_of(*arguments, sketched=sketched)
        heard.extend(scores if sketched == sketches else [])
        return scores

    with patch.object(deciding, "scores_of", recorded):
        yield heard


def unequal_scores(store, probes):
    """How many of `store`'s scores differ once it is split, and of how many."""
    with store.vault.read() as transaction:
        profiles = {each.name: each.profile for each in transaction.latest(1000)}
    pairs = zip(cycle(profiles), filter(None, probes[:: len(probes) // 200]))
    claims, plain = [(user, probe) for user, probe in pairs if probe.band in profiles[user]], []
    for user, probe in claims:
        scheme, own = store.newest().matcher.schemes[probe.band], profiles[user][probe.band]
        plain.append([scheme.compare(scheme.record(probe.vectors), own.templates).mean()])
    split = LocalKeyHolder(Key.generate()).serve(store)
    with overheard(sketches=False) as decrypted:
        for claim in claims:
            split.verify(*claim)
    return int(np.sum(np.abs(np.subtract(decrypted, plain)) > 1e-12)), len(plain)


def rebuilt_by_the_key_holder(store, probes):
    """It tries logins with recordings of its own, and solves for the cohort by ridge regression."""
    split = LocalKeyHolder(Key.generate()).serve(store)
    comparer, newest = split.comparers.present(), split.newest()
    with split.vault.read() as transaction:
        names = [
            e.name for e in comparer.decider(transaction, newest).cohort if Band.WIDE in e.bands
        ]
    with overheard(sketches=True) as scores:
        for probe in probes:
            split.verify(names[0], replace(probe, stretches={}))
    known, cosines = np.array([each.vector for each in probes]), -np.cos(np.pi * np.array(scores))
    solved = np.linalg.solve(known @ known.T + RIDGE * np.eye(len(known)), cosines).T @ known
    guesses = (
        Probe(each[None], 3.2, store.model.fingerprint) for each in unit_length(solved.astype("f"))
    )
    return sum(map(bool, map(split.verify, names, guesses))), len(names)


def main(data, model_name, *corpora):
    model = load_model(model_name)
    for corpus in corpora or ("read-test", "words"):
        trials = Trials(model, read_corpus(Path(data) / "speech" / corpus))
        voices, probes = trials.voices(), trials.probes()
        for store, _ in trials.stores(voices, len(voices), 1):
            unequal, compared = unequal_scores(store, probes)
        print(f"{corpus}: {unequal} of {compared} encrypted scores differ from the plain ones.")
        measure(trials, voices, probes)
        for store, users in trials.stores(voices, len(voices) // 2, 1):
            own = [p for p, who in zip(probes, trials.truth, strict=True) if p and who not in users]
            own = [each for each in own if each.band is Band.WIDE]
            rebuilt, cohort = rebuilt_by_the_key_holder(store, own[:: len(own) // LOGINS][:LOGINS])
            print(f"After {LOGINS} own logins, the key holder has {rebuilt} of {cohort} voices.")
        counts = answers_to_rebuild(model, {str(name): voice for name, voice in voices.items()})
        if counts is not None:
            ordered = sorted(MOST_ANSWERS + 1 if each is None else each for each in counts)
            print(f"Answers to rebuild a voice: {ordered}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
