"""The fit of an encoding model's readouts, with K-fold predictions that are held out from every choice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from striate.benchmarks.activations.buffers import LayerBuffers
from striate.benchmarks.activations.response_source import ResponseSource, require_runner
from striate.benchmarks.activations.spatial_pooling import build_mask_pooling
from striate.benchmarks.metrics.alpha_search import ALPHAS
from striate.benchmarks.metrics.backend import convert_to_tensor, get_float64_device, run_with_host_fallback
from striate.benchmarks.metrics.correlation import nan_mean
from striate.benchmarks.metrics.kernel import Kernel
from striate.benchmarks.metrics.pls import COMPONENT_COUNT, fit_pls_dual
from striate.benchmarks.metrics.reliability import compute_reliability
from striate.benchmarks.metrics.ridge import DEFAULT_ALPHA, fit_ridge_dual
from striate.benchmarks.metrics.spatial import PooledMaps, fit_spatial
from striate.benchmarks.metrics.splits import Split, make_inner_splits, remove_test_duplicates
from striate.benchmarks.neural.experiment import NeuralExperiment
from striate.benchmarks.neural.layer_features import list_candidate_layers, load_features, record_features
from striate.benchmarks.neural.recording import Recording
from striate.benchmarks.neural.regression import MIN_SPLIT_SIZE, RegressionScorer, correlate_held_out
from striate.benchmarks.neural.scoring_targets import ScoringTarget
from striate.model_zoo.sources.encoding.readouts import LinearReadout, SpatialReadout
from striate.model_zoo.utils.devices import fork_rng
from striate.model_zoo.utils.errors import IncompatibleModelError, StriateError, prefix_errors
from striate.model_zoo.utils.progress import track_progress


@dataclass(frozen=True, eq=False)
class EncodingSession:
    """One session's data for an encoding model.

    Attributes:
        target: The session among the experiment's stimuli.
        scorer: The scorer of `target`. Its splits are the K folds, or the recording's fixed split.
        train_indices: The session's stimuli that the final readout is fitted to.
    """

    target: ScoringTarget
    scorer: RegressionScorer
    train_indices: np.ndarray

    @property
    def unit_names(self) -> list[str]:
        """The units' names, each with the session's name if it has one."""
        prefix = f"{self.target.session}/" if self.target.session else ""
        return [prefix + str(unit).removeprefix(prefix) for unit in self.scorer.recording.units]


@dataclass(frozen=True)
class EncodingFit:
    """The readouts of the selected layer, and the held-out predictions.

    Attributes:
        layer: The selected layer.
        readouts: The readout of each session.
        mask_shares: For the spatial readout, each session's `SpatialFit.shares`.
        predictions: For each session and each of its folds, an array of shape (test stimuli, units).
    """

    layer: str
    readouts: list[nn.Module]
    mask_shares: list[Tensor]
    predictions: list[list[np.ndarray]]


def build_sessions(experiment: NeuralExperiment, fold_count: int) -> list[EncodingSession]:
    """Return the full response window of each session of a regression `experiment`, divided into folds."""
    targets = experiment.session_targets
    sessions = []
    for target in targets:
        assert isinstance(target.scorer, RegressionScorer)
        with prefix_errors(target.session):
            scorer, train_indices = _build_fold_scorer(target.scorer, fold_count)
        session_name = target.session if len(targets) > 1 else ""
        sessions.append(EncodingSession(replace(target, scorer=scorer, session=session_name), scorer, train_indices))
    return sessions


def _build_fold_scorer(scorer: RegressionScorer, fold_count: int) -> tuple[RegressionScorer, np.ndarray]:
    """Return a scorer of the same data whose splits are the folds, and the indices of the final training set."""
    recording = scorer.recording
    if len(scorer.splits) == 1:  # a fixed test set is never trained on
        folds = scorer.splits
        train_indices = folds[0].train
    else:
        train_indices = np.arange(len(recording.stimuli))
        folds = make_inner_splits(Split(train_indices, np.arange(0)), recording.split_groups, fold_count)
        folds = [remove_test_duplicates(fold, recording.duplicate_groups) for fold in folds]
        test_count = min(len(fold.test) for fold in folds)
        if test_count < MIN_SPLIT_SIZE:
            raise StriateError(
                f"With `folds={fold_count}`, a fold has {test_count} of the {len(train_indices)} stimuli; at least "
                f"{MIN_SPLIT_SIZE} are required. Use fewer `folds`."
            )
    if scorer.min_reliability is not None:
        recording = _select_reliable_units(recording, train_indices, scorer.min_reliability)
    protocol = recording.protocol and replace(recording.protocol, fit_responses=None)
    return RegressionScorer(replace(recording, splits=folds, protocol=protocol), scorer.metric), train_indices


def _select_reliable_units(recording: Recording, train_indices: np.ndarray, min_reliability: float) -> Recording:
    is_reliable = nan_mean(compute_reliability(recording.trials[train_indices]), 0) >= min_reliability
    if not is_reliable.any():
        raise StriateError(f"No unit has a reliability of at least {min_reliability:g}. Lower `min_reliability`.")
    return recording.select_subset(np.arange(len(recording.stimuli)), is_reliable)


def fit_sessions(
    experiment: NeuralExperiment, sessions: Sequence[EncodingSession], source: ResponseSource, layer: str | None
) -> EncodingFit:
    """Fit the readouts to `layer`, or to the best candidate layer if it is None, from one forward pass.

    Each fold then selects its own layer on its training stimuli, so that selection cannot inflate the predictions.
    """
    targets = [session.target for session in sessions]
    layers = [layer] if layer else list_candidate_layers(source, targets)
    best_fold_scores = [np.full(len(session.scorer.splits), -np.inf) for session in sessions]
    predictions: list[list[np.ndarray]] = [[np.zeros(0)] * len(session.scorer.splits) for session in sessions]
    best_fit = None
    best_score = -np.inf
    error_messages = []
    image_loaders = experiment.stimuli.render(source.degrees)
    with record_features(
        source, image_loaders, dict.fromkeys(layers, targets), False, experiment.resume_key
    ) as buffers:
        for name in track_progress(layers, "Fitting layers"):
            try:
                features = load_features(buffers, source, name, targets)
                evaluations = [
                    _evaluate(session, features.select(session.target), len(layers) > 1) for session in sessions
                ]
            except IncompatibleModelError as error:
                error_messages.append(f"Cannot fit the layer {name}: {error}.")
                continue
            for index, (fold_predictions, fold_scores) in enumerate(evaluations):
                for fold in np.flatnonzero(fold_scores > best_fold_scores[index]):
                    predictions[index][fold] = fold_predictions[fold]
                best_fold_scores[index] = np.maximum(best_fold_scores[index], fold_scores)
            score = float(np.mean([fold_scores.mean() for _, fold_scores in evaluations]))
            if score > best_score:
                best_score = score
                best_fit = EncodingFit(name, [], [], predictions)
                for session in sessions:
                    session_features = features.select(session.target)
                    add_readout = partial(_add_readout, best_fit, session, session_features, buffers, source)
                    run_with_host_fallback(add_readout, get_float64_device(session_features.device))
            buffers.release_features(name)
    if best_fit is None:
        raise IncompatibleModelError(error_messages[0])
    return best_fit


def _evaluate(
    session: EncodingSession, features: Kernel | PooledMaps, needs_scores: bool
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each fold's predictions, and the layer's score within its training stimuli, (folds,), or zeros."""
    fit = session.scorer.fit(features)
    scores = np.zeros(len(fit.predictions))
    if needs_scores:
        scores = np.nan_to_num(session.scorer.compute_training_scores(features, fit), nan=-1)
    return fit.predictions, scores


