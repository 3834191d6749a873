"""`Comparison`: the statistics of named conditions, with a paper's table and figure."""

import html
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from striate.reporting.comparison_tables import build_condition_table, build_layer_table, build_pair_table
from striate.reporting.table_formats import render_html_table, render_latex_table
from striate.scoring.condition_statistics import ComparisonData

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_LABEL = "tab:striate-comparison"


class Comparison(ComparisonData):
    """Named conditions on one or more benchmarks, as `compare_conditions` returns them.

    Attributes:
        scores: Each condition's results, by benchmark and then by condition.
        pairs: The difference of every pair of conditions, by benchmark and then by pair.
        notes: Qualifications of the comparison as a whole. Those of single results are in `results`.
    """

    def to_latex(
        self,
        *,
        label: str = DEFAULT_LABEL,
        caption: str | None = None,
        scale: str = "raw",
        names: Mapping[str, str] | None = None,
        differences: bool = True,
    ) -> str:
        """Return a LaTeX table of conditions × benchmarks, with the controls, the ceilings and each pair's difference.

        Args:
            label: The table's LaTeX label.
            caption: Plain text to precede the generated caption.
            scale: "raw", on which the tests are run, or "score", which is normalized by the ceiling.
            names: Display names as plain text, by condition or benchmark.
            differences: Whether to include the differences and their p-values.
        """
        table = build_condition_table(self, scale, names, with_pairs=differences)
        if caption:
            table = replace(table, title=f"{caption} {table.title}")
        return render_latex_table(table, label, key_column_count=2)

    def plot(
        self,
        output: str | Path | None = None,
        *,
        width: str | float | None = None,
        names: Mapping[str, str] | None = None,
        overwrite: bool = False,
    ) -> "Figure":
        """Plot each seed's raw value, each condition's mean and 95% CI, the noise ceiling and the untrained control.

        Args:
            output: A .pdf, .svg or .png file to save the figure to.
            width: "single" (89 mm), "double" (183 mm) or inches. By default, the narrower column that fits.
            names: Display names, by condition or benchmark.
            overwrite: Replace an existing file that striate did not write, or that was modified since.
        """
        from striate.benchmarks.presentation.figure_files import save_figure
        from striate.benchmarks.presentation.style import use_style
        from striate.reporting.figures.conditions import plot_conditions

        with use_style():
            figure = plot_conditions(self, width, names)
        if output is not None:
            save_figure(figure, Path(output), overwrite)
        return figure

    def _repr_html_(self) -> str:
        tables = [table for table in (build_layer_table(self), build_pair_table(self)) if table.rows]
        notes = dict.fromkeys([*self.notes, *(note for result in self.results for note in result.notes)])
        return "".join([*map(render_html_table, tables), *(f"<div>{html.escape(note)}</div>" for note in notes)])
