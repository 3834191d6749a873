"""Evaluation of classifiers on corrupted images. Classifiers share each batch, and an interrupted run resumes."""

import contextlib
import operator
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from striate.benchmarks.activations.batch_sizes import compute_default_batch_size, fit_batch_size, reduce_batch_size
from striate.benchmarks.activations.response_source import ResponseSource, require_runner
from striate.benchmarks.base import WithoutCeiling
from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.robustness.classifier import PixelClassifier
from striate.benchmarks.robustness.corruptions.batch import ImageBatch
from striate.benchmarks.robustness.corruptions.transforms import apply_release_compression, corrupt_batch
from striate.benchmarks.robustness.datasets import CLEAN, DatasetSpec, ImageSelection, Variant
from striate.benchmarks.robustness.metrics import summarize_robustness
from striate.model_zoo.utils.errors import IncompatibleModelError, StriateError
from striate.model_zoo.utils.hashing import hash_json
from striate.model_zoo.utils.prefetch import prefetch_batches
from striate.model_zoo.utils.progress import log_status, log_time_estimate, track_progress
from striate.model_zoo.utils.storage import get_cache_path, write_atomically

BATCH_SIZES = {299: 8, 224: 16, 64: 128, 32: 256}  # by image size in pixels
CORRUPTION_VALUES_PER_PIXEL = 12  # a corruption needs about the memory of a network with a layer of this width
CHECKPOINT_INTERVAL_SECONDS = 15
EARLY_CHECK_IMAGE_COUNT = 100
EARLY_CHECK_MIN_VARIANTS = 6  # a shorter run is checked only at its end
TIMED_VARIANT_COUNT = 4  # of the first batch, for the time estimate


class _Evaluation:
    """One classifier's resumable progress. The constructor restores any checkpoint.

    Attributes:
        image_indices: The selected images whose classes the classifier knows.
        excluded_count: The number of other selected images.
        correct: The (images, variants) mask of correct predictions.
        completed_count: The number of leading rows of `correct` that are final.
    """

    def __init__(self, experiment: "RobustnessExperiment", classifier: PixelClassifier) -> None:
        self.classifier = classifier
        selection = experiment.selection
        is_known_class = np.isin(selection.labels[selection.image_indices], classifier.classes)
        self.image_indices = selection.image_indices[is_known_class]
        self.excluded_count = int((~is_known_class).sum())
        if len(self.image_indices) < 2:
            raise IncompatibleModelError(
                f"At least 2 images must be of classes that {classifier.name} predicts; got {len(self.image_indices)}. "
                "Increase `limit`."
            )
        model_key = classifier.runner.identity.reuse_key
        checkpoint_key = hash_json(experiment.content_hash, model_key, classifier.layer.name, [*classifier.classes])
        self.checkpoint_path = get_cache_path("progress", f"{checkpoint_key}.npy")
        self.correct = np.zeros((len(self.image_indices), len(experiment.variants)), dtype=bool)
        self.completed_count = 0
        with contextlib.suppress(OSError, ValueError, EOFError):  # a missing or unreadable checkpoint means a restart
            saved_rows = np.load(self.checkpoint_path)
            self.correct[: len(saved_rows)] = saved_rows
            self.completed_count = len(saved_rows)

    def save_checkpoint(self) -> None:
        with write_atomically(self.checkpoint_path) as temporary_path:
            np.save(temporary_path, self.correct[: self.completed_count])


