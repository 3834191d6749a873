"""Everything that reads data stored by an earlier release: format 1, and results of format 2 with known faults.

Stored results are converted in memory, and their files are never rewritten. Every entry point imports this module,
so it imports the catalogue, NumPy and torch only inside the functions that need them.
"""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, cast

from striate.benchmarks.measurement import ScoreArrays
from striate.benchmarks.result_schema import CommonDetails, Provenance, has_nested_selection
from striate.benchmarks.results import UNSTATED_SPECIES, LayerChoice, Result
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.storage import Json, get_cache_path, get_data_path, write_atomically

if TYPE_CHECKING:
    from striate.benchmarks.activations.model_identity import ModelIdentity
    from striate.benchmarks.activations.model_runner import ModelRunner

# The files and directories that cannot be recomputed. Format 1 kept them in the cache directory.
PERSISTENT_NAMES = ("benchmarks", "leaderboard.json", "maps", "results")


class _SessionScores(TypedDict):
    raw: float


# The families' entries of `Result.details` that the migrations read, as formats 1 and 2 stored them.
_StoredDetails = TypedDict(
    "_StoredDetails",
    {
        "family": str,
        "from": str,  # "weights" or "responses": what a filter bank was read from
        "subjects": int,
        "people": int,
        "per_subject": list[float],
        "by_session": dict[str, _SessionScores],
        "parts": str,  # what the keys of `by_session` are, if not sessions
    },
    total=False,
)


def move_data_out_of_cache() -> None:
    """Move the results, layer maps, added benchmarks and imported scores from the cache to the data directory.

    Call this before stored data are used. If nothing is left to move, it costs four `stat` calls. It moves one file
    at a time, so an interrupted move loses nothing, and the next call resumes it.
    """
    cache_directory = get_cache_path()
    data_directory = get_data_path()
    roots = [cache_directory / name for name in PERSISTENT_NAMES]
    if cache_directory == data_directory or not any(root.exists() for root in roots):
        return
    import filelock

    data_directory.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(data_directory / ".moving"):
        paths = list(roots)
        for root in roots:
            paths += root.rglob("*")
        for path in sorted(paths, reverse=True):  # a directory comes after its contents
            if path.is_dir():
                path.rmdir()
            elif path.is_file():
                _move_file(path.relative_to(cache_directory), cache_directory, data_directory)


def _move_file(relative_path: Path, cache_directory: Path, data_directory: Path) -> None:
    source_path = cache_directory / relative_path
    target_path = data_directory / relative_path
    if target_path.exists():  # an older release has run since the first move, and neither copy may be lost
        target_path = data_directory / "from-cache" / relative_path
    with write_atomically(target_path) as temporary_path:
        shutil.copy2(source_path, temporary_path)
    source_path.unlink()


def migrate_leaderboard(content: Json) -> Json:
    """Convert the `content` of leaderboard.json to format 2 in place, and return it.

    Format 1 had one date for each model, and no precision. Rows with the same date came from one export, so their
    precision is inferred together.
    """
    rows_by_date: dict[str | None, list[Json]] = defaultdict(list)
    for name, row in content["models"].items():
        if "dates" not in row:
            row["name"] = name
            rows_by_date[row["date"]].append(row)
    for date, rows in rows_by_date.items():
        decimal_count = _infer_decimal_count(rows)
        for row in rows:
            row["dates"] = dict.fromkeys(row["scores"], date)
            row["decimals"] = dict.fromkeys(row["scores"], decimal_count)
    return content


def _infer_decimal_count(rows: Iterable[Json]) -> int:
    """Return the precision of a format-1 export, which had either two or three decimals."""
    for row in rows:
        if any(score != round(score, 2) for score in row["scores"].values()):
            return 3
    return 2


def list_format_1_result_paths() -> list[Path]:
    """Return the paths of the stored results of format 1: results/MODEL_KEY/CACHE_KEY.json."""
    return sorted(get_data_path("results").glob("*/[!.]*.json"))


