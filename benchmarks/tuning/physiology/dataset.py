"""Conversion of a session's results to an xarray Dataset."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.tuning.physiology.indices import EXPERIMENTS, INDICES, QUANTIZATION_NOTE
from striate.benchmarks.tuning.physiology.session import PhysiologySession
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.progress import log_status

FORMAT_VERSION = 1
RESPONSE_DEFINITION = "activation − blank activation, rectified"
UNITS_OF_MEASUREMENT = {
    **dict.fromkeys(["orientation", "phase", "diameter", "centre_diameter", "bandwidth_by_contrast"], "°"),
    **dict.fromkeys(["receptive_field_x", "receptive_field_y"], "°"),
    "frequency": "cycles/°",
}


class IndexSummary(NamedTuple):
    """An index's median and quartiles over the `unit_count` units for which it is defined, or None without any."""

    median: float | None
    quartiles: list[float] | None
    unit_count: int


def record_tuning_dataset(
    model_name: str,
    source: ResponseSource,
    layer: str,
    experiments: Sequence[str] = EXPERIMENTS,
    units: Sequence[int | str] | None = None,
) -> xr.Dataset:
    """Run `experiments` on `layer`, and return the curves and indices of `units`, or else of all recorded units."""
    session = PhysiologySession(source, layer)
    if session.recorder.is_quantized:
        log_status(QUANTIZATION_NOTE)
    unit_names = session.recorder.unit_names
    selected_indices = list(range(len(unit_names)))
    if units is not None:
        selected_indices = find_unit_indices(unit_names, units)
        session.restrict_units(selected_indices)
    variables = {}
    for experiment in EXPERIMENTS:
        if experiment in experiments:
            for name, (values, dimensions) in session.run_experiment(experiment).items():
                variables[name] = (("unit", *dimensions), values)
    dataset = xr.Dataset(variables, {"unit": session.unit_indices}).reindex(unit=selected_indices)
    dataset["is_responsive"] = ("unit", np.isin(selected_indices, session.unit_indices))
    dataset["blank_activation"] = ("unit", session.blank_activations[selected_indices])
    coordinates = {name: values for name, values in session.coordinates.items() if name in dataset.dims}
    dataset = dataset.assign_coords({"unit": unit_names[selected_indices], **coordinates})
    _describe_variables(dataset)
    return dataset.assign_attrs(
        model=model_name,
        layer=layer,
        field_of_view=source.degrees,
        pixels_per_degree=session.recorder.display.pixels_per_degree,
        stimulus_precision="8-bit" if session.recorder.is_quantized else "floating point",
        response=RESPONSE_DEFINITION,
        format_version=FORMAT_VERSION,
    )


def list_units(units: int | str | Sequence[int | str] | None) -> list[int | str] | None:
    """Return a user's one or several `units` as a list. None is returned unchanged."""
    return None if units is None else np.atleast_1d(np.asarray(units)).tolist()


def find_unit_indices(unit_names: np.ndarray, units: Sequence[int | str]) -> list[int]:
    """Return the index in `unit_names` of each distinct entry of `units`, comparing both as text."""
    indices_by_name = {str(name): index for index, name in enumerate(unit_names)}
    requested_names = list(dict.fromkeys(map(str, units)))
    unknown_names = [name for name in requested_names if name not in indices_by_name]
    if unknown_names or not requested_names:
        raise StriateError(
            f"A unit must be one of the {len(unit_names)} recorded ones, which are named {unit_names[0]} to "
            f"{unit_names[-1]}; got {', '.join(unknown_names) or 'none'}."
        )
    return [indices_by_name[name] for name in requested_names]


def _describe_variables(dataset: xr.Dataset) -> None:
    """Set the `long_name` and `units` attributes, which xarray's plots use as axis labels."""
    for name, variable in dataset.variables.items():
        unit = UNITS_OF_MEASUREMENT.get(str(name))
        if index := INDICES.get(str(name)):
            variable.attrs["long_name"] = index.label
            unit = index.unit
        if unit:
            variable.attrs["units"] = unit


def select_indices(dataset: xr.Dataset) -> xr.Dataset:
    """Return the variables of `dataset` that have one value for each unit."""
    return dataset.drop_dims([dimension for dimension in dataset.dims if dimension != "unit"])


def summarize_indices(dataset: xr.Dataset) -> dict[str, IndexSummary]:
    """Return the summary of each index in `dataset`, except the preferred orientation, which is circular."""
    summaries = {}
    for name in INDICES:
        if name not in dataset or name == "preferred_orientation":
            continue
        values = dataset[name].dropna("unit").values
        summaries[name] = IndexSummary(None, None, 0)
        if len(values):
            summaries[name] = IndexSummary(
                float(np.median(values)), np.percentile(values, [25, 75]).tolist(), len(values)
            )
    return summaries
