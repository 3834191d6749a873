"""Vision models of the transformers library, as networks that take a batch of pixels. None runs code from the hub."""

import hashlib
import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

METADATA_FILE_PATTERNS = ("*.json", "*.txt", "*.model")  # settings and vocabularies
WEIGHTS_FILE_NAMES = ("model.safetensors", "pytorch_model.bin")  # in transformers' order of preference
PROMPT_TEMPLATE = "a photo of a {}."
PROMPT_BATCH_SIZE = 100


def download_snapshot(repository: str, revision: str | None, with_weights: bool = True) -> Path:
    """Download what the cache lacks of `repository`, and return its local directory, which is named by the commit."""
    from huggingface_hub import snapshot_download

    directory = Path(snapshot_download(repository, revision=revision, allow_patterns=list(METADATA_FILE_PATTERNS)))
    if not with_weights:
        return directory
    for file_name in WEIGHTS_FILE_NAMES:
        required_paths = list_hub_weights(directory)
        if required_paths and all(path.is_file() for path in required_paths):
            break
        file_names = [path.name for path in _list_shards(directory / file_name)]
        snapshot_download(repository, revision=directory.name, allow_patterns=file_names or [file_name])
    return directory


def list_hub_weights(directory: Path) -> list[Path]:
    """Return the files from which transformers reads the weights in `directory`. Shards may not exist yet."""
    for file_name in WEIGHTS_FILE_NAMES:
        if paths := _list_shards(directory / file_name):
            return paths
    return []


def read_shard_index(index_path: Path) -> list[Path]:
    """Return the paths of the shards that a `*.index.json` file lists."""
    shard_names = set(json.loads(index_path.read_bytes())["weight_map"].values())
    return [index_path.with_name(name) for name in sorted(shard_names)]


def _list_shards(path: Path) -> list[Path]:
    """Return `path` if it exists, or else the shards that its index lists, if it has one."""
    if path.is_file():
        return [path]
    index_path = path.with_name(f"{path.name}.index.json")
    return read_shard_index(index_path) if index_path.is_file() else []


def build_hub_network(
    directory: Path,
    pretrained: bool,
    tokenizer_directory: Path | None = None,
    check_unused: Callable[[nn.Module, list[str], set[str]], None] | None = None,
) -> nn.Module:
    """Build the part of a saved model that takes images.

    Args:
        directory: What `save_pretrained` wrote.
        pretrained: Whether to load its weights, instead of drawing random ones.
        tokenizer_directory: Where a zero-shot classifier's tokenizer is, if not in `directory`.
        check_unused: Called with the model, the keys of the saved tensors that it does not load, and those of them
            that belong to the task head of the class that saved it.
    """
    import transformers

    config = transformers.AutoConfig.from_pretrained(directory, trust_remote_code=False)
    saved_class = getattr(transformers, (config.architectures or ["AutoModel"])[0], None)
    is_image_model = "ForImageClassification" in str(saved_class) or "Vision" in str(saved_class)
    is_composite = hasattr(config, "encoder") or hasattr(config, "vision_config")
    model_class: Any = saved_class if saved_class and (is_image_model or is_composite) else transformers.AutoModel
    if hasattr(config, "mask_ratio"):  # a masked autoencoder would drop most of each image
        config.mask_ratio = 0.0

    if not pretrained:
        module = model_class.from_config(config) if model_class is transformers.AutoModel else model_class(config)
        return _select_image_network(module.float().eval(), tokenizer_directory or directory)

    options = {"config": config, "output_loading_info": True, "trust_remote_code": False}
    module, loading_info = model_class.from_pretrained(directory, **options)
    missing_keys = sorted(key for key in loading_info["missing_keys"] if not key.startswith("pooler."))
    if missing_keys:  # transformers would draw them at random
        raise ValueError(f"the weights lack {', '.join(missing_keys[:3])}")
    if loading_info["missing_keys"]:
        module.pooler = None
    if check_unused and loading_info["unexpected_keys"]:
        unused_keys = sorted(loading_info["unexpected_keys"])
        head_keys = set()
        if saved_class and saved_class is not model_class:
            _, loading_info = saved_class.from_pretrained(directory, **options)
            prefix = f"{saved_class.base_model_prefix}."
            foreign_keys = {key.removeprefix(prefix) for key in loading_info["unexpected_keys"]}
            head_keys = {key for key in unused_keys if key.removeprefix(prefix) not in foreign_keys}
        check_unused(module, unused_keys, head_keys)
    return _select_image_network(module.float().eval(), tokenizer_directory or directory)


