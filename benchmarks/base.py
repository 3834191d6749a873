"""The interfaces that a family of benchmarks implements. Importing this module loads no torch.

The scoring pipeline and the reports use only these, and refer to no family by name.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from striate.benchmarks.activations.model_identity import ModelIdentity
from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.presentation.tables import Table
from striate.benchmarks.presentation.text import Paragraph, format_list
from striate.benchmarks.result_schema import ScoreFormula
from striate.benchmarks.results import Result
from striate.model_zoo.utils.downloads import DataDirectory, DataFile
from striate.model_zoo.utils.hashing import hash_json
from striate.model_zoo.utils.storage import Json

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from striate.benchmarks.activations.model_runner import ModelRunner

REGIONS = ("V1", "V2", "V4", "IT")

Role = Literal["reporting", "choosing", "built-in", "other"]
Options: TypeAlias = Mapping[str, Any]  # the user's values, by `Option.name`


@dataclass(frozen=True)
class Option:
    """An option of `score` and `compare`: a keyword in Python, and a flag on the command line.

    Attributes:
        name: The keyword.
        value_type: The type of the flag's value.
        metavar: The value's name in the help. If it contains a comma, the value is a pair of numbers.
        help: The help text.
        repeatable: Whether the flag may be repeated to give a list.
    """

    name: str
    value_type: type
    metavar: str
    help: str
    repeatable: bool = False


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """A versioned protocol with the location of its data. `striate.score` accepts one in place of a name.

    Attributes:
        id: The benchmark's name.
        family: The name of its `Family`.
        method: The metric's display label.
        loader: Loads its data, given the paths of `files` as arguments and `settings` as keywords.
        protocol_id: Identifies the protocol in result ids, so it must never change, even if `loader` is renamed.
        version: Incremented by every change that affects the numbers.
        region: The brain region, or None for a benchmark of the entire model.
        uses_field_of_view: Whether the field of view affects the score although `region` is None.
        role: Whether it is for reporting scores, for choosing layers, built in, or none of those.
        is_leaderboard_column: Whether it is a column of Brain-Score's leaderboard, with the same name and numbers.
        species: The recorded species.
        files: The files and directories of its data.
        settings: The parameters of its protocol. They enter result ids.
        source_hashes: The hashes of data that are not among `files`.
        metric: The name of its metric if another may replace it, and otherwise None.
        min_reliability: Units that are less reliable than this on the training stimuli are excluded.
        score_formula: How the score follows from the raw value: a `ScoreFormula`, or any other text.
        citations: Its BibTeX keys.
        notes: Qualifications of all its scores.
        topics: The keys of `ModelIdentity.tuned_on` that apply to it, from general to specific.
        same_images_as: The name of a benchmark for choosing layers that uses the same images.
        image_count: The number of images that it presents, for time estimates. 0 if only its data can tell.
        uses_nested_selection: Whether, without a `layer`, it selects one within each split and ignores the layer map.
        has_pixel_baseline: Whether the pixel model can be scored on it.
        is_routine: False if it requires the user's files, or takes hours.
        is_cacheable: False if its data cannot be hashed, so that its results are never read from the cache.
        options: The names of the options that it supports.
        base_name: Its name in the catalogue, if it is a variant with another metric. Not part of `content_hash`.
        arguments: The user's options, with which it can be requested again. Not part of `content_hash`.
    """

    id: str
    family: str
    method: str
    loader: Callable[..., Any]
    protocol_id: str | None = None
    version: int = 1
    region: str | None = None
    uses_field_of_view: bool = False
    role: Role = "other"
    is_leaderboard_column: bool = False
    species: str = "no recordings"
    files: tuple[DataFile | DataDirectory, ...] = ()
    settings: Json = field(default_factory=dict)
    source_hashes: Mapping[str, str] = field(default_factory=dict)
    metric: str | None = None
    min_reliability: float | None = None
    score_formula: str = ScoreFormula.RATIO.value
    citations: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    topics: tuple[str, ...] = ()
    same_images_as: str | None = None
    image_count: int = 0
    uses_nested_selection: bool = False
    has_pixel_baseline: bool = False
    is_routine: bool = True
    is_cacheable: bool = True
    options: tuple[str, ...] = ()
    base_name: str | None = None
    arguments: Options = field(default_factory=dict)

    def __repr__(self) -> str:
        """Return the name, the version and the method on one line."""
        return f"<Benchmark {self.id}, version {self.version}: {self.method}>"

    @property
    def catalogue_name(self) -> str:
        """The name under which the catalogue lists it, with its default metric."""
        return self.base_name or self.id

    @property
    def data_hashes(self) -> dict[str, str]:
        """The hash of each of its files and other data sources, by name."""
        return {file.name: file.digest for file in self.files} | dict(self.source_hashes)

    @property
    def content_hash(self) -> str:
        """The hash of its protocol and data, which enters result ids and cache keys."""
        protocol_id = self.protocol_id
        if protocol_id is None and not self.source_hashes:  # nothing else distinguishes it within its family
            protocol_id = f"{self.family}:{self.catalogue_name}"
        return hash_json(self.version, protocol_id, self.settings, self.metric, self.min_reliability, self.data_hashes)

    def load_data(self) -> Any:
        """Fetch `files`, and return what `loader` makes of them. The type depends on the family."""
        paths = [file.fetch() for file in self.files]
        return self.loader(*paths, **self.settings)


class Experiment(Protocol):
    """A benchmark with its data loaded."""

    def measure(self, source: ResponseSource, layer: str | None, /) -> Measurement:
        """Score `layer` of `source`. If `layer` is None, the experiment selects one."""

    def compute_ceiling(self) -> float | None:
        """Return the noise ceiling, or None if the data define none."""


class LayerSearchExperiment(Experiment, Protocol):
    """The experiment of a benchmark for choosing layers."""

    def score_layers(
        self, source: ResponseSource, layers: Sequence[str], /, sketch: bool = True
    ) -> Mapping[str, float | None]:
        """Return the raw value of each of `layers`, or None for one that cannot be scored.

        With `sketch`, a wide layer is scored on a random projection of its features.
        """


class WithoutCeiling:
    """A mixin for an `Experiment` whose data define no noise ceiling."""

    def compute_ceiling(self) -> None:
        """Return None."""


@dataclass(frozen=True)
class MeasurementJob:
    """The input of `Family.measure`: one loaded model and one benchmark.

    Attributes:
        benchmark: The benchmark.
        source: The model, at its field of view.
        layer: The layer to score, or None to let the benchmark select one.
        resolve_layer: Returns the layer for any region. It may run a layer search.
    """

    benchmark: Benchmark
    source: ResponseSource
    layer: str | None
    resolve_layer: Callable[[str], str]


class PlotModels(Protocol):
    """The models that were passed to `striate plot`."""

    def load_runners(self) -> "list[ModelRunner]":
        """Load all the models."""

    def load_runner(self) -> "ModelRunner":
        """Load the only model, or raise `StriateError` if there are several."""

    def resolve_recording_target(self, region: str, layer: str | None) -> tuple[str, ResponseSource, str]:
        """Return the only model's name, its response source, and `layer` or else its layer for `region`."""

    def compute_results(
        self, family: str | None, benchmark: str | None, layer: str | None, options: Options
    ) -> list[list[Result]]:
        """Score the models, and return the results by model and then by seed.

        If `family` is given, `benchmark` must belong to it.
        """


