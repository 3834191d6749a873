"""`striate.inspect`: a report of how a user's files are read, without a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.metrics.correlation import nan_mean
from striate.benchmarks.metrics.reliability import compute_reliability
from striate.benchmarks.neural.recording import Dissimilarities, NeuralData, Recording, merge_stimuli
from striate.benchmarks.presentation.tables import Table, format_cell
from striate.benchmarks.recordings.custom_benchmark import recordings
from striate.benchmarks.recordings.images.image_set import Images
from striate.benchmarks.recordings.readers.dispatch import Source

UNSTATED_REGION = "unstated"
DEFAULT_FIELD_OF_VIEW = 8.0  # degrees
DRAWN_SIZE_PX = 224
DRAWN_STIMULUS_COUNT = 8
MAX_SAMPLED_UNITS = 2000  # for the reliability
COLUMN_LABELS = {"reliability": "reliability quartiles"}


@dataclass(frozen=True)
class InspectionReport:
    """How a user's files are read.

    Attributes:
        roles: The role of each column, variable and axis.
        sessions: The counts of each session or subject, and its units' `reliability` as three quartiles.
        notes: The notes that a score on these data would carry.
    """

    roles: dict[str, str]
    sessions: list[dict[str, Any]]
    notes: list[str]

    def build_tables(self) -> list[Table]:
        """Return the table of roles and the table of counts."""
        header = [COLUMN_LABELS.get(name, name.replace("_", " ")) for name in self.sessions[0]]
        rows = [list(session.values()) for session in self.sessions]
        return [Table("", ["in the file", "role"], list(self.roles.items())), Table("", header, rows, self.notes)]

    def __str__(self) -> str:
        """Return the roles, the sessions' counts and the notes, one per line."""
        lines = [f"{name}: {role}" for name, role in self.roles.items()]
        for session in self.sessions:
            lines.append(
                ", ".join(f"{COLUMN_LABELS.get(name, name)} {format_cell(value)}" for name, value in session.items())
            )
        return "\n".join([*lines, *self.notes])


def inspect(
    responses: "Source | None" = None,
    images: Images | None = None,
    *,
    draw: str | Path | None = None,
    field_of_view: float = DEFAULT_FIELD_OF_VIEW,
    overwrite: bool = False,
    **options: Any,
) -> InspectionReport:
    """Read your data as `score` would, and report how. No model is needed.

    Args:
        responses: As for `recordings`.
        images: As for `recordings`.
        draw: A .png, .svg or .pdf in which to draw a few stimuli as a model will see them. This requires `degrees`.
        field_of_view: That model's field of view, in degrees.
        overwrite: Replace the file `draw` even if striate did not write it, or it was changed since.
        **options: The other arguments of `recordings`. Without `region`, all units are read.
    """
    options = {name: value for name, value in options.items() if value is not None}
    defaults: dict[str, Any] = {} if draw else {"degrees": DEFAULT_FIELD_OF_VIEW}
    if "region" not in options:
        defaults |= {"region": UNSTATED_REGION, "region_labels": "all"}
    benchmark = recordings(responses, images, **defaults | options)
    data = benchmark.load_data()
    roles: dict[str, str] = {}
    for source_name, assignments in benchmark.roles.items():
        prefix = f"{source_name}: " if source_name else ""
        roles |= {f"{prefix}{name}": role for name, role in assignments.descriptions.items()}
    notes = [note.text for note in benchmark.notes]
    if isinstance(data, Dissimilarities):
        stimuli = data.stimuli
    else:
        data = [session.drop_unusable() for session in data]
        stimuli = merge_stimuli(data)[0]
        notes += [note.text for session in data for note in session.exclusion_notes]
    if draw:
        _draw_stimuli(stimuli, field_of_view, Path(draw), [responses, images, *options.values()], overwrite)
    return InspectionReport(roles, summarize_sessions(data), notes)


def summarize_sessions(data: NeuralData) -> list[dict[str, Any]]:
    """Return the counts of each session or subject, as in `InspectionReport.sessions`."""
    if not isinstance(data, Dissimilarities):
        return [_summarize_session(session.drop_unusable()) for session in data]
    return [
        {"subject": name, "images": len(data.stimuli), "pairs": int(np.isfinite(pairs).sum())}
        for name, pairs in zip(data.subjects, data.pairs, strict=True)
    ]


def _summarize_session(session: Recording) -> dict[str, Any]:
    image_count, unit_count, repeat_count = session.trials.shape
    repeat_counts = (~np.isnan(session.trials[:, 0])).sum(1)
    summary: dict[str, Any] = {"session": session.name} if session.name else {}
    summary |= {"images": image_count, "units": unit_count}
    summary |= {"fewest_repeats": int(repeat_counts.min()), "most_repeats": repeat_count}
    if session.is_test is not None:
        summary["test_images"] = int(session.is_test.sum())
    if session.by_time:
        summary["time_bins"] = len(session.by_time)
    summary["reliability"] = None
    trials = session.ceiling_trials[:, :: unit_count // MAX_SAMPLED_UNITS + 1]
    if trials.shape[2] > 1:
        reliabilities = nan_mean(compute_reliability(trials), 0)
        if np.isfinite(reliabilities).any():
            summary["reliability"] = np.nanquantile(reliabilities, [0.25, 0.5, 0.75]).tolist()
    return summary


def _draw_stimuli(stimuli: Stimuli, field_of_view: float, path: Path, inputs: list[object], overwrite: bool) -> None:
    from striate.benchmarks.presentation.figure_files import reserve_figure_output, save_figure
    from striate.benchmarks.presentation.style import create_subplots, use_style

    reserve_figure_output(path, inputs, overwrite)
    sample = stimuli.subset(np.unique(np.linspace(0, len(stimuli) - 1, DRAWN_STIMULUS_COUNT).astype(int)))
    with use_style():
        title = f"{stimuli.degrees:g}° stimuli in a field of view of {field_of_view:g}°, at {DRAWN_SIZE_PX} pixels"
        figure, axes = create_subplots(len(sample), 4, (2.2, 2.3), title)
        for panel, name, image_loader in zip(axes, sample.names, sample.render(field_of_view), strict=True):
            panel.imshow(image_loader().convert("RGB").resize((DRAWN_SIZE_PX, DRAWN_SIZE_PX)))
            panel.set_title(name[-28:])
            panel.set_axis_off()
    save_figure(figure, path, overwrite)
