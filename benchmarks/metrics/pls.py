"""Partial least squares on a kernel. It follows scikit-learn's iteration, and so reproduces Brain-Score's numbers.

scikit-learn finds each weight vector w by power iteration on XᵀY. Every iterate is w ∝ XᵀY·c for some vector c of
unit weights, so the same iteration runs on c with the cross-product matrix M = YᵀKY, of shape (n_units, n_units).
X needs no deflation, because that is equivalent to orthogonalizing each score vector against the earlier ones. All
splits are fitted in one batch, each with a mask of its training stimuli.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from striate.benchmarks.metrics.backend import convert_to_tensor, decompose_products
from striate.benchmarks.metrics.kernel import Kernel
from striate.benchmarks.metrics.power_iteration import run_power_iteration
from striate.benchmarks.metrics.splits import Split
from striate.model_zoo.utils.errors import IncompatibleModelError
from striate.model_zoo.utils.progress import track_progress

COMPONENT_COUNT = 25
MIN_RELATIVE_TRACE = 1e-13  # of M's initial trace. Below it, only rounding error is left to explain.
MAX_BATCH_BYTES = 1 << 28  # for the matrices M of one batch of splits
UNITS_PER_CHUNK = 2048


def predict_pls(kernel: Kernel, responses: Tensor, splits: Sequence[Split], fitted_mask: Tensor) -> list[Tensor]:
    """Fit PLS to each split's training stimuli, and predict the responses to its test stimuli.

    Args:
        kernel: The layer's inner products between the stimuli.
        responses: Array of shape (n_stimuli, n_units).
        splits: The training and test indices of each split.
        fitted_mask: Boolean array of shape (n_splits, n_units). The units that take part in each split's fit.

    Returns:
        For each split, an array of shape (n_test, n_units).
    """
    predictions = _fit_centred(kernel, responses, splits, fitted_mask, return_dual=False)
    train_sums = _build_train_mask(splits, kernel) @ responses  # (n_splits, n_units)
    for split_predictions, train_sum, split in zip(predictions, train_sums, splits, strict=True):
        split_predictions.add_(train_sum / len(split.train))
    return predictions


def fit_pls_dual(kernel: Kernel, responses: Tensor) -> Tensor:
    """Fit PLS to all stimuli, and return the dual weights A, for which the features' weights are XᵀA.

    Both `responses` and A have the shape (n_stimuli, n_units). The rank of A is at most `COMPONENT_COUNT`.
    """
    full_split = Split(np.arange(len(kernel)), np.arange(0))
    is_varying = (responses != responses[0]).any(0)
    (dual_weights,) = _fit_centred(kernel, responses, [full_split], is_varying[None], return_dual=True)
    return dual_weights


def _fit_centred(
    kernel: Kernel, responses: Tensor, splits: Sequence[Split], fitted_mask: Tensor, return_dual: bool
) -> list[Tensor]:
    """Centre `responses`, and fit them in the smaller of two bases. See `_predict_batch` for the result."""
    if kernel.varying_feature_count < COMPONENT_COUNT:
        raise IncompatibleModelError(
            f"it has {kernel.varying_feature_count} features that vary, and PLS needs {COMPONENT_COUNT}. "
            "Choose a wider `layer`, or use `metric=ridgecv`"
        )
    stimulus_count, unit_count = responses.shape
    if unit_count > stimulus_count:
        return _predict_in_response_span(kernel, responses, splits, fitted_mask, return_dual)
    centred_responses = responses - responses.mean(0)
    first_fitted_units = fitted_mask.int().argmax(1, keepdim=True)
    initial_weights = responses.new_zeros(len(splits), unit_count).scatter_(1, first_fitted_units, 1.0)
    return _predict_in_batches(kernel, centred_responses, splits, fitted_mask.double(), initial_weights, return_dual)


def _build_train_mask(splits: Sequence[Split], kernel: Kernel) -> Tensor:
    """Return an array of shape (n_splits, n_stimuli), with 1 for a training stimulus and otherwise 0."""
    train_mask = np.zeros((len(splits), len(kernel)))
    for index, split in enumerate(splits):
        train_mask[index, split.train] = 1
    return convert_to_tensor(train_mask, kernel.device)


def _predict_in_response_span(
    kernel: Kernel, responses: Tensor, splits: Sequence[Split], fitted_mask: Tensor, return_dual: bool
) -> list[Tensor]:
    """Fit in an orthonormal basis of the responses, where M is smaller if there are more units than stimuli.

    For the centred Y = U·S·Vᵀ, the basis is V and the coordinates are U·S. V = Yᵀ·U·S⁻¹ is too large to be worth
    computing. Splits with the same fitted units share one basis. See `predict_pls` for the arguments, and
    `_predict_batch` for the result.
    """
    split_indices_by_mask = defaultdict(list)
    for index, mask_values in enumerate(fitted_mask.cpu().numpy()):
        split_indices_by_mask[mask_values.tobytes()].append(index)

    means = responses.mean(0)
    predictions: dict[int, Tensor] = {}
    for indices in split_indices_by_mask.values():
        unit_mask = fitted_mask[indices[0]]
        products = responses.new_zeros(len(responses), len(responses))
        for _, centred in _iter_centred_chunks(responses, means, unit_mask):
            products.addmm_(centred, centred.T)
        eigenvalues, left_vectors = decompose_products(products)
        singular_values = eigenvalues.sqrt()
        inverse_coordinates = (left_vectors / singular_values).T  # S⁻¹·Uᵀ, (n_stimuli, n_stimuli)
        first_unit = unit_mask.int().argmax()
        first_responses = responses[:, first_unit] - means[first_unit]
        initial_weights = (inverse_coordinates @ first_responses).repeat(len(indices), 1)
        selected_splits = [splits[index] for index in indices]
        coordinates = left_vectors * singular_values
        predicted_coordinates = _predict_in_batches(
            kernel, coordinates, selected_splits, torch.ones_like(initial_weights), initial_weights, return_dual
        )
        stimulus_weights = torch.cat(predicted_coordinates) @ inverse_coordinates  # (n_predictions, n_stimuli)
        predicted = responses.new_empty(len(stimulus_weights), responses.shape[1])
        for units, centred in _iter_centred_chunks(responses, means, unit_mask):
            predicted[:, units] = stimulus_weights @ centred
        predictions.update(zip(indices, predicted.split(list(map(len, predicted_coordinates))), strict=True))
    return [predictions[index] for index in range(len(splits))]


def _iter_centred_chunks(responses: Tensor, means: Tensor, unit_mask: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Yield each slice of units with its `responses` minus `means`, which avoids a copy of all responses.

    `responses` has the shape (n_stimuli, n_units). A unit outside `unit_mask`, (n_units,), is set to zero.
    """
    for start in range(0, len(means), UNITS_PER_CHUNK):
        units = slice(start, start + UNITS_PER_CHUNK)
        yield units, (responses[:, units] - means[units]).mul_(unit_mask[units])


