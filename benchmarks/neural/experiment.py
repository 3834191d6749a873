"""Scoring of one or more layers with one or more metrics, from a single forward pass over the stimuli."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.metrics.kernel import Kernel
from striate.benchmarks.neural.aggregation import aggregate_measurements, average_ceilings
from striate.benchmarks.neural.details import NeuralDetails
from striate.benchmarks.neural.layer_features import (
    LayerFeatures,
    list_candidate_layers,
    load_features,
    record_features,
)
from striate.benchmarks.neural.nested_selection import NestedSelection
from striate.benchmarks.neural.recording import Dissimilarities, NeuralData, Recording, merge_stimuli
from striate.benchmarks.neural.scoring_targets import ScoringTarget, build_rdm_target, build_session_targets
from striate.model_zoo.utils.errors import IncompatibleModelError, prefix_errors
from striate.model_zoo.utils.progress import track_progress


@dataclass
class NeuralExperiment:
    """A neural benchmark with its data loaded and bound to a metric.

    Attributes:
        stimuli: The union of all sessions' stimuli.
        targets: One scoring target for each session and time bin.
        details: The entries that every measurement's details receive.
        notes: The notes that every measurement receives.
        resume_key: A hash that covers the stimuli, under which an interrupted forward pass resumes.
    """

    stimuli: Stimuli
    targets: list[ScoringTarget]
    details: NeuralDetails = field(default_factory=NeuralDetails)
    notes: list[Note] = field(default_factory=list)
    resume_key: str | None = None

    @property
    def session_targets(self) -> list[ScoringTarget]:
        """The target of each session's full response window."""
        return [target for target in self.targets if target.time_bin is None]

    def copy_targets(self) -> "NeuralExperiment":
        """Return a copy whose targets share these scorers, but are distinct as dictionary keys."""
        return replace(self, targets=[replace(target) for target in self.targets])

    def compute_ceiling(self) -> float | None:
        """Return the mean noise ceiling of the sessions, or None if any session has none."""
        return average_ceilings([target.scorer.compute_ceiling() for target in self.session_targets])

    def measure(self, source: ResponseSource, layer: str | None) -> Measurement:
        """Measure `layer`, or select a layer within each split if it is None."""
        return measure_experiments([self], source, [layer])[0]

    def compute_layer_kernel(self, source: ResponseSource, layer: str) -> Kernel:
        """Return the kernel of `layer` on all stimuli."""
        ((_, features, _),) = _fit_layers(self, {layer: []}, source)
        assert features.kernel is not None
        return features.kernel

    def compute_score(self, source: ResponseSource, layer: str) -> float:
        """Return only the score of `layer`: at reduced precision, without intervals, time bins or resume state."""
        experiment = replace(self, resume_key=None)
        ((_, _, fits),) = _fit_layers(experiment, {layer: self.session_targets}, source, is_approximate=True)
        if self._has_ceiling:
            return fmean(target.scorer.compute_score(fit) for target, fit in fits.items())
        return _compute_mean_raw(fits)

    @cached_property
    def _has_ceiling(self) -> bool:
        return self.compute_ceiling() is not None

    def score_layers(
        self, source: ResponseSource, layers: Sequence[str], sketch: bool = True
    ) -> dict[str, float | None]:
        """Return the raw value of each of `layers`, or None for a layer that cannot be scored.

        With `sketch`, the features are reduced by a random projection if the metric allows it.
        """
        use_sketch = sketch and self.targets[0].scorer.can_sketch
        targets_by_layer = dict.fromkeys(layers, self.session_targets)
        scores: dict[str, float | None] = dict.fromkeys(layers)
        for layer, _, fits in _fit_layers(self, targets_by_layer, source, use_sketch, is_approximate=use_sketch):
            scores[layer] = _compute_mean_raw(fits)
        return scores

    def aggregate_targets(
        self, measurements: Mapping[ScoringTarget, Measurement], source: ResponseSource
    ) -> Measurement:
        """Return the annotated aggregate of those `measurements` that belong to this experiment's targets."""
        own_measurements = {target: measurements[target] for target in self.targets}
        device = source.runner.device if source.runner else "cpu"
        return self.annotate_measurement(aggregate_measurements(own_measurements, len(self.stimuli), device), source)

    def annotate_measurement(self, measurement: Measurement, source: ResponseSource) -> Measurement:
        """Add the details and notes of the data, and of the stimuli as `source` received them."""
        display_details, display_notes = self.stimuli.describe_display(source)
        details = {**display_details, **NeuralDetails(stimuli=len(self.stimuli)), **self.details}
        return measurement.with_details(details, self.notes + display_notes)


def _compute_mean_raw(fits: Mapping[ScoringTarget, Any]) -> float:
    return fmean(target.scorer.compute_raw(fit) for target, fit in fits.items())


