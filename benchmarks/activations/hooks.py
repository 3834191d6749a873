"""Capture of layers' activations during a forward pass."""

import contextlib
from collections.abc import Callable, Sequence

from torch import Tensor, nn

from striate.model_zoo.utils.layer_hooks import Layer, hook_outputs
from striate.model_zoo.utils.layer_hooks import iter_tensors as iter_tensors

# Called with a layer's name and its (batch, …) activations, batch after batch. The model may overwrite the tensor
# afterwards, so a sink copies what it keeps.
ActivationCallback = Callable[[str, Tensor], None]


def capture_layers(
    module: nn.Module, forward: Callable[[Tensor], object], layers: Sequence[Layer], sink: ActivationCallback
) -> contextlib.AbstractContextManager[Callable[[Tensor], None]]:
    """Return a context whose value runs one batch through `forward`, and passes each of `layers` to `sink`."""

    def read_layer(layer: Layer, output: object, batch_size: int) -> None:
        sink(layer.name, layer.read(output, batch_size))

    return hook_outputs(module, forward, layers, read_layer)
