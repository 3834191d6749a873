"""The methods text and figures of the tuning benchmarks."""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from typing_extensions import override

from striate.benchmarks.base import Benchmark, PlotModels, Presenter
from striate.benchmarks.presentation.text import Paragraph, format_list
from striate.benchmarks.results import LayerChoice, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class TuningPresenter(Presenter):
    """The presenter of the `tuning` family. Its `histograms` plot has a panel for each of `plotted_benchmarks`."""

    heading = "V1 tuning"

    def __init__(self, plotted_benchmarks: Sequence[Benchmark]) -> None:
        self._plotted_benchmarks = plotted_benchmarks
        self.plots = {"tuning": _plot_tuning_curves, "histograms": self._plot_histograms}

    @override
    def build_methods_text(self, results: Sequence[Result]) -> Paragraph:
        names = format_list(f"{result.protocol} (version {result.version})" for result in results)
        return [
            f"In {names}, drifting gratings were presented to the V1 layer's central units, and their tuning was "
            "compared with published distributions from macaque V1",
            collect_citation_keys(results),
            " as 1 − D/Dmax, where D is the Kolmogorov–Smirnov distance, over 1,000 seeded samples; the score is that "
            "value divided by its ceiling. The intervals resample the model's units. ",
        ]

    @override
    def build_figures(self, groups: Sequence[Sequence[Result]]) -> "list[Figure]":
        from striate.benchmarks.tuning.histogram_figure import draw_histograms

        results = [result for result in chain.from_iterable(groups) if result.layer_choice != LayerChoice.GIVEN]
        return [draw_histograms(results)] if results else []

    def _plot_histograms(self, models: PlotModels, layer: str | None = None) -> "Figure":
        from striate.benchmarks.tuning.histogram_figure import draw_histograms

        return draw_histograms(compute_plotted_results(models, self._plotted_benchmarks, layer))


def _plot_tuning_curves(
    models: PlotModels, layer: str | None = None, unit: int | str | Sequence[int | str] | None = None
) -> "Figure":
    from striate.benchmarks.tuning.physiology.dataset import list_units, record_tuning_dataset
    from striate.benchmarks.tuning.physiology.figure import draw_tuning
    from striate.benchmarks.tuning.physiology.recorder import get_encoder_layer

    layer = layer or get_encoder_layer(models.load_runner())
    dataset = record_tuning_dataset(*models.resolve_recording_target("V1", layer))
    return draw_tuning(dataset, list_units(unit))


def collect_citation_keys(results: Sequence[Result]) -> tuple[str, ...]:
    """Return the distinct citation keys of the benchmarks of `results`, in order."""
    keys = chain.from_iterable(result.benchmark_citations for result in results)
    return tuple(dict.fromkeys(keys))


def compute_plotted_results(models: PlotModels, benchmarks: Sequence[Benchmark], layer: str | None) -> list[Result]:
    """Return the result of every model and seed on each of `benchmarks`."""
    results = []
    for benchmark in benchmarks:
        for seed_results in models.compute_results(benchmark.family, benchmark.id, layer, {}):
            results.extend(seed_results)
    return results
