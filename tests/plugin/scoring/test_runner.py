"""The pipeline loads a model only on a cache miss, and skips only optional requests."""

import pytest

from striate.benchmarks.catalogue import find_benchmark
from striate.model_zoo.utils.errors import IncompatibleModelError, ResourceUnavailableError
from striate.scoring.model_handle import ModelHandle
from striate.scoring.runner import ScoreRequest, run_requests, score_model
from tests.support.models import create_tiny_model

BENCHMARK = find_benchmark("simulated.V1-pls")
NARROW_LAYER = "5"  # it has too few features for the benchmark's regression


def test_cached_result_is_read_without_loading_the_model():
    expected = score_model(ModelHandle("complexcell_mnist"), BENCHMARK)
    assert score_model(ModelHandle("complexcell_mnist", allow_loading=False), BENCHMARK) == expected


def test_cache_miss_raises_if_loading_is_not_allowed():
    ModelHandle("complexcell_mnist").identify()
    with pytest.raises(ResourceUnavailableError, match="allow_loading=False"):
        score_model(ModelHandle("complexcell_mnist", allow_loading=False), BENCHMARK)


def test_incompatible_optional_request_is_skipped_and_its_batch_is_measured():
    handle = ModelHandle(create_tiny_model(degrees=2))
    requests = [ScoreRequest(handle, BENCHMARK, NARROW_LAYER, optional=True), ScoreRequest(handle, BENCHMARK, "3")]
    skipped = {}
    assert [result.layer for result in run_requests(requests, skipped)] == ["3"]
    assert list(skipped) == [BENCHMARK.id]


def test_incompatible_required_request_raises():
    with pytest.raises(IncompatibleModelError):
        score_model(ModelHandle(create_tiny_model(degrees=2)), BENCHMARK, NARROW_LAYER)
