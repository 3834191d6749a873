"""SLURM jobs through submitit, with mock commands that run each batch script on this machine."""

import os
import time
from contextlib import closing
from functools import partial

import pytest

import striate
from striate.scoring.job_queue import JobQueue

MOCK_COMMANDS = {
    "sbatch": 'SLURM_JOB_ID=$$ bash "$1" >/dev/null 2>&1 &\necho "Submitted batch job $$"',
    "srun": 'while [[ $1 != *python* ]]; do shift; done\nexec "$@"',
    "sacct": "echo 'JobID|State|NodeList'",
    "scancel": 'echo "$@" >> "$(dirname "$0")/cancelled.txt"',
}


@pytest.fixture
def command_directory(tmp_path, monkeypatch):
    directory = tmp_path / "bin"
    directory.mkdir()
    for name, source in MOCK_COMMANDS.items():
        (directory / name).write_text(f"#!/usr/bin/env bash\n{source}\n")
        (directory / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(directory), prepend=os.pathsep)
    return directory


def test_jobs_return_values_and_failures(command_directory, tmp_path):
    functions = {
        "value": partial(pow, 2, 5),
        "error": partial(exec, "import striate; raise striate.StriateError('No such layer.')", {}),
        "bug": partial(int, "text"),
    }
    queue = JobQueue(tmp_path / "logs", "slurm", None, 7, {"mem_per_gpu": "9G"})
    outcomes = dict(queue.run_jobs(functions))
    assert outcomes["value"] == 32
    assert outcomes["error"].reason == "No such layer."
    assert "Its log is" in outcomes["bug"].reason
    assert not (command_directory / "cancelled.txt").exists()

    batch_script = next((tmp_path / "logs").glob("*_submission.sh")).read_text()
    for option in ("--time=7", "--mem-per-gpu=9G", "--cpus-per-task=2"):
        assert f"#SBATCH {option}\n" in batch_script
    assert "--mem=" not in batch_script


def test_closing_the_queue_cancels_only_running_jobs(command_directory, tmp_path):
    queue = JobQueue(tmp_path / "logs", "slurm", None, 1, {})
    with closing(queue.run_jobs({"quick": os.getpid, "slow": partial(time.sleep, 20)})) as outcomes:
        next(outcomes)
    assert len((command_directory / "cancelled.txt").read_text().splitlines()) == 1


def test_missing_sbatch_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(striate.StriateError, match="sbatch is not on the PATH"):
        next(JobQueue(tmp_path, "slurm", None, 1, {}).run_jobs({"job": os.getpid}))
