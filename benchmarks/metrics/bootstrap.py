"""Bootstrap uncertainty of a measurement, alone or paired with other measurements on the same data.

A measurement's score arrays are a dict whose `kind` says how the raw score follows from the other entries:

- "predictions": `predicted` and `observed` of shape (n_rows, n_units), and `stimulus` and `split` of shape (n_rows,).
- "pairs": `model` of shape (n_pairs,) and `targets` of shape (n_subjects, n_pairs), compared by their cosine, or by
  their correlation if `centre` is set. NaN marks a pair that a subject lacks.
- "sessions": the mean of several of the above, packed by `join_session_arrays`.
- "drawn": only `replicates` of shape (n_draws,), which the benchmark has drawn identically for every model, and
  `over`, the name of the resampled factor.
- "items": `values` of shape (n_items,), which are averaged. `by_training_set` of shape (n_training_sets,) holds that
  mean for each of several seeded training sets.

`groups` of shape (n_stimuli,) numbers the resampling units: single stimuli, or stimuli that belong together. If the raw
score is a mean over sampled subjects or sessions, `subject_values` of shape (n_subjects,) holds their scores, and
`subject_replicates` of shape (n_subjects, n_draws) holds those scores under each draw of the stimuli.

This module loads torch only to compute new replicates of predictions or pairs, so stored results compare without it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from striate.benchmarks.measurement import Measurement, Note, ScoreArrays
from striate.benchmarks.metrics.uncertainty import Uncertainty, add_subject_variance
from striate.model_zoo.utils.progress import track_progress

if TYPE_CHECKING:
    import torch

Device: TypeAlias = "torch.device | str"

DRAW_COUNT = 1000
MAX_BATCH_ELEMENTS = 20_000_000  # bounds the memory of a batch of draws
MAX_RESAMPLED_UNITS = 2000  # beyond this, only a seeded subset is resampled, which can only widen an interval
SMALL_SUBJECT_COUNT = 3  # up to this many subjects, a note says that they widen the interval
# The value of `Result.statistics_version` for sampled subjects, and for a ceiling from unequal repeats.
STATISTICS_VERSION = 2


def estimate_uncertainty(
    terms: Sequence[ScoreArrays],
    weights: Sequence[float] = (1.0,),
    draw_count: int = DRAW_COUNT,
    device: Device = "cpu",
) -> Uncertainty:
    """Return the uncertainty of Σ weight × raw score, when the stimuli, units and subjects are all sampled.

    Every term gets the same draws, and a stimulus has the same count in every split that tests it. So neither the
    pairing nor the overlap between splits is treated as independent data.

    Args:
        terms: The score arrays of each measurement in the sum. Their bootstrap replicates are cached in them.
        weights: The coefficient of each term, such as (1, −1) for a paired difference.
        draw_count: The number of bootstrap samples.
        device: The device that scores the draws. The draws themselves do not depend on it.
    """
    fixed_uncertainty = estimate_fixed_uncertainty(terms, weights, draw_count, device)
    if "subject_values" not in terms[0]:
        return fixed_uncertainty
    subject_values = _sum_weighted(terms, weights, "subject_values")
    subject_replicates = _sum_weighted(terms, weights, "subject_replicates")
    return add_subject_variance(fixed_uncertainty.variance, subject_values, subject_replicates)


def estimate_fixed_uncertainty(
    terms: Sequence[ScoreArrays],
    weights: Sequence[float] = (1.0,),
    draw_count: int = DRAW_COUNT,
    device: Device = "cpu",
) -> Uncertainty:
    """Return the uncertainty of Σ weight × raw score, when stimuli and units are sampled but subjects are fixed.

    See `estimate_uncertainty` for the arguments.
    """
    for score_arrays in terms:
        _store_replicates(score_arrays, draw_count, device)
    variances = np.nanvar(_sum_weighted(terms, weights, "replicates"), axis=-1, ddof=1)
    if "by_training_set" in terms[0]:  # every model has the same training sets, so they are paired too
        training_set_scores = _sum_weighted(terms, weights, "by_training_set")
        variances = variances + Uncertainty.from_sample(training_set_scores).variance
    if variances.ndim == 0:
        return Uncertainty(float(variances))
    # Resampling only stimuli or only units counts the noise of single responses once, and resampling both counts it
    # three times (Owen 2007). This combination counts it once.
    stimulus_variance, unit_variance, joint_variance = variances
    variance = 2 * (stimulus_variance + unit_variance) - joint_variance
    return Uncertainty(float(np.clip(variance, max(stimulus_variance, unit_variance), None)))


def compute_bootstrap_error(
    terms: Sequence[ScoreArrays], weights: Sequence[float] = (1.0,), draw_count: int = DRAW_COUNT
) -> float:
    """Return the standard error of Σ weight × raw score. See `estimate_uncertainty`."""
    return estimate_uncertainty(terms, weights, draw_count).error


def compute_confidence_interval(estimate: float, standard_error: float) -> tuple[float, float]:
    """Return the normal 95% CI around `estimate`."""
    return Uncertainty(standard_error**2).compute_interval(estimate)


def _sum_weighted(terms: Sequence[ScoreArrays], weights: Sequence[float], key: str) -> np.ndarray:
    return np.sum([weight * arrays[key] for arrays, weight in zip(terms, weights, strict=True)], axis=0)


def list_sampled_factors(score_arrays: ScoreArrays) -> list[str]:
    """Return the names of the factors that `estimate_uncertainty` treats as sampled."""
    factors = [str(score_arrays.get("over", "stimuli"))]
    if any(len(session.get("unit_names", ())) > 1 for session in split_session_arrays(score_arrays).values()):
        factors.append("units")
    if "subject_values" in score_arrays:
        factors.append(get_subject_noun(score_arrays))
    if "by_training_set" in score_arrays:
        factors.append("training sets")
    return factors


def _store_replicates(score_arrays: ScoreArrays, draw_count: int, device: Device) -> None:
    """Cache the raw score under each seeded draw in `score_arrays`, so that comparisons reuse it."""
    if "replicates" in score_arrays and score_arrays["replicates"].shape[-1] == draw_count:
        return
    sessions = [_limit_units(session) for session in split_session_arrays(score_arrays).values()]
    groups = score_arrays["groups"]
    generator = np.random.default_rng(0)
    max_unit_count = max(map(_count_units, sessions))
    elements_per_draw = max(4 * len(groups), 30 * max_unit_count)
    batch_size = max(1, MAX_BATCH_ELEMENTS // elements_per_draw)
    batches = []
    for start in track_progress(range(0, draw_count, batch_size), "Bootstrap"):
        stimulus_counts = _draw_stimulus_counts(generator, groups, min(batch_size, draw_count - start))
        session_scores = [_score_draws(session, stimulus_counts, generator, device) for session in sessions]
        batches.append(np.concatenate(session_scores))
    replicates = np.concatenate(batches, axis=-1)  # (n_subjects, n_draws) or (n_sessions, 3, n_draws)
    score_arrays["replicates"] = replicates.mean(0)
    if "subject_values" in score_arrays:
        score_arrays["subject_replicates"] = replicates[:, 0] if replicates.ndim == 3 else replicates


def _draw_stimulus_counts(generator: np.random.Generator, groups: np.ndarray, draw_count: int) -> np.ndarray:
    """Resample entire `groups`, of shape (n_stimuli,), and return each stimulus's count as (n_draws, n_stimuli)."""
    group_count = int(groups.max()) + 1
    drawn_groups = generator.integers(group_count, size=(draw_count, group_count))
    flat_indices = drawn_groups + group_count * np.arange(draw_count)[:, None]
    group_counts = np.bincount(flat_indices.ravel(), minlength=draw_count * group_count)
    return group_counts.reshape(draw_count, group_count)[:, groups].astype(np.float64)