def find_format_1_score_arrays(model_key: str, cache_key: str) -> Path | None:
    """Return the path of a result's score arrays if format 1 stored them, and otherwise None."""
    path = get_data_path("results", model_key, f"{cache_key}.npz")
    return path if path.exists() else None


def list_format_1_layer_map_paths() -> list[Path]:
    """Return the paths of the layer maps of format 1, newest first. Only their content identifies their model."""
    return sorted(get_data_path("maps").glob("*.json"), key=lambda path: path.stat().st_mtime, reverse=True)


def migrate_result(record: Json) -> Result:
    """Convert a format-1 `record`, without its `format_version`, to a `Result` whose `traits` are still empty."""
    record["details"].pop("layer_notes", None)
    result = Result(**record, caveats=[], traits={})
    _migrate_details(result.common_details, result.provenance)
    _migrate_provenance(result.provenance)
    result.notes.extend(_list_missing_notes(result))
    result.caveats.extend(result.notes)  # format 1 did not record which notes a methods paragraph needs
    return result


def _migrate_details(details: CommonDetails, provenance: Provenance) -> None:
    """Assign the families and the layer choice that format 1 did not distinguish."""
    from striate.model_zoo.sources.pixels import PIXELS

    if details["method"].startswith("own recordings"):
        details["family"] = "recordings"
    elif details["species"] == "see Brain-Score":
        details["family"] = "brainscore"
        details["species"] = UNSTATED_SPECIES
    if details["layer_choice"] == LayerChoice.MAP and provenance["model_source"] == PIXELS:
        details["layer_choice"] = str(LayerChoice.ONLY)


def _migrate_provenance(provenance: Provenance) -> None:
    """Mark `provenance` as migrated, and bring its citations and preprocessing to the form of format 2."""
    from striate.model_zoo.sources.base import CITATION_NEEDED
    from striate.model_zoo.sources.pixels import PIXELS

    provenance["from_format_1"] = True
    if not provenance["citations"]["model"] and provenance["model_source"] != PIXELS:
        provenance["citations"]["model"] = [CITATION_NEEDED]
    if provenance["preprocessing"]:  # format 1 identified a user's preprocessing by its output for a probe image
        provenance["preprocessing"].pop("probe_sha256", None)


def _list_missing_notes(result: Result) -> list[str]:
    """Return the notes that `result` needs, and that format 1 did not store."""
    from striate.benchmarks.catalogue import load_catalogue

    notes = []
    benchmark = load_catalogue().get(result.provenance["benchmark"])
    if result.layer_choice == LayerChoice.MAP and benchmark and benchmark.same_images_as:
        notes.append(f"A local layer map chooses the layer on the same images, with {benchmark.same_images_as}.")
    if "groups" in result.provenance["arguments"]:
        notes.append("Related stimuli stayed in one fold.")
    if _has_lost_sign(result):
        notes.append("The raw value is negative, and this score has lost its sign. Score the model again.")
    return notes


def is_from_format_1(result: Result) -> bool:
    """Return whether `result` was migrated from format 1, whose data hashes also covered the wording of notes."""
    return result.provenance.get("from_format_1", False)


def matches_format_1_model(result: Result, identity: "ModelIdentity", black_box_name: str | None) -> bool:
    """Return whether a format-1 `result` belongs to a model.

    Format 1 did not hash a user's code, so only a black box or a network that a library builds can be recognized.

    Args:
        result: A result of format 1.
        identity: The model's hashes.
        black_box_name: The model's name if it is a black box, and otherwise None.
    """
    from striate.model_zoo.sources import requires_code_execution

    provenance = result.provenance
    model_name = provenance["model_source"]
    if black_box_name is not None:
        return model_name == black_box_name
    if model_name is None or identity.code_hash or requires_code_execution(model_name):
        return False
    return (
        provenance["weights_sha256"] == identity.weights_hash
        and provenance["structure_sha256"] == identity.structure_hash
        and provenance["preprocessing"] == (identity.preprocessing or {})
    )


