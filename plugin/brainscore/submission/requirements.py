"""The distributions that a model's plugin needs, and their versions."""

import importlib.metadata
import sys
from collections.abc import Mapping
from pathlib import Path

from striate.brainscore.submission.probe import get_installed_version
from striate.brainscore.submission.vendoring import list_referenced_names
from striate.model_zoo.model import Model

# These are not pinned: pip would replace the builds that Brain-Score runs on. The probe detects any that matters.
BASE_REQUIREMENTS = {
    "numpy": "numpy",
    "pillow": "pillow>=10",
    "safetensors": "safetensors",
    "torch": "torch>=2.6",
    "torchvision": "torchvision>=0.21",
}


def find_versions(model: Model) -> dict[str, str]:
    """Return the installed version of each distribution that the plugin of `model` imports, sorted by name."""
    distributions = set(BASE_REQUIREMENTS)
    packages = {type(submodule).__module__.partition(".")[0] for submodule in model.module.modules()}
    distributions |= packages & {"timm", "transformers"}
    if model.script:
        distributions |= _find_imported_distributions(model.script.code_paths)
    return {name: str(get_installed_version(name)) for name in sorted(distributions)}


def list_requirements(versions: Mapping[str, str]) -> list[str]:
    """Return the lines of requirements.txt. All but `BASE_REQUIREMENTS` are pinned to their `versions`."""
    return [BASE_REQUIREMENTS.get(name, f"{name}=={version}") for name, version in versions.items()]


def _find_imported_distributions(source_paths: list[Path]) -> set[str]:
    """Return the installed third-party distributions that the Python files in `source_paths` import."""
    packages: set[str] = set()
    excluded_packages = {"striate", *sys.stdlib_module_names}
    for path in source_paths:
        excluded_packages.update((path.stem, path.parent.name))
        packages.update(name.partition(".")[0] for name in list_referenced_names(path.read_bytes()))
    distributions = importlib.metadata.packages_distributions()
    return {distributions[package][0].lower() for package in packages - excluded_packages if package in distributions}
