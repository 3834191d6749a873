"""The MNIST experiments. Each score is an accuracy on all 10,000 test digits."""

import itertools
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import stats
from torch import Generator, Tensor

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.response_source import ResponseSource, require_runner
from striate.benchmarks.activations.tracing import OUTPUT_LAYER_NAME
from striate.benchmarks.base import WithoutCeiling
from striate.benchmarks.digits.details import FineTuningDetails, LearningCurve, LowDataDetails
from striate.benchmarks.digits.features import DIGIT_SIZE_PX, compute_normalization, extract_features
from striate.benchmarks.digits.fine_tuning import compute_step_count, count_training_passes, fine_tune_and_predict
from striate.benchmarks.digits.linear_probe import LinearProbe, estimate_seconds_per_example
from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.metrics.bootstrap import measure_accuracy
from striate.model_zoo.architectures.pixels import pixels
from striate.model_zoo.datasets.mnist import DIGIT_CLASSES, read_mnist
from striate.model_zoo.model import Model
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.errors import IncompatibleModelError
from striate.model_zoo.utils.progress import log_time_estimate, track_job, track_progress, track_stage

TRAINING_SET_SIZES = (10, 30, 100, 300, 1000, 3000, 10_000)
POOL_SIZE = 20_000  # training sets are drawn from this many of the first training digits
DRAW_COUNTS = {"linear_probe": 10, "fine_tuning": 3}
MAX_PROBE_FEATURES = 16_381  # a prime; 30,000 digits of this width take 2 GB
PIXEL_LAYER = "pixels"
PROBE_OVERHEAD_EXAMPLES = 300  # the fixed cost of one probe, as a number of training examples
PROGRESS_LABEL = "The low-data curves"


class MnistExperiment(WithoutCeiling):
    """MNIST, read from `paths`: the training images and labels, and then the test images and labels."""

    def __init__(self, *paths: Path) -> None:
        self.train = read_mnist(*paths[:2])
        self.test = read_mnist(*paths[2:])


class Top1Experiment(MnistExperiment):
    """The experiment of MNIST-top1."""

    def measure(self, source: ResponseSource, layer: str | None) -> Measurement:
        """Return the accuracy of the model's own classifier, whose logits are `layer` or the output."""
        runner = require_runner(source, "MNIST-top1")
        layer = layer or OUTPUT_LAYER_NAME
        shape = runner.get_layer(layer).shape
        has_digit_shape = shape == (len(DIGIT_CLASSES),)
        if layer != OUTPUT_LAYER_NAME and not has_digit_shape:
            raise IncompatibleModelError(
                f"`layer` must have {len(DIGIT_CLASSES)} outputs for MNIST-top1; {layer} has the shape {shape}. "
                "Omit `layer`, or score MNIST-top1 separately."
            )
        metadata = runner.model.blueprint
        has_other_classes = metadata is not None and metadata.classes != DIGIT_CLASSES
        if not has_digit_shape or has_other_classes:
            raise IncompatibleModelError(
                f"{runner.model.name} does not classify the ten digits. Use MNIST-100, which trains a readout."
            )
        predictions = extract_features(runner, layer, self.test.pixels).argmax(1)
        return measure_accuracy(layer, (predictions == self.test.labels).numpy())


class First100Experiment(MnistExperiment):
    """The experiment of MNIST-100."""

    label_count = 100

    def measure(self, source: ResponseSource, layer: str | None) -> Measurement:
        """Return the accuracy after fine-tuning up to `layer` on the first 100 training digits."""
        runner, layer, notes = _resolve_feature_extractor(source, layer)
        examples = self.train.select_images(slice(self.label_count))
        predictions = fine_tune_and_predict(runner, layer, examples, self.test.pixels)
        measurement = measure_accuracy(layer, (predictions == self.test.labels).numpy())
        details = FineTuningDetails(labels=self.label_count, steps=compute_step_count(self.label_count))
        return measurement.with_details(details, notes)


class FeatureExtractor(NamedTuple):
    """A network up to one of its layers."""

    runner: ModelRunner
    layer: str

    @property
    def key(self) -> tuple[str, str, str]:
        """A key that is equal for extractors that give the same features."""
        return self.runner.identity.reuse_key, self.layer, str(self.runner.device)


class TimeEstimate(NamedTuple):
    """The expected seconds for the learning curves of one extractor.

    Attributes:
        forward_pass: For one digit.
        probe_example: For one training example of one linear probe.
    """

    forward_pass: float
    probe_example: float


