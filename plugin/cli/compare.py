"""The command `compare`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

import striate
from striate.cli.comparison_tables import print_comparison, print_differences, print_partition
from striate.cli.family_options import FamilyOptions, accept_family_options
from striate.cli.options import (
    DEFAULT_BENCHMARKS_HELP,
    METRIC_HELP,
    MODEL_TOPIC,
    Control,
    Device,
    FieldOfView,
    Json,
    Pool,
    Size,
    Untrained,
    split_values,
)
from striate.cli.output import print_json
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error

if TYPE_CHECKING:
    from striate.model_zoo.sources import ModelLike
    from striate.scoring.comparison import Difference
    from striate.scoring.variance_partition import Partition

PAIR_NAMES = ("A", "B")


@accept_family_options()
def compare(
    arguments: Annotated[
        list[str],
        Argument(
            help="Either two models, A B, or any number of conditions, NAME=MODELS. A, B and MODELS are each "
            "a MODEL, an architecture's seeds as a comma-separated list or a glob pattern, or 'untrained' for the "
            f"untrained control of the first. The benchmarks' names follow. {DEFAULT_BENCHMARKS_HELP}"
        ),
    ],
    layer: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]LAYER",
            help="The layer of all conditions, or of one, instead of that of the layer map. Repeatable.",
            rich_help_panel=MODEL_TOPIC,
        ),
    ] = None,
    layer_a: Annotated[
        str | None, Option(metavar="LAYER", help="The layer of model A.", rich_help_panel=MODEL_TOPIC)
    ] = None,
    layer_b: Annotated[
        str | None, Option(metavar="LAYER", help="The layer of model B.", rich_help_panel=MODEL_TOPIC)
    ] = None,
    weights: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]FILE",
            help="A checkpoint, or a glob pattern of seeds, for all conditions or for one. Repeatable.",
            rich_help_panel=MODEL_TOPIC,
        ),
    ] = None,
    size: Size = None,
    pool: Pool = None,
    field_of_view: FieldOfView = None,
    untrained: Untrained = False,
    control: Control = False,
    metric: Annotated[str | None, Option(help=METRIC_HELP)] = None,
    unique: Annotated[
        bool, Option("--unique", help="Partition the explained variance of A and B into unique and shared parts.")
    ] = False,
    seed: Annotated[int, Option(help="The random seed of untrained controls, image corruptions and --limit.")] = 0,
    device: Device = None,
    json: Json = False,
    *,
    options: FamilyOptions,
) -> None:
    """Compare models or conditions, with 95% CIs."""
    from striate.scoring.model_lists import has_conditions

    options |= {
        "size": size,
        "pool": pool,
        "field_of_view": field_of_view,
        "untrained": untrained,
        "seed": seed,
        "device": device,
    }
    if has_conditions(arguments):
        if layer_a or layer_b or unique:
            raise StriateError(
                "`layer_a`, `layer_b` and `unique` require A B, and not NAME=MODELS. Use `layer=NAME=LAYER`."
            )
        conditions, benchmarks = _split_arguments(arguments)
        comparison = striate.compare_conditions(
            conditions,
            benchmarks,
            _assign_values("layer", layer, list(conditions)),
            metric=split_values([metric] if metric else None),
            weights=_assign_values("weights", weights, list(conditions)),
            control=control,
            **options,
        )
        if json:
            print_json(comparison.to_dict())
        else:
            print_comparison(comparison)
        return

    if len(arguments) < 2 or control:
        raise StriateError(
            "Pass two models as A B, or conditions as NAME=MODELS. `control` requires conditions; B may be 'untrained'."
        )
    a, b, *benchmarks = arguments
    layers = _assign_values("layer", layer, PAIR_NAMES)
    comparisons = striate.compare(
        a,
        b,
        benchmarks,
        layer_a=layer_a or layers.get("A"),
        layer_b=layer_b or layers.get("B"),
        metric=metric,
        unique=unique,
        weights=_assign_values("weights", weights, PAIR_NAMES),
        **options,
    )
    if json:
        print_json([asdict(comparison) for comparison in comparisons])
    elif unique:
        for partition in cast("list[Partition]", comparisons):
            print_partition(partition)
    else:
        print_differences(cast("list[Difference]", comparisons), title=f"A = {a}, B = {b}")


def _split_arguments(arguments: Sequence[str]) -> "tuple[dict[str, list[ModelLike]], list[str]]":
    """Return the conditions among `arguments`, and the others, which are benchmarks."""
    from striate.scoring.model_lists import has_conditions, is_model_name, parse_conditions

    named_arguments = [argument for argument in arguments if has_conditions([argument])]
    benchmarks = [argument for argument in arguments if argument not in named_arguments]
    for benchmark in benchmarks:
        if benchmark == "untrained" or is_model_name(benchmark):
            raise StriateError(
                f"Every condition requires a name; got {benchmark}. Write NAME=MODELS, with commas between seeds."
            )
    return parse_conditions(named_arguments), benchmarks


def _assign_values(keyword: str, values: Sequence[str] | None, conditions: Sequence[str]) -> dict[str, str]:
    """Return each condition's value of a repeatable flag. NAME=VALUE takes priority over a VALUE for all."""
    from striate.scoring.model_lists import split_condition

    values_by_name: dict[str | None, str] = {}
    for name, value in map(split_condition, values or ()):
        if name is not None and name not in conditions:
            raise make_unknown_name_error(f"condition in `{keyword}`", name, conditions)
        if name in values_by_name:
            raise StriateError(
                f"`{keyword}` takes one value for each condition; got {values_by_name[name]} and {value}."
            )
        values_by_name[name] = value
    assigned_values = {condition: values_by_name.get(condition, values_by_name.get(None)) for condition in conditions}
    return {condition: value for condition, value in assigned_values.items() if value}
