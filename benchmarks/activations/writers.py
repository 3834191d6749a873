"""Extraction of layers' activations, into an xarray dataset or a file."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from striate.benchmarks.activations.array_formats import ArraySpec, WriteRows, open_writer
from striate.benchmarks.activations.dimension_names import name_dimensions
from striate.benchmarks.activations.hooks import Layer
from striate.benchmarks.activations.host_copies import HostCopyQueue
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.images import ImageLoader
from striate.model_zoo.utils.overwrite_guard import reserve_output

if TYPE_CHECKING:
    import xarray

LayersByName = Mapping[str, Layer]  # by the names that the user gave them


def collect_activations(
    runner: ModelRunner, layers: LayersByName, image_names: Sequence[str], image_loaders: Sequence[ImageLoader]
) -> "xarray.Dataset":
    """Return a float32 variable of (image, …) for each of `layers`."""
    import xarray

    spec = _build_spec(runner, layers, image_names)
    arrays = {name: torch.empty(shape) for name, shape in spec.shapes.items()}

    def write_rows(name: str, rows: slice, activations: Tensor) -> None:
        arrays[name][rows] = activations

    _record_layers(runner, layers, image_loaders, write_rows)
    variables = {name: (spec.dimensions[name], array.numpy()) for name, array in arrays.items()}
    return xarray.Dataset(variables, coords={"image": list(image_names)}, attrs=spec.attributes)


def save_activations(
    runner: ModelRunner,
    layers: LayersByName,
    image_names: Sequence[str],
    image_loaders: Sequence[ImageLoader],
    path: Path,
    *,
    overwrite: bool = False,
    inputs: Sequence[object] = (),
) -> None:
    """Stream the activations to `path`, batch by batch. After any failure, nothing has been created or replaced.

    A .npy file holds one array, so the names of the images and dimensions go into NAME.images.json beside it.

    Args:
        runner: The model to run.
        layers: The layers to save.
        image_names: The name of each image.
        image_loaders: The images, each filling the field of view.
        path: A .nc, .h5 or .npy file.
        overwrite: Replace an existing file, whatever it holds.
        inputs: The command's arguments, among which are the input files that must not be replaced.
    """
    is_npy = path.suffix.lower() == ".npy"
    if is_npy and len(layers) > 1:
        raise StriateError(f"A .npy file holds one layer; got {len(layers)}. Save several as .nc or .h5.")
    output = reserve_output(path, "file of activations", overwrite=overwrite, inputs=inputs)
    spec = _build_spec(runner, layers, image_names)
    with _remove_new_directories_on_error(path), contextlib.ExitStack() as stack:
        if is_npy:
            names_path = path.with_suffix(".images.json")
            names_output = reserve_output(names_path, "list of image names", overwrite=overwrite, inputs=inputs)
            (dimensions,) = spec.dimensions.values()
            content = json.dumps({**spec.attributes, "dimensions": dimensions, "images": list(image_names)}, indent=1)
            stack.enter_context(names_output.write()).write_text(content, encoding="utf-8")
        temporary_path = stack.enter_context(output.write())
        write_rows = stack.enter_context(open_writer(temporary_path, spec, destination=path))
        _record_layers(runner, layers, image_loaders, write_rows)


@contextlib.contextmanager
def _remove_new_directories_on_error(path: Path) -> Iterator[None]:
    """If the block fails, remove the parent directories of `path` that it created."""
    new_directories = [directory for directory in path.parents if not directory.exists()]
    try:
        yield
    except BaseException:
        with contextlib.suppress(OSError):  # another process has put a file there
            for directory in new_directories:
                directory.rmdir()
        raise


def _build_spec(runner: ModelRunner, layers: LayersByName, image_names: Sequence[str]) -> ArraySpec:
    attributes = {
        "source": "Activations from striate",
        "model": runner.model.name,
        "weights_sha256": runner.model.weights_hash,
        "layers": ", ".join(layer.name for layer in layers.values()),
    }
    shapes = {name: (len(image_names), *layer.shape) for name, layer in layers.items()}
    return ArraySpec(shapes, name_dimensions(runner, layers), image_names, attributes)


def _record_layers(
    runner: ModelRunner, layers: LayersByName, image_loaders: Sequence[ImageLoader], write_rows: WriteRows
) -> None:
    """Run the model on all images, and pass each batch of each of `layers` to `write_rows`, on the host."""
    written_counts: Counter[str] = Counter()
    host_copies = HostCopyQueue()

    def write_batch(layer_name: str, activations: Tensor) -> None:
        rows = slice(written_counts[layer_name], written_counts[layer_name] + len(activations))
        written_counts[layer_name] = rows.stop
        for name, layer in layers.items():  # two regions may share a layer
            if layer.name == layer_name:
                write_rows(name, rows, activations)

    def submit_batch(layer_name: str, activations: Tensor) -> None:
        host_copies.submit(activations, partial(write_batch, layer_name))

    distinct_layers = {layer.name: layer for layer in layers.values()}
    runner.record_images(image_loaders, list(distinct_layers.values()), submit_batch)
    host_copies.flush()
