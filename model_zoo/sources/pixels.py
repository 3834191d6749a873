"""The pixel baseline: a model whose only layer is the preprocessed image."""

from typing import TYPE_CHECKING

from typing_extensions import override

from striate.model_zoo.sources.base import ModelSource
from striate.model_zoo.utils.storage import Json

if TYPE_CHECKING:
    from striate.model_zoo.model import Model

PIXELS = "pixels"


class PixelSource(ModelSource):
    """The source of the single model named `PIXELS`."""

    name = PIXELS
    form = PIXELS
    only_layer = PIXELS

    @override
    def matches_name(self, name: str) -> bool:
        return name == PIXELS

    @override
    def load(self, name: str) -> "Model":
        from striate.model_zoo.architectures.pixels import pixels
        from striate.model_zoo.model import Model

        return Model(pixels(), name=name, definition=PIXELS, files={})

    @override
    def get_citations(self, name: str) -> list[str]:
        return []

    @override
    def get_export_settings(self, name: str, model: "Model") -> Json:
        return {"kind": "striate", "name": PIXELS, "arguments": {}}
