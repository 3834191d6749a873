"""Execution of a PyTorch model on images, with access to the activations of its layers."""

import contextlib
import inspect
import itertools
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.parameter import is_lazy

from striate.benchmarks.activations.batch_sizes import BatchSplitter, compute_default_batch_size, fit_batch_size
from striate.benchmarks.activations.candidate_layers import select_candidate_layers
from striate.benchmarks.activations.evaluation_mode import (
    bypass_compilation,
    enter_evaluation_mode,
    find_inherited_training_modes,
    seed_module_generators,
)
from striate.benchmarks.activations.hooks import ActivationCallback, Layer, capture_layers, iter_tensors
from striate.benchmarks.activations.identity_builder import compute_identity
from striate.benchmarks.activations.input_batches import iter_input_batches, prepare_inputs
from striate.benchmarks.activations.layout import Layout, create_pooled_layout, create_unknown_layout
from striate.benchmarks.activations.layout_probe import infer_layouts_by_perturbation, track_layouts
from striate.benchmarks.activations.model_identity import ModelIdentity
from striate.benchmarks.activations.perturbation import create_perturbed_images, find_spatial_axes
from striate.benchmarks.activations.spatial_pooling import POOLING_REQUIREMENTS, pool_layer
from striate.benchmarks.activations.tracing import OUTPUT_LAYER_NAME, PROBE_IMAGE_COUNT, Trace, trace_layers
from striate.benchmarks.activations.visible_region import measure_visible_region
from striate.model_zoo.layers import FILTER_LAYERS
from striate.model_zoo.model import PREPROCESS_FIX, Model
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.devices import (
    fork_rng,
    get_input_options,
    get_rng_state,
    select_device,
    use_full_precision,
)
from striate.model_zoo.utils.errors import IncompatibleModelError, StriateError, make_unknown_name_error, wrap_errors
from striate.model_zoo.utils.file_access_audit import record_opened_files
from striate.model_zoo.utils.images import ImageLoader
from striate.model_zoo.utils.module_snapshot import preserve_state
from striate.model_zoo.utils.progress import track_progress
from striate.model_zoo.utils.random_weights import copy_module
from striate.model_zoo.utils.transfers import copy_to_device

INPUT_HINT = "If it expects other input, give it `size` or its own preprocessing (docs/models.md)."


