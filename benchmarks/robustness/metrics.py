"""The published robustness metrics, with bootstrap intervals over images."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.metrics.bootstrap import DRAW_COUNT, measure_accuracy
from striate.benchmarks.presentation.text import format_count
from striate.benchmarks.robustness.corruptions.constants import (
    ALEXNET_CLEAN_ERROR,
    ALEXNET_ERRORS,
    CORRUPTION_FAMILIES,
    EXTRA_CORRUPTIONS,
    SEVERITIES,
    STANDARD_CORRUPTIONS,
)
from striate.benchmarks.robustness.datasets import CLEAN, DatasetSpec, Variant
from striate.benchmarks.robustness.details import RobustnessDetails, RobustnessMetrics


def summarize_robustness(
    correct: np.ndarray,
    variants: list[Variant],
    dataset: DatasetSpec,
    excluded_count: int = 0,
    supplied_count: int = 0,
) -> Measurement:
    """Return the mean accuracy under corruption, with the published metrics as its details.

    The mean omits the extra corruptions if the standard ones are complete.

    Args:
        correct: The (images, variants) mask of correct predictions.
        variants: The variant of each column, which may include `CLEAN`.
        dataset: The dataset of the images.
        excluded_count: The number of images that were excluded because the model lacks their class.
        supplied_count: The number of images in the user's files.
    """
    corrupted_variants = [variant for variant in variants if variant != CLEAN]
    is_complete = set(itertools.product(STANDARD_CORRUPTIONS, SEVERITIES)) <= set(corrupted_variants)
    scored_variants = [
        variant for variant in corrupted_variants if variant[0] in STANDARD_CORRUPTIONS or not is_complete
    ]
    scored_columns = [variants.index(variant) for variant in scored_variants]
    measurement = measure_accuracy(None, correct[:, scored_columns].mean(1))
    measurement = replace(measurement, score_arrays=measurement.score_arrays | {"correct": correct})

    corruptions = list(dict.fromkeys(corruption for corruption, _ in corrupted_variants))
    severities = list(dict.fromkeys(severity for _, severity in corrupted_variants))
    subset_parts = []
    if image_subset := _describe_image_subset(len(correct), supplied_count, dataset.test_image_count):
        subset_parts.append(image_subset)
    if not is_complete:
        severity_text = ", ".join(map(str, severities))
        subset_parts.append(f"{format_count(len(corruptions), 'corruption')} at severity {severity_text}")

    is_normalized = dataset.size_px == 224  # AlexNet's errors are published for ImageNet-C only
    replicates = _compute_metrics(variants, _bootstrap_accuracies(correct), is_normalized)
    details: RobustnessDetails = {
        "test_images": len(correct),
        **_compute_metrics(variants, correct.mean(0), is_normalized),
        "intervals": _compute_intervals(replicates),
        "subset": "; ".join(subset_parts) or None,
        "mce_normalized": is_normalized,
        "standard_complete": is_complete,
        "corruptions": corruptions,
        "severities": severities,
        "images_of_other_classes": excluded_count,
    }
    return measurement.with_details(details, _build_notes(details))


def _describe_image_subset(scored_count: int, supplied_count: int, full_count: int) -> str | None:
    """Return the text that says how many images were scored, or None if the full test set was."""
    if scored_count < supplied_count and supplied_count != full_count:
        return f"{scored_count:,} of the {supplied_count:,} images given, where the full set has {full_count:,}"
    if scored_count < full_count:
        return f"{scored_count:,} of {full_count:,} images"
    return None


def _build_notes(details: RobustnessDetails) -> list[Note]:
    notes = []
    if subset := details["subset"]:  # the methods text has it in the result's title
        notes.append(Note(f"A subset ({subset}), so not comparable with published figures.", in_methods=False))
    if excluded_count := details["images_of_other_classes"]:
        notes.append(Note(f"Excluded: {excluded_count:,} images of classes that the model does not predict."))
    if details["clean_accuracy"] is None:
        notes.append(Note("Clean accuracy and the relative measures need `clean_images`.", in_methods=False))
    if details["mce_normalized"] and len(details["severities"]) < len(SEVERITIES):
        text = "There is no mCE: it is normalized by AlexNet's errors, which are means over all five severities."
        notes.append(Note(text, in_methods=False))
    return notes


def _bootstrap_accuracies(correct: np.ndarray) -> np.ndarray:
    """Return the (variants, replicates) accuracies of (images, variants) `correct`, resampling the images."""
    generator = np.random.default_rng(0)
    values = correct.astype(np.float32)
    image_count = len(values)
    correct_counts = []
    for _ in range(DRAW_COUNT):
        weights = np.bincount(generator.integers(image_count, size=image_count), minlength=image_count)
        correct_counts.append(weights.astype(np.float32) @ values)
    return np.stack(correct_counts, axis=1).astype(float) / image_count


def _compute_metrics(variants: list[Variant], accuracies: np.ndarray, is_normalized: bool) -> RobustnessMetrics[Any]:
    """Return the metrics for (variants,) `accuracies`, or their replicates for (variants, replicates).

    If `is_normalized`, corruption errors are divided by AlexNet's, which requires all five severities.
    """
    accuracy_by_variant = dict(zip(variants, accuracies, strict=True))
    clean_accuracy = accuracy_by_variant.pop(CLEAN, None)
    accuracy_table: dict[str, dict[str, Any]] = {}
    for (corruption, severity), accuracy in accuracy_by_variant.items():
        accuracy_table.setdefault(corruption, {})[str(severity)] = accuracy
    means = {corruption: np.mean(list(row.values()), axis=0) for corruption, row in accuracy_table.items()}

    def compute_mce(corruptions: tuple[str, ...], is_relative: bool) -> Any:
        evaluated = [corruption for corruption in corruptions if corruption in means]
        lacks_severities = any(len(accuracy_table[corruption]) < len(SEVERITIES) for corruption in evaluated)
        if not evaluated or (is_normalized and lacks_severities):
            return None
        baseline_error = alexnet_baseline_error = 0.0
        if is_relative:
            if clean_accuracy is None:
                return None
            baseline_error = 1 - clean_accuracy
            alexnet_baseline_error = ALEXNET_CLEAN_ERROR
        errors = []
        for corruption in evaluated:
            normalizer = ALEXNET_ERRORS[corruption] - alexnet_baseline_error if is_normalized else 1
            errors.append((1 - means[corruption] - baseline_error) / normalizer)
        return np.mean(errors, axis=0)

    def compute_relative_drop(accuracy: Any) -> Any:
        if clean_accuracy is None:
            return None
        return 1 - accuracy / np.where(clean_accuracy > 0, clean_accuracy, np.nan)

    family_means = {}
    for family, corruptions in CORRUPTION_FAMILIES.items():
        if member_means := [means[corruption] for corruption in corruptions if corruption in means]:
            family_means[family] = np.mean(member_means, axis=0)
    standard_means = [mean for corruption, mean in means.items() if corruption in STANDARD_CORRUPTIONS]
    overall_mean = np.mean(standard_means or list(means.values()), axis=0)
    return {
        "clean_accuracy": clean_accuracy,
        "accuracy": accuracy_table,
        "families": family_means,
        "mce": compute_mce(STANDARD_CORRUPTIONS, is_relative=False),
        "relative_mce": compute_mce(STANDARD_CORRUPTIONS, is_relative=True),
        "extra_mce": compute_mce(EXTRA_CORRUPTIONS, is_relative=False),
        "extra_relative_mce": compute_mce(EXTRA_CORRUPTIONS, is_relative=True),
        "relative_drop": {corruption: compute_relative_drop(mean) for corruption, mean in means.items()},
        "mean_relative_drop": compute_relative_drop(overall_mean),
    }


def _compute_intervals(replicates: Any) -> Any:
    """Replace each array of `replicates` in a nested dict with its 95% percentile interval, or None if undefined."""
    if isinstance(replicates, dict):
        return {key: _compute_intervals(values) for key, values in replicates.items()}
    if replicates is None or np.isnan(replicates).all():
        return None
    return np.nanquantile(replicates, [0.025, 0.975]).tolist()
