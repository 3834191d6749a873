"""Tracking of each image position through a forward pass, operator by operator.

No shape can say which axis is spatial: ConvNeXt-T at 384 px has a 96 × 96 × 96 map, and 257 tokens may be a class token
and 16 × 16 patches, or five special tokens and 14 × 18. A perturbation of the image cannot either, once receptive
fields span the image. The operators that the network runs do, whatever its weights are.
"""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from striate.benchmarks.activations.label_rules import (
    Operation,
    compute_result_labels,
    get_matrix_operands,
    is_pairwise_product,
)
from striate.benchmarks.activations.position_labels import (
    CLASS_TOKEN,
    REGISTER_TOKEN,
    UNLABELLED,
    collapse_constant_axes,
)
from striate.model_zoo.utils.weight_probe import list_dense_tensors

Geometry = tuple[torch.Size, tuple[int, ...], int]  # a tensor's shape, strides and offset in its storage

# The names that timm, torchvision and transformers give their learned tokens, and close variants.
TOKEN_NAME_PATTERNS = {
    CLASS_TOKEN: re.compile(r"(cls|class)_?(tok|emb)\w*(\.weight)?$|(^|\.)cls$", re.IGNORECASE),
    REGISTER_TOKEN: re.compile(r"(reg|register|storage)s?_?tok\w*(\.weight)?$|(^|\.)(reg|register)s?$", re.IGNORECASE),
}


class _StorageLabels:
    """The labels of one storage's elements.

    While one tensor covers the storage, they stay broadcast along its channels. Only a view makes them dense.

    Attributes:
        element_count: The storage's size.
        creation_index: Lower for a storage that was labelled earlier.
        is_pairwise: Whether each element relates two positions, as an attention weight does.
    """

    def __init__(self, element_count: int, creation_index: int) -> None:
        self.element_count = element_count
        self.creation_index = creation_index
        self.is_pairwise = False
        self._dense: Tensor | None = None
        self._broadcast: tuple[Geometry, Tensor] | None = None

    def read(self, tensor: Tensor) -> Tensor:
        """Return the labels of `tensor`, which lies in this storage."""
        geometry = _get_geometry(tensor)
        if self._broadcast is not None and self._broadcast[0] == geometry:
            return self._broadcast[1]
        return self._make_dense().as_strided(*geometry)

    def write(self, tensor: Tensor, labels: Tensor) -> None:
        """Set the labels of `tensor`, which lies in this storage."""
        geometry = _get_geometry(tensor)
        labels = collapse_constant_axes(labels).clone().expand(tensor.shape)  # they may be a view of `_dense`
        if tensor.numel() == self.element_count:
            self._dense = None
            self._broadcast = geometry, labels
        else:
            self._make_dense().as_strided(*geometry).copy_(labels)
            self._broadcast = None

    def _make_dense(self) -> Tensor:
        if self._dense is None:
            self._dense = torch.full((self.element_count,), UNLABELLED, dtype=torch.int32, device="cpu")
            if self._broadcast is not None:
                geometry, labels = self._broadcast
                self._dense.as_strided(*geometry).copy_(labels)
        return self._dense


def _get_geometry(tensor: Tensor) -> Geometry:
    return tensor.shape, tensor.stride(), int(tensor.storage_offset())


