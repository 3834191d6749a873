"""Multinomial logistic regression with scikit-learn's objective, for several training sets from one pool."""

import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from striate.benchmarks.digits.lbfgs import minimize_loss
from striate.model_zoo.utils.devices import fork_rng

INVERSE_PENALTY = 30.0  # scikit-learn's C, for features of unit mean squared norm
PRECONDITIONER_RANK = 60  # the number of principal components in which the Hessian is exact
COMPONENT_SAMPLE_SIZE = 3000
TYPICAL_CURVATURE = 0.02  # of the cross-entropy in one logit, near the optimum
PILOT_ITERATIONS = 6  # after these, the Hessian is near that of the optimum
MAX_ITERATIONS = 200
RELATIVE_TOLERANCE = 4e-5  # of the loss
ELEMENTS_PER_CHUNK = 1 << 20  # a chunk of inputs stays in the cache between its two matrix products
TYPICAL_PASS_COUNT = 25  # the duration of a fit with its setup, in evaluations of the loss
TIMED_EXAMPLE_COUNT = 2000


def estimate_seconds_per_example(feature_count: int, class_count: int) -> float:
    """Time the loss on constant inputs, and return the expected seconds of a fit for each training example."""
    inputs = torch.ones(TIMED_EXAMPLE_COUNT, feature_count)
    targets = torch.ones(class_count, TIMED_EXAMPLE_COUNT)
    parameters = torch.zeros(class_count * (feature_count + 1))
    _compute_loss_and_gradient(inputs, targets, parameters)  # the first call is slower
    start_time = time.perf_counter()
    _compute_loss_and_gradient(inputs, targets, parameters)
    return TYPICAL_PASS_COUNT * (time.perf_counter() - start_time) / TIMED_EXAMPLE_COUNT


