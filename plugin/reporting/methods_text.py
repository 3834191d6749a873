"""The methods paragraph, generated from the settings that the results recorded."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from striate.benchmarks.catalogue import get_family
from striate.benchmarks.presentation.text import Paragraph, format_list
from striate.benchmarks.results import LayerChoice, Result
from striate.brainscore.imported_scores import LeaderboardScores
from striate.model_zoo.sources.base import CITATION_NEEDED
from striate.reporting.caveats import describe_caveats
from striate.reporting.comparison_text import describe_comparison, describe_differences
from striate.reporting.grouping import group_results
from striate.scoring.comparison import Difference
from striate.scoring.condition_statistics import ComparisonData

REVISION_DIGITS = 12
SHARED_LAYER_PREFIX = "The seeds share the layer"  # a caveat that `_describe_layer_selection` replaces


def list_citation_keys(paragraph: Paragraph) -> list[str]:
    """Return the citation keys in `paragraph`, in order."""
    return [key for part in paragraph if isinstance(part, tuple) for key in part]


def build_methods_paragraph(
    results: Sequence[Result],
    differences: Sequence[Difference],
    leaderboard_scores: Mapping[str, LeaderboardScores],
    named_in_advance: bool,
) -> Paragraph:
    """Describe the software, models, benchmarks, caveats and comparisons behind a set of scores.

    Args:
        results: The local results.
        differences: The comparisons to report.
        leaderboard_scores: The imported scores, by model name.
        named_in_advance: The user's assertion that the explicit layers were fixed before any scoring.
    """
    paragraph = _describe_software(results) if results else []
    for model_results in group_results(results, lambda result: result.model):
        paragraph += _describe_model(model_results, named_in_advance)
    paragraph += _describe_benchmarks(results)
    paragraph += describe_differences(differences)
    if leaderboard_scores:
        paragraph += _describe_leaderboard(list(leaderboard_scores.values()))
    return paragraph


def build_comparison_paragraph(comparison: ComparisonData, named_in_advance: bool) -> Paragraph:
    """Describe the software, conditions, benchmarks, caveats and statistics of `comparison`. No seed is named."""
    results = []
    for scores in comparison.scores:
        for result in scores.results:
            caveats = [caveat for caveat in result.caveats if not caveat.startswith(SHARED_LAYER_PREFIX)]
            results.append(replace(result, model=scores.condition, caveats=caveats))
    paragraph = _describe_software(results)
    for condition_results in group_results(results, lambda result: result.model):
        seed_count = len(comparison.get_scores(condition_results[0].model, comparison.benchmarks[0]).results)
        paragraph += _describe_model(condition_results, named_in_advance, seed_count)
    paragraph += _describe_layer_selection(comparison)
    return [*paragraph, *_describe_benchmarks(results), *describe_comparison(comparison)]


def _describe_layer_selection(comparison: ComparisonData) -> Paragraph:
    """State once, for all conditions, the benchmark that selected each region's layer."""
    selected = [scores for scores in comparison.scores if scores.selection_benchmark]
    if not selected:
        return []
    conditions = list(dict.fromkeys(scores.condition for scores in selected))
    subject = "each condition" if conditions == comparison.conditions else format_list(conditions)
    has_seeds = any(len(scores.results) > 1 for scores in selected)
    criterion = "mean raw value over seeds" if has_seeds else "raw value"
    benchmarks = format_list(
        f"{scores.selection_benchmark} for {scores.results[0].common_details['region']}" for scores in selected
    )
    return [f"For {subject}, we selected the layer with the highest {criterion} on {benchmarks}. "]


def _describe_benchmarks(results: Sequence[Result]) -> Paragraph:
    paragraph: Paragraph = []
    for family_results in group_results(results, lambda result: result.family):
        paragraph += get_family(family_results[0]).presenter.build_methods_text(family_results)
    paragraph += describe_caveats(results)
    if any(None not in result.interval for result in results):
        paragraph.append("Intervals are 95% confidence intervals (CI) of the raw value. ")
    return paragraph


