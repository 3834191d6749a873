"""Discovery of a network's layers by running it: their order, their shapes, and which rows belong to which image."""

import contextlib
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from striate.benchmarks.activations.hooks import Layer, iter_tensors
from striate.model_zoo.utils.errors import StriateError

OUTPUT_LAYER_NAME = "logits"  # Brain-Score's name for what the network returns
LOGITS_KEY = "[logits]"
PROBE_IMAGE_COUNT = 4
# The indices of the probe images in each batch.
REFERENCE_BATCH = (0, 1, 2)
REPLACED_BATCH = (0, 3, 2)
SMALLER_BATCH = (0, 1)
REPLACED_INDEX = 1
SAMPLES_PER_AXIS = 16
RELATIVE_TOLERANCE = 1e-4  # of a layer's largest activation
MAX_NOISE_RATIO = 1.5  # a change of up to this multiple of the change between two seeds is attributed to noise

STATEFUL_REASON = (
    "gives a different output when the same images are repeated. It keeps state between batches, or draws noise from "
    "a generator that cannot be seeded. Reset the state at the start of `forward`, and draw noise with torch"
)
BATCH_DEPENDENT_REASON = (
    "gives one image a response that depends on the other images of its batch, as batch statistics do. "
    "Make it process each image independently"
)

# Runs the network on the probe images with the given indices, with the given seed for any noise.
ProbeFunction = Callable[[Sequence[int], int], object]


class _TensorId(NamedTuple):
    """The location of one output tensor within a forward pass. `Layer` documents the fields."""

    path: str
    call: int
    key: str


class _TensorSample(NamedTuple):
    """A tensor's full shape, and a strided float32 sample of its values."""

    shape: tuple[int, ...]
    values: Tensor


_PassOutputs = dict[_TensorId, _TensorSample]


@dataclass(frozen=True)
class Trace:
    """The layers of a network.

    Attributes:
        layers: The recordable layers, in the order in which they return.
        rejection_reasons: For each layer without an independent response to each image, the reason.
    """

    layers: dict[str, Layer]
    rejection_reasons: dict[str, str]


def trace_layers(module: nn.Module, run_probe: ProbeFunction) -> Trace:
    """Find the layers of `module` by comparing several forward passes.

    Two batch sizes reveal the batch axis of each output, and replacing one image reveals which rows belong to it. A
    submodule's plain name refers to its last call, as in Brain-Score, and to its logits or else its first tensor.
    """
    passes = _ProbePasses(module, run_probe)
    submodules = dict(module.named_modules())
    calls = {(tensor_id.path, tensor_id.call) for tensor_id in passes.reference}
    call_counts = Counter(path for path, _ in calls)
    layers: dict[str, Layer] = {}
    rejection_reasons: dict[str, str] = {}
    is_folded_by_step = False  # a layer that does not respond to the probes inherits the previous layer's row order
    for tensor_id in passes.reference:
        batch_axis = passes.find_batch_axis(tensor_id)
        if batch_axis is None:
            continue  # not a response to each image, such as a position embedding
        name = tensor_id.path or OUTPUT_LAYER_NAME
        if tensor_id.call + 1 < call_counts[tensor_id.path]:
            name += f"#{tensor_id.call + 1}"
        if name in layers or name in rejection_reasons:
            name += tensor_id.key

        # An image has several rows in windowed attention, and where time steps are folded into the batch.
        batch_shape = passes.smaller[tensor_id].shape
        rows_per_image = batch_shape[batch_axis] // len(SMALLER_BATCH)
        foldings = passes.find_consistent_foldings(tensor_id, batch_axis, rows_per_image)
        if not foldings:
            rejection_reasons[name] = STATEFUL_REASON if passes.is_stateful(tensor_id) else BATCH_DEPENDENT_REASON
            continue
        shape = batch_shape[:batch_axis] + batch_shape[batch_axis + 1 :]
        if rows_per_image > 1:
            shape = (rows_per_image, *shape)
            if len(foldings) == 1:
                (is_folded_by_step,) = foldings
        layers[name] = Layer(
            name=name,
            path=tensor_id.path,
            call=tensor_id.call,
            key=tensor_id.key,
            batch_axis=batch_axis,
            shape=shape,
            kind=type(submodules[tensor_id.path]).__name__,
            folded_by_step=is_folded_by_step and rows_per_image > 1,
        )
    return Trace(layers, rejection_reasons)


