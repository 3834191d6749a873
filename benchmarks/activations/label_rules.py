"""How position labels pass through each kind of ATen operator.

Views need no rule, because labels are stored beside a tensor's storage and read with the tensor's own strides.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from striate.benchmarks.activations.position_labels import (
    UNLABELLED,
    collapse_constant_axes,
    count_positions,
    create_grid_labels,
    is_position,
    merge_labels,
    reduce_labels,
    resample_labels,
    varies_along,
)

# The argument names under which an operator that rearranges elements takes them. Its other tensors are indices.
DATA_ARGUMENTS = frozenset({"self", "input", "tensors", "src", "source", "values"})
# fmt: off
REARRANGING_OPERATORS = frozenset({
    "cat", "stack", "repeat", "roll", "flip", "rot90", "constant_pad_nd", "im2col", "pixel_shuffle", "pixel_unshuffle",
    "channel_shuffle", "native_channel_shuffle", "index", "_unsafe_index", "index_select", "gather", "take",
    "masked_select", "index_put", "_index_put_impl", "index_copy", "scatter", "masked_scatter", "slice_scatter",
    "select_scatter", "narrow_copy", "permute_copy", "transpose_copy", "view_copy", "unfold_copy",
})
# fmt: on
# Substrings of the names of operators that slide a window over some axes or resize them.
RESAMPLING_SUBSTRINGS = ("pool", "upsample", "reflection_pad", "replication_pad", "grid_sampler", "_fft_", "glu")
# Substrings of the names of operators that map each row of their first operand to one row of their result.
ROW_WISE_SUBSTRINGS = ("attention", "transformer_encoder", "rnn", "lstm", "linear", "cdist")


@dataclass(frozen=True)
class Operation:
    """One call of an operator.

    Attributes:
        operator: The ATen overload.
        name: Its name, without the underscore of an in-place variant.
        arguments: Its arguments by their names in its schema, without `out`.
        operands: Its labelled tensor arguments, oldest first.
        result_shape: The shape of its first result.
        get_labels: Returns the labels of any tensor.
    """

    operator: Any
    name: str
    arguments: Mapping[str, Any]
    operands: list[Tensor]
    result_shape: torch.Size
    get_labels: Callable[[Tensor], Tensor]

    def get_first_labels(self) -> Tensor:
        """Return the labels of the first argument."""
        return self.get_labels(next(iter(self.arguments.values())))

    def get_stride(self) -> int | None:
        """Return the largest stride of the operator's window, if it has one."""
        return max(self.arguments.get("stride") or (), default=None)


def compute_result_labels(operation: Operation) -> Tensor | None:
    """Return labels that broadcast to the result of `operation`, or None if they cannot be derived."""
    name = operation.name
    if "conv" in name and not name.startswith("_convert"):
        return _label_convolution(operation)
    if name == "col2im":  # its result is a map by definition
        return create_grid_labels(operation.result_shape, -2, -1)
    if not operation.operands or name.endswith("_like") or name.startswith("new_"):
        return None
    if operation.operator.namespace not in ("aten", "quantized"):
        return None
    if name in REARRANGING_OPERATORS:
        return _rearrange_labels(operation)
    if get_matrix_operands(operation):
        return _label_matrix_product(operation)
    if any(substring in name for substring in RESAMPLING_SUBSTRINGS):
        return resample_labels(operation.get_first_labels(), operation.result_shape, operation.get_stride())
    if name in ("view_as_complex", "mv"):
        return reduce_labels(operation.get_first_labels(), [-1]).squeeze(-1)
    if any(substring in name for substring in ROW_WISE_SUBSTRINGS) and not name.startswith("_trilinear"):
        return reduce_labels(operation.get_first_labels(), [-1])
    if name == "view_as_real":
        return operation.get_first_labels().unsqueeze(-1)
    if name == "embedding":
        return operation.get_labels(operation.arguments["indices"]).unsqueeze(-1)
    if name == "copy":
        return operation.get_labels(operation.arguments["src"])
    if name not in ("sort", "topk") and all(_is_broadcastable(operand, operation) for operand in operation.operands):
        return merge_labels([operation.get_labels(operand) for operand in operation.operands])
    return _label_reduction(operation)


