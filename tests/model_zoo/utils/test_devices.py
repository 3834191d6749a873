"""Device selection, and the precision and random-number settings while a model runs."""

import random

import numpy as np
import pytest
import torch
from torch import nn

import striate
from striate.model_zoo.utils.devices import fork_rng, select_device
from tests.support.custom_modules import FunctionLayer, extract_activations, record_layers, wrap_as_tiny_model
from tests.support.models import create_tiny_network

PRECISION_SCRIPT = """
import numpy, torch, striate
{statement}
def get_precisions():
    operations = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.mkldnn.matmul
    return [getattr(operation, 'fp32_precision', None) for operation in operations]
expected = get_precisions()
striate.extract(torch.nn.Conv2d(3, 2, 3), 'logits', images=numpy.full((2, 8, 8, 3), 200, 'uint8'))
print(get_precisions() == expected)
"""


def add_numpy_noise(maps):
    return maps + torch.from_numpy(np.random.normal(size=maps.shape)).float()


def add_python_noise(maps):
    return maps + maps * random.random()


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [("gpu", "`device` must be cpu, cuda, cuda:N or mps; got 'gpu'"), ("cuda:99", "no device 'cuda:99'.*`device=cpu`")],
)
def test_invalid_or_absent_device_is_refused(name, expected_message):
    with pytest.raises(striate.StriateError, match=expected_message):
        select_device(name)


def test_tf32_is_disabled_only_while_a_model_runs():
    network = create_tiny_network()
    tf32_flags = []
    network[0].register_forward_hook(lambda *_: tf32_flags.append(torch.backends.cudnn.allow_tf32))
    record_layers(network, "1")
    assert set(tf32_flags) == {False}
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize(
    "statement",
    [
        "torch.backends.cudnn.conv.fp32_precision = 'ieee'; torch.backends.cuda.matmul.fp32_precision = 'tf32'",
        "torch.set_float32_matmul_precision('medium')",
    ],
)
def test_precision_settings_are_restored(statement, python):
    if "fp32_precision" in statement and not hasattr(torch.backends, "fp32_precision"):
        pytest.skip("this version of torch has only the legacy flags")
    assert python(PRECISION_SCRIPT.format(statement=statement)).strip() == "True"


@pytest.mark.parametrize("add_noise", [add_numpy_noise, add_python_noise])
def test_model_noise_is_isolated_from_the_global_generators(add_noise):
    model = wrap_as_tiny_model(nn.Sequential(*create_tiny_network()[:2], FunctionLayer(add_noise)))
    expected = extract_activations(model, "2")
    np.random.seed(5)
    random.seed(5)
    assert np.array_equal(extract_activations(model, "2"), expected)
    assert np.random.random() == np.random.RandomState(5).random()
    assert random.random() == random.Random(5).random()


def test_fork_rng_keeps_the_seed_that_awaits_cuda_initialization(monkeypatch):
    queued_seeds = []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", queued_seeds.append)
    torch.manual_seed(7)
    with fork_rng(1):
        with fork_rng(2):
            assert queued_seeds[-1] == 2
        assert queued_seeds[-1] == 1
    assert queued_seeds[-1] == 7
