"""Scores are cited in papers. If a change moves one, raise the benchmark's version and add a pin; never edit a pin."""

import numpy as np
import pytest
import torch

import striate
from striate.benchmarks.catalogue import load_catalogue
from striate.benchmarks.digits import experiment as digits
from striate.benchmarks.robustness.corruptions.batch import ImageBatch
from striate.benchmarks.robustness.corruptions.constants import CORRUPTIONS, SEVERITIES
from striate.benchmarks.robustness.corruptions.transforms import apply_release_compression, corrupt_batch
from striate.model_zoo.utils.storage import read_json
from tests.support.environment import REPOSITORY, needs_cue_conflict, needs_data
from tests.support.models import create_colour_reader, create_imagenet_classifier
from tests.support.synthetic_data import make_textures, make_tinted_images, save_images

PINS = read_json(REPOSITORY / "tests/pinned_scores.json")
# The scores on the large data sets are tested in tests/benchmarks/datasets, on simulated downloads.
UNPINNED_FAMILIES = ("recordings", "things", "algonauts")
BUILT_IN_BENCHMARKS = [
    benchmark for benchmark in load_catalogue().values() if benchmark.family not in UNPINNED_FAMILIES
]
# By benchmark id or else by family.
MODELS_AND_OPTIONS = {
    "neural": ("cnn2_divnorm_cifar10", {"layer": "block1.pool", "field_of_view": 4}),
    "tuning": ("cnn2_divnorm_cifar10", {"layer": "block2.pool", "field_of_view": 2}),
    "physiology": ("cnn2_divnorm_cifar10", {"layer": "block1.pool", "field_of_view": 4}),
    "marques": ("cnn2_divnorm_cifar10", {"layer": "block1.pool", "field_of_view": 4}),
    "behavior": (create_imagenet_classifier(), {"allow_chance": True}),
    "CIFAR-10H": ("cnn2_divnorm_cifar10", {}),
    "filters-orientation": ("complexcell_conv", {}),
    "filters-color": ("cnn2_divnorm_cifar10", {}),
    "MNIST-top1": ("complexcell_mnist", {}),
    "digits": ("complexcell_mnist_movies", {}),
}
# The image size in pixels, and the number of classes.
RELEASE_SHAPES = {
    "ImageNet-C": (224, 1000),
    "ImageNet-C-299": (299, 1000),
    "CIFAR-10-C": (32, 10),
    "CIFAR-100-C": (32, 100),
}


def compute_corruption_magnitudes(benchmark):
    """Return each corruption's mean absolute pixel change, since the score itself depends on the user's images."""
    size = {"ImageNet": 224, "TinyImageNet": 64}.get(benchmark.settings["data"], 32)
    batch = ImageBatch(torch.from_numpy(make_textures(2, size)), torch.device("cpu"))
    versions = (apply_release_compression(corrupt_batch(batch, name, 3, size), size) for name in CORRUPTIONS)
    return [(pixels.float() - batch.pixels).abs().mean().item() / 25.5 for pixels in versions]


def score_synthetic_release(benchmark, directory):
    """Return the score and mCE on a release with one corruption, where one image in three is classified correctly."""
    size, class_count = RELEASE_SHAPES[benchmark.id]
    images = np.concatenate([make_tinted_images(colour, 1, size) for colour in range(3)])
    if size == 32:
        np.save(directory / "fog.npy", np.tile(images, (5, 1, 1, 1)))
        np.save(directory / "labels.npy", [0, class_count - 1, class_count - 1])
    else:
        for severity in SEVERITIES:
            save_images(images, directory / f"fog/{severity}/n01440764")
    result = striate.score(create_colour_reader(size, (0, 1, 2), class_count), benchmark.id, images=directory)
    return [result.score, result.details["mce"]]


def compute_pinned_values(benchmark, directory, monkeypatch):
    if benchmark.family == "robustness":
        if benchmark.settings["regenerated"]:
            return compute_corruption_magnitudes(benchmark)
        return score_synthetic_release(benchmark, directory)
    if benchmark.id == "ImageNet-top1":
        save_images(np.concatenate([make_tinted_images(colour, 1, 40) for colour in range(3)]), directory / "n01440764")
        return [striate.score(create_colour_reader(32, (0, 1, 2), 1000), benchmark.id, images=directory).score]
    model, options = MODELS_AND_OPTIONS.get(benchmark.id) or MODELS_AND_OPTIONS[benchmark.family]
    if benchmark.id == "MNIST-low-data":  # only the smallest training set: the full curve takes minutes
        monkeypatch.setattr(digits, "TRAINING_SET_SIZES", digits.TRAINING_SET_SIZES[:1])
        return striate.score(model, benchmark.id).details["curves"]["fine_tuning"]["model"]["accuracy"]
    result = striate.score(model, benchmark.id, **options)
    return [result.score, result.raw, result.ceiling or 0]


def assert_matches_pin(benchmark, values):
    key = f"{benchmark.id} v{benchmark.version}"
    actual = [round(value, 5) for value in values]
    assert key in PINS, f'Add to pinned_scores.json: "{key}": {actual}'
    # Accuracies and histograms count images and units, and rounding on another processor may change a few of those.
    tolerance = 1e-4 if benchmark.family in ("neural", "filters") else 2e-3
    assert actual == pytest.approx(PINS[key], abs=tolerance), key


def make_test_case(benchmark):
    marks = [needs_data] if benchmark.files or benchmark.settings.get("regenerated") else []
    if "low-data" in benchmark.id:
        marks.append(pytest.mark.slow)
    return pytest.param(benchmark, id=benchmark.id, marks=marks)


@pytest.mark.parametrize(
    "benchmark", [make_test_case(benchmark) for benchmark in BUILT_IN_BENCHMARKS if not benchmark.is_leaderboard_column]
)
def test_scores_match_pinned_values(benchmark, tmp_path, monkeypatch):
    assert_matches_pin(benchmark, compute_pinned_values(benchmark, tmp_path, monkeypatch))


@pytest.mark.parametrize(
    "id_substring",
    [
        "Marques2020",
        pytest.param("edge", marks=needs_data),
        pytest.param("silhouette", marks=needs_data),
        pytest.param("cueconflict", marks=needs_cue_conflict),
    ],
)
def test_leaderboard_scores_match_pinned_values(id_substring):
    benchmarks = [
        benchmark
        for benchmark in BUILT_IN_BENCHMARKS
        if benchmark.is_leaderboard_column and id_substring in benchmark.id
    ]
    model, options = MODELS_AND_OPTIONS[benchmarks[0].family]
    for benchmark, result in zip(benchmarks, striate.score(model, benchmarks, **options), strict=True):
        assert_matches_pin(benchmark, [result.score, result.raw, result.ceiling or 0])
