"""Kernel ridge regression with an intercept, at a fixed penalty α or at the α of lowest leave-one-out error."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from striate.benchmarks.metrics.alpha_search import (
    ALPHAS,
    Spectrum,
    compute_leave_one_out_error,
    minimize_error,
    scan_alphas,
)
from striate.benchmarks.metrics.backend import convert_to_tensor, decompose_products, decompose_symmetric
from striate.benchmarks.metrics.kernel import Kernel
from striate.benchmarks.metrics.splits import Split
from striate.model_zoo.utils.progress import track_progress

DEFAULT_ALPHA = 1.0
MIN_SHARED_SPECTRUM_STIMULI = (
    1000  # from this size on, one decomposition of all stimuli is faster than one for each split
)
MIN_SHARED_SPECTRUM_TRAIN_FRACTION = 0.7
MAX_SCAN_MULTIPLICATIONS = 1e9  # n_train · n_basis · n_units. Up to this, every α is evaluated.
SURROGATE_TARGET_COUNT = 16  # random projections of the units


class RidgeFit(NamedTuple):
    """One split's ridge regression at its selected penalty.

    Attributes:
        predictions: Array of shape (n_test, n_units).
        alpha: The selected penalty.
        error: The mean squared leave-one-out error on the training stimuli.
    """

    predictions: Tensor
    alpha: float
    error: float


def predict_ridge(
    kernel: Kernel, responses: Tensor, splits: Sequence[Split], alpha: float = DEFAULT_ALPHA
) -> list[Tensor]:
    """Fit each unit separately to each split's training stimuli, and predict its responses to the test stimuli.

    Args:
        kernel: The layer's inner products between the stimuli.
        responses: Array of shape (n_stimuli, n_units).
        splits: The training and test indices of each split.
        alpha: The penalty.

    Returns:
        For each split, an array of shape (n_test, n_units).
    """
    if kernel.centred_features is not None:
        return _predict_from_features(kernel.centred_features, responses, splits, alpha)
    if len(splits) != 1:
        return _predict_from_shared_inverse(kernel.matrix(), responses, splits, alpha)
    (split,) = splits
    cache_key = alpha, split.train.tobytes(), split.test.tobytes()
    prediction_matrix = kernel.memoize(cache_key, partial(_compute_prediction_matrix, kernel, split, alpha))
    targets, train_mean = _centre_targets(responses, split)
    return [prediction_matrix @ targets + train_mean]


def _predict_from_features(features: Tensor, responses: Tensor, splits: Sequence[Split], alpha: float) -> list[Tensor]:
    """Solve the primal problem for `features`, an array of shape (n_stimuli, n_features)."""
    full_scatter = features.T @ features  # (n_features, n_features)
    predictions = []
    for split in splits:
        targets, train_mean = _centre_targets(responses, split)
        feature_mean = features[split.train].mean(0)
        # Subtracting the few held-out stimuli is cheaper than a new product of the training stimuli.
        held_out_features = features[_get_held_out_indices(split, features)]
        scatter = torch.addmm(full_scatter, held_out_features.T, held_out_features, alpha=-1)
        scatter.addr_(feature_mean, feature_mean, alpha=-len(split.train))
        scatter.diagonal().add_(alpha)
        weights = torch.linalg.solve(scatter, features[split.train].T @ targets)  # (n_features, n_units)
        predictions.append((features[split.test] - feature_mean) @ weights + train_mean)
    return predictions


def _predict_from_shared_inverse(
    gram: Tensor, responses: Tensor, splits: Sequence[Split], alpha: float
) -> list[Tensor]:
    """Solve the dual problem of every split with one inverse of `gram`, an array of shape (n_stimuli, n_stimuli).

    Let H be the inverse of K + αI, minus its component along the intercept. A fit that holds out the stimuli e has the
    residuals H[e, e]⁻¹·(HY)[e] on them.
    """
    system = gram + gram.diagonal().mean() / len(responses)  # the intercept absorbs this constant
    system.diagonal().add_(alpha)
    cholesky_factor, error_code = torch.linalg.cholesky_ex(system)
    inverse = torch.linalg.inv(system) if error_code else torch.cholesky_inverse(cholesky_factor)
    column_sums = inverse.sum(0)
    inverse.addr_(column_sums, column_sums, alpha=-1 / float(column_sums.sum()))
    dual_weights = inverse @ (responses - responses.mean(0))  # (n_stimuli, n_units)
    predictions = []
    for split in splits:
        held_out = _get_held_out_indices(split, responses)
        residuals = torch.linalg.solve(inverse[held_out[:, None], held_out], dual_weights[held_out])
        predictions.append(responses[split.test] - residuals[: len(split.test)])
    return predictions


def _compute_prediction_matrix(kernel: Kernel, split: Split, alpha: float) -> Tensor:
    """Return the matrix of shape (n_test, n_train) that maps the centred training responses to the predictions."""
    train_gram, test_gram = _centre_gram(kernel, split)
    train_gram += train_gram.diagonal().mean() / len(train_gram)  # along the intercept, where the targets are zero
    train_gram.diagonal().add_(alpha)
    # The matrix is symmetric, and its transpose is in Fortran order, which is factorized in place.
    factors = train_gram.T
    pivots = factors.new_empty(len(factors), dtype=torch.int32)
    torch.linalg.lu_factor_ex(factors, out=(factors, pivots, pivots.new_empty(())))
    return torch.linalg.lu_solve(factors, pivots, test_gram.T).T


def cross_validate_ridge(
    kernel: Kernel, responses: Tensor, splits: Sequence[Split], fitted_mask: Tensor, alphas: Tensor = ALPHAS
) -> list[RidgeFit]:
    """Fit each split at the one penalty that minimizes its fitted units' leave-one-out error on its training stimuli.

    Args:
        kernel: The layer's inner products between the stimuli.
        responses: Array of shape (n_stimuli, n_units).
        splits: The training and test indices of each split.
        fitted_mask: Boolean array of shape (n_splits, n_units). The units whose error selects each split's penalty.
        alphas: Array of shape (n_alphas,), in ascending order.
    """
    alphas = alphas.to(kernel.device)
    if _should_share_spectrum(kernel, splits):
        return _cross_validate_with_shared_spectrum(kernel, responses, splits, fitted_mask, alphas)
    fits = []
    for split, unit_mask in zip(track_progress(splits, "Ridge"), fitted_mask, strict=True):
        if len(splits) == 1:  # other subjects and regions use the same split
            cache_key = split.train.tobytes(), split.test.tobytes()
            spectrum = kernel.memoize(cache_key, partial(_compute_spectrum, kernel, split))
        else:
            spectrum = _compute_spectrum(kernel, split)
        targets, train_mean = _centre_targets(responses, split)
        rotated_targets = spectrum.basis.T @ targets  # (n_basis, n_units)
        index, error = _select_alpha(spectrum, targets[:, unit_mask], rotated_targets[:, unit_mask], alphas)
        weights = rotated_targets / (spectrum.eigenvalues + alphas[index])[:, None]
        predictions = spectrum.test_coordinates @ weights + train_mean
        fits.append(RidgeFit(predictions, float(alphas[index]), error))
    return fits


def fit_ridge_dual(kernel: Kernel, responses: Tensor, alphas: Tensor) -> Tensor:
    """Fit all stimuli at the best of `alphas`, and return the dual weights A, for which the features' weights are XᵀA.

    Both `responses` and A have the shape (n_stimuli, n_units). `alphas` is as for `cross_validate_ridge`.
    """
    alphas = alphas.to(kernel.device)
    spectrum = _get_full_spectrum(kernel)
    targets = responses - responses.mean(0)
    rotated_targets = spectrum.basis.T @ targets  # (n_basis, n_units)
    index = _select_alpha(spectrum, targets, rotated_targets, alphas)[0] if len(alphas) > 1 else 0
    return spectrum.basis @ (rotated_targets / (spectrum.eigenvalues + alphas[index])[:, None])


def _get_full_spectrum(kernel: Kernel) -> Spectrum:
    """Return the memoized eigendecomposition of all stimuli."""
    full_split = Split(np.arange(len(kernel)), np.arange(0))
    return kernel.memoize("all stimuli", partial(_compute_spectrum, kernel, full_split))


def _should_share_spectrum(kernel: Kernel, splits: Sequence[Split]) -> bool:
    if kernel.gram is None or len(splits) <= 2 or len(kernel) < MIN_SHARED_SPECTRUM_STIMULI:
        return False
    return all(len(split.train) >= MIN_SHARED_SPECTRUM_TRAIN_FRACTION * len(kernel) for split in splits)


def _select_alpha(spectrum: Spectrum, targets: Tensor, rotated_targets: Tensor, alphas: Tensor) -> tuple[int, float]:
    """Return the index of the best of `alphas` and its error. See `compute_leave_one_out_error` for the shapes."""
    train_count, unit_count = targets.shape
    multiplication_count = train_count * len(spectrum.eigenvalues) * unit_count
    if multiplication_count <= MAX_SCAN_MULTIPLICATIONS or unit_count <= SURROGATE_TARGET_COUNT:
        errors = scan_alphas(spectrum, targets, alphas).mean(0)
        return int(errors.argmin()), float(errors.min())

    def compute_error(index: int) -> float:
        return compute_leave_one_out_error(spectrum, targets, rotated_targets, alphas[index])

    surrogate_errors = scan_alphas(spectrum, _project_targets(targets), alphas).mean(0)
    return minimize_error(surrogate_errors, compute_error, alphas)


def _project_targets(targets: Tensor) -> Tensor:
    """Reduce `targets`, of shape (n_stimuli, n_units), to at most `SURROGATE_TARGET_COUNT` random projections.

    Their error depends on α approximately as the error of the units does.
    """
    unit_count = targets.shape[1]
    if unit_count <= SURROGATE_TARGET_COUNT:
        return targets
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (unit_count, SURROGATE_TARGET_COUNT))
    return targets @ convert_to_tensor(signs, targets.device) / unit_count**0.5


def _cross_validate_with_shared_spectrum(
    kernel: Kernel, responses: Tensor, splits: Sequence[Split], fitted_mask: Tensor, alphas: Tensor
) -> list[RidgeFit]:
    """Compute `cross_validate_ridge` from one eigendecomposition of all stimuli.

    If H is the residual operator of all stimuli, that of a split that holds out e is H − H[:, e]·H[e, e]⁻¹·H[e, :].
    """
    spectrum = _get_full_spectrum(kernel)
    basis = spectrum.basis  # (n_stimuli, n_basis)
    targets = responses - responses.mean(0)
    rotated_targets = basis.T @ targets  # (n_basis, n_units)
    surrogate_targets = _project_targets(targets[:, fitted_mask.any(0)])
    surrogate_errors = scan_alphas(spectrum, surrogate_targets, alphas)  # (n_stimuli, n_alphas)

    @cache
    def fit_all_stimuli(alpha_index: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return the shrinkage (n_basis,), the residuals (n_stimuli, n_units) and H's diagonal (n_stimuli,)."""
        shrinkage = alphas[alpha_index] / (spectrum.eigenvalues + alphas[alpha_index])
        residuals = basis @ (shrinkage[:, None] * rotated_targets)
        return shrinkage, residuals, spectrum.compute_residual_diagonal(shrinkage[None])[0]

    def fit_split(split: Split, unit_mask: Tensor, alpha_index: int) -> RidgeFit:
        shrinkage, residuals, diagonal = fit_all_stimuli(alpha_index)
        held_out = _get_held_out_indices(split, responses)
        held_out_rows = (basis[held_out] * shrinkage) @ basis.T  # H[e, :], (n_held_out, n_stimuli)
        held_out_block = held_out_rows[:, held_out]  # H[e, e]
        factors, pivots, _ = torch.linalg.lu_factor_ex(held_out_block)
        corrections = torch.linalg.lu_solve(factors, pivots, held_out_rows)
        held_out_residuals = residuals[held_out]
        train_diagonal = (diagonal - (corrections * held_out_rows).sum(0))[split.train]
        train_residuals = (residuals - corrections.T @ held_out_residuals)[split.train][:, unit_mask]
        test_residuals = torch.linalg.lu_solve(factors, pivots, held_out_residuals)[: len(split.test)]
        error = float((train_residuals / train_diagonal[:, None]).square().mean())
        return RidgeFit(responses[split.test] - test_residuals, float(alphas[alpha_index]), error)

    def find_best_fit(split: Split, unit_mask: Tensor, initial_index: int | None) -> tuple[int, RidgeFit]:
        get_fit = cache(partial(fit_split, split, unit_mask))
        split_errors = surrogate_errors[split.train].mean(0)
        best_index, _ = minimize_error(split_errors, lambda index: get_fit(index).error, alphas, initial_index)
        return best_index, get_fit(best_index)

    fits = []
    previous_index = None  # a split's α is usually close to that of the previous split
    for split, unit_mask in zip(track_progress(splits, "Ridge"), fitted_mask, strict=True):
        previous_index, fit = find_best_fit(split, unit_mask, previous_index)
        fits.append(fit)
    return fits


