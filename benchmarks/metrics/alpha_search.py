"""The leave-one-out error of ridge regression as a function of its penalty α, and the search for its minimum.

H denotes the residual operator, which maps the centred training targets Y to the residuals of their ridge fit. The
leave-one-out residual of stimulus i is (HY)ᵢ / Hᵢᵢ. n_basis is the number of eigenvectors in a `Spectrum`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor


def _build_alpha_grid() -> Tensor:
    """Return Brain-Score's 99 penalties, in ascending order."""
    alphas = [0.01, 0.1, 0.5, 1, 10, 32.5, 55, 77.5]
    for exponent in range(2, 7):
        # Within each decade, the step is half of the decade's first value.
        alphas.extend(multiple * 10.0**exponent / 2 for multiple in range(2, 20))
    alphas.append(1e7)
    return torch.tensor(alphas, dtype=torch.float64)


ALPHAS = _build_alpha_grid()
MAX_CHUNK_BYTES = 1 << 27
SHRINKAGE_RANK_TOLERANCE = 1e-10  # relative to the largest singular value
LOCAL_MINIMUM_MARGIN = 0.02  # in log error: the surrogate's local minima this close to its minimum are searched too
MAX_START_COUNT = 3
MAX_INDEX_STEP = 12  # in indices of the grid of penalties


