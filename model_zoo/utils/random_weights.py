"""An untrained copy of a module that has no constructor to rebuild it from."""

import contextlib
import copy
import itertools
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from striate.model_zoo.utils.code_origin import is_user_module
from striate.model_zoo.utils.devices import fork_rng, get_input_options
from striate.model_zoo.utils.errors import StriateError, wrap_errors
from striate.model_zoo.utils.module_snapshot import iter_state, preserve_state
from striate.model_zoo.utils.weight_probe import WeightUse, find_weight_uses

# The initial values of a normalization or linear layer, for vectors that are frozen as buffers.
INITIAL_VALUES = {"weight": 1, "running_var": 1, "bias": 0, "running_mean": 0}
MAX_FIXED_OPERATOR_SIZE = 9  # a colour conversion, or one 3 × 3 derivative filter
DISTINCTNESS_SAMPLE_SIZE = 4096
MIN_LEARNED_DISTINCT_FRACTION = 0.9
MANUAL_CONTROL_FIX = "Build the network with random weights yourself, and score that."


def copy_with_random_weights(module: nn.Module, inputs: Tensor) -> nn.Module:
    """Return a copy of `module` whose weights are drawn from torch's global generator.

    Weights that are stored as buffers or plain attributes are redrawn too. Constants of the architecture are kept,
    such as the input's mean and deviation, masks, coordinate grids and smoothing kernels.

    Args:
        module: The trained network, which is left unchanged.
        inputs: A batch of its inputs, on which a forward pass shows which tensors act as weights.
    """
    for name, value in module.state_dict().items():
        if name.endswith("_packed_params") or getattr(value, "is_quantized", False):
            raise StriateError(
                f"{name} is quantized, so it cannot be redrawn for an untrained control. {MANUAL_CONTROL_FIX}"
            )
    with wrap_errors("The network cannot be copied for an untrained control", MANUAL_CONTROL_FIX):
        untrained = copy_module(module)
    with preserve_state(module), fork_rng(0):  # a closure in the copy may call the original
        weights = _find_non_parameter_weights(untrained, inputs)
    trained_values = [tensor.clone() for tensor, _ in weights]
    with torch.no_grad():
        _reinitialize_parameters(untrained)
        for (tensor, fill_value), trained_value in zip(weights, trained_values, strict=True):
            if torch.equal(tensor, trained_value):  # otherwise its layer has reset it
                _reinitialize_tensor(tensor, fill_value)
    return untrained


def copy_module(module: nn.Module) -> nn.Module:
    """Return a deep copy of `module`, also if it holds the results of a forward pass, which `deepcopy` refuses."""
    results = [value for value in iter_state(module) if isinstance(value, Tensor) and not value.is_leaf]
    return copy.deepcopy(module, {id(tensor): tensor.detach().clone() for tensor in results})


def _reinitialize_parameters(module: nn.Module) -> None:
    """Reinitialize every parameter generically, and then with its layer's `reset_parameters` where there is one."""
    for name, parameter in module.named_parameters():
        if not is_lazy(parameter):
            fill_value = None
            if parameter.dim() <= 1:
                fill_value = 0 if "bias" in name else 1
            _reinitialize_tensor(parameter, fill_value)
    for layer in module.modules():
        if hasattr(layer, "reset_parameters"):
            layer.reset_parameters()  # type: ignore[operator]


def _reinitialize_tensor(tensor: Tensor, fill_value: int | None) -> None:
    """Fill `tensor` with `fill_value`, or else with random weights."""
    if fill_value is not None:
        tensor.fill_(fill_value)
    elif tensor.is_floating_point() or tensor.is_complex():
        tensor.normal_(0, tensor[0].numel() ** -0.5)
    else:  # quantized by hand: a shuffle keeps the range that its scale expects
        tensor.copy_(tensor.flatten()[torch.randperm(tensor.numel())].view(tensor.shape))


