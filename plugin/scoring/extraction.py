"""`striate.extract`: the activations of any layers."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from striate.benchmarks.activations.array_formats import WRITERS_BY_SUFFIX
from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.activations.writers import collect_activations, save_activations
from striate.benchmarks.base import REGIONS, Benchmark
from striate.benchmarks.catalogue import find_benchmark, load_experiment
from striate.benchmarks.recordings.images.image_set import DisplayOptions, Images, read_images
from striate.model_zoo.sources import ModelLike
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.images import ImageLoader
from striate.scoring.layer_search import ensure_layer_map, resolve_field_of_view
from striate.scoring.model_handle import ModelHandle
from striate.scoring.model_options import ModelOptions

if TYPE_CHECKING:
    import xarray

    from striate.model_zoo.model import Preprocess


def extract(
    model: ModelLike,
    layer: str | Sequence[str],
    *,
    images: Images | None = None,
    benchmark: str | Benchmark | None = None,
    output: str | Path | None = None,
    overwrite: bool = False,
    degrees: float | None = None,
    pool: str | None = None,
    weights: str | Path | None = None,
    size: int | None = None,
    preprocess: "Preprocess | None" = None,
    field_of_view: float | None = None,
    device: str | None = None,
    **display: object,
) -> "xarray.DataArray | xarray.Dataset | Path":
    """Return or save the activations of some layers, in float32, with the images' names.

    Args:
        model: A MODEL name, a module or a `Model`.
        layer: A layer's name, or a region for its mapped layer, or a list.
        images: A directory, zip or tar, an array, or a list of PIL images.
        benchmark: In place of `images`, a benchmark's stimuli, as it presents them to the model.
        output: A .nc, .h5 or .npy file to stream them to, in constant memory.
        overwrite: Replace an `output` that striate did not write, or that was changed since.
        degrees: The images' width on the screen. By default, each fills the field of view.
        pool: "mean" averages each layer over its positions, and "cls" takes its class token.
        weights: A file with a `state_dict` to load into the model.
        size: Overrides the input's width in pixels.
        preprocess: Overrides the function that converts one RGB PIL image to one input.
        field_of_view: Overrides the width of the model's input in degrees.
        device: cpu, cuda, cuda:N or mps. By default, the best one available.
        **display: `white`, `background`, `exif_rotation` and `image_shape`, as for `recordings`.

    Returns:
        A `DataArray` for one layer, a `Dataset` for a list, or else the path of `output`. The dimensions are
        `image` and the layer's axes, such as `channel`, `y`, `x` and `token`. With several layers, each of the latter
        starts with its layer's name.
    """
    if (images is None) == (benchmark is None):
        raise StriateError(
            f"Pass exactly one of `images` and `benchmark`; got {'neither' if images is None else 'both'}."
        )
    if benchmark is not None and (degrees or display):
        keyword = "degrees" if degrees else next(iter(display))
        raise StriateError(f"`{keyword}` applies only to `images`, and not to the stimuli of a `benchmark`. Omit it.")
    if output is not None and Path(output).suffix.lower() not in WRITERS_BY_SUFFIX:
        raise StriateError(f"`output` must end in one of {', '.join(WRITERS_BY_SUFFIX)}; got {output}.")
    layer_names = [layer] if isinstance(layer, str) else list(layer)
    if not layer_names:
        raise StriateError("`layer` must name at least one layer. `striate layers MODEL` lists them.")
    model_options = ModelOptions(
        weights=weights, size=size, pool=pool, preprocess=preprocess, field_of_view=field_of_view, device=device
    )
    handle = model_options.create_handle(model)
    runner = handle.load_runner()
    layers = {name: runner.get_layer(_resolve_layer_name(handle, name)) for name in layer_names}
    if images is None:
        assert benchmark is not None
        image_names, image_loaders = _load_benchmark_stimuli(handle, benchmark)
    else:
        display_options = DisplayOptions(**display)  # type: ignore[arg-type]
        image_names, image_loaders = _load_user_images(handle, images, degrees, display_options)
    if output is not None:
        path = Path(output).expanduser()
        save_activations(
            runner, layers, image_names, image_loaders, path, overwrite=overwrite, inputs=[images, weights]
        )
        return Path(output)
    dataset = collect_activations(runner, layers, image_names, image_loaders)
    if not isinstance(layer, str):
        return dataset
    return dataset[layer]


def _resolve_layer_name(handle: ModelHandle, name: str) -> str:
    """Return `name`, or the mapped layer if it names a region."""
    is_region = name in REGIONS and name not in handle.load_runner().layers
    return ensure_layer_map(handle, [name]).layers[name] if is_region else name


def _load_benchmark_stimuli(handle: ModelHandle, name: str | Benchmark) -> tuple[list[str], list[ImageLoader]]:
    """Return the names of a benchmark's stimuli, and loaders that render them at the model's field of view."""
    benchmark = find_benchmark(name)
    stimuli = getattr(load_experiment(benchmark), "stimuli", None)
    if not isinstance(stimuli, Stimuli):
        raise StriateError(f"{benchmark.id} has no fixed set of images. Name a neural benchmark, or pass `images`.")
    return stimuli.names, stimuli.render(resolve_field_of_view(handle))


def _load_user_images(
    handle: ModelHandle, images: Images, degrees: float | None, display: DisplayOptions
) -> tuple[list[str], list[ImageLoader]]:
    """Return the names of `images`, and loaders that render them `degrees` wide, or else filling the field of view."""
    image_set = read_images(images, display)
    if degrees is None:
        return image_set.names, image_set.image_loaders
    if not 0 < degrees < float("inf"):
        raise StriateError(f"`degrees` is the images' width on the screen, and must be positive; got {degrees}.")
    stimuli = Stimuli(image_set.names, image_set.image_loaders, degrees)
    return stimuli.names, stimuli.render(resolve_field_of_view(handle))
