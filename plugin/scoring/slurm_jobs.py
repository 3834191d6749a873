"""Jobs that run on a SLURM cluster, through submitit."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import UncompletedJobError

from striate.model_zoo.utils.errors import StriateError
from striate.scoring.jobs import call_job_function, make_crash_failure

DEFAULT_MAX_RUNNING_COUNT = 100


class SlurmJob:
    """The `Job` interface of a submitit job."""

    def __init__(self, job: submitit.Job) -> None:
        """Wrap `job`."""
        self._job = job

    def is_done(self) -> bool:
        """Return whether the job has returned, crashed or timed out."""
        return self._job.done()

    def collect_outcome(self) -> Any:
        """Return the function's value or a `JobFailure`."""
        try:
            return self._job.result()
        except UncompletedJobError:  # it crashed, was killed or timed out
            return make_crash_failure(self._job.paths.stderr)


class SlurmExecutor:
    """An `Executor` that calls sbatch for each job, with `slurm_options`."""

    poll_seconds = 0.25

    def __init__(
        self,
        log_directory: Path,
        timeout_minutes: int,
        max_running_count: int | None,
        slurm_options: Mapping[str, object],
    ) -> None:
        """Check that sbatch is available, and configure submitit."""
        if not shutil.which("sbatch"):
            raise StriateError(
                "sbatch is not on the PATH. Run this on the cluster's login node, or pass `cluster=local`."
            )
        self.max_running_count = max_running_count or DEFAULT_MAX_RUNNING_COUNT
        self._jobs: list[submitit.Job] = []
        self._executor = submitit.AutoExecutor(log_directory, cluster="slurm")
        self._executor.update_parameters(
            timeout_min=timeout_minutes,
            name="striate",
            slurm_additional_parameters=_build_sbatch_options(slurm_options),
        )

    def submit_job(self, function: Callable[[], object]) -> SlurmJob:
        """Queue `function`."""
        job = self._executor.submit(call_job_function, function)
        self._jobs.append(job)
        return SlurmJob(job)

    def close(self) -> None:
        """Cancel the jobs that are still queued or running."""
        for job in self._jobs:
            if not job.done():
                job.cancel(check=False)


def _build_sbatch_options(user_options: Mapping[str, object]) -> dict[str, object]:
    """Return `user_options` in sbatch's spelling, with the defaults that do not conflict with them.

    sbatch rejects --mem with --mem-per-cpu or --mem-per-gpu, and --cpus-per-task with --cpus-per-gpu.
    """
    options = {name.lstrip("-").replace("_", "-"): value for name, value in user_options.items()}
    defaults: dict[str, object] = {}
    if "cpus-per-gpu" not in options:
        defaults["cpus-per-task"] = 2
    if not any(name.startswith("mem-per-") for name in options):
        defaults["mem"] = "8G"
    return defaults | options
