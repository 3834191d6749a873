"""A stored result is reused only when the model's code is known to be the same, and is found on any processor."""

import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from PIL import ImageOps
from torch import nn

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.neural.family import NeuralFamily
from striate.model_zoo.utils.versions import get_package_versions
from tests.support.models import create_tiny_model, create_tiny_network
from tests.support.synthetic_data import make_textures, simulate_trials

IMAGES = make_textures(40)
RECORDINGS = {"responses": simulate_trials(IMAGES), "images": IMAGES, "region": "V4", "degrees": 4}
SCRIPT = """
import torch, striate
from PIL import ImageOps
import neighbour

LIMIT = {limit}

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.kinds = torch.nn.Conv2d(3, 6, 5), {{"a", "b", "c"}}

    def forward(self, x):
        self.last = x = torch.nn.functional.avg_pool2d(self.conv(x), 7)
        return neighbour.finish({forward})

def prepare(image):
    return striate.Preprocessing(32)({image})

def build():
    return Net(), prepare, 4
"""
DEFAULT_FRAGMENTS = {"limit": 9, "forward": "x.clamp(-LIMIT, LIMIT)", "image": "image", "finish": "x"}


def write_script(directory, **changes):
    """Write `SCRIPT` with `changes` to its fragments, and return its MODEL name."""
    fragments = DEFAULT_FRAGMENTS | changes
    (directory / "neighbour.py").write_text(f"def finish(x):\n    return {fragments['finish']}\n")
    (directory / "net.py").write_text(SCRIPT.format(**fragments))
    return f"{directory}/net.py:build"


@pytest.fixture
def measure_calls(monkeypatch):
    """Return a list that receives the jobs of each call of `NeuralFamily.measure`."""
    calls = []
    original_measure = NeuralFamily.measure

    def record_call(family, jobs):
        calls.append(jobs)
        return original_measure(family, jobs)

    monkeypatch.setattr(NeuralFamily, "measure", record_call)
    return calls


@pytest.mark.parametrize(
    "edit",
    [
        {"forward": "x.clamp(-.5, .5)"},
        {"limit": 0.5},
        {"image": "ImageOps.autocontrast(image)"},
        {"finish": "x.clamp(-.5, .5)"},
    ],
    ids=lambda edit: next(iter(edit)),
)
def test_script_edit_invalidates_the_cache(edit, tmp_path, monkeypatch, measure_calls):
    before = striate.score(write_script(tmp_path), layer="logits", **RECORDINGS)
    assert striate.score(write_script(tmp_path), layer="logits", **RECORDINGS) == before
    assert len(measure_calls) == 1
    after = striate.score(write_script(tmp_path, **edit), layer="logits", **RECORDINGS)
    monkeypatch.setenv("STRIATE_CACHE", str(tmp_path / "fresh"))
    assert after == striate.score(write_script(tmp_path, **edit), layer="logits", **RECORDINGS)
    assert abs(after.raw - before.raw) > 1e-3
    assert after.id != before.id


def test_script_key_is_independent_of_threads_processor_and_hash_seed(tmp_path):
    code = (
        "from striate.scoring.model_handle import ModelHandle\n"
        f"print(ModelHandle({write_script(tmp_path)!r}).identify().key)"
    )
    environments = [
        {"OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "1"},
        {"OMP_NUM_THREADS": "2", "PYTHONHASHSEED": "2", "ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"},
    ]
    command = [sys.executable, "-c", code]
    keys = [subprocess.check_output(command, env=os.environ | environment) for environment in environments]
    assert keys[0] == keys[1]


def create_with_hook(limit):
    def clamp_output(_module, _inputs, output):
        return output.clamp(-limit, limit)

    network = create_tiny_network()
    network[0].register_forward_hook(clamp_output)
    return network


def create_with_transient_buffer(value):
    network = create_tiny_network()
    network.register_buffer("scale", torch.tensor(float(value)), persistent=False)
    return network


def create_with_private_attribute(value):
    network = create_tiny_network()
    network._options = {"limits": [np.float32(value)]}
    return network


def create_with_patched_forward(limit):
    network = create_tiny_network()
    network[1].forward = lambda maps: maps.clamp(0, limit)
    return network


@pytest.mark.parametrize(
    "create_network",
    [create_with_hook, create_with_transient_buffer, create_with_private_attribute, create_with_patched_forward],
)
def test_identity_of_a_module_covers_state_outside_its_weights(create_network):
    def identify_network(value):
        return ModelRunner(striate.Model(create_network(value), striate.Preprocessing(32))).identity

    reference = identify_network(90)
    assert identify_network(90).reuse_key == reference.reuse_key
    assert identify_network(91).key != reference.key


def test_patched_library_class_changes_the_model_key(monkeypatch):
    before = ModelRunner(create_tiny_model()).identity.key
    monkeypatch.setattr(nn.ReLU, "forward", lambda _, maps: maps.clamp(0, 99))
    assert ModelRunner(create_tiny_model()).identity.key != before


def test_result_id_covers_the_code_and_files_of_a_preprocessing(tmp_path):
    def preprocess(image):
        return striate.Preprocessing(32)(image).clamp_max(float(np.load(tmp_path / "limit.npy")))

    def preprocess_with_autocontrast(image):
        return preprocess(ImageOps.autocontrast(image))

    result_ids = set()
    for limit, function in ((99, preprocess), (98, preprocess), (98, preprocess_with_autocontrast)):
        np.save(tmp_path / "limit.npy", limit)
        options = {"layer": "block2.pool", "preprocess": function, "field_of_view": 4}
        result_ids.add(striate.score("cnn2_relu_cifar10", **options, **RECORDINGS).id)
    assert len(result_ids) == 3


def test_unhashable_model_is_measured_each_time(measure_calls):
    model = create_tiny_model()
    model.module.guard = threading.Lock()
    first, second = (striate.score(model, layer="1", **RECORDINGS) for _ in range(2))
    assert len(measure_calls) == 2
    assert "measured again each time" in " ".join(first.notes)
    assert [result.id for result in striate.stored(model)] == [second.id]


def test_new_library_version_measures_again_under_the_same_id(monkeypatch, measure_calls):
    first = striate.score("pixels", **RECORDINGS)
    monkeypatch.setitem(get_package_versions(), "torch", "99")
    second = striate.score("pixels", **RECORDINGS)
    assert len(measure_calls) == 2
    assert second.id == first.id
    assert striate.stored("pixels") == [second]


def test_damaged_record_is_reported_and_measured_again(cache, cli):
    expected = striate.score("pixels", **RECORDINGS)
    (path,) = cache.glob("results/*/measurements/*.json")
    record = json.loads(path.read_text())
    del record["details"]["region"]
    path.write_text(json.dumps(record))
    assert "is damaged" in cli("cite", "pixels", fails=True)
    assert striate.score("pixels", **RECORDINGS) == expected


@pytest.fixture(scope="module")
def pixel_result():
    return striate.score("pixels", **RECORDINGS)


@pytest.mark.parametrize("command", ["cite", "verify"])
@pytest.mark.parametrize(
    ("section", "key"), [("details", "stimuli"), ("provenance", "arguments"), ("provenance", "citations")]
)
def test_result_file_with_a_missing_field_is_rejected(command, section, key, pixel_result, cli, tmp_path):
    record = pixel_result.to_dict()
    del record[section][key]
    path = tmp_path / "result.json"
    path.write_text(json.dumps(record))
    assert "does not hold striate's results" in cli(command, path, fails=True)
