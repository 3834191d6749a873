"""Tests of ordered, bounded loading in worker threads."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from striate.model_zoo.utils import prefetch
from striate.model_zoo.utils.prefetch import QUEUED_TASKS_PER_WORKER, prefetch_batches, prefetch_results

CPU = torch.device("cpu")
TIMEOUT_SECONDS = 30


@pytest.fixture(autouse=True)
def _treat_all_items_as_slow(monkeypatch):
    monkeypatch.setattr(prefetch, "MIN_ITEM_SECONDS", 0)


def list_workers():
    return [thread for thread in threading.enumerate() if thread.name.startswith("striate-prefetch")]


def test_results_keep_their_order_when_later_items_finish_first():
    finished = [threading.Event() for _ in range(4)]

    def finish_after_successor(index):
        assert index == 3 or finished[index + 1].wait(TIMEOUT_SECONDS)
        finished[index].set()
        return index

    assert list(prefetch_results(finish_after_successor, range(4), 4)) == [0, 1, 2, 3]


def test_items_are_read_a_bounded_distance_ahead():
    items = itertools.count()
    results = prefetch_results(str, items, 3)
    assert [next(results), next(results)] == ["0", "1"]
    assert next(items) == 2 + 3 * QUEUED_TASKS_PER_WORKER
    results.close()
    assert not list_workers()


def test_error_is_raised_at_its_position():
    results = prefetch_results(lambda divisor: 6 // divisor, [1, 2, 0, 3], 2)
    assert [next(results), next(results)] == [6, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert not list_workers()


def test_interrupted_consumer_leaves_no_worker():
    def consume_batches():
        for _ in prefetch_batches(np.atleast_1d, itertools.repeat(range(8)), CPU):
            assert list_workers()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as error_info:
        consume_batches()
    assert error_info.traceback  # which keeps the consumer's frame alive
    assert not list_workers()


@pytest.mark.parametrize("worker_count", [1, 3, 16])
def test_batches_equal_stacked_arrays(monkeypatch, worker_count):
    monkeypatch.setattr(prefetch, "count_workers", lambda _: worker_count)
    arrays = np.random.default_rng(0).integers(0, 256, (40, 2, 3), dtype=np.uint8)
    batches = [range(7), [39], range(30, 8, -1), [5, 5]]
    for actual, indices in zip(prefetch_batches(arrays.__getitem__, batches, CPU), batches, strict=True):
        np.testing.assert_array_equal(actual.numpy(), arrays[list(indices)], strict=True)


def test_chunks_that_finish_in_reverse_keep_their_order(monkeypatch):
    monkeypatch.setattr(prefetch, "count_workers", lambda _: 2)
    monkeypatch.setattr(prefetch, "MIN_ITEM_SECONDS", 0)
    later_batch_started = threading.Event()

    def load_array(item):
        if item == 3:
            assert later_batch_started.wait(TIMEOUT_SECONDS)
        elif item == 5:
            later_batch_started.set()
        return np.array(item)

    expected = [[0, 1, 2], [3, 4], [5, 6]]
    assert [batch.tolist() for batch in prefetch_batches(load_array, expected, CPU)] == expected


def test_cpu_batches_are_converted_in_the_workers(monkeypatch):
    monkeypatch.setattr(prefetch, "MIN_ITEM_SECONDS", 0)

    def append_thread_id(rows):
        return torch.stack([rows, torch.full_like(rows, threading.get_native_id())], 1)

    _, last_batch = prefetch_batches(np.array, [range(9), range(9, 18)], CPU, append_thread_id)
    values, thread_ids = last_batch.T.tolist()
    assert values == list(range(9, 18))
    assert threading.get_native_id() not in thread_ids


def test_fast_items_are_loaded_in_the_calling_thread(monkeypatch):
    monkeypatch.setattr(prefetch, "MIN_ITEM_SECONDS", TIMEOUT_SECONDS)
    batches = prefetch_batches(lambda _: np.array(threading.get_native_id()), [range(9)] * 2, CPU)
    assert torch.cat(list(batches)).tolist() == [threading.get_native_id()] * 18


def test_torch_is_single_threaded_only_in_the_workers():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert set(prefetch_results(lambda _: torch.get_num_threads(), range(20), 3)) == {1}
        assert torch.get_num_threads() == 2
        with ThreadPoolExecutor(1) as executor:
            assert executor.submit(torch.get_num_threads).result() == 2
    finally:
        torch.set_num_threads(thread_count)
