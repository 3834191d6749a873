"""Ridge regression on each Algonauts 2023 subject, scored by the challenge's noise-normalized encoding accuracy."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from striate.benchmarks.activations.buffers import compute_layer_kernels
from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.base import WithoutCeiling
from striate.benchmarks.datasets.algonauts import SUBJECTS, Subject
from striate.benchmarks.datasets.details import AlgonautsDetails, GroupSummary, SubjectSummary
from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.metrics.backend import convert_to_tensor, run_with_host_fallback
from striate.benchmarks.metrics.bootstrap import (
    build_measurement,
    build_replicate_arrays,
    compute_confidence_interval,
    draw_item_counts,
    sample_unit_indices,
)
from striate.benchmarks.metrics.correlation import correlate_units
from striate.benchmarks.metrics.kernel import Kernel
from striate.benchmarks.metrics.splits import Split
from striate.benchmarks.metrics.weighted_scores import correlate_weighted
from striate.benchmarks.neural.regression import fit_splits
from striate.benchmarks.presentation.text import format_list
from striate.model_zoo.utils.errors import IncompatibleModelError, StriateError
from striate.model_zoo.utils.hashing import hash_json
from striate.model_zoo.utils.progress import track_progress

MAX_CHUNK_VERTICES = 4000  # a subject's 40,000 vertices take 3 GB in float64, and a fit copies them several times
MIN_CEILING = 1e-14  # the challenge's substitute for a ceiling of zero


def compute_accuracy(correlations: np.ndarray, ceilings: np.ndarray) -> np.ndarray:
    """Return max(r, 0)² / ceiling, clipped to 1, for `correlations` of shape (…, vertices). An undefined r gives 0."""
    return np.minimum(np.fmax(correlations, 0) ** 2 / np.maximum(ceilings, MIN_CEILING), 1)


@dataclass(frozen=True)
class SubjectFit:
    """One layer's accuracy on one subject's selected vertices.

    Attributes:
        subject: The subject.
        vertex_indices: The selected vertices, (vertices,).
        correlations: Pearson's r on the test images, (vertices,).
        replicates: The mean accuracy under each bootstrap draw of the test images, (draws,).
        alpha: The ridge penalty.
    """

    subject: Subject
    vertex_indices: np.ndarray
    correlations: np.ndarray
    replicates: np.ndarray
    alpha: float

    @property
    def accuracies(self) -> np.ndarray:
        """The noise-normalized accuracy of each vertex, (vertices,)."""
        return compute_accuracy(self.correlations, self.subject.ceilings[self.vertex_indices])


@dataclass(frozen=True)
class AlgonautsExperiment(WithoutCeiling):
    """One ROI in each of several subjects.

    Attributes:
        subjects: The subjects that were read, including any that lack the ROI.
        roi: The ROI, or None for the entire surface.
        stimulus_hash: A hash of all subjects' images, under which an interrupted forward pass resumes.
    """

    subjects: Sequence[Subject]
    roi: str | None
    stimulus_hash: str

    def __post_init__(self) -> None:
        """Reject an ROI that none of the subjects has."""
        if not any(len(subject.select_vertices(self.roi)) for subject in self.subjects):
            names = format_list(subject.name for subject in self.subjects)
            raise StriateError(f"The ROI {self.roi} has no vertex in {names}. Choose another ROI, or other subjects.")

    def measure(self, source: ResponseSource, layer: str | None) -> Measurement:
        """Measure `layer`, which the layer map or the user has selected."""
        assert layer is not None
        return measure_experiments([self], source, [layer])[0]


def measure_experiments(
    experiments: Sequence[AlgonautsExperiment], source: ResponseSource, layers: Sequence[str]
) -> list[Measurement]:
    """Measure experiments with the same subjects, each at its entry of `layers`, in one forward pass per subject."""
    fits: list[list[SubjectFit]] = [[] for _ in experiments]
    for subject_index in track_progress(range(len(experiments[0].subjects)), "Subjects"):
        indices_by_layer: dict[str, list[int]] = {}
        for index, experiment in enumerate(experiments):
            if len(experiment.subjects[subject_index].select_vertices(experiment.roi)):
                indices_by_layer.setdefault(layers[index], []).append(index)
        if not indices_by_layer:
            continue
        image_loaders = experiments[0].subjects[subject_index].stimuli.render(source.degrees)
        resume_key = hash_json(experiments[0].stimulus_hash, subject_index)
        kernels = compute_layer_kernels(source, image_loaders, list(indices_by_layer), stimulus_hash=resume_key)
        with contextlib.closing(kernels):
            for layer, kernel in kernels:
                if isinstance(kernel, IncompatibleModelError):
                    raise IncompatibleModelError(f"Cannot score the layer {layer}: {kernel}.")
                for index in indices_by_layer[layer]:
                    experiment = experiments[index]
                    fits[index].append(_fit_subject(experiment.subjects[subject_index], experiment.roi, kernel))
                del kernel  # free its memory before the next kernel is computed
    return [
        replace(_pool_subjects(experiment, experiment_fits, source), layer=layer)
        for experiment, experiment_fits, layer in zip(experiments, fits, layers, strict=True)
    ]


def _fit_subject(subject: Subject, roi: str | None, kernel: Kernel) -> SubjectFit:
    """Select one penalty on the training images, and predict the test images for one chunk of vertices at a time."""
    vertex_indices = subject.select_vertices(roi)
    split = Split(*np.split(np.arange(len(subject.stimuli)), [subject.train_count]))
    sampled_vertices = vertex_indices[sample_unit_indices(len(vertex_indices))]
    alphas = fit_splits("ridgecv", kernel, subject.read_responses(sampled_vertices), [split]).alphas
    assert alphas is not None

    image_counts = draw_item_counts(len(split.test)).astype(np.float64)  # (draws, test images)
    correlations = []
    replicate_sums = np.zeros(len(image_counts))
    chunks = np.array_split(vertex_indices, math.ceil(len(vertex_indices) / MAX_CHUNK_VERTICES))
    for chunk in track_progress(chunks, "Fitting"):
        responses = subject.read_responses(chunk)
        (predicted,) = fit_splits("ridge", kernel, responses, [split], alphas=alphas).predictions
        observed = responses[split.test]
        correlations.append(correlate_units(predicted, observed))
        drawn_correlations = run_with_host_fallback(
            partial(_correlate_draws, predicted, observed, image_counts), kernel.device
        )
        replicate_sums += compute_accuracy(drawn_correlations, subject.ceilings[chunk]).sum(1)
    replicates = replicate_sums / len(vertex_indices)
    return SubjectFit(subject, vertex_indices, np.concatenate(correlations), replicates, alphas[0])


def _correlate_draws(
    predicted: np.ndarray, observed: np.ndarray, counts: np.ndarray, device: torch.device
) -> np.ndarray:
    """Compute `correlate_weighted` on `device`."""
    tensors = [convert_to_tensor(array, device) for array in (predicted, observed, counts)]
    return correlate_weighted(*tensors).cpu().numpy()


def _pool_subjects(experiment: AlgonautsExperiment, fits: Sequence[SubjectFit], source: ResponseSource) -> Measurement:
    """Return the mean accuracy over the vertices of all subjects, with each subject's summary and arrays."""
    vertex_counts = [len(fit.vertex_indices) for fit in fits]
    score = float(np.concatenate([fit.accuracies for fit in fits]).mean())
    replicates = np.average([fit.replicates for fit in fits], axis=0, weights=vertex_counts)
    score_arrays = build_replicate_arrays(replicates, "test images")
    details: AlgonautsDetails = {"roi": experiment.roi, "by_subject": {}}
    for fit in fits:
        name = fit.subject.name
        score_arrays[f"{name}-vertex"] = fit.vertex_indices
        score_arrays[f"{name}-r"] = fit.correlations
        score_arrays[f"{name}-accuracy"] = fit.accuracies
        details["by_subject"][name] = _summarize_subject(fit, has_all_rois=experiment.roi is None)

    display_details, notes = fits[0].subject.stimuli.describe_display(source)
    subject_names = [subject.name for subject in experiment.subjects]
    if len(subject_names) < len(SUBJECTS):
        details["subset"] = format_list(subject_names)
    if absent_names := [name for name in subject_names if name not in details["by_subject"]]:
        notes.append(Note(f"The ROI {experiment.roi} has no vertex in {format_list(absent_names)}."))
    measurement = build_measurement(score, score_arrays, score, ceiling=None)
    return measurement.with_details({**display_details, **details}, notes)


def _summarize_subject(fit: SubjectFit, has_all_rois: bool) -> SubjectSummary:
    accuracies = fit.accuracies
    score = float(accuracies.mean())
    by_roi: dict[str, GroupSummary] = {}
    if has_all_rois:
        for roi, mask in fit.subject.roi_masks.items():
            if mask.any():
                by_roi[roi] = {"score": float(accuracies[mask].mean()), "vertices": int(mask.sum())}
    return {
        "score": score,
        "vertices": len(accuracies),
        "interval": compute_confidence_interval(score, float(fit.replicates.std(ddof=1))),
        "train_images": fit.subject.train_count,
        "test_images": len(fit.subject.stimuli) - fit.subject.train_count,
        "alpha": fit.alpha,
        "by_roi": by_roi,
    }
