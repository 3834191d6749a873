"""Jobs that run in worker processes on this machine.

A worker runs one job after another, because importing PyTorch takes longer than many scores. A job that fails or times
out ends its worker, so that it cannot affect a later job.

The workers are plain subprocesses: those of `multiprocessing` import the user's script again, and so would start the
sweep again unless the script has a `__main__` guard.
"""

import contextlib
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import cloudpickle

from striate.model_zoo.utils.cpu_cores import count_available_cores
from striate.scoring.jobs import JobFailure, make_crash_failure

WORKER_MODULE = "striate.scoring.job_worker"
CORES_PER_JOB = 4
DEVICES_FOR_ANY_GPU = ("auto", "cuda")


class _Worker:
    """A process that runs `WORKER_MODULE`. It starts with its first job, and again after it has ended.

    Attributes:
        gpu_id: Its CUDA_VISIBLE_DEVICES, or None if it inherits that variable.
        log_path: The file that its output is appended to.
        is_busy: Whether it has a job whose outcome has not been collected.
    """

    def __init__(self, gpu_id: str | None, thread_count: int, log_path: Path) -> None:
        self.gpu_id = gpu_id
        self.log_path = log_path
        self.is_busy = False
        self._environment = {"OMP_NUM_THREADS": str(thread_count), **os.environ}
        if gpu_id is not None:
            self._environment["CUDA_VISIBLE_DEVICES"] = gpu_id
        self._process: subprocess.Popen[bytes] | None = None

    def is_alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def send_function(self, function: Callable[[], object]) -> None:
        if not self.is_alive():
            self._start_process()
        self.connection.send_bytes(cloudpickle.dumps(function))
        self.is_busy = True

    def terminate(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self.connection.close()

    def _start_process(self) -> None:
        self.connection, worker_connection = Pipe()
        descriptor = worker_connection.fileno()
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        with worker_connection, self.log_path.open("ab") as log_file:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-m", WORKER_MODULE, str(descriptor)],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=subprocess.STDOUT,
                pass_fds=[descriptor],
            )


class LocalJob:
    """The `Job` interface of a function that has been sent to a worker."""

    def __init__(self, worker: _Worker, timeout_minutes: float) -> None:
        """Start the job's timeout."""
        self._worker = worker
        self._timeout_minutes = timeout_minutes
        self._deadline = time.monotonic() + 60 * timeout_minutes

    def is_done(self) -> bool:
        """Return whether the job has returned, crashed or timed out."""
        return self._worker.connection.poll() or not self._worker.is_alive() or time.monotonic() > self._deadline

    def collect_outcome(self) -> Any:
        """Return the function's value or a `JobFailure`, and release the worker."""
        outcome = self._receive_outcome()
        if isinstance(outcome, JobFailure):
            self._worker.terminate()
        self._worker.is_busy = False
        return outcome

    def _receive_outcome(self) -> Any:
        worker = self._worker
        if worker.connection.poll():
            with contextlib.suppress(EOFError, OSError):  # a connection that a crash has closed is readable too
                return cloudpickle.loads(worker.connection.recv_bytes())
        elif worker.is_alive():
            return JobFailure(
                f"The job timed out with `minutes` of {self._timeout_minutes}. Its log is {worker.log_path}."
            )
        return make_crash_failure(worker.log_path)


class LocalExecutor:
    """An `Executor` whose workers share this machine's cores and GPUs.

    Args:
        log_directory: The directory for each worker's log.
        timeout_minutes: The timeout of each job.
        max_running_count: The number of workers, or None for one per `CORES_PER_JOB` cores and at least one per GPU.
        device: The device that the jobs request. With cpu, mps or cuda:N, no GPU is assigned.
    """

    poll_seconds = 0.02

    def __init__(
        self, log_directory: Path, timeout_minutes: float, max_running_count: int | None, device: str | None
    ) -> None:
        """Divide the cores and the GPUs among the workers, without starting any."""
        accepts_any_gpu = str(device or "auto").lower() in DEVICES_FOR_ANY_GPU
        gpu_ids = _list_gpu_ids() if accepts_any_gpu else []
        core_count = count_available_cores()
        self.max_running_count = max_running_count or max(1, len(gpu_ids), core_count // CORES_PER_JOB)
        thread_count = max(1, core_count // self.max_running_count)
        self._timeout_minutes = timeout_minutes
        self._workers = []
        for index in range(self.max_running_count):
            gpu_id = gpu_ids[index % len(gpu_ids)] if gpu_ids else None
            self._workers.append(_Worker(gpu_id, thread_count, log_directory / f"{os.getpid()}_worker_{index}.log"))

    def submit_job(self, function: Callable[[], object]) -> LocalJob:
        """Send `function` to an idle worker on the GPU with the fewest running jobs."""
        job_count_by_gpu = Counter(worker.gpu_id for worker in self._workers if worker.is_busy)
        idle_workers = [worker for worker in self._workers if not worker.is_busy]
        worker = min(idle_workers, key=lambda idle_worker: job_count_by_gpu[idle_worker.gpu_id])
        worker.send_function(function)
        return LocalJob(worker, self._timeout_minutes)

    def close(self) -> None:
        """Terminate every worker, whether it is running a job or idle."""
        for worker in self._workers:
            worker.terminate()


def _list_gpu_ids() -> list[str]:
    """Return the value of CUDA_VISIBLE_DEVICES that selects each GPU that this process may use."""
    import torch

    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible_devices is None:
        return [str(index) for index in range(gpu_count)]
    # CUDA ignores an invalid entry, and all that follow it.
    return [gpu_id.strip() for gpu_id in visible_devices.split(",")[:gpu_count]]