def _compute_spectrum(kernel: Kernel, split: Split) -> Spectrum:
    """Return the eigendecomposition of `kernel`, centred on the training stimuli of `split`."""
    if kernel.centred_features is not None:
        return _compute_feature_spectrum(kernel.centred_features, split)
    train_gram, test_gram = _centre_gram(kernel, split)
    # The constant vector belongs to the intercept. This gives it the largest eigenvalue, so that it can be dropped.
    train_gram += 2 * train_gram.trace() / len(train_gram)
    eigenvalues, eigenvectors = decompose_symmetric(train_gram)
    basis = eigenvectors[:, :-1]
    return Spectrum(basis, eigenvalues[:-1].clamp_min(0), test_gram @ basis, is_complete=True)


def _compute_feature_spectrum(features: Tensor, split: Split) -> Spectrum:
    """Return `_compute_spectrum` for `features` X of shape (n_stimuli, n_features), from the eigenvectors V of XᵀX.

    The basis is XV / √λ. Every use multiplies it by √λ again, so the rounding of a small eigenvalue λ cancels.
    """
    train_features, feature_mean = _centre_targets(features, split)
    eigenvalues, eigenvectors = decompose_products(train_features.T @ train_features)
    singular_values = eigenvalues.sqrt()
    basis = (train_features @ eigenvectors).div_(singular_values)
    test_coordinates = (features[split.test] - feature_mean) @ eigenvectors * singular_values
    return Spectrum(basis, eigenvalues, test_coordinates, is_complete=False)


