"""Methods text, tables and figures for results on the large data sets."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from typing_extensions import override

from striate.benchmarks.base import Benchmark, Presenter
from striate.benchmarks.datasets.algonauts_rois import ROI_NAMES
from striate.benchmarks.datasets.details import AlgonautsDetails
from striate.benchmarks.neural.presentation import NeuralPresenter
from striate.benchmarks.presentation.tables import Table
from striate.benchmarks.presentation.text import format_count
from striate.benchmarks.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ThingsPresenter(NeuralPresenter):
    """The presenter of TVSD and THINGS-fMRI."""

    heading = "Neural predictivity on the THINGS images"

    @override
    def describe_protocol(self, result: Result) -> str:
        selection = "As in Brain-Score, only units whose published reliability exceeds 0.3 were included."
        return f"{super().describe_protocol(result)} {selection}"


class AlgonautsPresenter(Presenter):
    """The presenter of Algonauts 2023."""

    heading = "Algonauts 2023"

    @override
    def get_formula(self, benchmark: Benchmark, has_ceiling: bool) -> str:
        return benchmark.score_formula

    @override
    def describe_protocol(self, result: Result) -> str:
        details = result.get_details(AlgonautsDetails)
        subjects = details["by_subject"].values()
        vertex_count = sum(subject["vertices"] for subject in subjects)
        return (
            f"predicts the fMRI responses of {vertex_count:,} vertices of {details['roi'] or 'visual cortex'}, in both "
            f"hemispheres of {format_count(len(subjects), 'human subject')}, to images shown at "
            f"{result.details['stimulus_degrees']:g}°. A ridge regression was fitted to each subject's training "
            "images, with one penalty selected by leave-one-out error. A vertex's accuracy is its squared Pearson r "
            "on the test images, or 0 for a negative r, divided by its noise ceiling and clipped to 1; the score is "
            "the mean over all vertices. Its intervals resample the test images, without refitting."
        )

    @override
    def build_tables(self, result: Result) -> list[Table]:
        details = result.get_details(AlgonautsDetails)
        rows = []
        for name, subject in details["by_subject"].items():
            sizes = [subject["train_images"], subject["test_images"], subject["vertices"]]
            rows.append([name, *sizes, subject["score"], subject["interval"]])
        tables = [Table("", ["subject", "training images", "test images", "vertices", "score", "95% CI"], rows)]
        if details["roi"] is None:
            tables.append(_build_roi_table(details))
        return tables

    @override
    def build_figures(self, groups: Sequence[Sequence[Result]]) -> "list[Figure]":
        from striate.benchmarks.score_figure import plot_scores

        return [plot_scores(groups)]


def _build_roi_table(details: AlgonautsDetails) -> Table:
    """Return the score of each ROI in each subject, and over the vertices of all subjects."""
    rows = []
    for roi in ROI_NAMES:
        summaries = [subject["by_roi"].get(roi) for subject in details["by_subject"].values()]
        vertex_count = sum(summary["vertices"] for summary in summaries if summary)
        if vertex_count:
            score_sum = sum(summary["score"] * summary["vertices"] for summary in summaries if summary)
            subject_scores = [summary["score"] if summary else None for summary in summaries]
            rows.append([roi, score_sum / vertex_count, *subject_scores])
    return Table("", ["ROI", "all", *details["by_subject"]], rows)
