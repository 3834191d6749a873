"""Chunked evaluation of a formula that acts on each pixel's channels.

Evaluated directly, such a formula sends a dozen temporaries of the feature map's size through main memory, and autograd
keeps half of them. Here it runs on chunks that fit the CPU cache, and the backward pass recomputes each chunk from the
input. No compiler is needed.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

# Maps rows of shape (pixels, channels), followed by any parameters, to (pixels, channels).
Formula = Callable[..., Tensor]
# Maps the gradient of a formula's output, followed by the formula's arguments, to the gradient of each argument.
Derivative = Callable[..., Sequence[Tensor]]

CHUNK_ELEMENTS = {"cpu": 1 << 19}
# On an accelerator, a kernel launch costs more than the memory traffic that a small chunk would save.
ACCELERATOR_CHUNK_ELEMENTS = 1 << 26


def apply_pixelwise(
    formula: Formula, maps: Tensor, *parameters: Tensor, derivative: Derivative | None = None
) -> Tensor:
    """Apply `formula` to the channels of each pixel, and return a tensor with the shape and dtype of `maps`.

    Args:
        formula: The function to evaluate.
        maps: Feature maps, (batch, channels, height, width).
        *parameters: The further arguments of `formula`.
        derivative: The analytic first derivative of `formula`, which is faster than autograd's.
    """
    rows = reshape_to_rows(maps)
    if requires_plain_formula() or len(rows) <= _count_chunk_rows(rows):
        output = apply_in_float32(formula, rows, *parameters)
    else:
        output = _ChunkedFormula.apply(formula, derivative, rows, *parameters)
    return reshape_to_maps(output, maps)


def requires_plain_formula() -> bool:
    """Return whether a compiler, a tracer or a transform of `torch.func` is active, and so must see each operator."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active()


def reshape_to_rows(maps: Tensor) -> Tensor:
    """Reshape (batch, channels, height, width) to (pixels, channels), which copies nothing in channels-last format."""
    return maps.movedim(1, -1).reshape(-1, maps.shape[1])


def reshape_to_maps(rows: Tensor, maps: Tensor) -> Tensor:
    """Undo `reshape_to_rows`: give `rows` the shape and the memory format of `maps`."""
    output = rows.view(maps.shape[0], *maps.shape[2:], maps.shape[1]).movedim(-1, 1)
    return output.contiguous() if maps.is_contiguous() else output


def apply_in_float32(formula: Formula, rows: Tensor, *parameters: Tensor) -> Tensor:
    """Evaluate `formula` in at least float32, even under autocast, because squares overflow in half precision."""
    with _disable_autocast(rows):
        return formula(*promote_to_float32(rows, *parameters)).to(rows.dtype)