@dataclass(frozen=True)
class Spectrum:
    """The eigendecomposition of a kernel K that is centred on the training stimuli.

    K[train, train] = U·diag(eigenvalues)·Uᵀ and K[test, train] = test_coordinates·Uᵀ.

    Attributes:
        basis: U, an array of shape (n_train, n_basis).
        eigenvalues: Array of shape (n_basis,).
        test_coordinates: Array of shape (n_test, n_basis).
        is_complete: Whether U spans every direction except the intercept.
    """

    basis: Tensor
    eigenvalues: Tensor
    test_coordinates: Tensor
    is_complete: bool

    def compute_shrinkage(self, alphas: Tensor) -> Tensor:
        """Return the factors for which H = U·diag(shrinkage)·Uᵀ, plus the centring matrix if U is incomplete.

        Args:
            alphas: Array of shape (n_alphas,).

        Returns:
            Array of shape (n_alphas, n_basis).
        """
        shrinkage = alphas[:, None] / (self.eigenvalues + alphas[:, None])
        return shrinkage if self.is_complete else shrinkage - 1

    def compute_residual_diagonal(self, shrinkage: Tensor) -> Tensor:
        """Return the diagonal of H, of shape (n_alphas, n_train), for `shrinkage` of shape (n_alphas, n_basis)."""
        rows_per_chunk = max(1, MAX_CHUNK_BYTES // (torch.float64.itemsize * len(self.eigenvalues)))
        chunks = [shrinkage @ rows.square().T for rows in self.basis.split(rows_per_chunk)]
        diagonal = torch.cat(chunks, dim=1)
        return diagonal if self.is_complete else diagonal + (1 - 1 / len(self.basis))


def compute_leave_one_out_error(spectrum: Spectrum, targets: Tensor, rotated_targets: Tensor, alpha: Tensor) -> float:
    """Return the mean squared leave-one-out residual over stimuli and units, for one penalty.

    Args:
        spectrum: The decomposition of the training kernel.
        targets: The centred responses Y, an array of shape (n_train, n_units).
        rotated_targets: UᵀY, an array of shape (n_basis, n_units).
        alpha: The penalty, an array of shape ().
    """
    shrinkage = spectrum.compute_shrinkage(alpha[None])
    residuals = spectrum.basis @ (shrinkage.T * rotated_targets)  # (n_train, n_units)
    if not spectrum.is_complete:
        residuals = residuals + targets
    diagonal = spectrum.compute_residual_diagonal(shrinkage)
    return float((residuals / diagonal.T).square().mean())


def scan_alphas(spectrum: Spectrum, targets: Tensor, alphas: Tensor) -> Tensor:
    """Return each stimulus's squared leave-one-out residual for every penalty, averaged over units.

    Args:
        spectrum: The decomposition of the training kernel.
        targets: The centred responses, an array of shape (n_train, n_units).
        alphas: Array of shape (n_alphas,).

    Returns:
        Array of shape (n_train, n_alphas).
    """
    train_count, unit_count = targets.shape
    basis = spectrum.basis
    shrinkage = spectrum.compute_shrinkage(alphas)

    # The shrinkage is smooth in α and so has a low rank. Only its singular vectors need the costly product with U.
    # The matrix is small and nearly singular, so the CPU decomposes it faster than CUDA's iterative solver.
    row_norms = shrinkage.norm(dim=1, keepdim=True)
    left_vectors, singular_values, right_vectors = torch.linalg.svd((shrinkage / row_norms).cpu(), full_matrices=False)
    rank = int((singular_values > SHRINKAGE_RANK_TOLERANCE * singular_values[0]).sum())
    coefficients = row_norms * (left_vectors[:, :rank] * singular_values[:rank]).to(basis.device)  # (n_alphas, rank)
    factors = right_vectors[:rank].to(basis.device).T[..., None]  # (n_basis, rank, 1)

    squared_residuals = targets.new_zeros(train_count, len(alphas))
    units_per_chunk = max(1, MAX_CHUNK_BYTES // (torch.float64.itemsize * train_count * len(alphas)))
    for chunk in targets.split(units_per_chunk, dim=1):
        rotated_chunk = basis.T @ chunk  # (n_basis, n_chunk_units)
        components = basis @ (factors * rotated_chunk[:, None]).flatten(1)
        residuals = coefficients @ components.view(train_count, rank, -1)  # (n_train, n_alphas, n_chunk_units)
        if not spectrum.is_complete:
            residuals += chunk[:, None]
        squared_residuals += residuals.norm(dim=2).square()
    return squared_residuals / spectrum.compute_residual_diagonal(shrinkage).T.square() / unit_count


def minimize_error(
    surrogate_errors: Tensor, compute_error: Callable[[int], float], alphas: Tensor, initial_index: int | None = None
) -> tuple[int, float]:
    """Find the penalty with the lowest error, by local descent from the lowest minima of a surrogate curve.

    Args:
        surrogate_errors: Array of shape (n_alphas,). A cheap approximation of the error curve's shape.
        compute_error: Returns the exact error at an index of `alphas`. It is costly, and called once per index.
        alphas: Array of shape (n_alphas,), in ascending order.
        initial_index: A better starting point, which replaces the surrogate's nearest local minimum.

    Returns:
        The index of the best penalty, and its exact error.
    """
    log_surrogate = surrogate_errors.log().cpu().numpy()
    log_alphas = alphas.log().cpu().numpy()
    get_error = cache(compute_error)
    start_indices = _select_start_indices(log_surrogate, initial_index)
    local_minima = [_descend_to_minimum(index, get_error, log_surrogate, log_alphas) for index in start_indices]
    best_index = min(local_minima, key=get_error)
    return best_index, get_error(best_index)


def _select_start_indices(log_surrogate: np.ndarray, initial_index: int | None) -> list[int]:
    """Return the indices of the lowest local minima of `log_surrogate`, an array of shape (n_alphas,)."""
    padded = np.pad(log_surrogate, 1, constant_values=np.inf)
    is_local_minimum = (log_surrogate < padded[:-2]) & (log_surrogate <= padded[2:])
    is_near_minimum = log_surrogate <= log_surrogate.min() + LOCAL_MINIMUM_MARGIN
    minimum_indices = np.flatnonzero(is_local_minimum & is_near_minimum).tolist()
    minimum_indices.sort(key=log_surrogate.__getitem__)
    start_indices = minimum_indices[:MAX_START_COUNT] or [len(log_surrogate) - 1]
    if initial_index is not None:
        distances = np.abs(np.array(start_indices) - initial_index)
        if distances.min() <= MAX_INDEX_STEP:
            start_indices[distances.argmin()] = initial_index
    return start_indices


def _descend_to_minimum(
    index: int, get_error: Callable[[int], float], log_surrogate: np.ndarray, log_alphas: np.ndarray
) -> int:
    """Descend from `index` until neither neighbour has a lower error. Both arrays have the shape (n_alphas,)."""
    alpha_count = len(log_alphas)
    while True:
        lower_index = max(index - 1, 0)
        upper_index = min(index + 1, alpha_count - 1)
        best_index = min((index, lower_index, upper_index), key=get_error)
        if best_index == index:
            return index
        # The surrogate, corrected to the exact slope at `index`, predicts where the minimum lies.
        log_error_change = np.log(get_error(upper_index) / get_error(lower_index))
        unexplained_change = log_error_change - log_surrogate[upper_index] + log_surrogate[lower_index]
        slope_correction = unexplained_change / (log_alphas[upper_index] - log_alphas[lower_index])
        is_within_step = np.abs(np.arange(alpha_count) - index) <= MAX_INDEX_STEP
        predicted_errors = np.where(is_within_step, log_surrogate + slope_correction * log_alphas, np.inf)
        index = min(best_index, int(predicted_errors.argmin()), key=get_error)
