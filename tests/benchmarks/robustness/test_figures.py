"""The robustness figures, on accuracies with known statistics."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from striate.benchmarks.robustness.figures import draw_accuracies, draw_relative_drops

SEED_OFFSETS = np.array([-0.01, 0, 0.01])


def make_seeds(mean_accuracies):
    """Return three results under fog, with an accuracy for each severity and a clean accuracy of 1."""
    results = []
    for offset in SEED_OFFSETS:
        accuracies = np.array(mean_accuracies) + offset
        drop = 1 - accuracies.mean()
        details = {
            "corruptions": ["fog"],
            "clean_accuracy": 1.0,
            "accuracy": {"fog": {str(index + 1): accuracy for index, accuracy in enumerate(accuracies)}},
            "relative_drop": {"fog": drop},
            "intervals": {"relative_drop": {"fog": [drop - 0.01, drop + 0.01]}},
        }
        results.append(SimpleNamespace(model="model", title="fog", get_details=lambda _, details=details: details))
    return results


def test_marks_are_adjusted_for_every_test_in_the_figure():
    p_value = stats.ttest_ind(0.5 + SEED_OFFSETS, 0.532 + SEED_OFFSETS).pvalue
    assert 2 * p_value < 0.05 < 5 * p_value
    groups = [make_seeds([0.5, 0.5, 0.5]), make_seeds([0.532, 0.5, 0.8]), make_seeds([0.5, 0.5, 0.5])]
    _, *test_panels = draw_relative_drops(groups).axes
    assert [panel.lines[0].get_xydata().tolist() for panel in test_panels] == [[[2, 0]], []]


def test_accuracy_band_is_the_sd_over_seeds():
    (band,) = draw_accuracies([make_seeds([0.5])]).axes[0].collections
    vertices = band.get_paths()[0].vertices
    assert np.unique(vertices[vertices[:, 0] == 1, 1]) == pytest.approx([49, 51])
