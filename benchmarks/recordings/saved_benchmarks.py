"""The catalogue entries of the benchmarks that the user has added. Reading them loads no data."""

from typing import TYPE_CHECKING

from striate.benchmarks.measurement import Note
from striate.benchmarks.recordings.assumptions import Assumption, UserBenchmark
from striate.benchmarks.recordings.saved_paths import (
    FORMAT_VERSION,
    MANIFEST_NAME,
    REPAIR_HINT,
    get_benchmark_directory,
)
from striate.model_zoo.utils.errors import StriateError, wrap_errors
from striate.model_zoo.utils.progress import log_status
from striate.model_zoo.utils.storage import Json, get_data_path, read_json

if TYPE_CHECKING:
    from striate.benchmarks.neural.recording import NeuralData

RESPONSE_METHOD = "own recordings"
RDM_METHOD = "own recordings, RDM Spearman ρ"


def read_manifest(name: str) -> Json:
    """Return the validated contents of a saved benchmark's benchmark.json."""
    path = get_benchmark_directory(name) / MANIFEST_NAME
    with wrap_errors(f"{path} is damaged", REPAIR_HINT):
        manifest: Json = {"settings": {}, "notes": []} | read_json(path, FORMAT_VERSION)  # format 1 had neither
        build_saved_benchmark(manifest)  # raises for a missing field
        return manifest


def list_saved_benchmarks() -> list[UserBenchmark]:
    """Return every saved benchmark. A damaged one is reported and skipped, so that other commands still work."""
    benchmarks = []
    for path in sorted(get_data_path("benchmarks").glob(f"*/{MANIFEST_NAME}")):
        try:
            benchmarks.append(build_saved_benchmark(read_manifest(path.parent.name)))
        except StriateError as error:
            log_status(str(error))
    return benchmarks


def build_saved_benchmark(manifest: Json) -> UserBenchmark:
    """Return the benchmark that `manifest` describes, without loading its data."""
    assumptions = []
    if manifest.get("is_order_unconfirmed"):
        assumptions.append(Assumption(_make_order_error, load_alternative=None, fails_at_chance=True))
    return UserBenchmark(
        id=manifest["id"],
        family="recordings",
        version=manifest["version"],
        region=manifest["region"],
        species=manifest["species"],
        method=RESPONSE_METHOD if manifest["metric"] else RDM_METHOD,
        loader=_load_data,
        protocol_id="recordings.added:read_added",
        settings={"name": manifest["id"], **manifest["settings"]},
        source_hashes=manifest["hashes"],
        metric=manifest["metric"],
        min_reliability=manifest["min_reliability"],
        citations=("schrimpf2018",) if manifest["metric"] else ("nili2014",),
        notes=tuple(Note(**note) for note in manifest["notes"]),
        has_pixel_baseline=manifest.get("has_pixel_baseline", True),
        is_routine=False,
        assumptions=tuple(assumptions),
    )


def _make_order_error(evidence: str) -> StriateError:
    return StriateError(
        f"This benchmark's data did not name their images, and were matched to them in natural order, but {evidence}. "
        "Add it again with `overwrite=True`, and `image_order=natural` or `image_order=lexicographic`."
    )


def _load_data(*, name: str, **_settings: object) -> "NeuralData":
    from striate.benchmarks.recordings.saved_data import read_saved_data

    return read_saved_data(name, read_manifest(name))
