"""The keyed join that matches the rows of every input to images or units.

Keys are used wherever an input has them. An input is matched by position only if none of its columns could be a key,
and every order that it could follow gives the same result.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.column_aliases import match_names, normalize_name
from striate.benchmarks.recordings.columns import (
    Columns,
    count_distinct,
    counts_up,
    factorize_keys,
    format_key,
    format_sample,
    holds_numbers,
    unify_spelling,
)
from striate.benchmarks.recordings.image_order import (
    describe_order,
    get_image_order,
    list_image_order_choices,
    use_image_order,
)
from striate.benchmarks.recordings.keys import AMBIGUOUS, BLANK, KeyIndex
from striate.benchmarks.recordings.roles import Choice, RoleAssignments, make_role_choice
from striate.model_zoo.utils.errors import StriateError

# Titles of columns that describe an image or a unit, and so are no keys even if their values are unique.
PROPERTY_TITLES = frozenset((*aliases.LABEL, *aliases.SPLIT, *aliases.IMAGE_PROPERTY, *aliases.UNIT_PROPERTY))


@dataclass(frozen=True)
class JoinTarget:
    """The entries for which a side input must give values.

    Attributes:
        index: All images or units.
        required: The indices of those that need a value.
        other_orders: By description, other sequences of indices that an input without keys could follow.
        row_keys: The pandas index of the responses, mapped to each row's entry.
    """

    index: KeyIndex
    required: np.ndarray
    other_orders: Mapping[str, np.ndarray] = field(default_factory=dict)
    row_keys: Mapping[str, int] = field(default_factory=dict)


def join_rows(columns: Columns, row_count: int, images: KeyIndex, roles: RoleAssignments) -> np.ndarray:
    """Return the index of each row's image, or `BLANK`. The key column is removed from `columns`."""
    key_name = find_key_column(columns, images, roles)
    if key_name is not None:
        image_indices = match_keys(key_name, columns.pop(key_name), images, roles)
        roles.record_role(key_name, "stimulus")
        return image_indices
    _check_no_possible_key(columns, images, roles, frozenset((*aliases.UNIT, *aliases.REPEAT)))
    if row_count != len(images):
        raise StriateError(
            f"The data have {row_count} rows and there are {len(images)} images. The counts must be equal, unless a "
            "column names each row's image."
        )
    order = use_image_order(images, roles)
    roles.remarks.append(f"Rows were matched to images by position, in {describe_order(images, order)}.")
    return order


def join_values(
    table: Columns, target: JoinTarget, roles: RoleAssignments, source_name: str, value_titles: tuple[str, ...] = ()
) -> Columns:
    """Align a side input with `target`.

    Args:
        table: The side input, with or without a key column.
        target: The entries that need values. Rows for other entries are dropped.
        roles: Those of the responses.
        source_name: The side input's name in errors.
        value_titles: If a column has one of these titles, only the best match is returned.

    Returns:
        The columns other than the key, as text, with one value for each of `target.required`.
    """
    side_roles = roles.restrict_to((target.index.role, "ignore", "label", "region", "session"))
    table = _drop_row_numbers(table, target.index)
    key_name = _find_side_key_column(table, target, side_roles)
    value_columns = {name: values for name, values in table.items() if name != key_name}
    if key_name is None:
        _check_no_possible_key(table if len(table) > 1 else {}, target.index, side_roles, PROPERTY_TITLES)
        readings = _list_positional_readings(len(next(iter(table.values()))), target, side_roles, source_name)
    else:
        readings = _list_keyed_readings(key_name, table[key_name], target, side_roles)
        for name in match_names(value_columns, aliases.UNTITLED_INDEX):
            if holds_numbers(value_columns[name]):  # row numbers beside the key
                del value_columns[name]
    unignored_names = [name for name in value_columns if side_roles.get_user_role(name) != "ignore"]
    selected_names = match_names(value_columns, value_titles)[:1] or unignored_names
    value_columns = {name: value_columns[name] for name in selected_names}
    (first_description, first_indices), *other_readings = readings.items()
    aligned = align_columns(value_columns, first_indices, target, source_name)
    for description, indices in other_readings:
        if not _gives_same_values(value_columns, indices, target, aligned):
            raise _make_order_error(source_name, first_description, description, target.index, key_name, roles)
    return aligned


