"""Conversion of a Brain-Score benchmark's assemblies, splits and ceilings into `Recording`s."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from brainscore_vision.benchmark_helpers.neural_common import neuroid_wise_explained_var

from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.metrics.splits import Split
from striate.benchmarks.neural.recording import FixedProtocol, Recording
from striate.brainscore.adapters.ceilings import compute_native_ceiling
from striate.brainscore.adapters.metric_export import build_native_splits
from striate.brainscore.adapters.protocol_matching import MatchedProtocol
from striate.model_zoo.utils.images import ImageFile


def build_sessions(native_benchmark: Any, protocol: MatchedProtocol) -> list[Recording]:
    """Return a session for each subject or time bin that `native_benchmark` scores separately."""
    assemblies = protocol.assemblies
    recording = _build_recording(assemblies, float(native_benchmark._visual_degrees))
    if protocol.estimator.metric == "rdm":
        return _build_rsa_sessions(recording, native_benchmark, assemblies[0])
    if len(assemblies) == 2:
        return _build_fixed_split_sessions(recording, native_benchmark, assemblies[0], protocol.estimator.alphas)
    return _build_cross_validated_sessions(recording, native_benchmark, assemblies[0], protocol.estimator.alphas)


def list_stimulus_paths(assemblies: Sequence[Any]) -> list[Path]:
    """Return the image file of each presentation of `assemblies`, in order."""
    paths = []
    for assembly in assemblies:
        stimulus_set = assembly.stimulus_set
        paths += [Path(stimulus_set.get_stimulus(stimulus_id)) for stimulus_id in assembly["stimulus_id"].values]
    return paths


def _build_recording(assemblies: Sequence[Any], degrees: float) -> Recording:
    """Concatenate `assemblies` along the stimuli. The `trials` are (stimuli, units, time bins)."""
    stimulus_ids = [str(stimulus_id) for assembly in assemblies for stimulus_id in assembly["stimulus_id"].values]
    image_loaders = [ImageFile(str(path), path.read_bytes).open for path in list_stimulus_paths(assemblies)]
    responses = np.concatenate([assembly.values for assembly in assemblies], dtype=np.float64)
    trials = responses.reshape(*responses.shape[:2], -1)
    return Recording(Stimuli(stimulus_ids, image_loaders, degrees), trials, assemblies[0]["neuroid_id"].values)


def _select_units(recording: Recording, unit_mask: np.ndarray, name: str) -> Recording:
    return replace(recording, trials=recording.trials[:, unit_mask], units=recording.units[unit_mask], name=name)


def _build_rsa_sessions(recording: Recording, native_benchmark: Any, assembly: Any) -> list[Recording]:
    """Return a session for each subject. They share one ceiling."""
    recording = replace(recording, protocol=FixedProtocol(float(compute_native_ceiling(native_benchmark))))
    subjects = assembly["subject"].values
    return [_select_units(recording, subjects == subject, str(subject)) for subject in np.unique(subjects)]


def _build_cross_validated_sessions(
    recording: Recording, native_benchmark: Any, assembly: Any, alphas: tuple[float, ...]
) -> list[Recording]:
    """Return a session for each time bin. All are fitted to the mean response over the bins."""
    splits = build_native_splits(native_benchmark._similarity_metric.cross_validation._split, assembly)
    ceiling = compute_native_ceiling(native_benchmark)
    if "time_bin" not in assembly.dims:
        return [replace(recording, splits=splits, protocol=FixedProtocol(float(ceiling), alphas))]

    time_bins = assembly["time_bin"].values
    mean_responses = recording.trials.mean(2)
    # Brain-Score sorts the bins by their start, and pairs them with the ceilings by position.
    bin_order = np.argsort(assembly["time_bin_start"].values)
    bin_ceilings = np.broadcast_to(ceiling.values, len(time_bins))
    sessions = []
    for bin_index, bin_ceiling in zip(bin_order, bin_ceilings, strict=True):
        start_ms, end_ms = time_bins[bin_index]
        session = replace(
            recording,
            trials=recording.trials[..., [bin_index]],
            name=f"{start_ms:g} to {end_ms:g} ms",
            splits=splits,
            protocol=FixedProtocol(float(bin_ceiling), alphas, fit_responses=mean_responses),
        )
        sessions.append(session)
    return sessions


def _build_fixed_split_sessions(
    recording: Recording, native_benchmark: Any, train_assembly: Any, alphas: tuple[float, ...]
) -> list[Recording]:
    """Return a session for each value of the benchmark's `alpha_coord`. The training stimuli come first."""
    train_rows, test_rows = np.split(np.arange(len(recording.stimuli)), [train_assembly.sizes["presentation"]])
    recording = replace(recording, splits=[Split(train_rows, test_rows)])
    ceiling = compute_native_ceiling(native_benchmark)
    alpha_coord = native_benchmark.alpha_coord
    has_unit_ceilings = native_benchmark.ceiling_mode is neuroid_wise_explained_var
    if alpha_coord is None and not has_unit_ceilings:
        return [replace(recording, protocol=FixedProtocol(float(ceiling), alphas))]

    raw_ceiling = ceiling.attrs.get("raw", ceiling)
    # (split-half draws, units)
    reliabilities = raw_ceiling.transpose(..., "neuroid").values.reshape(-1, raw_ceiling.sizes["neuroid"])
    unit_labels = _get_unit_labels(train_assembly, alpha_coord)
    ceiling_labels = _get_unit_labels(raw_ceiling, alpha_coord)
    sessions = []
    for label in np.unique(unit_labels):
        session = _select_units(recording, unit_labels == label, "" if alpha_coord is None else str(label))
        session_reliabilities = reliabilities[:, ceiling_labels == label]
        protocol = FixedProtocol(float(np.median(session_reliabilities, axis=1).mean()), alphas)
        if has_unit_ceilings:
            ceiling_units = raw_ceiling["neuroid_id"].values[ceiling_labels == label]
            index_by_unit = {unit: index for index, unit in enumerate(ceiling_units)}
            unit_indices = [index_by_unit[unit] for unit in session.units]
            protocol = replace(protocol, unit_ceilings=np.nanmean(session_reliabilities, 0)[unit_indices])
        sessions.append(replace(session, protocol=protocol))
    return sessions


def _get_unit_labels(assembly: Any, coordinate: str | None) -> np.ndarray:
    """Return each unit's value of `coordinate`, or a constant if that is None."""
    if coordinate is None:
        return np.zeros(assembly.sizes["neuroid"])
    return assembly[coordinate].values
