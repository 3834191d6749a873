import pytest

from tests.support.recordings import IMAGES
from tests.support.synthetic_data import save_images


@pytest.fixture(scope="session")
def image_directory(tmp_path_factory):
    """The shared images as 1.png to 40.png, beside the stray files that operating systems leave."""
    directory = tmp_path_factory.mktemp("recordings") / "images"
    save_images(IMAGES, directory)
    (directory / "__MACOSX").mkdir()
    for name in (".DS_Store", "__MACOSX/._1.png", "._2.png", "Thumbs.db"):
        (directory / name).write_text("not an image")
    return directory
