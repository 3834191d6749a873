"""Agreement between an accelerator and the CPU, for every family and feature. No test needs a network.

`make test-gpu` runs these on the machine's CUDA or MPS device, and fails if there is none. Without one, they run on a
simulated device, which checks only where each tensor is placed. STRIATE_TEST_DEVICE=mps selects the simulated type.
"""

import contextlib
import copy
import gzip
import os
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
import torchvision
import xarray as xr
from PIL import Image
from torch import nn

import striate
from striate.benchmarks.activations import batch_sizes, buffers
from striate.benchmarks.catalogue import find_benchmark
from striate.benchmarks.robustness.corruptions.constants import CORRUPTIONS
from striate.model_zoo import layers
from striate.model_zoo.checkpoint import load_checkpoint
from striate.model_zoo.datasets.classes import CIFAR_10_CLASSES, load_imagenet_synsets
from striate.model_zoo.training.loop import run_recipe
from striate.model_zoo.training.recipe import load_recipe
from striate.model_zoo.utils.devices import select_device, use_full_precision
from tests.support.dataset_layouts import write_algonauts, write_things_fmri
from tests.support.environment import needs_data
from tests.support.models import create_tiny_model
from tests.support.normalized_cells import create_normalized_model
from tests.support.simulated_device import simulate_device
from tests.support.synthetic_data import make_textures, make_tinted_images, save_images, simulate_trials
from tests.support.training_data import interrupt_second_epoch, save_brightness_classes

IS_SIMULATED = select_device(None).type == "cpu"
DEVICE = os.environ.get("STRIATE_TEST_DEVICE", "cuda") if IS_SIMULATED else select_device(None).type
HAS_CUDA = torch.cuda.is_available()
MODEL = "cnn2_divnorm_cifar10"
IMAGES = make_textures(60)
RECORDING_OPTIONS = {"images": IMAGES, "region": "V4", "degrees": 4, "axes": "stimuli,units,repeats"}


def use_device():
    return simulate_device(DEVICE) if IS_SIMULATED else contextlib.nullcontext()


@pytest.fixture
def device():
    with use_device():
        yield DEVICE


@pytest.fixture
def run_on_both_devices(monkeypatch, cache):
    """Return a function that returns `function(device=...)` for the CPU and the device, each with its own cache."""

    def run(function):
        monkeypatch.setenv("STRIATE_CACHE", str(cache / "expected"))
        expected = function(device="cpu")
        monkeypatch.setenv("STRIATE_CACHE", str(cache / "actual"))
        with use_device() as simulation:
            actual = function(device=DEVICE)
        assert simulation is None or simulation.calls, "Nothing ran on the device."
        return expected, actual

    return run


@pytest.fixture
def check_score(run_on_both_devices):
    """Return a function that asserts that `striate.score` gives the CPU's raw value and interval on the device."""

    def check(*arguments, tolerance=1e-3, **options):
        expected, actual = run_on_both_devices(partial(striate.score, *arguments, **options))
        assert expected.raw != 0
        assert actual.raw == pytest.approx(expected.raw, abs=tolerance)
        assert actual.interval == pytest.approx(expected.interval, abs=5 * tolerance)

    return check


@pytest.fixture(scope="module")
def recording():
    return striate.recordings(simulate_trials(IMAGES), **RECORDING_OPTIONS)


@pytest.fixture
def images(tmp_path):
    for seed, name in enumerate(CIFAR_10_CLASSES):
        save_images(make_textures(4, seed=seed), tmp_path / "images" / name)
    return tmp_path / "images"


def create_tint_classifier(class_count):
    """Return a model whose outputs 0 to 2 are the mean red, green and blue, and whose other outputs are 0."""
    head = nn.Linear(3, class_count, bias=False)
    head.weight.data = torch.eye(class_count, 3)
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)
    return striate.Model(network, striate.Preprocessing(32, (0.0,) * 3, (1.0,) * 3), 4)


@pytest.mark.parametrize("metric", ["pls", "ridge", "ridgecv", "rdm", "cka", "spatial"])
def test_neural_score_matches_cpu(metric, check_score, recording):
    check_score(create_tiny_model(), recording, "1", metric=metric)


@pytest.mark.parametrize("metric", ["pls", "ridge", "ridgecv", "rdm", "cka"])
def test_score_of_wide_layer_matches_cpu(metric, check_score):
    check_score(MODEL, "simulated.V1-pls", metric=metric)


@pytest.mark.parametrize("metric", ["pls", "ridge", "ridgecv"])
def test_score_with_fewer_features_than_images_matches_cpu(metric, check_score, recording):
    model = create_tiny_model()
    model.module[3] = nn.AvgPool2d(4)  # 32 features
    model.module[5] = nn.Linear(32, 10)
    check_score(model, recording, "3", metric=metric)