def align_columns(table: Columns, indices: np.ndarray, target: JoinTarget, source_name: str) -> Columns:
    """Return the value of each column for each of `target.required`, where row i describes entry `indices[i]`."""
    names = target.index.names
    absent = np.setdiff1d(target.required, indices)
    if len(absent):
        raise StriateError(
            f"{source_name} must cover every {target.index.kind}, and has no row for {len(absent)} of them, "
            f"such as '{names[absent[0]]}'."
        )
    rows = np.flatnonzero(np.isin(indices, target.required))
    rows = rows[indices[rows].argsort(kind="stable")]
    row_indices = indices[rows]
    aligned = {}
    for name, column in table.items():
        values = unify_spelling(column[rows])
        is_filled = values != ""
        values_by_index = np.zeros(len(names), dtype=values.dtype)
        values_by_index[row_indices[is_filled]] = values[is_filled]
        conflicts = np.flatnonzero(is_filled & (values_by_index[row_indices] != values))
        if len(conflicts):
            index = row_indices[conflicts[0]]
            raise StriateError(
                f"{source_name} must give one value of '{name}' for each {target.index.kind}; '{names[index]}' has "
                f"both '{values[conflicts[0]]}' and '{values_by_index[index]}'."
            )
        aligned[name] = values_by_index[target.required]
    return aligned


def find_key_column(columns: Columns, index: KeyIndex, roles: RoleAssignments) -> str | None:
    """Return the column that holds keys of `index`: by the user's choice, by its values or by its title."""
    user_choices = roles.filter_by_role(columns, index.role)
    if len(user_choices) > 1:
        raise StriateError(f"Only one column can identify the {index.kind}s; got {' and '.join(user_choices)}.")
    if user_choices:
        return user_choices[0]
    unassigned = roles.list_unassigned(columns)
    titled = match_names(unassigned, index.key_titles)
    texts = [name for name in unassigned if name not in titled and not holds_numbers(columns[name])]
    matches = {name: index.find(columns[name]) for name in (*titled, *texts)}
    complete = [name for name, indices in matches.items() if (indices >= 0).any() and (indices >= BLANK).all()]
    # Numbers beside names belong to another numbering, such as the experiment's own.
    complete = [name for name in complete if not holds_numbers(columns[name])] or complete
    for name in complete[1:]:
        if not np.array_equal(matches[complete[0]], matches[name]):
            choices = [_make_key_choice(candidate, index) for candidate in (complete[0], name)]
            problem = f"Both '{complete[0]}' and '{name}' name {index.kind}s, and they disagree."
            raise roles.make_ambiguity_error(problem, choices)
    partial = [name for name in texts if (matches[name] >= 0).any() or (matches[name] == AMBIGUOUS).any()]
    if not index.has_names:  # text cannot identify the entries of a bare array
        titled = [name for name in titled if holds_numbers(columns[name])]
    return next(iter([*complete, *titled, *partial]), None)


def match_keys(
    key_name: str, keys: np.ndarray, index: KeyIndex, roles: RoleAssignments, required: np.ndarray | None = None
) -> np.ndarray:
    """Return the entry that each of `keys` identifies, by name or by number.

    Without `required`, every key must match an entry or be blank. With it, other keys are allowed.
    """
    indices = index.find(keys)
    if holds_numbers(keys):
        indices = _match_numbers(key_name, keys, indices, index, roles, required)
    is_invalid = indices < BLANK
    if required is not None and np.isin(required, indices).all():
        is_invalid = indices == AMBIGUOUS
    if is_invalid.any():
        row = int(is_invalid.argmax())
        problem = f"fits several {index.kind}s" if indices[row] == AMBIGUOUS else f"is not among the {index.kind}s"
        known = f"such as '{index.names[0]}'" if index.has_names else "which have no names"
        raise StriateError(
            f"'{format_key(keys[row])}' in '{key_name}' {problem}. That column has {count_distinct(keys)} distinct "
            f"keys, and there are {len(index)} {index.kind}s, {known}. Make the names agree, or give that "
            "column another `role`."
        )
    _check_no_collisions(key_name, keys, indices, index)
    return indices


def _make_key_choice(name: str, index: KeyIndex) -> Choice:
    if index.kind == "image":
        return {"stimulus_column": name}, "it identifies the images"
    return make_role_choice(name, "unit")


