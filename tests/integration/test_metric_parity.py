"""The metrics, as registered with Brain-Score, against Brain-Score's own implementations."""

import numpy as np
import pytest

import striate
from striate.benchmarks.metrics.alpha_search import ALPHAS
from striate.benchmarks.metrics.correlation import aggregate_correlations, compute_split_half_reliability
from tests.support.brainscore_objects import make_assembly, make_trial_assembly
from tests.support.environment import brainscore, needs_brainscore
from tests.support.regression_problems import make_regression_problem

pytestmark = [needs_brainscore, pytest.mark.filterwarnings("ignore::scipy.stats.ConstantInputWarning")]


@pytest.fixture(scope="module", autouse=True)
def register_metrics():
    if brainscore:
        striate.register()


@pytest.mark.parametrize("is_stratified", [True, False])
@pytest.mark.parametrize(
    ("stimulus_count", "feature_count", "unit_count"), [(80, 500, 12), (150, 45, 7), (50, 200, 70), (60, 200, 1)]
)
def test_pls_matches_brainscore_on_every_neuroid_and_split(stimulus_count, feature_count, unit_count, is_stratified):
    from brainscore_vision.benchmark_helpers.neural_common import average_repetition

    features, responses, stimulus_ids = make_regression_problem(stimulus_count, feature_count, unit_count)
    generator = np.random.default_rng(1)
    trials = responses[..., None] + generator.normal(size=(stimulus_count, unit_count, 3))
    is_missing = generator.random((stimulus_count, unit_count, 2)) < 0.3
    trials[..., 1:][is_missing] = np.nan
    if unit_count > 1:
        trials[:, 0] = 0  # constant, and would otherwise initialize the power iteration
        trials[:, 3] = 2
        trials[:, 1] = 0
        trials[5, 1] = 1  # constant in some training sets and in most test sets
    order = generator.permutation(stimulus_count)
    source = make_assembly(features[order], stimulus_ids[order], "f")
    target = average_repetition(make_trial_assembly(trials, stimulus_ids))
    crossvalidation_options = {} if is_stratified else {"stratification_coord": None}

    reference = brainscore.load_metric("pls", crossvalidation_kwargs=crossvalidation_options)(source, target)
    actual = brainscore.load_metric("striate-pls", crossvalidation_kwargs=crossvalidation_options)(source, target)

    assert list(actual.raw["neuroid_id"].values) == list(reference.raw["neuroid_id"].values)
    np.testing.assert_allclose(actual.raw.values, reference.raw.transpose("split", "neuroid").values, atol=1e-5)
    assert float(actual) == pytest.approx(float(reference), abs=1e-6)
    assert float(actual.attrs["error"]) == pytest.approx(float(reference.attrs["error"]), abs=1e-6)


@pytest.mark.parametrize("feature_count", [30, 400])
@pytest.mark.parametrize("metric", ["ridge", "ridgecv"])
def test_ridge_matches_brainscore(metric, feature_count):
    from brainscore_vision.metrics.regression_correlation import metric as reference_module

    features, responses, stimulus_ids = make_regression_problem(80, feature_count, 6)
    source = make_assembly(features.astype(float), stimulus_ids, "f")
    target = make_assembly(responses, stimulus_ids)
    regression = reference_module.ridge_regression() if metric == "ridge" else reference_module.ridge_cv_regression()
    reference_metric = reference_module.CrossRegressedCorrelation(regression, reference_module.pearsonr_correlation())
    reference = reference_metric(source, target)
    actual = brainscore.load_metric(f"striate-{metric}")(source, target)
    np.testing.assert_allclose(actual.raw.values, reference.raw.transpose("split", "neuroid").values, atol=1e-6)


def test_alpha_grid_matches_brainscore():
    from brainscore_vision.metrics.regression_correlation.metric import ALPHA_LIST

    np.testing.assert_allclose(ALPHAS, ALPHA_LIST)


@pytest.mark.parametrize("feature_count", [30, 5000])
@pytest.mark.parametrize("metric", ["rdm", "cka"])
def test_similarity_matches_brainscore(metric, feature_count):
    features, responses, stimulus_ids = make_regression_problem(60, feature_count, 9)
    source = make_assembly(features[::-1].astype(float), stimulus_ids[::-1], "f")
    target = make_assembly(responses, stimulus_ids)
    reference = brainscore.load_metric(metric)(source, target)
    actual = brainscore.load_metric(f"striate-{metric}")(source, target)
    assert float(actual) == pytest.approx(float(reference), abs=1e-9)


def test_ceiling_matches_brainscore_with_missing_repeats_and_a_constant_unit():
    generator = np.random.default_rng(0)
    trials = generator.normal(size=(30, 5, 1)) + generator.normal(size=(30, 5, 7))
    trials[:10, :, 5:] = np.nan
    trials[:, 2] = 0
    assembly = make_trial_assembly(trials, [f"s{index:02}" for index in range(30)])
    reference = brainscore.load_ceiling("internal_consistency")(assembly)
    actual = aggregate_correlations(compute_split_half_reliability(trials))
    assert actual == pytest.approx(float(reference), abs=1e-12)


@pytest.mark.parametrize(
    ("corrupt_features", "message"),
    [
        (lambda features: features[:, :10], "PLS needs 25"),
        (lambda features: features * np.nan, "not all finite"),
        (lambda features: 0 * features, "the same for every stimulus"),
    ],
    ids=["too few", "NaN", "constant"],
)
def test_unusable_features_raise_error(corrupt_features, message):
    features, responses, stimulus_ids = make_regression_problem(60, 100, 3)
    source = make_assembly(corrupt_features(features), stimulus_ids, "f")
    with pytest.raises(striate.StriateError, match=message):
        brainscore.load_metric("striate-pls")(source, make_assembly(responses, stimulus_ids))
