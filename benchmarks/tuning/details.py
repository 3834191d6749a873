"""The types of `Result.details` for the tuning benchmarks."""

from typing import NotRequired, TypedDict


class PropertySummary(TypedDict):
    """The distribution of one tuning property over a model's units.

    Attributes:
        raw: The similarity to the published histogram. The Marques2020 benchmarks omit it, `error` and `ceiling`.
        error: The standard deviation of that similarity over samples.
        ceiling: The similarity of the published histogram to itself.
        median: The median over the units for which the property is defined.
        counts: The number of units in each bin of the published histogram.
        undefined: The number of units for which the property is undefined.
    """

    raw: NotRequired[float]
    error: NotRequired[float]
    ceiling: NotRequired[float]
    median: float
    counts: list[int]
    undefined: int


class HistogramDetails(TypedDict):
    """The summary of each scored property, by name, and the number of responsive units."""

    properties: dict[str, PropertySummary]
    units: int


class TuningDetails(HistogramDetails):
    """The details of a benchmark of the `tuning` family.

    Attributes:
        unresponsive_units: The number of probed units that were excluded.
        highest_frequency: The highest spatial frequency that was presented, in cycles per degree.
        median_f2_f0: The median ratio of the second harmonic to the mean rate. Only with the modulation ratio.
        frequency_doubling_units: The number of units whose F2/F0 exceeds both their F1/F0 and 0.5.
    """

    unresponsive_units: int
    highest_frequency: float
    median_f2_f0: NotRequired[float]
    frequency_doubling_units: NotRequired[int]


class MarquesDetails(HistogramDetails):
    """The details of a Marques2020 benchmark. `units_on_centre` includes the unresponsive units."""

    units_on_centre: int


class PhysiologyDetails(TypedDict):
    """The details of a benchmark of the `physiology` family.

    Attributes:
        index: The name of the index, as in `measure_tuning`.
        quartiles: Its lower and upper quartiles.
        units: The number of units for which it is defined.
        undefined_units: The number of responsive units for which it is undefined.
        unresponsive_units: The number of recorded units that were excluded.
    """

    index: str
    quartiles: list[float]
    units: int
    undefined_units: int
    unresponsive_units: int
