"""Scoring of named conditions, each of which is one model or several seeds of one architecture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from striate.benchmarks.base import REGIONS, Benchmark
from striate.benchmarks.presentation.text import format_list
from striate.model_zoo.sources import ModelLike
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error
from striate.scoring.comparison import ModelGroup, check_distinct_seeds
from striate.scoring.condition_statistics import ComparisonData, ConditionScores, build_comparison_data
from striate.scoring.labels import disambiguate_labels
from striate.scoring.model_handle import ModelHandle
from striate.scoring.model_lists import list_seed_checkpoints
from striate.scoring.model_options import ModelOptions
from striate.scoring.runner import ScoreRequest, run_requests
from striate.scoring.shared_layers import (
    apply_field_of_view,
    depends_on_field_of_view,
    select_field_of_view,
    share_layer_map,
)

if TYPE_CHECKING:
    from striate.model_zoo.model import Preprocess

ValueT = TypeVar("ValueT")
PerCondition: TypeAlias = ValueT | Mapping[str, ValueT] | None  # one value for all conditions, or a value by name

UNTRAINED = "untrained"  # in place of a condition's models: an untrained control of each seed of the first condition


@dataclass(frozen=True, kw_only=True)
class ConditionOptions:
    """The options of a comparison. `striate.compare_conditions` documents them."""

    layer: PerCondition[str] = None
    weights: PerCondition[str | Path] = None
    size: PerCondition[int] = None
    pool: PerCondition[str] = None
    name: PerCondition[str] = None
    preprocess: "PerCondition[Preprocess]" = None
    field_of_view: float | None = None
    device: str | None = None
    untrained: bool = False
    control: bool = False
    seed: int = 0

    def get_value(self, keyword: str, condition: str) -> Any:
        """Return the value of the option `keyword` for `condition`, or None if it has none."""
        value = getattr(self, keyword)
        return value.get(condition) if isinstance(value, Mapping) else value

    def check_condition_names(self, conditions: Sequence[str]) -> None:
        """Raise if an option has a value for a name that is not among `conditions`."""
        if isinstance(self.field_of_view, Mapping):
            raise StriateError(f"`field_of_view` is shared, so it must be one number; got {self.field_of_view}.")
        for option in fields(self):
            value = getattr(self, option.name)
            if isinstance(value, list | tuple):
                raise StriateError(f"`{option.name}` must be one value, or a dict by condition; got {value}.")
            for name in value if isinstance(value, Mapping) else ():
                if name not in conditions:
                    raise make_unknown_name_error(f"condition in `{option.name}`", name, conditions)


def score_conditions(
    conditions: Mapping[str, Sequence[ModelLike]],
    benchmarks: Sequence[Benchmark],
    options: ConditionOptions | None = None,
) -> ComparisonData:
    """Score every seed of `conditions` on `benchmarks` at one field of view, and test every pair of conditions."""
    options = options or ConditionOptions()
    groups = create_groups(conditions, options)
    degrees = require_field_of_view(groups) if depends_on_field_of_view(benchmarks) else None
    has_seeds = any(len(group.seeds) > 1 for group in groups.values())
    members = {(name, False): align_group(group, degrees, has_seeds) for name, group in groups.items()}
    if options.control:
        for name, group in groups.items():
            if group.seeds[0].untrained is None and not group.seeds[0].is_black_box:
                controls = group._replace(seeds=create_controls(group.seeds, options.seed))
                members[name, True] = align_group(controls, degrees, has_seeds)

    benchmarks = [adapt_benchmark(benchmark, has_seeds) for benchmark in benchmarks]
    requests = []
    for benchmark in benchmarks:
        for group in members.values():
            requests += [ScoreRequest(handle, benchmark, group.layer) for handle in group.seeds]
    results = iter(disambiguate_labels(run_requests(requests)))

    scores = {}  # by label, so that a repeated benchmark does not enter Holm's correction twice
    for _ in benchmarks:
        results_by_member = {key: [next(results) for _ in group.seeds] for key, group in members.items()}
        for name in groups:
            seed_results = results_by_member[name, False]
            label = seed_results[0].protocol
            scores[label, name] = ConditionScores(
                condition=name, benchmark=label, results=seed_results, controls=results_by_member.get((name, True), ())
            )
    return build_comparison_data(list(scores.values()))


def create_groups(conditions: Mapping[str, Sequence[ModelLike]], options: ConditionOptions) -> dict[str, ModelGroup]:
    """Return the handles and the user's layer of each condition, and check that its seeds differ."""
    options.check_condition_names(list(conditions))
    groups: dict[str, ModelGroup] = {}
    for condition, models in conditions.items():
        if groups and list(models) == [UNTRAINED]:
            first_group = next(iter(groups.values()))
            handles = create_controls(first_group.seeds, options.seed)
        else:
            handles = _create_handles(condition, models, options)
        groups[condition] = ModelGroup(handles, options.get_value("layer", condition))
    for condition, group in groups.items():
        check_distinct_seeds(condition, group.seeds)
    return groups


