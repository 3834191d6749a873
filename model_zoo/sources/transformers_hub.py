"""hf:OWNER/NAME, hf:OWNER/NAME@REVISION and hf:DIRECTORY: vision models of the transformers library."""

import importlib.util
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typing_extensions import override

from striate.model_zoo.sources.base import ModelSource
from striate.model_zoo.sources.hub_references import REPOSITORY_REFERENCES, find_citation_keys
from striate.model_zoo.sources.origins import fingerprint_origins, record_hub_commit
from striate.model_zoo.state_dicts.paths import report_unread_files
from striate.model_zoo.utils.errors import (
    ResourceUnavailableError,
    StriateError,
    make_missing_weights_error,
    wrap_errors,
)
from striate.model_zoo.utils.storage import Json
from striate.model_zoo.utils.transformers_logging import silence_transformers

if TYPE_CHECKING:
    from torch import nn

    from striate.model_zoo.model import Model

PROCESSOR_FILE_NAMES = ("preprocessor_config.json", "processor_config.json")
TOKENIZER_FILE_NAMES = ("tokenizer_config.json", "tokenizer.json", "vocab.json")
IMAGENET_CLASS_COUNT = 1000


@dataclass(frozen=True)
class SavedModel:
    """A local directory that `save_pretrained` wrote.

    Attributes:
        directory: Its path. A relative one stays relative, because it names another model in another directory.
        commit: Its commit on the hub, or None for the user's own directory.
        fingerprints: The fingerprints of the origins that resolve the model's name to `directory`.
    """

    directory: Path
    commit: str | None
    fingerprints: dict[str, str | None]


class TransformersSource(ModelSource):
    """Models that transformers builds from a hub repository or a local directory."""

    name = "hf"
    form = "hf:OWNER/NAME"

    @override
    def load(self, name: str) -> "Model":
        saved_model = self._locate_model(name, with_weights=True)
        return self._build_model(name, [saved_model], pretrained=True)

    @override
    def load_architecture(self, name: str) -> "Model":
        saved_model = self._locate_model(name, with_weights=False)
        return self._build_model(name, [saved_model], pretrained=False)

    @override
    def load_directory(self, name: str, directory: Path) -> "Model | None":
        """Load the configuration and weights in `directory`. A processor or tokenizer that it lacks is `name`'s."""
        if not (directory / "config.json").is_file():
            return None
        base = self._locate_model(name, with_weights=False)
        base_type = _read_model_type(base.directory)
        saved_type = _read_model_type(directory)
        if saved_type != base_type:
            raise StriateError(
                f"`weights` must be of the same architecture as {name}, {base_type}; {directory} holds a {saved_type}. "
                f"Name it as hf:{directory}."
            )
        return self._build_model(name, [SavedModel(directory, None, {}), base], pretrained=True)

    def _build_model(self, name: str, saved_models: Sequence[SavedModel], pretrained: bool) -> "Model":
        """Build the first of `saved_models`. The others supply a processor or tokenizer that it lacks."""
        from striate.model_zoo.architectures.hub_networks import METADATA_FILE_PATTERNS, HubProcessor, build_hub_network
        from striate.model_zoo.model import Model

        directories = [saved.directory for saved in saved_models]
        directory = directories[0]
        settings_paths: list[Path] = []
        for root, pattern in itertools.product(directories, METADATA_FILE_PATTERNS):
            settings_paths += sorted(root.glob(pattern))
        weights_paths = _list_loaded_files(directory) if pretrained else []
        # Hash before loading, so that a concurrently replaced file is not recorded as the one that was loaded.
        fingerprints = fingerprint_origins([*directories, *settings_paths, *weights_paths])
        for saved in saved_models:
            fingerprints |= saved.fingerprints

        # Absolute, because `rebuild` may be called in another working directory.
        model_directory = directory.absolute()
        tokenizer_directory = _find_directory(directories, TOKENIZER_FILE_NAMES).absolute()
        check_unused = partial(_check_unused_keys, directory)

        def build_network(pretrained: bool) -> "nn.Module":
            problem = f"Cannot build {name} from transformers' own code"
            with wrap_errors(problem, "striate runs no remote code."), silence_transformers():
                return build_hub_network(model_directory, pretrained, tokenizer_directory, check_unused)

        module = build_network(pretrained)
        fix = f"Save one there, or name the model that was fine-tuned, as in hf:OWNER/NAME+{directory}."
        with wrap_errors(f"{name} has no image processor that transformers knows", fix), silence_transformers():
            processor = HubProcessor.from_directory(_find_directory(directories, PROCESSOR_FILE_NAMES))
        settings_hashes = [fingerprints[str(path)] for path in settings_paths if path.suffix == ".json"]
        return Model(
            module,
            processor,
            name=name,
            classes=_read_class_names(module.config),
            definition=[self.name, settings_hashes],
            revision=saved_models[0].commit,
            files=fingerprints,
            rebuild=lambda _: build_network(pretrained=False),
        )

    def _locate_model(self, name: str, with_weights: bool) -> SavedModel:
        """Return the local directory that `name` refers to, downloading it if it is a hub repository."""
        from striate.model_zoo.architectures.hub_networks import download_snapshot

        if importlib.util.find_spec("transformers") is None:
            raise ResourceUnavailableError(f"{name} needs the package transformers. Run: pip install transformers")
        path = Path(self.strip_prefix(name)).expanduser()
        if path.is_dir():
            if not (path / "config.json").is_file():
                raise StriateError(
                    f"{path} has no config.json. Save the model there with save_pretrained. For a Trainer's output "
                    "directory, name the model that was fine-tuned, and pass the directory as `weights`."
                )
            return SavedModel(path, None, {})
        repository, _, revision = self.strip_prefix(name).partition("@")
        try:
            with silence_transformers():
                directory = download_snapshot(repository, revision or None, with_weights)
        except Exception as error:  # the hub's client raises several unrelated types
            raise make_missing_weights_error(name, error) from error
        # A directory that is created at `path` would shadow the repository.
        fingerprints = fingerprint_origins([path]) | record_hub_commit(repository, revision, directory.name)
        return SavedModel(directory, directory.name, fingerprints)

    @override
    def get_citations(self, name: str) -> list[str]:
        repository = self.strip_prefix(name).partition("@")[0]
        return [*find_citation_keys(repository, REPOSITORY_REFERENCES), "wolf2020"]

    @override
    def get_export_settings(self, name: str, model: "Model") -> Json:
        from striate.model_zoo.architectures.hub_networks import METADATA_FILE_PATTERNS

        settings_paths: dict[str, str] = {}
        for path in map(Path, model.files or ()):
            if any(map(path.match, METADATA_FILE_PATTERNS)) and path.is_file():
                settings_paths.setdefault(path.name, str(path))
        return {
            "kind": self.name,
            "name": self.strip_prefix(name).partition("@")[0] if model.revision else None,
            "revision": model.revision,
            "lacks_pooler": getattr(model.module, "pooler", True) is None,
            "own_weights": model.revision is None,
            "files": list(settings_paths.values()),
        }