def _count_chunk_rows(rows: Tensor) -> int:
    element_count = CHUNK_ELEMENTS.get(rows.device.type, ACCELERATOR_CHUNK_ELEMENTS)
    return max(1, element_count // rows.shape[1])


def _disable_autocast(rows: Tensor) -> contextlib.AbstractContextManager:
    if rows.is_meta:
        return contextlib.nullcontext()
    return torch.autocast(rows.device.type, enabled=False)


def promote_to_float32(*tensors: Tensor) -> list[Tensor]:
    """Cast all `tensors` to float32, or to the dtype of the first if that is wider."""
    dtype = torch.promote_types(tensors[0].dtype, torch.float32)
    return [tensor.to(dtype) for tensor in tensors]


@functools.cache
def _get_thread_pool(thread_count: int, _process_id: int) -> ThreadPoolExecutor:
    """Return a pool of threads in each of which PyTorch uses one core.

    `_process_id` is only a cache key: a forked process inherits no threads, and needs a new pool.
    """
    barrier = threading.Barrier(thread_count)

    def use_one_core(_: int) -> None:
        torch.get_num_threads()  # a thread's first call adopts the global setting, which would undo the next line
        torch.set_num_threads(1)
        barrier.wait()

    pool = ThreadPoolExecutor(thread_count)
    list(pool.map(use_one_core, range(thread_count)))
    torch.set_num_threads(thread_count)  # restore the global setting, which later threads adopt
    return pool


def _map_chunks(function: Callable[..., Any], *tensors: Tensor) -> list[Any]:
    """Call `function` on corresponding chunks of `tensors`, and return the results in order.

    Each core processes entire chunks. With intra-op parallelism, all cores would stall whenever one was preempted.
    """
    row_count = _count_chunk_rows(tensors[0])
    split_tensors = [tensor.split(row_count) for tensor in tensors]
    chunks = list(zip(*split_tensors, strict=True))
    thread_count = torch.get_num_threads()
    if not (tensors[0].is_cpu and 1 < thread_count <= len(chunks)):
        return [function(*chunk) for chunk in chunks]
    is_inference = torch.is_inference_mode_enabled()

    def process_chunk(chunk: Sequence[Tensor]) -> Any:
        with torch.inference_mode(is_inference), torch.no_grad():  # these modes are thread-local
            return function(*chunk)

    pool = _get_thread_pool(thread_count, os.getpid())
    return list(pool.map(process_chunk, chunks))


class _ChunkedFormula(torch.autograd.Function):
    """An autograd function that evaluates a formula chunk by chunk, and saves only its inputs."""

    @staticmethod
    def forward(
        context: Any, formula: Formula, derivative: Derivative | None, rows: Tensor, *parameters: Tensor
    ) -> Tensor:
        """Evaluate `formula` on `rows` of shape (pixels, channels)."""
        context.formula = formula
        context.derivative = derivative
        context.save_for_backward(rows, *parameters)

        def evaluate_chunk(chunk: Tensor, destination: Tensor) -> None:
            destination.copy_(apply_in_float32(formula, chunk, *parameters))

        output = torch.empty_like(rows)
        _map_chunks(evaluate_chunk, rows, output)
        return output

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradient of each argument of `forward`."""
        # In grad mode the result will itself be differentiated, which only autograd's gradient supports.
        if context.derivative and not torch.is_grad_enabled():
            gradients = _differentiate_analytically(context, grad_output)
        else:
            gradients = differentiate_with_autograd(context, grad_output)
        return None, None, *gradients


def _differentiate_analytically(context: Any, grad_output: Tensor) -> tuple[Tensor, ...]:
    """Return the gradients of the rows and of each parameter, from `context.derivative`."""
    rows, *parameters = context.saved_tensors
    grad_rows = torch.empty_like(rows)

    def differentiate_chunk(grad_chunk_output: Tensor, chunk: Tensor, destination: Tensor) -> list[Tensor]:
        arguments = promote_to_float32(grad_chunk_output, chunk, *parameters)
        grad_chunk, *partial_grads = context.derivative(*arguments)
        destination.copy_(grad_chunk)
        return partial_grads

    with _disable_autocast(rows):  # the caller may still be inside an autocast block
        grads_by_chunk = _map_chunks(differentiate_chunk, grad_output, rows, grad_rows)
    grad_parameters = [torch.stack(partial_grads).sum(0) for partial_grads in zip(*grads_by_chunk, strict=True)]
    return grad_rows, *grad_parameters


def differentiate_with_autograd(context: Any, grad_output: Tensor) -> tuple[Tensor, ...]:
    """Return the gradients of the rows and of each parameter, by recomputing each chunk under autograd.

    `context` is that of an autograd function. It holds the `formula`, and the formula's arguments as saved tensors.
    """
    rows, *parameters = (
        tensor if tensor.requires_grad else tensor.detach().requires_grad_() for tensor in context.saved_tensors
    )
    grad_rows = torch.empty_like(rows)
    grad_parameters = [torch.zeros_like(parameter) for parameter in parameters]
    row_count = _count_chunk_rows(rows)
    create_graph = torch.is_grad_enabled()
    for start in range(0, len(rows), row_count):
        chunk = slice(start, start + row_count)
        with torch.enable_grad():
            # New views stop autograd from differentiating through an input that was computed from another.
            inputs = [rows[chunk], *(parameter.view_as(parameter) for parameter in parameters)]
            output = apply_in_float32(context.formula, *inputs)
        with _disable_autocast(rows):  # the caller may still be inside an autocast block
            grad_rows[chunk], *partial_grads = torch.autograd.grad(
                output, inputs, grad_output[chunk], create_graph=create_graph
            )
        grad_parameters = [total + grad for total, grad in zip(grad_parameters, partial_grads, strict=True)]
    return grad_rows, *grad_parameters
