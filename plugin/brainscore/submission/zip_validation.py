"""The rules of brain-score.org for an uploaded zip, as of August 2026."""

import re
import zipfile
from pathlib import Path

from striate.brainscore.environment import find_brainscore_directory, list_registered_names
from striate.model_zoo.utils.errors import StriateError, wrap_errors

MAX_ZIP_BYTES = 50 << 20
MAX_UNPACKED_BYTES = 2 << 30  # striate's limit for checking an untrusted zip


def list_name_problems(name: str) -> list[str]:
    """Return a message for each of the site's rules that the model identifier `name` violates."""
    plugin_names = {path.name for path in (find_brainscore_directory() / "models").iterdir()}
    problems = []
    if "-" in name:
        problems.append(f"The name {name} may not contain a hyphen.")
    if "resnet50_tutorial" in name:
        problems.append(f"The name {name} may not contain 'resnet50_tutorial'.")
    if name in plugin_names or name in list_registered_names("model"):
        problems.append(f"The name {name} is taken by one of Brain-Score's models.")
    return problems


def validate_zip(path: Path) -> tuple[str, str]:
    """Apply the site's rules to a zip, without running its code.

    Returns:
        The plugin's directory within the zip, and the model's identifier.

    Raises:
        StriateError: With every rule that the zip violates.
    """
    with wrap_errors(f"Cannot read {path} as a zip"), zipfile.ZipFile(path) as archive:
        member_names = archive.namelist()
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise StriateError(f"{path} unpacks to more than the limit of 2 GiB. Remove the weights from it.")
        plugin_directories = [name for name in member_names if re.fullmatch(r"[^/]+/models/[^/]+/", name)]
        init_names = [f"{directory}__init__.py" for directory in plugin_directories]
        init_sources = [archive.read(name).decode() for name in init_names if name in member_names]

    problems = []
    if path.stat().st_size > MAX_ZIP_BYTES:
        problems.append("It is over 50 MiB. Host the weights elsewhere.")
    problems += _list_layout_problems(member_names, plugin_directories)

    init_source = "\n".join(init_sources)
    uncommented_source = re.sub(r"#.*", "", init_source)
    identifiers = set(re.findall(r"model_registry\['(.+?)'\]", uncommented_source))
    # Brain-Score's pull-request checks read the same lines again, comments included, with a greedy match.
    greedy_identifiers = set(re.findall(r"model_registry\[.(.*).\]", init_source))
    if init_sources and (len(identifiers) != 1 or greedy_identifiers != identifiers):
        problems.append("__init__.py needs one line model_registry['NAME'] = …, in single quotes and with no other ].")

    directory_names = {directory.split("/")[2] for directory in plugin_directories}
    for name in sorted(identifiers | directory_names):
        problems += list_name_problems(name)
    if problems:
        raise StriateError("\n- ".join(["brain-score.org would reject this zip:", *problems]))
    return plugin_directories[0], identifiers.pop()


def _list_layout_problems(member_names: list[str], plugin_directories: list[str]) -> list[str]:
    """Return a message for each rule on the zip's paths that is violated."""
    root = member_names[0] if member_names else ""
    has_member_outside_root = any(not name.startswith(root) or ".." in name.split("/") for name in member_names)
    required_names = {directory + name for directory in plugin_directories for name in ("__init__.py", "test.py")}
    problems = []
    if not root.endswith("/") or has_member_outside_root:
        problems.append("It must hold one root directory, listed first, with nothing beside it (such as __MACOSX).")
    if len(plugin_directories) != 1 or f"{root}models/" not in member_names:
        problems.append("It must hold ROOT/models/NAME/ for one model, with an entry for each of those directories.")
    if not required_names.issubset(member_names):
        problems.append("The model's directory needs __init__.py and test.py.")
    if any(" " in name for name in member_names):
        problems.append("A path in it contains a space.")
    if any(name.lower().endswith(("metadata.yml", "metadata.yaml")) for name in member_names):
        problems.append("It may not contain metadata.yml or metadata.yaml.")
    return problems
