"""The free memory of an accelerator, and the errors that report a lack of it."""

import torch

# cuDNN, cuBLAS and MPS raise a plain `RuntimeError` with one of these in its message.
OUT_OF_MEMORY_MESSAGES = ("out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED")


def get_free_memory(device: torch.device) -> int:
    """Return the bytes that torch can still allocate on the CUDA `device`, including those in its own cache."""
    free_bytes, _ = torch.cuda.mem_get_info(device.index)
    cached_bytes = torch.cuda.memory_reserved(device.index) - torch.cuda.memory_allocated(device.index)
    return free_bytes + cached_bytes


def is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether `error`, or an error that it wraps, is a failed allocation on an accelerator."""
    if error is None:
        return False
    has_message = isinstance(error, RuntimeError) and any(text in str(error) for text in OUT_OF_MEMORY_MESSAGES)
    return has_message or isinstance(error, torch.OutOfMemoryError) or is_out_of_memory(error.__cause__)