def _count_storage_elements(tensor: Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.element_size()


class PositionTracker(TorchDispatchMode):
    """A dispatch mode that keeps the position labels of every tensor that is computed under it."""

    def __init__(self, module: nn.Module) -> None:
        """Label the class and register tokens among the parameters and buffers of `module`."""
        super().__init__()
        # By storage, and then by element size, since a complex tensor may be viewed as a real one.
        self._storages = WeakIdKeyDictionary()
        self._creation_counter = itertools.count()
        self._is_paused = False
        for name, tensor in itertools.chain(module.named_parameters(), module.named_buffers()):
            for label, pattern in TOKEN_NAME_PATTERNS.items():
                if pattern.search(name):
                    self.set_labels(tensor, torch.tensor(label, dtype=torch.int32))

    @contextlib.contextmanager
    def pause(self) -> Iterator[None]:
        """Leave the block's own operators untracked."""
        was_paused = self._is_paused
        self._is_paused = True
        try:
            with torch.inference_mode():  # or labels that were made in that mode could not be updated
                yield
        finally:
            self._is_paused = was_paused

    def get_labels(self, tensor: Tensor) -> Tensor:
        """Return the labels of `tensor`, on the CPU, as a view with the tensor's shape."""
        storage_labels = self._find_storage_labels(tensor)
        if storage_labels is None:
            return torch.full((), UNLABELLED, dtype=torch.int32, device="cpu").expand(tensor.shape)
        return storage_labels.read(tensor)

    def set_labels(self, tensor: Tensor, labels: Tensor, is_pairwise: bool = False) -> None:
        """Label `tensor`, and thereby its views. `labels` must broadcast to its shape."""
        with self.pause():
            storage_labels = self._find_storage_labels(tensor)
            if storage_labels is None:
                storage_labels = _StorageLabels(_count_storage_elements(tensor), next(self._creation_counter))
                self._storages.setdefault(tensor.untyped_storage(), {})[tensor.element_size()] = storage_labels
            storage_labels.write(tensor, labels)
            storage_labels.is_pairwise = is_pairwise

    def is_pairwise(self, tensor: Tensor) -> bool:
        """Return whether each element of `tensor` relates two positions, so that one label cannot describe it."""
        storage_labels = self._find_storage_labels(tensor)
        return storage_labels is not None and storage_labels.is_pairwise

    def _find_storage_labels(self, tensor: Tensor) -> _StorageLabels | None:
        if not list_dense_tensors(tensor):
            return None
        storage_labels = self._storages.get(tensor.untyped_storage(), {}).get(tensor.element_size())
        if storage_labels is None or storage_labels.element_count != _count_storage_elements(
            tensor
        ):  # it may have been resized
            return None
        return storage_labels

    def __torch_dispatch__(self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Run `operator`, and label its results."""
        kwargs = kwargs or {}
        if self._is_paused:
            return operator(*args, **kwargs)
        if torch.is_inference_mode_enabled():  # operators such as `linear` then arrive before they are lowered
            with self:
                result = operator.decompose(*args, **kwargs)
            if result is not NotImplemented:
                return result
        result = operator(*args, **kwargs)
        if torch.Tag.inplace_view not in operator.tags:
            with self.pause():
                self._label_results(operator, args, kwargs, list_dense_tensors(result))
        return result

    def _label_results(self, operator: Any, args: Any, kwargs: dict[str, Any], results: list[Tensor]) -> None:
        """Label the `results` of one call. A view needs no labels, because it shares its argument's storage."""
        schema = operator._schema
        argument_names = [argument.name for argument in schema.arguments]
        arguments = dict(zip(argument_names, args, strict=False)) | kwargs
        arguments.pop("out", None)
        tensors = list_dense_tensors(list(arguments.values()))
        if not results or not results[0].numel() or (not schema.is_mutable and _is_view(results[0], tensors)):
            return
        labels_by_id = {
            id(tensor): storage_labels for tensor in tensors if (storage_labels := self._find_storage_labels(tensor))
        }
        operands = [tensor for tensor in tensors if id(tensor) in labels_by_id]
        operands.sort(key=lambda tensor: labels_by_id[id(tensor)].creation_index)
        name = operator.overloadpacket.__name__.removesuffix("_")
        operation = Operation(operator, name, arguments, operands, results[0].shape, self.get_labels)
        try:
            labels = compute_result_labels(operation)
            if labels is not None:
                is_pairwise = self._has_pairwise_result(operation)
                for result in results:
                    if result.shape == operation.result_shape:
                        self.set_labels(result, labels, is_pairwise)
                return
        except (RuntimeError, TypeError, ValueError, IndexError, KeyError, AttributeError):
            pass  # an unusual overload: its result is unlabelled, so the layer is rejected rather than misread
        if self._find_storage_labels(results[0]) and schema.is_mutable:
            self.set_labels(results[0], torch.tensor(UNLABELLED, dtype=torch.int32))

    def _has_pairwise_result(self, operation: Operation) -> bool:
        factors = get_matrix_operands(operation)
        if factors and all(self._find_storage_labels(factor) for factor in factors):
            return is_pairwise_product(operation)  # false once the weights are applied to the values
        if "attention" in operation.name:
            return False
        return any(
            self.is_pairwise(operand) and (bool(factors) or operand.numel() <= operation.result_shape.numel())
            for operand in operation.operands
        )


def _is_view(result: Tensor, arguments: list[Tensor]) -> bool:
    for argument in arguments:
        if argument.untyped_storage() is result.untyped_storage() and argument.element_size() == result.element_size():
            return True
    return False
