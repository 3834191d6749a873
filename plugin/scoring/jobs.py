"""What local jobs and SLURM jobs have in common: their interface, and the outcome of a failure."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from striate.model_zoo.utils.errors import StriateError


class JobFailure(NamedTuple):
    """The outcome of a job that raised `StriateError`, crashed or timed out."""

    reason: str


class Job(Protocol):
    """A function that has been submitted."""

    def is_done(self) -> bool:
        """Return whether the job has returned, crashed or timed out."""

    def collect_outcome(self) -> Any:
        """Return the function's value or a `JobFailure`. It is called once, after the job is done."""


class Executor(Protocol):
    """A backend that runs jobs outside this process.

    Attributes:
        max_running_count: The number of jobs that may be submitted and not yet collected.
        poll_seconds: The interval at which its jobs may be asked whether they are done.
    """

    max_running_count: int
    poll_seconds: float

    def submit_job(self, function: Callable[[], object]) -> Job:
        """Start `function`."""

    def close(self) -> None:
        """Cancel the jobs that are still running."""


def call_job_function(function: Callable[[], object]) -> object:
    """Return the value of `function`, or a `JobFailure` if it raises `StriateError`. This runs in the job's process."""
    try:
        return function()
    except StriateError as error:
        return JobFailure(str(error))


def make_crash_failure(log_path: Path) -> JobFailure:
    """Return the outcome of a job whose process ended before it returned."""
    return JobFailure(f"The job ended without a result. Its log is {log_path}.")
