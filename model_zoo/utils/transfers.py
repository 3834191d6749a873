"""Copies from the host to a device that do not wait for the device's queued work."""

import torch
from torch import Tensor


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return `tensor` on `device`. A copy from the host to CUDA is asynchronous, and `tensor` may be reused at once."""
    if tensor.is_cpu and device.type == "cuda":
        # The allocator keeps the pinned buffer until the transfer ends. A blocking copy would synchronize the stream.
        pinned = torch.empty_like(tensor, pin_memory=True).copy_(tensor)
        return pinned.to(device, non_blocking=True)
    return tensor.to(device)
