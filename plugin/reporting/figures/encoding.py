"""The figures of an encoding model, as kinds of `striate.plot`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from striate.benchmarks.base import PlotModels
from striate.benchmarks.presentation.style import COLORS, REFERENCE_COLOR, create_subplots
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error

if TYPE_CHECKING:
    from striate.benchmarks.activations.model_runner import ModelRunner
    from striate.benchmarks.recordings.images.image_set import Images
    from striate.model_zoo.sources.encoding.network import EncodingMetadata

Units: TypeAlias = str | int | Sequence[str | int] | None

DEFAULT_UNIT_COUNT = 8
MAX_UNIT_COUNT = 64
MAX_CIRCLE_COUNT = 200
EXTREME_IMAGE_COUNT = 5
MAX_COLUMNS = 4
MAX_NAME_LENGTH = 22  # the characters that fit under an image


def _load_encoder(models: PlotModels) -> "tuple[ModelRunner, EncodingMetadata]":
    from striate.model_zoo.sources.encoding.network import EncodingNetwork

    runner = models.load_runner()
    if not isinstance(runner.model.module, EncodingNetwork):
        raise StriateError(f"This figure requires an encoding model; got {runner.model.name}. `striate fit` makes one.")
    return runner, runner.model.module.metadata


def _select_units(metadata: "EncodingMetadata", unit: Units, default_count: int = DEFAULT_UNIT_COUNT) -> list[int]:
    """Return the indices of the units that `unit` names, or else of those with the highest held-out r."""
    if unit is None:
        return np.argsort(-metadata.arrays["r"], kind="stable")[:default_count].tolist()
    names = [str(unit)] if isinstance(unit, str | int | np.integer) else [str(name) for name in unit]
    if not 1 <= len(names) <= MAX_UNIT_COUNT:
        raise StriateError(f"`unit` must name from 1 to {MAX_UNIT_COUNT} units; got {len(names)}.")
    for name in names:
        if name not in metadata.units:
            raise make_unknown_name_error("unit", name, metadata.units, f"The first unit is {metadata.units[0]}.")
    return [metadata.units.index(name) for name in names]


def _format_title(subject: str, metadata: "EncodingMetadata", has_default_units: bool = False) -> str:
    selection = ", for the best-predicted units" if has_default_units else ""
    data_name = metadata.benchmark.removesuffix("-pls")  # the fit uses the benchmark's data, and not its metric
    source = f"{metadata.base_name}, {metadata.layer.name}, {metadata.readout} readout, fitted to {data_name}"
    return f"{subject}{selection}\n{source}"


def _format_unit(metadata: "EncodingMetadata", index: int) -> str:
    return f"Unit {metadata.units[index]}, r = {metadata.arrays['r'][index]:.2f}"


def _plot_predictions(models: PlotModels, unit: Units = None) -> Figure:
    """Plot each unit's held-out predictions against its observed responses."""
    _, metadata = _load_encoder(models)
    indices = _select_units(metadata, unit)
    title = _format_title("Held-out predictions", metadata, unit is None)
    figure, panels = create_subplots(len(indices), MAX_COLUMNS, (2.2, 2.2), title)
    for axes, index in zip(panels, indices, strict=True):
        observed = metadata.arrays["observed"][:, index]
        axes.scatter(observed, metadata.arrays["predicted"][:, index], 6, COLORS[0], alpha=0.4, linewidths=0)
        limits = np.nanmin(observed), np.nanmax(observed)
        axes.plot(limits, limits, color=REFERENCE_COLOR, zorder=0)
        axes.set(title=_format_unit(metadata, index), xlabel="Observed", ylabel="Predicted")
    return figure


