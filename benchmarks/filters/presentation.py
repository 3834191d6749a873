"""The methods text, tables and figures of the filter benchmarks."""

import os
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from typing_extensions import override

from striate.benchmarks.base import PlotModels, Presenter
from striate.benchmarks.filters.details import FilterDetails
from striate.benchmarks.presentation.tables import Table
from striate.benchmarks.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image

MAX_TABLE_GROUPS = 16


def _plot_filters(models: PlotModels, layer: str | None = None, group_size: int | None = None) -> "Figure":
    from striate.benchmarks.filters.weight_figures import draw_filters

    return draw_filters(models.load_runner(), layer, group_size)


def _plot_complex_cells(models: PlotModels, layer: str | None = None, title: str | None = None) -> "Figure":
    from striate.benchmarks.filters.weight_figures import draw_complex_cells

    return draw_complex_cells(models.load_runner(), layer, title)


def _plot_activations(
    models: PlotModels, image: "str | os.PathLike[str] | Image | None" = None, layer: str | None = None
) -> "Figure":
    from striate.benchmarks.filters.activation_figure import draw_activation_maps

    return draw_activation_maps(models.load_runners(), image, layer)


def _plot_null_distributions(
    models: PlotModels, benchmark: str = "filters-orientation", layer: str | None = None, group_size: int | None = None
) -> "Figure":
    from striate.benchmarks.filters.null_figure import draw_null_distributions

    results_by_model = models.compute_results("filters", benchmark, layer, {"group_size": group_size})
    return draw_null_distributions(list(chain.from_iterable(results_by_model)))


class FiltersPresenter(Presenter):
    """The presenter of the `filters` family."""

    heading = "Filter similarity"
    plots = {
        "filters": _plot_filters,
        "triples": _plot_complex_cells,
        "activations": _plot_activations,
        "null": _plot_null_distributions,
    }

    @override
    def get_traits(self, result: Result) -> dict[str, str]:
        group_size = result.provenance["settings"]["group_size"]
        return {"group_size": f"group size {group_size}"} if group_size else {}

    @override
    def describe_protocol(self, result: Result) -> str:
        details = result.get_details(FilterDetails)
        return (
            f"is the mean {details['measure']} similarity of filters within groups of {details['group_size']}, minus "
            f"that between groups, tested against {details['shuffles']:,} permutations of the filters. Its intervals "
            "are a jackknife over the groups."
        )

    @override
    def build_tables(self, result: Result) -> list[Table]:
        details = result.get_details(FilterDetails)
        return [_build_contrast_table(details), _build_group_table(details)]

    @override
    def build_figures(self, groups: Sequence[Sequence[Result]]) -> "list[Figure]":
        from striate.benchmarks.filters.null_figure import draw_null_distributions

        return [draw_null_distributions(group) for group in groups]


def _build_contrast_table(details: FilterDetails) -> Table:
    contrasts_by_suffix = {"": details["measures"], " (at initialization)": details["at_initialization"] or {}}
    rows = []
    for suffix, contrasts in contrasts_by_suffix.items():
        for name, contrast in contrasts.items():
            label = f"same {name.replace('_', ' ')}{suffix}"
            p_value = f"{contrast['p_value']:.2g}"
            rows.append([label, contrast["within"], contrast["between"], contrast["effect_size"], p_value])
    return Table("", ["similarity", "within", "between", "effect size", "p"], rows)


def _build_group_table(details: FilterDetails) -> Table:
    groups = details["groups"]
    rows = [
        [index, group["cell_type"], group["purity"], group["coverage"]]
        for index, group in enumerate(groups[:MAX_TABLE_GROUPS])
    ]
    notes = []
    if len(groups) > MAX_TABLE_GROUPS:
        notes.append(f"The first {MAX_TABLE_GROUPS} of {len(groups)} groups; the JSON output lists all.")
    return Table("", ["group", "most common type", "purity", "orientation coverage"], rows, notes)
