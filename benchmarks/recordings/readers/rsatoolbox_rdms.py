"""The `RDMs` of rsatoolbox, as an object or as the HDF5 or pickle file that it saves. rsatoolbox is not imported."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.column_aliases import match_names
from striate.benchmarks.recordings.columns import (
    Columns,
    concatenate_keys,
    count_distinct,
    counts_up,
    factorize_columns,
    format_sample,
    holds_numbers,
)
from striate.benchmarks.recordings.readers.array import check_real_numbers
from striate.benchmarks.recordings.readers.hdf5 import HDF5_SUFFIXES, read_dataset
from striate.benchmarks.recordings.readers.inert_pickle import decode_arrays, read_pickle
from striate.benchmarks.recordings.readers.rdm_layouts import (
    SCAN_PATTERN,
    MatrixStack,
    average_scans,
    get_matrix_axis_role,
)
from striate.benchmarks.recordings.regions import select_region
from striate.benchmarks.recordings.roles import RoleAssignments, make_role_choice
from striate.model_zoo.utils.errors import StriateError, wrap_errors

PICKLE_SUFFIXES = (".pkl", ".pickle")
DESCRIPTOR_FIELDS = ("pattern_descriptors", "rdm_descriptors")
ROLE_BY_AXIS = {"subjects": "session", "repeats": "repeat", "time": "time"}
INDEX = "index"  # the descriptor that rsatoolbox adds to the patterns and to the matrices


@dataclass(frozen=True)
class Rdms:
    """The fields of an rsatoolbox `RDMs`.

    Attributes:
        dissimilarities: Each matrix's upper triangle by rows, (matrices, pairs).
        pattern_descriptors: The columns that describe the images.
        rdm_descriptors: The columns that describe the matrices.
    """

    dissimilarities: np.ndarray
    pattern_descriptors: Mapping[str, Any]
    rdm_descriptors: Mapping[str, Any]


def open_rdms(source: Any) -> Rdms | None:
    """Return the fields of `source`, or None if it is neither an `RDMs` object nor the file of one."""
    if hasattr(source, "pattern_descriptors"):
        return Rdms(np.asarray(source.dissimilarities), source.pattern_descriptors, source.rdm_descriptors)
    if not isinstance(source, str | Path) or not Path(source).expanduser().is_file():
        return None
    path = Path(source).expanduser()
    if path.suffix.lower() in PICKLE_SUFFIXES:
        with wrap_errors(f"Cannot read {path} as rsatoolbox's RDMs", "Write it with RDMs.save."):
            return _read_pickle_file(path)
    if path.suffix.lower() in HDF5_SUFFIXES:
        with wrap_errors(f"Cannot read {path}"):
            return _read_hdf5_file(path)
    return None


def _read_pickle_file(path: Path) -> Rdms:
    fields = read_pickle(path)
    if not isinstance(fields, dict) or "pattern_descriptors" not in fields:
        raise ValueError("it holds no dict with pattern descriptors")
    descriptors = [{name: decode_arrays(values) for name, values in fields[key].items()} for key in DESCRIPTOR_FIELDS]
    return Rdms(np.asarray(decode_arrays(fields["dissimilarities"])), *descriptors)


def _read_hdf5_file(path: Path) -> Rdms | None:
    import h5py

    with h5py.File(path) as file:
        if not {"dissimilarities", *DESCRIPTOR_FIELDS} <= file.keys():
            return None
        descriptors = []
        for group in (file[key] for key in DESCRIPTOR_FIELDS):
            columns = dict(group.attrs)  # rsatoolbox saves a tuple of text as an attribute
            for name, member in group.items():
                if isinstance(member, h5py.Dataset) and member.shape:
                    columns[name] = read_dataset(member)
                elif isinstance(member, h5py.Group) and "0" in member:  # a list that NumPy could not convert
                    columns[name] = [read_dataset(member[str(index)])[()] for index in range(len(member))]
            descriptors.append(columns)
        return Rdms(read_dataset(file["dissimilarities"]), *descriptors)


def stack_rdms(rdms: Rdms, roles: RoleAssignments) -> MatrixStack:
    """Return a square matrix for each subject in the requested region, labelled by the pattern descriptors."""
    from scipy.spatial.distance import squareform

    pairs = np.atleast_2d(rdms.dissimilarities)
    check_real_numbers(pairs)
    pattern_count = math.isqrt(2 * pairs.shape[1]) + 1
    if pairs.ndim != 2 or not pairs.size or math.comb(pattern_count, 2) != pairs.shape[1]:
        raise StriateError(f"`rdm` must hold the upper triangle of each matrix; got shape {pairs.shape}.")
    patterns = _select_columns(rdms.pattern_descriptors, pattern_count)
    if INDEX in patterns and roles.get_user_role(INDEX) is None:
        # It only tells how the patterns were reordered, and must not match the numbers in the images' names by chance.
        has_other_key = any(count_distinct(patterns[name]) == pattern_count for name in patterns.keys() - {INDEX})
        if has_other_key or counts_up(patterns[INDEX], starts=(0,)):
            del patterns[INDEX]
    descriptors = _select_columns(rdms.rdm_descriptors, len(pairs))
    descriptors.pop(INDEX, None)
    region_names = roles.filter_by_role(descriptors, "region")
    region_names = region_names or match_names(roles.list_unassigned(descriptors), aliases.REGION)
    if region_names:
        regions = {name: concatenate_keys(descriptors[name]) for name in region_names}
        is_in_region = select_region(regions, {}, len(pairs), roles, "matrices")
        pairs = pairs[is_in_region]
        descriptors = {name: values[is_in_region] for name, values in descriptors.items()}
    subject_codes, titles = _identify_subjects(descriptors, len(pairs), roles)
    pairs = average_scans(pairs.astype(float), subject_codes, roles)
    roles.descriptions["dissimilarities"] = f"holds {len(pairs)} × {pattern_count} × {pattern_count} dissimilarities"
    roles.record_unused([*patterns, *descriptors])
    matrices = np.array([squareform(subject_pairs, checks=False) for subject_pairs in pairs])
    return MatrixStack(matrices, row_labels=patterns, titles=titles)


def _select_columns(descriptors: Mapping[str, Any], length: int) -> Columns:
    """Return the descriptors that have one scalar for each of `length` entries, unlike a noise covariance."""
    columns = {}
    for name, values in descriptors.items():
        entries = list(values) if np.iterable(values) else []
        if len(entries) == length and all(np.ndim(entry) == 0 for entry in entries):
            columns[str(name)] = np.array(entries)
    return columns


def _identify_subjects(descriptors: Columns, matrix_count: int, roles: RoleAssignments) -> tuple[np.ndarray, list[str]]:
    """Return each matrix's subject, and the subjects' titles. Matrices that differ only in their scan share one."""
    scan_columns = {}
    subject_columns = {}
    for name, values in descriptors.items():
        role = _get_descriptor_role(name, roles)
        texts = concatenate_keys(values)
        is_varying = count_distinct(texts) > 1
        if role == "time" and is_varying:
            raise StriateError(f"`rdm` has several values of '{name}'. Select one time point, or average them.")
        if role in ("repeat", "session"):
            roles.record_role(name, role)
        if role == "repeat" and is_varying:
            scan_columns[name] = texts
        elif role == "session" or (role != "ignore" and is_varying):
            subject_columns[name] = np.array([SCAN_PATTERN.sub("", text) for text in texts])
            if count_distinct(subject_columns[name]) < count_distinct(texts):  # as in "BE session 2"
                scan_columns[name] = texts
    codes = factorize_columns(np.zeros(matrix_count), *subject_columns.values())
    subject_keys = [texts for name, texts in subject_columns.items() if _get_descriptor_role(name, roles) == "session"]
    if subject_keys:
        _check_constant_within_subjects(subject_columns, subject_keys, roles)
    elif not scan_columns:
        codes = np.arange(matrix_count)
    elif count_distinct(codes, *scan_columns.values()) < matrix_count:
        name = next(iter(scan_columns))
        problem = f"Several matrices have the same '{name}', and no descriptor 'subject' tells them apart."
        raise roles.make_ambiguity_error(problem, [make_role_choice(name, "ignore", "each matrix is a subject")])
    first_matrices = np.unique(codes, return_index=True)[1]
    title_columns = [texts[first_matrices] for texts in subject_columns.values() if not holds_numbers(texts)]
    return codes, concatenate_keys(*title_columns).tolist()


def _get_descriptor_role(name: str, roles: RoleAssignments) -> str | None:
    """Return the role of an RDM descriptor, from the user or from its name. A subject's is "session"."""
    return roles.get_user_role(name) or ROLE_BY_AXIS.get(get_matrix_axis_role(name) or "")


def _check_constant_within_subjects(columns: Columns, subject_keys: list[np.ndarray], roles: RoleAssignments) -> None:
    """Refuse a descriptor, such as a task, that varies within a subject: its matrices would count as more subjects."""
    for name, values in columns.items():
        if count_distinct(*subject_keys, values) > count_distinct(*subject_keys):
            problem = f"One subject's matrices differ in '{name}' ({format_sample(np.unique(values))})."
            raise roles.make_role_error(name, problem, ["repeat", "region", "session"])
