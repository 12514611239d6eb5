import numpy as np
import pytest
from scipy import special

from voxseal.distributions import beta_quantile, normal_cdf, normal_quantile

COUNTS = [0.01, 0.3, 1, 2.5, 40, 1e3, 1e6, 1e9]


def test_the_normal_distribution_agrees_with_scipy_far_into_its_tails():
    values = np.linspace(-30, 5, 72).reshape(-1, 2)
    assert normal_cdf(values) == pytest.approx(special.ndtr(values), rel=1e-12, abs=0)
    assert normal_quantile(special.ndtr(values)) == pytest.approx(values, abs=1e-8)
    assert normal_quantile([]).shape == normal_cdf([]).shape == (0,)


@pytest.mark.parametrize("errors", COUNTS)
def test_both_ends_of_an_exact_interval_agree_with_scipy(errors):
    for rest in COUNTS:
        for a, b, probability in (errors, rest + 1, 0.025), (errors + 1, rest, 0.975):
            found = beta_quantile(a, b, probability)
            # Not `betaincinv`, which is twice too high for 1,000 errors in a billion trials.
            low, high = special.betainc(a, b, np.clip([found * 0.9999, found * 1.0001], 0, 1))
            assert low <= probability <= high
