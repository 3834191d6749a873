"""Insertion of divisive normalization (DN) into any network."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ..layers import AttentionDivisiveNorm, DivisiveNorm2d, MillerNorm2d, SurroundNorm2d
from .variants import Block, Variant

ModuleT = TypeVar("ModuleT", bound=nn.Module)

NORMALIZATION_TYPES = (DivisiveNorm2d, MillerNorm2d, SurroundNorm2d)


def add_divnorm(
    model: ModuleT,
    layers: str | Sequence[str] = "*",
    *,
    group_size: int | None = None,
    kind: str = "grouped",
    calibration_inputs: Tensor | None = None,
    attention: bool = False,
    **variant: Any,
) -> ModuleT:
    """Insert DN into `model` in place, and return the model. It needs training afterwards.

    Each convolution whose name matches `layers` becomes a block of `conv` and `divnorm`, so load any weights first.
    A layer that already has this DN is left as it is, and one that has another DN is an error.

    Args:
        model: Any network.
        layers: One or more patterns of names, such as "layer1.*".
        group_size: The number of consecutive channels that share a pool, in every selected layer. By default, 8 in the
            network's first convolution, and 2^⌊½·log₂ channels⌋ in the others.
        kind: "grouped" for `DivisiveNorm2d`, "surround" for `SurroundNorm2d`, or another kind from docs/layers.md.
        calibration_inputs: For kind="surround", a batch of the model's inputs on which to calibrate the selected
            layers, so that their gain is near 1.
        attention: Put DN on timm's attention modules, in place of the convolutions.
        **variant: The other fields of `Variant`, such as `first_group_size` and `surround`.
    """
    if attention and (group_size is not None or kind == "surround"):
        raise ValueError(
            "`attention` normalizes over each query's keys, and takes neither `group_size` nor kind='surround'; "
            f"got group_size={group_size}, kind={kind!r}."
        )
    if calibration_inputs is not None and kind != "surround":
        raise ValueError(f"`calibration_inputs` requires kind='surround'; got kind={kind!r}.")
    patterns = [layers] if isinstance(layers, str) else layers
    modules = dict(model.named_modules())
    is_target = _is_attention if attention else _is_convolution
    target_names = [name for name, module in modules.items() if name and is_target(module)]
    description = "timm attention module" if attention else "convolution"
    selected_names = _match_patterns(target_names, patterns, modules, description)
    if attention:
        for name in selected_names:
            _normalize_attention(modules[name])
        return model
    settings = replace(Variant(relu=False, divnorm=True, batch_norm=False), kind=kind, group_size=group_size, **variant)
    # Every layer is checked before any is changed, so that an error leaves the model as it was.
    new_names = [name for name in selected_names if _needs_block(name, modules, settings, name == target_names[0])]
    for name in new_names:
        conv: Any = modules[name]
        block = settings.build_block(conv, is_first=name == target_names[0])
        model.set_submodule(name, block.to(next(conv.parameters())).train(conv.training))
    if calibration_inputs is not None:
        norms = [
            model.get_submodule(f"{name}.divnorm") if name in new_names else _find_normalization(name, modules)
            for name in selected_names
        ]
        _calibrate_layers(model, [norm for norm in norms if isinstance(norm, SurroundNorm2d)], calibration_inputs)
    return model


def _calibrate_layers(model: nn.Module, norms: Sequence[SurroundNorm2d], inputs: Tensor) -> None:
    """Calibrate each of `norms` on the output of the calibrated layers before it, in one pass in evaluation mode."""
    with contextlib.ExitStack() as stack, torch.no_grad():
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
        for norm in norms:
            stack.enter_context(norm.register_forward_pre_hook(lambda layer, arguments: layer.calibrate(*arguments)))
        model.eval()
        model(inputs)


def _match_patterns(
    names: Sequence[str], patterns: Sequence[str], modules: Mapping[str, nn.Module], description: str
) -> list[str]:
    """Return the `names` that match a pattern. A convolution in a block also matches by the block's name."""
    matched_names = set()
    for pattern in patterns:
        matches = set()
        for name in names:
            parent_name = name.rpartition(".")[0]
            is_in_block = isinstance(modules[parent_name], Block) and _find_normalization(name, modules) is not None
            if fnmatchcase(name, pattern) or (is_in_block and fnmatchcase(parent_name, pattern)):
                matches.add(name)
        if not matches:
            raise ValueError(f"No {description} matches '{pattern}'. The model has: {', '.join(names[:5]) or 'none'}.")
        matched_names |= matches
    return [name for name in names if name in matched_names]


def _needs_block(name: str, modules: Mapping[str, nn.Module], settings: Variant, is_first: bool) -> bool:
    """Return whether the convolution `name` lacks its normalization, or raise if `settings` cannot apply to it."""
    try:
        with torch.random.fork_rng(devices=[]):  # on a dummy, since building a block may redraw the filters
            dummy_conv = nn.Conv2d(1, modules[name].out_channels, 2)  # type: ignore[arg-type]
            requested = getattr(settings.build_block(dummy_conv, is_first=is_first), "divnorm", None)
    except ValueError as error:
        raise ValueError(f"{name}: {error} Set `group_size`, or exclude it from `layers`.") from None
    existing = _find_normalization(name, modules)
    if existing is not None and _describe_layer(existing) != _describe_layer(requested):
        raise ValueError(
            f"{name} is already followed by another normalization, {existing}. Leave it out of `layers`, or "
            "start from a network without DN."
        )
    return existing is None


def _describe_layer(layer: nn.Module | None) -> tuple[str, list[torch.Size]]:
    """Return a key that distinguishes kinds of normalization, and ignores their learned values."""
    parameters = [] if layer is None else layer.parameters()
    return repr(layer), [parameter.shape for parameter in parameters]


def _find_normalization(name: str, modules: Mapping[str, nn.Module]) -> nn.Module | None:
    """Return the DN layer that follows the convolution `name` in its `Sequential`, before any other convolution."""
    parent = modules[name.rpartition(".")[0]]
    if not isinstance(parent, nn.Sequential):
        return None
    siblings = list(parent)
    for sibling in siblings[siblings.index(modules[name]) + 1 :]:
        if isinstance(sibling, NORMALIZATION_TYPES) or sibling is getattr(parent, "divnorm", None):
            return sibling
        if any(map(_is_convolution, sibling.modules())):
            break
    return None


def _normalize_attention(attention: Any) -> None:
    """Insert DN before the dropout of a timm attention module, unless it is there already."""
    if isinstance(attention.attn_drop, nn.Dropout):
        stages = nn.Sequential(AttentionDivisiveNorm(attention.num_heads), attention.attn_drop)
        attention.attn_drop = stages.to(next(attention.parameters())).train(attention.training)
        attention.fused_attn = False  # the fused kernel never exposes its weights


def _is_convolution(module: nn.Module) -> bool:
    return isinstance(module, nn.Conv2d)


def _is_attention(module: nn.Module) -> bool:
    """Return whether `module` is a timm attention module, with or without DN."""
    dropout = getattr(module, "attn_drop", None)
    is_normalized = isinstance(dropout, nn.Sequential) and isinstance(dropout[0], AttentionDivisiveNorm)
    return hasattr(module, "num_heads") and (isinstance(dropout, nn.Dropout) or is_normalized)
