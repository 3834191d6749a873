"""The units' names and labels, and the sessions that they fall into."""

import numpy as np
import pandas as pd

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.column_aliases import contains_word, match_names, normalize_name
from striate.benchmarks.recordings.columns import (
    Columns,
    concatenate_keys,
    count_distinct,
    factorize_columns,
    factorize_keys,
    unify_spelling,
)
from striate.benchmarks.recordings.join import JoinTarget, join_values
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.pivot import TrialArray
from striate.benchmarks.recordings.readers.side_input import SideInput, read_side_input
from striate.benchmarks.recordings.roles import RoleAssignments
from striate.model_zoo.utils.images import sort_naturally

LABEL_ROLES = ("label", "region", "session")


def build_unit_index(columns: Columns, unit_count: int, roles: RoleAssignments) -> KeyIndex:
    """Name the units by the fewest of `columns` that tell them all apart, or else by their indices."""
    id_names = _list_id_columns(columns, roles)
    for name in id_names:
        roles.record_role(name, "unit")
    label_names = [name for name in columns if name not in id_names and _is_label(name, roles)]
    combinations = [[name] for name in id_names]
    if id_names:
        combinations += [id_names, [*label_names, *id_names]]
    for combination in combinations:
        unit_names = concatenate_keys(*(columns[name] for name in combination))
        if count_distinct(unit_names) == unit_count:
            return KeyIndex("unit", unit_names.tolist())
    return KeyIndex("unit", [str(index) for index in range(unit_count)], has_names=False)


def collect_labels(columns: Columns, unit_count: int, roles: RoleAssignments) -> Columns:
    """Return those of the units' `columns` that group them, such as the animal or the area."""
    labels = {}
    for name, values in columns.items():
        is_shared_id = roles.get_user_role(name) == "unit" and count_distinct(values) < unit_count / 2
        if _is_label(name, roles) or is_shared_id:
            labels[name] = unify_spelling(values)
            _record_label(name, roles)
        else:
            roles.descriptions.setdefault(name, "describes the units, and is not used")
    return labels


def join_unit_labels(
    source: SideInput, array: TrialArray, units: KeyIndex, session_name: str, roles: RoleAssignments
) -> Columns:
    """Return the columns of the `unit_labels` option, with one value for each of `units`."""
    table = _select_session_rows(read_side_input(source, units, "unit_labels"), session_name)
    index, entries = units, np.arange(len(units))
    shared_names = _match_id_columns(table, array.unit_columns, units, roles)
    if shared_names:
        entries, keys = factorize_keys(concatenate_keys(*(array.unit_columns[name] for name in shared_names.values())))
        index = KeyIndex("unit", keys)
        table_keys = concatenate_keys(*(table[name] for name in shared_names))
        is_id = {name: name in shared_names and not _is_label(name, roles) for name in table}
        table = {"unit": table_keys} | {name: values for name, values in table.items() if not is_id[name]}
    other_orders = {}
    if array.row_roles.unit and index.has_names:  # the rows of a long table imply no order of the units
        other_orders["the sorted order of the units' names"] = index.find(np.array(sort_naturally(index.names)))
    target = JoinTarget(index, np.arange(len(index)), other_orders)
    labels = {}
    for name, values in join_values(table, target, roles, "`unit_labels`").items():
        labels[name] = values[entries]
        _record_label(name, roles)
    return labels


def split_sessions(labels: Columns, trials: np.ndarray, roles: RoleAssignments) -> dict[str, np.ndarray]:
    """Return each session's unit indices. By default, animals or days that saw the same images are one session."""
    user_names = roles.filter_by_role(labels, "session")
    titled_names = {*match_names(labels, (*aliases.SUBJECT, *aliases.SESSION)), *roles.filter_by_role(labels, "unit")}
    names = user_names or [name for name in labels if name in titled_names]
    names = [name for name in names if count_distinct(labels[name]) > 1]
    single_session = {"": np.arange(trials.shape[1])}
    if not names:
        return single_session
    unit_sessions = concatenate_keys(*(labels[name] for name in names))
    groups = pd.Series(unit_sessions).groupby(factorize_columns(unit_sessions)).indices
    sessions = {str(unit_sessions[members[0]]): members for members in groups.values()}
    has_response = ~np.isnan(trials).all((2, 3))
    image_sets = {has_response[:, members].any(1).tobytes() for members in sessions.values()}
    if len(image_sets) == 1 and not user_names:
        return single_session
    for name in names:
        roles.record_role(name, "session")
    return sessions


def _list_id_columns(columns: Columns, roles: RoleAssignments) -> list[str]:
    return [*roles.filter_by_role(columns, "unit"), *match_names(roles.list_unassigned(columns), aliases.UNIT)]


def _is_label(name: str, roles: RoleAssignments) -> bool:
    user_role = roles.get_user_role(name)
    if user_role:
        return user_role in LABEL_ROLES
    return normalize_name(name) in (*aliases.LABEL, *aliases.SESSION)


def _record_label(name: str, roles: RoleAssignments) -> None:
    """Record the role of a label. `select_region` records which label gives the regions."""
    user_role = roles.get_user_role(name)
    roles.record_role(name, user_role if user_role in ("session", "unit") else "label")


def _select_session_rows(table: Columns, session_name: str) -> Columns:
    """Keep the rows of one session, if the table has a column that names the sessions."""
    for name, values in table.items():
        if session_name and contains_word(name, aliases.SESSION_WORDS | aliases.SUBJECT_WORDS | {"file"}):
            in_session = np.char.lower(unify_spelling(values)) == session_name.lower()
            if in_session.any():
                return {other: column[in_session] for other, column in table.items()}
    return table


def _match_id_columns(table: Columns, unit_columns: Columns, units: KeyIndex, roles: RoleAssignments) -> dict[str, str]:
    """Map the id columns of `table` to those of the responses, if the units' names alone cannot be the key.

    This covers composite keys, such as channel and unit, and tables with a row for each channel.
    """
    id_names = _list_id_columns(unit_columns, roles)
    if units.has_names and len(id_names) == 1 and count_distinct(unit_columns[id_names[0]]) == len(units):
        return {}
    key_names = [*(name for name in unit_columns if _is_label(name, roles)), *id_names]
    names_by_title = {normalize_name(name): name for name in key_names}
    shared_names = {name: names_by_title[normalize_name(name)] for name in match_names(table, names_by_title)}
    shared_ids = [name for name, unit_name in shared_names.items() if unit_name in id_names]
    if not shared_ids or any(count_distinct(units.find(table[name]).clip(-1)) >= len(units) > 1 for name in shared_ids):
        return {}
    return shared_names
