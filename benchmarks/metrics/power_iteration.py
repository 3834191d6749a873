"""scikit-learn's power iteration for one component of PLS, on a batch of splits. `pls` defines M, c and w."""

import itertools

import torch
from torch import Tensor

CONVERGENCE_TOLERANCE = 1e-6
MAX_STEP_COUNT = 499  # scikit-learn's 500 iterates
STEPS_PER_CHECK = 20
MAX_CACHED_BYTES = 1 << 23  # for the matrices M that a CPU iterates together
MAX_SQUARING_UNITS = 512  # up to this size, squaring M costs an accelerator less than launching each step


def run_power_iteration(cross_products: Tensor, initial_weights: Tensor, min_traces: Tensor) -> Tensor:
    """Iterate c ← Mc until scikit-learn would stop: when the normalized w changes by less than the tolerance.

    Args:
        cross_products: M, an array of shape (n_splits, n_units, n_units).
        initial_weights: The first c, an array of shape (n_splits, n_units).
        min_traces: Array of shape (n_splits,). The trace of M at or below which nothing is left to explain.

    Returns:
        The final c, an array of shape (n_splits, n_units). Zero for a split with nothing left to explain.
    """
    split_count, unit_count = initial_weights.shape
    diagonals = cross_products.diagonal(dim1=1, dim2=2)
    traces = diagonals.sum(1)
    # A first unit that is fully explained defines no direction.
    initial_variances = (initial_weights[:, None] @ cross_products @ initial_weights[..., None]).squeeze(1)
    is_explained = initial_variances <= 1e-3 * min_traces[:, None]
    largest_units = torch.zeros_like(initial_weights).scatter_(1, diagonals.argmax(1, keepdim=True), 1.0)
    weights = torch.where(is_explained, largest_units, initial_weights)

    is_cpu = cross_products.device.type == "cpu"
    use_squaring = not is_cpu and unit_count <= MAX_SQUARING_UNITS
    batch_size = max(1, MAX_CACHED_BYTES // (torch.float64.itemsize * unit_count**2)) if is_cpu else split_count
    for start in range(0, split_count, batch_size):
        batch = slice(start, start + batch_size)
        matrices = cross_products[batch] / traces[batch, None, None]
        weights[batch] = _iterate_to_convergence(matrices, weights[batch], use_squaring)
    return weights.where((traces > min_traces)[:, None], 0)


def _iterate_to_convergence(matrices: Tensor, weights: Tensor, use_squaring: bool) -> Tensor:
    """Return each split's final c, for `matrices` M with a trace of 1. See `run_power_iteration` for the shapes."""
    if use_squaring:
        return _select_iterate(*_compute_iterates_by_squaring(matrices, weights))[0]
    final_weights = torch.empty_like(weights)
    split_indices = torch.arange(len(weights), device=weights.device)
    for completed_count in range(0, MAX_STEP_COUNT, STEPS_PER_CHECK):
        step_count = min(STEPS_PER_CHECK, MAX_STEP_COUNT - completed_count)
        weights, has_converged = _select_iterate(*_compute_iterates(matrices, weights, step_count))
        final_weights[split_indices] = weights
        (remaining,) = (~has_converged).nonzero(as_tuple=True)
        if not len(remaining):
            break
        if len(remaining) < len(weights):
            matrices, weights, split_indices = matrices[remaining], weights[remaining], split_indices[remaining]
    return final_weights


def _compute_iterates(matrices: Tensor, weights: Tensor, step_count: int) -> tuple[Tensor, Tensor]:
    """Return c, Mc, M²c, … and their products with M, both of shape (n_splits, 1 + step_count, n_units)."""
    iterates = weights.new_empty(step_count + 2, len(weights), 1, weights.shape[1])
    iterates[0, :, 0] = weights
    transposed = matrices.mT  # the same matrices, in the layout that BLAS multiplies faster
    for iterate, next_iterate in itertools.pairwise(iterates.unbind()):
        torch.bmm(iterate, transposed, out=next_iterate)
    by_split = iterates.squeeze(2).transpose(0, 1)
    return by_split[:, :-1], by_split[:, 1:]


def _compute_iterates_by_squaring(matrices: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return `_compute_iterates` for all `MAX_STEP_COUNT` steps, up to a factor for each, from M, M², M⁴, …."""
    iterates = weights[:, None]
    power = matrices
    while True:
        iterates = torch.cat([iterates, torch.bmm(iterates, power)], dim=1)
        if iterates.shape[1] > MAX_STEP_COUNT:
            iterates = iterates[:, : MAX_STEP_COUNT + 1]
            return iterates, torch.bmm(iterates, matrices)
        power = torch.bmm(power, power)
        power /= torch.linalg.vector_norm(power, dim=(1, 2), keepdim=True)  # prevents underflow


def _select_iterate(iterates: Tensor, products: Tensor) -> tuple[Tensor, Tensor]:
    """Select each split's first iterate that has converged, or else its last.

    Args:
        iterates: Successive c, an array of shape (n_splits, 1 + n_steps, n_units).
        products: Mc for each of them, of the same shape.

    Returns:
        The selected c, scaled to a w of norm 1, of shape (n_splits, n_units), and whether it has converged.
    """
    norms = torch.linalg.vecdot(iterates, products).sqrt_()  # of each iterate's w
    cosines = torch.linalg.vecdot(iterates[:, 1:], products[:, :-1]) / (norms[:, :-1] * norms[:, 1:])
    is_converged = 2 - 2 * cosines < CONVERGENCE_TOLERANCE
    changing_counts = (is_converged.cumsum(1) == 0).sum(1)  # the steps before the first that has converged
    step_count = cosines.shape[1]
    indices = (changing_counts + 1).clamp_max_(step_count)[:, None, None]
    selected = iterates.gather(1, indices.expand(-1, 1, iterates.shape[2])) / norms[..., None].gather(1, indices)
    return selected.squeeze(1), changing_counts < step_count
