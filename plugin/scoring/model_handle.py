"""`ModelHandle`: a model that is loaded on demand, so that reading cached results imports no torch."""

import copy
import math
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from striate.benchmarks.activations.model_identity import ModelIdentity, hash_environment
from striate.benchmarks.activations.response_source import ResponseSource, TorchResponseSource
from striate.model_zoo.sources import ModelLike, find_source, resolve_model
from striate.model_zoo.sources.base import CITATION_NEEDED, ModelSource
from striate.model_zoo.sources.origins import fingerprint_origins
from striate.model_zoo.sources.overrides import OverriddenSource, parse_overrides
from striate.model_zoo.utils.errors import ResourceUnavailableError, StriateError
from striate.model_zoo.utils.hashing import hash_json
from striate.model_zoo.utils.storage import Json, get_cache_path, read_cache_entry, write_json
from striate.model_zoo.utils.versions import hash_defining_package
from striate.store.migrations import compute_readout_revision

if TYPE_CHECKING:
    from striate.benchmarks.activations.model_runner import ModelRunner
    from striate.model_zoo.model import Preprocess

HUB_CACHE_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "TORCH_HOME")


class BlackBoxSource(ModelSource):
    """A source whose models fix their layer map and field of view, and expose neither weights nor code."""

    runs_code = True

    def load_response_source(self, name: str) -> ResponseSource:
        """Load the black box with this `name`."""
        raise NotImplementedError


