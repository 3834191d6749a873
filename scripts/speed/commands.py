"""The growth of each command's time when its input is ten times larger.

The commands run in this process, after a warm-up, because the imports would otherwise hide that growth.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.speed.harness import Row, report_overhead, time_call, use_empty_cache
from scripts.speed.papers import save_untrained_checkpoints
from striate.cli import build_command
from striate.model_zoo.datasets.classes import CIFAR_10_CLASSES
from tests.support.synthetic_data import make_textures, save_images, simulate_trials

SIZE_RATIO = 10
MAX_TIME_RATIO = 12
MODEL = "cnn2_divnorm_cifar10"
BENCHMARK = "simulated.V1-pls"
RECORDINGS = "--responses responses.npy --images stimuli --region V4 --degrees 4"
CHECKPOINTS = "runs/*.safetensors"
IMAGES_PER_CLASS = 16  # of the behavioural trials
NETWORK_SOURCE = """
import striate
from torch import manual_seed, nn

def build():
    manual_seed(0)
    width = {channel_count}
    blocks = [nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.ReLU()) for _ in range({block_count})]
    network = nn.Sequential(nn.Conv2d(3, width, 5, 2), *blocks, nn.Flatten(), nn.Linear(width * 14**2, 10))
    for parameter in network.parameters():
        if parameter.dim() > 1:
            nn.init.kaiming_normal_(parameter)
    return striate.Model(network, striate.Preprocessing(32), 8)
"""


def _write_images(image_count: int) -> None:
    images = make_textures(image_count)
    save_images(images, Path("stimuli"))
    np.save("responses.npy", simulate_trials(images, unit_count=50))
    for name, class_images in zip(CIFAR_10_CLASSES, np.split(images, len(CIFAR_10_CLASSES)), strict=True):
        save_images(class_images, Path("classes", name))
    _write_network(1)


def _write_network(block_count: int, channel_count: int = 8) -> None:
    Path("net.py").write_text(NETWORK_SOURCE.format(block_count=block_count, channel_count=channel_count))


def _write_trials(subject_count: int) -> None:
    """Write one trial for each subject and image, of which about three quarters are correct."""
    generator = np.random.default_rng(0)
    truths = np.repeat(CIFAR_10_CLASSES, IMAGES_PER_CLASS)
    names = save_images(make_textures(len(truths)), Path("stimuli"))
    shape = (subject_count, len(truths))
    answers = np.where(generator.random(shape) < 0.7, truths, generator.choice(truths, shape))
    columns = {
        "subject": np.repeat(range(subject_count), len(truths)),
        "image": names * subject_count,
        "answer": answers.ravel(),
        "truth": np.tile(truths, subject_count),
    }
    pd.DataFrame(columns).to_csv("trials.csv", index=False)


def _write_leaderboard(model_count: int) -> None:
    scores = np.random.default_rng(0).random((model_count, 100)).round(3)
    models = pd.Index([f"model{index}" for index in range(model_count)], name="Model")
    pd.DataFrame(scores, models).add_prefix("benchmark").to_csv("leaderboard.csv")


@dataclass(frozen=True)
class Workload:
    """Commands whose input has one size.

    Attributes:
        unit: What the size counts.
        small_size: The smaller of the two sizes.
        write_inputs: Writes the input files of a given size into the working directory.
        command_lines: They run in order and share a cache, so that one may read the output of another.
    """

    unit: str
    small_size: int
    write_inputs: Callable[[int], object]
    command_lines: list[str]


WORKLOADS = [
    Workload(
        "images",
        200,
        _write_images,
        [
            f"inspect {RECORDINGS}",
            f"add-benchmark Lab.V4-pls {RECORDINGS}",
            f"score {MODEL} Lab.V4-pls --layer block2.pool --json",
            "verify score.json",
            f"extract {MODEL} --layer block2.pool --images stimuli -o activations.nc",
            f"fit net.py:build --layer 1 {RECORDINGS} -o encoding.safetensors",
            "predict net.py:build+encoding.safetensors --images stimuli -o predicted.csv",
            f"sharpening {MODEL} --images stimuli",
            "corrupt stimuli -o corrupted --size 32 --severities 3",
            f"train {MODEL} --data classes --set epochs=1 -o trained.safetensors",
            "retrofit net.py:build --data stimuli --set steps_per_epoch=5 -o retrofit.safetensors",
        ],
    ),
    Workload(
        "models",
        2,
        partial(save_untrained_checkpoints, MODEL, directory=Path("runs")),
        [
            f"score {CHECKPOINTS} {BENCHMARK} --layer block2.pool --field-of-view 4",
            f"compare {CHECKPOINTS} pixels {BENCHMARK} --layer-a block2.pool --field-of-view 4",
            f"plot scores {CHECKPOINTS} -b {BENCHMARK} --layer block2.pool --field-of-view 4",
            f"sweep {CHECKPOINTS} -b filters-color --field-of-view 4",
            "list results",
            f"report {CHECKPOINTS}",
            f"cite {CHECKPOINTS}",
        ],
    ),
    Workload(
        "blocks",
        3,
        _write_network,
        [
            "layers net.py:build",
            "map net.py:build",
            f"plot depth net.py:build -b {BENCHMARK}",
            "leaderboard net.py:build",
            "export net.py:build -o submission.zip",
            "check submission.zip",
        ],
    ),
    Workload("channels", 8, partial(_write_network, 1), ["filters net.py:build", "tuning net.py:build --layer 1"]),
    Workload(
        "subjects",
        30,
        _write_trials,
        [f"score {MODEL} --trials trials.csv --images stimuli --degrees 4 --field-of-view 4 --allow-chance"],
    ),
    Workload("rows", 500, _write_leaderboard, ["import-scores leaderboard.csv"]),
]


def _run_command(command_line: str) -> None:
    """Run a command, and write its standard output to NAME.json or NAME.txt."""
    name, *arguments = command_line.split()
    output_path = Path(name).with_suffix(".json" if "--json" in arguments else ".txt")
    with output_path.open("w") as output_file, contextlib.redirect_stdout(output_file):
        build_command(name).main(arguments, standalone_mode=False)


def _time_workload(workload: Workload, size: int) -> list[float]:
    """Return the seconds of each command of `workload`, on inputs of `size` and with an initially empty cache."""
    with use_empty_cache() as directory:
        (directory / "inputs").mkdir()
        with contextlib.chdir(directory / "inputs"):
            workload.write_inputs(size)
            return [time_call(partial(_run_command, command_line)) for command_line in workload.command_lines]


def measure_commands() -> Iterator[Row]:
    """Time each command on a small input and on one that is `SIZE_RATIO` times larger."""
    for workload in WORKLOADS:
        large_size = SIZE_RATIO * workload.small_size
        _time_workload(workload, workload.small_size)  # imports the commands' modules
        timings = [_time_workload(workload, size) for size in (workload.small_size, large_size)]
        for command_line, small_seconds, large_seconds in zip(workload.command_lines, *timings, strict=True):
            job = f"`{command_line.split()[0]}`, {large_size:,} {workload.unit}"
            baseline = f"{workload.small_size} {workload.unit}"
            yield report_overhead(job, large_seconds, baseline, small_seconds, MAX_TIME_RATIO)
