"""Neural data: units' responses to a set of stimuli, or dissimilarity matrices between the stimuli."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.measurement import Note
from striate.benchmarks.metrics.correlation import nan_mean
from striate.benchmarks.metrics.reliability import UnitReliability
from striate.benchmarks.metrics.splits import (
    Split,
    encode_labels,
    estimate_training_loss,
    merge_groupings,
    remove_test_duplicates,
)
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.hashing import hash_array, hash_json
from striate.model_zoo.utils.images import ImageLoader

TimeBin: TypeAlias = tuple[float, float]  # start and end, in ms from stimulus onset

MIN_STIMULUS_COUNT = 21  # so that a 10% test split has the 3 points that a correlation requires
MAX_TRAINING_LOSS = 0.25  # the fraction of the training stimuli that removing test duplicates may cost


@dataclass(frozen=True)
class FixedProtocol:
    """The parameters that a Brain-Score benchmark fixes, apart from its splits.

    Attributes:
        ceiling: The noise ceiling.
        alphas: The penalties of `ridge` or `ridgecv`, replacing the defaults.
        unit_ceilings: The ceiling of each unit, (units,). If set, the score is the mean over units of r² / ceiling.
        fit_responses: The responses to fit, (stimuli, units), if they differ from the responses that are tested.
    """

    ceiling: float
    alphas: tuple[float, ...] = ()
    unit_ceilings: np.ndarray | None = None
    fit_responses: np.ndarray | None = None


@dataclass(frozen=True)
class Recording:
    """One session: a population of units that saw the same stimuli.

    Attributes:
        stimuli: The images.
        trials: The responses, (stimuli, units, repeats), with NaN for a missing trial.
        units: The units' names.
        unit_labels: A value for each unit, by label name, such as "animal".
        name: The session's name, if there are several sessions.
        groups: The user's group label for each stimulus. No split separates a group.
        duplicate_groups: A label for each stimulus, shared by its duplicates. No split trains on a duplicate of a
            test stimulus.
        is_test: Whether each stimulus is in the test set of a fixed split.
        by_time: The `trials` of each time bin.
        splits: The splits of a Brain-Score benchmark.
        protocol: The other parameters of that benchmark. With `protocol` or `splits`, no stimulus or unit is excluded.
        notes: The notes that every score on this recording carries.
        exclusion_counts: The number of stimuli or units that were excluded, by reason.
    """

    stimuli: Stimuli
    trials: np.ndarray
    units: np.ndarray
    unit_labels: dict[str, np.ndarray] = field(default_factory=dict)
    _: KW_ONLY
    name: str = ""
    groups: np.ndarray | None = None
    duplicate_groups: np.ndarray | None = None
    is_test: np.ndarray | None = None
    by_time: dict[TimeBin, np.ndarray] = field(default_factory=dict)
    splits: list[Split] | None = None
    protocol: FixedProtocol | None = None
    notes: tuple[Note, ...] = ()
    exclusion_counts: dict[str, int] = field(default_factory=dict)

    @cached_property
    def means(self) -> np.ndarray:
        """The mean over repeats, (stimuli, units)."""
        repeat_count = self.trials.shape[2]
        if repeat_count == 1:
            return self.trials[..., 0]
        sums = np.einsum("sur->su", self.trials)  # several times faster than `sum` over a short axis
        return nan_mean(self.trials, -1) if np.isnan(sums).any() else sums / repeat_count

    @property
    def bootstrap_groups(self) -> np.ndarray:
        """A group index for each stimulus, shared by dependent stimuli: those in one user group, and duplicates."""
        groupings = [labels for labels in (self.groups, self.duplicate_groups) if labels is not None]
        return encode_labels(merge_groupings(groupings)) if groupings else np.arange(len(self.stimuli))

    @property
    def split_groups(self) -> np.ndarray:
        """A group index for each stimulus, shared by those that the splits keep together.

        Duplicates are normally not among those, so that the test sets stay Brain-Score's. Where most stimuli have
        several duplicates, removing them from training would leave little to fit, and they are kept together instead.
        """
        if self.is_test is not None or self.duplicate_groups is None:
            return self.bootstrap_groups
        if estimate_training_loss(self.duplicate_groups) > MAX_TRAINING_LOSS:
            return self.bootstrap_groups
        return np.arange(len(self.stimuli)) if self.groups is None else encode_labels(self.groups)

    @property
    def distinct_indices(self) -> np.ndarray:
        """The index of the first stimulus of each set of duplicates."""
        if self.duplicate_groups is None:
            return np.arange(len(self.stimuli))
        _, first_indices = np.unique(self.duplicate_groups, return_index=True)
        return np.sort(first_indices)

    @property
    def ceiling_trials(self) -> np.ndarray:
        """The trials from which the noise ceiling is estimated: those of the stimuli that are tested."""
        return self.trials if self.is_test is None else _drop_empty_repeats(self.trials[self.is_test])

    @cached_property
    def reliability(self) -> UnitReliability:
        """The reliability of each unit on `ceiling_trials`."""
        return UnitReliability(self.ceiling_trials)

    @property
    def exclusion_notes(self) -> list[Note]:
        """One note for each entry of `exclusion_counts`."""
        scope = f" of {self.name}" if self.name else ""
        return [Note(f"Left out{scope}: {total} {reason}.") for reason, total in self.exclusion_counts.items()]

    def compute_hash(self) -> str:
        """Return a hash of everything that a score depends on, except for the images' pixels."""
        arrays = [self.trials, self.split_groups, self.duplicate_groups, self.is_test, *self.by_time.values()]
        array_hashes = [None if array is None else hash_array(array) for array in arrays]
        labels = {name: values.tolist() for name, values in self.unit_labels.items()}
        return hash_json(array_hashes, self.stimuli.names, self.units.tolist(), labels, self.name, list(self.by_time))

    def drop_unusable(self) -> "Recording":
        """Return the recording without unusable data, which is counted in `exclusion_counts`.

        Stimuli that most units lack are dropped first. Then units are dropped if they lack a remaining stimulus, or
        if their response is constant. Every call returns the same object, so all models share its cached properties.
        """
        return self._usable_subset or self

    @cached_property
    def _usable_subset(self) -> "Recording | None":
        """The result of `drop_unusable`, or None in place of `self`, which would be a reference cycle."""
        if self.splits or self.protocol:
            return None
        if not np.isfinite(self.means).all() and np.isinf(self.trials).any():
            raise StriateError("`responses` contains infinite values. Mark a missing trial with NaN or an empty cell.")
        is_missing = np.isnan(self.means)
        for trials in self.by_time.values():
            is_missing |= np.isnan(trials).all(2)
        is_recorded = ~is_missing.all(0)
        missing_unit_counts = (is_missing & is_recorded).sum(1)
        has_responses = 2 * missing_unit_counts <= is_recorded.sum()
        stimulus_indices = self._list_used_stimuli(has_responses)
        means = self.means if len(stimulus_indices) == len(self.means) else self.means[stimulus_indices]
        is_complete = ~is_missing[stimulus_indices].any(0)
        is_usable = is_complete & (means != means[:1]).any(0)
        if not is_usable.any():
            raise StriateError(
                f"None of the {len(is_usable)} units can be scored: {(~is_complete).sum()} lack a response to some "
                "stimulus, and the rest are constant. If they were recorded with different stimuli, name the session "
                "column with `role=NAME=session`."
            )
        if len(stimulus_indices) < MIN_STIMULUS_COUNT:
            raise StriateError(
                f"Cross-validation requires at least {MIN_STIMULUS_COUNT} stimuli with responses; "
                f"got {len(stimulus_indices)}."
            )
        totals_by_reason = {
            "stimuli without responses": int((~has_responses).sum()),
            "training images that are copies of test images": int(has_responses.sum()) - len(stimulus_indices),
            "units with missing stimuli": int((~is_complete).sum()),
            "silent units": int((is_complete & ~is_usable).sum()),
        }
        new_exclusions = {reason: total for reason, total in totals_by_reason.items() if total}
        trial_arrays = self.trials, *self.by_time.values()
        if not new_exclusions and all(_find_recorded_repeats(trials).all() for trials in trial_arrays):
            return None
        subset = self.select_subset(stimulus_indices, is_usable)
        return replace(subset, exclusion_counts=self.exclusion_counts | new_exclusions)

    def _list_used_stimuli(self, has_responses: np.ndarray) -> np.ndarray:
        """Return the indices of the stimuli that any split uses. A fixed split drops its test stimuli's duplicates."""
        if self.is_test is None:
            return np.flatnonzero(has_responses)
        split = Split(np.flatnonzero(has_responses & ~self.is_test), np.flatnonzero(has_responses & self.is_test))
        return np.sort(np.concatenate(remove_test_duplicates(split, self.duplicate_groups)))

    def select_subset(self, stimulus_indices: np.ndarray, is_selected_unit: np.ndarray) -> "Recording":
        """Return the recording of the stimuli at `stimulus_indices`, and the units where `is_selected_unit`."""
        selects_everything = len(stimulus_indices) == len(self.trials) and is_selected_unit.all()

        def select_trials(trials: np.ndarray) -> np.ndarray:
            return _drop_empty_repeats(
                trials if selects_everything else trials[np.ix_(stimulus_indices, is_selected_unit)]
            )

        return replace(
            self,
            stimuli=self.stimuli.subset(stimulus_indices),
            trials=select_trials(self.trials),
            units=self.units[is_selected_unit],
            unit_labels={name: values[is_selected_unit] for name, values in self.unit_labels.items()},
            groups=None if self.groups is None else self.groups[stimulus_indices],
            duplicate_groups=None if self.duplicate_groups is None else self.duplicate_groups[stimulus_indices],
            is_test=None if self.is_test is None else self.is_test[stimulus_indices],
            by_time={time_bin: select_trials(trials) for time_bin, trials in self.by_time.items()},
        )


