"""The selection of the photographs on which the `cortex_v2` flagships are trained."""

import re
from pathlib import Path

from PIL import Image

from striate.benchmarks.behavior.categories import GEIRHOS_CATEGORIES
from striate.model_zoo.datasets.classes import load_imagenet_synsets
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.images import list_images

SIZE_PX = 280  # the size at which the training decodes its images
JPEG_QUALITY = 85
IMAGENET_ID = re.compile(r"n\d{8}(?:_\d+)?")  # a synset, and the image's number if the name has one


def list_excluded_ids(trials_directory: Path) -> set[str]:
    """Return the synsets of Geirhos2021's categories, and the ImageNet images that the human trials name."""
    synsets = load_imagenet_synsets()
    excluded_ids = {synsets[index] for indices in GEIRHOS_CATEGORIES.values() for index in indices}
    for path in trials_directory.rglob("*.csv"):
        excluded_ids.update(IMAGENET_ID.findall(path.read_text()))
    return excluded_ids


def write_photographs(sources: list[Path], trials_directory: Path, output_directory: Path) -> None:
    """Resize the ImageNet images in SOURCES, except those that could be a Geirhos2021 stimulus.

    An image whose name has no number is excluded if its synset belongs to one of the 16 categories.
    TRIALS_DIRECTORY holds the human trials as CSV files, at any depth.
    """
    excluded_ids = list_excluded_ids(trials_directory)
    output_directory.mkdir(parents=True)
    for source in sources:
        for file in list_images(source):
            name = Path(file.name).stem
            match = IMAGENET_ID.match(name)
            if match and match[0] not in excluded_ids:
                pixels = Preprocessing(SIZE_PX).resize(file.open())
                Image.fromarray(pixels).save(output_directory / f"{name}.jpg", quality=JPEG_QUALITY)
