"""Short training runs on synthetic images."""

import socket
import subprocess
import sys

import pytest
import torch
from PIL import Image

import striate
from striate.model_zoo.checkpoint import load_checkpoint
from striate.model_zoo.training.loop import run_recipe
from striate.model_zoo.training.recipe import load_recipe
from tests.support.synthetic_data import make_textures, save_images
from tests.support.training_data import interrupt_second_epoch, save_brightness_classes

RECIPE = load_recipe("cnn2_relu_cifar10", {"epochs": 3, "batch_size": 8, "learning_rate": 0.001})


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    return save_brightness_classes(tmp_path_factory.mktemp("classes"))


@pytest.fixture(scope="module")
def checkpoint(data_directory, tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "uninterrupted.safetensors"
    run_recipe(RECIPE, path, data_directory)
    return path


def test_classifier_learns_separable_classes(checkpoint):
    _, metadata = load_checkpoint(checkpoint)
    assert metadata.metrics["test_accuracy"] == 1


def test_checkpoint_can_be_scored(checkpoint):
    assert striate.score(checkpoint, "simulated.V1-pls", "block1.pool", field_of_view=2).raw > 0.1


def test_interrupted_run_resumes_exactly(checkpoint, data_directory, tmp_path):
    path = tmp_path / "resumed.safetensors"
    with pytest.raises(KeyboardInterrupt):
        run_recipe(RECIPE, path, data_directory, after_epoch=interrupt_second_epoch)
    resumed_epochs = []
    run_recipe(RECIPE, path, data_directory, after_epoch=lambda epoch, *_: resumed_epochs.append(epoch))
    assert resumed_epochs == [2, 3]
    assert path.read_bytes() == checkpoint.read_bytes()


def test_diverging_loss_stops_run(cli, data_directory, tmp_path):
    command = ["train", "cnn2_relu_cifar10", "--data", data_directory, "-o", tmp_path / "model.safetensors"]
    assert "diverged" in cli(*command, "--set", "learning_rate=1e20", "--set", "batch_size=8", fails=True)


def test_existing_output_is_not_overwritten(cli, data_directory, tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_text("user data")
    assert "already exists" in cli("train", "cnn2_relu_cifar10", "--data", data_directory, "-o", path, fails=True)
    assert path.read_text() == "user data"


def test_nesterov_scales_first_step_by_one_plus_momentum(data_directory, tmp_path):
    # One batch of all 72 training images. The first step is g with classical momentum, and (1 + μ)·g with Nesterov's.
    overrides = {"epochs": 1, "batch_size": 72, "optimizer": "sgd", "momentum": 0.5, "precision": "float32"}
    updates = []

    def record_update(_epoch, module, metadata):
        updates.append(module.readout.weight.detach().cpu() - metadata.build_module().readout.weight.detach())

    for nesterov in (False, True):
        recipe = load_recipe("cnn2_relu_cifar10", overrides | {"nesterov": nesterov})
        run_recipe(recipe, tmp_path / f"nesterov_{nesterov}", data_directory, "cpu", record_update)
    classical_update, nesterov_update = updates
    assert classical_update.abs().max() > 1e-4
    torch.testing.assert_close(nesterov_update, 1.5 * classical_update, rtol=1e-3, atol=1e-7)


@pytest.fixture(scope="module")
def pretraining_runs(tmp_path_factory):
    """The module and the metadata after 1 step, after 300 steps, and after 300 steps with an L1 penalty."""
    directory = tmp_path_factory.mktemp("pretraining")
    photograph_path = directory / "photograph.png"
    mosaic = make_textures(36, 20).reshape(6, 6, 20, 20, 3).swapaxes(1, 2).reshape(120, 120, 3)
    Image.fromarray(mosaic).save(photograph_path)
    common_settings = {"data": "photo-movies", "size": 8, "model.size": 8, "model.cells": 8, "epochs": 1}
    common_settings |= {"optimizer": "adam", "schedule": "cosine"}
    runs = {}
    for name, step_count, l1 in [("initial", 1, 0), ("trained", 300, 0), ("sparse", 300, 0.05)]:
        settings = common_settings | {"steps_per_epoch": step_count, "l1": l1}
        path = striate.train("complexcell_mixed_movies", directory / name, data=photograph_path, settings=settings)
        runs[name] = load_checkpoint(path)
    return runs


def test_pretraining_on_user_photograph_makes_features_slower(pretraining_runs):
    _, initial_metadata = pretraining_runs["initial"]
    _, trained_metadata = pretraining_runs["trained"]
    assert trained_metadata.metrics["slowness"] < 0.7 * initial_metadata.metrics["slowness"]
    assert trained_metadata.images_seen == ["photographs"]


def test_l1_penalty_makes_filters_sparse(pretraining_runs):
    sparsity = {}
    for name, (module, _) in pretraining_runs.items():
        sparsity[name] = (module.cells.weight.abs() < 1e-3).float().mean()
    assert sparsity["sparse"] > sparsity["trained"] + 0.2


@pytest.mark.slow
def test_two_processes_match_one_process(data_directory, tmp_path, cli):
    recipe_path = tmp_path / "recipe.toml"
    recipe_path.write_text(
        'extends = "cnn2_relu_cifar10"\nepochs = 2\nbatch_size = 8\nlearning_rate = 0.001\n[model]\nbatch_norm = false'
    )
    command = ["train", recipe_path, "--data", data_directory, "--device", "cpu", "-o"]
    cli(*command, tmp_path / "one.safetensors")
    with socket.create_server(("127.0.0.1", 0)) as server:
        free_port = server.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={free_port}"]
    launcher += ["-m", "striate", *command, tmp_path / "two.safetensors"]
    assert subprocess.check_output(launcher, text=True, timeout=300).count("Score it with") == 1

    expected, expected_metadata = load_checkpoint(tmp_path / "one.safetensors")
    actual, actual_metadata = load_checkpoint(tmp_path / "two.safetensors")
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), atol=2e-4, rtol=0)
    assert actual_metadata.metrics == expected_metadata.metrics
    assert not torch.allclose(expected.readout.bias, expected_metadata.build_module().readout.bias, atol=1e-3)