class ModelRunner:
    """A model on a device. The module runs only inside `inference_context`, which restores its state on exit.

    Attributes:
        model: The model.
        device: The device on which it runs.
        layers: The layers that can be recorded, pooled if the model asks for it, in the order of the forward pass.
        unpooled_layers: The same, before pooling.
        rejection_reasons: For each layer that cannot be recorded, the reason.
        input_axes: The y and x axes of one input, or None if the preprocessing keeps no such axes.
        input_size: The input's width in pixels.
        input_channel_count: The number of values for each pixel of the input.
        batch_size: The default number of images in a batch. See `select_batch_size`.
        is_stochastic: Whether the model or its preprocessing draws random numbers.
        first_filter_width: The width of the first layer's filters, or None for a model without filters.
        inherited_training_modes: The submodules that stay in training mode because the caller left them so.
        opened_files: The files that the user's code opened as it ran.
    """

    def __init__(self, model: Model, device: str | None = None) -> None:
        """Probe the preprocessing and trace the layers of `model`. By default, use the fastest available device."""
        self.model = model
        self.device = select_device(device)
        self._layouts: dict[str, Layout] = {}
        self._is_in_inference_context = False
        self._max_batch_size = sys.maxsize  # until an out-of-memory error
        _check_signature(model)
        with record_opened_files() as self.opened_files:
            with wrap_errors(f"The preprocessing of {model.name} failed", PREPROCESS_FIX):
                self._probe_preprocessing()
            input_shape = tuple(self._probe_inputs.shape[1:])
            with wrap_errors(f"{model.name} failed on input of shape {input_shape}", INPUT_HINT):
                self._initialize_lazy_layers()
                trace = self._trace_in_fastest_format()
        self.unpooled_layers = trace.layers
        self.layers = dict(trace.layers)
        self.rejection_reasons = trace.rejection_reasons
        if model.pool:
            self._pool_layers(model.pool)
        if not self.layers:
            self.get_layer(next(iter(self.rejection_reasons), OUTPUT_LAYER_NAME))  # raises the reason

    def _probe_preprocessing(self) -> None:
        """Preprocess the probe images, and derive the input geometry and the batch size from them."""
        with fork_rng(0):
            state_before = get_rng_state()
            self._probe_inputs = self.prepare_inputs(_create_probe_images())
            self.is_stochastic = get_rng_state() != state_before
        self.input_axes: tuple[int, int] | None = (1, 2)
        if not isinstance(self.model.preprocess, Preprocessing):
            self.input_axes = find_spatial_axes(self._prepare_perturbed_inputs())
        input_shape = self._probe_inputs.shape[1:]
        self.input_size = input_shape[-1]
        pixel_count = input_shape[1:].numel()
        if self.input_axes is not None:
            height, self.input_size = (input_shape[axis] for axis in self.input_axes)
            pixel_count = height * self.input_size
        self.input_channel_count = input_shape.numel() // pixel_count
        self.batch_size = compute_default_batch_size(pixel_count, self.device)

    def _prepare_perturbed_inputs(self) -> Tensor:
        inputs = []
        for load_image in create_perturbed_images():
            with fork_rng(0):  # so that a random crop is the same for all
                inputs.append(self.prepare_inputs([load_image]))
        return torch.cat(inputs)

    def _initialize_lazy_layers(self) -> None:
        """Replace a module with lazy layers by an initialized copy, so that the user's seed still draws its weights."""
        module = self.model.module
        if any(map(is_lazy, itertools.chain(module.parameters(), module.buffers()))):
            initialized_module = copy_module(module)
            initialized_module.eval()
            with torch.inference_mode(False), torch.no_grad(), fork_rng(0):
                initialized_module(self._probe_inputs.to(**get_input_options(initialized_module), copy=True))
            self.model = replace(self.model, module=initialized_module)

    def _trace_in_fastest_format(self) -> Trace:
        """Trace the layers in the channels-last memory format if the model accepts it, and keep that format."""
        if self._probe_inputs.dim() == 4:
            self._memory_format = torch.channels_last
            with contextlib.suppress(RuntimeError, StriateError):  # a model that calls `view` fails in this format
                return self._trace_layers()
        self._memory_format = torch.contiguous_format
        return self._trace_layers()

    def _trace_layers(self) -> Trace:
        module = self.model.module

        def run_probe(image_indices: Sequence[int], seed: int) -> object:
            with fork_rng(seed):
                has_generators = seed_module_generators(module, seed)
                state_before = get_rng_state()
                output = self.forward(self._probe_inputs[list(image_indices)])
                self.is_stochastic |= has_generators or get_rng_state() != state_before
                return output

        with self.inference_context():
            trace = trace_layers(module, run_probe)
            # Reading a parametrized weight runs code, which may update buffers, so it belongs in here too.
            filter_layers = (submodule for submodule in module.modules() if isinstance(submodule, FILTER_LAYERS))
            self.first_filter_width = next((layer.weight.shape[-1] for layer in filter_layers), None)
            self.inherited_training_modes = find_inherited_training_modes(module)
        return trace

    def _pool_layers(self, pool: str) -> None:
        """Replace each layer by its pooled form, and reject the layers that `pool` does not apply to."""
        layouts = self._measure_layouts(list(self.unpooled_layers.values()))
        self.layers = {}
        for name, layer in self.unpooled_layers.items():
            pooled_layer = pool_layer(layer, layouts[name], pool)
            if isinstance(pooled_layer, str):
                self.rejection_reasons[name] = pooled_layer
                continue
            self.layers[name] = pooled_layer
            self._layouts[name] = layouts[name]
            if pooled_layer.pooled_axes:
                self._layouts[name] = create_pooled_layout(pooled_layer.shape)
        if not any(layer.pooled_axes for layer in self.layers.values()):
            raise StriateError(f"No layer of {self.model.name} has {POOLING_REQUIREMENTS[pool]}. Omit `pool`.")

    @cached_property
    def candidate_layers(self) -> list[str]:
        """The layers that a layer map chooses among."""
        return select_candidate_layers(self.model.module, self.layers)

    @cached_property
    def visible_width(self) -> float:
        """The fraction of a square image's width that the preprocessing keeps."""
        size = self.input_size, self.input_size
        return measure_visible_region(self.model.preprocess, size, self.input_size).width

    @cached_property
    def identity(self) -> ModelIdentity:
        """The model's hashes, taken at the first access. A runner must not outlive a change of its module."""
        return compute_identity(self)

    def get_layer(self, name: str) -> Layer:
        """Return the layer called `name`, or raise an error that says why it cannot be recorded."""
        if name in self.rejection_reasons:
            raise IncompatibleModelError(f"The layer {name} of {self.model.name} {self.rejection_reasons[name]}.")
        if name not in self.layers:
            hint = "`striate layers MODEL` lists them."
            if isinstance(dict(self.model.module.named_modules()).get(name), torch.jit.ScriptModule):
                hint = "It lies inside TorchScript, of which only the output can be read. Use the unscripted module."
            raise make_unknown_name_error(f"layer of {self.model.name}", name, self.layers, hint)
        return self.layers[name]

    def get_layout(self, name: str) -> Layout:
        """Return the roles of the axes of the layer called `name`."""
        return self.get_layouts([name])[name]

    def get_layouts(self, names: Sequence[str]) -> dict[str, Layout]:
        """Return the layout of each named layer. Those that are not yet known share one pass over two images."""
        unmeasured_layers = [self.get_layer(name) for name in names if name not in self._layouts]
        if unmeasured_layers:
            self._layouts |= self._measure_layouts(unmeasured_layers)
        return {name: self._layouts[name] for name in names}

    def _measure_layouts(self, layers: Sequence[Layer]) -> dict[str, Layout]:
        """Return each layer's layout from position tracking, or from perturbation where tracking fails."""
        module = self.model.module
        with wrap_errors(f"{self.model.name} failed while its axes were probed"):
            with self.inference_context():
                layouts = track_layouts(module, layers, self.copy_to_device(self._probe_inputs[:2]), self.input_axes)
            untracked_layers = [layer for layer in layers if layouts[layer.name] is None]
            perturbed_layouts = {}
            if untracked_layers:
                with self.inference_context():
                    inputs = self._prepare_perturbed_inputs()
                    perturbed_layouts = infer_layouts_by_perturbation(module, self.forward, untracked_layers, inputs)
        return {
            layer.name: layouts[layer.name] or perturbed_layouts.get(layer.name) or create_unknown_layout(layer.shape)
            for layer in layers
        }

    def prepare_inputs(self, image_loaders: Sequence[ImageLoader]) -> Tensor:
        """Return the float32 batch of inputs for `image_loaders`, on the CPU."""
        return prepare_inputs(self.model.preprocess, image_loaders)

    @contextlib.contextmanager
    def inference_context(self) -> Iterator[None]:
        """Put the module in evaluation mode on the device, with a fixed seed, and undo every change on exit.

        A nested block only seeds again: it sees the outer block's weights, and the outer block undoes its changes.
        """
        module = self.model.module
        with contextlib.ExitStack() as stack:
            if not self._is_in_inference_context:
                self._dtype = get_input_options(module)["dtype"]
                stack.enter_context(preserve_state(module, self.device))
                stack.enter_context(use_full_precision())
                stack.enter_context(bypass_compilation())
                stack.callback(setattr, self, "_is_in_inference_context", False)
                self._is_in_inference_context = True
                with fork_rng(0):
                    enter_evaluation_mode(module, self._memory_format)
            seed_module_generators(module, 0)
            with torch.no_grad(), fork_rng(0):
                yield

    def copy_to_device(self, inputs: Tensor, copy: bool = True) -> Tensor:
        """Return `inputs` on the device. With `copy`, a model that works in place cannot overwrite the original."""
        return copy_to_device(inputs, self.device).to(self._dtype, copy=copy, memory_format=self._memory_format)

    def forward(self, inputs: Tensor, copy: bool = True) -> object:
        """Return the module's output for a batch. Call it only inside `inference_context`."""
        return self.model.module(self.copy_to_device(inputs, copy))

    def measure_seconds_per_image(self) -> float:
        """Return the measured duration of the forward pass, for each image of a full batch."""
        inputs = self._probe_inputs[torch.arange(self.batch_size) % len(self._probe_inputs)]
        with self.inference_context():
            self.forward(inputs)  # the first pass is slower
            start_time = time.monotonic()
            for _, output in iter_tensors(self.forward(inputs)):
                output.cpu()  # waits for a GPU
            return (time.monotonic() - start_time) / len(inputs)

    def select_batch_size(self) -> int:
        """Return the batch size for the free memory. That of a stochastic model is fixed: its draws depend on it."""
        if self.is_stochastic:
            return self.batch_size
        feature_counts = [layer.feature_count for layer in self.unpooled_layers.values()]
        return fit_batch_size(self.batch_size, [self._probe_inputs[0].numel(), *feature_counts], self.device)

    def iter_batches(self, image_loaders: Sequence[ImageLoader]) -> Generator[Tensor, None, None]:
        """Yield the inputs for `image_loaders`, on the device or on the CPU, loading ahead and showing the progress."""
        batch_size = self.select_batch_size()
        batches = [image_loaders[start : start + batch_size] for start in range(0, len(image_loaders), batch_size)]
        input_batches = iter_input_batches(self.model.preprocess, batches, self.device, self.is_stochastic)
        with contextlib.closing(input_batches):
            for _ in track_progress(batches, f"Running {self.model.name}"):
                yield next(input_batches)

    def record_images(
        self, image_loaders: Sequence[ImageLoader], layers: Sequence[Layer], sink: ActivationCallback
    ) -> None:
        """Run the model on all images, and pass the activations of `layers` to `sink`. See `record_batches`."""
        with self.inference_context(), contextlib.closing(self.iter_batches(image_loaders)) as batches:
            # Only a retry on an accelerator reads a batch twice.
            self.record_batches(batches, layers, sink, copy=self.device.type != "cpu")

    def record_batches(
        self, batches: Iterable[Tensor], layers: Sequence[Layer], sink: ActivationCallback, copy: bool = True
    ) -> None:
        """Run the model on `batches` of inputs, inside an existing `inference_context`.

        `sink` receives each layer's rows once and in order. After an out-of-memory error the batches are split, and
        one layer may then be ahead of another. Without `copy`, the model may overwrite the batches.
        """
        splitter = BatchSplitter(sink, self._max_batch_size)
        with self.attach_hooks(layers, splitter.deliver_new_rows, copy) as run_part:
            for inputs in batches:
                splitter.run_in_parts(run_part, inputs)
        self._max_batch_size = splitter.max_size

    @contextlib.contextmanager
    def capture_activations(
        self, layers: Sequence[Layer], sink: ActivationCallback
    ) -> Iterator[Callable[[Tensor], None]]:
        """Enter `inference_context`, and yield a function that runs one batch and passes `layers` to `sink`."""
        with self.inference_context(), self.attach_hooks(layers, sink) as run_batch:
            yield run_batch

    @contextlib.contextmanager
    def attach_hooks(
        self, layers: Sequence[Layer], sink: ActivationCallback, copy: bool = True
    ) -> Iterator[Callable[[Tensor], None]]:
        """Yield the same function as `capture_activations`, inside an existing `inference_context`."""
        with capture_layers(self.model.module, partial(self.forward, copy=copy), layers, sink) as run_batch:
            yield wrap_errors(f"{self.model.name} failed on the stimuli")(run_batch)


def _create_probe_images() -> list[ImageLoader]:
    """Return noise images whose brightness differs, so that batch statistics are detectable."""
    noise = np.random.default_rng(0).integers(0, 256, (PROBE_IMAGE_COUNT, 233, 251, 3), dtype=np.uint8)
    noise[-1] //= 3
    return [partial(Image.fromarray, pixels) for pixels in noise]


def _check_signature(model: Model) -> None:
    """Raise unless the module's `forward` can be called with a single positional argument."""
    if isinstance(model.module, torch.jit.ScriptModule):
        return
    try:
        inspect.signature(model.module.forward).bind("images")
    except TypeError as error:
        raise StriateError(
            f"The `forward` of {model.name} cannot be called with a batch of images alone ({error}). "
            "Give its other arguments defaults, or wrap it in a module that supplies them."
        ) from None
