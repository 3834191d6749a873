"""The generated reference pages of the manual."""

from pathlib import Path

from scripts.references.command_line import format_command_line_reference
from scripts.references.python_api import format_python_reference
from striate.model_zoo.utils.storage import write_bytes

REPOSITORY = Path(__file__).parents[2]
UPDATE_COMMAND = "python -m scripts references"


def format_references() -> dict[Path, str]:
    """Return the text of each reference page, by its path."""
    comment = f"<!-- `{UPDATE_COMMAND}` writes this page from the source. Do not edit it. -->"
    texts = {"cli.md": format_command_line_reference(), "python.md": format_python_reference(REPOSITORY / ".package")}
    return {REPOSITORY / "docs" / name: f"{text}\n\n{comment}\n" for name, text in texts.items()}


def update_references() -> None:
    """Write docs/cli.md from the commands' help, and docs/python.md from the docstrings."""
    for path, text in format_references().items():
        write_bytes(path, text.encode())
