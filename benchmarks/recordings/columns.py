"""Operations on labelled data, which is a dict of equally long one-dimensional arrays."""

import re
import unicodedata
from typing import TypeAlias

import numpy as np
import pandas as pd

Columns: TypeAlias = dict[str, np.ndarray]

BLANK_KEYS = ("", "blank", "none", "null", "nan", "<na>", "gray", "grey", "-1")  # for a trial without an image
NUMBER_PATTERN = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?")
WHOLE_FLOAT_PATTERN = re.compile(r"-?\d+\.0")


def format_key(key: object) -> str:
    """Return `key` as trimmed text, in which 3.0 and 3 are equal."""
    text = (key.decode() if isinstance(key, bytes) else str(key)).strip()
    return text.removesuffix(".0") if WHOLE_FLOAT_PATTERN.fullmatch(text) else text


def factorize_keys(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return the distinct `values` as text, in order of first appearance, and each value's index among them."""
    codes, distinct_values = pd.factorize(np.asarray(values), use_na_sentinel=False)
    return codes, [format_key(value) for value in distinct_values]


def factorize_columns(*columns: np.ndarray) -> np.ndarray:
    """Number the distinct combinations of values in `columns` from 0, in order of first appearance."""
    codes = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        column_codes, distinct_values = pd.factorize(column, use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct_values) + column_codes)[0]
    return codes


def count_distinct(*columns: np.ndarray) -> int:
    """Return the number of distinct rows of `columns`."""
    return int(factorize_columns(*columns).max(initial=-1)) + 1


def is_constant_within(values: np.ndarray, groups: np.ndarray) -> bool:
    """Return whether `values` has a single value within each level of `groups`."""
    return count_distinct(groups, values) == count_distinct(groups)


def count_occurrences(codes: np.ndarray) -> np.ndarray:
    """Return, for each entry, the number of earlier entries with the same code."""
    return pd.Series(codes).groupby(codes).cumcount().to_numpy()


def unify_spelling(labels: np.ndarray) -> np.ndarray:
    """Return `labels` as text, in which `Cat`, `cat` and `cat.` are one label, spelled as it first appears."""
    codes, texts = factorize_keys(labels)
    first_spellings: dict[str, str] = {}
    unified = []
    for text in texts:
        canonical = unicodedata.normalize("NFKC", text).casefold().strip(" .")
        unified.append(first_spellings.setdefault(canonical, text))
    return np.array(unified, dtype=str)[codes]


def concatenate_keys(*columns: np.ndarray) -> np.ndarray:
    """Return one composite key for each row, with a slash between the columns' values."""
    return np.array(["/".join(map(format_key, values)) for values in zip(*columns, strict=True)], dtype=str)


def holds_numbers(values: np.ndarray) -> bool:
    """Return whether every value is a number or blank, even if it is stored as text."""
    if values.dtype.kind in "buif":
        return True
    texts = map(format_key, pd.unique(values))
    return all(NUMBER_PATTERN.fullmatch(text) or text.lower() in BLANK_KEYS for text in texts)


def counts_up(values: np.ndarray, starts: tuple[int, ...] = (0, 1)) -> bool:
    """Return whether `values` are consecutive integers that begin at one of `starts`."""
    for start in starts:
        if all(format_key(value) == str(expected) for expected, value in enumerate(values, start)):
            return True
    return False


def format_sample(values: np.ndarray | list[str], max_count: int = 3) -> str:
    """List the first `max_count` values for a message."""
    suffix = ", …" if len(values) > max_count else ""
    return ", ".join(map(format_key, values[:max_count])) + suffix
