"""The command-line reference, from the same entries as `striate COMMAND --help`."""

import inspect
from collections.abc import Iterable, Mapping

from scripts.references.markdown import escape_prose, format_link, format_list_item
from striate.benchmarks.presentation.tables import format_markdown_table
from striate.cli import COMMANDS, build_command
from striate.cli.examples import EXAMPLES
from striate.cli.grouped_help import HelpEntry
from striate.cli.options import MODEL_HELP

INTRODUCTION = f"""\
# Command-line reference

`striate COMMAND --help` prints a command's section of this page, and `striate --version` prints the version. Each
command calls a function of the [Python API](python.md).

A [MODEL](models.md) is {MODEL_HELP[0].lower()}{MODEL_HELP[1:]}"""
FAMILY_OPTIONS_HEADING = "Options of recordings and benchmarks"
FAMILY_OPTIONS_INTRODUCTION = f"""\
## {FAMILY_OPTIONS_HEADING}

Several commands share these options. Each command's section names those that it accepts."""

Topics = Mapping[str, list[HelpEntry]]


def format_command_line_reference() -> str:
    """Return the page: an index, a section for each command, and the options that the families declare."""
    _, family_topics = _split_entries("score")  # it accepts the options of every family
    paragraphs = [INTRODUCTION, _format_index(), "## Commands"]
    for name in COMMANDS:
        paragraphs += _format_command(name, family_topics)
    paragraphs.append(FAMILY_OPTIONS_INTRODUCTION)
    for topic, entries in family_topics.items():
        paragraphs += [f"### {topic}", _format_entries(entries)]
    return "\n\n".join(paragraphs)


def _format_index() -> str:
    rows = []
    for name, function in COMMANDS.items():
        first_sentence = str(function.__doc__).partition(".\n")[0].partition(". ")[0].removesuffix(".")
        rows.append([format_link(f"`{name}`", f"striate {name}"), first_sentence])
    return format_markdown_table(["Command", "Purpose"], rows)


def _format_command(name: str, family_topics: Topics) -> list[str]:
    """Return the paragraphs of one command. A topic of `family_topics` that it accepts in full is only linked."""
    usage = " ".join(["striate", name, *build_command(name).collect_usage_pieces(None)])
    paragraphs = [
        f"### striate {name}",
        escape_prose(str(inspect.getdoc(COMMANDS[name]))),
        f"```text\nUsage:   {usage}\nExample: {EXAMPLES[name]}\n```",
    ]
    entries, accepted_topics = _split_entries(name)
    accepted_entries = [entry for topic_entries in accepted_topics.values() for entry in topic_entries]
    links = []
    for topic, topic_entries in family_topics.items():
        if set(topic_entries) <= set(accepted_entries):
            links.append(format_link(topic, topic))
            accepted_entries = [entry for entry in accepted_entries if entry not in topic_entries]
    if entries or accepted_entries:
        paragraphs.append(_format_entries(entries + accepted_entries))
    if len(links) == len(family_topics):
        link = format_link(FAMILY_OPTIONS_HEADING.lower(), FAMILY_OPTIONS_HEADING)
        paragraphs.append(f"It also accepts all {link}.")
    elif links:
        paragraphs.append(f"It also accepts the options under {', '.join(links)}.")
    return paragraphs


def _split_entries(name: str) -> tuple[list[HelpEntry], Topics]:
    """Return the entries that the command `name` declares itself, and those of the families by topic."""
    declared_keywords = inspect.signature(COMMANDS[name]).parameters
    declared_entries = []
    family_topics: dict[str, list[HelpEntry]] = {}
    for topic, entries in build_command(name).group_entries().items():
        for entry in entries:
            if entry.keyword in declared_keywords:
                declared_entries.append(entry)
            else:
                family_topics.setdefault(topic, []).append(entry)
    return declared_entries, family_topics


def _format_entries(entries: Iterable[HelpEntry]) -> str:
    return "\n".join(format_list_item(entry.syntax, entry.description) for entry in entries)
