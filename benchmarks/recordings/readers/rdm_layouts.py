"""Conversion of dissimilarities in any layout, square, condensed or listed by pair, into labelled square matrices."""

import math
import re
from dataclasses import dataclass, field

import numpy as np

from striate.benchmarks.metrics.correlation import nan_mean
from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.axes import SESSION_AXIS_ALIASES, Axes, assign_to_axes, get_axis_role
from striate.benchmarks.recordings.column_aliases import normalize_name
from striate.benchmarks.recordings.columns import Columns, count_distinct, factorize_keys, holds_numbers
from striate.benchmarks.recordings.join import match_keys
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.roles import Choice, RoleAssignments
from striate.benchmarks.recordings.validation.dissimilarities import fits_lower_triangle
from striate.benchmarks.recordings.validation.missing_values import mask_markers
from striate.model_zoo.utils.errors import StriateError

SCAN_PATTERN = re.compile(r"[\W_]*(?<![a-z])(session|sess|ses|scan|run)[\W_]*\d+", re.IGNORECASE)
LOWER_PAIRS = "lower_pairs"
SCAN_AXIS_ALIASES = ("scan", *aliases.REPEAT, *aliases.TRIAL, *aliases.SESSION)


@dataclass
class MatrixStack:
    """Square matrices as stored, before they are matched to images.

    Attributes:
        matrices: Shape (subjects, rows, columns).
        row_labels: What the source says about the rows, like `column_labels`.
        titles: What the source calls each subject, or an empty list.
        image_indices: Each row's image, if the layout has already been joined.
    """

    matrices: np.ndarray
    row_labels: Columns = field(default_factory=dict)
    column_labels: Columns = field(default_factory=dict)
    titles: list[str] = field(default_factory=list)
    image_indices: np.ndarray | None = None


def fits_image_count(shape: tuple[int, ...], image_count: int) -> bool:
    """Return whether `shape` has the axes of a square or a condensed RDM of `image_count` images."""
    return shape.count(image_count) > 1 or math.comb(image_count, 2) in shape


def assign_matrix_axes(shape: tuple[int, ...], image_count: int, known_axes: Axes, roles: RoleAssignments) -> Axes:
    """Return the role of each axis: stimuli (twice) or pairs, and subjects and repeats.

    Args:
        shape: That of the stored array.
        image_count: The side of each matrix.
        known_axes: The roles that the source gives to some axes.
        roles: The state of this reading.
    """
    if roles.options.axes:
        roles.usage.keywords.add("axes")
        return _parse_matrix_axes(roles.options.axes, shape, image_count)
    if not fits_image_count(shape, image_count):
        raise make_shape_error([shape], image_count)
    axes = list(known_axes)
    if math.comb(image_count, 2) in shape:
        axes[shape.index(math.comb(image_count, 2))] = "pairs"
    elif axes.count("stimuli") < 2:
        image_axes = [
            axis for axis, size in enumerate(shape) if size == image_count and axes[axis] in (None, "stimuli")
        ]
        if len(image_axes) > 2:
            choices: list[Choice] = [
                ({"axes": "subjects,stimuli,stimuli"}, "the first axis counts subjects"),
                ({"axes": "stimuli,stimuli,subjects"}, "the last axis counts subjects"),
            ]
            raise roles.make_ambiguity_error(f"Any two axes of {shape} may count the images.", choices)
        for axis in image_axes:
            axes[axis] = "stimuli"
    return axes


def get_matrix_axis_role(name: str) -> str | None:
    """Return the role that a name implies for an axis of dissimilarities."""
    title = normalize_name(name)
    if title in (*aliases.SUBJECT, "subj"):
        return "subjects"
    if title in SCAN_AXIS_ALIASES:
        return "repeats"
    return "pairs" if title == "pair" else get_axis_role(name)


def _parse_matrix_axes(text: str, shape: tuple[int, ...], image_count: int) -> Axes:
    names = text.replace(LOWER_PAIRS, "pairs").split(",")
    names_roles = [
        "subjects" if normalize_name(name) in SESSION_AXIS_ALIASES else get_matrix_axis_role(name) for name in names
    ]
    axes = assign_to_axes(names_roles, shape) or []
    sizes = [size for size, role in zip(shape, axes, strict=False) if role in ("stimuli", "pairs")]
    are_known = set(names_roles) <= {"stimuli", "pairs", "subjects", "repeats"}
    if not are_known or sizes != ([math.comb(image_count, 2)] if "pairs" in axes else [image_count] * 2):
        raise StriateError(
            f"For `rdm`, `axes` must name the axes of {shape} in order, from subjects, repeats, and either pairs or "
            f"twice stimuli; got '{text}'."
        )
    return axes


