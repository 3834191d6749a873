"""Training of a file.py:function architecture, and its checkpoint as a model."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from PIL import Image

import striate
from striate.model_zoo.checkpoint import load_checkpoint, read_checkpoint_content
from striate.model_zoo.sources import requires_code_execution, resolve_model
from striate.model_zoo.training.loop import run_recipe
from striate.model_zoo.training.recipe import load_recipe
from tests.support.environment import needs_opencv
from tests.support.training_data import interrupt_second_epoch, save_brightness_classes

RECIPE = "cnn2_relu_cifar10"
SETTINGS = {"architecture": "net.py:build", "epochs": 2, "batch_size": 8, "size": 16}
SCRIPT = """
import torch
from torch import nn

import striate
from striate.model_zoo.layers import V1Cells


class Net(nn.Module):
    def __init__(self, class_count=2):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 4, 4)
        self.head = nn.Linear(128, class_count)

    def forward(self, images):
        return self.head(self.conv(images).relu().view(len(images), -1))  # fails in channels-last


def build():
    return Net()


def build_lazy():
    net = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.Flatten(), nn.LazyLinear(2))
    return striate.add_divnorm(net, group_size=2, relu=True, gain=1)


def build_ten_classes():
    return Net(10)


def build_with_preprocessing():
    return Net(), striate.Preprocessing(16)


def build_with_unsaved_tensor():
    net, gain = Net(), torch.rand(1)
    net.register_forward_hook(lambda module, inputs, output: gain * output)
    return net


def build_cortical():
    net = nn.Sequential(V1Cells(16), nn.BatchNorm2d(204), nn.Conv2d(204, 8, 1), nn.Flatten(), nn.Linear(8 * 7 * 7, 2))
    return striate.Model(striate.add_divnorm(net, kind="surround", surround=2), field_of_view=1)


def build_frozen():
    return Net().requires_grad_(False)
"""


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    return save_brightness_classes(tmp_path_factory.mktemp("classes"))


@pytest.fixture(autouse=True)
def script_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "net.py"
    path.write_text(SCRIPT)
    return path


@pytest.fixture
def train(data_directory):
    def train_with_settings(output=None, **settings):
        return striate.train(RECIPE, output, data=data_directory, settings=SETTINGS | settings)

    return train_with_settings


def add_import_marker(script_path):
    """Make the script create a file whenever it is run, and return that file's path."""
    script_path.write_text(SCRIPT + "open('was_run', 'w').close()")
    return Path("was_run")


@pytest.mark.parametrize("function", ["build", "build_lazy"])
@pytest.mark.parametrize("form", ["{checkpoint}", "net.py:{function}+{checkpoint}"])
def test_loaded_model_has_trained_weights_and_preprocessing(form, function, train, data_directory):
    checkpoint = train(architecture=f"net.py:{function}", seed=3)
    assert checkpoint == Path(f"runs/net_{function}.safetensors")
    model = resolve_model(form.format(checkpoint=checkpoint, function=function))
    weights, metadata = read_checkpoint_content(checkpoint)
    torch.testing.assert_close(model.module.state_dict(), weights, check_dtype=False, rtol=0, atol=0)
    assert model.preprocess == striate.Preprocessing(16, (0.4914, 0.4822, 0.4465), (0.247, 0.2435, 0.2616))
    paths = sorted(data_directory.glob("test/*/*"))
    logits = model.module(torch.stack([model.preprocess(Image.open(path)) for path in paths]))
    is_correct = [
        model.class_names[index] == path.parent.name for index, path in zip(logits.argmax(1), paths, strict=True)
    ]
    assert sum(is_correct) / len(paths) == metadata.metrics["test_accuracy"] > 0.9


@pytest.mark.slow
def test_all_forms_of_the_model_have_one_result_id(cli, data_directory):
    assignments = [f"--set={key}={value}" for key, value in SETTINGS.items()]
    assert "test_accuracy" in cli("train", RECIPE, "--data", data_directory, "-o", "mine.safetensors", *assignments)
    models = ["mine.safetensors", "net.py:build+mine.safetensors", striate.load_model("mine.safetensors")]
    results = [striate.score(model, "simulated.V1-pls", "conv", field_of_view=2) for model in models]
    assert len({result.id for result in results}) == 1
    assert results[0].input_size == 16


@pytest.mark.slow
def test_seed_draws_the_initial_weights(train):
    filters = []
    for index, seed in enumerate([1, 1, 2]):
        weights, _ = read_checkpoint_content(train(f"{index}.safetensors", seed=seed, learning_rate=1e-12))
        filters.append(weights["conv.weight"])
    assert torch.equal(filters[0], filters[1])
    assert not torch.allclose(filters[0], filters[2], atol=0.01)


