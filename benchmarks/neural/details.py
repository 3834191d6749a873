"""The types of `Result.details` for benchmarks on neural recordings."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict


class ScoreSummary(TypedDict):
    """The fields of a `Measurement` that a breakdown reports. `interval` is the 95% CI of `raw`."""

    layer: str | None
    score: float
    raw: float
    interval: Sequence[float]
    ceiling: float | None


class SessionSummary(ScoreSummary):
    """The score of one session, with its stimulus count, unit count and selected ridge penalties."""

    stimuli: int
    units: int | None
    alpha_per_split: NotRequired[list[float]]


class TimeBinSummary(ScoreSummary):
    """The score of the time bin from `start` to `end`, in ms from stimulus onset."""

    start: float
    end: float


class UnitGroupSummary(TypedDict):
    """The score of the units that share one level of a unit label."""

    units: int
    score: float
    raw: float
    interval: Sequence[float] | None
    ceiling: float | None
    error: float | None


class NeuralDetails(TypedDict, total=False):
    """The entries of `Result.details` for a neural benchmark. Which are present depends on the data and the metric.

    Attributes:
        metric: The name of the `Metric`.
        stimuli: The number of stimuli.
        stimulus_degrees: The width of the stimuli.
        offset_degrees: The centre of the stimuli, right of and above the centre of the field of view.
        units: The number of recorded units, summed over sessions.
        repeats: The maximum number of trials per stimulus.
        left_out: The number of excluded stimuli or units, by reason.
        groups: The number of stimulus groups, if the splits keep any stimuli together.
        removes_test_duplicates: Whether training sets exclude the duplicates of their test stimuli.
        splits: A description of the splits, if they are not the default 10 random ones.
        per_split: The median held-out correlation of each split.
        alpha_per_split: The ridge penalty that each split selected.
        unreliable_units_per_split: The number of units below `min_reliability` in each split.
        by_label: The scores of unit groups, by label name and level.
        subjects: The number of dissimilarity matrices.
        subject_names: The name of each subject.
        per_subject: The raw value of each subject.
        centred_units: Whether each model unit was centred over the stimuli.
        lower_ceiling: The leave-one-subject-out lower bound of the noise ceiling.
        layer_per_split: The layer that nested selection chose in each split.
        layer_scores: The raw value of each candidate layer, or None if it cannot be scored.
        by_session: The score of each session, by name.
        by_time: The score of each time bin.
        fixed_subject_interval: The 95% CI with the subjects or sessions treated as fixed effects.
        statistics_version: As in `CommonDetails`.
        parts: The plural noun for the entries of `by_session`, for Brain-Score's benchmarks.
        phrase: A replacement for `Metric.phrase`, for Brain-Score's benchmarks.
    """

    metric: str
    stimuli: int
    stimulus_degrees: float
    offset_degrees: list[float]
    units: int
    repeats: int
    left_out: dict[str, int]
    groups: int
    removes_test_duplicates: bool
    splits: str
    per_split: list[float]
    alpha_per_split: list[float]
    unreliable_units_per_split: list[int]
    by_label: dict[str, dict[str, UnitGroupSummary]]
    subjects: int
    subject_names: Sequence[str]
    per_subject: list[float]
    centred_units: bool
    lower_ceiling: float | None
    layer_per_split: list[str]
    layer_scores: dict[str, float | None]
    by_session: dict[str, SessionSummary]
    by_time: list[TimeBinSummary]
    fixed_subject_interval: Sequence[float]
    statistics_version: int
    parts: str
    phrase: str