class ModelHandle:
    """A model with the user's options, for the duration of one call. Its identity is computed only once.

    Only `identify`, the `get_` methods and the `load_` methods can load the model. No property does.

    Args:
        model: A MODEL name, a module or a `Model`.
        preprocess: Overrides the model's preprocessing.
        untrained: The seed of an untrained control's random weights, or None for the model itself.
        field_of_view: Overrides the model's field of view, in degrees.
        device: Where to run it. By default, the best device available.
        allow_loading: If False, whatever would load the model raises `ResourceUnavailableError`.

    Attributes:
        source: The `ModelSource` of a model that was given by name, and otherwise None.
        layer_map_owner: The handle whose layer map this one uses, or None if it has a separate one.
        seed_group: The seeds of its condition, whose mean selects its layers. Empty if it selects them alone.
        is_black_box: Whether the model comes from a `BlackBoxSource`.
    """

    def __init__(
        self,
        model: ModelLike,
        *,
        preprocess: "Preprocess | None" = None,
        untrained: int | None = None,
        field_of_view: float | None = None,
        device: str | None = None,
        allow_loading: bool = True,
    ) -> None:
        """Validate the options and find the model's source, without loading it."""
        if field_of_view is not None and not 0 < field_of_view < math.inf:
            raise StriateError(
                f"`field_of_view` must be positive and finite; got {field_of_view}. Pass the input's width in degrees."
            )
        self.model = os.fspath(model) if isinstance(model, os.PathLike) else model
        self.preprocess = preprocess
        self.untrained = untrained
        self.field_of_view = field_of_view
        self.device = device
        self.allow_loading = allow_loading
        self.source = find_source(self.model) if isinstance(self.model, str) else None
        self.layer_map_owner: ModelHandle | None = None
        self.seed_group: Sequence[ModelHandle] = ()
        self.is_black_box = isinstance(getattr(self.source, "original", self.source), BlackBoxSource)
        self._used_memo_path: Path | None = None
        self._runner: ModelRunner | None = None
        self._identity: ModelIdentity | None = None
        self._black_box: ResponseSource | None = None

        has_options = any(option is not None for option in (preprocess, untrained, field_of_view))
        if self.is_black_box and (has_options or isinstance(self.source, OverriddenSource)):
            raise StriateError(
                f"{model} is a black box, so its weights, preprocessing and field of view cannot be overridden. "
                "Omit those options."
            )

    @property
    def source_name(self) -> str | None:
        """The MODEL name, or None if the model was passed as an object."""
        return self.model if isinstance(self.model, str) else None

    @property
    def name(self) -> str:
        """The model's display name."""
        # For an object, `resolve_model` only wraps the module.
        base_name = self.model if isinstance(self.model, str) else resolve_model(self.model).name
        if self.untrained is None:
            return base_name
        return f"{base_name} (untrained, seed {self.untrained})"

    @property
    def is_resized_or_pooled(self) -> bool:
        """Whether the name overrides the input size or the pooling, which the weights' hash does not cover."""
        _, overrides = parse_overrides(self.source_name or "")
        return bool(overrides.size or overrides.pool)

    @property
    def is_loaded(self) -> bool:
        """Whether the model's runner is in memory."""
        return self._runner is not None

    @property
    def citations(self) -> list[str]:
        """The model's BibTeX keys."""
        return self.source.get_citations(str(self.model)) if self.source else [CITATION_NEEDED]

    @cached_property
    def trained_handle(self) -> "ModelHandle":
        """A handle of the model that this is the untrained control of."""
        return self._create_variant(untrained=None)

    def make_untrained_control(self, seed: int = 0) -> "ModelHandle":
        """Return a handle of the same architecture with random weights drawn from `seed`."""
        return self._create_variant(untrained=seed)

    def renew_identity(self) -> "ModelHandle":
        """Return a handle for a later call, by which time a module in memory may have been trained further."""
        if self.source_name is not None:
            return self
        return self._create_variant(untrained=self.untrained)

    def with_field_of_view(self, field_of_view: float | None) -> "ModelHandle":
        """Return a handle at another `field_of_view` that shares this one's identity and runner."""
        variant = copy.copy(self)
        vars(variant).pop("trained_handle", None)
        variant.field_of_view = field_of_view
        return variant

    def with_seed_group(self, seed_group: "Sequence[ModelHandle]") -> "ModelHandle":
        """Return a handle whose layers `seed_group` selects, and that shares this one's identity and runner."""
        variant = copy.copy(self)
        variant.seed_group = seed_group
        return variant

    def _create_variant(self, untrained: int | None) -> "ModelHandle":
        return ModelHandle(
            self.model,
            preprocess=self.preprocess,
            untrained=untrained,
            field_of_view=self.field_of_view,
            device=self.device,
            allow_loading=self.allow_loading,
        )

    def load_runner(self) -> "ModelRunner":
        """Load the model on the first call, and return its runner."""
        if self._runner is None:
            self._check_loading_allowed()
            self._runner = self._create_runner()
        return self._runner

    def load_black_box(self) -> ResponseSource:
        """Load the black box on the first call, and return it."""
        assert isinstance(self.source, BlackBoxSource)
        if self._black_box is None:
            self._check_loading_allowed()
            self._black_box = self.source.load_response_source(str(self.model))
        return self._black_box

    def load_response_source(self, degrees: float) -> ResponseSource:
        """Return what a benchmark records from, at a field of view of `degrees`."""
        if self.is_black_box:
            return self.load_black_box()
        return TorchResponseSource(self.load_runner(), degrees)

    def unload(self) -> None:
        """Release the runner. A later `load_runner` loads the model again."""
        self._runner = None

    def _check_loading_allowed(self) -> None:
        if not self.allow_loading:
            raise ResourceUnavailableError(f"{self.name} must be loaded, but its handle has `allow_loading=False`.")

    def _create_runner(self) -> "ModelRunner":
        """Load the model, apply the options, and check it against its memoized identity."""
        from striate.benchmarks.activations.model_runner import ModelRunner

        if self.is_black_box:
            raise StriateError(f"{self.name} is a black box: it exposes only regions, and not its layers or weights.")
        model = resolve_model(self.model)
        if self.preprocess is not None:
            model = replace(model, preprocess=self.preprocess)
        if self.untrained is not None:
            model = model.untrained(self.untrained)
        runner = ModelRunner(model, self.device)
        if self._used_memo_path is not None and runner.identity.key != self.identify().key:
            self._used_memo_path.unlink(missing_ok=True)
            raise StriateError(f"{self.name} changed while it was being scored. Run the command again.")
        return runner

    def identify(self) -> ModelIdentity:
        """Return the model's hashes. The first call loads the model, unless they are memoized on disk."""
        if self._identity is None:
            self._identity = self._compute_identity()
        return self._identity

    def get_fixed_field_of_view(self) -> float | None:
        """Return the field of view in degrees that the user or else the model specifies, or None."""
        degrees = self.field_of_view or self.identify().own_field_of_view
        return float(degrees) if degrees else None

    def get_readout_revision(self, layer: str | None, details: Json) -> str | None:
        """Return `migrations.compute_readout_revision` for a result of this model with `layer` and `details`."""
        load_runner = None if self.is_black_box else self.load_runner
        return compute_readout_revision(layer, details, self.identify(), load_runner)

    def _compute_identity(self) -> ModelIdentity:
        """Compute the model's hashes. Those of a named model are memoized with the fingerprints of its files."""
        if self.is_black_box:
            return ModelIdentity(key=hash_json(self.model), unhashable_reasons=["a black box"])
        if self.source_name is None or self.preprocess is not None:
            return self.load_runner().identity

        memo_path = self._get_memo_path(self.source_name)
        memoized_identity = None if self.is_loaded else _read_memo(memo_path)
        if memoized_identity:
            self._used_memo_path = memo_path
            return memoized_identity

        runner = self.load_runner()
        identity = runner.identity
        if runner.model.files is not None and identity.code_hash is None:
            fingerprints = {**runner.model.files, **identity.library_hashes}
            write_json(memo_path, {"files": fingerprints, "identity": asdict(identity)})
        return identity

    def _get_memo_path(self, name: str) -> Path:
        """Return the memo's path: a hash of `name`, and of everything that affects which model it refers to."""
        # os.path, because pathlib raises for a name that is not a valid path.
        real_path = os.path.realpath(os.path.expanduser(name))  # noqa: PTH111
        may_contain_relative_path = re.search(r"[+/]", name)
        memo_key = hash_json(
            real_path if os.path.isfile(real_path) else None,  # noqa: PTH113
            str(Path.cwd()) if may_contain_relative_path else None,
            name,
            [os.environ.get(variable) for variable in HUB_CACHE_VARIABLES],
            self.untrained,
            hash_defining_package(self.source),
            hash_environment(),
        )
        return get_cache_path("models", f"{memo_key}.json")


def _read_memo(path: Path) -> ModelIdentity | None:
    """Return the memoized identity, or None if it is absent or any of the model's files has changed."""
    memo = read_cache_entry(path) or {}
    try:
        is_current = memo["files"] == fingerprint_origins(memo["files"])
        return ModelIdentity(**memo["identity"]) if is_current else None
    except (KeyError, TypeError):
        return None
