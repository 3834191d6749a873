"""Training of retrofits. The base is a random ResNet-18, which a mock model hub serves as pretrained."""

import pytest
import safetensors.torch
import torch
import torchvision
from torch import nn

import striate
from striate.model_zoo.architectures.retrofit import chain_modules
from striate.model_zoo.checkpoint import load_checkpoint
from striate.model_zoo.training import calibration
from striate.model_zoo.training.loop import run_recipe
from striate.model_zoo.training.recipe import load_recipe
from tests.support.synthetic_data import make_textures, save_images
from tests.support.training_data import interrupt_second_epoch

BASE = "torchvision:resnet18"
ONE_STEP = {"epochs": 1, "steps_per_epoch": 1, "batch_size": 4, "size": 64, "precision": "float32"}


@pytest.fixture(scope="module")
def base_weights():
    torch.manual_seed(0)
    return torchvision.models.resnet18().state_dict()


@pytest.fixture(scope="module", autouse=True)
def mock_hub(base_weights):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", lambda *_, **__: base_weights)
        yield


@pytest.fixture(scope="module")
def photographs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("photographs")
    save_images(make_textures(20, 64), directory)
    return directory


@pytest.fixture(scope="module", params=["divnorm", "complexcell", "both"])
def front_end(request):
    return request.param


@pytest.fixture(scope="module")
def checkpoint(front_end, photographs, tmp_path_factory):
    path = tmp_path_factory.mktemp("retrofit") / "model"
    return striate.retrofit(BASE, front_end, data=photographs, output=path, settings=ONE_STEP)


def test_checkpoint_stores_only_trained_layers(checkpoint, base_weights):
    network, metadata = load_checkpoint(checkpoint)
    assert metadata.arguments["base"] == "torchvision:resnet18.IMAGENET1K_V1"
    base_keys = [key for key in safetensors.torch.load_file(checkpoint) if key.startswith("base.")]
    assert {key.split(".")[1] for key in base_keys} == {"layer1", "layer2"}
    assert torch.equal(network.base.layer3[0].conv1.weight, base_weights["layer3.0.conv1.weight"])


def test_loaded_network_has_requested_front_end_and_is_trainable(checkpoint, front_end):
    network, _ = load_checkpoint(checkpoint)
    assert hasattr(network.front_end.v1, "complex") == (front_end != "divnorm")
    assert isinstance(network.front_end.v1.divnorm, nn.Identity) == (front_end == "complexcell")
    assert all(parameter.requires_grad for parameter in network.parameters())


def test_v1_stage_is_candidate_layer(checkpoint):
    assert "front_end.v1" in [layer["id"] for layer in striate.layers(checkpoint) if layer["candidate"]]


def test_retrofit_is_scored_as_imagenet_classifier(checkpoint, tmp_path):
    save_images(make_textures(2, 224), tmp_path / "n01440764")
    options = {"images": tmp_path, "corruptions": "fog", "severities": 1, "preprocess": striate.Preprocessing()}
    assert striate.score(checkpoint, "ImageNet-C-regenerated", **options).details["test_images"] == 2


@pytest.mark.parametrize("front_end", ["complexcell"], indirect=True)
def test_command_line_matches_python_api(checkpoint, front_end, photographs, tmp_path, cli):
    path = tmp_path / "model"
    arguments = ["retrofit", BASE, "--front-end", front_end, "--data", photographs, "-o", path]
    for key, value in ONE_STEP.items():
        arguments += ["--set", f"{key}={value}"]
    cli(*arguments)
    assert path.read_bytes() == checkpoint.read_bytes()


def train_and_measure_error(photographs, path, step_count):
    """Return a retrofit's relative squared error against the base's last adapted feature map, on new images."""
    striate.retrofit(BASE, "both", data=photographs, output=path, settings=ONE_STEP | {"steps_per_epoch": step_count})
    images = striate.Preprocessing(64).standardize(torch.from_numpy(make_textures(8, 64, seed=5)))
    teacher = chain_modules(striate.load_model(BASE), ["conv1", "bn1", "relu", "maxpool", "layer1", "layer2"])
    expected = teacher(images)
    actual = striate.load_model(path).chain_trained_modules()(images)
    return (actual - expected).square().mean() / expected.square().mean()


def test_calibration_starts_close_to_teacher(photographs, tmp_path):
    assert train_and_measure_error(photographs, tmp_path / "calibrated", 1) < 0.02


def test_training_reduces_error_of_random_mixing_layer(photographs, tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "_fit_linear_map", lambda *_, **__: None)
    initial_error = train_and_measure_error(photographs, tmp_path / "initial", 1)
    assert initial_error > 0.2
    assert train_and_measure_error(photographs, tmp_path / "trained", 20) < initial_error / 2


def test_cortex_front_end_starts_close_to_teacher_and_declares_v1(photographs, tmp_path):
    settings = {"epochs": 1, "steps_per_epoch": 1, "batch_size": 4, "size": 64, "learning_rate": 1e-5}
    path = striate.retrofit(BASE, "cortex", data=photographs, output=tmp_path / "model", settings=settings)
    network = striate.load_model(path)
    assert network.striate_blueprint.metrics["validation_loss"] < 0.03
    assert network.striate_regions == {"V1": "front_end.v1"}


def test_interrupted_retrofit_resumes_exactly(photographs, tmp_path):
    settings = ONE_STEP | {"model.base": f"{BASE}.IMAGENET1K_V1", "epochs": 2, "steps_per_epoch": 5}
    recipe = load_recipe("resnet18_gabor", settings)
    uninterrupted_path = tmp_path / "uninterrupted"
    resumed_path = tmp_path / "resumed"
    run_recipe(recipe, uninterrupted_path, photographs)
    with pytest.raises(KeyboardInterrupt):
        run_recipe(recipe, resumed_path, photographs, after_epoch=interrupt_second_epoch)
    run_recipe(recipe, resumed_path, photographs)
    assert resumed_path.read_bytes() == uninterrupted_path.read_bytes()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["cnn2_relu_cifar10"], "hf:OWNER/NAME or file.py:function"),
        ([f"{BASE}@64px"], "write a function"),
        (["hf:owner/name", "--front-end", "cortex"], "timm:NAME or torchvision:NAME"),
        ([BASE, "--front-end", "divnrom"], "Nearest: divnorm"),
        (["timm:resnet18.nonesuch"], "Unknown pretrained timm model"),
        ([BASE, "--set", "batch_size=4", "--set", "model.base=timm:resnet18.a1_in1k"], "is not pinned"),
        ([BASE, "--set", "batch_size=32"], "do not fill one batch"),
        ([BASE, "--front-end=both", "--set", "batch_size=4", "--set", "model.later_divnorm=[16]"], "later_divnorm"),
    ],
)
def test_invalid_request_names_cause(arguments, expected_message, photographs, tmp_path, cli):
    assert expected_message in cli("retrofit", *arguments, "--data", photographs, "-o", tmp_path / "model", fails=True)


def test_channels_last_base_is_rejected_before_training(photographs, tmp_path, cli, monkeypatch):
    swin_weights = torchvision.models.swin_t().state_dict()
    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", lambda *_, **__: swin_weights)
    options = ["--front-end", "both", "--set", "batch_size=4", "--data", photographs, "-o", tmp_path / "model"]
    assert "Channels-last networks such as Swin" in cli("retrofit", "torchvision:swin_t", *options, fails=True)
    assert not list(tmp_path.iterdir())
