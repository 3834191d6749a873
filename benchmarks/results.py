"""`Result`: a measurement with its provenance, as users receive it."""

import html
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from typing import TYPE_CHECKING, cast

from striate.benchmarks.measurement import DetailsT, ScoreArrays
from striate.benchmarks.result_schema import CommonDetails, Provenance, ScoreFormula
from striate.benchmarks.untrained_baselines import UntrainedBaseline, load_baselines
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.storage import Json

if TYPE_CHECKING:
    import pandas
    import xarray

FORMAT_VERSION = 2
MAX_REPR_LINES = 10
UNSTATED_SPECIES = "not stated"
# The traits that describe how the model was read. All others describe the protocol.
MODEL_TRAITS = ("layer", "view", "id")


class LayerChoice(StrEnum):
    """How a result's layer was selected. The values are stored."""

    MAP = "map"  # by the layer map
    GIVEN = "given"  # by the user, with `layer`
    NESTED = "nested"  # within each split's training stimuli
    ONLY = "the only one"  # the model has no other layer, like the pixel baseline
    MODELS_OWN = "the model's own"  # by a black box's region assignment, or by the model's design
    BENCHMARKS_OWN = "the benchmark's"  # by a benchmark that has no region


@dataclass(frozen=True, kw_only=True)
class Result:
    """One model's score on one benchmark.

    Attributes:
        model: The model's name.
        benchmark: The benchmark's name.
        version: The benchmark's version.
        layer: The layer that was scored.
        score: `raw` normalized by `ceiling`, or `raw` itself where there is no ceiling.
        raw: The metric's value.
        ceiling: The noise ceiling, or None if it is unknown or not clearly above zero.
        error: The standard error of `raw`: Brain-Score's, where it defines one.
        interval: The 95% confidence interval of `raw`.
        details: The formula, the field of view, and the benchmark's breakdown of the score.
        notes: Qualifications that should be reported with the score.
        caveats: The subset of `notes` that a methods paragraph needs.
        traits: The labels that distinguish it from other results on the benchmark, such as its time window.
        provenance: Its `id`, hashes, settings, seeds and package versions.
        read_evidence: Loads the arrays that `evidence` returns.
    """

    model: str
    benchmark: str
    version: int
    layer: str | None
    score: float
    raw: float
    ceiling: float | None
    error: float | None
    interval: list[float]
    details: Json
    notes: list[str]
    caveats: list[str]
    traits: dict[str, str]
    provenance: Provenance
    read_evidence: Callable[[], ScoreArrays] = field(default=dict, compare=False)

    def get_details(self, schema: type[DetailsT]) -> DetailsT:
        """Return `details` typed as `schema`, the `TypedDict` that the result's family declares for them."""
        return cast(DetailsT, self.details)

    @property
    def common_details(self) -> CommonDetails:
        """The entries of `details` that all families share."""
        return self.get_details(CommonDetails)

    @property
    def id(self) -> str:
        """A hash of the model, the data and the protocol, which is the same on every machine."""
        return self.provenance["id"]

    @property
    def family(self) -> str:
        """The name of the benchmark's family."""
        return self.common_details["family"]

    @property
    def layer_choice(self) -> LayerChoice:
        """How `layer` was selected."""
        return LayerChoice(self.common_details["layer_choice"])

    @property
    def statistics_version(self) -> int:
        """The version of the ceiling and interval methods. It is above 1 only where a later one changed the numbers."""
        return self.common_details.get("statistics_version", 1)

    @property
    def benchmark_citations(self) -> tuple[str, ...]:
        """The BibTeX keys of the benchmark."""
        return tuple(self.provenance["citations"]["benchmark"])

    @property
    def title(self) -> str:
        """The benchmark's name, with the subset if only part of it was run."""
        subset = self.common_details.get("subset")
        return f"{self.benchmark} (subset: {subset})" if subset else self.benchmark

    @property
    def protocol(self) -> str:
        """The `title`, and the options that change what is measured."""
        protocol_labels = [label for name, label in self.traits.items() if name not in MODEL_TRAITS]
        return ", ".join([self.title, *protocol_labels])

    @property
    def variant(self) -> str:
        """Its label in a table: the `protocol`, and the layer if that is not the model's default."""
        model_labels = [self.traits[name] for name in MODEL_TRAITS if name in self.traits]
        return ", ".join([self.protocol, *model_labels])

    @property
    def input_size(self) -> int | None:
        """The width of the model's input in pixels, or None for a black box."""
        return (self.provenance["preprocessing"] or {}).get("size")

    @property
    def view(self) -> str | None:
        """The field of view and resolution as text, such as "8°, 28 px/°", or None if they do not affect the score."""
        field_of_view = self.common_details.get("field_of_view")
        pixels_per_degree = self.common_details.get("pixels_per_degree")
        if not field_of_view:
            return None
        if not pixels_per_degree:
            return f"{field_of_view:g}°"
        return f"{field_of_view:g}°, {pixels_per_degree:g} px/°"

    @property
    def description(self) -> str:
        """The recorded species, the method and the score's formula, as one line of text."""
        details = self.common_details
        description = f"{details['method']}; score = {details['formula']}"
        if details["region"] and details["species"] != UNSTATED_SPECIES:
            return f"{details['species']}, {description}"
        return description

    @property
    def raw_ceiling(self) -> float | None:
        """The raw value at which the score would be 1."""
        formula = ScoreFormula.parse(self.common_details["formula"])
        if self.ceiling and formula is not None and formula.squares_raw:
            return self.ceiling**0.5
        return self.ceiling

    @property
    def untrained(self) -> UntrainedBaseline | None:
        """The stored score of an untrained control, if that had the same input size and field of view.

        It has the `network`, its `score` and `raw`, and its `input_size` and `field_of_view`.
        """
        control = load_baselines().get(self.benchmark)
        has_default_metric = self.provenance["benchmark"] == self.benchmark
        if control is None or control.version != self.version or not has_default_metric:
            return None
        has_same_geometry = (
            self.common_details.get("field_of_view") == control.field_of_view
            and self.common_details.get("pixels_per_degree") == control.pixels_per_degree
            and self.input_size == control.input_size
        )
        return control if has_same_geometry else None

    def __float__(self) -> float:
        """Return `score`."""
        return self.score

    def __repr__(self) -> str:
        """Return the model, the protocol, the score and the raw value on one line."""
        model_label = f"{self.model} ({self.layer})" if self.layer else self.model
        raw_text = f"raw {self.raw:.3f}"
        if None not in self.interval:
            low, high = self.interval
            raw_text += f" [{low:.3f}, {high:.3f}]"
        return f"<{model_label} on {self.protocol}: score {self.score:.3f}, {raw_text}>"

    def to_dict(self) -> Json:
        """Return the record that `striate score --json` prints."""
        record: Json = {"format_version": FORMAT_VERSION}
        for result_field in fields(self):
            if result_field.compare:  # excludes `read_evidence`
                record[result_field.name] = deepcopy(getattr(self, result_field.name))
        control = self.untrained
        record["untrained"] = asdict(control) if control else None
        return record

    def summary(self) -> Json:
        """Return the result as one flat row. `untrained` is the score of the stored control, `untrained_network`."""
        control = self.untrained
        return {
            "model": self.model,
            "benchmark": self.variant,
            "version": self.version,
            "layer": self.layer,
            "score": self.score,
            "untrained": control.score if control else None,
            "untrained_network": control.network if control else None,
            "raw": self.raw,
            "ceiling": self.ceiling,
            "error": self.error,
            "low": self.interval[0],
            "high": self.interval[1],
            "scale": self.description,
            "id": self.id,
            "date": self.provenance["date"],
        }

    def evidence(self) -> ScoreArrays:
        """Load the arrays that the raw value was computed from."""
        return self.read_evidence()

    def to_pandas(self) -> "pandas.DataFrame":
        """Return `summary` as a table of one row."""
        return Results([self]).to_pandas()

    def to_xarray(self) -> "xarray.Dataset":
        """Return a regression's per-unit scores and held-out predictions, or else the columns of `summary`."""
        from striate.benchmarks.presentation.unit_tables import build_unit_dataset

        score_arrays = self.evidence()
        if not any(name.endswith("predicted") for name in score_arrays):
            return Results([self]).to_xarray()
        return build_unit_dataset(score_arrays, model=self.model, benchmark=self.benchmark, layer=self.layer)

    def _repr_html_(self) -> str:
        return Results([self])._repr_html_()


