"""The names, labels and experiments of the per-unit indices. Importing this module loads no torch."""

from typing import NamedTuple

EXPERIMENTS = ("gratings", "size", "contrast", "plaid", "bandwidth", "surround")
QUANTIZATION_NOTE = "The model accepts only 8-bit images, in which a contrast of 1% is about one grey level."


class TuningIndex(NamedTuple):
    """The experiment that yields an index, its display label, and its unit of measurement."""

    experiment: str
    label: str
    unit: str = ""


INDICES = {
    "circular_variance": TuningIndex("gratings", "circular variance"),
    "orientation_bandwidth": TuningIndex("gratings", "orientation half-width", "°"),
    "orthogonal_preferred_ratio": TuningIndex("gratings", "orthogonal / preferred response"),
    "preferred_orientation": TuningIndex("gratings", "preferred orientation", "°"),
    "modulation_ratio": TuningIndex("gratings", "F1/F0"),
    "second_harmonic_ratio": TuningIndex("gratings", "F2/F0"),
    "peak_spatial_frequency": TuningIndex("gratings", "peak spatial frequency", "cycles/°"),
    "spatial_frequency_bandwidth": TuningIndex("gratings", "lower / upper cutoff frequency", "%"),
    "surround_suppression_index": TuningIndex("size", "surround suppression index"),
    "grating_summation_field": TuningIndex("size", "grating summation field", "°"),
    "surround_diameter": TuningIndex("size", "surround diameter", "°"),
    "c50": TuningIndex("contrast", "c50"),
    "exponent": TuningIndex("contrast", "Naka–Rushton exponent"),
    "fit_quality": TuningIndex("contrast", "R² of the Naka–Rushton fit"),
    "saturation_index": TuningIndex("contrast", "saturation index"),
    "cross_orientation_index": TuningIndex("plaid", "cross-orientation index"),
    "c50_shift": TuningIndex("plaid", "shift of c50 by the mask", "octaves"),
    "bandwidth_change": TuningIndex("bandwidth", "half-width, 100% − 25% contrast", "°"),
    "parallel_suppression": TuningIndex("surround", "parallel surround suppression"),
    "orthogonal_suppression": TuningIndex("surround", "orthogonal surround suppression"),
    "surround_selectivity": TuningIndex("surround", "parallel − orthogonal suppression"),
}