def _score_draws(
    session: ScoreArrays, stimulus_counts: np.ndarray, generator: np.random.Generator, device: Device
) -> np.ndarray:
    """Return a session's raw scores under `stimulus_counts`, an array of shape (n_draws, n_stimuli).

    Returns:
        Array of shape (n_subjects, n_draws), or (1, 3, n_draws) for predictions, whose units are resampled too.
    """
    if "among" in session:
        stimulus_counts = stimulus_counts[:, session["among"]]
    if session["kind"] == "items":
        return (stimulus_counts @ session["values"] / stimulus_counts.sum(1))[None]
    from striate.benchmarks.metrics.backend import get_float64_device, run_with_host_fallback
    from striate.benchmarks.metrics.weighted_scores import score_pairs, score_predictions

    device = get_float64_device(device)
    if session["kind"] == "pairs":
        return run_with_host_fallback(partial(score_pairs, session, stimulus_counts), device)
    unit_count = _count_units(session)
    unit_indices = generator.integers(unit_count, size=(len(stimulus_counts), unit_count))
    return run_with_host_fallback(partial(score_predictions, session, stimulus_counts, unit_indices), device)[None]


def _count_units(score_arrays: ScoreArrays) -> int:
    return score_arrays["observed"].shape[1] if "observed" in score_arrays else 1


def sample_unit_indices(unit_count: int) -> np.ndarray:
    """Return the sorted indices of all units, or of a seeded sample of `MAX_RESAMPLED_UNITS`."""
    return np.sort(np.random.default_rng(0).permutation(unit_count)[:MAX_RESAMPLED_UNITS])


def _limit_units(score_arrays: ScoreArrays) -> ScoreArrays:
    if _count_units(score_arrays) <= MAX_RESAMPLED_UNITS:
        return score_arrays
    unit_indices = sample_unit_indices(_count_units(score_arrays))
    return score_arrays | {name: score_arrays[name][:, unit_indices] for name in ("predicted", "observed")}