def _centre_gram(kernel: Kernel, split: Split) -> tuple[Tensor, Tensor]:
    """Return the inner products of the features minus their mean over the training stimuli.

    Returns:
        K[train, train] of shape (n_train, n_train), and K[test, train] of shape (n_test, n_train).
    """
    gram = kernel.matrix()
    train_indices = convert_to_tensor(split.train, gram.device)
    test_indices = convert_to_tensor(split.test, gram.device)
    train_gram = gram[train_indices[:, None], train_indices]
    test_gram = gram[test_indices[:, None], train_indices]
    column_means = train_gram.mean(0)
    for block in (train_gram, test_gram):
        block -= column_means
        block -= block.mean(1, keepdim=True)
    return train_gram, test_gram


def _get_held_out_indices(split: Split, values: Tensor) -> Tensor:
    """Return the test indices, then those that `split` does not use, for `values` of shape (n_stimuli, …)."""
    is_unused = np.ones(len(values), dtype=bool)
    is_unused[np.concatenate(split)] = False
    return convert_to_tensor(np.concatenate([split.test, np.flatnonzero(is_unused)]), values.device)


def _centre_targets(responses: Tensor, split: Split) -> tuple[Tensor, Tensor]:
    """Return the centred training responses, of shape (n_train, n_units), and their mean, of shape (n_units,)."""
    targets = responses[split.train]
    train_mean = targets.mean(0)
    return targets.sub_(train_mean), train_mean