def _predict_in_batches(
    kernel: Kernel,
    responses: Tensor,
    splits: Sequence[Split],
    fitted_mask: Tensor,
    initial_weights: Tensor,
    return_dual: bool,
) -> list[Tensor]:
    """Call `_predict_batch` on as many splits at a time as fit in `MAX_BATCH_BYTES`."""
    batch_size = max(1, MAX_BATCH_BYTES // (torch.float64.itemsize * responses.shape[1] ** 2))
    predictions = []
    for start in track_progress(range(0, len(splits), batch_size), "PLS"):
        batch = slice(start, start + batch_size)
        predictions += _predict_batch(
            kernel, responses, splits[batch], fitted_mask[batch], initial_weights[batch], return_dual
        )
    return predictions


def _predict_batch(
    kernel: Kernel,
    responses: Tensor,
    splits: Sequence[Split],
    fitted_mask: Tensor,
    initial_weights: Tensor,
    return_dual: bool,
) -> list[Tensor]:
    """Fit all of `splits` at once, and return their predictions minus the training mean.

    Args:
        kernel: The layer's inner products between the stimuli.
        responses: Array of shape (n_stimuli, n_units), centred over all stimuli.
        splits: The training and test indices of each split.
        fitted_mask: Array of shape (n_splits, n_units), with 1 for a unit that takes part in the fit.
        initial_weights: Array of shape (n_splits, n_units). The vector c at which each power iteration starts.
        return_dual: Whether to return the dual weights instead of the predictions.

    Returns:
        For each split, an array of shape (n_test, n_units), or (n_stimuli, n_units) with `return_dual`.
    """
    stimulus_count, unit_count = responses.shape
    train_mask = _build_train_mask(splits, kernel)  # (n_splits, n_stimuli)
    train_counts = train_mask.sum(1, keepdim=True)  # (n_splits, 1)
    train_means = train_mask @ responses / train_counts  # (n_splits, n_units)
    scores = responses.new_zeros(len(splits), COMPONENT_COUNT, stimulus_count)  # with the test stimuli
    dual_scores = torch.zeros_like(scores)  # each score is the centred product of K with its dual score
    loadings = responses.new_zeros(len(splits), COMPONENT_COUNT, unit_count)
    inverse_squared_norms = responses.new_zeros(len(splits), COMPONENT_COUNT)

    def project_on_scores(vectors: Tensor) -> Tensor:
        """Map (n_splits, n_stimuli) to (n_splits, n_components), over the training stimuli."""
        return (scores @ (vectors * train_mask)[..., None]).squeeze(-1)

    def multiply_residuals(unit_weights: Tensor) -> Tensor:
        """Return Y·c for the deflated Y, which maps (n_splits, n_units) to (n_splits, n_stimuli)."""
        explained = ((loadings @ unit_weights[..., None]).mT @ scores).squeeze(1)
        weighted_means = (unit_weights * train_means).sum(1, keepdim=True)
        return (unit_weights @ responses.T - weighted_means - explained) * train_mask

    def multiply_transposed_residuals(vectors: Tensor) -> Tensor:
        """Return Yᵀ·v for the deflated Y, which maps (n_splits, n_stimuli) to (n_splits, n_units)."""
        train_vectors = vectors * train_mask
        explained = (project_on_scores(vectors)[:, None] @ loadings).squeeze(1)
        weighted_means = train_vectors.sum(1, keepdim=True) * train_means
        return (train_vectors @ responses - weighted_means - explained) * fitted_mask

    cross_products = _compute_cross_products(kernel, responses, train_mask, train_means)  # M
    cross_products.mul_(fitted_mask[:, None]).mul_(fitted_mask[..., None])
    min_traces = MIN_RELATIVE_TRACE * cross_products.diagonal(dim1=1, dim2=2).sum(1)
    for component in range(COMPONENT_COUNT):
        unit_weights = run_power_iteration(cross_products, initial_weights, min_traces)  # (n_splits, n_units)

        dual_score = multiply_residuals(unit_weights)  # (n_splits, n_stimuli)
        score = (kernel @ dual_score.T).T
        score = score - (score * train_mask).sum(1, keepdim=True) / train_counts
        for _ in range(2):  # one Gram–Schmidt pass leaves a rounding error
            coefficients = (project_on_scores(score) * inverse_squared_norms)[:, None]
            score -= (coefficients @ scores).squeeze(1)
            if return_dual:
                dual_score -= (coefficients @ dual_scores).squeeze(1)
        train_score = score * train_mask
        # A split with nothing left to explain has a zero score, and adds no component.
        inverse_squared_norm = train_score.square().sum(1).reciprocal().nan_to_num(posinf=0)  # (n_splits,)
        loading = multiply_transposed_residuals(score) * inverse_squared_norm[:, None]  # (n_splits, n_units)

        # The deflation Y ← Y − t·lᵀ changes M by −(g·lᵀ + l·gᵀ), with g = YᵀKt − (tᵀKt / 2)·l.
        kernel_score = (kernel @ train_score.T).T  # Kt, (n_splits, n_stimuli)
        quadratic_form = (kernel_score * train_score).sum(1, keepdim=True)
        update = multiply_transposed_residuals(kernel_score) - quadratic_form / 2 * loading  # g
        cross_products.baddbmm_(torch.stack([update, loading], dim=2), torch.stack([loading, update], dim=1), alpha=-1)

        scores[:, component] = score
        dual_scores[:, component] = dual_score
        loadings[:, component] = loading
        inverse_squared_norms[:, component] = inverse_squared_norm
    if return_dual:
        return list(dual_scores.mT @ loadings)
    return [scores[index][:, split.test].T @ loadings[index] for index, split in enumerate(splits)]


def _compute_cross_products(kernel: Kernel, responses: Tensor, train_mask: Tensor, train_means: Tensor) -> Tensor:
    """Return M = YᵀKY for each split's centred training responses Y.

    Args:
        kernel: K.
        responses: Array of shape (n_stimuli, n_units).
        train_mask: Array of shape (n_splits, n_stimuli).
        train_means: Array of shape (n_splits, n_units).

    Returns:
        Array of shape (n_splits, n_units, n_units).
    """
    unit_count = responses.shape[1]
    # One product covers all stimuli. Each split subtracts the terms of its few held-out stimuli from it.
    full_product = kernel @ responses  # (n_stimuli, n_units)
    train_row_sums = kernel @ train_mask.T  # (n_stimuli, n_splits)
    cross_products = responses.new_empty(len(train_mask), unit_count, unit_count)
    for index, (split_mask, train_mean) in enumerate(zip(train_mask, train_means, strict=True)):
        targets = (responses - train_mean) * split_mask[:, None]
        if kernel.gram is None:
            kernel_targets = kernel @ targets
        else:
            (held_out,) = (split_mask == 0).nonzero(as_tuple=True)
            kernel_targets = torch.addmm(full_product, kernel.gram[held_out].T, responses[held_out], alpha=-1)
            kernel_targets.addr_(train_row_sums[:, index], train_mean, alpha=-1)
        cross_products[index] = targets.T @ kernel_targets
    return cross_products
