"""Representational dissimilarity matrices (RDMs) of one or more subjects, from any source."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.column_aliases import contains_word, match_names
from striate.benchmarks.recordings.columns import Columns, concatenate_keys, counts_up, holds_numbers
from striate.benchmarks.recordings.join import find_key_column, join_rows
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.readers.array import check_real_numbers
from striate.benchmarks.recordings.readers.container import Container, check_unsupported
from striate.benchmarks.recordings.readers.dispatch import open_source, read_table_cells, select_table
from striate.benchmarks.recordings.readers.netcdf import (
    get_coordinates,
    get_data_array,
    list_data_variables,
    load_values,
)
from striate.benchmarks.recordings.readers.rdm_layouts import (
    MatrixStack,
    assign_matrix_axes,
    find_pair_columns,
    fits_image_count,
    get_matrix_axis_role,
    make_shape_error,
    stack_matrices,
    stack_pairs,
)
from striate.benchmarks.recordings.readers.rdm_table import read_rdm_cells, read_rdm_table
from striate.benchmarks.recordings.readers.rsatoolbox_rdms import open_rdms, stack_rdms
from striate.benchmarks.recordings.readers.selection import (
    find_user_variables,
    group_similar_names,
    list_foreign_variables,
    make_variable_error,
    refers_to_subjects,
)
from striate.benchmarks.recordings.readers.spreadsheet import format_table
from striate.benchmarks.recordings.readers.variables import Array, is_numeric_array, load_array, split_metadata_columns
from striate.benchmarks.recordings.regions import select_sources_by_region
from striate.benchmarks.recordings.roles import RoleAssignments
from striate.benchmarks.recordings.validation.dissimilarities import validate_matrices
from striate.model_zoo.utils.errors import StriateError, prefix_errors

if TYPE_CHECKING:
    import xarray

NON_SUBJECT_WORDS = frozenset(("ms", "t", "time", "bin", "layer", "block", "conv", "fc", "model", "roi"))


@dataclass(frozen=True)
class SubjectMatrix:
    """One subject's dissimilarities.

    Attributes:
        name: The subject's name within its source, or "" if it is the only one.
        matrix: Symmetric, with NaN for a missing pair.
        image_indices: The image of each row and column.
    """

    name: str
    matrix: np.ndarray
    image_indices: np.ndarray


def read_matrices(source: Any, images: KeyIndex, roles: RoleAssignments) -> list[SubjectMatrix]:
    """Read, validate and join every subject's matrix in one file or object."""
    if rdms := open_rdms(source):
        return _join_stack("", stack_rdms(rdms, roles), images, roles)
    stacks = _read_stacks(open_source(source, images, roles, "rdm"), images, roles)
    is_in_region = select_sources_by_region(list(stacks), roles, "subjects")
    subjects = []
    for (variable, stack), is_selected in zip(stacks.items(), is_in_region, strict=True):
        if is_selected:
            with prefix_errors(variable):
                subjects += _join_stack(variable, stack, images, roles)
    return subjects


def _read_stacks(source: Any, images: KeyIndex, roles: RoleAssignments) -> dict[str, MatrixStack]:
    """Return the matrices of each variable by its name. A single variable has no name."""
    if isinstance(source, Container):
        table_name = select_table(source, roles, aliases.RDM)
        if table_name is None:
            return _read_container(source, images, roles)
        source = source.tables[table_name]
    if isinstance(source, pd.DataFrame):
        return {"": read_rdm_table(format_table(source), images, roles)}
    if isinstance(source, Path):
        if source.suffix.lower() == ".nwb":
            raise StriateError(f"`rdm` cannot be an NWB file. Pass {source.name} as `responses`.")
        return {"": read_rdm_cells(read_table_cells(source, roles), images, roles)}
    if not hasattr(source, "data_vars"):
        return {"": _read_data_array(source, images, roles)}
    arrays = list_data_variables(source)
    names = _select_variables(arrays, {len(images), *source.sizes.values()}, roles)
    stacks = {}
    for name in names:
        array = get_data_array(source, name, list_foreign_variables(arrays, name, names))
        stacks[name if len(names) > 1 else ""] = _read_data_array(array, images, roles)
    return stacks