def _describe_software(results: Sequence[Result]) -> Paragraph:
    striate_versions = format_list(result.provenance["packages"]["striate"] for result in results)
    torch_versions = format_list(result.provenance["packages"]["torch"] for result in results)
    return [
        f"We scored the models locally with striate {striate_versions}",
        ("striate",),
        f" and PyTorch {torch_versions}",
        ("paszke2019",),
        "; none of these scores was taken from the leaderboard. ",
    ]


def _describe_model(results: Sequence[Result], named_in_advance: bool, seed_count: int = 0) -> Paragraph:
    """Describe the revision, input and layers of the model in `results`, or of a condition with `seed_count` seeds."""
    text = f" ({seed_count} seeds)" if seed_count > 1 else ""
    revisions = [revision[:REVISION_DIGITS] for result in results if (revision := result.provenance.get("revision"))]
    if revisions:
        text += f", at revision {format_list(revisions)} of its repository,"
    sizes = [steps["size"] for result in results if (steps := result.provenance["preprocessing"])]
    if sizes:
        text += f" took images of {format_list(sizes)} pixels"
    else:
        text += " was run through Brain-Score's interface"
    fields_of_view = [f"{result.common_details['field_of_view']:g}°" for result in results if result.view]
    if fields_of_view:
        text += f" spanning {format_list(fields_of_view)}"
    for group in group_results(results, _get_layer_choice):
        if clause := _describe_layer_choice(group, named_in_advance, is_condition=seed_count > 0):
            text += f"; {clause}"
    citation_keys = dict.fromkeys(key for result in results for key in result.provenance["citations"]["model"])
    if seed_count > 1:  # the authors trained the seeds, so there is no paper to look up
        citation_keys.pop(CITATION_NEEDED, None)
    return [results[0].model, tuple(citation_keys), f"{text}. "]


def _get_layer_choice(result: Result) -> LayerChoice:
    """Return how the layer was selected. One that seeds share is stored as given, with its selection benchmark."""
    is_shared = result.layer_choice == LayerChoice.GIVEN and result.provenance.get("layer_chosen_on")
    return LayerChoice.MAP if is_shared else result.layer_choice


def _describe_layer_choice(results: Sequence[Result], named_in_advance: bool, is_condition: bool) -> str:
    """Return a clause on how the layers were selected, for results with the same `layer_choice`. It can be empty."""
    match _get_layer_choice(results[0]):
        case LayerChoice.MAP:
            describe_layer = _describe_layer if is_condition else _describe_mapped_layer
            return f"we read out {format_list(map(describe_layer, results))}"
        case LayerChoice.GIVEN:
            qualifier = "named in advance by the authors" if named_in_advance else "as chosen by the authors"
            return f"we read out {format_list(map(_describe_layer, results))}, {qualifier}"
        case LayerChoice.NESTED:
            benchmarks = format_list(result.benchmark for result in results)
            return f"on {benchmarks}, each split chose its layer from its own training stimuli"
        case LayerChoice.MODELS_OWN:
            return "we read out the layers that it commits to each region"
        case LayerChoice.BENCHMARKS_OWN if any(result.layer for result in results):
            return f"we read out {format_list(_describe_layer(result) for result in results if result.layer)}"
    return ""


def _describe_layer(result: Result) -> str:
    layer = f"layer {result.layer}" if str(result.layer)[0].isdigit() else result.layer
    return f"{layer} for {result.common_details['region'] or result.benchmark}"


def _describe_mapped_layer(result: Result) -> str:
    selection_benchmark = result.provenance.get("layer_chosen_on")
    if selection_benchmark:
        return f"{_describe_layer(result)} (chosen on {selection_benchmark})"
    return _describe_layer(result)


def _describe_leaderboard(entries: Sequence[LeaderboardScores]) -> Paragraph:
    model_names = format_list(entry.name for entry in entries)
    paragraph: Paragraph = ["The Brain-Score leaderboard", ("schrimpf2018", "schrimpf2020"), f" lists {model_names}."]
    paragraph += [f" {note}" for note in dict.fromkeys(entry.note for entry in entries)]
    return paragraph
