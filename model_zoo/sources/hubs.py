"""Pretrained networks from timm and torchvision."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import override

from striate.model_zoo.sources.base import ModelSource
from striate.model_zoo.sources.hub_references import LIBRARY_REFERENCES, find_citation_keys
from striate.model_zoo.sources.origins import fingerprint_origins, record_hub_commit
from striate.model_zoo.utils.errors import make_missing_weights_error, make_unknown_name_error
from striate.model_zoo.utils.storage import Json

if TYPE_CHECKING:
    from torch import nn
    from torchvision.models import WeightsEnum

    from striate.model_zoo.model import Model
    from striate.model_zoo.preprocessing import Preprocessing

# The constructor arguments that torchvision's pretrained weights set: two of GoogLeNet and Inception, and one of ViT.
WEIGHT_DEPENDENT_ARGUMENTS = ("transform_input", "aux_logits", "image_size")


class TimmSource(ModelSource):
    """Models named timm:NAME or timm:NAME.TAG."""

    name = "timm"

    @override
    def load(self, name: str) -> "Model":
        from huggingface_hub import try_to_load_from_cache

        model = self._build_model(name, pretrained=True)
        repository = getattr(model.module, "pretrained_cfg", {}).get("hf_hub_id")
        weights_path = try_to_load_from_cache(repository, "model.safetensors") if repository else None
        if not isinstance(weights_path, str):
            return replace(model, files=None)
        commit = Path(weights_path).parent.name
        files = fingerprint_origins([weights_path]) | record_hub_commit(str(repository), None, commit)
        return replace(model, files=files, revision=commit)

    @override
    def load_architecture(self, name: str) -> "Model":
        return self._build_model(name, pretrained=False)

    def _build_model(self, name: str, pretrained: bool) -> "Model":
        """Build the model `name` with timm's preprocessing, downloading its weights if `pretrained`."""
        import timm

        from striate.model_zoo.model import wrap_module

        identifier = self.strip_prefix(name)
        tagged_identifiers = timm.list_pretrained()
        if identifier not in tagged_identifiers and identifier not in timm.list_models():
            raise make_unknown_name_error("timm model", identifier, tagged_identifiers)
        try:
            module = timm.create_model(identifier, pretrained=pretrained)
        except Exception as error:  # the hub's client raises several unrelated types
            raise make_missing_weights_error(name, error) from error
        architecture = identifier.partition(".")[0]
        return replace(
            wrap_module(module.eval()),
            name=name,
            definition=[self.name, architecture],
            files={},
            rebuild=lambda _: timm.create_model(identifier),
        )

    @override
    def get_citations(self, name: str) -> list[str]:
        return [*find_citation_keys(self.strip_prefix(name), LIBRARY_REFERENCES), "wightman2019"]

    @override
    def get_export_settings(self, name: str, model: "Model") -> Json:
        return {"kind": self.name, "name": self.strip_prefix(name)}


class TorchvisionSource(ModelSource):
    """Classifiers named torchvision:NAME or torchvision:NAME.TAG."""

    name = "torchvision"

    @override
    def load(self, name: str) -> "Model":
        import torch
        from torchvision import models

        from striate.model_zoo.architectures.pretrained import build_base_network
        from striate.model_zoo.model import Model

        architecture, weights = resolve_torchvision_weights(self.strip_prefix(name))
        try:
            module = build_base_network(f"torchvision:{architecture}.{weights.name}", pretrained=True)
        except Exception as error:  # the download raises several unrelated types
            raise make_missing_weights_error(name, error) from error
        weights_path = Path(torch.hub.get_dir(), "checkpoints", Path(weights.url).name)
        arguments = _get_constructor_arguments(module)
        return Model(
            module.eval(),
            _build_preprocessing(weights),
            name=name,
            definition=[self.name, architecture],
            files=fingerprint_origins([weights_path]),
            rebuild=lambda _: models.get_model(architecture, **arguments),
        )

    @override
    def load_architecture(self, name: str) -> "Model":
        from torchvision import models

        from striate.model_zoo.model import Model

        architecture, weights = resolve_torchvision_weights(self.strip_prefix(name))
        module = models.get_model(architecture).eval()
        preprocessing = _build_preprocessing(weights)
        has_other_size = getattr(module, "image_size", None) not in (None, preprocessing.size)
        if hasattr(module, "transform_input") or has_other_size:
            return self.load(name)  # its pretrained weights change the architecture
        return Model(
            module,
            preprocessing,
            name=name,
            definition=[self.name, architecture],
            files={},
            rebuild=lambda _: models.get_model(architecture),
        )

    @override
    def get_citations(self, name: str) -> list[str]:
        return [*find_citation_keys(self.strip_prefix(name), LIBRARY_REFERENCES), "torchvision"]

    @override
    def get_export_settings(self, name: str, model: "Model") -> Json:
        architecture, weights = resolve_torchvision_weights(self.strip_prefix(name))
        return {
            "kind": self.name,
            "name": architecture,
            "weights": weights.name,
            "arguments": _get_constructor_arguments(model.module),
        }


def resolve_torchvision_weights(identifier: str) -> "tuple[str, WeightsEnum]":
    """Return the architecture and the weights that `identifier` names, as NAME or NAME.TAG."""
    from torchvision import models

    architecture, _, tag = identifier.partition(".")
    classifier_names = models.list_models(models)
    if architecture not in classifier_names:
        raise make_unknown_name_error("torchvision model", architecture, classifier_names)
    weights_by_tag = models.get_model_weights(architecture).__members__
    weights = weights_by_tag.get(tag.upper() or "DEFAULT")
    if weights is None:
        raise make_unknown_name_error(f"weights of {architecture}", tag, weights_by_tag)
    return architecture, weights


def _build_preprocessing(weights: "WeightsEnum") -> "Preprocessing":
    """Return Brain-Score's preprocessing, with the input size and normalization of torchvision's `weights`."""
    from striate.model_zoo.preprocessing import Preprocessing

    transform = weights.transforms()
    return Preprocessing(transform.crop_size[0], tuple(transform.mean), tuple(transform.std))


def _get_constructor_arguments(module: "nn.Module") -> Json:
    return {name: getattr(module, name) for name in WEIGHT_DEPENDENT_ARGUMENTS if hasattr(module, name)}
