"""The files that the tutorials and the gallery read, and that their own code does not write.

STRIATE_DATA must contain `cifar10-test.zip`, which has a directory of test images for each class, and
`leaderboard-2024-12/scores.csv`, the leaderboard's export of December 2024. All other data are downloaded.
"""

import shutil
from pathlib import Path

import numpy as np
import torch
from matplotlib import cbook
from PIL import Image

import striate
from striate.benchmarks.catalogue import select_benchmarks
from striate.model_zoo.datasets.classes import CIFAR_10_CLASSES
from striate.model_zoo.utils.downloads import DataFile, find_user_data
from striate.model_zoo.utils.errors import ResourceUnavailableError
from striate.model_zoo.utils.images import list_images

CHECKPOINT_STEPS = (0, 25, 50, 100, 200, 300)
BATCH_SIZE = 32
GRATING_SIZE = 112  # pixels, as the V4 stimuli


def create_inputs(page_name: str) -> None:
    """Write the input files of the page `page_name` to the working directory."""
    if page_name == "hub-model":
        _copy_user_data("leaderboard-2024-12/scores.csv", "leaderboard.csv")
    elif page_name == "own-recordings":
        (benchmark,) = select_benchmarks("Cowley2023.V4-pls", {})
        for data_file in benchmark.files:
            assert isinstance(data_file, DataFile)
            source_path = data_file.fetch()
            shutil.copyfile(source_path, "stimuli.zip" if source_path.suffix == ".zip" else "responses.npy")
    elif page_name == "gallery":
        _copy_user_data("cifar10-test.zip", "cifar10-test.zip")
        shutil.copyfile(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False), "photo.jpg")
        save_gratings(Path("gratings"))
        np.save("binned.npy", simulate_time_bins(np.load("responses.npy")))
        save_training_run(Path("cifar10-test.zip"), Path("checkpoints"))


def _copy_user_data(name: str, output_name: str) -> None:
    source_path = find_user_data(name)
    if source_path is None:
        raise ResourceUnavailableError(f"STRIATE_DATA must contain {name}.")
    shutil.copyfile(source_path, output_name)


def save_gratings(output_directory: Path) -> None:
    """Write Cartesian, polar and hyperbolic gratings, each in grey and along two opponent colour axes."""
    y, x = np.mgrid[1 : -1 : GRATING_SIZE * 1j, -1 : 1 : GRATING_SIZE * 1j]
    phase_maps = {"rings": np.pi * np.hypot(x, y), "radial": np.arctan2(y, x), "hyperbolic": 2 * np.pi * x * y}
    for degrees in (0, 45, 90, 135):
        angle = np.radians(degrees)
        phase_maps[f"{degrees}deg"] = np.pi * (y * np.cos(angle) - x * np.sin(angle))
    color_axes = {"grey": (1, 1, 1), "rg": (1, -1, 0), "yb": (0.5, 0.5, -1)}
    output_directory.mkdir(exist_ok=True)
    for pattern, phases in phase_maps.items():
        for frequency in (2, 4, 8):
            for color, axis in color_axes.items():
                pixels = 128 + 120 * np.sin(frequency * phases)[..., None] * np.array(axis)
                Image.fromarray(pixels.astype(np.uint8)).save(output_directory / f"{pattern}-{frequency}-{color}.png")


def simulate_time_bins(responses: np.ndarray) -> np.ndarray:
    """Return Poisson counts of shape (units, stimuli, 4 repeats, 8 bins of 25 ms), which peak near 100 ms.

    Args:
        responses: Spike counts of shape (units, stimuli, repeats), whose means set each unit's tuning.
    """
    bin_centres_ms = np.arange(12.5, 200, 25)
    time_course = np.exp(-0.5 * (np.log(bin_centres_ms / 95) / 0.35) ** 2)
    rates = 1 + np.nanmean(responses, axis=-1)[..., None, None] * time_course
    return np.random.default_rng(0).poisson(np.repeat(rates, 4, axis=2))


def save_training_run(images_path: Path, output_directory: Path) -> None:
    """Train `cnn2_relu_cifar10` from random weights on the CIFAR-10 images in `images_path`, and save checkpoints."""
    preprocess = striate.preprocessing("cnn2_relu_cifar10")
    image_files = list_images(images_path)
    inputs = torch.stack([preprocess(file.open()) for file in image_files])
    labels = torch.tensor([CIFAR_10_CLASSES.index(Path(file.name).parent.name) for file in image_files])
    network = striate.load_model("cnn2_relu_cifar10").train().requires_grad_()
    torch.manual_seed(0)
    for module in network.modules():
        if isinstance(module, torch.nn.Conv2d | torch.nn.BatchNorm2d | torch.nn.Linear):
            module.reset_parameters()
    optimizer = torch.optim.SGD(network.parameters(), lr=0.003, momentum=0.9)
    output_directory.mkdir(exist_ok=True)
    for step in range(CHECKPOINT_STEPS[-1] + 1):
        if step in CHECKPOINT_STEPS:
            torch.save(network.state_dict(), output_directory / f"step_{step}.pt")
        batch = torch.randint(len(inputs), (BATCH_SIZE,))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(inputs[batch]), labels[batch]).backward()
        optimizer.step()