class LowDataExperiment(MnistExperiment):
    """Learning curves by each of `methods`, which are "linear_probe" and optionally "fine_tuning"."""

    def __init__(self, *paths: Path, methods: list[str]) -> None:
        super().__init__(*paths)
        self.methods = methods
        self.pool = self.train.select_images(slice(POOL_SIZE))

    def measure(self, source: ResponseSource, layer: str | None) -> Measurement:
        """Return the linear probe's mean accuracy, with the curves of the model, its untrained control and pixels."""
        (measurement,) = self.iter_measurements([(source, layer)])
        return measurement

    def iter_measurements(self, targets: Sequence[tuple[ResponseSource, str | None]]) -> Iterator[Measurement]:
        """Yield the result of `measure` for each source and layer, under one progress estimate.

        Equal extractors are evaluated once: the pixels, and the untrained control of an architecture's seeds.
        """
        extractors: dict[tuple[str, str, str], FeatureExtractor] = {}  # by key
        plans = []
        for source, requested_layer in targets:
            runner, layer, notes = _resolve_feature_extractor(source, requested_layer)
            extractors_by_role = _create_extractors(runner, layer)
            for extractor in extractors_by_role.values():
                extractors.setdefault(extractor.key, extractor)
            plans.append(({role: extractor.key for role, extractor in extractors_by_role.items()}, notes))

        estimates = {key: self._estimate_time(extractor) for key, extractor in extractors.items()}
        total_seconds = sum(self._sum_seconds(estimate) for estimate in estimates.values())
        hint = " MNIST-low-data-probe omits the fine-tuning." if "fine_tuning" in self.methods else ""
        log_time_estimate(PROGRESS_LABEL, total_seconds, hint)

        correct_by_key = {}
        with track_job(PROGRESS_LABEL):
            for keys_by_role, notes in plans:
                for key in keys_by_role.values():
                    if key not in correct_by_key:
                        correct_by_key[key] = self._evaluate_methods(extractors[key], estimates[key], total_seconds)
                correct_by_role = {role: correct_by_key[key] for role, key in keys_by_role.items()}
                yield self._build_measurement(extractors[keys_by_role["model"]], correct_by_role, notes)

    def _build_measurement(
        self, extractor: FeatureExtractor, correct_by_role: dict[str, dict[str, np.ndarray]], notes: list[Note]
    ) -> Measurement:
        """Summarize the results of `_evaluate_methods` for the model `extractor` and for its controls."""
        curves: dict[str, dict[str, LearningCurve]] = {}
        for method in self.methods:
            curves[method] = {role: _summarize_curve(correct[method]) for role, correct in correct_by_role.items()}
        probe_correct = correct_by_role["model"]["linear_probe"]
        measurement = measure_accuracy(extractor.layer, probe_correct.mean((0, 1)), probe_correct.mean((0, 2)))
        details = LowDataDetails(
            labels=list(TRAINING_SET_SIZES), curves=curves, draws={method: DRAW_COUNTS[method] for method in curves}
        )
        if extractor.runner.get_layer(extractor.layer).feature_count > MAX_PROBE_FEATURES:
            notes.append(Note(f"The linear probe used a seeded sketch of {MAX_PROBE_FEATURES:,} features."))
        return measurement.with_details(details, notes)

    def _estimate_time(self, extractor: FeatureExtractor) -> TimeEstimate:
        """Time a few batches of digits, and one step of a linear probe."""
        runner, layer = extractor
        sample = self.test.pixels[: 2 * runner.batch_size]
        with runner.inference_context():  # its cost does not grow with the number of digits
            extract_features(runner, layer, sample[: runner.batch_size])  # the first pass is slower
            start_time = time.perf_counter()
            extract_features(runner, layer, sample)
            seconds_per_digit = (time.perf_counter() - start_time) / len(sample)
        feature_count = min(runner.get_layer(layer).feature_count, MAX_PROBE_FEATURES)
        return TimeEstimate(seconds_per_digit, estimate_seconds_per_example(feature_count, len(DIGIT_CLASSES)))

    def _estimate_size_seconds(self, estimate: TimeEstimate, method: str, size: int) -> float:
        """Return the expected seconds of all draws of `size` labels, without the linear probe's feature extraction."""
        if method == "linear_probe":
            return DRAW_COUNTS[method] * (size + PROBE_OVERHEAD_EXAMPLES) * estimate.probe_example
        return DRAW_COUNTS[method] * (count_training_passes(size) + len(self.test)) * estimate.forward_pass

    def _sum_seconds(self, estimate: TimeEstimate) -> float:
        """Return the expected seconds of `_evaluate_methods`."""
        seconds = (len(self.pool) + len(self.test)) * estimate.forward_pass
        for method, size in itertools.product(self.methods, TRAINING_SET_SIZES):
            seconds += self._estimate_size_seconds(estimate, method, size)
        return seconds

    def _evaluate_methods(
        self, extractor: FeatureExtractor, estimate: TimeEstimate, job_seconds: float
    ) -> dict[str, np.ndarray]:
        """Return whether each prediction is correct, as (sizes, draws, test digits) by method.

        `job_seconds` is the expected duration of the enclosing `track_job`.
        """
        correct = {}
        for method in self.methods:
            predict = partial(self._predict_after_fine_tuning, extractor)
            if method == "linear_probe":
                with track_stage((len(self.pool) + len(self.test)) * estimate.forward_pass / job_seconds):
                    predict = self._prepare_linear_probe(extractor)
            predictions = []
            for size in TRAINING_SET_SIZES:
                draws = draw_balanced_indices(self.pool.labels, size, DRAW_COUNTS[method])
                with track_stage(self._estimate_size_seconds(estimate, method, size) / job_seconds):
                    predictions.append(predict(draws))
            correct[method] = (torch.stack(predictions) == self.test.labels).numpy()
        return correct

    def _prepare_linear_probe(self, extractor: FeatureExtractor) -> "partial[Tensor]":
        """Extract the features, and return a function that maps (draws, size) pool indices to their predictions."""
        pool_fraction = len(self.pool) / (len(self.pool) + len(self.test))
        with track_stage(pool_fraction):
            pool_features = extract_features(*extractor, self.pool.pixels, max_features=MAX_PROBE_FEATURES)
        with track_stage(1 - pool_fraction):
            test_features = extract_features(*extractor, self.test.pixels, max_features=MAX_PROBE_FEATURES)
        mean, scale = compute_normalization(pool_features)
        pool_features.sub_(mean).mul_(scale)
        test_features.sub_(mean).mul_(scale)
        return partial(LinearProbe(pool_features, self.pool.labels).fit_predict, test_features=test_features)

    def _predict_after_fine_tuning(self, extractor: FeatureExtractor, draws: Tensor) -> Tensor:
        """Return the (draws, test digits) predictions after fine-tuning on each of (draws, size) pool indices."""
        predictions = []
        for indices in track_progress(draws, "Fine-tuning"):
            predictions.append(fine_tune_and_predict(*extractor, self.pool.select_images(indices), self.test.pixels))
        return torch.stack(predictions)


