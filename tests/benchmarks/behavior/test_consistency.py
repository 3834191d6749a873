import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from striate.benchmarks.behavior import consistency
from striate.benchmarks.behavior.consistency import compute_kappa, tabulate_trials

IMAGE_COUNT = 40


def sample_responses(seed, subject_count=7, trial_count=900):
    """Return trials in two conditions, in which each subject saw each image a random number of times."""
    generator = np.random.default_rng(seed)
    names, conditions, images = generator.integers([subject_count, 2, IMAGE_COUNT], size=(trial_count, 3)).T
    is_correct = generator.random(trial_count) < images / IMAGE_COUNT
    return tabulate_trials(names, conditions, images, is_correct, IMAGE_COUNT)


def build_complete_responses(is_correct):
    names, images = np.indices(is_correct.shape).reshape(2, -1)
    return tabulate_trials(names, np.zeros(len(names)), images, is_correct.ravel(), is_correct.shape[1])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(consistency, "ROWS_PER_BLOCK", 3)


@given(st.integers(0, 1000))
def test_kappa_matches_scikit_learn(seed):
    generator = np.random.default_rng(seed)
    first, second = generator.random((2, 40)) < generator.uniform(0.2, 0.8, (2, 1))
    weights = generator.integers(1, 4, 40)
    expected = cohen_kappa_score(first, second, sample_weight=weights)
    assert compute_kappa(first * 1.0, second * 1.0, weights) == pytest.approx(expected)


@given(st.integers(0, 1000))
def test_mean_pairwise_kappa_matches_explicit_loop(seed):
    responses = sample_responses(seed)
    expected = [
        compute_kappa(
            responses.accuracies[first], responses.accuracies[second], responses.trial_counts[[first, second]].min(0)
        )
        for first, second in itertools.combinations(range(len(responses.names)), 2)
        if responses.conditions[first] == responses.conditions[second]
    ]
    assert responses.mean_pairwise_kappa == pytest.approx(np.nanmean(expected))


def test_raw_value_averages_subjects_and_conditions():
    responses = sample_responses(0)
    model = (np.arange(IMAGE_COUNT) > 15).astype(float)
    expected = [compute_kappa(model, *row) for row in zip(responses.accuracies, responses.trial_counts, strict=True)]
    assert responses.measure(model).raw == pytest.approx(np.mean(expected))


def test_interval_is_at_least_as_wide_as_t_interval_over_subjects():
    generator = np.random.default_rng(0)
    model, guesses = generator.random((2, 2000)) < 0.6
    is_correct = np.where(generator.random((6, 2000)) < np.linspace(0.2, 0.8, 6)[:, None], model, guesses)
    kappas = [cohen_kappa_score(model, answers) for answers in is_correct]
    expected_width = np.ptp(stats.ttest_1samp(kappas, 0).confidence_interval())
    assert (
        expected_width <= np.ptp(build_complete_responses(is_correct).measure(model).interval) < 1.05 * expected_width
    )


def test_subject_with_undefined_kappa_is_excluded():
    is_correct = np.random.default_rng(0).random((4, IMAGE_COUNT)) < 0.6
    is_correct[0] = True
    measurement = build_complete_responses(is_correct).measure(np.ones(IMAGE_COUNT))
    assert np.isnan(measurement.details["per_person"]["0"])
    assert (measurement.raw, *measurement.interval) == pytest.approx((0, 0, 0))


@pytest.mark.parametrize("difficulty_std", [0, 1])
def test_ceiling_of_many_subjects_requires_agreement(difficulty_std, monkeypatch):
    monkeypatch.setattr(consistency, "MAX_SHUFFLED_SUBJECTS", 10)
    generator = np.random.default_rng(0)
    difficulties = difficulty_std * generator.normal(size=IMAGE_COUNT)
    responses = build_complete_responses(difficulties + generator.normal(size=(30, IMAGE_COUNT)) < 0.5)
    assert (responses.ceiling is not None) == bool(difficulty_std)
