"""Parsing and validation of results in JSON files, as `Result.to_dict` writes them."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from striate.benchmarks.catalogue import get_family
from striate.benchmarks.results import FORMAT_VERSION, LayerChoice, Result
from striate.model_zoo.utils.errors import wrap_errors
from striate.model_zoo.utils.storage import Json, pop_format_version
from striate.store.migrations import migrate_result
from striate.store.records import attach_traits
from striate.store.result_store import attach_score_arrays

MAX_FILE_BYTES = 256 << 20
DERIVED_KEYS = ("untrained", "rank")  # printed with a result, but not fields of `Result`
REQUIRED_PROVENANCE_KEYS = (
    *("id", "cache_key", "model_key", "weights_sha256", "structure_sha256", "preprocessing", "untrained_seed"),
    *("data_sha256", "settings", "packages", "date", "model_source", "benchmark", "arguments", "citations"),
)


def read_json_records(path: Path) -> list[Json]:
    """Return the records in the output of `score --json` or `compare --json`, or in a sweep's results.json."""
    byte_count = path.stat().st_size
    if byte_count > MAX_FILE_BYTES:
        raise ValueError(f"its {byte_count:,} bytes exceed the limit of {MAX_FILE_BYTES >> 20} MiB")
    content = json.loads(path.read_bytes())
    records = content if isinstance(content, list) else content.get("results", [content])
    if not records:
        raise ValueError("it contains no result")
    return records


def read_results(path: Path) -> list[Result]:
    """Return the results in the JSON file at `path`, of any format version."""
    with wrap_errors(f"{path} does not hold striate's results", "Save them with `striate score … --json > FILE.json`."):
        return [parse_result(record, path) for record in read_json_records(path)]


def parse_result(record: Json, path: Path) -> Result:
    """Convert a `record` from the file at `path` to a validated `Result`. This modifies `record`."""
    if pop_format_version(record, path, FORMAT_VERSION) == 1:
        result = attach_traits(migrate_result(record))
    else:
        result = Result(**{name: value for name, value in record.items() if name not in DERIVED_KEYS})
    _validate_result(result)
    return attach_score_arrays(result)


def _validate_result(result: Result) -> None:
    """Evaluate what reports read from `result`, so that a missing or malformed field raises here and not later."""
    provenance = result.provenance
    _require_keys(provenance, REQUIRED_PROVENANCE_KEYS)
    _require_keys(provenance["citations"], ["model"])
    _require_keys(provenance["settings"], ["metric"])
    _require_keys(provenance["packages"], ["striate", "torch"])
    float(result.score)
    float(result.raw)
    LayerChoice(result.common_details["layer_choice"])
    result.summary()
    presenter = get_family(result).presenter
    presenter.build_methods_text([result])
    presenter.build_tables(result)


def _require_keys(mapping: Mapping[str, object], keys: Iterable[str]) -> None:
    for key in keys:
        if key not in mapping.keys():  # noqa: SIM118 (a list or a string must raise too)
            raise KeyError(key)