class Presenter:
    """A family's labels, methods text, tables and figures. A subclass defines `heading` and `describe_protocol`.

    Attributes:
        heading: The heading of the family's section in a report.
        plots: The function for each kind of `striate plot`. It takes `PlotModels` and options, and returns a figure.
        bibtex: The entries for those of the family's citation keys that striate's bibliography lacks.
    """

    heading: str
    plots: Mapping[str, Callable[..., "Figure"]] = {}
    bibtex = ""

    def get_method_label(self, benchmark: Benchmark) -> str:
        """Return the display label of the benchmark's metric."""
        return benchmark.method

    def get_formula(self, benchmark: Benchmark, has_ceiling: bool) -> str:
        """Return how the score follows from the raw value: a `ScoreFormula`, or any other text."""
        return benchmark.score_formula if has_ceiling else f"{benchmark.score_formula} (no ceiling)"

    def get_traits(self, result: Result) -> dict[str, str]:
        """Return the text for each option that the label of `result` must include."""
        return {}

    def describe_protocol(self, result: Result) -> str:
        """Return the predicate of a methods sentence about the benchmark, including what its interval resamples."""
        raise NotImplementedError

    def build_methods_text(self, results: Sequence[Result]) -> Paragraph:
        """Return a sentence for each protocol, or several if its description differs between models."""
        results_by_protocol = defaultdict(list)
        for result in results:
            results_by_protocol[result.protocol].append(result)

        paragraph: Paragraph = []
        for protocol, protocol_results in results_by_protocol.items():
            models_by_description = defaultdict(list)
            for result in protocol_results:
                models_by_description[self.describe_protocol(result)].append(result.model)
            first_result = protocol_results[0]
            for description, model_names in models_by_description.items():
                scope = f"For {format_list(model_names)}, " if len(models_by_description) > 1 else ""
                paragraph.append(f"{scope}{protocol} (version {first_result.version})")
                paragraph.append(first_result.benchmark_citations)
                paragraph.append(f" {description} ")
        return paragraph

    def build_tables(self, result: Result) -> list[Table]:
        """Return the tables that break down the score of `result`. A report includes only the first."""
        return []

    def build_figures(self, groups: Sequence[Sequence[Result]]) -> "list[Figure]":
        """Return a report's figures. Each of `groups` holds the models' results with one `Result.variant`."""
        return []


