"""Per-voxel scores, written as maps in the space of the responses."""

import re
from dataclasses import replace

from striate.benchmarks.measurement import ScoreArrays
from striate.benchmarks.metrics.bootstrap import split_session_arrays
from striate.benchmarks.metrics.correlation import nan_mean
from striate.benchmarks.recordings.fmri.map_files import encode_map
from striate.benchmarks.recordings.spaces import SPACES_SETTING, Space
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.overwrite_guard import OutputFile
from striate.model_zoo.utils.progress import log_status
from striate.model_zoo.utils.storage import Json

MAP_NAME = "held-out Pearson r"


def plan_score_maps(settings: Json, output: OutputFile) -> list[tuple[Space, OutputFile]]:
    """Return the space and the checked destination of each session of a benchmark with `settings`.

    Several sessions each get a file, whose name begins with the session's: `sub-01_scores.nii` for `scores.nii`.
    """
    spaces = {name: Space.from_json(fields) for name, fields in settings.get(SPACES_SETTING, {}).items()}
    if not spaces:
        raise StriateError(
            f"`save_units` can be a brain map only for NIfTI or GIFTI `responses`; got {output.path}. Use .csv or .nc."
        )
    maps: list[tuple[Space, OutputFile]] = []
    for name, space in spaces.items():
        if not output.path.name.lower().endswith(space.suffixes):
            raise StriateError(
                f"`save_units` must end in {' or '.join(space.suffixes)} for a map of {space.describe_shape()}; "
                f"got {output.path}."
            )
        prefix = re.sub(r"[^\w-]+", "_", name).strip("_") + "_" if len(spaces) > 1 else ""
        session_output = replace(output, path=output.path.with_name(prefix + output.path.name))
        if any(session_output == other_output for _, other_output in maps):
            raise StriateError(f"Two sessions would both be saved as {session_output.path}. Rename the session {name}.")
        session_output.check()
        maps.append((space, session_output))
    return maps


def save_score_maps(score_arrays: ScoreArrays, settings: Json, output: OutputFile) -> None:
    """Write each session's mean held-out r for each voxel or vertex, with NaN for those that were not scored."""
    maps = dict(zip(settings.get(SPACES_SETTING, ()), plan_score_maps(settings, output), strict=True))
    for name, arrays in split_session_arrays(score_arrays).items():
        space, session_output = maps[name] if len(maps) > 1 else next(iter(maps.values()))
        values = space.build_map(arrays["unit_names"], nan_mean(arrays["correlations"], 0))
        is_compressed = output.path.suffix.lower() == ".gz"
        session_output.write_bytes(encode_map(values, space, MAP_NAME, is_compressed))
        if len(maps) > 1:
            log_status(f"Saved {session_output.path}")
