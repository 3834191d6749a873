"""The training loop. It saves its state after each epoch, so an interrupted run resumes exactly from that epoch."""

import contextlib
import copy
import io
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Generator, Tensor, nn

from striate.model_zoo.architectures.retrofit import Retrofit
from striate.model_zoo.catalogue import resolve_checkpoint_path
from striate.model_zoo.checkpoint import (
    CheckpointMetadata,
    copy_weights_for_storage,
    load_checkpoint,
    read_checkpoint_content,
    restore_weights,
    save_checkpoint,
)
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.training.batches import resolve_precision
from striate.model_zoo.training.distillation import Distillation
from striate.model_zoo.training.distributed import Replicas, join_process_group
from striate.model_zoo.training.objectives import Classification, Objective, Slowness
from striate.model_zoo.training.recipe import Recipe, load_recipe
from striate.model_zoo.training.schedule import compute_learning_rate
from striate.model_zoo.training.script_network import ScriptNetwork
from striate.model_zoo.training.view_objectives import CrossViewDistillation, Reconstruction
from striate.model_zoo.utils.devices import fork_rng
from striate.model_zoo.utils.errors import StriateError, wrap_errors
from striate.model_zoo.utils.overwrite_guard import reserve_output
from striate.model_zoo.utils.progress import log_status, track_progress
from striate.model_zoo.utils.storage import Json, write_bytes

# An epoch's seed is offset by multiples of these, so that no two runs or processes share one.
RUN_SEED_STRIDE = 100_003
RANK_SEED_STRIDE = 1 << 24
LOSS_READ_INTERVAL = 32  # steps; reading a loss makes the host wait for the device
LOG_SUFFIX = ".jsonl"
RESUME_SUFFIX = ".resume"
# The objective of each architecture that trains on unlabelled photographs.
UNLABELLED_OBJECTIVES: dict[str, Callable[[Recipe, Path | None, Preprocessing, Replicas], Objective]] = {
    "retrofit": Distillation,
    "adapted_retrofit": CrossViewDistillation,
    "cortex_decoder": Reconstruction,
}

# The objects whose `state_dict` a resumed run needs, by their key in the resume file.
StatefulComponents = dict[str, nn.Module | torch.optim.Optimizer]
# Called on rank 0 with the 1-based epoch, the network and its metadata.
EpochCallback = Callable[[int, nn.Module, CheckpointMetadata], None]


def train(
    recipe: str | Path,
    output: str | Path | None = None,
    *,
    data: str | Path | None = None,
    device: str | None = None,
    settings: Mapping[str, object] | None = None,
    overwrite: bool = False,
) -> Path:
    """Train a model, or resume an interrupted run with the same arguments.

    Args:
        recipe: A name from `striate list recipes`, or a TOML file.
        output: The checkpoint's path. By default, runs/RECIPE.safetensors.
        data: The training images, or the photographs for movies.
        device: cpu, cuda, cuda:N or mps. By default, the fastest one available.
        settings: Overrides of the recipe's settings, such as {"epochs": 2, "model.divnorm": True}. With
            {"architecture": "file.py:function"}, the recipe trains the network that your function returns.
        overwrite: Replace an existing checkpoint and log.

    Returns:
        The checkpoint's path, which any function accepts as a model.
    """
    loaded_recipe = load_recipe(recipe, settings)
    path = Path(output or f"runs/{loaded_recipe.name}.safetensors")
    run_recipe(loaded_recipe, path, Path(data) if data else None, device, overwrite=overwrite)
    return path


def run_recipe(
    recipe: Recipe,
    output: Path,
    source: Path | None = None,
    device: str | None = None,
    after_epoch: EpochCallback | None = None,
    overwrite: bool = False,
) -> CheckpointMetadata:
    """Train `recipe` on the data in `source`, and write the checkpoint `output` and a log beside it.

    Returns:
        The checkpoint's metadata. Its metrics are measured on the weights as they are stored.
    """
    if output.is_dir() or (output.exists() and not overwrite):
        raise StriateError(f"{output} already exists. Choose another `output`, or pass `overwrite=True`.")
    if output.suffix in (LOG_SUFFIX, RESUME_SUFFIX):
        raise StriateError(
            f"`output` must not end in {output.suffix}, which is reserved for the run's other files; got {output}. "
            "End the name in .safetensors."
        )
    with join_process_group(device) as replicas:
        return _run_replica(recipe, output, source, replicas, after_epoch, overwrite)


