"""The registry of benchmark families, and the lookup of benchmarks by name and options.

Importing this module loads neither torch nor data. To add a family, subclass `Family` and list it here, or name it
in the entry point group `striate.families`.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from striate.benchmarks.base import Benchmark, Experiment, Family, Options, Role
from striate.benchmarks.behavior.family import BehaviorFamily
from striate.benchmarks.datasets.family import AlgonautsFamily, ThingsFamily
from striate.benchmarks.digits.family import DigitsFamily
from striate.benchmarks.filters.family import FiltersFamily
from striate.benchmarks.metrics import METRICS
from striate.benchmarks.neural.family import NeuralFamily
from striate.benchmarks.recordings.family import RecordingsFamily
from striate.benchmarks.results import Result
from striate.benchmarks.robustness.family import RobustnessFamily
from striate.benchmarks.tuning.family import TuningFamily
from striate.benchmarks.tuning.marques.family import MarquesFamily
from striate.benchmarks.tuning.physiology.family import PhysiologyFamily
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error
from striate.model_zoo.utils.registry import Registry

FAMILIES: Registry[Family] = Registry(
    "family of benchmarks",
    "striate.families",
    [
        NeuralFamily(),
        MarquesFamily(),
        BehaviorFamily(),
        TuningFamily(),
        PhysiologyFamily(),
        FiltersFamily(),
        DigitsFamily(),
        RobustnessFamily(),
        ThingsFamily(),
        AlgonautsFamily(),
        RecordingsFamily(),
    ],
)


def load_catalogue() -> dict[str, Benchmark]:
    """Return the benchmarks of all families by name, including those that the user has added."""
    catalogue = {}
    for family in FAMILIES:
        for benchmark in family.list_benchmarks():
            catalogue[benchmark.id] = benchmark
    return catalogue


def filter_by_role(*roles: Role) -> list[Benchmark]:
    """Return the catalogue's benchmarks that have one of `roles`."""
    return [benchmark for benchmark in load_catalogue().values() if benchmark.role in roles]


def list_routine_benchmarks() -> list[Benchmark]:
    """Return the benchmarks to run on every model: all but those for choosing layers or with `routine=False`."""
    return [benchmark for benchmark in filter_by_role("reporting", "built-in", "other") if benchmark.is_routine]


def list_benchmark_names() -> list[str]:
    """Return the names in the catalogue, followed by the families' external names."""
    names = list(load_catalogue())
    for family in FAMILIES:
        names += family.list_external_names()
    return names


def get_family(member: Benchmark | Result) -> Family:
    """Return the family of a benchmark or a result."""
    return FAMILIES[member.family]


def load_experiment(benchmark: Benchmark) -> Experiment:
    """Load the data of `benchmark` through its family."""
    return get_family(benchmark).load_experiment(benchmark)


def check_benchmark_name(name: str) -> None:
    """Raise `StriateError` if no benchmark has this `name`. No data are loaded."""
    if name in load_catalogue() or name in list_benchmark_names():  # the external names are slower to list
        return
    hint = "`striate list benchmarks` lists striate's."
    if not any(family.list_external_names() for family in FAMILIES):
        hint += " Brain-Score's own need brainscore-vision (Python 3.11 or 3.12), which is not installed."
    raise make_unknown_name_error("benchmark", name, list_benchmark_names(), hint)


def find_benchmark(name: str | Benchmark, option_names: Collection[str] = ()) -> Benchmark:
    """Return the benchmark with this `name`. A `Benchmark` is returned unchanged.

    The catalogue's entry takes precedence over an external one, unless `option_names` lacks an option that it requires.
    """
    if isinstance(name, Benchmark):
        return name
    check_benchmark_name(name)
    catalogue = load_catalogue()
    if name in catalogue and set(get_family(catalogue[name]).required_options).issubset(option_names):
        return catalogue[name]
    for family in FAMILIES:
        if name in family.list_external_names():
            return family.load_external(name)
    return catalogue[name]


def apply_options(benchmark: Benchmark, options: Options) -> Benchmark:
    """Return a copy of `benchmark` with the `options` that it supports. Other keys and None values are ignored."""
    if not benchmark.options:
        return benchmark
    supported = {name: value for name, value in options.items() if name in benchmark.options and value is not None}
    configured = get_family(benchmark).configure(benchmark, supported)
    return replace(configured, arguments={**benchmark.arguments, **supported})


