"""The physiology benchmarks report median indices, which `compare` tests over seeds."""

import numpy as np
import pytest
from scipy import stats

import striate
from tests.support.normalized_cells import create_normalized_model, create_rectified_model


def test_seeds_are_the_replicates_of_a_comparison():
    sigmas_a, sigmas_b = [0.1, 0.12, 0.15], [0.3, 0.4]
    groups = [[create_normalized_model(sigma) for sigma in sigmas] for sigmas in (sigmas_a, sigmas_b)]
    (difference,) = striate.compare(*groups, ["physiology-c50"], layer_a="1", layer_b="1")
    assert difference.difference == pytest.approx(np.mean(sigmas_a) - np.mean(sigmas_b), abs=1e-3)
    assert difference.p_value == pytest.approx(stats.ttest_ind(sigmas_a, sigmas_b, equal_var=False).pvalue, rel=0.02)
    assert difference.over == "seeds"
    assert any("no macaque reference" in note for note in difference.notes)


@pytest.mark.slow
def test_score_is_the_median_of_measure_tuning():
    options = {"layer": "block1.norm", "field_of_view": 8}
    result = striate.score("cnn2_divnorm_cifar10", "physiology-saturation_index", **options)
    values = striate.measure_tuning("cnn2_divnorm_cifar10", experiments="contrast", **options)["saturation_index"]
    assert result.raw == pytest.approx(float(values.median()))
    assert result.details["units"] == values.count()
    assert result.interval[0] < result.raw < result.interval[1]


def test_undefined_index_raises_with_the_unit_count():
    with pytest.raises(striate.StriateError, match="c50 is defined for 0 of the 4 responsive units"):
        striate.score(create_rectified_model(), "physiology-c50", "1")
