"""Nested layer selection: each split selects a layer on its training stimuli, so selection cannot inflate the score."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.metrics.kernel import Kernel
from striate.benchmarks.metrics.spatial import PooledMaps
from striate.benchmarks.neural.details import NeuralDetails
from striate.benchmarks.neural.scoring_targets import Scorer


class _BestLayer(NamedTuple):
    """The layer with the highest training score so far in one split."""

    training_score: float
    layer: str
    fit: Any


class NestedSelection:
    """A running argmax over layers for each split, so that only one layer's kernel is in memory at a time."""

    def __init__(self, scorer: Scorer, candidate_layers: Sequence[str]) -> None:
        """Start a selection in which none of `candidate_layers` has been scored."""
        self._scorer = scorer
        self._candidate_layers = candidate_layers
        self._raw_by_layer: dict[str, float] = {}
        self._best_by_split: dict[int, _BestLayer] = {}

    def add_layer(self, layer: str, features: Kernel | PooledMaps, fit: Any) -> None:
        """Select `layer` in each split where its training score exceeds that of all earlier layers."""
        self._raw_by_layer[layer] = self._scorer.compute_raw(fit)
        training_scores = np.nan_to_num(self._scorer.compute_training_scores(features, fit), nan=-np.inf)
        for split_index, training_score in enumerate(training_scores):
            best = self._best_by_split.get(split_index)
            if best is None or training_score > best.training_score:
                self._best_by_split[split_index] = _BestLayer(training_score, layer, fit)

    def measure(self) -> Measurement:
        """Score each split with its selected layer. The measurement's `layer` is the most frequent of those."""
        selected_layers = [best.layer for best in self._best_by_split.values()]
        selected_fits = [best.fit for best in self._best_by_split.values()]
        modal_layer, modal_count = Counter(selected_layers).most_common(1)[0]
        details: NeuralDetails = {
            "layer_per_split": selected_layers,
            "layer_scores": dict.fromkeys(self._candidate_layers) | self._raw_by_layer,
        }
        split_count = len(selected_layers)
        selector = f"{modal_count} of {split_count} splits" if split_count > 1 else "the training set"
        note = Note(f"Nested selection among {len(self._raw_by_layer)} layers: {selector} chose {modal_layer}.")
        measurement = self._scorer.measure_selected(selected_fits)
        return replace(measurement, layer=modal_layer).with_details(details, [note])
