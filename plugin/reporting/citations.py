"""`striate.cite`: the references, methods paragraph and score table for a selection of results."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias, cast

from striate.benchmarks.catalogue import FAMILIES, load_catalogue
from striate.benchmarks.presentation.references import get_bibtex
from striate.benchmarks.presentation.text import Paragraph, format_count
from striate.benchmarks.results import LayerChoice, Result
from striate.brainscore.imported_scores import LeaderboardScores, get_imported_scores
from striate.model_zoo.sources import SOURCES, ModelLike
from striate.model_zoo.sources.base import CITATION_NEEDED
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error, wrap_errors
from striate.model_zoo.utils.overwrite_guard import reserve_output
from striate.model_zoo.utils.progress import log_status
from striate.reporting.comparison_files import read_comparison
from striate.reporting.differences import compute_labelled_differences
from striate.reporting.display_names import remove_paths, shorten_model_names
from striate.reporting.formats import FORMAT_SUFFIXES, render_comparison_table, render_paragraph, render_tables
from striate.reporting.methods_text import build_comparison_paragraph, build_methods_paragraph, list_citation_keys
from striate.scoring.comparison import Difference
from striate.scoring.condition_statistics import ComparisonData
from striate.scoring.labels import disambiguate_labels
from striate.scoring.model_handle import ModelHandle
from striate.scoring.model_lists import Conditions, has_conditions, parse_conditions, split_models
from striate.scoring.queries import list_current_results
from striate.scoring.stored_conditions import compare_stored_conditions
from striate.store.queries import ResultSource, find_specified_results, is_result_file
from striate.store.result_io import read_json_records

CitationSource: TypeAlias = "ResultSource | Difference | list[Difference] | Conditions | ComparisonData"


@dataclass(frozen=True)
class Citation:
    """The return value of `cite`.

    Attributes:
        bibtex: The references.
        methods: The methods paragraph.
        table: The table of scores.
        format: "latex", "markdown" or "csv".
    """

    bibtex: str
    methods: str
    table: str
    format: str

    def __str__(self) -> str:
        """Join the three parts."""
        return f"{self.methods}\n\n{self.table}\n\n{self.bibtex}"

    def __repr__(self) -> str:
        """Return the format and the number of references on one line."""
        references = format_count(len(re.findall(r"(?m)^@", self.bibtex)), "reference")
        return f"<Citation in {self.format}: methods, table and bibtex ({references})>"

    def save(self, folder: str | Path, overwrite: bool = False) -> list[Path]:
        """Write the three parts into `folder`, and return their paths. If one cannot be replaced, none is written.

        Args:
            folder: The output directory.
            overwrite: Replace an existing file that striate did not write, or that was modified since.
        """
        methods_suffix = ".tex" if self.format == "latex" else ".md"
        parts = (
            ("striate.bib", "bibliography", self.bibtex),
            (f"striate-methods{methods_suffix}", "methods paragraph", self.methods),
            (f"striate-table{FORMAT_SUFFIXES[self.format]}", "table", self.table),
        )
        texts = {reserve_output(Path(folder, name), kind, overwrite=overwrite): text for name, kind, text in parts}
        for output, text in texts.items():
            output.write_bytes(f"{text}\n".encode())
        return [output.path for output in texts]


@dataclass
class _Selection:
    """The content that the sources of a `cite` call refer to.

    Attributes:
        layers: The explicit layers whose results are included.
        model_names: The distinct models, in order.
        results: The included results.
        exploratory_results: Results at an explicit layer that is not in `layers`. They are excluded.
        differences: The comparisons among the sources.
    """

    layers: Sequence[str]
    model_names: list[str] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    exploratory_results: list[Result] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)

    def add_source(self, source: CitationSource) -> None:
        """Add the differences, results and models that `source` refers to."""
        differences = _read_differences(source)
        if differences:
            self.differences += differences
            for difference in differences:
                for result_id in difference.ids:
                    self.add_source(result_id)
            return
        results = find_specified_results(cast(ResultSource, source))
        if results is None:
            self._add_model(ModelHandle(cast(ModelLike, source)))
            return
        for result in results:
            self._add_model_name(result.model)
            self.results.append(result)

    def _add_model(self, handle: ModelHandle) -> None:
        self._add_model_name(handle.name)
        for stored_result in list_current_results(handle):
            result = _update_citations(stored_result, handle)
            if result.layer_choice == LayerChoice.GIVEN and result.layer not in self.layers:
                self.exploratory_results.append(result)
            else:
                self.results.append(result)

    def _add_model_name(self, name: str) -> None:
        if name not in self.model_names:
            self.model_names.append(name)

    def filter_results(self, benchmarks: Sequence[str]) -> None:
        """Remove duplicate results and, unless `benchmarks` is empty, those on other benchmarks."""
        distinct_results = {(result.model, result.id, result.benchmark): result for result in self.results}
        self.results = list(distinct_results.values())
        if benchmarks:
            self.results = [result for result in self.results if result.benchmark in benchmarks]
            self.exploratory_results = [result for result in self.exploratory_results if result.benchmark in benchmarks]


def _update_citations(result: Result, handle: ModelHandle) -> Result:
    """Return `result` with the model's current references, if none was known when it was stored."""
    citations = result.provenance["citations"]
    if CITATION_NEEDED not in citations["model"]:
        return result
    provenance = result.provenance.copy()
    provenance["citations"] = {"model": handle.citations, "benchmark": citations["benchmark"]}
    return replace(result, provenance=provenance)


