"""The output formats are valid, and escape user-supplied names."""

import csv
import io
import re
import shutil
import subprocess

import pytest

import striate
from striate.benchmarks.catalogue import load_catalogue
from striate.benchmarks.presentation.references import get_bibtex
from striate.model_zoo.catalogue import load_model_cards
from tests.support.reporting import BENCHMARK, RELU_MODEL, SPECIAL_NAME


@pytest.mark.skipif(not shutil.which("pdflatex") or not shutil.which("bibtex"), reason="needs pdflatex and bibtex")
def test_latex_and_all_references_compile(stored_results, special_result, imported_scores, tmp_path):
    striate.cite(stored_results, special_result).save(tmp_path)
    citable = [*load_catalogue().values(), *load_model_cards().values()]
    all_keys = {key for entry in citable for key in entry.citations}
    cited_keys = set(re.findall(r"@\w+\{(\w+),", (tmp_path / "striate.bib").read_text()))
    (tmp_path / "rest.bib").write_text(get_bibtex(sorted(all_keys - cited_keys)))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{graphicx}\begin{document}\input{striate-methods}\input{striate-table}"
        r"\nocite{*}\bibliographystyle{plain}\bibliography{striate,rest}\end{document}"
    )
    pdflatex = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    for command in (pdflatex, ["bibtex", "paper"], pdflatex, pdflatex):
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert process.returncode == 0, process.stdout[-2000:]
        assert "Warning--" not in process.stdout
    assert "undefined" not in process.stdout
    assert (tmp_path / "paper.bbl").read_text().count(r"\bibitem") >= len(all_keys)


def test_csv_escapes_formulas(special_result):
    (row,) = csv.DictReader(io.StringIO(striate.cite(special_result, format="csv").table))
    assert row["model"] == f"'{SPECIAL_NAME}"
    assert float(row["score"]) == special_result.score


def test_markdown_escapes_pipes_and_tags(special_result):
    row = striate.cite(special_result, format="markdown").table.splitlines()[-1]
    assert len(re.findall(r"(?<!\\)\|", row)) == 7  # six columns: no stored control has this input size
    assert "<script>" not in row


def test_notebook_html_escapes_tags(special_result):
    assert "<script>" not in special_result._repr_html_()


def test_results_convert_to_pandas(stored_results):
    assert stored_results.to_pandas().score.tolist() == [result.score for result in stored_results]


def test_results_convert_to_xarray(stored_results):
    assert stored_results.to_xarray().score.sel(model=RELU_MODEL, benchmark=BENCHMARK) == stored_results[1].score
