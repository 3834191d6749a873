"""Timers, and the table rows that compare a measurement with a peer or a limit."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import torch

STRIATE = str(Path(sys.executable).with_name("striate"))
RESNET18 = "timm:resnet18.a1_in1k"
RESNET50 = "timm:resnet50.a1_in1k"
V4_BENCHMARK = "Cowley2023.V4-pls"

# A child's peak memory starts from its parent's, so each command runs under this small launcher.
LAUNCHER_CODE = (
    "import resource, subprocess, sys, time; start = time.perf_counter(); "
    "subprocess.run(sys.argv[1:], check=True); "
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@dataclass(frozen=True)
class Row:
    """One measurement, as text.

    Attributes:
        job: What was measured.
        value: striate's value, with its unit.
        reference: The name and the time of the peer or the baseline.
        ratio: The ratio of the two times.
        target: The required ratio or value. Empty if there is none.
        verdict: Whether the target was met. Empty if there is none.
    """

    job: str
    value: str
    reference: str = ""
    ratio: str = ""
    target: str = ""
    verdict: str = ""


@dataclass(frozen=True)
class ProcessRun:
    """The wall-clock time, the peak resident memory and the output of a finished process."""

    seconds: float
    peak_gb: float
    stdout: str


def report_speedup(job: str, seconds: float, peer: str, peer_seconds: float, min_speedup: float | None = None) -> Row:
    """Return a row that states how many times faster striate is than `peer`."""
    speedup = peer_seconds / seconds
    columns = (job, f"{seconds:.3g} s", f"{peer}: {peer_seconds:.3g} s", f"{speedup:.1f}× faster")
    if min_speedup is None:
        return Row(*columns)
    return Row(*columns, f"≥ {min_speedup}×", _format_verdict(speedup >= min_speedup))


def report_overhead(
    job: str, seconds: float, baseline: str, baseline_seconds: float, max_ratio: float | None = None
) -> Row:
    """Return a row that states striate's time as a multiple of the time of `baseline`."""
    ratio = seconds / baseline_seconds
    columns = (job, f"{seconds:.3g} s", f"{baseline}: {baseline_seconds:.3g} s", f"{ratio:.2f}× its time")
    if max_ratio is None:
        return Row(*columns)
    return Row(*columns, f"≤ {max_ratio}×", _format_verdict(ratio <= max_ratio))


def report_value(job: str, value: float, limit: float | None = None, unit: str = "s") -> Row:
    """Return a row that states one value, and whether it is at most `limit`."""
    value_text = f"{value:.3g} {unit}".strip()
    if limit is None:
        return Row(job, value_text)
    return Row(job, value_text, target=f"≤ {limit:g} {unit}".strip(), verdict=_format_verdict(value <= limit))


def _format_verdict(is_met: bool) -> str:
    return "yes" if is_met else "**no**"


def time_call(function: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the shortest of `repeat_count` calls of `function`, in seconds."""
    durations = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def time_cold_call(function: Callable[[], object]) -> float:
    """Return the seconds of one call of `function` with an empty cache."""
    with use_empty_cache():
        return time_call(function)


def time_forward(module: torch.nn.Module, image_count: int, tuned: bool) -> float:
    """Return the seconds of float32 forward passes over `image_count` preprocessed 224 × 224 images.

    With `tuned`, the batch size and the memory format are striate's; otherwise they are typical of PyTorch code.
    """
    memory_format = torch.channels_last if tuned else torch.contiguous_format
    batch_size = 8 if tuned else 32
    batch = torch.randn(batch_size, 3, 224, 224).contiguous(memory_format=memory_format)
    module = module.to(memory_format=memory_format)
    with torch.inference_mode():
        module(batch)  # warm-up
        return time_call(lambda: [module(batch[: image_count - start]) for start in range(0, image_count, batch_size)])


def run_process(*command: object) -> ProcessRun:
    """Run `command`, and measure the whole process."""
    launcher_command = [sys.executable, "-c", LAUNCHER_CODE, *map(str, command)]
    process = subprocess.run(launcher_command, check=True, stdout=subprocess.PIPE, text=True)
    *output_lines, usage_line = process.stdout.splitlines()
    seconds, max_rss = map(float, usage_line.split())
    rss_unit_bytes = 1 if sys.platform == "darwin" else 1024
    return ProcessRun(seconds, max_rss * rss_unit_bytes / 1e9, "\n".join(output_lines))


def run_worker(name: str, *arguments: object, python: str | Path = sys.executable) -> ProcessRun:
    """Run and measure the script `name` of `scripts/speed/workers`, under the interpreter `python`."""
    return run_process(python, Path(__file__).with_name("workers") / f"{name}.py", *arguments)


@contextlib.contextmanager
def use_empty_cache() -> Iterator[Path]:
    """Set STRIATE_CACHE to a temporary directory, and yield that directory."""
    with tempfile.TemporaryDirectory() as directory, mock.patch.dict(os.environ, STRIATE_CACHE=directory):
        yield Path(directory)
