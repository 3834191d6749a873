"""Detection and masking of numbers that stand for missing values, such as −999 or zero padding.

Arrays have shape (images, units, repeats, time bins) unless stated otherwise.
"""

import re

import numpy as np

from striate.benchmarks.metrics.correlation import nan_mean
from striate.benchmarks.recordings.options import format_number
from striate.benchmarks.recordings.roles import AmbiguousInputError, Choice, RoleAssignments

MAX_SAMPLED_UNITS = 200
MAX_SAMPLED_VALUES = 2_000_000
MANTISSA_BITS = 30  # rates computed from timestamps differ in later bits
MARKER_TOLERANCE = 1e-6  # relative; a float32 file stores −999.9 inexactly
NINES_PATTERN = re.compile(r"-?99+(\.9+)?")
INTEGER_LIMITS = (2**15 - 1, -(2**15), 1 - 2**15, 2**16 - 1)
MIN_FILL_VALUE = 1e9  # the limits of wider types, and NetCDF's 9.97e36
SIGNIFICANCE_LEVEL = 1e-5
MIN_UNITS_PER_TRIAL = 2  # to tell a padded trial from a silent one
MIN_PADDED_FRACTION = 0.005  # of the trials; real recordings have a few trials without any spike


def mask_markers(values: np.ndarray, roles: RoleAssignments) -> np.ndarray:
    """Replace the markers of the `missing` option by NaN. Without trial markers, `values` may have any shape."""
    missing = roles.options.missing
    trial_markers = missing.trial_markers if values.ndim == 4 else ()
    for marker in (*missing.markers, *trial_markers):
        is_marked = np.isclose(values, marker, rtol=MARKER_TOLERANCE, atol=0)
        if marker not in missing.markers:
            is_marked &= (is_marked | np.isnan(values)).all((1, 3), keepdims=True)
        if is_marked.any():
            roles.usage.markers.add(marker)
            values = np.where(is_marked, np.nan, values)
    return values


def check_no_markers(trials: np.ndarray, roles: RoleAssignments) -> None:
    """Refuse a value that does not belong to the distribution of the others."""
    if roles.options.missing.is_complete:
        return
    sample = _sample_units(trials)
    units = [np.sort(values[np.isfinite(values)]) for values in np.moveaxis(sample, 1, 0)]
    if not units:
        return
    distinct, counts = np.unique(np.concatenate(units), return_counts=True)
    for marker in _list_candidates(distinct, counts):
        if marker not in roles.options.missing.trial_markers and _is_marker(marker, distinct, counts, units):
            raise _make_marker_error(marker, sample, roles)


def check_no_padding(trials: np.ndarray, roles: RoleAssignments) -> None:
    """Refuse a valid response value, usually 0, that fills whole trials or the last repeats."""
    missing = roles.options.missing
    sample = trials[:, :0] if missing.is_complete else _sample_units(trials)
    if not sample.size:
        return
    # A trial counts as padded only if it has the same value in every time bin.
    constants = np.where(sample.min(3) == sample.max(3), sample[..., 0], np.inf)
    constants[np.isnan(sample).all(3)] = np.nan
    known_fractions = (~np.isnan(constants)).mean((0, 1))
    last_repeat = int(np.flatnonzero(known_fractions >= known_fractions.max() / 2)[-1])
    last_values = constants[..., last_repeat]
    distinct, counts = np.unique(last_values[np.isfinite(last_values)], return_counts=True)
    for marker in dict.fromkeys([0.0, *distinct[counts.argsort()[-1:]].tolist()]):
        is_marked = constants == marker
        if marker in missing.trial_markers or is_marked.sum() < 2:
            continue
        is_known = ~np.isnan(constants)
        responses = sample.mean(3)
        is_trial_marked = (is_marked | ~is_known).all(1, keepdims=True)
        if (
            _fills_trials(is_marked, is_known)
            or _fills_last_repeat(is_marked, responses, last_repeat)
            or _fills_last_repeat(is_trial_marked, nan_mean(responses, 1)[:, None], last_repeat)
        ):
            raise _make_marker_error(marker, sample, roles)


