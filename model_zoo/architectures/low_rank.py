"""Low-rank adapters (LoRA): a trainable product of two thin matrices, added to a frozen layer's weight."""

import contextlib
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .heads import find_output_layers

ADAPTER_PARAMETER_NAMES = ("adapter_down", "adapter_up")


class LowRankLinear(nn.Linear):
    """A linear layer that shares the parameters of `layer`, and adds `adapter_up @ adapter_down` to its weight."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight = layer.weight
        self.bias = layer.bias
        self.adapter_down, self.adapter_up = _create_factors(layer.weight, rank)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (…, in_features) to (…, out_features)."""
        if self._is_merging_faster(inputs):
            merged_weight = torch.addmm(self.weight, self.adapter_up, self.adapter_down)
            return functional.linear(inputs, merged_weight, self.bias)
        update = functional.linear(functional.linear(inputs, self.adapter_down), self.adapter_up)
        return super().forward(inputs) + update

    def _is_merging_faster(self, inputs: Tensor) -> bool:
        """Return whether adding the update to the weight takes fewer operations than applying it to `inputs`."""
        if torch.is_grad_enabled():  # the backward pass would compute the gradient of the whole merged weight
            return False
        row_count = inputs.numel() // self.in_features
        return row_count * (self.in_features + self.out_features) > self.weight.numel()


class LowRankConv2d(nn.Conv2d):
    """An ungrouped convolution that shares the parameters of `layer`, with an adapter on its flattened filters."""

    def __init__(self, layer: nn.Conv2d, rank: int) -> None:
        geometry = {name: getattr(layer, name) for name in ("kernel_size", "stride", "padding", "dilation")}
        super().__init__(
            layer.in_channels, layer.out_channels, padding_mode=layer.padding_mode, device="meta", **geometry
        )
        self.weight = layer.weight
        self.bias = layer.bias
        self.adapter_down, self.adapter_up = _create_factors(layer.weight, rank)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (batch, in_channels, height, width) to (batch, out_channels, rows, columns)."""
        filters = self.adapter_down.unflatten(1, self.weight.shape[1:])
        update = functional.conv2d(self._conv_forward(inputs, filters, None), self.adapter_up[..., None, None])
        return super().forward(inputs) + update


def _create_factors(weight: Tensor, rank: int) -> tuple[nn.Parameter, nn.Parameter]:
    """Return a random (rank, fan-in) matrix and a zero (outputs, rank) matrix, so that the layer starts unchanged."""
    fan_in = weight[0].numel()
    down = weight.new_empty(rank, fan_in).normal_(std=fan_in**-0.5)
    up = weight.new_zeros(len(weight), rank)
    return nn.Parameter(down), nn.Parameter(up)


def insert_adapters(network: nn.Module, probe_images: Tensor, rank: int) -> None:
    """Add an adapter to each linear layer and ungrouped convolution that `probe_images` pass through, in place.

    The output layer keeps its weights. Layer names do not change.
    """
    output_paths = find_output_layers(network)
    for path in _list_called_layers(network, probe_images):
        if path in output_paths:
            continue
        layer = network.get_submodule(path)
        if isinstance(layer, nn.Conv2d):
            network.set_submodule(path, LowRankConv2d(layer, rank))
        elif isinstance(layer, nn.Linear):
            network.set_submodule(path, LowRankLinear(layer, rank))


@torch.no_grad()
def _list_called_layers(network: nn.Module, images: Tensor) -> list[str]:
    """Return the paths of the plain linear layers and ungrouped convolutions that `network` calls on `images`."""
    called_paths: dict[str, None] = {}

    def record_call(path: str, _layer: nn.Module, _inputs: Any) -> None:
        called_paths[path] = None

    with contextlib.ExitStack() as hooks:
        for path, layer in network.named_modules():
            # A subclass may transform its weight, and a hook would be lost with the layer that it is attached to.
            is_plain = type(layer) in (nn.Linear, nn.Conv2d) and not (layer._forward_hooks or layer._forward_pre_hooks)
            if path and is_plain and getattr(layer, "groups", 1) == 1:
                hooks.enter_context(layer.register_forward_pre_hook(partial(record_call, path)))
        network(images)
    return list(called_paths)
