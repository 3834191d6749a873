"""An encoding model's predictions and stored arrays, as xarray objects."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from torch import Tensor

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.response_source import TorchResponseSource
from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.metrics import SPATIAL
from striate.benchmarks.neural.receptive_fields import build_effective_masks
from striate.model_zoo.sources.encoding.network import UNITS_LAYER, EncodingMetadata
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.images import ImageLoader

RESERVED_NAMES = ("image", "unit", "predicted", "observed", "fold", "r", "reliability", "x", "y", "size", "mask")


def _build_unit_coordinates(metadata: EncodingMetadata) -> dict[str, object]:
    coordinates: dict[str, object] = {"unit": metadata.units}
    for name, labels in metadata.unit_labels.items():
        coordinates[f"label_{name}" if name in RESERVED_NAMES else name] = ("unit", labels)
    return coordinates


def _build_attributes(metadata: EncodingMetadata) -> dict[str, object]:
    return {
        "model": metadata.base_name,
        "layer": metadata.layer.name,
        "readout": metadata.readout,
        "benchmark": metadata.benchmark,
        "field_of_view": metadata.field_of_view,
        "format_version": 1,
    }


def predict_responses(runner: ModelRunner, metadata: EncodingMetadata, stimuli: Stimuli) -> xr.DataArray:
    """Return the (image, unit) responses of the encoding model of `runner` to `stimuli`."""
    responses = np.empty((len(stimuli), len(metadata.units)), np.float32)
    row_count = 0

    def append_batch(_layer: str, batch: Tensor) -> None:
        nonlocal row_count
        responses[row_count : row_count + len(batch)] = batch.float().cpu().numpy()
        row_count += len(batch)

    source = TorchResponseSource(runner, metadata.field_of_view)
    source.record(stimuli.render(source.degrees), [UNITS_LAYER], append_batch)
    coordinates = {"image": stimuli.names, **_build_unit_coordinates(metadata)}
    attributes = _build_attributes(metadata) | {"stimulus_degrees": stimuli.degrees}
    return xr.DataArray(responses, coordinates, ("image", "unit"), "predicted", attributes)


def build_held_out_dataset(metadata: EncodingMetadata) -> xr.Dataset:
    """Return `predicted`, `observed` and `fold` (image, unit), and `r` and `reliability` (unit)."""
    variables: dict[str, object] = {name: ("unit", metadata.arrays[name]) for name in ("r", "reliability")}
    variables |= {name: (("image", "unit"), metadata.arrays[name]) for name in ("predicted", "observed", "fold")}
    coordinates = {"image": metadata.held_out_images, **_build_unit_coordinates(metadata)}
    return xr.Dataset(variables, coordinates, _build_attributes(metadata))


def build_receptive_field_dataset(metadata: EncodingMetadata) -> xr.Dataset:
    """Return `x`, `y` and `size` (unit) in degrees, and `mask` (unit, row, column) with the cells' positions."""
    if metadata.readout != SPATIAL:
        raise StriateError(f"Receptive fields require `readout=spatial`; this model has {metadata.readout}.")
    arrays = metadata.arrays
    masks = build_effective_masks(arrays["cell_stds"]).astype(np.float32)
    variables: dict[str, object] = {name: ("unit", arrays[name], {"units": "degrees"}) for name in ("x", "y", "size")}
    variables["mask"] = ("unit", "row", "column"), np.tensordot(arrays["mask_shares"], masks, 1)
    coordinates = _build_unit_coordinates(metadata)
    coordinates |= {"row_y": ("row", arrays["row_y"]), "column_x": ("column", arrays["column_x"])}
    return xr.Dataset(variables, coordinates, _build_attributes(metadata))


def place_images(
    metadata: EncodingMetadata, names: list[str], image_loaders: Sequence[ImageLoader], degrees: float | None = None
) -> Stimuli:
    """Return the images at the position of the fit, and `degrees` wide or else at the width of the fit."""
    if degrees is not None and not 0 < degrees < np.inf:
        raise StriateError(f"`degrees` is the images' width on the screen, and must be positive; got {degrees}.")
    x_offset, y_offset = metadata.stimulus_offset
    return Stimuli(names, list(image_loaders), degrees or metadata.stimulus_degrees, (x_offset, y_offset))