def get_matrix_operands(operation: Operation) -> list[Tensor]:
    """Return the two factors if `operation` is a matrix product, and otherwise an empty list."""
    tensors = [value for value in operation.arguments.values() if isinstance(value, Tensor)]
    is_product = operation.name in ("mm", "bmm", "addmm", "baddbmm", "_addmm_activation", "_int_mm")
    return tensors[-2:] if is_product else []


def is_pairwise_product(operation: Operation) -> bool:
    """Return whether `operation` is a matrix product with positions along both its rows and columns, as q·kᵀ is."""
    factors = get_matrix_operands(operation)
    if not factors or not all(any(factor is operand for operand in operation.operands) for factor in factors):
        return False
    row_labels, column_labels = _reduce_factors(operation)
    rows_are_positions = varies_along(row_labels, -2) and count_positions(row_labels) > 1
    return rows_are_positions and varies_along(column_labels, -1) and count_positions(column_labels) > 1


def _is_broadcastable(operand: Tensor, operation: Operation) -> bool:
    if operand.dim() > len(operation.result_shape):
        return False
    length_pairs = zip(reversed(operand.shape), reversed(operation.result_shape), strict=False)
    return all(length in (1, result_length) for length, result_length in length_pairs)


def _label_convolution(operation: Operation) -> Tensor:
    """Return the labels of a convolution, which sums over channels and resamples the other axes."""
    input_labels = operation.get_first_labels()
    shape = operation.result_shape
    if len(shape) >= 4 and not bool(is_position(collapse_constant_axes(input_labels)).any()):
        # Without positions to follow, the convolution itself says which axes are spatial. A 1 × 1 convolution of
        # pooled values says nothing: it may implement a linear layer.
        weight = operation.arguments.get("weight")
        has_window = isinstance(weight, Tensor) and weight.shape[-2:].numel() > 1
        if min(shape[-2:]) > 1 and (has_window or int(input_labels.max()) == UNLABELLED):
            return create_grid_labels(shape, -2, -1)
    labels = reduce_labels(input_labels, [1])
    return resample_labels(labels, (shape[0], 1, *shape[2:]), operation.get_stride())


def _reduce_factors(operation: Operation) -> tuple[Tensor, Tensor]:
    """Return the labels of a matrix product's rows and columns, each reduced over the inner axis."""
    left, right = get_matrix_operands(operation)
    return reduce_labels(operation.get_labels(left), [-1]), reduce_labels(operation.get_labels(right), [-2])


def _label_matrix_product(operation: Operation) -> Tensor:
    row_labels, column_labels = _reduce_factors(operation)
    if is_pairwise_product(operation):  # an attention weight belongs to its query
        return row_labels
    terms = [row_labels, column_labels]
    if operation.name not in ("mm", "bmm", "_int_mm"):
        terms.append(operation.get_first_labels())
    return merge_labels(terms)


def _label_reduction(operation: Operation) -> Tensor | None:
    """Return the labels of a reduction or a sort along `dim`, or None if the operator has no such argument."""
    labels = operation.get_first_labels()
    axes = operation.arguments.get("dim")
    if operation.name in ("sort", "topk"):
        return reduce_labels(labels, [-1 if axes is None else axes])
    if operation.result_shape.numel() == 1:
        axes = range(labels.dim())
    if axes is None:
        return None
    return reduce_labels(labels, [axes] if isinstance(axes, int) else axes).reshape(operation.result_shape)


def _rearrange_labels(operation: Operation) -> Tensor:
    """Apply the operator itself to the labels."""
    dtype = torch.float64 if operation.name == "im2col" else torch.int32  # it has no integer kernel

    def convert_argument(name: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [convert_argument(name, element) for element in value]
        if isinstance(value, Tensor):
            return operation.get_labels(value).to(dtype) if name in DATA_ARGUMENTS else value.cpu()
        return UNLABELLED if name == "value" else value

    arguments = {}
    for name, value in operation.arguments.items():
        if name not in ("accumulate", "reduce"):  # labels must not be added up
            arguments[name] = convert_argument(name, value)
    return operation.operator.overloadpacket(**arguments).int()
