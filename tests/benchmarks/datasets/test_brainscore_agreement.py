"""TVSD and THINGS-fMRI against Brain-Score's packaging scripts, benchmark classes and real metadata files."""

import ast
import importlib
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import striate
from striate.benchmarks.catalogue import FAMILIES, select_benchmarks
from striate.benchmarks.datasets import things_fmri, tvsd
from striate.brainscore.environment import find_brainscore_directory, isolate_brainscore
from tests.support.brainscore_objects import make_reference_model
from tests.support.dataset_layouts import REFERENCE_SCORES
from tests.support.environment import brainscore, needs_opencv
from tests.support.models import create_tiny_model, create_tiny_network

pytestmark = [needs_opencv, pytest.mark.filterwarnings("ignore")]

LAYER = "3"
FIELD_OF_VIEW = 8


def import_packaging_script(plugin, name):
    return importlib.import_module(f"brainscore_vision.data.{plugin}.data_packaging.{name}")


def run_packaging_script(script, neural_directory, image_directory, output_directory):
    """Run the script's `package_data`, and return the assemblies by split instead of uploading them."""
    assemblies = {}

    def capture_assembly(proto_data_assembly, assembly_identifier, **_):
        assemblies[assembly_identifier.split("_")[2]] = proto_data_assembly

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(script, "package_stimulus_set", lambda **_: None)
        patch.setattr(script, "package_data_assembly", capture_assembly)
        script.package_data(neural_directory, image_directory, None, output_directory, False, 0.3)
    return assemblies


