"""Construction of a retrofit's base network from timm, torchvision or transformers."""

from torch import nn

from .hub_networks import build_hub_network, download_snapshot


def build_base_network(base: str, pretrained: bool) -> nn.Module:
    """Build the network that `base` names. Loading the weights runs no code from their file.

    Args:
        base: timm:NAME.TAG@REVISION, torchvision:NAME.TAG or hf:OWNER/NAME@REVISION.
        pretrained: Whether to load the weights from the model hub, instead of drawing random ones.
    """
    hub, _, name = base.partition(":")
    if hub == "timm":
        return _build_timm_network(name, pretrained)
    if hub == "torchvision":
        return _build_torchvision_network(name, pretrained)
    if hub == "hf":
        repository, _, revision = name.partition("@")
        return build_hub_network(download_snapshot(repository, revision, with_weights=pretrained), pretrained)
    raise ValueError(f"`base` must be timm:NAME, torchvision:NAME or hf:OWNER/NAME; got {base}")


def _build_timm_network(pinned_name: str, pretrained: bool) -> nn.Module:
    import timm

    name, _, revision = pinned_name.partition("@")
    if name not in timm.list_pretrained():  # timm would interpret other names as hub ids or local directories
        raise ValueError(f"timm has no pretrained model {name}")
    config = timm.get_pretrained_cfg(name)
    assert config is not None
    return timm.create_model(name, pretrained, pretrained_cfg_overlay={"hf_hub_id": f"{config.hf_hub_id}@{revision}"})


def _build_torchvision_network(tagged_name: str, pretrained: bool) -> nn.Module:
    from torchvision import models

    name, _, tag = tagged_name.partition(".")
    weights = None
    if pretrained:
        weights = models.get_model_weights(name)[tag]
        weights.get_state_dict(check_hash=True, weights_only=True)  # loaded here first, to reject any pickled code
    return models.get_model(name, weights=weights)
