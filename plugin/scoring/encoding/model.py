"""`EncodingModel`, and the functions that load one and predict with it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
import xarray as xr
from torch import nn

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.neural.encoding_outputs import (
    build_held_out_dataset,
    build_receptive_field_dataset,
    place_images,
    predict_responses,
)
from striate.benchmarks.presentation.unit_tables import save_dataset, write_csv
from striate.benchmarks.recordings.images.image_set import DisplayOptions, Images, read_images
from striate.model_zoo.sources import ModelLike
from striate.model_zoo.sources.encoding import SUFFIX, split_encoding_name
from striate.model_zoo.sources.encoding.network import EncodingNetwork
from striate.model_zoo.sources.encoding.storage import read_encoding_file, write_encoding_file
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.overwrite_guard import OutputFile, reserve_output

TABLE_SUFFIXES = (".csv", ".nc")


class EncodingModel(EncodingNetwork):
    """A fitted map from images to the responses of recorded units. `fit_encoding_model` returns one.

    It is a MODEL whose layer `units` has one output for each unit. It is also a differentiable `torch.nn.Module` from
    a batch of what `preprocess` returns to an array of shape (batch, units).

    Args:
        base: The base network. It is frozen, and stays in evaluation mode.
        preprocess: The base network's function from one RGB PIL image to one input.
        readouts: The readout of each session.
        metadata: The layer, the units and the display geometry.
    """

    def __repr__(self) -> str:
        metadata = self.metadata
        return (
            f"<EncodingModel of {len(metadata.units)} units of {metadata.benchmark}: "
            f"{metadata.readout} readout of {metadata.base_name} ({metadata.layer.name})>"
        )

    @property
    def held_out(self) -> xr.Dataset:
        """The K-fold `predicted` and `observed` responses and their `fold`, and each unit's `r` and `reliability`."""
        return build_held_out_dataset(self.metadata)

    @property
    def receptive_fields(self) -> xr.Dataset:
        """Each unit's `mask` under the spatial readout, with its centre `x` and `y` and its `size`, in degrees."""
        return build_receptive_field_dataset(self.metadata)

    def predict(
        self, images: Images, *, degrees: float | None = None, device: str | None = None, **display: object
    ) -> xr.DataArray:
        """Predict the responses to images that are displayed as the training images were.

        Args:
            images: A directory, zip or tar, an array, or a list of PIL images.
            degrees: The images' width on the screen, instead of that of the training images.
            device: cpu, cuda, cuda:N or mps. By default, the fastest available.
            **display: `white`, `background`, `exif_rotation` and `image_shape`, as for `recordings`.

        Returns:
            An array with the dimensions (image, unit), in the units of the recorded responses.
        """
        image_set = read_images(images, DisplayOptions(**display))  # type: ignore[arg-type]
        stimuli = place_images(self.metadata, image_set.names, image_set.image_loaders, degrees)
        return predict_responses(ModelRunner(self.to_model(), device), self.metadata, stimuli)

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the readout, the display geometry and the held-out predictions, without the base model's weights.

        Args:
            path: A .safetensors file.
            overwrite: Replace a file that striate did not write, or that was modified since.
        """
        write_encoding_file(self, reserve_model_output(path, overwrite))


def reserve_model_output(path: str | Path, overwrite: bool, inputs: Iterable[object] = ()) -> OutputFile:
    """Check that an encoding model can be saved to `path` without losing data, and return the destination."""
    if Path(path).suffix.lower() != SUFFIX:
        raise StriateError(f"An encoding model's file name must end in {SUFFIX}; got {path}.")
    return reserve_output(path, "model of units", overwrite=overwrite, inputs=inputs)


def reserve_table_output(
    keyword: str, path: str | Path | None, kind: str, overwrite: bool, inputs: Sequence[object]
) -> OutputFile | None:
    """Return the checked destination of the table that the option `keyword` names, or None without one."""
    if path is None:
        return None
    if Path(path).suffix.lower() not in TABLE_SUFFIXES:
        raise StriateError(f"`{keyword}` must end in {' or '.join(TABLE_SUFFIXES)}; got {path}.")
    return reserve_output(path, kind, overwrite=overwrite, inputs=inputs)


def load_encoding_model(path: str | Path, model: "ModelLike | None" = None) -> EncodingModel:
    """Load a saved encoding model, and check that its base model is the one that it was fitted to.

    Args:
        path: The file that `EncodingModel.save` or `striate fit` wrote.
        model: The base model. It is required if that was a module in memory or a file.py:function, because loading
            runs no code that only the file names.
    """
    file_path = Path(path).expanduser()
    if model is None and (encoding_name := split_encoding_name(str(path))):
        file_path, model = encoding_name
    if not file_path.is_file():
        raise StriateError(f"{path} does not exist. `path` must be a file that `striate fit` wrote.")
    base, readouts, metadata = read_encoding_file(file_path, model)
    return EncodingModel(base.module, base.preprocess, readouts, metadata)


def predict(
    encoder: str | Path | EncodingModel,
    images: Images,
    *,
    model: "ModelLike | None" = None,
    output: str | Path | None = None,
    overwrite: bool = False,
    degrees: float | None = None,
    device: str | None = None,
    **display: object,
) -> xr.DataArray:
    """Return an encoding model's (image, unit) predictions, and optionally save them.

    Args:
        encoder: An `EncodingModel`, or its file.
        images: A directory, zip or tar, an array, or a list of PIL images.
        model: The base model, as for `load_encoding_model`.
        output: A .nc file, or a .csv file with a row for each image and a column for each unit.
        overwrite: Replace an `output` that striate did not write, or that was modified since.
        degrees: The images' width on the screen, instead of that of the training images.
        device: cpu, cuda, cuda:N or mps. By default, the fastest available.
        **display: `white`, `background`, `exif_rotation` and `image_shape`, as for `recordings`.
    """
    output_file = reserve_table_output("output", output, "table of responses", overwrite, [encoder, images])
    if not isinstance(encoder, nn.Module):
        encoder = load_encoding_model(encoder, model)
    responses = encoder.predict(images, degrees=degrees, device=device, **display)
    if output_file and output_file.path.suffix.lower() == ".csv":
        table = pd.DataFrame(responses.values, responses.get_index("image"), responses.get_index("unit"))
        write_csv(table.reset_index(), output_file)
    elif output_file:
        save_dataset(responses.to_dataset().assign_attrs(responses.attrs), output_file)
    return responses
