"""Run the tutorials and the gallery, and rewrite their outputs and pictures: `python -m scripts.tutorials [PAGE...]`.

A page's code blocks run in order. A block whose first line is `# NAME.py` or `# NAME.toml` is saved under that name,
and one below `<!-- not run: WHY -->` is skipped. A `text` block directly after a code block holds its stdout. A picture
`images/NAME.png` is a copy of the NAME.png that the page's code wrote.

All pages take about 20 minutes on one core, and need Brain-Score. See `scripts.tutorial_inputs` for their data.
"""

import contextlib
import io
import re
import shlex
import sys
import tempfile
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from unittest import mock

import typer
from PIL import Image

from scripts import tutorial_inputs
from striate import cli
from striate.model_zoo.utils.progress import log_status
from striate.model_zoo.utils.storage import write_bytes

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
PICTURE_DIRECTORY = DOCS_DIRECTORY / "images"
# The gallery reads the checkpoints and the encoding model that the two tutorials before it write.
PAGES = {
    "index": DOCS_DIRECTORY / "index.md",
    "hub-model": DOCS_DIRECTORY / "tutorials/hub-model.md",
    "own-network": DOCS_DIRECTORY / "tutorials/own-network.md",
    "own-recordings": DOCS_DIRECTORY / "tutorials/own-recordings.md",
    "gallery": DOCS_DIRECTORY / "gallery.md",
}
EXAMPLE_PATTERN = re.compile(
    r"(?P<skip_comment><!-- not run: [^\n]* -->\n)?```(?P<language>sh|python|toml)\n(?P<code>.*?)```\n"
    r"(?:\n```text\n(?P<output>.*?)```\n)?",
    re.DOTALL,
)
PICTURE_PATTERN = re.compile(r"!\[[^\]]*\]\((?:\.\./)?images/([\w-]+\.png)\)")
TABLE_ROW_PATTERN = re.compile(r"^\||\S  +\S")
MAX_LINE_LENGTH = 110
MAX_PICTURE_WIDTH = 1400  # pixels
PALETTE_SIZE = 256


@dataclass(frozen=True)
class Example:
    """A code block of a page.

    Attributes:
        language: sh, python or toml.
        code: The content of the block.
        output: The stdout that the page shows for it, or None if it shows none.
        output_span: The start and end index of `output` in the page's text.
    """

    language: str
    code: str
    output: str | None
    output_span: tuple[int, int]

    @property
    def commands(self) -> list[list[str]]:
        """The arguments of each shell command, starting with the program."""
        if self.language != "sh":
            return []
        return [shlex.split(line) for line in self.code.replace("\\\n", " ").splitlines()]


def parse_examples(text: str) -> list[Example]:
    """Return the code blocks to run in the Markdown `text`."""
    return [
        Example(match["language"], match["code"], match["output"], match.span("output"))
        for match in EXAMPLE_PATTERN.finditer(text)
        if not match["skip_comment"]
    ]


def run_example(example: Example) -> str:
    """Run `example` in this process and in the working directory, and return its stdout."""
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        if file_name_match := re.match(r"# (\w+\.(?:py|toml))\n", example.code):
            Path(file_name_match[1]).write_text(example.code, encoding="utf-8")
        elif example.language == "python":
            exec(example.code, {})
        else:
            for arguments in example.commands:
                _run_command(arguments)
    return stdout.getvalue()


def _run_command(arguments: Sequence[str]) -> None:
    if arguments[0] != "striate":
        raise ValueError(
            f"Only striate commands are run; got {arguments[0]}. Mark the block with <!-- not run: WHY -->."
        )
    log_status(f"$ {shlex.join(arguments)}")
    with mock.patch.object(sys, "argv", list(arguments)):
        try:
            cli.main()
        except SystemExit as exit_request:
            if exit_request.code:
                raise RuntimeError(f"{shlex.join(arguments)} failed: {exit_request.code}") from None


def format_output(stdout: str) -> str:
    """Return `stdout` without trailing whitespace, and with long lines wrapped, except for the rows of tables."""
    lines = []
    for line in stdout.strip("\n").splitlines():
        if not line or TABLE_ROW_PATTERN.search(line):
            lines.append(line.rstrip())
        else:
            lines += textwrap.wrap(line, MAX_LINE_LENGTH, break_on_hyphens=False, break_long_words=False)
    return "\n".join(lines) + "\n"


def replace_outputs(text: str) -> str:
    """Run the examples in the Markdown `text`, and return it with their current outputs."""
    segments = []
    copied_length = 0
    for example in parse_examples(text):
        stdout = run_example(example)
        if example.output is not None:
            start, end = example.output_span
            segments += [text[copied_length:start], format_output(stdout)]
            copied_length = end
    return "".join([*segments, text[copied_length:]])


def compress_picture(source_path: Path, output_path: Path) -> None:
    """Save the figure at `source_path` as a palette PNG that is at most `MAX_PICTURE_WIDTH` wide."""
    with Image.open(source_path) as source:
        picture = source.convert("RGB")
    picture.thumbnail((MAX_PICTURE_WIDTH, picture.height), Image.Resampling.LANCZOS)
    # Unlike median cut, this method keeps the colours of thin lines, which cover few pixels.
    palette_picture = picture.quantize(PALETTE_SIZE, Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE)
    palette_picture.save(output_path, optimize=True)


def update_pages(
    names: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(PAGES)}. By default, all.")] = None,
    working_directory: Annotated[
        Path | None, typer.Option("--directory", help="Keep the pages' files here, to rerun the gallery alone.")
    ] = None,
) -> None:
    """Run the pages `names`, and rewrite their outputs and pictures. Use a separate STRIATE_CACHE."""
    if unknown_names := set(names or ()) - set(PAGES):
        raise typer.BadParameter(f"A page must be one of {', '.join(PAGES)}; got {min(unknown_names)}.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        working_directory = working_directory or Path(temporary_directory)
        working_directory.mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(working_directory):
            for name in names or PAGES:
                tutorial_inputs.create_inputs(name)
                text = replace_outputs(PAGES[name].read_text(encoding="utf-8"))
                write_bytes(PAGES[name], text.encode())
                for picture_name in PICTURE_PATTERN.findall(text):
                    compress_picture(Path(picture_name), PICTURE_DIRECTORY / picture_name)


if __name__ == "__main__":
    typer.run(update_pages)
