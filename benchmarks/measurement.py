"""The output of an experiment: immutable numbers that depend only on the model and the data."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

from striate.model_zoo.utils.storage import Json

if TYPE_CHECKING:
    import numpy as np

ScoreArrays: TypeAlias = "dict[str, np.ndarray]"
DetailsT = TypeVar("DetailsT")


@dataclass(frozen=True)
class Note:
    """A qualification that is reported with a score.

    Attributes:
        text: One or more sentences. They enter no hash, so they can be reworded.
        in_methods: Whether a methods paragraph needs it. False if it only helps the user who ran the command.
    """

    text: str
    in_methods: bool = True


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """One model's score on one benchmark, without provenance.

    Attributes:
        layer: The layer that was scored.
        score: `raw`, normalized by `ceiling` if there is one.
        raw: The metric's value.
        ceiling: The noise ceiling.
        error: The standard error of `raw`.
        interval: The 95% confidence interval of `raw`.
        details: The family's breakdown of the score.
        notes: Qualifications of the score.
        score_arrays: The arrays that `raw` was computed from, for paired comparisons and for saving predictions.
            `metrics/bootstrap.py` describes their keys.
    """

    layer: str | None = None
    score: float
    raw: float
    ceiling: float | None = None
    error: float
    interval: tuple[float, float]
    details: Json = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    score_arrays: ScoreArrays = field(default_factory=dict)

    def get_details(self, schema: type[DetailsT]) -> DetailsT:
        """Return `details` typed as the `TypedDict` `schema`."""
        return cast(DetailsT, self.details)

    def with_details(self, details: Mapping[str, object] | None = None, notes: Iterable[Note] = ()) -> "Measurement":
        """Return a copy with `details` merged into the existing ones, and `notes` appended."""
        return replace(self, details={**self.details, **(details or {})}, notes=(*self.notes, *notes))


def convert_to_json(value: object) -> Any:
    """Convert `value` to JSON's types, recursively. NaN and infinities become None."""
    if isinstance(value, Mapping):
        return {str(key): convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [convert_to_json(item) for item in value]
    if hasattr(value, "tolist"):
        return convert_to_json(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