def test_checkpoint_from_another_machine_runs_no_code(train, script_path, monkeypatch, tmp_path):
    marker = add_import_marker(script_path)
    checkpoint = train()
    marker.unlink()
    monkeypatch.setenv("STRIATE_CACHE", str(tmp_path / "other_machine"))
    with pytest.raises(striate.StriateError, match=r"model name net.py:build\+runs/net_build.safetensors"):
        striate.load_model(checkpoint)
    with pytest.raises(striate.StriateError, match="may not run"):
        load_checkpoint(checkpoint)
    assert requires_code_execution(str(checkpoint))
    assert not marker.exists()
    striate.load_model(f"net.py:build+{checkpoint}")
    assert marker.exists()


def test_edited_script_must_be_named(train, script_path):
    checkpoint = train()
    marker = add_import_marker(script_path)
    with pytest.raises(striate.StriateError, match="net.py changed or moved"):
        striate.load_model(checkpoint)
    assert not marker.exists()


def test_moved_checkpoint_ignores_script_of_same_name_in_working_directory(train, tmp_path, monkeypatch):
    other_directory = tmp_path / "other"
    other_directory.mkdir()
    shutil.move(train(), other_directory / "moved.safetensors")
    monkeypatch.chdir(other_directory)
    marker = add_import_marker(Path("net.py"))
    assert striate.load_model("moved.safetensors").head.out_features == 2
    assert not marker.exists()


def test_other_function_is_reported(train, capsys):
    striate.load_model(f"net.py:build_with_preprocessing+{train()}")
    assert "was trained with 'net.py:build'" in " ".join(capsys.readouterr().err.split())


@pytest.mark.slow
def test_start_from_takes_weights_of_script_checkpoint(train):
    first_checkpoint = train()
    second_checkpoint = train("second.safetensors", start_from=str(first_checkpoint), seed=5, learning_rate=1e-12)
    torch.testing.assert_close(
        read_checkpoint_content(second_checkpoint)[0], read_checkpoint_content(first_checkpoint)[0]
    )


@pytest.mark.slow
def test_run_resumes_exactly_and_only_with_unchanged_code(train, script_path, data_directory):
    expected = train().read_bytes()
    recipe = load_recipe(RECIPE, SETTINGS)
    path = Path("resumed.safetensors")
    with pytest.raises(KeyboardInterrupt):
        run_recipe(recipe, path, data_directory, after_epoch=interrupt_second_epoch)
    script_path.write_text(SCRIPT.replace("relu", "tanh"))
    with pytest.raises(striate.StriateError, match="code has changed"):
        run_recipe(recipe, path, data_directory)
    script_path.write_text(SCRIPT)
    run_recipe(recipe, path, data_directory)
    assert path.read_bytes() == expected


def test_recipe_file_does_not_inherit_arguments_of_other_architecture():
    Path("mine.toml").write_text(f'extends = "{RECIPE}"\narchitecture = "net.py:build"')
    recipe = load_recipe("mine.toml")
    assert (recipe.name, recipe.model, recipe.size) == ("mine", {}, 32)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"architecture": "net.py:build_ten_classes"}, r"2 classes; got \(2, 10\)"),
        ({"architecture": "net.py:build_with_preprocessing"}, "Set `size`, `mean` and `std` to match"),
        ({"architecture": "net.py:build_with_unsaved_tensor", "seed": 1}, "register_buffer"),
        ({"architecture": "net.py:build_frozen"}, "no trainable parameters"),
        ({"architecture": "net.py"}, "Name the function"),
        ({"size": 32}, "cannot take this recipe's images"),
        ({"model.divnorm": True}, "called without arguments"),
    ],
)
def test_unsuitable_function_is_refused_before_training(settings, message, train):
    with pytest.raises(striate.StriateError, match=message):
        train(**settings)
    assert not Path("runs").exists()


@pytest.mark.parametrize("name", ["net.py:build", "net.py"])
def test_architecture_in_place_of_recipe_is_explained(name):
    with pytest.raises(striate.StriateError, match=f"--set architecture={name}"):
        striate.train(name)


@needs_opencv
@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["", "net.py:build_cortical+"])
def test_checkpoint_is_exported(prefix, train):
    checkpoint = train(architecture="net.py:build_cortical", seed=3)
    # The export runs the plugin without striate, and raises unless its weights and activations equal the model's.
    submission = striate.export(f"{prefix}{checkpoint}", "submission.zip", name="trained_script")
    with zipfile.ZipFile(submission.path) as archive:
        (settings_name,) = [name for name in archive.namelist() if name.endswith("plugin.json")]
        settings = json.loads(archive.read(settings_name))
    assert (settings["preprocessing"]["size"], settings["field_of_view"]) == (16, 1)


def test_initial_weights_are_reported_as_unknown(train):
    assert resolve_model(train()).at_initialization() is None
