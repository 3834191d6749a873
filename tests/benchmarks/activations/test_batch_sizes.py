"""The batch size: its dependence on the free memory, and retries after out-of-memory errors."""

import gc
import weakref

import numpy as np
import pytest
import torch
from torch import nn

import striate
from striate.benchmarks.activations import batch_sizes
from striate.benchmarks.activations.batch_sizes import fit_batch_size
from tests.support.models import create_tiny_model, create_tiny_network
from tests.support.synthetic_data import make_textures

IMAGES = make_textures(45)
RESNET50_FEATURE_COUNTS = [3 * 224**2, 64 * 112**2, 1000]


def limit_memory(layer, max_image_count, error_type=torch.OutOfMemoryError, message="CUDA out of memory."):
    """Make `layer` fail on a batch of more than `max_image_count` images."""

    def check_batch(_module, inputs):
        if len(inputs[0]) > max_image_count:
            raise error_type(message)

    layer.register_forward_pre_hook(check_batch)


def extract_layers(network):
    return striate.extract(striate.Model(network, striate.Preprocessing(32)), ["1", "3", "5"], images=IMAGES)


@pytest.mark.parametrize(("free_gb", "expected"), [(80, 256), (8, 64), (1, 8), (0, 1)])
def test_cuda_batch_size_follows_the_free_memory(monkeypatch, free_gb, expected):
    monkeypatch.setattr(batch_sizes, "get_free_memory", lambda _: free_gb * 10**9)
    assert fit_batch_size(64, RESNET50_FEATURE_COUNTS, torch.device("cuda")) == expected


@pytest.mark.parametrize(
    ("error_type", "message"), [(torch.OutOfMemoryError, "CUDA"), (RuntimeError, "MPS backend out of memory")]
)
def test_retries_deliver_each_image_once(error_type, message, capsys):
    network = create_tiny_network()
    expected = extract_layers(network)
    limit_memory(network[2], 30, error_type, message)  # after the first recorded layer
    limit_memory(network[4], 7, error_type, message)  # after the second
    actual = extract_layers(network)
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], atol=1e-5)
    assert "Retrying with 5." in capsys.readouterr().err


def test_score_does_not_depend_on_retries():
    model = create_tiny_model()
    monitor = striate.Monitor(model, "simulated.V1-pls", "3")
    expected = monitor()
    limit_memory(model.module[2], 50)
    assert monitor() == pytest.approx(expected, abs=1e-5)


def test_failed_attempt_frees_its_tensors_before_the_retry():
    references = []

    class GreedyLayer(nn.Module):
        def forward(self, maps):
            assert all(reference() is None for reference in references)
            workspace = maps.clone()
            if len(maps) > 10:
                references.append(weakref.ref(workspace))
                raise torch.OutOfMemoryError
            return workspace

    gc.disable()
    try:
        extract_layers(create_tiny_network().insert(2, GreedyLayer()))
    finally:
        gc.enable()
    assert len(references) == 3  # with 45, 22 and 11 images


def test_other_errors_are_not_retried(capsys):
    network = create_tiny_network()
    limit_memory(network[2], 7, RuntimeError, "shape mismatch")
    with pytest.raises(striate.StriateError, match="shape mismatch"):
        extract_layers(network)
    assert "Retrying" not in capsys.readouterr().err


def test_lack_of_memory_for_one_image_names_the_fix():
    model = create_tiny_model()
    monitor = striate.Monitor(model, "simulated.V1-pls", "3")
    limit_memory(model.module[2], 0)
    with pytest.raises(striate.StriateError, match=r"one image.*`device=cpu`"):
        monitor()
