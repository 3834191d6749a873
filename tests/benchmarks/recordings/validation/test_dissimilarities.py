import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import striate
from tests.support.recordings import IMAGES, MEANS, read_after_choice, read_rdm, read_session

DISTANCES = pdist(MEANS, "correlation")
SIMILARITIES = {
    "correlation matrix": np.corrcoef(MEANS),
    "condensed": 1 - DISTANCES,
    "zero diagonal": squareform(2 - DISTANCES),
    "NaN diagonal": np.corrcoef(MEANS) + np.diag(np.full(40, np.nan)),
    "upper triangle": np.triu(np.corrcoef(MEANS), 1),
    "kernel": np.exp(-DISTANCES),
    "negated": -DISTANCES,
}


@pytest.mark.parametrize("form", SIMILARITIES)
def test_similarities_are_converted_with_rdm_type(form):
    data = read_after_choice(SIMILARITIES[form], IMAGES, {"rdm_type": "similarity"}, read_rdm)
    assert stats.spearmanr(data.pairs[0], DISTANCES)[0] == pytest.approx(1)


def test_similarities_of_one_subject_are_detected():
    with pytest.raises(striate.StriateError, match="subject '2'.*similarities"):
        read_rdm(np.array([DISTANCES, 1 - DISTANCES, DISTANCES]), IMAGES)


@pytest.mark.parametrize("noise", [0, 1, 10])
@pytest.mark.parametrize("metric", ["correlation", "euclidean", "sqeuclidean", "cityblock", "cosine"])
def test_dissimilarities_require_no_option_even_with_negative_values(metric, noise):
    distances = pdist(MEANS - 10, metric)
    pairs = distances + noise * distances.std() * np.random.default_rng(0).normal(size=(5, len(distances)))
    np.testing.assert_array_equal(read_rdm(pairs, IMAGES).pairs, pairs)


@pytest.mark.parametrize("pairs", [pdist(np.arange(40)[:, None] // 10, "hamming"), np.rint(3 * DISTANCES)])
def test_categorical_and_rated_dissimilarities_require_no_option(pairs):
    np.testing.assert_array_equal(read_rdm(pairs, IMAGES).pairs[0], pairs)


def test_square_rdm_is_not_read_as_units():
    with pytest.raises(striate.StriateError, match="`rdm`"):
        read_session(squareform(pdist(MEANS)), IMAGES)


def test_asymmetric_matrix_is_rejected():
    with pytest.raises(striate.StriateError, match="symmetric"):
        read_rdm(np.random.default_rng(0).random((40, 40)), IMAGES)


def test_pairs_in_order_of_lower_triangle_raise_ambiguity_error():
    lower_pairs = squareform(DISTANCES)[np.tril_indices(40, -1)]
    data = read_after_choice(np.array([lower_pairs] * 2), IMAGES, {"axes": "subjects,lower_pairs"}, read_rdm)
    np.testing.assert_array_equal(data.pairs, [DISTANCES] * 2)
