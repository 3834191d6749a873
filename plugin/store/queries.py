"""Queries of stored results that need no model: by id, from a file, and against the current catalogue and data."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from striate.benchmarks.base import Benchmark, Options
from striate.benchmarks.catalogue import expand_metrics, get_family, load_catalogue, select_benchmarks
from striate.benchmarks.measurement import convert_to_json
from striate.benchmarks.results import LayerChoice, Result
from striate.model_zoo.sources import ModelLike
from striate.model_zoo.utils.errors import StriateError, wrap_errors
from striate.model_zoo.utils.progress import log_status
from striate.store.input_files import have_inputs_changed
from striate.store.migrations import list_format_1_result_paths, move_data_out_of_cache
from striate.store.records import ID_DIGITS, compute_request_key
from striate.store.result_io import parse_result, read_results
from striate.store.result_store import StoredResult, iter_results

# A model, a result's id, the path of a JSON file, or results.
ResultSource: TypeAlias = "ModelLike | Result | list[Result]"


def list_all_results() -> list[Result]:
    """Return the stored results of every model, including superseded ones."""
    move_data_out_of_cache()
    return deduplicate_results([*iter_migrated_results(), *iter_results()])


def is_result_file(source: object) -> bool:
    """Return whether `source` is a path that ends in .json."""
    return isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(".json")


def find_specified_results(source: ResultSource) -> list[Result] | None:
    """Return the results that `source` specifies directly, or None if it is a model."""
    if isinstance(source, Result):
        return [source]
    if isinstance(source, list):
        return source
    move_data_out_of_cache()
    if is_result_file(source):
        return read_results(Path(str(source)))
    if isinstance(source, str) and re.fullmatch(f"[0-9a-f]{{{ID_DIGITS}}}", source):
        return [_find_result_by_id(source)]
    return None


def _find_result_by_id(result_id: str) -> Result:
    matches = list(iter_results(result_id=result_id))
    matches += [stored for stored in iter_migrated_results() if stored.result.id == result_id]
    if not matches:
        raise StriateError(f"No stored result has the id {result_id}. `striate list results` lists them.")
    return deduplicate_results(matches)[-1]


def iter_migrated_results() -> Iterator[StoredResult]:
    """Yield the results that format 1 stored, converted in memory. Damaged ones are logged and skipped."""
    for path in list_format_1_result_paths():
        try:
            with wrap_errors(f"{path} is damaged", "Score the model again."):
                result = parse_result(json.loads(path.read_bytes()), path)
        except StriateError as error:
            log_status(f"A stored result was omitted. {error}")
            continue
        request_key = compute_request_key(
            result.benchmark,
            result.provenance["arguments"],
            result.provenance["data_sha256"],
            user_layer=result.layer if result.layer_choice == LayerChoice.GIVEN else None,
            field_of_view=result.common_details.get("field_of_view", 0.0),
        )
        yield StoredResult(result, request_key, requested_at=path.stat().st_mtime)


def deduplicate_results(stored_results: Iterable[StoredResult]) -> list[Result]:
    """Return one result for each id and benchmark name.

    Of several requests for one measurement, those without a user-given layer take priority, and then the latest.
    """

    def get_priority(stored: StoredResult) -> tuple[bool, float]:
        return stored.result.layer_choice != LayerChoice.GIVEN, stored.requested_at

    results = {}
    for stored in sorted(stored_results, key=get_priority):
        results[stored.result.id, stored.result.benchmark] = stored.result
    return list(results.values())


def matches_catalogue(result: Result) -> bool:
    """Return whether `result` was measured on the current version of its benchmark. True for an unlisted benchmark."""
    provenance = result.provenance
    benchmark = load_catalogue().get(provenance["benchmark"])
    if benchmark is None:
        return True
    if benchmark.version != result.version:
        return False
    if not benchmark.source_hashes:
        return True
    # An added benchmark's version is only a counter, which restarts if its directory is damaged or removed.
    expected_settings = convert_to_json(benchmark.settings | {"min_reliability": benchmark.min_reliability})
    actual_settings = {name: provenance["settings"].get(name) for name in expected_settings}
    has_same_data = benchmark.source_hashes.items() <= provenance["data_sha256"].items()
    return actual_settings == expected_settings and has_same_data


def matches_input_files(stored: StoredResult) -> bool:
    """Return whether the request's files still yield the result's data.

    Files whose fingerprints have changed are read again, since adding an unrelated file changes a directory's too.
    """
    if not have_inputs_changed(stored.input_files):
        return True
    provenance = stored.result.provenance
    if stored.working_directory is None or None in provenance["arguments"].values():
        return False
    try:
        with contextlib.chdir(stored.working_directory):
            benchmark = rebuild_benchmark(stored.result)
    except (StriateError, OSError):
        return False
    return benchmark.data_hashes == provenance["data_sha256"]


def rebuild_benchmark(result: Result, options: Options | None = None) -> Benchmark:
    """Return the benchmark that `result` was requested on, with `options` overriding the recorded arguments."""
    provenance = result.provenance
    arguments = provenance["arguments"] | dict(options or {})
    for name, value in arguments.items():
        if value is None:
            raise StriateError(f"The result's {name} came from Python, and not from a file. Pass `{name}` again.")
    seed = arguments.pop("seed", 0)
    is_defined_by_options = any(name in arguments for name in get_family(result).defining_options)
    benchmark_name = None if is_defined_by_options else provenance["benchmark"]
    (benchmark,) = select_benchmarks(benchmark_name, arguments, seed)
    metric = provenance["settings"]["metric"]
    return expand_metrics(benchmark, [metric] if metric else [])[0]