def _create_extractors(runner: ModelRunner, layer: str) -> dict[str, FeatureExtractor]:
    """Return the model and its controls, by the name of their curves."""
    extractors = {"model": FeatureExtractor(runner, layer)}
    if list(runner.model.module.parameters()):
        extractors["untrained"] = FeatureExtractor(ModelRunner(runner.model.untrained(), str(runner.device)), layer)
    extractors["pixels"] = FeatureExtractor(_create_pixel_runner(runner.device), PIXEL_LAYER)
    return extractors


def draw_balanced_indices(labels: Tensor, size: int, draw_count: int) -> Tensor:
    """Return the (draw_count, size) indices of seeded, class-balanced training sets.

    Within one draw, a smaller `size` gives a subset of a larger one.
    """
    class_size = size // len(DIGIT_CLASSES)
    draws = []
    for seed in range(draw_count):
        order = torch.randperm(len(labels), generator=Generator().manual_seed(seed))
        indices_by_digit = [order[labels[order] == digit][:class_size] for digit in range(len(DIGIT_CLASSES))]
        draws.append(torch.stack(indices_by_digit, dim=1).flatten())
    return torch.stack(draws)


def _summarize_curve(correct: np.ndarray) -> LearningCurve:
    """Return the curve for (sizes, draws, test digits) `correct`, with Student's t intervals over draws."""
    accuracies = correct.mean(2)
    mean = accuracies.mean(1)
    half_width = stats.t.ppf(0.975, accuracies.shape[1] - 1) * stats.sem(accuracies, axis=1)
    return LearningCurve(
        accuracy=mean.tolist(),
        low=(mean - half_width).tolist(),
        high=(mean + half_width).tolist(),
        per_draw=accuracies.tolist(),
    )


def _resolve_feature_extractor(source: ResponseSource, layer: str | None) -> tuple[ModelRunner, str, list[Note]]:
    """Return the runner, the layer that feeds the readout, and notes on the model's training data.

    Raises:
        IncompatibleModelError: If the model was trained on MNIST's labels.
    """
    runner = require_runner(source, "Learning from a few labels")
    model = runner.model
    metadata = model.blueprint
    if metadata and "mnist" in metadata.labels_seen:
        raise IncompatibleModelError(
            f"{model.name} was trained on MNIST's labels, which invalidates a low-data score. "
            "Score it on MNIST-top1, or score the model that it was initialized from."
        )
    layer = runner.get_layer(layer or runner.candidate_layers[-1]).name
    is_pixel_baseline = len(list(model.module.modules())) <= 2 and runner.get_layer(layer).kind == "Identity"
    if is_pixel_baseline:
        return _create_pixel_runner(runner.device), PIXEL_LAYER, [Note("The pixels are MNIST's own 28 × 28.")]
    notes = []
    if metadata is None or "folder" in metadata.labels_seen:
        notes.append(
            Note("The model's training data are unknown. The score is valid only if they had no MNIST labels.")
        )
    elif "mnist" in metadata.images_seen:
        notes.append(Note("The model was trained on unlabelled digits."))
    return runner, layer, notes


def _create_pixel_runner(device: torch.device) -> ModelRunner:
    preprocessing = Preprocessing(DIGIT_SIZE_PX, (0.0,), (1.0,))
    return ModelRunner(Model(pixels(), preprocessing, name="pixels"), str(device))
