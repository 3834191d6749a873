"""A comparison's table and figure show the statistics of its seeds, and keep users' names as text."""

import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import striate
from striate.reporting.comparison import Comparison
from striate.reporting.display_names import describe_raw_value, format_benchmark_name, shorten_model_names
from striate.scoring.condition_statistics import ConditionScores, build_comparison_data
from tests.support.models import create_tiny_model
from tests.support.reporting import BENCHMARK, SPECIAL_NAME

CONDITIONS = ("DN", "ReLU", SPECIAL_NAME)


@pytest.fixture(scope="module")
def seed_cache(tmp_path_factory):
    """A cache directory, and the results of six models that it holds."""
    directory = tmp_path_factory.mktemp("seeds")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STRIATE_CACHE", str(directory))
        return directory, striate.score([create_tiny_model(seed) for seed in range(6)], BENCHMARK, "1")


@pytest.fixture
def seed_results(seed_cache, cache):
    """Three results for DN, two for ReLU and one for the last condition."""
    directory, results = seed_cache
    shutil.copytree(directory, cache, dirs_exist_ok=True)
    return results[:3], results[3:5], results[5:]


@pytest.fixture
def comparison(seed_results):
    scores = [
        ConditionScores(condition=condition, benchmark=BENCHMARK, results=results)
        for condition, results in zip(CONDITIONS, seed_results, strict=True)
    ]
    return Comparison(**vars(build_comparison_data(scores)))


def list_plotted_values(figure, gid):
    return [list(line.get_ydata()) for line in figure.axes[0].lines if line.get_gid() == gid]


def list_table_rows(latex):
    """Return the cells of each row below the header, without LaTeX's markup."""
    body = latex.partition("\\midrule\n")[2].replace(r"{\ensuremath{\pm}}", "±").replace(r"{\ensuremath{-}}", "-")
    return [[cell[1:-1] for cell in line[:-3].split(" & ")] for line in body.splitlines() if line.endswith(r" \\")]


@pytest.mark.parametrize("scale", ["raw", "score"])
def test_table_has_the_mean_and_sample_sd_on_one_scale(comparison, seed_results, scale):
    rows = list_table_rows(comparison.to_latex(scale=scale))
    values = [getattr(result, scale) for result in seed_results[0]]
    assert rows[0] == ["DN", "3", f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}"]
    ceiling_row = ["Noise ceiling", "", f"{seed_results[0][0].ceiling ** 0.5:.3f}"]
    assert (ceiling_row in rows) == (scale == "raw")
    difference = np.mean(values) - np.mean([getattr(result, scale) for result in seed_results[1]])
    assert ["DN - ReLU", "", f"{difference:.3f}"] in rows


def test_table_has_the_adjusted_p_values(comparison):
    latex = comparison.to_latex()
    assert re.findall(r"\{p = (.*?)\}", latex) == [f"{pair.p_holm:.2g}" for pair in comparison.pairs]
    assert "Holm's method for 3 tests" in latex
    assert "p = " not in comparison.to_latex(differences=False)


def has_latex_package(name):
    if not shutil.which("pdflatex"):
        return False
    return subprocess.run(["kpsewhich", f"{name}.sty"], capture_output=True).returncode == 0


@pytest.mark.skipif(not has_latex_package("booktabs"), reason="needs pdflatex with booktabs")
def test_table_of_many_benchmarks_compiles_with_booktabs(comparison, tmp_path):
    names = [f"[{index}] {SPECIAL_NAME}" for index in range(6)]
    scores = [replace(scores, benchmark=name) for name in names for scores in comparison.scores]
    pairs = [replace(pair, test=replace(pair.test, benchmark=name)) for name in names for pair in comparison.pairs]
    latex = Comparison(scores=scores, pairs=pairs).to_latex(label="tab:mine", caption=SPECIAL_NAME)
    assert latex.count(r"\begin{table}") == 2
    preamble = r"\documentclass{article}\usepackage{graphicx,booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{latex}\n\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-2000:]
    assert r"\newlabel{tab:mine}" in (tmp_path / "paper.aux").read_text()


def test_figure_shows_seeds_means_intervals_and_ceiling(comparison, seed_results):
    figure = comparison.plot()
    raw_values = [[result.raw for result in results] for results in seed_results]
    assert list_plotted_values(figure, "seeds") == raw_values[:2]
    assert np.ravel(list_plotted_values(figure, "mean")) == pytest.approx([np.mean(values) for values in raw_values])
    assert list_plotted_values(figure, "interval")[2] == pytest.approx(seed_results[2][0].interval)
    assert list_plotted_values(figure, "ceiling") == [pytest.approx([seed_results[0][0].ceiling ** 0.5] * 2)]
    labels = figure.axes[0].get_xticklabels()
    assert [(label.get_text(), label.get_parse_math()) for label in labels] == [(name, False) for name in CONDITIONS]