@pytest.mark.parametrize("host_bytes", [2**30, 0], ids=["host memory", "disk"])
def test_score_of_activations_outside_device_matches_cpu(host_bytes, check_score, recording, monkeypatch):
    monkeypatch.setattr(buffers, "DEVICE_MEMORY_FRACTION", 0)
    monkeypatch.setattr(buffers, "MAX_MEMORY_BYTES", host_bytes)
    monkeypatch.setattr(batch_sizes, "MAX_BATCH_SIZE", 8)
    check_score(create_tiny_model(), recording, "1", metric="ridge")


@pytest.mark.parametrize(
    ("name", "write_dataset"),
    [
        ("Hebart2023_fmri.IT-ridgecv", write_things_fmri),
        ("Algonauts2023.all-ridgecv", lambda path: write_algonauts(path / "train", path / "test")),
    ],
)
def test_train_test_score_matches_cpu(name, write_dataset, check_score, tmp_path):
    write_dataset(tmp_path)
    check_score(create_tiny_model(degrees=8), name, "3", dataset=tmp_path)


@pytest.mark.parametrize("metric", ["pls", "rdm"])
def test_comparison_matches_cpu(metric, run_on_both_devices, recording):
    models = create_tiny_model(0), create_tiny_model(1)
    compare = partial(striate.compare, *models, recording, layer_a="1", layer_b="3", metric=metric)
    (expected,), (actual,) = run_on_both_devices(compare)
    assert actual.difference == pytest.approx(expected.difference, abs=1e-3)
    assert actual.interval == pytest.approx(expected.interval, abs=5e-3)


def test_variance_partition_matches_cpu(run_on_both_devices, recording):
    models = create_tiny_model(0), create_tiny_model(1)
    partition = partial(striate.compare, *models, recording, layer_a="1", layer_b="3", unique=True)
    expected, actual = run_on_both_devices(partition)
    pd.testing.assert_frame_equal(
        actual.to_pandas().select_dtypes("number"), expected.to_pandas().select_dtypes("number"), atol=5e-3
    )


@needs_data
def test_layer_search_matches_cpu(run_on_both_devices):
    model = create_tiny_model(degrees=8)
    model.module[0] = nn.Conv2d(3, 32, 3, padding=1)  # wide enough to be sketched
    model.module[2] = nn.Conv2d(32, 8, 4, 4)
    expected, actual = run_on_both_devices(partial(striate.map, model))
    for region in ("V1", "V4", "IT"):
        assert actual.regions[region].scores == pytest.approx(expected.regions[region].scores, abs=1e-3)


@pytest.mark.parametrize("readout", ["spatial", "pls", "ridgecv"])
def test_encoding_model_matches_cpu(readout, run_on_both_devices, recording, tmp_path):
    def fit_and_predict(device):
        model = create_tiny_model()
        path = tmp_path / f"{device}.safetensors"
        striate.fit_encoding_model(model, recording, "1", readout, folds=3, output=path, device=device)
        return striate.load_encoding_model(path, model).predict(make_textures(9, seed=1), device=device)

    expected, actual = run_on_both_devices(fit_and_predict)
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize(
    "name",
    [
        "Marques2020_Ringach2002-circular_variance",
        "Ringach2002.V1-tuning",
        "filters-color",
    ],
)
def test_tuning_score_matches_cpu(name, check_score):
    check_score(MODEL, name, tolerance=0.01)


def test_physiology_matches_cpu(run_on_both_devices):
    expected, actual = run_on_both_devices(partial(striate.measure_tuning, create_normalized_model(0.2), "1"))
    indices = ["c50", "saturation_index", "cross_orientation_index", "parallel_suppression"]
    xr.testing.assert_allclose(actual[indices], expected[indices], atol=0.01)


def test_error_consistency_matches_cpu(check_score, tmp_path):
    colours = np.array(["red", "green", "blue"])
    truths = np.arange(30) % 3
    tints = np.where(np.arange(30) < 20, truths, (truths + 1) % 3)
    names = save_images(np.concatenate([make_tinted_images(tint, 1, 16) for tint in tints]), tmp_path)
    answers = np.where(np.random.default_rng(0).random((3, 30)) < 0.7, tints, truths)
    columns = {"image": names * 3, "answer": colours[answers].ravel(), "truth": np.tile(colours[truths], 3)}
    trials = pd.DataFrame({"subject": np.repeat(["s1", "s2", "s3"], 30), **columns})
    options = {"images": tmp_path, "degrees": 4, "classes": list(colours), "allow_chance": True}
    check_score(create_tint_classifier(3), trials=trials, **options)


