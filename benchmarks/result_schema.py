"""The types of `Result.provenance`, and of the entries of `Result.details` that all families share."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NotRequired, TypedDict


class ScoreFormula(StrEnum):
    """The formulas that normalize a raw value by its ceiling, as `CommonDetails.formula` stores them.

    A family may store any other text, for a score that is proportional to the raw value or has no ceiling.
    """

    RATIO = "raw / ceiling"
    SQUARED_RATIO = "raw² / ceiling"
    UNIT_SQUARED_RATIO = "the mean over units of r² / the unit's ceiling"

    @classmethod
    def parse(cls, text: str) -> "ScoreFormula | None":
        """Return the member whose value is `text`, or None for a family's own formula."""
        try:
            return cls(text)
        except ValueError:
            return None

    @property
    def squares_raw(self) -> bool:
        """Whether the ceiling is on the scale of the squared raw value."""
        return self is not ScoreFormula.RATIO


class DisplayGeometry(TypedDict, total=False):
    """How stimuli map to the model's input. Both entries are absent where that does not affect the score.

    Attributes:
        field_of_view: The width of the model's input in degrees.
        pixels_per_degree: The resolution of the model's input, or None for a black box.
    """

    field_of_view: float
    pixels_per_degree: float | None


class OptionalDetails(DisplayGeometry, total=False):
    """The entries of `Measurement.details` that any family may set, and that the scoring pipeline reads.

    Attributes:
        subset: A description of the part of the benchmark that was run, if not all of it was.
        statistics_version: The version of the ceiling and interval methods, if it is above 1.
    """

    subset: str | None
    statistics_version: int


class MeasurementDetails(OptionalDetails):
    """The entries that the scoring pipeline adds to every measurement's details before it stores them.

    Attributes:
        family: The name of the benchmark's `Family`.
        region: The brain region, or None for a benchmark of the entire model.
        species: The recorded species.
        method: The metric's display label.
        formula: How the score follows from the raw value: the value of a `ScoreFormula`, or a family's own text.
    """

    family: str
    region: str | None
    species: str
    method: str
    formula: str


class CommonDetails(MeasurementDetails):
    """The entries of `Result.details` that all families share. `layer_choice` is the value of a `LayerChoice`."""

    layer_choice: str


def has_nested_selection(details: Mapping[str, object]) -> bool:
    """Return whether `details` are those of a measurement that selected a layer within each split."""
    return "layer_per_split" in details


class CitationKeys(TypedDict):
    """The BibTeX keys of a result's model and benchmark."""

    model: list[str]
    benchmark: list[str]


class MeasurementProvenance(DisplayGeometry):
    """What identifies a measurement, and the environment that produced it."""

    id: str
    cache_key: str
    model_key: str
    weights_sha256: str | None
    structure_sha256: str | None
    code_sha256: NotRequired[str | None]
    prompts_sha256: NotRequired[str | None]
    readout_revision: NotRequired[str | None]
    preprocessing: dict[str, Any] | None
    revision: str | None
    untrained_seed: int | None
    seeds: dict[str, int | None]
    data_sha256: dict[str, str]
    settings: dict[str, Any]
    device: str | None
    packages: dict[str, str]
    date: str


class RequestProvenance(TypedDict):
    """The names and options with which a result was requested."""

    model_source: str | None
    benchmark: str
    arguments: dict[str, Any]
    layer_chosen_on: str | None
    given_field_of_view: NotRequired[float | None]
    citations: CitationKeys


class Provenance(MeasurementProvenance, RequestProvenance):
    """Everything that is needed to repeat a result. `from_format_1` marks one that was migrated from format 1."""

    from_format_1: NotRequired[bool]
