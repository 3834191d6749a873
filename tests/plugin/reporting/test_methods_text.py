"""The methods paragraph and the row labels describe each result correctly."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import striate
from striate.benchmarks.metrics.ceilings import compute_explained_variance
from striate.model_zoo.datasets.classes import CIFAR_10_CLASSES
from tests.support.environment import needs_data
from tests.support.models import create_tiny_model
from tests.support.reporting import (
    BENCHMARK,
    COMPLEX_CELL_MODEL,
    DIVNORM_MODEL,
    IMAGES,
    RELU_MODEL,
    TRIALS,
    get_methods_text,
    list_row_labels,
)
from tests.support.synthetic_data import make_textures, save_images, simulate_trials


@pytest.fixture
def binned_options(recording_options):
    np.save(recording_options["responses"], np.stack([TRIALS, TRIALS[::-1]], axis=-1))
    return recording_options | {"axes": "stimuli,units,repeats,time", "bins": (50, 50)}


def test_region_and_species_come_from_the_result(recording_options):
    monkey_result = striate.score(COMPLEX_CELL_MODEL, **recording_options)
    human_result = striate.score(COMPLEX_CELL_MODEL, **recording_options | {"region": "IT", "species": "human"})
    assert monkey_result.id != human_result.id
    assert "6 recorded V4 units" in get_methods_text(monkey_result.id)
    assert "6 human IT units" in get_methods_text(human_result.id)
    assert "V4" not in get_methods_text(human_result)


def test_each_window_has_its_own_label_and_methods(binned_options):
    for window in ((50, 100), (100, 150)):
        striate.score("pixels", **binned_options, window=window)
    assert list_row_labels("pixels") == ["rates.V4-pls, window 100 to 150 ms", "rates.V4-pls, window 50 to 100 ms"]
    assert "taken from 50 to 100 ms" in get_methods_text("pixels")
    assert "taken from 100 to 150 ms" in get_methods_text("pixels")


def test_added_benchmark_states_its_window_and_groups(binned_options):
    striate.add_benchmark("Lab.V4-pls", **binned_options, window=(50, 150), groups=np.arange(40) // 2)
    methods = get_methods_text(striate.score("pixels", "Lab.V4-pls"))
    assert "taken from 50 to 150 ms" in methods
    assert "stayed in one fold (20 groups)" in methods


def test_every_differing_option_changes_the_label(recording_options, tmp_path):
    (tmp_path / "other").mkdir()
    np.save(tmp_path / "other/rates.npy", TRIALS[::-1])
    overrides = [{}, {"degrees": 3}, {"offset": (1, 0)}, {"responses": tmp_path / "other/rates.npy"}]
    overrides.append({"field_of_view": 6})
    overrides += [{"responses": simulate_trials(IMAGES, seed=seed)} for seed in range(2)]
    for override in overrides:
        striate.score("pixels", **recording_options | override)
    assert len(set(list_row_labels("pixels"))) == 7


def test_each_corruption_has_its_own_label_and_methods(tmp_path):
    for seed, class_name in enumerate(CIFAR_10_CLASSES):
        save_images(make_textures(1, seed=seed), tmp_path / class_name)
    for corruption in ("fog", "contrast"):
        striate.score(RELU_MODEL, "CIFAR-10-C-regenerated", images=tmp_path, corruptions=corruption, severities=1)
    assert [label.rpartition(", ")[2] for label in list_row_labels(RELU_MODEL)] == ["contrast", "fog"]
    assert "under fog at" in get_methods_text(RELU_MODEL)
    assert "under contrast at" in get_methods_text(RELU_MODEL)


@pytest.mark.parametrize("seed", range(6))
def test_pure_noise_is_not_normalized_by_a_ceiling(recording_options, seed):
    generator = np.random.default_rng(seed)
    independent_noise = generator.normal(size=(40, 12, 4))
    shared_noise = seed % 2 * generator.normal(size=(40, 1, 4))
    options = recording_options | {"responses": independent_noise + shared_noise, "axes": "stimuli,units,repeats"}
    result = striate.score(create_tiny_model(), layer="1", **options)
    assert (result.score, result.ceiling) == (result.raw, None)
    assert "not clearly above zero" in get_methods_text(result)


@given(st.floats(-1, 1), st.floats(0.05, 1))
def test_explained_variance_keeps_the_sign_of_the_correlation(raw, ceiling):
    assert compute_explained_variance(raw, ceiling) == pytest.approx(np.sign(raw) * raw**2 / ceiling)


@needs_data
def test_single_stage_model_has_no_shared_images_caveat():
    for result in striate.score(COMPLEX_CELL_MODEL)[:3]:
        assert "chosen on the same images" not in get_methods_text(result)


@needs_data
def test_methods_state_shared_images_cropping_and_resampling():
    v1_text, v4_text, it_text = map(get_methods_text, striate.score("complexcell_conv")[:3])
    assert ["chosen on the same images" in text for text in (v1_text, v4_text, it_text)] == [True, False, True]
    assert "stimuli were cropped" in v4_text
    assert "resample the test stimuli and the units" in v4_text
    assert "resample the stimuli, and treat the subjects as sampled too" in it_text


def test_only_a_model_without_reference_gets_a_placeholder():
    assert "tiny0 (CITATION NEEDED)" in get_methods_text(striate.score(create_tiny_model(), BENCHMARK, "1"))
    assert "CITATION NEEDED" not in get_methods_text(striate.score(COMPLEX_CELL_MODEL, BENCHMARK))


def test_compare_report_and_cite_agree_on_the_difference(stored_results, cli, tmp_path):
    models = DIVNORM_MODEL, RELU_MODEL
    comparison_path = tmp_path / "comparison.json"
    comparison_path.write_text(cli("compare", *models, BENCHMARK, "--json"))
    (record,) = json.loads(comparison_path.read_text())
    difference = f"{record['difference']:.3f}"
    page = striate.report(*models, output=tmp_path / "report.html").read_text()
    assert re.search(rf">{DIVNORM_MODEL}</td><td>{RELU_MODEL}</td><td[^>]*>{difference}<", page)
    sentence = f"{DIVNORM_MODEL} minus that of {RELU_MODEL} was {difference} (95% CI {record['interval'][0]:.3f}"
    assert sentence in get_methods_text(*models, compare=True)
    assert sentence in get_methods_text(comparison_path)
    assert "minus that of" not in get_methods_text(*models)
