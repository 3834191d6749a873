"""The user's list of a model's classes."""

import pytest

import striate
from striate.benchmarks.activations.class_names import read_class_names

SYNSETS = ["n01440764", "n01443537"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["background", "n01440764 tench", "n01443537 goldfish"], ["background", *SYNSETS]),
        (["0: background class", *SYNSETS], ["0: background class", *SYNSETS]),
        ([*SYNSETS, "unused", "unused"], [*SYNSETS, "unused", "unused"]),
        (["index,synset", "0,n01440764", "", "1,n01443537"], SYNSETS),
        (["# my outputs", "[", '"n01440764",', '"n01443537"', "]"], SYNSETS),
    ],
)
def test_synset_list_has_one_name_per_output(lines, expected):
    assert read_class_names(lines) == expected


def test_duplicate_class_raises_error_that_names_it():
    with pytest.raises(striate.StriateError, match="'cat' 2 times"):
        read_class_names(["Cat", "dog", "cat"])