def _match_numbers(
    key_name: str,
    keys: np.ndarray,
    named_indices: np.ndarray,
    index: KeyIndex,
    roles: RoleAssignments,
    required: np.ndarray | None,
) -> np.ndarray:
    """Decide whether numeric keys are parts of names or positions in the entries' order."""
    first_number = roles.options.count_from if index.kind == "image" else None
    if required is None:
        names_fit = bool((named_indices >= BLANK).all())
    else:
        names_fit = bool(np.isin(required, named_indices).all())
    if first_number is not None and not (required is not None and names_fit and not _is_index_title(key_name)):
        roles.usage.keywords.add("count_from")
        return index.find_by_number(keys, use_image_order(index, roles), first_number)
    order = get_image_order(index, roles.options.image_order) if index.kind == "image" else np.arange(len(index))
    readings = {}
    for start in (0, 1):
        indices = index.find_by_number(keys, order, start)
        if (indices >= BLANK).all():
            readings[start] = indices
    if len(readings) == 1 and not index.has_names:
        return next(iter(readings.values()))
    # With some images absent, a column called `image_index` fits the numbers in the names by accident.
    may_be_positions = _is_index_title(key_name) and count_distinct(named_indices) < len(index)
    is_contradicted = may_be_positions and any((indices != named_indices).any() for indices in readings.values())
    if readings and index.kind == "image" and (not names_fit or is_contradicted):
        choices = [({"count_from": start}, f"{start} is the first image") for start in readings]
        problem = f"The numbers in '{key_name}' may be indices into {describe_order(index, order)}."
        raise roles.make_ambiguity_error(problem, choices)
    return named_indices


def _is_index_title(name: str) -> bool:
    return normalize_name(name).endswith(("index", "idx"))


def _check_no_collisions(key_name: str, keys: np.ndarray, indices: np.ndarray, index: KeyIndex) -> None:
    """Refuse different paths that match one image, as `faces/3.png` and `places/3.png` both match `3.png`."""
    codes, texts = factorize_keys(keys)
    first_rows = np.unique(codes, return_index=True)[1]
    longest_keys: dict[int, str] = {}
    for text, entry in sorted(zip(texts, indices[first_rows], strict=True), key=lambda pair: -len(pair[0])):
        longest_key = longest_keys.setdefault(entry, text)
        if entry >= 0 and longest_key != text and not index.are_equivalent(longest_key, text):
            raise StriateError(
                f"'{longest_key}' and '{text}' in '{key_name}' are different paths, but both match the image "
                f"'{index.names[entry]}'. `images` must include each of them."
            )


def _check_no_possible_key(
    columns: Columns, index: KeyIndex, roles: RoleAssignments, exempt_titles: frozenset[str]
) -> None:
    """Refuse to match by position while an unused column may identify the entries."""
    for name in roles.list_unassigned(columns):
        keys = columns[name]
        if normalize_name(name) in exempt_titles or not _may_be_key(keys, index):
            continue
        choices = [_make_key_choice(name, index)] if holds_numbers(keys) else []
        choices.append(make_role_choice(name, "ignore", f"the rows follow the order of the {index.kind}s"))
        known = f"are named {format_sample(list(index.names[:4]))}" if index.has_names else "have no names"
        problem = f"'{name}' ({format_sample(keys)}) may identify the {index.kind}s, which {known}."
        raise roles.make_ambiguity_error(problem, choices)


def _may_be_key(keys: np.ndarray, index: KeyIndex) -> bool:
    """Return whether `keys` has a name or an integer for each entry, and does not merely confirm the order."""
    texts = factorize_keys(keys)[1]
    if not holds_numbers(keys):
        if len(texts) < min(len(keys), len(index)):
            return False
        return index.has_names or not _has_counting_numbers(keys)
    if not all(text.isdecimal() for text in texts) or len(texts) not in (len(keys), len(index)):
        return False
    if len(texts) < len(keys):
        return True
    indices = index.find(keys)
    if (indices >= 0).all():
        return bool((indices != np.arange(len(keys))).any())
    numbers = [int(text) for text in texts]
    return numbers != sorted(numbers)


