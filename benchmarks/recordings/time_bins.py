"""Time bins, their physical units, and the mean response over a window of them."""

import re
from dataclasses import dataclass

import numpy as np

from striate.benchmarks.recordings.options import ReadOptions, Window
from striate.model_zoo.utils.errors import StriateError

TOLERANCE_MS = 1e-3
MILLISECONDS_PER_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1e3),
    **dict.fromkeys(("ms", "msec", "msecs", "millisecond", "milliseconds"), 1.0),
    **dict.fromkeys(("us", "µs", "μs", "usec", "microsecond", "microseconds"), 1e-3),
    **dict.fromkeys(("ns", "nanosecond", "nanoseconds"), 1e-6),
    **dict.fromkeys(("min", "minute", "minutes"), 6e4),
}


@dataclass(frozen=True)
class TimeBins:
    """The edges that a source gives for its time bins, each of shape (bins,), in ms from stimulus onset."""

    starts: np.ndarray | None = None
    ends: np.ndarray | None = None


def convert_to_ms(times: np.ndarray, name: str, options: ReadOptions, unit: str | None = None) -> np.ndarray:
    """Convert times to ms, from their `unit` attribute or else from a unit in the title `name`, as in `time (s)`."""
    if times.dtype.kind == "m":
        return times / np.timedelta64(1, "ms")
    if unit and unit.strip():
        unit_name = unit.lower().split()[0]  # CF conventions allow "seconds since ..."
        if unit_name not in MILLISECONDS_PER_UNIT and options.bins is None:
            raise StriateError(
                f"The time variable '{name}' must be in s, ms or us; got the units '{unit}'. "
                "Give the first bin's start and the width in ms with `bins`."
            )
    else:
        match = re.search(r"[\s_(\[]([^\W_]+)[)\]]?\s*$", name.lower())
        unit_name = match[1] if match else "ms"
    scale = MILLISECONDS_PER_UNIT.get(unit_name, 1.0)
    times = times.astype(float)
    return times if scale == 1 else np.round(times * scale, 4)


def compute_spans(bins: TimeBins, bin_count: int, options: ReadOptions) -> np.ndarray:
    """Return the (bins, 2) start and end of each bin, in ms."""
    starts, ends = bins.starts, bins.ends
    if options.bins:
        first_start, width = options.bins
        starts = first_start + width * np.arange(bin_count)
        ends = starts + width
    if starts is None:
        raise StriateError("The time bins have no times. Give the first bin's start and the width in ms with `bins`.")
    if ends is None and bin_count > 1:
        ends = starts + np.diff(np.sort(starts)).min()
    elif ends is None:  # the source does not say where its only bin ends
        ends = np.array([options.window[1] if options.window else np.nan])
    if bin_count > 1 and np.abs(ends).max() < 10 and (ends - starts).max() < 1:
        raise StriateError(
            f"The time bins run from {starts.min():g} to {ends.max():g}, which suggests seconds. "
            "Give the first bin's start and the width in ms with `bins`."
        )
    return np.stack([starts, ends], axis=1).astype(float)


def resolve_window(spans: np.ndarray, options: ReadOptions) -> Window:
    """Return the user's window, or else the range of all `spans` where that is unambiguous."""
    if options.window:
        return options.window
    if len(spans) > 1 and not options.by_time:
        raise StriateError(
            f"The responses have {len(spans)} time bins, from {spans.min():g} to {spans.max():g} ms. Select some with "
            "`window` (START,END in ms), or score each with `by_time=True`."
        )
    return float(spans[:, 0].min()), float(spans[:, 1].max())


def average_window(binned: np.ndarray, spans: np.ndarray, window: Window, is_recorded: np.ndarray) -> np.ndarray:
    """Average the last axis of `binned` over the bins that tile `window` exactly, weighted by their widths.

    Bins that are False in `is_recorded` hold no data, and get no weight.
    """
    selected = []
    covered_until = window[0]
    while covered_until < window[1] - TOLERANCE_MS:
        fits = np.abs(spans[:, 0] - covered_until) <= TOLERANCE_MS
        fits &= (covered_until + TOLERANCE_MS < spans[:, 1]) & (spans[:, 1] <= window[1] + TOLERANCE_MS)
        if not fits.any():
            listing = ", ".join(f"{start:g} to {end:g}" for start, end in spans[:4])
            raise StriateError(
                f"`window` and `baseline` must lie on the edges of consecutive time bins; got {window[0]:g} to "
                f"{window[1]:g} ms. The first bins are {listing}, and the last ends at {spans.max():g} ms."
            )
        selected.append(int(np.where(fits, spans[:, 1], -np.inf).argmax()))
        covered_until = spans[selected[-1], 1]
    selected = [index for index in selected if is_recorded[index]]
    if not selected:
        raise StriateError(f"The time bins from {window[0]:g} to {window[1]:g} ms are empty. Choose another window.")
    return np.average(binned[..., selected], axis=-1, weights=np.diff(spans[selected])[:, 0])


def check_no_time_options(options: ReadOptions) -> None:
    """Refuse the options that need a time axis."""
    for keyword in ("window", "baseline", "bins", "by_time"):
        if getattr(options, keyword):
            raise StriateError(
                f"`{keyword}` requires a time axis, and the responses have none. If they do, name it with `axes` or "
                "`role`."
            )
