"""Status messages and progress bars. Both go to stderr, so that stdout holds only results."""

import contextlib
import math
import operator
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
FIRST_LINE_SECONDS = 10.0  # the delay before the first progress line, when stderr is not a terminal
MIN_ESTIMATE_SECONDS = 30
BAR_OPTIONS = {"leave": False, "delay": 1, "mininterval": 0.2}
# The command line sets a function that replaces each `keyword` with its flag.
STATUS_FORMATTER: ContextVar[Callable[[str], str]] = ContextVar("status_formatter", default=str)


class _JobProgress:
    """The progress of a job, as fractions of its estimated duration.

    Attributes:
        completed_fraction: The fraction that is complete.
        stage_fraction: The fraction that the innermost running stage covers.
    """

    def __init__(self, label: str) -> None:
        from tqdm import tqdm

        self.completed_fraction = 0.0
        self.stage_fraction = 1.0
        self._label = label
        self._start_time = time.monotonic()
        self._next_log_seconds = FIRST_LINE_SECONDS
        self.bar = tqdm(
            total=1,
            desc=label,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
            smoothing=0,
            miniters=0,
            disable=not sys.stderr.isatty(),
            **BAR_OPTIONS,
        )

    def advance_to(self, fraction: float) -> None:
        """Set `completed_fraction`, and report it: in the bar, or else in a log line at doubling intervals."""
        self.completed_fraction = min(fraction, 1)
        if not self.bar.disable:
            self.bar.update(self.completed_fraction - self.bar.n)
            return
        elapsed_seconds = time.monotonic() - self._start_time
        if elapsed_seconds >= self._next_log_seconds and 0 < fraction < 1:
            remaining_seconds = elapsed_seconds * (1 - fraction) / fraction
            log_status(f"{self._label}: {fraction:.0%}, with about {_format_duration(remaining_seconds)} left.")
            self._next_log_seconds = 2 * elapsed_seconds


_ACTIVE_JOB: ContextVar[_JobProgress | None] = ContextVar("active_job", default=None)


def log_status(message: str) -> None:
    """Print `message` to stderr, formatted by `STATUS_FORMATTER`."""
    format_message = STATUS_FORMATTER.get()
    print(format_message(message), file=sys.stderr, flush=True)


def log_time_estimate(description: str, seconds: float, hint: str = "") -> None:
    """Log the estimated duration of the work in `description`, if it is at least `MIN_ESTIMATE_SECONDS`."""
    if seconds >= MIN_ESTIMATE_SECONDS:
        log_status(f"{description} will take about {_format_duration(seconds)}.{hint}")


def track_progress(items: Iterable[Item], label: str) -> Iterable[Item]:
    """Iterate over `items`, reporting progress after a delay: as a bar on a terminal, and otherwise as log lines.

    Inside `track_job`, the loop reports nothing itself, and advances the job.
    """
    total_count = operator.length_hint(items)
    if _ACTIVE_JOB.get():
        return _iter_stages(items, total_count)
    if total_count == 1:
        return items
    if not sys.stderr.isatty():
        return _iter_with_logging(items, total_count, label)
    from tqdm import tqdm

    return tqdm(items, desc=label, **BAR_OPTIONS)


@contextlib.contextmanager
def track_job(label: str) -> Iterator[None]:
    """Report one progress estimate for the whole block, which `track_stage` and `track_progress` divide and advance."""
    job = _JobProgress(label)
    token = _ACTIVE_JOB.set(job)
    try:
        yield
    finally:
        _ACTIVE_JOB.reset(token)
        job.bar.close()


@contextlib.contextmanager
def track_stage(fraction: float) -> Iterator[None]:
    """Count the block as `fraction` of the enclosing stage or job. Outside `track_job`, this has no effect."""
    job = _ACTIVE_JOB.get()
    if job is None:
        yield
        return
    enclosing_fraction = job.stage_fraction
    job.stage_fraction *= fraction
    end_fraction = job.completed_fraction + job.stage_fraction
    try:
        yield
    finally:
        job.stage_fraction = enclosing_fraction
    job.advance_to(end_fraction)


def _iter_stages(items: Iterable[Item], total_count: int) -> Iterator[Item]:
    """Yield `items`, each as an equal part of the enclosing stage. `total_count` is 0 if it is unknown."""
    for item in items:
        with track_stage(1 / total_count if total_count else 0):
            yield item


def _iter_with_logging(items: Iterable[Item], total_count: int, label: str) -> Iterator[Item]:
    """Yield `items`, logging progress at doubling intervals. `total_count` is 0 if it is unknown."""
    start_time = time.monotonic()
    next_log_seconds = FIRST_LINE_SECONDS
    for completed_count, item in enumerate(items):
        elapsed_seconds = time.monotonic() - start_time
        if completed_count and elapsed_seconds >= next_log_seconds:
            message = f"{label}: {completed_count:,}"
            if total_count:
                remaining_seconds = elapsed_seconds * (total_count - completed_count) / completed_count
                message += f" of {total_count:,}, with about {_format_duration(remaining_seconds)} left"
            log_status(f"{message}.")
            next_log_seconds = 2 * elapsed_seconds  # a 24-hour job logs about a dozen lines
        yield item


def _format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{math.ceil(seconds)} s"
    if seconds <= 90 * 60:
        return f"{round(seconds / 60)} min"
    return f"{seconds / 3600:.1f} hours"
