import nibabel
import pytest


@pytest.fixture
def save(tmp_path):
    """A function that saves a nibabel image under a file name, and returns its path."""

    def save_image(image, name):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        nibabel.save(image, path)
        return path

    return save_image
