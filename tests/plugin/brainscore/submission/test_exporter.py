"""`export` and `check`. An export validates itself in a subprocess, so these tests also show that this can fail."""

import functools
import http.server
import json
import subprocess
import sys
import threading
import zipfile

import pytest
import timm
import torch
import torchvision

import striate
from striate.brainscore.submission import model_plugin
from striate.brainscore.submission.exporter import _select_layer_map
from striate.brainscore.submission.sandbox import create_sandbox
from striate.scoring.layer_map import load_layer_map, save_layer_map
from striate.scoring.layer_search import BRAINSCORE_PUBLIC_BENCHMARKS
from striate.scoring.model_handle import ModelHandle
from tests.support.environment import needs_data, needs_opencv
from tests.support.transformers_models import make_vit, save_vit

pytestmark = needs_opencv

MODEL = "cnn2_divnorm_cifar10"
PLUGIN_DIRECTORY = f"{MODEL}/models/{MODEL}/"
MODEL_SCRIPT = """
import torch, striate
from pathlib import Path
from torchvision import transforms
from striate.model_zoo.layers import DivisiveNorm2d
from blocks import RepeatedConv

def build():
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 5, 4), DivisiveNorm2d(8, 4), RepeatedConv())
    network.load_state_dict(torch.load(Path(__file__).with_name("weights.pt")), strict=False)
    return network, transforms.Compose([transforms.Resize((40, 40)), transforms.ToTensor()]), 4

def build_with_local_file():
    Path(DIRECTORY, "weights.pt").read_bytes()
    return build()

def build_with_unsaved_state():
    network, preprocess, degrees = build()
    network[2].gain = 1 + Path(__file__).with_name("weights.pt").exists()
    return network, preprocess, degrees
"""
BLOCKS_MODULE = """
import torch
class RepeatedConv(torch.nn.Module):
    gain = 1
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(8, 8, 1)
    def forward(self, x):
        return self.gain * self.conv(self.conv(x).relu_())
"""


@pytest.fixture(scope="module")
def script_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("script")
    (directory / "net.py").write_text(f"DIRECTORY = {str(directory)!r}" + MODEL_SCRIPT)
    (directory / "blocks.py").write_text(BLOCKS_MODULE)
    torch.save({"0.weight": torch.randn(8, 3, 5, 5)}, directory / "weights.pt")
    return directory / "net.py"


def test_export_leaves_installed_brainscore_unchanged(zoo_export):
    assert not zoo_export.changed_installed_paths


@pytest.mark.parametrize(
    "expected_text",
    ["geirhos2021", "overrides Brain-Score's search", "is interpolated", "five uploads", "same activations"],
)
def test_submission_describes_export(submission, expected_text):
    assert expected_text in " ".join(submission.notes + submission.steps + submission.checks)


def test_zip_contains_local_layer_map(zip_members):
    actual = json.loads(zip_members[f"{PLUGIN_DIRECTORY}region_layer_map/{MODEL}.json"])
    assert actual == load_layer_map(ModelHandle(MODEL)).layers


def test_requirements_exclude_striate(zip_members):
    assert b"striate" not in zip_members[f"{PLUGIN_DIRECTORY}requirements.txt"]


def test_zip_contains_readme_and_no_unused_architecture(zip_members):
    assert f"torch {torch.__version__.partition('+')[0]}" in zip_members[f"{PLUGIN_DIRECTORY}README.md"].decode()
    assert f"{PLUGIN_DIRECTORY}vendored/architectures/convnets.py" in zip_members
    assert not any(name.endswith(("retrofit.py", "complex_cell.py", "heads.py")) for name in zip_members)


@pytest.mark.slow
def test_check_detects_another_network_with_the_same_weights(zip_members, write_members):
    builder_name, settings_name = f"{PLUGIN_DIRECTORY}builder.py", f"{PLUGIN_DIRECTORY}plugin.json"
    shift_input = b"module.register_forward_pre_hook(lambda _, inputs: inputs[0].roll(1, -1))\n    return module"
    zip_members[builder_name] = zip_members[builder_name].replace(b"return module", shift_input)
    settings = json.loads(zip_members[settings_name])
    settings["versions"]["torch"] = "1.0"
    zip_members[settings_name] = json.dumps(settings)
    with pytest.raises(striate.StriateError, match=r"activations at block1\.norm differ.*Exported with torch 1\.0"):
        striate.check(write_members(zip_members))


def test_zip_contains_references(zip_members):
    assert b"@" in zip_members[f"{PLUGIN_DIRECTORY}references.bib"]


def test_local_layer_map_is_omitted_by_default():
    region_layer_map, _ = _select_layer_map(ModelHandle(MODEL), local_map=False)
    assert region_layer_map is None


def test_layer_map_from_brainscore_benchmarks_is_included_by_default():
    handle = ModelHandle(MODEL)
    layer_map = load_layer_map(handle)
    for region, assignment in layer_map.regions.items():
        assignment.benchmark = BRAINSCORE_PUBLIC_BENCHMARKS[region]
    save_layer_map(handle, layer_map)
    region_layer_map, _ = _select_layer_map(handle, local_map=False)
    assert region_layer_map == layer_map.layers


