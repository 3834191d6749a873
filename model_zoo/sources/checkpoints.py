"""Models in striate's checkpoint format: the zoo's, and those that the user has trained."""

import os
from typing import TYPE_CHECKING

from typing_extensions import override

from striate.model_zoo.catalogue import load_model_cards, resolve_checkpoint_path
from striate.model_zoo.sources.base import ModelSource
from striate.model_zoo.sources.origins import fingerprint_origins
from striate.model_zoo.utils.storage import Json

if TYPE_CHECKING:
    from striate.model_zoo.model import Model


class CheckpointSource(ModelSource):
    """Checkpoint files that `striate train` or `striate retrofit` wrote."""

    name = "checkpoint"
    form = "a checkpoint file"

    @override
    def matches_name(self, name: str) -> bool:
        return os.path.isfile(os.path.expanduser(name))  # noqa: PTH111, PTH113 (pathlib raises for a long name)

    @override
    def load(self, name: str) -> "Model":
        from striate.model_zoo.checkpoint import load_checkpoint
        from striate.model_zoo.model import Model

        path = resolve_checkpoint_path(name)
        # Hash before loading, so that a concurrently replaced file is not recorded as the one that was loaded.
        files = fingerprint_origins([path])
        module, metadata = load_checkpoint(path)
        return Model(
            module,
            metadata.preprocessing,
            name=name,
            blueprint=metadata,
            definition=[metadata.architecture, metadata.arguments],
            files=files,
            rebuild=metadata.build_module,
        )

    @override
    def get_export_settings(self, name: str, model: "Model") -> Json:
        metadata = model.blueprint
        assert metadata is not None
        return {"kind": "striate", "name": metadata.architecture, "arguments": metadata.arguments}


class ZooSource(CheckpointSource):
    """The checkpoints that ship with striate."""

    name = "zoo"
    form = "a zoo name"

    @override
    def matches_name(self, name: str) -> bool:
        return name in load_model_cards()

    @override
    def get_citations(self, name: str) -> list[str]:
        return load_model_cards()[name].citations
