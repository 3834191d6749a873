"""The activations of a pass over the images. They are kept on the device, or else in host memory, or else on disk."""

import contextlib
import shutil
from collections.abc import Generator, Iterator, Mapping, Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from striate.benchmarks.activations.host_copies import HostCopyQueue
from striate.benchmarks.activations.matrix_buffers import FLOAT_BYTES, DeviceBuffer, DiskBuffer, MemoryBuffer
from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.activations.resume_state import ResumeState, open_resume_state
from striate.benchmarks.metrics.backend import run_with_host_fallback
from striate.benchmarks.metrics.kernel import COLUMNS_PER_CHUNK, CPU, Kernel, accumulate_kernel
from striate.benchmarks.metrics.spatial import PooledMaps
from striate.model_zoo.sources.encoding.readouts import MaskPooling, flatten_features
from striate.model_zoo.utils.device_memory import get_free_memory, is_out_of_memory
from striate.model_zoo.utils.errors import IncompatibleModelError, StriateError
from striate.model_zoo.utils.hashing import hash_json
from striate.model_zoo.utils.images import ImageLoader
from striate.model_zoo.utils.progress import log_status
from striate.model_zoo.utils.storage import get_cache_path

MAX_MEMORY_BYTES = 1 << 31  # of host memory, for all layers together
# The metrics need this much device memory, and this many float64 matrices of shape (n_images, n_images).
METRIC_WORKSPACE_BYTES = 1 << 31
METRIC_MATRIX_COUNT = 5
DEVICE_MEMORY_FRACTION = 0.5  # of the rest. The forward pass needs the other part
SKETCH_BUCKET_COUNT = 32_749  # a prime, so that the features in one bucket differ in both channel and position
POOLED_SUFFIX = " under masks"  # of the name of a buffer of pooled maps


class CountSketch:
    """A count sketch: it sums features into fewer buckets with random signs, which keeps inner products unbiased."""

    def __init__(self, feature_count: int, device: torch.device, bucket_count: int = SKETCH_BUCKET_COUNT) -> None:
        """Draw a seeded sign for each of `feature_count` features."""
        signs = torch.randint(2, (feature_count,), generator=torch.Generator().manual_seed(0)) * 2.0 - 1
        self._bucket_count = bucket_count
        self._sign_chunks = signs.to(device).split(bucket_count)

    def __call__(self, batch: Tensor) -> Tensor:
        """Map `batch` from the shape (n_images, n_features) to (n_images, n_buckets)."""
        buckets = batch.new_zeros(len(batch), self._bucket_count)
        for chunk, signs in zip(batch.split(self._bucket_count, dim=1), self._sign_chunks, strict=True):
            buckets[:, : len(signs)].addcmul_(chunk, signs)
        return buckets


