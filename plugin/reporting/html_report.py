"""`striate.report`: a self-contained HTML page of stored results. It computes no score."""

import base64
import datetime
import io
import shlex
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import jinja2
from matplotlib.figure import Figure

from striate.benchmarks.catalogue import FAMILIES, load_catalogue
from striate.benchmarks.presentation.style import use_style
from striate.benchmarks.presentation.tables import Table, format_cell, format_p_value
from striate.benchmarks.presentation.text import label_seeds
from striate.benchmarks.results import MODEL_TRAITS, LayerChoice, Result
from striate.benchmarks.tuning.unit_counts import list_unit_count_notes, mark_score
from striate.brainscore.imported_scores import LeaderboardScores, get_imported_scores
from striate.brainscore.leaderboard_scores import compute_result_rank
from striate.model_zoo.sources.pixels import PIXELS
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.overwrite_guard import reserve_output
from striate.model_zoo.utils.versions import get_package_versions
from striate.reporting.comparison_tables import (
    PAIR_HEADER,
    PAIR_TITLE,
    build_condition_table,
    build_layer_table,
    build_pair_table,
)
from striate.reporting.differences import adjust_p_values, compute_labelled_differences
from striate.reporting.display_names import shorten_model_names
from striate.reporting.figures.conditions import plot_conditions
from striate.reporting.figures.layer_maps import plot_layer_maps
from striate.reporting.figures.ranks import plot_leaderboard_ranks
from striate.reporting.grouping import group_results
from striate.reporting.overview import build_overview_table, split_exploratory_results
from striate.scoring.condition_statistics import ComparisonData
from striate.scoring.labels import compute_protocol_key, disambiguate_labels
from striate.scoring.layer_map import load_layer_map
from striate.scoring.model_handle import ModelHandle
from striate.scoring.model_lists import Conditions, Models, expand_models, has_conditions, parse_conditions
from striate.scoring.queries import list_current_results
from striate.scoring.stored_conditions import compare_stored_conditions

MAX_LISTED_NAMES = 3  # after a note; of more names, only the count is shown
TUNED_PHRASE = "design was tuned"  # such a note qualifies the overview, and is repeated below it
CHECKPOINT_NOTE = "These compare single checkpoints. To compare architectures, pass their seeds as NAME=MODELS."
CONDITION_NOTE = "These compare the conditions' means over seeds."


@dataclass(frozen=True)
class Section:
    """A heading of the report, with its figures as data URLs, and its tables."""

    heading: str
    figure_urls: list[str]
    tables: list[Table]


@dataclass(frozen=True, kw_only=True)
class Page:
    """The content of a report.

    Attributes:
        names: The display names of the models or conditions.
        full_names: The MODEL name behind each display name that differs from it.
        overview: A value for each model or condition and each benchmark.
        overview_figure_url: A figure of `overview`, as a data URL.
        sections: The figures, which follow the overview, and their tables, which follow the scores.
        differences: The paired differences.
        differences_note: What `differences` compares.
        results: The rows of the main table.
        baseline_scores: The scores of the pixel baseline, by protocol key.
        exploratory_results: The results at other layers.
        exploratory_differences: The paired differences between those.
        leaderboard_entries: The imported scores.
        missing_commands: The commands that compute the missing results.
    """

    names: list[str]
    full_names: dict[str, str]
    overview: Table
    overview_figure_url: str | None = None
    sections: list[Section]
    differences: Table
    differences_note: str
    results: list[Result]
    baseline_scores: dict[str, float]
    exploratory_results: Sequence[Result] = ()
    exploratory_differences: Table | None = None
    leaderboard_entries: Sequence[LeaderboardScores] = ()
    missing_commands: Sequence[str] = ()


def report(*models: "Models | Conditions", output: str | Path = "report.html", overwrite: bool = False) -> Path:
    """Write an HTML report of stored results, with the commands that compute the missing ones.

    Args:
        *models: MODEL names, modules or `Model`s, of which the first is compared with each of the others. Or
            conditions, as NAME=MODELS or a dict, of which every pair is compared.
        output: The HTML file.
        overwrite: Replace an existing file that striate did not write, or that was modified since.

    Returns:
        The path of the file.
    """
    if not models:
        raise StriateError("A report requires at least one model; got none.")
    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise StriateError(f"`output` must end in .html; got {output}.")
    output_file = reserve_output(output, "report", overwrite=overwrite)
    with use_style():
        if has_conditions(models):
            page = _build_condition_page(compare_stored_conditions(parse_conditions(models)))
        else:
            handles = [ModelHandle(member) for model in models for member in expand_models(cast("Models", model))]
            page = _build_model_page(list({handle.name: handle for handle in handles}.values()))
    output_file.write_bytes(_render_page(page).encode())
    return output_file.path