def test_imagenet_accuracy_matches_cpu(check_score, tmp_path):
    for synset, tint in zip(load_imagenet_synsets(), (0, 1, 1), strict=False):
        save_images(make_tinted_images(tint, 10, 16), tmp_path / synset)
    check_score(create_tint_classifier(1000), "ImageNet-top1", images=tmp_path)


@pytest.mark.parametrize(
    ("name", "layer"), [("MNIST-top1", None), ("MNIST-100", "3"), ("MNIST-low-data-probe", "3")], ids=str
)
def test_digit_score_matches_cpu(name, layer, check_score, tmp_path):
    labels = np.arange(200, dtype=np.uint8) % 10
    paths = []
    for seed, split in enumerate(("train", "test")):
        pixels = make_textures(10, 28)[labels] // 3 + make_textures(200, 28, seed + 1) // 2
        for kind, content in (("images", bytes(16) + pixels[..., 0].tobytes()), ("labels", bytes(8) + bytes(labels))):
            paths.append(tmp_path / f"{split}-{kind}.gz")
            paths[-1].write_bytes(gzip.compress(content))
    benchmark = find_benchmark(name)
    benchmark = replace(benchmark, files=(), loader=partial(benchmark.loader, *paths))
    check_score(create_tiny_model(), benchmark, layer, tolerance=0.02)


@pytest.mark.parametrize("corruptions", ["contrast", pytest.param("all", marks=needs_data)])
def test_robustness_score_matches_cpu(corruptions, check_score, images):
    options = {"images": images, "corruptions": corruptions, "severities": "1,4", "allow_chance": True}
    check_score(MODEL, "CIFAR-10-C-regenerated", tolerance=0.01, **options)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=needs_data) if name == "frost" else name for name in CORRUPTIONS]
)
def test_corrupted_pixels_match_cpu(name, device):
    image = torch.from_numpy(make_textures(1, 224)).movedim(-1, 1)
    corrupt = striate.Corrupt(name, 3, jpeg=False)
    differences = (corrupt(image.to(device)).cpu().float() - corrupt(image).float()).abs()
    if name == "jpeg_compression":  # its arithmetic is exact
        assert not differences.any()
    assert (differences > 1).float().mean() < 0.001  # rounding may move a pixel across a threshold


def test_standardized_pixels_equal_those_on_cpu(device):
    pixels = torch.arange(256, dtype=torch.uint8).view(1, 16, 16, 1).expand(-1, -1, -1, 3)
    standardize = striate.Preprocessing().standardize
    tolerance = 1e-6 if device == "mps" else 0
    torch.testing.assert_close(standardize(pixels.to(device)).cpu(), standardize(pixels), rtol=0, atol=tolerance)


def test_activations_match_cpu(run_on_both_devices, images):
    expected, actual = run_on_both_devices(partial(striate.extract, MODEL, "block2.pool", images=images))
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_activations_of_many_batches_match_cpu(run_on_both_devices, tmp_path):
    """Every batch differs, so a buffer that is reused before its copy has finished changes the result."""
    save_images(make_textures(1500, 8), tmp_path)
    extract = partial(striate.extract, create_tiny_model(), "3", images=tmp_path)
    np.testing.assert_allclose(*run_on_both_devices(extract), atol=1e-4)


@pytest.mark.parametrize("job", ["score", "robustness"])
def test_score_after_out_of_memory_error_matches_cpu(job, check_score, recording, images):
    rejected_sizes = []

    def limit_batch_size(_layer, inputs):
        (maps,) = inputs
        if len(maps) > 12 and not maps.is_cpu:
            rejected_sizes.append(len(maps))
            if HAS_CUDA:
                maps.new_empty(2**44)  # the allocator's own error
            raise torch.OutOfMemoryError

    model = create_tiny_model()
    model.module[2].register_forward_pre_hook(limit_batch_size)
    if job == "score":
        check_score(model, recording, "3", metric="ridge")
    else:
        options = {"images": images, "corruptions": "contrast", "severities": "1", "allow_chance": True}
        check_score(model, "CIFAR-10-C-regenerated", **options)
    assert rejected_sizes


@pytest.mark.skipif(not HAS_CUDA, reason="needs a CUDA device")
def test_loading_a_model_keeps_the_pending_cuda_seed(python):
    code = f"import striate, torch; torch.manual_seed(42); striate.load_model('{MODEL}'); torch.cuda.init()"
    assert int(python(f"{code}; print(torch.cuda.initial_seed())")) == 42


def test_sharpening_matches_cpu(run_on_both_devices, images):
    expected, actual = run_on_both_devices(partial(striate.sharpening, MODEL, images))
    assert [row["change"] for row in actual] == pytest.approx([row["change"] for row in expected], abs=1e-3)


