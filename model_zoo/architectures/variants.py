"""The layers that follow each convolution: the variants that the divisive-normalization paper compares."""

import contextlib
import copy
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ..layers import DivisiveNorm2d, MillerNorm2d, RecurrentDivisiveNorm2d, SurroundNorm2d, default_group_size
from ..layers.divisive_norm import LogGainDivisiveNorm2d, check_group_size
from ..layers.pixelwise import requires_plain_formula

KINDS = ("grouped", "shared", "recurrent", "miller", "surround", "local_response", "group_norm")
UNGROUPED_KINDS = ("miller", "local_response")
DEFAULT_FIRST_GROUP_SIZE = 8
# `MillerNorm2d` is too expensive to recompute, and a subclass may be random or have state.
RECOMPUTED_LAYER_TYPES = (DivisiveNorm2d, LogGainDivisiveNorm2d, RecurrentDivisiveNorm2d)


@dataclass(frozen=True)
class Variant:
    """The stages of a block, and their initialization.

    Attributes:
        relu: Whether a ReLU follows the convolution.
        divnorm: Whether the block has the normalization that `kind` names.
        batch_norm: Whether the block has a batch norm.
        kind: One of `KINDS`, of which "local_response" and "group_norm" are controls.
        group_size: The group size of every block.
        p: Without `group_size`, the exponent of `default_group_size` for all blocks but the first.
        first_group_size: The group size of the first block. By default, `group_size`, or else 8.
        group_init: If positive, the `spread` of `initialize_in_groups`: the paper's g_p.
        miller_decay: The initial λ of `MillerNorm2d`.
        centre: Whether the block ends in `ChannelCentring`, which the paper does not use.
        gain: The initial γ. The default is the paper's.
        sigma: The initial σ. By default, that of the layer's class.
        log_gain: Whether to learn log γ instead of γ.
        kaiming_init: Whether to use Kaiming-normal filters (fan in) and zero biases, instead of PyTorch's default.
        surround: For kind="surround", the standard deviation of the Gaussian surround, in positions of the feature
            map. By default, the surround is the entire map.
        exponent: For kind="surround", β. By default, that of `SurroundNorm2d`.
    """

    relu: bool = True
    divnorm: bool = False
    batch_norm: bool = True
    kind: str = "grouped"
    group_size: int | None = None
    p: float = 0.5
    first_group_size: int | None = None
    group_init: float = 0.0
    miller_decay: float = 2.0
    centre: bool = False
    gain: float = 10.0
    sigma: float | None = None
    log_gain: bool = False
    kaiming_init: bool = False
    surround: float | None = None
    exponent: float | None = None

    def __post_init__(self) -> None:
        """Validate the settings."""
        if self.kind not in KINDS:
            raise ValueError(f"`kind` must be one of {', '.join(KINDS)}; got {self.kind!r}.")
        if not 0 <= self.p <= 1:
            raise ValueError(f"`p` must be from 0 to 1; got {self.p}.")
        if self.log_gain and self.kind == "recurrent":
            raise ValueError("`log_gain` is not supported with kind='recurrent'.")
        if self.kind != "surround" and (self.surround is not None or self.exponent is not None):
            raise ValueError(f"`surround` and `exponent` require kind='surround'; got kind={self.kind!r}.")
        if self.surround is not None and not self.surround > 0:
            raise ValueError(f"`surround` must be positive; got {self.surround}.")
        if self.group_size is not None:
            self._check_group_size()

    def _check_group_size(self) -> None:
        """Raise if `group_size` would be ignored, or would make another setting be ignored."""
        if self.p != Variant.p:
            raise ValueError(f"Pass only one of `group_size` and `p`; got group_size={self.group_size}, p={self.p}.")
        if self.kind in UNGROUPED_KINDS and not self.group_init:
            raise ValueError(f"`group_size` does not apply to kind={self.kind!r}, which pools over a sliding window.")

    def select_group_size(self, channel_count: int, is_first: bool) -> int:
        """Return the group size of a block with `channel_count` channels."""
        if is_first and self.first_group_size is not None:
            return self.first_group_size
        if self.group_size is not None:
            check_group_size(channel_count, self.group_size)
            return self.group_size
        return DEFAULT_FIRST_GROUP_SIZE if is_first else default_group_size(channel_count, self.p)

    def build_normalization(self, channel_count: int, group_size: int) -> nn.Module:
        """Return the normalization layer that `kind` names."""
        if self.kind == "miller":
            return MillerNorm2d(channel_count, self.miller_decay)
        if self.kind == "local_response":
            return nn.LocalResponseNorm(5, alpha=5e-4, k=2)  # AlexNet's values; torch divides α by the window size
        if self.kind == "group_norm":
            return nn.GroupNorm(channel_count // group_size, channel_count)
        optional_settings = {"sigma": self.sigma, "exponent": self.exponent}
        settings: dict[str, Any] = {name: value for name, value in optional_settings.items() if value is not None}
        if self.kind == "surround":
            check_group_size(channel_count, group_size)
            if self.surround is not None:
                settings["surrounds"] = [self.surround] * (channel_count // group_size)
            return SurroundNorm2d(channel_count, group_size, **settings)
        layer_class: type[DivisiveNorm2d] = DivisiveNorm2d
        if self.kind == "recurrent":
            layer_class = RecurrentDivisiveNorm2d
        elif self.log_gain:
            layer_class = LogGainDivisiveNorm2d
        return layer_class(channel_count, group_size, gain=self.gain, shared=self.kind == "shared", **settings)

    def build_block(self, conv: nn.Conv2d, pool: nn.Module | None = None, is_first: bool = False) -> "Block":
        """Return a block that starts with `conv`, which `kaiming_init` and `group_init` reinitialize in place."""
        channel_count = conv.out_channels
        group_size = self.select_group_size(channel_count, is_first)
        stages: OrderedDict[str, nn.Module] = OrderedDict(conv=conv)
        if self.relu:
            stages["relu"] = nn.ReLU(inplace=True)
        if self.divnorm:
            stages["divnorm"] = self.build_normalization(channel_count, group_size)
        if self.batch_norm:
            stages["norm"] = nn.BatchNorm2d(channel_count)
        if pool is not None:
            stages["pool"] = pool
        if self.centre:
            stages["centre"] = ChannelCentring()

        if self.kaiming_init:
            nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
            if conv.bias is not None:
                nn.init.zeros_(conv.bias)
        if self.group_init:
            initialize_in_groups(conv, group_size, self.group_init)
        return Block(stages)


@torch.no_grad()
def initialize_in_groups(conv: nn.Conv2d, group_size: int, spread: float = 0.5) -> None:
    """Set each group's filters to its first one, plus Gaussian noise of `spread` × the weights' standard deviation."""
    check_group_size(conv.out_channels, group_size)
    centres = conv.weight[::group_size].repeat_interleave(group_size, 0)
    conv.weight.copy_(centres + spread * conv.weight.std() * torch.randn_like(centres))


class ChannelCentring(nn.Module):
    """Subtract each pixel's mean over the channels, for a deep network with DN and no batch norm.

    DN's outputs are all positive. Without centring, the next filters soon learn a large constant drive, and the next DN
    divides by it, until little of the image's signal remains.
    """

    def forward(self, maps: Tensor) -> Tensor:
        """Centre `maps` of shape (batch, channels, height, width)."""
        return maps - maps.mean(1, keepdim=True)


class Block(nn.Sequential):
    """A `Sequential` that recomputes DN's output in the backward pass instead of storing it, to save memory."""

    def forward(self, maps: Tensor) -> Tensor:
        """Apply each layer in turn to `maps` of shape (batch, channels, height, width)."""
        saving_context: contextlib.AbstractContextManager = contextlib.nullcontext()
        for layer in self:
            with saving_context:
                output = layer(maps)
            if _is_recomputable(layer) and output.requires_grad:
                saving_context = _recompute_in_backward(layer, maps, output)
            else:
                saving_context = contextlib.nullcontext()
            maps = output
        return maps


def _is_recomputable(layer: nn.Module) -> bool:
    """Return whether `layer` is a DN layer whose `forward` reproduces its output. A hook may have changed that."""
    if requires_plain_formula() or type(layer) not in RECOMPUTED_LAYER_TYPES:
        return False
    return not (layer._forward_hooks or layer._forward_pre_hooks)


def _recompute_in_backward(layer: nn.Module, drive: Tensor, output: Tensor) -> contextlib.AbstractContextManager:
    """Return a context in which autograd does not save `output`, but recomputes it from `drive` when needed."""
    output_id = id(output)  # a reference would keep the tensor alive
    # `torch.func.functional_call` restores the layer's own parameters before the backward pass.
    bound_layer = copy.copy(layer)
    bound_layer._parameters = dict(layer._parameters)

    def pack_tensor(tensor: Tensor) -> Tensor | None:
        return None if id(tensor) == output_id else tensor.detach()

    def unpack_tensor(packed: Tensor | None) -> Tensor:
        if packed is not None:
            return packed
        with torch.enable_grad():  # as in the forward pass, so that the layer selects the same kernel
            return bound_layer.forward(drive.detach()).detach()

    return torch.autograd.graph.saved_tensors_hooks(pack_tensor, unpack_tensor)
