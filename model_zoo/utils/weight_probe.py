"""Detection of the tensors that a network uses as weights, however it stores them, by tracing one forward pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

# The ATen operators that convolutions, linear layers, `matmul` and `einsum` are lowered to.
CONTRACTIONS = frozenset(
    {"convolution", "_convolution", "deform_conv2d", "mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "_cdist_forward"}
)
# In place of a tensor's sources, if it depends on the images.
FROM_INPUT = None


@dataclass(frozen=True)
class WeightUse:
    """An operand that a convolution or matrix product applies to activations.

    Attributes:
        shape: The operand's shape.
        sources: The tensors that it was computed from, among those that existed before the forward pass.
    """

    shape: torch.Size
    sources: Sequence[Tensor]


def find_weight_uses(module: nn.Module, inputs: Tensor) -> list[WeightUse]:
    """Run `module` on `inputs`, and return each use of a tensor that is independent of them as a weight or bias."""
    with torch.no_grad(), _SourceTracker(inputs) as tracker:
        module(inputs)
    return tracker.weight_uses


def list_dense_tensors(value: object) -> list[Tensor]:
    """Return the strided tensors in an operator's arguments or results, which may be nested in lists."""
    if isinstance(value, list | tuple):
        tensors = []
        for element in value:
            tensors += list_dense_tensors(element)
        return tensors
    if isinstance(value, Tensor) and value.layout == torch.strided and not value.is_nested:
        return [value]
    return []


class _SourceTracker(TorchDispatchMode):
    """A dispatch mode that records, for each storage, the pre-existing tensors that its values derive from."""

    def __init__(self, inputs: Tensor) -> None:
        super().__init__()
        self.weight_uses: list[WeightUse] = []
        self._sources = WeakIdKeyDictionary({inputs.untyped_storage(): FROM_INPUT})

    def __torch_dispatch__(self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = operator(*args, **kwargs)
        name = operator.overloadpacket.__name__
        operands = list_dense_tensors([args, list(kwargs.values())])
        if name == "lift_fresh":  # `torch.tensor(...)` inside `forward`
            operands = []
        operand_sources = [self._get_sources(operand) for operand in operands]
        result_sources: dict[int, Tensor] | None = FROM_INPUT
        if FROM_INPUT not in operand_sources:
            result_sources = {}
            for sources in operand_sources:
                result_sources.update(sources or {})
        elif name in CONTRACTIONS:
            for operand, sources in zip(operands, operand_sources, strict=True):
                if sources:
                    self.weight_uses.append(WeightUse(operand.shape, list(sources.values())))
        for tensor in list_dense_tensors(result):
            self._sources[tensor.untyped_storage()] = result_sources
        return result

    def _get_sources(self, tensor: Tensor) -> dict[int, Tensor] | None:
        storage = tensor.untyped_storage()
        return self._sources.get(storage, {storage.data_ptr(): tensor})
