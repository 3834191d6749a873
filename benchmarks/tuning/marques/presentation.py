"""The methods text and figures of the Marques2020 benchmarks."""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from typing_extensions import override

from striate.benchmarks.base import Benchmark, PlotModels, Presenter
from striate.benchmarks.presentation.text import Paragraph, format_list
from striate.benchmarks.results import Result
from striate.benchmarks.tuning.presentation import collect_citation_keys, compute_plotted_results

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class MarquesPresenter(Presenter):
    """The presenter of `benchmarks`, whose published histograms are in `histogram_file`."""

    heading = "V1 tuning, as on the leaderboard"

    def __init__(self, benchmarks: Sequence[Benchmark], histogram_file: str) -> None:
        self._benchmarks = benchmarks
        self._histogram_file = histogram_file
        self.plots = {"marques": self._plot_histograms}

    @override
    def build_methods_text(self, results: Sequence[Result]) -> Paragraph:
        protocols_by_version: dict[int, list[str]] = {}
        for result in results:
            protocols_by_version.setdefault(result.version, []).append(result.protocol)
        names = ", and ".join(
            f"{format_list(protocols)} (version {version})" for version, protocols in protocols_by_version.items()
        )
        return [
            f"In {names}, we followed Brain-Score's protocol, with regenerated gratings. The V1 layer's units whose "
            "receptive fields lay within 0.15° of the gratings' centre were compared with published distributions from "
            "macaque V1",
            collect_citation_keys(results),
            " as 1 − D/Dmax, where D is the Kolmogorov–Smirnov distance, over 20,000 seeded samples; the score is that "
            "value divided by its ceiling. The intervals resample the monkeys' cells and the model's units. ",
        ]

    @override
    def build_figures(self, groups: Sequence[Sequence[Result]]) -> "list[Figure]":
        return [self._draw_histograms(list(chain.from_iterable(groups)))]

    def _plot_histograms(self, models: PlotModels, layer: str | None = None) -> "Figure":
        return self._draw_histograms(compute_plotted_results(models, self._benchmarks, layer))

    def _draw_histograms(self, results: Sequence[Result]) -> "Figure":
        from striate.benchmarks.tuning.histogram_figure import draw_histograms

        return draw_histograms(results, self._histogram_file)
