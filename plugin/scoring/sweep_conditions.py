"""The jobs that precede a sweep of named conditions: each seed's layer map, and then the shared field of view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from striate.benchmarks.base import Benchmark
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.progress import log_status
from striate.scoring.comparison import ModelGroup, check_distinct_seeds
from striate.scoring.conditions import adapt_benchmark, align_group, require_field_of_view
from striate.scoring.job_queue import JobQueue
from striate.scoring.jobs import JobFailure
from striate.scoring.layer_resolution import uses_layer_map
from striate.scoring.layer_search import ensure_layer_map
from striate.scoring.model_handle import ModelHandle
from striate.scoring.shared_layers import apply_field_of_view, depends_on_field_of_view


@dataclass(frozen=True, kw_only=True)
class SweepModel:
    """The description from which a job creates one model's handle.

    Attributes:
        name: The MODEL name.
        condition: The name of its condition, if the sweep has conditions.
        seed_names: The MODEL names of the seeds that select its layers together. Empty if it selects them alone.
        field_of_view: The user's field of view in degrees.
        shared_degrees: The field of view that was selected for all conditions.
        device: cpu, cuda, cuda:N or mps.
    """

    name: str
    condition: str | None = None
    seed_names: tuple[str, ...] = ()
    field_of_view: float | None = None
    shared_degrees: float | None = None
    device: str | None = None

    def create_handle(self, allow_loading: bool = True) -> ModelHandle:
        """Return the model's handle, at the shared field of view and with its condition's layers."""
        names = self.seed_names or (self.name,)
        seeds = [
            ModelHandle(name, field_of_view=self.field_of_view, device=self.device, allow_loading=allow_loading)
            for name in names
        ]
        group = align_group(ModelGroup(seeds), self.shared_degrees, shares_layers=bool(self.seed_names))
        return group.seeds[names.index(self.name)]


def prepare_conditions(
    models: Sequence[SweepModel], benchmarks: Sequence[Benchmark], queue: JobQueue
) -> list[SweepModel]:
    """Map `models` in parallel jobs, and return them with their shared field of view and their seeds."""
    names_by_condition: dict[str | None, list[str]] = {}
    for model in models:
        names_by_condition.setdefault(model.condition, []).append(model.name)
    has_seeds = any(len(names) > 1 for names in names_by_condition.values())
    regions_by_model = {model: _list_mapped_regions(model, benchmarks, has_seeds) for model in models}
    _map_models(regions_by_model, queue)

    select_degrees = partial(_select_degrees, models, depends_on_field_of_view(benchmarks))
    try:
        selection = select_degrees(allow_loading=False)
    except StriateError:
        ((_, outcome),) = queue.run_jobs({"field of view": select_degrees})
        if isinstance(outcome, JobFailure):
            raise StriateError(outcome.reason) from None
        selection = outcome
    degrees, changed_models = selection
    _map_models({replace(model, shared_degrees=degrees): regions_by_model[model] for model in changed_models}, queue)
    return [
        replace(
            model, shared_degrees=degrees, seed_names=tuple(names_by_condition[model.condition] if has_seeds else ())
        )
        for model in models
    ]


def _list_mapped_regions(model: SweepModel, benchmarks: Sequence[Benchmark], has_seeds: bool) -> list[str]:
    """Return the regions for which `benchmarks` read the layer map of `model`."""
    handle = model.create_handle(allow_loading=False)
    adapted_benchmarks = [adapt_benchmark(benchmark, has_seeds) for benchmark in benchmarks]
    return sorted(
        {str(benchmark.region) for benchmark in adapted_benchmarks if uses_layer_map(handle, benchmark, None)}
    )


def _map_models(regions_by_model: Mapping[SweepModel, Sequence[str]], queue: JobQueue) -> None:
    """Run a job for each model whose layer map is not known to be stored. A failure recurs in a later job."""
    functions = {}
    for model, regions in regions_by_model.items():
        try:
            _map_model(model, regions, allow_loading=False)
        except StriateError:
            functions[model] = partial(_map_model, model, regions)
    for index, (model, outcome) in enumerate(queue.run_jobs(functions), start=1):
        status = "failed" if isinstance(outcome, JobFailure) else "done"
        log_status(f"[{index}/{len(functions)}] The layer map of {model.name}: {status}")


def _map_model(model: SweepModel, regions: Sequence[str], allow_loading: bool = True) -> None:
    if regions:
        ensure_layer_map(model.create_handle(allow_loading), regions)


def _select_degrees(
    models: Sequence[SweepModel], is_required: bool, allow_loading: bool = True
) -> tuple[float | None, list[SweepModel]]:
    """Check that the seeds differ, and return the shared field of view and the models that have another."""
    handles = {model: model.create_handle(allow_loading) for model in models}
    groups = {}
    for condition in dict.fromkeys(str(model.condition) for model in models):
        groups[condition] = ModelGroup([handles[model] for model in models if model.condition == condition])
        check_distinct_seeds(condition, groups[condition].seeds)
    degrees = require_field_of_view(groups) if is_required else None
    return degrees, [model for model, handle in handles.items() if apply_field_of_view(handle, degrees) is not handle]
