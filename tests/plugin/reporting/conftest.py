import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import striate
from tests.support.models import create_tiny_model
from tests.support.reporting import BENCHMARK, DIVNORM_MODEL, IMAGES, LEADERBOARD_CSV, RELU_MODEL, SPECIAL_NAME, TRIALS


@pytest.fixture(scope="session")
def populated_cache(tmp_path_factory):
    """A cache directory, and the results of two models on three benchmarks that it holds."""
    directory = tmp_path_factory.mktemp("scored")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STRIATE_CACHE", str(directory))
        results = striate.score([DIVNORM_MODEL, RELU_MODEL], [BENCHMARK, "Ringach2002.V1-tuning", "filters-color"])
    return directory, results


@pytest.fixture
def stored_results(populated_cache, cache):
    directory, results = populated_cache
    shutil.copytree(directory, cache, dirs_exist_ok=True)
    return results


@pytest.fixture
def special_model():
    return replace(create_tiny_model(), name=SPECIAL_NAME)


@pytest.fixture
def special_result(special_model):
    return striate.score(special_model, BENCHMARK, "1")


@pytest.fixture
def imported_scores(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("leaderboard.csv", LEADERBOARD_CSV)
    return striate.import_scores(tmp_path / "export.zip")


@pytest.fixture
def recording_options(tmp_path):
    np.save(tmp_path / "rates.npy", TRIALS)
    return {"responses": tmp_path / "rates.npy", "images": IMAGES, "region": "V4", "degrees": 4}
