"""The derivation of the threshold on the number of units."""

import numpy as np

from striate.benchmarks.tuning.distributions import load_published_histograms
from striate.benchmarks.tuning.marques.family import MARQUES_HISTOGRAM_FILE
from striate.benchmarks.tuning.unit_counts import MIN_RELIABLE_UNIT_COUNT

SAMPLE_COUNT = 5000


def simulate_perfect_model(histogram, unit_count):
    """Return the mean score of `unit_count` units that are drawn from `histogram` itself."""
    generator = np.random.default_rng(0)
    probabilities = np.array([*histogram.counts, 0]) / sum(histogram.counts)
    unit_counts = generator.multinomial(unit_count, probabilities, SAMPLE_COUNT)
    return histogram.sample_similarities(unit_counts, generator, 1).mean() / histogram.compute_ceiling(SAMPLE_COUNT)


def test_threshold_is_the_first_multiple_of_ten_at_which_a_perfect_model_scores_nine_tenths():
    histograms = load_published_histograms(MARQUES_HISTOGRAM_FILE).values()
    lowest_scores = [
        min(simulate_perfect_model(histogram, unit_count) for histogram in histograms)
        for unit_count in (MIN_RELIABLE_UNIT_COUNT - 10, MIN_RELIABLE_UNIT_COUNT)
    ]
    assert lowest_scores[0] < 0.9 < lowest_scores[1]
