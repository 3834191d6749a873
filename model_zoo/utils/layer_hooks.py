"""The location of a layer's output in a forward pass, and the hooks that read it."""

import contextlib
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor, nn


class _StopForward(BaseException):
    """Ends a forward pass after the last requested layer. It is not an `Exception`, so models do not catch it."""


@dataclass(frozen=True)
class Layer:
    """One tensor that a submodule returns, and how to read one response for each image from it.

    Attributes:
        name: The name that users give.
        path: The submodule's path; empty for the network itself.
        call: The index of the submodule's call within one forward pass.
        key: The tensor's key in a tuple or dict, such as "[1]" or "[name]"; empty for a bare tensor.
        batch_axis: The tensor's batch axis.
        shape: The shape of one image's response, after any pooling.
        kind: The submodule's class name.
        folded_by_step: With several rows for each image, whether they are ordered by step first and then by image.
        pooled_axes: The axes that are averaged over, counting the batch as axis 0.
        pooled_indices: The flat indices within `pooled_axes` that enter the average. None means all.
    """

    name: str
    path: str
    call: int
    key: str
    batch_axis: int
    shape: tuple[int, ...]
    kind: str
    folded_by_step: bool = False
    pooled_axes: tuple[int, ...] = ()
    pooled_indices: tuple[int, ...] | None = None

    @property
    def feature_count(self) -> int:
        """The number of values in one image's response."""
        return math.prod(self.shape)

    def move_batch_first(self, tensor: Tensor, batch_size: int) -> Tensor:
        """Return the submodule's `tensor` as (batch, …), with all of an image's rows under its index."""
        tensor = tensor.movedim(self.batch_axis, 0)
        if self.folded_by_step:
            return tensor.unflatten(0, (-1, batch_size)).swapaxes(0, 1)
        if len(tensor) != batch_size:
            return tensor.unflatten(0, (batch_size, -1))
        return tensor

    def pool(self, activations: Tensor) -> Tensor:
        """Return the (batch, *shape) response, given the unpooled (batch, …) `activations`."""
        if not self.pooled_axes:
            return activations
        if self.pooled_indices is None:
            return activations.mean(self.pooled_axes)
        axis_count = len(self.pooled_axes)
        by_position = activations.movedim(self.pooled_axes, tuple(range(1, axis_count + 1))).flatten(1, axis_count)
        return by_position[:, list(self.pooled_indices)].mean(1)

    def read(self, output: object, batch_size: int) -> Tensor:
        """Return the (batch, *shape) response, given the submodule's `output`."""
        tensor = dict(iter_tensors(output))[self.key]
        return self.pool(self.move_batch_first(tensor, batch_size))


def iter_tensors(output: object, key: str = "") -> Iterator[tuple[str, Tensor]]:
    """Yield the key and value of each floating-point tensor in a module's `output`, which may be nested."""
    if isinstance(output, Tensor):
        if output.is_floating_point():
            yield key, output
    elif isinstance(output, Mapping | tuple | list):
        items = output.items() if isinstance(output, Mapping) else enumerate(output)
        for name, value in items:
            yield from iter_tensors(value, f"{key}[{name}]")


@contextlib.contextmanager
def hook_outputs(
    module: nn.Module,
    forward: Callable[[Tensor], object],
    layers: Sequence[Layer],
    on_output: Callable[[Layer, object, int], None],
) -> Iterator[Callable[[Tensor], None]]:
    """Yield a function that runs one batch through `forward`, as far as the last of `layers`.

    `on_output` gets each layer, its submodule's output and the batch size, before a later in-place operation
    can alter the output.
    """
    call_counts: Counter[str] = Counter()
    pending_names: set[str] = set()
    batch_size = 0

    def handle_output(path: str, _module: nn.Module, _input: object, output: object) -> None:
        for layer in layers:
            if (layer.path, layer.call) == (path, call_counts[path]):
                on_output(layer, output, batch_size)
                pending_names.discard(layer.name)
        call_counts[path] += 1
        if not pending_names:
            raise _StopForward(pending_names)

    def run_batch(inputs: Tensor) -> None:
        nonlocal batch_size
        batch_size = len(inputs)
        call_counts.clear()
        pending_names.update(layer.name for layer in layers)
        try:
            forward(inputs)
        except _StopForward as stop:
            if stop.args[0] is not pending_names:  # it belongs to an enclosing pass, as around an encoding model
                raise
        else:
            raise RuntimeError(f"the forward pass did not call {', '.join(sorted(pending_names))}")

    submodules = dict(module.named_modules())
    with contextlib.ExitStack() as hooks:
        for path in {layer.path for layer in layers}:
            # TorchScript hides the method, although a hook works on a scripted module that Python calls.
            hooks.enter_context(nn.Module.register_forward_hook(submodules[path], partial(handle_output, path)))
        yield run_batch
