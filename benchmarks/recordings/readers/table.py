"""Responses from a table: a column for each unit, a column for each image, or a row for each response."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.axes import can_assume_units, get_axis_role
from striate.benchmarks.recordings.column_aliases import match_names, normalize_name
from striate.benchmarks.recordings.columns import Columns, count_distinct, counts_up, factorize_columns
from striate.benchmarks.recordings.join import find_key_column, join_rows, match_keys
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.readers.array import read_array
from striate.benchmarks.recordings.readers.column_series import (
    format_title_range,
    get_title_prefix,
    group_series,
    select_response_columns,
)
from striate.benchmarks.recordings.readers.container import Container
from striate.benchmarks.recordings.readers.spreadsheet import (
    apply_default_header,
    apply_header,
    drop_summary_rows,
    get_columns,
)
from striate.benchmarks.recordings.response_table import ResponseTable
from striate.benchmarks.recordings.roles import Choice, RoleAssignments
from striate.benchmarks.recordings.text_cells import is_number, is_numeric, is_word, parse_floats
from striate.benchmarks.recordings.validation.dissimilarities import check_not_dissimilarities
from striate.model_zoo.utils.errors import StriateError

UNIT_PREFIXES = (*aliases.UNIT, "u", "n", "v", "ch", "sig", "roi", "su", "mua")
# Columns with these titles hold no responses, even if they are numeric.
DESCRIPTIVE_TITLES = frozenset(
    (
        *(*aliases.STIMULUS, *aliases.UNIT, *aliases.REPEAT, *aliases.TRIAL, *aliases.TIME, *aliases.TIME_END),
        *(*aliases.LABEL, *aliases.SESSION, *aliases.SPLIT, *aliases.IMAGE_PROPERTY, *aliases.TRIAL_PROPERTY),
        *aliases.UNTITLED_INDEX,
    )
)
MIN_SERIES_LENGTH = 3


def read_cell_table(cells: pd.DataFrame, images: KeyIndex, roles: RoleAssignments) -> ResponseTable:
    """Read a table of text whose first row may be a header."""
    values = cells.to_numpy()
    first_row = values[0]
    are_numeric = np.array([is_numeric(column) for column in values[1:].T])
    words = [cell for cell in first_row if is_word(cell)]
    has_titles = any(map(is_word, first_row[are_numeric])) or bool(match_names(words, DESCRIPTIVE_TITLES))
    numbers_columns = are_numeric.sum() > 1 and counts_up(first_row[are_numeric]) and len(cells) != len(images)
    has_empty_corner = first_row[0] == "" and (len(cells) == len(images) + 1 or not are_numeric[0])
    if has_titles or numbers_columns or has_empty_corner:
        return read_table(apply_header(cells), images, roles)
    if are_numeric.all():
        return read_array(Container({"the table": parse_floats(cells)}), images, roles)
    return read_table(apply_default_header(cells), images, roles)


def read_table(table: pd.DataFrame, images: KeyIndex, roles: RoleAssignments) -> ResponseTable:
    """Read a table of text with a header."""
    table = drop_summary_rows_with_remark(table, images, roles)
    if table.empty:
        raise StriateError("The table has a header and no rows.")
    ignored = roles.filter_by_role(table.columns, "ignore")
    roles.record_unused(ignored)
    columns = get_columns(table.drop(columns=ignored))
    for name in ("image", "unit"):
        roles.exempt_from_patterns(name)
    measured = _pop_measured_columns(columns, roles)
    for name in match_names(columns, aliases.UNTITLED_INDEX):
        # Unless it numbers the rows in order, an untitled index holds the images' numbers.
        if is_numeric(columns[name]) and not counts_up(columns[name]) and not find_key_column(columns, images, roles):
            columns["image"] = columns.pop(name)
    if _has_image_columns(list(measured), columns, len(table), images, roles):
        return _read_image_columns(table, measured, columns, images, roles)

    column_axis = _get_column_axis(roles)
    is_long = _has_unit_column(columns, roles)
    titles = select_response_columns(list(measured), is_long and column_axis is None, roles)
    selected = set(titles)
    columns |= {name: column for name, column in measured.items() if name not in selected}
    values = parse_floats(table[titles])
    check_not_dissimilarities(values, len(table))
    image_indices = join_rows(columns, len(table), images, roles)
    title_range = format_title_range(titles)
    if (column_axis or _infer_column_axis(titles, values, roles)) == "repeats":
        roles.descriptions[title_range] = "hold repeats"
        return ResponseTable(values=values[:, None, :, None], image_indices=image_indices, row_columns=columns)
    if len(titles) == 1:
        roles.record_role(title_range, "response")
    else:
        roles.descriptions[title_range] = f"hold the responses of {len(titles)} units"
        roles.remarks.append(f"{len(titles)} columns were read as units, from {title_range}.")
    return ResponseTable(
        values=values[..., None, None],
        image_indices=image_indices,
        row_columns=columns,
        unit_columns={} if is_long and len(titles) == 1 else {"unit": np.array(titles)},
    )


def drop_summary_rows_with_remark(table: pd.DataFrame, images: KeyIndex, roles: RoleAssignments) -> pd.DataFrame:
    """Drop rows such as "Total", unless that names an image, and note their lines."""
    remaining = drop_summary_rows(table, lambda label: images.find(np.array([label]))[0] >= 0)
    for line in table.index.difference(remaining.index):
        roles.remarks.append(f"Line {line} is a summary of the other rows, and was left out.")
    return remaining


def _pop_measured_columns(columns: Columns, roles: RoleAssignments) -> Columns:
    """Remove and return the numeric columns that no title or option gives another role."""
    descriptive_titles = DESCRIPTIVE_TITLES.union(map(normalize_name, roles.options.image_columns))
    numeric = [name for name in roles.list_unassigned(columns) if is_numeric(columns[name])]
    measured = {name for name in numeric if normalize_name(name) not in descriptive_titles}
    title_counts = Counter(map(normalize_name, numeric))  # `unit[a]`, `unit[b]` and `unit[c]` are a series
    measured.update(name for name in numeric if title_counts[normalize_name(name)] >= MIN_SERIES_LENGTH)
    if not _has_unit_column([name for name in columns if name not in measured], roles):
        # In a table with a column for each unit, `T` may be a unit and not the time.
        measured.update(name for name in numeric if len(name) == 1 and not _may_be_times(columns[name]))
    measured.update(roles.filter_by_role(columns, "response"), [roles.options.variable or ""])
    return {name: columns.pop(name) for name in list(columns) if name in measured}


def _may_be_times(column: np.ndarray) -> bool:
    """Return whether a column of text increases, as trials' times do, or has balanced levels, as time bins do."""
    level_sizes = np.bincount(factorize_columns(column))
    is_balanced = level_sizes.min() > max(1, 0.8 * level_sizes.max())
    return bool(is_balanced or pd.Series(pd.to_numeric(column, errors="coerce")).is_monotonic_increasing)