class Family:
    """A group of benchmarks that share code. A subclass defines `name`, `presenter` and `list_benchmarks`.

    Attributes:
        name: The value of `Benchmark.family` in its benchmarks.
        presenter: Its labels, methods text, tables and figures.
        options: The options that it adds to `score` and `compare`.
        defining_options: The names of the options that define a benchmark, in place of a benchmark's name.
        required_options: The names of the options that its benchmarks require. Without them, another family's
            external benchmark of the same name takes precedence.
    """

    name: str
    presenter: Presenter
    options: tuple[Option, ...] = ()
    defining_options: tuple[str, ...] = ()
    required_options: tuple[str, ...] = ()

    def list_benchmarks(self) -> Sequence[Benchmark]:
        """Return the family's part of the catalogue, loading neither torch nor data."""
        raise NotImplementedError

    def list_external_names(self) -> Collection[str]:
        """Return the names of further benchmarks, which are too costly to construct for the catalogue."""
        return ()

    def load_external(self, name: str) -> Benchmark:
        """Construct the benchmark `name`, which is one of `list_external_names`."""
        raise NotImplementedError

    def build_from_options(self, options: Options) -> Benchmark | None:
        """Return the benchmark that `options` define, or None if they are not this family's."""
        return None

    def configure(self, benchmark: Benchmark, options: Options) -> Benchmark:
        """Return a copy of `benchmark` with `options`, the user's values for some of `benchmark.options`."""
        return replace(benchmark, settings={**benchmark.settings, **options})

    def is_applicable(self, benchmark: Benchmark, identity: ModelIdentity, /) -> bool:
        """Return whether to recommend `benchmark` for a model. `measure` may still raise `IncompatibleModelError`."""
        return True

    def suggest_arguments(self, identity: ModelIdentity, scored_names: Collection[str], /) -> list[str]:
        """Return the arguments of `striate score MODEL` for each applicable benchmark not in `scored_names`."""
        suggestions = []
        for benchmark in self.list_benchmarks():
            is_missing = benchmark.role != "choosing" and benchmark.id not in scored_names
            if is_missing and self.is_applicable(benchmark, identity):
                suggestions.append(benchmark.id)
        return suggestions

    def load_experiment(self, benchmark: Benchmark) -> Experiment:
        """Load the data of `benchmark`."""
        return benchmark.load_data()

    def get_batch_key(self, job: MeasurementJob) -> Hashable:
        """Return a key that is equal for jobs to pass to `measure` together. By default, each job is separate."""
        return id(job)

    def measure(self, jobs: Sequence[MeasurementJob]) -> Iterable[Measurement]:
        """Return or yield a measurement for each of `jobs`, in order. They all have the same batch key."""
        return [self.load_experiment(job.benchmark).measure(job.source, job.layer) for job in jobs]

    def run_seed_tests(self, a: Sequence[Result], b: Sequence[Result]) -> list[Json]:
        """Test the components of the score for differences between the seeds `a` and `b` of two architectures."""
        return []
