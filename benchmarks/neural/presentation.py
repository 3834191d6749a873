"""Labels, methods text, tables and figures for results on neural recordings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from typing_extensions import override

from striate.benchmarks.base import Benchmark, Presenter
from striate.benchmarks.metrics import METRICS, RegressionMetric
from striate.benchmarks.neural.details import NeuralDetails, ScoreSummary, UnitGroupSummary
from striate.benchmarks.presentation.tables import Table
from striate.benchmarks.result_schema import ScoreFormula
from striate.benchmarks.results import UNSTATED_SPECIES, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

JUDGEMENTS_BENCHMARK_ID = "Mur2013-rdm"  # its dissimilarities are behavioural, so it has no recorded region
WINDOW_PHRASES = {"window": "responses were taken from", "baseline": "less a baseline from"}
FORMULA_PHRASES = {
    ScoreFormula.SQUARED_RATIO.value: "the square of this raw value divided by the noise ceiling",
    ScoreFormula.RATIO.value: "this raw value divided by the noise ceiling",
    "raw (no ceiling)": "this raw value, without a noise ceiling",
}
SCORE_HEADER = ("score", "raw", "raw 95% CI", "ceiling")


class NeuralPresenter(Presenter):
    """The presenter of regression and representational similarity scores."""

    heading = "Neural predictivity"

    @override
    def get_method_label(self, benchmark: Benchmark) -> str:
        return f"{benchmark.method}, {METRICS[benchmark.metric].label}" if benchmark.metric else benchmark.method

    @override
    def get_formula(self, benchmark: Benchmark, has_ceiling: bool) -> str:
        if not has_ceiling:
            return "raw (no ceiling)"
        return ScoreFormula.SQUARED_RATIO if benchmark.metric else benchmark.score_formula

    @override
    def get_traits(self, result: Result) -> dict[str, str]:
        settings = result.provenance["settings"]
        traits = {}
        for name in WINDOW_PHRASES:
            if settings.get(name):
                traits[name] = f"{name} {_format_window(*settings[name])} ms"
        if settings.get("split"):
            traits["split"] = "fixed split"
        if settings["min_reliability"] is not None:
            traits["min_reliability"] = f"reliability from {settings['min_reliability']:g}"
        return traits

    @override
    def describe_protocol(self, result: Result) -> str:
        clauses = [_describe_comparison(result), *_describe_options(result), _describe_score(result)]
        return f"{'; '.join(clauses)}. {_describe_resampling(result)}"

    @override
    def build_tables(self, result: Result) -> list[Table]:
        details = result.get_details(NeuralDetails)
        tables = []
        if "by_session" in details:
            tables.append(_build_session_table(details))
        if "by_time" in details:
            tables.append(_build_time_table(details))
        if result.family == "recordings":
            for label, summaries in details.get("by_label", {}).items():
                tables.append(_build_unit_label_table(label, summaries))
            if details.get("subject_names"):
                tables.append(_build_subject_table(details))
        if "layer_scores" in details:
            tables.append(_build_layer_table(details))
        return tables

    @override
    def build_figures(self, groups: Sequence[Sequence[Result]]) -> "list[Figure]":
        from striate.benchmarks.neural.figures import draw_time_course
        from striate.benchmarks.score_figure import plot_scores

        figures = []
        groups_with_intervals = [group for group in groups if None not in group[0].interval]
        if groups_with_intervals:
            figures.append(plot_scores(groups_with_intervals))
        for group in groups:
            if "by_time" in group[0].get_details(NeuralDetails):
                figures.append(draw_time_course(group))
        return figures


def _format_window(start_ms: float, end_ms: float) -> str:
    return f"{start_ms:g} to {end_ms:g}"


def _is_regression(details: NeuralDetails) -> bool:
    return isinstance(METRICS[details["metric"]], RegressionMetric)


def _describe_comparison(result: Result) -> str:
    """Return the clause that names the data, the stimuli, the metric and the splits."""
    details = result.get_details(NeuralDetails)
    stimuli = f"{details['stimuli']:,} images shown at {details['stimulus_degrees']:g}°"
    offset_x, offset_y = details["offset_degrees"]
    if offset_x or offset_y:
        stimuli += f", {offset_x:g}° right of and {offset_y:g}° above the centre of view"
    metric_phrase = details.get("phrase", METRICS[details["metric"]].phrase)
    clause = f"compares a layer with {_describe_data(result)} on {stimuli}, {metric_phrase}"
    if _is_regression(details):
        splits = details.get("splits", "10 random splits of the stimuli (90% for training)")
        return f"{clause}, over {splits}, as the median over units of the held-out Pearson r"
    if "layer_per_split" in details:
        return f"{clause}, within the held-out half of each of 10 random splits of the stimuli"
    return clause


def _describe_data(result: Result) -> str:
    """Return the noun phrase for the recorded units or subjects."""
    details = result.get_details(NeuralDetails)
    region = result.common_details["region"]
    species = result.common_details["species"]
    if species == UNSTATED_SPECIES:
        species = "recorded"
    if "units" in details:
        return f"{details['units']:,} {species} {region} units"
    if result.benchmark == JUDGEMENTS_BENCHMARK_ID:
        return f"{details['subjects']} people's similarity judgements, averaging over them,"
    if details["subjects"] > 1:
        return f"{species} {region}, averaging over {details['subjects']} subjects,"
    return f"{species} {region}"


def _describe_options(result: Result) -> list[str]:
    """Return one clause for each departure from the default protocol."""
    details = result.get_details(NeuralDetails)
    settings = result.provenance["settings"]
    clauses = []
    if details.get("centred_units"):
        clauses.append("each of the layer's units was first centred over the images")
    for name, phrase in WINDOW_PHRASES.items():
        if settings.get(name):
            clauses.append(f"{phrase} {_format_window(*settings[name])} ms")
    min_reliability = settings["min_reliability"]
    if min_reliability is not None:
        clauses.append(f"units with a reliability below {min_reliability:g} on the training stimuli were excluded")
    if details.get("groups"):
        clauses.append(f"related stimuli stayed in one fold ({details['groups']:,} groups)")
    if details.get("removes_test_duplicates") and _is_regression(details):
        clauses.append("each split's training set left out the duplicates of its test images")
    if "by_time" in details:
        clauses.append(f"each of {len(details['by_time'])} time bins was also scored on its own")
    return clauses


def _describe_score(result: Result) -> str:
    """Return the clause that gives the formula, the average over sessions and the noise ceiling."""
    details = result.get_details(NeuralDetails)
    formula = result.common_details["formula"]
    clause = f"the score is {FORMULA_PHRASES.get(formula, formula)}"
    ceiling_prefix = " of" if formula in FORMULA_PHRASES else ", with a ceiling of"
    if "by_session" in details:
        session_noun = details.get("parts", "sessions")
        session_count = len(details["by_session"])
        clause = f"each of {session_count} {session_noun} was scored on its own, and {clause}"
        clause += f", averaged over the {session_noun}"
        ceiling_prefix = ", with a mean ceiling of"
    if result.ceiling is not None:
        clause += f"{ceiling_prefix} {result.ceiling:.3f}"
        if "lower_ceiling" in details:
            clause += f" (the upper bound; the lower is {details['lower_ceiling']:.3f})"
    return clause


def _describe_resampling(result: Result) -> str:
    """Return the sentence that states what the bootstrap resamples."""
    details = result.get_details(NeuralDetails)
    stimuli = "groups of stimuli" if details.get("groups") else "stimuli"
    subjects_clause = ""
    if "fixed_subject_interval" in details:
        subjects = details.get("parts", "sessions") if "by_session" in details else "subjects"
        subjects_clause = f", and treat the {subjects} as sampled too"
    if not _is_regression(details):
        return f"Its intervals resample the {stimuli}{subjects_clause or ', and not the units or subjects'}."
    units = " and the units" if details["units"] > 1 else ""
    return f"Its intervals resample the test {stimuli}{units}, without refitting{subjects_clause}."


def _get_score_cells(summary: ScoreSummary | UnitGroupSummary) -> list[object]:
    """Return the cells under `SCORE_HEADER`. Older stored results lack some of the keys."""
    return [summary.get("score"), summary.get("raw"), summary.get("interval"), summary.get("ceiling")]


def _build_session_table(details: NeuralDetails) -> Table:
    rows = []
    for name, summary in details["by_session"].items():
        rows.append([name, summary["stimuli"], summary["units"], summary["layer"], *_get_score_cells(summary)])
    return Table("", ["session", "stimuli", "units", "layer", *SCORE_HEADER], rows)


def _build_time_table(details: NeuralDetails) -> Table:
    rows = []
    for summary in details["by_time"]:
        rows.append([_format_window(summary["start"], summary["end"]), summary["layer"], *_get_score_cells(summary)])
    return Table("", ["ms", "layer", *SCORE_HEADER], rows)


def _build_unit_label_table(label: str, summaries: dict[str, UnitGroupSummary]) -> Table:
    rows = [[level, summary["units"], *_get_score_cells(summary)] for level, summary in summaries.items()]
    return Table("", [label, "units", *SCORE_HEADER], rows)


def _build_subject_table(details: NeuralDetails) -> Table:
    rows = [[name, raw] for name, raw in zip(details["subject_names"], details["per_subject"], strict=True)]
    return Table("", ["subject", "raw"], rows, [f"The lower ceiling is {details['lower_ceiling'] or 0:.3f}."])


def _build_layer_table(details: NeuralDetails) -> Table:
    note = "Each candidate layer on the same splits. Their maximum has selection bias; the nested score does not."
    return Table("", ["candidate layer", "raw"], list(details["layer_scores"].items()), [note])
