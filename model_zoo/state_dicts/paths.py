"""Resolution of the `weights` option to checkpoints: files, model directories and training runs."""

import glob
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from striate.model_zoo.state_dicts.run_order import sort_run
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.progress import log_status

SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".pth.tar")
INDEX_SUFFIX = ".index.json"
# The weights that `save_pretrained`, Trainer, accelerate and timm write, in transformers' order of preference.
MODEL_OR_INDEX_NAMES = (
    "model.safetensors",
    f"model.safetensors{INDEX_SUFFIX}",
    "pytorch_model.bin",
    f"pytorch_model.bin{INDEX_SUFFIX}",
)
SHARD_PATTERN = re.compile(r"-\d+-of-\d+(?=\.\w+$)")
NUMBERED_CHECKPOINT_PATTERN = re.compile(r"(?!(pytorch_)?model(_\d\.|\.|-\d+-of-)).*\d")
TRAINING_FILE_PATTERN = re.compile(
    r"(optim(i[sz]er)?|(lr_)?scheduler|scaler|sampler|rng_state|random_states|training_args)(?![a-z])", re.IGNORECASE
)


def split_selector(path: str | Path) -> tuple[Path, str | None]:
    """Split PATH#KEY into the expanded path and the key. A path that exists as written has no key."""
    # os.path, because pathlib raises for text that is too long to be a file name.
    text = os.path.expanduser(path)  # noqa: PTH111
    file_name, separator, selector = text.rpartition("#")
    if not separator or "/" in selector or os.path.exists(text):  # noqa: PTH110
        return Path(text), None
    return Path(file_name), selector


def is_checkpoint(path: str | Path) -> bool:
    """Return whether `path`, less any #KEY, is a file or a model directory."""
    location, _ = split_selector(path)
    return os.path.isfile(location) or _is_model_directory(location)  # noqa: PTH113


def is_run_path(weights: str | Path) -> bool:
    """Return whether `weights` names a training run instead of a single checkpoint."""
    location, _ = split_selector(weights)
    if _is_model_directory(location):
        # A final model may lie beside numbered checkpoints. accelerate's model_1 is a second module, not a step.
        return any(NUMBERED_CHECKPOINT_PATTERN.match(path.name) for path in _filter_checkpoints(location.iterdir()))
    return not location.is_file()


def list_checkpoints(source: str | Path) -> list[Path]:
    """Return the checkpoints that `source` names, in the order of training. Each keeps the #KEY of `source`.

    Raises:
        StriateError: If there is none, or their names do not determine an order.
    """
    location, selector = split_selector(source)
    if not is_run_path(source):
        checkpoints = [location]
    elif location.is_dir():
        checkpoints = _filter_checkpoints(location.iterdir())
    else:
        checkpoints = _filter_checkpoints(map(Path, glob.glob(str(location), recursive=True)))  # noqa: PTH207
    if not checkpoints:
        raise StriateError(
            f"{source} names no weights. `weights` must be a file, a `save_pretrained` directory, or a directory or "
            f"pattern of {', '.join(SUFFIXES)} files."
        )
    checkpoints = sort_run(checkpoints)
    if selector is None:
        return checkpoints
    return [Path(f"{path}#{selector}") for path in checkpoints]


def list_weight_files(directory: Path) -> list[Path]:
    """Return the weights files in `directory`. A sharded file is represented by its index."""
    return [path for path in _filter_checkpoints(directory.iterdir()) if not path.is_dir()]


def report_unread_files(directory: Path, read_paths: Collection[Path]) -> None:
    """Print the names of the files of tensors in `directory` that are not among `read_paths`."""
    paths = sorted(path for path in directory.iterdir() if path.name.endswith(SUFFIXES) and path not in read_paths)
    if paths:
        log_status(f"Not loaded from {directory}: {', '.join(path.name for path in paths)}.")


def _is_model_directory(path: Path) -> bool:
    return any(os.path.isfile(path / name) for name in MODEL_OR_INDEX_NAMES)  # noqa: PTH113


def _filter_checkpoints(paths: Iterable[Path]) -> list[Path]:
    """Return the model directories, weights files and shard indices among `paths`, sorted by name."""
    checkpoints = set()
    for path in paths:
        if path.name.startswith(".") or TRAINING_FILE_PATTERN.match(path.name):
            continue
        if _is_model_directory(path):
            checkpoints.add(path)
        elif path.name.lower().removesuffix(INDEX_SUFFIX).endswith(SUFFIXES) and path.is_file():
            index_path = path.with_name(SHARD_PATTERN.sub("", path.name) + INDEX_SUFFIX)
            is_shard = SHARD_PATTERN.search(path.name) and index_path.is_file()
            checkpoints.add(index_path if is_shard else path)
    return sorted(checkpoints)
