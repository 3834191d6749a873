"""The hashes and metadata that identify a model without loading it."""

import os
from dataclasses import dataclass, field
from functools import cached_property

from striate.model_zoo.utils.hashing import hash_json
from striate.model_zoo.utils.storage import Json
from striate.model_zoo.utils.versions import get_package_versions, hash_package

# It enters the id of a result whose layer format 2 read along the wrong axes: see `format_2_readout`.
READOUT_REVISION = "tracked positions"


@dataclass(frozen=True, kw_only=True)
class ModelIdentity:
    """Hardware-independent hashes and metadata that identify a model.

    A black box has only `key` and `unhashable_reasons`.

    Attributes:
        key: The hash under which the model's results and layer maps are stored.
        unhashable_reasons: Why an equal `key` may not imply an equal model.
        weights_hash: The hash of the weights.
        structure_hash: The hash of the layers' names, types and shapes.
        code_hash: The hash of the user's code and objects. None if a library builds the network.
        prompts_hash: The hash of a zero-shot classifier's lower-cased tokens. Only its logits depend on it.
        library_hashes: The hash of each source file that defines a layer's class.
        preprocessing: The settings of the preprocessing.
        input_size: The input's width in pixels.
        revision: The revision of the model's repository on the model hub.
        pool: The pooling mode, if any.
        repooled_layers: The layers that format 2 pooled differently, or rejected.
        has_repooled_candidates: Whether the layer maps and nested selections of format 2 are invalid.
        own_field_of_view: The field of view that the model declares, in degrees.
        output_count: The number of values in the network's output.
        first_filter_width: The width of the first layer's filters. None for a model without filters.
        labels_seen: The labels in the training data. None if those data are unknown.
        training_seed: The seed of the training run.
        built_in_regions: For a region, the layer that was designed to model it.
        tuned_on: For a topic of benchmarks, a description of how the design was tuned on it.
        fitted_data_hashes: The `Benchmark.data_hashes` of the recordings that an encoding model was fitted to.
    """

    key: str
    unhashable_reasons: list[str] = field(default_factory=list)
    weights_hash: str | None = None
    structure_hash: str | None = None
    code_hash: str | None = None
    prompts_hash: str | None = None
    library_hashes: dict[str, str | None] = field(default_factory=dict)
    preprocessing: Json | None = None
    input_size: int | None = None
    revision: str | None = None
    pool: str | None = None
    repooled_layers: list[str] = field(default_factory=list)
    has_repooled_candidates: bool = False
    own_field_of_view: float | None = None
    output_count: int | None = None
    first_filter_width: int | None = None
    labels_seen: list[str] | None = None
    training_seed: int | None = None
    built_in_regions: dict[str, str] = field(default_factory=dict)
    tuned_on: dict[str, str] = field(default_factory=dict)
    fitted_data_hashes: list[str] = field(default_factory=list)

    @cached_property
    def reuse_key(self) -> str:
        """The cache key: it also covers the libraries and striate's code, and is random for an unhashable model."""
        if self.unhashable_reasons:
            return os.urandom(32).hex()
        return hash_json(self.key, sorted(map(str, self.library_hashes.values())), hash_environment())


def hash_environment() -> str:
    """Hash the installed package versions and the source of striate's models and benchmarks."""
    return hash_json(get_package_versions(), hash_package("striate.model_zoo"), hash_package("striate.benchmarks"))
