"""The flagships' design search, its disclosure in results, and their export."""

import itertools
import json
import zipfile

import numpy as np
import pytest
import torchvision

import striate
from scripts import flagships, image_split, select_v1_cells
from striate.benchmarks.catalogue import load_catalogue
from striate.benchmarks.tuning.distributions import load_published_histograms
from striate.benchmarks.tuning.marques.family import MARQUES_BENCHMARKS, MARQUES_HISTOGRAM_FILE
from striate.model_zoo.architectures.retrofit import FrontEndConfig, Retrofit
from striate.scoring.layer_resolution import resolve_layer
from striate.scoring.model_handle import ModelHandle
from striate.scoring.provenance import build_request_record
from tests.support.environment import load_model_or_skip, needs_data, needs_opencv
from tests.support.models import create_tiny_model


@needs_data
def test_search_excludes_confirmation_images_and_near_duplicates():
    search_splits = image_split.build_search_benchmark().load_data().splits
    search_indices = np.unique([np.concatenate(split) for split in search_splits])
    (confirmation_split,) = image_split.build_confirmation_benchmark().load_data().splits
    image_loaders = load_catalogue()["CoenCagli2015.V1-pls"].load_data().stimuli.image_loaders
    correlations = np.corrcoef([np.asarray(load_image()).ravel() for load_image in image_loaders])
    assert correlations[np.ix_(search_indices, confirmation_split.test)].max() < 0.9
    assert len(search_indices) + len(confirmation_split.test) == 270


def test_paired_interval_matches_standard_error_of_differences():
    rng = np.random.default_rng(1)
    baseline = rng.normal(5, 10, 2000)
    noise = rng.normal(0, 1, 2000)
    actual = flagships.compare_paired_means(np.subtract, baseline + 0.3 + noise, baseline)["interval"]
    expected = 0.3 + noise.mean() + np.array([-1.96, 1.96]) / 2000**0.5
    assert actual == pytest.approx(expected, abs=0.006)


def test_cell_selection_matches_published_histogram():
    published_counts = load_published_histograms(MARQUES_HISTOGRAM_FILE)["modulation_ratio"].counts
    group_histograms = np.random.default_rng(0).multinomial(9, [0.1] * 10 + [0], 500)
    selected_groups = select_v1_cells.select_groups({"modulation_ratio": group_histograms}, np.ones((500, 4)))
    assert len(set(selected_groups)) == select_v1_cells.SELECTED_GROUP_COUNT
    actual = group_histograms[selected_groups].sum(0)[:-1] / group_histograms[selected_groups].sum()
    expected = np.divide(published_counts, sum(published_counts))
    assert np.abs(np.cumsum(actual - expected)).max() < 0.03


def test_tuning_benchmarks_disclose_whether_they_were_held_out():
    model = create_tiny_model(degrees=8)
    model.module.striate_tuned_on = Retrofit(torchvision.models.resnet18(), FrontEndConfig(cells=[0])).striate_tuned_on
    handle = ModelHandle(model)
    fitted_properties = set(itertools.chain.from_iterable(select_v1_cells.FITTED_PROPERTIES.values()))
    for benchmark in MARQUES_BENCHMARKS:
        notes = build_request_record(handle, benchmark, resolve_layer(handle, benchmark, "1")).notes
        text = " ".join(note.text for note in notes)
        is_held_out = benchmark.settings["name"] not in fitted_properties
        assert "was tuned" in text
        assert ("held out" in text) == is_held_out == ("Schiller" in benchmark.id)


@needs_opencv
@pytest.mark.slow
def test_export_commits_only_v1(tmp_path):
    load_model_or_skip("resnet50_cortex")
    submission = striate.export("resnet50_cortex", tmp_path / "model.zip")
    assert "commits only V1 to front_end.v1" in " ".join(submission.checks)
    assert "same activations" in submission.checks[-1]
    assert "cannot do" not in " ".join(submission.notes)
    assert submission.path.stat().st_size < 4e6
    with zipfile.ZipFile(submission.path) as archive:
        (settings_name,) = [name for name in archive.namelist() if name.endswith("plugin.json")]
        settings = json.loads(archive.read(settings_name))
    assert len(settings["source"]["arguments"]["base"].partition("@")[2]) == 40
    assert "was tuned on the published distributions" in settings["description"]
