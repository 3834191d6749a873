"""The number of trials that a benchmark requests from a model. This module does not load torch."""

from typing import Protocol, runtime_checkable

from striate.benchmarks.activations.response_source import ResponseSource


@runtime_checkable
class TrialAveragingSource(Protocol):
    """A black box that may respond differently on each trial, and averages over a given number of them."""

    def with_trial_count(self, trial_count: int) -> ResponseSource:
        """Return the same model, set to average `trial_count` presentations of each stimulus."""


def with_trial_count(source: ResponseSource, trial_count: int) -> ResponseSource:
    """Return `source` set to average `trial_count` trials. A PyTorch network is run once, as in Brain-Score."""
    if isinstance(source, TrialAveragingSource):
        return source.with_trial_count(trial_count)
    return source