class _ProbePasses:
    """The sampled outputs of all submodules, for several batches of probe images.

    Attributes:
        reference: The outputs for `REFERENCE_BATCH`.
        replaced: The outputs for `REPLACED_BATCH`.
        smaller: The outputs for `SMALLER_BATCH`.
    """

    def __init__(self, module: nn.Module, run_probe: ProbeFunction) -> None:
        self._record_pass = partial(_record_pass, module, run_probe)
        self.reference = self._record_pass(REFERENCE_BATCH)
        try:
            self.replaced = self._record_pass(REPLACED_BATCH)
            self.smaller = self._record_pass(SMALLER_BATCH)
        except Exception as error:
            raise StriateError(
                f"The network ran on one batch, and failed on a later one ({type(error).__name__}: {error}). It "
                "probably keeps state between batches. Reset that at the start of `forward`."
            ) from error

    # Only a layer that fails the first comparison needs these two passes.
    @cached_property
    def _repeated(self) -> _PassOutputs:
        return self._record_pass(REFERENCE_BATCH)

    @cached_property
    def _reseeded(self) -> _PassOutputs:
        return self._record_pass(REFERENCE_BATCH, seed=1)

    def _compute_difference(self, tensor_id: _TensorId, other_pass: _PassOutputs) -> Tensor:
        """Return the absolute difference from the reference pass. It is infinite if the shapes differ."""
        reference = self.reference[tensor_id]
        other = other_pass.get(tensor_id)
        if other is None or other.shape != reference.shape:
            return torch.full_like(reference.values, torch.inf)
        return (other.values - reference.values).abs()

    def _compute_tolerance(self, tensor_id: _TensorId) -> float:
        return RELATIVE_TOLERANCE * float(self.reference[tensor_id].values.abs().max())

    def find_batch_axis(self, tensor_id: _TensorId) -> int | None:
        """Return the axis whose length is proportional to the batch size, or None unless there is exactly one."""
        if tensor_id not in self.smaller:
            return None
        length_pairs = zip(self.smaller[tensor_id].shape, self.reference[tensor_id].shape, strict=False)
        axes = []
        for axis, (smaller_length, reference_length) in enumerate(length_pairs):
            if len(REFERENCE_BATCH) * smaller_length == len(SMALLER_BATCH) * reference_length > 0:
                axes.append(axis)
        return axes[0] if len(axes) == 1 else None

    def is_stateful(self, tensor_id: _TensorId) -> bool:
        """Return whether the tensor changes when the same batch is repeated with the same seed."""
        return float(self._compute_difference(tensor_id, self._repeated).max()) > self._compute_tolerance(tensor_id)

    def find_consistent_foldings(self, tensor_id: _TensorId, batch_axis: int, rows_per_image: int) -> list[bool]:
        """Return the values of `Layer.folded_by_step` under which replacing one image changed no other image's rows."""
        batch_size = len(REFERENCE_BATCH)
        differences = self._compute_difference(tensor_id, self.replaced)
        differences = differences.movedim(batch_axis, 0).reshape(batch_size * rows_per_image, -1)
        row_indices = torch.arange(len(differences))
        # For each value of `folded_by_step`, the differences in the rows of the images that were not replaced.
        leakage = {
            False: differences[row_indices // rows_per_image != REPLACED_INDEX],
            True: differences[row_indices % batch_size != REPLACED_INDEX],
        }
        tolerance = self._compute_tolerance(tensor_id)
        foldings = [folding for folding in leakage if leakage[folding].max() <= tolerance]
        if foldings or self.is_stateful(tensor_id):
            return foldings
        # Poisson noise consumes more random numbers for some images than for others, which shifts the later draws.
        noise_level = self._compute_difference(tensor_id, self._reseeded).mean()
        best_folding = min(leakage, key=lambda folding: float(leakage[folding].mean()))
        return [best_folding] if leakage[best_folding].mean() < MAX_NOISE_RATIO * noise_level else []


def _record_pass(
    module: nn.Module, run_probe: ProbeFunction, image_indices: Sequence[int], seed: int = 0
) -> _PassOutputs:
    """Run one batch of probe images, and return a sample of every tensor that a submodule returns."""
    outputs: _PassOutputs = {}
    call_counts: Counter[str] = Counter()

    def record_output(path: str, _module: nn.Module, _input: object, output: object) -> None:
        tensors_with_logits_first = sorted(iter_tensors(output), key=lambda item: item[0] != LOGITS_KEY)
        for key, tensor in tensors_with_logits_first:
            if tensor.numel():
                outputs[_TensorId(path, call_counts[path], key)] = _sample_tensor(tensor)
        call_counts[path] += 1

    with contextlib.ExitStack() as hooks:
        for path, submodule in module.named_modules():
            # TorchScript hides the method, although a hook works on a scripted module that Python calls.
            hooks.enter_context(nn.Module.register_forward_hook(submodule, partial(record_output, path)))
        run_probe(image_indices, seed)
    return outputs


def _sample_tensor(tensor: Tensor) -> _TensorSample:
    """Keep at most `SAMPLES_PER_AXIS` entries along each axis, except an axis that may be the batch."""
    slices = []
    for length in tensor.shape:
        may_be_batch_axis = length % len(REFERENCE_BATCH) == 0
        step = 1 if may_be_batch_axis else math.ceil(length / SAMPLES_PER_AXIS)
        slices.append(slice(None, None, step))
    values = tensor[tuple(slices)].to("cpu", torch.float32).nan_to_num()
    return _TensorSample(tuple(tensor.shape), values)
