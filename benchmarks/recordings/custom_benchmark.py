"""`striate.recordings`: a benchmark from the user's own responses and images."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.base import REGIONS
from striate.benchmarks.measurement import Note
from striate.benchmarks.metrics.splits import merge_groupings
from striate.benchmarks.neural.recording import Dissimilarities, NeuralData
from striate.benchmarks.recordings.assumptions import Assumption, UserBenchmark
from striate.benchmarks.recordings.fmri.map_files import get_stem
from striate.benchmarks.recordings.fmri.sessions import pair_beta_sources
from striate.benchmarks.recordings.images.display import DisplayOptions
from striate.benchmarks.recordings.images.duplicates import find_duplicates
from striate.benchmarks.recordings.images.image_set import Images, ImageSet, read_images
from striate.benchmarks.recordings.images.summaries import ImageSummaries, ImageSummary
from striate.benchmarks.recordings.loading import LoadedData, load_dissimilarities, load_responses
from striate.benchmarks.recordings.options import (
    ImageOrder,
    ReadOptions,
    check_degrees,
    parse_missing,
    parse_pair,
    parse_window,
)
from striate.benchmarks.recordings.readers.dispatch import Source, split_sources
from striate.benchmarks.recordings.readers.side_input import SideInput
from striate.benchmarks.recordings.roles import (
    AmbiguousInputError,
    AssumedUnits,
    RoleAssignments,
    check_options_used,
    parse_roles,
)
from striate.benchmarks.recordings.saved_benchmarks import RDM_METHOD, RESPONSE_METHOD
from striate.benchmarks.recordings.session_builder import SessionInputs
from striate.benchmarks.recordings.spaces import SPACES_SETTING
from striate.benchmarks.recordings.validation.image_order import make_image_order_error
from striate.benchmarks.results import UNSTATED_SPECIES
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.hashing import hash_array, hash_json

MAX_IMAGES_FOR_BASELINE = 2000  # beyond this, the pixel baseline costs more than most models
RESPONSE_KEYWORDS = (
    *("window", "baseline", "bins", "by_time", "onset_column"),
    *("unit_labels", "groups", "split", "min_reliability", "mask", "volumes"),
)


@dataclass(frozen=True, kw_only=True, repr=False)
class CustomBenchmark(UserBenchmark):
    """A benchmark that holds its data in memory.

    Attributes:
        images: All of the user's images, for `add_benchmark`.
        roles: How each source was read, by its name, for `inspect`.
    """

    images: ImageSet
    roles: dict[str, RoleAssignments]


def recordings(
    responses: "Source | None" = None,
    images: Images | None = None,
    *,
    rdm: "Source | None" = None,
    mask: Any = None,
    volumes: "SideInput | None" = None,
    region: str | None = None,
    degrees: float | None = None,
    species: str = UNSTATED_SPECIES,
    offset: Sequence[float] | None = None,
    window: Sequence[float] | None = None,
    baseline: Sequence[float] | None = None,
    bins: Sequence[float] | None = None,
    by_time: bool = False,
    onset_column: str | None = None,
    axes: str | Sequence[str] | None = None,
    variable: str | None = None,
    stimulus_column: str | None = None,
    role: str | Sequence[str] | Mapping[str, str] | None = None,
    image_order: ImageOrder | None = None,
    count_from: int | None = None,
    missing: str | float | Sequence[float] | None = None,
    rdm_type: str | None = None,
    region_labels: str | Sequence[str] | None = None,
    unit_labels: "SideInput | None" = None,
    groups: "SideInput | None" = None,
    split: "SideInput | None" = None,
    twins: str | None = None,
    min_reliability: float | None = None,
    white: float | None = None,
    background: str | None = None,
    exif_rotation: str | None = None,
    image_shape: str | None = None,
) -> CustomBenchmark:
    """Turn your own data into a benchmark for `score`.

    If the data can be read in several ways, the error lists the option that selects each.

    Args:
        responses: A file, an array, a pandas, xarray or nibabel object, or a dict by image name. For several
            sessions, a directory, a list of files, or a dict by session name.
        images: A directory, a zip, a tar, an array, or a list or dict of arrays or PIL images.
        rdm: Dissimilarity matrices, square or condensed, or rsatoolbox's `RDMs`, in place of `responses`.
        mask: For NIfTI or GIFTI `responses`, a binary mask or an atlas in the same space: a file or a nibabel image.
            For several sessions, one for all, or a list or dict like `responses`.
        volumes: A table or a list that names each volume's image, shared by the sessions or given like `mask`.
        region: The recorded region: V1, V2, V4, IT or any other name.
        degrees: The images' width on the screen.
        species: The recorded species, for the tables and the methods paragraph.
        offset: The images' centre, in degrees right of and above the centre of view.
        window: The start and end of the response window, in ms from stimulus onset.
        baseline: A window whose mean rate is subtracted.
        bins: The first time bin's start and the bins' width in ms, if the file does not give them.
        by_time: Score each time bin too.
        onset_column: The column of an NWB file's trials that gives the stimulus onset.
        axes: An array's axes in order, from stimuli, units, repeats, time and sessions.
        variable: The array, sheet, column or NWB table to read.
        stimulus_column: The column or variable that identifies each row's image.
        role: The role of a column or variable, by its name or a glob pattern, as in {"pupil": "ignore"}.
        image_order: The order of the images in inputs that do not name them: "natural", "lexicographic", or the names,
            in a list or a text file.
        count_from: 0 or 1, if numeric image ids are indices into that order.
        missing: The numbers that mark a missing value, "trials:NUMBER" for one that marks only whole trials, or "none".
        rdm_type: "dissimilarity" or "similarity", if the values of `rdm` look like similarities.
        region_labels: The labels that stand for `region`, or "all".
        unit_labels: Each unit's animal, array or area: a table, a Series, or a dict by column or by unit.
        groups: Keeps related images in one fold: a column, "folder", a table, a Series, a dict, or a list.
        split: "train" or "test" for each image, in place of cross-validation, in any form that `groups` takes.
        twins: Which images count as duplicates: "near", or only "exact" copies.
        min_reliability: Leave out units that are less reliable on the training stimuli.
        white: The pixel value of white, in images of more than 8 bits.
        background: The colour behind transparent pixels. By default, the screen's grey.
        exif_rotation: "apply" or "ignore", for files with an EXIF rotation tag.
        image_shape: The shape of an array of images, with n for the axis that counts them, as in "n,48,64,3".
    """
    parameters = locals().items()
    arguments = {name: value for name, value in parameters if value is not None and value is not False}
    _check_arguments(arguments)
    assert images is not None and degrees is not None  # noqa: PT018
    if role is not None:
        arguments["role"] = [f"{name}={assigned_role}" for name, assigned_role in parse_roles(role).items()]
    options = _parse_options(arguments)
    display = DisplayOptions(white=white, background=background, exif_rotation=exif_rotation, image_shape=image_shape)
    image_set = read_images(images, display)
    summaries = ImageSummaries(image_set.image_loaders)
    stimuli = Stimuli(
        image_set.names, image_set.image_loaders, float(degrees), parse_pair("offset", offset) or (0.0, 0.0)
    )
    inputs = SessionInputs(
        images=image_set.index,
        stimuli=stimuli,
        load_features=summaries.load_features,
        groups=groups,
        split=split,
        unit_labels=unit_labels,
    )
    parameter, load = ("responses", load_responses) if rdm is None else ("rdm", load_dissimilarities)
    source = arguments[parameter]
    root_roles = RoleAssignments(options)
    if mask is None:
        sources = split_sources(source, image_set.index, parameter)
    else:
        sources = pair_beta_sources(source, mask, volumes)
    loaded = load(sources, inputs, root_roles)
    check_options_used(options, root_roles.usage)

    used_stimuli = stimuli.subset(loaded.image_indices)
    used_summaries = summaries.get_summaries(loaded.image_indices)
    duplicate_groups = find_duplicates(used_summaries, twins)
    data = _mark_duplicates(loaded.data, dict(zip(used_stimuli.names, duplicate_groups, strict=True)))
    contents = summaries.list_contents(loaded.image_indices)
    settings: dict[str, object] = {
        "region": options.region,
        "species": species,
        "window": loaded.window,
        "baseline": options.baseline,
    }
    settings |= {name: True for name in ("by_time", "split") if name in arguments}
    if loaded.spaces:
        settings[SPACES_SETTING] = {name: space.to_json() for name, space in loaded.spaces.items()}
    stem = get_stem(source) if isinstance(source, str | Path) else "recordings"
    return CustomBenchmark(
        id=f"{stem}.{options.region}-{'pls' if rdm is None else 'rdm'}",
        family="recordings",
        region=options.region,
        species=species,
        method=RESPONSE_METHOD if rdm is None else RDM_METHOD,
        loader=lambda **_: data,
        settings=settings,
        source_hashes={
            "stimuli": hash_json(contents, used_stimuli.names, stimuli.degrees, stimuli.offset),
            "recordings": _hash_data(data),
        },
        metric="pls" if rdm is None else None,
        min_reliability=min_reliability,
        citations=("schrimpf2018",) if rdm is None else ("nili2014",),
        notes=(*_list_reading_notes(loaded, image_set), *_list_image_notes(used_summaries, duplicate_groups)),
        uses_nested_selection=True,
        has_pixel_baseline=len(used_stimuli) <= MAX_IMAGES_FOR_BASELINE,
        arguments=arguments,
        assumptions=_list_assumptions(loaded, image_set, arguments),
        images=image_set,
        roles=loaded.roles,
    )


def _check_arguments(arguments: Mapping[str, Any]) -> None:
    absent = [f"`{name}`" for name in ("images", "region", "degrees") if name not in arguments]
    if absent:
        raise StriateError(
            f"Your own recordings need all of `images`, `region` and `degrees`; missing: {', '.join(absent)}."
        )
    if ("responses" in arguments) == ("rdm" in arguments):
        raise StriateError("Pass exactly one of `responses` and `rdm`.")
    if "volumes" in arguments and "mask" not in arguments:
        raise StriateError("`volumes` applies to NIfTI and GIFTI `responses`, which also require `mask`.")
    check_degrees(arguments["degrees"])
    parameter, excluded_names = ("rdm", RESPONSE_KEYWORDS) if "rdm" in arguments else ("responses", ("rdm_type",))
    for name in excluded_names:
        if name in arguments:
            raise StriateError(f"`{name}` does not apply to `{parameter}`. Leave it out.")


def _parse_options(arguments: Mapping[str, Any]) -> ReadOptions:
    region = arguments["region"]
    if not re.fullmatch(r"\w[\w .+/-]{0,39}", region):
        raise StriateError(f"`region` must be a short name, such as V4, LOC or VISp; got '{region}'.")
    user_roles = parse_roles(arguments.get("role"))
    if "stimulus_column" in arguments:
        user_roles[arguments["stimulus_column"]] = "stimulus"
    axes = arguments.get("axes")
    region_labels = arguments.get("region_labels", ())
    image_order = arguments.get("image_order")
    image_values = arguments.get("groups"), arguments.get("split")
    return ReadOptions(
        region=region.upper() if region.upper() in REGIONS else region,
        region_labels=tuple(region_labels.split(",") if isinstance(region_labels, str) else map(str, region_labels)),
        variable=arguments.get("variable"),
        axes=axes if isinstance(axes, str | None) else ",".join(axes),
        roles=user_roles,
        count_from=arguments.get("count_from"),
        image_order=image_order if isinstance(image_order, str | Path | None) else list(image_order),
        missing=parse_missing(arguments.get("missing")),
        image_columns=tuple(value for value in image_values if isinstance(value, str)),
        has_split="split" in arguments,
        window=parse_window("window", arguments.get("window")),
        baseline=parse_window("baseline", arguments.get("baseline")),
        bins=parse_pair("bins", arguments.get("bins")),
        by_time="by_time" in arguments,
        onset_column=arguments.get("onset_column"),
        rdm_type=arguments.get("rdm_type"),
    )


def _mark_duplicates(data: NeuralData, groups_by_name: Mapping[str, int]) -> NeuralData:
    """Return `data` with each image's group of duplicates."""

    def get_groups(stimuli: Stimuli) -> np.ndarray:
        return merge_groupings([np.array([groups_by_name[name] for name in stimuli.names])])

    if isinstance(data, Dissimilarities):
        return replace(data, duplicate_groups=get_groups(data.stimuli))
    return [replace(session, duplicate_groups=get_groups(session.stimuli)) for session in data]


