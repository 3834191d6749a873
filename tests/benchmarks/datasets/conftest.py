"""The simulated downloads. A test that changes one works on a copy."""

import pytest

from tests.support.dataset_layouts import write_algonauts, write_things_fmri, write_tvsd


@pytest.fixture(scope="session")
def tvsd_directory(tmp_path_factory):
    return write_tvsd(tmp_path_factory.mktemp("tvsd"))


@pytest.fixture(scope="session")
def fmri_directory(tmp_path_factory):
    return write_things_fmri(tmp_path_factory.mktemp("things_fmri"))


@pytest.fixture(scope="session")
def algonauts_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("algonauts")
    write_algonauts(directory / "train", directory / "test")
    return directory
