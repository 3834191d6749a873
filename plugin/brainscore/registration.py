"""Registration of striate's models, benchmarks and metrics with an unmodified Brain-Score."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

from striate.benchmarks.catalogue import load_catalogue
from striate.benchmarks.metrics import METRICS
from striate.brainscore.environment import import_brainscore, list_registered_names, wrap_import_errors
from striate.model_zoo.catalogue import load_model_cards
from striate.model_zoo.sources import ModelLike
from striate.scoring.model_handle import ModelHandle
from striate.store.migrations import move_data_out_of_cache

Factories = dict[str, Callable[..., object]]


def register(**models: ModelLike) -> None:
    """Add striate's names to `brainscore_vision.load_model`, `load_benchmark`, `load_metric` and `score`.

    Args:
        **models: Additional models by identifier, as in `register(my_net=module)`. A value may be any MODEL name.
    """
    move_data_out_of_cache()
    brainscore = import_brainscore()
    from striate.brainscore.adapters.benchmark_export import StriateBenchmark
    from striate.brainscore.adapters.metric_export import StriateMetric

    models_by_identifier: dict[str, ModelLike] = {name: name for name in load_model_cards()}
    models_by_identifier["striate_pixels"] = "pixels"  # Brain-Score has a model named `pixels`
    models_by_identifier.update(models)
    model_factories: Factories = {
        identifier: functools.partial(_create_commitment, identifier, model)
        for identifier, model in models_by_identifier.items()
    }

    native_names = list_registered_names("benchmark")
    benchmark_factories: Factories = {}
    for name, benchmark in load_catalogue().items():
        identifier = f"striate.{name}" if name in native_names else name
        benchmark_factories[identifier] = functools.partial(StriateBenchmark, benchmark)

    metric_factories: Factories = {
        f"striate-{metric.name}": functools.partial(StriateMetric, metric.name)
        for metric in METRICS
        if metric.name != "spatial"  # it requires feature maps, and a Brain-Score metric receives only an assembly
    }

    brainscore.model_registry.update(model_factories)
    brainscore.benchmark_registry.update(benchmark_factories)
    brainscore.metric_registry.update(metric_factories)
    _bypass_plugin_import(
        brainscore, {"models": model_factories, "benchmarks": benchmark_factories, "metrics": metric_factories}
    )


def _create_commitment(identifier: str, model: ModelLike) -> object:
    # Imported late, because only models require OpenCV.
    with wrap_import_errors():
        from striate.brainscore.adapters.model_export import StriateCommitment

    return StriateCommitment(ModelHandle(model), identifier)


def _bypass_plugin_import(brainscore: Any, identifiers_by_type: Mapping[str, Collection[str]]) -> None:
    """Patch Brain-Score's `import_plugin` to skip the given identifiers of each plugin type.

    Brain-Score has no entry points. It searches the source of its plugins for an identifier, and fails without a match.
    """
    native_import_plugin = brainscore.import_plugin

    @functools.wraps(native_import_plugin)
    def import_plugin(library_root: str, plugin_type: str, identifier: str, registry_prefix: str | None = None) -> None:
        if identifier not in identifiers_by_type.get(plugin_type, ()):
            native_import_plugin(library_root, plugin_type, identifier, registry_prefix)

    brainscore.import_plugin = import_plugin
