"""The placement of activations on a simulated device, in host memory and on disk, and resumption across them."""

import contextlib

import pytest
import torch

from striate.benchmarks.activations import buffers, matrix_buffers, resume_state
from striate.benchmarks.activations.batch_sizes import BatchSplitter
from striate.benchmarks.activations.buffers import METRIC_WORKSPACE_BYTES, LayerBuffers
from striate.benchmarks.activations.resume_state import open_resume_state
from striate.model_zoo.utils.errors import StriateError
from tests.support.simulated_device import simulate_device

CUDA = torch.device("cuda")
ROW_COUNT = 20
BATCH_SIZE = 6
FEATURES = {name: torch.randn(ROW_COUNT, 50, generator=torch.Generator().manual_seed(ord(name))) for name in "abc"}
LAYER_BYTES = FEATURES["a"].nbytes


@pytest.fixture(autouse=True)
def _use_small_limits(monkeypatch):
    monkeypatch.setattr(buffers, "COLUMNS_PER_CHUNK", 16)
    monkeypatch.setattr(buffers, "MAX_MEMORY_BYTES", LAYER_BYTES)
    monkeypatch.setattr(buffers, "METRIC_MATRIX_COUNT", 0)
    monkeypatch.setattr(matrix_buffers, "MAX_FLUSH_BYTES", 1000)


def record_features(monkeypatch, device_layer_count, interrupt_row=None):
    """Return each layer's stored features, and the first row that was appended."""
    free_bytes = METRIC_WORKSPACE_BYTES + (device_layer_count + 0.5) * LAYER_BYTES / buffers.DEVICE_MEMORY_FRACTION
    monkeypatch.setattr(buffers, "get_free_memory", lambda _: free_bytes)
    with open_resume_state("key") as state:
        layer_buffers = LayerBuffers(ROW_COUNT, list(FEATURES), {}, False, state, CUDA)
        for start in range(state.resumed_image_count, ROW_COUNT, BATCH_SIZE):
            for name, features in FEATURES.items():
                batch = features[start : start + BATCH_SIZE].to(CUDA)
                layer_buffers.append(name, batch)
                batch.zero_()  # as an in-place activation function may
                if start == interrupt_row:
                    raise KeyboardInterrupt
        layer_buffers.finish_copies()
        stored = {name: torch.cat(list(layer_buffers.iter_column_chunks(name)), dim=1) for name in FEATURES}
    return stored, state.resumed_image_count


@pytest.mark.parametrize("device_layer_count", [0, 1, 3])
def test_layers_stay_on_the_device_while_they_fit(monkeypatch, device_layer_count):
    with simulate_device("cuda"):
        stored, _ = record_features(monkeypatch, device_layer_count)
        for index, (name, expected) in enumerate(FEATURES.items()):
            assert stored[name].is_cuda == (index < device_layer_count)
            assert torch.equal(stored[name].cpu(), expected)


@pytest.mark.parametrize(("first_count", "second_count"), [(3, 0), (0, 3), (2, 2)])
def test_pass_resumes_with_another_amount_of_device_memory(monkeypatch, first_count, second_count):
    monkeypatch.setattr(resume_state, "SAVE_INTERVAL_SECONDS", 0)
    with simulate_device("cuda"):
        for interrupt_row, device_layer_count in ((BATCH_SIZE, first_count), (2 * BATCH_SIZE, second_count)):
            with contextlib.suppress(KeyboardInterrupt):
                record_features(monkeypatch, device_layer_count, interrupt_row)
        stored, resumed_count = record_features(monkeypatch, first_count)
        assert resumed_count == 2 * BATCH_SIZE
        for name, expected in FEATURES.items():
            assert torch.equal(stored[name].cpu(), expected)


def test_failed_allocation_between_two_buffers_of_a_layer_is_not_retried(monkeypatch):
    """A retry would append the features again, because only their pooled maps are missing."""
    pooling = torch.nn.Flatten()
    pooling.channel_count = 10
    failures = [torch.OutOfMemoryError("CUDA error: out of memory"), None]

    def submit(_queue, rows, consume):
        if failures and (error := failures.pop()):
            raise error
        consume(rows)

    monkeypatch.setattr(buffers.HostCopyQueue, "submit", submit)
    with open_resume_state(None) as state:
        layer_buffers = LayerBuffers(ROW_COUNT, ["a"], {"a": pooling}, False, state)
        splitter = BatchSplitter(layer_buffers.append, BATCH_SIZE)
        with pytest.raises(StriateError, match="pinned host memory"):
            splitter.run_in_parts(lambda rows: splitter.deliver_new_rows("a", rows), FEATURES["a"][:BATCH_SIZE])