def cite(
    *sources: CitationSource,
    benchmarks: Sequence[str] = (),
    layers: Sequence[str] = (),
    named_in_advance: bool = False,
    compare: bool = False,
    format: str = "latex",
) -> Citation:
    """Generate BibTeX, a methods paragraph and a table of scores.

    Args:
        *sources: Models with stored results, result ids, JSON files, or return values of `score` or `compare`.
            Or else conditions, as NAME=MODELS or a dict, or one `Comparison`. A benchmark's name is added to
            `benchmarks`.
        benchmarks: Include only these benchmarks.
        layers: Also include a model's results at these explicit layers. Results at other explicit layers count as
            exploratory, and are excluded.
        named_in_advance: State that the explicit layers were fixed before any scoring.
        compare: Add the paired difference between the first model and each of the others. Conditions are
            always compared.
        format: "latex", "markdown" or "csv".
    """
    format = format.lower()
    if format not in FORMAT_SUFFIXES:
        raise make_unknown_name_error("format", format, FORMAT_SUFFIXES)
    benchmarks = [benchmarks] if isinstance(benchmarks, str) else list(benchmarks)
    layers = [layers] if isinstance(layers, str) else layers
    catalogue = load_catalogue()
    result_sources: list[CitationSource] = []
    for source in sources:
        if isinstance(source, str) and source in catalogue:  # as in `striate score MODEL BENCHMARK`
            benchmarks.append(source)
        else:
            result_sources.append(source)

    comparison = _find_comparison(result_sources, benchmarks, layers)
    if comparison:
        paragraph = build_comparison_paragraph(comparison, named_in_advance)
        return _build_citation(paragraph, render_comparison_table(comparison, format), format)

    selection = _Selection(layers)
    for source in result_sources:
        for member in split_models(source) if isinstance(source, str) else [source]:
            selection.add_source(member)
    selection.filter_results(benchmarks)
    leaderboard_scores = _find_leaderboard_scores(selection.model_names, benchmarks)
    _validate_selection(selection, leaderboard_scores, benchmarks)

    results = disambiguate_labels(selection.results)
    displayed_results = remove_paths(results)
    differences = _rename_models(selection.differences, shorten_model_names(results))
    if compare:
        differences += compute_labelled_differences(displayed_results)
        if not differences:
            raise StriateError("`compare` requires two models with results on the same benchmark; found no such pair.")
    paragraph = build_methods_paragraph(displayed_results, differences, leaderboard_scores, named_in_advance)
    table = render_tables(results if format == "csv" else displayed_results, leaderboard_scores, format)
    return _build_citation(paragraph, table, format)


def _build_citation(paragraph: Paragraph, table: str, format: str) -> Citation:
    plugin_bibtex = [family.presenter.bibtex for family in FAMILIES]
    plugin_bibtex += [model_source.bibtex for model_source in SOURCES]
    bibtex = get_bibtex(list_citation_keys(paragraph), plugin_bibtex)
    return Citation(bibtex=bibtex, methods=render_paragraph(paragraph, format), table=table, format=format)


