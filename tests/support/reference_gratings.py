"""Brain-Score's own `Marques2020` benchmarks, with substitutes for its private data files."""

import importlib
import sys
import warnings
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

from striate.benchmarks.tuning.distributions import load_published_histograms
from striate.benchmarks.tuning.marques import stimuli
from striate.benchmarks.tuning.marques.family import MARQUES_HISTOGRAM_FILE
from tests.support.environment import brainscore

PARAMETER_NAMES = ("position_y", "position_x", "contrast", "radius", "spatial_frequency", "orientation", "phase")
BLANK_SET = "Marques2020_blank"
RECEPTIVE_FIELD_SET = "Marques2020_receptive_field"
# striate's gratings, by the name of Brain-Score's stimulus set.
GRATING_SETS = {
    RECEPTIVE_FIELD_SET: stimuli.RECEPTIVE_FIELD_GRATINGS,
    "Marques2020_orientation": stimuli.ORIENTATION_GRATINGS,
    "Marques2020_spatial_frequency": stimuli.FREQUENCY_GRATINGS,
    "Marques2020_size": stimuli.SIZE_GRATINGS,
}
# The prefix of Brain-Score's module and the name of its stimulus set, by study.
REFERENCE_NAMES = {
    "ringach2002": ("ringach2002", "Marques2020_orientation"),
    "devalois1982a": ("devalois1982a", "Marques2020_orientation"),
    "devalois1982b": ("devalois1982b", "Marques2020_spatial_frequency"),
    "schiller1976": ("schiller1976", "Marques2020_spatial_frequency"),
    "cavanaugh2002": ("cavanaugh2002a", "Marques2020_size"),
}


@cache
def _import_packaging_script(module_name):
    """Import one of the scripts that generated Brain-Score's stimuli, without its upload code."""
    directory = Path(brainscore.__file__).parent / "data/marques2020/data_packaging"
    with (
        mock.patch.object(sys, "path", [str(directory), *sys.path]),
        mock.patch.dict(sys.modules, {"brainscore_core.supported_data_standards.brainio.packaging": mock.Mock()}),
        warnings.catch_warnings(action="ignore"),
    ):
        return importlib.import_module(module_name)


def load_parameters():
    """Return Brain-Score's (gratings, parameters) array for each stimulus set, with columns `PARAMETER_NAMES`."""
    arrays = {BLANK_SET: np.zeros((1, len(PARAMETER_NAMES)))}
    arrays |= _import_packaging_script("marques_gen_stim").GRAT_PARAMS
    arrays[RECEPTIVE_FIELD_SET] = np.unique(arrays[RECEPTIVE_FIELD_SET], axis=0)  # its benchmark requires this order
    return arrays


def render_grating(parameter_row):
    """Return the (672, 672) grating that Brain-Score's code renders for one row of parameters."""
    y, x, contrast, radius, frequency, orientation, phase = parameter_row
    grating = _import_packaging_script("marques_stim_common").Grating(
        orientation, phase, frequency, [672, 672], width=12, contrast=contrast, pos=[y, x], rad=radius
    )
    grating.update_stimulus()
    return grating.stimulus


def create_stimulus_set(identifier, parameter_rows):
    """Return a Brain-Score `StimulusSet` with the metadata in `parameter_rows`, and no image files."""
    stimulus_ids = [f"{index:05}" for index in range(len(parameter_rows))]
    columns = dict(zip(PARAMETER_NAMES, parameter_rows.T, strict=True))
    reference_set = brainscore.StimulusSet({"stimulus_id": stimulus_ids, "degrees": 12, **columns})
    reference_set.identifier = identifier
    return reference_set


def expand_histogram(histogram):
    """Return a value for each cell of `histogram`: the centre of its bin, or NaN if it is undefined."""
    bin_centres = np.convolve(histogram.edges, [0.5, 0.5], "valid")
    return np.repeat([*bin_centres, np.nan], [*histogram.counts, histogram.undefined])


def create_property_assembly(values, property_name, bin_edges):
    """Return Brain-Score's assembly of the (cells,) `values` of one V1 property."""
    from brainscore_core.supported_data_standards.brainio.assemblies import PropertyAssembly

    coords = {
        "neuroid_id": ("neuroid", range(len(values))),
        "region": ("neuroid", ["V1"] * len(values)),
        "neuronal_property": [property_name],
    }
    assembly = PropertyAssembly(values[:, None], coords=coords, dims=["neuroid", "neuronal_property"])
    assembly.attrs = {f"{property_name}_bins": np.array(bin_edges)}
    return assembly


def _create_macaque_assembly(benchmark, property_name):
    """Return a substitute for the recordings of `benchmark` that has its published histogram."""
    histogram = load_published_histograms(MARQUES_HISTOGRAM_FILE)[benchmark.settings["name"]]
    _, set_name = REFERENCE_NAMES[benchmark.settings["study"]]
    assembly = create_property_assembly(expand_histogram(histogram), property_name, histogram.edges)
    assembly.attrs.update(number_of_trials=20, stimulus_set=create_stimulus_set(set_name, load_parameters()[set_name]))
    return assembly


def load_reference_benchmark(benchmark):
    """Return Brain-Score's own implementation of `benchmark`, with the substitute recordings."""
    module_prefix, _ = REFERENCE_NAMES[benchmark.settings["study"]]
    module = importlib.import_module(f"brainscore_vision.benchmarks.marques2020.benchmarks.{module_prefix}_benchmark")
    with mock.patch.object(module, "load_dataset", lambda _: _create_macaque_assembly(benchmark, "")):
        reference = brainscore.load_benchmark(benchmark.id)
    reference._assembly = _create_macaque_assembly(benchmark, reference._similarity_metric.property_name)
    return reference