def _has_counting_numbers(keys: np.ndarray) -> bool:
    """Return whether the last numbers in the keys count up, as in im1.png, im2.png and so on."""
    numbers = [re.findall(r"\d+", format_key(key)) for key in keys]
    return all(numbers) and counts_up(np.array([int(key_numbers[-1]) for key_numbers in numbers]))


def _drop_row_numbers(table: Columns, index: KeyIndex) -> Columns:
    """Drop the default row index of pandas or R, unless its numbers name the entries."""
    for name in match_names(table, aliases.UNTITLED_INDEX):
        names_entries = counts_up(table[name], starts=(1,)) and (index.find(table[name]) >= 0).all()
        if len(table) > 1 and counts_up(table[name]) and not names_entries:
            return {other: values for other, values in table.items() if other != name}
    return table


def _find_side_key_column(table: Columns, target: JoinTarget, roles: RoleAssignments) -> str | None:
    """Extend `find_key_column` to numbers under any title, which in a table of responses could be responses."""
    if len(table) < 2:
        return None
    first_name, *other_names = table
    is_series = len(other_names) == 1 and normalize_name(first_name) in aliases.UNTITLED_INDEX
    if is_series and not holds_numbers(table[first_name]) and (target.index.find(table[first_name]) >= 0).any():
        return first_name
    key_name = find_key_column(table, target.index, roles)
    if key_name is not None:
        return key_name
    numeric_names = [name for name in roles.list_unassigned(table) if holds_numbers(table[name])]
    titled = match_names(numeric_names, (*aliases.GENERIC_KEY, *aliases.UNTITLED_INDEX))
    if titled:
        return titled[0]
    # Any permutation fits entries that are numbered consecutively, but other numbers do not match by accident.
    numbers = np.arange(len(target.index) + 1)
    if (target.index.find(numbers) >= 0).sum() == len(target.index):
        return None
    return next(
        (name for name in numeric_names if np.isin(target.required, target.index.find(table[name])).all()), None
    )


def _list_keyed_readings(
    key_name: str, keys: np.ndarray, target: JoinTarget, roles: RoleAssignments
) -> dict[str, np.ndarray]:
    """Return each row's entry under every reading of the keys."""
    texts = [format_key(key) for key in keys] if normalize_name(key_name) in aliases.UNTITLED_INDEX else []
    if texts and texts == list(target.row_keys):  # a column of the same DataFrame as the responses
        return {"the index of the responses": np.array(list(target.row_keys.values()))}
    readings = {f"the {target.index.kind}s' names": match_keys(key_name, keys, target.index, roles, target.required)}
    if texts and set(texts) == target.row_keys.keys():
        readings["the index of the responses"] = np.array([target.row_keys[text] for text in texts])
    return readings


def _list_positional_readings(
    row_count: int, target: JoinTarget, roles: RoleAssignments, source_name: str
) -> dict[str, np.ndarray]:
    """Return each row's entry under every order that has `row_count` entries."""
    order = use_image_order(target.index, roles)
    if row_count == len(target.required):
        order = order[np.isin(order, target.required)]
    orders = {describe_order(target.index, order): order}
    is_order_stated = target.index.kind == "image" and roles.options.image_order is not None
    if not is_order_stated or row_count != len(order):
        orders |= target.other_orders
    readings = {description: indices for description, indices in orders.items() if len(indices) == row_count}
    if not readings:
        kind = target.index.kind
        raise StriateError(
            f"{source_name} has {row_count} values for {len(target.index)} {kind}s. Give one for each {kind}, or label "
            f"the values with the {kind}s' names."
        )
    return readings


def _gives_same_values(table: Columns, indices: np.ndarray, target: JoinTarget, expected: Columns) -> bool:
    try:
        actual = align_columns(table, indices, target, "")
    except StriateError:  # not a valid reading, so no alternative
        return True
    return all(np.array_equal(actual[name], expected[name]) for name in expected)


def _make_order_error(
    source_name: str, first: str, second: str, index: KeyIndex, key_name: str | None, roles: RoleAssignments
) -> StriateError:
    problem = (
        f"{source_name} may follow {first} or {second}, which differ. Label its values with the {index.kind}s' names, "
        f"in a column or an index titled '{index.kind}'."
    )
    if key_name is not None or index.kind != "image" or not index.has_names:
        return StriateError(problem)
    return roles.make_ambiguity_error(f"{problem} Alternatively, state the order.", list_image_order_choices(index))
