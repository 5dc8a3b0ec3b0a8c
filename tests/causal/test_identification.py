"""Estimated and known propensities, and the regions that lack overlap."""

import numpy as np
from numpy.testing import assert_allclose

from tests.causal.studies import PROPENSITY, X, make_identification


def test_unconfounded_recovers_the_propensity_and_reports_no_warning():
    identification = make_identification()
    assert np.abs(identification.propensities[:, 1] - PROPENSITY).mean() < 0.03
    assert identification.list_warnings() == []


def test_known_propensity_replaces_the_estimate():
    identification = make_identification(propensity=0.3)
    assert_allclose(identification.bounded_propensities, np.tile([0.7, 0.3], (len(X), 1)))


def test_lacks_overlap_finds_a_sharp_region_without_treated_rows():
    is_excluded = X[:, 1] > 1
    identification = make_identification(np.where(is_excluded, 0, 0.5))
    assert np.mean(identification.lacks_overlap[:, 1] == is_excluded) > 0.99
    assert not identification.lacks_overlap[:, 0].any()
    [message] = identification.list_warnings()
    assert message.startswith("Overlap is poor: 2")
