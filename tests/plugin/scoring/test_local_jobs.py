"""Local jobs in real worker processes, on a machine with mock cores and GPUs."""

import os
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

import striate
from striate.scoring.job_queue import JobQueue
from striate.scoring.jobs import JobFailure
from striate.scoring.local_jobs import LocalExecutor

READ_VISIBLE_DEVICES = partial(os.getenv, "CUDA_VISIBLE_DEVICES")
SLEEP = partial(time.sleep, 600)


@pytest.fixture(autouse=True)
def four_cores_and_two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.fixture
def run_jobs(tmp_path):
    """Return a function that runs a list of functions, and returns their outcomes in the same order."""

    def run_functions(functions, job_count=None, device=None):
        queue = JobQueue(tmp_path, "local", job_count, 1, {}, device)
        outcomes = dict(queue.run_jobs(dict(enumerate(functions))))
        return [outcomes[index] for index in range(len(functions))]

    return run_functions


def wait_for_outcome(job):
    while not job.is_done():
        time.sleep(0.01)
    return job.collect_outcome()


def test_consecutive_jobs_share_a_process(run_jobs):
    process_ids = run_jobs([os.getpid] * 3, job_count=1)
    assert len(set(process_ids)) == 1
    assert os.getpid() not in process_ids


@pytest.mark.parametrize(
    ("statement", "expected_reason", "expected_log"),
    [
        ("import striate; raise striate.StriateError('No such layer.')", "No such layer.", ""),
        ("raise KeyError('a bug')", "ended without a result", "KeyError: 'a bug'"),
        ("import os; print('last output'); os._exit(9)", "ended without a result", "last output"),
        ("raise SystemExit", "ended without a result", ""),
    ],
)
def test_failed_job_ends_its_process(statement, expected_reason, expected_log, run_jobs, tmp_path):
    first_id, failure, last_id = run_jobs([os.getpid, partial(exec, statement, {}), os.getpid], job_count=1)
    assert expected_reason in failure.reason
    (log_path,) = tmp_path.glob("*.log")
    assert expected_log in log_path.read_text()
    assert isinstance(last_id, int)
    assert last_id != first_id


def test_job_is_stopped_at_its_timeout(tmp_path):
    with closing(LocalExecutor(tmp_path, 0.002, 1, "cpu")) as executor:
        outcome = wait_for_outcome(executor.submit_job(SLEEP))
        assert isinstance(outcome, JobFailure)
        assert "timed out" in outcome.reason
        assert not executor._workers[0].is_alive()


def test_closing_the_executor_stops_a_running_job(tmp_path):
    with closing(LocalExecutor(tmp_path, 20, 1, "cpu")) as executor:
        process_id = wait_for_outcome(executor.submit_job(os.getpid))
        assert not executor.submit_job(SLEEP).is_done()
    with pytest.raises(ProcessLookupError):
        os.kill(process_id, 0)


def test_worker_releases_gpu_memory_between_jobs(run_jobs, tmp_path):
    marker_path = tmp_path / "released"

    def install_mock_torch():
        sys.modules["torch"] = SimpleNamespace(cuda=SimpleNamespace(empty_cache=marker_path.touch))
        return marker_path.exists()

    assert run_jobs([install_mock_torch, marker_path.exists], job_count=1) == [False, True]


def test_large_argument_and_value_arrive_whole(run_jobs):
    content = os.urandom(8 << 20)
    assert run_jobs([partial(bytes, content)]) == [content]


def test_script_without_main_guard_runs_once(tmp_path):
    source = """
from pathlib import Path
from striate.scoring.job_queue import JobQueue
def get_answer(): return 42
with open("runs.txt", "a") as file: file.write("started ")
print(dict(JobQueue(Path("logs"), "local", 1, 1, {}, "cpu").run_jobs({"answer": get_answer})))
"""
    (tmp_path / "script.py").write_text(source)
    output = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert output == "{'answer': 42}\n"
    assert (tmp_path / "runs.txt").read_text() == "started "


def test_jobs_divide_the_allocated_cores(run_jobs, tmp_path):
    assert LocalExecutor(tmp_path, 1, None, "cpu").max_running_count == 1
    assert run_jobs([partial(os.getenv, "OMP_NUM_THREADS")], job_count=2) == ["2"]


@pytest.mark.parametrize("device", [None, "auto", "CUDA"])
def test_next_job_gets_idle_gpu(device, tmp_path):
    with closing(LocalExecutor(tmp_path, 20, 4, device)) as executor:
        executor.submit_job(SLEEP)
        for _ in range(3):
            assert wait_for_outcome(executor.submit_job(READ_VISIBLE_DEVICES)) == "1"


def test_more_jobs_than_gpus_are_balanced(run_jobs):
    assert run_jobs([READ_VISIBLE_DEVICES] * 4, job_count=4) == ["0", "1", "0", "1"]


@pytest.mark.parametrize(
    ("visible_devices", "expected"), [("5, 3", ["5", "3"]), ("GPU-a,GPU-b,-1", ["GPU-a", "GPU-b"])]
)
def test_only_visible_gpus_are_assigned(visible_devices, expected, run_jobs, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    assert run_jobs([READ_VISIBLE_DEVICES] * 3, job_count=3) == [*expected, expected[0]]


@pytest.mark.parametrize("device", ["cuda:1", "cpu"])
def test_explicit_device_keeps_visible_gpus(device, run_jobs, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    assert run_jobs([READ_VISIBLE_DEVICES] * 2, job_count=2, device=device) == ["5,3", "5,3"]


def test_sweep_passes_device_to_queue(tmp_path, monkeypatch):
    create_queue = mock.Mock(side_effect=InterruptedError)
    monkeypatch.setattr("striate.scoring.sweep_jobs.JobQueue", create_queue)
    with pytest.raises(InterruptedError):
        striate.sweep(["complexcell_mnist"], folder=tmp_path, device="cuda:1")
    assert "cuda:1" in create_queue.call_args.args


@pytest.mark.parametrize("parameter", ["jobs", "minutes"])
def test_sweep_rejects_nonpositive_limit(parameter, tmp_path):
    with pytest.raises(striate.StriateError, match=f"`{parameter}` must be positive; got -1"):
        striate.sweep(["complexcell_mnist"], folder=tmp_path, **{parameter: -1})
