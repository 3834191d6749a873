"""Recipes: TOML files that each specify a training run."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, get_origin

from striate.model_zoo.utils.checkpoint_header import RETROFIT_ARCHITECTURES, is_script_architecture
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error, wrap_errors
from striate.model_zoo.utils.hashing import hash_json

RECIPE_DIRECTORY = Path(__file__).parent.parent / "recipes"
# Stored runs were keyed without these settings, and keep their keys.
OMITTED_FROM_KEY_WHEN_UNSET = ("warm_up", "nesterov")
UNLABELLED_ARCHITECTURES = (*RETROFIT_ARCHITECTURES, "cortex_decoder")
CHOICES = {
    "data": (
        "cifar10",
        "cifar100",
        "imagenet",
        "tiny-imagenet",
        "mnist",
        "folder",
        "unlabelled",
        "mixed-movies",
        "mnist-movies",
        "photo-movies",
    ),
    "optimizer": ("sgd", "adam"),
    "schedule": ("constant", "cosine", "step", "plateau"),
    "precision": ("float32", "bfloat16", "auto"),
}
POSITIVE_SETTINGS = (
    "size",
    "epochs",
    "batch_size",
    "learning_rate",
    "steps_per_epoch",
    "validation_fraction",
    "drop_after",
)


@dataclass(frozen=True)
class Recipe:
    """The settings of a training run. The field names are the keys of the TOML file."""

    name: str
    architecture: str  # a key of `ARCHITECTURES`, or file.py:function
    data: str  # selects the objective: classification, slowness for movies, or distillation for "unlabelled"
    description: str = ""
    model: dict[str, Any] = field(default_factory=dict)  # the architecture's arguments
    start_from: str = ""  # a zoo name or checkpoint whose weights replace the random ones
    seed: int = 0
    size: int = 28
    mean: list[float] = field(default_factory=lambda: [0.0])
    std: list[float] = field(default_factory=lambda: [1.0])
    epochs: int = 1
    batch_size: int = 128  # images, or movies
    optimizer: str = "sgd"
    learning_rate: float = 0.01
    schedule: str = "constant"
    drop_after: int = 30  # epochs between tenfold drops of the learning rate; for "plateau", epochs without improvement
    warm_up: float = 0.0  # epochs over which the learning rate rises from 0
    precision: str = "float32"  # "auto" is bfloat16 on a device that supports it, and float32 elsewhere
    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0
    l1: float = 0.0
    # Still images only.
    validation_fraction: float = 0.1
    flip: bool = False
    crop: bool = False  # random crops of the full-size files
    steps_per_epoch: int = 10_000  # for movies and unlabelled images
    # Movies only.
    alpha: float = 1.0  # the weight of decorrelation relative to slowness
    layer: str = ""  # the submodule whose output the loss applies to; by default, the entire network
    border: int = 0  # positions to exclude at each edge of a feature map, since padding is constant and trivially slow

    def __post_init__(self) -> None:
        """Validate the settings."""
        self._check_types()
        self._check_values()
        self._check_combinations()

    def _check_types(self) -> None:
        """Raise unless each setting has its declared type, and each number is non-negative."""
        for setting in fields(self):
            value = getattr(self, setting.name)
            declared_type: Any = get_origin(setting.type) or setting.type
            allowed_types = (int, float) if declared_type is float else (declared_type,)
            if type(value) not in allowed_types:
                raise StriateError(
                    f"The recipe's {setting.name} must be of type {declared_type.__name__}; got {value!r}."
                )
            if declared_type in (int, float) and not value >= 0:
                raise StriateError(f"The recipe's {setting.name} must be non-negative; got {value}.")

    def _check_values(self) -> None:
        """Raise unless each setting is within its range or among its choices."""
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise make_unknown_name_error(name, getattr(self, name), choices)
        for name in POSITIVE_SETTINGS:
            if not getattr(self, name):
                raise StriateError(f"The recipe's {name} must be positive; got {getattr(self, name)}.")
        if self.validation_fraction >= 1:
            raise StriateError(f"The recipe's validation_fraction must be below 1; got {self.validation_fraction}.")

    def _check_combinations(self) -> None:
        """Raise if two settings are incompatible."""
        if len(self.mean) != len(self.std) or len(self.mean) not in (1, 3):
            raise StriateError(
                f"The recipe's mean and std must both have 1 value or both have 3; got {self.mean} and {self.std}."
            )
        if self.nesterov and not (self.optimizer == "sgd" and self.momentum):
            raise StriateError(
                "`nesterov` requires optimizer='sgd' and a positive `momentum`; "
                f"got optimizer={self.optimizer!r}, momentum={self.momentum}."
            )
        if self.uses_script and self.model:
            raise StriateError(
                f"{self.architecture} is called without arguments; got the `model` settings {self.model}. "
                "Write a function for each variant."
            )
        if (self.architecture in UNLABELLED_ARCHITECTURES) != self.uses_distillation:
            raise StriateError(
                f"data='unlabelled' must be used with, and only with, {', '.join(UNLABELLED_ARCHITECTURES)}; "
                f"got architecture={self.architecture!r}, data={self.data!r}."
            )

    @property
    def key(self) -> str:
        """A hash that identifies the experiment. The precision that "auto" resolves to is recorded separately."""
        settings = asdict(self)
        if self.precision == "auto":
            settings["precision"] = "bfloat16"
        for name in OMITTED_FROM_KEY_WHEN_UNSET:
            if not settings[name]:
                del settings[name]
        return hash_json(settings)[:12]

    @property
    def uses_script(self) -> bool:
        """Whether a function of the user's builds the network."""
        return is_script_architecture(self.architecture)

    @property
    def uses_distillation(self) -> bool:
        """Whether the recipe trains a retrofit or its decoder on unlabelled images."""
        return self.data == "unlabelled"

    @property
    def uses_movies(self) -> bool:
        """Whether the recipe trains slow features on movies."""
        return self.data.endswith("-movies")


