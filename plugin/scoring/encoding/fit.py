"""`striate.fit_encoding_model`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from striate.benchmarks.activations.response_source import ResponseSource, require_runner
from striate.benchmarks.base import Benchmark, Options
from striate.benchmarks.catalogue import expand_metrics, load_experiment, select_benchmarks
from striate.benchmarks.measurement import Note
from striate.benchmarks.metrics import SPATIAL
from striate.benchmarks.neural.encoding_fit import (
    EncodingFit,
    EncodingSession,
    build_sessions,
    collect_held_out,
    fit_sessions,
)
from striate.benchmarks.neural.experiment import NeuralExperiment
from striate.benchmarks.neural.receptive_fields import locate_receptive_fields, measure_input_extent
from striate.benchmarks.presentation.unit_tables import save_dataset
from striate.model_zoo.model import Preprocess
from striate.model_zoo.sources import ModelLike, find_source
from striate.model_zoo.sources.encoding.network import EncodingMetadata
from striate.model_zoo.sources.encoding.storage import PROBE_ARRAY, compute_probe_activations, write_encoding_file
from striate.model_zoo.sources.overrides import parse_overrides
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error
from striate.model_zoo.utils.random_weights import copy_module
from striate.scoring.encoding.model import EncodingModel, reserve_model_output, reserve_table_output
from striate.scoring.layer_resolution import resolve_layer
from striate.scoring.model_handle import ModelHandle
from striate.scoring.model_options import ModelOptions
from striate.scoring.runner import check_not_fitted_to

READOUTS = (SPATIAL, "pls", "ridge", "ridgecv")


def fit_encoding_model(
    model: ModelLike,
    benchmark: str | Benchmark | None = None,
    layer: str | None = None,
    readout: str = SPATIAL,
    *,
    folds: int = 5,
    output: str | Path | None = None,
    save_units: str | Path | None = None,
    save_predictions: str | Path | None = None,
    overwrite: bool = False,
    weights: str | Path | None = None,
    size: int | None = None,
    pool: str | None = None,
    preprocess: Preprocess | None = None,
    field_of_view: float | None = None,
    device: str | None = None,
    **options: object,
) -> EncodingModel:
    """Fit a readout from one layer to every recorded unit, and cross-validate it.

    Args:
        model: A MODEL name, a module or a `Model`. A module is copied.
        benchmark: The name of a benchmark of single units, or the return value of `recordings`.
        layer: The layer. By default, it is selected as `score` selects it.
        readout: spatial, pls, ridge or ridgecv.
        folds: The number of folds of the held-out predictions. A recording's fixed `split` replaces them.
        output: A .safetensors file to save the encoding model to.
        save_units: A .csv or .nc file for each unit's held-out r, reliability and receptive field.
        save_predictions: A .csv or .nc file for the held-out predictions.
        overwrite: Replace an output file that striate did not write, or that was modified since.
        weights: A checkpoint file to load into the model.
        size: The input size in pixels, instead of the model's default.
        pool: "mean" averages each layer over its positions, and "cls" selects its class token.
        preprocess: A function from one RGB PIL image to one input tensor, instead of the model's default.
        field_of_view: The width of the model's input in degrees, instead of the model's default.
        device: cpu, cuda, cuda:N or mps. By default, the fastest available.
        **options: The arguments of `recordings`, in place of `benchmark`.
    """
    readout = readout.lower()
    if readout not in READOUTS:
        raise make_unknown_name_error("readout", readout, READOUTS, f"The readouts are {', '.join(READOUTS)}.")
    if not isinstance(folds, int | np.integer) or folds < 2:
        raise StriateError(f"`folds` must be an integer of at least 2; got {folds}.")
    inputs = [model, weights, *options.values()]
    model_file = None if output is None else reserve_model_output(output, overwrite, inputs)
    units_file = reserve_table_output("save_units", save_units, "table of units", overwrite, inputs)
    predictions_file = reserve_table_output(
        "save_predictions", save_predictions, "table of predictions", overwrite, inputs
    )
    if units_file and predictions_file and units_file.path.resolve() == predictions_file.path.resolve():
        raise StriateError(f"`save_units` and `save_predictions` must be different files; both are {save_units}.")
    selected_benchmark = _select_benchmark(benchmark, options)
    model_options = ModelOptions(
        weights=weights, size=size, pool=pool, preprocess=preprocess, field_of_view=field_of_view, device=device
    )
    handle = model_options.create_handle(model)

    encoder = _fit(handle, selected_benchmark, layer, readout, folds)
    if model_file:
        write_encoding_file(encoder, model_file)
    if units_file:
        unit_table = encoder.held_out[["r", "reliability"]]
        if readout == SPATIAL:
            unit_table = unit_table.assign(encoder.receptive_fields[["x", "y", "size"]].data_vars)
        save_dataset(unit_table, units_file)
    if predictions_file:
        save_dataset(encoder.held_out[["predicted", "observed", "fold"]], predictions_file)
    return encoder


def _select_benchmark(benchmark: str | Benchmark | None, options: Options) -> Benchmark:
    """Return the one benchmark of single units that the arguments select."""
    if benchmark is None and all(value is None for value in options.values()):
        raise StriateError(
            "Name a benchmark, or pass your recordings as `responses`, `images`, `region` and `degrees`."
        )
    selected, *others = select_benchmarks(benchmark, options)
    if others:
        raise StriateError(f"`benchmark` must be one benchmark; got {len(others) + 1}.")
    if selected.metric is None:
        raise StriateError(f"{selected.id} has no single-unit responses to fit. Name one such as Cowley2023.V4-pls.")
    return selected


@torch.inference_mode(False)  # tensors that are made in inference mode cannot be differentiated later
def _fit(handle: ModelHandle, benchmark: Benchmark, layer: str | None, readout: str, fold_count: int) -> EncodingModel:
    runner = handle.load_runner()
    check_not_fitted_to(handle, benchmark)
    (variant,) = expand_metrics(benchmark, [readout])
    experiment = load_experiment(variant)
    if not isinstance(experiment, NeuralExperiment):
        raise StriateError(f"{benchmark.id} has no single-unit responses to fit. Name one such as Cowley2023.V4-pls.")
    sessions = build_sessions(experiment, fold_count)
    resolved_layer = resolve_layer(handle, variant, layer)
    source = handle.load_response_source(resolved_layer.degrees)
    fit = fit_sessions(experiment, sessions, source, resolved_layer.layer)

    notes = [*resolved_layer.notes]
    if resolved_layer.layer is None:
        notes.append(Note("The layer was selected on these recordings. Each fold selected its own."))
    if any(len(session.scorer.splits) == 1 for session in sessions):
        notes.append(Note("The readout was fitted to the training set of the fixed split. The test set is held out."))
    metadata = _build_metadata(handle, benchmark, experiment, sessions, source, fit, notes)
    module = runner.model.module if handle.source_name else copy_module(runner.model.module)
    return EncodingModel(module.cpu(), runner.model.preprocess, fit.readouts, metadata)


def _build_metadata(
    handle: ModelHandle,
    benchmark: Benchmark,
    experiment: NeuralExperiment,
    sessions: Sequence[EncodingSession],
    source: ResponseSource,
    fit: EncodingFit,
    notes: Sequence[Note],
) -> EncodingMetadata:
    runner = require_runner(source, "An encoding model")
    stimuli = experiment.stimuli
    layer = runner.get_layer(fit.layer)
    image_loaders = stimuli.render(source.degrees)
    extent = measure_input_extent(runner, image_loaders[0]().size, source.degrees)
    width_px, height_px = stimuli.image_loaders[0]().size
    image_indices, arrays = collect_held_out(sessions, fit, len(stimuli))
    arrays[PROBE_ARRAY] = compute_probe_activations(runner.model.module, runner.model.preprocess, layer)
    if fit.mask_shares:
        arrays |= locate_receptive_fields(runner, fit.layer, image_loaders, extent, torch.cat(fit.mask_shares, dim=1))
    _, display_notes = stimuli.describe_display(source)
    all_notes = [*benchmark.notes, *experiment.notes, *notes, *display_notes]
    return EncodingMetadata(
        base_name=handle.name,
        base_source_name=_get_portable_name(handle),
        base_weights_hash=runner.model.weights_hash,
        layer=layer,
        readout=sessions[0].scorer.metric,
        benchmark=benchmark.id,
        region=benchmark.region,
        data_hashes=list(benchmark.data_hashes.values()),
        field_of_view=source.degrees,
        input_extent=extent,
        stimulus_degrees=float(stimuli.degrees),
        stimulus_height=stimuli.degrees * height_px / width_px,
        stimulus_offset=[float(shift) for shift in stimuli.offset],
        units=[name for session in sessions for name in session.unit_names],
        unit_labels=_merge_unit_labels(sessions),
        held_out_images=[str(stimuli.names[index]) for index in image_indices],
        notes=list(dict.fromkeys(note.text for note in all_notes)),
        arrays=arrays,
    )


def _get_portable_name(handle: ModelHandle) -> str | None:
    """Return the MODEL name with absolute paths of checkpoints, or None if no name reproduces the model."""
    if handle.source_name is None or handle.preprocess is not None:
        return None
    base_name, overrides = parse_overrides(handle.source_name)
    if overrides.weights:
        overrides = replace(overrides, weights=Path(overrides.weights).expanduser().absolute())
    if os.path.isfile(base_name) and find_source(base_name).name == "checkpoint":  # noqa: PTH113
        base_name = str(Path(base_name).absolute())
    return overrides.format_name(base_name)


def _merge_unit_labels(sessions: Sequence[EncodingSession]) -> dict[str, list[str]]:
    """Return each label's value for all units, which is empty for a session that lacks the label."""
    recordings = [session.scorer.recording for session in sessions]
    labels: dict[str, list[str]] = {name: [] for recording in recordings for name in recording.unit_labels}
    for name, values in labels.items():
        for recording in recordings:
            values.extend(map(str, recording.unit_labels.get(name, [""] * len(recording.units))))
    if len(sessions) > 1:
        labels["session"] = [session.target.session for session in sessions for _ in session.unit_names]
    return labels