@pytest.fixture(scope="module")
def resized_directory(tvsd_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("resized")
    script = import_packaging_script("papale2025", "create_THINGS_resized")
    script.create_resized_database(tvsd_directory / "object_images", directory)
    return directory


@pytest.fixture(scope="module")
def tvsd_assemblies(tvsd_directory, resized_directory, tmp_path_factory):
    script = import_packaging_script("papale2025", "package_papale2025")
    return run_packaging_script(script, tvsd_directory, resized_directory, tmp_path_factory.mktemp("upload"))


@pytest.fixture(scope="module")
def fmri_assemblies(fmri_directory, tmp_path_factory):
    script = import_packaging_script("hebart2023_fmri", "package_hebart2023fmri")
    image_directory = fmri_directory / "object_images"
    return run_packaging_script(script, fmri_directory, image_directory, tmp_path_factory.mktemp("upload"))


def assert_matches_reference(name, directory, assemblies, monkeypatch):
    plugin = importlib.import_module(f"brainscore_vision.benchmarks.{name.partition('.')[0].lower()}.benchmark")
    monkeypatch.setattr(plugin, "load_dataset", lambda identifier: assemblies[identifier.rpartition("_")[2]].copy())
    with isolate_brainscore("The test"):
        reference_benchmark = brainscore.load_benchmark(name)
        reference = reference_benchmark(make_reference_model(create_tiny_network(), "tiny", LAYER, FIELD_OF_VIEW))
    actual = striate.score(create_tiny_model(degrees=FIELD_OF_VIEW), name, LAYER, dataset=directory)
    assert actual.version == reference_benchmark.version
    assert actual.score == pytest.approx(float(reference), abs=1e-4)
    assert REFERENCE_SCORES[name] == pytest.approx(float(reference), abs=1e-4)
    assert actual.raw == pytest.approx(float(reference.raw), abs=1e-4)
    for subject, summary in actual.details["by_session"].items():
        subject_reference = reference.attrs[subject.removeprefix("sub-")]
        assert summary["score"] == pytest.approx(subject_reference.item(), abs=1e-4)
        assert summary["ceiling"] == pytest.approx(float(subject_reference.ceiling), abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["IT-ridgecv", "V1-ridgecv", "V4-ridgecv", "V4-ridge"])
def test_tvsd_matches_reference(variant, tvsd_directory, tvsd_assemblies, monkeypatch):
    assert_matches_reference(f"Papale2025.{variant}", tvsd_directory, tvsd_assemblies, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["IT-ridgecv", "V1-ridgecv", "V2-ridgecv", "V4-ridgecv", "V4-ridge"])
def test_things_fmri_matches_reference(variant, fmri_directory, fmri_assemblies, monkeypatch):
    assert_matches_reference(f"Hebart2023_fmri.{variant}", fmri_directory, fmri_assemblies, monkeypatch)


@pytest.mark.slow
def test_resized_images_give_the_same_score_as_the_originals(tvsd_directory, resized_directory):
    model = create_tiny_model(degrees=FIELD_OF_VIEW)
    expected = striate.score(model, "Papale2025.IT-ridgecv", LAYER, dataset=tvsd_directory)
    actual = striate.score(model, "Papale2025.IT-ridgecv", LAYER, dataset=[resized_directory, tvsd_directory])
    assert actual.provenance["data_sha256"] != expected.provenance["data_sha256"]
    assert actual.score == expected.score


def test_name_without_dataset_selects_brainscore_benchmark(monkeypatch):
    monkeypatch.setattr(FAMILIES["brainscore"], "load_external", lambda name: FAMILIES["neural"].list_benchmarks()[0])
    for benchmark in FAMILIES["things"].list_benchmarks():
        assert select_benchmarks(benchmark.id, {}) == [FAMILIES["neural"].list_benchmarks()[0]]


@pytest.mark.slow
def test_real_tvsd_image_list_agrees_with_things_fmri():
    data_directory = find_brainscore_directory() / "data"
    actual = tvsd.read_image_list(data_directory / "papale2025/data_packaging/things_imgs.mat")
    concepts = pd.Series([path.partition("/")[0] for path in actual["train"]])
    assert concepts.value_counts().tolist() == [12] * 1854
    assert len(set(actual["train"])) == tvsd.TRAIN_IMAGE_COUNT
    trials = pd.read_csv(data_directory / "hebart2023_fmri/data_packaging/sub-01_StimulusMetadata.csv")
    fmri_paths = trials["concept"] + "/" + trials["stimulus"]
    assert set(fmri_paths[trials["trial_type"] == "test"]) == set(actual["test"])
    assert set(fmri_paths[trials["trial_type"] == "train"]) < set(actual["train"])


def test_real_trial_order_matches_packaging_script(tmp_path):
    path = find_brainscore_directory() / "data/hebart2023_fmri/data_packaging/sub-01_StimulusMetadata.csv"
    script = import_packaging_script("hebart2023_fmri", "package_hebart2023fmri")
    trials = pd.read_csv(path)
    trial_indices = pd.DataFrame([np.arange(len(trials))])  # one voxel, whose response is the trial's index
    voxels = pd.DataFrame([dict.fromkeys([*script.METADATA_COLUMNS, "V1"], 1)])
    train, test, *names, _ = script.process_subject_data(trial_indices, trials, voxels, {"V1": ["V1"]})
    actual = things_fmri.read_trial_order(path)
    assert len(actual.train_trials) == things_fmri.TRAIN_IMAGE_COUNT
    assert actual.image_names == np.concatenate(names).tolist()
    np.testing.assert_array_equal(actual.train_trials, train["V1"].ravel())
    np.testing.assert_array_equal(actual.test_trials, test["V1"].reshape(100, 12))

    shutil.copy(path, tmp_path)
    with pytest.raises(striate.StriateError, match="object_images/acorn/acorn_01b.jpg"):
        select_benchmarks("Hebart2023_fmri.V1-ridgecv", {"dataset": tmp_path})


@pytest.mark.parametrize(("plugin", "reader"), [("papale2025", tvsd), ("hebart2023_fmri", things_fmri)])
def test_unit_counts_match_brainscore_tests(plugin, reader):
    source = (find_brainscore_directory() / f"data/{plugin}/test.py").read_text()
    counts_by_subject = ast.literal_eval(re.search(r"(?ms)^EXPECTED_\w+ = (.*?^})", source)[1])
    for region, counts in reader.RELIABLE_UNIT_COUNTS.items():
        actual = {subject.removeprefix("sub-"): unit_count for subject, unit_count in counts.items()}
        assert actual == {subject: expected[region] for subject, expected in counts_by_subject.items()}