def _plot_reliability(models: PlotModels) -> Figure:
    """Plot each unit's held-out r against its reliability, whose square root is the expected r of a perfect model."""
    _, metadata = _load_encoder(models)
    reliabilities = metadata.arrays["reliability"]
    if np.isnan(reliabilities).all():
        raise StriateError(f"Reliability requires repeated trials; {metadata.benchmark} has none. Plot predictions.")
    figure, (axes,) = create_subplots(1, 1, (6.0, 4.0), _format_title("Prediction and reliability", metadata))
    curve = np.linspace(0, 1, 200)
    axes.plot(curve, np.sqrt(curve), color=REFERENCE_COLOR, label="Noise ceiling, √reliability")
    axes.scatter(reliabilities, metadata.arrays["r"], 14, COLORS[0], alpha=0.7, linewidths=0, label="Unit")
    axes.set(xlabel="Reliability of the mean response", ylabel="Held-out Pearson r")
    axes.legend(loc="upper left")
    return figure


def _plot_receptive_fields(models: PlotModels, unit: Units = None) -> Figure:
    """Plot the centres and sizes of all units' masks, and the masks of some units."""
    from striate.benchmarks.neural.encoding_outputs import build_receptive_field_dataset

    _, metadata = _load_encoder(models)
    fields = build_receptive_field_dataset(metadata)
    indices = _select_units(metadata, unit, DEFAULT_UNIT_COUNT - 1)
    title = _format_title("Receptive fields as readout masks", metadata, unit is None)
    figure, (overview, *panels) = create_subplots(1 + len(indices), MAX_COLUMNS, (2.3, 2.5), title)
    x, y, size = (fields[name].values for name in ("x", "y", "size"))
    overview.scatter(x, y, 6, COLORS[0], linewidths=0)
    if len(x) <= MAX_CIRCLE_COUNT:
        for index in range(len(x)):
            overview.add_patch(Circle((x[index], y[index]), size[index], fill=False, color=COLORS[0], alpha=0.12))
    _set_screen_axes(
        overview, metadata, "All units: centre and SD" if len(x) <= MAX_CIRCLE_COUNT else "All units: centre"
    )
    for axes, index in zip(panels, indices, strict=True):
        mask = fields["mask"].values[index]
        axes.pcolormesh(fields["column_x"], fields["row_y"], mask, shading="nearest", cmap="Blues", vmin=0)
        axes.plot(x[index], y[index], "+", color=COLORS[1])
        _set_screen_axes(axes, metadata, _format_unit(metadata, index))
    return figure


def _get_stimulus_limits(metadata: "EncodingMetadata") -> tuple[tuple[float, float], tuple[float, float]]:
    """Return the x and the y limits of the stimuli, in degrees."""
    x_offset, y_offset = metadata.stimulus_offset
    half_width = metadata.stimulus_degrees / 2
    half_height = metadata.stimulus_height / 2
    return (x_offset - half_width, x_offset + half_width), (y_offset - half_height, y_offset + half_height)


def _set_screen_axes(axes: Axes, metadata: "EncodingMetadata", title: str) -> None:
    """Limit `axes` to the model's input, and outline the stimuli."""
    (left, right), (bottom, top) = _get_stimulus_limits(metadata)
    axes.add_patch(Rectangle((left, bottom), right - left, top - bottom, fill=False, color=REFERENCE_COLOR))
    extent = metadata.input_extent
    axes.set(title=title, xlim=extent[:2], ylim=extent[2:], xlabel="x (°)", ylabel="y (°)", aspect="equal")