def _hash_data(data: NeuralData) -> str:
    if not isinstance(data, Dissimilarities):
        return hash_json([session.compute_hash() for session in data])
    assert data.duplicate_groups is not None
    return hash_json([hash_array(data.pairs), data.subjects, data.duplicate_groups.tolist()])


def _list_reading_notes(loaded: LoadedData, image_set: ImageSet) -> list[Note]:
    remarks = [*image_set.remarks]
    for roles in loaded.roles.values():
        remarks += roles.remarks
    remarks += loaded.remarks
    unused_count = len(image_set) - len(loaded.image_indices)
    if unused_count:
        remarks.append(f"{unused_count} images have no responses, and are not used.")
    return [Note(text, in_methods=False) for text in dict.fromkeys(remarks)]


def _list_image_notes(summaries: Sequence[ImageSummary], duplicate_groups: np.ndarray) -> list[Note]:
    notes = []
    duplicate_count = len(duplicate_groups) - len(set(duplicate_groups))
    if duplicate_count:
        notes.append(
            Note(f"{duplicate_count} images equal another, exactly or nearly, and are never tested against it.")
        )
    non_square_count = sum(not summary.is_square for summary in summaries)
    if non_square_count:
        text = "of the images are not square. As in Brain-Score, the usual preprocessing squashes them."
        notes.append(Note(f"{non_square_count} {text}"))
    return notes


def _list_assumptions(loaded: LoadedData, image_set: ImageSet, arguments: Mapping[str, Any]) -> tuple[Assumption, ...]:
    assumptions = []
    if loaded.is_order_unconfirmed:
        make_error = partial(make_image_order_error, images=image_set.index)
        load_alternative = partial(recordings, **{**arguments, "image_order": "lexicographic"})
        assumptions.append(Assumption(make_error, load_alternative, fails_at_chance=True))
    for assumed_units in filter(None, (roles.assumed_units for roles in loaded.roles.values())):
        load_alternative = partial(recordings, **{**arguments, "axes": assumed_units.repeat_axes})
        make_error = partial(_make_axes_error, assumed_units)
        assumptions.append(Assumption(make_error, load_alternative, confirming_raw=assumed_units.max_repeat_raw))
        break  # `axes` applies to every source, so one alternative covers them all
    return tuple(assumptions)


def _make_axes_error(assumed_units: AssumedUnits, evidence: str) -> AmbiguousInputError:
    choices = [
        ({"axes": assumed_units.unit_axes}, "they are several units"),
        ({"axes": assumed_units.repeat_axes}, "they are one unit's repeats"),
    ]
    return AmbiguousInputError(f"The responses were read as several units, but {evidence}.", choices)