class LayerBuffers:
    """The buffers of a forward pass. Space is reserved at the first batch, so that a job that cannot fit fails early.

    Args:
        image_count: n_images.
        layers: The layers whose features are stored.
        poolings: The masks of each layer whose pooled maps are stored.
        use_sketch: Whether to reduce a layer's features to at most `SKETCH_BUCKET_COUNT`.
        resume_state: The files, and the progress of an interrupted pass.
        device: The model's device. Only a CUDA device holds buffers.
    """

    def __init__(
        self,
        image_count: int,
        layers: Sequence[str],
        poolings: Mapping[str, MaskPooling],
        use_sketch: bool,
        resume_state: ResumeState,
        device: torch.device = CPU,
    ) -> None:
        self._image_count = image_count
        self._layers = layers
        self._poolings = {layer + POOLED_SUFFIX: deepcopy(pooling).to(device) for layer, pooling in poolings.items()}
        self._use_sketch = use_sketch
        self._resume_state = resume_state
        self._device = device
        self._buffers: dict[str, DeviceBuffer | MemoryBuffer | DiskBuffer] = {}
        self._host_copies = HostCopyQueue()
        self._row_counts: dict[str, int] = {}  # including the rows in `_host_copies`
        self._feature_counts: dict[str, int] = {}
        self._sketches: dict[str, CountSketch] = {}
        self._memory_bytes = 0
        self._disk_bytes = 0
        self._checkpoint_bytes = 0  # the size of the files that only saved progress fills
        self._available_device_bytes = _compute_device_budget(device, image_count)
        self._free_disk_bytes = shutil.disk_usage(resume_state.directory).free
        for name, feature_count in resume_state.feature_counts.items():
            self._allocate_buffer(name, feature_count)

    def append(self, layer: str, activations: Tensor) -> None:
        """Store one batch of a layer's `activations`, of shape (n_batch_images, …)."""
        rows_by_name = {}  # all are computed first, so that an out-of-memory error leaves the buffers unchanged
        if layer in self._layers:
            rows_by_name[layer] = self._extract_features(layer, activations).contiguous()
        if pooling := self._poolings.get(layer + POOLED_SUFFIX):
            rows_by_name[layer + POOLED_SUFFIX] = pooling(activations).flatten(1).contiguous()
        with _report_write_errors():
            for name, rows in rows_by_name.items():
                self._append_rows(name, rows)
            self._save_progress_if_due()

    def _append_rows(self, name: str, rows: Tensor) -> None:
        if name not in self._buffers:
            self._allocate_buffer(name, rows.shape[1])
        buffer = self._buffers[name]
        if isinstance(buffer, DeviceBuffer):
            buffer.append(rows)
        else:
            self._host_copies.submit(rows, buffer.append)
        self._row_counts[name] += len(rows)

    def finish_copies(self) -> None:
        """Wait until all appended activations can be read."""
        with _report_write_errors():
            self._host_copies.flush()

    def iter_column_chunks(self, layer: str) -> Iterator[Tensor]:
        """Yield the features of `layer`, in arrays of shape (n_images, at most `COLUMNS_PER_CHUNK`)."""
        return self._buffers[layer].iter_column_chunks()

    def compute_kernel(self, layer: str, source: ResponseSource, use_float32: bool = False) -> Kernel:
        """Return the kernel of `layer`, on the device of `source`. `use_float32` sets its precision at any size."""
        dtype = torch.float32 if use_float32 else None

        def accumulate_on(device: torch.device) -> Kernel:
            chunks = self.iter_column_chunks(layer)
            return accumulate_kernel(chunks, self._image_count, self._feature_counts[layer], dtype, device)

        return run_with_host_fallback(accumulate_on, source.runner.device if source.runner else CPU)

    def release_features(self, layer: str) -> None:
        """Free the buffer of the features of `layer`, if it has one."""
        self._buffers.pop(layer, None)

    def pop_pooled_maps(self, layer: str) -> PooledMaps:
        """Return the pooled maps of `layer`. Their buffer is freed when the result is."""
        name = layer + POOLED_SUFFIX
        channel_count = self._poolings[name].channel_count
        iter_masks = self._buffers.pop(name).iter_column_chunks
        return PooledMaps(iter_masks, channel_count, np.arange(self._image_count), self._device)

    def _extract_features(self, layer: str, activations: Tensor) -> Tensor:
        """Return `activations` as float32 of shape (n_batch_images, n_features), sketched if that is enabled."""
        features = flatten_features(activations).float()
        if not self._use_sketch or features.shape[1] <= SKETCH_BUCKET_COUNT:
            return features
        if layer not in self._sketches:
            self._sketches[layer] = CountSketch(features.shape[1], features.device)
        return self._sketches[layer](features)

    def _allocate_buffer(self, name: str, feature_count: int) -> None:
        """Create the buffer `name`: on the device or else in host memory while the limits allow, or else on disk."""
        resumed_count = self._resume_state.resumed_image_count
        byte_count = FLOAT_BYTES * self._image_count * feature_count
        device_values = self._allocate_on_device(feature_count)
        # This decides the file's layout, so it must be the same in a resumed run, whatever the device holds.
        fits_in_memory = self._memory_bytes + byte_count <= MAX_MEMORY_BYTES
        if fits_in_memory:
            self._memory_bytes += byte_count
        if fits_in_memory or device_values is not None:
            self._checkpoint_bytes += byte_count
        else:
            self._disk_bytes += FLOAT_BYTES * (self._image_count - resumed_count) * feature_count
        if self._disk_bytes > self._free_disk_bytes:
            raise StriateError(
                f"The activations need at least {self._disk_bytes / 1e9:.1f} GB in {get_cache_path('scratch')}, which "
                f"has {self._free_disk_bytes / 1e9:.1f} GB free. Set STRIATE_CACHE to a larger disk, or choose one "
                "layer with `layer`."
            )
        buffer_class = MemoryBuffer if fits_in_memory else DiskBuffer
        file = self._resume_state.open_buffer_file(len(self._buffers))
        chunk_width = self._poolings[name].channel_count if name in self._poolings else COLUMNS_PER_CHUNK
        host_buffer = buffer_class(self._image_count, feature_count, chunk_width, file, resumed_count)
        if device_values is None:
            self._buffers[name] = host_buffer
        else:
            self._buffers[name] = DeviceBuffer(device_values, chunk_width, host_buffer)
        self._feature_counts[name] = feature_count
        self._row_counts[name] = resumed_count

    def _allocate_on_device(self, feature_count: int) -> Tensor | None:
        """Return an uninitialized (n_images, `feature_count`) matrix on the device, or None if it does not fit."""
        if FLOAT_BYTES * self._image_count * feature_count >= self._available_device_bytes:
            return None
        try:
            values = torch.empty(self._image_count, feature_count, dtype=torch.float32, device=self._device)
        except torch.OutOfMemoryError:  # another process has allocated the memory
            return None
        self._available_device_bytes -= values.nbytes
        return values

    def _save_progress_if_due(self) -> None:
        """Flush the buffers and record the progress, if every layer has received the current batch."""
        row_counts = set(self._row_counts.values())
        is_batch_complete = len(self._buffers) == len(self._layers) + len(self._poolings) and len(row_counts) == 1
        has_disk_space = self._disk_bytes + self._checkpoint_bytes < self._free_disk_bytes
        if self._resume_state.is_save_due and has_disk_space and is_batch_complete:
            self._host_copies.flush()
            for buffer in self._buffers.values():
                buffer.flush()
            self._resume_state.save_progress(row_counts.pop(), self._feature_counts)


