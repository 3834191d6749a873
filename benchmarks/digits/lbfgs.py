"""Preconditioned L-BFGS for a smooth, strictly convex and positive loss.

`torch.optim.LBFGS` takes no preconditioner, and spends several evaluations on finding the scale of its first step.
"""

from collections import deque
from collections.abc import Callable, Sequence

from torch import Tensor

HISTORY_SIZE = 10
SUFFICIENT_DECREASE = 1e-4  # Armijo's constant
MAX_STEP_HALVINGS = 20


def minimize_loss(
    compute_loss_and_gradient: Callable[[Tensor], tuple[float, Tensor]],
    precondition: Callable[[Tensor], Tensor],
    parameters: Tensor,
    relative_tolerance: float,
    max_iterations: int,
) -> Tensor:
    """Return the parameters that minimize a loss.

    Args:
        compute_loss_and_gradient: Maps flat parameters to the loss and its flat gradient.
        precondition: Multiplies a flat vector by a positive definite approximation of the inverse Hessian.
        parameters: The flat initial parameters.
        relative_tolerance: The search stops when the predicted decrease is below this fraction of the loss.
        max_iterations: The maximum number of steps.
    """
    loss, gradient = compute_loss_and_gradient(parameters)
    history: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=HISTORY_SIZE)
    for _ in range(max_iterations):
        step = _apply_inverse_hessian(-gradient, history, precondition)
        slope = float(gradient @ step)
        if -slope / 2 <= relative_tolerance * loss:
            return parameters + step
        step_size = min(1, loss / -slope)  # a longer step would predict a negative loss
        for _ in range(MAX_STEP_HALVINGS):
            next_loss, next_gradient = compute_loss_and_gradient(parameters + step_size * step)
            if next_loss <= loss + SUFFICIENT_DECREASE * step_size * slope:
                break
            step_size /= 2
        else:  # any further decrease is below the rounding error
            break
        step *= step_size
        gradient_change = next_gradient - gradient
        curvature = float(step @ gradient_change)
        if curvature > 0:
            history.append((step, gradient_change, curvature))
        parameters, loss, gradient = parameters + step, next_loss, next_gradient
    return parameters


def _apply_inverse_hessian(
    vector: Tensor, history: Sequence[tuple[Tensor, Tensor, float]], precondition: Callable[[Tensor], Tensor]
) -> Tensor:
    """Run the two-loop recursion, overwriting `vector`. `history` has each step, gradient change and their product."""
    coefficients = []
    for step, gradient_change, curvature in reversed(history):
        coefficients.append(float(step @ vector) / curvature)
        vector.sub_(gradient_change, alpha=coefficients[-1])
    vector = precondition(vector)
    if history:  # match the preconditioner's scale to the curvature along the last step
        _, gradient_change, curvature = history[-1]
        vector *= curvature / float(gradient_change @ precondition(gradient_change))
    for step, gradient_change, curvature in history:
        vector.add_(step, alpha=coefficients.pop() - float(gradient_change @ vector) / curvature)
    return vector
