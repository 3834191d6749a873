"""Rendering of a plugin's files, and writing them to a zip or a directory."""

import json
import re
import shutil
import tempfile
import zipfile
from pathlib import Path, PurePosixPath

import jinja2

from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.storage import Json

PluginFiles = dict[str, bytes]  # the content of each file, by its relative path

TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"


def render_template(name: str, **variables: object) -> bytes:
    """Return a template's text. Validate what goes into code: all other user text belongs in the JSON settings."""
    text = (TEMPLATE_DIRECTORY / f"{name}.txt").read_text(encoding="utf-8")
    template = jinja2.Template(text, trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    return template.render(variables).encode()


def encode_settings(settings: Json) -> bytes:
    """Return the content of one of a plugin's JSON files, with each list of numbers on one line."""
    text = json.dumps({"format_version": 1, **settings}, indent=1)
    text = re.sub(r"\[\n[-+.\deE,\s]+\]", lambda match: json.dumps(json.loads(match[0])), text)
    return text.encode() + b"\n"


def write_zip(files: PluginFiles, identifier: str, path: Path) -> None:
    """Write a model's submission. The site finds a plugin by the zip's directory entries, with the root first."""
    members = {PurePosixPath(identifier, "models", identifier, name): content for name, content in files.items()}
    directories = {directory for member_path in members for directory in member_path.parents[:-1]}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for directory in sorted(directories):
            archive.mkdir(str(directory))
        for member_path, content in sorted(members.items()):
            archive.writestr(str(member_path), content)


def write_directory(files: PluginFiles, directory: Path) -> None:
    """Create `directory` with `files` atomically."""
    require_new_directory(directory)
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=directory.parent) as temporary_directory:
        staging_directory = Path(temporary_directory, "plugin")
        for name, content in files.items():
            path = staging_directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        shutil.move(staging_directory, directory)


def require_new_directory(directory: Path) -> None:
    """Raise `StriateError` if `directory` exists."""
    if directory.exists():
        raise StriateError(f"{directory} exists already. Remove it, or pass another directory to `as_plugin`.")