def _compute_device_budget(device: torch.device, image_count: int) -> int:
    """Return the bytes of `device` that activations may occupy."""
    if device.type != "cuda":
        return 0
    metric_bytes = METRIC_WORKSPACE_BYTES + METRIC_MATRIX_COUNT * torch.float64.itemsize * image_count**2
    return int(DEVICE_MEMORY_FRACTION * (get_free_memory(device) - metric_bytes))


@contextlib.contextmanager
def _report_write_errors() -> Iterator[None]:
    """Convert a failure to store rows into a `StriateError` that is not retried, since some may be stored already."""
    try:
        yield
    except OSError as error:
        raise StriateError(
            f"Cannot write to {get_cache_path('scratch')}: {error.strerror}. Free space, or set STRIATE_CACHE."
        ) from error
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise StriateError("Cannot allocate pinned host memory for the activations. Free some memory.") from None


@contextlib.contextmanager
def record_layers(
    source: ResponseSource,
    image_loaders: Sequence[ImageLoader],
    layers: Sequence[str],
    poolings: Mapping[str, MaskPooling],
    use_sketch: bool = False,
    stimulus_hash: str | None = None,
) -> Iterator[LayerBuffers]:
    """Record several layers in one pass over the images, and yield their buffers.

    Args:
        source: The model.
        image_loaders: The images, each filling the field of view.
        layers: The layers whose features are stored.
        poolings: The masks of each layer whose pooled maps are stored.
        use_sketch: Whether to reduce a layer's features to at most `SKETCH_BUCKET_COUNT`.
        stimulus_hash: A hash of the images. With it, an interrupted pass resumes from its last saved batch.
    """
    runner = source.runner
    resume_key = None
    if stimulus_hash and runner and not (runner.is_stochastic or runner.identity.unhashable_reasons):
        settings = source.degrees, list(layers), list(poolings), use_sketch
        resume_key = hash_json(stimulus_hash, runner.identity.reuse_key, *settings)
    with open_resume_state(resume_key) as resume_state:
        device = runner.device if runner else CPU
        buffers = LayerBuffers(len(image_loaders), layers, poolings, use_sketch, resume_state, device)
        resumed_count = resume_state.resumed_image_count
        if resumed_count:
            log_status(f"Resuming after {resumed_count:,} of {len(image_loaders):,} images")
        source.record(image_loaders[resumed_count:], list(dict.fromkeys([*layers, *poolings])), buffers.append)
        buffers.finish_copies()
        yield buffers


def compute_layer_kernels(
    source: ResponseSource,
    image_loaders: Sequence[ImageLoader],
    layers: Sequence[str],
    use_sketch: bool = False,
    stimulus_hash: str | None = None,
    use_float32: bool = False,
) -> Generator[tuple[str, Kernel | IncompatibleModelError], None, None]:
    """Yield each of `layers` with its kernel, or with the error that says why it has none. See `record_layers`."""
    with record_layers(source, image_loaders, layers, {}, use_sketch, stimulus_hash) as buffers:
        for layer in layers:
            try:
                kernel: Kernel | IncompatibleModelError = buffers.compute_kernel(layer, source, use_float32)
            except IncompatibleModelError as error:
                kernel = error
            buffers.release_features(layer)
            yield layer, kernel
            del kernel
