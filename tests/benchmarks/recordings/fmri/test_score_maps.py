"""Per-voxel scores are written where their responses came from."""

import nibabel
import numpy as np
import pytest

import striate
from tests.benchmarks.recordings.fmri.brain_maps import (
    AFFINE,
    GRID_SHAPE,
    VERTICES,
    VOXELS,
    make_mask,
    make_surface,
    make_surface_mask,
    make_volumes,
)
from tests.support.models import create_tiny_model
from tests.support.recordings import DEFAULT_OPTIONS, IMAGES, MEANS, score_tiny_model


def compute_array_scores(responses):
    return score_tiny_model(responses, metric="ridge", axes="stimuli,units").to_xarray()["r"].to_numpy()


def test_volume_has_each_voxels_score_and_nan_elsewhere(tmp_path):
    responses = MEANS.copy()
    responses[:, 1] = 10  # a constant voxel is not scored, which must not displace the others
    betas = make_volumes(responses)
    betas.set_sform(AFFINE, "mni")
    score_tiny_model(betas, mask=make_mask(), metric="ridge", save_units=tmp_path / "r.nii.gz")
    expected = np.full(GRID_SHAPE, np.nan)
    expected[VOXELS] = np.insert(compute_array_scores(np.delete(responses, 1, axis=1)), 1, np.nan)
    image = nibabel.load(tmp_path / "r.nii.gz")
    np.testing.assert_allclose(image.get_fdata(), expected, atol=1e-6)
    np.testing.assert_allclose(image.affine, AFFINE, atol=1e-6)
    assert image.header.get_value_label("sform_code") == "mni"


def test_saved_benchmark_writes_a_surface_for_each_hemisphere(tmp_path):
    responses = MEANS.astype(np.float32)
    betas = {"lh": make_surface(responses), "rh": make_surface(responses[:, ::-1], "CortexRight")}
    masks = {"lh": make_surface_mask(), "rh": make_surface_mask("CortexRight")}
    striate.add_benchmark("Lab.V4-ridge", betas, IMAGES, mask=masks, metric="ridge", **DEFAULT_OPTIONS)
    striate.score(create_tiny_model(), "Lab.V4-ridge", layer="1", save_units=tmp_path / "r.func.gii")
    image = nibabel.load(tmp_path / "rh_r.func.gii")
    np.testing.assert_allclose(image.agg_data()[VERTICES], compute_array_scores(responses)[::-1], atol=1e-5)
    assert np.isfinite(image.agg_data()).sum() == 6
    assert image.meta["AnatomicalStructurePrimary"] == "CortexRight"
    assert (tmp_path / "lh_r.func.gii").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"responses": MEANS}, "only for NIfTI or GIFTI"),
        ({"responses": make_surface(MEANS), "mask": make_surface_mask()}, r"must end in \.gii"),
    ],
)
def test_map_in_another_format_is_rejected(tmp_path, options, message):
    with pytest.raises(striate.StriateError, match=message):
        score_tiny_model(metric="ridge", save_units=tmp_path / "r.nii", **options)
    assert not list(tmp_path.glob("*.nii"))