def _add_readout(
    fit: EncodingFit,
    session: EncodingSession,
    features: Kernel | PooledMaps,
    buffers: LayerBuffers,
    source: ResponseSource,
    device: torch.device,
) -> None:
    """Fit the session's final readout on all its training stimuli on `device`, and append its CPU copy to `fit`."""
    features = features.to(device)
    responses = convert_to_tensor(session.scorer.responses, device)
    if isinstance(features, PooledMaps):
        spatial_fit = fit_spatial(features, responses, session.train_indices)
        pooling = build_mask_pooling(require_runner(source, "The spatial readout").get_layout(fit.layer))
        fit.readouts.append(SpatialReadout(pooling, spatial_fit.weights.cpu()))
        fit.mask_shares.append(spatial_fit.shares.cpu())
        return
    responses = responses[session.train_indices]
    kernel = features.subset(session.train_indices).to(device)
    dual_weights, loadings = _fit_dual_weights(session.scorer, kernel, responses)
    rows = session.target.stimulus_indices[session.train_indices]
    feature_means, weights = _compute_primal_weights(buffers.iter_column_chunks(fit.layer), rows, dual_weights)
    fit.readouts.append(LinearReadout(feature_means, weights, responses.mean(0).float(), loadings).cpu())


def _fit_dual_weights(scorer: RegressionScorer, kernel: Kernel, responses: Tensor) -> tuple[Tensor, Tensor | None]:
    """Return the dual weights (stimuli, units) and None, or their factors (stimuli, rank) and (rank, units)."""
    if scorer.metric != "pls":
        protocol = scorer.recording.protocol
        default_alphas = ALPHAS.tolist() if scorer.metric == "ridgecv" else [DEFAULT_ALPHA]
        alphas = protocol.alphas if protocol and protocol.alphas else default_alphas
        return fit_ridge_dual(kernel, responses, torch.tensor(alphas, dtype=torch.float64)), None
    dual_weights = fit_pls_dual(kernel, responses)
    if min(dual_weights.shape) <= COMPONENT_COUNT:
        return dual_weights, None
    with fork_rng(0):  # the decomposition is exact, since the rank is at most `COMPONENT_COUNT`
        left_vectors, singular_values, right_vectors = torch.svd_lowrank(dual_weights.cpu(), q=COMPONENT_COUNT)
    return (left_vectors * singular_values).to(kernel.device), right_vectors.T.float()


