"""Running, resuming and comparing robustness benchmarks."""

import json
import shutil
from unittest import mock

import pytest
import torch
from scipy import stats

import striate
from striate.benchmarks.robustness import experiment
from striate.model_zoo.datasets.classes import CIFAR_10_CLASSES
from tests.support.corrupted_images import QUICK_OPTIONS, score_regenerated
from tests.support.environment import DATA_DIRECTORY, needs_data
from tests.support.models import create_colour_reader

VARIANT_COUNT = 4
IMAGE_COUNT = 24


@pytest.fixture
def seed_groups():
    """Two architectures with three seeds each."""
    return [[create_colour_reader(patch_size=patch, bias=bias) for bias in (0, 0.05, 0.1)] for patch in (1, 8)]


def test_interrupted_run_resumes_with_another_batch_size(clean_directory, cache, monkeypatch):
    model = create_colour_reader(patch_size=1)
    expected = score_regenerated(model, clean_directory).details["accuracy"]
    shutil.rmtree(cache)
    corrupt = experiment.corrupt_batch
    batch_sizes = []

    def corrupt_or_interrupt(batch, *arguments):
        batch_sizes.append(len(batch))
        if len(batch_sizes) == 10:  # in the third batch, after 10 images are complete
            raise KeyboardInterrupt
        return corrupt(batch, *arguments)

    monkeypatch.setattr(experiment, "corrupt_batch", corrupt_or_interrupt)
    monkeypatch.setitem(experiment.BATCH_SIZES, 224, 5)
    with pytest.raises(KeyboardInterrupt):
        score_regenerated(model, clean_directory)
    assert score_regenerated(model, clean_directory).details["accuracy"] == expected
    assert sum(batch_sizes[10:]) == VARIANT_COUNT * (IMAGE_COUNT - 10)


def test_out_of_memory_error_in_a_corruption_halves_the_batch(clean_directory, monkeypatch, cache):
    model = create_colour_reader(patch_size=1)
    expected = score_regenerated(model, clean_directory).details["accuracy"]
    shutil.rmtree(cache)
    corrupt = experiment.corrupt_batch
    batch_sizes = []

    def corrupt_in_limited_memory(batch, *arguments):
        batch_sizes.append(len(batch))
        if len(batch_sizes) > VARIANT_COUNT + 1 and len(batch) > 3:  # from the middle of the second batch
            raise torch.OutOfMemoryError
        return corrupt(batch, *arguments)

    monkeypatch.setattr(experiment, "corrupt_batch", corrupt_in_limited_memory)
    monkeypatch.setitem(experiment.BATCH_SIZES, 224, 6)
    assert score_regenerated(model, clean_directory).details["accuracy"] == expected
    assert sum(batch_sizes[VARIANT_COUNT + 2 :]) == VARIANT_COUNT * (IMAGE_COUNT - 6)


def test_compared_models_share_the_corrupted_images(seed_groups, clean_directory):
    with mock.patch.object(experiment, "corrupt_batch", wraps=experiment.corrupt_batch) as spy:
        striate.compare(*seed_groups, "ImageNet-C-regenerated", images=clean_directory, **QUICK_OPTIONS)
    assert sum(len(call.args[0]) for call in spy.call_args_list) == VARIANT_COUNT * IMAGE_COUNT


def test_seed_t_test_matches_scipy(seed_groups, clean_directory):
    (comparison,) = striate.compare(*seed_groups, "ImageNet-C-regenerated", images=clean_directory, **QUICK_OPTIONS)
    drops_by_group = []
    for models in seed_groups:
        results = [score_regenerated(model, clean_directory) for model in models]
        drops_by_group.append([1 - result.details["accuracy"]["gaussian_noise"]["5"] for result in results])
    actual = comparison.by_corruption[1]
    assert (actual["corruption"], actual["severity"]) == ("gaussian_noise", 5)
    assert actual["p_value"] == pytest.approx(stats.ttest_ind(*drops_by_group).pvalue)
    assert actual["p_holm"] > actual["p_value"]


def test_figures_of_a_subset_are_labelled(seed_groups, clean_directory, tmp_path):
    for kind in ("drop", "corruptions"):
        path = tmp_path / f"{kind}.pdf"
        figure = striate.plot(kind, *seed_groups, output=path, images=clean_directory, **QUICK_OPTIONS)
        assert "subset" in figure.get_suptitle()
        assert path.read_bytes().startswith(b"%PDF")


def test_drop_figure_shows_seeds_and_adjusted_tests(seed_groups, clean_directory):
    options = {"images": clean_directory, **QUICK_OPTIONS}
    figure = striate.plot("drop", dict(zip(("A", "B"), seed_groups, strict=True)), **options)
    drop_panel, test_panel = figure.axes
    results = [score_regenerated(model, clean_directory) for models in seed_groups for model in models]
    for line, result in zip(drop_panel.lines, results, strict=True):
        assert line.get_xdata() == pytest.approx([100 * drop for drop in result.details["relative_drop"].values()])
    (difference,) = striate.compare(*seed_groups, "ImageNet-C-regenerated", **options)
    # The tests are ordered by corruption, and then by the two severities.
    expected = [[index % 2, index // 2] for index, test in enumerate(difference.by_corruption) if test["p_holm"] < 0.05]
    significant_marks, other_marks = (line.get_xydata().tolist() for line in test_panel.lines)
    assert significant_marks == expected
    assert len(significant_marks) + len(other_marks) == VARIANT_COUNT
    assert [text.get_text() for text in figure.legends[0].get_texts()][:2] == ["A (3 seeds)", "B (3 seeds)"]


@pytest.mark.parametrize("options", [{}, {"limit": 10}])
def test_missing_images_error_names_the_option(options):
    with pytest.raises(striate.StriateError, match="CIFAR-10-C-regenerated needs `images`"):
        striate.score("cnn2_relu_cifar10", "CIFAR-10-C-regenerated", **options)


@needs_data
@pytest.mark.parametrize("name", ["cnn2_relu_cifar10", "cnn2_divnorm_cifar10"])
@pytest.mark.slow
def test_clean_cifar_accuracy_matches_the_model_card(name, cli):
    options = ["--images", DATA_DIRECTORY / "cifar10-test.zip", "--corruptions", "fog", "--severities", "5", "--json"]
    (record,) = json.loads(cli("score", name, "CIFAR-10-C-regenerated", *options))
    card = next(card for card in json.loads(cli("list", "models", "--json")) if card["id"] == name)
    assert record["details"]["clean_accuracy"] == pytest.approx(card["accuracy"], abs=3e-4)
    assert 1 / len(CIFAR_10_CLASSES) < record["score"] < card["accuracy"] - 0.05
