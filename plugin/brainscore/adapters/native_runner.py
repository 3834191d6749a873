"""Execution of a Brain-Score benchmark by Brain-Score's code."""

import math
from typing import Any

import numpy as np

from striate.benchmarks.base import MeasurementJob
from striate.benchmarks.measurement import Measurement, Note
from striate.brainscore.adapters.model_import import BrainModelResponseSource
from striate.brainscore.environment import isolate_brainscore, wrap_import_errors

# Brain-Score's `error` is a spread over splits, images or subjects, depending on the benchmark.
NO_INTERVAL_NOTE = Note("Run by Brain-Score's own code, which gives no confidence interval.")


def run_native_benchmark(job: MeasurementJob) -> Measurement:
    """Call the benchmark object of `job`. Several scores, such as one for each time bin, are averaged."""
    native_model = _build_native_model(job)
    with isolate_brainscore(job.benchmark.id):
        native_score = job.benchmark.load_data().native_benchmark(native_model)
    score = _convert_to_scalar(native_score)
    if score is None:
        score = float(np.mean(native_score.values))
    raw = _convert_to_scalar(native_score.attrs.get("raw"))
    error = _convert_to_scalar(native_score.attrs.get("error"))
    return Measurement(
        layer=job.layer,
        score=score,
        raw=score if raw is None else raw,
        ceiling=_convert_to_scalar(native_score.attrs.get("ceiling")),
        error=math.nan if error is None else error,
        interval=(math.nan, math.nan),
        notes=(NO_INTERVAL_NOTE,),
    )


def _build_native_model(job: MeasurementJob) -> Any:
    """Return the model of `job` as a `BrainModel`."""
    if isinstance(job.source, BrainModelResponseSource):
        return job.source.model
    with wrap_import_errors():
        from striate.brainscore.adapters.model_export import LazyRegionLayerMap, RunnerCommitment

    runner = job.source.runner
    assert runner is not None
    identifier = f"striate_{runner.identity.key[:16]}"
    behavior_layer = None if job.benchmark.region else job.layer
    region_layer_map = LazyRegionLayerMap(job.resolve_layer)
    return RunnerCommitment(runner, identifier, job.source.degrees, region_layer_map, behavior_layer)


def _convert_to_scalar(value: Any) -> float | None:
    """Return `value` as a float, or None if it is None or does not have exactly one element."""
    if value is None or np.size(value) != 1:
        return None
    return float(np.asarray(value).item())