@pytest.mark.parametrize("shape", [(12, 64, 40, 40), (11, 32, 55, 55)], ids=str)
@pytest.mark.parametrize(
    "kind", [layers.DivisiveNorm2d, layers.RecurrentDivisiveNorm2d, layers.MillerNorm2d, layers.SurroundNorm2d]
)
def test_layer_and_gradients_match_float64(kind, shape, device):
    """Both shapes are large enough for the compiled kernels on CUDA, and they differ in their group size."""
    generator = torch.Generator().manual_seed(0)
    drive, output_gradient = torch.randn(2, *shape, generator=generator)
    layer = kind(shape[1])

    def compute_output_and_gradients(**options):
        placed_layer = copy.deepcopy(layer).to(**options)
        placed_drive = drive.to(**options, memory_format=torch.channels_last).requires_grad_()
        output = placed_layer(placed_drive)
        inputs = (placed_drive, *placed_layer.parameters())
        gradients = torch.autograd.grad(output, inputs, output_gradient.to(**options))
        return [tensor.detach().cpu().double() for tensor in (output, *gradients)]

    expected_tensors = compute_output_and_gradients(dtype=torch.float64)
    with use_full_precision():
        actual_tensors = compute_output_and_gradients(device=device)
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3 * expected.abs().max().item())


def test_network_trained_on_device_is_monitored_there(images, tmp_path, device):
    settings = {"epochs": 1, "batch_size": 8, "precision": "auto"}
    path = striate.train(MODEL, tmp_path / "net.safetensors", data=images, device=device, settings=settings)
    network = striate.load_model(path).to(device)
    assert network.striate_blueprint.metrics["precision"] in ("float32", "bfloat16")
    expected = striate.score(path, "simulated.V1-pls", "block1.pool", field_of_view=2, device="cpu").score
    scores = striate.Monitor(network, "simulated.V1-pls", "block1.pool", field_of_view=2)()
    assert scores["simulated.V1-pls"] == pytest.approx(expected, abs=1e-3)
    assert next(network.parameters()).device.type == device


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_resumed_training_matches_uninterrupted_run(optimizer, tmp_path, device):
    data_directory = save_brightness_classes(tmp_path / "images")
    settings = {"epochs": 3, "batch_size": 8, "learning_rate": 1e-4, "optimizer": optimizer, "flip": True}
    recipe = load_recipe(MODEL, settings | {"precision": "float32"})
    train = partial(run_recipe, recipe, source=data_directory, device=device)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        train(tmp_path / "expected")
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path / "actual", after_epoch=interrupt_second_epoch)
        train(tmp_path / "actual")
    expected_log, actual_log = (pd.read_json(tmp_path / f"{name}.jsonl", lines=True) for name in ("expected", "actual"))
    assert list(actual_log["loss"]) == pytest.approx(list(expected_log["loss"]), rel=1e-3)
    assert expected_log["loss"].is_monotonic_decreasing


@pytest.mark.parametrize(
    ("recipe", "overrides"),
    [
        ("complexcell_mixed_movies", {"size": 8, "model.size": 8, "model.cells": 8}),
        ("complexcell_conv", {"size": 8, "border": 1, "model.cells": [2], "model.kernel_sizes": [3], "model.pool": 2}),
    ],
)
def test_pretraining_matches_cpu(recipe, overrides, run_on_both_devices, tmp_path):
    photograph_path = tmp_path / "photograph.png"
    Image.fromarray(make_textures(1, 64)[0]).save(photograph_path)
    settings = {"data": "photo-movies", "epochs": 1, "steps_per_epoch": 3, "learning_rate": 1e-4} | overrides

    def measure_slowness(device):
        path = striate.train(recipe, tmp_path / device, data=photograph_path, device=device, settings=settings)
        return load_checkpoint(path)[1].metrics["slowness"]

    expected, actual = run_on_both_devices(measure_slowness)
    assert actual == pytest.approx(expected, rel=0.1)


def test_retrofit_trained_on_device_runs_there_as_on_cpu(images, tmp_path, monkeypatch, device):
    base_weights = torchvision.models.resnet18().state_dict()
    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", lambda *_, **__: base_weights)
    settings = {"epochs": 1, "steps_per_epoch": 1, "batch_size": 4, "size": 64}
    options = {"data": images, "output": tmp_path / "model", "settings": settings, "device": device}
    network, _ = load_checkpoint(striate.retrofit("torchvision:resnet18", "both", **options))
    inputs = torch.randn(2, 3, 64, 64)
    with torch.no_grad(), use_full_precision():
        expected = network(inputs)
        actual = network.to(device)(inputs.to(device)).cpu()
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3)
