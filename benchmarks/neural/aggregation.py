"""Aggregation of the measurements of an experiment's sessions and time bins."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import cast

import numpy as np

from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.metrics.bootstrap import Device, build_measurement, join_session_arrays
from striate.benchmarks.metrics.splits import encode_labels, merge_groupings
from striate.benchmarks.neural.details import NeuralDetails, ScoreSummary, SessionSummary, TimeBinSummary
from striate.benchmarks.neural.recording import FixedProtocol, TimeBin
from striate.benchmarks.neural.regression import RegressionScorer
from striate.benchmarks.neural.scoring_targets import ScoringTarget


def aggregate_measurements(
    measurements: Mapping[ScoringTarget, Measurement], stimulus_count: int, device: Device = "cpu"
) -> Measurement:
    """Return the mean over sessions in the full response window, with each time bin's mean in its details.

    The sessions' joint bootstrap runs on `device`.
    """
    by_time_bin: dict[TimeBin | None, dict[ScoringTarget, Measurement]] = defaultdict(dict)
    for target, measurement in measurements.items():
        by_time_bin[target.time_bin][target] = measurement
    full_window = _average_sessions(by_time_bin.pop(None), stimulus_count, device)
    summaries: list[TimeBinSummary] = []
    for time_bin, session_measurements in by_time_bin.items():
        assert time_bin is not None
        average = _average_sessions(session_measurements, stimulus_count, device)
        summaries.append({"start": time_bin[0], "end": time_bin[1], **_summarize_measurement(average)})
    if not summaries:
        return full_window
    return full_window.with_details(NeuralDetails(by_time=summaries))


def average_ceilings(ceilings: Sequence[float | None]) -> float | None:
    """Return the mean of `ceilings`, or None if any is None."""
    known_ceilings = [ceiling for ceiling in ceilings if ceiling is not None]
    return fmean(known_ceilings) if len(known_ceilings) == len(ceilings) else None


def merge_session_groups(targets: Sequence[ScoringTarget], stimulus_count: int) -> np.ndarray:
    """Return a group index for each of the experiment's stimuli, shared by those that any target groups together."""
    groupings = []
    for target in targets:
        labels = -1 - np.arange(stimulus_count)  # unique labels for the stimuli outside this session
        labels[target.stimulus_indices] = target.scorer.groups
        groupings.append(labels)
    return encode_labels(merge_groupings(groupings))


def is_random_sample(targets: Sequence[ScoringTarget]) -> bool:
    """Return whether `targets` are a sample of sessions or subjects, as opposed to Brain-Score's fixed time bins."""
    protocol = _get_regression_protocol(targets[0])
    return len(targets) > 1 and (protocol is None or protocol.fit_responses is None)


def _get_regression_protocol(target: ScoringTarget) -> FixedProtocol | None:
    return target.scorer.recording.protocol if isinstance(target.scorer, RegressionScorer) else None


def _summarize_measurement(measurement: Measurement) -> ScoreSummary:
    return {
        "layer": measurement.layer,
        "score": measurement.score,
        "raw": measurement.raw,
        "interval": measurement.interval,
        "ceiling": measurement.ceiling,
    }


def _average_sessions(
    measurements: Mapping[ScoringTarget, Measurement], stimulus_count: int, device: Device
) -> Measurement:
    """Return the unweighted mean of the sessions' measurements, with an interval from their joint bootstrap."""
    targets = list(measurements)
    sessions = list(measurements.values())
    if len(sessions) == 1:
        return sessions[0]
    raw = fmean(session.raw for session in sessions)
    ceiling = average_ceilings([session.ceiling for session in sessions])
    arrays_by_session = {
        target.session: (session.score_arrays, target.stimulus_indices) for target, session in measurements.items()
    }
    score_arrays = join_session_arrays(arrays_by_session, merge_session_groups(targets, stimulus_count))
    if is_random_sample(targets):
        score_arrays["subject_values"] = np.array([session.raw for session in sessions])

    notes = []
    for target, session in measurements.items():
        notes += [replace(note, text=f"{target.session}: {note.text}") for note in session.notes]
    if ceiling is None and any(session.ceiling is not None for session in sessions):
        notes.append(Note("Not every session has a ceiling, so the score is the mean of their raw values."))
    scores = [session.score for session in sessions]
    is_brainscore_protocol = all(map(_get_regression_protocol, targets))
    if is_brainscore_protocol and raw > 0 and min(scores) < 0:
        scores = [abs(score) for score in scores]
        notes.append(Note("As in Brain-Score, parts with a negative r count by its square."))

    score = raw if ceiling is None else fmean(scores)
    average = build_measurement(raw, score_arrays, score, ceiling, device)
    modal_layer = Counter(session.layer for session in sessions).most_common(1)[0][0]
    return replace(average, layer=modal_layer).with_details(_build_session_details(measurements), notes)


def _build_session_details(measurements: Mapping[ScoringTarget, Measurement]) -> NeuralDetails:
    by_session = {}
    layer_per_split: list[str] = []
    for target, measurement in measurements.items():
        session_details = cast(NeuralDetails, measurement.details)
        summary: SessionSummary = {
            "stimuli": len(target.stimulus_indices),
            "units": session_details.get("units"),
            **_summarize_measurement(measurement),
        }
        if "alpha_per_split" in session_details:
            summary["alpha_per_split"] = session_details["alpha_per_split"]
        by_session[target.session] = summary
        layer_per_split += session_details.get("layer_per_split", ())
    details: NeuralDetails = {"by_session": by_session}
    if layer_per_split:
        details["layer_per_split"] = layer_per_split
    return details
