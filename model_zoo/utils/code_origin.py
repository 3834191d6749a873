"""Classification of Python modules as user code or library code."""

import sys
from pathlib import Path

# These are identified by name. Results are reused only under the same versions of them: see `get_package_versions`.
KNOWN_PACKAGES = {"striate", "torch", "torchvision", "timm", "numpy", "scipy", "PIL", *sys.stdlib_module_names}


def is_installed_file(path: str) -> bool:
    """Return whether `path` lies in a directory of installed packages."""
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)


def is_user_module(module_name: str | None) -> bool:
    """Return whether `module_name` belongs neither to the standard library nor to an installed package."""
    package = (module_name or "__main__").partition(".")[0]
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    if package in sys.stdlib_module_names and path and not path.startswith((sys.base_prefix, sys.prefix)):
        return True  # the user's file shadows a standard module
    if package in KNOWN_PACKAGES:
        return False
    return package == "__main__" or not is_installed_file(path)
