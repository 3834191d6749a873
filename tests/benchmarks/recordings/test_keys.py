import numpy as np
import pytest

from striate.benchmarks.recordings.keys import AMBIGUOUS, BLANK, NOT_FOUND, KeyIndex

INDEX = KeyIndex("image", ["faces/3.png", "faces/A.png", "faces/a.png", "cars/x.png", "toys/x.png", "im0007.jpg"])


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("faces/3.png", 0),
        ("3", 0),
        ("3.0", 0),
        ("./faces/3", 0),
        ("C:\\lab\\FACES\\3.PNG", 0),
        ("faces/3.jpg", 0),
        ("A", 1),
        ("a", 2),
        ("toys/x", 4),
        ("7", 5),
        ("/data/im0007.jpg", 5),
        ("x.png", AMBIGUOUS),
        ("places/3.png", NOT_FOUND),
        ("places/3", NOT_FOUND),
        ("places/7.jpg", NOT_FOUND),
        ("blank", BLANK),
    ],
)
def test_key_matches_only_compatible_path(key, expected):
    assert INDEX.find(np.array([key])).tolist() == [expected]


def test_top_directory_of_archive_may_have_another_name():
    index = KeyIndex("image", ["export/faces/3.png"], has_root_directory=True)
    assert index.find(np.array(["/lab/faces/3.png", "/lab/places/3.png"])).tolist() == [0, NOT_FOUND]