def list_control_labels(results: Iterable[Result]) -> list[str]:
    """Return the distinct labels of the stored controls that apply to `results`."""
    return list(dict.fromkeys(result.untrained.label for result in results if result.untrained))


class Results(list[Result]):
    """A list of `Result` that a notebook displays as a table."""

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a table with one row for each result."""
        import pandas

        return pandas.DataFrame([result.summary() for result in self])

    def to_xarray(self) -> "xarray.Dataset":
        """Return each column of `to_pandas` as an array of shape (model, benchmark)."""
        import xarray

        table = self.to_pandas().drop_duplicates()
        table = table.astype({"ceiling": float, "untrained": float})
        table = table.set_index(["model", "benchmark"])
        if table.index.has_duplicates:
            model, benchmark = table.index[table.index.duplicated()][0]
            raise StriateError(
                f"`to_xarray` requires one result for each model and benchmark; got several of {model} on {benchmark}. "
                "Give each striate.Model a distinct name, or use `to_pandas`."
            )
        return xarray.Dataset.from_dataframe(table)  # DataFrame.to_xarray rejects Brain-Score's version of xarray

    def __str__(self) -> str:
        """Return a line for each result."""
        return _format_lines([repr(result) for result in self])

    def __repr__(self) -> str:
        """Return a line for each result, or only for the first and the last few of a long list."""
        lines = [repr(result) for result in self]
        if len(lines) > MAX_REPR_LINES:
            edge_count = MAX_REPR_LINES // 2 - 1
            lines[edge_count:-edge_count] = [f"... {len(lines) - 2 * edge_count:,} more"]
        return _format_lines(lines)

    def _repr_html_(self) -> str:
        table = self.to_pandas().drop(columns=["version", "error", "scale", "date"], errors="ignore")
        if not list_control_labels(self):
            table = table.drop(columns=["untrained", "untrained_network"], errors="ignore")
        scales = [f"{result.benchmark}: {result.description}." for result in self]
        notes = dict.fromkeys([*scales, *(note for result in self for note in result.notes)])
        notes_html = "".join(f"<div>{html.escape(note)}</div>" for note in notes)
        return table.to_html(index=False, float_format="{:.3f}".format) + notes_html


def _format_lines(lines: Iterable[str]) -> str:
    return "[" + ",\n ".join(lines) + "]"
