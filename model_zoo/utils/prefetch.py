"""Loading of inputs in worker threads, ahead of the loop that consumes them.

The workers are threads, because Pillow, NumPy and torch release the GIL for their long operations, and because
loaders hold closures and open archives, which processes cannot share safely.
"""

import contextlib
import itertools
import math
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from striate.model_zoo.utils.cpu_cores import count_available_cores

Item = TypeVar("Item")
Result = TypeVar("Result")
MAX_WORKER_COUNT = 16  # more would only contend for the GIL
QUEUED_TASKS_PER_WORKER = 2
TIMED_ITEM_COUNT = 3
MIN_ITEM_SECONDS = 2e-4  # a faster item holds the GIL for most of its time, so that workers would only add overhead


def count_workers(device: torch.device) -> int:
    """Return the number of threads that load inputs for `device`. On the CPU, that is torch's own thread limit."""
    core_count = torch.get_num_threads() if device.type == "cpu" else count_available_cores()
    return min(core_count, MAX_WORKER_COUNT)


def prefetch_results(
    function: Callable[[Item], Result], items: Iterable[Item], worker_count: int, queue_size: int = 0
) -> Generator[Result, None, None]:
    """Yield `function(item)` for each of `items`, in order, computed ahead in `worker_count` threads.

    An exception from `function` is raised at its item's position. Closing the generator, which leaving a `for` loop
    over a temporary does, joins the workers.

    Args:
        function: It must be thread-safe, and must not use a global random number generator.
        items: They are read lazily, in the consumer's thread.
        worker_count: The number of threads.
        queue_size: The limit on pending results, if it is above `QUEUED_TASKS_PER_WORKER` for each worker.
    """
    executor = ThreadPoolExecutor(worker_count, thread_name_prefix="striate-prefetch")
    try:
        _limit_torch_threads(executor, worker_count)
        futures = (executor.submit(function, item) for item in items)
        pending_futures = deque(itertools.islice(futures, max(queue_size, QUEUED_TASKS_PER_WORKER * worker_count)))
        while pending_futures:
            result = pending_futures.popleft().result()
            pending_futures.extend(itertools.islice(futures, 1))
            yield result
    finally:
        executor.shutdown(cancel_futures=True)


def _limit_torch_threads(executor: ThreadPoolExecutor, worker_count: int) -> None:
    """Start all workers, and make torch single-threaded in them. Each would otherwise start a thread for every core."""
    thread_count = torch.get_num_threads()
    if thread_count == 1:
        return
    barrier = threading.Barrier(worker_count)

    def limit_worker(_: int) -> None:
        torch.get_num_threads()  # a thread's first call adopts the global setting, which would undo the next line
        torch.set_num_threads(1)
        with contextlib.suppress(threading.BrokenBarrierError):
            barrier.wait()  # so that each worker takes one call

    try:
        list(executor.map(limit_worker, range(worker_count)))
    finally:
        barrier.abort()  # releases the workers after an interrupt
        torch.set_num_threads(thread_count)  # restores the global setting, which later threads adopt


def prefetch_if_slow(
    function: Callable[[Item], Result], items: Iterable[Item], worker_count: int, queue_size: int = 0
) -> Generator[Result, None, None]:
    """Yield the same as `prefetch_results`, but without workers if the first items take under `MIN_ITEM_SECONDS`."""
    remaining_items = iter(items)
    durations = []
    for item in itertools.islice(remaining_items, TIMED_ITEM_COUNT):
        start_time = time.perf_counter()
        result = function(item)
        durations.append(time.perf_counter() - start_time)
        yield result
    if len(durations) == TIMED_ITEM_COUNT and statistics.median(durations) >= MIN_ITEM_SECONDS:
        yield from prefetch_results(function, remaining_items, worker_count, queue_size)
    else:
        yield from map(function, remaining_items)


class _PartialBatch:
    """The arrays of one batch's chunks, which workers add in any order."""

    def __init__(self, row_count: int) -> None:
        self._missing_count = row_count
        self._arrays_by_start: dict[int, np.ndarray] = {}
        self._lock = threading.Lock()

    def add_chunk(self, start: int, array: np.ndarray) -> list[np.ndarray] | None:
        """Store the rows from index `start` on. Return all arrays in order if they were the last missing, else None."""
        with self._lock:
            self._arrays_by_start[start] = array
            self._missing_count -= len(array)
            if self._missing_count:
                return None
        return [self._arrays_by_start.pop(index) for index in sorted(self._arrays_by_start)]


def prefetch_batches(
    load_array: Callable[[Item], np.ndarray],
    batches: Iterable[Sequence[Item]],
    device: torch.device,
    convert: Callable[[Tensor], Tensor] | None = None,
) -> Generator[Tensor, None, None]:
    """Yield a (len(batch), …) tensor on `device` for each of `batches`, loading about two batches ahead.

    All workers share each batch, so that the first one arrives early. See `prefetch_results` for errors and closing.

    Args:
        load_array: Returns the array of one item. The arrays of a batch must have the same shape.
        batches: The items of each batch. None may be empty.
        device: The destination. The copy to a CUDA device does not wait for its queued work.
        convert: A function of each batch, such as a standardization of 8-bit pixels. On an accelerator it runs after
            the transfer, which is then smaller. On the CPU it runs in the worker that completes the batch: in the
            consumer, it would leave torch's OpenMP threads spinning on the workers' cores.
    """
    worker_count = count_workers(device)

    def iter_chunks() -> Iterator[tuple[_PartialBatch, int, Sequence[Item]]]:
        chunk_indices = itertools.count()
        for batch in batches:
            partial_batch = _PartialBatch(len(batch))
            stop = 0
            while stop < len(batch):
                is_timed = next(chunk_indices) < TIMED_ITEM_COUNT
                start = stop
                stop += 1 if is_timed else math.ceil(len(batch) / worker_count)
                yield partial_batch, start, batch[start:stop]

    def assemble_batch(arrays: list[np.ndarray]) -> Tensor:
        batch = concatenate_on_device(arrays, device)
        return convert(batch) if convert else batch

    def load_chunk(chunk: tuple[_PartialBatch, int, Sequence[Item]]) -> Tensor | list[np.ndarray] | None:
        partial_batch, start, items = chunk
        arrays = partial_batch.add_chunk(start, np.stack([load_array(item) for item in items]))
        if arrays and device.type == "cpu":
            return assemble_batch(arrays)
        return arrays  # the transfer must be on the consumer's stream

    with contextlib.closing(prefetch_if_slow(load_chunk, iter_chunks(), worker_count)) as outputs:
        for output in outputs:
            if isinstance(output, Tensor):
                yield output
            elif output is not None:
                yield assemble_batch(output)


def concatenate_on_device(arrays: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """Concatenate `arrays` along axis 0 on `device`. For CUDA, they pass through pinned memory, without blocking."""
    if device.type != "cuda":
        return torch.from_numpy(np.concatenate(arrays)).to(device)
    dtype = torch.from_numpy(np.empty(0, np.result_type(*{array.dtype for array in arrays}))).dtype
    shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
    # torch does not reuse a freed block of pinned memory until the copies from it have finished.
    pinned = torch.empty(shape, dtype=dtype, pin_memory=True)
    np.concatenate(arrays, out=pinned.numpy())
    return pinned.to(device, non_blocking=True)