@dataclass
class RobustnessExperiment(WithoutCeiling):
    """A robustness benchmark that is bound to the user's images.

    Attributes:
        dataset: The dataset of the images.
        selection: The images and the corrupted variants.
        content_hash: The hash of the images and the settings, which keys the checkpoints.
        seed: The seed of regenerated corruptions.
        user_classes: The user's `classes`: the class name of each output.
        allow_chance: Whether to accept a clean accuracy near chance.
    """

    dataset: DatasetSpec
    selection: ImageSelection
    content_hash: str
    seed: int
    user_classes: list[str] | None
    allow_chance: bool

    @property
    def variants(self) -> list[Variant]:
        """The evaluated variants, with the clean one first if it is available."""
        if CLEAN in self.selection.stored_variants:
            return [CLEAN, *self.selection.variants]
        return self.selection.variants

    def measure(self, source: ResponseSource, layer: str | None) -> Measurement:
        """Return the mean accuracy under corruption, with the logits taken from `layer`."""
        return self.measure_all([source], layer)[0]

    def measure_all(self, sources: Sequence[ResponseSource], layer: str | None) -> list[Measurement]:
        """Measure each of `sources`. Those that know the same classes share one pass over the images."""
        runners = [require_runner(source, "Accuracy under corruption") for source in sources]
        evaluations = []
        for runner in runners:
            classifier = PixelClassifier(runner, layer, self.dataset, self.selection.labels, self.user_classes)
            evaluations.append(_Evaluation(self, classifier))
        evaluations_by_images: dict[bytes, list[_Evaluation]] = {}
        for evaluation in evaluations:
            self._check_clean_sample(evaluation)
            evaluations_by_images.setdefault(evaluation.image_indices.tobytes(), []).append(evaluation)
        for group in evaluations_by_images.values():
            self._run_evaluations(group)
        measurements = []
        for evaluation in evaluations:
            measurements.append(self._build_measurement(evaluation))
            evaluation.checkpoint_path.unlink(missing_ok=True)
        return measurements

    def _build_measurement(self, evaluation: _Evaluation) -> Measurement:
        measurement = summarize_robustness(
            evaluation.correct, self.variants, self.dataset, evaluation.excluded_count, len(self.selection.labels)
        )
        score_arrays = measurement.score_arrays | {"rows": evaluation.image_indices}
        measurement = replace(measurement, layer=evaluation.classifier.layer.name, score_arrays=score_arrays)
        return measurement.with_details(notes=[*evaluation.classifier.notes, *self._check_above_chance(evaluation)])

    def _check_above_chance(self, evaluation: _Evaluation) -> list[Note]:
        """Test the clean accuracy against chance or, without clean images, the best one if severity 1 was run."""
        if min(severity for _, severity in self.variants) > 1:
            return []
        variant_index = 0 if CLEAN in self.variants else evaluation.correct.sum(0).argmax()
        return evaluation.classifier.check_above_chance(evaluation.correct[:, variant_index], self.allow_chance)

    def _check_clean_sample(self, evaluation: _Evaluation) -> None:
        """Test a sample of clean images against chance, so that a wrong class order fails before a long run."""
        is_long_run = (
            len(evaluation.image_indices) >= EARLY_CHECK_IMAGE_COUNT and len(self.variants) >= EARLY_CHECK_MIN_VARIANTS
        )
        if CLEAN not in self.variants or evaluation.completed_count or not is_long_run:
            return
        classifier = evaluation.classifier
        indices = np.sort(np.random.default_rng(0).permutation(evaluation.image_indices)[:EARLY_CHECK_IMAGE_COUNT])
        pixels = torch.from_numpy(self.selection.load_pixels(CLEAN, indices))
        with classifier.runner.inference_context():
            correct = classifier.predict_classes(pixels) == self.selection.labels[indices]
        if correct.mean() <= 1 / len(classifier.classes) + 0.01:
            classifier.check_above_chance(correct, self.allow_chance)

    def _run_evaluations(self, evaluations: list[_Evaluation]) -> None:
        """Complete `evaluations`, which have the same images, and save checkpoints periodically and on exit."""
        image_count = len(evaluations[0].image_indices)
        if resume_index := min(evaluation.completed_count for evaluation in evaluations):
            log_status(f"Resuming after {resume_index:,} of {image_count:,} images")
        with contextlib.ExitStack() as stack:
            for evaluation in evaluations:
                stack.enter_context(evaluation.classifier.runner.inference_context())
                stack.callback(evaluation.save_checkpoint)
            batch_size = self._select_batch_size(evaluations)
            while any(evaluation.completed_count < image_count for evaluation in evaluations):
                try:
                    self._evaluate_remaining_images(evaluations, batch_size)
                except (RuntimeError, StriateError) as error:
                    batch_size = reduce_batch_size(batch_size, error)

    def _select_batch_size(self, evaluations: list[_Evaluation]) -> int:
        """Return the number of images that are corrupted together. On CUDA, it follows the free memory."""
        runners = [evaluation.classifier.runner for evaluation in evaluations]
        device = runners[0].device
        if device.type != "cuda" or any(runner.is_stochastic for runner in runners):
            return BATCH_SIZES[self.dataset.size_px]
        pixel_count = self.dataset.size_px**2
        default_size = compute_default_batch_size(pixel_count, device)
        return fit_batch_size(default_size, [CORRUPTION_VALUES_PER_PIXEL * pixel_count], device)

    def _evaluate_remaining_images(self, evaluations: list[_Evaluation], batch_size: int) -> None:
        """Evaluate the images from the first that one of `evaluations` lacks, and save checkpoints periodically."""
        image_indices = evaluations[0].image_indices
        device = evaluations[0].classifier.runner.device
        first_row = min(evaluation.completed_count for evaluation in evaluations)
        starts = range(first_row, len(image_indices), batch_size)
        index_batches = [image_indices[start : start + batch_size] for start in starts]
        checkpoint_time = time.monotonic()
        with contextlib.closing(self._prefetch_stored_variants(index_batches, device)) as stored_batches:
            for start in track_progress(starts, "Corrupted images"):
                rows = slice(start, min(start + batch_size, len(image_indices)))
                pending = [evaluation for evaluation in evaluations if evaluation.completed_count < rows.stop]
                self._evaluate_batch(pending, rows, self._iter_variants(stored_batches, device), start == first_row)
                if time.monotonic() > checkpoint_time + CHECKPOINT_INTERVAL_SECONDS:
                    checkpoint_time = time.monotonic()
                    for evaluation in pending:
                        evaluation.save_checkpoint()

    def _evaluate_batch(
        self, evaluations: list[_Evaluation], rows: slice, variant_batches: Iterator[Tensor], should_log_estimate: bool
    ) -> None:
        """Fill the `rows` of `evaluations`, given their images under each variant. The logits are read at the end."""
        image_indices = evaluations[0].image_indices
        labels = self.selection.labels[image_indices[rows]]
        timed_count = min(TIMED_VARIANT_COUNT, len(self.variants) - 1)
        logits: dict[_Evaluation, list[Tensor]] = {evaluation: [] for evaluation in evaluations}
        for variant_index, pixels in enumerate(variant_batches):
            for evaluation in evaluations:
                logits[evaluation] += evaluation.classifier.compute_logit_batches(pixels)
            if not should_log_estimate or variant_index not in (0, timed_count):
                continue
            logits[evaluations[-1]][-1].cpu()  # waits for a GPU
            if variant_index == 0:
                start_time = time.monotonic()  # excludes the first forward pass, which is slower
            else:
                seconds_per_image = (time.monotonic() - start_time) / timed_count / len(labels)
                remaining_count = len(image_indices) - rows.start
                log_time_estimate(
                    f"{remaining_count:,} images × {len(self.variants)} variants",
                    seconds_per_image * remaining_count * len(self.variants),
                    " Use `limit` for a shorter run.",
                )
        for evaluation in evaluations:
            predictions = evaluation.classifier.decode_logits(logits[evaluation]).reshape(len(self.variants), -1)
            evaluation.correct[rows] = (predictions == labels).T
            evaluation.completed_count = rows.stop

    def _prefetch_stored_variants(
        self, index_batches: Sequence[np.ndarray], device: torch.device
    ) -> Generator[Tensor, None, None]:
        """Yield the images of each of `index_batches` under each stored variant, in the order of `variants`."""
        stored_variants = self.selection.stored_variants
        sources = [stored_variants[variant] for variant in self.variants if variant in stored_variants]
        batches = (
            [partial(source.load_pixels, index) for index in indices] for indices in index_batches for source in sources
        )
        return prefetch_batches(operator.call, batches, device)

    def _iter_variants(self, stored_batches: Iterator[Tensor], device: torch.device) -> Iterator[Tensor]:
        """Yield the next images of `stored_batches` under each of `variants`, as (images, size, size, 3) uint8."""
        size_px = self.dataset.size_px
        for variant in self.variants:
            if variant in self.selection.stored_variants:
                pixels = next(stored_batches)
                if variant == CLEAN:
                    clean_batch = ImageBatch(pixels.cpu(), device)
                yield pixels
            else:
                yield apply_release_compression(corrupt_batch(clean_batch, *variant, size_px, self.seed), size_px)
