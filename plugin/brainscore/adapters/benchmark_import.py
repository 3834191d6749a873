"""A Brain-Score benchmark object as a striate `Benchmark`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from brainscore_vision.benchmark_helpers.neural_common import timebins_from_assembly
from brainscore_vision.benchmarks import Benchmark as NativeBenchmark

from striate.benchmarks.base import REGIONS, Benchmark
from striate.benchmarks.neural.recording import Recording
from striate.benchmarks.result_schema import ScoreFormula
from striate.benchmarks.results import UNSTATED_SPECIES
from striate.brainscore.adapters.protocol_matching import list_combined_benchmarks, match_protocol
from striate.brainscore.adapters.session_import import build_sessions, list_stimulus_paths
from striate.model_zoo.utils.hashing import hash_array, hash_file, hash_json
from striate.model_zoo.utils.progress import track_progress

CEILING_HASH_DECIMALS = 5  # later digits depend on the processor
MAX_PIXEL_BASELINE_STIMULI = 5000


@dataclass(frozen=True)
class ImportedData:
    """The value that an imported benchmark's loader returns.

    Attributes:
        native_benchmark: Brain-Score's benchmark object.
        sessions: The recordings that are scored separately. Empty if only Brain-Score's code can run the benchmark.
        time_bins: The start and end of each recording window, in ms.
        trial_count: The `number_of_trials` that the benchmark requests from a model.
        session_noun: The plural noun for `sessions`, unless they are time bins.
    """

    native_benchmark: Any
    sessions: Sequence[Recording] = ()
    time_bins: Sequence[tuple[float, float]] = ()
    trial_count: int = 1
    session_noun: str = "subjects"


def import_benchmark(name: str, native_benchmark: NativeBenchmark) -> Benchmark:
    """Wrap `native_benchmark` under the id `name`.

    If striate reproduces its protocol, the benchmark takes the fast path and its results are cached by content.
    Otherwise it runs Brain-Score's code on every call.
    """
    region = str(getattr(native_benchmark, "region", None))
    benchmark = Benchmark(
        id=name,
        family="brainscore",
        version=native_benchmark.version,
        region=region if region in REGIONS else None,
        uses_field_of_view=True,
        species=UNSTATED_SPECIES,
        method="Brain-Score's",
        loader=lambda: ImportedData(native_benchmark),
        score_formula="Brain-Score's",
        citations=("schrimpf2018",),
        is_cacheable=False,  # an arbitrary object does not declare which of its attributes are data
    )
    if components := list_combined_benchmarks(native_benchmark):
        return _import_combination(name, native_benchmark, components) or benchmark
    protocol = match_protocol(native_benchmark) if region in REGIONS else None
    if protocol is None:
        return benchmark

    sessions = build_sessions(native_benchmark, protocol)
    time_bins = _list_time_bins(native_benchmark, protocol.assemblies[0])
    data = ImportedData(native_benchmark, sessions, time_bins, native_benchmark._number_of_trials)
    return replace(
        benchmark,
        loader=lambda: data,
        metric=protocol.estimator.metric,
        score_formula=_get_formula(protocol.estimator.metric, sessions[0]),
        source_hashes=_hash_sources(data, list_stimulus_paths(protocol.assemblies)),
        is_cacheable=True,
        has_pixel_baseline=len(sessions[0].stimuli) <= MAX_PIXEL_BASELINE_STIMULI,
    )


def _import_combination(name: str, native_benchmark: Any, components: Sequence[Any]) -> Benchmark | None:
    """Return the mean of the single-session benchmarks `components`, or None unless they share a fast protocol."""
    benchmarks = [import_benchmark(component.identifier, component) for component in components]
    sessions = []
    protocol_keys = set()
    for benchmark in benchmarks:
        data: ImportedData = benchmark.load_data()
        if len(data.sessions) != 1:
            return None
        (session,) = data.sessions
        protocol_keys.add(
            (benchmark.region, benchmark.metric, session.stimuli.degrees, tuple(data.time_bins), data.trial_count)
        )
        # Each stimulus set has its own ids, so equal ids do not imply equal images.
        stimulus_names = [f"{benchmark.id}/{stimulus_id}" for stimulus_id in session.stimuli.names]
        sessions.append(replace(session, name=benchmark.id, stimuli=replace(session.stimuli, names=stimulus_names)))
    if len(protocol_keys) > 1:
        return None

    combined_data = replace(data, native_benchmark=native_benchmark, sessions=sessions, session_noun="sessions")
    source_hashes = {}
    for key in benchmarks[0].source_hashes:
        source_hashes[key] = hash_json([benchmark.source_hashes[key] for benchmark in benchmarks])
    return replace(
        benchmarks[0],
        id=name,
        version=native_benchmark.version,
        loader=lambda: combined_data,
        source_hashes=source_hashes,
    )


def _get_formula(metric: str, session: Recording) -> str:
    if metric == "rdm":
        return ScoreFormula.RATIO
    if session.protocol is not None and session.protocol.unit_ceilings is not None:
        return ScoreFormula.UNIT_SQUARED_RATIO
    return ScoreFormula.SQUARED_RATIO


def _list_time_bins(native_benchmark: Any, assembly: Any) -> list[tuple[float, float]]:
    """Return the start and end of each time bin in ms, as Python numbers."""
    native_bins = getattr(native_benchmark, "timebins", None)
    if native_bins is None:
        native_bins = timebins_from_assembly(assembly)
    time_bins = []
    for native_bin in native_bins:
        bounds = np.asarray(native_bin).tolist()  # a 0-d object array gives a tuple of NumPy scalars
        time_bins.append(tuple(np.asarray(bounds).tolist()))
    return time_bins


def _hash_sources(data: ImportedData, stimulus_paths: Sequence[Path]) -> dict[str, str]:
    """Return the `source_hashes` of the recordings, the stimuli and the protocol."""
    first_session = data.sessions[0]
    trial_hashes = [hash_array(session.trials) for session in data.sessions]
    split_hashes = [hash_array(indices) for split in first_session.splits or () for indices in split]
    image_hashes = [hash_file(path) for path in track_progress(stimulus_paths, "Hashing images")]
    session_settings = [_list_session_settings(session) for session in data.sessions]
    return {
        "recordings": hash_json(*trial_hashes, split_hashes),
        "stimuli": hash_json(image_hashes, first_session.stimuli.degrees),
        "protocol": hash_json(session_settings, data.time_bins, data.trial_count),
    }


def _list_session_settings(session: Recording) -> list[object]:
    """Return the name, the ridge penalties and the rounded ceilings of `session`, for hashing."""
    protocol = session.protocol
    assert protocol is not None
    ceilings = [protocol.ceiling]
    if protocol.unit_ceilings is not None:
        ceilings.append(float(np.nanmean(protocol.unit_ceilings)))
    return [session.name, protocol.alphas, [round(ceiling, CEILING_HASH_DECIMALS) for ceiling in ceilings]]
