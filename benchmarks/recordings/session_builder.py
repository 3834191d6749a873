"""Combination of validated responses and side inputs into a `Recording` for each session."""

from dataclasses import dataclass, replace

import numpy as np

from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.metrics.correlation import nan_mean
from striate.benchmarks.neural.recording import Recording
from striate.benchmarks.recordings.column_aliases import normalize_name
from striate.benchmarks.recordings.image_values import read_groups, read_test_mask
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.options import Window
from striate.benchmarks.recordings.pivot import TrialArray
from striate.benchmarks.recordings.readers.side_input import SideInput
from striate.benchmarks.recordings.regions import select_region
from striate.benchmarks.recordings.roles import RoleAssignments
from striate.benchmarks.recordings.time_bins import average_window, check_no_time_options, compute_spans, resolve_window
from striate.benchmarks.recordings.units import build_unit_index, collect_labels, join_unit_labels, split_sessions
from striate.benchmarks.recordings.validation.alignment import FeatureLoader
from striate.benchmarks.recordings.validation.responses import validate_responses

MIN_ACTIVE_IMAGES = 3  # with fewer, a training set may contain no response at all


@dataclass(frozen=True, kw_only=True)
class SessionInputs:
    """What all sessions share.

    Attributes:
        images: The keys of `stimuli`.
        stimuli: All of the user's images.
        load_features: Gives their coarse pixels.
        groups: The option of `recordings`, like `split` and `unit_labels`.
    """

    images: KeyIndex
    stimuli: Stimuli
    load_features: FeatureLoader
    groups: "SideInput | None" = None
    split: "SideInput | None" = None
    unit_labels: "SideInput | None" = None


@dataclass(frozen=True)
class Session:
    """A recording, with what is needed to check it against the other sessions.

    Attributes:
        recording: Its rows follow `image_indices`.
        image_indices: Sorted indices into all images.
        window: The response window, if the source has a time axis.
        empty_bins: The time bins that have no responses to score.
        roles: How its source was read.
    """

    recording: Recording
    image_indices: np.ndarray
    window: Window | None
    empty_bins: list[Window]
    roles: RoleAssignments


def build_sessions(array: TrialArray, name: str, inputs: SessionInputs, roles: RoleAssignments) -> list[Session]:
    """Validate the responses of the source `name`, select the region's units, and split them into sessions."""
    array = validate_responses(array, inputs.load_features, roles)
    unit_count = array.trials.shape[1]
    unit_index = build_unit_index(array.unit_columns, unit_count, roles)
    labels = collect_labels(array.unit_columns, unit_count, roles)
    if inputs.unit_labels is not None:
        labels |= join_unit_labels(inputs.unit_labels, array, unit_index, name, roles)
    in_region = select_region(labels, array.unit_columns, unit_count, roles)
    trials = array.trials
    unit_names = np.array(unit_index.names)
    exclusion_counts = {}
    if not in_region.all():
        trials, unit_names = trials[:, in_region], unit_names[in_region]
        labels = {title: values[in_region] for title, values in labels.items()}
        exclusion_counts["units of other regions"] = int((~in_region).sum())
    groups = None if inputs.groups is None else read_groups(inputs.groups, array, inputs.images, roles)
    is_test = None if inputs.split is None else read_test_mask(inputs.split, array, inputs.images, roles)

    sessions: list[Session] = []
    for session_name, units in split_sessions(labels, trials, roles).items():
        session_trials, rows = trials, np.arange(len(trials))
        if len(units) < trials.shape[1]:
            rows = np.flatnonzero(~np.isnan(trials[:, units]).all((1, 2, 3)))
            session_trials = trials[np.ix_(rows, units)]
        windowed, by_time, window, empty_bins = _reduce_time(session_trials, array, roles)
        recording = Recording(
            stimuli=inputs.stimuli.subset(array.image_indices[rows]),
            trials=windowed,
            units=unit_names[units],
            unit_labels={normalize_name(title): values[units] for title, values in labels.items()},
            groups=None if groups is None else groups[rows],
            is_test=None if is_test is None else is_test[rows],
            by_time=by_time,
            name="/".join(part for part in (name, session_name) if part),
            exclusion_counts={} if sessions else exclusion_counts,
        )
        sessions.append(Session(recording, array.image_indices[rows], window, empty_bins, roles))
    return sessions


def _reduce_time(
    trials: np.ndarray, array: TrialArray, roles: RoleAssignments
) -> tuple[np.ndarray, dict[Window, np.ndarray], Window | None, list[Window]]:
    """Average the time axis of `trials` over the window, and subtract the baseline.

    Returns:
        The (images, units, repeats) responses in the window; those in each bin, if `by_time` is set; the window; and
        the bins among those that are empty.
    """
    options = roles.options
    if array.bins is None:
        check_no_time_options(options)
        return trials[..., 0], {}, None, []
    if trials.shape[3] == 1 and not (options.window or options.baseline or options.by_time):
        return trials[..., 0], {}, None, []
    spans = compute_spans(array.bins, trials.shape[3], replace(options, bins=None) if array.bins_are_final else options)
    window = resolve_window(spans, options)
    is_recorded = ~np.isnan(trials).all((0, 1, 2))
    for start, end in spans[~is_recorded]:
        if window[0] <= start and end <= window[1]:
            roles.remarks.append(f"The time bin from {start:g} to {end:g} ms has no data, and is not in the window.")
    baseline = average_window(trials, spans, options.baseline, is_recorded) if options.baseline else 0
    by_time = {}
    empty_bins = []
    for index in np.lexsort(spans.T[::-1]) if options.by_time else ():
        span = float(spans[index, 0]), float(spans[index, 1])
        # For spike times, the spans also include the window and the baseline themselves.
        if not array.bins_are_final or (options.bins and np.isclose(span[1] - span[0], options.bins[1])):
            by_time[span] = trials[..., index] - baseline
            if _is_empty(trials[..., index]):
                empty_bins.append(span)
    return average_window(trials, spans, window, is_recorded) - baseline, by_time, window, empty_bins


def _is_empty(trials: np.ndarray) -> bool:
    """Return whether no unit of (images, units, repeats) `trials` responds to enough images to be fitted."""
    means = nan_mean(trials, 2)
    return bool((means > np.fmin.reduce(means, axis=0)).sum(0).max() < MIN_ACTIVE_IMAGES)