def make_shape_error(shapes: list[tuple[int, ...]], image_count: int) -> StriateError:
    """Return the error for arrays of `shapes`, none of which is an RDM of `image_count` images."""
    return StriateError(
        f"For {image_count} images, `rdm` must have a {image_count} × {image_count} matrix or its "
        f"{math.comb(image_count, 2)} pairs for each subject; got {', '.join(map(str, shapes))}."
    )


def stack_matrices(values: np.ndarray, axes: Axes, titles: np.ndarray | None, roles: RoleAssignments) -> MatrixStack:
    """Return one square matrix for each subject, averaged over that subject's scans.

    Args:
        values: The stored array.
        axes: From `assign_matrix_axes`.
        titles: A name for each stored matrix, in the order of the other axes.
        roles: The state of this reading.
    """
    image_axes = [axis for axis, role in enumerate(axes) if role in ("stimuli", "pairs")]
    other_axes = [axis for axis in range(values.ndim) if axis not in image_axes]
    if any(axes[axis] == "time" and values.shape[axis] > 1 for axis in other_axes):
        raise StriateError("`rdm` has a time axis. Select one time point, or average over a window.")
    subject_codes, subject_titles = _identify_subjects(values.shape, axes, other_axes, titles, roles)
    stored = values.astype(float).transpose([*other_axes, *image_axes])
    stored = stored.reshape(-1, *stored.shape[len(other_axes) :])
    stored = average_scans(stored, subject_codes, roles)
    if "pairs" in axes:
        axis_names = [role or "subjects" for role, size in zip(axes, values.shape, strict=True) if size > 1]
        stored = _expand_pairs(stored, axis_names, roles)
    return MatrixStack(stored, titles=subject_titles)


def average_scans(matrices: np.ndarray, subject_codes: np.ndarray, roles: RoleAssignments) -> np.ndarray:
    """Return the mean of each subject's `matrices`, given each one's subject. Codes count up by first occurrence."""
    subject_count = subject_codes.max() + 1
    if subject_count == len(matrices):
        return matrices
    matrices = mask_markers(matrices, roles)
    roles.remarks.append(f"{len(matrices)} matrices were averaged within each of {subject_count} subjects.")
    return np.array([nan_mean(matrices[subject_codes == code], 0) for code in range(subject_count)])


def _expand_pairs(pairs: np.ndarray, axis_names: list[str], roles: RoleAssignments) -> np.ndarray:
    """Return (subjects, pairs) `pairs` as one triangle of square matrices. `axis_names` describe the stored array."""
    image_count = math.isqrt(2 * pairs.shape[1]) + 1
    if not roles.options.axes and fits_lower_triangle(pairs[0], image_count):
        axes_text = ",".join(axis_names)
        choices: list[Choice] = [
            ({"axes": axes_text.replace("pairs", LOWER_PAIRS)}, "the lower triangle by rows, as from MATLAB's triu"),
            ({"axes": axes_text}, "the upper triangle by rows, as from pdist and squareform"),
        ]
        raise roles.make_ambiguity_error("The pairs of `rdm` appear to be in the order of the lower triangle.", choices)
    is_lower = LOWER_PAIRS in (roles.options.axes or "")
    indices = np.tril_indices(image_count, -1) if is_lower else np.triu_indices(image_count, 1)
    matrices = np.full((len(pairs), image_count, image_count), np.nan)
    matrices[:, *indices] = pairs
    return matrices


