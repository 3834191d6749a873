"""`striate.Monitor`: scores for a training loop's logger."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from torch import Tensor, nn

from striate.benchmarks.activations.hooks import ActivationCallback
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.base import Benchmark
from striate.benchmarks.catalogue import filter_by_role, load_experiment, select_benchmarks
from striate.benchmarks.neural.experiment import NeuralExperiment
from striate.model_zoo.model import Model
from striate.model_zoo.sources import resolve_model
from striate.model_zoo.utils.devices import get_input_options
from striate.model_zoo.utils.errors import IncompatibleModelError, StriateError
from striate.model_zoo.utils.images import ImageLoader
from striate.model_zoo.utils.progress import log_status
from striate.scoring.layer_resolution import resolve_layer
from striate.scoring.model_handle import ModelHandle

if TYPE_CHECKING:
    from striate.model_zoo.model import Preprocess


@dataclass(eq=False)
class _CachingResponseSource:
    """A `ResponseSource` for one set of images, which it decodes and preprocesses only once."""

    runner: ModelRunner
    degrees: float
    batches: list[Tensor] = field(default_factory=list)

    def record(self, image_loaders: Sequence[ImageLoader], layers: Sequence[str], callback: ActivationCallback) -> None:
        """Pass each batch's activations of `layers` to `callback`. Only the first call reads `image_loaders`."""
        recorded_layers = [self.runner.get_layer(name) for name in layers]
        with self.runner.inference_context():
            if not self.batches:  # they stay on the host, since training needs the device's memory
                self.batches = [inputs.cpu() for inputs in self.runner.iter_batches(image_loaders)]
            self.runner.record_batches(self.batches, recorded_layers, callback)


class Monitor:
    """A callable that scores a network during training, and returns a dict that any logger accepts.

    A call scores the network in evaluation mode, and leaves it and the random states exactly as they were. It
    computes no intervals, and stores nothing.

    Args:
        model: The module that is being trained, or a `Model` of it.
        benchmark: A neural benchmark's name, what `recordings` returns, or a list. By default, those for choosing,
            so that a checkpoint that is selected on them can still be reported on the others.
        layer: One layer for all, or a dict from region to layer. By default, the model's current weights are mapped.
        preprocess: Overrides the function that converts one RGB PIL image to one input.
        field_of_view: Overrides the width of the model's input in degrees.

    Attributes:
        layers: The layer that is scored under each key. A key is a benchmark's name. Benchmarks that share a name
            are numbered in the order given: `NAME_1`, `NAME_2`.
    """

    def __init__(
        self,
        model: nn.Module | Model,
        benchmark: str | Benchmark | Sequence[str | Benchmark] | None = None,
        layer: str | Mapping[str, str] | None = None,
        *,
        preprocess: "Preprocess | None" = None,
        field_of_view: float | None = None,
    ) -> None:
        """Load the benchmarks' data, and resolve the layer for each."""
        resolved_model = resolve_model(_unwrap_module(model) if isinstance(model, nn.Module) else model)
        module = _unwrap_module(resolved_model.module)
        self._model = replace(resolved_model, module=module, preprocess=preprocess or resolved_model.preprocess)
        self._structure = _describe_structure(module)
        handle = ModelHandle(self._model, field_of_view=field_of_view, device=_get_device(module))
        self.layers: dict[str, str] = {}
        self._experiments: dict[str, tuple[NeuralExperiment, _CachingResponseSource]] = {}
        for key, selected_benchmark in _assign_keys(_select_benchmarks(benchmark, layer)).items():
            experiment = load_experiment(selected_benchmark)
            if not isinstance(experiment, NeuralExperiment):
                raise StriateError(
                    f"A monitor takes only neural benchmarks; got {selected_benchmark.id}. Use `striate.score`."
                )
            user_layer = layer.get(str(selected_benchmark.region)) if isinstance(layer, Mapping) else layer
            resolved_layer = resolve_layer(handle, selected_benchmark, user_layer)
            if resolved_layer.layer is None:
                raise StriateError(f"A monitor needs one layer for {selected_benchmark.id}. Pass it as `layer`.")
            runner = handle.load_runner()
            self.layers[key] = runner.get_layer(resolved_layer.layer).name
            self._experiments[key] = experiment, _CachingResponseSource(runner, resolved_layer.degrees)

    def __repr__(self) -> str:
        """Return the model's name and the layer that is scored under each key."""
        return f"<Monitor of {self._model.name}: {self.layers}>"

    def __call__(self) -> dict[str, float]:
        """Return the score under each key. It is NaN while a layer cannot be scored, so that training continues."""
        self._retrace_if_changed()
        scores = {}
        for key, (experiment, source) in self._experiments.items():
            try:
                scores[key] = experiment.compute_score(source, self.layers[key])
            except IncompatibleModelError as error:
                log_status(f"No score on {key}: {error}")
                scores[key] = float("nan")
        return scores

    def _retrace_if_changed(self) -> None:
        """Create a new runner if the module has moved to another device, or its submodules have been replaced."""
        structure = _describe_structure(self._model.module)
        if structure == self._structure:
            return
        runner = ModelRunner(self._model, _get_device(self._model.module))
        for _, source in self._experiments.values():
            source.runner = runner
        self._structure = structure


def _select_benchmarks(
    benchmark: str | Benchmark | Sequence[str | Benchmark] | None, layer: str | Mapping[str, str] | None
) -> list[Benchmark]:
    """Return the named benchmarks, or else those for choosing layers, restricted to the regions in `layer`."""
    if benchmark:
        return select_benchmarks(benchmark, {})
    default_benchmarks = filter_by_role("choosing")
    if isinstance(layer, Mapping):
        default_benchmarks = [default for default in default_benchmarks if default.region in layer]
    if not default_benchmarks:
        raise StriateError(f"`layer` must name V1, V4 or IT unless `benchmark` is given; got {layer}.")
    return default_benchmarks


def _assign_keys(benchmarks: Sequence[Benchmark]) -> dict[str, Benchmark]:
    """Return every benchmark under a unique key: its name, numbered if several share it."""
    name_counts = Counter(benchmark.id for benchmark in benchmarks)
    seen_counts: Counter[str] = Counter()
    keyed_benchmarks = {}
    for benchmark in benchmarks:
        seen_counts[benchmark.id] += 1
        suffix = f"_{seen_counts[benchmark.id]}" if name_counts[benchmark.id] > 1 else ""
        keyed_benchmarks[benchmark.id + suffix] = benchmark
    return keyed_benchmarks


def _get_device(module: nn.Module) -> str:
    return str(get_input_options(module)["device"])


def _describe_structure(module: nn.Module) -> list[object]:
    """Return a value that changes when the module needs to be traced again."""
    submodules = [(name, id(submodule), type(submodule)) for name, submodule in module.named_modules()]
    return [get_input_options(module), submodules]


def _unwrap_module(module: nn.Module) -> nn.Module:
    """Return the module inside DDP or `torch.compile`: a call must neither wait for other processes nor recompile."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrap_module(module.module)
    uncompiled_module = dict(module.named_children()).get("_orig_mod")
    return module if uncompiled_module is None else _unwrap_module(uncompiled_module)
