"""Errors that the user can correct. The command line prints them without a traceback."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator

MAX_SUGGESTIONS = 4
MAX_SUGGESTIONS_PER_METHOD = 3  # by substring, and by similarity


class StriateError(ValueError):
    """Invalid input. The message names the cause and the fix."""


class ResourceUnavailableError(StriateError):
    """Data or software that is not on this machine and cannot be downloaded."""


class IncompatibleModelError(StriateError):
    """A model or layer that a benchmark cannot measure. Layer searches and runs of all benchmarks skip it."""


def make_unknown_name_error(kind: str, name: str, known_names: Iterable[str], hint: str = "") -> StriateError:
    """Return the error for an unknown `name`, with the most similar of `known_names`, ignoring case.

    Args:
        kind: What `name` should refer to, such as "model".
        name: The name that the user passed.
        known_names: The valid names.
        hint: A sentence that ends the message.
    """
    query = name.lower()
    names_by_key = {known_name.lower(): known_name for known_name in known_names}
    substring_matches = [key for key in names_by_key if query in key][:MAX_SUGGESTIONS_PER_METHOD]
    close_matches = difflib.get_close_matches(query, names_by_key, n=MAX_SUGGESTIONS_PER_METHOD, cutoff=0)
    suggested_keys = list(dict.fromkeys(substring_matches + close_matches))[:MAX_SUGGESTIONS]
    message = f"Unknown {kind} '{name}'."
    if suggested_keys:
        message += f" Nearest: {', '.join(names_by_key[key] for key in suggested_keys)}."
    return StriateError(f"{message} {hint}".strip())


def make_missing_weights_error(name: str, error: Exception) -> ResourceUnavailableError:
    """Return the error for the model `name`, whose weights failed to download with `error`."""
    return ResourceUnavailableError(
        f"Cannot get the weights of {name} ({type(error).__name__}: {error}). "
        "Loading them for the first time requires a network connection."
    )


@contextlib.contextmanager
def wrap_errors(problem: str, fix: str = "") -> Iterator[None]:
    """Convert any exception from a file parser or from user code into a `StriateError`.

    A `StriateError` or `MemoryError` propagates unchanged.

    Args:
        problem: What failed, without a final period. The original exception follows it in parentheses.
        fix: A sentence that ends the message.
    """
    try:
        yield
    except (StriateError, MemoryError):
        raise
    except Exception as error:
        raise StriateError(f"{problem} ({type(error).__name__}: {error}). {fix}".strip()) from error


@contextlib.contextmanager
def prefix_errors(label: str) -> Iterator[None]:
    """Prefix the message of a `StriateError` with the `label` of its file or session, unless `label` is empty."""
    try:
        yield
    except StriateError as error:
        if label:
            error.args = (f"In {label}: {error}",)
        raise
