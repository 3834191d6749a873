"""Firing rates from an NWB file's spike times and its table of trials."""

from pathlib import Path
from typing import Literal

import numpy as np
from hdmf.common import DynamicTable, DynamicTableRegion, VectorData, VectorIndex
from pynwb import NWBHDF5IO, NWBFile

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.column_aliases import contains_word, match_names, split_words
from striate.benchmarks.recordings.columns import Columns, count_distinct, factorize_keys
from striate.benchmarks.recordings.join import find_key_column, join_rows
from striate.benchmarks.recordings.keys import BLANK, KeyIndex
from striate.benchmarks.recordings.options import ReadOptions, Window
from striate.benchmarks.recordings.regions import extract_regions
from striate.benchmarks.recordings.response_table import ResponseTable
from striate.benchmarks.recordings.roles import Choice, RoleAssignments
from striate.benchmarks.recordings.time_bins import TimeBins
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error, wrap_errors

# A column whose title has one of these words times another event than stimulus onset.
OTHER_EVENT_WORDS = frozenset(
    (
        *("off", "offset", "stop", "end", "reward", "response", "reaction", "rt"),
        *("lick", "saccade", "choice", "feedback", "fix", "fixation"),
    )
)
STIMULUS_WORDS = frozenset(("stim", "stimulus", "image", "picture"))
ONSET_WORDS = frozenset(("on", "start", "time", "delay", "latency"))
MIN_FRACTION_IN_TRIAL = 0.9
ONSET_TOLERANCE_SECONDS = 1e-3


def read_nwb(path: Path, images: KeyIndex, roles: RoleAssignments) -> ResponseTable:
    """Count each unit's spikes in the window, or without one from each stimulus's onset to its trial's end."""
    with wrap_errors(f"Cannot read {path} as NWB"), NWBHDF5IO(path, "r") as io:
        nwb_file = io.read()
        units = nwb_file.units
        if units is None or "spike_times" not in units.colnames:
            raise StriateError(
                f"{path} has no units with spike times. Sort the spikes, or export an array of responses."
            )
        trials = _read_trials(nwb_file, images, roles)
        onsets, stop_times = _pop_trial_times(trials, roles)
        image_indices = join_rows(trials, len(onsets), images, roles)
        spans = _list_spans(roles.options)
        if spans:
            starts, stops = onsets[:, None] + np.array(spans).T[:, None] / 1000
        else:
            starts, stops = onsets[:, None], stop_times[:, None]
            roles.remarks.append("Spikes were counted from each stimulus's onset to the end of its trial.")
        rates = np.stack([_compute_rates(units, unit, starts, stops) for unit in range(len(units))], axis=1)
        if nwb_file.invalid_times is not None:
            intervals = np.transpose([nwb_file.invalid_times[edge].data[:] for edge in ("start_time", "stop_time")])
            is_invalid = _find_latest_ends(intervals, stops.max(1), side="left") > starts.min(1)
            rates[is_invalid] = np.nan
            roles.descriptions["invalid_times"] = f"excludes {is_invalid.sum()} trials"
        unit_columns = _read_scalar_columns(units)
        locations = _read_locations(nwb_file, unit_columns, roles)
        return ResponseTable(
            values=rates[:, :, None],
            image_indices=image_indices,
            row_columns=trials,
            unit_columns={"unit": np.asarray(units.id[:])} | locations | unit_columns,
            bins=TimeBins(*np.array(spans).T) if spans else None,
            bins_are_final=True,
        )


def _list_spans(options: ReadOptions) -> list[Window]:
    """List the spans in which to count spikes, in ms: the window, the baseline, and each bin up to the window's end."""
    if options.window is None and (options.baseline or options.by_time):
        raise StriateError("For spike times, `baseline` and `by_time` require `window` (START,END in ms).")
    if bool(options.bins) != options.by_time:
        raise StriateError("For spike times, `by_time` and `bins` (START,WIDTH in ms) must be given together.")
    spans = [span for span in (options.window, options.baseline) if span]
    if options.bins and options.window:
        first_start, width = options.bins
        bin_count = int((options.window[1] - first_start) / width + 1e-9)
        spans += [(float(start), float(start + width)) for start in first_start + width * np.arange(bin_count)]
    return list(dict.fromkeys(spans))