def draw_item_counts(item_count: int) -> np.ndarray:
    """Return how often each item is drawn, as (n_draws, n_items). Every model gets the same draws."""
    probabilities = np.full(item_count, 1 / item_count)
    return np.random.default_rng(0).multinomial(item_count, probabilities, DRAW_COUNT).astype(np.float32)


def build_replicate_arrays(replicates: np.ndarray, factor_name: str) -> ScoreArrays:
    """Return the score arrays for a bootstrap that the benchmark has run itself.

    Args:
        replicates: Array of shape (n_draws,). The raw score under each of `DRAW_COUNT` draws.
        factor_name: What was resampled, such as "units".
    """
    return {"kind": np.array("drawn"), "replicates": replicates, "over": np.array(factor_name)}


def join_session_arrays(sessions: Mapping[str, tuple[ScoreArrays, np.ndarray]], groups: np.ndarray) -> ScoreArrays:
    """Return the score arrays of a mean over sessions.

    Args:
        sessions: For each session's name, its score arrays and the indices of its stimuli among all stimuli.
        groups: Array of shape (n_stimuli,). The resampling group of every stimulus.
    """
    joint_arrays = {"kind": np.array("sessions"), "groups": groups, "sessions": np.array(list(sessions))}
    for index, (score_arrays, stimulus_indices) in enumerate(sessions.values()):
        for name, values in score_arrays.items():
            joint_arrays[f"{index}-{name}"] = values
        joint_arrays[f"{index}-among"] = stimulus_indices
    return joint_arrays


def split_session_arrays(score_arrays: ScoreArrays) -> dict[str, ScoreArrays]:
    """Return each session's score arrays by name. Without sessions, there is one entry with an empty name."""
    if "sessions" not in score_arrays:
        return {"": score_arrays}
    sessions = {}
    for index, name in enumerate(score_arrays["sessions"]):
        prefix = f"{index}-"
        sessions[str(name)] = {
            key.removeprefix(prefix): score_arrays[key] for key in score_arrays if key.startswith(prefix)
        }
    return sessions


def build_measurement(
    raw: float, score_arrays: ScoreArrays, score: float, ceiling: float | None, device: Device = "cpu"
) -> Measurement:
    """Return a measurement with the standard error and 95% CI of `raw`, estimated from `score_arrays` on `device`."""
    uncertainty = estimate_uncertainty([score_arrays], device=device)
    low, high = uncertainty.compute_interval(raw)
    measurement = Measurement(
        score=score, raw=raw, ceiling=ceiling, error=uncertainty.error, interval=(low, high), score_arrays=score_arrays
    )
    if "subject_values" not in score_arrays:
        return measurement
    details = {
        "statistics_version": STATISTICS_VERSION,
        "fixed_subject_interval": estimate_fixed_uncertainty([score_arrays]).compute_interval(raw),
    }
    notes = []
    if has_few_subjects(score_arrays):
        sample_text = f"{len(score_arrays['subject_values'])} {get_subject_noun(score_arrays)}"
        notes.append(
            Note(f"Intervals generalize from only {sample_text}, and are wide if those differ.", in_methods=False)
        )
    # With one degree of freedom, Student's t can reach past the range of a correlation.
    return replace(measurement, interval=(max(low, -1), min(high, 1))).with_details(details, notes)


def has_few_subjects(score_arrays: ScoreArrays) -> bool:
    """Return whether subjects are sampled, and number at most `SMALL_SUBJECT_COUNT`."""
    return "subject_values" in score_arrays and len(score_arrays["subject_values"]) <= SMALL_SUBJECT_COUNT


def get_subject_noun(score_arrays: ScoreArrays) -> str:
    """Return the plural noun for the factor that `subject_values` samples."""
    return "sessions" if "sessions" in score_arrays else "subjects"


def measure_accuracy(
    layer: str | None, correct: np.ndarray, training_set_accuracies: np.ndarray | None = None
) -> Measurement:
    """Return the mean of `correct` as a measurement.

    Args:
        layer: The layer that was scored.
        correct: Array of shape (n_test,). Each image's accuracy, from 0 to 1.
        training_set_accuracies: Array of shape (n_training_sets,). Their variance adds to the error.
    """
    score_arrays = {"kind": np.array("items"), "groups": np.arange(len(correct)), "values": correct.astype(float)}
    if training_set_accuracies is not None:
        score_arrays["by_training_set"] = training_set_accuracies
    accuracy = float(correct.mean())
    measurement = build_measurement(accuracy, score_arrays, score=accuracy, ceiling=None)
    low, high = measurement.interval
    return replace(
        measurement, layer=layer, interval=(max(low, 0), min(high, 1)), details={"test_images": len(correct)}
    )
