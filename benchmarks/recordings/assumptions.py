"""Interpretations that the data could not confirm, and their verification against a model's scores.

The data alone may not show whether unlabelled rows are in natural or in lexicographic order, or whether an axis holds
units or one unit's repeats. The model is then scored on the alternative too; a clearly higher score is an error.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from striate.benchmarks.base import Benchmark
from striate.benchmarks.measurement import Measurement
from striate.benchmarks.neural.details import NeuralDetails
from striate.model_zoo.utils.errors import StriateError


@dataclass
class Assumption:
    """An interpretation of the data that is not yet verified.

    Attributes:
        make_error: Returns the error for it, given a phrase that states the evidence against it.
        load_alternative: Returns the benchmark under the other interpretation. None without the source files.
        fails_at_chance: A score at chance is sufficient evidence against it.
        confirming_raw: A raw score that is significantly above this confirms it without scoring the alternative.
        is_confirmed: An earlier model has passed the check, so later ones, such as its untrained control, skip it.
    """

    make_error: Callable[[str], StriateError]
    load_alternative: Callable[[], Benchmark] | None
    fails_at_chance: bool = False
    confirming_raw: float = math.inf
    is_confirmed: bool = False

    def verify(self, measurement: Measurement, measure: Callable[[Benchmark], Measurement], is_baseline: bool) -> None:
        """Raise the error if `measurement` contradicts the interpretation.

        Args:
            measurement: A model's measurement under this interpretation.
            measure: Scores the same model on another benchmark.
            is_baseline: The model is the pixel baseline, which is often at chance on correct data.
        """
        if self.is_confirmed or _get_lower_bound(measurement) > self.confirming_raw:
            return
        is_at_chance = _get_lower_bound(measurement) <= 0
        if is_at_chance and self.fails_at_chance and not is_baseline:
            raise self.make_error(f"the raw score of {measurement.raw:.2f} is at chance")
        alternative = self._measure_alternative(measure)
        if alternative is not None and _get_lower_bound(alternative) > max(measurement.raw, 0):
            raise self.make_error(
                f"the raw score is {measurement.raw:.2f}, against {alternative.raw:.2f} for the other reading"
            )
        self.is_confirmed = not is_at_chance

    def _measure_alternative(self, measure: Callable[[Benchmark], Measurement]) -> Measurement | None:
        if self.load_alternative is None:
            return None
        try:
            return measure(self.load_alternative())
        except StriateError:  # the alternative interpretation is invalid
            return None


def _get_lower_bound(measurement: Measurement) -> float:
    """Return the lower end of the raw score's 95% CI for these subjects, and not for their population."""
    details = cast(NeuralDetails, measurement.details)
    return details.get("fixed_subject_interval", measurement.interval)[0]


@dataclass(frozen=True, kw_only=True, repr=False)
class UserBenchmark(Benchmark):
    """A benchmark on the user's own data."""

    assumptions: tuple[Assumption, ...] = ()