def _build_model_page(handles: Sequence[ModelHandle]) -> Page:
    """Collect the stored results of `handles`, and compare the first model with each of the others."""
    stored_results = disambiguate_labels([result for handle in handles for result in list_current_results(handle)])
    short_names = shorten_model_names(stored_results)
    main_results, exploratory_results = split_exploratory_results(
        [replace(result, model=short_names[result.model]) for result in stored_results]
    )
    baseline_scores = _load_baseline_scores()
    missing_commands = list(_suggest_commands(handles, stored_results))
    has_pixel_model = any(handle.name == PIXELS for handle in handles)
    if not baseline_scores and not has_pixel_model:
        missing_commands.append(f"striate score {PIXELS}")
    sorted_results = _sort_by_benchmark(main_results)
    overview = build_overview_table(sorted_results, {} if has_pixel_model else baseline_scores)
    tuning_notes = [
        f"{scope}: {note}" for note, scope in _collect_notes(sorted_results).items() if TUNED_PHRASE in note
    ]
    return Page(
        names=[short_names.get(handle.name, handle.name) for handle in handles],
        full_names={short_name: name for name, short_name in short_names.items() if short_name != name},
        overview=replace(overview, notes=[*tuning_notes, *overview.notes]),
        sections=[
            *_build_family_sections(main_results),
            *_build_rank_sections(main_results),
            *_build_layer_map_sections(handles, short_names),
        ],
        differences=_build_difference_table(main_results),
        differences_note=CHECKPOINT_NOTE,
        results=sorted_results,
        baseline_scores=baseline_scores,
        exploratory_results=_sort_by_benchmark(exploratory_results),
        exploratory_differences=_build_difference_table(exploratory_results),
        leaderboard_entries=[entry for handle in handles if (entry := get_imported_scores(handle.name))],
        missing_commands=missing_commands,
    )


def _build_condition_page(comparison: ComparisonData) -> Page:
    """Collect the statistics of `comparison`. Its seeds are listed, and never compared with each other."""
    results = []
    full_names = {}
    for scores in comparison.scores:
        for result, label in zip(scores.results, label_seeds(scores.condition, len(scores.results)), strict=True):
            traits = {name: text for name, text in result.traits.items() if name not in MODEL_TRAITS}
            results.append(replace(result, model=label, traits=traits))
            full_names[label] = result.model
    return Page(
        names=comparison.conditions,
        full_names=full_names,
        overview=build_condition_table(comparison, with_pairs=False),
        overview_figure_url=_encode_data_url(plot_conditions(comparison)),
        sections=[Section("Conditions", [], [build_layer_table(comparison)])],
        differences=build_pair_table(comparison),
        differences_note=CONDITION_NOTE,
        results=results,
        baseline_scores=_load_baseline_scores(),
    )


def _sort_by_benchmark(results: Sequence[Result]) -> list[Result]:
    benchmark_order = list(dict.fromkeys([*load_catalogue(), *(result.benchmark for result in results)]))
    return sorted(results, key=lambda result: (benchmark_order.index(result.benchmark), result.variant))


