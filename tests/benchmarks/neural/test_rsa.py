import numpy as np
import pytest
import torch
from scipy import stats

from striate.benchmarks.metrics.similarity import compute_centred_ranks
from striate.benchmarks.neural.rsa import RsaScorer

STIMULUS_COUNT = 30
PAIR_COUNT = STIMULUS_COUNT * (STIMULUS_COUNT - 1) // 2


def measure_pairs(model, targets):
    fit = compute_centred_ranks(torch.from_numpy(model))
    return RsaScorer(list(targets), "rdm", np.arange(STIMULUS_COUNT)).measure(fit)


def test_interval_is_at_least_as_wide_as_t_interval_over_subjects():
    generator = np.random.default_rng(0)
    model = generator.normal(size=PAIR_COUNT)
    targets = np.linspace(0, 1.5, 6)[:, None] * model + generator.normal(size=(6, PAIR_COUNT))
    correlations = [stats.spearmanr(model, target).statistic for target in targets]
    expected_width = np.ptp(stats.ttest_1samp(correlations, 0).confidence_interval())
    measurement = measure_pairs(model, targets)
    assert expected_width <= np.ptp(measurement.interval) < 1.1 * expected_width
    assert np.ptp(measurement.details["fixed_subject_interval"]) < expected_width / 3


def test_single_subject_keeps_its_interval_over_stimuli():
    model, noise = np.random.default_rng(0).normal(size=(2, PAIR_COUNT))
    measurement = measure_pairs(model, [model + noise])
    assert np.ptp(measurement.interval) == pytest.approx(2 * 1.96 * measurement.error, rel=1e-3)
    assert "statistics_version" not in measurement.details


def test_subjects_with_few_pairs_each_get_interval():
    generator = np.random.default_rng(0)
    model = generator.normal(size=PAIR_COUNT)
    targets = model + generator.normal(size=(100, PAIR_COUNT))
    for target in targets:
        target[generator.permutation(PAIR_COUNT)[10:]] = np.nan
    measurement = measure_pairs(model, targets)
    assert measurement.raw - 0.2 < measurement.interval[0] < measurement.raw


def test_lower_ceiling_leaves_each_subject_out():
    generator = np.random.default_rng(0)
    ranks = stats.rankdata(generator.normal(size=PAIR_COUNT) + generator.normal(size=(5, PAIR_COUNT)), axis=1)
    expected = [stats.spearmanr(ranks[index], np.delete(ranks, index, 0).sum(0)).statistic for index in range(5)]
    assert measure_pairs(ranks[0], ranks).details["lower_ceiling"] == pytest.approx(np.mean(expected))
