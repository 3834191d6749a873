"""Lookup of images and units by the keys with which a table may refer to them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from striate.benchmarks.recordings import column_aliases as aliases
from striate.benchmarks.recordings.columns import BLANK_KEYS, factorize_keys
from striate.model_zoo.utils.images import is_image

# What a lookup returns in place of an index.
BLANK = -1  # a trial without an image
NOT_FOUND = -2
AMBIGUOUS = -3


class ParsedKey(NamedTuple):
    """A key split as a file path. A unit's key has only a `stem`."""

    directories: tuple[str, ...]
    stem: str
    suffix: str

    def list_spellings(self, skipped_count: int = 0) -> list[tuple[object, ...]]:
        """List the forms under which the key matches, strictest first, without `skipped_count` leading directories."""
        path = "/".join((*self.directories[skipped_count:], self.stem))
        return [
            ("exact", path, self.suffix),
            ("any suffix", path),
            ("any case", path.casefold(), self.suffix.casefold()),
            ("any case and suffix", path.casefold()),
        ]


@dataclass(frozen=True)
class KeyIndex:
    r"""The images or units that rows are joined to.

    A key matches an image if either path ends with the other, ignoring letter case and file suffix where necessary. So
    `3`, `faces/3` and `C:\lab\faces\3.PNG` match `faces/3.png`, and `places/3.png` does not.

    Attributes:
        kind: "image" or "unit".
        names: One for each entry.
        has_names: False for the entries of a bare array, which only an index can identify.
        has_root_directory: All names begin with an archive's top directory, which a key may call differently.
    """

    kind: str
    names: Sequence[str]
    has_names: bool = True
    has_root_directory: bool = False

    def __len__(self) -> int:
        """Return the number of images or units."""
        return len(self.names)

    @property
    def role(self) -> str:
        """The role of a column of such keys."""
        return "stimulus" if self.kind == "image" else "unit"

    @property
    def key_titles(self) -> tuple[str, ...]:
        """The column titles that conventionally hold keys of this kind."""
        return aliases.STIMULUS if self.kind == "image" else aliases.UNIT

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Return the index of the entry that each of `keys` names, or `BLANK`, `NOT_FOUND` or `AMBIGUOUS`."""
        codes, texts = factorize_keys(keys)
        return np.array([self._find_key(text) for text in texts], dtype=int)[codes]

    def find_by_number(self, keys: np.ndarray, order: np.ndarray, first_number: int) -> np.ndarray:
        """Return the entries for `keys` that count the indices in `order` from `first_number`."""
        codes, texts = factorize_keys(keys)
        indices = []
        for text in texts:
            if text.isdecimal() and 0 <= int(text) - first_number < len(order):
                indices.append(order[int(text) - first_number])
            else:
                indices.append(BLANK if text.lower() in BLANK_KEYS else NOT_FOUND)
        return np.array(indices, dtype=int)[codes]

    def are_equivalent(self, first_key: str, second_key: str) -> bool:
        """Return whether two keys that match one entry could be spellings of the same path."""
        first = self._parse_key(first_key.casefold())
        second = self._parse_key(second_key.casefold())
        if first.suffix and second.suffix and first.suffix != second.suffix:
            return False
        directory_pairs = zip(reversed(first.directories), reversed(second.directories), strict=False)
        return all(first_name == second_name for first_name, second_name in directory_pairs)

    def _parse_key(self, text: str) -> ParsedKey:
        if self.kind != "image":
            return ParsedKey((), text, "")
        *directories, file_name = text.replace("\\", "/").split("/")
        stem, _, suffix = file_name.rpartition(".") if is_image(file_name) else (file_name, "", "")
        return ParsedKey(tuple(name for name in directories if name not in ("", ".", "..")), stem, suffix)

    @cached_property
    def _indices_by_name(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)} if self.has_names else {}

    @cached_property
    def _indices_by_spelling(self) -> dict[tuple[object, ...], int]:
        indices: dict[tuple[object, ...], int] = {}
        for name, index in self._indices_by_name.items():
            for spelling in self._iter_name_spellings(self._parse_key(name)):
                indices[spelling] = AMBIGUOUS if indices.get(spelling, index) != index else index
        return indices

    def _iter_name_spellings(self, name: ParsedKey) -> Iterator[tuple[object, ...]]:
        for skipped_count in range(len(name.directories) + 1):
            extent = "whole" if skipped_count <= self.has_root_directory else "tail"
            for spelling in name.list_spellings(skipped_count):
                yield extent, *spelling
        numbers = re.findall(r"\d+", name.stem)
        if len(numbers) == 1:  # 7 names `image0007.png`
            yield "number", int(numbers[0])

    def _iter_key_spellings(self, key: ParsedKey) -> Iterator[tuple[object, ...]]:
        for spelling in key.list_spellings():
            yield "whole", *spelling
            yield "tail", *spelling
        # A key may have more leading directories than a name, but never different ones.
        for skipped_count in range(1, len(key.directories) + 1):
            for spelling in key.list_spellings(skipped_count):
                yield "whole", *spelling
        if key.stem.isdecimal() and not key.directories:
            yield "number", int(key.stem)

    def _find_key(self, text: str) -> int:
        if text in self._indices_by_name:
            return self._indices_by_name[text]
        for spelling in self._iter_key_spellings(self._parse_key(text)):
            if spelling in self._indices_by_spelling:
                return self._indices_by_spelling[spelling]
        return BLANK if text.lower() in BLANK_KEYS else NOT_FOUND