def list_saved_names(module: nn.Module, prefix: str = "") -> dict[str, str]:
    """Return the `state_dict` key for each name that `save_pretrained` gives a tensor of `module`.

    transformers 5 renamed many layers, and keeps the old names in its files.
    """
    if isinstance(module, ZeroShot):
        module = module.towers
    if not any(base.__module__ == "transformers.modeling_utils" for base in type(module).__mro__):
        names: dict[str, str] = {}
        for child_name, child in module.named_children():
            names |= list_saved_names(child, f"{prefix}{child_name}.")
        return names
    try:
        from transformers.core_model_loading import revert_weight_conversion
    except ImportError:  # transformers 4
        return {}
    state = module.state_dict()
    keys_by_id = {id(tensor): key for key, tensor in state.items()}
    saved_state = revert_weight_conversion(module, dict(state))  # type: ignore[arg-type]
    return {
        prefix + name: prefix + keys_by_id[id(value)] for name, value in saved_state.items() if id(value) in keys_by_id
    }


def _select_image_network(module: Any, tokenizer_directory: Path) -> nn.Module:
    """Return a zero-shot classifier for a CLIP-style `module`, or else the part of it that takes only images."""
    if "spatial_shapes" in inspect.signature(module.forward).parameters:
        raise ValueError("a NaFlex model takes patches instead of images; use a fixed-resolution variant")
    if hasattr(module, "get_text_features") and hasattr(module, "get_image_features"):
        return ZeroShot(module, tokenizer_directory)
    parts = [module, *(getattr(module, name, None) for name in ("vision_model", "vision_tower", "encoder"))]
    for part in filter(None, parts):
        parameters = list(inspect.signature(part.forward).parameters)
        if parameters[:1] == ["pixel_values"] and not {"input_ids", "decoder_input_ids"} & set(parameters):
            part.register_forward_pre_hook(_add_forward_options, with_kwargs=True)
            return part
    raise ValueError(f"{type(module).__name__} has no part that takes images alone")


