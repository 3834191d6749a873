"""A regression's per-unit scores and predictions, as xarray, NetCDF or CSV."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import block_diag

from striate.benchmarks.measurement import ScoreArrays
from striate.benchmarks.metrics.bootstrap import split_session_arrays
from striate.benchmarks.metrics.correlation import nan_mean
from striate.benchmarks.presentation.tables import escape_spreadsheet_text
from striate.model_zoo.utils.errors import StriateError, wrap_errors
from striate.model_zoo.utils.overwrite_guard import OutputFile

LABEL_PREFIX = "label_"  # of the score arrays that hold one label per unit


def build_unit_dataset(score_arrays: ScoreArrays, model: str, benchmark: str, layer: str | None) -> xr.Dataset:
    """Build the data set of a regression's per-unit scores and held-out predictions.

    Returns:
        `r` and `reliability` (unit), `r_per_split` (split, unit), and `predicted` and `observed` (presentation, unit).
        A presentation is one stimulus in the test set of one split.
    """
    sessions = split_session_arrays(score_arrays)
    if not all("predicted" in arrays for arrays in sessions.values()):
        raise StriateError(f"{benchmark} predicts no single units. Use a regression `metric`: pls, ridge or ridgecv.")
    if len(sessions) > 1:
        score_arrays = _merge_sessions(sessions)
    dataset = _convert_to_dataset(score_arrays)
    return dataset.assign_attrs(model=model, benchmark=benchmark, layer=layer, format_version=1)


def _merge_sessions(sessions: dict[str, ScoreArrays]) -> ScoreArrays:
    """Concatenate the sessions' units and presentations. A unit has NaN at the presentations of other sessions."""
    session_arrays = list(sessions.values())
    unit_counts = [len(arrays["unit_names"]) for arrays in session_arrays]
    merged = {}
    label_keys = dict.fromkeys(key for arrays in session_arrays for key in arrays if key.startswith(LABEL_PREFIX))
    for key in label_keys:
        labels = [arrays.get(key, np.full(len(arrays["unit_names"]), "")) for arrays in session_arrays]
        merged[key] = np.concatenate(labels, axis=-1)
    for key in ("correlations", "split"):
        merged[key] = np.concatenate([arrays[key] for arrays in session_arrays], axis=-1)
    unit_names = [f"{session}/{unit}" for session, arrays in sessions.items() for unit in arrays["unit_names"]]
    stimulus_names = [arrays["stimulus_names"][arrays["stimulus"]] for arrays in session_arrays]
    merged["label_session"] = np.repeat(list(sessions), unit_counts)
    merged["unit_names"] = np.array(unit_names)
    merged["reliability"] = np.concatenate([_get_reliability(arrays) for arrays in session_arrays])
    merged["stimulus_names"] = np.concatenate(stimulus_names)
    merged["stimulus"] = np.arange(len(merged["split"]))
    is_recorded = block_diag(*(np.ones(arrays["predicted"].shape, dtype=bool) for arrays in session_arrays))
    for key in ("predicted", "observed"):
        values = block_diag(*(arrays[key] for arrays in session_arrays))
        merged[key] = np.where(is_recorded, values, np.nan)
    return merged


def _get_reliability(score_arrays: ScoreArrays) -> np.ndarray:
    """Return each unit's reliability, which is NaN for recordings without repeats."""
    return score_arrays.get("reliability", np.full(len(score_arrays["unit_names"]), np.nan))


def _convert_to_dataset(score_arrays: ScoreArrays) -> xr.Dataset:
    unit_labels = {
        key.removeprefix(LABEL_PREFIX): ("unit", values)
        for key, values in score_arrays.items()
        if key.startswith(LABEL_PREFIX)
    }
    return xr.Dataset(
        {
            "r": ("unit", nan_mean(score_arrays["correlations"], 0)),
            "r_per_split": (("split", "unit"), score_arrays["correlations"]),
            "reliability": ("unit", _get_reliability(score_arrays)),
            "predicted": (("presentation", "unit"), score_arrays["predicted"]),
            "observed": (("presentation", "unit"), score_arrays["observed"]),
        },
        coords={
            **unit_labels,
            "unit": score_arrays["unit_names"],
            "stimulus": ("presentation", score_arrays["stimulus_names"][score_arrays["stimulus"]]),
            "test_split": ("presentation", score_arrays["split"]),
        },
    )


def save_dataset(dataset: xr.Dataset, output: OutputFile) -> None:
    """Write variables of a unit data set as NetCDF if `output` ends in .nc, and otherwise as long-format CSV."""
    if output.path.suffix.lower() == ".nc":
        with wrap_errors(f"Cannot write {output.path}", "Is the disk full?"), output.write() as temporary_path:
            dataset.to_netcdf(temporary_path)
        return
    table = dataset.drop_vars("r_per_split", errors="ignore").to_dataframe().reset_index()
    if "observed" in table:
        table = table.dropna(subset="observed")  # pairs of a unit and another session's stimulus
    write_csv(table.drop(columns="presentation", errors="ignore"), output)


def write_csv(table: pd.DataFrame, output: OutputFile) -> None:
    """Write `table` as CSV, escaping any text that a spreadsheet would evaluate."""
    text_columns = table.select_dtypes(exclude="number").map(escape_spreadsheet_text)
    escaped_table = table.assign(**{str(name): text_columns[name] for name in text_columns})
    escaped_table = escaped_table.rename(columns=escape_spreadsheet_text)
    with output.write() as temporary_path:
        escaped_table.to_csv(temporary_path, index=False)
