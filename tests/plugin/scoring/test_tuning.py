"""`measure_tuning`, `striate tuning` and `plot tuning`: unit selection, output files and errors."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from PIL import Image
from torch import nn

import striate
from tests.support.normalized_cells import create_normalized_model, create_rectified_model

ARGUMENTS = ("cnn2_divnorm_cifar10", "--layer", "block1.norm", "--experiment", "contrast", "--unit", "5,2")


def test_selected_units_keep_their_values_and_order():
    model = create_normalized_model(0.2)
    model.module[0].weight.data[1] *= 0.5
    expected = striate.measure_tuning(model, "1").sel(unit=[3, 1])
    xr.testing.assert_allclose(striate.measure_tuning(model, "1", units=[3, "1"]), expected, atol=1e-4)


def test_unresponsive_unit_has_a_row_of_nan():
    model = create_rectified_model()
    model.module[0].weight.data[2] = 0
    dataset = striate.measure_tuning(model, "1", experiments="contrast")
    assert dataset["is_responsive"].values.tolist() == [True, True, False, True]
    assert dataset["saturation_index"].isnull().values.tolist() == [False, False, True, False]
    with pytest.raises(striate.StriateError, match="None of the `units` responds"):
        striate.measure_tuning(model, "1", units=2)


def test_files_and_json_hold_the_same_values(cli, tmp_path):
    content = json.loads(cli("tuning", *ARGUMENTS, "--json", "-o", tmp_path / "tuning.nc"))
    cli("tuning", *ARGUMENTS, "-o", tmp_path / "tuning.csv")
    dataset = xr.load_dataset(tmp_path / "tuning.nc")
    table = pd.read_csv(tmp_path / "tuning.csv")
    assert table["unit"].tolist() == dataset["unit"].values.tolist() == [5, 2]
    assert table["exponent"].values == pytest.approx(dataset["exponent"].values)
    np.testing.assert_allclose(content["data_vars"]["contrast_response"]["data"], dataset["contrast_response"])
    assert dataset.attrs["format_version"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": [4]}, "named 0 to 3; got 4"),
        ({"units": []}, "got none"),
        ({"experiments": ["plaids"]}, "They are gratings, size"),
        ({"output": "tuning.txt"}, r"must end in \.nc or \.csv"),
    ],
)
def test_invalid_option_raises(options, message):
    with pytest.raises(striate.StriateError, match=message):
        striate.measure_tuning(create_rectified_model(), "1", **options)


def test_plot_draws_selected_units_and_whole_population():
    model = create_normalized_model(0.2)
    figure = striate.plot("tuning", model, layer="1", unit=[2, 0])
    expected = striate.measure_tuning(model, "1", experiments="gratings")["orientation_response"].sel(unit=[2, 0])
    np.testing.assert_allclose([line.get_ydata() for line in figure.axes[0].lines], expected)
    assert [text.get_text() for text in figure.legends[0].texts] == ["unit 2", "unit 0"]
    assert "median 0.20, n = 4" in [panel.get_title() for panel in figure.axes]
    assert not any("spikes" in panel.get_ylabel() for panel in figure.axes)


def test_sampled_units_are_named_by_their_index_in_the_layer():
    model = create_rectified_model()
    offsets = nn.Linear(4, 5000)
    offsets.weight.data.fill_(1000)
    offsets.bias.data = torch.arange(5000.0)
    model.module.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), offsets])
    dataset = striate.measure_tuning(model, "4", experiments="gratings")
    assert dataset.sizes["unit"] == 4096
    assert dataset["blank_activation"].values == pytest.approx(dataset["unit"].values, abs=0.01)


@pytest.fixture(scope="module")
def encoder():
    """An encoder of two simple cells, at 0° in the upper right of the image and at 90° in the lower left."""
    model = create_rectified_model()
    images = np.random.default_rng(0).integers(0, 256, (150, 33, 33), dtype=np.uint8)
    with torch.no_grad():
        maps = model.module(torch.stack([model.preprocess(Image.fromarray(image)) for image in images]))
    responses = torch.stack([maps[:, 0, 5:10, 22:27], maps[:, 2, 23:28, 7:12]], dim=1).mean((2, 3)).numpy()
    options = {"images": images, "region": "V4", "degrees": 2, "axes": "stimuli,units", "folds": 2}
    return striate.fit_encoding_model(model, layer="1", responses=100 * responses - 50, **options)


def test_encoder_units_are_measured_at_their_receptive_fields(encoder):
    dataset = striate.measure_tuning(encoder, experiments=["gratings", "size"])
    assert dataset["unit"].values.tolist() == encoder.metadata.units
    assert (dataset["blank_activation"] < 0).all()
    assert dataset["preferred_orientation"].values == pytest.approx([0, 90], abs=5)
    assert dataset["receptive_field_x"].values * 16.5 == pytest.approx([8, -7], abs=2.5)
    assert dataset["receptive_field_y"].values * 16.5 == pytest.approx([9, -9], abs=2.5)
    # A patch at the centre of the screen would have to be over 1.4° wide to reach either field's centre.
    size_curves = dataset["size_response"]
    assert (size_curves.sel(diameter=0.84, method="nearest") > 0.7 * size_curves.max("diameter")).all()


def test_plot_defaults_to_the_units_of_an_encoder(encoder):
    name = encoder.metadata.units[1]
    figure = striate.plot("tuning", encoder, unit=name)
    assert [text.get_text() for text in figure.legends[0].texts] == [f"unit {name}"]
