"""The user's options for reading recordings, and the parsing of their values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from striate.model_zoo.utils.errors import StriateError

Window: TypeAlias = tuple[float, float]  # start and end, in ms from stimulus onset
ImageOrder: TypeAlias = str | Path | Sequence[str]  # "natural", "lexicographic", or the names, listed or in a file

RDM_TYPES = ("dissimilarity", "similarity")


@dataclass(frozen=True)
class MissingValues:
    """The parsed `missing` option.

    Attributes:
        markers: Numbers that mark a missing response wherever they occur.
        trial_markers: Numbers that mark a missing trial only where every unit has them.
        is_complete: The user states that no other number is a marker.
    """

    markers: tuple[float, ...] = ()
    trial_markers: tuple[float, ...] = ()
    is_complete: bool = False

    def list_entries(self) -> list[str]:
        """Return the markers as they are written in the option."""
        entries = [format_number(marker) for marker in self.markers]
        return entries + [f"trials:{format_number(marker)}" for marker in self.trial_markers]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options that affect how a source is read. `recordings` documents each."""

    region: str = ""
    region_labels: tuple[str, ...] = ()
    variable: str | None = None
    axes: str | None = None
    roles: Mapping[str, str] = field(default_factory=dict)  # by name or glob pattern
    count_from: int | None = None
    image_order: ImageOrder | None = None
    missing: MissingValues = MissingValues()
    image_columns: tuple[str, ...] = ()  # the columns that `groups` and `split` name
    has_split: bool = False
    window: Window | None = None
    baseline: Window | None = None
    bins: tuple[float, float] | None = None  # the first bin's start and the bins' width, in ms
    by_time: bool = False
    onset_column: str | None = None
    rdm_type: str | None = None

    def __post_init__(self) -> None:
        """Validate `count_from`, `rdm_type` and `bins`."""
        if self.count_from not in (None, 0, 1):
            raise StriateError(f"`count_from` must be 0 or 1; got {self.count_from}.")
        if self.rdm_type not in (None, *RDM_TYPES):
            raise StriateError(f"`rdm_type` must be dissimilarity or similarity; got '{self.rdm_type}'.")
        if self.bins is not None and self.bins[1] <= 0:
            raise StriateError(f"`bins` is START,WIDTH in ms, and the width must be positive; got {self.bins[1]:g}.")


def format_number(value: float) -> str:
    """Format an integer exactly, and any other number with the precision of a float32."""
    return f"{value:.0f}" if float(value).is_integer() and abs(value) < 1e15 else f"{value:.7g}"


def parse_missing(missing: str | float | Sequence[float] | None) -> MissingValues:
    """Parse a number, or comma-separated entries of the forms NUMBER, trials:NUMBER and none."""
    if missing is None:
        return MissingValues()
    text = ",".join(map(str, missing)) if isinstance(missing, list | tuple) else str(missing)
    entries = [entry.strip() for entry in text.lower().replace("−", "-").split(",")]
    markers = []
    trial_markers = []
    try:
        for entry in entries:
            if entry.startswith("trials:"):
                trial_markers.append(float(entry.removeprefix("trials:")))
            elif entry not in ("none", "nan"):
                markers.append(float(entry))
    except ValueError:
        raise StriateError(f"`missing` must list numbers, trials:NUMBER or none; got '{missing}'.") from None
    return MissingValues(tuple(markers), tuple(trial_markers), is_complete="none" in entries)


def parse_pair(parameter: str, values: Sequence[float] | None) -> tuple[float, float] | None:
    """Return `values` as two finite floats. An error names `parameter`."""
    if values is None:
        return None
    if isinstance(values, str) or len(values) != 2 or not all(map(math.isfinite, values)):
        raise StriateError(f"`{parameter}` must be two finite numbers; got {values!r}.")
    return float(values[0]), float(values[1])


def parse_window(parameter: str, values: Sequence[float] | None) -> Window | None:
    """Return `values` as a start and an end in ms, at least 1 ms apart. An error names `parameter`."""
    window = parse_pair(parameter, values)
    if window is not None and window[1] - window[0] < 1:
        raise StriateError(
            f"`{parameter}` is START,END in ms, and must span at least 1 ms; got {window[0]:g} to {window[1]:g}."
        )
    return window


def check_degrees(degrees: float) -> None:
    """Raise a `StriateError` unless `degrees` is positive and finite."""
    if not 0 < degrees < math.inf:
        raise StriateError(f"`degrees` is the images' width on the screen, and must be positive; got {degrees}.")
