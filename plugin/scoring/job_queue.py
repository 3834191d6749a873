"""A queue that runs functions as separate jobs, locally or on SLURM."""

import time
from collections import deque
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error, wrap_errors
from striate.scoring.jobs import Executor, Job, JobFailure
from striate.scoring.local_jobs import LocalExecutor
from striate.scoring.slurm_jobs import SlurmExecutor

CLUSTERS = ("local", "slurm")

KeyT = TypeVar("KeyT")
ValueT = TypeVar("ValueT")


@dataclass(frozen=True)
class JobQueue:
    """A queue with a limit on concurrent jobs.

    Attributes:
        log_directory: The directory for the jobs' logs.
        cluster: "local" or "slurm".
        max_running_count: The maximum number of concurrent jobs, or None for the cluster's default.
        timeout_minutes: The timeout of each job.
        slurm_options: Options for sbatch.
        device: The device that the jobs request.
    """

    log_directory: Path
    cluster: str
    max_running_count: int | None
    timeout_minutes: int
    slurm_options: Mapping[str, object]
    device: str | None = None

    def __post_init__(self) -> None:
        """Validate the settings. The errors use the names of `sweep`'s parameters."""
        if self.cluster not in CLUSTERS:
            raise make_unknown_name_error("cluster", self.cluster, CLUSTERS)
        if self.max_running_count is not None and self.max_running_count < 1:
            raise StriateError(f"`jobs` must be positive; got {self.max_running_count}.")
        if self.timeout_minutes <= 0:
            raise StriateError(f"`minutes` must be positive; got {self.timeout_minutes}.")

    def run_jobs(
        self, functions: Mapping[KeyT, Callable[[], ValueT]]
    ) -> Generator[tuple[KeyT, ValueT | JobFailure], None, None]:
        """Run each of `functions` as a job, and yield its key and outcome as it ends. Closing cancels running jobs."""
        if not functions:
            return
        pending_keys = deque(functions)
        running_jobs: dict[KeyT, Job] = {}
        with closing(self._create_executor()) as executor:
            while pending_keys or running_jobs:
                while pending_keys and len(running_jobs) < executor.max_running_count:
                    key = pending_keys.popleft()
                    with wrap_errors("Cannot submit a job"):
                        running_jobs[key] = executor.submit_job(functions[key])
                time.sleep(executor.poll_seconds)
                for key in [key for key, job in running_jobs.items() if job.is_done()]:
                    yield key, running_jobs.pop(key).collect_outcome()

    def _create_executor(self) -> Executor:
        if self.cluster == "slurm":
            return SlurmExecutor(self.log_directory, self.timeout_minutes, self.max_running_count, self.slurm_options)
        return LocalExecutor(self.log_directory, self.timeout_minutes, self.max_running_count, self.device)