def _run_replica(
    recipe: Recipe,
    output: Path,
    source: Path | None,
    replicas: Replicas,
    after_epoch: EpochCallback | None,
    overwrite: bool,
) -> CheckpointMetadata:
    """Run this process's part of `run_recipe`."""
    objective = _create_objective(recipe, source, replicas)
    metadata = _build_metadata(recipe, objective)
    script = ScriptNetwork(metadata) if metadata.script_name else None
    module = script.module if script else _build_initial_network(recipe, metadata)
    if recipe.start_from:
        _load_initial_weights(recipe.start_from, module, metadata)
    if script:
        script.move_to_device(replicas.device)
    else:
        module.to(replicas.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    objective.prepare(module.eval())
    optimizer = _create_optimizer(recipe, module)
    components: StatefulComponents = {"module": module, "optimizer": optimizer, "task": objective}

    resume_path = output.with_suffix(RESUME_SUFFIX)
    state: Json = {"recipe": asdict(recipe), "source": str(source and source.resolve()), "log": []}
    if script:
        state["code_hashes"] = sorted(map(str, script.code_hashes.values()))
    if resume_path.exists():
        state = _load_resume_state(resume_path, state, components)
    log_path = output.with_suffix(LOG_SUFFIX)
    # A run that was moved to another machine has no record of writing its log, but its state reproduces that log.
    log_matches_state = log_path.is_file() and _encode_log(state["log"]).startswith(log_path.read_bytes())
    log_file = reserve_output(log_path, "training log", overwrite=overwrite or log_matches_state)

    trained_module = module.chain_trained_modules() if isinstance(module, Retrofit) else module
    parallel_module = replicas.wrap_module(trained_module)
    for epoch in range(len(state["log"]) + 1, recipe.epochs + 1):
        selection_metrics = [objective.get_selection_metric(epoch_metrics) for epoch_metrics in state["log"]]
        with wrap_errors(f"{metadata.script_name} failed in training") if script else contextlib.nullcontext():
            loss = _run_epoch(recipe, selection_metrics, objective, parallel_module.train(), optimizer, replicas)
        replicas.broadcast_buffers(module)
        metrics = {"epoch": epoch, "loss": loss, **objective.validate(module.eval())}
        selection_metric = objective.get_selection_metric(metrics)
        if all(selection_metric >= previous for previous in selection_metrics):
            state["best"] = copy_weights_for_storage(module)
            state["best_epoch"] = epoch
        state["log"].append(metrics)
        if replicas.rank == 0:
            summary = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
            log_status(f"{recipe.name}: {summary}")
            if after_epoch:
                after_epoch(epoch, module, metadata)
            _save_resume_state(resume_path, state, components)
            log_file.write_bytes(_encode_log(state["log"]))

    restore_weights(module, state["best"])
    metadata.metrics = {
        "epoch": state["best_epoch"],
        **objective.compute_final_metrics(module.eval()),
        "precision": resolve_precision(recipe, replicas.device),
    }
    if replicas.rank == 0:
        save_checkpoint(output, module, metadata)
        resume_path.unlink()
        if script:
            script.record_checkpoint(output)
    return metadata


def _create_objective(recipe: Recipe, source: Path | None, replicas: Replicas) -> Objective:
    """Return the objective that `recipe.data` implies, with its data loaded."""
    preprocessing = Preprocessing(recipe.size, tuple(recipe.mean), tuple(recipe.std))
    if recipe.uses_movies:
        return Slowness(recipe, source, preprocessing, replicas)
    if recipe.batch_size % replicas.world_size:
        raise StriateError(
            f"`batch_size` must be a multiple of the {replicas.world_size} processes; got {recipe.batch_size}."
        )
    objective_class = UNLABELLED_OBJECTIVES.get(recipe.architecture, Classification)
    return objective_class(recipe, source, preprocessing, replicas)


def _build_metadata(recipe: Recipe, objective: Objective) -> CheckpointMetadata:
    """Return the checkpoint's metadata, without its metrics."""
    arguments = copy.deepcopy(recipe.model) | objective.get_architecture_arguments()
    return CheckpointMetadata(
        recipe.architecture,
        arguments,
        objective.preprocessing,
        recipe.seed,
        objective.classes,
        images_seen=objective.images_seen,
        labels_seen=objective.labels_seen,
        recipe=asdict(recipe),
    )


def _load_initial_weights(start_from: str, module: nn.Module, metadata: CheckpointMetadata) -> None:
    """Load the zoo model or checkpoint `start_from` into `module`, and add its training data to `metadata`."""
    path = resolve_checkpoint_path(start_from)
    weights, pretrained_metadata = read_checkpoint_content(path)
    if pretrained_metadata.base:  # the checkpoint lacks the weights that a retrofit takes from its base
        pretrained_module, _ = load_checkpoint(path)
        weights = pretrained_module.state_dict()
    with wrap_errors(f"The weights of {start_from} do not fit this recipe's network"):
        unexpected_keys = module.load_state_dict(weights, strict=False).unexpected_keys
        if unexpected_keys:
            raise KeyError(", ".join(unexpected_keys))
    metadata.images_seen = sorted({*metadata.images_seen, *pretrained_metadata.images_seen})
    metadata.labels_seen = sorted({*metadata.labels_seen, *pretrained_metadata.labels_seen})


def _build_initial_network(recipe: Recipe, metadata: CheckpointMetadata) -> nn.Module:
    """Return one of striate's networks before training. Raise if it cannot take the recipe's images."""
    module = metadata.build_initial_module(validate_base=True)
    image_shape = (len(recipe.mean), recipe.size, recipe.size)
    message = f"{recipe.architecture} cannot take this recipe's images of shape {image_shape}"
    with wrap_errors(message, "Check `size` and `mean`."), torch.no_grad():
        module.eval()(torch.zeros(2, *image_shape))
    return module


def _create_optimizer(recipe: Recipe, module: nn.Module) -> torch.optim.Optimizer:
    """Return the recipe's optimizer for the trainable parameters of `module`."""
    parameters: list[Any] = [parameter for parameter in module.parameters() if parameter.requires_grad]
    if isinstance(module, Retrofit):
        # A pretrained network's tensors differ in scale, so each one's learning rate is proportional to its RMS.
        parameters = [
            {"params": parameter, "scale": parameter.detach().square().mean().sqrt().item()} for parameter in parameters
        ]
    if recipe.optimizer == "adam":
        return torch.optim.AdamW(parameters, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True)
    return torch.optim.SGD(
        parameters,
        recipe.learning_rate,
        recipe.momentum,
        weight_decay=recipe.weight_decay,
        nesterov=recipe.nesterov,
        fused=True,
    )


def _encode_log(epoch_metrics: list[Json]) -> bytes:
    return "".join(json.dumps(metrics) + "\n" for metrics in epoch_metrics).encode()


def _save_resume_state(path: Path, state: Json, components: StatefulComponents) -> None:
    component_states = {name: component.state_dict() for name, component in components.items()}
    buffer = io.BytesIO()  # on a full disk, torch's file writer would hide the cause of the error
    torch.save(state | component_states, buffer)
    write_bytes(path, buffer.getbuffer())


def _load_resume_state(path: Path, initial_state: Json, components: StatefulComponents) -> Json:
    """Restore `components` from `path`, and return the run's state, whose settings must match `initial_state`."""
    with wrap_errors(f"Cannot resume from {path}", "Remove it to start again."):
        state = torch.load(path, map_location="cpu", weights_only=True)
        is_same_recipe = Recipe(**state["recipe"]).key == Recipe(**initial_state["recipe"]).key
        if not is_same_recipe or state["source"] != initial_state["source"]:
            raise StriateError(f"{path} is from a run with other settings. Repeat those, or remove it to start again.")
        if state.get("code_hashes") != initial_state.get("code_hashes"):
            raise StriateError(
                f"The architecture's code has changed since {path} was saved. Restore the code, or remove that file "
                "to start again."
            )
        for name, component in components.items():
            component.load_state_dict(state.pop(name))
    log_status(f"Resuming after epoch {len(state['log'])}")
    return state


def _run_epoch(
    recipe: Recipe,
    selection_metrics: list[float],
    objective: Objective,
    module: nn.Module,
    optimizer: torch.optim.Optimizer,
    replicas: Replicas,
) -> float:
    """Train for one epoch, and return the mean loss. `selection_metrics` has a value for each completed epoch."""
    epoch = len(selection_metrics) + 1
    seed = recipe.seed * RUN_SEED_STRIDE + epoch
    step_count = objective.steps_per_epoch
    filters = [parameter for parameter in module.parameters() if parameter.dim() > 1]
    step_losses: list[float] = []
    unread_losses: list[Tensor] = []
    with fork_rng(seed + replicas.rank * RANK_SEED_STRIDE):  # for dropout
        losses = objective.iter_losses(module, Generator().manual_seed(seed))
        steps = track_progress(range(step_count), f"Epoch {epoch}/{recipe.epochs}")
        for step, loss in zip(steps, losses, strict=True):
            learning_rate = compute_learning_rate(recipe, selection_metrics, step / step_count)
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * group.get("scale", 1)
            optimizer.zero_grad()
            loss.backward()
            if recipe.l1:
                _add_l1_gradient(filters, recipe.l1)
            optimizer.step()
            unread_losses.append(loss.detach())
            if len(unread_losses) == LOSS_READ_INTERVAL or step == step_count - 1:
                step_losses += _read_losses(unread_losses, replicas, recipe, epoch, len(step_losses) + 1)
                unread_losses.clear()
    return math.fsum(step_losses) / step_count


def _read_losses(losses: list[Tensor], replicas: Replicas, recipe: Recipe, epoch: int, first_step: int) -> list[float]:
    """Return the mean over the processes of each scalar in `losses`. Raise `StriateError` if one is not finite."""
    mean_losses = (replicas.reduce_sum(torch.stack(losses)) / replicas.world_size).tolist()
    for step, loss in enumerate(mean_losses, first_step):
        if not math.isfinite(loss):
            raise StriateError(
                f"The loss diverged in epoch {epoch}, step {step}. "
                f"Lower `learning_rate`, which is {recipe.learning_rate:g}."
            )
    return mean_losses


def _add_l1_gradient(weights: list[nn.Parameter], coefficient: float) -> None:
    for weight in weights:
        if weight.grad is not None:
            weight.grad.add_(weight.detach().sign(), alpha=coefficient)