class LinearProbe:
    """Logistic regressions on subsets of one pool of examples.

    Parameters are flat views of (classes, features + 1), with the biases in the last column.

    Args:
        features: The (examples, features) pool, centred and with unit mean squared norm.
        labels: The (examples,) class indices.
    """

    def __init__(self, features: Tensor, labels: Tensor) -> None:
        self.features = features
        self.labels = labels
        self.class_count = int(labels.max()) + 1
        sample = features[:COMPONENT_SAMPLE_SIZE]
        rank = min(PRECONDITIONER_RANK, *sample.shape)
        with fork_rng(0):
            _, singular_values, components = torch.svd_lowrank(sample, rank, niter=2)
        self._basis = torch.block_diag(components, torch.ones(1, 1))  # (features + 1, rank + 1), with the bias
        self._residual_variance = float(singular_values[-1]) ** 2 / len(sample)

    def fit_predict(self, training_indices: Tensor, test_features: Tensor) -> Tensor:
        """Fit each row of (draws, size) `training_indices`, and return the (draws, test examples) predictions."""
        weights, biases = self.fit(training_indices)
        products = test_features @ weights.flatten(0, 1).T
        logits = products.unflatten(1, biases.shape[:2]) + biases[..., 0]  # (test examples, draws, classes)
        return logits.argmax(2).T

    def fit(self, training_indices: Tensor) -> tuple[Tensor, Tensor]:
        """Minimize Σ cross-entropy + |W|² / 2C for each row of (draws, size) `training_indices`.

        The first draw provides the others' initial parameters and preconditioner. That speeds up convergence, and does
        not change their optima, because the loss is convex.

        Returns:
            The (draws, classes, features) weights and the (draws, classes, 1) biases.
        """
        feature_count = self.features.shape[1]
        inputs = self.features[training_indices[0]]
        targets = functional.one_hot(self.labels[training_indices], self.class_count).mT.float().contiguous()
        compute_loss = partial(_compute_loss_and_gradient, inputs, targets[0])
        first_fit = torch.zeros(self.class_count * (feature_count + 1))
        for max_iterations in (PILOT_ITERATIONS, MAX_ITERATIONS):
            precondition = self._build_preconditioner(inputs, first_fit)
            first_fit = minimize_loss(compute_loss, precondition, first_fit, RELATIVE_TOLERANCE, max_iterations)

        fits = [first_fit]
        precondition = self._build_preconditioner(inputs, first_fit)
        for indices, draw_targets in zip(training_indices[1:], targets[1:], strict=True):
            torch.index_select(self.features, 0, indices, out=inputs)
            compute_loss = partial(_compute_loss_and_gradient, inputs, draw_targets)
            fits.append(minimize_loss(compute_loss, precondition, first_fit, RELATIVE_TOLERANCE, MAX_ITERATIONS))
        weights, biases = torch.stack(fits).unflatten(1, (self.class_count, -1)).split([feature_count, 1], dim=2)
        return weights, biases

    def _build_preconditioner(self, inputs: Tensor, parameters: Tensor) -> Callable[[Tensor], Tensor]:
        """Return the product with an inverse Hessian that is exact within the basis, and isotropic outside it."""
        weights, biases = _split_parameters(parameters, inputs.shape[1])
        sample = inputs[:COMPONENT_SAMPLE_SIZE]
        probabilities = torch.addmm(biases, weights, sample.T).softmax(0)
        coordinates = sample @ self._basis[:-1] + self._basis[-1]  # (examples, rank + 1)
        weighted_coordinates = (probabilities.T[:, :, None] * coordinates[:, None]).flatten(1)
        class_blocks = (weighted_coordinates.T @ coordinates).unflatten(0, (self.class_count, -1))
        hessian = torch.block_diag(*class_blocks) - weighted_coordinates.T @ weighted_coordinates
        hessian *= len(inputs) / len(sample)
        # The biases have no penalty, but a common shift of them has no curvature either, so they get this term too.
        hessian.diagonal().add_(1 / INVERSE_PENALTY)
        inverse_hessian = torch.cholesky_inverse(torch.linalg.cholesky(hessian.double())).float()
        residual_scale = 1 / (TYPICAL_CURVATURE * len(inputs) * self._residual_variance + 1 / INVERSE_PENALTY)
        inverse_hessian.diagonal().sub_(residual_scale)

        def precondition(vector: Tensor) -> Tensor:
            matrix = vector.view(self.class_count, -1)
            coefficients = (inverse_hessian @ (matrix @ self._basis).flatten()).view(self.class_count, -1)
            return torch.addmm(matrix, coefficients, self._basis.T, beta=residual_scale).flatten()

        return precondition


def _split_parameters(parameters: Tensor, feature_count: int) -> tuple[Tensor, Tensor]:
    """Return the (classes, features) weights and the (classes, 1) biases in flat `parameters`."""
    weights, biases = parameters.view(-1, feature_count + 1).split(feature_count, dim=1)
    return weights.contiguous(), biases


def _compute_loss_and_gradient(inputs: Tensor, targets: Tensor, parameters: Tensor) -> tuple[float, Tensor]:
    """Return the loss and its flat gradient, for (examples, features) `inputs` and (classes, examples) `targets`."""
    weights, biases = _split_parameters(parameters, inputs.shape[1])
    loss = float(weights.square().sum()) / (2 * INVERSE_PENALTY)
    weight_gradient = weights / INVERSE_PENALTY
    bias_gradient = torch.zeros_like(biases)
    chunk_size = max(1, ELEMENTS_PER_CHUNK // inputs.shape[1])
    for input_chunk, target_chunk in zip(inputs.split(chunk_size), targets.split(chunk_size, dim=1), strict=True):
        log_probabilities = torch.addmm(biases, weights, input_chunk.T).log_softmax(0)
        residuals = log_probabilities.exp() - target_chunk
        loss -= float((log_probabilities * target_chunk).sum())
        weight_gradient.addmm_(residuals, input_chunk)
        bias_gradient += residuals.sum(1, keepdim=True)
    return loss, torch.cat([weight_gradient, bias_gradient], dim=1).flatten()
