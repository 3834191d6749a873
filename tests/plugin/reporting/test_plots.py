"""Each figure shows the values that it describes."""

import numpy as np
import pytest
from PIL import Image

import striate
from tests.support.models import create_filter_model
from tests.support.reporting import COMPLEX_CELL_MODEL, DIVNORM_MODEL, RELU_MODEL
from tests.support.synthetic_data import make_textures


@pytest.mark.parametrize(("suffix", "signature"), [(".png", b"\x89PNG"), (".svg", b"<?xml"), (".pdf", b"%PDF")])
def test_suffix_selects_the_file_format(cli, tmp_path, suffix, signature):
    path = tmp_path / f"cells{suffix}"
    cli("plot", "triples", COMPLEX_CELL_MODEL, "-o", path)
    assert path.read_bytes().startswith(signature)


def test_each_normalization_group_is_outlined():
    assert len(striate.plot("filters", DIVNORM_MODEL).axes[0].patches) == 4


def test_red_filter_is_drawn_red():
    weights = np.zeros((1, 3, 5, 5))
    weights[:, 0] = 1
    image = striate.plot("filters", create_filter_model(weights)).axes[0].images[0].get_array()
    assert image[3, 3].tolist() == pytest.approx([1, 0.5, 0.5], abs=1e-3)


@pytest.fixture
def activation_maps():
    pixels = np.full((32, 32, 3), 120, np.uint8)
    pixels[2:8, 24:30] = make_textures(1, 6)[0]
    panels = striate.plot("activations", DIVNORM_MODEL, RELU_MODEL, image=Image.fromarray(pixels)).axes
    return [panel.images[0].get_array() for panel in panels[1:4]]


def test_activation_map_peaks_at_the_textured_patch(activation_maps):
    relu_map = activation_maps[1]
    row, column = np.unravel_index(relu_map.argmax(), relu_map.shape)
    assert row < 9
    assert column > 22


def test_third_activation_map_is_the_difference(activation_maps):
    divnorm_map, relu_map, difference_map = activation_maps
    assert np.allclose(difference_map, divnorm_map - relu_map, atol=1e-5)


def test_histogram_shows_the_counts_of_the_result():
    result = striate.score(DIVNORM_MODEL, "Ringach2002.V1-circular_variance")
    counts = np.array(result.details["properties"]["circular_variance"]["counts"])
    figure = striate.plot("histograms", DIVNORM_MODEL)
    assert len(figure.axes) == 10
    assert figure.axes[0].patches[1].get_data().values == pytest.approx(counts / sum(counts))


@pytest.mark.parametrize("benchmark_argument", ["filters-color", ["filters-color"]])
def test_null_distribution_marks_the_raw_value(stored_results, benchmark_argument):
    line = striate.plot("null", DIVNORM_MODEL, benchmark=benchmark_argument).axes[0].lines[0]
    assert line.get_xdata()[0] == striate.score(DIVNORM_MODEL, "filters-color").raw


def test_tuning_figure_has_five_curves_per_panel():
    assert [len(panel.lines) for panel in striate.plot("tuning", DIVNORM_MODEL).axes[:4]] == [5] * 4


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["filter"], "Nearest: filters"),
        (["filters", "-o", "a.jpg"], "must end in"),
        (["triples"], "no complex cells"),
        (["filters", "--image", "a.png"], "--image does not apply to `plot filters`"),
        (["null", "-b", "filters-color", "-b", "filters-orientation"], "takes one --benchmark; got 2"),
    ],
)
def test_invalid_request_names_the_cause(cli, arguments, expected):
    kind, *options = arguments
    assert expected in cli("plot", kind, DIVNORM_MODEL, *options, fails=True)