def _find_directory(directories: Sequence[Path], file_names: Sequence[str]) -> Path:
    """Return the first of `directories` that has any of `file_names`, or else the last."""
    for directory in directories:
        if any((directory / file_name).is_file() for file_name in file_names):
            return directory
    return directories[-1]


def _read_model_type(directory: Path) -> str:
    with wrap_errors(f"Cannot read {directory / 'config.json'}", "Save the model again with save_pretrained."):
        return str(json.loads((directory / "config.json").read_bytes()).get("model_type"))


def _list_loaded_files(directory: Path) -> list[Path]:
    """Return the weights files that transformers reads in `directory`, and report any others."""
    from striate.model_zoo.architectures.hub_networks import list_hub_weights

    if (directory / "adapter_config.json").is_file():
        raise StriateError(
            f"{directory} holds a PEFT adapter, which striate does not apply. "
            "Save the result of merge_and_unload() in a separate directory."
        )
    with wrap_errors(f"Cannot read the shard index in {directory}", "Save the model again with save_pretrained."):
        loaded_paths = list_hub_weights(directory)
    report_unread_files(directory, loaded_paths)
    return loaded_paths


def _check_unused_keys(directory: Path, module: "nn.Module", keys: Sequence[str], head_keys: set[str]) -> None:
    """Report the saved tensors that `module` does not load, and raise if any could affect its output."""
    from striate.model_zoo.architectures.heads import has_head
    from striate.model_zoo.state_dicts.loader import HEAD, TRAINING_STATE, UnusedTensor, check_unused, report_unused
    from striate.model_zoo.state_dicts.tensor_roles import is_head, is_training_state

    is_backbone = not has_head(module) or getattr(module, "base_model", None) is module
    unused_tensors = []
    for key in keys:
        name = key.removeprefix(f"{module.base_model_prefix}.")
        reason = None
        if is_training_state(name) or name.endswith("num_batches_tracked"):
            reason = TRAINING_STATE
        elif key in head_keys or name.startswith("pooler.") or (is_backbone and is_head(name)):
            reason = HEAD
        group = key.removesuffix(name) + name.partition(".")[0]
        unused_tensors.append(UnusedTensor(key, group, reason))
    check_unused(directory, unused_tensors)
    report_unused(directory, unused_tensors)


def is_imagenet_order(names: Sequence[str]) -> bool:
    """Return whether `names` are the English names of ImageNet's 1,000 classes, in their usual order."""
    return len(names) == IMAGENET_CLASS_COUNT and names[0].startswith("tench") and names[-1].startswith("toilet")


def _read_class_names(config: Any) -> list[str] | None:
    """Return the name of each output, or None if they are unnamed or ImageNet's classes in their usual order."""
    names_by_index = getattr(config, "id2label", None) or {}
    names = [name for _, name in sorted(names_by_index.items())]
    if not names or names[0] == "LABEL_0" or is_imagenet_order(names):
        return None
    return names
