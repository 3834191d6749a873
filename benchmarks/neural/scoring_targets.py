"""Scoring targets: a metric bound to the data of one session in one time bin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import torch

from striate.benchmarks.measurement import Measurement
from striate.benchmarks.metrics import METRICS, RegressionMetric
from striate.benchmarks.metrics.kernel import compute_kernel
from striate.benchmarks.metrics.splits import encode_labels
from striate.benchmarks.neural.recording import Dissimilarities, Recording, TimeBin
from striate.benchmarks.neural.regression import RegressionScorer
from striate.benchmarks.neural.rsa import RsaScorer
from striate.model_zoo.utils.errors import IncompatibleModelError, StriateError


class Scorer(Protocol):
    """A metric bound to recorded data. Each implementation defines its own type of fit.

    Attributes:
        can_sketch: Whether a random projection of the features approximately preserves the metric.
        uses_positions: Whether a layer's `features` are its `PooledMaps`, and not its `Kernel`.
        groups: The index of each stimulus's bootstrap group, (stimuli,).
    """

    can_sketch: bool
    uses_positions: bool
    groups: np.ndarray

    def fit(self, features: Any, /) -> Any:
        """Return everything that the other methods require from a layer's `features`."""

    def compute_ceiling(self) -> float | None:
        """Return the noise ceiling, or None if it is unknown or not clearly above zero."""

    def compute_raw(self, fit: Any) -> float:
        """Return the metric's value, without its uncertainty."""

    def compute_score(self, fit: Any) -> float:
        """Return the ceiling-normalized value, without its uncertainty."""

    def measure(self, fit: Any) -> Measurement:
        """Return the score with its uncertainty and details."""

    def compute_training_scores(self, features: Any, fit: Any, /) -> np.ndarray:
        """Return the layer's raw value within each split's training stimuli, (splits,)."""

    def measure_selected(self, fits: Sequence[Any]) -> Measurement:
        """Score each split's test stimuli with the fit of the layer that the split selected."""


@dataclass(frozen=True, eq=False)
class ScoringTarget:
    """The data of one session in one time bin. It is fitted independently of all other targets.

    Attributes:
        scorer: The scorer that holds the data.
        stimulus_indices: The indices of the session's stimuli among the experiment's.
        session: The session's name.
        time_bin: The time bin, or None for the full response window.
    """

    scorer: Scorer
    stimulus_indices: np.ndarray
    session: str = ""
    time_bin: TimeBin | None = None


def build_session_targets(
    session: Recording, stimulus_indices: np.ndarray, metric: str, min_reliability: float | None
) -> list[ScoringTarget]:
    """Return the target for the session's full response window, followed by one for each time bin.

    Args:
        session: The recording, without unusable stimuli and units.
        stimulus_indices: The indices of its stimuli among the experiment's.
        metric: The name of a `Metric`.
        min_reliability: As in `RegressionScorer`.
    """
    if isinstance(METRICS[metric], RegressionMetric):
        return _build_regression_targets(session, stimulus_indices, metric, min_reliability)
    if min_reliability is not None:
        raise StriateError(
            f"`min_reliability` is estimated on training stimuli, so it requires a regression `metric`; got {metric}."
        )
    if session.is_test is not None:
        raise StriateError(f"`split` requires a regression `metric`; got {metric}. Omit `split`, or change `metric`.")
    return _build_similarity_targets(session, stimulus_indices, metric)


def _build_regression_targets(
    session: Recording, stimulus_indices: np.ndarray, metric: str, min_reliability: float | None
) -> list[ScoringTarget]:
    window_scorer = RegressionScorer(session, metric, min_reliability)
    targets = [ScoringTarget(window_scorer, stimulus_indices, session.name)]
    for time_bin, trials in session.by_time.items():
        # Each bin scores the same units as the full window, so that its score depends on time alone.
        scorer = window_scorer.with_recording(replace(session, trials=trials, by_time={}))
        targets.append(ScoringTarget(scorer, stimulus_indices, session.name, time_bin))
    return targets


def _build_similarity_targets(session: Recording, stimulus_indices: np.ndarray, metric: str) -> list[ScoringTarget]:
    distinct_indices = session.distinct_indices  # duplicates are trivially similar in every model
    groups = encode_labels(session.bootstrap_groups[distinct_indices])
    fixed_ceiling = session.protocol.ceiling if session.protocol else None
    steps = METRICS[metric].function()
    targets = []
    for time_bin, trials in [(None, session.trials), *session.by_time.items()]:
        responses = replace(session, trials=trials, by_time={}).means[distinct_indices]
        try:
            pairs = steps.compute_pairs(compute_kernel(torch.from_numpy(responses)))
        except IncompatibleModelError as error:
            raise StriateError(f"Cannot use {metric} on this recording: {error}.") from None
        scorer = RsaScorer([pairs.numpy()], metric, groups, fixed_ceiling=fixed_ceiling)
        targets.append(ScoringTarget(scorer, stimulus_indices[distinct_indices], session.name, time_bin))
    return targets


def build_rdm_target(data: Dissimilarities) -> ScoringTarget:
    """Return the single target for all subjects' RDMs. Pairs of duplicate images are treated as missing."""
    stimulus_count = len(data.stimuli)
    stimulus_indices = np.arange(stimulus_count)
    groups = stimulus_indices
    pairs = data.pairs
    if data.duplicate_groups is not None and len(set(data.duplicate_groups)) < stimulus_count:
        groups = encode_labels(data.duplicate_groups)
        rows, columns = np.triu_indices(stimulus_count, 1)
        pairs = np.where(groups[rows] == groups[columns], np.nan, pairs)
    scorer = RsaScorer(list(pairs), "rdm", groups, data.subjects, data.pools_ranks, data.centres_units)
    return ScoringTarget(scorer, stimulus_indices)