def _find_comparison(
    sources: Sequence[CitationSource], benchmarks: Sequence[str], layers: Sequence[str]
) -> ComparisonData | None:
    """Return the comparison of conditions that `sources` specify, or None if they specify single results."""
    for source in sources:
        comparison = read_comparison(Path(str(source))) if is_result_file(source) else source
        if not isinstance(comparison, ComparisonData):
            continue
        if len(sources) > 1 or benchmarks or layers:
            raise StriateError(
                "A comparison is cited whole, since its p-values are adjusted together; got other sources, "
                "`benchmarks` or `layers`. To select among them, pass the conditions as NAME=MODELS."
            )
        return comparison
    if not has_conditions(sources):
        return None
    conditions = parse_conditions(cast("Sequence[Conditions | str]", sources))
    return compare_stored_conditions(conditions, benchmarks, layers)


def _rename_models(differences: Sequence[Difference], model_names: Mapping[str, str]) -> list[Difference]:
    """Return `differences` with the display names in `model_names`."""
    return [
        replace(
            difference,
            a=[model_names.get(name, name) for name in difference.a],
            b=[model_names.get(name, name) for name in difference.b],
        )
        for difference in differences
    ]


def _read_differences(source: object) -> list[Difference]:
    """Return the differences in `source`, if it is a return value or JSON file of `compare`."""
    if is_result_file(source):
        with wrap_errors(f"{source} does not hold striate's results", "Save them with `striate score … --json`."):
            records = read_json_records(Path(str(source)))
            return [Difference(**record) for record in records if "difference" in record]
    elements = source if isinstance(source, list) else [source]
    return [element for element in elements if isinstance(element, Difference)]


def _find_leaderboard_scores(model_names: Sequence[str], benchmarks: Sequence[str]) -> dict[str, LeaderboardScores]:
    """Return the imported scores of each model that has any, on `benchmarks` unless that is empty."""
    scores_by_model = {}
    for name in model_names:
        imported = get_imported_scores(name)
        if imported is None:
            continue
        if benchmarks:
            imported = imported.select_columns(benchmarks)
            if not imported.scores:
                continue
        scores_by_model[name] = imported
    return scores_by_model


def _validate_selection(
    selection: _Selection, leaderboard_scores: Mapping[str, LeaderboardScores], benchmarks: Sequence[str]
) -> None:
    """Raise an error if a requested model, benchmark or layer has no result, and log the excluded results."""
    exclusion_note = _describe_exclusions(selection.exploratory_results)
    scored_benchmarks: set[str] = set()
    for name in selection.model_names or ["MODEL"]:
        model_benchmarks = {result.benchmark for result in selection.results if result.model == name}
        if name in leaderboard_scores:
            model_benchmarks.update(leaderboard_scores[name].scores)
        missing_benchmarks = [benchmark for benchmark in benchmarks if benchmark not in model_benchmarks]
        if not model_benchmarks or (missing_benchmarks and len(selection.model_names) == 1):
            command = shlex.join(["striate", "score", name, *missing_benchmarks])
            sentences = [f"No such result is stored for {name}.", exclusion_note, f"Run: {command}"]
            raise StriateError(" ".join(filter(None, sentences)))
        scored_benchmarks |= model_benchmarks
    if unscored_benchmarks := set(benchmarks) - scored_benchmarks:
        benchmark = min(unscored_benchmarks)
        raise StriateError(f"None of the models has a result on {benchmark}. Run: striate score MODEL {benchmark}")
    if unscored_layers := set(selection.layers) - {result.layer for result in selection.results}:
        layer = min(unscored_layers)
        raise StriateError(f"No result is stored for the layer {layer}. Run: striate score MODEL --layer {layer}")
    if exclusion_note:
        log_status(exclusion_note)


def _describe_exclusions(exploratory_results: Sequence[Result]) -> str:
    if not exploratory_results:
        return ""
    listing = ", ".join(f"{result.id} ({result.layer} on {result.benchmark})" for result in exploratory_results)
    return f"Results at an explicit layer are excluded unless you pass their id or `layers`: {listing}."
