"""Fused CUDA kernels for training, which `torch.compile` generates from a layer's formulas.

Compilation takes seconds and saves microseconds for each image, so it is limited to training on large feature maps.
A layer in evaluation mode never compiles, so scores do not depend on the compiler.
"""

import functools
import types
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .pixelwise import requires_plain_formula

FUSED_DEVICE_TYPES = {"cuda"}  # a device type is removed once compilation has failed on it
MIN_FUSED_ELEMENTS = 1 << 20  # on smaller maps, the time is that of the kernel launches


def should_fuse(maps: Tensor) -> bool:
    """Return whether a layer in training mode should use fused kernels for the feature maps `maps`."""
    if requires_plain_formula() or type(maps) is not Tensor:  # a subclass may redefine the formula's operators
        return False
    return torch.is_grad_enabled() and maps.device.type in FUSED_DEVICE_TYPES and maps.numel() >= MIN_FUSED_ELEMENTS


def call_fused(function: Callable[..., Any], *tensors: Tensor) -> Any:
    """Call the compiled `function` without autograd or autocast. If it cannot be compiled, warn and call it directly.

    Args:
        function: A module-level function of `tensors` that modifies none of them.
        *tensors: Of shape (pixels, groups, group size) or (groups,), starting with the former. One kernel serves all
            pixel counts and group counts.
    """
    device_type = tensors[0].device.type
    arguments = [tensor.detach().contiguous() for tensor in tensors]
    with torch.autocast(device_type, enabled=False):
        if device_type not in FUSED_DEVICE_TYPES:
            return function(*arguments)
        try:
            compiled_function = _compile_function(function, tensors[0].shape[-1], tensors[0].dtype, tensors[0].device)
            for argument in arguments:
                for axis in range(min(2, argument.dim())):
                    torch._dynamo.maybe_mark_dynamic(argument, axis)
            return compiled_function(*arguments)
        except torch.cuda.OutOfMemoryError:
            raise
        except Exception as error:  # Triton, a C compiler or support for the GPU is missing; the types vary by version
            result = function(*arguments)  # this raises if the arguments were the cause
            FUSED_DEVICE_TYPES.discard(device_type)
            reason = str(error).strip().partition("\n\n")[0]
            warnings.warn(
                f"Divisive normalization runs without fused kernels, because torch.compile failed: {reason}",
                stacklevel=1,
            )
            return result


@functools.cache
def _compile_function(
    function: Callable[..., Any], group_size: int, _dtype: torch.dtype, _device: torch.device
) -> Callable[..., Any]:
    """Return a compiled copy of `function` for one group size, dtype and device.

    torch limits the number of compilations of each code object, so each copy has a code object of its own.
    """
    code = function.__code__.replace(co_name=f"{function.__name__}_{group_size}")
    return torch.compile(types.FunctionType(code, function.__globals__), dynamic=False)