def test_own_controls_are_shown_as_their_mean(comparison, seed_results):
    controlled = Comparison(scores=[replace(comparison.scores[0], controls=seed_results[1])], pairs=[])
    expected = np.mean([result.raw for result in seed_results[1]])
    assert list_plotted_values(controlled.plot(), "control") == [pytest.approx([expected] * 2)]
    assert list_table_rows(controlled.to_latex())[1][2].startswith(f"{expected:.3f} ± ")


@pytest.mark.parametrize(("width", "expected"), [(None, 1050), ("double", 2160)])
def test_saved_figure_has_the_column_width_at_300_dpi(comparison, tmp_path, width, expected):
    comparison.plot(tmp_path / "figure.png", width=width, names={SPECIAL_NAME: "$x"})
    with Image.open(tmp_path / "figure.png") as image:
        assert image.width == expected


@pytest.mark.parametrize(
    ("method", "options", "expected"),
    [
        ("plot", {"width": "wide"}, "`width` must be single, double"),
        ("plot", {"width": 89}, "2 to 20 inches; got 89"),
        ("plot", {"names": {"RELU": "x"}}, "ReLU"),
        ("to_latex", {"scale": "scores"}, "score"),
        ("to_latex", {"label": "a}b"}, "`label` must consist of"),
    ],
)
def test_invalid_option_raises(comparison, method, options, expected):
    with pytest.raises(striate.StriateError, match=expected):
        getattr(comparison, method)(**options)


def test_notebook_html_has_the_statistics_and_escapes_names(comparison):
    page = comparison._repr_html_()
    assert f"<td>{comparison.pairs[0].test.difference:.3f}</td>" in page
    assert "<script>" not in page


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("Cowley2023.V4-pls", "V4 PLS (Cowley 2023)"),
        ("Kriegeskorte2008_fmri.IT-rdm", "IT RDM (Kriegeskorte 2008 fMRI)"),
        ("Geirhos2021edge-error_consistency", "Error consistency (Geirhos 2021 edge)"),
        ("simulated.V1-pls", "V1 PLS (simulated)"),
        ("my_rates.V4-ridge, window 50 to 100 ms", "V4 ridge (my_rates), window 50 to 100 ms"),
        ("CIFAR-10-C-regenerated (subset: 2 corruptions)", "CIFAR-10-C-regenerated (subset: 2 corruptions)"),
    ],
)
def test_benchmark_display_name(label, expected):
    assert format_benchmark_name(label) == expected


def test_short_model_names_are_distinct_and_have_no_paths(seed_results):
    expected = {
        "src/net.py:dn+runs/dn0.pt": "dn (dn0)",
        "/data/seed0/best.safetensors": "seed0 best",
        "/data/seed1/best.safetensors": "seed1 best",
        "hf:facebook/dinov2-small@mean": "hf:facebook/dinov2-small@mean",
        "hf:./tuned/final": "final",
        "a.pt": "a.pt",
        "a.pth": "a.pth",
    }
    result = seed_results[0][0]
    results = [replace(result, model=name, provenance=result.provenance | {"model_source": name}) for name in expected]
    assert shorten_model_names(results) == expected


@pytest.mark.parametrize(("control_value", "is_line"), [(0.97, True), (0.1, False)])
def test_distant_control_is_text_and_does_not_compress_the_axis(seed_results, control_value, is_line):
    result = replace(seed_results[2][0], raw=0.98, interval=(0.975, 0.985), ceiling=None)
    scores = ConditionScores(
        condition="DN", benchmark=BENCHMARK, results=[result], controls=[replace(result, raw=control_value)]
    )
    figure = Comparison(scores=[scores], pairs=[]).plot()
    assert figure.axes[0].get_ylim()[0] > 0.96
    assert list_plotted_values(figure, "control") == ([[control_value] * 2] if is_line else [])
    assert [text.get_text() for text in figure.axes[0].texts] == ([] if is_line else ["untrained\n↓ 0.100"])
    assert ("untrained" in [text.get_text() for text in figure.legends[0].texts]) == is_line


def test_accuracy_axis_names_the_quantity(seed_results):
    result = seed_results[2][0]
    details = {**result.details, "method": "the model's own classifier", "formula": "accuracy (no ceiling)"}
    provenance = {**result.provenance, "settings": {"metric": None}}
    assert describe_raw_value(replace(result, details=details, provenance=provenance)) == "accuracy"
    assert describe_raw_value(result) == "median held-out Pearson r"
