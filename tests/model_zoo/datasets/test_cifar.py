"""CIFAR's official archive layouts."""

import pickle
import tarfile

import numpy as np
import pytest

from striate.model_zoo.datasets.cifar import read_cifar
from tests.support.synthetic_data import make_textures

BATCH_NAMES = {
    10: [*(f"data_batch_{index}" for index in range(1, 6)), "test_batch"],
    100: ["train", "test"],
}


def write_cifar(parent_directory, class_count, is_binary, extra_entries=None):
    """Write batches of four images, extracted and as a tar file. Return the directory and the test batch's content."""
    directory = parent_directory / f"cifar-{class_count}-files"
    directory.mkdir()
    labels = np.arange(class_count - 4, class_count)
    for seed, name in enumerate(BATCH_NAMES[class_count]):
        images = make_textures(4, seed=seed)
        pixel_rows = images.transpose(0, 3, 1, 2).reshape(4, -1).copy()
        if is_binary:
            coarse_labels = [np.zeros(4)] if class_count == 100 else []
            records = np.column_stack([*coarse_labels, labels, pixel_rows])
            records.astype(np.uint8).tofile(directory / f"{name}.bin")
        else:
            label_key = b"fine_labels" if class_count == 100 else b"labels"
            batch = {b"data": pixel_rows, label_key: labels.tolist(), **(extra_entries or {})}
            (directory / name).write_bytes(pickle.dumps(batch, protocol=4))
    with tarfile.open(directory.with_suffix(".tar.gz"), "w:gz") as archive:
        archive.add(directory, directory.name)
    return directory, images, labels


@pytest.mark.parametrize("is_binary", [True, False])
@pytest.mark.parametrize("class_count", [10, 100])
def test_official_layout_is_read(tmp_path, class_count, is_binary):
    directory, images, labels = write_cifar(tmp_path, class_count, is_binary)
    for source in (directory, tmp_path, directory.with_suffix(".tar.gz")):
        training_set, test_set = read_cifar(source)
        assert len(training_set) == (20 if class_count == 10 else 4)
        assert len(training_set.classes) == class_count
        assert (test_set.pixels.numpy() == images).all()
        assert test_set.labels.tolist() == labels.tolist()


def test_pickled_batch_runs_no_code(tmp_path):
    marker_path = tmp_path / "marker"

    class FileCreator:
        def __reduce__(self):
            return open, (str(marker_path), "w")

    directory, images, _ = write_cifar(tmp_path, 10, is_binary=False, extra_entries={b"extra": FileCreator()})
    _, test_set = read_cifar(directory)
    assert (test_set.pixels.numpy() == images).all()
    assert not marker_path.exists()
