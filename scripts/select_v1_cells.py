"""Selection of the flagships' V1 cells from random draws, so that their tuning matches the published histograms."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from striate.benchmarks.tuning.distributions import load_published_histograms
from striate.benchmarks.tuning.marques import stimuli
from striate.benchmarks.tuning.marques.family import MARQUES_HISTOGRAM_FILE, PROPERTIES_BY_STUDY
from striate.benchmarks.tuning.marques.studies import STUDIES
from striate.model_zoo.layers.v1_population import (
    CELLS_PER_GROUP,
    FILTER_SIZE_PX,
    STRIDE,
    Population,
    compute_luminance,
)
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.progress import log_status, track_progress

HELD_OUT_STUDY = "schiller1976"
FITTED_PROPERTIES = {
    study: property_names for study, property_names in PROPERTIES_BY_STUDY.items() if study != HELD_OUT_STUDY
}
CANDIDATE_GROUP_COUNT = 3000
SELECTED_GROUP_COUNT = 64
GROUPS_PER_BATCH = 100
MAX_ROUND_COUNT = 30
POSITIONS = ((31, 31), (31, 32), (32, 31))  # the (row, column) of each position within 0.15° of the gratings' centre
# Later layers receive only the frequencies that some filter passes, so the cost penalizes gaps in the frequency plane.
COVERAGE_WEIGHT = 0.15
MAX_FREQUENCY = 0.35  # cycles per pixel
SPECTRUM_SIZE = 32
PREPROCESSING = Preprocessing()


def print_selected_cells() -> None:
    """Select the V1 cells, and print the `cells` setting of the recipe resnet50_cortex."""
    bin_counts, spectra = measure_groups(range(CANDIDATE_GROUP_COUNT))
    print(f"cells = {select_groups(bin_counts, spectra)}")


def _create_population(seeds: Sequence[int]) -> Population:
    return Population(seeds, PREPROCESSING.mean, PREPROCESSING.std)


def _compute_inputs(gratings: list[stimuli.Grating]) -> tuple[Tensor, Tensor]:
    """Return the (gratings, positions, pixels) luminance patches and (gratings, positions, surrounds) contrasts."""
    population = _create_population([0])
    rows, columns = zip(*POSITIONS, strict=True)
    corners = (STRIDE * np.array(POSITIONS) - (FILTER_SIZE_PX - STRIDE) // 2).tolist()
    patches = []
    contrasts = []
    for load_image in track_progress(stimuli.create_stimuli(gratings).render(8), "Gratings"):
        luminance = compute_luminance(population.rescale_and_pad(PREPROCESSING(load_image())[None]))
        patches.append(
            torch.stack([luminance[0, 0, y : y + FILTER_SIZE_PX, x : x + FILTER_SIZE_PX].flatten() for y, x in corners])
        )
        contrasts.append(population.compute_contrasts(functional.pixel_unshuffle(luminance, STRIDE))[0, rows, columns])
    return torch.stack(patches), torch.stack(contrasts)


def measure_groups(seeds: Sequence[int]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Measure the group of cells that each of `seeds` generates.

    Returns:
        The (groups, bins) unit counts of each tuning property, and the (groups, frequencies) power of the filters.
    """
    # Several studies share one list of gratings, so the lists are keyed by identity.
    grating_sets = {id(STUDIES[study].gratings): STUDIES[study].gratings for study in FITTED_PROPERTIES}
    inputs = {key: _compute_inputs(gratings) for key, gratings in grating_sets.items()}
    histograms = load_published_histograms(MARQUES_HISTOGRAM_FILE)
    bin_counts: dict[str, list[np.ndarray]] = {name: [] for names in FITTED_PROPERTIES.values() for name in names}
    spectra = []
    for start in track_progress(range(0, len(seeds), GROUPS_PER_BATCH), "Cells"):
        population = _create_population(seeds[start : start + GROUPS_PER_BATCH])
        baseline_rates = population.constants[2].view(CELLS_PER_GROUP, -1).T.repeat(1, len(POSITIONS)).numpy()
        rates = {}  # (groups, units, gratings) for each set of gratings
        for key, (patches, contrasts) in inputs.items():
            responses = population.compute_rates(patches @ population.filters.flatten(1).T, contrasts)
            rates[key] = responses.view(len(patches), -1, len(baseline_rates)).permute(2, 1, 0).contiguous().numpy()
        for study, property_names in FITTED_PROPERTIES.items():
            for group_rates, group_baseline in zip(rates[id(STUDIES[study].gratings)], baseline_rates, strict=True):
                with np.errstate(invalid="ignore", divide="ignore"):
                    properties = STUDIES[study].compute_properties(group_rates, group_baseline)
                for name in property_names:
                    bin_counts[name].append(histograms[name].count_values(properties[name]))
        filter_pairs = population.filters.view(3, -1, FILTER_SIZE_PX, FILTER_SIZE_PX)[:2]
        spectra.append(torch.fft.rfft2(filter_pairs, (SPECTRUM_SIZE, SPECTRUM_SIZE)).abs().square().mean(0).numpy())
    frequencies = np.hypot(np.fft.fftfreq(SPECTRUM_SIZE)[:, None], np.fft.rfftfreq(SPECTRUM_SIZE))
    power = np.concatenate(spectra)[:, frequencies <= MAX_FREQUENCY]
    return {name: np.array(counts) for name, counts in bin_counts.items()}, power


def _compute_costs(bin_counts: dict[str, np.ndarray], power: np.ndarray) -> np.ndarray:
    """Return each population's cost: its squared Kolmogorov–Smirnov distances, plus a penalty for frequency gaps."""
    costs = COVERAGE_WEIGHT * (0.05 / (0.05 + power)).mean(-1) + 0.01 / (0.3 + power[..., 0])
    for name, counts in bin_counts.items():
        published_totals = np.cumsum(load_published_histograms(MARQUES_HISTOGRAM_FILE)[name].counts)
        totals = counts[..., :-1].cumsum(-1)
        distances = np.abs(totals / totals[..., -1:].clip(1) - published_totals / published_totals[-1]).max(-1)
        costs = costs + distances**2
    return costs


def select_groups(bin_counts: dict[str, np.ndarray], spectra: np.ndarray) -> list[int]:
    """Return the indices of the selected groups, by replacing each in turn with the best other until none changes."""
    selection = list(range(SELECTED_GROUP_COUNT))
    for _ in range(MAX_ROUND_COUNT):
        previous_selection = list(selection)
        for index in range(SELECTED_GROUP_COUNT):
            fixed_groups = selection[:index] + selection[index + 1 :]
            total_counts = {name: counts + counts[fixed_groups].sum(0) for name, counts in bin_counts.items()}
            costs = _compute_costs(total_counts, spectra + spectra[fixed_groups].sum(0))
            costs[fixed_groups] = np.inf
            selection[index] = int(costs.argmin())
        log_status(f"Cost: {costs.min():.4f}")
        if selection == previous_selection:
            break
    return sorted(selection)
