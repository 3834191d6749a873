"""Saving figures as PNG, SVG or PDF files."""

import io
from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from striate.benchmarks.presentation.style import use_style
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.overwrite_guard import OutputFile, reserve_output

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
MIN_DPI = 150


def reserve_figure_output(path: Path, inputs: Iterable[object] = (), overwrite: bool = False) -> OutputFile:
    """Check that a figure can be saved to `path` without losing data, and return the destination."""
    if path.suffix.lower() not in FIGURE_SUFFIXES:
        raise StriateError(f"A figure's file name must end in one of {', '.join(FIGURE_SUFFIXES)}; got {path}.")
    return reserve_output(path, "figure", overwrite=overwrite, inputs=inputs)


def save_figure(figure: Figure, path: Path, overwrite: bool = False) -> None:
    """Save `figure` in the format that the suffix of `path` names."""
    output = reserve_figure_output(path, overwrite=overwrite)
    buffer = io.BytesIO()  # Matplotlib's file writers do not report a full disk
    with use_style():
        figure.savefig(buffer, format=path.suffix.lower()[1:], dpi=max(MIN_DPI, figure.dpi))
    output.write_bytes(buffer.getbuffer())
