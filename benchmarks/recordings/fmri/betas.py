"""Responses from a series of brain maps: a row for each volume, and a unit for each voxel or vertex of a mask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from striate.benchmarks.recordings.column_aliases import match_names
from striate.benchmarks.recordings.columns import Columns, count_distinct, counts_up, format_key, format_sample
from striate.benchmarks.recordings.fmri.map_files import MapSeries, open_maps
from striate.benchmarks.recordings.join import find_key_column, join_rows
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.limits import check_array_size
from striate.benchmarks.recordings.readers.side_input import UNTITLED_INDEX, UNTITLED_VALUES, read_columns
from striate.benchmarks.recordings.regions import select_region
from striate.benchmarks.recordings.response_table import ResponseTable
from striate.benchmarks.recordings.roles import RoleAssignments
from striate.benchmarks.recordings.spaces import Space, check_same_space
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.progress import track_progress

VOLUME_TITLES = tuple(noun + suffix for noun in ("volume", "beta") for suffix in ("", "id", "index", "number", "name"))
BIDS_MISSING_CELL = "n/a"
NAME_COLUMN = "volume_name"
LABEL_TOLERANCE = 1e-3  # a NIfTI scale factor leaves integer labels slightly inexact


@dataclass(frozen=True)
class BetaSource:
    """The inputs of one fMRI session.

    Attributes:
        files: Paths or nibabel images, by name. Several hold one volume each.
        mask: A path or a nibabel image.
        volumes: A table with a row for each volume, or None.
    """

    files: Mapping[str, Any]
    mask: Any
    volumes: Any


def read_betas(source: BetaSource, images: KeyIndex, roles: RoleAssignments) -> ResponseTable:
    """Read the masked voxels of each volume, and match the volumes to `images`."""
    first_file, *other_files = source.files.values()
    series = open_maps(first_file, "responses")
    space = series.space
    mask_series = open_maps(source.mask, "mask")
    check_same_space(mask_series.space, "`mask`", space, "`responses`")
    is_selected, unit_columns = _read_mask(mask_series, roles)
    volume_names = list(source.files) if other_files else series.names
    row_columns = _read_row_columns(source.volumes, volume_names, images)
    if source.volumes is None and NAME_COLUMN not in row_columns and len(volume_names) != len(images):
        raise StriateError(
            f"`responses` has {len(volume_names)} volumes, and there are {len(images)} images. Pass `volumes`, a table "
            "that names each volume's image."
        )
    if source.volumes is not None and find_key_column(row_columns, images, roles) is None:
        raise StriateError(
            f"`volumes` must have a column that identifies the images, such as '{images.names[0]}'; got the columns "
            f"{format_sample(list(row_columns))}. Make the names agree, or pass `stimulus_column`."
        )
    image_indices = join_rows(row_columns, len(volume_names), images, roles)

    shape = len(volume_names), int(is_selected.sum())
    check_array_size(8 * shape[0] * shape[1], "The masked part of `responses`")
    values = np.empty(shape)
    selected_indices = np.nonzero(is_selected)
    for index in track_progress(range(len(values)), "Reading volumes"):
        if other_files:
            volume = _read_single_volume(source.files[volume_names[index]], volume_names[index], space)
        else:
            volume = series.read_map(index)
        values[index] = volume[selected_indices]
    roles.descriptions["responses"] = f"holds {len(values)} volumes of {space.describe_shape()}"
    roles.descriptions["mask"] = f"selects {shape[1]} of them"
    roles.exempt_from_patterns(space.unit_kind)
    return ResponseTable(
        values=values[..., None, None],
        image_indices=image_indices,
        row_columns=row_columns,
        unit_columns=unit_columns | {space.unit_kind: space.format_unit_names(is_selected)},
        space=space,
    )


def _read_single_volume(file: str | Path, name: str, space: Space) -> np.ndarray:
    series = open_maps(file, "responses")
    check_same_space(series.space, name, space, "the first volume")
    return series.read_map(0)


def _read_mask(series: MapSeries, roles: RoleAssignments) -> tuple[np.ndarray, Columns]:
    """Return whether each voxel is in the requested region, and the selected voxels' labels if the mask is an atlas."""
    if len(series.names) != 1:
        raise StriateError(f"`mask` must have one volume; got {len(series.names)}.")
    values = np.nan_to_num(series.read_map(0).astype(float))
    is_selected = values != 0
    levels, codes = np.unique(values[is_selected], return_inverse=True)
    if not len(levels):
        raise StriateError("`mask` must select some voxels or vertices; all of its values are 0 or NaN.")
    if len(levels) > 1 and not np.allclose(levels, levels.round(), rtol=0, atol=LABEL_TOLERANCE):
        raise StriateError(
            f"`mask` must be binary or hold integer labels; got {len(levels)} values from {levels[0]:g} to "
            f"{levels[-1]:g}. Threshold it first."
        )
    labels = np.array([series.label_names.get(round(level)) or str(round(level)) for level in levels])[codes]
    if len(levels) == 1:  # this refuses a label that names another region
        select_region({}, {"mask": labels}, len(labels), roles)
        return is_selected, {}
    roles.exempt_from_patterns("roi")
    is_in_region = select_region({"roi": labels}, {}, len(labels), roles)
    is_selected[is_selected] = is_in_region
    return is_selected, {"roi": labels[is_in_region]}


def _read_row_columns(table: Any, volume_names: Sequence[str], images: KeyIndex) -> Columns:
    """Return the columns of `table`, which is the option `volumes` or None, and the volumes' names if they differ."""
    columns = {} if table is None else read_columns(table, images, "volumes")
    if list(columns) in ([UNTITLED_VALUES], [UNTITLED_INDEX]):  # a bare list identifies the images
        columns = {"image": next(iter(columns.values()))}
    for title, column in columns.items():
        if column.dtype.kind in "OU":
            columns[title] = np.where(column == BIDS_MISSING_CELL, "", column)
    row_counts = {len(column) for column in columns.values()}
    if row_counts - {len(volume_names)}:
        raise StriateError(
            f"`volumes` must have a row for each of the {len(volume_names)} volumes of `responses`; got "
            f"{row_counts.pop()} rows. Name the image of a volume that has none 'blank'."
        )
    for title in match_names(columns, VOLUME_TITLES)[:1]:
        order = _find_volume_order(title, columns.pop(title), volume_names)
        columns = {name: column[order] for name, column in columns.items()}
    names = np.array(volume_names)
    if count_distinct(names) > 1 and (table is None or (images.find(names) >= 0).any()):
        columns[NAME_COLUMN] = names
    return columns


def _find_volume_order(title: str, keys: np.ndarray, volume_names: Sequence[str]) -> np.ndarray:
    """Return each volume's row, given the `keys` in the column `title`: the volumes' names, or their numbers."""
    texts = [format_key(key) for key in keys]
    if all(text.isdecimal() for text in texts):
        numbers = np.array(texts, dtype=int)
        if counts_up(np.sort(numbers)):
            return numbers.argsort()
    rows_by_name = {text.partition(".nii")[0].partition(".gii")[0]: row for row, text in enumerate(texts)}
    if sorted(rows_by_name) == sorted(volume_names):
        return np.array([rows_by_name[name] for name in volume_names])
    raise StriateError(
        f"'{title}' in `volumes` must hold each volume's name, or its number from 0 or 1, once; got "
        f"{format_sample(keys)}. Without that column, the rows follow the volumes' order."
    )
