"""Who opens a lock at each message length, by the real decoder. This is how it is calibrated.

python -m benchmarks.lock_length MODEL COSINE,COSINE,... CORPUS...
"""

import sys
from dataclasses import replace

from voxseal.evaluation.audit.opening import measure_opening
from voxseal.evaluation.corpus.analysis import analyse_corpus
from voxseal.models.catalog import load_model


def main(spec, cosines, *corpora):
    model = load_model(spec)
    for corpus in corpora:
        analysis = analyse_corpus(model, corpus)
        for cosine in map(float, cosines.split(",")):
            prior = replace(model.prior, stranger_cosine=cosine, own_cosine=cosine)
            found = measure_opening(replace(model, prior=prior), analysis)
            print(
                f"{corpus}: cosine {cosine}, {found.message_bits} of {found.code_bits} bits, "
                f"owners {found.owners.value:.1%}, strangers {found.strangers.value:.2%}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