def _read_trials(nwb_file: NWBFile, images: KeyIndex, roles: RoleAssignments) -> Columns:
    """Return the columns of the one table of intervals that names the images."""
    tables = dict(nwb_file.intervals) | ({} if nwb_file.trials is None else {"trials": nwb_file.trials})
    tables.pop("invalid_times", None)
    variable = roles.options.variable
    if variable and variable not in tables:
        raise make_unknown_name_error("table of intervals", variable, tables)
    roles.usage.keywords.add("variable")
    columns = {name: _read_scalar_columns(tables[name]) for name in ([variable] if variable else tables)}
    keys = {name: key for name in columns if (key := find_key_column(columns[name], images, roles))}
    candidates = [name for name, key in keys.items() if (images.find(columns[name][key]) >= 0).any()] or list(keys)
    if not candidates:
        listing = "; ".join(f"{name} has {', '.join(table)}" for name, table in columns.items())
        raise StriateError(f"No column names the images ({listing}). Select one with `stimulus_column`.")
    if len(candidates) > 1:
        choices = [({"variable": name}, "its intervals are the presentations") for name in candidates]
        raise roles.make_ambiguity_error("Several tables of intervals name images.", choices)
    for name in tables:
        roles.descriptions[f"the table {name}"] = "lists the presentations" if name in candidates else "is not used"
    return columns[candidates[0]]


def _read_scalar_columns(table: DynamicTable) -> Columns:
    """Return the columns that have one number or text in each row, including ragged ones with one entry each."""
    columns = {}
    for name in table.colnames:
        column = table[name]
        if isinstance(column, VectorIndex) and np.array_equal(column.data[:], np.arange(1, len(table) + 1)):
            column = column.target if contains_word(name, STIMULUS_WORDS | {"onset"}) else column
        if type(column) is VectorData and np.ndim(column.data) == 1:
            values = np.asarray(column.data[:])
            if len(values) and np.isscalar(values[0]):
                columns[name] = values
    return columns


def _pop_trial_times(trials: Columns, roles: RoleAssignments) -> tuple[np.ndarray, np.ndarray]:
    """Remove and return each trial's stimulus onset and stop time, in seconds. A missing onset is NaN."""
    start_times, stop_times = trials.pop("start_time"), trials.pop("stop_time")
    roles.usage.keywords.add("onset_column")
    name = roles.options.onset_column
    if name is None:
        _check_start_is_onset(trials, start_times, stop_times, roles)
    if name in (None, "start_time"):
        roles.descriptions["start_time"] = "gives each stimulus's onset"
        return start_times, stop_times
    if name not in trials:
        raise make_unknown_name_error("column of trials", name, ["start_time", *trials])
    onsets = _convert_to_onsets(trials.pop(name), start_times, stop_times, may_be_relative=True)
    if onsets is None:
        raise StriateError(
            f"`onset_column` must give times within each trial, in s or ms, on the session's clock or from "
            f"start_time; '{name}' does not."
        )
    roles.descriptions[name] = "gives each stimulus's onset"
    return onsets, stop_times


def _check_start_is_onset(
    trials: Columns, start_times: np.ndarray, stop_times: np.ndarray, roles: RoleAssignments
) -> None:
    """Refuse to use `start_time` as the stimulus onset while another column could be."""
    choices: list[Choice] = []
    for name in roles.list_unassigned(trials):
        values = trials[name]
        words = set(split_words(name))
        is_titled = "onset" in words or bool(words & STIMULUS_WORDS and words & ONSET_WORDS)
        if words & OTHER_EVENT_WORDS or values.dtype.kind not in ("uif" if is_titled else "f"):
            continue
        onsets = _convert_to_onsets(values, start_times, stop_times, may_be_relative=is_titled)
        if onsets is None or np.nanmax(np.abs(onsets - start_times)) < ONSET_TOLERANCE_SECONDS:
            continue
        delay_ms = 1000 * np.nanmedian(onsets - start_times)
        choices.append(({"onset_column": name}, f"the stimulus appears about {delay_ms:.0f} ms after start_time"))
    if choices:
        choices.append(({"onset_column": "start_time"}, "the stimulus appears at the start of each trial"))
        raise roles.make_ambiguity_error("Several columns could give the stimulus onset.", choices)


def _convert_to_onsets(
    values: np.ndarray, start_times: np.ndarray, stop_times: np.ndarray, may_be_relative: bool
) -> np.ndarray | None:
    """Return `values` as session times in seconds, or None if no unit and origin puts them within their trials."""
    if values.dtype.kind not in "uif":
        return None
    readings = [values, values / 1000]
    if may_be_relative:
        readings += [start_times + values, start_times + values / 1000]
    # A photodiode may fire just before the trial's recorded start.
    earliest = start_times - (stop_times - start_times) / 2
    is_stated = np.isfinite(values) & (values != -1)
    for onsets in readings:
        is_in_trial = is_stated & (earliest <= onsets) & (onsets < stop_times)
        if is_in_trial.sum() > MIN_FRACTION_IN_TRIAL * is_stated.sum():
            return np.where(is_in_trial, onsets, np.nan)
    return None


