"""The robustness metrics match their published definitions."""

from types import SimpleNamespace

import numpy as np
import pytest

import striate
from striate.benchmarks.robustness.corruptions.constants import (
    ALEXNET_CLEAN_ERROR,
    ALEXNET_ERRORS,
    CORRUPTIONS,
    EXTRA_CORRUPTIONS,
    SEVERITIES,
    STANDARD_CORRUPTIONS,
)
from striate.benchmarks.robustness.datasets import CLEAN, DATASETS, select_variants
from striate.benchmarks.robustness.metrics import summarize_robustness
from tests.support.corrupted_images import score_regenerated
from tests.support.models import create_colour_reader

IMAGE_COUNT = 400


@pytest.fixture(scope="module")
def run():
    """The measurement of random outcomes on all variants, with independently computed error rates."""
    variants = [CLEAN, *select_variants(None, None)]
    generator = np.random.default_rng(0)
    correct = generator.random((IMAGE_COUNT, 96)) < np.r_[0.9, generator.uniform(0.1, 0.8, 95)]
    errors = {}
    for corruption in CORRUPTIONS:
        columns = [variants.index((corruption, severity)) for severity in SEVERITIES]
        errors[corruption] = 1 - correct[:, columns].mean()
    measurement = summarize_robustness(correct, variants, DATASETS["ImageNet"])
    return SimpleNamespace(
        score=measurement.score, details=measurement.details, errors=errors, clean_error=1 - correct[:, 0].mean()
    )


def test_score_is_the_mean_accuracy_over_the_standard_corruptions(run):
    assert run.score == pytest.approx(1 - np.mean([run.errors[name] for name in STANDARD_CORRUPTIONS]))


@pytest.mark.parametrize(("key", "corruptions"), [("mce", STANDARD_CORRUPTIONS), ("extra_mce", EXTRA_CORRUPTIONS)])
def test_mce_is_normalized_by_alexnet(run, key, corruptions):
    expected = np.mean([run.errors[name] / ALEXNET_ERRORS[name] for name in corruptions])
    assert run.details[key] == pytest.approx(expected)


def test_relative_mce_subtracts_the_clean_errors(run):
    ratios = [
        (run.errors[name] - run.clean_error) / (ALEXNET_ERRORS[name] - ALEXNET_CLEAN_ERROR)
        for name in STANDARD_CORRUPTIONS
    ]
    assert run.details["relative_mce"] == pytest.approx(np.mean(ratios))


def test_relative_drop_is_a_fraction_of_the_clean_accuracy(run):
    expected = (run.errors["fog"] - run.clean_error) / (1 - run.clean_error)
    assert run.details["relative_drop"]["fog"] == pytest.approx(expected)


def test_family_accuracy_is_the_mean_over_its_corruptions(run):
    expected = 1 - np.mean([run.errors[name] for name in ("snow", "frost", "fog", "brightness")])
    assert run.details["families"]["weather"] == pytest.approx(expected)


def test_bootstrap_interval_matches_the_binomial_one(run):
    lower, upper = run.details["intervals"]["clean_accuracy"]
    standard_error = np.sqrt(run.clean_error * (1 - run.clean_error) / IMAGE_COUNT)
    assert upper - lower == pytest.approx(2 * 1.96 * standard_error, rel=0.15)


def test_subset_is_labelled_and_has_no_mce(clean_directory):
    result = score_regenerated(create_colour_reader(), clean_directory)
    assert result.details["mce"] is None
    assert "subset: 24 of 50,000 images; 2 corruptions" in repr(result)
    assert "subset" in result.to_pandas().benchmark[0]
    assert "subset" in striate.cite(result).table