def create_controls(seeds: Sequence[ModelHandle], first_seed: int) -> list[ModelHandle]:
    """Return an untrained control of each of `seeds`. Their random seeds count up from `first_seed`."""
    return [handle.make_untrained_control(first_seed + index) for index, handle in enumerate(seeds)]


def require_field_of_view(groups: Mapping[str, ModelGroup]) -> float | None:
    """Return the field of view in degrees that all `groups` will share, or None if no model's can be set."""
    candidate_degrees = select_field_of_view([group.seeds for group in groups.values()])
    if len(candidate_degrees) > 1:
        listing = format_list([f"{degrees:g}°" for degrees in candidate_degrees])
        raise StriateError(f"Conditions must share a field of view; their models have {listing}. Pass `field_of_view`.")
    return candidate_degrees[0] if candidate_degrees else None


def align_group(group: ModelGroup, degrees: float | None, shares_layers: bool) -> ModelGroup:
    """Return `group` at a field of view of `degrees`, with one layer map for its seeds if `shares_layers` is set."""
    seeds = [apply_field_of_view(handle, degrees) for handle in group.seeds]
    return group._replace(seeds=share_layer_map(seeds) if shares_layers else seeds)


def align_pair(a: ModelGroup, b: ModelGroup, benchmarks: Sequence[Benchmark]) -> list[ModelGroup]:
    """Return A and B of `compare`. If either has several seeds, they share layers, and if possible a field of view."""
    if len(a.seeds) == len(b.seeds) == 1 or not depends_on_field_of_view(benchmarks):
        return [a, b]
    shared_degrees = select_field_of_view([a.seeds, b.seeds])
    groups = []
    for name, group in (("A", a), ("B", b)):
        degrees = shared_degrees[0] if len(shared_degrees) == 1 else require_field_of_view({name: group})
        groups.append(align_group(group, degrees, shares_layers=len(group.seeds) > 1))
    return groups


def adapt_benchmark(benchmark: Benchmark, has_seeds: bool) -> Benchmark:
    """Return `benchmark` without nested layer selection, if seeds can share a mapped layer in its region."""
    if has_seeds and benchmark.uses_nested_selection and benchmark.region in REGIONS:
        return replace(benchmark, uses_nested_selection=False)
    return benchmark


def _create_handles(condition: str, models: Sequence[ModelLike], options: ConditionOptions) -> list[ModelHandle]:
    """Return a handle for each seed of `condition`: each of `models`, or each checkpoint that `weights` matches."""
    weights = options.get_value("weights", condition)
    if weights and len(models) > 1:
        raise StriateError(f"`weights` applies to one model; {condition} has {len(models)}. Name each as MODEL+FILE.")
    checkpoints: Sequence[str | None] = list_seed_checkpoints(weights) if weights else [None]
    seeds = [(model, checkpoint) for model in models for checkpoint in checkpoints]
    name = options.get_value("name", condition)
    handles = []
    for index, (model, checkpoint) in enumerate(seeds):
        model_options = ModelOptions(
            weights=checkpoint,
            size=options.get_value("size", condition),
            pool=options.get_value("pool", condition),
            name=f"{name} {index}" if name and len(seeds) > 1 else name,
            preprocess=options.get_value("preprocess", condition),
            untrained=options.seed + index if options.untrained else None,
            field_of_view=options.field_of_view,
            device=options.device,
        )
        handles.append(model_options.create_handle(model))
    return handles