def _plot_exciting_images(
    models: PlotModels,
    images: "Images | None" = None,
    unit: Units = None,
    degrees: float | None = None,
    white: float | None = None,
    background: object = None,
    exif_rotation: object = None,
    image_shape: object = None,
) -> Figure:
    """Plot the images with the highest and the lowest predicted responses, in a row for each unit."""
    from striate.benchmarks.neural.encoding_outputs import place_images, predict_responses
    from striate.benchmarks.recordings.images.image_set import DisplayOptions, read_images

    if images is None:
        raise StriateError("`plot exciting-images` requires `images`, the set of images to rank.")
    runner, metadata = _load_encoder(models)
    indices = _select_units(metadata, unit, DEFAULT_UNIT_COUNT // 2)
    display = {"white": white, "background": background, "exif_rotation": exif_rotation, "image_shape": image_shape}
    display = {name: value for name, value in display.items() if value is not None}
    image_set = read_images(images, DisplayOptions(**display))  # type: ignore[arg-type]
    stimuli = place_images(metadata, image_set.names, image_set.image_loaders, degrees)
    if len(stimuli) < 2:
        raise StriateError(f"`images` must hold at least 2 images to rank; got {len(stimuli)}.")
    responses = predict_responses(runner, metadata, stimuli).values
    extreme_count = min(EXTREME_IMAGE_COUNT, len(stimuli) // 2)
    column_count = 2 * extreme_count
    subject = f"The most (left) and least (right) exciting of {len(stimuli):,} images, with the predicted response"
    title = _format_title(subject, metadata, unit is None)
    figure, panels = create_subplots(len(indices) * column_count, column_count, (1.1, 1.35), title)
    for row, index in enumerate(indices):
        ranking = np.argsort(-responses[:, index], kind="stable")
        for column, image_index in enumerate([*ranking[:extreme_count], *ranking[-extreme_count:]]):
            axes = panels[row * column_count + column]
            axes.imshow(stimuli.image_loaders[image_index]().convert("RGB"))
            axes.set_title(f"{responses[image_index, index]:.3g}", color=COLORS[int(column < extreme_count)])
            axes.set(xticks=[], yticks=[], frame_on=False)
            axes.set_xlabel(_shorten_image_name(stimuli.names[image_index]), fontsize=6)
        panels[row * column_count].set_ylabel(f"Unit {metadata.units[index]}")
    return figure


def _shorten_image_name(name: str) -> str:
    """Return `name`, or an ellipsis and its end if it has more than `MAX_NAME_LENGTH` characters."""
    return name if len(name) <= MAX_NAME_LENGTH else f"…{name[1 - MAX_NAME_LENGTH :]}"


def _plot_synthesis(models: PlotModels, unit: Units = None) -> Figure:
    """Plot a synthesized most exciting image of each unit."""
    from striate.benchmarks.neural.synthesis import synthesize_images

    runner, metadata = _load_encoder(models)
    indices = _select_units(metadata, unit, DEFAULT_UNIT_COUNT // 2)
    images, responses = synthesize_images(runner, metadata, indices)
    title = _format_title("Synthesized most exciting images", metadata, unit is None)
    figure, panels = create_subplots(len(indices), MAX_COLUMNS, (2.5, 2.7), title)
    (left, right), (bottom, top) = _get_stimulus_limits(metadata)
    input_left, input_right, input_bottom, input_top = metadata.input_extent
    x_limits = max(left, input_left), min(right, input_right)
    y_limits = max(bottom, input_bottom), min(top, input_top)
    for axes, index, image, response in zip(panels, indices, images, responses, strict=True):
        rgb_image = np.broadcast_to(image, (*image.shape[:2], 3)).clip(0, 1)
        axes.imshow(rgb_image, extent=(input_left, input_right, input_bottom, input_top))
        maximum = np.nanmax(metadata.arrays["observed"][:, index])
        panel_title = f"{_format_unit(metadata, index)}\nPredicted {response:.3g}, observed ≤ {maximum:.3g}"
        axes.set(title=panel_title, xlim=x_limits, ylim=y_limits, xlabel="x (°)", ylabel="y (°)")
    return figure


ENCODING_PLOTS: dict[str, Callable[..., Figure]] = {
    "predictions": _plot_predictions,
    "reliability": _plot_reliability,
    "receptive-fields": _plot_receptive_fields,
    "exciting-images": _plot_exciting_images,
    "synthesis": _plot_synthesis,
}