def test_check_warns_about_running_code_and_detects_damaged_weights(zip_members, write_members, cli):
    weights_name = f"{PLUGIN_DIRECTORY}weights.safetensors"
    zip_members[weights_name] = zip_members[weights_name][:-1] + b"x"
    output = cli("check", write_members(zip_members), fails=True)
    assert "will run the code inside" in output
    assert "is damaged" in output


@pytest.mark.slow
def test_user_function_is_exported_with_weights_url(script_path, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/uploaded"
        submission = striate.export(f"{script_path}:build", tmp_path / "model.zip", weights_url=url)
        next(tmp_path.glob("*.safetensors")).rename(tmp_path / "uploaded")
        assert striate.check(submission.path).identifier == "net_build"
        server.shutdown()
    with zipfile.ZipFile(submission.path) as archive:
        assert not any(name.endswith(("safetensors", ".pt")) for name in archive.namelist())


@pytest.mark.parametrize(
    ("function_name", "message"),
    [
        ("build_with_local_file", "not be on Brain-Score's machines"),
        pytest.param("build_with_unsaved_state", "differ", marks=pytest.mark.slow),
    ],
)
def test_failed_validation_writes_nothing(script_path, tmp_path, function_name, message):
    with pytest.raises(striate.StriateError, match=message):
        striate.export(f"{script_path}:{function_name}", tmp_path / "model.zip")
    assert not list(tmp_path.iterdir())


def test_oversized_weights_error_names_keyword_or_flag(monkeypatch, tmp_path, cli):
    monkeypatch.setattr(model_plugin, "MAX_ZIP_BYTES", 1 << 20)
    with pytest.raises(striate.StriateError, match="`weights_url`"):
        striate.export("complexcell_mnist", tmp_path / "large.zip")
    assert "--weights-url" in cli("export", "complexcell_mnist", "-o", tmp_path / "large.zip", fails=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["timm:test_vit.r160_in1k", "torchvision:shufflenet_v2_x0_5"])
def test_library_model_is_exported_with_imagenet_head(name, tmp_path, monkeypatch):
    create_model = timm.create_model
    random_weights = torchvision.models.shufflenet_v2_x0_5().state_dict()
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained=False: create_model(name))
    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", lambda *_, **__: random_weights)
    submission = striate.export(name, as_plugin=tmp_path)
    assert "ImageNet head" not in " ".join(submission.notes)
    assert (submission.path / "weights.safetensors").exists()
    assert not (submission.path / "region_layer_map").exists()


@pytest.mark.slow
def test_bundled_test_passes_without_striate(submission, tmp_path):
    with create_sandbox() as sandbox, zipfile.ZipFile(submission.path) as archive:
        archive.extractall(tmp_path)
        plugin_directory = (tmp_path / PLUGIN_DIRECTORY).rename(sandbox.package_directory / "models" / MODEL)
        test_path = str(plugin_directory / "test.py")
        code = f"import sys, pytest; sys.modules['striate'] = None; sys.exit(pytest.main([{test_path!r}]))"
        process = subprocess.run([sys.executable, "-c", code], cwd=sandbox.directory, capture_output=True, text=True)
    assert "1 passed" in process.stdout, process.stdout


@pytest.mark.parametrize(
    "name", ["simulated.V1-pls", pytest.param("Kriegeskorte2008_fmri.IT-rdm", marks=[needs_data, pytest.mark.slow])]
)
def test_exported_benchmark_gives_same_score(name, tmp_path):
    submission = striate.export(name, as_plugin=tmp_path)
    expected_score = striate.score("complexcell_mnist", name).score
    assert f"{expected_score:.4f}" in submission.checks[1]
    assert f"benchmark_registry['{name}']" in (submission.path / "__init__.py").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "options", "suffix"),
    [("test_resnet", {"num_classes": 0}, "@64px"), ("test_vit", {"num_classes": 1001, "img_size": 64}, "@96px")],
)
def test_checkpoint_with_another_head_or_size_is_exported(architecture, options, suffix, tmp_path):
    torch.save(timm.create_model(architecture, **options).state_dict(), tmp_path / "run.pt")
    model = f"timm:{architecture}+{tmp_path}/run.pt{suffix}"
    submission = striate.export(model, tmp_path / "model.zip", name="tuned", field_of_view=8)
    assert "same activations" in submission.checks[-1]


@pytest.mark.slow
def test_trainer_checkpoint_is_exported(tmp_path):
    save_vit(tmp_path / "base")
    make_vit(1, num_labels=5).save_pretrained(tmp_path / "checkpoint-500")
    model = f"hf:{tmp_path}/base+{tmp_path}/checkpoint-500"
    submission = striate.export(model, tmp_path / "model.zip", name="tuned", field_of_view=8)
    assert "same activations" in submission.checks[-1]
