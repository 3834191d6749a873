"""Error consistency on a user's own trials, against scikit-learn on synthetic answers."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import striate
from tests.support.models import create_colour_reader
from tests.support.synthetic_data import make_tinted_images, save_images

# Three subjects and a model name the tint of 60 images. The last 20 have a wrong tint, which subjects often report.
COLOURS = np.array(["red", "green", "blue"])
TRUTHS = np.arange(60) % 3
TINTS = np.where(np.arange(60) < 40, TRUTHS, (TRUTHS + 1) % 3)
ANSWERS = np.where(np.random.default_rng(0).random((3, 60)) < 0.7, TINTS, TRUTHS)
TABLE = pd.DataFrame(
    {
        "subject": np.repeat(["s1", "s2", "s3"], 60),
        "image": [f"{index + 1}.png" for index in range(60)] * 3,
        "answer": COLOURS[ANSWERS].ravel(),
        "truth": np.tile(COLOURS[TRUTHS], 3),
    }
)
EXPECTED_KAPPA = np.mean([cohen_kappa_score(TINTS == TRUTHS, answers == TRUTHS) for answers in ANSWERS])


@pytest.fixture(scope="module")
def score_trials(tmp_path_factory):
    """Return `striate.score`, bound to a model that reports each image's tint and to the images."""
    directory = tmp_path_factory.mktemp("trials") / "images"
    save_images(np.concatenate([make_tinted_images(tint, 1, 32) for tint in TINTS]), directory)
    model = create_colour_reader(32, (0, 1, 2), 3)
    return partial(striate.score, model, images=directory, degrees=4, classes=list(COLOURS), field_of_view=4)


def write_shuffled_csv(path):
    """Write `TABLE` with shuffled rows, other titles, upper-case answers, an extra column and semicolons."""
    table = TABLE.sample(frac=1, random_state=0).rename(columns={"subject": "Observer", "answer": "Response"})
    table["Response"] = table["Response"].str.upper()
    table.assign(rt=0.5).to_csv(path, sep=";", index=False)
    return path


@pytest.mark.parametrize("container", ["DataFrame", "csv"])
def test_error_consistency_matches_scikit_learn(score_trials, tmp_path, container):
    trials = write_shuffled_csv(tmp_path / "trials.csv") if container == "csv" else TABLE
    result = score_trials(trials=trials)
    assert result.raw == pytest.approx(EXPECTED_KAPPA)
    assert result.interval[0] < result.raw < result.interval[1]
    assert result.score == pytest.approx(result.raw / result.ceiling)


def test_methods_text_states_subject_count(score_trials):
    assert "each of 3 people" in striate.cite(score_trials(trials=TABLE)).methods


@pytest.mark.parametrize(
    ("trials", "message"),
    [
        (TABLE.drop(columns="truth"), "No column is known to be the truth"),
        (TABLE.rename(columns={"answer": "choice"}).assign(response="red"), "could each be the answer"),
        (TABLE.replace({"answer": {"red": "rde"}}), "'rde' is an answer, but never the truth"),
        (TABLE.assign(truth=[*np.roll(TABLE["truth"], 1)[:-1], "red"]), "truth"),
        (TABLE.replace({"answer": {"red": "pink"}, "truth": {"red": "pink"}}), "`categories`"),
        (TABLE.assign(answer=""), "no answers"),
    ],
)
def test_invalid_trials_are_rejected(score_trials, trials, message):
    with pytest.raises(striate.StriateError, match=message):
        score_trials(trials=trials)


def test_categories_table_maps_categories_to_classes(score_trials):
    categories = pd.DataFrame({"category": ["Warm"], "class": ["red"]})
    result = score_trials(trials=TABLE.replace("red", "warm"), categories=categories)
    assert result.raw == pytest.approx(EXPECTED_KAPPA)


def test_unknown_category_in_categories_table_is_rejected(score_trials):
    categories = pd.DataFrame({"category": ["warm", "wram"], "class": ["red", "blue"]})
    with pytest.raises(striate.StriateError, match="one of the trials' categories"):
        score_trials(trials=TABLE.replace("red", "warm"), categories=categories)


def test_wrong_class_order_is_rejected(score_trials):
    with pytest.raises(striate.StriateError, match="probably not in the order green, red, blue"):
        score_trials(trials=TABLE, classes=["green", "red", "blue"])


def test_allow_chance_scores_wrong_class_order_with_caveat(score_trials):
    result = score_trials(trials=TABLE, classes=["green", "red", "blue"], allow_chance=True)
    assert any("exchanges 2 categories" in caveat for caveat in result.caveats)
