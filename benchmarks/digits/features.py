"""Feature extraction for digits, which are resized to fill the network's input."""

from functools import partial

import torch
from PIL import Image
from torch import Tensor

from striate.benchmarks.activations.buffers import CountSketch
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.errors import IncompatibleModelError
from striate.model_zoo.utils.progress import track_progress

DIGIT_SIZE_PX = 28


def preprocess_digits(runner: ModelRunner, digits: Tensor) -> Tensor:
    """Convert (digits, 28, 28, 1) uint8 `digits` to the network's input."""
    preprocess = runner.model.preprocess
    if isinstance(preprocess, Preprocessing) and preprocess.size == DIGIT_SIZE_PX:  # no resizing is needed
        channel_count = len(preprocess.mean)
        return preprocess.standardize(digits.expand(-1, -1, -1, channel_count))
    image_loaders = [partial(Image.fromarray, digit) for digit in digits[..., 0].numpy()]
    return runner.prepare_inputs(image_loaders)


def extract_features(
    runner: ModelRunner, layer: str, digits: Tensor, readout: Tensor | None = None, max_features: int | None = None
) -> Tensor:
    """Return the (digits, features) activations of `layer`, on the CPU.

    Args:
        runner: The network.
        layer: The layer's name.
        digits: The (digits, 28, 28, 1) uint8 images.
        readout: A (features, outputs) matrix by which to multiply each batch of activations.
        max_features: A wider layer is sketched to this many features, and `readout` is then not applied.
    """
    traced_layer = runner.get_layer(layer)
    sketch = None
    if max_features and traced_layer.feature_count > max_features:
        sketch = CountSketch(traced_layer.feature_count, runner.device, max_features)
    feature_count = min(traced_layer.feature_count, max_features or traced_layer.feature_count)
    if readout is not None and not sketch:
        feature_count = readout.shape[1]
    all_features = torch.empty(len(digits), feature_count)
    row_count = 0

    def collect_features(_layer: str, activations: Tensor) -> None:
        nonlocal row_count
        features = activations.reshape(len(activations), -1).float()
        if sketch:
            features = sketch(features)
        elif readout is not None:
            features = features @ readout
        all_features[row_count : row_count + len(features)] = features
        row_count += len(features)

    digit_batches = track_progress(digits.split(runner.batch_size), f"Running {runner.model.name}")
    with runner.inference_context():
        input_batches = (preprocess_digits(runner, digit_batch) for digit_batch in digit_batches)
        runner.record_batches(input_batches, [traced_layer], collect_features)
    if not torch.stack(all_features.aminmax()).isfinite().all():  # NaN propagates to both extremes
        raise IncompatibleModelError(
            f"The activations of {layer} are not all finite (NaN or infinity). Check the weights."
        )
    return all_features


def compute_normalization(features: Tensor) -> tuple[Tensor, float]:
    """Return the mean and scale for which (`features` − mean) × scale has rows of unit mean squared norm.

    After that normalization, one learning rate or penalty suits any layer.
    """
    if torch.equal(features.amin(0), features.amax(0)):
        raise IncompatibleModelError("The activations are identical for every digit. Choose another `layer`.")
    variance, mean = torch.var_mean(features, 0, correction=0)
    return mean, float(variance.sum().rsqrt())