def _render_page(page: Page) -> str:
    """Fill the template with `page`."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["format_cell"] = format_cell
    environment.filters["mark_score"] = mark_score
    environment.filters["list_unit_count_notes"] = list_unit_count_notes
    all_results = [*page.results, *page.exploratory_results]
    return environment.get_template("report.html").render(
        **vars(page),
        version=get_package_versions()["striate"],
        date=datetime.date.today().isoformat(),
        get_baseline_score=lambda result: page.baseline_scores.get(compute_protocol_key(result)),
        scales=list(dict.fromkeys((result.benchmark, result.description) for result in all_results)),
        notes=_collect_notes(all_results),
        leaderboard_benchmarks=list(dict.fromkeys(name for entry in page.leaderboard_entries for name in entry.scores)),
    )


def _load_baseline_scores() -> dict[str, float]:
    """Return the stored scores of the pixel baseline, by protocol key."""
    results = list_current_results(ModelHandle(PIXELS), quiet=True)
    return {
        compute_protocol_key(result): result.score for result in results if result.layer_choice != LayerChoice.GIVEN
    }


def _collect_notes(results: Sequence[Result]) -> dict[str, str]:
    """Map each distinct note to a description of the models and benchmarks that it applies to."""
    results_by_note = defaultdict(list)
    for result in results:
        for note in result.notes:
            results_by_note[note].append(result)
    scopes = {}
    for note, note_results in results_by_note.items():
        models = _summarize_names([result.model for result in note_results], "models")
        benchmarks = _summarize_names([result.benchmark for result in note_results], "benchmarks")
        scopes[note] = f"{models} on {benchmarks}"
    return scopes


def _summarize_names(names: Sequence[str], plural_noun: str) -> str:
    distinct_names = list(dict.fromkeys(names))
    if len(distinct_names) > MAX_LISTED_NAMES:
        return f"{len(distinct_names)} {plural_noun}"
    return ", ".join(distinct_names)


def _build_difference_table(results: Sequence[Result]) -> Table:
    differences = compute_labelled_differences(results)
    rows = []
    for difference, p_holm in zip(differences, adjust_p_values(differences), strict=True):
        p_values = format_p_value(difference.p_value), format_p_value(p_holm)
        statistics = difference.difference, difference.interval, *p_values
        rows.append([difference.benchmark, *difference.a, *difference.b, *statistics, difference.over])
    return Table(PAIR_TITLE, [*PAIR_HEADER, "CI over"], rows)


def _build_layer_map_sections(handles: Sequence[ModelHandle], short_names: Mapping[str, str]) -> Iterator[Section]:
    """Yield a section on the stored layer maps, if there are any."""
    layer_maps = []
    for handle in handles:
        layer_map = load_layer_map(handle)
        if layer_map and layer_map.regions:
            layer_maps.append(replace(layer_map, model=short_names.get(handle.name, handle.name)))
    if layer_maps:
        yield Section("Layer maps", [_encode_data_url(plot_layer_maps(layer_maps))], [])


def _build_rank_sections(results: Sequence[Result]) -> Iterator[Section]:
    """Yield a section on the results' ranks among the imported scores, if any result has a rank."""
    leaderboard_ids = {name for name, benchmark in load_catalogue().items() if benchmark.is_leaderboard_column}
    ranked_results = []
    rows = []
    for result in results:
        if result.benchmark in leaderboard_ids and (rank := compute_result_rank(result)):
            ranked_results.append(result)
            rows.append([result.variant, result.model, mark_score(result), *rank])
    if ranked_results:
        figure_url = _encode_data_url(plot_leaderboard_ranks(ranked_results))
        table = Table("", ["Benchmark", "Model", "Score", "Rank", "Number of models"], rows)
        yield Section("Among the leaderboard's models", [figure_url], [table])


def _build_family_sections(results: Sequence[Result]) -> Iterator[Section]:
    """Yield a section for each family that has figures or tables for `results`."""
    for family in FAMILIES:
        family_results = [result for result in results if result.family == family.name]
        if not family_results:
            continue
        groups = group_results(family_results, lambda result: result.variant)
        figure_urls = [_encode_data_url(figure) for figure in family.presenter.build_figures(groups)]
        tables = []
        for result in family_results:
            if result_tables := family.presenter.build_tables(result):
                tables.append(replace(result_tables[0], title=f"{result.model} on {result.variant}"))
        if figure_urls or tables:
            yield Section(family.presenter.heading, figure_urls, tables)


def _encode_data_url(figure: Figure) -> str:
    """Encode `figure` as an SVG data URL. Unlike inline SVG, an image cannot run scripts in the page."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser renders the text with its own fonts
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _suggest_commands(handles: Sequence[ModelHandle], results: Sequence[Result]) -> Iterator[str]:
    """Yield a `striate score` command for each model and family with applicable benchmarks that have no result."""
    for handle in handles:
        scored_benchmarks = {
            result.benchmark
            for result in results
            if result.model == handle.name and result.layer_choice != LayerChoice.GIVEN
        }
        for family in FAMILIES:
            arguments = family.suggest_arguments(handle.identify(), scored_benchmarks)
            if arguments:
                yield shlex.join(["striate", "score", handle.source_name or "MODEL", *arguments])