def _compute_primal_weights(chunks: Iterable[Tensor], rows: np.ndarray, dual_weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the features' means over the stimuli at `rows`, (features,), and XᵀA, (features, columns of A)."""
    means = []
    weights = []
    for chunk in chunks:
        features = chunk.to(dual_weights.device)[rows].double()
        chunk_means = features.mean(0)
        means.append(chunk_means.float().cpu())
        weights.append((features.sub_(chunk_means).T @ dual_weights).float().cpu())
    return torch.cat(means), torch.cat(weights)


def collect_held_out(
    sessions: Sequence[EncodingSession], fit: EncodingFit, stimulus_count: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Arrange all sessions' held-out predictions by image and unit.

    Returns:
        The indices of the experiment's stimuli that were held out, and these arrays: `predicted`, `observed` and
        `fold` of shape (images, units), which are NaN and −1 where a session lacks an image; and `r` and `reliability`
        of shape (units,).
    """
    is_held_out = np.zeros(stimulus_count, dtype=bool)
    for session in sessions:
        for fold in session.scorer.splits:
            is_held_out[session.target.stimulus_indices[fold.test]] = True
    image_indices = np.flatnonzero(is_held_out)
    unit_count = sum(session.scorer.responses.shape[1] for session in sessions)
    predicted = np.full((len(image_indices), unit_count), np.nan, np.float32)
    observed = np.full_like(predicted, np.nan)
    fold_indices = np.full(predicted.shape, -1, np.int16)
    correlations = []
    reliabilities = []
    start = 0
    for session, predictions in zip(sessions, fit.predictions, strict=True):
        scorer = session.scorer
        units = slice(start, start + scorer.responses.shape[1])
        start = units.stop
        for fold_index, fold in enumerate(scorer.splits):
            rows = np.searchsorted(image_indices, session.target.stimulus_indices[fold.test])
            predicted[rows, units] = predictions[fold_index]
            observed[rows, units] = scorer.responses[fold.test]
            fold_indices[rows, units] = fold_index
        # Pooling the folds would bias r downwards, since a fold's intercept is the mean of the other folds.
        correlations.append(nan_mean(correlate_held_out(predictions, scorer.responses, scorer.splits), 0))
        reliabilities.append(_estimate_reliability(scorer.recording.ceiling_trials))
    arrays = {"predicted": predicted, "observed": observed, "fold": fold_indices}
    return image_indices, arrays | {"r": np.concatenate(correlations), "reliability": np.concatenate(reliabilities)}


def _estimate_reliability(trials: np.ndarray) -> np.ndarray:
    """Return the reliability of each unit of `trials`, (stimuli, units, repeats), or NaN without repeats."""
    if trials.shape[2] < 2:
        return np.full(trials.shape[1], np.nan)
    return nan_mean(compute_reliability(trials), 0)
