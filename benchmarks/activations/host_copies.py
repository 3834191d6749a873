"""Copies of activations to the host that overlap with the device's later work."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

MAX_PENDING_BYTES = 1 << 28  # of pinned memory. The newest copy stays pending whatever its size


class _PendingCopy(NamedTuple):
    """A tensor in pinned memory, which is valid once the CUDA `event` has occurred."""

    values: Tensor
    event: Any
    consume: Callable[[Tensor], None]


class HostCopyQueue:
    """A queue that passes tensors to their consumers on the host, in order, and in the thread that calls it."""

    def __init__(self) -> None:
        """Create an empty queue."""
        self._pending: deque[_PendingCopy] = deque()

    def submit(self, tensor: Tensor, consume: Callable[[Tensor], None]) -> None:
        """Call `consume` with `tensor` on the host: during a later call for a CUDA tensor, and otherwise at once.

        The caller may overwrite `tensor` when this returns.
        """
        if not tensor.is_cuda:
            consume(tensor.cpu())
            return
        values = tensor.contiguous().to("cpu", non_blocking=True)  # torch allocates it in pinned memory
        self._pending.append(_PendingCopy(values, torch.cuda.current_stream(tensor.device).record_event(), consume))
        while len(self._pending) > 1 and (self._is_full() or self._pending[0].event.query()):
            self._finish_oldest()

    def flush(self) -> None:
        """Wait for all pending copies, and call their consumers."""
        while self._pending:
            self._finish_oldest()

    def _is_full(self) -> bool:
        return sum(copy.values.nbytes for copy in self._pending) > MAX_PENDING_BYTES

    def _finish_oldest(self) -> None:
        values, event, consume = self._pending.popleft()
        event.synchronize()
        consume(values)
