"""The `groups` and `split` options, which give one value for each image."""

from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.column_aliases import match_names, normalize_name
from striate.benchmarks.recordings.columns import factorize_keys, format_key
from striate.benchmarks.recordings.image_order import get_image_order
from striate.benchmarks.recordings.join import JoinTarget, align_columns, join_values
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.pivot import TrialArray
from striate.benchmarks.recordings.readers.side_input import SideInput, read_side_input
from striate.benchmarks.recordings.roles import RoleAssignments
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error

SPLIT_LABELS = {"test": True, "testing": True, "train": False, "training": False}
FLAG_VALUES = {**dict.fromkeys(("1", "true", "yes"), True), **dict.fromkeys(("0", "false", "no"), False)}


def read_groups(source: SideInput, array: TrialArray, images: KeyIndex, roles: RoleAssignments) -> np.ndarray:
    """Return the group of each of `array.image_indices`."""
    return _read_image_values("groups", source, ("group",), array, images, roles)[1]


def read_test_mask(source: SideInput, array: TrialArray, images: KeyIndex, roles: RoleAssignments) -> np.ndarray:
    """Return whether each of `array.image_indices` is in the test set."""
    title, values = _read_image_values("split", source, aliases.SPLIT, array, images, roles)
    is_test = dict(SPLIT_LABELS)
    # The title of a column of flags, such as `is_test`, says what they mark.
    title_sides = {marks_test for side, marks_test in SPLIT_LABELS.items() if side in normalize_name(title)}
    if len(title_sides) == 1:
        is_test |= {flag: is_set == (True in title_sides) for flag, is_set in FLAG_VALUES.items()}
    labels = np.char.lower(values).tolist()
    if title == "folder":
        labels = [next((part for part in label.split("/") if part in is_test), label) for label in labels]
    invalid_labels = set(labels) - is_test.keys()
    if invalid_labels:
        raise StriateError(
            f"`split` must be 'train' or 'test' for each image, or true or false under a title such as is_test; "
            f"got '{min(invalid_labels)}'."
        )
    return np.array([is_test[label] for label in labels])


def _read_image_values(
    parameter: str,
    source: SideInput,
    titles: tuple[str, ...],
    array: TrialArray,
    images: KeyIndex,
    roles: RoleAssignments,
) -> tuple[str, np.ndarray]:
    """Return the title and the values of a column of the responses, of the images' directories, or of a side input."""
    source_name = f"`{parameter}`"
    target = _build_target(array, images)
    column_names = []
    if isinstance(source, str) and not Path(source).suffix:
        column_names = match_names(array.row_columns, [normalize_name(source)])
    if column_names:
        name = str(source) if source in column_names else column_names[0]
        columns = align_columns({name: array.row_columns[name]}, array.row_image_indices, target, source_name)
    elif isinstance(source, str) and source == "folder":
        columns = {"folder": np.array([str(PurePosixPath(images.names[index]).parent) for index in target.required])}
    elif isinstance(source, str | Path) and not Path(source).expanduser().is_file():
        hint = f"{source_name} takes a column, the path of a table, or 'folder'."
        raise make_unknown_name_error("column", str(source), array.row_columns, hint)
    else:
        table = read_side_input(source, images, parameter)
        if parameter == "split":
            titles += tuple(normalize_name(name) for name, values in table.items() if _holds_split_labels(values))
        columns = join_values(table, target, roles, source_name, titles)
    if len(columns) != 1:
        raise StriateError(
            f"{source_name} must have one column of values, or one titled '{titles[0]}', beside the image names; "
            f"got {', '.join(columns) or 'none'}."
        )
    ((title, values),) = columns.items()
    if (values == "").any():
        image_name = images.names[target.required[(values == "").argmax()]]
        raise StriateError(f"{source_name} must give a value for each image; '{image_name}' has none in '{title}'.")
    return title, values


def _holds_split_labels(values: np.ndarray) -> bool:
    return all(level.lower() in SPLIT_LABELS for level in factorize_keys(values)[1])


def _build_target(array: TrialArray, images: KeyIndex) -> JoinTarget:
    row_images = array.row_image_indices
    other_orders = {"the order of the rows of the responses": row_images}
    first_appearances = pd.unique(row_images)
    lexicographic = get_image_order(images, "lexicographic")
    if np.array_equal(first_appearances, lexicographic[np.isin(lexicographic, first_appearances)]):
        other_orders["the lexicographic order of the responses"] = first_appearances
    row_keys = {}
    if len(row_images) == len(array.image_indices):
        index_names = match_names(array.row_columns, aliases.UNTITLED_INDEX)
        keys = array.row_columns[index_names[0]] if index_names else np.arange(len(row_images))
        row_keys = dict(zip(map(format_key, keys), row_images.tolist(), strict=True))
    return JoinTarget(images, array.image_indices, other_orders, row_keys)
