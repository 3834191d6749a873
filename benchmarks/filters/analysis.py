"""The public functions that analyse a model's filters: `filters`, `match_filters` and `sharpening`."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.filters.bank import read_bank
from striate.benchmarks.filters.gabor import fit_gabors
from striate.benchmarks.filters.group_similarity import compare_colour_tuning
from striate.benchmarks.filters.selectivity import FilterSelectivity
from striate.benchmarks.filters.sharpening import measure_sharpening
from striate.benchmarks.measurement import convert_to_json
from striate.benchmarks.neural.family import PUBLIC_V4
from striate.benchmarks.recordings.images.image_set import Images, read_images
from striate.model_zoo.sources import ModelLike, resolve_model
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.progress import log_status
from striate.model_zoo.utils.record_list import RecordList
from striate.model_zoo.utils.storage import Json

DEFAULT_IMAGE_COUNT = 300


def filters(model: ModelLike, layer: str | None = None, *, device: str | None = None) -> pd.DataFrame:
    """Measure the selectivity of each filter of the first layer, or of each channel of another layer.

    Args:
        model: A MODEL name, a module or a `Model`.
        layer: The layer to measure. By default, the first layer that has filters.
        device: cpu, cuda, cuda:N or mps. By default, the best one available.

    Returns:
        A row for each filter. docs/filters.md explains the columns.
    """
    selectivity = _measure_selectivity(model, layer, device)
    bank = selectivity.bank
    if bank.orientation_error:
        log_status(bank.orientation_error)
    filter_indices = np.arange(len(bank))
    columns: dict[str, object] = {"layer": bank.layer, "filter": filter_indices}
    if bank.group_size:
        columns["group"] = filter_indices // bank.group_size
    if bank.roles:
        columns["role"] = np.resize(bank.roles, len(bank))
    columns["cell_type"] = selectivity.cell_types
    columns |= selectivity.compute_spatial_properties()
    columns |= selectivity.compute_chromatic_properties()
    columns |= fit_gabors(selectivity)
    return pd.DataFrame(columns)


def match_filters(
    a: ModelLike, b: ModelLike, *, layer_a: str | None = None, layer_b: str | None = None, device: str | None = None
) -> pd.DataFrame:
    """Match the filters of two models one to one, maximizing the total similarity of their tuning.

    Args:
        a: A MODEL name, a module or a `Model`.
        b: The second model.
        layer_a: The layer of `a`. By default, the first layer that has filters.
        layer_b: The layer of `b`, with the same default.
        device: cpu, cuda, cuda:N or mps. By default, the best one available.

    Returns:
        A row for each pair, the most similar first. `attrs` has the mean `similarity` and, as `chance`, the mean
        similarity when `a` is matched to the untrained control of `b`.
    """
    model_b = resolve_model(b)
    selectivity_a = _measure_selectivity(a, layer_a, device)
    selectivity_b = _measure_selectivity(model_b, layer_b, device)
    shape_a = selectivity_a.amplitude.shape[1:]
    shape_b = selectivity_b.amplitude.shape[1:]
    if shape_a != shape_b:
        raise StriateError(
            "`layer_a` and `layer_b` must both be first layers or both be deeper; "
            f"got response shapes {shape_a} and {shape_b}."
        )
    indices_a, indices_b, similarities = _solve_assignment(selectivity_a, selectivity_b)
    control = _measure_selectivity(model_b.untrained(), layer_b, device)
    _, _, chance_similarities = _solve_assignment(selectivity_a, control)
    orientations_a = selectivity_a.compute_spatial_properties()["orientation"][indices_a]
    orientations_b = selectivity_b.compute_spatial_properties()["orientation"][indices_b]
    columns = {
        "filter_a": indices_a,
        "filter_b": indices_b,
        "similarity": similarities,
        "orientation_difference": np.abs((orientations_a - orientations_b + 90) % 180 - 90),
        "cell_type_a": selectivity_a.cell_types[indices_a],
        "cell_type_b": selectivity_b.cell_types[indices_b],
    }
    table = pd.DataFrame(columns).sort_values("similarity", ascending=False, ignore_index=True)
    table.attrs.update(similarity=float(similarities.mean()), chance=float(chance_similarities.mean()))
    return table


def sharpening(model: ModelLike, images: "Images | None" = None, *, device: str | None = None) -> RecordList[Json]:
    """Measure sparseness and redundancy before and after each divisive normalization layer.

    Args:
        model: A MODEL name, a module or a `Model`.
        images: A directory, a zip or an array. By default, 300 natural images.
        device: cpu, cuda, cuda:N or mps. By default, the best one available.

    Returns:
        A list with a dict for each layer and measure. The list has `to_pandas`, and displays as a table.
    """
    runner = ModelRunner(resolve_model(model), device)
    if images is None:
        image_loaders = PUBLIC_V4.load_data().stimuli.image_loaders[:DEFAULT_IMAGE_COUNT]
    else:
        image_loaders = read_images(images).image_loaders
    return RecordList(convert_to_json(measure_sharpening(runner, image_loaders)))


def _measure_selectivity(model: ModelLike, layer: str | None, device: str | None) -> FilterSelectivity:
    runner = ModelRunner(resolve_model(model), device)
    return FilterSelectivity(read_bank(runner, layer))


def _solve_assignment(a: FilterSelectivity, b: FilterSelectivity) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (pairs,) filter indices in `a` and in `b` of the optimal matching, and each pair's similarity."""
    profile_similarity = (a.compute_profiles() @ b.compute_profiles().T).astype(float)
    colour_similarity = np.sqrt(compare_colour_tuning(a, b).clip(0))
    similarity = profile_similarity * colour_similarity
    indices_a, indices_b = linear_sum_assignment(similarity, maximize=True)
    return indices_a, indices_b, similarity[indices_a, indices_b]
