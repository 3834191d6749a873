"""The slowness loss against the paper's equations."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from striate.model_zoo.training.slowness import SlowDecorrelatedLoss


def compute_reference_loss(z, alpha):
    """Sum over every pair of features and every step within a movie. `z` has shape (movies, frames, features)."""
    frames = z.flatten(0, 1)
    feature_pairs = itertools.permutations(range(z.shape[2]), 2)
    correlation_loss = sum((frames[:, first] * frames[:, second]).mean() ** 2 for first, second in feature_pairs)
    squared_steps = []
    for movie in z:
        squared_steps += [((current - previous) ** 2).sum() for previous, current in itertools.pairwise(movie)]
    return alpha * correlation_loss + sum(squared_steps) / len(squared_steps)


@given(st.integers(2, 20), st.floats(0.01, 3))
def test_loss_and_gradient_match_quadratic_form_with_running_mean(feature_count, alpha):
    torch.manual_seed(feature_count)
    criterion = SlowDecorrelatedLoss(feature_count, alpha, decay=0.9).double()
    running_mean = None
    for _ in range(2):
        movies = torch.randn(3, 4, feature_count).double().add(2).requires_grad_()
        if running_mean is None:
            running_mean = movies.detach().mean((0, 1))
        deviations = []
        for frame in movies.flatten(0, 1):
            running_mean = 0.9 * running_mean + 0.1 * frame.detach()
            deviations.append(frame - running_mean)
        deviations = torch.stack(deviations)
        z = deviations / (deviations.square().sum(0) / 11).sqrt()
        expected = compute_reference_loss(z.view(3, 4, -1), alpha)
        actual = criterion(movies)
        torch.testing.assert_close(actual, expected)
        torch.testing.assert_close(torch.autograd.grad(actual, movies), torch.autograd.grad(expected, movies))


def test_loss_on_many_movies_matches_equation_1():
    torch.manual_seed(0)
    movies = 3 + (torch.randn(2000, 1, 5) + 0.4 * torch.randn(2000, 4, 5)) @ torch.randn(5, 5)
    frames = movies.flatten(0, 1)
    correlation_loss = frames.T.corrcoef().square().sum() - 5
    step_loss = (movies.diff(dim=1).square() / frames.var(0)).sum(2).mean()
    expected = 0.5 * correlation_loss + step_loss
    assert SlowDecorrelatedLoss(5, 0.5)(movies).item() == pytest.approx(expected.item(), rel=0.01)


def test_linear_layer_recovers_slow_input():
    torch.manual_seed(0)
    layer = torch.nn.Linear(6, 1)
    criterion = SlowDecorrelatedLoss(1)
    optimizer = torch.optim.Adam(layer.parameters(), 0.02)
    for _ in range(300):
        slow_input = torch.randn(50, 1, 1).expand(-1, 4, -1)
        movies = torch.cat([slow_input, torch.randn(50, 4, 5)], dim=2)
        optimizer.zero_grad()
        criterion(layer(movies) - layer.bias).backward()
        optimizer.step()
    assert layer.weight[0, 0].abs() > 0.99 * layer.weight.norm()
