"""NIfTI and GIFTI betas are read as the array that they were made from."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel import gifti

import striate
from tests.benchmarks.recordings.fmri.brain_maps import (
    AFFINE,
    VERTICES,
    make_mask,
    make_surface,
    make_surface_mask,
    make_volumes,
)
from tests.support.recordings import (
    IMAGE_NAMES,
    IMAGES,
    MEANS,
    SHUFFLE,
    TRIALS,
    read_after_choice,
    read_session,
    read_sessions,
)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])
def test_masked_voxels_are_the_units(save, suffix):
    betas_path = save(make_volumes(MEANS), f"betas{suffix}")
    benchmark = striate.recordings(betas_path, IMAGES, mask=save(make_mask(), f"mask{suffix}"), region="V4", degrees=4)
    (session,) = benchmark.load_data()
    np.testing.assert_array_equal(session.means, MEANS)
    assert session.units[:2].tolist() == ["0_1_2", "0_4_0"]
    assert benchmark.id == "betas.V4-pls"


def test_scaled_integers_on_the_fifth_axis_are_read(save):
    image = nibabel.Nifti1Image(make_volumes(MEANS).get_fdata()[:, :, :, None], AFFINE)
    image.set_data_dtype(np.int16)
    session = read_session(save(image, "betas.nii"), IMAGES, mask=make_mask())
    np.testing.assert_allclose(session.means, MEANS, atol=1e-3)


@pytest.mark.parametrize(("is_keyed", "blank_key"), [(False, "blank"), (True, "n/a")])
def test_table_gives_images_repeats_and_blanks(image_directory, tmp_path, is_keyed, blank_key):
    runs = [np.random.default_rng(run).permutation(40) for run in range(4)]
    rows = np.concatenate([np.ones((1, 6)), *(TRIALS[order, :, run] for run, order in enumerate(runs))])
    table = pd.DataFrame(
        {"stim_file": [blank_key, *IMAGE_NAMES[np.concatenate(runs)]], "run": [0, *np.repeat(range(4), 40)]}
    )
    if is_keyed:
        table = table.assign(volume=np.arange(1, 162)).sort_values("stim_file")
    table.to_csv(tmp_path / "trials.tsv", sep="\t", index=False)
    session = read_session(make_volumes(rows), image_directory, mask=make_mask(), volumes=tmp_path / "trials.tsv")
    np.testing.assert_array_equal(session.trials, TRIALS)


@pytest.mark.parametrize("keys", [IMAGE_NAMES[SHUFFLE].tolist(), SHUFFLE + 1], ids=["names", "numbers"])
@pytest.mark.parametrize("is_file", [False, True])
def test_list_names_each_volume(image_directory, tmp_path, keys, is_file):
    (tmp_path / "volumes.txt").write_text("\n".join(map(str, keys)))
    volumes = tmp_path / "volumes.txt" if is_file else keys
    session = read_session(make_volumes(MEANS[SHUFFLE]), image_directory, mask=make_mask(), volumes=volumes)
    np.testing.assert_array_equal(session.means, MEANS)


def test_directory_of_single_volumes_is_one_session(save, image_directory):
    for index, volume in enumerate(nibabel.four_to_three(make_volumes(MEANS[SHUFFLE])), start=1):
        save(volume, f"glm/beta_{index:04}.nii")
    mask_path = save(make_mask(), "glm/mask.nii")
    table = pd.DataFrame({"beta": [f"beta_{index:04}.nii" for index in range(1, 41)], "image": IMAGE_NAMES[SHUFFLE]})
    session = read_session(mask_path.parent, image_directory, mask=mask_path, volumes=table[::-1].to_dict("list"))
    np.testing.assert_array_equal(session.means, MEANS)


def test_surface_maps_are_joined_by_name(save, image_directory):
    betas_path = save(make_surface(MEANS[SHUFFLE], names=IMAGE_NAMES[SHUFFLE]), "betas.func.gii")
    session = read_session(betas_path, image_directory, mask=save(make_surface_mask(), "mask.func.gii"))
    np.testing.assert_allclose(session.means, MEANS, rtol=1e-6)
    assert session.units.tolist() == list(map(str, VERTICES))


def test_atlas_requires_a_choice_of_labels():
    atlas = make_mask([7, 1, 7, -1, 7, 1])
    session = read_after_choice(make_volumes(MEANS), IMAGES, {"region_labels": "7"}, mask=atlas)
    np.testing.assert_array_equal(session.means, MEANS[:, ::2])


def test_surface_atlas_is_selected_by_label_name(save):
    keys = make_surface(np.array([[1, 2, 2, 1, 2, 1]])).agg_data().astype(np.int32)
    atlas = gifti.GiftiImage(darrays=[gifti.GiftiDataArray(keys, intent="label")])
    for key, name in enumerate(["unknown", "V1", "V4"]):
        atlas.labeltable.labels.append(gifti.GiftiLabel(key))
        atlas.labeltable.labels[-1].label = name
    session = read_session(make_surface(MEANS), IMAGES, mask=save(atlas, "atlas.label.gii"))
    np.testing.assert_allclose(session.means, MEANS[:, [1, 2, 4]], rtol=1e-6)


def test_each_session_has_its_own_mask(save):
    paths = [save(make_volumes(MEANS), f"sub-0{number}.nii.gz") for number in (1, 2)]
    masks = [make_mask([1, 1, 1, 0, 0, 0]), make_mask([0, 0, 1, 1, 1, 1])]
    first, second = read_sessions(paths, IMAGES, mask=masks)
    assert (first.name, second.name) == ("sub-01", "sub-02")
    np.testing.assert_array_equal(second.means, MEANS[:, 2:])
    first, _ = read_sessions({"a": paths[0], "b": paths[1]}, IMAGES, mask={"b": masks[1], "a": masks[0]})
    np.testing.assert_array_equal(first.means, MEANS[:, :3])
    with pytest.raises(striate.StriateError, match="must list 2 files, in the same order"):
        read_sessions(paths[0].parent, IMAGES, mask=masks)


def test_rounded_affine_is_the_same_space():
    assert len(read_session(make_volumes(MEANS), IMAGES, mask=make_mask(affine=AFFINE * (1 + 1e-5))).units) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": make_mask(shape=(4, 5, 4))}, "4 × 5 × 4 voxels, against 4 × 5 × 3"),
        ({"mask": make_mask(affine=AFFINE + np.eye(4, k=3))}, "0.499 voxel widths away"),
        ({"mask": make_mask().slicer[::-1]}, "same space"),
        ({"mask": make_surface_mask()}, "30 vertices, against"),
        ({"mask": make_mask(0)}, "must select some voxels"),
        ({"mask": make_mask(np.linspace(0.1, 1, 6))}, "Threshold it"),
        ({"mask": make_volumes(MEANS)}, "must have one volume; got 40"),
        ({"mask": np.ones((4, 5, 3))}, "or a nibabel image; got a ndarray"),
        ({"mask": "absent.nii"}, "does not exist"),
        ({}, "require `mask`"),
        ({"mask": make_mask(), "volumes": ["face", "house"] * 20}, "column that identifies the images"),
        ({"mask": make_mask(), "volumes": list(range(39))}, "each of the 40 volumes"),
        ({"mask": make_mask(), "volumes": {"volume": [1] * 40, "image": range(40)}}, "from 0 or 1, once"),
    ],
)
def test_invalid_mask_or_table_is_rejected(options, message):
    with pytest.raises(striate.StriateError, match=message):
        read_session(make_volumes(MEANS), IMAGES, **options)


@pytest.mark.parametrize(("structure", "name"), [("CortexRight", "mask.gii"), (None, "rh.V4.gii")])
def test_mask_of_the_other_hemisphere_is_rejected(save, structure, name):
    with pytest.raises(striate.StriateError, match="got CortexRight and CortexLeft"):
        read_session(make_surface(MEANS), IMAGES, mask=save(make_surface_mask(structure), name))


@pytest.mark.parametrize("name", ["betas.nii", "betas.nii.gz"])
def test_truncated_file_is_rejected(save, name):
    path = save(make_volumes(MEANS), name)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(striate.StriateError, match="Cannot read volume"):
        read_session(path, IMAGES, mask=make_mask())


def test_betas_pass_through_validation():
    rows = MEANS.copy()
    rows[::7, 2] = -999
    session = read_after_choice(make_volumes(rows), IMAGES, {"missing": "-999"}, mask=make_mask())
    assert np.isnan(session.means).sum() == 6
