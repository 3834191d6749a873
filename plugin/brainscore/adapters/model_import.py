"""A Brain-Score `BrainModel` as a `ResponseSource`, whose layers are the regions."""

import tempfile
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from striate.benchmarks.activations.hooks import ActivationCallback
from striate.benchmarks.base import REGIONS
from striate.brainscore.environment import import_brainscore, isolate_brainscore
from striate.model_zoo.utils.errors import make_unknown_name_error
from striate.model_zoo.utils.images import ImageLoader

DEFAULT_TIME_BIN = (70, 170)  # ms; Brain-Score's usual window
BATCH_SIZE = 256  # bounds the size of the assembly that the model builds
MAP_COORDINATES = ("channel", "channel_x", "channel_y")


class BrainModelResponseSource:
    """A black box that is run through Brain-Score's model interface.

    Args:
        model: The `BrainModel`.
        time_bin: The start and end of the recording window, in ms.
        trial_count: The `number_of_trials` that the model is asked to average.
    """

    runner = None

    def __init__(self, model: Any, time_bin: tuple[float, float] = DEFAULT_TIME_BIN, trial_count: int = 1) -> None:
        self.model = model
        self.degrees = float(model.visual_degrees())
        self.time_bin = time_bin
        self.trial_count = trial_count

    def with_trial_count(self, trial_count: int) -> "BrainModelResponseSource":
        """Return a copy that requests `trial_count` trials from the model."""
        return BrainModelResponseSource(self.model, self.time_bin, trial_count)

    def with_recording_window(self, time_bin: Sequence[float], trial_count: int) -> "BrainModelResponseSource":
        """Return a copy that requests `trial_count` trials in `time_bin`, a start and an end in ms."""
        start_ms, end_ms = time_bin
        return BrainModelResponseSource(self.model, (start_ms, end_ms), trial_count)

    def record(self, image_loaders: Sequence[ImageLoader], layers: Sequence[str], callback: ActivationCallback) -> None:
        """Pass each region's responses to `callback`, a batch of `image_loaders` at a time."""
        for region in layers:
            if region not in REGIONS:
                hint = "A Brain-Score model is recorded by region, not by layer."
                raise make_unknown_name_error("region", region, REGIONS, hint)
        with isolate_brainscore("The model"), tempfile.TemporaryDirectory() as directory:
            self.model.start_task(import_brainscore().BrainModel.Task.passive)
            for stimulus_set in _iter_stimulus_sets(image_loaders, Path(directory)):
                for region in layers:
                    self.model.start_recording(region, time_bins=[self.time_bin])
                    assembly = self.model.look_at(stimulus_set, number_of_trials=self.trial_count)
                    callback(region, _convert_to_tensor(assembly))

    def choose(self, image_loaders: Sequence[ImageLoader], categories: Sequence[str]) -> np.ndarray:
        """Return the model's choice among `categories` for each of `image_loaders`."""
        choices = []
        with isolate_brainscore("The model"), tempfile.TemporaryDirectory() as directory:
            self.model.start_task(import_brainscore().BrainModel.Task.label, list(categories))
            for stimulus_set in _iter_stimulus_sets(image_loaders, Path(directory)):
                labels = self.model.look_at(stimulus_set, number_of_trials=self.trial_count)
                choices.append(labels.values.ravel()[np.argsort(labels["stimulus_id"].values)])
        return np.concatenate(choices)


def _iter_stimulus_sets(image_loaders: Sequence[ImageLoader], directory: Path) -> Iterator[Any]:
    """Yield a `StimulusSet` for each batch of images. Each overwrites the previous one's files in `directory`."""
    for start in range(0, len(image_loaders), BATCH_SIZE):
        batch = image_loaders[start : start + BATCH_SIZE]
        stimulus_ids = [f"{index:06}" for index in range(len(batch))]
        stimulus_set = import_brainscore().StimulusSet({"stimulus_id": stimulus_ids, "object_name": stimulus_ids})
        stimulus_set.identifier = f"striate-{uuid.uuid4().hex}"  # Brain-Score caches activations by this name
        stimulus_set.stimulus_paths = {
            stimulus_id: str(directory / f"{stimulus_id}.png") for stimulus_id in stimulus_ids
        }
        for load_image, path in zip(batch, stimulus_set.stimulus_paths.values(), strict=True):
            load_image().convert("RGB").save(path, compress_level=1)
        yield stimulus_set


def _convert_to_tensor(assembly: Any) -> torch.Tensor:
    """Return (stimuli, units) in presentation order, or (stimuli, channels, height, width) if the units form a map."""
    if "time_bin" in assembly.dims:
        assembly = assembly.squeeze("time_bin")
    order = np.argsort(assembly["stimulus_id"].values)
    values = assembly.transpose("presentation", "neuroid").values[order]
    if all(hasattr(assembly, name) for name in MAP_COORDINATES):
        indices = np.array([assembly[name].values for name in MAP_COORDINATES], dtype=float)
        if np.isfinite(indices).all():
            shape = tuple(indices.max(1).astype(int) + 1)
            if np.array_equal(indices, np.indices(shape).reshape(3, -1)):
                values = values.reshape(-1, *shape)
    return torch.from_numpy(values)
