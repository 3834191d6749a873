"""The public function `striate.layers`, which lists a model's layers."""

from dataclasses import replace

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.model_zoo.model import Preprocess
from striate.model_zoo.sources import ModelLike, resolve_model
from striate.model_zoo.utils.record_list import RecordList
from striate.model_zoo.utils.storage import Json


def layers(model: ModelLike, *, preprocess: Preprocess | None = None) -> RecordList[Json]:
    """List every layer that can be recorded, in the order of the forward pass.

    Args:
        model: A MODEL name, a module or a `Model`.
        preprocess: Turns one RGB PIL image into one input, instead of the model's own preprocessing.

    Returns:
        A list with a dict for each layer: its `id`, `type`, `shape` and number of `features`, and whether it is a
        `candidate` for a layer map. The list has `to_pandas`, and displays as a table.
    """
    loaded_model = resolve_model(model)
    runner = ModelRunner(replace(loaded_model, preprocess=preprocess or loaded_model.preprocess), device="cpu")
    return RecordList(
        {
            "id": name,
            "type": layer.kind,
            "shape": list(layer.shape),
            "features": layer.feature_count,
            "candidate": name in runner.candidate_layers,
        }
        for name, layer in runner.layers.items()
    )
