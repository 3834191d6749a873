"""The parts of a Brain-Score protocol that depend on the user's metric, or on the type of the model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.base import Benchmark
from striate.benchmarks.metrics import METRICS, RegressionMetric
from striate.model_zoo.utils.errors import StriateError

if TYPE_CHECKING:
    from striate.benchmarks.neural.recording import NeuralData, Recording


@runtime_checkable
class TimeResolvedSource(Protocol):
    """A black box whose responses may depend on the recording window and on the number of trials."""

    def with_recording_window(self, time_bin: Sequence[float], trial_count: int) -> ResponseSource:
        """Return the same model, set to average `trial_count` trials over `time_bin`, a start and an end in ms."""


def apply_recording_window(source: ResponseSource, benchmark: Benchmark) -> ResponseSource:
    """Return `source` set to the `time_bin` and `trial_count` settings of `benchmark`, if both objects have them."""
    if benchmark.settings.keys() >= {"time_bin", "trial_count"} and isinstance(source, TimeResolvedSource):
        return source.with_recording_window(benchmark.settings["time_bin"], benchmark.settings["trial_count"])
    return source


def adapt_to_metric(data: "Recording | NeuralData", benchmark: Benchmark) -> "Recording | NeuralData":
    """Return `data` without the parts of their `FixedProtocol` that hold only for the benchmark's default metric.

    The splits and the ceiling of a regression carry over to another regression. No ceiling carries over to rdm or cka.
    """
    if benchmark.base_name is None or not isinstance(data, list):
        return data
    is_regression = isinstance(METRICS[str(benchmark.metric)], RegressionMetric)
    sessions = []
    for session in data:
        if session.protocol is None:
            sessions.append(session)
            continue
        if session.splits is None or session.protocol.fit_responses is not None:
            raise StriateError(
                f"The metric of {benchmark.base_name} is fixed; got `metric={benchmark.metric}`. Omit `metric`."
            )
        protocol = replace(session.protocol, alphas=()) if is_regression else None
        sessions.append(replace(session, protocol=protocol))
    return sessions
