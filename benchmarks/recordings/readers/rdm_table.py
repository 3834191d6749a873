"""Dissimilarities from a table: a square matrix, or a row for each pair."""

import math
import re

import numpy as np
import pandas as pd

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.column_aliases import match_names
from striate.benchmarks.recordings.columns import Columns, counts_up
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.readers.column_series import select_response_columns
from striate.benchmarks.recordings.readers.rdm_layouts import (
    MatrixStack,
    assign_matrix_axes,
    find_pair_columns,
    stack_matrices,
    stack_pairs,
)
from striate.benchmarks.recordings.readers.spreadsheet import apply_default_header, apply_header, get_columns
from striate.benchmarks.recordings.readers.table import drop_summary_rows_with_remark
from striate.benchmarks.recordings.roles import RoleAssignments
from striate.benchmarks.recordings.text_cells import is_numeric, is_word, parse_floats
from striate.model_zoo.utils.errors import StriateError


def read_rdm_cells(cells: pd.DataFrame, images: KeyIndex, roles: RoleAssignments) -> MatrixStack:
    """Read a table of text whose first row may be a header."""
    values = cells.to_numpy()
    if _has_header(values, images):
        return read_rdm_table(apply_header(cells), images, roles)
    if all(map(is_numeric, values.T)) and not find_pair_columns(
        get_columns(apply_default_header(cells)), images, roles
    ):
        has_row_numbers = len(cells) not in (1, cells.shape[1]) and counts_up(values[:, 0])
        return _stack_unlabelled(np.squeeze(parse_floats(cells.iloc[:, int(has_row_numbers) :])), [], images, roles)
    return read_rdm_table(apply_default_header(cells), images, roles)


def read_rdm_table(table: pd.DataFrame, images: KeyIndex, roles: RoleAssignments) -> MatrixStack:
    """Read a table of text with a header."""
    table = drop_summary_rows_with_remark(table, images, roles)
    ignored = roles.filter_by_role(table.columns, "ignore")
    roles.record_unused(ignored)
    roles.exempt_from_patterns("image")
    table = table.drop(columns=ignored)
    if table.shape[1] > math.comb(len(images), 2) - 1:  # a row for each subject
        values = parse_floats(table.iloc[:, -math.comb(len(images), 2) :])
        return _stack_unlabelled(values, [], images, roles)
    if table.shape[1] >= len(table):
        return _read_square_table(table, images, roles)
    return _read_pair_table(table, images, roles)


def _has_header(cells: np.ndarray, images: KeyIndex) -> bool:
    first_row = cells[0]
    row_count, column_count = cells.shape
    if row_count < 2:
        return False
    if any(is_word(column[0]) and is_numeric(column[1:]) for column in cells.T):
        return True
    if row_count == column_count:  # numeric labels on both axes, or an empty diagonal
        has_corner = is_word(first_row[0]) or first_row[0] == ""
        return has_corner and (row_count == len(images) + 1 or cells[1, 1] != "")
    titles = first_row[1:] if first_row[0] == "" else first_row
    return row_count == column_count + 1 or (counts_up(titles, starts=(0,)) and row_count != math.comb(len(images), 2))


def _stack_unlabelled(values: np.ndarray, titles: list[str], images: KeyIndex, roles: RoleAssignments) -> MatrixStack:
    axes = assign_matrix_axes(values.shape, len(images), [None] * values.ndim, roles)
    return stack_matrices(values, axes, np.array(titles) if titles else None, roles)


def _read_square_table(table: pd.DataFrame, images: KeyIndex, roles: RoleAssignments) -> MatrixStack:
    all_titles = table.columns.to_numpy()
    titles = all_titles[images.find(all_titles) >= 0]
    if len(titles) != len(table):
        if sum(map(is_word, titles)) > 2:
            raise StriateError(
                f"`rdm` must be square; got {len(table)} rows, and {len(titles)} columns that name images."
            )
        titles = all_titles[-len(table) :]
    row_labels = get_columns(table.drop(columns=titles))
    has_default_titles = _is_default_index(titles, images) or titles[-1] == f"column {table.shape[1]}"
    column_labels: Columns = {} if has_default_titles else {"image": titles}
    for name, labels in list(row_labels.items()):
        has_default_labels = _is_default_index(labels, images)
        if set(labels) == set(titles) and not (has_default_titles and has_default_labels):
            column_labels = {"image": titles}
            if roles.get_user_role(name) is None:
                row_labels["image"] = row_labels.pop(name)
        elif has_default_labels and match_names([name], aliases.UNTITLED_INDEX):
            del row_labels[name]
    return MatrixStack(parse_floats(table[titles])[None], row_labels, column_labels)


def _is_default_index(labels: np.ndarray, images: KeyIndex) -> bool:
    """Return whether `labels` merely number all the images in order, as pandas, R and MATLAB do by default."""
    numbers = np.array([re.sub(r"^(V|X|Var)(?=\d)", "", label) for label in labels], dtype=object)
    are_image_names = counts_up(labels, starts=(1,)) and (images.find(labels) >= 0).all()
    return len(labels) == len(images) and counts_up(numbers) and not are_image_names


def _read_pair_table(table: pd.DataFrame, images: KeyIndex, roles: RoleAssignments) -> MatrixStack:
    """Read a row for each pair. Two columns may identify its images; otherwise the rows follow the upper triangle."""
    columns = get_columns(table)
    pair_columns = {name: columns.pop(name) for name in find_pair_columns(columns, images, roles)}
    for name in match_names(columns, (*aliases.UNTITLED_INDEX, "index", "pair")):
        if counts_up(columns[name]) or pair_columns:
            del columns[name]
    subject_names = roles.filter_by_role(columns, "session") or match_names(columns, (*aliases.SUBJECT, "subj"))
    subjects = None
    if pair_columns and subject_names and len(set(columns[subject_names[0]])) < len(table) / len(images):
        subjects = columns.pop(subject_names[0])
        roles.record_role(subject_names[0], "session")
    numeric = [name for name, column in columns.items() if is_numeric(column)]
    titles = select_response_columns(numeric, subjects is not None, roles, "subjects")
    roles.descriptions |= dict.fromkeys(titles, "holds dissimilarities")
    roles.record_unused(columns)
    values = parse_floats(table[titles])
    if not pair_columns:
        return _stack_unlabelled(values, titles, images, roles)
    stack = stack_pairs(pair_columns, values, images, roles, subjects)
    stack.titles = stack.titles or titles
    return stack
