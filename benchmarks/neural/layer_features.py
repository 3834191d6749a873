"""The form of a layer's activations that each scoring target needs: a kernel, or maps pooled under masks."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from striate.benchmarks.activations.buffers import LayerBuffers, record_layers
from striate.benchmarks.activations.response_source import ResponseSource, require_runner
from striate.benchmarks.activations.spatial_pooling import build_mask_pooling
from striate.benchmarks.metrics.kernel import Kernel
from striate.benchmarks.metrics.spatial import PooledMaps
from striate.benchmarks.neural.scoring_targets import ScoringTarget
from striate.model_zoo.utils.errors import IncompatibleModelError
from striate.model_zoo.utils.images import ImageLoader


@dataclass(frozen=True)
class LayerFeatures:
    """A layer's activations for all stimuli of an experiment. A form that no target needs is None."""

    kernel: Kernel | None
    pooled_maps: PooledMaps | None

    def select(self, target: ScoringTarget) -> Kernel | PooledMaps:
        """Return the form that `target` needs, for its stimuli."""
        features = self.pooled_maps if target.scorer.uses_positions else self.kernel
        assert features is not None
        return features.subset(target.stimulus_indices)


def _needs_positions(targets: Sequence[ScoringTarget]) -> bool:
    return any(target.scorer.uses_positions for target in targets)


def _needs_kernel(targets: Sequence[ScoringTarget]) -> bool:
    return not targets or not all(target.scorer.uses_positions for target in targets)


def list_candidate_layers(source: ResponseSource, targets: Sequence[ScoringTarget]) -> list[str]:
    """Return the layers among which `targets` select. For the spatial readout, they are those with a grid."""
    runner = require_runner(source, "Choosing a layer")
    if not _needs_positions(targets):
        return runner.candidate_layers
    layouts = runner.get_layouts(runner.candidate_layers)
    grid_layers = [layer for layer, layout in layouts.items() if layout.grid_indices is not None]
    return grid_layers or runner.candidate_layers[:1]  # `record_features` then reports the cause


def record_features(
    source: ResponseSource,
    image_loaders: Sequence[ImageLoader],
    targets_by_layer: Mapping[str, Sequence[ScoringTarget]],
    use_sketch: bool = False,
    stimulus_hash: str | None = None,
) -> contextlib.AbstractContextManager[LayerBuffers]:
    """Return the context of `record_layers` for what the targets need. A layer without targets gets a kernel.

    Raises:
        IncompatibleModelError: If a target needs positions from a layer that has no grid.
    """
    layers = [layer for layer, targets in targets_by_layer.items() if _needs_kernel(targets)]
    pooled_layers = [layer for layer, targets in targets_by_layer.items() if _needs_positions(targets)]
    layouts = require_runner(source, "The spatial readout").get_layouts(pooled_layers) if pooled_layers else {}
    for layer, layout in layouts.items():
        if layout.grid_indices is None:
            raise IncompatibleModelError(
                f"The spatial readout requires a feature map or a grid of patch tokens; the layer {layer} has the "
                f"shape {layout.shape} and no grid of positions. Choose an earlier, unpooled `layer`, or use ridgecv."
            )
    poolings = {layer: build_mask_pooling(layout) for layer, layout in layouts.items()}
    return record_layers(source, image_loaders, layers, poolings, use_sketch, stimulus_hash)


def load_features(
    buffers: LayerBuffers,
    source: ResponseSource,
    layer: str,
    targets: Sequence[ScoringTarget],
    use_float32: bool = False,
) -> LayerFeatures:
    """Return the forms of `layer` that `targets` need. `use_float32` sets the kernel's precision at any size."""
    kernel = buffers.compute_kernel(layer, source, use_float32) if _needs_kernel(targets) else None
    pooled_maps = buffers.pop_pooled_maps(layer) if _needs_positions(targets) else None
    return LayerFeatures(kernel, pooled_maps)
