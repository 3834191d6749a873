"""The experiment of `filters-orientation` and `filters-color`."""

import numpy as np

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.response_source import ResponseSource, require_runner
from striate.benchmarks.base import WithoutCeiling
from striate.benchmarks.filters.bank import FilterBank, read_bank
from striate.benchmarks.filters.details import ContrastSummary, FilterDetails
from striate.benchmarks.filters.group_similarity import (
    PERMUTATION_COUNT,
    SIMILARITY_MEASURES,
    GroupContrast,
    compute_group_contrast,
    resolve_group_size,
    summarize_groups,
)
from striate.benchmarks.filters.selectivity import CELL_TYPES, FilterSelectivity
from striate.benchmarks.measurement import Measurement, Note
from striate.model_zoo.utils.errors import IncompatibleModelError

# The measures that a result reports, by the one that it scores.
REPORTED_MEASURES = {"orientation": ("orientation", "kind", "cell_type"), "colour": ("colour", "cell_type")}
NULL_BIN_COUNT = 40


class GroupSimilarityExperiment(WithoutCeiling):
    """The similarity of filters within groups, minus that between groups.

    Args:
        measure_name: "orientation" or "colour".
        group_size: The user's `group_size`, which overrides the model's.
    """

    def __init__(self, measure_name: str, group_size: int | None) -> None:
        self.measure_name = measure_name
        self.group_size = group_size

    def measure(self, source: ResponseSource, layer: str | None) -> Measurement:
        """Return the contrast for `layer`, and in the details that for the initial weights, if those are known."""
        runner = require_runner(source, "Filter similarity")
        bank = read_bank(runner, layer)
        contrast, details, notes = self._analyse_bank(bank)
        initial_model = runner.model.at_initialization()
        if initial_model:
            initial_bank = read_bank(ModelRunner(initial_model, str(runner.device)), bank.layer)
            _, initial_details, _ = self._analyse_bank(initial_bank)
            details["at_initialization"] = initial_details["measures"]
        return Measurement(
            layer=bank.layer,
            score=contrast.difference,
            raw=contrast.difference,
            error=contrast.error,
            interval=contrast.interval,
            details=dict(details),
            notes=tuple(notes),
        )

    def _analyse_bank(self, bank: FilterBank) -> tuple[GroupContrast, FilterDetails, list[Note]]:
        """Return the scored contrast of `bank`, with its details and notes."""
        if self.measure_name == "orientation" and bank.orientation_error:
            raise IncompatibleModelError(bank.orientation_error)
        if self.measure_name == "colour" and not bank.has_colour_input:
            raise IncompatibleModelError(
                "The model takes greyscale images, so its filters have no colour tuning. Use filters-orientation."
            )
        group_size = resolve_group_size(bank, self.group_size)
        selectivity = FilterSelectivity(bank)
        silent_count = int((~selectivity.is_responsive).sum())
        if silent_count > len(bank) - 2:
            raise IncompatibleModelError(
                f"The units of {bank.layer} do not respond to gratings. Choose another `layer`."
            )
        contrasts = {}
        for name in REPORTED_MEASURES[self.measure_name]:
            contrasts[name] = compute_group_contrast(SIMILARITY_MEASURES[name](selectivity), group_size)
        contrast = contrasts[self.measure_name]
        null_counts, null_edges = np.histogram(contrast.null_differences.round(9), NULL_BIN_COUNT)
        details: FilterDetails = {
            **_summarize_contrast(contrast),
            "measure": self.measure_name,
            "measures": {name: _summarize_contrast(contrasts[name]) for name in contrasts},
            "at_initialization": None,
            "filters": len(bank),
            "from": "weights" if bank.filters is not None else "responses",
            "group_size": group_size,
            "groups": summarize_groups(selectivity, group_size),
            "cell_types": {name: int((selectivity.cell_types == name).sum()) for name in CELL_TYPES},
            "shuffles": PERMUTATION_COUNT,
            "null": {"counts": null_counts.tolist(), "edges": null_edges.tolist()},
        }
        return contrast, details, _build_notes(bank, group_size, silent_count)


def _build_notes(bank: FilterBank, group_size: int, silent_count: int) -> list[Note]:
    notes = []
    if group_size != bank.group_size:
        notes.append(Note(f"The model has no groups of {group_size}. Consecutive filters were grouped, as a control."))
    elif bank.roles:
        notes.append(Note(f"A group is one complex cell's {group_size} filters."))
    if silent_count:
        notes.append(Note(f"{silent_count} filters never respond, and count as dissimilar to all others."))
    return notes


def _summarize_contrast(contrast: GroupContrast) -> ContrastSummary:
    return ContrastSummary(
        within=contrast.within,
        between=contrast.between,
        difference=contrast.difference,
        effect_size=contrast.effect_size,
        p_value=contrast.p_value,
    )
