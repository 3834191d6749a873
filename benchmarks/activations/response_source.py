"""The interface through which a benchmark records a model's responses. This module does not load torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from striate.model_zoo.utils.errors import IncompatibleModelError

if TYPE_CHECKING:
    from striate.benchmarks.activations.hooks import ActivationCallback
    from striate.benchmarks.activations.model_runner import ModelRunner
    from striate.model_zoo.utils.images import ImageLoader


class ResponseSource(Protocol):
    """A model that responds to images: a PyTorch network, or one of Brain-Score's black boxes."""

    def __hash__(self) -> int:
        """Return a hash, so that a source can be a cache key."""

    @property
    def degrees(self) -> float:
        """The width of the field of view, in degrees."""

    @property
    def runner(self) -> "ModelRunner | None":
        """The runner of the PyTorch network, for benchmarks that need its weights. None for a black box."""

    def record(self, image_loaders: "Sequence[ImageLoader]", layers: Sequence[str], sink: "ActivationCallback") -> None:
        """Present images that each fill the field of view, and pass each batch of each of `layers` to `sink`."""


@dataclass(frozen=True)
class TorchResponseSource:
    """The `ResponseSource` of a PyTorch network whose field of view is `degrees` wide."""

    runner: "ModelRunner"
    degrees: float

    def record(self, image_loaders: "Sequence[ImageLoader]", layers: Sequence[str], sink: "ActivationCallback") -> None:
        """Run the network on the images, and pass each batch of each of `layers` to `sink`."""
        self.runner.record_images(image_loaders, [self.runner.get_layer(name) for name in layers], sink)


def require_runner(source: ResponseSource, purpose: str) -> "ModelRunner":
    """Return the runner of `source`. For a black box, raise an error whose message starts with `purpose`."""
    if source.runner is None:
        raise IncompatibleModelError(
            f"{purpose} needs the PyTorch network, and this model is a black box. Score the module itself."
        )
    return source.runner