def build_experiment(
    data: Recording | NeuralData, metric: str | None, min_reliability: float | None = None
) -> NeuralExperiment:
    """Bind `data` to `metric`, after dropping unusable stimuli and units. `Dissimilarities` always use rdm."""
    if isinstance(data, Dissimilarities):
        details: NeuralDetails = {"subjects": len(data.subjects), "metric": "rdm", "centred_units": data.centres_units}
        return NeuralExperiment(data.stimuli, [build_rdm_target(data)], details)
    assert metric is not None
    recordings = [data] if isinstance(data, Recording) else data
    sessions = []
    for recording in recordings:
        with prefix_errors(recording.name):
            sessions.append(recording.drop_unusable())
    stimuli, indices_by_session = merge_stimuli(sessions)
    targets = []
    notes: list[Note] = []
    for session, stimulus_indices in zip(sessions, indices_by_session, strict=True):
        with prefix_errors(session.name):
            targets += build_session_targets(session, stimulus_indices, metric, min_reliability)
        notes += [*session.notes, *session.exclusion_notes]
    return NeuralExperiment(stimuli, targets, _build_recording_details(sessions, metric), notes)


def _build_recording_details(sessions: Sequence[Recording], metric: str) -> NeuralDetails:
    """Return the details that describe the sessions' sizes, exclusions and splits."""
    exclusion_counts: dict[str, int] = {}
    for session in sessions:
        for reason, excluded_count in session.exclusion_counts.items():
            exclusion_counts[reason] = exclusion_counts.get(reason, 0) + excluded_count
    details: NeuralDetails = {
        "units": sum(len(session.units) for session in sessions),
        "repeats": max(session.trials.shape[2] for session in sessions),
        "left_out": exclusion_counts,
    }
    group_count = sum(int(session.split_groups.max()) + 1 for session in sessions)
    stimulus_count = sum(len(session.stimuli) for session in sessions)
    if group_count < stimulus_count:
        details["groups"] = group_count
    if any(session.bootstrap_groups.max() < session.split_groups.max() for session in sessions):
        details["removes_test_duplicates"] = True
    fixed_split_count = len(sessions[0].splits or ())
    if sessions[0].is_test is not None or fixed_split_count == 1:
        details["splits"] = "a fixed split of the stimuli into a training set and a test set"
    elif fixed_split_count:
        details["splits"] = f"the benchmark's own {fixed_split_count} splits of the stimuli"
    details["metric"] = metric
    return details


def measure_experiments(
    experiments: Sequence[NeuralExperiment], source: ResponseSource, layers: Sequence[str | None]
) -> list[Measurement]:
    """Measure experiments that have the same stimuli, from one forward pass.

    Args:
        experiments: The experiments. No two may share a `ScoringTarget`.
        source: The model.
        layers: The layer for each experiment. None requests nested selection: each split selects among the model's
            candidate layers on its training stimuli.
    """
    targets_by_layer: dict[str, list[ScoringTarget]] = {}
    selections: dict[ScoringTarget, NestedSelection] = {}
    required_layers: set[str] = set()
    for experiment, layer in zip(experiments, layers, strict=True):
        candidate_layers = [layer] if layer else list_candidate_layers(source, experiment.targets)
        for candidate_layer in candidate_layers:
            targets_by_layer.setdefault(candidate_layer, []).extend(experiment.targets)
        if len(candidate_layers) > 1:
            selections |= {target: NestedSelection(target.scorer, candidate_layers) for target in experiment.targets}
        else:
            required_layers.update(candidate_layers)

    measurements: dict[ScoringTarget, Measurement] = {}
    for layer, features, fits in _fit_layers(experiments[0], targets_by_layer, source, required_layers=required_layers):
        for target, fit in track_progress(list(fits.items()), "Intervals"):
            if target in selections:
                selections[target].add_layer(layer, features.select(target), fit)
            else:
                measurements[target] = replace(target.scorer.measure(fit), layer=layer)
        del features  # free their memory before the next layer's are computed
    for target in track_progress(list(selections), "Intervals"):
        measurements[target] = selections[target].measure()
    return [experiment.aggregate_targets(measurements, source) for experiment in experiments]


def _fit_layers(
    experiment: NeuralExperiment,
    targets_by_layer: Mapping[str, Sequence[ScoringTarget]],
    source: ResponseSource,
    use_sketch: bool = False,
    is_approximate: bool = False,
    required_layers: Collection[str] = (),
) -> Iterator[tuple[str, LayerFeatures, dict[ScoringTarget, Any]]]:
    """Yield each layer that can be scored, with its features on the experiment's stimuli and its targets' fits.

    Raises:
        IncompatibleModelError: If no layer can be scored, or one of `required_layers` cannot.
    """
    image_loaders = experiment.stimuli.render(source.degrees)
    error_messages = []
    with record_features(source, image_loaders, targets_by_layer, use_sketch, experiment.resume_key) as buffers:
        for layer, targets in track_progress(list(targets_by_layer.items()), "Scoring layers"):
            try:
                features = load_features(buffers, source, layer, targets, is_approximate)
                buffers.release_features(layer)
                fits = {}
                for target in track_progress(targets, "Fitting"):
                    fits[target] = target.scorer.fit(features.select(target))
            except IncompatibleModelError as error:
                buffers.release_features(layer)
                error_messages.append(f"Cannot score the layer {layer}: {error}.")
                if layer in required_layers:
                    raise IncompatibleModelError(error_messages[-1]) from None
            else:
                yield layer, features, fits
                del features
    if len(error_messages) == len(targets_by_layer):
        raise IncompatibleModelError(error_messages[0])
