"""The marking of tuning scores that rest on too few units. It reads only stored details, and loads no NumPy."""

from collections.abc import Iterable, Sequence

from striate.benchmarks.presentation.tables import format_cell
from striate.benchmarks.presentation.text import format_count
from striate.benchmarks.results import Result
from striate.benchmarks.tuning.details import HistogramDetails

HISTOGRAM_FAMILIES = ("marques", "tuning")
# A few units cannot fill a histogram. Units that are drawn from the monkeys' own distribution have an expected score of
# at least 0.9 on every Marques2020 benchmark from this count, in steps of ten. With two units, it is about 0.55.
MIN_RELIABLE_UNIT_COUNT = 40
FEW_UNITS_NOTE = (
    f"A count in parentheses marks a score that rests on fewer than {MIN_RELIABLE_UNIT_COUNT} units. Such a score is "
    "biased downwards: even units with the monkeys' own distribution may then average below 0.9."
)


def find_low_unit_count(results: Iterable[Result]) -> int | None:
    """Return the fewest units in any histogram of `results` if that is below the threshold, and otherwise None."""
    unit_counts = []
    for result in results:
        if result.family in HISTOGRAM_FAMILIES:
            summaries = result.get_details(HistogramDetails)["properties"].values()
            unit_counts += [sum(summary["counts"]) for summary in summaries]  # without undefined values
    return min((unit_count for unit_count in unit_counts if unit_count < MIN_RELIABLE_UNIT_COUNT), default=None)


def mark_cell(value: object, results: Iterable[Result]) -> object:
    """Return the table cell for `value`, which summarizes `results`: as in "0.512 (2 units)", or else unchanged."""
    return append_unit_count(value, find_low_unit_count(results))


def append_unit_count(value: object, unit_count: int | None) -> object:
    """Return the table cell for `value` with `unit_count`, a result of `find_low_unit_count`, unless that is None."""
    return value if unit_count is None else f"{format_cell(value)} ({format_count(unit_count, 'unit')})"


def mark_score(result: Result) -> object:
    """Return the table cell for the score of `result`."""
    return mark_cell(result.score, [result])


def list_unit_count_notes(results: Sequence[Result]) -> list[str]:
    """Return the explanation of the mark if any of `results` has one, and otherwise an empty list."""
    return [] if find_low_unit_count(results) is None else [FEW_UNITS_NOTE]
