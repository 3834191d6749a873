"""The files of the result store. Only the scoring pipeline writes them.

results/MODEL_KEY/measurements/CACHE_KEY.json   a `MeasurementRecord`, with its score arrays in CACHE_KEY.npz
results/MODEL_KEY/requests/RESULT_ID-HASH.json  a `RequestRecord`, with its measurement's cache key and its time
"""

import json
import re
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from striate.benchmarks.measurement import Note, ScoreArrays
from striate.benchmarks.results import FORMAT_VERSION, LayerChoice, Result
from striate.model_zoo.utils.errors import StriateError, wrap_errors
from striate.model_zoo.utils.hashing import hash_json
from striate.model_zoo.utils.progress import log_status
from striate.model_zoo.utils.storage import Json, get_data_path, pop_format_version, write_json
from striate.store.migrations import find_format_1_score_arrays
from striate.store.records import MeasurementRecord, RequestRecord, build_result


@dataclass(frozen=True)
class StoredResult:
    """A result as the queries read it, with the fields that determine whether it has been superseded.

    Attributes:
        result: The result.
        request_key: Of two results with the same key, the later supersedes the earlier.
        requested_at: The time of its latest request, in seconds since the epoch.
        input_files: As in `RequestRecord`.
        working_directory: As in `RequestRecord`.
    """

    result: Result
    request_key: str
    requested_at: float
    input_files: dict[str, str] = field(default_factory=dict)
    working_directory: str | None = None


def read_measurement(model_key: str, cache_key: str) -> MeasurementRecord | None:
    """Return the cached measurement, or None if it is absent or damaged."""
    path = _get_measurement_path(model_key, cache_key)
    if not path.with_suffix(".npz").exists():
        return None
    try:
        return MeasurementRecord(**_read_record(path))
    except StriateError:
        return None


def write_measurement(record: MeasurementRecord, score_arrays: ScoreArrays) -> None:
    """Store a measurement under the model key and cache key of its provenance."""
    from striate.model_zoo.utils.array_files import write_arrays

    path = _get_measurement_path(record.provenance["model_key"], record.provenance["cache_key"])
    write_arrays(path.with_suffix(".npz"), score_arrays)
    _write_record(path, asdict(record))


def write_result(measurement_record: MeasurementRecord, request_record: RequestRecord) -> Result:
    """Store a request for a measurement that is already stored, and return their `Result`."""
    provenance = measurement_record.provenance
    request_hash = hash_json(provenance["cache_key"], request_record.question)[:20]
    path = get_data_path("results", provenance["model_key"], "requests", f"{provenance['id']}-{request_hash}.json")
    _write_record(path, asdict(request_record) | {"measurement": provenance["cache_key"], "asked_at": time.time()})
    return attach_score_arrays(build_result(measurement_record, request_record))


def iter_results(model_key: str = "*", result_id: str = "*") -> Iterator[StoredResult]:
    """Yield the results in the current format that match both glob patterns. Damaged ones are logged and skipped."""
    for request_path in sorted(get_data_path("results").glob(f"{model_key}/requests/{result_id}-*.json")):
        try:
            yield _read_result(request_path)
        except StriateError as error:
            log_status(f"A stored result was omitted. {error}")


def attach_score_arrays(result: Result) -> Result:
    """Return a copy of `result` that loads its score arrays from the store on demand."""
    provenance = result.provenance
    return replace(result, read_evidence=partial(_read_score_arrays, provenance["model_key"], provenance["cache_key"]))


def _get_measurement_path(model_key: str, cache_key: str) -> Path:
    return get_data_path("results", model_key, "measurements", f"{cache_key}.json")


def _write_record(path: Path, content: Json) -> None:
    write_json(path, content | {"checksum": hash_json(content)}, FORMAT_VERSION)


def _read_record(path: Path) -> Json:
    """Return the fields of the record at `path`, after verifying its checksum."""
    with wrap_errors(f"{path} is damaged", "Score the model again."):
        content = json.loads(path.read_bytes())
        pop_format_version(content, path, FORMAT_VERSION)
        expected_checksum = content.pop("checksum")
        actual_checksum = hash_json(content)
        if actual_checksum != expected_checksum:
            raise ValueError(f"checksum mismatch: expected {expected_checksum:.12}, computed {actual_checksum:.12}")
        return content | {"notes": [Note(**note) for note in content["notes"]]}


def _read_result(request_path: Path) -> StoredResult:
    """Read the request at `request_path`, and the measurement that it refers to."""
    content = _read_record(request_path)
    model_key = request_path.parents[1].name
    cache_key = content.pop("measurement")
    requested_at = content.pop("asked_at")
    content["layer_choice"] = LayerChoice(content["layer_choice"])
    request_record = RequestRecord(**content)
    measurement_record = MeasurementRecord(**_read_record(_get_measurement_path(model_key, cache_key)))
    return StoredResult(
        result=attach_score_arrays(build_result(measurement_record, request_record)),
        request_key=request_record.question,
        requested_at=requested_at,
        input_files=request_record.input_files,
        working_directory=request_record.working_directory,
    )


def _read_score_arrays(model_key: str, cache_key: str) -> ScoreArrays:
    from striate.model_zoo.utils.array_files import read_arrays

    if not re.fullmatch("[0-9a-f]+", model_key + cache_key):  # keys from a user's JSON file become path components
        raise StriateError(
            f"A result's model_key and cache_key must be hexadecimal; got {model_key!r} and {cache_key!r}. "
            "Score the model again."
        )
    path = find_format_1_score_arrays(model_key, cache_key)
    if path is None:
        path = _get_measurement_path(model_key, cache_key).with_suffix(".npz")
    return read_arrays(path, "Delete the file if it exists, and score the model again.")