def _add_forward_options(
    module: Any, arguments: tuple[Tensor], keywords: dict[str, Any]
) -> tuple[tuple[Tensor], dict[str, Any]]:
    """Supply the keyword arguments that make `module` deterministic and let it take the input's size."""
    pixels = arguments[0]
    size_px = pixels.shape[-1]
    options = _get_size_options(module.forward, module.config, size_px)
    if "noise" in inspect.signature(module.forward).parameters and hasattr(module.config, "mask_ratio"):
        # A masked autoencoder sorts its patches by this.
        patch_count = (size_px // module.config.patch_size) ** 2
        options["noise"] = torch.arange(patch_count, device=pixels.device).expand(len(pixels), -1)
    return arguments, options | keywords


def _get_size_options(function: Any, config: Any, size_px: int) -> dict[str, Any]:
    """Return the keyword arguments that `function` needs for inputs of `size_px` pixels."""
    can_interpolate = "interpolate_pos_encoding" in inspect.signature(function).parameters
    if can_interpolate and size_px != getattr(config, "image_size", size_px):
        return {"interpolate_pos_encoding": True}
    return {}


class ZeroShot(nn.Module):
    """Classify images with a CLIP-style model, by their similarity to a prompt for each of ImageNet's 1,000 classes.

    Attributes:
        class_vectors: The unit-length embedding of each prompt, (classes, features).
        striate_prompts_hash: A hash of the prompts' tokens, if lower-casing changed them. Only the logits depend on it.
    """

    class_vectors: Tensor
    towers: Any

    def __init__(self, towers: Any, tokenizer_directory: Path) -> None:
        import transformers
        from torchvision.models import ResNet18_Weights

        super().__init__()
        vars(self)["towers"] = towers  # its submodules become this network's, and so keep their usual names
        self._modules = towers._modules
        self._parameters = towers._parameters
        self.config = towers.config
        tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_directory, trust_remote_code=False)
        prompts = [PROMPT_TEMPLATE.format(name) for name in ResNet18_Weights.DEFAULT.meta["categories"]]
        self.prompts = self._tokenize(tokenizer, prompts)
        self.striate_prompts_hash = None
        if self._is_siglip:  # trained on lower-case text, which SigLIP 2's Gemma tokenizer does not enforce
            cased_tokens = self.prompts["input_ids"]
            self.prompts = self._tokenize(tokenizer, [prompt.lower() for prompt in prompts])
            if not self.prompts["input_ids"].equal(cased_tokens):
                self.striate_prompts_hash = hashlib.sha256(str(self.prompts["input_ids"].tolist()).encode()).hexdigest()
        # Not in the state_dict, whose hash must not depend on the processor's rounding.
        self.register_buffer("class_vectors", torch.empty(0), persistent=False)
        self.register_load_state_dict_post_hook(ZeroShot.embed_prompts)
        self.embed_prompts()

    @property
    def _is_siglip(self) -> bool:
        return self.config.model_type.startswith("siglip")

    def _tokenize(self, tokenizer: Any, prompts: list[str]) -> dict[str, Tensor]:
        # SigLIP reads its last token, and was trained on text padded to the full length.
        padding = "max_length" if self._is_siglip else "longest"
        max_length = getattr(self.config.text_config, "max_position_embeddings", None)
        return dict(tokenizer(prompts, padding=padding, truncation=True, max_length=max_length, return_tensors="pt"))

    @torch.no_grad()
    def embed_prompts(self, _incompatible_keys: object = None) -> None:
        """Compute `class_vectors` with the text encoder's current weights."""
        embeddings = []
        for start in range(0, len(self.prompts["input_ids"]), PROMPT_BATCH_SIZE):
            batch = {name: tokens[start : start + PROMPT_BATCH_SIZE] for name, tokens in self.prompts.items()}
            embeddings.append(_normalize_embeddings(self.towers.get_text_features(**batch)))
        self.class_vectors = torch.cat(embeddings)

    def forward(self, pixels: Tensor) -> Tensor:
        """Map `pixels` of shape (batch, 3, height, width) to logits of shape (batch, 1000)."""
        embed_images = self.towers.get_image_features
        options = _get_size_options(embed_images, self.config.vision_config, pixels.shape[-1])
        image_vectors = _normalize_embeddings(embed_images(pixel_values=pixels, **options))
        scale = self.towers.logit_scale.exp() if hasattr(self.towers, "logit_scale") else 1 / self.towers.temperature
        return scale * image_vectors @ self.class_vectors.T


def _normalize_embeddings(features: Any) -> Tensor:
    return functional.normalize(features if isinstance(features, Tensor) else features.pooler_output, dim=-1)


@dataclass(frozen=True)
class HubProcessor:
    """A model's image processor, as a function from one image to one input.

    Attributes:
        processor: The transformers image processor.
        side: An input size in pixels, which replaces the processor's resizing and cropping.
    """

    processor: Any
    side: int | None = None

    @classmethod
    def from_directory(cls, directory: Path) -> "HubProcessor":
        """Load the image processor that is saved in `directory`."""
        import transformers

        return cls(transformers.AutoImageProcessor.from_pretrained(directory, trust_remote_code=False))

    @property
    def settings(self) -> dict[str, Any]:
        """Everything that its output depends on, except the library's version."""
        return {"processor": json.loads(self.processor.to_json_string()), "side": self.side}

    def at_size(self, size: int) -> "HubProcessor":
        """Return a copy that resizes each image to `size` × `size` pixels, with no crop."""
        return replace(self, side=size)

    def __call__(self, image: Image.Image) -> Tensor:
        """Preprocess `image` into a tensor of shape (channels, height, width)."""
        if self.side:
            return self.without_geometry(image.resize((self.side, self.side), Image.Resampling.BILINEAR))
        return self.processor(image, return_tensors="pt")["pixel_values"][0]

    def without_geometry(self, image: Image.Image) -> Tensor:
        """Preprocess `image` without resizing or cropping it."""
        options = {name: False for name in ("do_resize", "do_center_crop") if getattr(self.processor, name, None)}
        return self.processor(image, return_tensors="pt", **options)["pixel_values"][0]
