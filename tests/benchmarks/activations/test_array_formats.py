"""A file of activations that cannot be written raises a `StriateError`, and leaves no partial output."""

import contextlib
import resource
import shutil

import pytest

import striate
from tests.support.models import create_tiny_model
from tests.support.synthetic_data import make_textures

SUFFIXES = [".nc", ".h5", ".npy"]
IMAGES = make_textures(20)


def extract_to(path, layer="1", **options):
    return striate.extract(create_tiny_model(), layer, images=IMAGES, output=path, **options)


@contextlib.contextmanager
def limit_file_size(byte_count):
    """Make each write beyond `byte_count` fail, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("fraction", [0, 0.003, 0.05, 0.5, 0.99999])
def test_failed_write_leaves_directory_unchanged(suffix, fraction, tmp_path):
    path = extract_to(tmp_path / f"activations{suffix}")
    expected = read_directory(tmp_path)
    with limit_file_size(int(fraction * path.stat().st_size)), pytest.raises(striate.StriateError) as error:
        extract_to(path, "0")
    assert str(error.value).startswith(f"Cannot write {tmp_path}/activations.")
    assert read_directory(tmp_path) == expected


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_insufficient_disk_space_raises_error_with_both_sizes(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 10_000))
    with pytest.raises(striate.StriateError, match="take 0.1 MB, and its disk has 0.0 MB free"):
        extract_to(tmp_path / "new" / "directory" / f"activations{suffix}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_edited_file_is_replaced_only_with_overwrite(suffix, tmp_path):
    path = extract_to(tmp_path / f"activations{suffix}")
    path.write_bytes(b"edited")
    with pytest.raises(striate.StriateError, match="has changed"):
        extract_to(path)
    assert extract_to(path, overwrite=True).stat().st_size > 100_000
