"""Output files replace only what striate wrote and nobody changed."""

import pytest

import striate
from striate.model_zoo.utils import overwrite_guard
from striate.model_zoo.utils.overwrite_guard import reserve_output


@pytest.fixture
def written_path(tmp_path):
    path = tmp_path / "table.csv"
    reserve_output(path, "table").write_bytes(b"first")
    return path


def test_unchanged_output_is_replaced(written_path):
    reserve_output(written_path, "table").write_bytes(b"second")
    assert written_path.read_bytes() == b"second"


@pytest.mark.parametrize("edited_content", [b"first, edited", b"First"])
def test_edited_output_is_refused(written_path, edited_content):
    written_path.write_bytes(edited_content)
    with pytest.raises(striate.StriateError, match="has changed since it was written"):
        reserve_output(written_path, "table")


def test_output_of_another_kind_is_refused(written_path):
    with pytest.raises(striate.StriateError, match="not on record as a figure"):
        reserve_output(written_path, "figure")


def test_overwrite_replaces_an_edited_output(written_path):
    written_path.write_bytes(b"edited")
    reserve_output(written_path, "table", overwrite=True).write_bytes(b"second")
    assert written_path.read_bytes() == b"second"


def test_overwrite_never_replaces_an_input(written_path):
    with pytest.raises(striate.StriateError, match="one of the input files"):
        reserve_output(written_path, "table", overwrite=True, inputs=[4.0, "V4", [str(written_path)]])


def test_edit_during_the_computation_is_kept(written_path):
    output = reserve_output(written_path, "table")
    written_path.write_bytes(b"edited")
    with pytest.raises(striate.StriateError, match="has changed"):
        output.write_bytes(b"second")
    assert [path.read_bytes() for path in written_path.parent.iterdir()] == [b"edited"]


def test_large_output_is_guarded_without_hashing(tmp_path, monkeypatch):
    monkeypatch.setattr(overwrite_guard, "MAX_HASHED_BYTES", 2)
    monkeypatch.delattr(overwrite_guard, "hash_file")
    path = tmp_path / "activations.npy"
    for content in (b"first", b"second"):
        reserve_output(path, "array").write_bytes(content)
    path.write_bytes(b"edited by the user")
    with pytest.raises(striate.StriateError, match="has changed"):
        reserve_output(path, "array")


def test_cite_keeps_an_edited_methods_paragraph(cli, tmp_path):
    striate.score("complexcell_mnist", "simulated.V1-pls")
    arguments = "cite", "complexcell_mnist", "-o", tmp_path
    cli(*arguments)
    methods_path = tmp_path / "striate-methods.tex"
    generated_text = methods_path.read_text()
    methods_path.write_text(f"{generated_text} We also recorded pupil size.")
    assert "pass --overwrite to replace it" in cli(*arguments, fails=True)
    assert "pupil size" in methods_path.read_text()
    cli(*arguments, "--overwrite")
    assert methods_path.read_text() == generated_text
