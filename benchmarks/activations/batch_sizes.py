"""The batch size of a forward pass: its choice from the free memory, and its reduction after a failed allocation."""

from collections import Counter
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from striate.benchmarks.activations.hooks import ActivationCallback
from striate.model_zoo.utils.device_memory import get_free_memory, is_out_of_memory
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.progress import log_status

# On a CPU, small batches stay in the cache and are the fastest.
PIXELS_PER_BATCH = {"cpu": 8 * 224**2, "cuda": 64 * 224**2, "mps": 32 * 224**2}
MAX_BATCH_SIZE = 256
MAX_CUDA_BATCH_RATIO = 4  # to the default. Long kernels hide the time that the launching thread waits for the GIL
LIVE_TENSOR_COUNT = 8  # the estimated peak of a forward pass, in multiples of its largest layer
FREE_MEMORY_FRACTION = 1 / 3


def compute_default_batch_size(pixel_count: int, device: torch.device) -> int:
    """Return the batch size for inputs of `pixel_count` pixels, whatever the free memory."""
    return min(MAX_BATCH_SIZE, max(1, PIXELS_PER_BATCH[device.type] // pixel_count))


def fit_batch_size(default_size: int, feature_counts: Iterable[int], device: torch.device) -> int:
    """Return the batch size for the free memory of a CUDA `device`, and `default_size` for any other.

    Args:
        default_size: The result of `compute_default_batch_size`.
        feature_counts: The number of values for one image in the input and in each layer.
        device: The model's device.
    """
    if device.type != "cuda":
        return default_size
    bytes_per_image = LIVE_TENSOR_COUNT * torch.float32.itemsize * max(feature_counts)
    image_count = max(1, int(FREE_MEMORY_FRACTION * get_free_memory(device) / bytes_per_image))
    power_of_two = 1 << (image_count.bit_length() - 1)  # cuDNN plans its kernels again for each new shape
    return min(power_of_two, MAX_CUDA_BATCH_RATIO * default_size, MAX_BATCH_SIZE)


class BatchSplitter:
    """Runs batches in parts that fit in the device's memory, and passes on each image's activations exactly once.

    Args:
        sink: Receives the activations. If it runs out of memory itself, it must have stored nothing.
        max_size: The initial limit on the number of images in a part.

    Attributes:
        max_size: The current limit, which is halved after each out-of-memory error.
    """

    def __init__(self, sink: ActivationCallback, max_size: int) -> None:
        self.max_size = max_size
        self._sink = sink
        self._part_start = 0
        self._delivered_counts: Counter[str] = Counter()

    def deliver_new_rows(self, layer_name: str, activations: Tensor) -> None:
        """Pass on the rows of `activations` that a failed attempt has not delivered already."""
        new_rows = activations[self._delivered_counts[layer_name] - self._part_start :]
        if len(new_rows):
            self._sink(layer_name, new_rows)
            self._delivered_counts[layer_name] += len(new_rows)

    def run_in_parts(self, run_part: Callable[[Tensor], None], inputs: Tensor) -> None:
        """Call `run_part`, whose hooks call `deliver_new_rows`, until it has covered all rows of `inputs`."""
        self._part_start = 0
        self._delivered_counts.clear()
        while self._part_start < len(inputs):
            part = inputs[self._part_start : self._part_start + self.max_size]
            try:
                run_part(part)
                self._part_start += len(part)
            except (RuntimeError, StriateError) as error:
                self.max_size = reduce_batch_size(len(part), error)


def reduce_batch_size(batch_size: int, error: Exception) -> int:
    """Return the batch size for a retry after `error`. Raise it if it is no out-of-memory error."""
    if not is_out_of_memory(error):
        raise error
    if batch_size == 1:
        raise StriateError(
            "The device ran out of memory with a batch of one image. Free its memory, or pass `device=cpu`."
        ) from None
    log_status(f"The device ran out of memory with {batch_size} images in a batch. Retrying with {batch_size // 2}.")
    return batch_size // 2