def _identify_subjects(
    shape: tuple[int, ...], axes: Axes, other_axes: list[int], titles: np.ndarray | None, roles: RoleAssignments
) -> tuple[np.ndarray, list[str]]:
    """Return the subject of each stored matrix, and the subjects' titles."""
    long_axes = [axis for axis in other_axes if shape[axis] > 1]
    long_shape = [shape[axis] for axis in long_axes]
    codes = np.arange(math.prod(long_shape))
    texts = [] if titles is None else [str(title) for title in titles.flat]
    subject_axes = [position for position, axis in enumerate(long_axes) if axes[axis] != "repeats"]
    if len(subject_axes) < len(long_axes) and (len(subject_axes) == 1 or roles.options.axes):
        if len(subject_axes) == 1:
            codes = np.indices(long_shape)[subject_axes[0]].ravel()
        elif not subject_axes:
            codes = np.zeros_like(codes)
        first_matrices = np.unique(codes, return_index=True)[1]
        return codes, [SCAN_PATTERN.sub("", texts[index]) for index in first_matrices] if texts else []
    if texts and not roles.options.axes:
        title_codes, subject_titles = factorize_keys(np.array([SCAN_PATTERN.sub("", text) for text in texts]))
        if 1 < len(subject_titles) < count_distinct(np.array(texts)):
            return title_codes, subject_titles
    if len(long_axes) > 1:
        raise _make_subject_axis_error(shape, axes, long_axes, roles)
    return codes, texts


def _make_subject_axis_error(
    shape: tuple[int, ...], axes: Axes, long_axes: list[int], roles: RoleAssignments
) -> StriateError:
    choices: list[Choice] = []
    for subject_axis in long_axes:
        names = {axis: "subjects" if axis == subject_axis else "repeats" for axis in long_axes}
        text = ",".join(str(names.get(axis, axes[axis])) for axis, size in enumerate(shape) if size > 1)
        choices.append(({"axes": text}, f"{shape[subject_axis]} subjects, whose scans are averaged"))
    return roles.make_ambiguity_error(f"Several axes of `rdm` {shape} could count the subjects.", choices)


def find_pair_columns(columns: Columns, images: KeyIndex, roles: RoleAssignments) -> list[str]:
    """Return the columns that each identify one image of a pair."""
    user_choices = roles.filter_by_role(columns, "stimulus")
    return user_choices or [
        name for name in roles.list_unassigned(columns) if _identifies_images(columns[name], images)
    ]


def _identifies_images(keys: np.ndarray, images: KeyIndex) -> bool:
    """Return whether `keys` refer to the images, each in several rows."""
    distinct_count = count_distinct(keys)
    if 2 * distinct_count > len(keys):
        return False
    if not holds_numbers(keys):
        return bool((images.find(keys) >= 0).any())
    order = np.arange(len(images))
    readings = [images.find(keys), *(images.find_by_number(keys, order, start) for start in (0, 1))]
    return distinct_count >= len(images) - 1 and any((indices >= 0).all() for indices in readings)


def stack_pairs(
    pair_columns: Columns,
    values: np.ndarray,
    images: KeyIndex,
    roles: RoleAssignments,
    subjects: np.ndarray | None = None,
) -> MatrixStack:
    """Build matrices from (rows, subjects) `values` and the two `pair_columns` that identify each row's images.

    With `subjects`, which gives each row's subject, `values` has one column.
    """
    if len(pair_columns) != 2:
        raise StriateError(
            f"A list of pairs must have two columns that identify images; got {', '.join(pair_columns)}."
        )
    keys = np.concatenate([column.astype(object) for column in pair_columns.values()])
    first, second = match_keys(" and ".join(pair_columns), keys, images, roles).reshape(2, -1)
    roles.descriptions |= dict.fromkeys(pair_columns, "identifies one image of each pair")
    roles.mark_applied(pair_columns, "stimulus")
    subject_codes, titles = factorize_keys(subjects) if subjects is not None else (np.zeros(len(first), dtype=int), [])
    if min(first.min(), second.min()) < 0 or count_distinct(subject_codes, first, second) < len(first):
        raise StriateError(
            "Each row of `rdm` must name two images, and each pair may have only one row for each subject. "
            "Identify the subjects in a column 'subject', or give each subject a column."
        )
    matrices = np.full((subject_codes.max() + 1, values.shape[1], len(images), len(images)), np.nan)
    matrices[subject_codes, :, first, second] = values
    matrices = matrices.reshape(-1, len(images), len(images))
    matrices = np.where(np.isnan(matrices), matrices.transpose(0, 2, 1), matrices)
    return MatrixStack(matrices, titles=titles, image_indices=np.arange(len(images)))
