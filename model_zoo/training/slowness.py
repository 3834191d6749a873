"""The slow, decorrelated criterion of Bergstra & Bengio (2009), for the output of any layer."""

import torch
from torch import Tensor, nn
from typing_extensions import override

from striate.model_zoo.utils.transfers import copy_to_device

MEAN_DECAY = 1 - 5e-5  # ρ, per frame
VARIANCE_EPSILON = 1e-10


def sum_squared_correlations(z: Tensor) -> Tensor:
    """Return Σ C_ij² over i ≠ j, where C = ZᵀZ / N and `z` has shape (N samples, features).

    ZᵀZ and ZZᵀ have the same Frobenius norm. Using the smaller one makes the cost linear in the number of features.
    """
    sample_count, feature_count = z.shape
    gram = z @ z.T if sample_count < feature_count else z.T @ z
    return (gram.square().sum() - (z * z).sum(0).square().sum()) / sample_count**2


def _compute_mean_squared_step(z: Tensor) -> Tensor:
    """Return the squared change between consecutive frames, summed over features and averaged over frame pairs.

    `z` has shape (movies, frames, features), so no pair spans two movies.
    """
    return z.diff(dim=1).square().sum(-1).mean()


def _flatten_positions(features: Tensor) -> Tensor:
    """Reshape (movies, frames, channels, …) to (movies × positions, frames, channels)."""
    if features.dim() <= 3:
        return features
    return features.flatten(3).movedim(3, 1).flatten(0, 1)


class SlowDecorrelatedLoss(nn.Module):
    """α × squared correlations + squared temporal differences, of standardized features (the paper's equation 3).

    The input has shape (movies, frames, features) or (movies, frames, channels, height, width). Each position of a
    feature map counts as a separate movie.

    Args:
        features: The number of features or channels.
        alpha: The weight of decorrelation relative to slowness.
        decay: The per-frame decay of the running mean that is subtracted from each feature.
    """

    running_mean: Tensor
    started: Tensor

    def __init__(self, features: int, alpha: float = 1.0, decay: float = MEAN_DECAY) -> None:
        super().__init__()
        self.alpha = alpha
        self.decay = decay
        self.register_buffer("running_mean", torch.zeros(features))
        self.register_buffer("started", torch.tensor(False))

    @override
    def forward(self, features: Tensor) -> Tensor:
        movies = _flatten_positions(features)
        frames = movies.flatten(0, 1)
        deviations = frames - self._update_running_mean(frames.detach())
        variance = (deviations * deviations).sum(0) / (len(deviations) - 1)
        z = deviations * (variance + VARIANCE_EPSILON).rsqrt()
        return self.alpha * sum_squared_correlations(z) + _compute_mean_squared_step(z.view(movies.shape))

    def _update_running_mean(self, frames: Tensor) -> Tensor:
        """Return the running mean after each row of `frames` (frames, features). No gradient flows through it."""
        # A Python condition on `started` would synchronize with the device.
        self.running_mean.copy_(torch.where(self.started, self.running_mean, frames.mean(0)))
        self.started.fill_(True)
        # m(t) = ρ·m(t−1) + (1−ρ)·h(t) unrolls to m(0) + ρ^t · Σ_{s≤t} (1−ρ)·ρ^(−s)·(h(s) − m(0)).
        times = torch.arange(1, len(frames) + 1, dtype=torch.float64)
        powers = copy_to_device((self.decay**times)[:, None].to(frames.dtype), frames.device)
        increments = (frames - self.running_mean) * ((1 - self.decay) / powers)
        means = increments.cumsum(0) * powers + self.running_mean
        self.running_mean.copy_(means[-1])
        return means


def compute_slowness_and_diversity(features: Tensor) -> tuple[float, float]:
    """Return two label-free measures of `features`, whose shape is (movies, frames, …).

    Slowness is the mean squared step of a unit-variance feature: 0 if it is constant within movies, and 2 for noise.
    Diversity is the correlation matrix's participation ratio over the number of features: 1 if they are uncorrelated.
    """
    movies = _flatten_positions(features)
    variance = movies.var((0, 1), correction=0)
    z = (movies - movies.mean((0, 1))) * (variance + VARIANCE_EPSILON).rsqrt()
    feature_count = z.shape[-1]
    slowness = _compute_mean_squared_step(z) / feature_count
    diversity = feature_count / (feature_count + sum_squared_correlations(z.flatten(0, 1)))
    return float(slowness), float(diversity)
