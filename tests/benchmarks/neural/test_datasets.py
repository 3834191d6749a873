"""The built-in RDM benchmarks, against SciPy on the published files."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

import striate
from tests.support.environment import DATA_DIRECTORY, needs_data
from tests.support.models import create_tiny_model


def read_cichy_rdms():
    (path,) = (DATA_DIRECTORY / "fmri-cichy2014").glob("*IT*")
    return np.load(path)["Net_RDM"]


def read_mur_rdms():
    from pymatreader import read_mat

    return read_mat(DATA_DIRECTORY / "it-kriegeskorte2008/92_behavRDMs.mat")["rdms_behav_92"]["RDM"]


@needs_data
@pytest.mark.parametrize(
    ("name", "read_rdms"), [("Cichy2014_fmri.IT-rdm", read_cichy_rdms), ("Mur2013-rdm", read_mur_rdms)]
)
def test_rdm_benchmark_matches_mean_spearman_correlation(name, read_rdms):
    model = create_tiny_model()
    features = striate.extract(model, "3", benchmark=name).values.reshape(92, -1).astype(float)
    model_pairs = pdist(features - features.mean(0), "correlation")
    subject_pairs = [np.asarray(rdm)[np.triu_indices(92, 1)] for rdm in read_rdms()]
    subject_ranks = stats.rankdata(subject_pairs, axis=1)
    expected_raw = np.mean([stats.spearmanr(model_pairs, ranks)[0] for ranks in subject_ranks])
    expected_ceiling = np.mean([stats.spearmanr(subject_ranks.mean(0), ranks)[0] for ranks in subject_ranks])
    result = striate.score(model, name, "3")
    assert result.raw == pytest.approx(expected_raw, abs=1e-4)
    assert result.ceiling == pytest.approx(expected_ceiling)
