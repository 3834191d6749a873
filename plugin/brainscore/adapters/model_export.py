"""A striate model as a Brain-Score `BrainModel`. Importing this module requires OpenCV."""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from brainscore_vision.model_helpers.activations.core import ActivationsExtractorHelper
from brainscore_vision.model_helpers.brain_transformation import ModelCommitment

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.base import REGIONS
from striate.model_zoo.utils.images import ImageFile
from striate.scoring.layer_search import ensure_layer_map, resolve_field_of_view
from striate.scoring.model_handle import ModelHandle


class _ActivationsModel:
    """Replacement for Brain-Score's `PytorchWrapper`, whose hooks let an in-place ReLU alter a recorded layer."""

    def __init__(self, runner: ModelRunner, identifier: str) -> None:
        self.identifier = identifier
        self._runner = runner
        self._model = runner.model.module
        self._extractor = ActivationsExtractorHelper(self.get_activations, self._preprocess, identifier=identifier)
        self._extractor.insert_attrs(self)
        # Brain-Score's disk cache is keyed by name, and would return stale activations for new weights.
        self._extractor._from_paths_stored = self._extract_uncached

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._extractor(*args, **kwargs)

    def _extract_uncached(
        self, layers: Sequence[str], stimuli_paths: Sequence[str], require_variance: bool = False, **_cache_key: object
    ) -> Any:
        return self._extractor._from_paths(layers, stimuli_paths, require_variance)

    def _preprocess(self, paths: Sequence[str]) -> np.ndarray:
        image_loaders = [ImageFile(str(path), Path(path).read_bytes).open for path in paths]
        return self._runner.prepare_inputs(image_loaders).numpy()

    def get_activations(self, images: Sequence[np.ndarray], layer_names: Sequence[str]) -> OrderedDict[str, np.ndarray]:
        """Return each layer's (images, …) float32 activations for the preprocessed `images`."""
        batches_by_layer: dict[str, list[torch.Tensor]] = {name: [] for name in layer_names}

        def store_batch(layer_name: str, activations: torch.Tensor) -> None:
            batches_by_layer[layer_name].append(activations.to("cpu", torch.float32, copy=True))

        layers = [self._runner.get_layer(name) for name in layer_names]
        with self._runner.capture_activations(layers, store_batch) as run_batch:
            for inputs in torch.as_tensor(np.asarray(images)).split(self._runner.batch_size):
                run_batch(inputs)
        return OrderedDict(
            (name, torch.cat(batches).contiguous().numpy()) for name, batches in batches_by_layer.items()
        )


class LazyRegionLayerMap(dict[str, str]):
    """Mapping that resolves a region's layer on first access, so that a behavioural benchmark runs no layer search."""

    def __init__(self, resolve_layer: Callable[[str], str]) -> None:
        self._resolve_layer = resolve_layer

    def __missing__(self, region: str) -> str:
        return self.setdefault(region, self._resolve_layer(region))


class RunnerCommitment(ModelCommitment):
    """A `ModelCommitment` whose activations come from a `ModelRunner`.

    Args:
        runner: The runner of the network.
        identifier: The model's name in Brain-Score.
        degrees: The field of view.
        region_layer_map: The layer of each region.
        behavior_layer: The layer that behaviour is decoded from. By default, the last candidate layer.
    """

    def __init__(
        self,
        runner: ModelRunner,
        identifier: str,
        degrees: float,
        region_layer_map: Mapping[str, str],
        behavior_layer: str | None = None,
    ) -> None:
        super().__init__(
            identifier=identifier,
            activations_model=_ActivationsModel(runner, identifier),
            layers=runner.candidate_layers,
            behavioral_readout_layer=behavior_layer or runner.candidate_layers[-1],
            region_layer_map=region_layer_map,
            visual_degrees=degrees,
        )


class StriateCommitment(RunnerCommitment):
    """A registered model. `StriateBenchmark` detects its `striate_handle`, and takes the fast path."""

    def __init__(self, handle: ModelHandle, identifier: str) -> None:
        self.striate_handle = handle
        region_layer_map = ensure_layer_map(handle, REGIONS).layers
        super().__init__(handle.load_runner(), identifier, resolve_field_of_view(handle), region_layer_map)
