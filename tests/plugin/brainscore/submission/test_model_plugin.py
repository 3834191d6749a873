"""The files of a model's plugin, which are built without Brain-Score."""

import importlib
import json
import sys

import pytest
import torch

import striate
from striate.brainscore.submission.model_plugin import build_model_plugin
from striate.brainscore.submission.plugin_files import write_directory
from striate.scoring.model_handle import ModelHandle

PLAIN_SCRIPT = """
import torch
def build():
    return torch.nn.Sequential(torch.nn.Conv2d(3, 4, 16, 16), torch.nn.ReLU())
def load_unused(path):
    return torch.load(path)
"""
CHECKPOINT_SCRIPT = """
import safetensors.torch, striate, torch
from striate.model_zoo import layers
def build():
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 8, 8), layers.DivisiveNorm2d(4, 2))
    network.load_state_dict(safetensors.torch.load_file(__file__ + ".safetensors"), strict=False)
    return striate.Model(network, striate.Preprocessing(32))
"""


def build_plugin_files(script, directory):
    (directory / "net.py").write_text(script)
    return build_model_plugin(ModelHandle(f"{directory}/net.py:build", device="cpu"), "net", 8, None).files


def test_plain_function_is_not_patched_and_needs_no_layers(tmp_path):
    files = build_plugin_files(PLAIN_SCRIPT, tmp_path)
    assert b"mock" not in files["builder.py"]
    assert b"sys" not in files["builder.py"]
    actual = {name.removeprefix("vendored/") for name in files if "/" in name}
    assert actual == {"__init__.py", "hashing.py", "layer_hooks.py", "preprocessing.py", "source/net.py"}


def test_function_with_checkpoint_is_rebuilt_beside_imported_striate(tmp_path, monkeypatch):
    import safetensors.torch

    expected_bias = torch.arange(4.0)
    safetensors.torch.save_file({"0.bias": expected_bias}, tmp_path / "net.py.safetensors")
    files = build_plugin_files(CHECKPOINT_SCRIPT, tmp_path)
    assert b"torch.load" not in files["builder.py"].replace(b"safetensors.torch.load_file", b"")
    write_directory(files | {"__init__.py": b""}, tmp_path / "exported_net")
    monkeypatch.syspath_prepend(tmp_path)
    builder = importlib.import_module("exported_net.builder")
    module, preprocess = builder.build_network(tmp_path / "exported_net", json.loads(files["plugin.json"]))
    assert torch.equal(module[0].bias, expected_bias)
    assert preprocess.size == 32
    assert "exported_net" in type(module[1]).forward.__code__.co_filename
    assert sys.modules["striate"] is striate


@pytest.mark.slow
def test_library_that_defines_the_network_is_pinned(tmp_path):
    import timm

    files = build_plugin_files("import timm\ndef build(): return timm.create_model('test_resnet')", tmp_path)
    assert f"timm=={timm.__version__}" in files["requirements.txt"].decode().split()
    assert f"timm=={timm.__version__}" in files["README.md"].decode()
