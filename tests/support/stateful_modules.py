"""Modules whose `eval` or `forward` changes their state, and an independent record of a module's state."""

import copy
import dataclasses
import types
from collections import OrderedDict, deque

import numpy as np
import torch
from torch import nn
from torch.ao import quantization


class MergingConv(nn.Conv2d):
    """Merges a low-rank update into its filters in evaluation mode. Its `train` returns None, as loralib's does."""

    def __init__(self):
        super().__init__(6, 6, 3, padding=1)
        self.update = nn.Parameter(torch.randn_like(self.weight) / 3)
        self.is_merged = False

    def train(self, mode=True):
        super().train(mode)
        if mode == self.is_merged:
            self.weight.data += -self.update if mode else self.update
            self.is_merged = not mode


class FusingBlock(nn.Module):
    """Replaces its submodules in evaluation mode, as re-parameterized networks do."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(6, 6, 1)
        self.norm = nn.BatchNorm2d(6)

    def train(self, mode=True):
        super().train(mode)
        if not mode and isinstance(self.norm, nn.BatchNorm2d):
            self.conv = nn.utils.fuse_conv_bn_eval(self.conv, self.norm)
            self.norm = nn.Identity()
        return self

    def forward(self, maps):
        return self.norm(self.conv(maps))


class FreezingConv(nn.Conv2d):
    """Freezes its parameters and drops their gradients in evaluation mode."""

    def __init__(self):
        super().__init__(6, 6, 1)

    def train(self, mode=True):
        self.requires_grad_(mode)
        self.zero_grad()
        return super().train(mode)


@dataclasses.dataclass(slots=True)
class SlottedStatistics:
    call_count: int = 0


class Statistics:
    def __init__(self):
        self.call_count = 0
        self.generator = np.random.default_rng(0)


class LoggingLayer(nn.Module):
    """Records each call in every kind of attribute, without changing its output."""

    def __init__(self):
        super().__init__()
        self.register_buffer("incremented", torch.zeros(()))
        self.register_buffer("reassigned", torch.zeros(1))
        self.register_buffer("transient", torch.zeros(1), persistent=False)
        self.plain_tensor = torch.zeros(2)
        self.array = np.zeros(2)
        self.history = []
        self.recent = deque(maxlen=2)
        self.batch_sizes = set()
        self.nested = {"means": [torch.zeros(1)], "order": OrderedDict(a=1, b=2)}
        self.statistics = Statistics()
        self.slotted = SlottedStatistics()
        self.namespace = types.SimpleNamespace(call_count=0)

    def forward(self, maps):
        self.incremented += 1
        self.reassigned = torch.cat([self.reassigned, torch.ones(1)])
        self.transient.resize_(3).fill_(1)
        self.plain_tensor.add_(1)
        self.array += 1
        self.history.append(len(maps))
        self.recent.append(len(maps))
        self.batch_sizes.add(len(maps))
        self.nested["means"][0] += maps.mean().detach()
        self.nested["order"].move_to_end("a")
        for holder in (self.statistics, self.slotted, self.namespace):
            holder.call_count += 1
        self.statistics.generator.random()
        self.last_shape = maps.shape
        self.register_buffer("cache", maps.detach())
        return maps


class RenormalizingConv(nn.Conv2d):
    """Constrains its filters in place at each call, as max-norm layers do."""

    def __init__(self):
        super().__init__(6, 6, 3, padding=1)

    def forward(self, maps):
        with torch.no_grad():
            self.weight.clamp_(-0.05, 0.05)
        return super().forward(maps)


def create_calibrated_quantizer():
    """Return a fake quantizer whose observer has recorded a range."""
    quantizer = quantization.FakeQuantize()
    quantizer(3 * torch.randn(1000))
    return quantizer


STATEFUL_LAYERS = {
    "merging": MergingConv,
    "fusing": FusingBlock,
    "freezing": FreezingConv,
    "logging": LoggingLayer,
    "renormalizing": RenormalizingConv,
    "observer": quantization.HistogramObserver,
    "fake quantizer": create_calibrated_quantizer,
    "spectral norm": lambda: nn.utils.parametrizations.spectral_norm(nn.Conv2d(6, 6, 3, padding=1)),
    "hooked spectral norm": lambda: nn.utils.spectral_norm(nn.Conv2d(6, 6, 3, padding=1)),
    "batch norm": lambda: nn.BatchNorm2d(6),
}


def create_stateful_network(kind):
    """Return a network in training mode whose layer "2" is `STATEFUL_LAYERS[kind]`."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 6, 5, 4), nn.ReLU(), STATEFUL_LAYERS[kind](), nn.Dropout(), nn.Tanh())


def record_state(value):
    """Return a comparable record of `value` and all that it refers to, with each tensor's identity and memory."""
    if isinstance(value, torch.Tensor):
        gradient = record_state(value.grad) if value.is_leaf else None
        memory = id(value), value.data_ptr(), value.stride(), value._version, value.device, value.dtype
        return memory, value.untyped_storage().resizable(), value.requires_grad, gradient, repr(value.tolist())
    if isinstance(value, np.ndarray):
        return id(value), value.tolist()
    if isinstance(value, np.random.Generator):
        return copy.deepcopy(value.bit_generator.state)
    if isinstance(value, dict):
        return id(value), [(key, record_state(element)) for key, element in value.items()]
    if isinstance(value, list | tuple | deque | set):
        return [record_state(element) for element in value]
    if isinstance(value, nn.Module | Statistics | types.SimpleNamespace):
        return id(value), type(value), record_state(vars(value))
    return repr(value)
