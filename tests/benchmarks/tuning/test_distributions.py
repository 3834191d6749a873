"""The published histograms, and their similarity metric against Brain-Score's."""

import json

import numpy as np
import pytest

from striate.benchmarks.catalogue import load_catalogue
from striate.benchmarks.tuning.distributions import average_similarities, load_published_histograms
from tests.support.environment import DATA_DIRECTORY, brainscore, needs_brainscore, needs_data
from tests.support.reference_gratings import create_property_assembly, expand_histogram

PROPERTY_NAMES = ["circular_variance", "modulation_ratio", "grating_summation_field"]


def compute_reference_similarity(values, property_name):
    histogram = load_published_histograms()[property_name]
    model_assembly = create_property_assembly(values, property_name, histogram.edges)
    macaque_assembly = create_property_assembly(expand_histogram(histogram), property_name, histogram.edges)
    np.random.seed(0)
    metric = brainscore.load_metric("ks_similarity", property_name=property_name)
    return float(metric(model_assembly, macaque_assembly))


@needs_brainscore
@pytest.mark.parametrize("name", PROPERTY_NAMES)
def test_similarity_matches_brainscore(name):
    histogram = load_published_histograms()[name]
    values = np.random.default_rng(0).choice(expand_histogram(histogram), 200) * 0.6 + 0.4 * histogram.edges[0]
    actual = average_similarities(
        histogram.sample_similarities(histogram.count_values(values), np.random.default_rng(0))
    )
    assert actual == pytest.approx(compute_reference_similarity(values, name), abs=0.01)
    assert actual < 0.9


@needs_brainscore
@pytest.mark.parametrize("name", PROPERTY_NAMES)
def test_ceiling_matches_brainscore(name):
    histogram = load_published_histograms()[name]
    reference = compute_reference_similarity(expand_histogram(histogram), name)
    assert histogram.compute_ceiling() == pytest.approx(reference, abs=0.01)


def test_every_published_property_has_a_benchmark():
    scored_names = set()
    for benchmark in load_catalogue().values():
        scored_names.update(benchmark.settings.get("properties", ()))
    assert scored_names == load_published_histograms().keys()


@needs_data
def test_bin_counts_match_the_published_data():
    published = json.loads((DATA_DIRECTORY / "v1-tuning/published_histograms.json").read_text())
    normalized_text = json.dumps(published)
    for histogram in load_published_histograms().values():
        assert json.dumps(histogram.counts) in normalized_text