def test_imagenet_recipe_trains_in_mixed_precision(data_directory, tmp_path):
    settings = {"epochs": 1, "batch_size": 4, "validation_fraction": 0.9, "model.hidden": [32], "learning_rate": 0.01}
    path = striate.train("alexnet_divnorm_imagenet", tmp_path / "model", data=data_directory, settings=settings)
    module, metadata = load_checkpoint(path)
    assert metadata.classes == ["bright", "dark"]
    assert not torch.equal(module.block1.divnorm.sigma, torch.full((8,), 0.1).half().float())


@pytest.mark.parametrize(
    ("recipe_name", "overrides"),
    [
        ("vgg16_relu_divnorm_imagenet", {"model.hidden": [8]}),
        ("resnet18_divnorm_imagenet", {"size": 64}),
        ("resnet50_divnorm_imagenet", {"size": 64}),
    ],
)
def test_deep_recipe_updates_normalization_parameters(recipe_name, overrides, tmp_path):
    for seed, class_name in enumerate("ab"):
        save_images(make_textures(2, seed=seed), tmp_path / "data" / class_name)
    settings = {"epochs": 1, "batch_size": 2, "precision": "float32", "weight_decay": 0} | overrides
    path = striate.train(recipe_name, tmp_path / "model", data=tmp_path / "data", settings=settings)
    module, metadata = load_checkpoint(path)
    initial_state = metadata.build_module().half().float().state_dict()
    sigmas = {key: value for key, value in module.state_dict().items() if "sigma" in key}
    assert any(not torch.equal(sigma, initial_state[key]) for key, sigma in sigmas.items())
