"""The selection of the modules that a plugin copies."""

import importlib
import sys

import pytest

from striate.brainscore.submission.plugin_files import write_directory
from striate.brainscore.submission.vendoring import collect_script_imports, collect_vendored_files
from striate.model_zoo import layers
from striate.model_zoo.architectures import ARCHITECTURES

PUBLIC_NAMES = [
    *(("layers", name) for name in layers.__all__),
    *((builder.__module__.removeprefix("striate.model_zoo."), name) for name, builder in ARCHITECTURES.items()),
]


@pytest.mark.parametrize(("module_name", "name"), PUBLIC_NAMES)
def test_copy_defines_name_and_has_no_unused_module(module_name, name, tmp_path, monkeypatch):
    package = f"copy_of_{name}"
    files = collect_vendored_files([f"from .vendored.{module_name} import {name}".encode()])
    write_directory(files, tmp_path / package)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module(f"{package}.vendored.{module_name}")
    assert getattr(module, name).__module__.startswith(package)
    imported_modules = [sys.modules.pop(key) for key in list(sys.modules) if key.startswith(f"{package}.")]
    expected_paths = {str(tmp_path / package / path) for path in files if path.endswith(".py")}
    assert {module.__file__ for module in imported_modules} == expected_paths


@pytest.mark.parametrize(
    "code",
    [
        "from striate.model_zoo.layers import ComplexCell2d",
        "from striate.model_zoo.layers.complex_cell import ComplexCell2d as Cell; Cell(3, 8)",
        "from striate.model_zoo import layers; layers.ComplexCell2d(3, 8).eval()",
        "import striate.model_zoo.layers as cortical; cortical.ComplexCell2d",
        "import striate.model_zoo.layers\ndef build(): return striate.model_zoo.layers.ComplexCell2d",
    ],
)
def test_script_gets_only_the_layer_that_it_uses(code):
    paths = collect_script_imports([code.encode()])
    assert "striate/model_zoo/layers/complex_cell.py" in paths
    assert "striate/model_zoo/layers/miller_norm.py" not in paths
    assert not any("architectures" in path for path in paths)


@pytest.mark.parametrize(
    "code", ["from striate.model_zoo.layers import *", "from striate.model_zoo import layers; getattr(layers, name)"]
)
def test_dynamic_use_copies_the_whole_package(code):
    files = collect_script_imports([code.encode()])
    assert b"__all__" in files["striate/model_zoo/layers/__init__.py"]
    assert "striate/model_zoo/layers/miller_norm.py" in files


def test_script_without_striate_gets_no_copy():
    assert collect_script_imports([b"import torch\nfrom . import striate"]) == {}
