"""The comparison of DN with ReLU, on simulated scores with known effects."""

import pytest
from scipy import stats

from striate.reproductions import divnorm_analyses as analyses


@pytest.fixture
def effects(simulated_runs):
    return {
        **analyses.compute_brain_effects(simulated_runs),
        **analyses.compute_grouping_effects(simulated_runs),
        **analyses.compute_corruption_effects(simulated_runs),
    }


def test_effects_match_scipy_welch_test(effects):
    for effect in effects.values():
        reference = stats.ttest_ind(effect.divnorm, effect.relu, equal_var=False)
        assert effect.p_value == pytest.approx(reference.pvalue)
        assert tuple(effect.interval) == pytest.approx(tuple(reference.confidence_interval()))


def test_only_simulated_effects_are_significant(effects):
    actual = {name: effect.difference for name, effect in effects.items() if effect.p_value < 0.005}
    expected = {"CoenCagli2015.V1-pls, 8°": 0.1, "colour": 0.3, "fog": -20, analyses.MEAN_CORRUPTION_LABEL: -10}
    assert actual == pytest.approx(expected, rel=0.2)
