"""The 14 sets of the model-vs-human release, with the real trials and stand-in images."""

import shutil

import pytest

import striate
from striate.benchmarks.behavior.definitions import EXCLUDED_CONDITIONS, UNVERIFIED_NOTE
from striate.benchmarks.catalogue import apply_options, get_family, load_catalogue, load_experiment
from striate.brainscore.environment import isolate_brainscore
from striate.model_zoo.utils.hashing import hash_file
from tests.integration.test_pinned_scores import assert_matches_pin
from tests.support.brainscore_objects import make_reference_model
from tests.support.environment import brainscore, needs_data, needs_opencv
from tests.support.models import create_imagenet_classifier
from tests.support.release_sets import read_trial_table, save_stand_in_images

pytestmark = needs_data

# From Brain-Score's own tests.
PUBLISHED_CEILINGS = {
    "colour": 0.41543,
    "contrast": 0.43703,
    "eidolonI": 0.38634,
    "eidolonII": 0.45402,
    "eidolonIII": 0.45953,
    "falsecolour": 0.44405,
    "highpass": 0.44014,
    "lowpass": 0.46888,
    "phasescrambling": 0.44667,
    "powerequalisation": 0.51063,
    "rotation": 0.43851,
    "sketch": 0.36962,
    "stylized": 0.50058,
    "uniformnoise": 0.43406,
}
SET_NAME = "eidolonIII"  # the fewest images, in three conditions


def list_column_names(set_name):
    return [f"Geirhos2021{set_name.replace('-', '')}-{measure}" for measure in ("error_consistency", "top1")]


def score_columns(set_name, images):
    return striate.score(create_imagenet_classifier(), list_column_names(set_name), images=images, allow_chance=True)


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    save_stand_in_images(SET_NAME, directory)
    return directory


@pytest.mark.parametrize(("name", "expected"), PUBLISHED_CEILINGS.items())
def test_ceiling_matches_brainscore_to_five_decimals(name, expected):
    experiment = load_experiment(load_catalogue()[f"Geirhos2021{name}-error_consistency"])
    assert round(experiment.compute_ceiling(), 5) == expected


def build_reference_assembly(set_name, image_paths):
    """Return all conditions of a set as Brain-Score packages them, so that its own code applies the exclusions."""
    from brainscore_core.supported_data_standards.brainio.assemblies import BehavioralAssembly

    trials = read_trial_table(set_name)
    if set_name == "false-colour":
        trials["condition"] = trials["condition"].map({True: "False-Colour", False: "Normal-Image"})
    trials = trials.assign(stimulus_id=trials["image_id"], truth=trials["category"], subject=trials["subj"])
    image_columns = ["stimulus_id", "image_id", "truth", "condition"]
    coords = {name: ("presentation", trials[name].to_numpy()) for name in [*image_columns, "subject"]}
    assembly = BehavioralAssembly(trials["object_response"].to_numpy(), coords=coords, dims=["presentation"])
    stimuli = brainscore.StimulusSet(trials[image_columns].drop_duplicates().reset_index(drop=True))
    stimuli.stimulus_paths = {image_id: str(path) for image_id, path in image_paths.items()}
    stimuli.identifier = f"stand-in-{set_name}"
    assembly.attrs["stimulus_set"] = stimuli
    return assembly


@needs_opencv
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "set_name",
    [name if name == SET_NAME else pytest.param(name, marks=pytest.mark.slow) for name in EXCLUDED_CONDITIONS],
)
def test_scores_match_brainscore_benchmarks(set_name, tmp_path, monkeypatch):
    from brainscore_vision.benchmarks.geirhos2021 import benchmark as reference_module

    image_paths = save_stand_in_images(set_name, tmp_path)
    monkeypatch.setattr(reference_module, "load_dataset", lambda _: build_reference_assembly(set_name, image_paths))
    reference_model = make_reference_model(create_imagenet_classifier().module, "labels", "0", 8)
    with isolate_brainscore("The test"):
        consistency, accuracy = (
            brainscore.load_benchmark(name)(reference_model) for name in list_column_names(set_name)
        )
    actual = score_columns(set_name, tmp_path)
    expected = [float(consistency), float(consistency.ceiling), float(accuracy)]
    assert min(expected) > 0
    assert [actual[0].score, actual[0].ceiling, actual[1].score] == pytest.approx(expected, abs=1e-6)


def test_archive_scores_match_pins_and_record_its_hash(image_directory, tmp_path):
    shutil.make_archive(tmp_path / SET_NAME, "gztar", image_directory, SET_NAME)
    consistency, accuracy = score_columns(SET_NAME, tmp_path)
    assert_matches_pin(
        load_catalogue()[consistency.benchmark], [consistency.score, consistency.raw, consistency.ceiling]
    )
    for result in (consistency, accuracy):
        recorded_hash = result.provenance["data_sha256"][f"behavior-model-vs-human/{SET_NAME}.tar.gz"]
        assert recorded_hash == hash_file(tmp_path / f"{SET_NAME}.tar.gz")
        assert UNVERIFIED_NOTE.text in result.notes
    methods_text = get_family(consistency).presenter.describe_protocol(consistency)
    assert "4 people within each condition, on 480 images (all conditions except 1-0-10, 16-0-10," in methods_text


def test_configured_benchmark_keeps_its_images(image_directory):
    benchmark = apply_options(load_catalogue()[list_column_names(SET_NAME)[0]], {"images": image_directory})
    assert apply_options(benchmark, {"allow_chance": True}).source_hashes == benchmark.source_hashes
    assert "images" not in benchmark.settings


def test_all_benchmarks_does_not_download_the_release(monkeypatch, capsys):
    catalogue = {name: load_catalogue()[name] for name in list_column_names(SET_NAME)}
    monkeypatch.setattr("striate.api.load_catalogue", lambda: catalogue)
    assert striate.score("pixels", all_benchmarks=True) == []
    assert "cannot be downloaded" not in capsys.readouterr().err