def _sample_units(trials: np.ndarray) -> np.ndarray:
    """Return some non-constant units, including those with the extreme values, without empty bins or rounding noise."""
    # Reducing the images first is ten times faster than reducing all three axes at once.
    minima = np.fmin.reduce(np.fmin.reduce(trials), axis=(1, 2))
    maxima = np.fmax.reduce(np.fmax.reduce(trials), axis=(1, 2))
    varying = np.flatnonzero(maxima > minima)
    if not len(varying):
        return trials[:, :0]
    unit_limit = np.clip(MAX_SAMPLED_VALUES // trials[:, 0].size, 4, MAX_SAMPLED_UNITS)
    extremes = varying[[minima[varying].argmin(), maxima[varying].argmax()]]
    sample = trials[:, np.union1d(varying[:: len(varying) // unit_limit + 1], extremes)]
    is_empty_bin = ~(np.fmax.reduce(sample, axis=(0, 1, 2)) > np.fmin.reduce(sample, axis=(0, 1, 2)))
    mantissas, exponents = np.frexp(sample if is_empty_bin.all() else sample[..., ~is_empty_bin])
    return np.ldexp(np.rint(mantissas * 2**MANTISSA_BITS), exponents - MANTISSA_BITS)


def _is_conventional(value: float) -> bool:
    """Return whether `value` is a usual marker: all nines, or the limit of a numeric type."""
    return bool(NINES_PATTERN.fullmatch(format_number(value))) or value in INTEGER_LIMITS


def _list_candidates(distinct: np.ndarray, counts: np.ndarray) -> list[float]:
    """List the extremes, the mode, and the conventional markers among the sorted `distinct` values."""
    large = distinct[np.abs(distinct) >= 99]
    nines = 10.0 ** np.ceil(np.log10(np.abs(large)))
    near_limit = large[(nines - np.abs(large) <= 1) | np.isin(large, INTEGER_LIMITS)]
    conventional = [value for value in near_limit.tolist() if _is_conventional(value)]
    return list(dict.fromkeys([*conventional, distinct[0], distinct[-1], distinct[counts.argmax()]]))


def _is_marker(value: float, distinct: np.ndarray, counts: np.ndarray, units: list[np.ndarray]) -> bool:
    """Decide whether `value` is a marker, given the histogram of all values and each unit's sorted values."""
    is_other = distinct != value
    others = distinct[is_other]
    other_counts = counts[is_other]
    value_count = counts[~is_other][0]
    containing = [unit for unit in units if value in unit]
    if _is_conventional(value):
        neighbour_count = other_counts[np.abs(others - value) <= abs(value) / 10].max(initial=0)
        if value_count >= max(3, 10 * neighbour_count):
            return True
        return any(_is_detached(value, unit[unit != value], gap_in_ranges=1) for unit in containing)
    if value_count < 2:
        return abs(value) >= MIN_FILL_VALUE and _is_detached(value, others, gap_in_ranges=1000)
    if value < 0 <= others[0] and value.is_integer() and len(others) > 1:  # the only negative rate
        # Subtracting a baseline from sparse counts also leaves a few values of one spike below zero.
        is_sparse = others[0] == 0 and other_counts[0] > counts.sum() / 2
        return not (is_sparse and value_count < 0.01 * counts.sum() and -value <= 1.25 * others[1])
    is_common = value_count > counts.sum() / 3
    if _is_detached(value, others, gap_in_ranges=1, gap_in_steps=20):
        return not (is_common and value < others[0] and value >= 0)
    if is_common:  # sparse responses, to which the padding checks apply
        return False
    if value == 0 and value_count >= 3 and others[0] > 0:
        detached_count = sum(_is_detached_zero(unit) for unit in containing)
        return detached_count >= len(containing) / 2
    # A value recurs amid continuous ones, in more than one unit.
    is_continuous = np.median([len(np.unique(unit)) / len(unit) for unit in containing]) > 0.3
    is_interior = others[0] < value < others[-1] and len(containing) >= min(2, len(units))
    return bool(is_continuous and is_interior and value_count >= 8 * other_counts.max())


def _is_detached(value: float, others: np.ndarray, gap_in_ranges: float, gap_in_steps: float = 0) -> bool:
    """Return whether `value` lies far outside the sorted `others`, relative to their range and their resolution."""
    gap = max(others[0] - value, value - others[-1]) if len(others) else 0
    steps = np.diff(others)
    steps = steps[steps > 0]
    return bool(len(steps) and gap > gap_in_ranges * (others[-1] - others[0]) and gap > gap_in_steps * steps.min())


def _is_detached_zero(unit: np.ndarray) -> bool:
    """Return whether a unit's few zeros lie well below its other responses, unlike counts and their square roots."""
    others = unit[unit > 0]
    steps = np.diff(np.unique(others))
    is_minority = len(others) > 0.75 * len(unit)
    return bool(len(steps) and is_minority and others[0] > max(1.25 * others.std(), 2.75 * steps[0]))


def _fills_trials(is_marked: np.ndarray, is_known: np.ndarray) -> bool:
    """Return whether all units are marked at once far more often than their own rates imply. Masks are 3-D."""
    from scipy import special

    if is_marked.shape[1] < MIN_UNITS_PER_TRIAL:
        return False
    is_trial = is_known.any(1)
    unmarked_counts = (is_known & ~is_marked).sum(1)
    is_filled = is_trial & (unmarked_counts == 0)
    filled_count = is_filled.sum()
    # Fluctuations that the units share leave about as many trials with one active unit as with none.
    if filled_count < max(MIN_PADDED_FRACTION * is_trial.sum(), 1.5 * (unmarked_counts == 1).sum(), 2):
        return False
    is_remaining = is_known & ~is_filled[:, None]
    prior_rates = is_marked.sum((0, 2)) / is_known.sum((0, 2)).clip(1)  # for images with few other trials
    rates = ((is_marked & is_remaining).sum(2) + prior_rates) / (is_remaining.sum(2) + 1)
    expected_count = (np.where(is_known.any(2), rates, 1).prod(1) * is_trial.sum(1)).sum()
    return bool(
        filled_count > 3 * expected_count and special.pdtrc(filled_count - 1, expected_count) < SIGNIFICANCE_LEVEL
    )


def _fills_last_repeat(is_marked: np.ndarray, responses: np.ndarray, last_repeat: int) -> bool:
    """Return whether the marks gather in the last repeat while the other responses stay level. Arrays are 3-D."""
    first, last = responses[..., 0], responses[..., last_repeat]
    is_paired = ~np.isnan(first + last)
    in_first, in_last = is_marked[..., 0][is_paired], is_marked[..., last_repeat][is_paired]
    only_first = (in_first & ~in_last).sum()
    only_last = (in_last & ~in_first).sum()
    if only_last <= 3 * only_first or only_last - only_first <= 4 * np.sqrt(only_last + only_first):
        return False
    # Adaptation also adds zeros to later repeats, but it lowers the remaining responses too.
    in_neither = ~in_first & ~in_last
    if in_neither.sum() < 10:
        return True
    first_values, last_values = first[is_paired][in_neither], last[is_paired][in_neither]
    decreases = first_values - last_values
    return bool(decreases.mean() <= max(0.1 * np.abs(first_values).mean(), 3 * decreases.std() / len(decreases) ** 0.5))


def _make_marker_error(marker: float, sample: np.ndarray, roles: RoleAssignments) -> AmbiguousInputError:
    text = format_number(marker)
    is_marked = sample == marker
    meanings = {text: f"every {text} is a missing value"}
    if (is_marked | np.isnan(sample)).all((1, 3))[is_marked.any((1, 3))].any():
        meanings[f"trials:{text}"] = f"only a trial in which every unit has {text} is missing"
    meanings["none"] = "they are real values"
    known_entries = roles.options.missing.list_entries()
    choices: list[Choice] = [
        ({"missing": ",".join([*known_entries, entry])}, meaning) for entry, meaning in meanings.items()
    ]
    percentage = 100 * is_marked.sum() / np.isfinite(sample).sum()
    problem = f"{percentage:.2g}% of the values are exactly {text}, which may be a missing-value marker or padding."
    return roles.make_ambiguity_error(problem, choices)
