"""Translation of the Python keywords in a message into the flags of the running command."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache

from striate.model_zoo.utils.progress import STATUS_FORMATTER

# Messages write an option as `keyword` or `keyword=value`.
KEYWORD_PATTERN = re.compile(r"`([a-z][a-z0-9_]*)(?:=([^`]*))?`")


def replace_keywords(message: str, flags: Mapping[str, str]) -> str:
    """Return `message` with each keyword in `flags` spelled as on the command line.

    For example, `image_order=natural` becomes --image-order natural, and `overwrite=True` becomes --overwrite.
    """

    def format_flag(match: re.Match[str]) -> str:
        keyword, value = match.groups()
        if keyword not in flags:
            return match[0]
        if value in (None, "True"):
            return flags[keyword]
        return f"{flags[keyword]} {value}"

    return KEYWORD_PATTERN.sub(format_flag, message)


@contextlib.contextmanager
def use_flags(list_flags: Callable[[], Mapping[str, str]]) -> Iterator[None]:
    """Make `format_message` and `log_status` replace keywords within this context.

    Args:
        list_flags: Returns the flag of each keyword. It is called at most once, when a message contains a keyword.
    """
    get_flags = cache(list_flags)

    def translate_message(message: str) -> str:
        return replace_keywords(message, get_flags()) if KEYWORD_PATTERN.search(message) else message

    token = STATUS_FORMATTER.set(translate_message)
    try:
        yield
    finally:
        STATUS_FORMATTER.reset(token)


def format_message(message: str) -> str:
    """Return an error or a note with the flags of the running command instead of its keywords."""
    return STATUS_FORMATTER.get()(message)