def _select_variables(arrays: dict[str, Array], lengths: set[int], roles: RoleAssignments) -> list[str]:
    """Return the variables that hold dissimilarities. `lengths` are those that the labels of their axes could have."""
    user_variables = find_user_variables(list(arrays), roles)
    if user_variables:
        return user_variables
    numeric = {name: arrays[name] for name in roles.list_unassigned(arrays) if is_numeric_array(arrays[name])}
    image_counts = [length for length in lengths if length > 2]
    fitting = [name for name in numeric if any(fits_image_count(arrays[name].shape, size) for size in image_counts)]
    candidates = match_names(fitting or numeric, aliases.RDM) or fitting
    if not candidates and len(numeric) == 1:  # a list of pairs may have any length
        candidates = list(numeric)
    if not candidates:
        raise make_shape_error([array.shape for array in arrays.values()], max(lengths))
    if len(candidates) > 1 and not _are_subjects(candidates):
        raise make_variable_error(candidates, arrays, roles)
    return candidates


def _are_subjects(names: list[str]) -> bool:
    """Return whether variables are named after subjects, or differ only in a number that counts nothing else."""
    if len(group_similar_names(names)) > 1 or any(contains_word(name, NON_SUBJECT_WORDS) for name in names):
        return False
    return all(map(refers_to_subjects, names)) or len({re.sub(r"\d+", "", name) for name in names}) == 1


def _read_container(container: Container, images: KeyIndex, roles: RoleAssignments) -> dict[str, MatrixStack]:
    all_names = container.names
    container = container.drop(roles.filter_by_role(all_names, "ignore"))
    vectors = container.get_vectors()
    key_lengths = {len(vector) for name, vector in vectors.items() if find_key_column({name: vector}, images, roles)}
    check_unsupported(container.unsupported, container.arrays, len(images), bool(key_lengths), roles)
    names = _select_variables(container.arrays, {len(images), *key_lengths}, roles)
    stacks = {}
    for name in names:
        siblings = next(group for group in group_similar_names(container.arrays) if name in group)
        variables = container.drop(list_foreign_variables(container.names, name, [*siblings, *names]))
        with prefix_errors(name if len(names) > 1 else ""):
            stack = stacks[name if len(names) > 1 else ""] = _read_variable(name, variables, images, roles)
        subject_count, image_count, _ = stack.matrices.shape
        roles.descriptions[name] = f"holds {subject_count} × {image_count} × {image_count} dissimilarities"
    roles.record_unused(all_names)
    return stacks


def _read_variable(name: str, container: Container, images: KeyIndex, roles: RoleAssignments) -> MatrixStack:
    """Read the array `name`, with the other variables of `container` as its labels."""
    values = load_array(container.arrays[name])
    check_real_numbers(values)
    others = container.drop([name])
    labels = others.get_vectors()
    longest_axis = int(np.argmax(values.shape))
    for other, array in others.arrays.items():
        labels |= split_metadata_columns(other, array, values.shape[longest_axis])
    pair_labels = _filter_by_length(labels, values.shape[longest_axis])
    pair_names = find_pair_columns(pair_labels, images, roles)
    if len(pair_names) == 2:
        rows = np.moveaxis(values, longest_axis, 0).reshape(values.shape[longest_axis], -1)
        return stack_pairs({other: labels[other] for other in pair_names}, rows, images, roles)
    key_name = find_key_column(labels, images, roles)
    image_count = len(labels[key_name]) if key_name else len(images)
    axes = assign_matrix_axes(values.shape, image_count, [None] * values.ndim, roles)
    matrix_sizes = [size for size, role in zip(values.shape, axes, strict=True) if role not in ("stimuli", "pairs")]
    texts = _find_matrix_titles(others.drop([key_name or ""]), math.prod(matrix_sizes))
    titles = concatenate_keys(*texts.values()) if texts else None
    stack = stack_matrices(values, axes, titles, roles)
    row_labels = _filter_by_length(labels, image_count)
    stack.row_labels = {other: column for other, column in row_labels.items() if other not in texts}
    return stack


def _find_matrix_titles(container: Container, matrix_count: int) -> Columns:
    """Return the variables that have one text for each stored matrix."""
    titles = {}
    for name, array in container.arrays.items():
        if isinstance(array, np.ndarray) and array.size == matrix_count > 1 and not holds_numbers(array.ravel()):
            titles[name] = array.ravel()
    return titles


def _filter_by_length(columns: Columns, length: int) -> Columns:
    return {name: values for name, values in columns.items() if len(values) == length}