def _drop_empty_repeats(trials: np.ndarray) -> np.ndarray:
    """Return `trials` without the repeats that are NaN for every stimulus and unit."""
    is_recorded = _find_recorded_repeats(trials)
    return trials if is_recorded.all() else trials[..., is_recorded]


def _find_recorded_repeats(trials: np.ndarray) -> np.ndarray:
    """Return whether each repeat of `trials`, (stimuli, units, repeats), has a value that is not NaN, (repeats,)."""
    # The first stimulus decides most repeats without a pass over the array.
    is_recorded = ~np.isnan(trials[:1]).all((0, 1))
    for repeat in np.flatnonzero(~is_recorded):
        is_recorded[repeat] = not np.isnan(trials[..., repeat]).all()
    return is_recorded


@dataclass(frozen=True, kw_only=True)
class Dissimilarities:
    """Subjects' dissimilarity matrices.

    Attributes:
        stimuli: The images.
        pairs: Each matrix's upper triangle, row by row, (subjects, pairs), with NaN for a missing pair.
        subjects: The subjects' names.
        duplicate_groups: A label for each stimulus, which its duplicates share.
        pools_ranks: Whether the ceiling pools subjects by their mean rank (Nili et al. 2014), and not by their mean as
            Brain-Score does.
        centres_units: Whether each model unit is first centred over the stimuli.
    """

    stimuli: Stimuli
    pairs: np.ndarray
    subjects: list[str]
    duplicate_groups: np.ndarray | None = None
    pools_ranks: bool = True
    centres_units: bool = False


NeuralData = list[Recording] | Dissimilarities


def merge_stimuli(sessions: Sequence[Recording]) -> tuple[Stimuli, list[np.ndarray]]:
    """Return the union of the sessions' stimuli, and the indices of each session's stimuli in that union."""
    if all(session.stimuli.names == sessions[0].stimuli.names for session in sessions):
        return sessions[0].stimuli, [np.arange(len(session.stimuli)) for session in sessions]
    image_loaders: dict[str, ImageLoader] = {}
    for session in sessions:
        image_loaders.update(zip(session.stimuli.names, session.stimuli.image_loaders, strict=True))
    indices_by_name = {name: index for index, name in enumerate(image_loaders)}
    indices_by_session = []
    for session in sessions:
        indices_by_session.append(np.array([indices_by_name[name] for name in session.stimuli.names]))
    union = replace(sessions[0].stimuli, names=list(image_loaders), image_loaders=list(image_loaders.values()))
    return union, indices_by_session
