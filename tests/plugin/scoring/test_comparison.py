"""Paired comparisons over stimuli, seeds, subjects and sessions, on new score arrays and those of format 2."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import striate
from scripts.coverage_simulation import measure_coverage, simulate_matrices, simulate_sessions, simulate_trials
from striate.benchmarks.metrics.bootstrap import compute_bootstrap_error, measure_accuracy
from striate.scoring.comparison import compute_difference
from tests.support.models import create_tiny_model
from tests.support.synthetic_data import make_textures

SIMULATED = "simulated.V1-pls"
IMAGES = make_textures(40)
OPTIONS = {"images": IMAGES, "region": "V4", "degrees": 4}
MODELS = create_tiny_model(0), create_tiny_model(1)


def sample_responses(subject_count):
    """Return (images, units) for subjects who range from resembling one model to resembling the other."""
    first, second = (striate.extract(model, "3", images=IMAGES).values.reshape(len(IMAGES), -1) for model in MODELS)
    noise = np.random.default_rng(0).normal(0, 0.02, (subject_count, len(IMAGES), 60))
    weights = np.linspace(0, 1, subject_count)[:, None, None]
    return weights * first[:, :480:8] + (1 - weights) * second[:, :480:8] + noise


def score_matrices(subject_count=5):
    matrices = np.array([squareform(pdist(responses, "correlation")) for responses in sample_responses(subject_count)])
    return [striate.score(model, layer="3", rdm=matrices, **OPTIONS) for model in MODELS]


def score_sessions(subject_count=4, metric="ridge"):
    sessions = {f"s{index}": responses for index, responses in enumerate(sample_responses(subject_count))}
    options = {"responses": sessions, "metric": metric, "axes": "stimuli,units"}
    return [striate.score(model, layer="3", **options, **OPTIONS) for model in MODELS]


def downgrade_result(result):
    """Return `result` as format 2 stored it, before subjects were sampled."""
    score_arrays = {name: values for name, values in result.evidence().items() if not name.startswith("subject_")}
    details = {name: value for name, value in result.details.items() if name != "statistics_version"}
    return replace(result, details=details, read_evidence=score_arrays.copy)


def test_difference_is_no_more_significant_than_students_paired_test():
    first, second = score_matrices()
    difference = compute_difference([first], [second])
    assert difference.p_value >= stats.ttest_rel(first.details["per_subject"], second.details["per_subject"]).pvalue
    assert difference.over == "stimuli and subjects, paired"


@pytest.mark.parametrize(
    ("metric", "expected"), [("ridge", "stimuli, units and sessions"), ("rdm", "stimuli and sessions")]
)
def test_sessions_are_sampled(metric, expected):
    results = score_sessions(metric=metric)
    raw_values = [[session["raw"] for session in result.details["by_session"].values()] for result in results]
    difference = compute_difference(*([result] for result in results))
    assert difference.p_value >= stats.ttest_rel(*raw_values).pvalue
    assert difference.over == f"{expected}, paired"


def test_few_subjects_get_a_note_with_the_fixed_interval():
    difference = compute_difference(*([result] for result in score_matrices(subject_count=2)))
    assert "For these subjects alone, the interval of the difference is [" in difference.notes[-1]


def test_model_does_not_differ_from_itself():
    result, _ = score_matrices()
    difference = compute_difference([result], [result])
    assert (difference.interval, difference.p_value) == ([0, 0], 1)


@pytest.mark.parametrize("score_models", [score_matrices, score_sessions])
def test_old_score_arrays_give_the_same_comparison(score_models):
    results = score_models()
    expected = compute_difference(*([result] for result in results))
    assert compute_difference(*([downgrade_result(result)] for result in results)) == expected


def test_old_error_consistency_is_refused():
    result, _ = score_matrices()
    score_arrays = {"kind": np.array("drawn"), "over": np.array("images"), "replicates": np.zeros(1000)}
    old_result = replace(result, details={"family": "behavior", "people": 10}, read_evidence=score_arrays.copy)
    with pytest.raises(striate.StriateError, match="overconfident. Score the model again"):
        compute_difference([old_result], [old_result])


def test_score_arrays_of_different_draws_are_refused():
    first, second = score_matrices()
    score_arrays = second.evidence() | {"groups": np.arange(len(IMAGES)) // 2}
    with pytest.raises(striate.StriateError, match="different data or settings"):
        compute_difference([first], [replace(second, read_evidence=score_arrays.copy)])


@pytest.mark.slow
@pytest.mark.parametrize(
    "simulate",
    [
        partial(simulate_matrices, stimulus_count=60, subject_count=8),
        partial(simulate_trials, stimulus_count=160, subject_count=4),
        partial(simulate_sessions, metric="cka", stimulus_count=100, unit_count=50, subject_count=4),
    ],
    ids=["matrices", "trials", "sessions"],
)
def test_interval_covers_the_truth_when_subjects_differ(simulate):
    coverage, fixed_subject_coverage = measure_coverage(partial(simulate, subject_std=0.5), experiment_count=200)
    assert 0.9 <= coverage <= 0.99
    assert fixed_subject_coverage < 0.7


@pytest.mark.slow
def test_bootstrap_interval_covers_the_truth_and_the_interval_over_splits_does_not():
    simulate = partial(simulate_sessions, metric="pls", stimulus_count=200, unit_count=20)
    bootstrap_coverage, split_coverage = measure_coverage(simulate, 120)
    assert 0.89 <= bootstrap_coverage <= 0.995
    assert split_coverage < 0.8


@pytest.mark.slow
def test_rdm_interval_covers_the_truth():
    simulate = partial(simulate_sessions, metric="rdm", stimulus_count=92, unit_count=30)
    coverage, _ = measure_coverage(simulate, 200)
    assert 0.89 <= coverage <= 0.995


@pytest.fixture(scope="module")
def seeds():
    return [create_tiny_model(seed, 2) for seed in range(3)]


def test_pairing_cancels_the_variance_that_two_models_share():
    model = create_tiny_model(degrees=2)
    perturbed_model = create_tiny_model(degrees=2)
    perturbed_model.module[0].bias.data += 0.01
    single_result = striate.score(model, SIMULATED, "1")
    (difference,) = striate.compare(model, perturbed_model, SIMULATED, layer_a="1", layer_b="1")
    assert 0 < np.ptp(difference.interval) < np.ptp(single_result.interval) / 5


def test_regression_of_a_model_does_not_differ_from_itself(seeds):
    (difference,) = striate.compare(seeds[0], seeds[0], SIMULATED, layer_a="1", layer_b="1")
    assert (difference.difference, difference.interval, difference.p_value) == (0, [0, 0], 1)


def test_seeds_without_score_arrays_give_welchs_test():
    template = replace(striate.score("complexcell_mnist", SIMULATED), read_evidence=dict)
    raw_values_a = [0.5, 0.56, 0.52]
    raw_values_b = [0.45, 0.41, 0.49, 0.4]
    results_a = [replace(template, raw=raw) for raw in raw_values_a]
    results_b = [replace(template, raw=raw) for raw in raw_values_b]
    actual = compute_difference(results_a, results_b)
    reference = stats.ttest_ind(raw_values_a, raw_values_b, equal_var=False)
    assert (actual.p_value, *actual.interval) == pytest.approx((reference.pvalue, *reference.confidence_interval()))


def test_architectures_are_compared_over_seeds_and_data(seeds):
    (difference,) = striate.compare(seeds, "pixels", SIMULATED, layer_a="1")
    assert difference.over == "stimuli and units, paired; seeds"
    expected_raw = np.mean([striate.score(model, SIMULATED, "1").raw for model in seeds])
    assert difference.raw_a == pytest.approx(expected_raw)


def test_duplicate_seeds_are_rejected(seeds):
    with pytest.raises(striate.StriateError, match="several that differ"):
        striate.compare([seeds[0], seeds[0]], "pixels", SIMULATED)


def test_tuning_distributions_are_compared_unpaired(cli):
    (record,) = json.loads(cli("compare", "cnn2_divnorm_cifar10", "pixels", "Ringach2002.V1-tuning", "--json"))
    assert record["interval"][0] > 0
    assert "unpaired" in record["over"]


def test_low_data_difference_includes_the_variance_over_training_sets():
    is_correct = np.arange(100) % 2
    accuracies = np.array([0.4, 0.6, 0.45, 0.55])
    reference_arrays = measure_accuracy(None, is_correct, accuracies).score_arrays
    equal_arrays = measure_accuracy(None, is_correct, accuracies).score_arrays
    mirrored_arrays = measure_accuracy(None, is_correct, 1 - accuracies).score_arrays
    expected_error = np.std(2 * accuracies, ddof=1) / 2
    assert compute_bootstrap_error([reference_arrays, equal_arrays], (1, -1)) == 0
    assert compute_bootstrap_error([reference_arrays, mirrored_arrays], (1, -1)) == pytest.approx(expected_error)
