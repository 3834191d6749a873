"""Local scores among the imported scores of the leaderboard's models."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from striate.benchmarks.presentation.style import REFERENCE_COLOR, add_legend, create_subplots, get_line_style
from striate.benchmarks.results import Result
from striate.brainscore.imported_scores import list_column_scores

MAX_JITTER = 0.3  # in rows


def plot_leaderboard_ranks(results: Sequence[Result]) -> Figure:
    """Draw a strip plot of the leaderboard's scores, with a row for each benchmark and a marker for each result."""
    benchmarks = list(dict.fromkeys(result.benchmark for result in results))
    model_names = list(dict.fromkeys(result.model for result in results))
    panel_size = (8.5, 0.6 + 0.24 * len(benchmarks))
    figure, (panel,) = create_subplots(1, 1, panel_size, "Local scores among the leaderboard's models")
    generator = np.random.default_rng(0)
    for row, benchmark in enumerate(benchmarks):
        leaderboard_scores = list_column_scores(benchmark)
        jitter = generator.uniform(-MAX_JITTER, MAX_JITTER, len(leaderboard_scores))
        panel.plot(leaderboard_scores, row + jitter, ".", color=REFERENCE_COLOR, markersize=2.5)
    for result in results:
        colour = get_line_style(model_names.index(result.model))["color"]
        panel.plot(result.score, benchmarks.index(result.benchmark), "o", color=colour, markeredgecolor="white")
    panel.set_yticks(range(len(benchmarks)), benchmarks)
    panel.set(xlabel="score", ylim=(len(benchmarks) - 0.4, -0.6))
    leaderboard_handle = Line2D([], [], marker=".", linestyle="", color=REFERENCE_COLOR, label="leaderboard models")
    add_legend(figure, model_names, [leaderboard_handle])
    return figure
