"""Partition of explained variance into two models' unique and shared parts, for `compare(unique=True)`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from striate.benchmarks.base import Benchmark
from striate.benchmarks.catalogue import load_experiment
from striate.benchmarks.measurement import Note
from striate.benchmarks.metrics import METRICS, RegressionMetric
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.storage import Json
from striate.scoring.comparison import ModelGroup
from striate.scoring.layer_resolution import resolve_layer

if TYPE_CHECKING:
    from striate.benchmarks.metrics.kernel import Kernel
    from striate.benchmarks.neural.experiment import NeuralExperiment
    from striate.benchmarks.neural.partition import VarianceComponent

SHARE_NAMES = ("unique_a", "unique_b", "shared", "joint", "a", "b")


@dataclass(frozen=True, kw_only=True)
class Partition:
    """The variance of one benchmark's responses that two models explain. Each share has a `value` and an `interval`.

    Attributes:
        benchmark: The benchmark whose recordings and splits were used. The regression is always ridge.
        models: The names of A and B.
        layers: The layers of A and B.
        a: The variance that A explains.
        b: The variance that B explains.
        joint: The variance that both explain together.
        unique_a: `joint` − `b`.
        unique_b: `joint` − `a`.
        shared: `a` + `b` − `joint`.
        notes: Qualifications that should be reported with the numbers.
    """

    benchmark: str
    models: list[str]
    layers: list[str]
    a: "VarianceComponent"
    b: "VarianceComponent"
    joint: "VarianceComponent"
    unique_a: "VarianceComponent"
    unique_b: "VarianceComponent"
    shared: "VarianceComponent"
    notes: list[str]

    def summary(self) -> Json:
        """Return the partition as one flat row. Each share's interval is in the columns SHARE_low and SHARE_high."""
        row: Json = {"benchmark": self.benchmark}
        row.update(zip(("model_a", "model_b", "layer_a", "layer_b"), (*self.models, *self.layers), strict=True))
        for name in SHARE_NAMES:
            share = getattr(self, name)
            low, high = share.interval
            row |= {name: share.value, f"{name}_low": low, f"{name}_high": high}
        return row

    def __repr__(self) -> str:
        """Return the benchmark and the unique and shared variances on one line."""
        unique_text = f"unique to A {self.unique_a.value:.3f}, unique to B {self.unique_b.value:.3f}"
        return f"<R² on {self.benchmark}: {unique_text}, shared {self.shared.value:.3f}>"


def compute_partitions(
    a: ModelGroup, b: ModelGroup, benchmarks: Sequence[Benchmark], are_user_selected: bool, metric: str | None = None
) -> list[Partition]:
    """Partition the variance on each of `benchmarks` that is a regression on single-unit responses.

    Args:
        a: One model and its layer.
        b: The other model and its layer.
        benchmarks: The benchmarks.
        are_user_selected: Whether the user selected `benchmarks`. If so, an unsupported one raises, and is not skipped.
        metric: The user's metric, which must be None or "ridgecv".
    """
    if metric not in (None, "ridgecv"):
        raise StriateError(
            "`unique=True` always uses ridge regression with a leave-one-out penalty; "
            f"got `metric={metric}`. Omit `metric`."
        )
    if len(a.seeds) != 1 or len(b.seeds) != 1:
        raise StriateError(
            f"`unique=True` requires one model as A and one as B; got {len(a.seeds)} and {len(b.seeds)}."
        )
    supported_benchmarks = []
    for benchmark in benchmarks:
        if _is_regression(benchmark):
            supported_benchmarks.append(benchmark)
        elif are_user_selected:
            raise StriateError(f"`unique=True` requires a regression on single-unit responses; got {benchmark.id}.")
    return [_compute_partition(a, b, benchmark) for benchmark in supported_benchmarks]


def _is_regression(benchmark: Benchmark) -> bool:
    return benchmark.metric is not None and isinstance(METRICS[benchmark.metric], RegressionMetric)


def _compute_partition(a: ModelGroup, b: ModelGroup, benchmark: Benchmark) -> Partition:
    from striate.benchmarks.neural.aggregation import merge_session_groups
    from striate.benchmarks.neural.experiment import NeuralExperiment
    from striate.benchmarks.neural.partition import partition_variance

    experiment = load_experiment(benchmark)
    assert isinstance(experiment, NeuralExperiment)
    layer_a, kernel_a, notes_a = _compute_kernel(a, benchmark, experiment)
    layer_b, kernel_b, notes_b = _compute_kernel(b, benchmark, experiment)
    notes = [*benchmark.notes, *experiment.notes, *notes_a, *notes_b]
    stimulus_groups = merge_session_groups(experiment.session_targets, len(experiment.stimuli))
    return Partition(
        benchmark=benchmark.id,
        models=[a.seeds[0].name, b.seeds[0].name],
        layers=[layer_a, layer_b],
        notes=list(dict.fromkeys(note.text for note in notes)),
        **partition_variance(experiment.session_targets, kernel_a, kernel_b, stimulus_groups),
    )


def _compute_kernel(
    group: ModelGroup, benchmark: Benchmark, experiment: "NeuralExperiment"
) -> "tuple[str, Kernel, list[Note]]":
    """Return the layer of the group's only model, its kernel over the stimuli, and the notes on both."""
    (handle,) = group.seeds
    resolved_layer = resolve_layer(handle, benchmark, group.layer)
    if resolved_layer.layer is None:
        raise StriateError(
            f"On {benchmark.id}, `unique=True` requires each model's layer. Pass `layer_a` and `layer_b`."
        )
    source = handle.load_response_source(resolved_layer.degrees)
    _, stimulus_notes = experiment.stimuli.describe_display(source)
    kernel = experiment.compute_layer_kernel(source, resolved_layer.layer)
    return resolved_layer.layer, kernel, [*resolved_layer.notes, *stimulus_notes]
