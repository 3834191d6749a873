"""The generated reference pages are current and complete."""

import inspect
import re
import shlex

import pytest
from markdown_it import MarkdownIt

import striate
from scripts.references import UPDATE_COMMAND, format_references
from scripts.references.markdown import escape_prose
from striate.cli import COMMANDS, build_command
from striate.cli.examples import EXAMPLES
from striate.model_zoo import layers
from tests.support.environment import REPOSITORY


def read_sections(page_name):
    """Return the text under each third-level heading of a page."""
    text = (REPOSITORY / "docs" / page_name).read_text(encoding="utf-8")
    return dict(re.findall(r"(?ms)^### (.*?)(?: \(class\))?\n(.*?)(?=^##|\Z)", text))


def test_committed_references_are_current():
    outdated = [path.name for path, text in format_references().items() if path.read_text(encoding="utf-8") != text]
    assert not outdated, f"Run `{UPDATE_COMMAND}`, and commit docs/{' and docs/'.join(outdated)}."


def test_python_reference_has_every_public_name_and_its_runtime_parameters():
    sections = read_sections("python.md")
    for module in (striate, layers):
        for name in module.__all__:
            assert name in sections, f"Run `{UPDATE_COMMAND}`."
            public_object = getattr(module, name)
            if "Args:" in public_object.__doc__:
                signature = sections[name].split("```")[1]
                actual = re.findall(r"(\w+): ", signature)
                assert actual == list(inspect.signature(public_object).parameters), f"Run `{UPDATE_COMMAND}`."


def test_every_example_parses_and_every_flag_is_in_the_command_line_reference():
    page = (REPOSITORY / "docs/cli.md").read_text(encoding="utf-8")
    documented_flags = set(re.findall(r"(?m)^- `(?:-\w, )?(--[\w-]+)", page))
    for name in COMMANDS:
        command = build_command(name)
        program, command_name, *arguments = shlex.split(EXAMPLES[name])
        assert (program, command_name) == ("striate", name)
        command.make_context(name, arguments)  # raises for an unknown option or a missing argument
        assert all(parameter.help for parameter in command.params)
        flags = {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}
        assert flags <= documented_flags, f"Run `{UPDATE_COMMAND}`."


@pytest.mark.parametrize(
    ("text", "expected"),
    [("a*b*c", "a*b*c"), ("<name>", "&lt;name&gt;"), ("`a*b<c` *d*", "<code>a*b&lt;c</code> *d*")],
)
def test_escaped_prose_renders_literally(text, expected):
    assert MarkdownIt().renderInline(escape_prose(text)) == expected
