"""Reading of a user's behavioural trials: tables with a subject, an image, an answer and a truth in each row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.column_aliases import match_names
from striate.benchmarks.recordings.columns import Columns, factorize_keys, unify_spelling
from striate.benchmarks.recordings.join import find_key_column, match_keys
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.readers.dispatch import split_sources
from striate.benchmarks.recordings.readers.spreadsheet import (
    TABLE_SUFFIXES,
    apply_header,
    drop_summary_rows,
    format_table,
    get_columns,
    read_cells,
)
from striate.benchmarks.recordings.roles import RoleAssignments
from striate.model_zoo.utils.errors import StriateError, prefix_errors, wrap_errors

COLUMN_ALIASES = {
    "subject": ("subj", "observer", *aliases.SUBJECT),
    "image": aliases.STIMULUS,
    "answer": ("answer", "response", "choice", "objectresponse"),
    "truth": ("truth", "category", "correctanswer", "correctresponse", "label", "target"),
}
NO_ANSWER = frozenset(("", "na", "nan", "n/a", "#n/a", "<na>", "none", "null", "-", "–", "—"))  # these count as errors
# model-vs-human renames each image for each trial: TRIAL_EXPERIMENT_OBSERVER_CONDITION_CATEGORY_NUMBER_ORIGINAL.
MODEL_VS_HUMAN_PATTERN = re.compile(r"\d{4}_[^_]+_(?:s\d+|dnn)_(?P<stimulus>[^_]+_[^_]+_\d+_(?P<original>.+))")


@dataclass(frozen=True)
class TrialTable:
    """The trials of all files. Each array has one entry for each trial, and labels are in lower case.

    Attributes:
        subjects: The subject's name.
        conditions: The experimental condition, or 0 if there is none.
        image_indices: The index among all images.
        answers: The chosen category, or one of `NO_ANSWER`.
        truths: The correct category.
        column_notes: The role assigned to each column, as one sentence for each distinct header.
    """

    subjects: np.ndarray
    conditions: np.ndarray
    image_indices: np.ndarray
    answers: np.ndarray
    truths: np.ndarray
    column_notes: list[str]


def read_trials(source: Any, images: KeyIndex, roles: RoleAssignments) -> TrialTable:
    """Read one table, a list or directory of them, or a dict of them by subject, and join the trials to `images`."""
    file_columns = []
    column_notes = []
    for name, item in split_sources(source, images, "trials", TABLE_SUFFIXES).items():
        with prefix_errors(name):
            columns, titles = _read_trial_columns(read_text_table(item, "trials"), name, images, roles)
        file_columns.append(columns)
        assignments = [f"{title} as the {role}" for role, title in titles.items()]
        column_notes.append(f"Columns read: {', '.join(assignments)}.")
    if len({"condition" in columns for columns in file_columns}) > 1:
        raise StriateError("Either every file of `trials` must have a column 'condition', or none.")
    trials = {}
    for role in file_columns[0]:
        trials[role] = np.concatenate([columns[role] for columns in file_columns])
    keys = _restore_image_names(trials["image"], images)
    image_indices = match_keys(titles["image"], keys, images, roles)
    if (image_indices < 0).any():
        raise StriateError(
            f"Line {trials['line'][image_indices.argmin()]} of `trials` has no image. Fill it in, or remove it."
        )
    return TrialTable(
        subjects=normalize_labels(trials["subject"]),
        conditions=normalize_labels(trials["condition"]) if "condition" in trials else np.zeros(len(keys)),
        image_indices=image_indices,
        answers=normalize_labels(trials["answer"]),
        truths=normalize_labels(trials["truth"]),
        column_notes=list(dict.fromkeys(column_notes)),
    )


def read_text_table(source: Any, parameter: str) -> pd.DataFrame:
    """Return a table file, or anything that pandas converts to a DataFrame, as text."""
    if isinstance(source, str | Path):
        return drop_summary_rows(apply_header(read_cells(Path(source).expanduser())))
    with wrap_errors(f"`{parameter}` must be a table, or the path of one"):
        is_xarray = hasattr(source, "dims")
        if is_xarray and hasattr(source, "data_vars"):
            source = source.to_dataframe()
        elif is_xarray:
            source = source.to_dataframe(source.name or "answer")
        return drop_summary_rows(format_table(pd.DataFrame(source)))


def find_column(titles: Sequence[str], role: str, role_aliases: Sequence[str]) -> str:
    """Return the one title that is `role` itself, or else one of its aliases."""
    matches = match_names(titles, [role]) or match_names(titles, role_aliases)
    if len(matches) != 1:
        problem = f"{' and '.join(matches)} could each be" if matches else "No column is known to be"
        raise StriateError(f"{problem} the {role}. Name the right one '{role}'. The columns are: {', '.join(titles)}.")
    return matches[0]


def normalize_labels(values: np.ndarray) -> np.ndarray:
    """Return `values` as lower-case text, with equivalent spellings unified."""
    return np.char.lower(unify_spelling(values))


def _read_trial_columns(
    table: pd.DataFrame, source_name: str, images: KeyIndex, roles: RoleAssignments
) -> tuple[Columns, dict[str, str]]:
    """Return the columns of one table by their roles, and the title of each role."""
    if table.empty:
        raise StriateError("`trials` has a header and no rows.")
    columns = get_columns(table)
    titles = {}
    for role, role_aliases in COLUMN_ALIASES.items():
        matches = match_names(columns, role_aliases)
        if role == "image" and len(matches) != 1 and not match_names(columns, [role]):
            titles[role] = find_key_column(columns, images, roles) or find_column(list(columns), role, role_aliases)
        elif role != "subject" or matches or not source_name:  # with one file for each subject, its name is enough
            titles[role] = find_column(list(columns), role, role_aliases)
    trials = {"subject": np.full(len(table), source_name, dtype=object), "line": table.index.to_numpy()}
    trials |= {role: columns[title] for role, title in titles.items()}
    condition_titles = match_names(columns, ["condition"])
    if condition_titles:
        trials["condition"] = columns[condition_titles[0]]
    is_incomplete = (trials["subject"] == "") | (trials["image"] == "") | (trials["truth"] == "")
    if is_incomplete.any():
        line = table.index[is_incomplete.argmax()]
        raise StriateError(f"Line {line} of `trials` lacks its subject, image or truth. Fill it in, or remove it.")
    return trials, titles


def _restore_image_names(keys: np.ndarray, images: KeyIndex) -> np.ndarray:
    """Replace model-vs-human's name for each trial by that of its image: the one for networks, or the original."""
    codes, texts = factorize_keys(keys)
    matches = [MODEL_VS_HUMAN_PATTERN.fullmatch(text) for text in texts]
    if not all(matches) or (images.find(keys) >= 0).all():
        return keys
    names_by_stimulus: dict[str, str] = {}
    for name in images.names:
        match = MODEL_VS_HUMAN_PATTERN.fullmatch(name.rpartition("/")[2])
        if match:
            names_by_stimulus.setdefault(match["stimulus"].rpartition(".")[0], name)
    names = []
    stimuli_by_name: dict[str, str] = {}
    for match in filter(None, matches):
        stimulus = match["stimulus"].rpartition(".")[0]
        name = names_by_stimulus.get(stimulus, match["original"])
        if stimuli_by_name.setdefault(name, stimulus) != stimulus:
            raise StriateError(
                f"`trials` shows '{name}' in several versions, such as {stimuli_by_name[name]} and {stimulus}. "
                "`images` must hold each version, under model-vs-human's names."
            )
        names.append(name)
    return np.array(names, dtype=object)[codes]