def _read_data_array(array: "xarray.DataArray", images: KeyIndex, roles: RoleAssignments) -> MatrixStack:
    values = load_values(array)
    dimensions = list(map(str, array.dims))
    labels = [get_coordinates(array, [dimension]) for dimension in dimensions]
    for axis, columns in enumerate(labels):
        pair_names = find_pair_columns(columns, images, roles)
        if len(pair_names) == 2:
            rows = np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
            return stack_pairs({name: columns[name] for name in pair_names}, rows, images, roles)
    known_axes = [get_matrix_axis_role(dimension) for dimension in dimensions]
    for axis, columns in enumerate(labels):
        if known_axes[axis] != "subjects" and values.shape[axis] > 1 and find_key_column(columns, images, roles):
            known_axes[axis] = "stimuli"
    image_count = values.shape[known_axes.index("stimuli")] if "stimuli" in known_axes else len(images)
    if "stimuli" not in known_axes:  # an axis called `presentation` or `trial` may be one of the two
        known_axes = [
            None if size == image_count else role for role, size in zip(known_axes, values.shape, strict=True)
        ]
    axes = assign_matrix_axes(values.shape, image_count, known_axes, roles)
    other_dimensions = [name for name, role in zip(dimensions, axes, strict=True) if role not in ("stimuli", "pairs")]
    texts = [column for column in get_coordinates(array, other_dimensions).values() if not holds_numbers(column)]
    stack = stack_matrices(values, axes, concatenate_keys(*texts) if texts and other_dimensions else None, roles)
    image_axes = [axis for axis, role in enumerate(axes) if role == "stimuli"]
    coordinates = [column for axis in image_axes for column in labels[axis].values()]
    has_default_labels = image_count == len(images) and all(counts_up(column, starts=(0,)) for column in coordinates)
    if image_axes and not has_default_labels:
        axis_labels = [_promote_index(labels[axis], dimensions[axis], images, roles) for axis in image_axes]
        stack.row_labels, stack.column_labels = axis_labels
    return stack


def _promote_index(labels: Columns, dimension: str, images: KeyIndex, roles: RoleAssignments) -> Columns:
    """Make the coordinate of an image dimension its key, whatever its title, unless another one is."""
    if dimension in labels and not find_key_column(labels, images, roles) and not roles.get_user_role(dimension):
        return {"image" if name == dimension else name: values for name, values in labels.items()}
    return dict(labels)


def _join_stack(variable: str, stack: MatrixStack, images: KeyIndex, roles: RoleAssignments) -> list[SubjectMatrix]:
    """Match the rows and columns of `stack` to the images, and validate its values."""
    image_indices, matrices = _join_axes(stack, images, roles)
    has_image = image_indices >= 0
    image_indices, matrices = image_indices[has_image], matrices[:, has_image][:, :, has_image]
    if len(set(image_indices)) < len(image_indices):
        raise StriateError("Two rows of `rdm` name the same image. Average them, or remove one.")
    if len(image_indices) < 3:
        raise StriateError(f"`rdm` must cover at least 3 images; got {len(image_indices)}.")
    titles = stack.titles or [str(number) for number in range(1, len(matrices) + 1)]
    selected = np.flatnonzero(select_sources_by_region(titles, roles, "subjects"))
    pairs = validate_matrices(matrices[selected], [titles[index] for index in selected], roles)
    subjects = []
    above_diagonal = np.triu_indices(len(image_indices), 1)
    for index, subject_pairs in zip(selected, pairs, strict=True):
        matrix = np.zeros(matrices.shape[1:])
        matrix[above_diagonal] = matrix.T[above_diagonal] = subject_pairs
        name = f"{variable} {index + 1}".strip() if len(matrices) > 1 else variable
        subjects.append(SubjectMatrix(name, matrix, image_indices))
    return subjects


def _join_axes(stack: MatrixStack, images: KeyIndex, roles: RoleAssignments) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's image, and the matrices with their columns in the order of their rows."""
    if stack.image_indices is not None:
        return stack.image_indices, stack.matrices
    matrix_size = stack.matrices.shape[1]
    axis_labels = stack.row_labels, stack.column_labels
    if not all(find_key_column(labels, images, roles) for labels in axis_labels):
        labels = stack.column_labels | stack.row_labels  # keys on one axis apply to both
        return join_rows(labels, matrix_size, images, roles), stack.matrices
    row_images, column_images = (join_rows(labels, matrix_size, images, roles) for labels in axis_labels)
    if not np.array_equal(np.sort(row_images), np.sort(column_images)):
        raise StriateError("The rows and the columns of `rdm` must name the same images.")
    column_order = column_images.argsort(kind="stable")[row_images.argsort(kind="stable").argsort()]
    return row_images, stack.matrices[:, :, column_order]
