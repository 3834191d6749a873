"""Training of the `cortex_v2` front end, on tiny bases of each source."""

import numpy as np
import pytest
import safetensors.torch
import scipy.special
import torch
import torchvision
from torchvision import transforms

import striate
from striate.model_zoo.model import Model
from striate.model_zoo.training.base_preprocessing import infer_preprocessing
from striate.model_zoo.training.loop import run_recipe
from striate.model_zoo.training.recipe import load_recipe
from striate.model_zoo.training.view_objectives import DECODER_PATH, compute_output_distance
from tests.support.environment import needs_opencv
from tests.support.synthetic_data import make_textures, save_images
from tests.support.training_data import interrupt_second_epoch

ONE_STEP = {"epochs": 1, "steps_per_epoch": 1, "batch_size": 4, "precision": "float32"}
COMMIT = "0123456789" * 4
SCRIPT = """
import torch
from torch import nn
from torchvision import transforms


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 8, 5, 3), nn.ReLU(), nn.Conv2d(8, 8, 3, 3), nn.ReLU())
        self.head = nn.Linear(72, 3)

    def forward(self, images):
        return 10 * self.head(self.features(images).view(len(images), -1))


def build():
    torch.manual_seed(0)
    steps = [transforms.Resize(34), transforms.CenterCrop(30), transforms.ToTensor(), transforms.Normalize(0.4, 0.3)]
    return Network(), transforms.Compose(steps)
"""


@pytest.fixture(scope="module")
def photographs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("photographs")
    save_images(make_textures(40, 40), directory)
    return directory


@pytest.fixture
def script_base(tmp_path):
    (tmp_path / "net.py").write_text(SCRIPT)
    return f"{tmp_path / 'net.py'}:build"


@pytest.fixture
def hub_base(tmp_path, monkeypatch):
    """Return the name of a tiny ViT that is in the model hub's cache, with classes of its own."""
    from tests.support.transformers_models import make_vit, transformers

    directory = tmp_path / COMMIT
    make_vit(0, id2label={0: "cat", 1: "dog"}).save_pretrained(directory)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(directory)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: directory)
    return "hf:owner/tiny-vit"


def test_output_distance_matches_formula():
    outputs, targets = np.random.default_rng(0).normal(size=(2, 5, 7))
    divergence = scipy.special.rel_entr(scipy.special.softmax(targets, 1), scipy.special.softmax(outputs, 1))
    expected = divergence.sum(1).mean() + ((outputs - targets) ** 2).mean() / targets.var(1).mean()
    assert compute_output_distance(torch.from_numpy(outputs), torch.from_numpy(targets)) == pytest.approx(expected)


def test_script_base_is_stored_whole_and_loads_under_both_names(script_base, photographs, tmp_path):
    path = striate.retrofit(script_base, data=photographs, output=tmp_path / "model.safetensors", settings=ONE_STEP)
    assert "base.head.weight" in safetensors.torch.load_file(path)
    network = striate.load_model(path)
    assert network.striate_blueprint.preprocessing == striate.Preprocessing(30, (0.4,) * 3, (0.3,) * 3)
    candidate_layers = [layer["id"] for layer in striate.layers(path) if layer["candidate"]]
    assert candidate_layers[:2] == ["front_end.v1", "front_end.decoder"]
    images = torch.randn(2, 3, 30, 30)
    assert torch.equal(striate.load_model(f"{script_base}+{path}")(images), network(images))


def test_checkpoint_of_script_base_runs_no_code_for_another_user(script_base, photographs, tmp_path, monkeypatch):
    path = striate.retrofit(script_base, data=photographs, output=tmp_path / "model.safetensors", settings=ONE_STEP)
    monkeypatch.setenv("STRIATE_CACHE", str(tmp_path / "other"))
    monkeypatch.setenv("HOME", str(tmp_path / "other"))
    with pytest.raises(striate.StriateError, match="may not run by itself"):
        striate.load_model(path)


def test_hub_base_is_pinned_and_keeps_its_weights_and_classes(hub_base, photographs, tmp_path):
    path = striate.retrofit(hub_base, data=photographs, output=tmp_path / "model", settings=ONE_STEP)
    base_keys = [key for key in safetensors.torch.load_file(path) if key.startswith("base.")]
    assert {key.rpartition(".")[2] for key in base_keys} == {"adapter_down", "adapter_up"}
    network = striate.load_model(path)
    assert network.striate_blueprint.base == f"{hub_base}@{COMMIT}"
    assert network.striate_blueprint.classes == ["cat", "dog"]
    assert torch.equal(network.base.classifier.weight, striate.load_model(hub_base).classifier.weight)
    shipped_decoder = striate.load_model(DECODER_PATH).front_end.decoder
    torch.testing.assert_close(network.front_end.decoder.state_dict(), shipped_decoder.state_dict())
    assert network(torch.zeros(1, 3, 32, 32)).logits.shape == (1, 2)


def test_distillation_reduces_loss_on_views(script_base, photographs, tmp_path):
    def train_control(step_count):
        settings = ONE_STEP | {"steps_per_epoch": step_count, "batch_size": 16, "learning_rate": 0.02}
        settings |= {"model.front_end": False}
        path = striate.retrofit(script_base, data=photographs, output=tmp_path / str(step_count), settings=settings)
        return striate.load_model(path).striate_blueprint.metrics

    initial_metrics = train_control(1)  # its only step has a learning rate of 0
    assert initial_metrics["clean_validation_loss"] < 1e-4
    assert train_control(40)["validation_loss"] < 0.8 * initial_metrics["validation_loss"]


def test_interrupted_decoder_resumes_exactly(photographs, tmp_path):
    recipe = load_recipe("cortex_decoder", ONE_STEP | {"epochs": 2, "steps_per_epoch": 2, "size": 16})
    run_recipe(recipe, tmp_path / "uninterrupted", photographs)
    with pytest.raises(KeyboardInterrupt):
        run_recipe(recipe, tmp_path / "resumed", photographs, after_epoch=interrupt_second_epoch)
    run_recipe(recipe, tmp_path / "resumed", photographs)
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "uninterrupted").read_bytes()


@pytest.mark.parametrize(
    ("last_step", "expected_message"),
    [(lambda image: image.flip(0), "reorders"), (lambda image: image[:, 1:], r"shape \(3, 7, 8\)")],
)
def test_unsupported_preprocessing_names_cause(last_step, expected_message):
    preprocess = transforms.Compose([transforms.Resize(8), transforms.ToTensor(), last_step])
    with pytest.raises(striate.StriateError, match=expected_message):
        infer_preprocessing(Model(torch.nn.Identity(), preprocess))


def test_inferred_preprocessing_equals_that_of_torchvision():
    preprocess = torchvision.models.ResNet18_Weights.DEFAULT.transforms()
    assert infer_preprocessing(Model(torch.nn.Identity(), preprocess)) == striate.Preprocessing()


@needs_opencv
@pytest.mark.slow
def test_export_of_script_base_reproduces_activations(script_base, photographs, tmp_path):
    path = striate.retrofit(script_base, data=photographs, output=tmp_path / "model.safetensors", settings=ONE_STEP)
    submission = striate.export(path, tmp_path / "model.zip", field_of_view=8)
    assert "same activations" in submission.checks[-1]
