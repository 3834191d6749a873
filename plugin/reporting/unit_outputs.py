"""The files that `score` writes for `save_units` and `save_predictions`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from striate.benchmarks.base import Benchmark
from striate.benchmarks.recordings.spaces import MAP_SUFFIXES
from striate.benchmarks.results import Result
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.overwrite_guard import OutputFile, reserve_output

TABLE_SUFFIXES = (".csv", ".nc")


@dataclass(frozen=True)
class UnitOutputs:
    """The validated destinations of one result's per-unit scores and held-out predictions."""

    units: OutputFile | None
    predictions: OutputFile | None

    def save(self, result: Result) -> None:
        """Write the requested tables of `result`."""
        if self.units is None and self.predictions is None:
            return
        from striate.benchmarks.presentation.unit_tables import build_unit_dataset, save_dataset
        from striate.benchmarks.recordings.fmri.score_maps import save_score_maps

        dataset = build_unit_dataset(result.evidence(), result.model, result.benchmark, result.layer)
        if self.units and _is_brain_map(self.units):
            save_score_maps(result.evidence(), result.provenance["settings"], self.units)
        elif self.units:
            save_dataset(dataset[["r", "r_per_split", "reliability"]], self.units)
        if self.predictions:
            save_dataset(dataset[["predicted", "observed"]], self.predictions)


def reserve_unit_outputs(
    save_units: str | Path | None,
    save_predictions: str | Path | None,
    *,
    result_count: int,
    overwrite: bool,
    inputs: Sequence[object],
    benchmarks: Sequence[Benchmark],
) -> UnitOutputs:
    """Validate both destinations before anything is measured.

    Args:
        save_units: The file for the per-unit scores, or None.
        save_predictions: The file for the held-out predictions, or None.
        result_count: The number of requested results, excluding controls and baselines.
        overwrite: Replace a file that striate did not write, or that was modified since.
        inputs: The call's arguments. No file among them is replaced.
        benchmarks: The requested benchmarks, which must have the space for a brain map.
    """

    def reserve_table(keyword: str, path: str | Path | None, kind: str, suffixes: tuple[str, ...]) -> OutputFile | None:
        if path is None:
            return None
        if not str(path).lower().endswith(suffixes):
            raise StriateError(f"`{keyword}` must end in {' or '.join(suffixes)}; got {path}.")
        if result_count != 1:
            raise StriateError(
                f"`{keyword}` requires one model, benchmark, layer and metric; got {result_count} combinations."
            )
        return reserve_output(path, kind, overwrite=overwrite, inputs=inputs)

    units = reserve_table("save_units", save_units, "table of units", (*TABLE_SUFFIXES, *MAP_SUFFIXES))
    predictions = reserve_table("save_predictions", save_predictions, "table of predictions", TABLE_SUFFIXES)
    if units and predictions and units.path.resolve() == predictions.path.resolve():
        raise StriateError(f"`save_units` and `save_predictions` must be different files; both are {save_units}.")
    if units and _is_brain_map(units):
        from striate.benchmarks.recordings.fmri.score_maps import plan_score_maps

        for benchmark in benchmarks:
            plan_score_maps(benchmark.settings, units)
    return UnitOutputs(units, predictions)


def _is_brain_map(output: OutputFile) -> bool:
    return output.path.name.lower().endswith(MAP_SUFFIXES)
