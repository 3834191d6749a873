"""The class names of the data sets, in the order of their standard labels. Importing this module loads no torch."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from striate.model_zoo.utils.archives import FileSource

SYNSET_PATTERN = re.compile(r"(?<![a-z\d])n\d{8}(?!\d)", re.IGNORECASE)
CIFAR_10_CLASSES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
_CIFAR_100_TEXT = """
apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly camel can castle
caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile cup dinosaur dolphin elephant flatfish
forest fox girl hamster house kangaroo keyboard lamp lawn_mower leopard lion lizard lobster man maple_tree motorcycle
mountain mouse mushroom oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain plate poppy porcupine
possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk skyscraper snail snake spider squirrel streetcar
sunflower sweet_pepper table tank telephone television tiger tractor train trout tulip turtle wardrobe whale
willow_tree wolf woman worm
"""
CIFAR_100_CLASSES = _CIFAR_100_TEXT.split()


def load_imagenet_synsets() -> list[str]:
    """Return the WordNet ids of ImageNet's 1,000 classes, in label order."""
    from timm.data import ImageNetInfo

    return list(ImageNetInfo("imagenet-1k").label_names())


def read_annotated_classes(source: "FileSource", names: Iterable[str]) -> dict[str, str]:
    """Return the synset of each Tiny ImageNet validation image, by its name in `source`.

    That split has an annotation file instead of class directories. `names` are the files to search for it.
    """
    synsets = {}
    for name in names:
        if not name.endswith("val_annotations.txt"):
            continue
        image_directory = PurePosixPath(name).with_name("images")
        for line in source.read(name).decode("utf-8-sig", "replace").splitlines():
            columns = line.split()
            if len(columns) > 1:
                synsets[f"{image_directory}/{columns[0]}"] = columns[1]
    return synsets