def list_recipe_names() -> list[str]:
    """Return the names of the built-in recipes, sorted."""
    return sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.toml"))


def load_recipe(name_or_path: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Load a built-in recipe or a TOML file. The key `model.x` in `overrides` sets the architecture's argument x."""
    settings = _read_settings(name_or_path)
    overrides = overrides or {}
    architecture = str(overrides.get("architecture"))
    if is_script_architecture(architecture) and architecture != settings.get("architecture"):
        script_path, _, function_name = architecture.rpartition(":")
        settings = _omit_architecture_settings(settings) | {"name": f"{Path(script_path).stem}_{function_name}"}
    for key, value in overrides.items():
        if key.startswith("model."):
            settings.setdefault("model", {})[key.removeprefix("model.")] = value
        else:
            settings[key] = value
    recipe_fields = {setting.name: setting for setting in fields(Recipe)}
    for key in settings:
        if key not in recipe_fields:
            raise make_unknown_name_error("recipe setting", key, recipe_fields)
    for key, setting in recipe_fields.items():
        is_required = setting.default is MISSING and setting.default_factory is MISSING
        if is_required and key not in settings:
            raise StriateError(f"The recipe {name_or_path} has no '{key}', which is required. Add it.")
    return Recipe(**settings)


def _omit_architecture_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` without those that describe the recipe's own network, which a user's function replaces."""
    return {key: value for key, value in settings.items() if key not in ("model", "description")}


def _read_settings(name_or_path: str | Path) -> dict[str, Any]:
    """Read a recipe's settings, merged over those of the built-in recipe that its key `extends` names."""
    recipe_names = list_recipe_names()
    path = RECIPE_DIRECTORY / f"{name_or_path}.toml" if name_or_path in recipe_names else Path(name_or_path)
    if not path.is_file() or path.suffix == ".py":
        if is_script_architecture(str(name_or_path)):
            raise StriateError(
                f"`recipe` must be a recipe's name or a TOML file; got the architecture {name_or_path}. "
                f"Choose a recipe, and set its architecture: striate train RECIPE --set architecture={name_or_path}"
            )
        raise make_unknown_name_error("recipe", str(name_or_path), recipe_names, "A path to a TOML file works too.")
    with wrap_errors(f"Cannot read the recipe {path}"):
        settings: dict[str, Any] = {"name": path.stem, **tomllib.loads(path.read_text(encoding="utf-8-sig"))}
        parent_name = settings.pop("extends", None)
        if parent_name is None:
            return settings
        if parent_name not in recipe_names:
            raise make_unknown_name_error("recipe to extend", parent_name, recipe_names)
        parent_settings = _read_settings(parent_name)
        if is_script_architecture(str(settings.get("architecture"))):
            parent_settings = _omit_architecture_settings(parent_settings)
        model_arguments = parent_settings.get("model", {}) | settings.get("model", {})
        return parent_settings | settings | {"model": model_arguments}


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """Parse KEY=VALUE strings from the command line. A value is parsed as TOML if possible, and is otherwise text."""
    overrides = {}
    for assignment in assignments:
        key, separator, text = assignment.partition("=")
        if not separator:
            raise StriateError(f"Expected key=value; got '{assignment}'.")
        try:
            overrides[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key.strip()] = text
    return overrides
