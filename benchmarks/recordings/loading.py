"""The pipeline from the user's sources to sessions of responses, or to subjects' dissimilarities."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from striate.benchmarks.neural.recording import Dissimilarities, NeuralData
from striate.benchmarks.recordings.fmri.betas import BetaSource, read_betas
from striate.benchmarks.recordings.fmri.map_files import is_map_source
from striate.benchmarks.recordings.keys import KeyIndex
from striate.benchmarks.recordings.options import Window
from striate.benchmarks.recordings.pivot import pivot_responses
from striate.benchmarks.recordings.readers.dispatch import SessionTable, iter_response_tables
from striate.benchmarks.recordings.readers.rdm import read_matrices
from striate.benchmarks.recordings.regions import select_sources_by_region
from striate.benchmarks.recordings.roles import RoleAssignments
from striate.benchmarks.recordings.session_builder import Session, SessionInputs, build_sessions
from striate.benchmarks.recordings.spaces import Space
from striate.benchmarks.recordings.validation.image_order import (
    compute_response_similarities,
    confirm_natural_order,
    sample_rows,
)
from striate.model_zoo.utils.errors import StriateError, prefix_errors


@dataclass(frozen=True)
class LoadedData:
    """Validated data, matched to images.

    Attributes:
        data: Sessions, or dissimilarities.
        image_indices: The sorted indices of the images that they use.
        roles: How each source was read, by its name.
        is_order_unconfirmed: Rows were matched to images by position, and the pixels do not tell natural from
            lexicographic order.
        window: The response window, if there is a time axis.
        remarks: Notes that concern no single source.
        spaces: The space of each fMRI session, by the session's name.
    """

    data: NeuralData
    image_indices: np.ndarray
    roles: dict[str, RoleAssignments]
    is_order_unconfirmed: bool
    window: Window | None = None
    remarks: tuple[str, ...] = ()
    spaces: dict[str, Space] = field(default_factory=dict)


def load_responses(sources: Mapping[str, Any], inputs: SessionInputs, root_roles: RoleAssignments) -> LoadedData:
    """Read, pivot and validate each of `sources`, which are named files or objects."""
    sessions: list[Session] = []
    spaces: dict[str, Space] = {}
    roles_by_name = {}
    for source_name, source in _select_sources(sources, root_roles, "sessions").items():
        with prefix_errors(source_name):
            for part_name, table, roles in _iter_tables(source, inputs.images, root_roles.make_child()):
                name = "/".join(part for part in (source_name, part_name) if part)
                roles_by_name[name] = roles
                with prefix_errors(part_name):
                    table_sessions = build_sessions(pivot_responses(table, roles), name, inputs, roles)
                    roles.check_roles_applied()
                sessions += table_sessions
                if table.space:
                    spaces |= {session.recording.name: table.space for session in table_sessions}
    if len({(session.window, *session.recording.by_time) for session in sessions}) > 1:
        raise StriateError("The sessions must have the same time bins. Give one `window`, and leave out `by_time`.")
    order_confirmations = [_confirm_session_order(session, inputs) for session in sessions]
    empty_bins = sorted({span for session in sessions for span in session.empty_bins})
    recordings = []
    for session in sessions:
        by_time = {span: trials for span, trials in session.recording.by_time.items() if span not in empty_bins}
        recordings.append(replace(session.recording, by_time=by_time))
    return LoadedData(
        data=recordings,
        image_indices=np.unique(np.concatenate([session.image_indices for session in sessions])),
        roles=roles_by_name,
        is_order_unconfirmed=not all(order_confirmations),
        window=sessions[0].window,
        remarks=tuple(
            f"The time bin from {start:g} to {end:g} ms is empty, and has no score." for start, end in empty_bins
        ),
        spaces=spaces,
    )


def load_dissimilarities(sources: Mapping[str, Any], inputs: SessionInputs, root_roles: RoleAssignments) -> LoadedData:
    """Read and validate each of `sources`, and align all subjects on the union of their images."""
    subjects = []
    names = []
    roles_by_name = {}
    order_confirmations = []
    for source_name, source in _select_sources(sources, root_roles, "subjects").items():
        roles = roles_by_name[source_name] = root_roles.make_child()
        with prefix_errors(source_name):
            source_subjects = read_matrices(source, inputs.images, roles)
            roles.check_roles_applied()
            if roles.assumes_image_order:
                image_indices = source_subjects[0].image_indices
                rows = sample_rows(len(image_indices))
                matrices = [subject.matrix for subject in source_subjects if len(subject.matrix) == len(image_indices)]
                similarities = -np.mean([matrix[np.ix_(rows, rows)] for matrix in matrices], axis=0)
                order_confirmations.append(
                    confirm_natural_order(similarities, image_indices[rows], inputs.images, inputs.load_features)
                )
        subjects += source_subjects
        names += [f"{source_name} {subject.name}".strip() or "1" for subject in source_subjects]
    image_indices = np.unique(np.concatenate([subject.image_indices for subject in subjects]))
    pairs = []
    for subject in subjects:
        rows = image_indices.searchsorted(subject.image_indices)
        matrix = np.full((len(image_indices), len(image_indices)), np.nan)
        matrix[np.ix_(rows, rows)] = subject.matrix
        pairs.append(matrix[np.triu_indices(len(image_indices), 1)])
    data = Dissimilarities(stimuli=inputs.stimuli.subset(image_indices), pairs=np.array(pairs), subjects=names)
    return LoadedData(data, image_indices, roles_by_name, is_order_unconfirmed=not all(order_confirmations))


def _iter_tables(source: Any, images: KeyIndex, roles: RoleAssignments) -> Iterator[SessionTable]:
    if isinstance(source, BetaSource):
        yield "", read_betas(source, images, roles), roles
    elif is_map_source(source):
        raise StriateError("NIfTI and GIFTI `responses` require `mask`, which selects the region's voxels or vertices.")
    else:
        yield from iter_response_tables(source, images, roles)


def _select_sources(sources: Mapping[str, Any], roles: RoleAssignments, kind: str) -> dict[str, Any]:
    is_in_region = select_sources_by_region(list(sources), roles, kind)
    return {name: sources[name] for name, is_selected in zip(sources, is_in_region, strict=True) if is_selected}


def _confirm_session_order(session: Session, inputs: SessionInputs) -> bool:
    if not session.roles.assumes_image_order:
        return True
    rows = sample_rows(len(session.image_indices))
    similarities = compute_response_similarities(session.recording.trials, rows)
    with prefix_errors(session.recording.name):
        return confirm_natural_order(similarities, session.image_indices[rows], inputs.images, inputs.load_features)