def may_use_other_layer_map(result: Result, map_field_of_view: float) -> bool:
    """Return whether `result` may come from another layer map than the one at `map_field_of_view` degrees.

    Format 1 did not record whether the user gave the field of view, which selects the layer map.
    """
    return is_from_format_1(result) and result.common_details.get("field_of_view") != map_field_of_view


def has_corrected_fault(
    result: Result, identity: "ModelIdentity", get_readout_revision: Callable[[str | None, Json], str | None]
) -> bool:
    """Return whether an earlier release measured `result` with a fault that has been corrected since.

    Args:
        result: A stored result.
        identity: The hashes of its model.
        get_readout_revision: `compute_readout_revision` for that model, given a layer and details.
    """
    if has_outdated_interval(result) or _has_lost_sign(result):
        return True
    if "readout_revision" in result.provenance:  # stored after the corrections below
        return False
    if identity.prompts_hash and result.layer in (None, "logits"):
        return True
    return get_readout_revision(result.layer, result.details) is not None


def _has_lost_sign(result: Result) -> bool:
    """Return whether format 1 squared a negative raw value into a positive score."""
    return is_from_format_1(result) and result.raw < 0 < result.score


def has_outdated_interval(result: Result) -> bool:
    """Return whether `result` is a mean over several subjects, stored when intervals treated subjects as fixed."""
    details = result.get_details(_StoredDetails)
    subject_count = max(details.get("subjects", 1), details.get("people", 1))
    return subject_count > 1 and result.statistics_version == 1


def compute_readout_revision(
    layer: str | None,
    details: Mapping[str, object],
    identity: "ModelIdentity",
    load_runner: Callable[[], "ModelRunner"] | None,
) -> str | None:
    """Return the revision that enters a result's id if format 2 read `layer` along the wrong axes, or else None.

    Args:
        layer: The result's layer.
        details: The result's details, including `family`.
        identity: The hashes of the result's model.
        load_runner: Loads the model, or None for a black box. It is called only for a result of central units.
    """
    from striate.benchmarks.activations.model_identity import READOUT_REVISION

    if layer in identity.repooled_layers:
        return READOUT_REVISION
    if has_nested_selection(details) and identity.has_repooled_candidates:
        return READOUT_REVISION

    stored_details = cast(_StoredDetails, details)
    is_recorded_bank = stored_details["family"] == "filters" and stored_details["from"] == "responses"
    uses_central_units = is_recorded_bank or stored_details["family"] == "tuning"
    if load_runner is None or not uses_central_units:
        return None
    runner = load_runner()
    if layer is None or layer not in runner.layers:
        return None
    if is_recorded_bank and runner.visible_width < 1:  # format 2 mistook a cropped screen for the input
        return READOUT_REVISION
    from striate.benchmarks.activations.format_2_readout import has_same_central_units

    return None if has_same_central_units(runner.get_layout(layer)) else READOUT_REVISION


def load_migrated_score_arrays(result: Result) -> ScoreArrays:
    """Return the score arrays of `result`, adding `subject_values` if they were stored with subjects as fixed.

    Raises:
        StriateError: If the subjects' values cannot be recovered from the result's details.
    """
    import numpy as np

    score_arrays = result.evidence()
    if "subject_values" in score_arrays:
        return score_arrays
    details = result.get_details(_StoredDetails)
    subject_values = details.get("per_subject")
    if "by_session" in details and details.get("parts") != "time bins":
        subject_values = [session["raw"] for session in details["by_session"].values()]
    if subject_values:
        score_arrays.pop("replicates", None)  # the bootstrap draws them again, for each subject
        score_arrays["subject_values"] = np.array(subject_values)
    elif has_outdated_interval(result):
        raise StriateError(
            f"The result {result.id} of {result.model} on {result.benchmark} was stored without each subject's "
            "resampled scores, so a comparison would be overconfident. Score the model again."
        )
    return score_arrays
