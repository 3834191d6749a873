"""The public `retrofit` function, which trains one of the zoo's front ends into a user's pretrained network."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import timm
from huggingface_hub import hf_hub_download

from striate.model_zoo.sources import resolve_model
from striate.model_zoo.sources.hubs import resolve_torchvision_weights
from striate.model_zoo.sources.overrides import parse_overrides
from striate.model_zoo.training.base_preprocessing import infer_preprocessing
from striate.model_zoo.training.loop import train
from striate.model_zoo.utils.checkpoint_header import is_script_architecture
from striate.model_zoo.utils.errors import StriateError, make_missing_weights_error, make_unknown_name_error
from striate.model_zoo.utils.storage import Json

DEFAULT_FRONT_END = "cortex_v2"
FRONT_END_RECIPES = {
    DEFAULT_FRONT_END: "convnext_cortex_v2",
    "divnorm": "resnet18_divnorm",
    "complexcell": "resnet18_complexcell",
    "both": "resnet18_both",
    "cortex": "resnet50_cortex",
}


def retrofit(
    base: str,
    front_end: str = DEFAULT_FRONT_END,
    *,
    data: str | Path,
    output: str | Path | None = None,
    device: str | None = None,
    settings: Mapping[str, object] | None = None,
    overwrite: bool = False,
) -> Path:
    """Distil a pretrained network into a copy with a cortical front end, or resume an interrupted run.

    Args:
        base: timm:NAME, torchvision:NAME, hf:OWNER/NAME or file.py:function.
        front_end: "cortex_v2" takes any base. The others require a convolutional network of timm or torchvision:
            "cortex", and "divnorm", "complexcell" and "both", which keep its stem.
        data: A directory, zip or tar of photographs. They need no labels.
        output: The checkpoint's path. By default, a file in runs/.
        device: cpu, cuda, cuda:N or mps. By default, the fastest one available.
        settings: Overrides of the recipe's settings, such as {"epochs": 2}.
        overwrite: Replace an existing checkpoint and log.

    Returns:
        The checkpoint's path, which any function accepts as a model.
    """
    if front_end not in FRONT_END_RECIPES:
        raise make_unknown_name_error("front end", front_end, FRONT_END_RECIPES)
    base = str(base)
    if front_end != DEFAULT_FRONT_END and not base.startswith(("timm:", "torchvision:")):
        raise StriateError(
            f"The front end {front_end!r} requires a `base` of the form timm:NAME or torchvision:NAME; got "
            f"{base[:60]}. The front end {DEFAULT_FRONT_END!r} also takes hf:OWNER/NAME and file.py:function."
        )
    overrides = _pin_base(base)
    if front_end == "cortex":  # its cells take raw pixel values, and so invert the base's standardization
        overrides["model.mean"] = overrides["mean"]
        overrides["model.std"] = overrides["std"]
    run_name = f"{_get_short_name(base)}_{front_end}"
    overrides["name"] = run_name
    overrides["description"] = f"{base} with the front end '{front_end}'"
    overrides.update(settings or {})
    path = output or f"runs/{run_name}.safetensors"
    return train(FRONT_END_RECIPES[front_end], path, data=data, device=device, settings=overrides, overwrite=overwrite)


def _get_short_name(base: str) -> str:
    """Return the name of the architecture or function in `base`, for the default checkpoint's file name."""
    name = base.rpartition(":")[2].rpartition("/")[2]
    return name.partition("@")[0].partition(".")[0]


def _pin_base(base: str) -> Json:
    """Return the recipe settings that identify the weights of `base`, and give its input size and standardization."""
    hub, _, name = base.partition(":")
    _, model_overrides = parse_overrides(base)
    if model_overrides or not (hub in ("timm", "torchvision", "hf") or is_script_architecture(base)):
        raise StriateError(
            f"`base` must be timm:NAME, torchvision:NAME, hf:OWNER/NAME or file.py:function; got {base[:60]}. "
            "For other weights or another input size, write a function that returns that network."
        )
    if hub == "timm":
        return _pin_timm_base(name)
    if hub == "torchvision":
        return _pin_torchvision_base(name)
    model = resolve_model(base)
    if hub == "hf":
        if not model.revision:
            raise StriateError(
                f"An hf: `base` must be a repository of the model hub; got the directory {name}. "
                "Write a function that loads it, and pass file.py:function."
            )
        base = f"hf:{name.partition('@')[0]}@{model.revision}"
    preprocessing = infer_preprocessing(model)
    return _build_base_settings(base, preprocessing.size, preprocessing.mean, preprocessing.std)


def _build_base_settings(pinned_name: str, size: int, mean: Sequence[float], std: Sequence[float]) -> Json:
    return {"model.base": pinned_name, "size": size, "mean": list(mean), "std": list(std)}


def _pin_timm_base(name: str) -> Json:
    """Return the recipe settings for a timm model, pinned to a commit so that a later upload cannot change it.

    The commit is the one after "@" in `name`, or else the hub's current one.
    """
    name, _, revision = name.partition("@")
    known_names = [*timm.list_pretrained(), *timm.list_models(pretrained=True, include_tags=False)]
    if name not in known_names:
        raise make_unknown_name_error("pretrained timm model", name, known_names)
    config = timm.get_pretrained_cfg(name)
    assert config is not None
    try:
        weights_path = Path(hf_hub_download(str(config.hf_hub_id), "model.safetensors", revision=revision or None))
    except Exception as error:  # the hub's client raises several unrelated types
        raise make_missing_weights_error(f"timm:{name}", error) from error
    commit = weights_path.parent.name
    pinned_name = f"timm:{config.architecture}.{config.tag}@{commit}"
    return _build_base_settings(pinned_name, config.input_size[-1], config.mean, config.std)


def _pin_torchvision_base(name: str) -> Json:
    """Return the recipe settings for a torchvision model, pinned to the tag of its weights."""
    architecture, weights = resolve_torchvision_weights(name)
    transforms = weights.transforms()
    pinned_name = f"torchvision:{architecture}.{weights.name}"
    return _build_base_settings(pinned_name, transforms.crop_size[0], transforms.mean, transforms.std)