def _has_unit_column(columns: Collection[str], roles: RoleAssignments) -> bool:
    return bool(match_names(roles.list_unassigned(columns), aliases.UNIT) or roles.filter_by_role(columns, "unit"))


def _get_column_axis(roles: RoleAssignments) -> str | None:
    """Return what the response columns are according to `axes`: "units", "repeats" or None."""
    if not roles.options.axes:
        return None
    axes = [get_axis_role(name) for name in roles.options.axes.split(",")]
    if axes == ["stimuli", "units", "repeats"]:  # confirms that rows of one image are repeats
        return None
    if axes not in (["stimuli", "units"], ["stimuli", "repeats"]):
        raise StriateError(
            f"For a table with a header, `axes` must be stimuli,units or stimuli,repeats; got '{roles.options.axes}'."
        )
    roles.usage.keywords.add("axes")
    return axes[1]


def _infer_column_axis(titles: list[str], values: np.ndarray, roles: RoleAssignments) -> str:
    prefix = get_title_prefix(titles[0])
    if len(titles) == 1 or prefix in UNIT_PREFIXES:
        return "units"
    if prefix in (*aliases.REPEAT, *aliases.TRIAL):
        return "repeats"
    axis_texts = "stimuli,units", "stimuli,repeats"
    if (prefix in aliases.TIME and len(titles[0]) > 1) or not can_assume_units(values, 0, 1, axis_texts, roles):
        choices: list[Choice] = [({"axes": text}, f"they are {text.partition(',')[2]}") for text in axis_texts]
        raise roles.make_ambiguity_error(
            f"The columns {format_title_range(titles)} may all belong to one unit.", choices
        )
    return "units"


def _has_image_columns(
    titles: list[str], columns: Columns, row_count: int, images: KeyIndex, roles: RoleAssignments
) -> bool:
    """Return whether the numeric columns `titles` are images, and the rows units."""
    words = np.array([title for title in titles if not is_number(title)], dtype=object)
    if (images.find(words) >= 0).sum() > max(1, len(titles) / 2):
        return True
    if find_key_column(columns, images, roles):
        return False
    longest_series = max(group_series(titles).values(), key=len, default=[])
    if len(longest_series) < 2 or get_title_prefix(longest_series[0]) not in ("", *aliases.STIMULUS):
        return False
    describes_units = bool(match_names(columns, (*aliases.UNIT, *aliases.REGION)))
    return describes_units or len(longest_series) == len(images) != row_count


def _read_image_columns(
    table: pd.DataFrame, measured: Columns, columns: Columns, images: KeyIndex, roles: RoleAssignments
) -> ResponseTable:
    """Read a table with a row for each unit, or for each of its repeats, as if it had a row for each response."""
    all_titles = np.array(list(measured), dtype=object)
    matched = set(all_titles[images.find(all_titles) >= 0])
    series = group_series(list(measured)).values()
    # A title in the same series as the images' is meant as one, even if no image has that name.
    selected = {title for titles in series if matched.intersection(titles) for title in titles}
    longest_series: list[str] = max(series, key=len)
    selected = selected or set(longest_series)
    titles = [title for title in measured if title in selected]
    roles.mark_applied(titles, "response")
    values = parse_floats(table[titles])
    check_not_dissimilarities(values, len(titles))
    keys = titles if matched else [re.sub(r"\D", "", title) for title in titles]  # such as img1 and img2
    image_indices = match_keys("the header", np.array(keys, dtype=object), images, roles)
    roles.descriptions[format_title_range(titles)] = f"hold the responses to {len(titles)} images"
    if not _has_unit_column(columns, roles):
        unique_names = [name for name, column in columns.items() if count_distinct(column) == len(table)]
        columns["unit"] = columns.pop(unique_names[0]) if unique_names else np.arange(len(table))
    columns |= {name: column for name, column in measured.items() if name not in selected}
    return ResponseTable(
        values=values.reshape(-1, 1, 1, 1),
        image_indices=np.tile(image_indices, len(table)),
        row_columns={name: np.repeat(column, len(titles)) for name, column in columns.items()},
    )