def _find_non_parameter_weights(module: nn.Module, inputs: Tensor) -> list[tuple[Tensor, int | None]]:
    """Return each weight of `module` that is not a parameter, with its initial value, or None for a random one."""
    weights: dict[int, tuple[Tensor, int | None]] = {}
    for name, tensor in module.state_dict(keep_vars=True).items():
        if isinstance(tensor, nn.Parameter) or not isinstance(tensor, Tensor) or not _is_dense_float(tensor):
            continue
        if _is_matrix(tensor):
            if _has_distinct_values(tensor):
                weights[id(tensor)] = tensor, None
        elif (attribute := name.rpartition(".")[2]) in INITIAL_VALUES:
            weights[id(tensor)] = tensor, INITIAL_VALUES[attribute]
    for tensor, fill_value in _probe_weights(module, inputs):
        weights.setdefault(id(tensor), (tensor, fill_value))
    return list(weights.values())


def _probe_weights(module: nn.Module, inputs: Tensor) -> list[tuple[Tensor, int | None]]:
    """Return the non-parameter tensors that a forward pass uses as weights or biases, with their initial values."""
    constant_ids = {id(tensor) for tensor in _iter_library_constants(module)}
    weights: list[tuple[Tensor, int | None]] = []
    with preserve_state(module):
        module.eval()
        weight_uses: list[WeightUse] = []
        with contextlib.suppress(Exception):  # the control's first run reports the failure, with its fix
            weight_uses = find_weight_uses(module, inputs.to(**get_input_options(module)))
        held_tensors = {}
        for value in iter_state(module):
            if isinstance(value, Tensor) and not is_lazy(value) and value.layout == torch.strided:
                held_tensors[value.untyped_storage().data_ptr()] = value
        for use in weight_uses:
            for source in _select_weight_sources(use):
                tensor = held_tensors.get(source.untyped_storage().data_ptr())
                if tensor is None and _is_matrix(source):
                    raise StriateError(
                        f"The network applies weights of shape {tuple(source.shape)} that it holds in a closure or a "
                        f"global variable, so they cannot be redrawn for an untrained control. {MANUAL_CONTROL_FIX}"
                    )
                if tensor is not None and not isinstance(tensor, nn.Parameter) and id(tensor) not in constant_ids:
                    weights.append((tensor, None if _is_matrix(tensor) else 0))
    return weights


def _select_weight_sources(use: WeightUse) -> Iterator[Tensor]:
    """Yield the sources of `use` that are weights or a bias, and not masks, grids or fixed operators."""
    if len(use.shape) == 1:
        if len(use.sources) == 1:
            yield use.sources[0]
        return
    has_parameter = any(isinstance(source, nn.Parameter) for source in use.sources)
    for source in use.sources:
        # Beside a parameter, a tensor of another size is a constant, as the grid of a parametric Gabor is.
        is_constant = has_parameter and source.numel() != use.shape.numel()
        if _is_matrix(source) and not is_constant and not _is_fixed_operator(source):
            yield source


def _iter_library_constants(module: nn.Module) -> Iterator[Tensor]:
    """Yield the tensors that a library's layer keeps out of its `state_dict`: no checkpoint can have set them."""
    for layer in module.modules():
        if not is_user_module(type(layer).__module__) and not type(layer).__module__.startswith("torch.nn."):
            buffers = [layer._buffers[name] for name in layer._non_persistent_buffers_set]
            for value in itertools.chain(buffers, vars(layer).values()):
                if isinstance(value, Tensor):
                    yield value


def _is_dense_float(tensor: Tensor) -> bool:
    return not is_lazy(tensor) and tensor.is_floating_point() and tensor.layout == torch.strided


def _is_matrix(tensor: Tensor) -> bool:
    return sum(length > 1 for length in tensor.shape) > 1


def _has_distinct_values(tensor: Tensor) -> bool:
    """Return whether nearly all values differ, as learned ones do. Masks, grids and designed kernels repeat theirs."""
    sample = tensor.flatten()[:DISTINCTNESS_SAMPLE_SIZE].float()
    return len(sample) > MAX_FIXED_OPERATOR_SIZE and len(sample.unique()) > MIN_LEARNED_DISTINCT_FRACTION * len(sample)


def _is_fixed_operator(tensor: Tensor) -> bool:
    """Return whether `tensor` is tiny, an index table, a binary mask, or a symmetric smoothing kernel."""
    if tensor.numel() <= MAX_FIXED_OPERATOR_SIZE or tensor.dtype in (torch.int32, torch.int64):
        return True
    if tensor.is_complex() or bool((tensor < 0).any()):
        return False
    values = tensor.float()
    return bool(((values == 0) | (values == 1)).all()) or torch.allclose(values, values.flip(-2, -1))