def select_benchmarks(
    names: str | Benchmark | Sequence[str | Benchmark] | None, options: Options, seed: int = 0
) -> list[Benchmark]:
    """Return the benchmarks that a user's arguments select.

    Args:
        names: Benchmarks or their names. Without any, `options` define the benchmark. Without those either, the
            benchmarks for reporting are selected.
        options: The user's options. Each must apply to at least one benchmark. None values are ignored.
        seed: The `seed` option of the benchmarks that support one.
    """
    if isinstance(names, str | Benchmark):
        names = [names]
    names = names or []
    check_option_names(options, [name for name in names if isinstance(name, Benchmark)])
    options = {name: value for name, value in options.items() if value is not None}
    if not names:
        return [_build_from_options(options)] if options else filter_by_role("reporting")

    benchmarks = [find_benchmark(name, options) for name in names]
    for option_name in options:
        if not any(option_name in benchmark.options for benchmark in benchmarks):
            raise _make_inapplicable_option_error(option_name, benchmarks[0].id)
    return [apply_options(benchmark, {"seed": seed, **options}) for benchmark in benchmarks]


def check_option_names(option_names: Iterable[str], extra_benchmarks: Sequence[Benchmark] = ()) -> None:
    """Raise `StriateError` for a name that no family, catalogue entry or one of `extra_benchmarks` declares."""
    known_names = [option.name for family in FAMILIES for option in family.options]
    undeclared_names = [name for name in option_names if name not in known_names]
    if not undeclared_names:
        return
    for benchmark in (*load_catalogue().values(), *extra_benchmarks):
        known_names += benchmark.options  # such as `seed`, which is a parameter of the commands themselves
    for name in undeclared_names:
        if name not in known_names:
            raise make_unknown_name_error("option", name, known_names)


def _build_from_options(options: Options) -> Benchmark:
    """Return the benchmark that `options` define, or raise an error that names the option that prevents it."""
    for family in FAMILIES:
        benchmark = family.build_from_options(options)
        if benchmark:
            return benchmark

    for family in FAMILIES:
        family_names = {option.name for option in family.options}
        defining_names = [name for name in options if name in family.defining_options]
        foreign_names = [name for name in options if name not in family_names]
        if defining_names and foreign_names:
            raise _make_inapplicable_option_error(foreign_names[0], f"`{defining_names[0]}`")

    # No option defines a benchmark. One that only named benchmarks support explains that best.
    data_option_names = {option.name for family in FAMILIES if family.defining_options for option in family.options}
    option_name = next((name for name in options if name not in data_option_names), next(iter(options)))
    raise _make_inapplicable_option_error(option_name, "the default benchmarks")


def _make_inapplicable_option_error(option_name: str, target: str) -> StriateError:
    """Return the error for a known option that `target` does not support, with a benchmark that does."""
    problem = f"`{option_name}` does not apply to {target}."
    for benchmark in load_catalogue().values():
        if option_name in benchmark.options:
            return StriateError(f"{problem} It applies to benchmarks such as {benchmark.id}.")
    return StriateError(f"{problem} It applies to your own data, in place of a benchmark's name.")


def expand_metrics(benchmark: Benchmark, metrics: Sequence[str]) -> list[Benchmark]:
    """Return a variant of `benchmark` for each distinct name in `metrics`, or `benchmark` itself if there is none.

    Another metric is another protocol, so its variant has another `id`.
    """
    metric_names = [METRICS[metric].name for metric in dict.fromkeys(metrics)]
    if benchmark.metric is None:
        for metric_name in metric_names:
            if not benchmark.id.endswith(f"-{metric_name}"):
                raise StriateError(
                    f"{benchmark.id} has no single-unit responses, so its metric is fixed; "
                    f"got `metric={metric_name}`. Omit `metric`."
                )
        return [benchmark]

    id_prefix = benchmark.id.removesuffix(f"-{benchmark.metric}")
    variants = []
    for metric_name in metric_names or [benchmark.metric]:
        if metric_name == benchmark.metric:
            variants.append(benchmark)
        else:
            variant_id = f"{id_prefix}-{metric_name}"
            variants.append(replace(benchmark, id=variant_id, metric=metric_name, base_name=benchmark.catalogue_name))
    return variants