def _read_locations(nwb_file: NWBFile, unit_columns: Columns, roles: RoleAssignments) -> Columns:
    """Return each unit's location, if that bears on which units are in the requested region."""
    has_own_regions = bool(match_names(unit_columns, aliases.REGION))
    locations = _follow_electrode_references(nwb_file.units)
    if locations is None and not has_own_regions:
        locations = _find_electrode_locations(nwb_file, unit_columns, roles)
    if locations is None:
        return {}
    only_region = extract_regions(locations[:1], roles)[0]
    is_other_region = only_region.casefold() not in ("", roles.options.region.casefold()) and not has_own_regions
    is_unresolved = " or " in locations[0]
    return {"location": locations} if count_distinct(locations) > 1 or is_other_region or is_unresolved else {}


def _follow_electrode_references(units: DynamicTable) -> np.ndarray | None:
    """Return the location of each unit's first electrode, from an indexed or a plain `electrodes` column."""
    column = units["electrodes"] if "electrodes" in units.colnames else None
    references = column.target if isinstance(column, VectorIndex) else column
    if not isinstance(references, DynamicTableRegion):
        return None
    ends = np.asarray(column.data[:], dtype=int) if isinstance(column, VectorIndex) else np.arange(len(units)) + 1
    starts = np.r_[0, ends[:-1]]
    electrode_locations = _read_text(references.table["location"])
    locations = np.full(len(units), "", dtype=object)
    locations[ends > starts] = electrode_locations[np.asarray(references.data[:], dtype=int)[starts[ends > starts]]]
    return locations


def _find_electrode_locations(nwb_file: NWBFile, unit_columns: Columns, roles: RoleAssignments) -> np.ndarray | None:
    """Return each unit's location through a column such as `peak_channel_id`, or through its electrode group."""
    units, electrodes = nwb_file.units, nwb_file.electrodes
    if electrodes is not None and "location" in electrodes.colnames:
        locations = _read_text(electrodes["location"])
        electrode_index = KeyIndex("unit", factorize_keys(np.asarray(electrodes.id[:]))[1])
        for name, values in unit_columns.items():
            # With several probes, a channel number without "id" in its title may restart on each.
            is_global = contains_word(name, frozenset(("id", "electrode"))) or len(nwb_file.electrode_groups) < 2
            if contains_word(name, frozenset(("channel", "electrode"))) and is_global:
                rows = electrode_index.find(values)
                if (rows >= 0).any() and (rows >= BLANK).all() and len(electrode_index) == len(locations):
                    return np.where(rows >= 0, locations[rows], "")
    else:
        locations = np.array([], dtype=object)
    if "electrode_group" in units.colnames:
        group_locations = np.array([group.location for group in units["electrode_group"][:]], dtype=object)
        if count_distinct(group_locations) > 1:
            return group_locations
    regions = sorted(set(extract_regions(locations, roles)) - {""})
    return np.full(len(units), " or ".join(regions), dtype=object) if regions else None


def _read_text(column: VectorData) -> np.ndarray:
    codes, texts = factorize_keys(np.asarray(column.data[:]))
    return np.array(texts, dtype=object)[codes]


def _compute_rates(units: DynamicTable, unit: int, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return the spikes per second in each interval [start, stop), with NaN where the unit was not observed."""
    spike_times = np.sort(units["spike_times"][unit])
    with np.errstate(invalid="ignore"):  # a trial without an onset or a duration
        rates = (spike_times.searchsorted(stops) - spike_times.searchsorted(starts)) / (stops - starts)
    if "obs_intervals" not in units.colnames:
        return rates
    intervals = np.reshape(units["obs_intervals"][unit], (-1, 2))
    return np.where(_find_latest_ends(intervals, starts, side="right") >= stops, rates, np.nan)


def _find_latest_ends(intervals: np.ndarray, times: np.ndarray, side: Literal["left", "right"]) -> np.ndarray:
    """Return the latest end among the (n, 2) `intervals` that begin before each time, or at it if `side` is "right"."""
    intervals = intervals[intervals[:, 0].argsort()]
    latest_ends = np.r_[-np.inf, np.maximum.accumulate(intervals[:, 1])]
    return latest_ends[intervals[:, 0].searchsorted(times, side)]
