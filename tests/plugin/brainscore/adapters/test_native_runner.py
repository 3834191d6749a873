"""Benchmarks whose protocol striate does not reproduce are run by Brain-Score's code."""

import pytest
from sklearn.linear_model import Ridge

import striate
from tests.support.brainscore_objects import import_reference_benchmark, make_reference_model
from tests.support.environment import brainscore, needs_opencv
from tests.support.models import create_tiny_model, create_tiny_network

pytestmark = [needs_opencv, pytest.mark.filterwarnings("ignore")]


def test_unsupported_regression_runs_natively(reference_benchmark):
    # With more features than stimuli, float32 least squares would depend on the activations' last bit.
    reference_benchmark._similarity_metric = brainscore.load_metric("ridge")
    reference_benchmark._similarity_metric.regression._regression = Ridge(alpha=5, fit_intercept=False)
    actual = striate.score(create_tiny_model(), import_reference_benchmark(reference_benchmark), layer="3")
    reference = reference_benchmark(make_reference_model(create_tiny_network(), "ridge", "3", 4))
    assert "Brain-Score's own code" in actual.notes[0]
    assert actual.score == pytest.approx(float(reference), abs=1e-4)


def test_subclass_that_overrides_scoring_runs_natively(make_fixed_split_benchmark):
    reference_benchmark = make_fixed_split_benchmark("ridge_split")

    class HalvedBenchmark(type(reference_benchmark)):
        def get_score(self, *arguments, **options):
            return super().get_score(*arguments, **options) / 2

    original = striate.score(create_tiny_model(), import_reference_benchmark(reference_benchmark), "3")
    reference_benchmark.__class__ = HalvedBenchmark
    halved = striate.score(create_tiny_model(), import_reference_benchmark(reference_benchmark), "3")
    assert halved.score == pytest.approx(original.score / 2, abs=1e-4)
    assert halved.interval == [None, None]
