"""rsatoolbox's `RDMs`, as objects and as the files that rsatoolbox writes."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import striate
from striate.benchmarks.recordings.readers.inert_pickle import decode_arrays, read_pickle
from tests.support.recordings import IMAGE_NAMES, IMAGES, SHUFFLE, TRIALS, read_after_choice, read_rdm, read_session

PAIRS = np.array([pdist(TRIALS[..., repeat]) for repeat in range(4)])


@pytest.fixture(scope="module")
def make_rdms():
    """A factory of four `RDMs` whose patterns are shuffled, and named by the descriptor `conds`."""
    from rsatoolbox.rdm import RDMs

    def create_rdms(**rdm_descriptors):
        rdms = RDMs(PAIRS.copy(), "euclidean", {}, rdm_descriptors, {"conds": list(IMAGE_NAMES)})
        rdms.reorder(SHUFFLE)
        return rdms

    return create_rdms


@pytest.mark.parametrize("form", ["object", "hdf5", "pkl"])
def test_patterns_are_joined_by_descriptor(make_rdms, image_directory, tmp_path, form):
    source = rdms = make_rdms(subject=["a", "b", "c", "d"])
    if form != "object":
        source = tmp_path / f"rdms.{form}"
        rdms.save(str(source), file_type=form)
    np.testing.assert_array_equal(read_rdm(source, image_directory).pairs, PAIRS)


@pytest.mark.parametrize("file_type", ["hdf5", "pkl"])
def test_output_of_calc_rdm_is_read_for_a_subset_of_images(image_directory, tmp_path, file_type):
    import rsatoolbox

    datasets = []
    for subject in range(2):
        labels = {"stim": IMAGE_NAMES[SHUFFLE]}
        datasets.append(rsatoolbox.data.Dataset(TRIALS[SHUFFLE, :, subject], {"subj": subject}, labels))
    rdms = rsatoolbox.rdm.calc_rdm(datasets, "correlation", descriptor="stim")
    rdms.subset_pattern("stim", IMAGE_NAMES[5:]).save(str(tmp_path / f"rdms.{file_type}"), file_type=file_type)
    data = read_rdm(tmp_path / f"rdms.{file_type}", image_directory)
    np.testing.assert_allclose(data.pairs, [pdist(TRIALS[5:, :, subject], "correlation") for subject in range(2)])


def test_descriptor_saved_as_attribute_is_the_key(make_rdms, image_directory, tmp_path):
    rdms = make_rdms()
    rdms.pattern_descriptors["conds"] = tuple(IMAGE_NAMES[SHUFFLE].tolist())
    rdms.save(str(tmp_path / "rdms.h5"))
    np.testing.assert_array_equal(read_rdm(tmp_path / "rdms.h5", image_directory).pairs, PAIRS)


@pytest.mark.parametrize(
    ("descriptors", "expected"),
    [
        ({"subject": [1, 2, 1, 2], "session": [1, 1, 2, 2]}, (PAIRS[:2] + PAIRS[2:]) / 2),
        ({"name": ["BE session 1", "KO session 1", "BE session 2", "KO session 2"]}, (PAIRS[:2] + PAIRS[2:]) / 2),
        ({"subject": [1, 1, 2, 2], "roi": ["V1", "V4", "V1", "V4"]}, PAIRS[1::2]),
        ({"group": ["young", "young", "old", "old"]}, PAIRS),
    ],
)
def test_rdm_descriptors_give_subjects_scans_and_regions(make_rdms, image_directory, descriptors, expected):
    np.testing.assert_allclose(read_rdm(make_rdms(**descriptors), image_directory).pairs, expected)


def test_descriptor_that_varies_within_subjects_requires_a_role(make_rdms, image_directory):
    rdms = make_rdms(subject=[1, 2, 1, 2], task=["fix", "fix", "oddball", "oddball"])
    data = read_after_choice(rdms, image_directory, {"role": {"task": "repeat"}}, read_rdm)
    np.testing.assert_allclose(data.pairs, (PAIRS[:2] + PAIRS[2:]) / 2)


def test_list_and_dict_of_rdms_are_subjects(make_rdms, image_directory):
    rdms = make_rdms()
    for source in ([rdms[0], rdms[1]], {"a": rdms[0], "b": rdms[1]}):
        np.testing.assert_array_equal(read_rdm(source, image_directory).pairs, PAIRS[:2])


def test_reordered_patterns_without_names_are_not_matched_by_position(make_rdms):
    rdms = make_rdms()
    del rdms.pattern_descriptors["conds"]
    data = read_after_choice(rdms, IMAGES, {"stimulus_column": "index"}, read_rdm)
    np.testing.assert_array_equal(data.pairs, PAIRS)


@pytest.mark.parametrize(
    ("descriptors", "message"),
    [({"time": [0, 10, 20, 30]}, "Select one time point"), ({"run": [1, 2, 1, 2]}, "no descriptor 'subject'")],
)
def test_matrices_that_are_not_subjects_are_rejected(make_rdms, image_directory, descriptors, message):
    with pytest.raises(striate.StriateError, match=message):
        read_rdm(make_rdms(**descriptors), image_directory)


def test_unknown_names_are_rejected(make_rdms, image_directory):
    rdms = make_rdms()
    rdms.pattern_descriptors["conds"] = [f"face_{index}" for index in SHUFFLE]
    with pytest.raises(striate.StriateError, match=r"'conds' .* may identify the images"):
        read_rdm(rdms, image_directory)


def test_rdms_are_rejected_as_responses(make_rdms, image_directory):
    with pytest.raises(striate.StriateError, match="Pass it as `rdm`"):
        read_session(make_rdms(), image_directory)


def test_other_pickle_is_rejected(make_rdms, image_directory, tmp_path):
    (tmp_path / "rdms.pkl").write_bytes(pickle.dumps(make_rdms()))
    with pytest.raises(striate.StriateError, match=r"Write it with RDMs\.save"):
        read_rdm(tmp_path / "rdms.pkl", image_directory)


def test_pickled_call_is_not_made(make_rdms, image_directory, tmp_path):
    class FileCreator:
        def __reduce__(self):
            return open, (str(tmp_path / "created"), "w")

    make_rdms(subject=[FileCreator()] * 4).save(str(tmp_path / "rdms.pkl"), file_type="pkl")
    with pytest.raises(striate.StriateError, match=r"it holds a _?io\.open"):
        read_rdm(tmp_path / "rdms.pkl", image_directory)
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_pickled_arrays_are_rebuilt(tmp_path, protocol):
    transposed_arrays = [PAIRS.T, TRIALS.copy().transpose(1, 0, 2), PAIRS[:, ::2], PAIRS.astype(">f4")]
    expected = [*transposed_arrays, IMAGE_NAMES, IMAGE_NAMES.astype(object), np.int16(3), np.str_("a"), np.str_("")]
    (tmp_path / "arrays.pkl").write_bytes(pickle.dumps(expected, protocol))
    for actual_array, expected_array in zip(decode_arrays(read_pickle(tmp_path / "arrays.pkl")), expected, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array)
