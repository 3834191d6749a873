"""Scoring of sessions that share no stimulus, each from its own forward pass.

A joint kernel would hold the products between the stimuli of different sessions, which no fit reads. With k sessions
of equal size, separate kernels take 1/k of the multiplications, and 1/k of the memory for activations.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from typing_extensions import override

from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.measurement import Measurement
from striate.benchmarks.neural.experiment import NeuralExperiment, measure_experiments
from striate.benchmarks.neural.regression import RegressionScorer
from striate.benchmarks.neural.scoring_targets import ScoringTarget
from striate.model_zoo.utils.errors import prefix_errors
from striate.model_zoo.utils.hashing import hash_json
from striate.model_zoo.utils.progress import track_progress


class _SessionExperiment(NeuralExperiment):
    """One session of an experiment. Only the mean over sessions receives the experiment's details and notes."""

    @override
    def annotate_measurement(self, measurement: Measurement, source: ResponseSource) -> Measurement:
        return measurement


def have_disjoint_sessions(experiments: Sequence[NeuralExperiment]) -> bool:
    """Return whether `experiments` are regressions under a `FixedProtocol`, on the same non-overlapping sessions.

    Users' recordings are excluded. They keep one forward pass, all of whose progress survives an interruption.
    """
    scorers = [target.scorer for experiment in experiments for target in experiment.targets]
    if not all(isinstance(scorer, RegressionScorer) and scorer.recording.protocol for scorer in scorers):
        return False
    partitions = [[target.stimulus_indices.tolist() for target in experiment.targets] for experiment in experiments]
    stimulus_indices = np.concatenate(partitions[0])
    is_disjoint = len(np.unique(stimulus_indices)) == len(stimulus_indices)
    return len(partitions[0]) > 1 and is_disjoint and all(partition == partitions[0] for partition in partitions)


def measure_by_session(
    experiments: Sequence[NeuralExperiment], source: ResponseSource, layers: Sequence[str | None]
) -> list[Measurement]:
    """Return the result of `measure_experiments`, for `experiments` that satisfy `have_disjoint_sessions`."""
    measurements: dict[ScoringTarget, Measurement] = {}
    targets_by_session = list(zip(*(experiment.targets for experiment in experiments), strict=True))
    for targets in track_progress(targets_by_session, "Sessions"):
        sessions = [_select_session(*pair) for pair in zip(experiments, targets, strict=True)]
        with prefix_errors(targets[0].session):
            measurements.update(zip(targets, measure_experiments(sessions, source, layers), strict=True))
    return [experiment.aggregate_targets(measurements, source) for experiment in experiments]


def _select_session(experiment: NeuralExperiment, target: ScoringTarget) -> NeuralExperiment:
    """Return an experiment with only `target` and its stimuli."""
    stimuli = experiment.stimuli.subset(target.stimulus_indices)
    session_target = replace(target, stimulus_indices=np.arange(len(stimuli)))
    resume_key = hash_json(experiment.resume_key, stimuli.names) if experiment.resume_key else None
    return _SessionExperiment(stimuli, [session_target], resume_key=resume_key)
